//! `Agent`, `Code` and `Skill`, as the model is told of them and as it calls them. Whoever calls them
//! performs them, and their own calls come back through `dispatch`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::typed::{Parsed, advertised, parse};
use crate::config::LoopTool;
use crate::conversation::ToolSpec;

const AGENT: &str = "Give a task to a sub-agent, which works in a fresh context and returns only \
    its answer. Use it for wide searches, and for separate work whose details you do not need. It \
    sees nothing of this conversation. The explore agents of one reply run at once.";

const SKILL: &str = "Load a skill: instructions for one kind of task. The system prompt lists them. \
    When one fits the task, load it first, and follow it.";

const CODE: &str = "Run JavaScript with top-level await, to chain calls or to work through data \
    too large to read. You see only what it prints with text(value). It has no files, network or \
    modules of its own.\n\
    - await tools.NAME(args): any other tool. It gives its whole result as a string (Read with no \
    line numbers), but Bash gives {output, exit_code}. A failed call throws.\n\
    - await llm(prompt, {schema}?): one model call with no tools. Gives text, or a value that fits \
    the JSON Schema. Promise.all runs 16 at a time.\n";
const CODE_AGENT: &str = "- await agent(prompt): a sub-agent's answer.\n";
const CODE_SEARCH: &str =
    "- await searchTools(query): MCP tools, as [{name, description, parameters}].\n";
const CODE_END: &str = "- answer(value): makes this your final answer.\n\
    Variables last from call to call. store(key, value) and load(key) also outlast a restart.";

#[derive(Deserialize, JsonSchema)]
pub(crate) struct AgentArgs {
    /// The task in a few words
    #[schemars(required)]
    #[expect(dead_code, reason = "it is for whoever reads the events")]
    description: Option<String>,
    /// The whole task, and what to report
    pub(crate) prompt: String,
    /// general (default), or explore, which only reads
    pub(crate) subagent_type: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct CodeArgs {
    /// The script
    pub(crate) code: String,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct SkillArgs {
    /// Its name
    pub(crate) skill: String,
    /// Its arguments, if it takes any
    pub(crate) args: Option<String>,
}

impl AgentArgs {
    pub(crate) fn new(prompt: String, subagent_type: Option<String>) -> Self {
        Self { description: None, prompt, subagent_type }
    }
}

/// A call that its caller is to perform.
pub(crate) enum Delegation {
    Agent(AgentArgs),
    Code(CodeArgs),
    Skill(SkillArgs),
}

/// `has_agent` and `has_search` say what else the same model is offered.
pub(super) fn spec(tool: LoopTool, has_agent: bool, has_search: bool) -> ToolSpec {
    match tool {
        LoopTool::Agent => ToolSpec::new(tool.name(), AGENT, advertised::<AgentArgs>()),
        LoopTool::Skill => ToolSpec::new(tool.name(), SKILL, advertised::<SkillArgs>()),
        LoopTool::Code => {
            let agent = if has_agent { CODE_AGENT } else { "" };
            let search = if has_search { CODE_SEARCH } else { "" };
            let description = [CODE, agent, search, CODE_END].concat();
            ToolSpec::new(tool.name(), description, advertised::<CodeArgs>())
        }
    }
}

pub(super) fn delegation(tool: LoopTool, arguments: Map<String, Value>) -> Parsed<Delegation> {
    match tool {
        LoopTool::Agent => parse(arguments.into()).map(Delegation::Agent),
        LoopTool::Code => parse(arguments.into()).map(Delegation::Code),
        LoopTool::Skill => parse(arguments.into()).map(Delegation::Skill),
    }
}
