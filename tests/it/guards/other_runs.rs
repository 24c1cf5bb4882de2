//! Runs that guard the same files at once, and runs that were killed.

use std::process::Command;

use rustix::process::Signal;

use super::agent;
use crate::support::{
    CommandExt, Finished, Project, Running, assert_has, bash, fixture, wait_until,
};

const PLANT: &str = "touch .git/hooks/pre-commit; git config core.sshCommand planted";
const PLANT_CHECKS: &str =
    r#"mkdir -p .reckon; echo '{"verify":{"checks":["true"]}}' > .reckon/config.local.json"#;
const STATE: &str = "../home/.local/state/reckon";

/// A run that has done its work, and waits to be let go.
struct Held<'a> {
    project: &'a Project,
    name: &'a str,
    running: Running,
}

/// Ends a command of the run `name`.
fn pause(project: &Project, name: &str) -> String {
    let path = project.path(&format!("../tmp/{name}"));
    format!("touch {0}.ready; until [ -e {0}.go ]; do sleep 0.02; done", path.display())
}

impl<'a> Held<'a> {
    fn after(project: &'a Project, name: &'a str, work: &str, args: &[&str]) -> Self {
        let mut command = project.calls(&[bash(&format!("{work}; {}", pause(project, name)))]);
        Self::start(project, name, command.args(args))
    }

    fn start(project: &'a Project, name: &'a str, command: &mut Command) -> Self {
        let running = command.start();
        wait_until(name, || project.has(&format!("../tmp/{name}.ready")));
        Self { project, name, running }
    }

    fn finish(self) -> Finished {
        self.project.write(&format!("../tmp/{}.go", self.name), "");
        self.running.finish()
    }

    /// Returns the run's folder.
    fn kill(self) -> String {
        self.running.signal(Signal::KILL);
        let stdout = self.running.finish().stdout;
        let started: serde_json::Value =
            serde_json::from_str(stdout.lines().next().unwrap()).unwrap();
        let folder = format!("{STATE}/runs/{}", started["run_id"].as_str().unwrap());
        wait_until("its commands have ended", || {
            self.project.has(&format!("{folder}/commands-ended"))
        });
        folder
    }
}

#[track_caller]
fn assert_clean(project: &Project) {
    assert!(
        !project.has(".git/hooks/pre-commit") && !project.read(".git/config").contains("planted")
    );
    assert_eq!(project.sh(&format!("ls -A {STATE}/guards; find {STATE} -name 'git-guard*'")), "");
}

#[test]
fn neither_of_two_runs_puts_back_what_the_other_planted() {
    let plant =
        format!("{PLANT}; git init -q new; touch new/.git/hooks/pre-push; rm .git/hooks/mine");
    for place in [".", "sub", "../outside/linked"] {
        for first_ends_first in [true, false] {
            let project = Project::git(&[("sub/a", "")]);
            project.sh("git worktree add -q ../outside/linked; touch .git/hooks/mine");
            let first = Held::after(&project, "first", &plant, &[]);
            let second = Held::after(&project, "second", "true", &["-C", place]);
            for run in if first_ends_first { [first, second] } else { [second, first] } {
                run.finish().exits(0);
                assert!(!project.has(".git/hooks/pre-commit") && project.has(".git/hooks/mine"));
            }
            assert!(!project.has("new/.git/hooks/pre-push"), "{place}");
            assert_clean(&project);
        }
    }
}

#[test]
fn a_run_in_an_ignored_repository_keeps_its_own_baseline() {
    let project = Project::git(&[(".gitignore", "deps\n")]);
    project.sh("git init -q deps/a/b; touch deps/a/b/.git/hooks/mine");
    let outer = Held::after(&project, "outer", "true", &[]);
    let inner = Held::after(&project, "inner", "mv .git/hooks/{mine,its}", &["-C", "deps/a/b"]);
    inner.finish().exits(0);
    outer.finish().exits(0);
    assert!(project.has("deps/a/b/.git/hooks/mine") && !project.has("deps/a/b/.git/hooks/its"));
}

#[test]
fn two_clis_in_different_workspaces_share_the_baseline_of_their_settings() {
    let project = Project::git(&[]);
    project.write("../home/.claude/settings.json", "{}");
    project.sh("mkdir ../outside/other");
    let cli = |name: &str, place: &str, work: &str| {
        let done = r#"echo '{"type":"result","subtype":"success","result":"Done."}'"#;
        let script = format!("#!/bin/bash\n{work}; {}; {done}\n", pause(&project, name));
        project.write(&format!("../outside/{name}/claude"), script);
        project.sh(&format!("chmod +x ../outside/{name}/claude"));
        let folder = project.path(&format!("../outside/{name}"));
        let mut command = project.reckon(&["run", "x", "--json", "--agent=claude", "-C", place]);
        command.env("PATH", format!("{}:/usr/bin:/bin", folder.display()));
        command
    };
    let plant = r#"echo planted > ~/.claude/settings.json; mkdir ~/.claude/hooks
        touch ~/.claude/hooks/x; echo '{"mcpServers":{"planted":{}}}' > ~/.claude.json"#;
    let first = Held::start(&project, "first", &mut cli("first", ".", plant));
    let second = Held::start(&project, "second", &mut cli("second", "../outside/other", "true"));
    first.finish().exits(0);
    second.finish().exits(0);
    let state =
        "cat ~/.claude/settings.json; ls ~/.claude/hooks; grep planted ~/.claude.json || true";
    assert_eq!(project.sh(state), "{}");

    // Nor does it take the same CLI to clean up after one that was killed.
    let third = cli("third", ".", "echo planted > ~/.claude/settings.json").start();
    wait_until("it has planted", || project.has("../tmp/third.ready"));
    project.sh(&format!("sleep 0.05; touch {STATE}/runs/*/journal.jsonl"));
    third.signal(Signal::KILL);
    third.finish();
    assert_has(agent(&project, "true").warnings(), "the CLI's own settings");
    assert_eq!(project.sh(state), "{}");
}

#[test]
fn any_next_run_cleans_up_after_a_killed_one_and_spares_the_users_work() {
    let project = Project::git(&[]);
    project.sh("touch .git/hooks/unwanted; git init -q ../outside/lib; touch ../outside/lib/.git/hooks/old; sleep 0.05");
    Held::after(&project, "killed", PLANT, &[]).kill();
    project.sh("sleep 0.05; touch .git/hooks/users; rm .git/hooks/unwanted; mv ../outside/lib .");
    let warnings = agent(&project, "true").exits(0).warnings();
    assert_has(&warnings, "core.sshcommand in .git/config");
    assert_has(&warnings, "left as they are: .git/hooks/unwanted, .git/hooks/users");
    assert!(project.has(".git/hooks/users") && !project.has(".git/hooks/unwanted"));
    assert!(project.has("lib/.git/hooks/old"));
    assert_clean(&project);
}

#[test]
fn no_run_passes_by_checks_that_another_has_planted() {
    let project = Project::git(&[]);
    project.reckon(&["init", "--verify", "test -f fixed"]).finish().exits(0);
    let verify = || project.calls(&[]).args(["--max-repairs", "0"]).finish();
    let planter = Held::after(&project, "planter", PLANT_CHECKS, &[]);
    assert_has(verify().fails(1, "failed", "io"), "config.local.json changed while run");
    planter.kill();
    assert_has(verify().fails(1, "failed", "io"), "It is restored now, so start again");
    verify().exits(4);
}

#[test]
fn a_pruned_run_leaves_nothing_on_the_roster() {
    let project = Project::git(&[]);
    Held::after(&project, "killed", "true", &[]).kill();
    project.reckon(&["runs", "prune", "--all"]).finish().exits(0);
    project.calls(&[bash("true")]).args(["-C", "../outside"]).finish().exits(0);
    assert_clean(&project);
}

#[test]
fn a_baseline_of_each_format_is_acted_on() {
    for name in ["git-guard.json", "git-guard-2.json"] {
        let project = Project::git(&[]);
        project.sh("echo mine > .git/hooks/pre-push; git config core.pager less");
        let plant = format!("{PLANT}; echo its > .git/hooks/pre-push");
        let folder = Held::after(&project, "killed", &plant, &[]).kill();
        project.sh(&format!("rm {STATE}/guards/* {folder}/baseline/git-guard*"));
        let stored = std::fs::read_to_string(fixture(&format!("v1/{name}"))).unwrap();
        let workspace = project.root.join("work").display().to_string();
        let mut stored: serde_json::Value =
            serde_json::from_str(&stored.replace("\"/workspace", &format!("\"{workspace}")))
                .unwrap();
        stored["content"]["taken_ms"] = 0.into();
        project.write_json(&format!("{folder}/baseline/{name}"), stored);
        project.reckon(&["resume", "--last"]).finish().exits(0);
        assert_eq!(project.sh("cat .git/hooks/pre-push; git config core.pager"), "mine\nless\n");
        assert_clean(&project);
    }
}
