//! `token`: makes, lists and revokes a server's tokens.

#[cfg(feature = "server")]
mod enabled;

use clap::Subcommand;

#[cfg(feature = "server")]
pub(crate) use enabled::*;

#[derive(Subcommand)]
pub(crate) enum TokenCommand {
    /// Print a new token; it cannot be shown again
    Create {
        /// Whose it is
        #[arg(long, value_name = "NAME", required_unless_present_any = ["worker", "admin"])]
        user: Option<String>,
        /// A project that it is for (repeatable)
        #[arg(long, value_name = "NAME", value_delimiter = ',', required_unless_present_any = ["worker", "admin"], conflicts_with_all = ["worker", "admin"])]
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

#[cfg(not(feature = "server"))]
pub(crate) async fn run(
    _: &crate::cli::invocation::Invocation,
    _: TokenCommand,
) -> crate::cli::Ended {
    Err(crate::cli::lacks_feature("server"))
}
