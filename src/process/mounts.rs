//! Mounts that only this process and its children see. Linux only.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_bind_recursive, mount_change};
use rustix::process::{DumpableBehavior, getegid, geteuid, set_dumpable_behavior};
use rustix::thread::{UnshareFlags, unshare_unsafe};

pub(super) struct Namespace {
    /// It lies in a user namespace of its own, which has fewer rights over file systems.
    is_unprivileged: bool,
}

impl Namespace {
    /// This process must have one thread.
    pub(super) fn enter() -> io::Result<Self> {
        // SAFETY: file descriptors are not unshared.
        let is_unprivileged = unsafe { unshare_unsafe(UnshareFlags::NEWNS) }.is_err();
        let enter = || {
            if is_unprivileged {
                enter_user_namespace(UnshareFlags::NEWNS)?;
            }
            // Or the mounts would show outside too.
            let private = MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC;
            io::Result::Ok(mount_change("/", private)?)
        };
        enter().map_err(|error| {
            io::Error::other(format!("this system allows no mount namespace ({error})"))
        })?;
        Ok(Self { is_unprivileged })
    }

    /// Shows `folder` at the path of `covered` too.
    pub(super) fn bind(&self, folder: &Path, covered: &Path) -> io::Result<()> {
        mount_bind_recursive(folder, covered).map_err(|error| {
            io::Error::other(format!("nothing can be mounted on {} ({error})", covered.display()))
        })
    }

    /// Covers `folder` with a copy of itself. What is written goes to the new folder `layer`.
    pub(super) fn overlay(&self, folder: &Path, layer: &Path) -> io::Result<()> {
        std::fs::create_dir(layer)?;
        // A container's own file system is an overlay, and cannot hold the writes of another.
        let in_memory = |_| {
            mount("tmpfs", layer, "tmpfs", MountFlags::empty(), None)?;
            self.mount_overlay(folder, layer)
        };
        self.mount_overlay(folder, layer).or_else(in_memory).map_err(|error| {
            io::Error::other(format!("no overlay can be mounted on {} ({error})", folder.display()))
        })
    }

    fn mount_overlay(&self, folder: &Path, layer: &Path) -> io::Result<()> {
        let upper = layer.join("upper");
        let work = layer.join("work");
        std::fs::create_dir(&upper)?;
        std::fs::create_dir(&work)?;
        // The top of an overlay has the owner and the mode of its upper folder.
        let found = folder.metadata()?;
        let _ = std::os::unix::fs::chown(&upper, Some(found.uid()), Some(found.gid()));
        std::fs::set_permissions(&upper, found.permissions())?;

        // By descriptors, since a path could hold a comma or a colon.
        let opened = [File::open(folder)?, File::open(upper)?, File::open(work)?];
        let [lower, upper, work] =
            opened.each_ref().map(|file| format!("/proc/self/fd/{}", file.as_raw_fd()));
        let renames = if self.is_unprivileged { "userxattr" } else { "redirect_dir=on" };
        let options =
            format!("lowerdir={lower},upperdir={upper},workdir={work},{renames},volatile");
        let options = CString::new(options)?;
        Ok(mount("overlay", folder, "overlay", MountFlags::empty(), &*options)?)
    }
}

/// The user keeps their own ids in it. The `others` are made with it.
pub(super) fn enter_user_namespace(others: UnshareFlags) -> io::Result<()> {
    let user = geteuid().as_raw();
    let group = getegid().as_raw();
    // SAFETY: file descriptors are not unshared.
    unsafe { unshare_unsafe(UnshareFlags::NEWUSER | others) }?;
    // Until then, these files belong to root.
    set_dumpable_behavior(DumpableBehavior::Dumpable)?;
    std::fs::write("/proc/self/setgroups", "deny")?;
    std::fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    std::fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}
