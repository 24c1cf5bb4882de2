//! What the guards share: seeing that a file changed, putting it back, and reporting that.
//! Knows neither which files are guarded nor why.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use itertools::Itertools;
use rustix::fs::Access;

use super::file_backup::{FileBackup, backup_of, changed_at, put};
use super::unlocked::Unlocked;
use crate::{files, text};

/// File times lag behind the clock by up to this much.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// When a run could change files.
#[derive(Clone, Copy)]
pub(crate) struct Period {
    pub(crate) began_ms: u64,
    /// Set for a run that was killed. What changed later is the user's own doing.
    pub(crate) ended: Option<SystemTime>,
}

impl Period {
    pub(crate) fn began_after(&self, time: SystemTime) -> bool {
        let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        since_epoch.saturating_add(CLOCK_TICK) < Duration::from_millis(self.began_ms)
    }
}

pub(crate) struct Change<'a> {
    pub(crate) path: &'a Path,
    pub(crate) old: Option<&'a FileBackup>,
    pub(crate) new: Option<FileBackup>,
}

/// What a guard did. Each entry names a file, or a part of one.
#[derive(Default)]
pub(crate) struct Report {
    pub(crate) undone: BTreeSet<String>,
    /// Changed outside the period of a killed run.
    pub(crate) spared: BTreeSet<String>,
    /// Changed and left so, though no diff may show it.
    pub(crate) noticed: BTreeSet<String>,
    /// The run's version is gone, but there was no copy of the user's.
    pub(crate) lost: BTreeSet<String>,
    /// The run's version may still be there. With the reason.
    pub(crate) stuck: BTreeSet<String>,
}

/// What the user is to be told.
#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) warnings: Vec<String>,
    /// Each of these fails the run.
    pub(crate) errors: Vec<String>,
}

impl Findings {
    pub(crate) fn add(&mut self, more: Self) {
        self.warnings.extend(more.warnings);
        self.errors.extend(more.errors);
    }
}

impl Report {
    /// `changes` says what the guard is there to undo.
    pub(crate) fn worded(&self, changes: &str, workspace: &Path, copies: &Path) -> Findings {
        let prefix = format!("{}/", workspace.display());
        let list = |names: &BTreeSet<String>| {
            text::abridge(&names.iter().join(", ").replace(&prefix, ""), 2000).into_owned()
        };
        let copies = copies.display();
        let mut findings = Findings::default();
        if !self.undone.is_empty() {
            let undone = list(&self.undone);
            findings.warnings.push(format!("undid {changes}: {undone} (copies are in {copies})"));
        }
        if !self.spared.is_empty() {
            findings.warnings.push(format!(
                "these changed after the run was killed, and are left as they are: {}",
                list(&self.spared)
            ));
        }
        if !self.noticed.is_empty() {
            findings.warnings.push(format!(
                "check these, which steer later runs or git, and whose changes no diff may show: {}",
                list(&self.noticed)
            ));
        }
        if !self.lost.is_empty() {
            findings.errors.push(format!(
                "could not undo {changes}, as these were too large to copy or not readable: {}. \
                 The run's versions are taken away; install your own again",
                list(&self.lost)
            ));
        }
        if !self.stuck.is_empty() {
            findings.errors.push(format!(
                "could not undo {changes}: {}. Repair or remove these before you run git or an \
                 agent here",
                list(&self.stuck)
            ));
        }
        findings
    }
}

pub(crate) struct Restorer {
    pub(crate) report: Report,
    pub(crate) unlocked: Unlocked,
    pub(crate) period: Period,
    /// Keeps the run's version of whatever is undone.
    backup_dir: PathBuf,
    /// When each path last changed before this restorer touched it.
    times: BTreeMap<PathBuf, Option<SystemTime>>,
    links_left: Vec<PathBuf>,
}

impl Restorer {
    pub(crate) fn new(backup_dir: &Path, period: Period) -> Self {
        Self {
            report: Report::default(),
            unlocked: Unlocked::default(),
            period,
            backup_dir: backup_dir.to_owned(),
            times: BTreeMap::new(),
            links_left: Vec::new(),
        }
    }

    /// How `path` differs from its `old` copy. A folder that came or went is no change by itself.
    pub(crate) fn change_at<'a>(
        &mut self,
        path: &'a Path,
        old: Option<&'a FileBackup>,
    ) -> Option<Change<'a>> {
        use FileBackup::{Folder, Other, Uncopied};
        if self.links_left.iter().any(|link| path.starts_with(link)) {
            return None;
        }
        self.unlocked.open_way_to(path);
        let mut new = backup_of(path);
        if let (Some(Folder { mode }), Some(closed)) = (&mut new, self.unlocked.as_found(path)) {
            *mode = closed.mode;
        }
        let is_same = match (old, &new) {
            (None, Some(Folder { .. })) | (Some(Folder { .. }), None) => true,
            (Some(Other), None | Some(Uncopied { .. })) => true,
            (Some(Uncopied { changed }), _) => changed_at(path) == *changed,
            _ => old == new.as_ref(),
        };
        if is_same { None } else { Some(Change { path, old, new }) }
    }

    /// For a path that is gone, this is when the folder that had it last changed.
    pub(crate) fn changed_at(&self, path: &Path) -> Option<SystemTime> {
        path.ancestors().find_map(|path| {
            match (self.times.get(path), self.unlocked.as_found(path)) {
                (Some(time), _) => *time,
                (None, Some(closed)) => closed.changed,
                (None, None) => changed_at(path),
            }
        })
    }

    /// Leaves a change that a killed run cannot have made. Returns whether this is one.
    pub(crate) fn spares(&mut self, change: &Change) -> bool {
        let (Some(ended), Some(time)) = (self.period.ended, self.changed_at(change.path)) else {
            return false;
        };
        // A file that is older than the run came with a folder that was moved.
        if time <= ended && !self.period.began_after(time) {
            return false;
        }
        self.stay_out_of(change);
        self.report.spared.insert(change.path.display().to_string());
        true
    }

    /// Puts back the old version, and reports that.
    pub(crate) fn restore(&mut self, change: &Change) {
        if !self.replace(change, change.old) {
            return;
        }
        let name = change.path.display().to_string();
        if matches!(change.old, Some(FileBackup::Uncopied { .. } | FileBackup::Other)) {
            self.report.lost.insert(name);
        } else {
            self.report.undone.insert(name);
        }
    }

    /// Puts `wanted` in the changed file's place. Returns whether it could, and reports if not.
    pub(crate) fn replace(&mut self, change: &Change, wanted: Option<&FileBackup>) -> bool {
        let path = change.path;
        self.make_way(path);
        let result = match (wanted, &change.new) {
            (Some(FileBackup::Folder { mode }), Some(FileBackup::Folder { .. })) => {
                self.unlocked.set_mode(path, *mode)
            }
            _ => {
                // A full disk is no reason to leave a planted file.
                let _ = self.keep_copy(change);
                put(path, wanted)
            }
        };
        if let Err(error) = &result {
            self.give_up(path, error);
            self.stay_out_of(change);
        }
        result.is_ok()
    }

    pub(crate) fn give_up(&mut self, path: &Path, why: impl Display) {
        self.report.stuck.insert(format!("{} ({why})", path.display()));
    }

    /// Nothing may be written through a new link that stays.
    fn stay_out_of(&mut self, change: &Change) {
        if matches!(change.new, Some(FileBackup::Link(_))) {
            self.links_left.push(change.path.to_owned());
        }
    }

    /// Opens the folders in which a write to `path` will happen, and notes their times first.
    fn make_way(&mut self, path: &Path) {
        for step in path.ancestors() {
            let time = self.changed_at(step);
            self.times.entry(step.to_owned()).or_insert(time);
            if step != path && step.is_dir() {
                self.unlocked.open(step, Access::WRITE_OK);
                break;
            }
        }
    }

    fn keep_copy(&self, change: &Change) -> io::Result<()> {
        let Some(new) = &change.new else { return Ok(()) };
        let name = change.path.to_string_lossy().replace('/', "_");
        let copy = self.backup_dir.join(text::tail(&name, 200));
        files::create_private_dir(&self.backup_dir)?;
        put(&copy, Some(new))?;
        if !matches!(new, FileBackup::Folder { .. } | FileBackup::Uncopied { .. }) {
            return Ok(());
        }
        // A move fails between file systems. A large file is worth copying if it may be the user's.
        if std::fs::rename(change.path, &copy).is_err()
            && matches!(change.old, Some(FileBackup::Uncopied { .. }))
        {
            io::copy(&mut files::open_regular(change.path)?, &mut File::create(copy)?)?;
        }
        Ok(())
    }
}
