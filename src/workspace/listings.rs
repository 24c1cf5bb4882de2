//! The names in each folder, read once for all who walk the workspace. A folder is read again only
//! when its stamp has changed.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::RwLock;

use super::version::{Stamp, nanos};

/// In one folder, and in all that are remembered.
const MAX_NAMES: usize = 2_000_000;

pub(crate) struct Entry {
    pub(crate) name: OsString,
    /// A link to a folder is none.
    pub(crate) is_folder: bool,
}

/// Sorted by name.
pub(crate) type Listing = Arc<[Entry]>;

/// Its clones share what is remembered.
#[derive(Clone, Default)]
pub(crate) struct Listings(Arc<RwLock<Remembered>>);

#[derive(Default)]
struct Remembered {
    by_folder: HashMap<OsString, (Stamp, Listing)>,
    names: usize,
}

impl Listings {
    /// What `folder` held when it last had this stamp.
    pub(crate) fn recall(&self, folder: &Path, stamp: &Stamp) -> Option<Listing> {
        let remembered = self.0.read();
        let (then, listing) = remembered.by_folder.get(folder.as_os_str())?;
        (then == stamp).then(|| Arc::clone(listing))
    }

    /// `stamp` is the folder's, taken before this call. Too many names are `FileTooLarge`.
    pub(crate) fn read(&self, folder: &Path, stamp: Option<Stamp>) -> io::Result<Listing> {
        let began = nanos(SystemTime::now());
        let mut entries = Vec::new();
        for entry in folder.read_dir()? {
            let entry = entry?;
            if entries.len() == MAX_NAMES {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            entries.push(Entry { name: entry.file_name(), is_folder });
        }
        entries.sort_unstable_by(|one, other| one.name.cmp(&other.name));
        let listing = Listing::from(entries);
        if let Some(stamp) = stamp.filter(|stamp| !stamp.is_too_fresh_at(began)) {
            self.remember(folder, stamp, &listing);
        }
        Ok(listing)
    }

    /// Leaves nothing remembered here.
    pub(crate) fn take(&self) -> Self {
        Self(Arc::new(RwLock::new(std::mem::take(&mut self.0.write()))))
    }

    fn remember(&self, folder: &Path, stamp: Stamp, listing: &Listing) {
        let mut remembered = self.0.write();
        if remembered.names + listing.len() > MAX_NAMES {
            return;
        }
        remembered.names += listing.len();
        let replaced = remembered.by_folder.insert(folder.into(), (stamp, Arc::clone(listing)));
        remembered.names -= replaced.map_or(0, |(_, listing)| listing.len());
    }
}
