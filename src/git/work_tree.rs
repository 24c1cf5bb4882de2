//! What a work tree's repository says of its files. None of these commands runs a
//! filter, or enters a submodule.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::command::{Git, fields};
use super::error::GitError;
use super::ids::{BlobId, TreeId};
use super::index::IndexEntry;
use super::path::{key_of, nul_separated};
use crate::environment::Environment;

/// Attributes under which a file can differ from its blob, though both have the same size.
pub(crate) const CONVERTING_ATTRIBUTES: [&str; 2] = ["filter", "working-tree-encoding"];

pub(crate) struct WorkTree {
    git: Git,
    folder: PathBuf,
    env: Environment,
}

/// The config that decides which files git sees, and whether it converts them.
pub(crate) struct FileSettings {
    pub(crate) excludes_file: Option<PathBuf>,
    pub(crate) attributes_file: Option<PathBuf>,
    pub(crate) ignores_case: bool,
    pub(crate) converts_line_ends: bool,
}

pub(crate) struct Layout {
    pub(crate) uses_sha1: bool,
    pub(crate) objects: PathBuf,
    pub(crate) index: PathBuf,
    pub(crate) attributes: PathBuf,
}

/// An entry of the index, with what git noted of its file.
pub(crate) struct TrackedFile {
    pub(crate) key: String,
    pub(crate) blob: BlobId,
    /// The file's ctime in nanoseconds. `None` in a conflict, or if git passes over its changes.
    pub(crate) changed: Option<i64>,
    /// Git keeps only the low 32 bits.
    pub(crate) size: u32,
}

impl WorkTree {
    pub(crate) fn at(folder: &Path, env: &Environment) -> Self {
        // Without this, git would take a repository above for a broken or missing one.
        let git = Git::at(folder, env).with([("GIT_DIR", folder.join(".git"))]);
        Self { git, folder: folder.to_owned(), env: env.clone() }
    }

    /// Git's defaults stand in for a config that cannot be read.
    pub(crate) async fn settings(&self) -> FileSettings {
        let default = |name| Some(self.env.folder("XDG_CONFIG_HOME", ".config")?.join(name));
        let mut settings = FileSettings {
            excludes_file: default("git/ignore"),
            attributes_file: default("git/attributes"),
            ignores_case: false,
            converts_line_ends: false,
        };
        let listing = self.git.run(&["config", "-z", "--get-regexp", r"^core\."]).await;
        for entry in fields(&listing.unwrap_or_default()).map(String::from_utf8_lossy) {
            let (key, value) = entry.split_once('\n').unwrap_or((&entry, "true"));
            let path = || Some(self.env.locate(&self.folder, Path::new(value)));
            let is_on = !["false", "no", "off", "0", ""].contains(&value.to_lowercase().as_str());
            match key {
                "core.excludesfile" => settings.excludes_file = path(),
                "core.attributesfile" => settings.attributes_file = path(),
                "core.ignorecase" => settings.ignores_case = is_on,
                "core.autocrlf" => settings.converts_line_ends = is_on,
                _ => {}
            }
        }
        settings
    }

    pub(crate) async fn layout(&self) -> Result<Layout, GitError> {
        let mut args = vec!["rev-parse", "--show-object-format"];
        for name in ["objects", "index", "info/attributes"] {
            args.extend(["--git-path", name]);
        }
        let output = self.git.run(&args).await?;
        let mut lines = output.split(|byte| *byte == b'\n');
        let uses_sha1 = lines.next() == Some(b"sha1");
        let mut path = || self.folder.join(OsStr::from_bytes(lines.next().unwrap_or_default()));
        Ok(Layout { uses_sha1, objects: path(), index: path(), attributes: path() })
    }

    /// Before the first commit, this is the empty tree.
    pub(crate) async fn head_tree(&self) -> Result<TreeId, GitError> {
        match self.git.ask(&["rev-parse", "--verify", "--quiet", "HEAD^{tree}"]).await? {
            Some(tree) => Ok(TreeId::new(tree)),
            None => self.empty_tree().await,
        }
    }

    pub(crate) async fn empty_tree(&self) -> Result<TreeId, GitError> {
        self.git.line(&["hash-object", "-t", "tree", "--stdin"]).await.map(TreeId::new)
    }

    /// The index without its submodules.
    pub(crate) async fn tracked_files(&self) -> Result<Vec<TrackedFile>, GitError> {
        let listing = self.git.run(&["ls-files", "--stage", "-v", "--debug", "-z"]).await?;
        Ok(parse_tracked_files(&listing))
    }

    /// The files that git tracks although it would ignore them.
    pub(crate) async fn tracked_but_ignored(&self) -> Result<Vec<String>, GitError> {
        let args = ["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"];
        Ok(fields(&self.git.run(&args).await?).map(key_of).collect())
    }

    /// Those of `keys` to which one of [`CONVERTING_ATTRIBUTES`] applies.
    pub(crate) async fn converted(&self, keys: &[&String]) -> Result<BTreeSet<String>, GitError> {
        let paths = nul_separated(keys.iter().copied());
        let output = self.git.feed(&["check-attr", "--all", "-z", "--stdin"], &paths).await?;
        let pieces: Vec<_> = output.split(|byte| *byte == 0).collect();
        let mut converted = BTreeSet::new();
        for about in pieces.chunks_exact(3) {
            if CONVERTING_ATTRIBUTES.iter().any(|name| name.as_bytes() == about[1]) {
                converted.insert(key_of(about[0]));
            }
        }
        Ok(converted)
    }

    pub(crate) fn git(&self) -> &Git {
        &self.git
    }
}

/// What git noted of a file follows its path, on indented lines, and so begins the next field.
fn parse_tracked_files(listing: &[u8]) -> Vec<TrackedFile> {
    let mut files: Vec<TrackedFile> = Vec::new();
    // Whether the notes that come next are to be believed, and belong to the last of `files`.
    let mut takes_notes = false;
    let mut start = 0;
    for end in memchr::memchr_iter(0, listing).chain([listing.len()]) {
        let mut field = &listing[start..end];
        start = end + 1;
        while let Some(note) = field.strip_prefix(b"  ") {
            let length = memchr::memchr(b'\n', note).unwrap_or(note.len());
            if takes_notes && let Some(file) = files.last_mut() {
                file.take_note(&note[..length]);
            }
            field = note.get(length + 1..).unwrap_or_default();
        }
        takes_notes = false;
        // `-v` puts a letter and a space before each entry.
        let Some((tag, entry)) = field.split_at_checked(2) else { continue };
        if let Some(entry) = IndexEntry::parse(entry).filter(|entry| !entry.is_submodule()) {
            let blob = BlobId::new(entry.object);
            files.push(TrackedFile { key: key_of(entry.path), blob, changed: None, size: 0 });
            takes_notes = tag == b"H ";
        }
    }
    files
}

impl TrackedFile {
    fn take_note(&mut self, note: &[u8]) {
        let number = |digits: &str| digits.parse::<u32>().ok();
        if let Some(time) = note.strip_prefix(b"ctime: ") {
            let parts = str::from_utf8(time).ok().and_then(|time| time.split_once(':'));
            let parts = parts.and_then(|(seconds, rest)| number(seconds).zip(number(rest)));
            self.changed =
                parts.map(|(seconds, rest)| i64::from(seconds) * 1_000_000_000 + i64::from(rest));
        } else if let Some(rest) = note.strip_prefix(b"size: ") {
            let digits = str::from_utf8(rest).ok().and_then(|rest| rest.split('\t').next());
            self.size = digits.and_then(number).unwrap_or_default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_are_believed_only_of_files_that_git_watches() {
        let notes = "  ctime: 2:5\n  mtime: 1:0\n  dev: 1\tino: 2\n  size: 7\tflags: 0\n";
        let entries =
            ["H 100644 a 0\t  a\nb", "H 160000 b 0\tlib", "S 100644 c 0\tc", "H 100755 d 0\td"];
        let listing = entries.map(|entry| [entry, "\0", notes].concat()).concat();
        let files = parse_tracked_files(listing.as_bytes());
        let read: Vec<_> =
            files.iter().map(|file| (file.key.as_str(), file.changed, file.size)).collect();
        let time = Some(2_000_000_005);
        assert_eq!(read, [("  a\nb", time, 7), ("c", None, 0), ("d", time, 7)]);
    }
}
