//! The built-in tools, one in each file. A new one also needs a row in `config/built_in_tools.rs`,
//! and the compiler then asks for its arm below.

mod apply_patch;
mod bash;
mod edit;
mod file_tool;
mod glob;
mod grep;
mod read;
mod write;

use std::sync::Arc;
use std::time::Duration;

use self::file_tool::OnThread;
use super::{DescribedTool, FileAccess, Typed, TypedTool};
use crate::config::{APPLY_PATCH, BuiltInId, BuiltInTool};
use crate::process::Shell;

pub(crate) fn apply_patch(files: &Arc<FileAccess>) -> DescribedTool {
    let tool = Arc::new(OnThread::<apply_patch::ApplyPatch>::new(files));
    DescribedTool::new(Arc::new(Typed { name: APPLY_PATCH.to_owned(), read_only: false, tool }))
}

pub(crate) fn built_in(
    files: &Arc<FileAccess>,
    shell: &Arc<Shell>,
    default_timeout: Duration,
) -> Vec<DescribedTool> {
    let build = |row: &BuiltInTool| match row.id {
        BuiltInId::Read => described(row, OnThread::<read::Read>::new(files)),
        BuiltInId::Write => described(row, OnThread::<write::Write>::new(files)),
        BuiltInId::Edit => described(row, OnThread::<edit::Edit>::new(files)),
        BuiltInId::Glob => described(row, OnThread::<glob::Glob>::new(files)),
        BuiltInId::Grep => described(row, OnThread::<grep::Grep>::new(files)),
        BuiltInId::Bash => {
            let secrets = files.secrets.clone();
            described(
                row,
                bash::Bash { shell: Arc::clone(shell), secrets, default_timeout, room: files.room },
            )
        }
    };
    BuiltInTool::ALL.iter().map(build).collect()
}

fn described(row: &BuiltInTool, tool: impl TypedTool) -> DescribedTool {
    let typed =
        Typed { name: row.name.to_owned(), read_only: row.is_read_only(), tool: Arc::new(tool) };
    DescribedTool::new(Arc::new(typed))
}
