//! Runs the hooks of an event that is no tool call, for a turn or a sub-agent.

use super::{Host, Message};
use crate::event::Failure;
use crate::hooks::{Decision, Hooks, Occasion, SubAgent};
use crate::journal::{Purpose, Record};

/// Hooks may send an agent back so many times running.
const MAX_SENT_BACK: u32 = 8;

/// Journals their verdicts. Fails if one ends the run.
pub(crate) async fn run_hooks(
    hooks: &Hooks,
    occasion: &Occasion<'_>,
    agent: Option<&SubAgent>,
    host: &dyn Host,
) -> Result<Decision, Failure> {
    if !hooks.wait_for(occasion) {
        return Ok(Decision::default());
    }
    host.before_write().await;
    let decision = hooks.run(occasion, agent).await;
    for run in decision.runs.iter().cloned() {
        host.record(Record::Hook(run))?;
    }
    decision.check_run_goes_on()?;
    Ok(decision)
}

/// Puts each answer of one agent before the hooks for its stop.
pub(crate) struct StopHooks<'a> {
    hooks: &'a Hooks,
    /// Absent for the main agent.
    agent: Option<&'a SubAgent>,
    sent_back: u32,
}

impl<'a> StopHooks<'a> {
    pub(crate) fn new(hooks: &'a Hooks, agent: Option<&'a SubAgent>) -> Self {
        Self { hooks, agent, sent_back: 0 }
    }

    /// What the agent is sent back with, if it is.
    pub(crate) async fn objection_to(
        &mut self,
        answer: &str,
        host: &dyn Host,
    ) -> Result<Option<Message>, Failure> {
        let (stop_hook_active, last_assistant_message) = (self.sent_back > 0, answer);
        let occasion = match self.agent {
            Some(SubAgent { agent_type, .. }) => {
                Occasion::SubagentStop { agent_type, stop_hook_active, last_assistant_message }
            }
            None => Occasion::Stop { stop_hook_active, last_assistant_message },
        };
        let decision = run_hooks(self.hooks, &occasion, self.agent, host).await?;
        let Some(why) = decision.objection() else { return Ok(None) };
        if self.sent_back == MAX_SENT_BACK {
            let message = format!(
                "a hook has sent the agent back {MAX_SENT_BACK} times running, and the answer now counts over its objection"
            );
            host.record(Record::Warning { message })?;
            return Ok(None);
        }
        self.sent_back += 1;
        let text = format!("A hook does not let you stop yet:\n{why}{}", decision.addition());
        Ok(Some(Message { purpose: Purpose::Hook, text }))
    }
}
