//! Looks at the entries of one folder. By the folder's handle, that takes half as long as by paths.

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use super::Found;

pub(super) struct OpenFolder<'a> {
    pub(super) path: &'a Path,
    #[cfg(target_os = "linux")]
    handle: std::os::fd::OwnedFd,
}

impl<'a> OpenFolder<'a> {
    pub(super) fn at(path: &'a Path) -> io::Result<Self> {
        Ok(Self {
            path,
            #[cfg(target_os = "linux")]
            handle: {
                use rustix::fs::{Mode, OFlags};
                rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?
            },
        })
    }

    /// As `Found::of`. Follows no link.
    pub(super) fn look_at(&self, name: &OsStr) -> io::Result<Option<Found>> {
        #[cfg(target_os = "linux")]
        if let Ok(found) = self.look_by_handle(name) {
            return Ok(found.unless_special());
        }
        Ok(Found::of(&self.path.join(name).symlink_metadata()?))
    }

    #[cfg(target_os = "linux")]
    fn look_by_handle(&self, name: &OsStr) -> io::Result<Found> {
        use rustix::fs::{AtFlags, StatxFlags, StatxTimestamp};

        use crate::workspace::version::Stamp;

        let wanted = StatxFlags::BASIC_STATS | StatxFlags::BTIME;
        let stat = rustix::fs::statx(&self.handle, name, AtFlags::SYMLINK_NOFOLLOW, wanted)?;
        let time = |time: StatxTimestamp| Stamp::time(time.tv_sec, time.tv_nsec.into());
        let stamp = Stamp {
            mode: stat.stx_mode.into(),
            size: stat.stx_size,
            inode: stat.stx_ino,
            modified: time(stat.stx_mtime),
            changed: time(stat.stx_ctime),
        };
        let knows_birth = stat.stx_mask & StatxFlags::BTIME.bits() != 0;
        Ok(Found {
            stamp,
            born: Some(time(stat.stx_btime)).filter(|born| knows_birth && *born > 0),
        })
    }
}
