//! A cheap walk through a workspace's folders. It starts no git, looks at no file but the ignore
//! rules, and stays out of ignored folders.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::{files, text};

const MAX_FOLDERS: usize = 500_000;

/// The ignore rules that hold in a folder, innermost first.
struct Rules {
    own: Gitignore,
    outer: Option<Rc<Rules>>,
}

impl Rules {
    /// `outer`, with the rules of `file` on top. A pipe in its place has none.
    fn read(folder: &Path, file: &Path, outer: Option<Rc<Self>>) -> Option<Rc<Self>> {
        let Ok(bytes) = files::read_regular(file, files::MIB) else { return outer };
        let mut builder = GitignoreBuilder::new(folder);
        for line in text::decode(&bytes).lines() {
            let _ = builder.add_line(None, line);
        }
        match builder.build() {
            Ok(own) if !own.is_empty() => Some(Rc::new(Self { own, outer })),
            _ => outer,
        }
    }

    fn ignore(&self, folder: &Path) -> bool {
        let mut rules = Some(self);
        while let Some(Self { own, outer }) = rules {
            let found = own.matched(folder, true);
            if !found.is_none() {
                return found.is_ignore();
            }
            rules = outer.as_deref();
        }
        false
    }
}

/// The folders below `workspace` that have a `.git`.
pub(super) fn nested_work_trees(workspace: &Path, git_dir: &Path) -> Vec<PathBuf> {
    let mut work_trees = Vec::new();
    let rules = Rules::read(workspace, &git_dir.join("info/exclude"), None);
    let mut queue = VecDeque::from([(workspace.to_owned(), rules)]);
    for _ in 0..MAX_FOLDERS {
        let Some((folder, mut rules)) = queue.pop_front() else { break };
        let mut subfolders = Vec::new();
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            if entry.file_name() == ".git" {
                if folder != workspace {
                    rules = Rules::read(&folder, &folder.join(".git/info/exclude"), None);
                    work_trees.push(folder.clone());
                }
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                subfolders.push(entry.path());
            }
        }
        if !subfolders.is_empty() {
            rules = Rules::read(&folder, &folder.join(".gitignore"), rules);
        }
        for subfolder in subfolders {
            if !rules.as_ref().is_some_and(|rules| rules.ignore(&subfolder)) {
                queue.push_back((subfolder, rules.clone()));
            }
        }
    }
    work_trees
}
