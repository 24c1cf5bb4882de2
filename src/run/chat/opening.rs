//! What a conversation's run is asked for, and opening its session.

use super::ChatSetup;
use crate::attendant::Attendant;
use crate::config::Check;
use crate::journal::RunFolder;
use crate::run::resume::request_like;
use crate::run::start::{OpenedSession, open};
use crate::run::verify::checks::AUTO;
use crate::run::{
    Canceller, Mode, Resumable, RunRequest, RunSpec, RunStart, StartError, expand_auto,
};

/// All that it takes to open the session, also once more.
pub(super) struct Opener {
    pub(super) setup: ChatSetup,
    pub(super) folder: RunFolder,
    pub(super) attendant: Attendant,
}

impl Opener {
    pub(super) fn has_journal(&self) -> bool {
        self.folder.is_a_run()
    }

    /// That of a conversation with no message yet.
    pub(super) fn preview(&self) -> Result<RunSpec, StartError> {
        let spec = RunSpec::resolve(&self.request(None)?, self.folder.clone())?;
        spec.check_agent_can_start()?;
        Ok(spec)
    }

    pub(super) async fn begin(
        &mut self,
        prompt: String,
        canceller: &Canceller,
    ) -> Result<OpenedSession, StartError> {
        let opened = open(self.request(None)?, RunStart::New { prompt }, canceller).await?;
        self.setup.input.choices.attachments.clear();
        Ok(opened)
    }

    pub(super) async fn resume(&self) -> Result<OpenedSession, StartError> {
        let earlier = Box::new(Resumable::open(self.folder.clone())?);
        let mut request = self.request(Some(&earlier))?;
        // They wait for a message.
        request.choices.attachments.clear();
        request.settings.attach = None;
        open(request, RunStart::Resumed { earlier, follow_up: None }, &Canceller::new()).await
    }

    fn request(&self, earlier: Option<&Resumable>) -> Result<RunRequest, StartError> {
        let input = self.setup.input.clone();
        let mut request = match (earlier, &self.setup.settings_from) {
            (Some(earlier), _) => earlier.request(input)?,
            (None, Some(folder)) => request_like(folder, input)?,
            (None, None) => input.into_request()?.with_fallback(),
        };
        if request.mode != Mode::Agent {
            return Err(StartError::usage(
                "that run has no agent to talk to; start a new conversation",
            ));
        }
        if request.has_tries() {
            request.settings.tries = None;
            request.warn("a conversation has one agent, so `tries` is not used");
        }
        request.attendant = Some(self.attendant.clone());
        request.run_folder = Some(self.folder.clone());
        request.settings.mcp_servers.extend(self.setup.servers.clone());
        let verify = &mut request.settings.verify;
        if verify.checks.is_none() {
            let auto = [Check::Command(AUTO.to_owned())];
            let detected = expand_auto(&auto, &request.cwd, &request.env).checks;
            if !detected.is_empty() {
                verify.checks = Some(detected);
                // Nobody has said that these must pass, and the user is there to decide.
                verify.max_repairs.get_or_insert(0);
            }
        }
        Ok(request)
    }
}
