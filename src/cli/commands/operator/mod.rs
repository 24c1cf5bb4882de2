//! `operator`, the Pods that it makes, and the server's executor for them.

#[cfg(feature = "kubernetes")]
mod enabled;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};

#[cfg(feature = "kubernetes")]
pub(crate) use enabled::*;

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct OperatorArgs {
    #[command(subcommand)]
    pub(crate) command: Option<OperatorCommand>,
    /// A namespace to watch (repeatable) [default: the kubeconfig's, or the Pod's own]
    #[arg(short, long, value_name = "NAME", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    pub(crate) namespace: Vec<String>,
    /// Watch every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    pub(crate) all_namespaces: bool,
}

#[derive(Subcommand)]
pub(crate) enum OperatorCommand {
    /// Print the definition of AgenticSession, for `kubectl apply -f -`
    Crd,
}

#[cfg(not(feature = "kubernetes"))]
pub(crate) async fn run(
    _: &crate::cli::invocation::Invocation,
    _: OperatorArgs,
) -> crate::cli::Ended {
    Err(crate::cli::lacks_feature("kubernetes"))
}

#[cfg(not(feature = "kubernetes"))]
pub(crate) async fn run_session(
    _: &crate::cli::invocation::Invocation,
    _name: &str,
    _: crate::workflow::RunTemplate,
) -> crate::cli::Ended {
    Err(crate::cli::lacks_feature("kubernetes"))
}
