//! Detected checks take a fresh clone through the real tools, in a job's sandbox.

use serde_json::json;

use super::registry::Registry;
use super::toolchains_path;
use crate::support::{CommandExt, Project};

/// The base fails its test. One job mends it, and another makes it no better.
fn verifies(files: &[(&str, &str)], prepare: &str, fix: &str, checks: &[&str], pushed: &[&str]) {
    let registry = Registry::start();
    let files: Vec<_> =
        files.iter().map(|(name, text)| (*name, text.replace("REGISTRY", &registry.url))).collect();
    let project = Project::cloned(
        &files.iter().map(|(name, text)| (*name, text.as_str())).collect::<Vec<_>>(),
    );
    let path = toolchains_path();
    project.sh(&format!("PATH='{path}'; {prepare}; rm -rf node_modules; git add -A; git commit -q --allow-empty -m lock; git push -q origin main"));
    let job = |command| {
        let mut job = project.job(&[command]);
        job.arg("--max-repairs=0")
            .env("PATH", &path)
            .env("PIP_CONFIG_FILE", "/dev/null")
            .env("PIP_INDEX_URL", format!("{}/pip/", registry.url));
        job.envs([("GOTOOLCHAIN", "local"), ("PIP_DISABLE_PIP_VERSION_CHECK", "1")]).finish()
    };
    let mended = job(fix);
    assert_eq!(mended.delivers(0, "completed")["files_changed"], json!(pushed));
    assert_eq!(mended.told_of("check_finished", "name"), json!(checks));
    assert_eq!(
        job("touch unrelated").delivers(4, "verification_failed")["failing_on_base"],
        json!(["test"])
    );
}

#[test]
#[ignore = "needs a Rust toolchain without rustup: scripts/e2e detection"]
fn cargo() {
    let files = [
        (
            ".cargo/config.toml",
            "source.crates-io.replace-with = 'local'\nsource.local.registry = 'sparse+REGISTRY/cargo/'\n",
        ),
        (
            "Cargo.toml",
            "[package]\nname = 'app'\nedition = '2021'\n[lints.clippy]\nall = 'deny'\n[dependencies]\n",
        ),
        ("rustfmt.toml", ""),
        ("src/lib.rs", "#[test]\nfn answers() {\n    assert_eq!(41, 42);\n}\n"),
    ];
    let fix = "echo \"answer = '1'\" >> Cargo.toml; sed -i s/41/answer::ANSWER/ src/lib.rs";
    verifies(
        &files,
        "cargo generate-lockfile --offline",
        fix,
        // The build changes the lockfile, so all run again on the result.
        &["build", "lint", "format", "test"].repeat(2),
        &["Cargo.lock", "Cargo.toml", "src/lib.rs"],
    );
}

#[test]
#[ignore = "needs npm, pnpm, yarn and bun: scripts/e2e detection"]
fn every_package_manager_of_node() {
    let package = json!({ "name": "app", "license": "MIT", "scripts": { "build": "echo built > out", "test": "node test.js" }, "dependencies": { "answer": "1" } });
    let files = [
        (".npmrc", "registry=REGISTRY/npm/\nupdate-notifier=false\n"),
        (".yarnrc", "registry \"REGISTRY/npm/\"\ndisable-self-update-check true\n"),
        ("package.json", &package.to_string()),
        ("test.js", "require('assert').equal(require('answer'), 41)\n"),
    ];
    for lock in ["true", "npm install --no-audit", "pnpm install", "yarn install", "bun install"] {
        println!("{lock}");
        verifies(
            &files,
            lock,
            "sed -i s/41/42/ test.js",
            &["install", "build", "test"],
            &["test.js"],
        );
    }
}

#[test]
#[ignore = "needs Go: scripts/e2e detection"]
fn go() {
    let files = [
        ("go.mod", "module app\n\ngo 1.22\n"),
        ("main.go", "package main\n\nconst answer = 41\n\nfunc main() {}\n"),
        (
            "main_test.go",
            "package main\n\nimport \"testing\"\n\nfunc TestAnswer(t *testing.T) {\n\tif answer != 42 {\n\t\tt.Fail()\n\t}\n}\n",
        ),
    ];
    verifies(&files, "true", "sed -i s/41/42/ main.go", &["build", "test"], &["main.go"]);
}

#[test]
#[ignore = "needs Python with venv: scripts/e2e detection"]
fn python() {
    let test = "import unittest, answer\nclass T(unittest.TestCase):\n    def test_it(self): self.assertEqual(answer.ANSWER, 41)\n";
    let files = [("requirements.txt", "answer\n"), ("tests/test_answer.py", test)];
    verifies(
        &files,
        "true",
        "sed -i s/41/42/ tests/*.py",
        &["install", "test"],
        &["tests/test_answer.py"],
    );
}
