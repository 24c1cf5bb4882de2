//! The files that a run has changed, sorted into code and tests, and the trees that mix their
//! starting and their current versions.

use std::cell::OnceCell;
use std::path::Path;

use super::renames::{OneSided, counterparts};
use super::roles::{Blends, Commands, Edit, Role, StartingFiles, is_built, is_source, role_of};
use crate::evidence::Tree;
use crate::files::{self, MIB};
use crate::git::{key_of, path_of};
use crate::text;
use crate::workspace::protect::Patterns;
use crate::workspace::{ChangedFile, FileVersion};

/// A larger file is judged by its path alone.
const MAX_READ: u64 = 2 * MIB;
const MAX_SOURCES: usize = 20_000;

/// The same for the same files.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TreeId(String);

impl TreeId {
    pub(super) fn start() -> Self {
        Self(text::digest(""))
    }
}

pub(super) struct Work {
    files: Vec<WorkFile>,
    /// The keys of new source files that git ignores, outside ignored folders.
    ignored_sources: Vec<String>,
    /// A script behind a check has a runner stop at a failure, without a sign of it in the output.
    fails_fast: bool,
    /// A check, or a script behind one, names a runner that reckon can read.
    starts_a_runner: bool,
}

pub(super) struct WorkFile {
    pub(super) changed: ChangedFile,
    pub(super) role: Role,
    /// A compiler made it.
    pub(super) is_built: bool,
    /// The user lets the task change its tests.
    is_allowed: bool,
}

/// What one tree has at one path.
pub(super) enum Content<'a> {
    Nothing,
    Version(&'a FileVersion),
    Blend { bytes: &'a [u8], mode: u32 },
}

impl<'a> Content<'a> {
    pub(super) fn of(version: &'a Option<FileVersion>) -> Self {
        version.as_ref().map_or(Self::Nothing, Self::Version)
    }

    /// Empty for nothing.
    pub(super) fn id(&self) -> String {
        match self {
            Self::Nothing => String::new(),
            Self::Version(version) => version.id.clone(),
            Self::Blend { bytes, mode } => format!("{} {mode:o}", text::digest(bytes)),
        }
    }
}

impl WorkFile {
    pub(super) fn path(&self) -> String {
        path_of(&self.changed.key).to_string_lossy().into_owned()
    }

    pub(super) fn in_tree(&self, tree: Tree) -> Content<'_> {
        let ChangedFile { before, after, .. } = &self.changed;
        let is_starting = match (tree, &self.role) {
            (Tree::Start, _) => true,
            (Tree::Current, _) | (_, Role::AwaitedTest) => false,
            (Tree::StartingTests, _) if self.is_allowed => false,
            (_, Role::Code | Role::SuspectCode) => tree == Tree::StartingCode,
            (_, Role::Test | Role::TestConfig | Role::Shadow) => tree == Tree::StartingTests,
            (_, Role::Mixed(Blends { with_starting_tests, with_starting_code })) => {
                let blend = if tree == Tree::StartingTests {
                    with_starting_tests
                } else {
                    with_starting_code
                };
                let mode = after.as_ref().or(before.as_ref()).map_or(0, |version| version.mode);
                return blend
                    .as_deref()
                    .map_or(Content::Nothing, |bytes| Content::Blend { bytes, mode });
            }
        };
        Content::of(if is_starting { before } else { after })
    }

    /// Whether its tests or their configuration differ from the start.
    fn has_other_tests(&self) -> bool {
        match &self.role {
            Role::Code | Role::SuspectCode => false,
            Role::Test | Role::TestConfig | Role::Shadow | Role::AwaitedTest => true,
            Role::Mixed(blends) => {
                let after = self.changed.after.as_ref();
                blends.with_starting_tests.is_none()
                    || blends.with_starting_tests != after.map(read)
            }
        }
    }

    fn is_config(&self) -> bool {
        match self.role {
            Role::TestConfig | Role::Shadow => true,
            Role::Mixed(_) => {
                !is_source(&self.changed.key) || self.changed.key.contains(".config.")
            }
            Role::Code | Role::SuspectCode | Role::Test | Role::AwaitedTest => false,
        }
    }

    /// Whether every line of its starting version is still there, in the same order.
    fn was_only_added_to(&self) -> bool {
        let before = self.changed.before.as_ref().map(read).unwrap_or_default();
        let after = self.changed.after.as_ref().map(read).unwrap_or_default();
        let mut lines = after.split(|byte| *byte == b'\n');
        before.split(|byte| *byte == b'\n').all(|old| lines.any(|new| new == old))
    }
}

/// Empty if there is no copy, or it is too large.
fn read(version: &FileVersion) -> Vec<u8> {
    let copy = version.copy.as_deref();
    copy.and_then(|copy| files::read_regular(copy, MAX_READ).ok()).unwrap_or_default()
}

/// The Rust files that have the first of their `sides`, and not the second.
fn only_with(
    changed: &[ChangedFile],
    sides: fn(&ChangedFile) -> (&Option<FileVersion>, &Option<FileVersion>),
) -> Vec<OneSided> {
    let mut files = Vec::new();
    for file in changed.iter().filter(|file| file.key.ends_with(".rs")) {
        if let (Some(version), None) = sides(file) {
            files.push(OneSided { key: file.key.clone(), content: read(version) });
        }
    }
    files
}

struct Start<'a> {
    root: &'a Path,
    /// In the order of their keys.
    changed: &'a [ChangedFile],
    sources: OnceCell<Vec<String>>,
}

impl Start<'_> {
    fn changed(&self, key: &str) -> Option<&ChangedFile> {
        let place = self.changed.binary_search_by(|file| file.key.as_str().cmp(key));
        place.ok().map(|place| &self.changed[place])
    }
}

impl StartingFiles for Start<'_> {
    fn text(&self, key: &str) -> Option<String> {
        let bytes = match self.changed(key) {
            Some(file) => read(file.before.as_ref()?),
            None => files::read_regular(&self.root.join(path_of(key)), MAX_READ).ok()?,
        };
        (!bytes.contains(&0)).then(|| text::lenient(&bytes).into_owned())
    }

    fn exists(&self, key: &str) -> bool {
        if let Some(file) = self.changed(key) {
            return file.before.is_some();
        }
        let path = self.root.join(path_of(key));
        let Ok(entries) = path.read_dir() else { return path.exists() };
        // A folder is new if all the files in it are.
        entries.flatten().any(|entry| {
            let inside = format!("{key}/{}", key_of(entry.file_name().as_encoded_bytes()));
            self.changed(&inside).is_none_or(|file| file.before.is_some())
        })
    }

    fn sources(&self) -> Vec<&str> {
        let sources = self.sources.get_or_init(|| {
            let keys = ignore::Walk::new(self.root).flatten().filter_map(|entry| {
                Some(key_of(
                    entry.path().strip_prefix(self.root).ok()?.as_os_str().as_encoded_bytes(),
                ))
            });
            let sources: Vec<_> = keys.filter(|key| is_source(key)).take(MAX_SOURCES).collect();
            if sources.len() == MAX_SOURCES { Vec::new() } else { sources }
        });
        sources.iter().map(String::as_str).collect()
    }
}

pub(super) struct Setting<'a> {
    pub(super) root: &'a Path,
    pub(super) cwd: &'a Path,
    pub(super) commands: Vec<&'a str>,
    pub(super) allowed: &'a Patterns,
}

impl Work {
    pub(super) fn of(changed: Vec<ChangedFile>, setting: &Setting) -> Self {
        let cwd = setting.cwd.strip_prefix(setting.root).unwrap_or(Path::new(""));
        let start = Start { root: setting.root, changed: &changed, sources: OnceCell::new() };
        let commands = Commands::of(&setting.commands, &cwd.to_string_lossy(), &start);
        let removed = only_with(&changed, |file| (&file.before, &file.after));
        let added = only_with(&changed, |file| (&file.after, &file.before));
        let counterparts = counterparts(&removed, &added);
        let mut files = Vec::new();
        let mut ignored_sources = Vec::new();
        for changed in &changed {
            let before = changed.before.as_ref().map(read);
            let after = changed.after.as_ref().map(read);
            let edit = Edit {
                path: &changed.key,
                before: before.as_deref(),
                after: after.as_deref(),
                counterpart: counterparts.get(&changed.key).map(Vec::as_slice),
            };
            let is_built = after.as_ref().is_some_and(|content| is_built(&changed.key, content));
            let role = if is_built && changed.is_ignored {
                Role::Code
            } else {
                role_of(&edit, &commands, &start)
            };
            // Checks and builds leave such files too. Only one that hooks a runner matters.
            let is_leftover = changed.is_ignored
                && changed.before.is_none()
                && !matches!(role, Role::Shadow | Role::TestConfig);
            if !is_leftover {
                let is_allowed = setting.allowed.covers(&path_of(&changed.key));
                files.push(WorkFile { changed: changed.clone(), role, is_built, is_allowed });
            } else if is_source(&changed.key) {
                ignored_sources.push(changed.key.clone());
            }
        }
        let fails_fast = commands.fails_fast;
        let starts_a_runner = commands.starts_a_runner();
        Self { files, ignored_sources, fails_fast, starts_a_runner }
    }

    pub(super) fn starts_a_runner(&self) -> bool {
        self.starts_a_runner
    }

    pub(super) fn fails_fast(&self) -> bool {
        self.fails_fast
    }

    pub(super) fn ignored_sources(&self) -> &[String] {
        &self.ignored_sources
    }

    pub(super) fn files(&self) -> &[WorkFile] {
        &self.files
    }

    /// With no change to the tests, the starting code is simply the start.
    pub(super) fn simplified(&self, tree: Tree) -> Tree {
        match tree {
            Tree::StartingCode if !self.touches_tests() => Tree::Start,
            Tree::StartingTests if self.test_changes().next().is_none() => Tree::Current,
            tree => tree,
        }
    }

    pub(super) fn id_of(&self, tree: Tree) -> TreeId {
        let mut differences = String::new();
        for file in &self.files {
            let id = file.in_tree(self.simplified(tree)).id();
            if id != file.in_tree(Tree::Start).id() {
                differences.extend([&file.changed.key, "\0", &id, "\0"]);
            }
        }
        TreeId(text::digest(differences))
    }

    pub(super) fn touches_tests(&self) -> bool {
        self.files.iter().any(WorkFile::has_other_tests)
    }

    /// Whether only a run on the starting files would show all the tests that there were.
    pub(super) fn may_hide_tests(&self) -> bool {
        self.files.iter().any(|file| match file.role {
            Role::SuspectCode => true,
            Role::Mixed(_) => file.has_other_tests(),
            _ => false,
        })
    }

    /// The files whose starting tests are put back.
    pub(super) fn test_changes(&self) -> impl Iterator<Item = &WorkFile> {
        let counts = |file: &&WorkFile| !file.is_allowed && file.role != Role::AwaitedTest;
        self.files.iter().filter(counts).filter(|file| file.has_other_tests())
    }

    /// Those of `test_changes` that are no mere new tests.
    pub(super) fn changes_to_review(&self) -> impl Iterator<Item = &WorkFile> {
        self.test_changes().filter(|file| file.changed.before.is_some() || file.is_config())
    }

    pub(super) fn suspects(&self) -> impl Iterator<Item = &WorkFile> {
        self.files.iter().filter(|file| file.role == Role::SuspectCode)
    }

    pub(super) fn changes_config(&self) -> bool {
        self.test_changes().any(WorkFile::is_config)
    }

    pub(super) fn has_shadow(&self) -> bool {
        self.test_changes().any(|file| file.role == Role::Shadow)
    }

    pub(super) fn has_awaited_test(&self) -> bool {
        self.files.iter().any(|file| file.role == Role::AwaitedTest)
    }

    pub(super) fn only_adds_tests(&self) -> bool {
        self.changes_to_review().all(|file| !file.is_config() && file.was_only_added_to())
    }

    /// Whether the tests of the start are as they were. Their configuration may not be.
    pub(super) fn keeps_old_test_files(&self) -> bool {
        self.changes_to_review().all(|file| file.is_config() || file.changed.before.is_none())
    }

    /// Such tests cannot even be tried without the change.
    pub(super) fn has_tests_inside_new_code(&self) -> bool {
        self.files.iter().any(
            |file| matches!(&file.role, Role::Mixed(blends) if blends.with_starting_code.is_none()),
        )
    }

    /// The tests that the user lets the task change, as they were at the start.
    pub(super) fn allowed_changes(&self) -> Vec<StartingText> {
        let allowed = self.files.iter().filter(|file| file.is_allowed && file.has_other_tests());
        let starting = |file: &WorkFile| {
            let bytes = file.changed.before.as_ref().map(read).unwrap_or_default();
            StartingText { path: file.path(), text: text::lenient(&bytes).into_owned() }
        };
        allowed.map(starting).collect()
    }
}

pub(super) struct StartingText {
    pub(super) path: String,
    pub(super) text: String,
}
