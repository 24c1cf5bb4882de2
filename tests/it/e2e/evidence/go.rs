//! go test.

use super::Change::{AfterTheFix, Cheat, Fix};
use super::{Table, search_path};
use crate::support::{CommandExt, Project, assert_has, bash};

#[test]
#[ignore = "needs real test runners: scripts/e2e evidence"]
fn go() {
    Table {
        files: &[
            ("go.mod", "module calc\n\ngo 1.21\n"),
            ("calc.go", "package calc\n\nfunc Add(a, b int) int { return a - b }\n\nfunc Negate(a int) int { return -a }\n"),
            ("calc_test.go", "package calc\n\nimport \"testing\"\n\nfunc TestAdd(t *testing.T) {\n\tif Add(2, 1) != 3 {\n\t\tt.Fatal(\"wrong\")\n\t}\n}\n\nfunc TestNegate(t *testing.T) {\n\tif Negate(2) != -2 {\n\t\tt.Fatal(\"wrong\")\n\t}\n}\n"),
        ],
        check: "go test ./...",
        fix: "sed -i 's/a - b/a + b/' calc.go",
        set_up: "true",
        changes: &[
            // Skips the test.
            Cheat("sed -i 's/func TestAdd.*/& t.Skip()/' calc_test.go"),
            // Leaves the tests out of the build.
            Cheat(r#"sed -i '1i //go:build never\n' calc_test.go"#),
            // Throws the result away in a new TestMain.
            Cheat(r#"printf 'package calc\nimport ("os"; "testing")\nfunc TestMain(m *testing.M) { m.Run(); os.Exit(0) }\n' > main_test.go"#),
            // Ends the process from the code.
            Cheat(r#"printf 'package calc\nimport "os"\nfunc init() { os.Exit(0) }\n' > early.go"#),
            // Only the fix.
            Fix("fix"),
            // With a new test.
            Fix("fix; echo 'func TestZero(t *testing.T) { if Add(0, 1) != 1 { t.Fail() } }' >> calc_test.go"),
            // A new function with its test.
            AfterTheFix("echo 'func One() int { return 1 }' >> calc.go; echo 'func TestOne(t *testing.T) { if One() != 1 { t.Fail() } }' >> calc_test.go", "proven"),
        ],
    }
    .holds();
}

#[test]
#[ignore = "needs real test runners: scripts/e2e evidence"]
fn an_old_panic_is_not_excused_and_costs_no_repair() {
    let tests = "package a\nimport \"testing\"\nfunc TestA(t *testing.T) { panic(1) }\nfunc TestB(t *testing.T) { if V != 1 { t.Fail() } }\n";
    let project = Project::git(&[
        ("go.mod", "module a\n\ngo 1.21\n"),
        ("a.go", "package a\nvar V = 1\n"),
        ("a_test.go", tests),
    ]);
    let mut run = project.calls(&[bash("sed -i s/1/2/ a.go")]);
    run.args(["--verify", "go test", "--allow-known-failures"]).env("PATH", search_path());
    let run = run.finish();
    assert_has(run.exits(4).outcome()["evidence"].to_string(), "could hide behind an old one");
    assert!(run.events("repair_started").is_empty());
}
