//! The `process` kind: any command, whose output is only text.

use serde_json::{Value, json};

use crate::config::Kind;
use crate::environment::Environment;
use crate::runners::subprocess::dialect::{CliCommand, CliEvent, CliStart, Dialect};
use crate::runners::subprocess::vendor::{
    Capabilities, CostReports, Instructions, Output, UsageReports, Vendor,
};

pub(super) static VENDOR: Vendor = Vendor {
    kind: Kind::Process,
    install_advice: "install it, with its arguments in agent.args",
    oldest_version: None,
    feature_listing: None,
    login_advice: "Give it its key in agent.env.",
    credentials: |_, _| Environment::default(),
    provider_urls: |_, _| Vec::new(),
    state_folders: |_| Vec::new(),
    account_file: |_| None,
    guarded_settings: &[],
    temp_variable: None,
    dialect: || Box::new(Plain),
    capabilities: Capabilities {
        output: Output::Text,
        usage: UsageReports::Never,
        cost: CostReports::Never,
        instructions: Instructions::NotWanted,
        removes_tools: false,
        lacks_tools: &[],
        couples_write_and_edit: false,
        limits_iterations: false,
        limits_output_tokens: false,
        can_ignore_project: true,
        takes_system_prompt: false,
        has_slash_commands: false,
    },
};

struct Plain;

impl Dialect for Plain {
    fn command(&mut self, invocation: &CliStart) -> std::io::Result<CliCommand> {
        let mut command = CliCommand::default();
        command.add(invocation.args);
        if invocation.endpoint.is_some() {
            command.set("RECKON_MCP_CONFIG", json!({ "mcpServers": invocation.server_entries() }));
        }
        Ok(command)
    }

    fn parse_line(&mut self, _: Value) -> Vec<CliEvent> {
        Vec::new()
    }
}
