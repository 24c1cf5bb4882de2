//! `Agent` and `Code`, as the model is told of them and as it calls them. They need the model, so
//! whoever calls them performs them, and their own calls come back through `dispatch`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::typed::{Parsed, advertised, parse};
use crate::config::LoopTool;
use crate::conversation::ToolSpec;

const AGENT: &str = "Give a task to a sub-agent, which works in a fresh context and returns only \
    its answer. Use it for wide searches, and for separate work whose details you do not need. It \
    sees nothing of this conversation. The explore agents of one reply run at once.";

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

/// A call that its caller is to perform.
pub(crate) enum Delegation {
    Agent(AgentArgs),
    Code(CodeArgs),
}

/// `has_agent` and `has_search` say what else the same model is offered.
pub(super) fn spec(tool: LoopTool, has_agent: bool, has_search: bool) -> ToolSpec {
    match tool {
        LoopTool::Agent => ToolSpec::new(tool.name(), AGENT, advertised::<AgentArgs>()),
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
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum AgentKind {
    General,
    /// It only reads.
    Explore,
}

impl AgentKind {
    /// Also takes the names that models have learned elsewhere.
    pub(crate) fn named(name: Option<&str>) -> Result<Self, String> {
        match name.unwrap_or_default().trim().to_lowercase().as_str() {
            "" | "general" | "general-purpose" => Ok(Self::General),
            "explore" => Ok(Self::Explore),
            other => {
                Err(format!("unknown subagent_type `{other}`; the types are general and explore"))
            }
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::General => "general",
            Self::Explore => "explore",
        }
    }
}
