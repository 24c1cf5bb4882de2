//! Commands, flags and positional arguments.

use regex::Regex;

use super::facts::Facts;
use crate::support::help::help_pages;
use crate::support::{CommandExt, Project};

#[test]
fn every_command_keeps_its_flags_and_arguments() {
    // Descriptions are indented further than either of these.
    let flag =
        Regex::new(r"(?m)^  (?:(?<short>-\w), | {4})(?<long>--[\w-]+)(?<value> <)?").unwrap();
    let positional = Regex::new(r"(?m)^  (?<bracket>[<\[])[A-Z_]+[>\]](?<many>\.\.\.)?").unwrap();

    let mut facts = Facts::default();
    for page in help_pages() {
        facts.add(&page.command, "command");
        for found in flag.captures_iter(&page.text) {
            let path = format!("{} {}", page.command, &found["long"]);
            if found.name("value").is_some() {
                facts.add(&path, "takes a value");
            } else {
                facts.add(&path, "switch");
            }
            if let Some(short) = found.name("short") {
                facts.add(&path, format!("also {}", short.as_str()));
            }
        }
        for (index, found) in positional.captures_iter(&page.text).enumerate() {
            let path = format!("{} argument {}", page.command, index + 1);
            facts.add(&path, "positional");
            if &found["bracket"] == "[" {
                facts.add(&path, "optional");
            }
            if found.name("many").is_some() {
                facts.add(&path, "repeats");
            }
        }
    }
    facts.assert_keeps("commands.txt");
}

/// The start of a command line, and each word that may come next.
const ACCEPTED: &[(&str, &str)] = &[
    ("run --agent", "rlm mock process claude codex opencode amp"),
    ("run --agent", "claude_sdk codex_sdk opencode_sdk amp_sdk"),
    ("run --provider", "anthropic openai google gemini openai-compatible openrouter ollama script"),
    ("run --effort", "minimal low medium high xhigh max"),
    ("run --sandbox", "read-only workspace off READ_ONLY"),
    ("run --timeout", "90 30m 2h"),
    ("run --max-cost", "2 2.50 $2.50"),
    ("item run --until", "research plan implement review"),
    ("job run --forge", "github gitea forgejo none"),
    ("job run", "--session=name"),
    ("job submit", "--wait --insecure"),
    ("job list", "--insecure"),
    ("worker", "--insecure"),
    ("serve --executor", "local workers worker grpc kubernetes k8s"),
    ("mcp list --protocol-version", "2024-11-05 2025-03-26 2025-06-18 2025-11-25 2026-07-28"),
    ("completions", "bash elvish fish powershell zsh"),
];

#[test]
fn values_aliases_and_hidden_flags_are_still_accepted() {
    let project = Project::plain();
    // `--help` ends the command once the words before it have been parsed, so nothing is started.
    let parse = |start: &str, word: &str| {
        project.reckon(&[]).args(start.split(' ')).args([word, "--help"]).finish()
    };
    for (start, words) in ACCEPTED {
        for word in words.split(' ') {
            let parsed = parse(start, word);
            assert_eq!(parsed.code, 0, "reckon {start} {word}: {}", parsed.stderr);
        }
        // Shows that `--help` does not let everything through.
        let nonsense = if words.starts_with("--") { "--nonsense" } else { "nonsense" };
        assert_eq!(parse(start, nonsense).code, 2, "reckon {start} {nonsense}");
    }
}
