//! reckon's own git commands. They run outside the sandbox, so they start no program that a
//! repository's config or hooks name. Neither they nor their children outlive the wait for them.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use itertools::Itertools;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::error::GitError;
use crate::environment::Environment;
use crate::files::MIB;
use crate::process::{Group, Version};

/// An older one ignores `safe.directory` on its command line.
pub(crate) const OLDEST_GIT: Version = Version([2, 38, 0]);
/// An older one ignores the settings that `for_remotes` puts into variables.
const FIRST_WITH_CONFIG_VARIABLES: Version = Version([2, 31, 0]);

const DEADLINE: Duration = Duration::from_secs(600);
const MAX_OUTPUT: u64 = 256 * MIB;

const SAFE_CONFIG: [&str; 7] = [
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "core.quotePath=false",
    "protocol.allow=never",
    "gc.auto=0",
    "maintenance.auto=false",
    // Ownership guards against config that runs programs, which is dealt with above.
    "safe.directory=*",
];

/// Set when reckon is started by a hook, and wrong for any other repository.
const LOCATING: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
];

#[derive(Clone)]
pub(crate) struct Git {
    folder: PathBuf,
    env: Environment,
}

impl Git {
    /// Git in `folder`, with the user's own config.
    pub(crate) fn at(folder: &Path, env: &Environment) -> Self {
        let needed =
            ["PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM"];
        let mut env = env.filtered(|name| needed.contains(&name));
        // The agent could put a `git` of its own into the workspace, say in `.venv/bin`.
        let outside = |entry: &&str| {
            Path::new(entry)
                .canonicalize()
                .is_ok_and(|real| entry.starts_with('/') && !real.starts_with(folder))
        };
        let path = env.get("PATH").unwrap_or_default().split(':').filter(outside);
        let path = path.chain(["/usr/bin"]).join(":");
        env.set("PATH", path);
        env.extend([("LC_ALL", "C"), ("GIT_OPTIONAL_LOCKS", "0"), ("GIT_LITERAL_PATHSPECS", "1")]);
        Self { folder: folder.to_owned(), env }
    }

    /// Git on the work tree `folder`, with a repository of reckon's own and no other config.
    pub(crate) fn with_store(folder: &Path, store: &Path, env: &Environment) -> Self {
        let mut git = Self::at(folder, env);
        git.env.extend([("GIT_DIR", store), ("GIT_WORK_TREE", folder)]);
        git.env.extend([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")]);
        git
    }

    /// Git that may reach other repositories, with all the user's variables and credentials, and
    /// `settings` on top. These go by variables, since every user can read a command line.
    pub(crate) fn for_remotes(
        folder: &Path,
        env: &Environment,
        settings: Vec<(String, String)>,
    ) -> Self {
        let mut git =
            Self { folder: folder.to_owned(), env: env.filtered(|name| !LOCATING.contains(&name)) };
        git.env.extend(Vec::from(Self::at(folder, env).env));
        let given: usize =
            env.get("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0);
        git.env.set("GIT_CONFIG_COUNT", given.saturating_add(settings.len()).to_string());
        for (number, (key, value)) in (given..usize::MAX).zip(settings) {
            git.env.extend([
                (format!("GIT_CONFIG_KEY_{number}"), key),
                (format!("GIT_CONFIG_VALUE_{number}"), value),
            ]);
        }
        git.with([
            ("GIT_ALLOW_PROTOCOL", "file:git:http:https:ssh"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_ASKPASS", env.get("GIT_ASKPASS").unwrap_or_default()),
            ("SSH_ASKPASS", "false"),
            ("SSH_ASKPASS_REQUIRE", "force"),
        ])
    }

    pub(crate) fn with<N: Into<OsString>, V: Into<OsString>>(
        &self,
        variables: impl IntoIterator<Item = (N, V)>,
    ) -> Self {
        let mut git = self.clone();
        git.env.extend(variables);
        git
    }

    pub(crate) fn with_index(&self, index: &Path) -> Self {
        self.with([("GIT_INDEX_FILE", index)])
    }

    pub(crate) fn in_subfolder(&self, folder: &Path) -> Self {
        Self { folder: self.folder.join(folder), env: self.env.clone() }
    }

    pub(crate) async fn run(&self, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>, GitError> {
        self.feed(args, &[]).await
    }

    /// As in `git version 2.47.3`.
    pub(crate) async fn version(&self) -> Result<String, GitError> {
        self.line(&["--version"]).await
    }

    /// Whether it is too old to take the settings of `for_remotes`.
    pub(super) async fn ignores_settings(&self) -> bool {
        self.version().await.is_ok_and(|version| FIRST_WITH_CONFIG_VARIABLES.is_after(&version))
    }

    /// The files that git tracks although a rule ignores them. Empty
    /// outside a repository.
    pub(crate) async fn tracked_though_ignored(&self) -> Vec<PathBuf> {
        let listing =
            self.run(&["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]).await;
        fields(&listing.unwrap_or_default())
            .map(|path| self.folder.join(OsStr::from_bytes(path)))
            .collect()
    }

    /// The first line of the output.
    pub(crate) async fn line(&self, args: &[impl AsRef<OsStr>]) -> Result<String, GitError> {
        let output = self.run(args).await?;
        Ok(String::from_utf8_lossy(&output).lines().next().unwrap_or_default().to_owned())
    }

    /// As `line`, for a command that says "no" with the exit code 1.
    pub(super) async fn ask(&self, args: &[&str]) -> Result<Option<String>, GitError> {
        match self.line(args).await {
            Err(GitError::Exit { code: Some(1), .. }) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// As `line`, for a command that has no exit code of its own for "no".
    pub(crate) async fn line_unless_refused(
        &self,
        args: &[&str],
    ) -> Result<Option<String>, GitError> {
        match self.line(args).await {
            Err(error) if error.is_refusal() => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// Runs git with `input` on its stdin.
    pub(crate) async fn feed(
        &self,
        args: &[impl AsRef<OsStr>],
        input: &[u8],
    ) -> Result<Vec<u8>, GitError> {
        let result = self.execute(args, input).await;
        if let Err(error) = &result {
            // Later arguments may hold the values of config keys, which can be secret.
            let command = args.iter().take(3).map(|arg| arg.as_ref().to_string_lossy()).join(" ");
            tracing::debug!("`git {command}` failed in {}: {error}", self.folder.display());
        }
        result
    }

    async fn execute(&self, args: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>, GitError> {
        let group = Group::new().map_err(GitError::Spawn)?;
        let mut child = Command::new("git")
            .args(SAFE_CONFIG.iter().flat_map(|setting| ["-c", setting]))
            .args(args)
            .current_dir(&self.folder)
            .env_clear()
            .envs(self.env.iter())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            // Also keeps a Ctrl-C from git, which reckon still needs while it winds down.
            .process_group(group.id())
            .spawn()
            .map_err(GitError::Spawn)?;
        let stdin = child.stdin.take();
        let stdout = child.stdout.take();
        let write = async {
            if let Some(mut stdin) = stdin {
                // If git stops reading, its own message says why.
                let _ = stdin.write_all(input).await;
            }
        };
        let read = async {
            let mut output = Vec::new();
            if let Some(stdout) = stdout {
                stdout.take(MAX_OUTPUT).read_to_end(&mut output).await?;
            }
            io::Result::Ok(output)
        };
        let all = async { tokio::join!(write, read, child.wait_with_output()) };
        let ((), output, ended) =
            tokio::time::timeout(DEADLINE, all).await.map_err(|_| GitError::Timeout)?;
        let output = output.map_err(GitError::Read)?;
        let ended = ended.map_err(GitError::Read)?;
        if output.len() as u64 == MAX_OUTPUT {
            return Err(GitError::TooMuchOutput { limit_mib: MAX_OUTPUT / MIB });
        }
        // One that a signal ended may have left children.
        if ended.status.code().is_some() {
            group.release();
        }
        if !ended.status.success() {
            let said = String::from_utf8_lossy(&ended.stderr);
            return Err(GitError::classify(ended.status.code(), &said));
        }
        Ok(output)
    }
}

/// The fields of git's `-z` output.
pub(crate) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}
