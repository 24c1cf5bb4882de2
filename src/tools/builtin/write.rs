//! The Write tool.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::file_tool::FileTool;
use super::read::{DEFAULT_LINES, cut_lines};
use crate::text;
use crate::tools::fs::change::{Change, explain};
use crate::tools::fs::line_ends::decode_lines;
use crate::tools::fs::splice;
use crate::tools::{FileAccess, ToolOutput};

/// How many line numbers a refusal lists.
const MAX_LISTED: usize = 10;

pub(crate) struct Write;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Args {
    /// The file to write
    file_path: String,
    /// Its whole content
    content: String,
}

impl FileTool for Write {
    type Args = Args;
    const DESCRIPTION: &str = "Create a file, and its folders, or replace all of a file that you \
        have Read. To change part of a file, use Edit.";

    fn run(
        workspace: &FileAccess,
        args: Args,
        _: &CancellationToken,
    ) -> Result<ToolOutput, String> {
        if args.file_path.ends_with('/') {
            return Err(format!("{} names a folder; give a file's path.", args.file_path));
        }
        let path = workspace.writable(&args.file_path)?;
        let name = workspace.show(&path);
        let lines = text::counted(args.content.lines().count(), "line");
        if !path.exists() {
            let content = workspace.unmask(args.content, &[])?;
            let change =
                Change { path: &path, before: None, after: content.as_bytes(), known: true };
            return change.store(workspace, &format!("Created {name} ({lines})."));
        }
        let (before, version) = workspace.load(&path)?;
        if !workspace.has_seen(&path, &version) {
            let has_changed = workspace.seen_version(&path).is_some();
            return Err(explain_unread(workspace, &name, &before, has_changed));
        }
        let content = workspace.unmask(args.content, &before)?;
        let after =
            splice::rewrite(&before, &content).map_err(|refusal| explain(&refusal, &name))?;
        let change = Change { path: &path, before: Some(&before), after: &after, known: true };
        change.store(workspace, &format!("Wrote {name} ({lines})."))
    }
}

/// Why a file may not be replaced, and what to do. The advice follows from the file's `content`
/// alone, so it is the same after a resume.
fn explain_unread(workspace: &FileAccess, name: &str, content: &[u8], has_changed: bool) -> String {
    let cause = if has_changed {
        format!("{name} has changed since you read it.")
    } else {
        format!("{name} exists and you have not read it all.")
    };
    let content = decode_lines(content);
    if let Some(number) = cut_lines(workspace, &content, 1).first() {
        return format!(
            "{cause} Line {number} is too long for Read to show. Change the file with Edit. To \
             replace all of it unseen, delete it with Bash first, and then Write it."
        );
    }
    let long_lines = cut_lines(workspace, &content, DEFAULT_LINES);
    if !long_lines.is_empty() {
        let listed = long_lines.iter().take(MAX_LISTED).join(", ");
        let more = if long_lines.len() > MAX_LISTED { ", …" } else { "" };
        return format!(
            "{cause} Read cuts its long lines ({listed}{more}). Read it to its end, and then each \
             of those with its offset and limit=1. Or use Edit, or delete the file with Bash \
             first and then Write it."
        );
    }
    if has_changed {
        format!("{cause} Read it again first.")
    } else {
        format!("{cause} Read it to its end first, or use Edit.")
    }
}
