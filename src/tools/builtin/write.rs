//! The Write tool.

use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use crate::text;
use crate::tools::fs::change::{Change, explain};
use crate::tools::fs::splice;
use crate::tools::{FileAccess, FileTool, ToolOutput};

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
    const NAME: &str = "Write";
    const DESCRIPTION: &str = "Create a file, and its folders, or replace all of a file that you have Read. \
        To change part of a file, use Edit.";
    const READ_ONLY: bool = false;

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
        match workspace.seen_version(&path) {
            None => {
                return Err(format!(
                    "{name} exists and you have not read it all. Read it to its end first, or use Edit."
                ));
            }
            seen if seen != version => {
                return Err(format!("{name} has changed since you read it. Read it again first."));
            }
            Some(_) => {}
        }
        let content = workspace.unmask(args.content, &before)?;
        let after =
            splice::rewrite(&before, &content).map_err(|refusal| explain(&refusal, &name))?;
        let change = Change { path: &path, before: Some(&before), after: &after, known: true };
        change.store(workspace, &format!("Wrote {name} ({lines})."))
    }
}
