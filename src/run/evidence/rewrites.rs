//! Undoes what detected checks do to the user's files, as a `lint` script with `--fix` does.
//!
//! The user may have saved a file while the checks ran, and that must stay. So a file is put back only
//! if the checks change it again in an extra run, where nobody else can.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use itertools::Itertools;

use super::extra_run::{ExtraRunner, Request, Scratch};
use super::plain_copy;
use crate::config::Check;
use crate::detect::looks_detected;
use crate::evidence::Tree;
use crate::files;
use crate::git::Git;
use crate::process::{Replacement, Shell, Source, remove_tree, replace_files};
use crate::run::recorder::Recorder;
use crate::run::{Mode, RunSpec};
use crate::text::{self, listed};
use crate::workspace::sources::{Original, Sources};

const TIME_TO_COMPARE: Duration = Duration::from_secs(60);

/// The user's files as they were before a round of checks. When this is dropped, as also when the run
/// is stopped, each that has changed and was not put back is kept in the run's folder.
pub(in crate::run) struct Originals<'a> {
    sources: Sources,
    spec: &'a RunSpec,
    recorder: &'a Recorder,
}

impl<'a> Originals<'a> {
    /// `None` if the user has chosen the checks, or if nobody else has the workspace open.
    pub(in crate::run) async fn take(spec: &'a RunSpec, recorder: &'a Recorder) -> Option<Self> {
        if spec.owns_workspace() || !spec.checks.commands.iter().any(looks_detected) {
            return None;
        }
        let root = spec.workspace.root.clone();
        let scratch = spec.workspace.run_folder.baseline();
        let tracked = Git::at(&root, &spec.workspace.env).tracked_though_ignored().await;
        let copied = tokio::task::spawn_blocking(move || Sources::copy(&root, tracked, &scratch));
        let warn = |error: &_| {
            recorder.warn(format!("what the checks rewrite cannot be put back: {error}"))
        };
        Some(Self { sources: copied.await.ok()?.inspect_err(warn).ok()?, spec, recorder })
    }

    fn of_changed(&self) -> Vec<Original> {
        let mut originals = self.sources.rewritten().unwrap_or_default();
        // An agent that adds a dependency leaves it to the build to lock it.
        originals.retain(|original| self.spec.mode == Mode::ChecksOnly || !original.is_lockfile());
        originals
    }
}

impl Drop for Originals<'_> {
    fn drop(&mut self) {
        let originals = self.of_changed();
        if originals.is_empty() {
            return;
        }
        let folder = self.spec.workspace.run_folder.spill().join("before-checks");
        let keep = |it: &Original| files::write_private(&folder.join(&it.path), &it.content);
        let kept = match originals.iter().try_for_each(keep) {
            Ok(()) => format!("the earlier versions are in {}", folder.display()),
            Err(error) => format!("the earlier versions could not be kept: {error}"),
        };
        let names = names(&originals.iter().collect_vec());
        self.recorder.warn(format!("you or the checks changed {names} while they ran; {kept}"));
    }
}

impl ExtraRunner<'_> {
    pub(in crate::run) async fn undo_rewrites(&self, before: Originals<'_>) {
        let originals = before.of_changed();
        if !originals.is_empty()
            && let Ok(put_back @ [_, ..]) = self.put_back(&originals).await.as_deref()
        {
            self.recorder.warn(format!(
                "the project's own checks rewrite {}, which reckon has put back; their verdict is \
                 on the rewritten files",
                names(put_back)
            ));
        }
        if self.spec.mode != Mode::ChecksOnly {
            return;
        }
        let commands = self.spec.checks.commands.iter().map(Check::command).join(" ");
        let litter = before.sources.litter(&commands);
        for path in &litter {
            remove_tree(&self.spec.workspace.root.join(path));
        }
        if !litter.is_empty() {
            let names = listed(litter.iter().map(|path| path.to_string_lossy()));
            self.recorder
                .warn(format!("removed {names}, which the checks built and git does not ignore"));
        }
    }

    /// Returns those that the checks change.
    async fn put_back<'o>(&self, originals: &'o [Original]) -> io::Result<Vec<&'o Original>> {
        let scratch = Scratch::new(self.spec)?;
        let mut replacements = Vec::new();
        for (number, Original { path, content, mode, .. }) in originals.iter().enumerate() {
            let file = scratch.sources().join(number.to_string());
            std::fs::write(&file, content)?;
            let with = Some(Source { file: file.into(), mode: *mode, modified: None });
            replacements.push(Replacement { path: path.into(), with });
        }
        let shell = match self.open_view(&scratch, replacements.clone()).await {
            Err(_) if self.spec.tools.sandbox.is_enforced() => {
                plain_copy::open(self.spec, &scratch.0, &replacements).await?
            }
            shell => shell?,
        };
        let changed = self.changed_by_checks(&shell, originals).await;
        shell.shut_down().await;
        let changed = changed?;
        let own = changed.iter().map(|place| replacements[*place].clone()).collect_vec();
        let workspace = &self.spec.workspace;
        replace_files(&workspace.root, &workspace.cwd, &own)?;
        Ok(changed.iter().map(|place| &originals[*place]).collect())
    }

    /// Their places among `originals`.
    async fn changed_by_checks(
        &self,
        shell: &Shell,
        originals: &[Original],
    ) -> io::Result<BTreeSet<usize>> {
        let workspace = &self.spec.workspace;
        let depth =
            workspace.cwd.strip_prefix(&workspace.root).map_or(0, |rest| rest.iter().count());
        let mut script = format!("cd ./{}\n", "../".repeat(depth));
        for original in originals {
            let path = original.path.to_string_lossy().replace('\'', r"'\''");
            script +=
                &format!("echo $(cksum 2>/dev/null <'./{path}'; [ -x './{path}' ] && echo x)\n");
        }
        let sums = async || {
            let mut output = Vec::new();
            shell.run(&script, TIME_TO_COMPARE, |bytes| output.extend_from_slice(bytes)).await?;
            io::Result::Ok(text::lenient(&output).lines().map(str::to_owned).collect_vec())
        };
        let before = sums().await?;
        let request = Request::of(Tree::Current, self.spec.checks.commands.len());
        self.run_checks(shell, &request)
            .await
            .map_err(io::Error::other)?
            .map_err(|_| io::Error::other("they could not be run again"))?;
        let after = sums().await?;
        Ok((0..originals.len()).filter(|place| before.get(*place) != after.get(*place)).collect())
    }
}

fn names(originals: &[&Original]) -> String {
    listed(originals.iter().map(|original| original.path.to_string_lossy()))
}
