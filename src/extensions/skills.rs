//! Skills, and commands, which are skills of one file that only the user calls.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::findings::Topic;
use super::front_matter::Document;
use super::scan::{Owner, Scan, TrustNeed};
use super::template::{self, Piece, Values};
use crate::text;

pub(super) const MAX_DESCRIPTION: usize = 1536;
pub(super) const MAX_NAME: usize = 128;
pub(super) const NO_DESCRIPTION: &str =
    "it has no `description` in its front matter, by which the model would choose it";
pub(super) const NAME_IS_TAKEN: &str = "another of that name comes first";
/// Keys of Claude Code's that would hold the agent back, which is worth a warning when it is used.
const RESTRICTING_KEYS: &[&str] = &["disallowed-tools", "hooks"];
const IDLE_KEYS: &[&str] = &["model", "effort", "paths", "shell"];

#[derive(Clone, Debug)]
pub(crate) struct Skill {
    pub(crate) name: String,
    /// What its folder or its file is called, which finds it too.
    short_name: String,
    pub(crate) description: String,
    /// With no links in it.
    pub(super) folder: PathBuf,
    pub(super) is_users: bool,
    pub(super) is_for_model: bool,
    pub(super) is_for_user: bool,
    /// It is work for a sub-agent, of this type if it is not empty.
    pub(crate) fork: Option<String>,
    /// To be said whenever it is used.
    pub(crate) warnings: Vec<String>,
    kind: Topic,
    pieces: Vec<Piece>,
    may_run_shell: bool,
    argument_names: Vec<String>,
}

/// One use of a skill.
pub(crate) struct Invocation<'a> {
    pub(crate) arguments: &'a str,
    pub(crate) project: &'a Path,
}

impl Skill {
    pub(crate) fn find<'a>(
        mut all: impl Iterator<Item = &'a Self> + Clone,
        name: &str,
    ) -> Option<&'a Self> {
        let name = name.trim().trim_start_matches('/');
        let named = all.clone().find(|skill| skill.name.eq_ignore_ascii_case(name));
        named.or_else(|| all.find(|skill| skill.short_name.eq_ignore_ascii_case(name)))
    }

    pub(crate) fn names(&self) -> [&str; 2] {
        [&self.name, &self.short_name]
    }

    /// What the agent is to be told. A shell line that is not trusted stays as text.
    pub(crate) fn text_for(&self, invocation: &Invocation) -> Vec<Piece> {
        let folder = self.folder.display();
        let variables = [
            ("CLAUDE_SKILL_DIR", folder.to_string()),
            ("CLAUDE_PROJECT_DIR", invocation.project.display().to_string()),
        ];
        let values = Values {
            arguments: invocation.arguments,
            names: &self.argument_names,
            variables: &variables,
        };
        let mut pieces = template::fill_in(&self.pieces, &values);
        if !self.may_run_shell {
            pieces = pieces.into_iter().map(|piece| Piece::Text(piece.unrun())).collect();
        }
        if self.kind == Topic::Skill {
            let name = &self.name;
            pieces.insert(
                0,
                Piece::Text(format!("The skill {name}, whose files are in {folder}:\n\n")),
            );
        }
        pieces
    }
}

/// The nearest of one name wins, and the project's win over the user's.
pub(super) fn load_skills(scan: &mut Scan) -> Vec<Skill> {
    load_all(scan, Topic::Skill, &[".agents", ".claude"], "skills", &[])
}

pub(super) fn load_commands(scan: &mut Scan, skills: &[Skill]) -> Vec<Skill> {
    load_all(scan, Topic::Command, &[".claude"], "commands", skills)
}

fn load_all(
    scan: &mut Scan,
    kind: Topic,
    homes: &[&str],
    subfolder: &str,
    winners: &[Skill],
) -> Vec<Skill> {
    let winners = winners.iter().filter(|skill| skill.is_for_user);
    let mut names: HashSet<_> = winners.map(|skill| skill.name.to_lowercase()).collect();
    let mut seen = HashSet::new();
    let mut loaded = Vec::new();
    for (home, owner) in scan.site.folders(&scan.site.cwd, homes) {
        let root = home.join(subfolder);
        for file in scan.markdown_in(kind, &root) {
            // One folder is often a link to the other.
            let Some(real) = scan.follow(kind, &file, owner).filter(|it| seen.insert(it.clone()))
            else {
                continue;
            };
            let Some(source) = scan.read(kind, &file, &real) else { continue };
            let below = file.strip_prefix(&root).unwrap_or(&file);
            match parse(kind, below, &real, &source) {
                Err(why) => scan.findings.warn(kind, "", &file, why),
                Ok(Parsed { skill, .. }) if !names.insert(skill.name.to_lowercase()) => {
                    scan.findings.unused(kind, &skill.name, &file, NAME_IS_TAKEN);
                }
                Ok(parsed) => loaded.push(admit(scan, parsed, &file, owner)),
            }
        }
    }
    loaded
}

struct Parsed {
    skill: Skill,
    /// What of it is passed over.
    notes: Vec<String>,
}

/// `below` is its path from the folder of all skills or commands.
fn parse(kind: Topic, below: &Path, real: &Path, source: &str) -> Result<Parsed, &'static str> {
    let path =
        if kind == Topic::Skill { below.with_file_name("") } else { below.with_extension("") };
    let parts: Vec<_> = path.iter().map(|part| part.to_string_lossy().replace(' ', "-")).collect();
    let short_name =
        parts.last().ok_or("a skill is a file SKILL.md in a folder of its own")?.clone();
    let mut document = Document::parse(source)?;
    let description = [document.text("description"), document.text("when_to_use")];
    let description = description.into_iter().flatten().join(" ");
    let name = match kind {
        Topic::Skill if description.is_empty() => return Err(NO_DESCRIPTION),
        Topic::Skill => {
            let given =
                document.text("name").filter(|it| !it.contains(' ') && it.len() <= MAX_NAME);
            given.unwrap_or_else(|| short_name.clone())
        }
        _ if document.body.is_empty() => return Err("it has no text"),
        _ => parts.join(":"),
    };

    let mut notes = Vec::from_iter(document.passed_over(IDLE_KEYS));
    if document.take("allowed-tools").is_some() {
        notes.push("`allowed-tools` grants nothing, as no skill widens a run".to_owned());
    }
    let is_fork = document.text("context").as_deref() == Some("fork");
    let names = document.list("arguments").unwrap_or_default().join(" ");
    let skill = Skill {
        warnings: Vec::from_iter(document.passed_over(RESTRICTING_KEYS)),
        name,
        short_name,
        description: text::head(&description, MAX_DESCRIPTION).to_owned(),
        folder: real.parent().unwrap_or(real).to_owned(),
        is_users: false,
        is_for_model: document.flag("disable-model-invocation") != Some(true),
        is_for_user: document.flag("user-invocable") != Some(false),
        fork: is_fork.then(|| document.text("agent").unwrap_or_default()),
        kind,
        pieces: template::pieces_of(&document.body),
        may_run_shell: true,
        argument_names: names
            .split([' ', ','])
            .filter(|it| !it.is_empty())
            .map(str::to_owned)
            .collect(),
    };
    Ok(Parsed { skill, notes })
}

/// Settles the trust in its shell lines, and notes it as used.
fn admit(scan: &mut Scan, Parsed { mut skill, notes }: Parsed, file: &Path, owner: Owner) -> Skill {
    let shell_line = |piece: &Piece| match piece {
        Piece::Shell(line) => Some(line.clone()),
        Piece::Text(_) => None,
    };
    let lines: Vec<_> = skill.pieces.iter().filter_map(shell_line).collect();
    skill.is_users = owner == Owner::User;
    if owner == Owner::Project && !lines.is_empty() {
        let told = lines
            .iter()
            .map(|line| format!("runs, when /{} is used: {line}", skill.name))
            .collect();
        skill.may_run_shell =
            scan.is_trusted(TrustNeed::of(skill.kind, file, "shell", lines.into(), told));
    }
    if !skill.may_run_shell {
        skill
            .warnings
            .push(scan.site.untrusted("its shell lines are not trusted, and are skipped"));
    }
    scan.findings.used(skill.kind, &skill.name, file, &[&notes[..], &skill.warnings].concat());
    for warning in &mut skill.warnings {
        *warning = format!("{}: {warning}", file.display());
    }
    skill
}
