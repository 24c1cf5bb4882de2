//! What a person sees.

use std::process::Stdio;

use serde_json::json;

use crate::support::file_tools::write;
use crate::support::{CommandExt, Project, assert_has, assert_lacks, bash};

fn chatty_project() -> Project {
    let project = Project::plain();
    let steps = json!([
        { "text": "First \u{1b}]0;title\u{7}line", "calls": [write("a", "\u{1b}[2J\n"), bash("printf 'x\\r\\033[31m\\302\\233'; false")] },
        { "text": "The \u{1b}[1manswer." },
    ]);
    project.write_json("../script.json", json!({ "steps": steps }));
    project.user_config(json!({ "agent": { "aiProvider": "script", "model": "../script.json" } }));
    project
}

#[test]
fn stdout_gets_the_answer_and_stderr_plain_harmless_progress() {
    let run = chatty_project().reckon(&["run", "x", "-v"]).finish();
    assert_eq!(run.exits(0).stdout, "The ␛[1manswer.\n");
    for part in [
        "First ␛]0;title␇line\n",
        "● Write a\n",
        "+␛[2J",
        "● Bash printf",
        "not verified",
        "2 iterations",
    ] {
        assert_has(&run.stderr, part);
    }
    ["\u{1b}", "\r", "\u{9b}"].iter().for_each(|control| assert_lacks(&run.stderr, control));
}

#[test]
fn quiet_and_json_print_no_progress() {
    assert_eq!(chatty_project().reckon(&["-q", "run", "x"]).finish().exits(0).stderr, "");
    assert_eq!(chatty_project().reckon(&["--json", "run", "x"]).finish().exits(0).stderr, "");
    assert_has(
        &chatty_project()
            .reckon(&["-q", "run", "x", "--max-iterations", "1"])
            .finish()
            .exits(3)
            .stderr,
        "--max-iterations",
    );
}

#[test]
fn a_closed_pipe_is_no_panic_and_the_work_is_finished() {
    for args in
        [&["run", "x"][..], &["run", "x", "--json"], &["config", "schema"], &["completions", "zsh"]]
    {
        let project = chatty_project();
        let closed = || Stdio::from(std::io::pipe().unwrap().1);
        assert_eq!(
            project.reckon(args).stdout(closed()).stderr(closed()).status().unwrap().code(),
            Some(0)
        );
        assert_eq!(project.has("a"), args[0] == "run");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn an_answer_that_cannot_be_written_is_no_success() {
    let full = std::fs::File::create("/dev/full").unwrap();
    let output = chatty_project().reckon(&["run", "x", "-q"]).stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_has(String::from_utf8_lossy(&output.stderr), "cannot write to stdout");
}

#[test]
fn a_result_stands_under_its_own_call_when_calls_end_out_of_order() {
    let call = |id: &str| json!({ "type": "tool_use", "id": id, "name": "Read", "input": { "file_path": id } });
    let result = |id: &str| {
        let result =
            json!({ "type": "tool_result", "tool_use_id": id, "content": format!("inside {id}") });
        json!({ "type": "user", "message": { "content": [result] } })
    };
    let lines = [
        json!({ "type": "assistant", "message": { "id": "m", "content": [call("first"), call("second")] } }),
        result("second"),
        result("first"),
        json!({ "type": "result", "subtype": "success", "result": "Done." }),
    ];
    let project = Project::plain();
    project.write("../outside/lines", lines.map(|line| format!("{line}\n")).concat());
    project.write("../outside/claude", "#!/bin/bash\ncat ../outside/lines\n");
    project.sh("chmod +x ../outside/claude");
    project.user_config(json!({ "agent": { "kind": "claude", "command": "../outside/claude" } }));

    let run = project.reckon(&["run", "x", "-v"]).finish();
    assert_has(
        &run.exits(0).stderr,
        "● Read second\n  inside second\n● Read first\n  inside first\n",
    );
}
