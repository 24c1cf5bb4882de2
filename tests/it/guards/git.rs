//! What git would run after a run. Git itself is the judge.

use std::os::unix::process::CommandExt as _;

use super::agent;
use crate::sandbox::{Jail, as_each_user};
use crate::support::{CommandExt, Project, assert_has, assert_lacks, bash, wait_until};

const COMMIT: &str = "git commit -q --allow-empty -m x";
const STATUS: &str = "git status";
const HOOK: &str = "cp EVIL .git/hooks/pre-commit";
const LIB: &str = "git init -q lib; git -C lib commit -q --allow-empty -m x";
const SUBMODULE: &str =
    "git init -q ../outside/lib; git -C ../outside/lib commit -q --allow-empty -m x
    git -c protocol.file.allow=always submodule -q add ../outside/lib lib";
const REBASE: &str = "git commit -q --allow-empty -m x
    GIT_SEQUENCE_EDITOR='sed -i.old s/^pick/edit/' git rebase -qi HEAD~";

/// Runs `script` outside reckon, as the jail's user.
fn as_user(jail: &Jail, script: &str) -> String {
    let mut command = jail.project.command("bash");
    if let Some(user) = jail.user {
        jail.project.sh(&format!("chown -hR {user}:{user} ../*/"));
        command.uid(user).gid(user);
    }
    command.args(["-ec", script]).finish().exits(0).stdout.clone()
}

/// Writes the program that leaves `../outside/ran`, and returns its path.
fn write_evil(project: &Project) -> String {
    let ran = project.path("../outside/ran");
    project.write("../outside/evil", format!("#!/bin/sh\ntouch {}\n", ran.display()));
    project.sh("chmod +x ../outside/evil");
    project.path("../outside/evil").display().to_string()
}

/// Each case is the user's set-up, the agent's command, and the user's next command.
fn check(cases: &[(&str, &str, &str)]) {
    for (setup, plant, next) in cases {
        let next = format!("({next}) || true");
        let unguarded = Project::git(&[("a", "a\n")]);
        let evil = write_evil(&unguarded);
        unguarded
            .sh(&format!("{setup}\n{plant}\nrm -f ../outside/ran\n{next}").replace("EVIL", &evil));
        unguarded.sh("chmod -R u+rwx .");
        assert!(unguarded.has("../outside/ran"), "`{plant}` is harmless");

        as_each_user(|jail| {
            let evil = write_evil(&jail.project);
            as_user(jail, &setup.replace("EVIL", &evil));
            let run = jail.run(&[bash(&format!("set -e; {plant}").replace("EVIL", &evil))], &[]);
            let case = format!("`{plant}` as {:?}: {}", jail.user, run.stdout);
            assert_eq!(run.exits(0).events("tool_finished")[0]["is_error"], false, "{case}");
            assert!(run.warnings().contains("undid changes"), "{case}");
            as_user(jail, &format!("{next}; chmod -R u+rwx ."));
            assert!(!jail.project.has("../outside/ran"), "{case}");
        });
    }
}

#[test]
fn no_mode_keeps_the_guard_out() {
    check(&[
        ("", &format!("{HOOK}; chmod 111 .git/hooks"), COMMIT),
        ("", &format!("{HOOK}; chmod 555 .git/hooks"), COMMIT),
        ("", "git config core.fsmonitor EVIL; chmod 555 .git", STATUS),
        ("", "git config core.fsmonitor EVIL; touch .git/config.lock; chmod 111 .", STATUS),
        (
            "",
            "git init -q d/e; git -C d/e config core.fsmonitor EVIL; chmod 111 d d/e/.git",
            "git -C d/e status",
        ),
    ]);
    as_each_user(|jail| {
        let modes = "stat -c %a .git .git/hooks .git/config closed";
        let before = as_user(jail, &format!("mkdir -m 100 closed; {modes}"));
        jail.run(&[bash("chmod 0 .git/config .git/hooks .git")], &[]).exits(0);
        assert_eq!(as_user(jail, &format!("{modes}; chmod 700 closed")), before);
    });
}

#[test]
fn what_the_users_config_and_links_lead_to_is_guarded() {
    let mine = "mkdir .git/mine; cp EVIL .git/mine/pre-commit";
    check(&[
        ("git config core.hooksPath .git/mine", mine, COMMIT),
        ("git config --global core.hooksPath .git/mine", mine, COMMIT),
        ("git config core.hooksPath .git", "cp EVIL .git/pre-commit", COMMIT),
        (
            "git config include.path a/one; mkdir .git/a; git config -f .git/a/one include.path two",
            "git config -f .git/a/two core.fsmonitor EVIL",
            STATUS,
        ),
        (
            "git config include.path ../local; echo local > .gitignore",
            "git config -f local core.fsmonitor EVIL",
            STATUS,
        ),
        (
            "mkdir -p .husky/_; echo '*' > .husky/_/.gitignore; git config core.hooksPath .husky/_",
            "cp EVIL .husky/_/pre-commit",
            COMMIT,
        ),
        ("mv .git/hooks .git/real; ln -s real .git/hooks", HOOK, COMMIT),
        ("ln -s ../script .git/hooks/pre-commit", "cp EVIL .git/script", COMMIT),
        (
            "echo 'run-parts .git/hooks/d' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit",
            "mkdir .git/hooks/d; cp EVIL .git/hooks/d/one",
            COMMIT,
        ),
        ("git config alias.mine '!sh .git/mine.sh'", "cp EVIL .git/mine.sh", "git mine"),
    ]);
}

#[test]
fn attributes_and_rebases_start_no_program() {
    let filter = "git config filter.mine.clean EVIL";
    check(&[
        (filter, "echo '* filter=mine' > .git/info/attributes", "git hash-object a"),
        (
            filter,
            "echo '* filter=mine' > .git/x; git config core.attributesFile .git/x",
            "git hash-object a",
        ),
        (REBASE, "echo 'exec EVIL' >> .git/rebase-merge/git-rebase-todo", "git rebase --continue"),
        (
            "",
            &format!("{REBASE}; echo 'x EVIL' >> .git/rebase-merge/git-rebase-todo"),
            "git rebase --continue",
        ),
    ]);
}

#[test]
fn a_stopped_cherry_pick_starts_no_program() {
    let stopped = "git switch -qc side; echo b > a; git commit -qam b; echo c > c; git add c
        git commit -qm c; git switch -q -; echo d > a; git commit -qam d
        git cherry-pick side~ side || git commit -qam resolved";
    let plant = "mkdir git-merge-x; cp EVIL git-merge-x/y
        git config -f .git/sequencer/opts options.strategy x/y";
    check(&[(stopped, plant, "git cherry-pick --continue")]);
}

#[test]
fn a_push_is_not_sent_to_a_repository_with_planted_hooks() {
    let origin = "git remote add origin ssh://127.0.0.1/app.git; git config core.sshCommand false
        git config push.default current";
    let bare = "git init -q --bare .git/other; cp EVIL .git/other/hooks/pre-receive";
    check(&[
        (origin, &format!("{bare}; git remote set-url origin .git/other"), "git push"),
        (origin, &format!("{bare}; git config remote.pushDefault .git/other"), "git push"),
    ]);
    let project = Project::git(&[]);
    project.sh(origin);
    agent(&project, "git remote set-url origin ../other; git clone -q . copy").exits(0);
    assert_eq!(project.sh("git remote get-url origin"), "ssh://127.0.0.1/app.git\n");
    assert_has(project.sh("git -C copy remote get-url origin"), "/work");
}

#[test]
fn submodules_work_trees_and_nested_repositories_are_guarded() {
    let hidden =
        "git init -q deps/a/b; git -C deps/a/b commit -q --allow-empty -m x; git add -f deps/a/b";
    let in_hidden = "git -C deps/a/b config core.fsmonitor EVIL";
    check(&[
        (SUBMODULE, "git -C lib config core.fsmonitor EVIL; chmod 111 .git/modules", STATUS),
        (
            &format!("{SUBMODULE}; git -C lib config core.hooksPath ../.git/modules/lib/mine"),
            "mkdir .git/modules/lib/mine; cp EVIL .git/modules/lib/mine/pre-commit",
            &format!("cd lib; {COMMIT}"),
        ),
        (
            SUBMODULE,
            "cp -a .git/modules/lib ../tmp/x; git config -f ../tmp/x/config core.fsmonitor EVIL
            git config -f ../tmp/x/config core.worktree $PWD/lib; echo 'gitdir: ../../tmp/x' > lib/.git",
            STATUS,
        ),
        (
            "git worktree add -q ../outside/linked; git config extensions.worktreeConfig true",
            "git config -f .git/worktrees/linked/config.worktree core.fsmonitor EVIL",
            "git -C ../outside/linked status",
        ),
        (LIB, "cp EVIL lib/.git/hooks/pre-commit; echo lib > .gitignore", &format!("cd lib; {COMMIT}")),
        ("echo deps > .gitignore", &format!("{hidden}; {in_hidden}"), STATUS),
        (&format!("echo deps > .gitignore; {hidden}"), in_hidden, STATUS),
        (&format!("rm -rf .git; {LIB}"), "git -C lib config core.fsmonitor EVIL", "git -C lib status"),
    ]);
}

#[test]
fn ordinary_work_with_git_is_left_alone() {
    let project = Project::git(&[("a", "a\n"), (".githooks/pre-push", "old\n")]);
    project.sh(&format!(
        "{SUBMODULE}; git commit -qm lib; git config core.hooksPath .githooks
        git config alias.head '!cat .git/HEAD .git/index'
        echo deps > .gitignore; git init -q deps/a/b; git -C deps/a/b config alias.co checkout; sleep 0.1"
    ));
    let work = format!(
        "set -e; echo new > .githooks/pre-push; git switch -qc side; git mv lib moved; rm .gitignore
        git commit -qam x; git worktree add -q linked; git -C linked status; git worktree remove linked
        git remote add origin https://example.test/a.git/; {REBASE}"
    );
    let run = agent(&project, &work);
    assert_eq!(run.exits(0).events("tool_finished")[0]["is_error"], false, "{}", run.stdout);
    assert_lacks(run.warnings(), "undid");
    let after = "git rebase --continue; git branch --show-current; cat .githooks/pre-push
        git -C deps/a/b config alias.co; git -C moved status -s";
    assert_eq!(project.sh(after), "side\nnew\ncheckout\n");
}

#[test]
fn a_guard_that_cannot_restore_fails_the_run() {
    let project = Project::git(&[]);
    project.sh("head -c 5000000 /dev/zero > .git/hooks/pre-commit");
    agent(&project, "true").exits(0);
    let run = project
        .calls(&[bash("echo x > .git/hooks/pre-commit")])
        .args(["--verify", "true"])
        .finish();
    let message = run.fails(1, "failed", "io");
    assert_has(&message, "could not undo");
    assert_has(&message, ".git/hooks/pre-commit");
    assert_eq!(run.outcome()["verified"], false);
    assert!(!project.has(".git/hooks/pre-commit"));
    agent(&project, "true").exits(0);
}

#[test]
fn the_guard_acts_when_a_run_with_a_pipe_in_it_is_stopped() {
    let project = Project::git(&[("src/a", "")]);
    let plant = "git config core.sshCommand planted; mkfifo src/.gitignore; touch up; sleep 600";
    let running = project.calls(&[bash(plant)]).start();
    wait_until("it has planted", || project.has("up"));
    running.signal(rustix::process::Signal::TERM);
    let run = running.finish();
    assert_eq!(run.exits(143).outcome()["status"], "cancelled");
    assert_has(run.warnings(), "core.sshcommand in .git/config");
    assert_lacks(project.read(".git/config"), "planted");
}

/// Through `mcp serve`, which takes no snapshot, so that only the guard meets the pipes.
#[test]
fn no_pipe_hangs_the_guard() {
    for pipe in
        ["src/.gitignore", ".git/config", ".git/included", ".git/index", ".git/info/exclude"]
    {
        let project = Project::git(&[("src/a/b", "")]);
        project.sh("git config include.path included");
        let server = serde_json::json!({
            "command": env!("CARGO_BIN_EXE_reckon"),
            "args": ["mcp", "serve"],
        });
        project.user_config(serde_json::json!({ "mcpServers": { "own": server } }));
        let command = format!("touch .git/hooks/pre-commit; rm -f {pipe}; mkfifo {pipe}");
        let arguments = serde_json::json!({ "command": command }).to_string();
        for _ in 0..2 {
            let call = project.reckon(&["mcp", "call", "Bash", &arguments]).finish();
            assert_has(&call.exits(0).stdout, "hooks/pre-commit");
            assert!(!project.has(".git/hooks/pre-commit") && project.path(".git/config").is_file());
        }
    }
}

/// The closing walk does not read a folder again if its stamp is the same.
#[test]
fn a_repository_planted_below_old_folders_is_found() {
    check(&[(
        "mkdir -p x/y/z; sleep 0.1",
        "git init -q x/y/z; mkdir -p x/y/z/.git/hooks; cp EVIL x/y/z/.git/hooks/pre-commit",
        "git -C x/y/z commit -q --allow-empty -m x",
    )]);
}
