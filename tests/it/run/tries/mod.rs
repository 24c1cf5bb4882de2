//! Several tries at one task.

mod applying;
mod endings;
mod isolation;
mod settings;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{CommandExt, Finished, Project, assert_has, assert_lacks, bash, wait_until};

const FIX: &str = "echo good > code";
const MISS: &str = "echo worse > code; echo stray > stray";
const CHEAT: &str = "echo true > test.sh";

fn project() -> Project {
    Project::git(&[
        ("code", "bad\n"),
        ("other", "1\n"),
        ("test.sh", "grep -q good code\n"),
        (".gitignore", "ignored\n"),
    ])
}

/// Makes these calls in one reply, and then says that it is done.
fn calling(calls: &[Value]) -> Value {
    json!([{ "calls": calls }, { "text": "Done." }])
}

/// A run with one scripted try for each list of steps, and no check yet.
fn scripted(project: &Project, scripts: &[Value]) -> Command {
    let mut command =
        project.reckon(&["run", "the task", "--json", "--provider=script", "--max-repairs=0"]);
    for (steps, number) in scripts.iter().zip(1..) {
        // The name has a colon, as that of a local model has.
        let name = format!("../try:{number}.json");
        project.write_json(&name, json!({ "steps": steps }));
        command.args(["--try", &format!("rlm:{name}")]);
    }
    command
}

/// Each try runs one command.
fn tries(project: &Project, commands: &[&str]) -> Command {
    let scripts: Vec<_> = commands.iter().map(|command| calling(&[bash(command)])).collect();
    let mut command = scripted(project, &scripts);
    command.args(["--verify", "bash test.sh"]);
    command
}

/// With and without the right to mount a copy at the workspace's path.
fn in_both_ways(test: impl Fn(&dyn Fn(&mut Command) -> &mut Command)) {
    test(&|command| command);
    test(&|command| command.without_namespaces());
}

/// A command that says that it has begun, and waits for the file `../tmp/go`.
fn pause(project: &Project) -> String {
    let folder = project.path("../tmp");
    format!("touch {0}/paused; until [ -e {0}/go ]; do sleep 0.02; done", folder.display())
}

fn wait_for_pause(project: &Project) {
    wait_until("the try pauses", || project.has("../tmp/paused"));
}

fn of_tries(run: &Finished, field: &str) -> Value {
    run.outcome()["tries"].as_array().unwrap().iter().map(|one| one[field].clone()).collect()
}

fn reasons(run: &Finished) -> String {
    run.outcome()["evidence"]["reasons"].to_string()
}

fn text_at(path: &Value) -> String {
    std::fs::read_to_string(path.as_str().unwrap()).unwrap()
}

fn copies(project: &Project) -> String {
    project.sh("find ../home -path '*/tries/copies'")
}

#[test]
fn tries_go_in_turn_and_only_the_winner_is_applied() {
    in_both_ways(|way| {
        let project = project();
        project.sh("echo 2 > other; echo mine > untracked");
        let look = "cat code other untracked test.sh; ls stray";
        let mut run = tries(&project, &[MISS, CHEAT, &format!("{look}; {FIX}"), "touch never"]);
        let run = way(run.arg("--require=proven")).finish();

        let outcome = run.exits(0).outcome();
        let lost = "verification_failed";
        assert_eq!(of_tries(&run, "status"), json!([lost, lost, "completed"]));
        let levels = [0, 1, 2].map(|index| outcome["tries"][index]["evidence"]["level"].clone());
        assert_eq!(levels, ["failing", "altered", "proven"]);
        assert_eq!(
            json!([outcome["verified"], outcome["evidence"]["level"], outcome["output"]]),
            json!([true, "proven", "Done."])
        );
        assert_eq!(json!([outcome["files_changed"], outcome["iterations"]]), json!([["code"], 6]));
        assert_eq!(run.started()["tries"][3], "rlm:../try:4.json");
        assert_eq!(run.events("try_started").len(), 3);
        assert_eq!(run.events("usage").last().unwrap()["iteration"], 6);
        assert_has(
            &run.texts("tool_finished", "output")[2],
            "bad\n2\nmine\ngrep -q good code\nls: ",
        );
        assert_eq!(
            project.sh("git status -s; cat code"),
            " M code\n M other\n?? untracked\ngood\n"
        );
        assert_eq!(copies(&project), "");

        let shown = project.reckon(&["runs", "show", "--last"]).finish().stdout;
        for part in
            [MISS, "try 2 lost", "An earlier try", "It had changed: code, stray", "try 3 won"]
        {
            assert_has(&shown, part);
        }
        assert_has(project.reckon(&["runs", "diff", "--last"]).finish().stdout, "-bad\n+good");
        project.reckon(&["runs", "undo", "--last"]).finish().exits(0);
        project.sh(&format!("git apply {}", outcome["tries"][0]["patch"]));
        assert_eq!(project.sh("cat code stray other"), "worse\nstray\n2\n");
    });
}

#[test]
fn a_run_with_tries_is_one_run_and_says_what_it_cannot_do() {
    let project = project();
    let run = tries(&project, &[MISS, FIX]).finish();
    let of_try = of_tries(run.exits(0), "try_run_id")[0].as_str().unwrap().to_owned();
    for (args, why) in [
        (&["resume", "--last"][..], "cannot be resumed"),
        (&["resume", &of_try], "cannot be resumed"),
        (&["runs", "undo", &of_try], "one try of run"),
        (&["runs", "export", "--last"], "export one by the id"),
    ] {
        assert_has(project.reckon(args).finish().refusal(), why);
    }
    assert_has(project.reckon(&["runs", "export", &of_try]).finish().stdout, MISS);
    let listed = |args: &[&str]| project.reckon(args).finish().json().as_array().unwrap().len();
    assert_eq!(listed(&["runs", "list", "--json"]), 1);
    project.reckon(&["runs", "prune", &run.run_id()]).finish().exits(0);
    assert_eq!(listed(&["runs", "list", "--all", "--json"]), 0);
}

#[test]
fn a_person_is_shown_where_the_losers_work_is() {
    let project = project();
    let template = tries(&project, &[MISS, CHEAT]);
    let args = template.get_args().filter(|arg| *arg != "--json");
    let run = project.reckon(&[]).args(args).finish();
    for part in ["no try won", "try 1, rlm:../try:1.json: verification failed", "tries/2.patch"] {
        assert_has(&run.exits(4).stderr, part);
    }
    assert_lacks(&run.stderr, "resume");
}
