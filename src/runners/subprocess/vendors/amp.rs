//! Amp, as its help and its SDK's types describe it.

use serde_json::{Value, json};

use super::claude::Claude;
use crate::runners::subprocess::dialect::{CliCommand, CliEvent, Dialect, Invocation};

/// reckon's name for each tool, and Amp's.
const TOOLS: [(&str, &str); 6] = [
    ("Read", "Read"),
    ("Write", "create_file"),
    ("Edit", "edit_file"),
    ("Glob", "glob"),
    ("Grep", "Grep"),
    ("Bash", "Bash"),
];

#[derive(Default)]
pub(crate) struct Amp(Claude);

impl Dialect for Amp {
    fn invocation(&mut self, turn: &Invocation) -> std::io::Result<CliCommand> {
        let mut call = CliCommand { briefs_in_prompt: true, ..CliCommand::default() };
        let own = TOOLS
            .iter()
            .filter(|(ours, _)| turn.tools.contains(ours))
            .map(|(_, its)| (*its).to_owned());
        // An empty list might mean no restriction, so one name that matches nothing is always there.
        let enabled: Vec<_> = own
            .chain(turn.servers().map(|(name, _)| format!("mcp__{name}__*")))
            .chain(["none".to_owned()])
            .collect();
        let settings = json!({ "amp.tools.enable": enabled, "amp.dangerouslyAllowAll": true, "amp.updates.mode": "disabled" });
        let file = turn.files.join("amp-settings.json");
        std::fs::write(&file, settings.to_string())?;
        call.add(turn.session.into_iter().flat_map(|thread| ["threads", "continue", thread]));
        // An archived thread could not be continued for a repair.
        call.add(["--execute", "--stream-json", "--no-archive-after-execute"]);
        call.option("--settings-file", Some(file.display()));
        call.option("--mcp-config", turn.endpoint.map(|_| turn.server_entries()));
        call.option("--mode", turn.setup.model.as_ref());
        call.add(&turn.setup.args);
        Ok(call)
    }

    fn parse_line(&mut self, line: &Value) -> Vec<CliEvent> {
        let mut heard = self.0.parse_line(line);
        for heard in &mut heard {
            if let CliEvent::CallStarted { tool, .. } = heard
                && let Some((ours, _)) = TOOLS.iter().find(|(_, its)| its == tool)
            {
                (*ours).clone_into(tool);
            }
        }
        heard
    }
}
