//! Holds the copies of all runs to one limit, and leaves room on the disk.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::environment::{Environment, NoHome};
use crate::files;
use crate::journal::{RunFolder, Standing, Store};

const BLOCK: u64 = 4096;
const LOCK_PATIENCE: Duration = Duration::from_secs(60);

/// The room that a file of this size takes.
pub(super) fn on_disk(size: u64) -> u64 {
    size.max(1).next_multiple_of(BLOCK)
}

pub(super) fn copies_of(run: &RunFolder) -> PathBuf {
    run.baseline().join("copies")
}

#[derive(Clone)]
pub(crate) struct Quota {
    folder: PathBuf,
    runs: Store,
    pub(crate) limit: u64,
    evicted_runs: Arc<AtomicU64>,
}

/// Bytes that are set aside. What is not taken goes back when this is dropped.
pub(crate) struct Room {
    left: u64,
    quota: Quota,
}

impl Room {
    pub(crate) fn fits(&self, size: u64) -> bool {
        on_disk(size) <= self.left
    }

    pub(super) fn take(&mut self, size: u64) {
        self.left = self.left.saturating_sub(on_disk(size));
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        if self.left > 0
            && let Ok(tally) = self.quota.lock_tally()
        {
            tally.set(tally.get().unwrap_or_default().saturating_sub(self.left));
        }
    }
}

/// The bytes in use, in a file that is locked while this lives. It may count too many, never too few.
struct Tally(File);

impl Tally {
    fn get(&self) -> Option<u64> {
        let mut bytes = [0; 8];
        self.0.read_exact_at(&mut bytes, 0).ok()?;
        Some(u64::from_le_bytes(bytes))
    }

    /// A tally that cannot be written is counted afresh next time.
    fn set(&self, used: u64) {
        let _ = self.0.write_all_at(&used.to_le_bytes(), 0);
    }
}

impl Quota {
    /// With no limit yet.
    pub(crate) fn new(env: &Environment) -> Result<Self, NoHome> {
        Ok(Self {
            folder: env.reckon_home()?.join("snapshots"),
            runs: Store::of(env)?,
            limit: u64::MAX,
            evicted_runs: Arc::default(),
        })
    }

    pub(super) fn shared_copy(&self, digest: &str) -> PathBuf {
        self.folder.join("copies").join(digest)
    }

    pub(super) fn note(&self, name: &str) -> PathBuf {
        self.folder.join("notes").join(name)
    }

    pub(super) fn create_folders(&self) -> io::Result<()> {
        files::create_private_dir(&self.shared_copy(""))?;
        files::create_private_dir(&self.note(""))
    }

    /// How many runs have lost their copies to make room, since this was last asked.
    pub(crate) fn take_evicted_runs(&self) -> u64 {
        self.evicted_runs.swap(0, Ordering::Relaxed)
    }

    fn lock_tally(&self) -> io::Result<Tally> {
        let path = self.folder.join("size");
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        files::wait_to_lock(file, LOCK_PATIENCE).map(Tally)
    }

    /// Sets aside up to `wanted` bytes, but never more than half of the limit or of the free space.
    /// Copies that no run needs give way first, and then those of the oldest runs.
    pub(crate) fn reserve(&self, wanted: u64) -> io::Result<Room> {
        let wanted = wanted.min(self.limit / 2);
        if wanted == 0 {
            return Ok(Room { left: 0, quota: self.clone() });
        }
        let tally = self.lock_tally()?;
        let is_within_limit = |used: &u64| used.saturating_add(wanted) <= self.limit;
        let mut used = match tally.get().filter(is_within_limit) {
            Some(used) if wanted <= free_space(&self.folder) / 2 => used,
            _ => self.remove_unneeded(),
        };
        if !is_within_limit(&used) {
            for run in self.runs.all().iter().rev() {
                used = used.saturating_sub(self.evict(run));
                if is_within_limit(&used) {
                    break;
                }
            }
        }
        let left = wanted.min(self.limit.saturating_sub(used)).min(free_space(&self.folder) / 2);
        tally.set(used + left);
        Ok(Room { left, quota: self.clone() })
    }

    /// Frees the copies that no run needs.
    pub(crate) fn tidy(&self) {
        if let Ok(tally) = self.lock_tally() {
            tally.set(self.remove_unneeded());
        }
    }

    /// Returns the bytes that are still in use.
    fn remove_unneeded(&self) -> u64 {
        let mut used = 0;
        for entry in self.shared_copy("").read_dir().into_iter().flatten().flatten() {
            let Ok(copy) = entry.metadata() else { continue };
            if copy.nlink() > 1 || std::fs::remove_file(entry.path()).is_err() {
                used += on_disk(copy.len());
            }
        }
        for note in self.note("").read_dir().into_iter().flatten().flatten() {
            let copy = note.path().read_link().map(|digest| self.shared_copy("").join(digest));
            if !copy.is_ok_and(|copy| copy.exists()) {
                let _ = std::fs::remove_file(note.path());
            }
        }
        used
    }

    /// Removes the copies of a run that is not going. Returns the bytes that this frees.
    fn evict(&self, run: &RunFolder) -> u64 {
        let entries: Vec<_> = copies_of(run).read_dir().into_iter().flatten().flatten().collect();
        if entries.is_empty() || matches!(run.standing(), Standing::Running) {
            return 0;
        }
        let mut freed = 0;
        for entry in entries {
            let shared = self.shared_copy("").join(entry.file_name());
            let _ = std::fs::remove_file(entry.path());
            if let Ok(copy) = shared.metadata()
                && copy.nlink() == 1
                && std::fs::remove_file(shared).is_ok()
            {
                freed += on_disk(copy.len());
            }
        }
        self.evicted_runs.fetch_add(1, Ordering::Relaxed);
        freed
    }
}

fn free_space(folder: &Path) -> u64 {
    files::disk_space(folder).map_or(u64::MAX, |disk| disk.available)
}
