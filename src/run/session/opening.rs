//! What comes before the agent hears a turn's message: the hooks for a start and for a prompt, and
//! the expansion of `/name`.

use std::sync::LazyLock;

use regex::Regex;

use super::Shared;
use crate::event::{Failure, FailureKind};
use crate::extensions::{Guidance, Skill};
use crate::hooks::Occasion;
use crate::journal::{Purpose, StoredAttachment};
use crate::run::Mode;
use crate::runners::{Expansion, Host, Message, run_hooks};
use crate::text;
use crate::tools::Identity;

/// What a session has yet to do or to say.
#[derive(Default)]
pub(in crate::run) struct Pending {
    /// How the session began, until its hooks have been told.
    pub(in crate::run) start: Option<&'static str>,
    /// What follows the user's next message.
    pub(in crate::run) attached: String,
    /// Those of all messages so far.
    pub(in crate::run) attachments: Vec<StoredAttachment>,
    /// What hooks have for the model, when there was no message to carry it.
    pub(in crate::run) context: String,
}

impl Shared {
    /// The `message` as the agent is to hear it.
    pub(super) async fn open_turn(
        &self,
        message: Option<Message>,
        host: &dyn Host,
    ) -> Result<Option<Message>, Failure> {
        let hooks = &self.services.hooks;
        let start = self.pending.lock().start.take();
        if let Some(source) = start {
            let decision = run_hooks(hooks, &Occasion::SessionStart { source }, None, host).await?;
            self.pending.lock().context += &decision.addition();
        }
        let Some(Message { purpose, text }) = message else { return Ok(None) };
        let refused =
            |why| Failure::new(FailureKind::Hook, format!("a hook refused the prompt: {why}"));
        let mut text = self.admit_prompt(text, host).await?.map_err(refused)?;
        if purpose == Purpose::FollowUp {
            text.insert_str(0, &self.take_earlier_steering(host).await?);
        }
        let mut pending = self.pending.lock();
        text += &std::mem::take(&mut pending.attached);
        text += &std::mem::take(&mut pending.context);
        text += &self.recorder.with_ledger(|ledger| ledger.notes());
        Ok(Some(Message { purpose, text }))
    }

    /// The user's words as the agent is to hear them, or why a hook refuses them.
    pub(super) async fn admit_prompt(
        &self,
        prompt: String,
        host: &dyn Host,
    ) -> Result<Result<String, String>, Failure> {
        let occasion = Occasion::UserPromptSubmit { prompt: &prompt };
        let decision = run_hooks(&self.services.hooks, &occasion, None, host).await?;
        if let Some(why) = decision.objection() {
            return Ok(Err(why));
        }
        Ok(Ok(self.expanded(prompt, host).await? + &decision.addition()))
    }

    async fn expanded(&self, prompt: String, host: &dyn Host) -> Result<String, Failure> {
        match self.spec.command_in(&prompt) {
            Ok(None) => Ok(prompt),
            Ok(Some(Command { skill, arguments })) => {
                let project = &self.spec.tools.permissions.places().top;
                let expansion = Expansion {
                    toolbox: &self.toolbox,
                    host,
                    identity: Identity::default(),
                    project,
                };
                expansion.text_of(skill, arguments).await
            }
            Err(warning) => {
                self.recorder.warn(warning);
                Ok(prompt)
            }
        }
    }
}

pub(crate) struct Command<'a> {
    pub(crate) skill: &'a Skill,
    arguments: &'a str,
}

/// A name that is no command and no skill.
pub(in crate::run) struct UnknownCommand<'a>(&'a str);

impl UnknownCommand<'_> {
    pub(in crate::run) fn guess_among<'a>(
        &self,
        known: impl Iterator<Item = &'a str>,
    ) -> Option<String> {
        text::near(self.0, known).first().map(|near| format!("did you mean /{near}?"))
    }
}

/// What a prompt that starts with `/name` calls. A path, such as `/etc/hosts`, is no name.
pub(in crate::run) fn command_in<'a>(
    guidance: &'a Guidance,
    prompt: &'a str,
) -> Result<Option<Command<'a>>, UnknownCommand<'a>> {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^/([^\s/]+)(?:\s|$)").expect("it is valid"));
    let prompt = prompt.trim_start();
    if !prompt.starts_with('/') {
        return Ok(None);
    }
    let Some(name) = NAME.captures(prompt).and_then(|found| found.get(1)) else { return Ok(None) };
    match Skill::find(guidance.for_user(), name.as_str()) {
        Some(skill) => Ok(Some(Command { skill, arguments: &prompt[name.end()..] })),
        None => Err(UnknownCommand(name.as_str())),
    }
}

impl crate::run::RunSpec {
    /// The error is a warning.
    pub(crate) fn command_in<'a>(&'a self, prompt: &'a str) -> Result<Option<Command<'a>>, String> {
        if self.mode != Mode::Agent {
            return Ok(None);
        }
        let guidance = &self.extensions.guidance;
        command_in(guidance, prompt).map_err(|unknown| {
            let guess = unknown.guess_among(guidance.for_user().map(|skill| skill.name.as_str()));
            let guess = guess.map(|guess| format!("; {guess}")).unwrap_or_default();
            let name = text::abridge(unknown.0, 100);
            format!(
                "/{name} is no command and no skill, so the agent gets the prompt as it is{guess}"
            )
        })
    }
}
