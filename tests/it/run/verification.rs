//! Checks, repairs, protected files and `files_changed`.

use serde_json::{Value, json};

use crate::support::file_tools::write;
use crate::support::{CommandExt, Project, assert_has, bash};

fn answers(count: usize) -> Value {
    vec![json!({ "text": "Done." }); count].into()
}

#[test]
fn a_check_that_keeps_failing_is_exit_4_after_the_repairs() {
    let project = Project::plain();
    for (args, iterations) in [
        (&[][..], 3),
        (&["--max-repairs", "0"], 1),
        (&["--sandbox", "read-only"], 1),
        (&["--max-cost", "1"], 3),
    ] {
        let run = project
            .script(answers(9))
            .args(["--verify", "echo broken; false", "--verify", "true"])
            .args(args)
            .finish();
        run.fails(4, "verification_failed", "verification");
        let outcome = run.outcome();
        assert_eq!(json!([outcome["iterations"], outcome["verified"]]), json!([iterations, false]));
        assert_eq!(
            json!([outcome["checks"][0]["output"], outcome["checks"][1]["passed"]]),
            json!(["broken\n[exit code 1]", true])
        );
        assert_eq!(run.events("check_finished").len(), 2 * iterations);
    }
}

#[test]
fn no_check_means_not_verified_and_an_empty_one_is_refused() {
    let project = Project::plain();
    assert_eq!(
        project.calls(&[]).args(["--protect", "*"]).finish().exits(0).outcome()["verified"],
        false
    );
    assert_has(project.calls(&[]).args(["--verify", " "]).finish().refusal(), "empty command");
}

#[test]
fn a_check_whose_program_is_missing_gets_a_warning_before_the_agent_starts() {
    let project = Project::plain();
    for (check, is_missing) in
        [("no-such-runner -x", true), ("true", false), ("cd . && true", false), ("A=1 true", false)]
    {
        let run = project.script(answers(1)).args(["--verify", check]).finish();
        let warning = run.stdout.find("a check needs `");
        assert_eq!(warning.is_some(), is_missing, "{check}");
        assert!(warning < run.stdout.find("Done."), "{check}");
    }
}

#[test]
fn only_a_check_that_cannot_start_gets_no_repairs() {
    let project = Project::plain();
    project.write("test.sh", "missing-helper");
    for (check, iterations) in [
        ("no-such-runner test", 1),
        ("./test.sh", 1),
        ("env A=1 no-such-runner | tail", 1),
        ("if then", 1),
        ("false | tail", 3),
        ("bash test.sh", 3),
    ] {
        let run = project.script(answers(3)).args(["--verify", check]).finish();
        assert_eq!(run.exits(4).outcome()["iterations"], iterations, "{check}");
    }
}

#[test]
fn the_checks_are_fixed_before_the_agent_starts() {
    let project = Project::git(&[(
        ".reckon/config.json",
        r#"{ "verify": { "checks": [{ "name": "slow", "command": "sleep 600", "timeoutSeconds": 1 }], "maxRepairs": 0 } }"#,
    )]);
    let run = project.calls(&[bash("echo {} > .reckon/config.json")]).finish();
    assert_has(run.fails(4, "verification_failed", "verification"), "`slow` failed");
    assert_has(&run.texts("check_finished", "output")[0], "timed out");
}

#[test]
fn any_change_to_a_protected_path_fails() {
    let files =
        [("tests/a", "a"), (".gitignore", "*.log\n.env\nnode_modules/\n"), ("check.sh", "")];
    for (command, complaint) in [
        ("echo b > tests/a", Some("tests/a (changed)")),
        (
            "cp -p tests/a ref; printf b > tests/a; touch -r ref tests/a; git commit -qam x",
            Some("tests/a (changed)"),
        ),
        ("mv tests moved", Some("tests/a (deleted)")),
        ("chmod +x tests/a", Some("tests/a (changed)")),
        ("echo '*' > .gitignore; touch tests/conftest.py", Some("tests/conftest.py (added)")),
        ("echo x >> .env", Some(".env (changed)")),
        ("echo 'rm tests/a' > check.sh", Some("tests/a (deleted)")),
        (
            "touch tests/a tests/run.log other; mkdir tests/__pycache__ tests/node_modules; touch tests/{__pycache__,node_modules}/x",
            None,
        ),
    ] {
        let project = Project::git(&files);
        project.write(".env", "");
        let run = project
            .calls(&[bash(command)])
            .args([
                "--protect",
                "./tests/**",
                "--protect",
                ".env",
                "--verify",
                "bash check.sh",
                "--max-repairs",
                "0",
            ])
            .finish();
        match complaint {
            Some(complaint) => {
                assert_has(run.exits(4).outcome()["checks"][1]["output"].to_string(), complaint)
            }
            None => assert_eq!(run.exits(0).outcome()["verified"], true),
        }
    }
}

#[test]
fn a_protected_file_can_be_put_back_and_a_resume_does_not_excuse_it() {
    let project = Project::plain();
    project.write("tests/a", "a");
    let steps = json!([{ "calls": [bash("echo b > tests/a")] }, { "text": "Done." }, { "calls": [bash("printf a > tests/a")] }, { "text": "Restored." }]);
    project.script(steps).args(["--protect", "tests", "--max-repairs", "0"]).finish().exits(4);
    project.reckon(&["resume", "--last", "--protect", "docs"]).finish().exits(4);
    project.reckon(&["resume", "--last", "--max-repairs", "1"]).finish().exits(0);
}

#[test]
fn files_changed_is_the_runs_own_work_by_any_tool() {
    let project = Project::git(&[
        ("kept", "1"),
        ("dirty", "1"),
        ("gone", "1"),
        ("mode", "1"),
        ("sub/same", "1"),
        (".gitignore", "*.log\n"),
    ]);
    project.sh("echo user >> dirty; echo user > untracked; echo user > old.log; git init -q nested; echo 1 > nested/inner; cp -a .git ../outside/git");
    let calls = [
        write("new é", "x"),
        bash(
            "cd ..; rm gone; chmod +x mode; printf 1 > sub/same; echo 2 > nested/inner; touch new.log $'odd\\xff'; echo new.log > .gitignore",
        ),
    ];
    let run = project.calls(&calls).args(["-C", "sub", "--verify", "touch cache"]).finish();
    assert_eq!(
        run.exits(0).outcome()["files_changed"],
        json!([".gitignore", "gone", "mode", "nested/inner", "odd\u{fffd}", "sub/new é"])
    );
    project.sh("diff -r .git ../outside/git");

    let plain = Project::plain();
    assert_eq!(plain.calls(&[write("a", "x")]).finish().outcome()["files_changed"], json!(["a"]));
}

#[test]
fn tracked_files_and_linked_folders_are_protected_and_an_idle_glob_is_named() {
    let project = Project::git(&[(".gitignore", "fixtures/\n"), ("real/a", "")]);
    project.sh("mkdir -p tests/fixtures; touch tests/fixtures/a; git add -f tests; ln -s ../real tests/linked; ln -s .. tests/up");
    let run = project
        .calls(&[bash("echo x | tee tests/fixtures/a real/a")])
        .args(["--protect", "tests/**", "--protect", "test/**", "--max-repairs", "0"])
        .finish();
    assert_has(
        &run.exits(4).texts("check_finished", "output")[0],
        ":\ntests/fixtures/a (changed)\ntests/linked/a (changed)",
    );
    assert_eq!(run.warnings(), "--protect test/** matches no file yet");
    assert_has(
        project.calls(&[]).args(["--protect", "../outside/**"]).finish().refusal(),
        "outside",
    );
}
