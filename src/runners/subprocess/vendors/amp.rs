//! Amp, as its help and its SDK's types describe it.

use serde_json::{Value, json};

use super::claude::Claude;
use crate::config::Kind;
use crate::runners::subprocess::dialect::{CliCommand, CliEvent, CliStart, Dialect};
use crate::runners::subprocess::vendor::{
    Capabilities, CostReports, Instructions, Output, UsageReports, Vendor, urls_of, xdg_folders,
};

pub(super) static VENDOR: Vendor = Vendor {
    kind: Kind::Amp,
    install_advice: "install it with `npm install -g @ampcode/cli`",
    login_advice: "Check AMP_API_KEY, or log in with `amp login`.",
    credentials: |env, _| env.filtered(|name| name.starts_with("AMP_")),
    provider_urls: |env, _| urls_of(env, "AMP_URL", &["ampcode.com"]),
    state_folders: |env| xdg_folders(env, "amp"),
    account_file: |_| None,
    guarded_settings: &["settings.json", "AGENTS.md", "plugins", "tools"],
    temp_variable: None,
    dialect: || Box::<Amp>::default(),
    capabilities: Capabilities {
        output: Output::Events,
        usage: UsageReports::PerStep,
        cost: CostReports::Never,
        instructions: Instructions::ReadsAll,
        removes_tools: true,
        couples_write_and_edit: false,
        limits_iterations: false,
        limits_output_tokens: false,
        can_ignore_project: false,
        takes_system_prompt: false,
        has_slash_commands: true,
    },
};

struct ToolName {
    reckon: &'static str,
    amp: &'static str,
}

const TOOLS: [ToolName; 6] = [
    ToolName { reckon: "Read", amp: "Read" },
    ToolName { reckon: "Write", amp: "create_file" },
    ToolName { reckon: "Edit", amp: "edit_file" },
    ToolName { reckon: "Glob", amp: "glob" },
    ToolName { reckon: "Grep", amp: "Grep" },
    ToolName { reckon: "Bash", amp: "Bash" },
];

/// Amp prints the same events as Claude Code.
#[derive(Default)]
struct Amp(Claude);

impl Dialect for Amp {
    fn command(&self, invocation: &CliStart) -> std::io::Result<CliCommand> {
        let settings = json!({
            "amp.tools.enable": enabled_tools(invocation),
            "amp.dangerouslyAllowAll": true,
            "amp.updates.mode": "disabled",
        });
        let file = invocation.files.join("amp-settings.json");
        std::fs::write(&file, settings.to_string())?;

        let mut command = CliCommand::default();
        if let Some(thread) = invocation.session {
            command.add(["threads", "continue", thread]);
        }
        // An archived thread could not be continued for a repair.
        command.add(["--execute", "--stream-json", "--no-archive-after-execute"]);
        command.add(["--settings-file", &file.to_string_lossy()]);
        if invocation.endpoint.is_some() {
            command.add(["--mcp-config", &invocation.server_entries().to_string()]);
        }
        command.option("--mode", invocation.model);
        command.add(invocation.args);
        Ok(command)
    }

    fn parse_line(&mut self, line: Value) -> Vec<CliEvent> {
        let mut events = self.0.parse_line(line);
        for event in &mut events {
            if let CliEvent::CallStarted { tool, .. } = event
                && let Some(name) = TOOLS.iter().find(|name| name.amp == tool)
            {
                *tool = name.reckon.to_owned();
            }
        }
        events
    }
}

fn enabled_tools(invocation: &CliStart) -> Vec<String> {
    let allowed = TOOLS.iter().filter(|name| invocation.tools.contains(&name.reckon));
    let mut enabled: Vec<_> = allowed.map(|name| name.amp.to_owned()).collect();
    enabled.extend(invocation.servers().map(|(name, _)| format!("mcp__{name}__*")));
    // An empty list might mean no restriction, so one name that matches nothing is always there.
    enabled.push("none".to_owned());
    enabled
}
