//! Amp, played by a script that has the real one's tools in each mode, and its filter for them.

use serde_json::json;

use super::subprocess::{run, with_cli};
use crate::support::{Finished, Project, assert_has, fixture};

const CALLS: &str = r#"mcp__reckon__Read {"file_path":"notes"}
mcp__reckon__Grep {"pattern":"hello"}
mcp__reckon__Glob {"pattern":"*"}
create_file {"path":"a","content":""}
edit_file {"path":"b"}
apply_patch {"patchText":"*** Begin Patch\n*** Add File: c\n+\n*** End Patch"}
shell_command {"command":"true"}
Task {}
"#;

fn project() -> Project {
    let script = std::fs::read_to_string(fixture("stand_in_amp.sh")).unwrap();
    let project = with_cli("amp", &script);
    project.write("../outside/mcp_call.sh", std::fs::read(fixture("mcp_call.sh")).unwrap());
    project.write("../outside/calls", CALLS);
    project.write("notes", "hello\n");
    project
}

/// The tools of the calls that worked, by reckon's names.
fn worked(run: &Finished) -> String {
    let calls = run.exits(0).events("tool_finished");
    let worked = calls.iter().filter(|call| call["is_error"] != true);
    worked.map(|call| call["tool"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn in_each_mode_it_can_do_what_is_allowed_and_no_more() {
    for (flags, wanted, warning) in [
        (&[][..], "Read Grep Glob Edit Bash", ""),
        (&["--model=ultra"], "Read Grep Glob Write Edit Bash", ""),
        (&["--phase=research"], "Read Grep Glob", ""),
        (&["--allowed-tools=Bash"], "Bash", ""),
        (&["--allowed-tools=Read,Write"], "Read Edit", "allows Write and Edit only together"),
        (&["--model=review"], "Read Grep Glob Bash", "no tool for Edit, Write"),
    ] {
        let run = run(&project(), "amp", flags);
        assert_eq!(worked(&run), wanted, "{flags:?}");
        assert_eq!(run.warnings().is_empty(), warning.is_empty(), "{}", run.warnings());
        assert_has(run.warnings(), warning);
    }
}

#[test]
fn its_calls_name_their_files_and_a_repair_continues_its_thread() {
    let project = project();
    let run = run(&project, "amp", &["--verify", "test -e checked || ! touch checked"]);
    assert_has(&run.exits(0).outputs()[0], "hello");
    let calls = run.events("tool_started");
    let files: Vec<_> = calls[3..6].iter().map(|call| &call["input"]["file_path"]).collect();
    assert_eq!(json!(files), json!(["a", "b", "c"]));
    assert_eq!(run.outcome()["usage"]["input_tokens"], 1800);
    assert_has(project.read("../home/.config/amp/starts"), "\nthreads continue T-1 --execute");
}

#[test]
fn a_projects_settings_need_trust_and_even_then_bring_no_shell_back() {
    for file in [".amp/settings.jsonc", ".amp/plugins/a.ts"] {
        let project = project();
        project.write(file, "{}");
        assert_has(run(&project, "amp", &[]).refusal(), "needs your trust");
    }
    let project = project();
    project.write(".amp/settings.json", r#"{"amp.tools.enable":["shell_*","apply_patch"]}"#);
    assert_eq!(worked(&run(&project, "amp", &["--trust", "--allowed-tools=Read"])), "Read");
}
