//! A conversation: a run that takes one turn after another, with a person to ask. The terminal and
//! the editors both drive one through a `Chat`, and show its `Update`s.

mod commands;
mod opening;
mod replies;
mod task;

use std::collections::BTreeMap;

use tokio::sync::mpsc;

pub(crate) use self::commands::{Command, CommandInfo};
use self::task::ChatTask;
use super::{Attachment, Canceller, RunInput, StartError, Steerer};
use crate::attendant::Question;
use crate::config::McpServer;
use crate::event::Event;
use crate::journal::{RunFolder, SteerError};

const MAX_WAITING_ORDERS: usize = 32;

#[derive(Clone)]
pub(crate) struct ChatSetup {
    pub(crate) input: RunInput,
    /// The run to go on with.
    pub(crate) earlier: Option<RunFolder>,
    /// For a new conversation: the run whose settings it starts with.
    pub(crate) settings_from: Option<RunFolder>,
    /// Whether a turn that changed files ends with the checks.
    pub(crate) runs_checks: bool,
    /// Beside the configured ones.
    pub(crate) servers: BTreeMap<String, McpServer>,
}

/// To drop it is to close the conversation. The updates end once that is done.
pub(crate) struct Chat {
    orders: mpsc::Sender<Order>,
    steerer: Steerer,
}

/// Something that the user has entered.
struct Order {
    text: String,
    attachments: Vec<Attachment>,
    canceller: Canceller,
}

pub(crate) enum Update {
    /// They have changed.
    Facts(Box<ChatFacts>),
    Event(Box<Event>),
    Question(Question),
    /// The answer to a command, in Markdown.
    Reply(String),
    Diff(String),
    /// One order has been carried out, or was refused.
    Done(Result<(), StartError>),
}

#[derive(Clone)]
pub(crate) struct ChatFacts {
    pub(crate) run_id: String,
    /// The model, or the other agent.
    pub(crate) who: String,
    /// The model's, in tokens.
    pub(crate) window: Option<u64>,
    pub(crate) sandbox: String,
    pub(crate) checks: Vec<String>,
    pub(crate) commands: Vec<CommandInfo>,
}

impl Chat {
    /// Refuses what would keep a run from starting. A new conversation leaves nothing behind until
    /// its first message.
    pub(crate) async fn open(
        setup: ChatSetup,
    ) -> Result<(Self, ChatFacts, mpsc::Receiver<Update>), StartError> {
        let (updates, received) = mpsc::channel(64);
        let (orders, given) = mpsc::channel(MAX_WAITING_ORDERS);
        let task = Box::pin(ChatTask::new(setup, updates)).await?;
        let chat = Self { orders, steerer: task.steerer() };
        let facts = task.facts();
        tokio::spawn(Box::pin(task.serve(given)));
        Ok((chat, facts, received))
    }

    /// A message or a command. It waits for those before it, and ends with `Update::Done`.
    pub(crate) fn send(
        &self,
        text: String,
        attachments: Vec<Attachment>,
    ) -> Result<Canceller, StartError> {
        let canceller = Canceller::new();
        match self.orders.try_send(Order { text, attachments, canceller: canceller.clone() }) {
            Ok(()) => Ok(canceller),
            Err(_) => {
                Err(StartError::usage("too many messages are waiting; let the agent catch up"))
            }
        }
    }

    /// For the turn that is going.
    pub(crate) fn steer(&self, text: &str) -> Result<(), SteerError> {
        self.steerer.steer(text)
    }
}
