//! Poetry keeps a project's virtual environment in its cache. Commands get a copy of it, so that they
//! find what the user has installed, and can install more.

use std::io;
use std::path::Path;
use std::time::Instant;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE;
use sha2::{Digest, Sha256};

use crate::files::{self, MIB};

/// In a copy, this says when the original was last installed to.
const STAMP: &str = ".copied-at";
const MAX_PARTS: usize = 200;

/// `from` and `to` hold the environments of all projects.
pub(super) fn copy_environments(
    from: &Path,
    to: &Path,
    workspace: &Path,
    deadline: Instant,
) -> io::Result<()> {
    let parts = workspace.read_dir()?.flatten().take(MAX_PARTS).map(|entry| entry.path());
    // An environment's name holds a digest of its project's path.
    let mark = |project: &Path| {
        let digest = BASE64_URL_SAFE.encode(Sha256::digest(project.as_os_str().as_encoded_bytes()));
        format!("-{}-py", &digest[..8])
    };
    let marks: Vec<_> = parts.chain([workspace.to_owned()]).map(|it| mark(&it)).collect();
    for name in from.read_dir()?.flatten().map(|entry| entry.file_name()) {
        if !marks.iter().any(|mark| name.to_string_lossy().contains(mark)) {
            continue;
        }
        let original = from.join(&name);
        let copy = to.join(&name);
        let versions = original.join("lib").read_dir()?.flatten();
        let changed = versions
            .filter_map(|it| it.path().join("site-packages").metadata().ok()?.modified().ok());
        let stamp = format!("{:?}", changed.max());
        if std::fs::read_to_string(copy.join(STAMP)).is_ok_and(|known| known == stamp) {
            continue;
        }
        std::fs::create_dir_all(to)?;
        let draft = tempfile::tempdir_in(to)?;
        copy_folder(&original, draft.path(), deadline)?;
        point_scripts(&draft.path().join("bin"), &original, &copy)?;
        std::fs::write(draft.path().join(STAMP), stamp)?;
        let _ = std::fs::remove_dir_all(&copy);
        std::fs::rename(draft.path(), copy)?;
    }
    Ok(())
}

fn copy_folder(from: &Path, to: &Path, deadline: Instant) -> io::Result<()> {
    for entry in ignore::WalkBuilder::new(from).standard_filters(false).build().skip(1) {
        let entry = entry.map_err(io::Error::other)?;
        let copy = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        if Instant::now() > deadline {
            return Err(io::ErrorKind::TimedOut.into());
        } else if entry.path_is_symlink() {
            std::os::unix::fs::symlink(entry.path().read_link()?, copy)?;
        } else if entry.path().is_dir() {
            std::fs::create_dir(copy)?;
        } else {
            std::fs::copy(entry.path(), copy)?;
        }
    }
    Ok(())
}

/// Scripts name their environment's Python by its whole path.
fn point_scripts(scripts: &Path, from: &Path, to: &Path) -> io::Result<()> {
    for script in
        scripts.read_dir()?.flatten().map(|entry| entry.path()).filter(|it| !it.is_symlink())
    {
        if let Ok(Ok(text)) = files::read_regular(&script, MIB).map(String::from_utf8) {
            std::fs::write(script, text.replace(&*from.to_string_lossy(), &to.to_string_lossy()))?;
        }
    }
    Ok(())
}
