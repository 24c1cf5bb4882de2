//! A throwaway checkout for an agent to work in.
//!
//! Its `.git` is there for the agent alone. reckon reads the files through the `Repository` and an
//! index of its own, so nothing that the agent does to git can change what is committed.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::files;
use crate::git::repository::{FALLBACK_EMAIL, FALLBACK_NAME, knows_who};
use crate::git::{Git, Repository, fields, key_of, nul_separated, path_of};
use crate::process::remove_tree;
use crate::run::RunRequest;

/// Untracked files that checks or set-up commands made, spelled by `key_of`.
pub(crate) type GeneratedFiles = BTreeSet<String>;

const MAX_NESTING: usize = 16;
/// These would make the index or the checkout something other than a whole tree.
const WHOLE_TREE: [(&str, &str); 7] = [
    ("GIT_CONFIG_COUNT", "3"),
    ("GIT_CONFIG_KEY_0", "core.sparseCheckout"),
    ("GIT_CONFIG_VALUE_0", "false"),
    ("GIT_CONFIG_KEY_1", "core.splitIndex"),
    ("GIT_CONFIG_VALUE_1", "false"),
    ("GIT_CONFIG_KEY_2", "submodule.recurse"),
    ("GIT_CONFIG_VALUE_2", "false"),
];

pub(crate) struct Checkout<'a> {
    pub(super) repository: &'a Repository,
    path: PathBuf,
    index: PathBuf,
    git: Git,
}

impl<'a> Checkout<'a> {
    /// The checkout at `path`, whether or not it exists. Its index lies beside it.
    pub(crate) fn at(path: PathBuf, repository: &'a Repository) -> Self {
        let index = path.with_added_extension("index");
        let places = [("GIT_DIR", &repository.git_dir), ("GIT_WORK_TREE", &path)];
        let git = match repository.work_tree {
            Some(_) => Git::at(&path, &repository.env).with(places),
            // The user's filters, such as that of LFS, have nothing to work with in a bare clone.
            None => Git::with_store(&path, &repository.git_dir, &repository.env),
        };
        Self { repository, git: git.with(WHOLE_TREE).with_index(&index), path, index }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn exists(&self) -> bool {
        self.index.exists() && self.path.is_dir()
    }

    pub(crate) fn remove(&self) {
        let _ = std::fs::remove_file(&self.index);
        remove_tree(&self.path);
    }

    /// Lets `request` read the objects that the checkout's `.git` borrows.
    pub(crate) fn admit(&self, request: &mut RunRequest) {
        request.allow_reading(self.repository.git_dir.join("objects"));
    }

    /// Replaces whatever is there with the files of `commit`.
    pub(crate) async fn create(&self, commit: &str, branch: &str) -> io::Result<()> {
        self.remove();
        files::create_private_dir(&self.path)?;
        self.settle(&["--reset", "-u"], commit, branch).await
    }

    /// For files that have just become `commit`.
    pub(crate) async fn advance(&self, commit: &str, branch: &str) -> io::Result<()> {
        self.settle(&["--reset"], commit, branch).await
    }

    async fn settle(&self, flags: &[&str], commit: &str, branch: &str) -> io::Result<()> {
        // A kill may have left this.
        let _ = std::fs::remove_file(self.index.with_added_extension("lock"));
        self.git.run(&[&["read-tree"], flags, &[commit]].concat()).await?;

        let (own, shared) = (self.path.join(".git"), &self.repository.git_dir);
        remove_tree(&own);
        let git = Git::at(&self.path, &self.repository.env);
        let format = format!(
            "--object-format={}",
            self.git.line(&["rev-parse", "--show-object-format"]).await?
        );
        git.run(&["init", "--quiet", "--template=", &format, "--initial-branch", branch]).await?;
        files::write_private(
            &own.join("objects/info/alternates"),
            shared.join("objects").as_os_str().as_bytes(),
        )?;
        // A repository need have neither.
        let _ = std::fs::copy(shared.join("shallow"), own.join("shallow"));
        let _ = std::fs::read(shared.join("info/exclude"))
            .map(|rules| files::write_private(&own.join("info/exclude"), &rules));
        // Builds take their version from tags, and checks compare with the base.
        let list = async |format: &str, places: &[&str]| {
            self.git.run(&[&["for-each-ref", format], places].concat()).await
        };
        let mut refs =
            list("--format=%(objectname) %(refname)", &["refs/tags", "refs/heads", "refs/remotes"])
                .await?;
        if self.repository.work_tree.is_none() {
            refs.extend(
                list(
                    "--format=%(objectname) refs/remotes/origin/%(refname:lstrip=2)",
                    &["refs/heads"],
                )
                .await?,
            );
        }
        std::fs::write(own.join("packed-refs"), refs)?;
        if !knows_who(&git, "COMMITTER").await {
            git.run(&["config", "user.name", FALLBACK_NAME]).await?;
            git.run(&["config", "user.email", FALLBACK_EMAIL]).await?;
        }
        git.run(&["update-ref", "HEAD", commit]).await?;
        files::copy_with_time(&self.index, &own.join("index"))
    }

    pub(super) async fn untracked(&self) -> io::Result<GeneratedFiles> {
        let listed = self.git.run(&["ls-files", "-z", "--others", "--exclude-standard"]).await?;
        Ok(fields(&listed).map(key_of).collect())
    }

    /// A quick look that changes nothing, for while a run is going.
    pub(crate) async fn looks_changed(&self, generated_files: &GeneratedFiles) -> bool {
        self.git.run(&["ls-files", "--modified"]).await.is_ok_and(|listed| !listed.is_empty())
            || self.untracked().await.is_ok_and(|untracked| !untracked.is_subset(generated_files))
    }

    /// The files as a tree, without `generated_files` and what git ignores.
    pub(crate) async fn tree(&self, generated_files: &GeneratedFiles) -> io::Result<String> {
        let draft = self.index.with_added_extension("draft");
        let _ = std::fs::remove_file(draft.with_added_extension("lock"));
        files::copy_with_time(&self.index, &draft)?;
        let git = self.git.with_index(&draft);

        // Git would enter a submodule, and run what its config names.
        let staged = git.run(&["ls-files", "--stage", "-z"]).await?;
        let entries: Vec<_> = fields(&staged)
            .filter_map(|entry| Some(entry.split_at(memchr::memchr(b'\t', entry)? + 1)))
            .collect();
        let submodules =
            entries.iter().filter(|(about, _)| about.starts_with(b"160000")).map(|(_, path)| *path);
        let is_filled = |folder: &PathBuf| {
            !folder.join(".git").exists()
                && folder.read_dir().is_ok_and(|mut files| files.next().is_some())
        };
        if let Some(folder) =
            submodules.clone().map(|path| self.path.join(OsStr::from_bytes(path))).find(is_filled)
        {
            let name = folder.strip_prefix(&self.path).unwrap_or(&folder).display();
            return Err(io::Error::other(format!(
                "files were put into the submodule {name}, and no commit here can hold them"
            )));
        }
        let excluded = submodules.map(|path| [b":(exclude,literal)", path, b"\0"].concat());
        let update = ["add", "--update", "--pathspec-file-nul", "--pathspec-from-file=-"];
        git.with([("GIT_LITERAL_PATHSPECS", "0")])
            .feed(&update, &excluded.flatten().collect::<Vec<_>>())
            .await?;

        self.keep_unconverted(&git, &entries).await?;

        // What the agent added by force. Its index is read, and its config is not.
        let own = self.git.with_index(&self.path.join(".git/index"));
        let forced = own
            .run(&["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"])
            .await
            .unwrap_or_default();
        let tracked: BTreeSet<_> = entries.iter().map(|(_, path)| *path).collect();
        let is_new = |key: &String| {
            !generated_files.contains(key)
                && self
                    .path
                    .join(path_of(key))
                    .symlink_metadata()
                    .is_ok_and(|found| !found.is_dir())
        };
        let forced: Vec<_> = fields(&forced)
            .filter(|path| !tracked.contains(path))
            .map(key_of)
            .filter(is_new)
            .collect();
        git.feed(&["update-index", "--add", "--replace", "-z", "--stdin"], &nul_separated(&forced))
            .await?;

        for _ in 0..MAX_NESTING {
            let listed = git.run(&["ls-files", "-z", "--others", "--exclude-standard"]).await?;
            let new = fields(&listed).map(key_of).filter(|key| !generated_files.contains(key));
            let (nested, plain): (Vec<_>, Vec<_>) = new.partition(|key| key.ends_with('/'));
            git.feed(
                &["update-index", "--add", "--replace", "-z", "--stdin"],
                &nul_separated(&plain),
            )
            .await?;
            if nested.is_empty() {
                break;
            }
            // Of a repository that the agent made, the files count and the history does not.
            nested
                .iter()
                .for_each(|folder| remove_tree(&self.path.join(path_of(folder)).join(".git")));
        }
        let tree = git.line(&["write-tree"]).await;
        let _ = std::fs::remove_file(draft);
        tree
    }

    /// Git would convert the line ends of a file that was committed before its attributes were,
    /// though nobody has touched it. `before` has each entry's description and path.
    async fn keep_unconverted(&self, git: &Git, before: &[(&[u8], &[u8])]) -> io::Result<()> {
        let staged = git.run(&["ls-files", "--stage", "-z"]).await?;
        let (mut restored, old) = (
            Vec::new(),
            before.iter().map(|(about, path)| (*path, *about)).collect::<BTreeMap<_, _>>(),
        );
        let entries = fields(&staged)
            .filter_map(|entry| Some(entry.split_at(memchr::memchr(b'\t', entry)? + 1)));
        let changed = entries.filter_map(|(about, path)| {
            let was = old.get(path).filter(|was| {
                **was != about && was.starts_with(b"100") && was.get(..6) == about.get(..6)
            })?;
            (!path.contains(&b'\n') && !path.starts_with(b"\"")).then_some((*was, path))
        });
        let changed: Vec<_> = changed.collect();
        let paths: Vec<u8> =
            changed.iter().flat_map(|(_, path)| [path, &b"\n"[..]].concat()).collect();
        let raw = git.feed(&["hash-object", "--no-filters", "--stdin-paths"], &paths).await?;
        for ((was, path), object) in changed.iter().zip(raw.split(|byte| *byte == b'\n')) {
            if was.split(|byte| *byte == b' ').nth(1) == Some(object) {
                restored.extend([was, path, &b"\0"[..]].concat());
            }
        }
        git.feed(&["update-index", "-z", "--index-info"], &restored).await.map(drop)
    }
}
