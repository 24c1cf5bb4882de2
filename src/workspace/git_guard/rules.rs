//! What the guard does about one changed file. Reads no file and no clock.

use std::path::Path;

use super::places::{Role, common_dir_of};
use crate::workspace::file_backup::FileBackup;

/// A guarded file that differs from before the run.
#[derive(Clone, Copy)]
pub(super) struct ChangedFile<'a> {
    pub(super) path: &'a Path,
    pub(super) role: Role,
    pub(super) old: Option<&'a FileBackup>,
    pub(super) new: Option<&'a FileBackup>,
    /// The files of the same name from before the run, if this one's repository may have moved.
    pub(super) namesakes: &'a [&'a FileBackup],
    /// As a `.git`, it leads to a git folder that the guard covers.
    pub(super) leads_inside: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Leave,
    /// Put back only the config keys that name programs.
    RestoreRiskyKeys,
    /// Put this in its place.
    Rewrite(Vec<u8>),
    RestoreFile,
}

impl ChangedFile<'_> {
    pub(super) fn verdict(&self) -> Verdict {
        // A nested repository may be moved, and then its files are new only by their paths.
        if self.old.is_none() && self.new.is_some_and(|new| self.namesakes.contains(&new)) {
            return Verdict::Leave;
        }
        let is_a_file = matches!(self.new, Some(FileBackup::File { .. }));
        let was_a_file_or_nothing = matches!(self.old, None | Some(FileBackup::File { .. }));
        let became_a_folder = matches!(self.new, Some(FileBackup::Folder { .. }))
            && !matches!(self.old, Some(FileBackup::Folder { .. }));
        let bytes = || self.new.and_then(FileBackup::bytes).unwrap_or_default();
        let is_harmless = match self.role {
            Role::Config if is_a_file && was_a_file_or_nothing => return Verdict::RestoreRiskyKeys,
            Role::RebaseTodo if is_a_file => return self.without_new_commands(&bytes()),
            Role::RebaseTodo => self.new.is_none(),
            // Git runs `git-merge-NAME`, which with a slash in it is a path in the work tree.
            Role::MergeStrategy => self.new.is_none() || (is_a_file && !bytes().contains(&b'/')),
            // As `git worktree add` writes it.
            Role::CommonDir => {
                self.path.parent().and_then(common_dir_of).is_some() && bytes() == b"../..\n"
            }
            Role::Pointer => {
                self.new.is_none() || became_a_folder || (is_a_file && self.leads_inside)
            }
            Role::Config | Role::Single | Role::Tree => false,
        };
        if is_harmless { Verdict::Leave } else { Verdict::RestoreFile }
    }

    /// A rebase may go on, end or start, but it may leave no new `exec` to be run.
    fn without_new_commands(&self, todo: &[u8]) -> Verdict {
        let old = self.old.and_then(FileBackup::bytes).unwrap_or_default();
        let is_new_command = |line: &[u8]| {
            let line = line.trim_ascii();
            let word = line.split(u8::is_ascii_whitespace).next().unwrap_or_default();
            matches!(word, b"exec" | b"x")
                && !old.split(|byte| *byte == b'\n').any(|known| known.trim_ascii() == line)
        };
        let lines = todo.split_inclusive(|byte| *byte == b'\n');
        let kept: Vec<u8> = lines.filter(|line| !is_new_command(line)).flatten().copied().collect();
        if kept == todo { Verdict::Leave } else { Verdict::Rewrite(kept) }
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::{Leave, RestoreFile, RestoreRiskyKeys, Rewrite};
    use super::*;

    #[test]
    fn each_change_gets_its_verdict() {
        let file = |text: &str| FileBackup::file(0o755, text.as_bytes());
        let users = file("exec make\npick a\n");
        let agents = file("pick b\n\tx\tevil/run\nexec make\n");
        let progress = file("pick a\n");
        let up = file("../..\n");
        let link = FileBackup::Link("elsewhere".to_owned());
        let hook = ChangedFile {
            path: Path::new("/w/.git/hooks/pre-push"),
            role: Role::Tree,
            old: Some(&users),
            new: Some(&agents),
            namesakes: &[],
            leads_inside: false,
        };
        let nested = ChangedFile { old: None, namesakes: &[&users], ..hook };
        let config = ChangedFile { role: Role::Config, ..hook };
        let todo = ChangedFile { role: Role::RebaseTodo, ..hook };
        let strategy = ChangedFile { role: Role::MergeStrategy, ..hook };
        let pointer = ChangedFile { role: Role::Pointer, leads_inside: true, ..hook };
        let common = ChangedFile { role: Role::CommonDir, new: Some(&up), ..hook };
        let linked = Path::new("/w/.git/worktrees/a/commondir");
        for (case, file, wanted) in [
            ("changed", hook, RestoreFile),
            ("added", ChangedFile { old: None, ..hook }, RestoreFile),
            ("removed", ChangedFile { new: None, ..hook }, RestoreFile),
            ("new in a nested one", nested, RestoreFile),
            ("moved", ChangedFile { new: Some(&users), ..nested }, Leave),
            ("config", config, RestoreRiskyKeys),
            ("config removed", ChangedFile { new: None, ..config }, RestoreFile),
            ("config was a link", ChangedFile { old: Some(&link), ..config }, RestoreFile),
            ("config is a link", ChangedFile { new: Some(&link), ..config }, RestoreFile),
            ("new exec", todo, Rewrite(b"pick b\nexec make\n".to_vec())),
            ("rebase went on", ChangedFile { new: Some(&progress), ..todo }, Leave),
            ("rebase ended", ChangedFile { new: None, ..todo }, Leave),
            ("todo is a link", ChangedFile { new: Some(&link), ..todo }, RestoreFile),
            ("strategy by path", strategy, RestoreFile),
            ("strategy by name", ChangedFile { new: Some(&progress), ..strategy }, Leave),
            ("pointer inside", pointer, Leave),
            ("pointer outside", ChangedFile { leads_inside: false, ..pointer }, RestoreFile),
            ("pointer is a link", ChangedFile { new: Some(&link), ..pointer }, RestoreFile),
            ("commondir", common, RestoreFile),
            ("commondir of a work tree", ChangedFile { path: linked, ..common }, Leave),
        ] {
            assert_eq!(file.verdict(), wanted, "{case}");
        }
    }
}
