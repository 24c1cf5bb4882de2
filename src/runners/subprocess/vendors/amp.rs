//! Amp, as its help and the code in its package describe it. Its mode chooses its tools.

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::claude::Claude;
use crate::config::Kind;
use crate::process::Version;
use crate::runners::subprocess::dialect::{CliCommand, CliEvent, CliStart, Dialect};
use crate::runners::subprocess::lenient::LenientList;
use crate::runners::subprocess::vendor::{
    Capabilities, CostReports, Instructions, Output, UsageReports, Vendor, urls_of, xdg_folders,
};
use crate::tools::paths_in_patch;

pub(super) static VENDOR: Vendor = Vendor {
    kind: Kind::Amp,
    install_advice: "install it with `npm install -g @ampcode/cli`",
    oldest_version: Some(Version([0, 0, 1_790_142_911])),
    feature_listing: None,
    login_advice: "Check AMP_API_KEY, or log in with `amp login`.",
    credentials: |env, _| env.filtered(|name| name.starts_with("AMP_")),
    provider_urls: |env, _| urls_of(env, "AMP_URL", &["ampcode.com"]),
    state_folders: |env| xdg_folders(env, "amp"),
    account_file: |_| None,
    guarded_settings: &["settings.json", "settings.jsonc", "AGENTS.md", "plugins", "tools"],
    temp_variable: None,
    dialect: || Box::<Amp>::default(),
    capabilities: Capabilities {
        output: Output::Events,
        usage: UsageReports::PerStep,
        cost: CostReports::Never,
        instructions: Instructions::ReadsAll,
        removes_tools: true,
        lacks_tools: &["Read", "Glob", "Grep"],
        couples_write_and_edit: true,
        limits_iterations: false,
        limits_output_tokens: false,
        can_ignore_project: false,
        takes_system_prompt: false,
        has_slash_commands: true,
    },
};

/// One of reckon's tools, and those of Amp's that do its work. No mode has all of them.
struct Equivalent {
    reckon: &'static str,
    amp: &'static [&'static str],
}

const EQUIVALENTS: [Equivalent; 3] = [
    Equivalent { reckon: "Edit", amp: &["edit_file", "apply_patch"] },
    Equivalent { reckon: "Write", amp: &["create_file", "apply_patch"] },
    Equivalent {
        reckon: "Bash",
        amp: &["shell_command", "shell_command_status", "shell_command_kill"],
    },
];

#[derive(Default)]
struct Amp {
    /// Amp prints the same events as Claude Code.
    events: Claude,
    allowed: Vec<&'static Equivalent>,
}

impl Dialect for Amp {
    fn command(&mut self, invocation: &CliStart) -> std::io::Result<CliCommand> {
        self.allowed =
            EQUIVALENTS.iter().filter(|tool| invocation.tools.contains(&tool.reckon)).collect();
        let settings = self.settings(invocation);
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
        let warning = self.missing_tools(&line).map(CliEvent::Warning);
        let mut events = self.events.parse_line(line);
        for event in &mut events {
            if let CliEvent::CallStarted { tool, input, .. } = event {
                translate_call(tool, input);
            }
        }
        events.extend(warning);
        events
    }
}

impl Amp {
    fn settings(&self, invocation: &CliStart) -> Value {
        let own: Vec<_> = self.allowed.iter().flat_map(|tool| tool.amp).unique().collect();
        let mut enabled: Vec<_> = own.iter().map(ToString::to_string).collect();
        enabled.extend(invocation.servers().map(|(name, _)| format!("mcp__{name}__*")));
        // An empty list means no restriction, so one name that matches nothing is always there.
        enabled.push("none".to_owned());
        // A project's settings add to the enabled tools, and cannot take from the disabled ones.
        let others = EQUIVALENTS.iter().flat_map(|tool| tool.amp).filter(|amp| !own.contains(amp));
        let disabled: Vec<_> = others.unique().map(|amp| format!("builtin:{amp}")).collect();
        json!({
            "amp.tools.enable": enabled,
            "amp.tools.disable": disabled,
            "amp.dangerouslyAllowAll": true,
            "amp.updates.mode": "disabled",
        })
    }

    /// A warning, if the first line lists Amp's tools, and none does the work of an allowed one.
    fn missing_tools(&self, line: &Value) -> Option<String> {
        if line["subtype"] != "init" {
            return None;
        }
        let offered: Vec<String> = LenientList::deserialize(&line["tools"]).ok()?.items().collect();
        // It lists none if it could not find out in time.
        if offered.is_empty() {
            return None;
        }
        let is_offered = |amp: &&str| offered.iter().any(|name| name == amp);
        let missing = self.allowed.iter().filter(|tool| !tool.amp.iter().any(is_offered));
        let missing = missing.map(|tool| tool.reckon).join(", ");
        if missing.is_empty() {
            return None;
        }
        Some(format!(
            "in this mode or version it has no tool for {missing}, and works without; \
             try another mode as the model"
        ))
    }
}

/// Gives a call reckon's name, and names its file as reckon's tools do.
fn translate_call(tool: &mut String, input: &mut Value) {
    let Some(ours) = EQUIVALENTS.iter().find(|ours| ours.amp.contains(&tool.as_str())) else {
        return;
    };
    ours.reckon.clone_into(tool);
    let Some(fields) = input.as_object_mut() else { return };
    let patched = fields.get("patchText").and_then(|it| paths_in_patch(it.as_str()?).next());
    if let Some(path) = patched.map(Value::from).or_else(|| fields.remove("path")) {
        fields.insert("file_path".to_owned(), path);
    }
}
