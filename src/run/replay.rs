//! A script as a test of the real tools and servers: what differs from an ordinary run.

use std::path::PathBuf;

use super::{Mode, RunInput, RunRequest, StartError};
use crate::config::{self, Format, Kind, Provider};
use crate::model::ScriptFile;

pub(crate) struct Replay {
    path: PathBuf,
    script: ScriptFile,
}

impl Replay {
    pub(crate) fn load(path: PathBuf) -> Result<Self, StartError> {
        let script: ScriptFile = config::load_json(&path, Format::Ours)?;
        if script.steps.iter().all(|step| step.calls.is_empty()) {
            return Err(StartError::usage(format!(
                "{} makes no call, so a replay would test nothing",
                path.display()
            )));
        }
        Ok(Self { path, script })
    }

    pub(crate) fn prompt(&self) -> String {
        self.script.prompt.clone().unwrap_or_else(|| format!("replay {}", self.path.display()))
    }

    /// The first MCP server whose tools the script calls, directly or through `CallTool`.
    pub(crate) fn server_name(&self) -> Option<&str> {
        self.script.steps.iter().flat_map(|step| &step.calls).find_map(|call| {
            let wrapped = call.arguments.get("name").and_then(|name| name.as_str());
            wrapped.and_then(config::mcp_server_of).or(config::mcp_server_of(&call.tool))
        })
    }

    /// Puts the script in the model's place. `load` reads the config, as the caller sees fit.
    pub(crate) fn request(
        &self,
        mut input: RunInput,
        load: impl FnOnce(RunInput) -> Result<RunRequest, StartError>,
    ) -> Result<RunRequest, StartError> {
        let agent = &mut input.flags.agent;
        agent.kind = Some(Kind::Rlm);
        agent.rlm.ai_provider = Some(Provider::Script);
        agent.rlm.model = Some(self.path.to_string_lossy().into_owned());
        // A script repairs nothing, and is as long as it is.
        agent.rlm.max_iterations.get_or_insert(u32::MAX.into());
        input.flags.verify.max_repairs = Some(0);
        input.flags.tries = Some(Vec::new());
        let choices = &mut input.choices;
        if choices.phase.is_none() && choices.allowed_tools.is_none() {
            choices.phase.clone_from(&self.script.phase);
            choices.allowed_tools.clone_from(&self.script.allowed_tools);
        }

        let mut request = load(input)?;
        request.mode = Mode::Replay;
        request.settings.budget.usd = None;
        request.settings.agent.rlm.sub_model = None;
        Ok(request)
    }
}
