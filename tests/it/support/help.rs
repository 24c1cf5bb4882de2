//! Finds every command by following the "Commands:" lists of `--help`.

use super::{CommandExt, Project};

pub struct HelpPage {
    /// As the user types it, such as `reckon runs list`.
    pub command: String,
    pub text: String,
}

/// The help of every command, each before those of its subcommands.
pub fn help_pages() -> Vec<HelpPage> {
    let mut pages = Vec::new();
    add_pages(&Project::plain(), &[], &mut pages);
    pages
}

fn add_pages(project: &Project, words: &[&str], pages: &mut Vec<HelpPage>) {
    let help = project.reckon(words).arg("--help").env("COLUMNS", "100").finish();
    help.exits(0);
    let command = [&["reckon"], words].concat().join(" ");
    pages.push(HelpPage { command, text: help.stdout.clone() });
    for name in subcommands(&help.stdout) {
        add_pages(project, &[words, &[name]].concat(), pages);
    }
}

fn subcommands(help: &str) -> Vec<&str> {
    let mut names = Vec::new();
    let mut is_in_list = false;
    for line in help.lines() {
        if !line.starts_with("  ") {
            is_in_list = line.starts_with("Commands");
            continue;
        }
        // A description that was wrapped is indented further, so its first word here is empty.
        let name = line[2..].split(' ').next().unwrap();
        if is_in_list && !name.is_empty() && name != "help" {
            names.push(name);
        }
    }
    names
}
