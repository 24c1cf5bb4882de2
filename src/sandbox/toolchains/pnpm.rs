//! pnpm notes in `node_modules` which store it used, and refuses to go on with another. The packages
//! do not depend on the store. So when a run ends, that note is made to name the user's own.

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
    pub(super) fn hand_back(&self, workspace: &Path) -> io::Result<()> {
        let note = workspace.join("node_modules/.modules.yaml");
        // This runs outside the sandbox, so it follows no link.
        if note.canonicalize()? != note {
            return Ok(());
        }
        let text =
            String::from_utf8(files::read_regular(&note, 64 * MIB)?).map_err(io::Error::other)?;
        let own = self.own.to_string_lossy();
        if text.contains(&*own) {
            files::replace(
                &note,
                text.replace(&*own, &self.users.to_string_lossy()).as_bytes(),
                0o644,
            )?;
        }
        Ok(())
    }
}
