//! A throwaway checkout for an agent to work in.
//!
//! Its `.git` is there for the agent alone. reckon reads the files through the `Repository` and an
//! index of its own, so nothing that the agent does to git can change what is committed.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::agents_git::{AgentsGit, WorktreeRecord, worktree_name};
use super::error::FileError;
use crate::event::Failure;
use crate::files;
use crate::git::repository::{FALLBACK_EMAIL, FALLBACK_NAME, knows_who};
use crate::git::{
    CommitId, Git, GitError, IndexEntry, Repository, TreeId, fields, key_of, nul_separated, path_of,
};
use crate::process::{SparedTemps, remove_tree};
use crate::run::RunRequest;
use crate::workspace::set_aside;

/// Untracked files that checks or set-up commands made, spelled by `key_of`.
pub(crate) type GeneratedFiles = BTreeSet<String>;

const MAX_NESTING: usize = 16;
const LIST_UNTRACKED: &[&str] = &["ls-files", "-z", "--others", "--exclude-standard"];
const ADD_FROM_STDIN: &[&str] = &["update-index", "--add", "--replace", "-z", "--stdin"];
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
    /// The folder with the agent's `.git`. It is `path`, unless that is a linked worktree.
    main: PathBuf,
    pub(super) index: PathBuf,
    pub(super) git: Git,
}

impl<'a> Checkout<'a> {
    /// The checkout at `path`, whether or not it exists. Its index lies beside it.
    pub(crate) fn at(path: PathBuf, repository: &'a Repository) -> Self {
        // A run may have been killed with the work set aside. If this fails, so does `tree`.
        let _ = set_aside::put_back(&path);
        let index = path.with_added_extension("index");
        Self::with_index(path, index, repository)
    }

    pub(super) fn with_index(path: PathBuf, index: PathBuf, repository: &'a Repository) -> Self {
        let places = [("GIT_DIR", &repository.git_dir), ("GIT_WORK_TREE", &path)];
        let git = match repository.work_tree {
            Some(_) => Git::at(&path, &repository.env).with(places),
            // The user's filters have nothing to work with in a bare clone, which has its own for LFS.
            None => Git::with_store(&path, &repository.git_dir, &repository.env),
        };
        let git = git.with(WHOLE_TREE).with_index(&index);
        Self { repository, git, main: path.clone(), path, index }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn exists(&self) -> bool {
        self.index.exists() && self.path.is_dir()
    }

    pub(crate) fn remove(&self) {
        let _ = std::fs::remove_file(&self.index);
        remove_tree(&self.submodule_indexes());
        set_aside::forget(&self.path);
        remove_tree(&self.earlier_work_folder());
        remove_tree(&self.path);
        self.temps().remove();
    }

    /// What is left of its runs' temp folders: the worktrees that the agent made there.
    pub(crate) fn temps(&self) -> SparedTemps {
        SparedTemps::of(&self.path)
    }

    /// When reckon last made its files, or took note of them.
    pub(crate) fn settled_at(&self) -> io::Result<SystemTime> {
        self.index.metadata()?.modified()
    }

    /// For work of which no patch can be made. Moves the files, with the agent's `.git`, to a new
    /// folder in `folder`, and returns that. The worktrees in temp folders go beside it.
    pub(crate) fn move_into(&self, folder: &Path) -> Result<PathBuf, FileError> {
        let place = folder.join(free_name(folder, "files", ""));
        let beside = place.with_added_extension("worktrees");
        self.temps().move_into(&beside).map_err(FileError::on("move worktrees to", &beside))?;
        std::fs::rename(&self.path, &place).map_err(FileError::on("move the files to", &place))?;
        self.remove();
        Ok(place)
    }

    /// Lets `request` read the objects that the checkout's `.git` borrows, and make worktrees
    /// in its temp folder that outlast it.
    pub(crate) fn admit(&self, request: &mut RunRequest) {
        for folder in ["objects", "lfs", "modules"] {
            request.allow_reading(self.repository.git_dir.join(folder));
        }
        request.belong_to(self.repository.git_dir.clone());
        request.spare_worktrees_of(self.path.clone());
    }

    /// Replaces whatever is there with the files of `commit`.
    pub(crate) async fn create(&self, commit: &CommitId, branch: &str) -> Result<(), Failure> {
        self.remove();
        files::create_private_dir(&self.path).map_err(FileError::on("create", &self.path))?;
        self.read_tree(&["--reset", "-u"], commit).await?;
        self.fill_submodules(commit, branch).await?;
        self.make_agents_repository(commit, branch).await
    }

    /// Takes note that the files, as they are, have just become `commit`. The worktrees among them
    /// and in temp folders go with the old `.git`, so their work must have been kept.
    pub(crate) async fn advance(&self, commit: &CommitId, branch: &str) -> Result<(), Failure> {
        let cannot_read = FileError::on("read the agent's repository in", &self.path);
        let records = AgentsGit::of(&self.path).and_then(|git| git.worktrees());
        for folder in self.worktree_folders(&records.map_err(cannot_read)?).await?.values() {
            if files::is_inside(&self.path, folder) {
                remove_tree(folder);
            }
        }
        self.temps().remove();
        self.read_tree(&["--reset"], commit).await?;
        self.make_agents_repository(commit, branch).await
    }

    async fn read_tree(&self, flags: &[&str], commit: &CommitId) -> Result<(), GitError> {
        // A kill may have left this.
        let _ = std::fs::remove_file(self.index.with_added_extension("lock"));
        self.git.run(&[&["read-tree"], flags, &[commit.as_ref()]].concat()).await?;
        Ok(())
    }

    /// Makes a fresh `.git`, which is on `branch` at `commit` and borrows the repository's objects.
    async fn make_agents_repository(&self, commit: &CommitId, branch: &str) -> Result<(), Failure> {
        let own = self.path.join(".git");
        let shared = &self.repository.git_dir;
        remove_tree(&own);
        let git = Git::at(&self.path, &self.repository.env);
        let format = self.git.line(&["rev-parse", "--show-object-format"]).await?;
        let format = format!("--object-format={format}");
        git.run(&["init", "--quiet", "--template=", &format, "--initial-branch", branch]).await?;
        let alternates = own.join("objects/info/alternates");
        files::write_private(&alternates, shared.join("objects").as_os_str().as_bytes())
            .map_err(FileError::on("write", &alternates))?;
        // A repository need have neither.
        let _ = std::fs::copy(shared.join("shallow"), own.join("shallow"));
        if let Ok(rules) = std::fs::read(shared.join("info/exclude")) {
            let _ = files::write_private(&own.join("info/exclude"), &rules);
        }
        let packed_refs = own.join("packed-refs");
        let refs = self.packed_refs().await?;
        std::fs::write(&packed_refs, refs).map_err(FileError::on("write", &packed_refs))?;
        if !knows_who(&git, "COMMITTER").await? {
            git.run(&["config", "user.name", FALLBACK_NAME]).await?;
            git.run(&["config", "user.email", FALLBACK_EMAIL]).await?;
        }
        if self.repository.lfs_objects().is_some() {
            git.install_lfs(&own).await?;
        }
        git.run(&["update-ref", "HEAD", commit.as_ref()]).await?;
        Ok(self.copy_index_to(&own.join("index"))?)
    }

    /// The repository's refs. Builds take their version from tags, and checks diff with the base.
    async fn packed_refs(&self) -> Result<Vec<u8>, GitError> {
        let as_they_are = "--format=%(objectname) %(refname)";
        let args = ["for-each-ref", as_they_are, "refs/tags", "refs/heads", "refs/remotes"];
        let mut refs = self.git.run(&args).await?;
        if self.repository.work_tree.is_none() {
            let as_of_origin = "--format=%(objectname) refs/remotes/origin/%(refname:lstrip=2)";
            refs.extend(self.git.run(&["for-each-ref", as_of_origin, "refs/heads"]).await?);
        }
        Ok(refs)
    }

    fn copy_index_to(&self, copy: &Path) -> Result<(), FileError> {
        files::copy_with_time(&self.index, copy).map_err(FileError::on("copy the index to", copy))
    }

    pub(super) async fn untracked(&self) -> Result<GeneratedFiles, GitError> {
        Ok(fields(&self.git.run(LIST_UNTRACKED).await?).map(key_of).collect())
    }

    /// Where each of the linked worktrees is now, by its name. One that is gone has no entry.
    pub(super) async fn worktree_folders(
        &self,
        records: &[WorktreeRecord],
    ) -> Result<BTreeMap<OsString, PathBuf>, GitError> {
        let mut folders = BTreeMap::new();
        if records.is_empty() {
            return Ok(folders);
        }
        // These include one that was moved without telling git.
        let untracked = self.untracked().await?;
        let nested = untracked.iter().filter(|key| key.ends_with('/'));
        let nested = nested.map(|key| self.path.join(path_of(key)));
        let recorded = records.iter().map(|record| record.folder.clone());
        for folder in nested.chain(self.temps().worktrees()).chain(recorded) {
            if let Ok(folder) = folder.canonicalize()
                && let Some(name) = worktree_name(&self.path, &folder)
            {
                folders.insert(name, folder);
            }
        }
        Ok(folders)
    }

    /// The files of a linked worktree as a tree, or what was staged there if it has no `folder`.
    /// `objects` has those of the agent, and gains the new ones.
    pub(super) async fn tree_of_worktree(
        &self,
        record: &WorktreeRecord,
        folder: Option<&PathBuf>,
        head: &TreeId,
        objects: &Path,
    ) -> Result<TreeId, Failure> {
        let index = objects.join("worktree.index");
        let git = self.git.with([("GIT_OBJECT_DIRECTORY", objects)]).with_index(&index);
        let listing = match &record.index {
            Some(staged) => match git.with_index(staged).run(IndexEntry::LIST).await {
                // The agent may have broken its index.
                Err(error) if error.is_refusal() => None,
                listing => Some(listing?),
            },
            None => None,
        };
        if let Some(listing) = listing {
            // Of a file in conflict, the last version is taken.
            let entries = IndexEntry::all_in(&listing).map(IndexEntry::resolved);
            let entries: Vec<_> = entries.flat_map(|entry| entry.index_info()).collect();
            git.run(&["read-tree", "--empty"]).await?;
            git.feed(&["update-index", "-z", "--index-info"], &entries).await?;
        } else {
            git.run(&["read-tree", head.as_ref()]).await?;
        }
        let Some(folder) = folder else { return Ok(TreeId::new(git.line(&["write-tree"]).await?)) };
        let worktree = Self {
            repository: self.repository,
            path: folder.clone(),
            main: self.path.clone(),
            git: git.in_subfolder(folder).with([("GIT_WORK_TREE", folder)]),
            index,
        };
        worktree.tree(&GeneratedFiles::new()).await
    }

    /// A quick look that changes nothing, for showing progress while a run is going.
    pub(crate) async fn looks_changed(&self, generated_files: &GeneratedFiles) -> bool {
        self.git.run(&["ls-files", "--modified"]).await.is_ok_and(|listed| !listed.is_empty())
            || self.untracked().await.is_ok_and(|untracked| !untracked.is_subset(generated_files))
    }

    /// The files as a tree, without `generated_files`, linked worktrees and what git ignores.
    pub(crate) async fn tree(&self, generated_files: &GeneratedFiles) -> Result<TreeId, Failure> {
        self.tree_despite(&[], generated_files).await
    }

    /// As `tree`, where the files `removed` by reckon itself are no deletions of the agent's.
    pub(crate) async fn tree_despite(
        &self,
        removed: &[PathBuf],
        generated_files: &GeneratedFiles,
    ) -> Result<TreeId, Failure> {
        set_aside::put_back(&self.path)
            .map_err(FileError::on("put the work back into", &self.path))?;
        let draft_index = self.index.with_added_extension("draft");
        let _ = std::fs::remove_file(draft_index.with_added_extension("lock"));
        self.copy_index_to(&draft_index)?;
        let draft = self.git.with_index(&draft_index);

        let listing = draft.run(IndexEntry::LIST).await?;
        let tracked: Vec<_> = IndexEntry::all_in(&listing).collect();
        stage_tracked(&draft, &tracked, removed).await?;
        self.stage_submodules(&draft, &tracked, generated_files).await?;
        undo_conversions(&draft, &tracked).await?;
        let forced = self.added_by_force(&tracked, generated_files).await?;
        draft.feed(ADD_FROM_STDIN, &nul_separated(&forced)).await?;
        self.stage_untracked(&draft, generated_files).await?;

        let tree = draft.line(&["write-tree"]).await;
        let _ = std::fs::remove_file(draft_index);
        Ok(TreeId::new(tree?))
    }

    /// The ignored files that the agent added with `git add --force`.
    async fn added_by_force(
        &self,
        tracked: &[IndexEntry<'_>],
        generated_files: &GeneratedFiles,
    ) -> Result<Vec<String>, GitError> {
        // The agent's index is read, and its config is not.
        let git = self.git.with_index(&self.path.join(".git/index"));
        let args = ["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"];
        let listed = match git.run(&args).await {
            // The agent may have broken its index.
            Err(GitError::Exit { .. }) => Vec::new(),
            listed => listed?,
        };
        let tracked: BTreeSet<_> = tracked.iter().map(|entry| entry.path).collect();
        let is_file = |key: &String| {
            self.path.join(path_of(key)).symlink_metadata().is_ok_and(|found| !found.is_dir())
        };
        let new = fields(&listed).filter(|path| !tracked.contains(path)).map(key_of);
        Ok(new.filter(|key| !generated_files.contains(key) && is_file(key)).collect())
    }

    async fn stage_untracked(
        &self,
        draft: &Git,
        generated_files: &GeneratedFiles,
    ) -> Result<(), Failure> {
        for _ in 0..MAX_NESTING {
            let listed = draft.run(LIST_UNTRACKED).await?;
            let new = fields(&listed).map(key_of).filter(|key| !generated_files.contains(key));
            let (repositories, plain): (Vec<_>, Vec<_>) = new.partition(|key| key.ends_with('/'));
            draft.feed(ADD_FROM_STDIN, &nul_separated(&plain)).await?;
            let mut repositories: Vec<_> =
                repositories.iter().map(|key| self.path.join(path_of(key))).collect();
            repositories.retain(|folder| self.is_to_be_flattened(folder));
            if repositories.is_empty() {
                break;
            }
            // Of a repository that the agent made, the files count and the history does not.
            for folder in &repositories {
                if !self.stage_new_submodule(draft, folder, generated_files).await? {
                    remove_tree(&folder.join(".git"));
                }
            }
        }
        Ok(())
    }

    /// A linked worktree is side work. A repository outside reckon's own folder outlasts the
    /// checkout, and is not reckon's to change.
    fn is_to_be_flattened(&self, repository: &Path) -> bool {
        let own_folder = self.main.parent().unwrap_or(&self.main);
        worktree_name(&self.main, repository).is_none() && files::is_inside(own_folder, repository)
    }
}

/// The first of `stem`, `stem-2` and so on that, followed by `ending`, is not in `folder` yet.
pub(crate) fn free_name(folder: &Path, stem: &str, ending: &str) -> String {
    let mut name = stem.to_owned();
    let mut number = 1;
    while folder.join(format!("{name}{ending}")).symlink_metadata().is_ok() {
        number += 1;
        name = format!("{stem}-{number}");
    }
    name
}

/// Leaves out the `removed` files, and submodules, since git would enter one and run what its
/// config names.
async fn stage_tracked(
    draft: &Git,
    tracked: &[IndexEntry<'_>],
    removed: &[PathBuf],
) -> Result<(), GitError> {
    let removed: BTreeSet<_> = removed.iter().map(|path| path.as_os_str().as_bytes()).collect();
    let mut excluded = Vec::new();
    for entry in tracked {
        if entry.is_submodule() || removed.contains(entry.path) {
            excluded.extend([b":(exclude,literal)", entry.path, b"\0"].concat());
        }
    }
    let args = ["add", "--update", "--pathspec-file-nul", "--pathspec-from-file=-"];
    draft.with([("GIT_LITERAL_PATHSPECS", "0")]).feed(&args, &excluded).await?;
    Ok(())
}

/// Git converts the line ends of a file that was committed before its attributes were, though
/// nobody has touched it. This gives each such file the entry that it had `before`.
async fn undo_conversions(draft: &Git, before: &[IndexEntry<'_>]) -> Result<(), GitError> {
    let before: BTreeMap<_, _> = before.iter().map(|entry| (entry.path, entry)).collect();
    let listing = draft.run(IndexEntry::LIST).await?;
    let mut changed = Vec::new();
    let mut paths = Vec::new();
    for now in IndexEntry::all_in(&listing) {
        let Some(old) = before.get(now.path) else { continue };
        // `--stdin-paths` takes one path a line, and unquotes it.
        let fits_a_line = !now.path.contains(&b'\n') && !now.path.starts_with(b"\"");
        if old.object != now.object && old.mode == now.mode && old.is_regular_file() && fits_a_line
        {
            changed.push(*old);
            paths.extend(now.path);
            paths.push(b'\n');
        }
    }
    let unconverted = draft.feed(&["hash-object", "--no-filters", "--stdin-paths"], &paths).await?;
    let mut restored = Vec::new();
    for (old, object) in changed.iter().zip(String::from_utf8_lossy(&unconverted).lines()) {
        if old.object == object {
            restored.extend(old.index_info());
        }
    }
    draft.feed(&["update-index", "-z", "--index-info"], &restored).await?;
    Ok(())
}
