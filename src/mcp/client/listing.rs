//! Asks a server what it offers. Tools are read one by one, so that a bad one costs only itself.

use std::time::Duration;

use rmcp::model::{ClientRequest, ListToolsRequest, PaginatedRequestParams};
use serde_json::Value;
use tokio::time::timeout;

use super::session::Session;
use crate::mcp::error::Fault;

const UNDECLARED_PATIENCE: Duration = Duration::from_secs(2);
const MAX_TOOLS: usize = 10_000;
const MAX_PAGES: usize = 2000;

pub(crate) struct Offer {
    pub(crate) revision: String,
    pub(crate) instructions: Option<String>,
    pub(crate) has_resources: bool,
    pub(crate) tools: Vec<Listed>,
}

pub(crate) struct Listed {
    pub(crate) name: String,
    pub(crate) title: Option<String>,
    pub(crate) description: Option<String>,
    pub(crate) input_schema: Value,
    pub(crate) output_schema: Value,
    pub(crate) read_only: bool,
}

pub(crate) async fn offer_of(session: &Session) -> Result<Offer, Fault> {
    let about = session
        .service
        .peer_info()
        .ok_or_else(|| Fault::Other("told nothing about itself".to_owned()))?;
    let tools = match about.capabilities.tools {
        Some(_) => tools_of(session).await?,
        // Some servers have tools and forget to say so.
        None => timeout(UNDECLARED_PATIENCE, tools_of(session))
            .await
            .ok()
            .and_then(Result::ok)
            .unwrap_or_default(),
    };
    Ok(Offer {
        revision: about.protocol_version.to_string(),
        instructions: about.instructions.clone().filter(|text| !text.trim().is_empty()),
        has_resources: about.capabilities.resources.is_some(),
        tools,
    })
}

async fn tools_of(session: &Session) -> Result<Vec<Listed>, Fault> {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let (mut tools, mut cursor) = (Vec::new(), None);
    for _ in 0..MAX_PAGES {
        let request = ListToolsRequest::with_param(
            PaginatedRequestParams::default().with_cursor(cursor.clone()),
        );
        let page = session
            .until_gone(session.service.send_request(ClientRequest::ListToolsRequest(request)))
            .await?;
        let page = serde_json::to_value(page).unwrap_or_default();
        let listed = page["tools"]
            .as_array()
            .ok_or_else(|| Fault::Other("answered tools/list with no list of tools".to_owned()))?;
        tools.extend(listed.iter().map(|tool| Listed {
            name: text(&tool["name"]).unwrap_or_default(),
            title: text(&tool["title"]),
            description: text(&tool["description"]),
            input_schema: tool["inputSchema"].clone(),
            output_schema: tool["outputSchema"].clone(),
            read_only: tool["annotations"]["readOnlyHint"] == true,
        }));
        match text(&page["nextCursor"]).filter(|next| !next.is_empty()) {
            next if tools.len() > MAX_TOOLS || (next.is_some() && next == cursor) => break,
            None => return Ok(tools),
            next => cursor = next,
        }
    }
    Err(Fault::Other(format!(
        "lists tools without end (the limits are {MAX_TOOLS} tools and {MAX_PAGES} pages)"
    )))
}
