//! pnpm notes in `node_modules` which store it used, and refuses to go on with another. The packages
//! do not depend on the store. So that note is made to name reckon's store for as long as a run
//! lasts, and the user's own afterwards.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::files::{self, MIB};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Stores {
    pub(super) own: PathBuf,
    pub(super) users: PathBuf,
}

impl Stores {
    pub(super) fn take_over(&self, workspace: &Path) -> io::Result<()> {
        rename_store(workspace, &self.users, &self.own)
    }

    pub(super) fn hand_back(&self, workspace: &Path) -> io::Result<()> {
        rename_store(workspace, &self.own, &self.users)
    }
}

fn rename_store(workspace: &Path, from: &Path, to: &Path) -> io::Result<()> {
    let note = workspace.join("node_modules/.modules.yaml");
    // This may run outside the sandbox, so it follows no link.
    if note.canonicalize()? != note {
        return Ok(());
    }
    let text =
        String::from_utf8(files::read_regular(&note, 64 * MIB)?).map_err(io::Error::other)?;
    let from = from.to_string_lossy();
    if text.contains(&*from) {
        files::replace(&note, text.replace(&*from, &to.to_string_lossy()).as_bytes(), 0o644)?;
    }
    Ok(())
}
