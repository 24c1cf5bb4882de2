//! Copies of files, named by their SHA-256 and stored once for all runs.
//!
//! A copy lies in a shared folder, and each run that needs it has a hard link in its own. So a run's
//! folder is whole by itself, and a copy with no other link is needed by no run.

pub(crate) mod borrowed;
mod quota;

use std::collections::HashSet;
use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

pub(crate) use self::quota::{Quota, Room};
use super::off_thread::check_not_stopped;
use super::version::{Content, Stamp, Version, nanos};
use crate::environment::Environment;
use crate::files::{self, MIB};
use crate::git::path_of;
use crate::journal::RunFolder;
use crate::text;

/// Of a larger file only the stamp is kept.
pub(crate) const MAX_COPY: u64 = 64 * MIB;
/// A smaller file is read in less time than it takes to note that it was.
const WORTH_NOTING: u64 = 64 * 1024;

#[derive(Clone)]
pub(crate) struct Copies {
    own: PathBuf,
    pub(crate) quota: Quota,
}

/// Files that are to be copied, by their keys.
pub(crate) type Wanted = Vec<(String, Version)>;

impl Copies {
    pub(crate) fn new(run: &RunFolder, quota: Quota) -> Self {
        Self { own: quota::copies_of(run), quota }
    }

    pub(crate) fn path(&self, digest: &str) -> PathBuf {
        self.own.join(digest)
    }

    /// The file that holds a version's content, if the run still has it.
    pub(crate) fn path_of(&self, version: &Version) -> Option<PathBuf> {
        version.digest().map(|digest| self.path(digest)).filter(|path| path.exists())
    }

    /// Gives each of `files` a copy, the smallest first, while there is time and room and no more
    /// than `most` bytes are read. Fails only if nothing can be stored.
    pub(crate) fn copy_files(
        &self,
        root: &Path,
        files: &mut Wanted,
        most: u64,
        is_over: &dyn Fn() -> bool,
    ) -> io::Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        files.sort_by_key(|(_, version)| version.stamp.size);
        self.create_folders()?;
        let mut unread = Vec::new();
        let mut needed = 0;
        for (key, version) in files.iter_mut().filter(|(_, version)| version.stamp.size <= MAX_COPY)
        {
            let path = root.join(path_of(key));
            if let Some(digest) = self.adopt_known(&path, &version.stamp) {
                version.content = Content::Copy(digest);
            } else if needed + quota::on_disk(version.stamp.size) <= most {
                needed += quota::on_disk(version.stamp.size);
                unread.push((path, version));
            }
        }

        let mut room = self.quota.reserve(needed)?;
        for (path, version) in unread {
            if is_over() || !room.fits(version.stamp.size) {
                break;
            }
            let began = nanos(SystemTime::now());
            let Ok(source) = open_content(&path, &version.stamp) else { continue };
            // A file that cannot be read, or that fills the disk, stays without a copy.
            let Ok(digest) = self.keep(source.take(MAX_COPY), &mut room, is_over) else { continue };
            if version.stamp.size >= WORTH_NOTING && !version.stamp.is_too_fresh_at(began) {
                let _ = std::os::unix::fs::symlink(&digest, self.note_of(&path, &version.stamp));
            }
            version.content = Content::Copy(digest);
        }
        Ok(())
    }

    /// Room for contents of these sizes, or for as many of them as fit.
    pub(crate) fn reserve_for(&self, sizes: impl Iterator<Item = u64>) -> io::Result<Room> {
        self.create_folders()?;
        self.quota.reserve(sizes.map(quota::on_disk).sum())
    }

    fn create_folders(&self) -> io::Result<()> {
        files::create_private_dir(&self.own)?;
        self.quota.create_folders()
    }

    /// Stores all of `source`, and returns its digest.
    pub(crate) fn keep(
        &self,
        mut source: impl Read,
        room: &mut Room,
        is_over: &dyn Fn() -> bool,
    ) -> io::Result<String> {
        let mut hash = Sha256::new();
        let mut size = 0;
        let mut piece = Vec::new();
        // A file of one piece is not written at all if it is stored already.
        let mut draft = None;
        loop {
            piece.clear();
            size += source.by_ref().take(MIB).read_to_end(&mut piece)? as u64;
            hash.update(&piece);
            if (piece.len() as u64) < MIB {
                break;
            }
            if is_over() {
                return Err(io::ErrorKind::TimedOut.into());
            }
            let file = match &mut draft {
                Some(file) => file,
                None => draft.insert(self.new_draft()?),
            };
            file.write_all(&piece)?;
        }
        let digest = text::hex(&hash.finalize());
        if !self.adopt(&digest, size) {
            let mut file = draft.map_or_else(|| self.new_draft(), Ok)?;
            file.write_all(&piece)?;
            file.persist(self.path(&digest))?;
            room.take(size);
            // If this fails, the copy is only not shared.
            let _ = std::fs::hard_link(self.path(&digest), self.quota.shared_copy(&digest));
        }
        Ok(digest)
    }

    fn new_draft(&self) -> io::Result<tempfile::NamedTempFile> {
        tempfile::Builder::new().permissions(Permissions::from_mode(0o400)).tempfile_in(&self.own)
    }

    /// Links the shared copy into the run's folder. Returns whether the run now has it.
    fn adopt(&self, digest: &str, size: u64) -> bool {
        let own = self.path(digest);
        let shared = self.quota.shared_copy(digest);
        let _ = std::fs::hard_link(&shared, &own);
        match own.metadata() {
            Ok(found) if found.len() == size => true,
            Ok(_) => {
                // A power cut can leave a copy short.
                let _ = std::fs::remove_file(shared);
                false
            }
            Err(_) => false,
        }
    }

    /// Adopts the copy of a file that an earlier run read, if it has not changed since.
    fn adopt_known(&self, path: &Path, stamp: &Stamp) -> Option<String> {
        if stamp.size < WORTH_NOTING {
            return None;
        }
        let digest = self.note_of(path, stamp).read_link().ok()?.to_str()?.to_owned();
        self.adopt(&digest, stamp.size).then_some(digest)
    }

    /// A link whose target is the digest of the file with this path and stamp.
    fn note_of(&self, path: &Path, stamp: &Stamp) -> PathBuf {
        let Stamp { size, inode, modified, changed, .. } = stamp;
        let stamp = format!("{size} {inode} {modified} {changed} ");
        self.quota.note(&text::digest([stamp.as_bytes(), path.as_os_str().as_bytes()].concat()))
    }

    /// Lets go of every copy but `needed`. They stay in the shared folder for the next run, until
    /// their room is wanted.
    pub(crate) fn release_all_but(&self, needed: &HashSet<&str>) {
        for entry in self.own.read_dir().into_iter().flatten().flatten() {
            if !entry.file_name().to_str().is_some_and(|digest| needed.contains(digest)) {
                let _ = std::fs::remove_file(entry.path());
            }
        }
    }

    /// Writes a copy to `target`, and fails if it is not what was stored.
    pub(crate) fn write_to(&self, digest: &str, target: &mut impl Write) -> io::Result<()> {
        let path = self.path(digest);
        if files::digest(File::open(&path)?)? != digest {
            return Err(io::Error::other("its copy is damaged"));
        }
        io::copy(&mut File::open(&path)?, target).map(drop)
    }
}

/// Frees the copies that no run needs.
pub(crate) fn remove_unneeded_copies(env: &Environment) {
    if let Ok(quota) = Quota::new(env) {
        quota.tidy();
    }
}

/// A file's bytes, or a link's target.
fn open_content(path: &Path, stamp: &Stamp) -> io::Result<Box<dyn Read>> {
    if stamp.is_link() {
        return Ok(Box::new(io::Cursor::new(path.read_link()?.into_os_string().into_vec())));
    }
    Ok(Box::new(files::open_regular(path)?))
}

/// The digest that a copy of the file would have.
pub(crate) fn digest_of(
    path: &Path,
    stamp: &Stamp,
    stop: &CancellationToken,
) -> io::Result<String> {
    check_not_stopped(stop)?;
    files::digest(open_content(path, stamp)?.take(MAX_COPY + 1))
}
