//! What commands may touch.

use std::path::PathBuf;

use clap::Args;

use super::given_list;
use crate::config::{SandboxMode, SandboxSettings};

pub(crate) const HEADING: &str = "Sandbox";

#[derive(Args, Clone, Default)]
pub(crate) struct SandboxFlags {
    /// workspace, read-only or off [default: workspace]
    #[arg(long, value_name = "MODE", help_heading = HEADING)]
    sandbox: Option<SandboxMode>,
    /// Cut the commands' network, loopback included
    #[arg(long, help_heading = HEADING)]
    no_network: bool,
    /// Let commands reach only this HOST[:PORT], *.DOMAIN or `registries` (repeatable)
    #[arg(long, value_name = "HOST", help_heading = HEADING, conflicts_with = "no_network")]
    allow_host: Vec<String>,
    /// Also allow writing here (repeatable)
    #[arg(long, value_name = "PATH", help_heading = HEADING)]
    pub(crate) add_dir: Vec<String>,
    /// Allow reading this credential store (repeatable)
    #[arg(long, value_name = "PATH", help_heading = HEADING)]
    pub(crate) allow_read: Vec<String>,
    /// Give commands this secret-looking variable (repeatable)
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    pass_env: Vec<String>,
}

impl SandboxFlags {
    pub(super) fn settings(&self) -> SandboxSettings {
        SandboxSettings {
            mode: self.sandbox,
            network: if self.no_network { Some(false) } else { None },
            allowed_hosts: given_list(&self.allow_host, String::from),
            writable: given_list(&self.add_dir, PathBuf::from),
            readable: given_list(&self.allow_read, PathBuf::from),
            pass_env: given_list(&self.pass_env, String::from),
        }
    }
}
