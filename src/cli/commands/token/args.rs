//! The arguments of `token`. Every build has them, so that `--help` is the same in all.

use clap::Subcommand;

#[derive(Subcommand)]
pub(crate) enum TokenCommand {
    /// Print a new token; it cannot be shown again
    Create {
        /// Whose it is
        #[arg(long, value_name = "NAME", required_unless_present_any = ["worker", "admin"])]
        user: Option<String>,
        /// A project that it is for (repeatable)
        #[arg(long, value_name = "NAME", value_delimiter = ',')]
        #[arg(required_unless_present_any = ["worker", "admin"])]
        #[arg(conflicts_with_all = ["worker", "admin"])]
        project: Vec<String>,
        /// For a program: past --max-per-user, its tasks wait and are not refused
        #[arg(long, group = "role")]
        service: bool,
        /// For `reckon worker`
        #[arg(long, group = "role")]
        worker: bool,
        /// For every project's tasks
        #[arg(long, group = "role")]
        admin: bool,
    },
    /// List the tokens' ids and rights
    List,
    /// End a token, at once
    Revoke {
        /// Its id, or the token itself
        id: String,
    },
}
