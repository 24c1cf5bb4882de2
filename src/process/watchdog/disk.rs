//! Measures how much some folders have grown. Knows no process.
//!
//! A walk of a large workspace is slow, and asking for the free space is not. So a walk comes early
//! only if the file system has lost more space than the limit had left.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use ignore::WalkBuilder;

use crate::files;

const BLOCK: u64 = 512;

pub(super) struct DiskMeter {
    limit: u64,
    at_start: Size,
    /// What was left of the limit at the last walk.
    room: u64,
    /// The free space before the last walk, by device.
    free: HashMap<u64, u64>,
    next_walk: Instant,
}

#[derive(Default)]
struct Size {
    /// What is really taken, which for a file with holes is less than its length.
    bytes: u64,
    largest_file: u64,
}

impl DiskMeter {
    pub(super) fn new(folders: &[PathBuf], limit: u64) -> Self {
        let at_start = size_of(folders);
        Self { limit, at_start, room: limit, free: HashMap::new(), next_walk: Instant::now() }
    }

    /// Of those that were there at the start.
    pub(super) fn largest_file(&self) -> u64 {
        self.at_start.largest_file
    }

    pub(super) fn is_due(&mut self, folders: &[PathBuf]) -> bool {
        let mut lost: u64 = 0;
        for (device, now) in free_space(folders) {
            let before = *self.free.entry(device).or_insert(now);
            lost = lost.saturating_add(before.saturating_sub(now));
        }
        lost > self.room || Instant::now() >= self.next_walk
    }

    /// The growth, if it is past the limit. The next walk is due after `pause_factor` times as long
    /// as this one took.
    pub(super) fn excess_growth(&mut self, folders: &[PathBuf], pause_factor: u32) -> Option<u64> {
        let began = Instant::now();
        self.free = free_space(folders);
        let measure = || size_of(folders).bytes.saturating_sub(self.at_start.bytes);
        let mut growth = measure();
        if growth > self.limit {
            // A folder that is moved during a walk can be counted twice.
            growth = measure();
        }
        self.room = self.limit.saturating_sub(growth);
        self.next_walk = Instant::now() + began.elapsed() * pause_factor;
        if growth > self.limit { Some(growth) } else { None }
    }
}

fn size_of(folders: &[PathBuf]) -> Size {
    let mut size = Size::default();
    for folder in folders {
        let walk = WalkBuilder::new(folder).standard_filters(false).same_file_system(true).build();
        for metadata in walk.flatten().filter_map(|entry| entry.metadata().ok()) {
            // Each name of a file takes its share, so that a hard link adds nothing.
            let names = if metadata.is_dir() { 1 } else { metadata.nlink().max(1) };
            size.bytes = size.bytes.saturating_add(metadata.blocks().saturating_mul(BLOCK) / names);
            size.largest_file = size.largest_file.max(metadata.len());
        }
    }
    size
}

fn free_space(folders: &[PathBuf]) -> HashMap<u64, u64> {
    let on_device_of =
        |folder: &Path| Some((folder.metadata().ok()?.dev(), files::disk_space(folder)?.free));
    folders.iter().filter_map(|folder| on_device_of(folder)).collect()
}
