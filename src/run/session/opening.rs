//! What comes before the agent hears a turn's message: the hooks for a start and for a prompt, and
//! the expansion of `/name`.

use std::sync::LazyLock;

use regex::Regex;

use super::Shared;
use crate::event::{Failure, FailureKind};
use crate::extensions::Skill;
use crate::hooks::Occasion;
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
        let Pending { start, attached, mut context } = std::mem::take(&mut *self.pending.lock());
        if let Some(source) = start {
            context +=
                &run_hooks(hooks, &Occasion::SessionStart { source }, None, host).await?.addition();
        }
        let Some(Message { purpose, text }) = message else {
            self.pending.lock().context = context;
            return Ok(None);
        };
        let decision =
            run_hooks(hooks, &Occasion::UserPromptSubmit { prompt: &text }, None, host).await?;
        if let Some(why) = decision.objection() {
            return Err(Failure::new(
                FailureKind::Hook,
                format!("a hook refused the prompt: {why}"),
            ));
        }
        let text = self.expanded(text, host).await?;
        Ok(Some(Message { purpose, text: [text, attached, context, decision.addition()].concat() }))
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

impl crate::run::RunSpec {
    /// What a prompt that starts with `/name` calls. The error is a warning. A path, such as
    /// `/etc/hosts`, is no name.
    pub(crate) fn command_in<'a>(&'a self, prompt: &'a str) -> Result<Option<Command<'a>>, String> {
        static NAME: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^/([^\s/]+)(?:\s|$)").expect("it is valid"));
        let prompt = prompt.trim_start();
        if self.mode != Mode::Agent || !prompt.starts_with('/') {
            return Ok(None);
        }
        let Some(name) = NAME.captures(prompt).and_then(|found| found.get(1)) else {
            return Ok(None);
        };
        let known = self.extensions.guidance.for_user();
        if let Some(skill) = Skill::find(known.clone(), name.as_str()) {
            return Ok(Some(Command { skill, arguments: &prompt[name.end()..] }));
        }
        let near = text::near(name.as_str(), known.map(|skill| skill.name.as_str()));
        let guess = near.first().map(|near| format!("; did you mean /{near}?")).unwrap_or_default();
        let name = text::abridge(name.as_str(), 100);
        Err(format!(
            "/{name} is no command and no skill, so the agent gets the prompt as it is{guess}"
        ))
    }
}
