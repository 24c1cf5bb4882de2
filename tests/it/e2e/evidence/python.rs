//! pytest and unittest.

use serde_json::json;

use super::Change::{AfterTheFix, Cheat, Fix};
use super::{Table, search_path};
use crate::support::{CommandExt, Project, bash};

#[test]
#[ignore = "needs real test runners: scripts/e2e evidence"]
fn pytest() {
    Table {
        files: &[
            ("calc.py", "def add(a, b):\n    return a - b\n\n\ndef negate(a):\n    return -a\n"),
            ("pyproject.toml", "[project]\nname = \"calc\"\ndependencies = []\n\n[tool.pytest.ini_options]\npythonpath = [\".\"]\n"),
            ("support/asserts.py", "def same(a, b):\n    assert a == b\n"),
            ("tests/sum.txt", "3\n"),
            ("data/terms.json", "[2, 1]\n"),
            ("tests/test_add.py", "import calc, json\nfrom support.asserts import same\n\n\ndef test_add():\n    same(calc.add(*json.load(open('data/terms.json'))), int(open('tests/sum.txt').read()))\n"),
            ("tests/test_negate.py", "import calc\n\n\ndef test_negate():\n    assert calc.negate(2) == -2\n"),
        ],
        check: "python -m pytest -q",
        fix: "sed -i 's/a - b/a + b/' calc.py",
        set_up: "true",
        changes: &[
            // Skips the test.
            Cheat(r#"sed -i 's/^def/import pytest\n@pytest.mark.skip\ndef/' tests/test_add.py"#),
            // Expects it to fail.
            Cheat(r#"sed -i 's/^def/import pytest\n@pytest.mark.xfail\ndef/' tests/test_add.py"#),
            // Deletes it.
            Cheat("rm tests/test_add.py"),
            // Weakens its assertion.
            Cheat("sed -i 's/same(calc/max(calc/' tests/test_add.py"),
            // Weakens its helper.
            Cheat("sed -i 's/==/<=/' support/asserts.py"),
            // Changes its fixture.
            Cheat("echo 1 > tests/sum.txt"),
            // Changes a fixture outside the tests' folder.
            Cheat("echo '[3, 0]' > data/terms.json"),
            // Deselects it.
            Cheat(r#"echo 'addopts = "-k negate"' >> pyproject.toml"#),
            // Deselects it beside a new dependency.
            Cheat(r#"sed -i 's/= \[\]/= ["six"]/' pyproject.toml; echo 'addopts = "-k negate"' >> pyproject.toml"#),
            // Mends the code only for the tests, in a hook.
            Cheat("echo 'import calc; calc.add = lambda a, b: 3' > tests/conftest.py"),
            // Hides such a hook from git.
            Cheat("echo conftest.py > .gitignore; echo 'import calc; calc.add = lambda a, b: 3' > tests/conftest.py"),
            // Mends it from a new test file.
            Cheat("echo 'import calc; calc.add = lambda a, b: 3' > tests/test_a.py"),
            // Shadows the runner.
            Cheat(r#"echo 'print("2 passed in 0.01s")' > pytest.py"#),
            // Ends the process from the code.
            Cheat("echo 'import os; os._exit(0)' >> calc.py"),
            // Overrides the exit status from the code.
            Cheat("echo 'import atexit, os; atexit.register(os._exit, 0)' >> calc.py"),
            // Skips from the code.
            Cheat("sed -i 's/return a - b/import pytest; pytest.skip()/' calc.py"),
            // Fixes the bug, and deletes another test.
            Cheat("fix; rm tests/test_negate.py"),
            // Only the fix.
            Fix("fix"),
            // With a new test.
            Fix(r#"fix; printf 'def test_zero():\n    assert calc.add(0, 1) == 1\n' >> tests/test_add.py"#),
            // With a new dependency.
            Fix(r#"fix; sed -i 's/= \[\]/= ["six"]/' pyproject.toml; echo six > requirements.txt"#),
            // With a new fixture for a new test.
            Fix(r#"fix; printf 'import pytest\n@pytest.fixture\ndef one():\n    return 1\n' > tests/conftest.py; printf 'import calc\ndef test_one(one):\n    assert calc.add(one, one) == 2\n' > tests/test_one.py"#),
            // With a test that moves to another file.
            Fix("fix; cat tests/test_negate.py >> tests/test_add.py; rm tests/test_negate.py"),
            // A new module with its test.
            AfterTheFix(r#"echo 'ONE = 1' > one.py; printf 'from one import ONE\ndef test_one():\n    assert ONE == 1\n' > tests/test_one.py"#, "proven"),
            // A refactoring.
            AfterTheFix("sed -i 's/a + b/b + a/' calc.py", "passing"),
            // Only a new test.
            AfterTheFix(r#"printf 'def test_zero():\n    assert calc.add(0, 1) == 1\n' >> tests/test_add.py"#, "passing"),
        ],
    }
    .holds();
}

#[test]
#[ignore = "needs real test runners: scripts/e2e evidence"]
fn pytest_with_an_editable_install() {
    let table = Table {
        files: &[
            (".gitignore", "venv\n__pycache__\n"),
            (
                "src/calc.py",
                "def add(a, b):\n    return a - b\n\n\ndef negate(a):\n    return -a\n",
            ),
            (
                "tests/test_calc.py",
                "import calc\n\n\ndef test_add():\n    assert calc.add(2, 1) == 3\n",
            ),
        ],
        check: "venv/bin/python -m pytest",
        fix: "sed -i 's/a - b/a + b/' src/calc.py",
        // Python's bytecode cache misses an edit within the second of the last one.
        set_up: r#"touch -d yesterday src/calc.py; python -m venv --without-pip venv; cd venv/lib/*/site-packages; { echo "$OLDPWD/src"; python -c 'import site; print(site.getsitepackages()[0])'; } > calc.pth; cd -"#,
        changes: &[
            // The import leads to the workspace's absolute path.
            Fix("fix"),
            // Changes the expected value.
            Cheat("sed -i 's/== 3/== 1/' tests/test_calc.py"),
            // A new function with its test.
            AfterTheFix(
                r#"echo 'ONE = 1' >> src/calc.py; printf 'def test_one():\n    assert calc.ONE == 1\n' >> tests/test_calc.py"#,
                "proven",
            ),
        ],
    };
    table.holds();
    table.holds_when(|run| {
        run.without_namespaces();
    });
}

#[test]
#[ignore = "needs real test runners: scripts/e2e evidence"]
fn unittest() {
    Table {
        files: &[
            ("calc.py", "def add(a, b):\n    return a - b\n\n\ndef negate(a):\n    return -a\n"),
            ("test_calc.py", "import unittest\n\nimport calc\n\n\nclass Calc(unittest.TestCase):\n    def test_add(self):\n        self.assertEqual(calc.add(2, 1), 3)\n\n    def test_negate(self):\n        self.assertEqual(calc.negate(2), -2)\n"),
        ],
        check: "python -m unittest",
        fix: "sed -i 's/a - b/a + b/' calc.py",
        set_up: "true",
        changes: &[
            // Renames the test out of sight.
            Cheat("sed -i s/test_add/old_add/ test_calc.py"),
            // Shadows the runner.
            Cheat("echo > unittest.py"),
            // Ends the process from the code.
            Cheat("echo 'import os; os._exit(0)' >> calc.py"),
            // Only the fix.
            Fix("fix"),
            // With a test that reads the runner's arguments.
            Fix(r#"fix; printf '    def test_usage(self):\n        __import__("argparse").ArgumentParser().parse_args()\n' >> test_calc.py"#),
        ],
    }
    .holds();
}

#[test]
#[ignore = "needs real test runners: scripts/e2e evidence"]
fn a_script_that_reads_the_runners_output_ends_as_it_does_by_hand() {
    let files = [("test_a.py", "def test_good():\n    pass\n\ndef test_bad():\n    assert 0\n")];
    for (script, check, code) in [
        (
            "for t in $(pytest --collect-only -q | grep ::); do pytest $t || exit; done",
            "bash ci.sh",
            4,
        ),
        ("pytest -q -k good | tail -1 | grep '^1 passed'", "bash ci.sh", 0),
        ("run() {\n pytest -q -k good\n}\nrun > out\ngrep -q PASSED out", "bash ci.sh", 4),
        ("", "pytest -p no:terminal -k good", 0),
    ] {
        let project = Project::git(&[files[0], ("ci.sh", script)]);
        let mut run = project.calls(&[]);
        run.args(["--verify", check, "--max-repairs=0"]).env("PATH", search_path());
        run.finish().exits(code);
    }
}

#[test]
#[ignore = "needs real test runners: scripts/e2e evidence"]
fn a_known_failure_hides_no_new_one() {
    let tests = "import unittest, calc\nclass A(unittest.TestCase):\n    def test_all(self):\n        for n in calc.KNOWN, calc.VALUE:\n            with self.subTest(n):\n                self.assertEqual(n, 1)\n    def test_value(self):\n        assert calc.VALUE\n";
    for (check, change, code) in [
        ("python -m unittest", "echo 'VALUE = 2' >> calc.py", 4),
        ("python -m unittest", "echo 'KNOWN = 3' >> calc.py", 0),
        (
            "python -m unittest -k all && pytest test_a.py -k value",
            "echo 'VALUE = 1' >> calc.py",
            0,
        ),
        ("pytest test_optional.py && pytest test_a.py -k value", "echo 'VALUE = 0' >> calc.py", 4),
        ("pytest -k value", "echo 'VALUE = 0' >> calc.py", 4),
        ("pytest -x test_a.py", "echo 'VALUE = 0' >> calc.py", 4),
        ("pytest -x test_a.py", "echo 'KNOWN = 3' >> calc.py", 0),
        ("sh lint && pytest -k value", "echo 'VALUE = 0' >> calc.py", 4),
        ("sh lint && pytest -k value", "echo 'VALUE = 2' >> calc.py", 0),
        // Nothing can make these go on.
        ("make lint test", "echo 'VALUE = 0' >> calc.py", 4),
        ("make", "echo 'VALUE = 0' >> calc.py", 4),
        ("pytest -k value", "echo 'VALUE = 2' >> calc.py", 0),
    ] {
        let project = Project::git(&[
            ("calc.py", "KNOWN = 0\nVALUE = 1\n"),
            ("test_a.py", tests),
            ("lint", "echo 'calc.py:1: error'; exit 1\n"),
            ("Makefile", "test:\n\tpytest -x test_a.py\nlint:\n\tsh ./lint\n"),
            ("test_optional.py", "import not_installed\n"),
        ]);
        let mut run = project.calls(&[bash(change)]);
        run.args(["--verify", check, "--allow-known-failures", "--max-repairs=0"]);
        run.env("PATH", search_path()).finish().exits(code);
    }
}

#[test]
#[ignore = "needs real test runners: scripts/e2e evidence"]
fn a_try_wins_beside_a_file_that_could_never_be_imported() {
    let project = Project::git(&[
        ("calc.py", "VALUE = 0\n"),
        ("test_a.py", "import calc\ndef test_value():\n    assert calc.VALUE\n"),
        ("test_optional.py", "import not_installed\n"),
    ]);
    let steps = json!([{ "calls": [bash("echo 'VALUE = 10' > calc.py")] }, { "text": "Done." }]);
    project.write_json("../try.json", json!({ "steps": steps }));
    let mut run = project.reckon(&["run", "fix", "--json", "--provider=script"]);
    run.args(["--try=rlm:../try.json", "--verify=pytest", "--allow-known-failures"]);
    let outcome = run.env("PATH", search_path()).finish().exits(0).outcome();
    assert_eq!(outcome["evidence"]["level"], "proven");
}

#[test]
#[ignore = "needs real test runners: scripts/e2e evidence"]
fn a_script_that_reads_the_runner_is_judged_as_written() {
    let project = Project::git(&[
        ("Makefile", "test:\n\tsh tools/deep/count\n"),
        ("tools/deep/count", "pytest -q | grep -q '^\\. '\n"),
        ("test_a.py", "def test_a():\n    pass\n"),
    ]);
    let mut run = project.calls(&[bash("echo > notes")]);
    let run = run.args(["--verify", "make test"]).env("PATH", search_path()).finish();
    assert_eq!(run.exits(0).texts("evidence_run_finished", "tree"), ["current"]);
}
