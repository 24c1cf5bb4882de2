//! How the terminal and `runs show` draw the work that was handed down.

use serde_json::json;

use crate::support::delegation::{agent, code};
use crate::support::{CommandExt, Project, assert_has, bash, call};

#[test]
fn nested_calls_stand_under_the_call_that_made_them() {
    let project = Project::plain();
    let script =
        "for (let i = 0; i < 30; i++) await tools.Glob({pattern: `${i}`}); text(await llm('ask'))";
    project.write_json(
        "../script.json",
        json!({
            "steps": [{ "calls": [call("Agent", agent("general", "build it"))] }, { "text": "Done." }],
            "delegated": [
                { "prompt": "build", "steps": [{ "calls": [bash("true"), code(script)] }, { "text": "Built." }] },
                { "steps": [{ "text": "An answer." }] },
            ],
        }),
    );
    let run = project.reckon(&["run", "x", "--provider=script", "--model=../script.json"]).finish();
    assert_eq!(run.exits(0).stdout, "Done.\n");
    let shown = project.reckon(&["runs", "show", "--last"]).finish();
    for text in [&run.stderr, &shown.exits(0).stdout] {
        for part in ["● Agent build it\n", "\n│ ● Bash true\n", "\n│ ● Code ", "\n│ │ ● Glob 7\n"]
        {
            assert_has(text, part);
        }
    }
    assert_has(&run.stderr, "│ │ … 23 more calls\n");
}
