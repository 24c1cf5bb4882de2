//! The Edit tool.

use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::file_tool::FileTool;
use crate::text;
use crate::tools::fs::access::MAX_REWRITE;
use crate::tools::fs::change::{Change, explain};
use crate::tools::fs::line_ends::decode_lines;
use crate::tools::fs::near_miss::near_miss;
use crate::tools::fs::splice;
use crate::tools::fs::splice::Refusal;
use crate::tools::{FileAccess, ToolOutput};

pub(crate) struct Edit;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Args {
    /// The file to change
    file_path: String,
    /// The exact text to replace
    old_string: String,
    /// The text to put in its place
    new_string: String,
    /// Replace every occurrence
    #[serde(default)]
    replace_all: bool,
}

impl FileTool for Edit {
    type Args = Args;
    const DESCRIPTION: &str = "Replace exact text in a file. Copy old_string from what Read \
        showed, with its indentation and without the line numbers. It must match exactly one \
        place, so add surrounding lines if needed, or set replace_all. Line endings and encoding \
        are kept.";

    fn run(
        workspace: &FileAccess,
        args: Args,
        _: &CancellationToken,
    ) -> Result<ToolOutput, String> {
        if args.old_string.is_empty() {
            return Err("old_string is empty. To create a file use Write; to insert, replace a \
                neighbouring line."
                .into());
        }
        if args.old_string == args.new_string {
            return Err("old_string and new_string are the same, so nothing would change.".into());
        }
        let path = workspace.writable(&args.file_path)?;
        let name = workspace.show(&path);
        let (before, version) = workspace.load(&path)?;
        // A mask that stands in the file as text is matched, so that it can be removed.
        let old = workspace.unmask(args.old_string.clone(), &before).unwrap_or(args.old_string);
        let new = workspace.unmask(args.new_string, &before)?;
        let (after, count) = splice::edit(
            &before,
            &old,
            &new,
            args.replace_all,
            MAX_REWRITE as usize,
        )
        .map_err(|refusal| {
            let message = explain(&refusal, &name);
            if refusal != Refusal::NotFound {
                return message;
            }
            if old.split_once('→').is_some_and(|(number, _)| number.trim().parse::<u64>().is_ok())
            {
                return format!("{message} Leave out the line numbers and arrows that Read shows.");
            }
            let mask = |text| workspace.secrets.mask(text);
            let content = decode_lines(&before);
            let advice = near_miss(&mask(&content), &mask(&old));
            format!(
                "{message} {}",
                advice.as_deref().unwrap_or("Read the file to see what it holds now.")
            )
        })?;
        let known = workspace.has_seen(&path, &version);
        let change = Change { path: &path, before: Some(&before), after: &after, known };
        let summary = format!("Edited {name} ({}).", text::counted(count, "replacement"));
        let mut output = change.store(workspace, &summary)?;
        if count > 1 {
            // The model may not have meant all of these places.
            output.result.unsent = None;
        }
        Ok(output)
    }
}
