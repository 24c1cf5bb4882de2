//! Everyday package managers work in the default sandbox, as they are.

use std::os::unix::process::CommandExt as _;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::provided;
use super::registry::Registry;
use crate::support::{CommandExt, Project, assert_has, bash};

const NOBODY: u32 = 65534;

/// Runs `script` in the sandbox in each setting that it must work in, and expects `success` in its
/// output. The sandbox grants a `cache` (under HOME) that exists, and moves one that does not.
fn works_in_the_sandbox(files: &[(&str, &str)], cache: &str, script: &str, success: &str) {
    let me = rustix::process::geteuid();
    let users = [me.as_raw()].into_iter().chain(me.is_root().then_some(NOBODY));
    for (user, has_cache) in users.flat_map(|user| [(user, false), (user, true)]) {
        println!("as uid {user}, ~/{cache} exists: {has_cache}");
        let project = Project::git(files);
        if has_cache {
            std::fs::create_dir_all(project.path("../home").join(cache)).unwrap();
        }
        let mut run = project.calls(&[bash(script), bash("echo uid $(id -u).; touch ~/escaped")]);
        let mut toolchain = provided("E2E_RUST_TOOLCHAIN");
        if user != me.as_raw() {
            run = as_nobody(&project, &run, &toolchain);
            toolchain = project.path("../toolchain");
        }
        // Not through rustup, which would look for toolchains in the temporary HOME.
        let path = format!("{}/bin:{}", toolchain.display(), std::env::var("PATH").unwrap());
        // The machine's own pip.conf may name further indexes.
        let run = run.env("PATH", path).env("PIP_CONFIG_FILE", "/dev/null").finish();

        let outputs = run.outputs();
        assert_has(&outputs[0], success);
        assert_eq!(run.events("tool_finished")[0]["is_error"], false, "{}", outputs[0]);
        // Without this, a sandbox that was off would pass.
        assert_has(&outputs[1], &format!("uid {user}."));
        assert_has(&outputs[1], "Permission denied");
        assert!(!project.has("../home/escaped"));
    }
}

/// Hands the project over, with copies of reckon and the toolchain, as root's home may be closed.
fn as_nobody(project: &Project, run: &Command, toolchain: &Path) -> Command {
    // Links are made after the change of owner, which would otherwise reach the originals.
    let script = r#"chown -R "$1:$1" ..
        mkdir ../toolchain
        share() { cp -al "$@" || cp -a "$@"; }
        share "$2" ../reckon
        share "$3/bin" "$3/lib" ../toolchain"#;
    let mut prepare = project.command("bash");
    prepare.args(["-ec", script, "bash", &NOBODY.to_string()]);
    prepare.arg(run.get_program()).arg(toolchain).finish().exits(0);

    let mut command = project.command(project.path("../reckon"));
    command.args(run.get_args()).uid(NOBODY).gid(NOBODY);
    command
}

#[test]
#[ignore = "needs a Rust toolchain without rustup: scripts/e2e sandbox"]
fn cargo_test() {
    let registry = Registry::start();
    let config = format!(
        "source.crates-io.replace-with = 'local'\nsource.local.registry = 'sparse+{}/cargo/'\n",
        registry.url
    );
    let manifest = "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\nanswer = '1'\n";
    let files = [
        (".cargo/config.toml", config.as_str()),
        (".gitignore", "/target\n"),
        ("Cargo.toml", manifest),
        ("src/lib.rs", "#[test]\nfn answers() { assert_eq!(answer::ANSWER, 42); }\n"),
    ];
    works_in_the_sandbox(&files, ".cargo", "cargo test", "test answers ... ok");
}

#[test]
#[ignore = "needs npm: scripts/e2e sandbox"]
fn npm_install() {
    let registry = Registry::start();
    let config = format!("registry={}/npm/\nupdate-notifier=false\n", registry.url);
    let package = json!({ "dependencies": { "answer": "1" } }).to_string();
    let files = [(".npmrc", config.as_str()), ("package.json", package.as_str())];
    let script = r#"npm install && node -p '"the answer is " + require("answer")'"#;
    works_in_the_sandbox(&files, ".npm", script, "the answer is 42");
}

#[test]
#[ignore = "needs Python with venv: scripts/e2e sandbox"]
fn pip_install_into_a_venv() {
    let registry = Registry::start();
    let script = format!(
        "python3 -m venv .venv && . .venv/bin/activate && \
         pip install --disable-pip-version-check --index-url {}/pip/ answer && \
         python -c 'import answer; print(\"the answer is\", answer.ANSWER)'",
        registry.url
    );
    works_in_the_sandbox(&[(".gitignore", "/.venv\n")], ".cache/pip", &script, "the answer is 42");
}
