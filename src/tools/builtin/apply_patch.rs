//! The apply_patch tool: Edit, in the form that GPT models are trained on. A whole patch is checked
//! before any file is written.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::file_tool::FileTool;
use crate::tools::fs::access::MAX_REWRITE;
use crate::tools::fs::change::{Change, explain};
use crate::tools::fs::encoding::is_binary;
use crate::tools::fs::line_ends::decode_lines;
use crate::tools::fs::patch::{self, Action, FilePatch, Hunk};
use crate::tools::fs::replace::{remove_file, rename_file};
use crate::tools::fs::splice::{self, Refusal};
use crate::tools::{FileAccess, ToolOutput};

pub(crate) struct ApplyPatch;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Args {
    /// The whole patch
    input: String,
}

/// One file's part of a patch, ready to be carried out.
struct Step {
    path: PathBuf,
    move_to: Option<PathBuf>,
    /// `None` for a new file.
    before: Option<Vec<u8>>,
    /// `None` for a deletion.
    after: Option<Vec<u8>>,
    /// Whether the model knows all of the new content.
    known: bool,
    /// The model must see where its hunks went.
    shows_diff: bool,
}

impl FileTool for ApplyPatch {
    type Args = Args;
    const DESCRIPTION: &str = "Change, add, move or delete files with one patch:\n\
        *** Begin Patch\n*** Update File: a.py\n*** Move to: optional.py\n@@ def f():\n kept\n\
        -removed\n+added\n*** Add File: b.py\n+line\n*** Delete File: c.py\n*** End Patch";

    fn run(
        workspace: &FileAccess,
        args: Args,
        _: &CancellationToken,
    ) -> Result<ToolOutput, String> {
        let steps = plan(workspace, &args.input)
            .map_err(|why| format!("{}\nNo file was changed.", why.trim_end()))?;
        let mut output = ToolOutput::default();
        for step in steps {
            if let Err(why) = step.carry_out(workspace, &mut output) {
                output.result.is_error = true;
                // A diff would be shown in place of the error.
                output.diff = None;
                output.result.text += &format!("{why}\nThe rest of the patch was not applied.");
                break;
            }
        }
        Ok(output)
    }
}

fn plan(workspace: &FileAccess, patch: &str) -> Result<Vec<Step>, String> {
    let files = patch::parse(patch)?;
    let named = files.iter().flat_map(|file| match &file.action {
        Action::Update { move_to: Some(to), .. } if *to != file.path => vec![&file.path, to],
        _ => vec![&file.path],
    });
    let paths: Vec<_> = named.map(|path| workspace.writable(path)).try_collect()?;
    if let Some(path) = paths.iter().duplicates().next() {
        return Err(format!(
            "the patch names {} twice. Put all its hunks under one `*** Update File`, or replace \
             all of it with Write.",
            workspace.show(path)
        ));
    }
    let mut steps = Vec::new();
    let mut size = 0;
    for file in files {
        let step = Step::of(workspace, file)?;
        size += step.before.as_ref().map_or(0, Vec::len) as u64;
        if size > MAX_REWRITE {
            return Err("these files are too large for one patch; send several.".to_owned());
        }
        steps.push(step);
    }
    Ok(steps)
}

impl Step {
    fn of(workspace: &FileAccess, file: FilePatch) -> Result<Self, String> {
        let path = workspace.writable(&file.path)?;
        let name = workspace.show(&path).into_owned();
        let (move_to, hunks) = match file.action {
            Action::Add { content } => {
                check_is_free(workspace, &file.path, &path)?;
                let after = Some(workspace.unmask(content, &[])?.into_bytes());
                return Ok(Self {
                    path,
                    move_to: None,
                    before: None,
                    after,
                    known: true,
                    shows_diff: false,
                });
            }
            Action::Delete => (None, None),
            Action::Update { move_to: None, hunks } if hunks.is_empty() => {
                return Err(format!("the patch has no hunk for {name}."));
            }
            Action::Update { move_to, hunks } => (move_to, Some(hunks)),
        };
        let (before, version) = workspace.load(&path)?;
        if path.metadata().is_ok_and(|metadata| metadata.permissions().readonly()) {
            return Err(format!("{name} is read-only."));
        }
        let mut target = None;
        if let Some(given) = move_to {
            let resolved = workspace.writable(&given)?;
            if resolved != path {
                check_is_free(workspace, &given, &resolved)?;
                target = Some(resolved);
            }
        }
        if (hunks.is_none() || target.is_some()) && workspace.is_link(&file.path) {
            return Err(format!("{} is a link; remove or move it with Bash.", file.path));
        }
        let (mut after, mut shows_diff) = (None, false);
        if let Some(hunks) = hunks {
            let (bytes, is_doubtful) = patched(workspace, &name, &before, &hunks)?;
            (after, shows_diff) = (Some(bytes), is_doubtful);
        }
        let known = workspace.has_seen(&path, &version);
        Ok(Self { path, move_to: target, before: Some(before), after, known, shows_diff })
    }

    /// Adds to `output` what it has done, even if it then fails.
    fn carry_out(self, workspace: &FileAccess, output: &mut ToolOutput) -> Result<(), String> {
        let name = workspace.show(&self.path);
        let mut summary = match self.before {
            Some(_) => format!("Edited {name}."),
            None => format!("Created {name}."),
        };
        if let Some(target) = &self.move_to {
            rename_file(&self.path, target).map_err(|why| format!("cannot move {name}: {why}"))?;
            output.files.push(workspace.touch(&self.path, true, None));
            summary = format!("Moved {name} to {}.", workspace.show(target));
        }
        let change = Change {
            path: self.move_to.as_ref().unwrap_or(&self.path),
            before: self.before.as_deref(),
            after: self.after.as_deref().unwrap_or_default(),
            known: self.known,
        };
        let done = if self.after.is_some() {
            change.store(workspace, &summary)?
        } else {
            remove_file(&self.path).map_err(|why| format!("cannot delete {name}: {why}"))?;
            summary = format!("Deleted {name}.");
            change.describe(workspace, &summary, None)
        };
        output.result.text += if self.shows_diff { done.result.text.trim_end() } else { &summary };
        output.result.text.push('\n');
        output.files.extend(done.files);
        let diff = output.diff.get_or_insert_default();
        if diff.len() < workspace.room {
            diff.extend(done.diff);
        }
        Ok(())
    }
}

fn check_is_free(workspace: &FileAccess, given: &str, path: &Path) -> Result<(), String> {
    if given.ends_with('/') {
        return Err(format!("{given} names a folder; give a file's path."));
    }
    if path.exists() {
        let name = workspace.show(path);
        return Err(format!("{name} exists. Use `*** Update File`, or replace it with Write."));
    }
    Ok(())
}

/// The new content, and whether there is a doubt about it. The model saw the file with its secrets
/// masked, so that is what the hunks are applied to.
fn patched(
    workspace: &FileAccess,
    name: &str,
    before: &[u8],
    hunks: &[Hunk],
) -> Result<(Vec<u8>, bool), String> {
    if hunks.is_empty() {
        return Ok((before.to_vec(), false));
    }
    if is_binary(before) {
        return Err(format!("{name} is a binary file."));
    }
    let content = decode_lines(before);
    let changed = patch::apply(&workspace.secrets.mask(&content), hunks)
        .map_err(|why| format!("in {name}, {why}"))?;
    if changed.text.contains("\r\n") {
        return Err(format!("{name} has a line that ends in a stray CR; change it with Edit."));
    }
    let after = splice::rewrite(before, &workspace.unmask(changed.text, before)?)
        .map_err(|refusal| explain(&refusal, name))?;
    if after.len() as u64 > MAX_REWRITE {
        return Err(explain(&Refusal::TooLarge, name));
    }
    Ok((after, changed.is_doubtful))
}
