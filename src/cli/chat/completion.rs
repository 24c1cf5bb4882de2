//! Completes `/commands` and `@files`.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use ignore::WalkBuilder;
use reedline::{Completer, CompletionResult, Span, Suggestion};
use regex::Regex;

use crate::cli::ui::output::harmless;
use crate::run::CommandInfo;

const MAX_SUGGESTIONS: usize = 50;
/// The editor waits meanwhile.
const TIME_TO_LIST: Duration = Duration::from_millis(500);
const LIST_IS_FRESH: Duration = Duration::from_secs(5);

pub(super) struct Completions {
    commands: Vec<CommandInfo>,
    cwd: PathBuf,
    /// A folder ends in a slash.
    paths: Vec<String>,
    listed_at: Option<Instant>,
}

/// The files that a line names as `@file` or as `@"a file"`.
pub(super) fn mentions_in(line: &str) -> Vec<String> {
    static MENTION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?:^|\s)@(?:"([^"]+)"|(\S+))"#).expect("it is valid"));
    let names = MENTION.captures_iter(line).filter_map(|found| found.get(1).or(found.get(2)));
    names
        .map(|name| name.as_str().trim_end_matches([',', '.', '?', '!', ':', ';']).to_owned())
        .collect()
}

impl Completions {
    pub(super) fn new(mut commands: Vec<CommandInfo>, cwd: PathBuf) -> Self {
        for (name, description) in
            [("clear", "Start a new conversation"), ("exit", "Leave the conversation")]
        {
            commands.push(CommandInfo {
                name: name.to_owned(),
                hint: "",
                description: description.to_owned(),
            });
        }
        Self { commands, cwd, paths: Vec::new(), listed_at: None }
    }

    fn commands_for(&self, typed: &str) -> Vec<Suggestion> {
        let fitting = self.commands.iter().filter(|command| command.name.starts_with(typed));
        let suggest = |command: &CommandInfo| Suggestion {
            value: harmless(&format!("/{}", command.name)),
            description: Some(harmless(&command.description)),
            append_whitespace: true,
            ..Suggestion::default()
        };
        fitting.map(suggest).collect()
    }

    /// The entries of the folder that is typed. If none begins so, any path that holds the text.
    fn files_for(&mut self, typed: &str) -> Vec<Suggestion> {
        self.list_files();
        let is_next = |path: &&String| {
            path.strip_prefix(typed).is_some_and(|rest| !rest.trim_end_matches('/').contains('/'))
                && !(typed.ends_with('/') && *path == typed)
        };
        let mut fitting: Vec<_> = self.paths.iter().filter(is_next).collect();
        if fitting.is_empty() {
            let typed = typed.to_lowercase();
            fitting.extend(self.paths.iter().filter(|path| path.to_lowercase().contains(&typed)));
            fitting.sort_by_key(|path| path.len());
        }
        let suggest = |path: &String| Suggestion {
            value: harmless(&if path.contains(' ') {
                format!("@\"{path}\"")
            } else {
                format!("@{path}")
            }),
            append_whitespace: !path.ends_with('/'),
            ..Suggestion::default()
        };
        fitting.into_iter().take(MAX_SUGGESTIONS).map(suggest).collect()
    }

    fn list_files(&mut self) {
        if self.listed_at.is_some_and(|at| at.elapsed() < LIST_IS_FRESH) {
            return;
        }
        let began = Instant::now();
        let mut walk = WalkBuilder::new(&self.cwd);
        walk.hidden(false).filter_entry(|entry| entry.file_name() != ".git");
        self.paths.clear();
        for entry in walk.build().flatten().skip(1).take_while(|_| began.elapsed() < TIME_TO_LIST) {
            let Ok(path) = entry.path().strip_prefix(&self.cwd) else { continue };
            let slash = if entry.file_type().is_some_and(|it| it.is_dir()) { "/" } else { "" };
            self.paths.push(format!("{}{slash}", path.display()));
        }
        self.paths.sort();
        self.listed_at = Some(Instant::now());
    }
}

impl Completer for Completions {
    fn complete(&mut self, line: &str, position: usize) -> CompletionResult {
        let before = line.get(..position).unwrap_or(line);
        let word = before.rsplit(char::is_whitespace).next().unwrap_or_default();
        let mut suggestions = match (word.strip_prefix('/'), word.strip_prefix('@')) {
            (Some(typed), _) if word == before => self.commands_for(typed),
            (_, Some(typed)) => self.files_for(typed.trim_start_matches('"')),
            _ => Vec::new(),
        };
        for suggestion in &mut suggestions {
            suggestion.span = Span::new(before.len() - word.len(), before.len());
        }
        CompletionResult::fresh(suggestions)
    }
}
