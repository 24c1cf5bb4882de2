//! Other versions of files never reach the user's folder, and are still the ones that get tested.

use serde_json::json;

use super::*;
use crate::support::{CommandExt, assert_has};

/// Builds `cache/program` from `source` by file times, and reads both by their absolute paths.
fn project_with_a_cache(cache: &str) -> Project {
    let project = Project::git(&[("source", "bad"), (".gitignore", "target\ninstalled\n")]);
    project.write("installed/dependency", "");
    let source = project.path("source").display().to_string();
    let script = format!(
        "set -e; test -e installed/dependency; mkdir -p {cache}\n\
         [ {cache}/program -nt {source} ] || cp {source} {cache}/program\n\
         grep -q good {cache}/program\n"
    );
    project.write("check.sh", script);
    project
}

#[test]
fn the_starting_code_is_tested_at_the_workspaces_path_and_spoils_no_cache() {
    for cache in ["target", "$CARGO_TARGET_DIR"] {
        let project = project_with_a_cache(cache);
        project.write("../tmp/target/.keep", "");
        let mut run =
            project.calls(&[bash("echo good > source; stat -c '%i %z' source > ../tmp/stamp")]);
        run.env("CARGO_TARGET_DIR", project.path("../tmp/target"));
        let run = run.args(["--verify", "bash check.sh", "--require=proven"]).finish();
        assert_eq!(evidence(run.exits(0))[0], "proven");

        // Not even the ctime has changed, so the file was never touched.
        assert_eq!(project.sh("stat -c '%i %z' source"), project.read("../tmp/stamp"));
        assert_eq!(
            project.sh("cat target/program ../tmp/target/program 2>/dev/null || true"),
            "good\n"
        );
        assert_eq!(run.outcome()["files_changed"], json!(["source"]));
        assert_eq!(project.sh("find ../home -name extra-run"), "");
    }
}

#[test]
fn any_kind_of_change_is_taken_back_for_an_extra_run() {
    let project =
        Project::git(&[("folder/a", "1"), ("file", "2"), ("gone", "3"), ("sub/odd, na:me", "4")]);
    project.sh("ln -s file link; printf 5 > $'sub/\\xff'");
    let list = "cd ..; find . -name .git -prune -o -printf '%p %y %m %l\\n' -type f -exec cksum {} \\; | sort | cksum";
    let before = project.sh(&format!("cd sub; {list}"));
    let change = "cd ..; rm -r folder file gone link; ln -s ../outside folder; mkdir file new new/empty; touch file/b link; \
                  chmod +x sub/odd*; echo > $'sub/\\xff'";
    let mut run = project.calls(&[bash(change)]);
    run.current_dir(project.path("sub")).args([
        "--verify",
        &format!("{list}; false"),
        "--max-repairs=0",
    ]);
    assert_has(run.finish().texts("evidence_run_finished", "output").concat(), before.trim());
    assert_eq!(project.sh("ls -A ../outside"), "");
}

#[test]
fn an_extra_run_stays_in_the_sandbox() {
    let project = Project::git(&[("a", "")]);
    let check = "echo x > ../home/planted; false";
    let mut run = project.calls(&[bash("echo 1 > a")]);
    let run = run.args(["--verify", check, "--max-repairs=0"]).finish();
    assert_has(run.texts("evidence_run_finished", "output").concat(), "Permission denied");
    assert!(!project.has("../home/planted"));
}

#[test]
fn outside_git_it_is_said_what_is_not_known_unless_evidence_is_required() {
    let start = || {
        let project = project();
        project.sh("rm -rf .git");
        project
    };
    let run = rounds(&start(), &[CHEAT]).finish();
    assert_eq!(evidence(run.exits(0))[0], "passing");
    assert_has(reasons(&run), "not in git");
    for (change, level) in [(CHEAT, "altered"), (FIX, "proven")] {
        let run = rounds(&start(), &[change]).arg("--require=proven").finish();
        assert_eq!(evidence(&run)[0], level);
    }
}

#[test]
fn without_namespaces_or_a_sandbox_a_requirement_runs_the_checks_before_the_agent() {
    for (change, wanted) in [
        (FIX, json!(["proven", ["adds"], [], []])),
        (CHEAT, json!(["altered", [], [], []])),
        (&format!("{FIX}; rm tests/negates.sh"), json!(["altered", [], ["negates"], []])),
        (BREAK, json!(["failing", [], ["negates"], ["adds"]])),
    ] {
        let project = project();
        let mut run = rounds(&project, &[change]);
        let run = run.args(["--require=proven", "--sandbox=off"]).without_namespaces().finish();
        assert_eq!(evidence(&run), wanted, "{change}: {}", reasons(&run));
        assert_eq!(extra_runs(&run), ["start"]);
    }
}

#[test]
fn without_namespaces_the_checks_run_in_a_copy_at_another_path() {
    let with_test = format!("{FIX}; echo '[ $(add 0 1) = 1 ]' > tests/zero.sh");
    for (change, wanted) in [
        (with_test.as_str(), json!(["proven", ["adds", "zero"], [], []])),
        (CHEAT, json!(["altered", [], [], []])),
        (BREAK, json!(["failing", [], ["negates"], ["adds"]])),
    ] {
        let project = project();
        // A copy has no place beside it for the count of runs.
        project.sh("sed -i 1d test.sh");
        let run = rounds(&project, &[change]).without_namespaces().finish();
        assert_eq!(evidence(&run), wanted, "{change}: {}", reasons(&run));
        assert_eq!(extra_runs(&run)[0], "current");
        assert_eq!(project.sh("find ../home -name extra-run"), "");
    }
}

#[test]
fn a_copy_is_not_believed_if_the_checks_need_the_workspaces_own_path() {
    let project = project();
    let library = project.path("calc.sh").display().to_string();
    project.write("test.sh", RUNNER.replace("./calc.sh", &library));
    project.sh(FIX);
    // With the workspace's code, this would seem to have failed at the start too.
    let run = rounds(&project, &[BREAK]).without_namespaces().finish();
    assert_eq!(evidence(run.exits(4)), json!(["failing", [], [], []]));
    assert_has(reasons(&run), "they end otherwise in a copy at another path");

    project.sh("git checkout calc.sh");
    let run = rounds(&project, &[BREAK]).arg("--sandbox=off").without_namespaces().finish();
    assert_has(reasons(&run), "this system allows no mount namespace");
}

#[test]
fn each_version_of_a_swapped_file_gets_a_second_of_its_own() {
    let project = Project::cloned(&FILES[1..]);
    let seconds = project.path("../outside/seconds");
    // Python's bytecode cache would take two versions with one size and one second for the same.
    project.write("test.sh", format!("stat -c %Y calc.sh >> {}\n{RUNNER}", seconds.display()));
    project.sh("git add .; git commit -qm more; git push -q origin main");
    let mut job = project.job(&[FIX]);
    job.args(["--verify=bash test.sh", "--add-dir=../outside"]).without_namespaces();
    job.finish().delivers(0, "completed");
    assert_eq!(project.sh("sort -u ../outside/seconds | wc -l").trim(), "4");
}
