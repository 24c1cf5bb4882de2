//! Makes the copy in which each try works, and knows at which path its processes find it.

use std::io;
use std::path::PathBuf;

use itertools::Itertools;

use super::folders::Folders;
use crate::event::{Failure, FailureKind};
use crate::process::{Setup, Supervisor};
use crate::sandbox::StandIn;
use crate::workspace::private_copy;
use crate::{files, text};

pub(super) struct Placement {
    pub(super) folders: Folders,
    /// Why a copy cannot be mounted at the workspace's path, once that is known.
    why_not_mounted: Option<String>,
}

impl Placement {
    pub(super) fn new(folders: Folders) -> Self {
        Self { folders, why_not_mounted: None }
    }

    /// Copies the starting state. Returns a warning if some of it could not be read.
    pub(super) async fn begin(&mut self) -> Result<Option<String>, Failure> {
        let original = &self.folders.original;
        let start = self.folders.start();
        let unreadable = private_copy::copy(original, &start).await.map_err(cannot_copy)?;
        let stand_in = StandIn { original: original.clone(), copy: start, is_mounted: true };
        let probe = Supervisor::probe(Setup { stand_in: Some(stand_in), ..Setup::default() });
        self.why_not_mounted = probe.await.err().map(|error| error.to_string());
        if unreadable.is_empty() {
            return Ok(None);
        }
        let list = unreadable.iter().map(|path| path.display()).join(", ");
        Ok(Some(format!("the tries lack what could not be read: {}", text::abridge(&list, 500))))
    }

    /// `changed_before` holds the files that earlier tries changed, which a build cache outside the
    /// workspace may remember. The last try takes the copy of the starting state itself.
    pub(super) async fn copy_for(
        &self,
        number: usize,
        is_last: bool,
        changed_before: Vec<PathBuf>,
    ) -> Result<StandIn, Failure> {
        let folders = &self.folders;
        let stand_in = StandIn {
            original: folders.original.clone(),
            copy: folders.copy_of(number),
            is_mounted: self.is_mounted(),
        };
        let copy = &stand_in.copy;
        if is_last {
            files::create_private_dir(copy.parent().unwrap_or(copy)).map_err(cannot_copy)?;
            std::fs::rename(folders.start(), copy).map_err(cannot_copy)?;
        } else {
            private_copy::copy(&folders.start(), copy).await.map_err(cannot_copy)?;
        }
        if !stand_in.is_mounted {
            private_copy::relocate(&stand_in).await.map_err(cannot_copy)?;
        }
        for path in changed_before {
            let file = copy.join(path);
            if files::resolve(&file).is_ok_and(|real| real.starts_with(copy)) {
                private_copy::freshen(&file);
            }
        }
        Ok(stand_in)
    }

    pub(super) fn is_mounted(&self) -> bool {
        self.why_not_mounted.is_none()
    }

    /// What cannot be known of tries that worked at another path.
    pub(super) fn reason(&self, is_confined: bool) -> Option<String> {
        let why = self.why_not_mounted.as_ref()?;
        let consequence = if is_confined {
            "Your folder was closed to them, so a check that needs its path could not pass there."
        } else {
            "No sandbox closed your folder to them, so it is not known whether a check used its \
             files in place of a try's."
        };
        Some(format!("The tries worked at another path, as {why}. {consequence}"))
    }
}

fn cannot_copy(error: io::Error) -> Failure {
    let advice = match error.kind() {
        io::ErrorKind::StorageFull => "; free some space, or set RECKON_HOME to a larger disk",
        _ => "",
    };
    Failure::new(FailureKind::Io, format!("cannot copy the workspace for a try: {error}{advice}"))
}
