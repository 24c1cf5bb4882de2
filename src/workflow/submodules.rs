//! The submodules of a checkout. Each is a checkout itself, of which a commit holds only the id.

use std::path::{Path, PathBuf};

use super::agents_git::AgentsGit;
use super::checkout::{Checkout, GeneratedFiles};
use super::error::FileError;
use crate::event::{Failure, FailureKind};
use crate::git::{CommitId, Git, IndexEntry, Repository, Submodule, key_of, path_of};
use crate::{files, text};

/// What a build leaves in a submodule is no work of the agent's.
const BUILT: &[&str] = &["*.pyc", "*.o", "*.a", "*.so", "*.d", "*.class"];

impl Checkout<'_> {
    /// Holds reckon's indexes of the submodules.
    pub(super) fn submodule_indexes(&self) -> PathBuf {
        self.index.with_added_extension("modules")
    }

    fn index_of(&self, key: &str) -> PathBuf {
        self.submodule_indexes().join(text::head(&text::digest(key), 16))
    }

    fn of_submodule<'r>(&self, key: &str, repository: &'r Repository) -> Checkout<'r> {
        Checkout::with_index(self.path().join(path_of(key)), self.index_of(key), repository)
    }

    /// Checks out those whose commits the repository has.
    pub(super) async fn fill_submodules(
        &self,
        commit: &CommitId,
        branch: &str,
    ) -> Result<(), Failure> {
        for submodule in self.repository.submodules(commit).await? {
            let Some(repository) = self.repository.of_submodule(&submodule).await else { continue };
            let indexes = self.submodule_indexes();
            files::create_private_dir(&indexes).map_err(FileError::on("create", &indexes))?;
            let checkout = self.of_submodule(&submodule.key, &repository);
            Box::pin(checkout.create(&submodule.commit, branch)).await?;
        }
        Ok(())
    }

    /// The paths of the submodules that `create` has left empty.
    pub(crate) async fn empty_submodules(&self, commit: &CommitId) -> Result<Vec<String>, Failure> {
        let keys = self.repository.submodules(commit).await?.into_iter().map(|it| it.key);
        Ok(keys.filter(|key| !self.index_of(key).exists()).collect())
    }

    /// Follows a submodule that the agent removed, or moved to another of its commits. Refuses any
    /// other change to one, which a commit would drop in silence.
    pub(super) async fn stage_submodules(
        &self,
        draft: &Git,
        tracked: &[IndexEntry<'_>],
        generated_files: &GeneratedFiles,
    ) -> Result<(), Failure> {
        for entry in tracked.iter().filter(|entry| entry.is_submodule()) {
            let key = key_of(entry.path);
            let folder = self.path().join(path_of(&key));
            let submodule =
                Submodule { key, commit: CommitId::new(entry.object), url: String::new() };
            let was_filled = self.index_of(&submodule.key).exists();
            let repository = self.repository.of_submodule(&submodule).await.filter(|_| was_filled);
            let Some(repository) = repository else {
                let has_files = folder.read_dir().is_ok_and(|mut files| files.next().is_some());
                if has_files && !folder.join(".git").exists() {
                    return Err(refusal(&submodule.key));
                }
                continue;
            };
            let mut staged = IndexEntry { mode: "0", ..*entry }.index_info();
            if files::is_inside(self.path(), &folder) {
                let head = self.settled_commit(&submodule, &repository, generated_files).await?;
                staged = IndexEntry { object: head.as_ref(), ..*entry }.index_info();
            }
            draft.feed(&["update-index", "-z", "--index-info"], &staged).await?;
        }
        Ok(())
    }

    /// Stages the repository in `folder` as a submodule, if `.gitmodules` names it. Returns whether
    /// it does.
    pub(super) async fn stage_new_submodule(
        &self,
        draft: &Git,
        folder: &Path,
        generated_files: &GeneratedFiles,
    ) -> Result<bool, Failure> {
        let listed =
            files::read_regular(&self.path().join(".gitmodules"), files::MIB).unwrap_or_default();
        let listed = text::decode(&listed);
        let paths = listed.lines().filter_map(|line| line.split_once('='));
        let mut paths = paths.filter(|(key, _)| key.trim() == "path").map(|(_, path)| path.trim());
        let Some(path) = paths.find(|path| self.path().join(path) == folder) else {
            return Ok(false);
        };
        let key = key_of(path.as_bytes());
        let repository = Repository::bare(&self.repository.folder_for(&key), &self.repository.env);
        if !self.index_of(&key).exists() {
            self.take_over(&key, &repository).await?;
        }
        let unknown = || refusal(&key);
        let commit = repository.commit_named("HEAD").await?.ok_or_else(unknown)?;
        let submodule = Submodule { key, commit, url: String::new() };
        let head = self.settled_commit(&submodule, &repository, generated_files).await?;
        draft.run(&["update-index", "--add", "--cacheinfo", "160000", head.as_ref(), path]).await?;
        Ok(true)
    }

    /// Makes a submodule that the agent has cloned like one that reckon has checked out from
    /// `repository`. reckon does not fetch it again, as the agent chose its URL.
    async fn take_over(&self, key: &str, repository: &Repository) -> Result<(), Failure> {
        let checkout = self.of_submodule(key, repository);
        let cannot = || FileError::on("take over the submodule", checkout.path());
        let agents = AgentsGit::of_submodule(self.path(), checkout.path()).map_err(cannot())?;
        let head = agents.head().map_err(cannot())?.ok_or_else(|| refusal(key))?;
        let store = &repository.git_dir;
        files::create_private_dir(store).map_err(cannot())?;
        repository.git().run(&["init", "--quiet", "--bare", "--template="]).await?;
        agents.link_objects(&store.join("objects")).map_err(cannot())?;
        let shallow_ends = agents.shallow_ends().map_err(cannot())?;
        if !shallow_ends.is_empty() {
            files::write_private(&store.join("shallow"), &shallow_ends).map_err(cannot())?;
        }
        let published: Vec<_> = head.remote_tips.iter().collect();
        if !repository.commits_only_in(&[&head.commit], &published).await?.is_empty() {
            return Err(refusal(key));
        }
        repository.git().run(&["update-ref", "--no-deref", "HEAD", head.commit.as_ref()]).await?;
        files::create_private_dir(&self.submodule_indexes()).map_err(cannot())?;
        checkout.advance(&head.commit, "main").await
    }

    /// The commit of `repository` whose files the submodule has.
    async fn settled_commit(
        &self,
        submodule: &Submodule,
        repository: &Repository,
        generated_files: &GeneratedFiles,
    ) -> Result<CommitId, Failure> {
        let checkout = self.of_submodule(&submodule.key, repository);
        let agents = Repository::bare(&checkout.path().join(".git"), &repository.env);
        let mut commit = submodule.commit.clone();
        if let Ok(Some(head)) = agents.commit_named("HEAD").await
            && let Some(known) = repository.commit_named(head.as_ref()).await?
        {
            commit = known;
        }
        let prefix = format!("{}/", submodule.key);
        let inside = generated_files.iter().filter_map(|key| key.strip_prefix(&prefix));
        let mut generated: GeneratedFiles = inside.map(str::to_owned).collect();
        let is_built = |key: &String| BUILT.iter().any(|pattern| text::wildcard(pattern, key));
        generated.extend(checkout.untracked().await?.into_iter().filter(is_built));
        let tree = Box::pin(checkout.tree(&generated)).await?;
        if tree != repository.tree_of(&commit).await? {
            return Err(refusal(&submodule.key));
        }
        Ok(commit)
    }
}

fn refusal(submodule: &str) -> Failure {
    let message = format!(
        "changes were put into the submodule {submodule}, and no commit here can hold them; make \
         them in its own repository"
    );
    Failure::new(FailureKind::Git, message)
}
