//! Asks a server what it offers. Tools are read one by one, so that a bad one costs only itself.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::timeout;

use super::finding::Finding;
use super::pages::{self, List};
use super::session::Session;
use crate::mcp::error::Fault;

const UNDECLARED_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Offer {
    pub(crate) revision: String,
    pub(crate) instructions: Option<String>,
    pub(crate) has_resources: bool,
    /// The server says that its tools may change.
    pub(crate) may_change: bool,
    pub(crate) tools: Vec<Listed>,
    /// How the list of tools failed to end.
    pub(crate) flaw: Option<Finding>,
}

pub(crate) struct Listed {
    pub(crate) name: String,
    pub(crate) title: Option<String>,
    pub(crate) description: Option<String>,
    pub(crate) input_schema: Value,
    pub(crate) output_schema: Value,
    pub(crate) read_only: bool,
}

/// A message that a server has ready for a person to send. A run has no use for it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Prompt {
    pub(crate) name: String,
    pub(crate) description: Option<String>,
    pub(crate) arguments: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Prompts {
    pub(crate) prompts: Vec<Prompt>,
    pub(crate) flaw: Option<Finding>,
}

pub(crate) async fn offer_of(session: &Session) -> Result<Offer, Fault> {
    let about = session
        .service
        .peer_info()
        .ok_or_else(|| Fault::Other("told nothing about itself".to_owned()))?;
    let listing = pages::read(session, List::Tools);
    let pages = match about.capabilities.tools {
        Some(_) => listing.await?,
        // Some servers have tools and forget to say so.
        None => timeout(UNDECLARED_PATIENCE, listing)
            .await
            .ok()
            .and_then(Result::ok)
            .unwrap_or_default(),
    };
    let tools = pages.items.iter().map(|tool| Listed {
        name: text(&tool["name"]).unwrap_or_default(),
        title: text(&tool["title"]),
        description: text(&tool["description"]),
        input_schema: tool["inputSchema"].clone(),
        output_schema: tool["outputSchema"].clone(),
        read_only: tool["annotations"]["readOnlyHint"] == true,
    });
    Ok(Offer {
        revision: about.protocol_version.to_string(),
        instructions: about.instructions.clone().filter(|text| !text.trim().is_empty()),
        has_resources: about.capabilities.resources.is_some(),
        may_change: session.tools_may_change(),
        tools: tools.collect(),
        flaw: pages.flaw,
    })
}

pub(crate) async fn prompts_of(session: &Session) -> Result<Prompts, Fault> {
    if session.service.peer_info().is_none_or(|about| about.capabilities.prompts.is_none()) {
        return Ok(Prompts::default());
    }
    let pages = pages::read(session, List::Prompts).await?;
    let prompts = pages.items.iter().map(|prompt| {
        let arguments = prompt["arguments"].as_array().into_iter().flatten();
        Prompt {
            name: text(&prompt["name"]).unwrap_or_default(),
            description: text(&prompt["description"]).or_else(|| text(&prompt["title"])),
            arguments: arguments.filter_map(|argument| text(&argument["name"])).collect(),
        }
    });
    Ok(Prompts { prompts: prompts.collect(), flaw: pages.flaw })
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}
