//! A script that the release wrote with `reckon runs export`. Users keep such scripts as tests.

use crate::support::{CommandExt, Project, fixture};

#[test]
fn an_exported_script_with_all_six_tools_still_replays() {
    let project = Project::git(&[("README.md", "# Greetings\n")]);
    let script = fixture("v1/release/exported-script.json");
    let replay = project.reckon(&["replay", "--json"]).arg(script).finish();

    // The script holds what each call must return, and a difference is exit 4.
    let mut tools = replay.exits(0).texts("tool_finished", "tool");
    tools.sort();
    tools.dedup();
    assert_eq!(tools, ["Bash", "Edit", "Glob", "Grep", "Read", "Write"]);
    assert_eq!(project.read("src/greeting.txt"), "hello\nreckon\n");
}
