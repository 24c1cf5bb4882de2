//! Which tools a run offers.

use serde_json::json;

use crate::support::file_tools::write;
use crate::support::{CommandExt, Project, assert_has, bash};

#[test]
fn phases_and_flags_choose_the_tools() {
    let project = Project::plain();
    project.user_config(json!({ "phases": { "docs": { "tools": ["Read", "Edit"] }, "review": { "tools": ["Grep"] } } }));
    for (args, tools) in [
        (&["--phase", "research"][..], json!(["Read", "Glob", "Grep"])),
        (
            &["--phase", "implement"],
            json!(["Read", "Write", "Edit", "Glob", "Grep", "Bash", "Agent", "Code"]),
        ),
        (&["--phase", "docs"], json!(["Read", "Edit"])),
        (&["--phase", "review"], json!(["Grep"])),
        (&["--phase", "research", "--allowed-tools", "Bash, G*"], json!(["Glob", "Grep", "Bash"])),
        (&["--sandbox", "read-only"], json!(["Read", "Glob", "Grep", "Bash", "Agent", "Code"])),
        (&["--allowed-tools", ""], json!([])),
    ] {
        assert_eq!(project.calls(&[]).args(args).finish().started()["tools"], tools, "{args:?}");
    }
    assert_eq!(
        project.calls(&[]).args(["--phase", "pr"]).finish().started()["sandbox"],
        "read-only"
    );
}

#[test]
fn a_call_to_a_tool_that_is_not_allowed_is_refused() {
    let project = Project::plain();
    for output in project
        .calls(&[write("a", "x"), bash("touch a")])
        .args(["--phase", "research"])
        .finish()
        .outputs()
    {
        assert_has(output, "is not allowed in this run");
    }
    assert!(!project.has("a"));
}

#[test]
fn an_unknown_phase_or_tool_starts_nothing() {
    let project = Project::plain();
    assert_has(
        project.calls(&[]).args(["--phase", "reserch"]).finish().refusal(),
        "did you mean `research`?",
    );
    assert_has(
        project.calls(&[]).args(["--allowed-tools", "Read,bash"]).finish().refusal(),
        "did you mean `Bash`?",
    );
}

#[test]
fn a_phase_may_have_its_own_agent_which_a_flag_beats() {
    let project = Project::plain();
    project.user_config(json!({ "phases": { "review": { "agent": { "kind": "mock" } } } }));
    let agent = |args: &[&str]| {
        project.reckon(&["run", "x", "--json", "--dry-run"]).args(args).finish().json()["agent"]
            .clone()
    };
    assert_eq!(
        [agent(&[]), agent(&["--phase", "review"]), agent(&["--phase", "review", "--rlm"])],
        ["rlm", "mock", "rlm"]
    );
}
