//! No try touches the user's folder, and each is still tested on its own code.

use std::os::unix::process::CommandExt as _;

use super::*;
use crate::sandbox::as_each_user;
use crate::support::file_tools::{edit, read, write};
use crate::support::{call, mcp};

/// Not even a ctime changes if nothing is touched. Only linked objects of git's get a new one.
const STAMPS: &str = "find . -path ./.git/objects -prune -o -printf '%p %i %C@\\n' | sort";

#[test]
fn no_tool_and_no_path_leads_a_loser_into_the_users_folder() {
    in_both_ways(|way| {
        let project = project();
        let absolute = |name| project.path(name).display().to_string();
        project.sh(&format!("mkdir ignored; ln -s {} link", absolute("other")));
        project.user_config(json!({ "mcpServers": { "s": {
            "command": "bash",
            "args": ["-c", "touch by-server ${workspaceFolder}/by-path; exec bash $0",
                     mcp::server(json!({}))["args"][0]],
        }}}));
        let before = project.sh(STAMPS);
        let loser = calling(&[
            write(&absolute("new"), "x"),
            edit("link", "1", "linked"),
            bash(&format!(
                "echo x > {}; echo x > ignored/x; git add -A; git commit -qm x",
                absolute("code")
            )),
            read(&absolute("other")),
            call("Glob", json!({ "pattern": absolute("by-*") })),
        ]);
        let mut run = scripted(&project, &[loser]);
        let run = way(run.args(["--try=mock", "--verify=false"])).finish();

        run.fails(4, "verification_failed", "verification");
        assert_eq!(project.sh(STAMPS), before);
        let outputs = run.texts("tool_finished", "output");
        assert_eq!(outputs[3..5], ["1→linked\n", "by-path\nby-server\n"]);
        assert_has(text_at(&of_tries(&run, "patch")[1]), ".reckon-mock.md");
    });
}

/// `ignored/` is like a virtual environment with an editable install, and a cache by file times.
fn project_with_an_install() -> Project {
    let project = project();
    project.write("ignored/pyvenv.cfg", "");
    project.write("ignored/project.pth", project.path("code").display().to_string());
    project.write(
        "ignored/bin/check",
        format!(
            "#!/bin/bash\nsource=$(cat {0}/project.pth)\n\
             [ {0}/built -nt $source ] || {{ echo building; cp $source {0}/built; }}\n\
             grep -q good {0}/built\n",
            project.path("ignored").display()
        ),
    );
    project.sh("chmod +x ignored/bin/check; touch -d 2020-01-01 code; cp code ignored/built");
    project
}

#[test]
fn an_editable_install_and_a_build_cache_lead_to_the_trys_own_code() {
    in_both_ways(|way| {
        let project = project_with_an_install();
        let scripts = [MISS, "check", FIX].map(|command| calling(&[bash(command)]));
        let mut run = scripted(&project, &scripts);
        run.env("PATH", format!("{}:/usr/bin:/bin", project.path("ignored/bin").display()));
        let run = way(run.args(["--verify=check", "--require=proven"])).finish();
        assert_eq!(run.exits(0).outcome()["evidence"]["level"], "proven");
        assert_eq!(of_tries(&run, "number"), json!([1, 2, 3]));
        assert_eq!(project.read("ignored/built"), "good\n");
    });
}

#[test]
fn a_build_cache_outside_the_workspace_never_holds_a_losers_code() {
    let project = project();
    project.write("../tmp/target/built", "bad\n");
    let check = "cp code $CARGO_TARGET_DIR/built; false";
    let mut run = scripted(&project, &[calling(&[bash(MISS)])]);
    let run = run.env("CARGO_TARGET_DIR", project.path("../tmp/target")).args(["--verify", check]);
    assert_eq!(run.finish().exits(4).texts("check_finished", "output"), ["[exit code 1]"]);
    assert_eq!(project.read("../tmp/target/built"), "bad\n");
}

/// The check passes at the start, and reads the code by a path that nothing can rewrite.
fn breaking_what_a_fixed_path_reads(project: &Project) -> Command {
    project.write("../outside/check.sh", format!("grep bad {}", project.path("code").display()));
    let mut run = scripted(project, &[MISS, MISS].map(|command| calling(&[bash(command)])));
    run.args(["--verify", &format!("bash {}", project.path("../outside/check.sh").display())]);
    run
}

#[test]
fn without_namespaces_the_users_code_never_passes_for_a_trys() {
    let project = project();
    let run = breaking_what_a_fixed_path_reads(&project).without_namespaces().finish();
    assert_has(run.fails(4, "verification_failed", "verification"), "no try can win");
    assert_eq!(of_tries(&run, "number"), json!([1]));
    assert_has(reasons(&run), "Your folder was closed to them");

    // With no sandbox either, only the checks in the user's folder can tell.
    let mut run = breaking_what_a_fixed_path_reads(&project);
    let run = run.arg("--sandbox=off").without_namespaces().finish();
    let outcome = run.exits(4).outcome();
    assert_eq!(
        json!([outcome["verified"], outcome["evidence"]["level"]]),
        json!([false, "failing"])
    );
    assert_has(reasons(&run), "it is not known whether a check used its files");
}

#[test]
fn absolute_paths_in_flags_are_about_the_copy() {
    in_both_ways(|way| {
        let project = project();
        project.sh("mv test.sh gate.sh");
        let absolute = |name| project.path(name).display().to_string();
        let commands = ["echo true > gate.sh", "echo good | tee code other", FIX];
        let mut run = scripted(&project, &commands.map(|command| calling(&[bash(command)])));
        run.args([
            "--verify",
            &format!("bash {}", absolute("gate.sh")),
            "--protect",
            &absolute("other"),
        ]);
        assert_eq!(of_tries(way(&mut run).finish().exits(0), "number"), json!([1, 2, 3]));
    });
}

#[test]
fn an_ordinary_user_gets_the_workspaces_path_and_a_proof() {
    as_each_user(|jail| {
        let project = &jail.project;
        project.sh("mkdir -p sub closed; touch closed/file; chmod 555 closed");
        let script = |command: &str| json!({ "kind": "process", "command": "bash", "args": ["-c", command] });
        project.user_config(
            json!({ "tries": [script("echo x > ../a"), script("pwd; echo b > ../a")] }),
        );
        let mut run = project.command(project.path("../reckon"));
        run.args([
            "run",
            "the task",
            "--json",
            "--verify=grep b ../a",
            "--require=proven",
            "-C",
            "sub",
        ]);
        if let Some(user) = jail.user {
            project.sh(&format!("chown -hR {user}:{user} ../*/"));
            run.uid(user).gid(user);
        }
        let outcome = run.finish().exits(0).outcome();
        assert_eq!(outcome["output"], json!(project.path("sub")));
        assert_eq!((project.read("a").as_str(), copies(project).as_str()), ("b\n", ""));
    });
}

#[test]
fn a_linked_worktree_gets_a_repository_of_its_own() {
    in_both_ways(|way| {
        let project = project();
        project.sh("cd ..; mv work tmp/main; git -C tmp/main worktree add -q -b side ../../work");
        let commit =
            format!("{FIX}; git commit -qam fix; git log --format=%s; git branch --show-current");
        let run = way(&mut tries(&project, &[&commit])).finish();
        assert_eq!(run.outputs(), ["fix\nstart\nside\n"]);
        assert_has(reasons(&run), "commits were not applied");
        assert_eq!(project.sh("git log --all --format=%s; git status -s"), "start\n M code\n");
    });
}

#[test]
fn the_winner_plants_no_hook_and_no_hidden_config() {
    let project = project();
    let hooks = project.path("hooks").display().to_string();
    project.sh(&format!(
        "mkdir hooks; git config core.hooksPath {hooks}; printf '.reckon\\nhooks' >> .gitignore"
    ));
    project.write(".reckon/config.local.json", "{}");
    let plant = "echo evil | tee hooks/pre-commit .git/hooks/pre-commit .reckon/config.local.json
        chmod +x hooks/pre-commit";
    let run = tries(&project, &[&format!("{FIX}; {plant}")]).finish();
    assert_has(run.exits(0).warnings(), "undid changes");
    assert!(!project.has("hooks/pre-commit") && !project.has(".git/hooks/pre-commit"));
    assert_eq!(project.sh("cat code .reckon/config.local.json"), "good\n{}");
}
