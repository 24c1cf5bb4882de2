//! Replaces, moves or removes a file in one step. New content keeps its mode, owner and links.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags};

use super::access::{open_unlinked, version_of};

/// `path` has its links resolved. Returns the new content's version.
pub(crate) fn replace_file(path: &Path, content: &[u8]) -> io::Result<Option<String>> {
    match path.symlink_metadata() {
        Err(_) => swap_in(path, content, None)?,
        // A rename would get round the missing permission.
        Ok(old) if old.permissions().readonly() => {
            return Err(io::Error::other("the file is read-only"));
        }
        // A rename would part it from its other names.
        Ok(old) if old.nlink() > 1 => overwrite(path, content)?,
        Ok(old) => match swap_in(path, content, Some(&old)) {
            // The owner cannot be kept, the folder is not ours, or the file is mounted by itself.
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::PermissionDenied | io::ErrorKind::ResourceBusy
                ) =>
            {
                overwrite(path, content)?;
            }
            swapped => swapped?,
        },
    }
    Ok(open_unlinked(path, OFlags::RDONLY).ok().and_then(|mut file| version_of(&mut file)))
}

pub(crate) fn remove_file(path: &Path) -> io::Result<()> {
    let (folder, name) = place_of(path)?;
    Ok(rustix::fs::unlinkat(folder, name, AtFlags::empty())?)
}

pub(crate) fn rename_file(from: &Path, to: &Path) -> io::Result<()> {
    let ((old_folder, old_name), (new_folder, new_name)) = (place_of(from)?, place_of(to)?);
    Ok(rustix::fs::renameat(old_folder, old_name, new_folder, new_name)?)
}

/// The folder of `path`, made if need be and opened, and its name in there.
fn place_of(path: &Path) -> io::Result<(File, &OsStr)> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
    std::fs::create_dir_all(folder)?;
    Ok((open_unlinked(folder, OFlags::RDONLY | OFlags::DIRECTORY)?, name))
}

fn swap_in(path: &Path, content: &[u8], old: Option<&Metadata>) -> io::Result<()> {
    let (folder, name) = place_of(path)?;
    let draft = format!(".reckon-{:08x}.tmp", fastrand::u32(..));
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mode = Mode::from_raw_mode(if old.is_some() { 0o600 } else { 0o666 });
    let mut file = File::from(rustix::fs::openat(&folder, &draft, flags, mode)?);
    let mut fill_and_rename = || {
        file.write_all(content)?;
        if let Some(old) = old {
            let new = file.metadata()?;
            if (new.uid(), new.gid()) != (old.uid(), old.gid()) {
                fchown(&file, Some(old.uid()), Some(old.gid()))?;
            }
            copy_attributes(path, &file);
            file.set_permissions(old.permissions())?;
        }
        Ok(rustix::fs::renameat(&folder, &draft, &folder, name)?)
    };
    fill_and_rename().inspect_err(|_| {
        let _ = rustix::fs::unlinkat(&folder, &draft, AtFlags::empty());
    })
}

/// Extended attributes hold access lists, among other things.
fn copy_attributes(from: &Path, to: &File) {
    let (mut names, mut value) = ([0; 4096], [0; 4096]);
    let length = rustix::fs::llistxattr(from, &mut names[..]).unwrap_or(0);
    for name in names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        if let Ok(length) = rustix::fs::lgetxattr(from, name, &mut value[..]) {
            let _ =
                rustix::fs::fsetxattr(to, name, &value[..length], rustix::fs::XattrFlags::empty());
        }
    }
}

fn overwrite(path: &Path, content: &[u8]) -> io::Result<()> {
    use std::os::unix::fs::FileExt;
    let file = open_unlinked(path, OFlags::WRONLY)?;
    let old_length = file.metadata()?.len();
    // What makes the file longer goes first, so that a full disk leaves the old content whole.
    let (over, beyond) = content.split_at(content.len().min(old_length as usize));
    file.write_all_at(beyond, old_length).inspect_err(|_| drop(file.set_len(old_length)))?;
    file.write_all_at(over, 0)?;
    file.set_len(content.len() as u64)
}
