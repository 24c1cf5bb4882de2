//! Puts the work of each sub-agent and script under the line of the call that started it.

use std::collections::HashMap;

use itertools::Itertools;

use super::open_calls::OpenCalls;
use crate::event::Place;
use crate::text;

/// A script's later calls are shown only if they fail or change a file, and only up to a point.
const SCRIPT_CALLS_SHOWN: usize = 8;
const SCRIPT_CALLS_WITH_RESULTS: usize = 40;

#[derive(Default)]
pub(super) struct CallTree {
    shows_every_call: bool,
    top: OpenCalls,
    /// By the ids of their calls.
    branches: HashMap<String, Branch>,
}

/// What a call has within it.
pub(super) enum Nesting {
    None,
    Script,
    /// With a few words that tell it from others.
    Agent(String),
}

struct Branch {
    depth: usize,
    is_script: bool,
    /// That of the sub-agent which it is, or is in.
    name: Option<String>,
    calls: OpenCalls,
    shown: usize,
    /// The lines of running calls that are not shown, by their ids.
    held: HashMap<String, String>,
    left_out: usize,
}

impl CallTree {
    pub(super) fn new(shows_every_call: bool) -> Self {
        Self { shows_every_call, ..Self::default() }
    }

    /// Returns the lines to show now.
    pub(super) fn start(
        &mut self,
        place: &Place,
        id: &str,
        line: String,
        nesting: Nesting,
    ) -> Vec<String> {
        let parent = place.parent_call_id.as_ref().and_then(|id| self.branches.get_mut(id));
        let lines = match (nesting, parent) {
            (Nesting::None, None) => self.top.start(id, line),
            (Nesting::None, Some(parent)) => {
                if parent.is_script && parent.shown >= SCRIPT_CALLS_SHOWN && !self.shows_every_call
                {
                    parent.held.insert(id.to_owned(), line);
                    return Vec::new();
                }
                parent.shown += 1;
                parent.calls.start(id, line)
            }
            (nesting, parent) => {
                let is_script = matches!(nesting, Nesting::Script);
                let name = match nesting {
                    Nesting::Agent(name) => Some(name),
                    _ => parent.as_ref().and_then(|parent| parent.name.clone()),
                };
                let branch = Branch {
                    depth: parent.map_or(0, |parent| parent.depth) + 1,
                    is_script,
                    name,
                    calls: OpenCalls::default(),
                    shown: 0,
                    held: HashMap::new(),
                    left_out: 0,
                };
                let lines = self.indent(place, vec![line]);
                self.branches.insert(id.to_owned(), branch);
                return lines;
            }
        };
        self.indent(place, lines)
    }

    /// Returns the lines to show now.
    pub(super) fn finish(
        &mut self,
        place: &Place,
        id: &str,
        mut result: Vec<String>,
    ) -> Vec<String> {
        if let Some(branch) = self.branches.get(id) {
            if branch.left_out > 0 {
                result.insert(0, format!("… {}", text::counted(branch.left_out, "more call")));
            }
            let lines = self.within(branch, result);
            self.branches.remove(id);
            return lines;
        }
        let Some(parent) = place.parent_call_id.as_ref().and_then(|id| self.branches.get_mut(id))
        else {
            return self.top.finish(id, result);
        };
        let lines = match parent.held.remove(id) {
            None => parent.calls.finish(id, result),
            Some(line) if !result.is_empty() && parent.shown < SCRIPT_CALLS_WITH_RESULTS => {
                parent.shown += 1;
                [vec![line], result].concat()
            }
            Some(_) => {
                parent.left_out += 1;
                Vec::new()
            }
        };
        self.indent(place, lines)
    }

    pub(super) fn indent(&self, place: &Place, lines: Vec<String>) -> Vec<String> {
        match place.parent_call_id.as_ref().and_then(|id| self.branches.get(id)) {
            Some(branch) => self.within(branch, lines),
            None => lines,
        }
    }

    /// While sub-agents work side by side, their lines mingle, and each says whose it is.
    fn within(&self, branch: &Branch, lines: Vec<String>) -> Vec<String> {
        let agents = self.branches.values().filter(|branch| !branch.is_script);
        let has_siblings = !agents.map(|agent| agent.depth).all_unique();
        let mut margin = "│ ".repeat(branch.depth);
        if has_siblings && let Some(name) = &branch.name {
            margin += &format!("[{name}] ");
        }
        lines.iter().flat_map(|text| text.lines()).map(|line| format!("{margin}{line}")).collect()
    }
}
