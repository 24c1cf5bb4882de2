//! The arguments of `operator`. Every build has them, so that `--help` is the same in all.

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct OperatorArgs {
    #[command(subcommand)]
    pub(crate) command: Option<OperatorCommand>,
    /// A namespace to watch (repeatable) [default: the kubeconfig's, or the Pod's own]
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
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
