//! The models that sub-agents and scripts call, and how many such calls run at once.

use std::collections::{BTreeMap, VecDeque};
use std::sync::OnceLock;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::advice::{Control, Hint};
use crate::environment::Secrets;
use crate::event::{Failure, FailureKind};
use crate::model::{Client, ModelSetup};

/// A budget can be overshot by no more calls than this.
const MAX_AT_ONCE: usize = 16;

pub(crate) struct SubModels {
    /// The one to call, and then its fallbacks. Never empty.
    chain: Mutex<VecDeque<Client>>,
    slots: Semaphore,
    /// The user chose the first apart from the run's own model.
    is_chosen: bool,
    /// By the name that a type of sub-agent gives. Each is connected when it is first needed.
    of_types: BTreeMap<String, (ModelSetup, OnceLock<Option<Client>>)>,
}

impl SubModels {
    pub(crate) fn new(
        chosen: Option<Client>,
        own: &Client,
        fallbacks: &VecDeque<Client>,
        of_types: BTreeMap<String, ModelSetup>,
    ) -> Self {
        let is_chosen = chosen.is_some();
        let mut chain: VecDeque<_> = fallbacks.iter().map(|client| client.fork("")).collect();
        chain.push_front(chosen.unwrap_or_else(|| own.fork("")));
        let of_types =
            of_types.into_iter().map(|(name, setup)| (name, (setup, OnceLock::new()))).collect();
        Self { chain: Mutex::new(chain), slots: Semaphore::new(MAX_AT_ONCE), is_chosen, of_types }
    }

    /// The models of a sub-agent whose type asks for `wanted`, and whose task is `prompt`: the one to
    /// call, and then its fallbacks.
    pub(crate) fn for_agent(
        &self,
        wanted: Option<&str>,
        prompt: &str,
        secrets: &Secrets,
    ) -> (Client, VecDeque<Client>) {
        let mut others: VecDeque<_> =
            self.chain.lock().iter().map(|client| client.fork(prompt)).collect();
        let own = wanted.and_then(|name| self.of_types.get(name));
        let own = own.and_then(|(setup, client)| {
            client.get_or_init(|| Client::new(setup, secrets).ok()).as_ref()
        });
        let first = own.map(|client| client.fork(prompt)).or_else(|| others.pop_front());
        (first.expect("the chain is never empty"), others)
    }

    /// Names the right setting in the failure of a call to one of these.
    pub(crate) fn blame(&self, failure: Failure) -> Failure {
        if self.is_chosen && failure.kind == FailureKind::UnknownModel {
            return failure.with_hint(Hint(|it| format!("Check {}.", it.name(Control::SubModel))));
        }
        failure
    }

    /// The model for a conversation that begins with `prompt`.
    pub(crate) fn first(&self, prompt: &str) -> Client {
        self.chain.lock()[0].fork(prompt)
    }

    /// Spares later calls a model that is gone, unless it is the last. Returns whether this is news.
    pub(crate) fn retire(&self, failed: &Client) -> bool {
        let mut chain = self.chain.lock();
        let is_replaced = chain.len() > 1 && chain[0].is_fork_of(failed);
        if is_replaced {
            chain.pop_front();
        }
        is_replaced
    }

    /// To be held for one call. The budget must be checked after this wait.
    pub(crate) async fn slot(&self) -> SemaphorePermit<'_> {
        self.slots.acquire().await.expect("nobody closes it")
    }
}
