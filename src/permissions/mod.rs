//! Judges one call by the rules that have a pattern. Deny wins. Knows no tool but by its name and its
//! arguments, and enforces nothing itself.

mod commands;
mod file_arguments;
mod paths;
mod shell_line;

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use self::paths::PathPattern;
pub(crate) use self::paths::Places;
use self::shell_line::{Part, ShellLine};
use crate::config::{Allowlist, Rule};
use crate::text;

/// A rule that refuses what it matches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Denial {
    pub(crate) rule: Rule,
    /// It wants a person's consent.
    pub(crate) asks: bool,
    /// Where it was written, for a message.
    pub(crate) source: String,
    /// For a rule of a project's: the folder with its settings, from the top of the workspace.
    pub(crate) project_folder: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Access {
    Read,
    Write,
}

/// The rules of a run, or those that a sub-agent has on top of them. Paths are as the agent sees them.
pub(crate) struct Permissions {
    allowlist: Allowlist,
    /// Those with a pattern.
    denials: Vec<Denial>,
    /// Each with the index of its denial.
    denied_paths: Vec<(usize, PathPattern)>,
    allowed_paths: Vec<PathPattern>,
    /// Each rule that the user is asked about, and the same as a denial.
    questions: Vec<(Rule, Self)>,
    places: Places,
}

impl Denial {
    pub(crate) fn of(rule: Rule, source: impl Into<String>) -> Self {
        Self { rule, asks: false, source: source.into(), project_folder: None }
    }

    fn refusal(&self, what: &str) -> String {
        let Self { rule, source, .. } = self;
        let what = text::abridge(what, 200);
        let why =
            if self.asks { "needs consent, which nobody is here to give," } else { "is denied" };
        format!("{what} {why} by the rule {rule} in {source}. Do not work around the rule.")
    }
}

impl Permissions {
    pub(crate) fn new(mut allowlist: Allowlist, mut denials: Vec<Denial>, places: Places) -> Self {
        for bare in denials.extract_if(.., |denial| denial.rule.pattern.is_none()) {
            allowlist.remove(&bare.rule.tool);
        }
        let denied = |(index, denial): (usize, &Denial)| {
            let folder = denial.project_folder.as_deref();
            Some((index, PathPattern::denying(&denial.rule, folder, &places)?))
        };
        let denied_paths = denials.iter().enumerate().filter_map(denied).collect();
        let allowed = |rule| PathPattern::allowing(rule, &places);
        let allowed_paths = allowlist.rules().iter().filter_map(allowed).collect();
        Self { allowlist, denials, denied_paths, allowed_paths, questions: Vec::new(), places }
    }

    /// For a run with someone to ask.
    pub(crate) fn asking_about(mut self, rules: Vec<Denial>) -> Self {
        for denial in rules {
            let rule = denial.rule.clone();
            let alone = Self::new(Allowlist::everything(), vec![denial], self.places.clone());
            self.questions.push((rule, alone));
        }
        self
    }

    /// The rules that want consent to this call.
    pub(crate) fn rules_that_ask(&self, tool: &str, arguments: &Map<String, Value>) -> Vec<&Rule> {
        let name = ["subagent_type", "skill"].iter().find_map(|key| arguments.get(*key)?.as_str());
        let asks = |(rule, alone): &&(Rule, Self)| match tool {
            _ if rule.pattern.is_none() => rule.is_about(tool),
            "Agent" | "Skill" => alone.check_name(tool, &[name.unwrap_or("general")]).is_err(),
            _ => alone.check_call(tool, arguments).is_err(),
        };
        self.questions.iter().filter(asks).map(|(rule, _)| rule).collect()
    }

    /// A search cannot stop to ask, so it also leaves out what needs consent.
    pub(crate) fn may_search(&self, path: &Path) -> bool {
        let mut all = self.questions.iter().map(|(_, alone)| alone).chain([self]);
        all.all(|rules| rules.check_denials(Access::Read, path).is_ok())
    }

    /// Without the tools that a bare rule denies.
    pub(crate) fn allowlist(&self) -> &Allowlist {
        &self.allowlist
    }

    pub(crate) fn places(&self) -> &Places {
        &self.places
    }

    /// The denials with a pattern, for Claude Code's command line.
    pub(crate) fn written_denials(&self) -> Vec<String> {
        let written =
            |denial: &Denial| self.places.written(&denial.rule, denial.project_folder.as_deref());
        self.denials.iter().map(written).unique().collect()
    }

    /// What allows calls of `tool`, in the same form.
    pub(crate) fn written_approvals(&self, tool: &str) -> Vec<String> {
        if self.allowlist.allows_every_call(tool) {
            return vec![tool.to_owned()];
        }
        let rules = self.allowlist.rules().iter().filter(|rule| rule.is_about(tool));
        rules.map(|rule| self.places.written(rule, None)).collect()
    }

    /// Whether some file that exists may be kept from a search.
    pub(crate) fn limits_reading(&self) -> bool {
        let denied = self.denied_paths.iter().map(|(_, pattern)| pattern);
        denied.chain(&self.allowed_paths).any(|pattern| pattern.access == Access::Read)
            || self.questions.iter().any(|(_, alone)| alone.limits_reading())
    }

    /// The denied files and folders in the home folder that lie beside the project, and that a rule
    /// names outright. A sandbox can hide these.
    pub(crate) fn hidden_in_home(&self) -> Vec<PathBuf> {
        let Places { top, home, .. } = &self.places;
        let literal = self.denied_paths.iter().filter_map(|(_, pattern)| pattern.only_path());
        let in_home = literal.filter(|path| home.iter().any(|home| path.starts_with(home)));
        in_home.filter(|path| !path.starts_with(top) && !top.starts_with(path)).collect()
    }

    /// The error is for the model.
    pub(crate) fn check_call(
        &self,
        tool: &str,
        arguments: &Map<String, Value>,
    ) -> Result<(), String> {
        let argument = |name| arguments.get(name).and_then(Value::as_str);
        let file = |access| match argument("file_path") {
            Some(path) => self.check_written_path(access, path, &self.places.cwd),
            None => Ok(()),
        };
        match tool {
            "Bash" => self.check_line(argument("command").unwrap_or_default()),
            "Read" => file(Access::Read),
            "Write" | "Edit" => file(Access::Write),
            _ => Ok(()),
        }
    }

    /// For a type of sub-agent or a skill, which may be known by several `names`.
    pub(crate) fn check_name(&self, tool: &str, names: &[&str]) -> Result<(), String> {
        let matches = |rule: &Rule| {
            let pattern = rule.pattern.as_deref().unwrap_or_default().to_lowercase();
            let pattern = pattern.trim_end_matches(" *").trim_end_matches(":*");
            rule.is_about(tool)
                && names.iter().any(|it| text::wildcard(pattern, &it.to_lowercase()))
        };
        let what = format!("`{}`", names.first().unwrap_or(&tool));
        if let Some(denial) = self.denials.iter().find(|denial| matches(&denial.rule)) {
            return Err(denial.refusal(&what));
        }
        if self.allowlist.allows_every_call(tool) || self.allowlist.rules().iter().any(matches) {
            return Ok(());
        }
        Err(self.not_allowed(&what, tool))
    }

    /// `path` is absolute, with no `..` in it. What may not be read may not be written either.
    pub(crate) fn check_denials(&self, access: Access, path: &Path) -> Result<(), String> {
        let counts =
            |pattern: &PathPattern| pattern.access == Access::Read || access == Access::Write;
        match self.denied_paths.iter().find(|(_, it)| counts(it) && it.matches(path)) {
            Some((index, _)) => Err(self.denials[*index].refusal(&self.places.show(path))),
            None => Ok(()),
        }
    }

    /// Holds a file to the allowlist's patterns, if it has any. `path` has no links in it.
    pub(crate) fn check_scope(&self, access: Access, path: &Path) -> Result<(), String> {
        let tools: &[_] = if access == Access::Read { &["Read"] } else { &["Edit", "Write"] };
        let mut scopes = self.allowed_paths.iter().filter(|it| it.access == access).peekable();
        let is_runs_own = || self.places.always_readable.iter().any(|own| path.starts_with(own));
        if scopes.peek().is_none()
            || tools.iter().any(|tool| self.allowlist.allows_every_call(tool))
            || scopes.any(|scope| scope.matches(path))
            || (access == Access::Read && is_runs_own())
        {
            return Ok(());
        }
        Err(self.not_allowed(&self.places.show(path), tools[0]))
    }

    /// For a path as the model wrote it. A rule may name a link, or where the link leads.
    fn check_written_path(&self, access: Access, written: &str, from: &Path) -> Result<(), String> {
        if self.denied_paths.is_empty() {
            return Ok(());
        }
        self.check_denials(access, &self.places.name(from, written))?;
        self.check_denials(access, &self.places.resolve(from, written))
    }

    fn check_line(&self, line: &str) -> Result<(), String> {
        let is_limited = !self.allowlist.allows_every_call("Bash");
        if !is_limited && self.denials.is_empty() {
            return Ok(());
        }
        let line = ShellLine::parse(line);
        self.check_line_against_denials(&line)?;
        if is_limited { self.check_line_against_allowlist(&line) } else { Ok(()) }
    }

    fn check_line_against_denials(&self, line: &ShellLine) -> Result<(), String> {
        let mut folder = self.places.cwd.clone();
        for part in commands::all_that_may_run(line) {
            let words = match part {
                Part::Redirection { file, access } => {
                    self.check_written_path(access, &file, &folder)?;
                    continue;
                }
                Part::Command { words, .. } => words,
            };
            self.check_command(&words.join(" "))?;
            for (access, file) in file_arguments::of(&words) {
                self.check_written_path(access, file, &folder)?;
            }
            if let [cd, to] = &words[..]
                && cd == "cd"
            {
                folder = self.places.name(&folder, to);
            }
        }
        line.compounds.iter().try_for_each(|compound| self.check_command(compound))
    }

    fn check_command(&self, command: &str) -> Result<(), String> {
        match self.denials.iter().find(|denial| commands::matches(&denial.rule, command)) {
            Some(denial) => Err(denial.refusal(&format!("`{command}`"))),
            None => Ok(()),
        }
    }

    fn check_line_against_allowlist(&self, line: &ShellLine) -> Result<(), String> {
        if !line.is_whole {
            return Err(self.not_allowed("a line that cannot be parsed with certainty", "Bash"));
        }
        let mut has_moved = false;
        for part in &line.parts {
            match part {
                Part::Command { assignments, words } => {
                    let is_allowed = |command: &String| {
                        self.allowlist.rules().iter().any(|rule| commands::matches(rule, command))
                    };
                    let forms = commands::harmless_forms(assignments, words);
                    if !forms.iter().any(|form| form.is_empty() || is_allowed(form)) {
                        return Err(self.not_allowed(&format!("`{}`", forms[0]), "Bash"));
                    }
                    has_moved |=
                        words.iter().any(|it| matches!(it.as_str(), "cd" | "pushd" | "popd"));
                }
                Part::Redirection { file, access } => {
                    self.check_redirection(*access, file, has_moved)?
                }
            }
        }
        Ok(())
    }

    /// It is held to the rules of the file tool that would do the same.
    fn check_redirection(&self, access: Access, file: &str, has_moved: bool) -> Result<(), String> {
        let tools: &[_] = if access == Access::Read { &["Read"] } else { &["Edit", "Write"] };
        if matches!(file, "/dev/null" | "/dev/stdout" | "/dev/stderr")
            || tools.iter().any(|tool| self.allowlist.allows_every_call(tool))
        {
            return Ok(());
        }
        let is_certain =
            !file.contains(['$', '`', '*', '?', '[', '{']) && (!has_moved || file.starts_with('/'));
        if !is_certain || !tools.iter().any(|tool| self.allowlist.allows(tool)) {
            return Err(self.not_allowed(&format!("a redirection of {file}"), tools[0]));
        }
        self.check_scope(access, &self.places.resolve(&self.places.cwd, file))
    }

    fn not_allowed(&self, what: &str, tool: &str) -> String {
        let what = text::abridge(what, 200);
        match self.allowlist.rules().iter().filter(|rule| rule.is_about(tool)).join(", ").as_str() {
            "" => format!("{what} is not allowed, as {tool} is not."),
            rules => format!("{what} is not allowed. The rules allow only: {rules}"),
        }
    }
}

#[cfg(test)]
mod tests;
