//! Puts other versions of files into a folder. Never writes through a link.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Replacement {
    /// From the top of the folder.
    pub(crate) path: OsString,
    /// `None` removes the file, or the empty folder.
    pub(crate) with: Option<Source>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Source {
    /// Holds the content, or for a link its target.
    pub(crate) file: OsString,
    /// The type and the permissions.
    pub(crate) mode: u32,
    /// Without this, the file gets a time that makes every build cache take it for new.
    pub(crate) modified: Option<SystemTime>,
}

/// Can be repeated after it was cut short. No folder on the way to `kept` is removed.
pub(crate) fn replace_files(root: &Path, kept: &Path, all: &[Replacement]) -> io::Result<()> {
    let naming = |path: &OsStr, error: io::Error| {
        io::Error::new(error.kind(), format!("cannot replace {}: {error}", path.display()))
    };
    for Replacement { path, .. } in all.iter().filter(|one| one.with.is_none()) {
        remove(root, kept, Path::new(path)).map_err(|error| naming(path, error))?;
    }
    for Replacement { path, with } in all {
        let Some(source) = with else { continue };
        write(root, Path::new(path), source).map_err(|error| naming(path, error))?;
    }
    Ok(())
}

/// From the innermost, without `root` itself.
fn folders_above(root: &Path, path: &Path) -> Vec<PathBuf> {
    let above = path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
    above.map(|folder| root.join(folder)).collect()
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

/// Also removes the folders that this leaves empty, which a build might take for packages.
fn remove(root: &Path, kept: &Path, path: &Path) -> io::Result<()> {
    let folders = folders_above(root, path);
    if !folders.iter().all(|folder| is_folder(folder)) {
        return Ok(());
    }
    let path = root.join(path);
    if is_folder(&path) {
        let _ = std::fs::remove_dir(path);
    } else if path.symlink_metadata().is_ok() {
        std::fs::remove_file(path)?;
    }
    for folder in folders {
        if kept.starts_with(&folder) || std::fs::remove_dir(folder).is_err() {
            break;
        }
    }
    Ok(())
}

fn write(root: &Path, path: &Path, source: &Source) -> io::Result<()> {
    for folder in folders_above(root, path).iter().rev().filter(|folder| !is_folder(folder)) {
        let _ = std::fs::remove_file(folder);
        std::fs::create_dir(folder)?;
    }
    let path = root.join(path);
    let replaced = path.symlink_metadata().ok();
    let kind = FileType::from_raw_mode(source.mode as _);
    match &replaced {
        Some(found) if found.is_dir() && kind == FileType::Directory => return Ok(()),
        // Fails if it holds what no replacement has removed.
        Some(found) if found.is_dir() => std::fs::remove_dir(&path)?,
        Some(_) => std::fs::remove_file(&path)?,
        None => {}
    }
    if kind == FileType::Directory {
        return std::fs::create_dir(path);
    }
    if kind == FileType::Symlink {
        return std::os::unix::fs::symlink(OsStr::from_bytes(&std::fs::read(&source.file)?), path);
    }
    let mut file = File::create_new(path)?;
    io::copy(&mut File::open(&source.file)?, &mut file)?;
    file.set_permissions(Permissions::from_mode(source.mode & 0o777))?;
    let replaced_at = replaced.and_then(|found| found.modified().ok());
    file.set_modified(source.modified.unwrap_or_else(|| newer_than(replaced_at)))
}

/// Python's bytecode cache counts whole seconds, so the present moment may not be enough.
fn newer_than(replaced_at: Option<SystemTime>) -> SystemTime {
    let now = SystemTime::now();
    let second = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    match replaced_at {
        Some(then) if second(then) >= second(now) => {
            then.checked_add(Duration::from_secs(1)).unwrap_or(now)
        }
        _ => now,
    }
}
