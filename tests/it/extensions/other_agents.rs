//! What holds for an agent that is not reckon's own loop, and for the library.

use serde_json::json;

use super::SETTINGS;
use super::hooks::hook;
use crate::support::{CommandExt, Project, assert_has, assert_lacks, bash};

/// Its agent prints what it is told.
fn project_with_process(config: serde_json::Value) -> Project {
    let project = Project::git(&[(".claude/commands/c.md", "The command, with $0.")]);
    let mut config = config;
    config["agent"] = json!({ "kind": "process", "command": "cat" });
    project.user_config(config);
    project
}

#[test]
fn commands_and_the_hooks_around_a_turn_work_for_any_agent() {
    let hooks =
        json!({ "SessionStart": [hook("", "echo from a hook")], "PreToolUse": [hook("", "true")] });
    let project = project_with_process(json!({ "hooks": hooks }));
    project.write_json(SETTINGS, json!({ "hooks": { "Stop": [hook("", "touch ran")] } }));
    let run = project.reckon(&["run", "/c this", "--json", "--trust"]).finish();
    assert_eq!(
        run.exits(0).outcome()["output"],
        "The command, with this.\n\n<hook>\nfrom a hook\n</hook>"
    );
    assert_has(run.warnings(), "`PreToolUse: true` in ");
    assert_lacks(run.warnings(), "Stop");
    assert!(!project.has("ran"));
}

#[test]
fn a_pattern_that_an_agent_cannot_keep_is_refused_or_warned_of() {
    let project = project_with_process(json!({}));
    for flag in ["--disallowed-tools=Read(./.env)", "--allowed-tools=Bash(ls:*)"] {
        assert_has(
            project.reckon(&["run", "x", flag]).finish().refusal(),
            "cannot honour the rule",
        );
    }
    project.write_json(SETTINGS, json!({ "permissions": { "deny": ["Read(./.env)"] } }));
    let run = project.reckon(&["run", "x", "--json"]).finish();
    assert_has(run.exits(0).warnings(), "`process` cannot be held to a pattern");
}

#[tokio::test]
async fn the_library_reads_none_of_it_unless_asked() {
    let rule = |word| json!({ "permissions": { "deny": [format!("Bash(touch {word})")] } });
    for loads_config in [false, true] {
        let project = Project::plain();
        project.write_json(SETTINGS, rule("project"));
        project.write_json("../home/.claude/settings.json", rule("user"));
        let calls = ["project", "user", "own"].map(|name| bash(&format!("touch {name}")));
        project.write_json(
            "../script.json",
            json!({ "steps": [{ "calls": calls }, { "text": "Done." }] }),
        );
        let agent = json!({ "kind": "rlm", "aiProvider": "script", "model": project.path("../script.json") });
        let mut run = reckon::Run::builder(serde_json::from_value(agent).unwrap(), "the task")
            .cwd(project.path(""))
            .environment(project.variables())
            .disallowed_tools(["Bash(touch own)"]);
        if loads_config {
            run = run.load_config();
        }
        run.start().await.unwrap().wait().await;
        assert_eq!(
            ["project", "user", "own"].map(|it| project.has(it)),
            [!loads_config, !loads_config, false]
        );
    }
}
