//! The files of instructions: those for the system prompt, and those that wait until a file is touched.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::findings::Topic;
use super::front_matter::Document;
use super::imports;
use super::scan::{Owner, Scan, Site, TrustNeed};
use crate::permissions::Permissions;
use crate::{files, text};

const KIND: Topic = Topic::Instructions;
const MAX_FILE: usize = 64 * 1024;
/// Of all that is read at one time.
const MAX_TOTAL: usize = 512 * 1024;
/// A file of up to so many bytes may only point to another.
const MAX_POINTER: usize = 500;
const MAX_HOPS: usize = 4;
/// Of these, a folder's first counts.
const MAIN_NAMES: [&str; 3] = ["AGENTS.override.md", "AGENTS.md", "CLAUDE.md"];
const FURTHER_NAMES: [&str; 2] = [".claude/CLAUDE.md", "CLAUDE.local.md"];
/// What lies in these was written for another project.
const FOREIGN_FOLDERS: [&str; 3] = ["node_modules", "site-packages", ".git"];

#[derive(Clone, Debug)]
pub(crate) struct Instruction {
    pub(crate) file: PathBuf,
    pub(crate) text: String,
    pub(crate) audience: Audience,
}

/// Whom a file was written for, and so which vendors' CLIs may read it by themselves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Audience {
    /// A folder's AGENTS.md or CLAUDE.md.
    All,
    /// A project's rules, local instructions and imports.
    Claude,
    /// The user's own, in reckon's config folder.
    Reckon,
    /// The user's own, in the folder of a CLI.
    ItsVendor,
}

impl Instruction {
    pub(crate) fn quoted(&self) -> String {
        let whose = if matches!(self.audience, Audience::All | Audience::Claude) {
            "project"
        } else {
            "user"
        };
        format!(
            "Follow the {whose}'s instructions, from {}:\n\n{}",
            self.file.display(),
            self.text.trim()
        )
    }
}

/// What an agent is told only once it touches a file.
pub(crate) struct LaterInstructions {
    site: Site,
    permissions: Option<Arc<Permissions>>,
    rules: Vec<PathRule>,
    /// The files that the system prompt has.
    known: HashSet<PathBuf>,
}

/// A rule with `paths`.
struct PathRule {
    start: PathBuf,
    paths: GlobSet,
    instructions: Vec<Instruction>,
}

/// What touching a file brings.
pub(crate) struct Brought {
    pub(crate) instructions: Vec<Instruction>,
    pub(crate) warnings: Vec<String>,
}

struct Collector<'s, 'a> {
    scan: &'s mut Scan<'a>,
    found: Vec<Instruction>,
    /// By their real paths.
    known: HashSet<PathBuf>,
    bytes: usize,
}

#[derive(Clone, Copy)]
struct Source<'a> {
    file: &'a Path,
    /// With no links in it.
    real: &'a Path,
    owner: Owner,
    audience: Audience,
}

/// The user's own come first, and the nearest folder's last.
pub(super) fn load(scan: &mut Scan) -> (Vec<Instruction>, Option<LaterInstructions>) {
    let site = scan.site;
    let mut collector = Collector { scan, found: Vec::new(), known: HashSet::new(), bytes: 0 };
    let mut rules = Vec::new();
    collector.add_users_file();
    if let Some(own) = site.own_folder(".claude") {
        rules.extend(collector.add_rules(&own, site.top(), Owner::User));
    }
    let folders: Vec<_> = files::up_to_workspace(&site.cwd).collect();
    for folder in folders.into_iter().rev() {
        collector.add_folder(folder);
        if site.reads_project() {
            rules.extend(collector.add_rules(&folder.join(".claude"), folder, Owner::Project));
        }
    }
    let Collector { scan, found, known, .. } = collector;
    let permissions = scan.permissions.clone();
    let has_any = site.reads_project() || !rules.is_empty();
    (found, has_any.then(|| LaterInstructions { site: site.clone(), permissions, rules, known }))
}

impl LaterInstructions {
    /// For a file that lies `below` the top of the workspace. `visited` holds the folders that were
    /// looked in for earlier files.
    pub(crate) fn for_file(&self, below: &Path, visited: &mut HashSet<PathBuf>) -> Brought {
        let site = &self.site;
        let file = &site.top().join(below);
        let mut scan = Scan::new(site);
        scan.permissions.clone_from(&self.permissions);
        let mut collector =
            Collector { scan: &mut scan, found: Vec::new(), known: self.known.clone(), bytes: 0 };
        let mut folder = site.top().to_owned();
        for name in below.parent().filter(|_| site.reads_project()).into_iter().flatten() {
            if FOREIGN_FOLDERS.iter().any(|foreign| name == *foreign) {
                break;
            }
            folder.push(name);
            if !site.cwd.starts_with(&folder) && visited.insert(folder.clone()) {
                collector.add_folder(&folder);
                let nested = [".claude/rules", ".claude/skills", ".agents/skills"];
                for path in nested.iter().map(|name| folder.join(name)).filter(|it| it.is_dir()) {
                    let why = "it counts only for a run that starts in its folder";
                    collector.scan.findings.warn(KIND, "", &path, why);
                }
            }
        }
        let mut instructions = collector.found;
        for rule in &self.rules {
            let mut way = files::below(&rule.start, file).into_iter().flat_map(Path::ancestors);
            if way.any(|path| !path.as_os_str().is_empty() && rule.paths.is_match(path)) {
                instructions.extend(rule.instructions.iter().cloned());
            }
        }
        Brought { instructions, warnings: scan.findings.warnings() }
    }
}

impl Collector<'_, '_> {
    fn add_users_file(&mut self) {
        let site = self.scan.site;
        let candidates = [
            (
                site.env.reckon_config().filter(|_| site.reach.has_home),
                "AGENTS.md",
                Audience::Reckon,
            ),
            (site.own_folder(".claude"), "CLAUDE.md", Audience::ItsVendor),
            (site.own_folder(".codex"), "AGENTS.md", Audience::ItsVendor),
        ];
        let present = candidates.into_iter().filter_map(|(folder, name, audience)| {
            Some((folder?.join(name), audience)).filter(|(file, _)| file.is_file())
        });
        let mut first: Option<PathBuf> = None;
        for (file, audience) in present {
            match &first {
                Some(first) => self.pass_over(&file, first),
                None => self.add(first.insert(file), Owner::User, audience),
            }
        }
    }

    fn add_folder(&mut self, folder: &Path) {
        let present = |names: &[&str]| -> Vec<_> {
            names.iter().map(|name| folder.join(name)).filter(|file| file.is_file()).collect()
        };
        let main = present(&MAIN_NAMES);
        for (index, file) in main.iter().enumerate() {
            if index == 0 || self.builds_on(file, &main[0]) {
                self.add(file, Owner::Project, Audience::All);
            } else {
                self.pass_over(file, &main[0]);
            }
        }
        if self.scan.site.reads_project() {
            for file in present(&FURTHER_NAMES) {
                self.add(&file, Owner::Project, Audience::Claude);
            }
        }
    }

    /// A CLAUDE.md that imports the AGENTS.md beside it adds to that, and does not repeat it.
    fn builds_on(&self, file: &Path, main: &Path) -> bool {
        let source = files::read_regular(file, files::MIB).unwrap_or_default();
        let imports = imports::in_markdown(&text::decode(&source));
        self.scan.site.reads_project() && imports.iter().any(|it| file.with_file_name(it) == main)
    }

    fn pass_over(&mut self, file: &Path, first: &Path) {
        if !file.canonicalize().is_ok_and(|real| self.known.contains(&real)) {
            let why = format!("{} takes its place; import it there to have both", first.display());
            let content = |file| files::read_regular(file, files::MIB).unwrap_or_default();
            let own = content(file);
            let says_more = own.len() > MAX_POINTER && own != content(first);
            if says_more && file.parent() == first.parent() && first.ends_with("AGENTS.md") {
                self.scan.findings.warn(KIND, "", file, why);
            } else {
                self.scan.findings.unused(KIND, "", file, why);
            }
        }
    }

    /// Takes the rules with no `paths`, and returns the others, whose patterns count from `start`.
    fn add_rules(&mut self, home: &Path, start: &Path, owner: Owner) -> Vec<PathRule> {
        let audience = if owner == Owner::User { Audience::ItsVendor } else { Audience::Claude };
        let mut later = Vec::new();
        for file in self.scan.markdown_in(KIND, &home.join("rules")) {
            let Some((real, text)) = self.read(&file, owner) else { continue };
            let source = Source { file: &file, real: &real, owner, audience };
            let mut document = Document::parse(&text).unwrap_or_else(|_| Document::of_text(&text));
            let globs = document.list("paths").unwrap_or_default().join(", ");
            if globs.trim().is_empty() {
                self.take(source, document.body, &[], 0);
                continue;
            }
            // What it imports is not in the system prompt, so another rule may import that too.
            let (first, known) = (self.found.len(), self.known.clone());
            self.take(source, document.body, &[format!("it waits for a file in {globs}")], 0);
            self.known = known;
            let instructions = self.found.split_off(first);
            later.push(PathRule { start: start.to_owned(), paths: glob_set(&globs), instructions });
        }
        later
    }

    fn add(&mut self, file: &Path, owner: Owner, audience: Audience) {
        if let Some((real, text)) = self.read(file, owner) {
            self.take(Source { file, real: &real, owner, audience }, text, &[], 0);
        }
    }

    /// Its real path and its text, unless it is known already.
    fn read(&mut self, file: &Path, owner: Owner) -> Option<(PathBuf, String)> {
        let real =
            self.scan.follow(KIND, file, owner).filter(|real| self.known.insert(real.clone()))?;
        let text = self.scan.read(KIND, file, &real)?;
        Some((real, text))
    }

    fn take(&mut self, source: Source, mut text: String, notes: &[String], hops: usize) {
        let findings = &mut self.scan.findings;
        if self.bytes >= MAX_TOTAL {
            let why =
                format!("the instructions before it fill the limit of {} KiB", MAX_TOTAL / 1024);
            return findings.warn(KIND, "", source.file, why);
        }
        let imports = imports::in_markdown(&text);
        if text.len() > MAX_FILE {
            let why = format!("only the first {} KiB are in the prompt", MAX_FILE / 1024);
            findings.warn_of_part(KIND, source.file, why);
            text = format!("{}\n[cut: Read the file for the rest]", text::head(&text, MAX_FILE));
        } else {
            findings.used(KIND, "", source.file, notes);
        }
        self.bytes += text.len();
        self.found.push(Instruction {
            file: source.file.to_owned(),
            text,
            audience: source.audience,
        });
        if source.owner == Owner::User || self.scan.site.reads_project() {
            imports.iter().for_each(|import| self.import(import, source, notes, hops + 1));
        }
    }

    fn import(&mut self, import: &str, from: Source, notes: &[String], hops: usize) {
        let site = self.scan.site;
        let name = format!("@{import}");
        let path = site.env.locate(from.real.parent().unwrap_or(from.real), Path::new(import));
        let Some(real) = path.canonicalize().ok().filter(|real| real.is_file()) else {
            if imports::is_surely_a_path(import) {
                self.scan.findings.warn(KIND, &name, from.file, "there is no such file");
            }
            return;
        };
        if self.known.contains(&real) {
            return;
        }
        if hops > MAX_HOPS {
            let why = format!("imports are followed {MAX_HOPS} deep");
            return self.scan.findings.warn(KIND, &name, from.file, why);
        }
        if from.owner == Owner::Project && site.is_outside(&real) {
            let target = real.to_string_lossy().into_owned();
            let lines = vec![format!("imports {target}, from outside the repository")];
            if !self.scan.is_trusted(TrustNeed::of(KIND, from.file, &name, target.into(), lines)) {
                let why = site.untrusted("the import leaves the repository, and is not trusted");
                return self.scan.findings.warn(KIND, &name, from.file, why);
            }
        }
        self.known.insert(real.clone());
        if let Some(text) = self.scan.read(KIND, &real, &real) {
            let audience =
                if from.audience == Audience::All { Audience::Claude } else { from.audience };
            // A file in the repository is the project's, whoever imports it.
            let owner = if site.is_outside(&real) { from.owner } else { Owner::Project };
            self.take(Source { file: &real, real: &real, owner, audience }, text, notes, hops);
        }
    }
}

/// `globs` has commas between them. As in `.gitignore`, one with no slash matches at any depth.
fn glob_set(globs: &str) -> GlobSet {
    let mut depth = 0_usize;
    let is_between = |character| {
        depth =
            (depth + usize::from(character == '{')).saturating_sub(usize::from(character == '}'));
        character == ',' && depth == 0
    };
    let mut set = GlobSetBuilder::new();
    for glob in globs.split(is_between) {
        let glob = glob.trim().trim_matches(['"', '\'']).trim_end_matches('/');
        let floating = if glob.contains('/') { "" } else { "**/" };
        let glob = format!("{floating}{}", glob.trim_start_matches("./").trim_start_matches('/'));
        let compile = |glob: &str| GlobBuilder::new(glob).literal_separator(true).build();
        if let Ok(glob) = compile(&glob).or_else(|_| compile(&globset::escape(&glob))) {
            set.add(glob);
        }
    }
    set.build().unwrap_or_default()
}
