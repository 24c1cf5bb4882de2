//! The person who attends a conversation, as the tools and the firewall see them: someone who can be
//! asked for consent. Knows no terminal and no editor.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};

/// A question that stays open so long is taken as refused.
const TIME_TO_ANSWER: Duration = Duration::from_hours(1);
/// After so many hosts in one turn, the rest are refused unasked.
const MAX_HOSTS_ASKED: usize = 50;

/// To drop it is to refuse.
pub(crate) struct Question {
    pub(crate) subject: Subject,
    answer: oneshot::Sender<Consent>,
}

pub(crate) enum Subject {
    Call {
        call_id: String,
        tool: String,
        input: Value,
        /// Who wants consent, such as "the rule Bash(git push:*)".
        asker: String,
    },
    /// A name, or an address with its port.
    Host(String),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Consent {
    /// For a host, that is until the turn ends, since one command may connect many times.
    Once,
    /// Until the conversation is closed.
    Always,
    Refused,
}

#[derive(Clone)]
pub(crate) struct Attendant(Arc<Shared>);

struct Shared {
    questions: mpsc::Sender<Question>,
    one_at_a_time: tokio::sync::Mutex<()>,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// Askers and hosts.
    always: HashSet<String>,
    hosts_of_turn: HashMap<String, bool>,
    /// For the answers of this turn.
    waited: Duration,
    waiting_since: Option<Instant>,
}

/// Counts the time for which it lives as waiting.
struct Waiting<'a>(&'a Mutex<Memory>);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut memory = self.0.lock();
        if let Some(since) = memory.waiting_since.take() {
            memory.waited += since.elapsed();
        }
    }
}

impl Question {
    pub(crate) fn answer(self, consent: Consent) {
        let _ = self.answer.send(consent);
    }

    /// Whether the asker has stopped waiting.
    pub(crate) fn is_withdrawn(&self) -> bool {
        self.answer.is_closed()
    }
}

impl Memory {
    fn recall(&self, key: &str) -> Option<bool> {
        if self.always.contains(key) { Some(true) } else { self.hosts_of_turn.get(key).copied() }
    }
}

impl Attendant {
    pub(crate) fn new() -> (Self, mpsc::Receiver<Question>) {
        let (questions, asked) = mpsc::channel(1);
        let shared =
            Shared { questions, one_at_a_time: Default::default(), memory: Mutex::default() };
        (Self(Arc::new(shared)), asked)
    }

    /// Asks, unless the answer is known.
    pub(crate) async fn allows(&self, subject: Subject) -> bool {
        let (Subject::Call { asker: key, .. } | Subject::Host(key)) = &subject;
        let key = key.clone();
        let is_host = matches!(subject, Subject::Host(_));
        let _alone = self.0.one_at_a_time.lock().await;
        {
            let mut memory = self.0.memory.lock();
            if let Some(known) = memory.recall(&key) {
                return known;
            }
            if is_host && memory.hosts_of_turn.len() >= MAX_HOSTS_ASKED {
                return false;
            }
            memory.waiting_since = Some(Instant::now());
        }
        let _waiting = Waiting(&self.0.memory);
        let (answer, answered) = oneshot::channel();
        let exchange = async {
            self.0.questions.send(Question { subject, answer }).await.ok()?;
            answered.await.ok()
        };
        let consent = timeout(TIME_TO_ANSWER, exchange).await.ok().flatten();
        let is_allowed = matches!(consent, Some(Consent::Once | Consent::Always));
        if consent == Some(Consent::Always) {
            self.0.memory.lock().always.insert(key);
        } else if is_host {
            self.0.memory.lock().hosts_of_turn.insert(key, is_allowed);
        }
        is_allowed
    }

    pub(crate) fn has_allowed(&self, host: &str) -> bool {
        self.0.memory.lock().recall(host) == Some(true)
    }

    /// Forgets what held only for the turn before.
    pub(crate) fn begin_turn(&self) {
        let mut memory = self.0.memory.lock();
        memory.hosts_of_turn.clear();
        memory.waited = Duration::ZERO;
    }

    /// How long this turn has waited for answers, up to this moment.
    pub(crate) fn waited(&self) -> Duration {
        let memory = self.0.memory.lock();
        memory.waited + memory.waiting_since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}
