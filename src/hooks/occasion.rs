//! What a hook is told on its stdin, under the names that Claude Code and Codex use.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::config::HookEvent;

#[derive(Serialize)]
#[serde(tag = "hook_event_name")]
pub(crate) enum Occasion<'a> {
    SessionStart {
        source: &'static str,
    },
    UserPromptSubmit {
        prompt: &'a str,
    },
    PreToolUse(CallFacts<'a>),
    PostToolUse {
        #[serde(flatten)]
        call: CallFacts<'a>,
        tool_response: Value,
    },
    PostToolUseFailure {
        #[serde(flatten)]
        call: CallFacts<'a>,
        error: &'a str,
    },
    SubagentStop {
        #[serde(skip)]
        agent_type: &'a str,
        stop_hook_active: bool,
        last_assistant_message: &'a str,
    },
    Stop {
        stop_hook_active: bool,
        last_assistant_message: &'a str,
    },
    SessionEnd {
        reason: &'static str,
    },
}

#[derive(Clone, Copy, Serialize)]
pub(crate) struct CallFacts<'a> {
    pub(crate) tool_name: &'a str,
    pub(crate) tool_input: &'a Map<String, Value>,
    pub(crate) tool_use_id: &'a str,
    /// Other names by which a matcher may know the tool.
    #[serde(skip)]
    pub(crate) aliases: &'a [&'a str],
}

/// The sub-agent within which something happens.
#[derive(Clone, Serialize)]
pub(crate) struct SubAgent {
    pub(crate) agent_id: String,
    pub(crate) agent_type: String,
}

impl Occasion<'_> {
    pub(super) fn event(&self) -> HookEvent {
        match self {
            Self::SessionStart { .. } => HookEvent::SessionStart,
            Self::UserPromptSubmit { .. } => HookEvent::UserPromptSubmit,
            Self::PreToolUse(_) => HookEvent::PreToolUse,
            Self::PostToolUse { .. } => HookEvent::PostToolUse,
            Self::PostToolUseFailure { .. } => HookEvent::PostToolUseFailure,
            Self::SubagentStop { .. } => HookEvent::SubagentStop,
            Self::Stop { .. } => HookEvent::Stop,
            Self::SessionEnd { .. } => HookEvent::SessionEnd,
        }
    }

    pub(super) fn call(&self) -> Option<&CallFacts<'_>> {
        match self {
            Self::PreToolUse(call)
            | Self::PostToolUse { call, .. }
            | Self::PostToolUseFailure { call, .. } => Some(call),
            _ => None,
        }
    }

    /// A matcher must take one of these. With none, it does not count.
    pub(super) fn names(&self) -> Vec<&str> {
        match self {
            Self::SessionStart { source: name } | Self::SessionEnd { reason: name } => vec![name],
            Self::SubagentStop { agent_type: "general", .. } => vec!["general", "general-purpose"],
            Self::SubagentStop { agent_type: "explore", .. } => vec!["explore", "Explore"],
            Self::SubagentStop { agent_type, .. } => vec![agent_type],
            _ => self.call().map_or(Vec::new(), |call| [&[call.tool_name], call.aliases].concat()),
        }
    }
}
