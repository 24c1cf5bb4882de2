//! The Bash tool.

use std::process::Stdio;

use serde_json::json;

use crate::support::{CommandExt, Project, assert_has, bash, call, is_alive};

#[test]
fn gives_both_streams_and_how_the_command_ended() {
    let project = Project::git(&[("sub/a", "")]);
    let long = format!("echo {} | wc -c", "x".repeat(200_000));
    let calls = [
        bash("echo out; echo err >&2; cd ..; exit 3"),
        bash("basename $PWD"),
        bash("kill -9 $$"),
        bash("yes | head -1"),
        bash(&long),
    ];
    let run = project.calls(&calls).args(["-C", "sub"]).finish();
    assert_eq!(
        run.outputs(),
        [
            "Error: the command failed.\nout\nerr\n[exit code 3]",
            "sub\n",
            "Error: the command failed.\n[killed by signal 9]",
            "y\n",
            "200001\n"
        ]
    );
    assert_eq!(run.events("tool_finished")[0]["is_error"], true);
}

#[cfg(target_os = "linux")]
#[test]
fn a_command_in_a_session_of_its_own_is_waited_for() {
    let run = Project::plain().calls(&[bash("setsid false")]).finish();
    assert_eq!(run.outputs(), ["Error: the command failed.\n[exit code 1]"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_search_for_processes_does_not_find_its_own_shell() {
    let name = format!("no-such-program-{}", std::process::id());
    let commands = ["pgrep -cf NAME", "command pgrep -cf NAME", "pgrep -cf NAME; exit 1"];
    let calls = commands.map(|command| bash(&command.replace("NAME", &name)));
    let run = Project::plain().calls(&calls).finish();
    assert_eq!(run.outputs(), ["Error: the command failed.\n0\n[exit code 1]"; 3]);
}

#[test]
fn nothing_waits_for_a_person() {
    let project = Project::git(&[]);
    project.write(".env", "DEMO=1");
    let command = "cat; git -p log --format=%s; git commit -q --amend --allow-empty; echo \"[$DEMO]\"; (: </dev/tty) 2>/dev/null || echo no tty";
    let mut reckon = project.calls(&[bash(command)]);
    let run =
        reckon.env("PAGER", "sleep 600").env("EDITOR", "sleep 600").stdin(Stdio::piped()).finish();
    assert_eq!(run.outputs(), ["start\n[]\nno tty\n"]);
}

#[test]
fn a_timeout_keeps_the_output_and_ends_the_whole_group() {
    let project = Project::plain();
    let stubborn = "trap '' TERM; echo hi; sleep 600 & echo $! > pid; sleep 600";
    let gone =
        "for i in $(seq 600); do kill -0 $(cat pid) 2>/dev/null || exit 0; sleep 0.1; done; exit 1";
    let outputs = project
        .calls(&[call("Bash", json!({ "command": stubborn, "timeout": 2000 })), bash(gone)])
        .finish()
        .outputs();
    assert_eq!(
        outputs,
        ["Error: the command failed.\nhi\n[timed out after 2s, and was stopped]", "(no output)"]
    );
}

#[test]
fn a_background_process_lives_until_the_run_ends_and_no_longer() {
    let project = Project::plain();
    let outputs = project.calls(&[
        bash("(while sleep 0.01; do echo noise; echo >> beats; done) & echo $! > pid; echo started"),
        call("Bash", json!({ "command": "echo $$ > pid2; echo logged; touch up; sleep 600", "run_in_background": true, "description": "x" })),
        bash("rm -f beats; until [ -e up -a -e beats ]; do sleep 0.01; done; kill -0 $(cat pid pid2) && echo alive"),
    ]).finish().outputs();
    assert_has(&outputs[0], "started");
    assert_eq!(
        std::fs::read_to_string(outputs[1].rsplit(' ').next().unwrap()).unwrap(),
        "logged\n"
    );
    assert_eq!(outputs[2], "alive\n");
    assert!(!is_alive(&project.read("pid")) && !is_alive(&project.read("pid2")));
    assert_eq!(project.sh("ls -A ../tmp"), "");
}

#[test]
fn long_output_keeps_head_and_tail_and_the_rest_can_be_read() {
    let project = Project::plain();
    let outputs = project
        .calls(&[bash("seq 100000; exit 1"), bash("head -c 80000000 /dev/zero | tr '\\0' x")])
        .finish()
        .outputs();
    assert!(
        outputs.iter().all(|output| (29_000..=30_000).contains(&output.len())
            && output.matches("[… cut").count() == 1)
    );
    assert!(outputs[0].contains("\n1\n2\n") && outputs[0].ends_with("\n100000\n[exit code 1]"));
    let spill =
        |output: &str| output.split(" …]").next().unwrap().rsplit(' ').next().unwrap().to_owned();
    assert_eq!(std::fs::metadata(spill(&outputs[1])).unwrap().len(), 64 << 20);

    let read =
        call("Read", json!({ "file_path": spill(&outputs[0]), "offset": 50_000, "limit": 1 }));
    project.write_json(
        "../script.json",
        json!({ "steps": [{}, {}, {}, { "calls": [read] }, { "text": "Done." }] }),
    );
    assert_has(
        &project.reckon(&["resume", "--last", "--json", "read it"]).finish().outputs()[0],
        "50000→50000",
    );
}

#[test]
fn a_command_that_kills_its_supervisor_costs_only_itself() {
    let project = Project::plain();
    let outputs = project
        .calls(&[bash("echo $$ > pid; kill -9 $PPID; sleep 600"), bash("echo again")])
        .finish()
        .outputs();
    assert_has(&outputs[0], "was killed");
    assert_eq!(outputs[1], "again\n");
    assert!(!is_alive(&project.read("pid")));
}

#[test]
fn background_commands_that_write_at_once_share_the_limit_of_the_runs_folder() {
    let project = Project::plain();
    let in_background =
        |command: &str| call("Bash", json!({ "command": command, "run_in_background": true }));
    let writer = in_background(
        "until [ -e go ]; do sleep .02; done; head -c 36000000 /dev/zero; echo >> written",
    );
    let calls = [
        in_background("exec sleep 600"),
        // A hole stands in for that command's output. It leaves room for one whole file, not two.
        bash("ln -s $HOME/.local/state/reckon/runs/*/spill spill; truncate -s 447M spill/*"),
        writer.clone(),
        writer,
        bash("touch written go; until [ $(wc -l < written) = 2 ]; do sleep .02; done"),
    ];
    project.calls(&calls).arg("--sandbox=off").finish().outputs();
    let files = project.path("spill").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let total: u64 = files.map(|path| path.metadata().unwrap().len()).sum();
    assert!(total > 70_000_000 && total <= 512 << 20, "{total}");
    assert_has(project.sh("head -qc99 spill/*"), "earlier output was removed");
}
