//! `job submit`, `list`, `show`, `logs`, `steer`, `cancel` and `retry`: a server's client.

mod args;
#[cfg(feature = "server")]
mod render;
#[cfg(feature = "server")]
mod run;

pub(crate) use args::ClientCommand;
#[cfg(feature = "server")]
pub(crate) use run::run;

#[cfg(not(feature = "server"))]
use crate::cli::{Ended, invocation::Invocation, lacks_feature};

#[cfg(not(feature = "server"))]
pub(crate) async fn run(_: &Invocation, _: ClientCommand) -> Ended {
    Err(lacks_feature("server"))
}
