//! A copy that takes the place of the user's folder for one run, and how paths lead from one to
//! the other. Makes no copy, and mounts nothing.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::files;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StandIn {
    pub(crate) original: PathBuf,
    pub(crate) copy: PathBuf,
    /// The run's processes find the copy at the original's path. reckon itself never does.
    pub(crate) is_mounted: bool,
}

impl StandIn {
    /// Where reckon finds what `path` names.
    pub(crate) fn in_copy(&self, path: &Path) -> PathBuf {
        moved(path, &self.original, &self.copy)
    }

    /// Where the run's processes find what `path` names.
    pub(crate) fn as_seen(&self, path: &Path) -> PathBuf {
        if self.is_mounted { moved(path, &self.copy, &self.original) } else { self.in_copy(path) }
    }

    /// Like `files::resolve`, but no path and no link leads into the original.
    pub(crate) fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        let target_of = |path: &Path| self.in_copy(path).read_link().ok();
        Ok(self.in_copy(&files::resolve_with(path, &target_of)?))
    }

    /// `text` with the copy's path wherever a path starts with the original's.
    pub(crate) fn rewrite(&self, text: &str) -> String {
        let original = self.original.to_string_lossy();
        let is_in_a_name = |c: char| c.is_alphanumeric() || "._-~".contains(c);
        let mut rewritten = String::new();
        let mut done = 0;
        for (start, _) in text.match_indices(&*original) {
            let end = start + original.len();
            if !text[..start].ends_with(is_in_a_name) && !text[end..].starts_with(is_in_a_name) {
                rewritten += &text[done..start];
                rewritten += &self.copy.to_string_lossy();
                done = end;
            }
        }
        rewritten + &text[done..]
    }
}

fn moved(path: &Path, from: &Path, to: &Path) -> PathBuf {
    match path.strip_prefix(from) {
        Ok(rest) if rest.as_os_str().is_empty() => to.to_owned(),
        Ok(rest) => to.join(rest),
        Err(_) => path.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_are_rewritten() {
        let stand_in =
            StandIn { original: "/app".into(), copy: "/c/app".into(), is_mounted: false };
        for (text, expected) in [
            ("/app", "/c/app"),
            ("/app/bin:/usr/bin:/app", "/c/app/bin:/usr/bin:/c/app"),
            ("#!/app/.venv/bin/python\n", "#!/c/app/.venv/bin/python\n"),
            ("{'a': '/app/a'} file:///app", "{'a': '/c/app/a'} file:///c/app"),
            (
                "/apple /app.old /srv/app ./app ~/app host:80/app",
                "/apple /app.old /srv/app ./app ~/app host:80/app",
            ),
        ] {
            assert_eq!(stand_in.rewrite(text), expected);
        }
    }
}
