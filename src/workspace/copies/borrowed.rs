//! Committed content is not copied before a run. It is borrowed from the workspace's repository,
//! through a bare one in the run's folder, and copied at the end only if its file has changed.
//!
//! Hard links to the repository's packs keep that content alive meanwhile, even if the run removes
//! `.git`. They need the two folders to be on one file system.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Copies, MAX_COPY};
use crate::environment::Environment;
use crate::files;
use crate::git::{BlobId, Git};
use crate::process::remove_tree;
use crate::workspace::off_thread::off_thread;
use crate::workspace::version::{Content, Version};

/// Each costs a link at the start of a run. Git packs its objects when it has about 6,700.
const MAX_LOOSE_OBJECTS: usize = 10_000;

#[derive(Clone)]
pub(crate) struct Borrowed {
    folder: PathBuf,
    env: Environment,
}

impl Borrowed {
    pub(crate) fn at(folder: PathBuf, env: &Environment) -> Self {
        Self { folder, env: env.clone() }
    }

    pub(crate) fn git(&self) -> Git {
        Git::with_store(&self.folder, &self.folder, &self.env)
    }

    /// Makes an empty repository.
    pub(crate) fn create(&self) -> io::Result<()> {
        if self.folder.join("HEAD").exists() {
            return Ok(());
        }
        files::create_private_dir(&self.folder.join("objects/pack"))?;
        files::create_private_dir(&self.folder.join("refs"))?;
        files::write_private(&self.folder.join("HEAD"), b"ref: refs/heads/none\n")
    }

    /// Borrows from each of these folders of objects. Of loose objects, it keeps alive only those that
    /// `paths` need.
    pub(crate) fn borrow(
        &self,
        lenders: &[PathBuf],
        paths: &BTreeMap<String, Version>,
    ) -> io::Result<()> {
        self.create()?;
        let own = self.folder.join("objects");
        let alternates = own.join("info/alternates");
        let mut lines = std::fs::read(&alternates).unwrap_or_default();
        for lender in lenders {
            lines.extend([b"\n", lender.as_os_str().as_bytes()].concat());
        }
        files::write_private(&alternates, &lines)?;
        let needed =
            LazyCell::new(|| HashSet::<_>::from_iter(paths.values().filter_map(Version::blob)));
        for lender in lenders {
            // Where links cannot be made, the content is only borrowed.
            let _ = link_objects(lender, &own, |blob| needed.contains(blob));
        }
        Ok(())
    }

    pub(crate) fn remove(&self) {
        remove_tree(&self.folder);
    }

    /// Gives a copy to each of `versions` that is borrowed, as far as git has it and there is room.
    pub(crate) async fn copy_all(
        &self,
        versions: Vec<&mut Version>,
        copies: &Copies,
    ) -> io::Result<()> {
        let mut by_blob: HashMap<BlobId, Vec<&mut Version>> = HashMap::new();
        for version in versions {
            if let Content::Git(blob) = &version.content {
                by_blob.entry(blob.clone()).or_default().push(version);
            }
        }
        if by_blob.is_empty() {
            return Ok(());
        }
        self.create()?;
        let blobs: Vec<_> = by_blob.keys().collect();
        let sizes = self.git().blob_sizes(&blobs).await?;
        let mut wanted = Vec::new();
        for (blob, size) in blobs.into_iter().zip(sizes) {
            wanted.extend(size.filter(|size| *size <= MAX_COPY).map(|size| (size, blob.clone())));
        }
        wanted.sort_by_key(|(size, _)| *size);

        let mut rest = wanted.as_slice();
        while !rest.is_empty() {
            let batch;
            (batch, rest) = rest.split_at(count_that_fits(rest));
            let blobs: Vec<_> = batch.iter().map(|(_, blob)| blob).collect();
            let digests = keep_all(self.git().read_blobs(&blobs).await?, copies).await?;
            for ((size, blob), digest) in batch.iter().zip(digests) {
                for version in by_blob.remove(blob).unwrap_or_default() {
                    // Git converted this file by a rule that has since been taken away.
                    let is_other = version.stamp.is_whole() && version.stamp.size != *size;
                    version.content =
                        if is_other { Content::Unknown } else { Content::Copy(digest.clone()) };
                }
            }
        }
        Ok(())
    }
}

/// How many of these blobs to hold in memory at once.
fn count_that_fits(blobs: &[(u64, BlobId)]) -> usize {
    let mut total = 0;
    let fits = |(size, _): &&(u64, BlobId)| {
        total += size;
        total <= MAX_COPY / 4
    };
    blobs.iter().take_while(fits).count().max(1)
}

/// The digests of as many of `contents` as there is room for.
async fn keep_all(contents: Vec<Vec<u8>>, copies: &Copies) -> io::Result<Vec<String>> {
    let copies = copies.clone();
    off_thread(move |stop| {
        let mut room = copies.reserve_for(contents.iter().map(|content| content.len() as u64))?;
        let mut digests = Vec::new();
        for content in &contents {
            if stop.is_cancelled() || !room.fits(content.len() as u64) {
                break;
            }
            digests.push(copies.keep(content.as_slice(), &mut room, &|| stop.is_cancelled())?);
        }
        Ok(digests)
    })
    .await
}

fn link_objects(lender: &Path, own: &Path, is_needed: impl Fn(&str) -> bool) -> io::Result<()> {
    let link = |from: PathBuf, to: PathBuf| match std::fs::hard_link(from, to) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => Err(error),
        _ => Ok(()),
    };
    for pack in lender.join("pack").read_dir().into_iter().flatten().flatten() {
        if pack.path().extension().is_some_and(|ending| ending == "pack" || ending == "idx") {
            link(pack.path(), own.join("pack").join(pack.file_name()))?;
        }
    }
    let mut linked = 0;
    for folder in lender.read_dir()?.flatten().filter(|folder| folder.file_name().len() == 2) {
        let prefix = folder.file_name();
        for object in folder.path().read_dir()?.flatten() {
            let name = [prefix.to_string_lossy(), object.file_name().to_string_lossy()].concat();
            if is_needed(&name) {
                let _ = std::fs::create_dir(own.join(&prefix));
                link(object.path(), own.join(&prefix).join(object.file_name()))?;
                linked += 1;
            }
        }
        if linked >= MAX_LOOSE_OBJECTS {
            break;
        }
    }
    Ok(())
}
