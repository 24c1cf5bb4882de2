//! Git's ignore rules as text, so that a run can be judged by those that held before it began.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};

use crate::git::FileSettings;
use crate::sandbox::git_common_dir;
use crate::{files, text};

/// By the key of the folder to which they apply.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct IgnoreRules {
    folders: BTreeMap<String, FolderRules>,
    ignores_case: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FolderRules {
    /// The rules of the folders above do not reach into a repository.
    pub(crate) is_repository: bool,
    lines: String,
}

impl FolderRules {
    /// As caches and virtual environments do.
    pub(crate) fn ignore_their_whole_folder(&self) -> bool {
        let rules = self.lines.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        !self.is_repository && rules.eq(["*"])
    }
}

impl IgnoreRules {
    pub(crate) fn note(&mut self, folder: String, rules: FolderRules) {
        self.folders.insert(folder, rules);
    }
}

#[derive(Clone)]
pub(crate) enum RuleSource {
    /// The files as they are now, below the user's own rules.
    Live {
        of_user: String,
        ignores_case: bool,
    },
    Frozen(Arc<IgnoreRules>),
}

/// Which of the names that matter to git a folder holds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Holds {
    pub(crate) gitignore: bool,
    pub(crate) repository: bool,
}

impl RuleSource {
    pub(crate) fn live(settings: &FileSettings) -> Self {
        let of_user = settings.excludes_file.as_deref().map(read_lines).unwrap_or_default();
        Self::Live { of_user, ignores_case: settings.ignores_case }
    }

    /// To be filled with the rules that a scan meets.
    pub(crate) fn blank(&self) -> IgnoreRules {
        IgnoreRules { folders: BTreeMap::new(), ignores_case: self.ignores_case() }
    }

    fn ignores_case(&self) -> bool {
        match self {
            Self::Live { ignores_case, .. } => *ignores_case,
            Self::Frozen(rules) => rules.ignores_case,
        }
    }

    pub(crate) fn rules_of(&self, key: &str, folder: &Path, holds: Holds) -> Option<FolderRules> {
        let of_user = match self {
            Self::Frozen(rules) => return rules.folders.get(key).cloned(),
            Self::Live { of_user, .. } => of_user,
        };
        // Of two lines that match, the later one counts.
        let mut lines = String::new();
        if holds.repository {
            lines.push_str(of_user);
            if let Some(git_dir) = git_common_dir(folder) {
                lines.push_str(&read_lines(&git_dir.join("info/exclude")));
            }
        }
        if holds.gitignore {
            lines.push_str(&read_lines(&folder.join(".gitignore")));
        }
        let is_repository = holds.repository;
        (is_repository || !lines.is_empty()).then_some(FolderRules { is_repository, lines })
    }
}

pub(crate) fn read_lines(path: &Path) -> String {
    let bytes = files::read_regular(path, files::MIB);
    bytes.map(|bytes| text::decode(&bytes).into_owned() + "\n").unwrap_or_default()
}

/// The rules in force in one folder, those of the folder itself last.
#[derive(Clone, Default)]
pub(crate) struct Matcher(Vec<Arc<Gitignore>>);

impl Matcher {
    pub(crate) fn enter(&mut self, folder: &Path, rules: &FolderRules, source: &RuleSource) {
        if rules.is_repository {
            self.0.clear();
        }
        let mut builder = GitignoreBuilder::new(folder);
        let _ = builder.case_insensitive(source.ignores_case());
        for line in rules.lines.lines() {
            // To git, braces are ordinary characters. It passes over a line that it cannot read.
            let _ = builder.add_line(None, &line.replace('{', "[{]").replace('}', "[}]"));
        }
        let built = builder.build().ok().filter(|built| !built.is_empty());
        self.0.extend(built.map(Arc::new));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let mut verdicts = self.0.iter().rev().map(|rules| rules.matched(path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}
