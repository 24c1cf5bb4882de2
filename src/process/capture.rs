//! Keeps the head and tail of output of any size, masked, and spills the whole to a file.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::spill::{MAX_FILE, SpillFolder};
use crate::environment::{Secrets, StreamMask};
use crate::files::MIB;
use crate::text;

/// How much output is shown, and where the rest goes.
#[derive(Clone)]
pub(crate) struct OutputLimit {
    pub(crate) bytes: usize,
    pub(crate) spill_folder: SpillFolder,
    pub(crate) secrets: Secrets,
}

impl OutputLimit {
    pub(crate) fn of_size(&self, bytes: usize) -> Self {
        Self { bytes, ..self.clone() }
    }

    /// Keeps a text that is masked already, and returns its file.
    pub(crate) fn save(&self, text: &str) -> io::Result<PathBuf> {
        let file = self.spill_folder.new_file("partial-")?;
        self.spill_folder.append(file.as_file(), text.as_bytes())?;
        let path = self.path_for(text);
        file.persist(&path)?;
        Ok(path)
    }

    /// Named by content, so that the same output gives the same result.
    fn path_for(&self, content: &str) -> PathBuf {
        self.spill_folder.path().join(format!("output-{}.txt", &text::digest(content)[..12]))
    }

    /// `text`, masked and within the limit.
    pub(crate) fn apply(&self, text: &str) -> String {
        let mut capture = Capture::new(self);
        capture.push(text.as_bytes());
        capture.finish("")
    }
}

pub(crate) struct Capture<'a> {
    limit: &'a OutputLimit,
    mask: StreamMask,
    head: Vec<u8>,
    /// What came after the head. Its start is dropped as it grows.
    tail: Vec<u8>,
    total: u64,
    spill: Option<io::Result<NamedTempFile>>,
}

impl<'a> Capture<'a> {
    pub(crate) fn new(limit: &'a OutputLimit) -> Self {
        let mask = StreamMask::new(&limit.secrets);
        Self { limit, mask, head: Vec::new(), tail: Vec::new(), total: 0, spill: None }
    }

    pub(super) fn is_over_limit(&self) -> bool {
        self.total > self.limit.bytes as u64
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        let masked = self.mask.push(bytes);
        self.store(&masked);
    }

    fn store(&mut self, bytes: &[u8]) {
        let keep = self.limit.bytes;
        let (early, late) = bytes.split_at(bytes.len().min(keep - self.head.len()));
        self.head.extend_from_slice(early);
        self.total += early.len() as u64;
        if late.is_empty() {
            return;
        }
        let room = MAX_FILE.saturating_sub(self.total).min(late.len() as u64) as usize;
        let folder = &self.limit.spill_folder;
        if let Ok(file) = self.spill()
            && let Err(error) = folder.append(file.as_file(), &late[..room])
        {
            self.spill = Some(Err(error));
        }
        self.total += late.len() as u64;
        self.tail.extend_from_slice(&late[late.len().saturating_sub(keep)..]);
        if self.tail.len() > 2 * keep {
            self.tail.drain(..self.tail.len() - keep);
        }
    }

    fn spill(&mut self) -> &mut io::Result<NamedTempFile> {
        self.spill.get_or_insert_with(|| {
            let file = self.limit.spill_folder.new_file("partial-")?;
            self.limit.spill_folder.append(file.as_file(), &self.head)?;
            Ok(file)
        })
    }

    /// For whoever reads the rest of the output, with the bytes that it holds back.
    pub(super) fn hand_over_mask(&mut self) -> StreamMask {
        std::mem::replace(&mut self.mask, StreamMask::new(&self.limit.secrets))
    }

    /// The end of the output so far.
    pub(super) fn ending(&self) -> String {
        self.last(self.limit.bytes)
    }

    pub(super) fn last(&self, bytes: usize) -> String {
        let bytes = bytes.min(self.limit.bytes);
        let of_tail = &self.tail[self.tail.len().saturating_sub(bytes)..];
        let of_head = &self.head[self.head.len().saturating_sub(bytes - of_tail.len())..];
        text::lenient_piece(&[of_head, of_tail].concat()).into_owned()
    }

    /// The output and then `notes`, in no more than the limit.
    pub(crate) fn finish(mut self, notes: &str) -> String {
        let held = self.mask.finish();
        self.store(&held);
        // A tool puts a few words before a failure, which must not cause a second cut.
        let reserved = if notes.is_empty() { 0 } else { notes.len() + 64 };
        let room = self.limit.bytes.saturating_sub(reserved);
        let whole = text::lenient(&self.head);
        let mut shown = if self.tail.is_empty() && whole.len() <= room {
            whole.into_owned()
        } else {
            self.cut(room)
        };
        if !notes.is_empty() && !shown.is_empty() && !shown.ends_with('\n') {
            shown.push('\n');
        }
        shown + notes
    }

    fn cut(mut self, room: usize) -> String {
        let end = self.ending();
        let beginning = text::lenient_piece(&self.head).into_owned();
        let path = self.limit.path_for(&format!("{} {beginning} {end}", self.total));
        self.spill();
        let kept = self.spill.map(|file| keep_as(file, &path));
        let rest = match kept {
            Some(Err(error)) => format!("The rest could not be saved: {error}"),
            _ if self.total > MAX_FILE => {
                format!("The first {} MiB are in {}", MAX_FILE / MIB, path.display())
            }
            _ => format!("Read or Grep all of it in {}", path.display()),
        };
        let notice = format!("\n[… cut: the output has {} bytes. {rest} …]\n", self.total);
        let half = room.saturating_sub(notice.len()) / 2;
        [text::head(&beginning, half), &notice, text::tail(&end, half)].concat()
    }
}

fn keep_as(file: io::Result<NamedTempFile>, path: &Path) -> io::Result<File> {
    Ok(file?.persist(path)?)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::text::tests::seeded())]

        #[test]
        fn a_cut_keeps_whole_characters_and_spills_everything(output in "[aé€😀\n]{0,1200}", size in 1..900usize) {
            let folder = tempfile::tempdir().unwrap();
            let limit = OutputLimit { bytes: 500, spill_folder: SpillFolder::at(folder.path().into()), secrets: Secrets::default() };
            let mut capture = Capture::new(&limit);
            output.as_bytes().chunks(size).for_each(|piece| capture.push(piece));
            let shown = capture.finish("");
            prop_assert!(shown.len() <= limit.bytes);
            match shown.split_once("\n[… cut") {
                None => prop_assert_eq!(shown, output),
                Some((head, rest)) => {
                    let (notice, tail) = rest.split_once(" …]\n").unwrap();
                    prop_assert!(output.starts_with(head) && output.ends_with(tail));
                    prop_assert!(head.len() > 100 && tail.len() > 100);
                    let path = notice.rsplit(' ').next().unwrap();
                    prop_assert_eq!(std::fs::read_to_string(path).unwrap(), output);
                }
            }
        }
    }
}
