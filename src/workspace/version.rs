//! One state of one path, and a change from one state to another.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use crate::git::BlobId;

/// Nanoseconds since 1970.
pub(crate) type Nanos = i64;

const SECOND: Nanos = 1_000_000_000;
/// File times lag behind the clock by up to this much.
pub(crate) const CLOCK_TICK: Nanos = 20_000_000;

pub(crate) fn nanos(time: SystemTime) -> Nanos {
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since.as_nanos().try_into().unwrap_or(Nanos::MAX)
}

/// What the file system says of a path. While that stays the same, so does the content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StampFields", into = "StampFields")]
pub(crate) struct Stamp {
    /// The type and the permissions.
    pub(crate) mode: u32,
    pub(crate) size: u64,
    /// 0 in a version of the first format, which kept no stamps.
    pub(crate) inode: u64,
    pub(crate) modified: Nanos,
    /// The ctime, which no program can set.
    pub(crate) changed: Nanos,
}

/// A snapshot has one for each file, so they are stored without names.
type StampFields = (u32, u64, u64, Nanos, Nanos);

impl From<StampFields> for Stamp {
    fn from((mode, size, inode, modified, changed): StampFields) -> Self {
        Self { mode, size, inode, modified, changed }
    }
}

impl From<Stamp> for StampFields {
    fn from(stamp: Stamp) -> Self {
        (stamp.mode, stamp.size, stamp.inode, stamp.modified, stamp.changed)
    }
}

impl Stamp {
    pub(crate) fn of(found: &Metadata) -> Self {
        Self {
            mode: found.mode(),
            size: found.len(),
            inode: found.ino(),
            modified: Self::time(found.mtime(), found.mtime_nsec()),
            changed: Self::time(found.ctime(), found.ctime_nsec()),
        }
    }

    pub(crate) fn time(seconds: i64, nanoseconds: i64) -> Nanos {
        seconds.saturating_mul(SECOND).saturating_add(nanoseconds)
    }

    fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode as _)
    }

    pub(crate) fn is_folder(&self) -> bool {
        self.kind() == FileType::Directory
    }

    pub(crate) fn is_link(&self) -> bool {
        self.kind() == FileType::Symlink
    }

    pub(crate) fn is_file(&self) -> bool {
        self.kind() == FileType::RegularFile
    }

    pub(crate) fn permissions(&self) -> u32 {
        self.mode & 0o7777
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.inode != 0
    }

    /// Whether the file could change again after `time` and still have this stamp.
    pub(crate) fn is_too_fresh_at(&self, time: Nanos) -> bool {
        // Some file systems count whole seconds, or two.
        let tick = if self.changed % SECOND == 0 { 2 * SECOND } else { CLOCK_TICK };
        self.changed > time - tick
    }
}

/// Where the bytes of a file, or the target of a link, can be had.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Content {
    /// In the run's own copies, under this SHA-256.
    Copy(String),
    /// In the workspace's repository.
    Git(BlobId),
    /// Nowhere. A folder has no content either.
    Unknown,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Version {
    pub(crate) stamp: Stamp,
    pub(crate) content: Content,
}

impl Version {
    pub(crate) fn of(stamp: Stamp) -> Self {
        Self { stamp, content: Content::Unknown }
    }

    pub(crate) fn digest(&self) -> Option<&str> {
        match &self.content {
            Content::Copy(digest) => Some(digest),
            Content::Git(_) | Content::Unknown => None,
        }
    }

    /// The id of content that is only borrowed.
    pub(crate) fn blob(&self) -> Option<&str> {
        match &self.content {
            Content::Git(blob) => Some(blob.as_ref()),
            Content::Copy(_) | Content::Unknown => None,
        }
    }

    pub(crate) fn can_be_restored(&self) -> bool {
        self.stamp.is_folder() || self.content != Content::Unknown
    }

    /// Whether the two are known to be the same. `None` is a path at which nothing stands.
    pub(crate) fn same(one: Option<&Self>, other: Option<&Self>) -> bool {
        let (Some(one), Some(other)) = (one, other) else {
            return one.is_none() && other.is_none();
        };
        let (a, b) = (&one.stamp, &other.stamp);
        let is_whole = a.is_whole() && b.is_whole();
        let compared_bits = if is_whole { u32::MAX } else { !0o7000 };
        let same_mode = a.mode & compared_bits == b.mode & compared_bits;
        match (&one.content, &other.content) {
            _ if a.is_folder() || b.is_folder() => same_mode,
            (Content::Copy(_), Content::Copy(_)) | (Content::Git(_), Content::Git(_)) => {
                same_mode && one.content == other.content
            }
            _ if is_whole => a == b,
            // Of a file with no copy, the first format kept only these two.
            _ => a.size == b.size && a.modified == b.modified,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Change {
    /// `None` where nothing stood at the path.
    pub(crate) before: Option<Version>,
    pub(crate) after: Option<Version>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) doubt: Option<Doubt>,
    pub(crate) listing: Listing,
}

impl Change {
    pub(crate) fn changes_nothing(&self) -> bool {
        Version::same(self.before.as_ref(), self.after.as_ref())
    }

    /// Whether a file or a link is on either side.
    pub(crate) fn is_of_a_file(&self) -> bool {
        self.before.iter().chain(&self.after).any(|version| !version.stamp.is_folder())
    }

    /// This change and then `later`, as one.
    pub(crate) fn followed_by(self, later: Self) -> Self {
        let is_seamless = Version::same(self.after.as_ref(), later.before.as_ref());
        let between = if is_seamless { None } else { Some(Doubt::EditedBetween) };
        Self { before: self.before, doubt: self.doubt.or(later.doubt).or(between), ..later }
    }
}

/// Why a change may not be the run's alone. Undo then spares it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Doubt {
    EditedBetween,
    AfterKill,
    OtherRun,
    MovedIn,
    Unreadable,
}

impl Doubt {
    pub(crate) fn reason(self) -> &'static str {
        match self {
            Self::EditedBetween => "it was also edited while the run was stopped",
            Self::AfterKill => "it may have changed after the run was stopped",
            Self::OtherRun => "another run was at work here, and may have changed it",
            Self::MovedIn => "it is older than the run, and may be the only copy of something",
            Self::Unreadable => "the run left it unreadable, so it may have been edited since",
        }
    }
}

/// How a change appears in `files_changed` and in the diff.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Listing {
    ByName,
    /// In neither, since git ignored the file before the run.
    Ignored,
    /// Only this folder is named, and the diff leaves it out.
    Within(String),
}
