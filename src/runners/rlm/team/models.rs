//! The models that sub-agents and scripts call, and how many such calls run at once.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::model::Client;

/// A budget can be overshot by no more calls than this.
const MAX_AT_ONCE: usize = 16;

pub(crate) struct SubModels {
    /// The one to call, and then its fallbacks. Never empty.
    chain: Mutex<VecDeque<Client>>,
    slots: Semaphore,
}

impl SubModels {
    pub(crate) fn new(first: Client, fallbacks: &VecDeque<Client>) -> Self {
        let mut chain: VecDeque<_> = fallbacks.iter().map(|client| client.fork("")).collect();
        chain.push_front(first);
        Self { chain: Mutex::new(chain), slots: Semaphore::new(MAX_AT_ONCE) }
    }

    /// The model for a conversation that begins with `prompt`.
    pub(crate) fn first(&self, prompt: &str) -> Client {
        self.chain.lock()[0].fork(prompt)
    }

    pub(crate) fn fallbacks(&self, prompt: &str) -> VecDeque<Client> {
        self.chain.lock().iter().skip(1).map(|client| client.fork(prompt)).collect()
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
