//! Makes a copy work at a path of its own, where it cannot be mounted at the original's: links,
//! editable installs and installed scripts are pointed at it.

use std::io;
use std::path::Path;

use crate::files::{self, MIB};
use crate::sandbox::StandIn;
use crate::workspace::off_thread::{check_not_stopped, off_thread};

/// What cannot be changed goes on naming the original.
pub(crate) async fn relocate(stand_in: &StandIn) -> io::Result<()> {
    let stand_in = stand_in.clone();
    off_thread(move |stop| {
        let mut folders = vec![stand_in.copy.clone()];
        while let Some(folder) = folders.pop() {
            check_not_stopped(stop)?;
            let has_scripts = holds_installed_scripts(&folder);
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                let path = entry.path();
                let kind = entry.file_type()?;
                if kind.is_symlink() {
                    let _ = redirect(&path, &stand_in);
                } else if !kind.is_dir() {
                    if has_scripts || is_editable_install(&entry.file_name().to_string_lossy()) {
                        let _ = rewrite(&path, &stand_in);
                    }
                } else if is_own_bytecode(&path) {
                    let _ = std::fs::remove_dir_all(path);
                } else if entry.file_name() != ".git" {
                    folders.push(path);
                }
            }
        }
        Ok(())
    })
    .await
}

fn holds_installed_scripts(folder: &Path) -> bool {
    let is_in_environment =
        || ["pyvenv.cfg", "conda-meta"].iter().any(|mark| folder.with_file_name(mark).exists());
    folder.ends_with("node_modules/.bin") || (folder.ends_with("bin") && is_in_environment())
}

fn is_editable_install(name: &str) -> bool {
    [".pth", ".egg-link"].iter().any(|ending| name.ends_with(ending))
        || ["__editable__", "_editable_impl_"].iter().any(|start| name.starts_with(start))
}

/// pytest's bytecode holds the path of its source, and reports failures from there.
fn is_own_bytecode(folder: &Path) -> bool {
    folder.ends_with("__pycache__") && !folder.iter().any(|name| name == "site-packages")
}

fn redirect(link: &Path, stand_in: &StandIn) -> io::Result<()> {
    let target = link.read_link()?;
    let Ok(in_workspace) = link.strip_prefix(&stand_in.copy) else { return Ok(()) };
    let as_it_was = stand_in.original.join(in_workspace).with_file_name(&target);
    let reached = files::resolve_with(&as_it_was, &|_| None)?;
    // Such a link leads to the copy's own file already.
    if target.is_relative() && reached.starts_with(&stand_in.original) {
        return Ok(());
    }
    let moved = stand_in.in_copy(&reached);
    if moved != target {
        std::fs::remove_file(link)?;
        std::os::unix::fs::symlink(moved, link)?;
    }
    Ok(())
}

fn rewrite(file: &Path, stand_in: &StandIn) -> io::Result<()> {
    let Ok(text) = String::from_utf8(files::read_regular(file, MIB)?) else { return Ok(()) };
    let rewritten = stand_in.rewrite(&text);
    if rewritten != text {
        std::fs::write(file, rewritten)?;
    }
    Ok(())
}
