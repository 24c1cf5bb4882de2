//! What the user gives beside a message. A run keeps a masked copy of each in its own folder, where its
//! scripts and tools can read it, also after a resume.

use std::fmt::Write as _;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;

use super::StartError;
use crate::conversation::Image;
use crate::environment::{Environment, Secrets};
use crate::files::{self, MIB};
use crate::journal::StoredAttachment;
use crate::tools::{checked_image, decode_file, image_format_of, is_binary};
use crate::{config, text};

pub(crate) const MAX_ATTACHMENT: u64 = 256 * MIB;
const MAX_COUNT: usize = 100;
/// Of one message. The bytes are those of the files.
const MAX_IMAGES: usize = 20;
const MAX_IMAGE_BYTES: usize = 11_000_000;
/// Of all previews together.
const PREVIEW_BYTES: usize = 3000;
const LEAST_PREVIEW_BYTES: usize = 200;
const LEAST_HOLE: usize = 16;

#[derive(Clone)]
pub(crate) struct Attachment {
    /// As the user gave it.
    name: String,
    source: Source,
}

#[derive(Clone)]
enum Source {
    File(PathBuf),
    Bytes(Arc<Vec<u8>>),
}

impl Attachment {
    pub(crate) fn of_file(name: String, path: PathBuf) -> Self {
        Self { name, source: Source::File(path) }
    }

    /// For what can be read only once, such as a pipe.
    pub(crate) fn of_bytes(name: String, bytes: Arc<Vec<u8>>) -> Self {
        Self { name, source: Source::Bytes(bytes) }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn locate(&mut self, cwd: &Path, env: &Environment) {
        if let Source::File(path) = &mut self.source {
            *path = env.locate(cwd, path);
        }
    }

    /// Finds what is wrong with it, as far as that takes no reading.
    pub(super) fn check(&self, warnings: &mut Vec<String>) -> Result<(), StartError> {
        let size = match &self.source {
            Source::File(path) => {
                files::open_regular(path).and_then(|file| Ok(file.metadata()?.len()))
            }
            Source::Bytes(bytes) => Ok(bytes.len() as u64),
        };
        let size = size.map_err(|error| self.refusal(&error))?;
        if size == 0 {
            // The command before a pipe may have failed.
            warnings.push(format!("the attachment `{}` is empty", self.name));
        }
        if size > MAX_ATTACHMENT {
            let mib = MAX_ATTACHMENT / MIB;
            return Err(self.refusal(&format!("it is larger than the limit of {mib} MiB")));
        }
        Ok(())
    }

    fn refusal(&self, why: &dyn std::fmt::Display) -> StartError {
        StartError::usage(format!("cannot attach {}: {why}", self.name))
    }

    /// Writes the copy to `to`. Returns its size if it is an image.
    fn store(&self, to: &Path, secrets: &Secrets) -> Result<Option<usize>, StartError> {
        let cannot = |error: io::Error| self.refusal(&error);
        let bytes = match &self.source {
            Source::File(path) => {
                Arc::new(files::read_regular(path, MAX_ATTACHMENT).map_err(cannot)?)
            }
            Source::Bytes(bytes) => Arc::clone(bytes),
        };
        // A log that was rotated while it was open begins with a hole.
        let hole = bytes.iter().take_while(|byte| **byte == 0).count();
        let bytes = if hole >= LEAST_HOLE { &bytes[hole..] } else { &bytes[..] };
        if is_binary(bytes) {
            if image_format_of(bytes).is_none() {
                return Err(self.refusal(&"it is neither text nor a PNG, JPEG, GIF or WebP image"));
            }
            checked_image(bytes).map_err(|why| self.refusal(&why))?;
            files::write_private(to, bytes).map_err(cannot)?;
            return Ok(Some(bytes.len()));
        }
        let mut text = decode_file(bytes);
        if text.contains("\r\n") {
            text = text.replace("\r\n", "\n").into();
        }
        files::write_private(to, secrets.mask(&text).as_bytes()).map_err(cannot)?;
        Ok(None)
    }
}

/// Copies `given` into `folder`, beside the `earlier` ones of the same run.
fn store(
    given: &[Attachment],
    earlier: &[StoredAttachment],
    folder: &Path,
    secrets: &Secrets,
) -> Result<Vec<StoredAttachment>, StartError> {
    if earlier.len() + given.len() > MAX_COUNT {
        return Err(StartError::usage(format!("a run takes at most {MAX_COUNT} attachments")));
    }
    let mut stored = Vec::new();
    let mut images = Vec::new();
    for (attachment, number) in given.iter().zip(earlier.len() + 1..) {
        let mut name = secrets.mask(&attachment.name).into_owned();
        let last_part = if name == "-" { "stdin" } else { name.rsplit('/').next().unwrap_or("") };
        let words: Vec<_> = last_part.split('.').map(config::legal_name).collect();
        let file = format!("{number}-{}", text::tail(&words.join("."), 60));
        if earlier.iter().any(|it| it.name == name) {
            name += &format!(" ({number})");
        }
        let image_bytes = attachment.store(&folder.join(&file), secrets)?;
        images.extend(image_bytes);
        stored.push(StoredAttachment { name, file, is_image: image_bytes.is_some() });
    }
    if images.len() > MAX_IMAGES || images.iter().sum::<usize>() > MAX_IMAGE_BYTES {
        return Err(StartError::usage(format!(
            "a message takes at most {MAX_IMAGES} images, and {} MB of them; attach fewer",
            MAX_IMAGE_BYTES / 1_000_000
        )));
    }
    Ok(stored)
}

/// A run's attachments, once they are stored.
pub(super) struct Attached {
    /// Those of earlier messages too.
    pub(super) all: Vec<StoredAttachment>,
    /// What follows the user's words in the next message.
    pub(super) text: String,
    pub(super) images: Vec<Image>,
}

/// How attachments are put before one agent.
pub(super) struct Presentation<'a> {
    pub(super) folder: &'a Path,
    /// How many bytes of text may go into the message whole.
    pub(super) room: usize,
    pub(super) has_code: bool,
}

impl Presentation<'_> {
    /// Stores what is `given`. Of the `earlier` ones, the agent has been `told` of so many.
    pub(super) fn attach(
        &self,
        given: &[Attachment],
        earlier: &[StoredAttachment],
        told: usize,
        secrets: &Secrets,
    ) -> Result<Attached, StartError> {
        let all = [earlier, &store(given, earlier, self.folder, secrets)?].concat();
        let cannot =
            |error| StartError::usage(format!("cannot read the copy of an attachment: {error}"));
        let text = self.text(&all[told..]).map_err(cannot)?;
        let images = self.images(&all[told..]).map_err(cannot)?;
        Ok(Attached { all, text, images })
    }

    /// What follows the user's own words. A small text is there whole, and a large one by its two ends.
    fn text(&self, attachments: &[StoredAttachment]) -> io::Result<String> {
        let preview = (PREVIEW_BYTES / attachments.len().max(1)).max(LEAST_PREVIEW_BYTES);
        let mut room = self.room as u64;
        let mut text = String::new();
        for StoredAttachment { name, file, is_image } in attachments {
            let path = self.folder.join(file);
            let size = path.metadata()?.len();
            let (name, shown) = (json!(name), path.display());
            let _ = write!(text, "\n\n<attachment name={name}>\n");
            if *is_image {
                let _ = write!(text, "[An image, kept in {shown}]");
            } else if size <= room.max(preview as u64) {
                room = room.saturating_sub(size);
                text += text::lenient(&files::read_regular(&path, size)?).trim_end_matches('\n');
            } else {
                let (lines, ends) = (count_lines(&path)?, ends_of(&path, size, preview)?);
                let _ = write!(text, "[Too large to show: {size} bytes in {lines}. It is ");
                if self.has_code {
                    let _ = write!(text, "the string inputs[{name}] in Code, and ");
                }
                let _ = write!(text, "the file {shown}\nIt begins and ends:]\n{ends}");
            }
            text += "\n</attachment>";
        }
        Ok(text)
    }

    fn images(&self, attachments: &[StoredAttachment]) -> io::Result<Vec<Image>> {
        let load = |attachment: &StoredAttachment| {
            let bytes = files::read_regular(&self.folder.join(&attachment.file), MAX_ATTACHMENT)?;
            Ok(checked_image(&bytes).map_err(io::Error::other)?.0)
        };
        attachments.iter().filter(|attachment| attachment.is_image).map(load).collect()
    }
}

fn count_lines(path: &Path) -> io::Result<String> {
    let mut file = files::open_regular(path)?;
    let mut buffer = vec![0; 64 * 1024];
    let mut lines = 0;
    let mut ends_a_line = true;
    while let count @ 1.. = file.read(&mut buffer)? {
        lines += memchr::memchr_iter(b'\n', &buffer[..count]).count();
        ends_a_line = buffer[count - 1] == b'\n';
    }
    Ok(text::counted(lines + usize::from(!ends_a_line), "line"))
}

/// About `room` bytes from the two ends of a larger file, in whole lines if it has any there.
fn ends_of(path: &Path, size: u64, room: usize) -> io::Result<String> {
    let mut file = files::open_regular(path)?;
    let (mut head, mut tail) = (vec![0; room / 3 * 2], vec![0; room / 3]);
    file.read_exact(&mut head)?;
    file.seek(SeekFrom::Start(size - tail.len() as u64))?;
    file.read_exact(&mut tail)?;
    let (head, tail) = (text::lenient_piece(&head), text::lenient_piece(&tail));
    let head = head.rsplit_once('\n').map_or(&*head, |(lines, _)| lines);
    let tail = tail.trim_end().split_once('\n').map_or(tail.trim_end(), |(_, lines)| lines);
    Ok(format!("{head}\n[…]\n{tail}"))
}
