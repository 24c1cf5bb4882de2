//! Who makes a call, as far as the tools need to know.

use std::sync::Arc;

use parking_lot::Mutex;

use super::seen::Seen;
use crate::config::{APPLY_PATCH, LoopTool};
use crate::conversation::{FileTouch, ToolSpec};
use crate::hooks::SubAgent;
use crate::permissions::Permissions;
use crate::process::Background;

/// The default is a run's main agent.
#[derive(Clone, Default)]
pub(crate) struct Identity {
    pub(crate) reader: Reader,
    pub(crate) rights: Rights,
    /// Absent for the main agent, whose memory the tools hold themselves.
    pub(crate) sub_agent: Option<Memory>,
    /// What hooks are told of a sub-agent.
    pub(crate) label: Option<SubAgent>,
}

/// Who reads a call's result. Secrets are masked for all.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Reader {
    /// Gets a text within the size limit, in which a failure is marked.
    #[default]
    Model,
    /// Gets the text whole.
    Person,
    /// Gets the data whole, with no line numbers and no notes.
    Script,
}

/// What a caller may do of all that the run's allowlist allows.
#[derive(Clone)]
pub(crate) struct Rights {
    pub(crate) may_write: bool,
    pub(crate) may_start_agents: bool,
    pub(crate) may_run_scripts: bool,
    /// Those of a sub-agent's type, and of the types above it.
    pub(crate) rules: Vec<Arc<Permissions>>,
}

impl Default for Rights {
    fn default() -> Self {
        Self { may_write: true, may_start_agents: true, may_run_scripts: true, rules: Vec::new() }
    }
}

impl Rights {
    pub(super) fn are_whole(&self) -> bool {
        self.may_write && self.may_start_agents && self.may_run_scripts && self.rules.is_empty()
    }

    /// Why they do not cover a tool that is not the loop's own, if they do not.
    pub(super) fn objection_to_spec(&self, spec: &ToolSpec) -> Option<&'static str> {
        if !spec.read_only && !self.may_write {
            return Some("this sub-agent can only read.");
        }
        self.objection_to_name(if spec.name == APPLY_PATCH { "Edit" } else { &spec.name })
    }

    fn objection_to_name(&self, tool: &str) -> Option<&'static str> {
        let is_listed = self.rules.iter().all(|rules| rules.allowlist().allows(tool));
        (!is_listed).then_some("this type of sub-agent does not have it.")
    }

    /// Why they do not cover this tool, if they do not.
    pub(super) fn objection_to(&self, tool: LoopTool) -> Option<&'static str> {
        match tool {
            LoopTool::Agent if !self.may_start_agents => {
                Some("this sub-agent can start no others. Do the work yourself.")
            }
            LoopTool::Code if !self.may_run_scripts => Some("a script cannot start another."),
            _ => self.objection_to_name(tool.name()),
        }
    }
}

/// What the built-in tools remember for one sub-agent. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Memory {
    pub(super) seen: Arc<Mutex<Seen>>,
    pub(crate) background: Arc<Background>,
}

impl Memory {
    /// Takes note of what a call did in an earlier part of the run.
    pub(crate) fn remember(&self, touch: &FileTouch) {
        self.seen.lock().note_touch(touch);
    }
}
