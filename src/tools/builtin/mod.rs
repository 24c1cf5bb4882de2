//! The built-in tools, one in each file. A new one also needs a row in `config/built_in_tools.rs`,
//! and the compiler then asks for its arm below.

mod bash;
mod edit;
mod file_tool;
mod glob;
mod grep;
mod read;
mod write;

use std::sync::Arc;

use self::file_tool::OnThread;
use super::{DescribedTool, FileAccess, Typed, TypedTool};
use crate::config::{BuiltInId, BuiltInTool};
use crate::process::Shell;

pub(crate) fn built_in(files: &Arc<FileAccess>, shell: &Arc<Shell>) -> Vec<DescribedTool> {
    let build = |row: &BuiltInTool| match row.id {
        BuiltInId::Read => described(row, OnThread::<read::Read>::new(files)),
        BuiltInId::Write => described(row, OnThread::<write::Write>::new(files)),
        BuiltInId::Edit => described(row, OnThread::<edit::Edit>::new(files)),
        BuiltInId::Glob => described(row, OnThread::<glob::Glob>::new(files)),
        BuiltInId::Grep => described(row, OnThread::<grep::Grep>::new(files)),
        BuiltInId::Bash => {
            described(row, bash::Bash { shell: Arc::clone(shell), secrets: files.secrets.clone() })
        }
    };
    BuiltInTool::ALL.iter().map(build).collect()
}

fn described(row: &BuiltInTool, tool: impl TypedTool) -> DescribedTool {
    let typed =
        Typed { name: row.name.to_owned(), read_only: row.is_read_only(), tool: Arc::new(tool) };
    DescribedTool::new(Arc::new(typed))
}
