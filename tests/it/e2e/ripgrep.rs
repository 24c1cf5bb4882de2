//! Grep and Glob agree with ripgrep on a large real tree: the sources of our dependencies.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::provided;
use crate::support::{CommandExt, Project, call};

/// Of a longer line, Grep shows only a part.
const WINDOW: usize = 400;

/// What one call of `tool` tells the model, with every limit lifted.
fn reckon(tool: &str, arguments: Value) -> String {
    let project = Project::plain();
    project.user_config(json!({ "toolResultBytes": 10_000_000 }));
    let mut command = project.calls(&[call(tool, arguments)]);
    command.args(["--context-window", "100000000"]).current_dir(provided("E2E_SOURCE_TREE"));
    command.finish().outputs().remove(0)
}

/// Ripgrep's lines, with the defaults that reckon's tools have.
fn ripgrep(args: &[&str]) -> Vec<String> {
    let project = Project::plain();
    let mut command = project.command(provided("E2E_RIPGREP"));
    command.current_dir(provided("E2E_SOURCE_TREE"));
    command.args(["--hidden", "--crlf", "--no-require-git", "--sort=path"]);
    let finished = command.args(args).arg("--glob=!.git").finish();
    finished.exits(0).stdout.lines().map(str::to_owned).collect()
}

/// Ripgrep's `--glob` brings ignored files back, and reckon's globs do not.
fn without_ignored(mut paths: Vec<String>) -> Vec<String> {
    let listed: HashSet<_> = ripgrep(&["--files"]).into_iter().collect();
    paths.retain(|path| listed.contains(path));
    paths
}

/// Whether `ours` is the line `theirs`, or a window on it. Both start with `path:number:`.
fn shows(ours: &str, theirs: &str) -> bool {
    let Some((shown, note)) = ours.rsplit_once(" [… cut: the line has ") else {
        return ours == theirs;
    };
    let length: usize = note.trim_end_matches(" bytes]").parse().unwrap();
    let Some((place, line)) = theirs.split_at_checked(theirs.len().saturating_sub(length)) else {
        return false;
    };
    let window = shown.strip_prefix(place).map(|rest| rest.trim_start_matches("[…]"));
    length > WINDOW && place.ends_with([':', '-']) && window.is_some_and(|part| line.contains(part))
}

#[track_caller]
fn assert_agrees(ours: &str, theirs: &[String]) {
    assert!(theirs.len() >= 20, "{} lines are too few to prove much", theirs.len());
    for (index, (ours, theirs)) in ours.lines().zip(theirs).enumerate() {
        assert!(shows(ours, theirs), "line {}:\n reckon: {ours}\nripgrep: {theirs}", index + 1);
    }
    assert_eq!(ours.lines().count(), theirs.len(), "reckon ends with {:?}", ours.lines().last());
}

fn grep(mut arguments: Value) -> String {
    arguments["head_limit"] = 0.into();
    reckon("Grep", arguments)
}

#[test]
#[ignore = "needs ripgrep: scripts/e2e ripgrep"]
fn content() {
    let pattern = r"unsafe impl.* (Send|Sync) for \w+.*\{\}$";
    assert_agrees(&grep(json!({ "pattern": pattern })), &ripgrep(&["-n", pattern]));
}

#[test]
#[ignore = "needs ripgrep: scripts/e2e ripgrep"]
fn long_lines() {
    let ours = grep(json!({ "pattern": "https://", "type": "md" }));
    assert!(ours.contains("[… cut: the line has "), "no line was long enough");
    assert_agrees(&ours, &ripgrep(&["-n", "--type=md", "https://"]));
}

#[test]
#[ignore = "needs ripgrep: scripts/e2e ripgrep"]
fn files_with_matches() {
    let ours = grep(json!({ "pattern": "Copyright", "output_mode": "files_with_matches" }));
    assert_agrees(&ours, &ripgrep(&["--files-with-matches", "Copyright"]));
}

#[test]
#[ignore = "needs ripgrep: scripts/e2e ripgrep"]
fn count() {
    let ours = grep(json!({ "pattern": "TODO", "output_mode": "count" }));
    assert_agrees(&ours, &ripgrep(&["--count", "TODO"]));
}

#[test]
#[ignore = "needs ripgrep: scripts/e2e ripgrep"]
fn ignoring_case() {
    let ours = grep(json!({ "pattern": "mit or apache", "-i": true, "type": "toml" }));
    assert_agrees(&ours, &ripgrep(&["-n", "-i", "--type=toml", "mit or apache"]));
}

#[test]
#[ignore = "needs ripgrep: scripts/e2e ripgrep"]
fn files_of_a_glob() {
    for glob in ["*.{yml,yaml}", "**/tests/**/*.rs", "!*.{rs,c,h,S,asm}"] {
        let arguments =
            json!({ "pattern": "test", "glob": glob, "output_mode": "files_with_matches" });
        let theirs = ripgrep(&["--files-with-matches", "--glob", glob, "test"]);
        assert_agrees(&grep(arguments), &without_ignored(theirs));
    }
}

#[test]
#[ignore = "needs ripgrep: scripts/e2e ripgrep"]
fn context() {
    let ours = grep(json!({ "pattern": "impl Drop for", "type": "rust", "context": 3 }));
    let marked = ripgrep(&["-n", "--null", "--type=rust", "--context=3", "impl Drop for"]);
    // Ripgrep also puts `--` between files, where the change of path says as much.
    let path = |index: usize| marked[index].split('\0').next();
    let lines = marked.iter().enumerate().filter_map(|(index, line)| match line.split_once('\0') {
        Some((path, rest)) => {
            let mark = rest.chars().find(|character| !character.is_ascii_digit()).unwrap();
            Some(format!("{path}{mark}{rest}"))
        }
        None => (path(index - 1) == path(index + 1)).then(|| line.clone()),
    });
    assert_agrees(&ours, &lines.collect::<Vec<_>>());
}

#[test]
#[ignore = "needs ripgrep: scripts/e2e ripgrep"]
fn multiline() {
    let pattern = r"impl Drop for .*?\}";
    let ours = grep(json!({ "pattern": pattern, "type": "rust", "multiline": true }));
    let theirs = ripgrep(&["-n", "--type=rust", "--multiline", "--multiline-dotall", pattern]);
    assert_agrees(&ours, &theirs);
}

#[test]
#[ignore = "needs ripgrep: scripts/e2e ripgrep"]
fn glob() {
    for pattern in ["**/*", "*.rs", ".*", "*/src/*.rs", "**/tests/**/*.{rs,json}", "[A-L]*.m?"] {
        let theirs = without_ignored(ripgrep(&["--files", "--glob", pattern]));
        let ours = reckon("Glob", json!({ "pattern": pattern }));
        let (listed, ignored) =
            ours.split_once("\n[Ignored, so not searched: ").unwrap_or((&ours, ""));
        assert_agrees(listed, &theirs);
        // Many crates ship a lockfile that their own .gitignore names.
        assert_eq!(ignored.contains("Cargo.lock"), pattern == "**/*", "{pattern}: {ignored}");
    }
}
