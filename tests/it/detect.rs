//! Checks without set-up: `verify`, `--verify auto` and `init`. `e2e/detection.rs` runs the real tools.

use serde_json::json;

use crate::support::{CommandExt, Project, assert_has, bash};

const VENV: &str = r#""$TMPDIR/venv/bin/python""#;
const UNITTEST: &str = "import unittest\nclass T(unittest.TestCase): pass\n";

#[test]
fn what_is_detected() {
    let node = r#"{ "scripts": { "test": "t", "format": "prettier --write .", "lint": "l", "build": "b" }, "devDependencies": { "typescript": "5" } }"#;
    let only_test = r#"{ "scripts": { "test": "t" }, "dependencies": { "a": "1" } }"#;
    let install = |what: &str| {
        format!(
            r#"python3 -m venv --system-site-packages "$TMPDIR/venv" && {VENV} -m pip install -q {what}"#
        )
    };
    let cases: &[(&[(&str, &str)], &str)] = &[
        (&[("README.md", "")], ""),
        (&[("Cargo.toml", "[package]"), ("test_helper.py", "")], "cargo build; cargo test"),
        (
            &[
                ("Cargo.toml", "[workspace]"),
                (".github/workflows/ci.yml", "cargo fmt\ncargo clippy -- -D warnings"),
            ],
            "cargo build --workspace; cargo clippy --workspace -- -D warnings; cargo fmt --all --check; cargo test --workspace",
        ),
        (
            &[("package.json", node), ("package-lock.json", ""), ("tsconfig.json", "")],
            "npm ci --no-audit --no-fund; npm run build; npm run lint; npm exec --no -- tsc --noEmit; CI=true npm run test",
        ),
        (
            &[("package.json", only_test), ("pnpm-lock.yaml", "")],
            "pnpm install --frozen-lockfile; CI=true pnpm run test",
        ),
        (
            &[("package.json", only_test), ("yarn.lock", "__metadata:")],
            "yarn install --immutable; CI=true yarn run test",
        ),
        (
            &[("package.json", only_test), ("bun.lock", ""), ("node_modules/a", "")],
            "test -d node_modules || bun install --frozen-lockfile; CI=true bun run test",
        ),
        (
            &[(
                "package.json",
                r#"{ "scripts": { "test": "echo \"Error: no test specified\" && exit 1" }, "dependencies": { "a": "1" } }"#,
            )],
            "",
        ),
        (&[("Makefile", "include a.mk\n"), ("a.mk", "test:\n"), ("test/case", "")], "make -B test"),
        (
            &[
                ("Makefile", "check:\n"),
                ("package.json", r#"{ "scripts": { "test": "t" }, "dependencies": [] }"#),
            ],
            "CI=true npm run test; make check",
        ),
        (
            &[("api/Makefile", "test:\n"), ("docs/Makefile", "all:\n"), ("web/Cargo.toml", "")],
            "cd ./api && (make test); cd ./web && (cargo build); cd ./web && (cargo test)",
        ),
        (
            &[("test_a.py", &format!("{UNITTEST}class TestB: pass\n")), (".venv/bin/python", "")],
            ".venv/bin/python -m pytest",
        ),
        (&[("manage.py", ""), ("setup.cfg", ""), ("app/tests.py", "")], "python3 -m manage test"),
        (&[("package.json", "{ broken")], "npm test"),
        (&[("test_a.py", UNITTEST)], "python3 -m unittest"),
        (&[("tests/test_a.py", UNITTEST)], "python3 -m unittest discover -s tests"),
        (
            &[("tests/test_a.py", "def test_it(): pass"), ("requirements.txt", "")],
            &format!("{}; {VENV} -m pytest", install("-r requirements.txt pytest")),
        ),
        (
            &[
                ("tests/test_a.py", ""),
                ("pyproject.toml", "[tool.ruff]\n[tool.mypy]"),
                ("uv.lock", ""),
            ],
            "uv sync --inexact; uv run --no-sync python -m ruff check; uv run --no-sync python -m mypy .; uv run --no-sync python -m pytest",
        ),
        (&[("tests/test_a.py", ""), (".venv/bin/python", "")], ".venv/bin/python -m pytest"),
        (
            &[("Makefile", "build := x\n# lint:\nfmt:\ninstall:\nall check: a\n")],
            "make all; make check",
        ),
        (
            &[
                ("Makefile", "test:\n"),
                ("Cargo.toml", ""),
                ("package.json", r#"{ "scripts": { "build": "b" } }"#),
            ],
            "cargo build; npm run build; make test",
        ),
    ];
    for (files, wanted) in cases {
        let plan =
            Project::git(files).reckon(&["verify", "--dry-run", "--json"]).finish().exits(0).json();
        let commands: Vec<_> = plan["checks"]
            .as_array()
            .unwrap()
            .iter()
            .map(|check| check.as_str().unwrap())
            .collect();
        assert_eq!(commands.join("; "), *wanted, "{files:?}");
    }
}

#[test]
fn verify_runs_every_check_with_no_agent_and_swallows_no_failure() {
    let project = Project::git(&[
        ("Makefile", "lint:\n\t@echo untidy; false\ntest:\n\ttest -e sub\n"),
        ("sub/file", ""),
    ]);
    let run = project.reckon(&["verify", "--json", "-C", "sub"]).finish();
    assert_has(run.fails(4, "verification_failed", "verification"), "`lint` failed");
    assert_eq!(run.texts("check_skipped", "name"), ["build", "format", "type-check"]);
    assert_eq!(run.told_of("check_finished", "passed"), json!([false, true]));
    assert_has(&project.reckon(&["verify"]).finish().exits(4).stderr, "untidy");

    project.write_json(".reckon/config.json", json!({ "agent": { "kind": "codex" }, "verify": { "checks": [{ "command": "sleep 600", "timeoutSeconds": 1 }] } }));
    assert_has(&project.reckon(&["verify"]).finish().exits(4).stderr, "timed out after 1s");
    assert_eq!(
        project.reckon(&["verify", "--json", "--verify=true"]).finish().exits(0).outcome()["verified"],
        true
    );
    assert_has(project.reckon(&["runs", "show", "--last"]).finish().refusal(), "no run in");

    let empty = Project::git(&[]).reckon(&["verify"]).finish();
    assert_has(&empty.exits(0).stderr, "not verified");
}

#[test]
fn auto_is_fixed_before_the_agent_starts_and_init_writes_it_down() {
    let project = Project::git(&[("Makefile", "test:\n\ttest -e made\n")]);
    let run = project
        .calls(&[bash("echo 'other:' > Makefile")])
        .args(["--verify=true", "--verify=auto", "--max-repairs=0"])
        .finish();
    assert_eq!(run.exits(4).texts("check_finished", "command"), ["true", "make test"]);

    project.sh("git checkout -q .; touch made");
    assert_has(&project.reckon(&["init"]).finish().exits(0).stdout, "make test");
    assert_eq!(project.calls(&[]).finish().exits(0).outcome()["checks"][0]["name"], "test");
}
