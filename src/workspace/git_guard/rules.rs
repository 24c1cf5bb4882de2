//! What the guard does about one file. Reads no file and no clock.

use std::path::Path;

use super::survey::CONFIG_FILES;
use crate::workspace::file_backup::FileBackup;

/// A guarded file, before and after the run.
#[derive(Clone, Copy)]
pub(super) struct GuardedFile<'a> {
    pub(super) path: &'a Path,
    pub(super) old: Option<&'a FileBackup>,
    pub(super) new: Option<&'a FileBackup>,
    /// The files of the same name that were there before the run, in any repository.
    pub(super) namesakes: &'a [&'a FileBackup],
    /// It belongs to the workspace's own repository, and not to a submodule or the like.
    pub(super) is_in_main_repository: bool,
    pub(super) repository_exists: bool,
    /// It changed after the run was killed, so the change is the user's own.
    pub(super) changed_after_run: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Leave,
    /// Leave it, and tell the user.
    Spare,
    /// Put back only the config keys that name programs.
    RestoreRiskyKeys,
    RestoreFile,
}

impl GuardedFile<'_> {
    pub(super) fn verdict(&self) -> Verdict {
        let is_unchanged = self.old == self.new;
        // A work tree or a whole repository may be removed.
        let went_with_its_repository = !self.repository_exists;
        let has_no_copy = self.old == Some(&FileBackup::Other);
        if is_unchanged || self.was_only_moved() || went_with_its_repository || has_no_copy {
            Verdict::Leave
        } else if self.changed_after_run {
            Verdict::Spare
        } else if self.is_editable_config() {
            Verdict::RestoreRiskyKeys
        } else {
            Verdict::RestoreFile
        }
    }

    /// A nested repository may be moved, and then its files are new only by their paths.
    fn was_only_moved(&self) -> bool {
        self.old.is_none()
            && !self.is_in_main_repository
            && self.new.is_some_and(|new| self.namesakes.contains(&new))
    }

    fn is_editable_config(&self) -> bool {
        CONFIG_FILES.iter().any(|name| self.path.ends_with(name))
            && self.new.is_some()
            && !matches!(self.old, Some(FileBackup::Link(_)))
    }
}

/// The git folder that a hook or a config file belongs to.
pub(super) fn repository_of(path: &Path) -> Option<&Path> {
    path.ancestors().skip(1).find(|folder| !folder.ends_with("hooks"))
}

/// Whether the run put a link, or anything else that is no plain file, at a guarded path.
pub(super) fn is_planted(old: Option<&FileBackup>, new: &FileBackup) -> bool {
    !matches!(new, FileBackup::File { .. }) && old != Some(new)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(base64: &str) -> FileBackup {
        FileBackup::File { mode: 0o755, base64: base64.to_owned() }
    }

    #[test]
    fn each_change_gets_its_verdict() {
        let users = file("dXNlcg==");
        let agents = file("YWdlbnQ=");
        let link = FileBackup::Link("elsewhere".to_owned());
        let hook = GuardedFile {
            path: Path::new("/w/.git/hooks/pre-push"),
            old: Some(&users),
            new: Some(&agents),
            namesakes: &[&users],
            is_in_main_repository: true,
            repository_exists: true,
            changed_after_run: false,
        };
        let config = GuardedFile { path: Path::new("/w/.git/config"), ..hook };
        let nested = GuardedFile { old: None, is_in_main_repository: false, ..hook };
        for (case, file, wanted) in [
            ("unchanged", GuardedFile { new: Some(&users), ..hook }, Verdict::Leave),
            ("changed", hook, Verdict::RestoreFile),
            ("added", GuardedFile { old: None, ..hook }, Verdict::RestoreFile),
            ("removed", GuardedFile { new: None, ..hook }, Verdict::RestoreFile),
            ("by the user", GuardedFile { changed_after_run: true, ..hook }, Verdict::Spare),
            ("no copy", GuardedFile { old: Some(&FileBackup::Other), ..hook }, Verdict::Leave),
            ("no repository", GuardedFile { repository_exists: false, ..hook }, Verdict::Leave),
            ("new in a nested one", nested, Verdict::RestoreFile),
            ("moved", GuardedFile { new: Some(&users), ..nested }, Verdict::Leave),
            (
                "copied to the main one",
                GuardedFile { old: None, new: Some(&users), ..hook },
                Verdict::RestoreFile,
            ),
            ("config", config, Verdict::RestoreRiskyKeys),
            ("config removed", GuardedFile { new: None, ..config }, Verdict::RestoreFile),
            ("config was a link", GuardedFile { old: Some(&link), ..config }, Verdict::RestoreFile),
        ] {
            assert_eq!(file.verdict(), wanted, "{case}");
        }
    }

    #[test]
    fn only_a_new_link_or_special_file_was_planted() {
        let link = FileBackup::Link("elsewhere".to_owned());
        let plain = file("");
        for (old, new, wanted) in [
            (None, &plain, false),
            (None, &link, true),
            (Some(&plain), &FileBackup::Other, true),
            (Some(&link), &link, false),
        ] {
            assert_eq!(is_planted(old, new), wanted);
        }
    }
}
