//! Puts other versions of files into a checkout of reckon's own for a while. The real ones lie
//! beside it meanwhile, with a list from which they are put back even after a kill.
//!
//! This is never done in a user's folder.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::files::{self, Stored};
use crate::process::{Replacement, Source, remove_tree, replace_files};

/// Puts the files back when it is dropped.
pub(crate) struct SetAside {
    checkout: PathBuf,
}

impl SetAside {
    pub(crate) fn replace(checkout: &Path, replacements: &[Replacement]) -> io::Result<Self> {
        put_back(checkout)?;
        let set_aside = Self { checkout: checkout.to_owned() };
        let folder = folder_beside(checkout);
        files::create_private_dir(&folder)?;
        let mut way_back = Vec::new();
        for (number, Replacement { path, .. }) in replacements.iter().enumerate() {
            let with = copy(&checkout.join(path), folder.join(number.to_string()))?;
            way_back.push(Replacement { path: path.clone(), with });
        }
        list_of(checkout).save(&way_back)?;
        replace_files(checkout, checkout, replacements)?;
        Ok(set_aside)
    }

    pub(crate) fn put_back(self) -> io::Result<()> {
        put_back(&self.checkout)
    }
}

impl Drop for SetAside {
    fn drop(&mut self) {
        let _ = put_back(&self.checkout);
    }
}

/// Does nothing unless files of `checkout` are set aside.
pub(crate) fn put_back(checkout: &Path) -> io::Result<()> {
    let list = list_of(checkout);
    if let Some(way_back) = list.load::<Vec<Replacement>>()? {
        replace_files(checkout, checkout, &way_back)?;
        list.remove()?;
    }
    forget(checkout);
    Ok(())
}

/// For a checkout that is being removed.
pub(crate) fn forget(checkout: &Path) {
    remove_tree(&folder_beside(checkout));
}

fn folder_beside(checkout: &Path) -> PathBuf {
    checkout.with_added_extension("set-aside")
}

fn list_of(checkout: &Path) -> Stored {
    Stored::at(folder_beside(checkout).join("list.json"))
}

/// `None` if there is nothing at `path`.
fn copy(path: &Path, to: PathBuf) -> io::Result<Option<Source>> {
    let found = match path.symlink_metadata() {
        Ok(found) => found,
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            return Ok(None);
        }
        Err(error) => return Err(error),
    };
    if found.is_symlink() {
        std::fs::write(&to, path.read_link()?.as_os_str().as_bytes())?;
    } else if !found.is_dir() {
        io::copy(&mut files::open_regular(path)?, &mut std::fs::File::create(&to)?)?;
    }
    Ok(Some(Source { file: to.into(), mode: found.mode(), modified: None }))
}
