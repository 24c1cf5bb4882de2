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
use crate::evidence::Tree;
use crate::files;
use crate::process::{Replacement, Shell, Source, remove_tree, replace_files};
use crate::run::Mode;
use crate::text::{self, listed};
use crate::workspace::sources::{Original, Sources};

const TIME_TO_COMPARE: Duration = Duration::from_secs(60);

impl ExtraRunner<'_> {
    /// `before` is from just before the checks ran.
    pub(in crate::run) async fn undo_rewrites(&self, before: &Sources) {
        let is_alone = self.spec.mode == Mode::ChecksOnly;
        let mut originals = before.rewritten().unwrap_or_default();
        // An agent that adds a dependency leaves it to the build to lock it.
        originals.retain(|original| is_alone || !original.is_lockfile());
        if !originals.is_empty() {
            let all = names(&originals.iter().collect_vec());
            match self.put_back(&originals).await {
                Ok(put_back) if put_back.is_empty() => {}
                Ok(put_back) => self.recorder.warn(format!(
                    "the project's own checks rewrite {}, which reckon has put back; their verdict \
                     is on the rewritten files",
                    names(&put_back)
                )),
                Err(why) => self.recorder.warn(format!(
                    "{all} changed while the checks ran, and stays so, as reckon cannot tell whether \
                     they did it ({why}); {}",
                    self.keep(&originals).unwrap_or_else(|error| format!("no copy was kept: {error}"))
                )),
            }
        }
        if is_alone {
            for path in before.litter() {
                remove_tree(&path);
            }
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
            script += &format!("cksum 2>/dev/null <'./{path}' || echo gone\n");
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

    /// Says where the copies are.
    fn keep(&self, originals: &[Original]) -> io::Result<String> {
        let folder = self.spec.workspace.run_folder.spill().join("before-checks");
        for Original { path, content, .. } in originals {
            files::write_private(&folder.join(path), content)?;
        }
        Ok(format!("the earlier versions are in {}", folder.display()))
    }
}

fn names(originals: &[&Original]) -> String {
    listed(originals.iter().map(|original| original.path.to_string_lossy()))
}
