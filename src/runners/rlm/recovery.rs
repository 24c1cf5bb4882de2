//! Gets the next reply, whatever the provider refuses: takes that out of the history, or turns to
//! a fallback model.

use std::sync::Arc;

use super::history::remedied;
use super::state::CompactionCause;
use super::{Rlm, compaction, model_host};
use crate::conversation::Reply;
use crate::conversation::history::HistoryEntry;
use crate::event::{Failure, FailureKind, Usage};
use crate::journal::{Record, Remedy};
use crate::model::{Cause, ModelRequest, ScriptPosition, Unanswered};
use crate::runners::Host;

/// A history to try in place of the one that was refused.
struct Trial {
    entries: Vec<HistoryEntry>,
    /// What makes the run's history this one.
    change: Record,
    warning: String,
}

impl Rlm {
    pub(super) async fn call_model(&mut self, host: &dyn Host) -> Result<(), Failure> {
        let team = Arc::clone(&self.member.team);
        let mut _slot = None;
        if self.member.depth > 0 {
            _slot = Some(team.models.slot().await);
            host.allowance().exhausted.map_or(Ok(()), Err)?;
        }
        let request = self.request(&self.state.history.entries);
        let mut unanswered = match self.client.ask(&request, &host).await {
            Ok((reply, usage)) => return self.accept(reply, usage, host),
            Err(unanswered) => unanswered,
        };
        if !matches!(unanswered.cause, Cause::Overflow | Cause::Unavailable | Cause::Final) {
            unanswered = match self.try_remedies(unanswered, host).await {
                Ok(()) => return Ok(()),
                Err(unanswered) => unanswered,
            };
        }
        match unanswered.cause {
            Cause::Overflow if self.state.history.can_compact() => {
                self.compact(CompactionCause::Overflow, host).await
            }
            Cause::Overflow | Cause::Unavailable | Cause::ServerFault => {
                self.fall_back(unanswered.failure, host)
            }
            _ => Err(unanswered.failure),
        }
    }

    fn request<'a>(&'a self, entries: &'a [HistoryEntry]) -> ModelRequest<'a> {
        let history = &self.state.history;
        ModelRequest {
            system: &self.state.context.system,
            tools: &self.state.context.tools,
            history: entries,
            generation: Some(self.state.generation),
            shows_deltas: self.member.depth == 0,
            is_retried: true,
            script_position: Some(ScriptPosition {
                replies: history.replies,
                last_results: history.last_results(),
            }),
        }
    }

    fn accept(&mut self, reply: Reply, usage: Usage, host: &dyn Host) -> Result<(), Failure> {
        self.record(host, Record::Reply { reply, usage, masked: false })?;
        model_host::check_cost_is_known(usage, host)
    }

    /// Keeps the first changed history that gets a reply. If none does, the history stays as it was.
    async fn try_remedies(
        &mut self,
        refused: Unanswered,
        host: &dyn Host,
    ) -> Result<(), Unanswered> {
        let is_refusal = refused.cause.is_about_the_request();
        if let Some(trial) = self.without_suspects(&refused)
            && self.passes(trial, is_refusal, host).await?
        {
            return Ok(());
        }
        if is_refusal && self.state.history.can_compact() {
            let trial = self.compacted(&refused, host).await?;
            if self.passes(trial, true, host).await? {
                return Ok(());
            }
        }
        Err(refused)
    }

    /// Fails if the request goes unanswered for a cause that no other history would mend.
    async fn passes(
        &mut self,
        trial: Trial,
        is_retried: bool,
        host: &dyn Host,
    ) -> Result<bool, Unanswered> {
        if let Some(failure) = host.allowance().exhausted {
            return Err(failure.into());
        }
        let request = ModelRequest { generation: None, is_retried, ..self.request(&trial.entries) };
        match self.client.ask(&request, &host).await {
            Ok((reply, usage)) => {
                self.record(host, Record::Warning { message: trial.warning })?;
                self.record(host, trial.change)?;
                self.accept(reply, usage, host)?;
                Ok(true)
            }
            Err(other) if matches!(other.cause, Cause::Final | Cause::Unavailable) => Err(other),
            Err(other) if other.cause == Cause::ServerFault && is_retried => Err(other),
            Err(_) => Ok(false),
        }
    }

    /// The history without its images, or else without its signatures. `None` if it has neither.
    fn without_suspects(&self, refused: &Unanswered) -> Option<Trial> {
        let images = &self.state.images;
        let history = &self.state.history;
        let (remedy, what) = if images.are_in_conversation() && refused.cause != Cause::Signature {
            let takes_others = refused.cause == Cause::Image
                || (refused.cause != Cause::NoVision && !images.are_in_doubt());
            if takes_others {
                (Remedy::Images, "the images so far")
            } else {
                (Remedy::AllImages, "any images")
            }
        } else if history.has_signatures() && refused.cause.is_about_the_request() {
            (Remedy::Signatures, "the thinking and signatures of earlier replies")
        } else {
            return None;
        };
        Some(Trial {
            entries: remedied(history.entries.clone(), remedy),
            change: Record::Remedied { remedy },
            warning: format!("going on without {what}, as {}", refused.failure.first_line()),
        })
    }

    async fn compacted(&self, refused: &Unanswered, host: &dyn Host) -> Result<Trial, Unanswered> {
        let cause = CompactionCause::Overflow;
        let mut change = compaction::compact(&self.state, cause, &self.client, false, host).await?;
        let mut entries = Vec::new();
        if let Record::Compacted { message, usage, .. } = &mut change {
            entries.push(HistoryEntry::User(message.clone()));
            // The summary is paid for, whether or not it is kept.
            host.record(Record::spent(usage.take()))?;
        }
        let warning = format!(
            "going on from a summary of the conversation, as {}",
            refused.failure.first_line()
        );
        Ok(Trial { entries, change, warning })
    }

    /// Returns `failure` if there is no model left.
    pub(super) fn fall_back(&mut self, failure: Failure, host: &dyn Host) -> Result<(), Failure> {
        let Some(next) = self.fallbacks.pop_front() else { return Err(failure) };
        let switch = model_host::switch(&self.client, &next, &failure);
        if failure.kind != FailureKind::ContextOverflow {
            self.member.team.models.retire(&self.client);
        }
        self.state.meter.resize(next.setup().into());
        self.client = next;
        self.record(host, switch)
    }
}
