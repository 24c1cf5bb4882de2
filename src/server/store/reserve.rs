//! A file that holds some of the disk back, so that tasks can still end when the rest is full.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::files::MIB;

pub(super) const RESERVE: u64 = 8 * MIB;
/// How much is given up at a time. Whatever filled the disk may take it too.
const PIECE: u64 = MIB;
/// With less than this free beside the reserve, the disk counts as full.
const MIN_FREE: u64 = MIB;
const BLOCK: usize = 128 * 1024;

/// Zeros would take no room on a disk that compresses.
static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut noise = vec![0; BLOCK];
    fastrand::fill(&mut noise);
    noise
});

pub(super) struct Reserve {
    path: PathBuf,
    is_drawn: AtomicBool,
}

impl Reserve {
    pub(super) fn at(path: PathBuf) -> Self {
        Self { path, is_drawn: AtomicBool::new(false) }
    }

    /// Makes the reserve whole. Fails if the disk has no room beyond it.
    pub(super) fn restore(&self) -> io::Result<()> {
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(&self.path)?;
        grow_to(&file, RESERVE)?;
        self.is_drawn.store(false, Ordering::Relaxed);
        Ok(())
    }

    /// Gives up a piece, if the disk is full.
    pub(super) fn draw_if_full(&self) {
        let Ok(file) = File::options().write(true).open(&self.path) else { return };
        let Ok(held) = file.metadata().map(|about| about.len()) else { return };
        if grow_to(&file, held).is_err() {
            let _ = file.set_len(held.saturating_sub(PIECE));
            self.is_drawn.store(true, Ordering::Relaxed);
        }
    }

    /// Whether this process has given up a piece since the reserve was last whole.
    pub(super) fn is_drawn(&self) -> bool {
        self.is_drawn.load(Ordering::Relaxed)
    }
}

/// Grows `file` to `size`, or leaves it as it was. One block more is written and taken back,
/// because only a write shows a quota or a disk that has become read-only.
fn grow_to(file: &File, size: u64) -> io::Result<()> {
    let held = file.metadata()?.len();
    if lacks_room(file, size.saturating_sub(held) + MIN_FREE) {
        return Err(rustix::io::Errno::NOSPC.into());
    }
    let mut offsets = (held..size + BLOCK as u64).step_by(BLOCK);
    let written = offsets.try_for_each(|offset| file.write_all_at(&NOISE, offset));
    file.set_len(if written.is_ok() { size } else { held })?;
    written
}

/// A file system that counts no blocks or no files gives 0 as their total.
fn lacks_room(file: &File, bytes: u64) -> bool {
    let Ok(disk) = rustix::fs::fstatvfs(file) else { return false };
    let lacks_blocks = disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < bytes;
    let lacks_files = disk.f_files > 0 && disk.f_favail == 0;
    lacks_blocks || lacks_files
}
