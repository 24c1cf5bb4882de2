//! `serve`: the service to which a team hands tasks.

mod args;
#[cfg(feature = "server")]
mod run;

pub(crate) use args::ServeArgs;
#[cfg(feature = "server")]
pub(crate) use run::run;

#[cfg(not(feature = "server"))]
use crate::cli::{Ended, invocation::Invocation, lacks_feature};

#[cfg(not(feature = "server"))]
pub(crate) async fn run(_: &Invocation, _: ServeArgs) -> Ended {
    Err(lacks_feature("server"))
}
