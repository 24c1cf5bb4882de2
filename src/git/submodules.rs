//! The submodules of a commit, and where their own commits are kept.

use std::path::PathBuf;

use super::{CommitId, GitError, Repository, fields, key_of, path_of};
use crate::text;

const MAX_SUBMODULES: usize = 200;

pub(crate) struct Submodule {
    /// Its path, spelled by `key_of`.
    pub(crate) key: String,
    pub(crate) commit: CommitId,
    /// As `.gitmodules` has it, and so perhaps relative.
    pub(crate) url: String,
}

impl Repository {
    /// Those that `.gitmodules` names.
    pub(crate) async fn submodules(&self, commit: &CommitId) -> Result<Vec<Submodule>, GitError> {
        let file = match self.git.run(&["cat-file", "blob", &format!("{commit}:.gitmodules")]).await
        {
            Err(error) if error.is_refusal() => return Ok(Vec::new()),
            file => file?,
        };
        // Git takes a BOM in the file, and not in its blob.
        let list = ["config", "-z", "--no-includes", "--file", "-", "--list"];
        let settings = match self.git.feed(&list, text::decode(&file).as_bytes()).await {
            Err(error) if error.is_refusal() => return Ok(Vec::new()),
            settings => settings?,
        };
        let settings: Vec<_> = fields(&settings).map(String::from_utf8_lossy).collect();
        let settings: Vec<_> = settings.iter().filter_map(|it| it.split_once('\n')).collect();
        let mut submodules = Vec::new();
        for (key, path) in &settings {
            let Some(section) = key.strip_suffix(".path") else { continue };
            let setting = |name: &str| {
                let wanted = format!("{section}.{name}");
                settings.iter().rev().find(|(key, _)| *key == wanted).map(|(_, value)| *value)
            };
            let is_wanted = setting("update") != Some("none") && submodules.len() < MAX_SUBMODULES;
            let Some(url) = setting("url").filter(|_| is_wanted) else { continue };
            let args = ["ls-tree", "-z", "--full-tree", commit.as_ref(), "--", path];
            let entry = self.git.line_unless_refused(&args).await?.unwrap_or_default();
            let link = entry.strip_prefix("160000 commit ").and_then(|it| it.split_once('\t'));
            if let Some((commit, path)) = link {
                let key = key_of(path.trim_end_matches('\0').as_bytes());
                submodules.push(Submodule {
                    key,
                    commit: CommitId::new(commit),
                    url: url.to_owned(),
                });
            }
        }
        Ok(submodules)
    }

    /// Where reckon keeps its own clone of the submodule at `key`.
    pub(crate) fn folder_for(&self, key: &str) -> PathBuf {
        self.git_dir.join("modules").join(text::head(&text::digest(key), 16))
    }

    /// The repository that has the commit of `submodule`: the user's own checkout of it, or reckon's
    /// clone. `None` if there is none.
    pub(crate) async fn of_submodule(&self, submodule: &Submodule) -> Option<Self> {
        let users = self.work_tree.as_ref().map(|top| top.join(path_of(&submodule.key)));
        let repository = match users.filter(|folder| folder.join(".git").exists()) {
            Some(folder) => Self::of_work_tree(&folder, &self.env).await.ok()?,
            None => Self::bare(&self.folder_for(&submodule.key), &self.env),
        };
        repository.commit_named(submodule.commit.as_ref()).await.ok()??;
        Some(repository)
    }
}
