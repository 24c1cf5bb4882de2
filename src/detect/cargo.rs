//! Rust.

use super::automation::Step;
use super::folder::Folder;
use super::reading::shell_words;
use super::{Found, Role};

const MANIFEST: &str = "Cargo.toml";
/// With one of these, a step covers only a part, or needs more than the usual toolchain.
#[rustfmt::skip]
const PARTIAL: &[&str] = &[
    "--no-default-features", "--target", "--manifest-path", "-p", "--package", "--test", "--doc",
    "--lib", "--bin", "--example", "--no-run", "--ignored", "-Z", "--fix", "--config",
];
/// These change only how cargo talks, or how long it takes.
const IDLE: &[&str] =
    &["--verbose", "-v", "-vv", "--quiet", "-q", "--release", "--frozen", "--offline"];

pub(super) fn find(folder: &Folder) -> Vec<Found> {
    if !folder.has(MANIFEST) {
        return Vec::new();
    }
    let manifest = folder.text(MANIFEST);
    let is_workspace = manifest.lines().any(|line| line.trim().starts_with("[workspace"));
    let scope = if is_workspace { " --workspace" } else { "" };
    // The command as the project runs it, if that covers the whole.
    let found = |role, verb: &str| {
        let mut steps = folder.steps_of(&["cargo", verb]);
        let whole = steps.find(|step| is_whole(step));
        let command = whole.map_or_else(|| format!("cargo {verb}{scope}"), as_command);
        Found::new(role, "cargo", command, MANIFEST)
            .run_by(whole.or(folder.steps_of(&["cargo", verb]).next()))
    };
    let mut all = vec![found(Role::Build, "build"), found(Role::Test, "test")];

    let nextest = folder.steps_of(&["cargo", "nextest", "run"]).next();
    if nextest.is_some_and(|step| step.has("--all-features")) && !all[1].is_automated {
        all[1] =
            Found::new(Role::Test, "cargo", format!("cargo test{scope} --all-features"), MANIFEST)
                .run_by(nextest);
    }

    // A config alone counts only where nothing says what the project runs.
    let is_used = |verb, is_configured| {
        folder.steps_of(&["cargo", verb]).next().is_some()
            || (is_configured && folder.steps.is_empty())
    };
    let has_config =
        |tool: &str| folder.has(&format!("{tool}.toml")) || folder.has(&format!(".{tool}.toml"));
    if is_used("clippy", has_config("clippy") || manifest.contains("lints.clippy")) {
        all.push(found(Role::Lint, "clippy"));
    }
    if is_used("fmt", has_config("rustfmt")) {
        all.push(Found {
            command: "cargo fmt --all --check".to_owned(),
            ..found(Role::Format, "fmt")
        });
    }
    all
}

fn is_whole(step: &Step) -> bool {
    let is_partial = |word: &String| PARTIAL.contains(&word.split('=').next().unwrap_or_default());
    step.is_exact && !step.line.contains("{{") && !step.words.iter().any(is_partial)
}

fn as_command(step: &Step) -> String {
    let words = step.words.iter().map(String::as_str).filter(|word| !IDLE.contains(word));
    let flags = step
        .variables
        .get("RUSTFLAGS")
        .map(|flags| flags.replace([' ', '='], ""))
        .unwrap_or_default();
    let is_strict =
        step.has("clippy") && (flags.contains("-Dwarnings") || flags.contains("--denywarnings"));
    // As a variable, it would have cargo build everything again.
    let deny: &[&str] =
        if step.has("--") { &["-D", "warnings"] } else { &["--", "-D", "warnings"] };
    shell_words(words.chain(deny.iter().copied().filter(|_| is_strict)))
}
