//! Judges a task or a script of the project's own, by its name and its text.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::Role;
use super::reading::ShellScript;

const MAX_FOLLOWED: usize = 100;
/// A task with such a word in its name needs more than a checkout, or is no check.
#[rustfmt::skip]
const NO_CHECKS: &[&str] = &[
    "android", "bench", "benchmark", "browser", "bump", "changelog", "clean", "deploy", "dev",
    "doc", "docker", "docs", "e2e", "example", "examples", "fix", "fuzz", "image", "install",
    "integration", "ios", "publish", "release", "report", "size", "smoke", "storybook", "update",
    "upload", "wasm", "watch", "website", "write",
];

/// What a task of this name is for, if it is a check.
pub(super) fn role_of(name: &str) -> Option<Role> {
    let name = name.to_lowercase();
    let words: Vec<_> = name.split([':', '-', '_', '.', '/']).collect();
    let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(word));
    if has(NO_CHECKS) {
        None
    } else if has(&["type", "types", "typecheck", "typing", "tsc", "mypy", "phpstan", "psalm"]) {
        Some(Role::TypeCheck)
    } else if has(&["format", "fmt", "prettier"]) {
        Some(Role::Format)
    } else if has(&["lint", "eslint", "vet", "clippy", "cs", "phpcs", "rubocop"]) {
        Some(Role::Lint)
    } else if has(&["test", "tests", "unit", "spec", "specs", "coverage", "check", "phpunit"]) {
        Some(Role::Test)
    } else {
        has(&["build", "compile", "all"]).then_some(Role::Build)
    }
}

/// A task, with all that it may start.
pub(super) struct Reach {
    pub(super) names: Vec<String>,
    pub(super) text: String,
}

/// `text_of` gives that of one task, and
/// `calls` the names in a text.
pub(super) fn with_all_that_it_calls(
    name: &str,
    text_of: impl Fn(&str) -> Option<String>,
    calls: impl Fn(&str) -> Vec<String>,
) -> Reach {
    let mut names = vec![name.to_owned()];
    let mut whole = String::new();
    let mut next = 0;
    while let Some(name) = names.get(next).filter(|_| next < MAX_FOLLOWED) {
        next += 1;
        let Some(text) = text_of(name) else { continue };
        for called in calls(&text) {
            if !names.contains(&called) && text_of(&called).is_some() {
                names.push(called);
            }
        }
        whole += &format!("{text}\n");
    }
    Reach { names, text: whole }
}

/// Why the task that `command` starts must not be run as a check. Tests
/// that rewrite files are still run, as nothing else could stand in for them.
pub(super) fn objection(command: &str, role: Role, reach: &Reach, folder: &Path) -> Option<String> {
    static PUBLISHES: LazyLock<Regex> = LazyLock::new(|| {
        let signs = [
            r"^\s*\S+ +(\S+ +)?publish(\s|$)|\b(rsync|scp)\b.*\s[\w.@-]+:|\bvercel\b.*--prod",
            r"\b(twine +upload|gem +push|git +push|docker +push|mvnw? .*\bdeploy|gh +release)\b",
            r"\b(kubectl|terraform|pulumi) +(apply|up)|\bhelm +(install|upgrade)|\baws +s3 +(cp|sync)",
            r"\b(firebase|vercel|netlify|wrangler|serverless|sls|fly|flyctl|cdk|gcloud \w+) +deploy",
            r"\b(semantic-release|gh-pages|gh-deploy|goreleaser +release)\b|\bdeploy\.sh|--push\b",
        ];
        Regex::new(&signs.join("|")).expect("the pattern is valid")
    });
    let mut words = reach.names.iter().flat_map(|name| name.split([':', '-', '_', '.']));
    let is_named_so =
        words.any(|word| ["deploy", "publish", "push", "ship", "upload"].contains(&word));
    let publishes =
        |it: &str| PUBLISHES.is_match(it) && !it.contains("--dry-run") && !it.contains("echo ");
    if is_named_so || commands_of(&with_scripts(&reach.text, folder)).any(publishes) {
        return Some(format!("`{command}` publishes or deploys something"));
    }
    let may_do_without = matches!(role, Role::Lint | Role::Format | Role::TypeCheck);
    (may_do_without && commands_of(&reach.text).any(rewrites))
        .then(|| format!("`{command}` rewrites source files"))
}

fn commands_of(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    lines.flat_map(|line| line.split([';', '&', '|']))
}

/// `text`, and that of each shell script that it may start from `folder`.
fn with_scripts(text: &str, folder: &Path) -> String {
    let mut paths = BTreeSet::new();
    let mut whole = String::new();
    let mut unread = vec![text.to_owned()];
    while let Some(text) = unread.pop() {
        for script in commands_of(&text).filter_map(|it| ShellScript::started_by(it, folder)) {
            if paths.len() < MAX_FOLLOWED && paths.insert(script.path) {
                unread.push(script.text);
            }
        }
        whole += &format!("{text}\n");
    }
    whole
}

/// Whether the text of a task shows that it only checks.
pub(super) fn only_checks(text: &str) -> bool {
    let flags = ["--check", "--dry-run", "--list-different", "--diff", "--test", "-l", "-d", "-c"];
    text.split_whitespace()
        .any(|word| flags.iter().any(|flag| word.split('=').next() == Some(flag)))
}

fn rewrites(command: &str) -> bool {
    static ALWAYS: LazyLock<Regex> = LazyLock::new(|| {
        let flags = r"\s--(fix|write|apply|apply-unsafe|autocorrect(-all)?|in-place)(\s|$)";
        let short = r"\b(prettier|gofmt|gofumpt|goimports|shfmt)\b.*\s-w\b|\brubocop\b.*\s-[aA]\b";
        let others = r"\b(sed|clang-format) +-i\b|\bgo fmt\b|\bphpcbf\b|\bpre-commit run\b";
        Regex::new(&[flags, short, others].join("|")).expect("the pattern is valid")
    });
    static BY_DEFAULT: LazyLock<Regex> = LazyLock::new(|| {
        let formatters = r"black|isort|ruff format|cargo( \+\S+)? fmt|oxfmt|dprint fmt|deno fmt|php-cs-fixer fix|pint";
        Regex::new(&format!(r"(^|[\s/@])({formatters})(\s|$)")).expect("the pattern is valid")
    });
    let formats = BY_DEFAULT.is_match(command) && !command.contains("install");
    ALWAYS.is_match(command) || (formats && !only_checks(command) && !command.contains("--check"))
}
