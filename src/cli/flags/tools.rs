//! Which tools a run has.

use std::path::PathBuf;

use clap::Args;

pub(crate) const HEADING: &str = "Tools";

#[derive(Args, Clone, Default)]
pub(crate) struct ToolFlags {
    /// Use a phase's tools: idea, research, plan, implement, review, pr, or your own
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    pub(crate) phase: Option<String>,
    /// Offer only these tools, or such calls as "Bash(git diff:*)"; * is a wildcard
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = HEADING)]
    pub(crate) allowed_tools: Option<Vec<String>>,
    /// Remove these tools, or refuse such calls as "Read(./.env)" (repeatable)
    #[arg(long, value_name = "A,B", help_heading = HEADING)]
    pub(crate) disallowed_tools: Vec<String>,
    /// A file with mcpServers (repeatable)
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    pub(crate) mcp_config: Vec<PathBuf>,
}
