//! The repository that holds an item's or a job's commits. No agent can write it.

use std::io;
use std::path::{Path, PathBuf};

use super::{Git, fields};
use crate::config::Check;
use crate::environment::{Environment, Secrets};
use crate::event::{Failure, FailureKind};
use crate::{files, text};

pub(crate) const HOOK: &str = "pre-commit hook";
const IDENTITY: [&str; 5] =
    ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "EMAIL"];
pub(crate) const FALLBACK_NAME: &str = "reckon";
pub(crate) const FALLBACK_EMAIL: &str = "reckon@localhost";

/// Every `io::Error` of this module and the next is git's, or about git's files.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(FailureKind::Git, error.to_string())
    }
}

#[derive(Clone)]
pub(crate) struct Repository {
    pub(crate) git: Git,
    pub(crate) git_dir: PathBuf,
    /// The user's own, if this is their repository.
    pub(crate) work_tree: Option<PathBuf>,
    pub(crate) env: Environment,
}

impl Repository {
    pub(crate) fn bare(git_dir: &Path, env: &Environment) -> Self {
        let git = Git::at(git_dir, env).with([("GIT_DIR", git_dir)]);
        Self { git, git_dir: git_dir.to_owned(), work_tree: None, env: env.clone() }
    }

    pub(crate) async fn of_work_tree(work_tree: &Path, env: &Environment) -> io::Result<Self> {
        let git = Git::at(work_tree, env);
        let git_dir =
            work_tree.join(git.line(&["rev-parse", "--git-common-dir"]).await?).canonicalize()?;
        Ok(Self { git, git_dir, work_tree: Some(work_tree.to_owned()), env: env.clone() })
    }

    /// The commit that `name` stands for, if it does.
    pub(crate) async fn commit_named(&self, name: &str) -> Option<String> {
        let commit = format!("{name}^{{commit}}");
        self.git.line(&["rev-parse", "--verify", "--quiet", "--end-of-options", &commit]).await.ok()
    }

    pub(crate) async fn tip_of(&self, branch: &str) -> Option<String> {
        self.commit_named(&format!("refs/heads/{branch}")).await
    }

    pub(crate) async fn tree_of(&self, commit: &str) -> io::Result<String> {
        self.git.line(&["rev-parse", "--verify", &format!("{commit}^{{tree}}")]).await
    }

    pub(crate) async fn current_branch(&self) -> Option<String> {
        let head = self.git.line(&["symbolic-ref", "--quiet", "HEAD"]).await.ok()?;
        head.strip_prefix("refs/heads/").map(str::to_owned)
    }

    pub(crate) async fn is_checked_out(&self, branch: &str) -> io::Result<bool> {
        let name = format!("refs/heads/{branch}");
        Ok(!self.git.line(&["for-each-ref", "--format=%(worktreepath)", &name]).await?.is_empty())
    }

    pub(crate) async fn is_ancestor(&self, earlier: &str, later: &str) -> bool {
        self.git.run(&["merge-base", "--is-ancestor", earlier, later]).await.is_ok()
    }

    /// Whether the commit's message has each of these lines.
    pub(crate) async fn has_lines(&self, commit: &str, lines: &[String]) -> bool {
        let object = self.git.run(&["cat-file", "commit", commit]).await.unwrap_or_default();
        lines.iter().all(|wanted| text::lenient(&object).lines().any(|line| line == wanted))
    }

    /// Whether each commit of `tip` that `base` lacks has a line that starts with `trailer`.
    pub(crate) async fn all_have_trailer(
        &self,
        base: &str,
        tip: &str,
        trailer: &str,
    ) -> io::Result<bool> {
        let (pattern, range) = (format!("--grep=^{trailer}"), format!("{base}..{tip}"));
        Ok(self
            .git
            .line(&["rev-list", "--max-count=1", "--invert-grep", &pattern, &range, "--"])
            .await?
            .is_empty())
    }

    /// Moves `branch` only if it is still at `from`, or with none does not exist.
    pub(crate) async fn move_branch(
        &self,
        branch: &str,
        from: Option<&str>,
        to: &str,
    ) -> io::Result<()> {
        let name = format!("refs/heads/{branch}");
        self.git
            .run(&["update-ref", "-m", "reckon", &name, to, from.unwrap_or_default()])
            .await
            .map(drop)
    }

    /// As the user, if git knows who that is.
    pub(crate) async fn commit(
        &self,
        tree: &str,
        parents: &[&str],
        message: &str,
    ) -> io::Result<String> {
        let mut git = self.git.with(Vec::from(self.env.filtered(|name| IDENTITY.contains(&name))));
        for role in ["AUTHOR", "COMMITTER"] {
            if !knows_who(&git, role).await {
                git = git.with([
                    (format!("GIT_{role}_NAME"), FALLBACK_NAME),
                    (format!("GIT_{role}_EMAIL"), FALLBACK_EMAIL),
                ]);
            }
        }
        let args: Vec<_> = ["commit-tree", tree]
            .into_iter()
            .chain(parents.iter().flat_map(|parent| ["-p", parent]))
            .collect();
        let commit = git.feed(&args, message.replace('\0', "").as_bytes()).await?;
        Ok(String::from_utf8_lossy(&commit).trim().to_owned())
    }

    /// `from` and `to` are commits or trees.
    pub(crate) async fn diff(&self, from: &str, to: &str, flags: &[&str]) -> io::Result<Vec<u8>> {
        self.git
            .run(
                &[&["diff-tree", "-r", "--no-ext-diff", "--no-textconv"], flags, &[from, to]]
                    .concat(),
            )
            .await
    }

    pub(crate) async fn changed_paths(&self, from: &str, to: &str) -> io::Result<Vec<String>> {
        let names = self.diff(from, to, &["--name-only", "-z"]).await?;
        Ok(fields(&names).map(|name| String::from_utf8_lossy(name).into_owned()).collect())
    }

    /// Where a commit after `base` adds one of `secrets`, even if a later one takes it out again.
    pub(crate) async fn find_secret(
        &self,
        base: &str,
        tip: &str,
        secrets: &Secrets,
    ) -> io::Result<Option<String>> {
        let range = format!("{base}..{tip}");
        let flags = [
            "--patch",
            "--text",
            "--unified=0",
            "--no-renames",
            "--no-ext-diff",
            "--no-textconv",
            "--no-color",
            "--no-show-signature",
        ];
        let log = self
            .git
            .run(&[&["log", "--format=%w(0,1,1)%B"], &flags[..], &[&range, "--"]].concat())
            .await?;
        let log = text::lenient(&log);
        let mut place = "a commit message";
        for line in log.lines().filter(|line| !line.starts_with(['-', '@'])) {
            if let Some(names) = line.strip_prefix("diff --git ") {
                place = names.rsplit_once(" b/").map_or(names, |(_, name)| name);
            }
            if let Some((mask, _)) =
                secrets.masks_in(&secrets.mask(line)).first().filter(|_| secrets.found_in(line))
            {
                let place = if line.starts_with(' ') { "a commit message" } else { place };
                return Ok(Some(format!("{} holds {mask}", secrets.mask(place))));
            }
        }
        Ok(None)
    }

    /// reckon's commits bypass `git commit`, so the hook runs as a check: in the sandbox, and with
    /// a repair if it refuses.
    pub(crate) async fn pre_commit_check(&self, checkout: &Path) -> Option<Check> {
        let mut folder = self.git_dir.join("hooks");
        for scope in ["--global", "--local"] {
            if let Ok(path) = self
                .git
                .line(&["config", scope, "--includes", "--type=path", "core.hooksPath"])
                .await
            {
                folder = self.work_tree.as_deref().unwrap_or(checkout).join(path);
            }
        }
        let is_in_reach = self.work_tree.is_some() || !folder.starts_with(&self.git_dir);
        let hook = Some(folder.join("pre-commit"))
            .filter(|hook| is_in_reach && files::is_program(hook))?;
        let quoted = hook.to_str()?.replace('\'', r"'\''");
        let command = format!("git add --all && '{quoted}'");
        Some(Check::Named { name: Some(HOOK.to_owned()), command, timeout_seconds: None })
    }
}

/// `role` is AUTHOR or COMMITTER.
pub(crate) async fn knows_who(git: &Git, role: &str) -> bool {
    git.run(&["-c", "user.useConfigOnly=true", "var", &format!("GIT_{role}_IDENT")]).await.is_ok()
}
