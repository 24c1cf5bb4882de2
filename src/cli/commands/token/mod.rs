//! `token`: makes, lists and revokes a server's tokens.

mod args;
#[cfg(feature = "server")]
mod run;

pub(crate) use args::TokenCommand;
#[cfg(feature = "server")]
pub(crate) use run::run;

#[cfg(not(feature = "server"))]
use crate::cli::{Ended, invocation::Invocation, lacks_feature};

#[cfg(not(feature = "server"))]
pub(crate) async fn run(_: &Invocation, _: TokenCommand) -> Ended {
    Err(lacks_feature("server"))
}
