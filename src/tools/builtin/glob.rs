//! The Glob tool.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::file_tool::FileTool;
use crate::files::split_glob;
use crate::tools::fs::walk::{Amount, Findings, PathFilter, Walk};
use crate::tools::{FileAccess, Reader, ToolOutput};

pub(crate) struct Glob;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Args {
    /// Such as src/**/*.{js,ts}. With no slash it matches names at any depth
    pattern: String,
    /// The folder to search (default: the working directory)
    path: Option<String>,
}

impl FileTool for Glob {
    type Args = Args;
    const DESCRIPTION: &str = "List files whose path matches a glob, sorted. Leaves out what git \
        ignores, unless path names it.";

    fn run(
        workspace: &FileAccess,
        args: Args,
        stop: &CancellationToken,
    ) -> Result<ToolOutput, String> {
        let base = args.path.as_deref().filter(|path| !path.is_empty()).unwrap_or(".");
        let mut root = workspace.readable(base)?;
        // A file that is named in full is found even if it is ignored, or has brackets in its name.
        let named: PathBuf = root.join(&args.pattern).components().collect();
        if named.is_file() && args.pattern.contains('/') {
            workspace.readable(&named.to_string_lossy())?;
            let end = if workspace.reader == Reader::Script { "" } else { "\n" };
            return Ok(ToolOutput::text(format!("{}{end}", workspace.show(&named))));
        }
        let mut pattern = args.pattern.clone();
        if pattern.ends_with('/') {
            pattern += "**";
        }
        if ["/", "../", "~/"].iter().any(|outside| pattern.starts_with(outside)) {
            let (folder, rest) = split_glob(&pattern);
            let from_base = Path::new(base).join(folder);
            root = workspace.readable(if folder.starts_with('~') {
                folder
            } else {
                from_base.to_str().unwrap_or(folder)
            })?;
            pattern = format!("/{rest}");
        }
        if root.is_file() {
            return Err(format!("{} is a file, and path must be a folder.", workspace.show(&root)));
        }
        let walk = Walk {
            workspace,
            root: &root,
            filter: Some(PathFilter::new(&pattern)?),
            types: None,
            stop,
        };
        let list =
            |path: &Path| Ok(Findings { lines: vec![workspace.show(path).into_owned()], count: 1 });
        let results = walk.run(Amount { lines: usize::MAX, bytes: workspace.room }, || list)?;

        let (mut text, shown) = results.page(0, usize::MAX, workspace.room);
        if workspace.reader == Reader::Script {
            let is_cut = shown < results.total;
            return results.into_data(text, is_cut);
        }
        if results.total == 0 {
            text = "No files match. Folders are not listed: use **/ to go deeper.\n".to_owned();
        } else if shown < results.total {
            text += &format!(
                "[Cut: these are the first {shown} of {} files. Narrow the pattern or the path.]\n",
                results.total
            );
        }
        Ok(ToolOutput::text(text + &results.skipped_note()))
    }
}
