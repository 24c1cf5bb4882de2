//! A server's tools and resources, as `Tool`s.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use rmcp::model::{CallToolRequestParams, PaginatedRequestParams, ReadResourceRequestParams};
use serde_json::{Value, json};

use super::connection::{CallFailure, Connection};
use super::content;
use super::pages::{self, List};
use super::spec::Address;
use crate::conversation::ToolSpec;
use crate::tools::{Tool, ToolOutput, coerce};

/// How the model is told of an empty cursor. From the model, an empty one means none.
const EMPTY_CURSOR: &str = "(empty)";

#[derive(Clone)]
pub(crate) struct RemoteTool {
    pub(crate) spec: ToolSpec,
    pub(crate) operation: Operation,
    pub(crate) connection: Arc<Connection>,
}

#[derive(Clone)]
pub(crate) enum Operation {
    Call {
        name: String,
        /// The server's own names for the parameters that were given others.
        renamed: BTreeMap<String, String>,
    },
    ListResources,
    ReadResource,
}

impl Operation {
    /// The tool's name with no prefix, before it is made legal.
    pub(super) fn bare_name(&self) -> &str {
        match self {
            Self::Call { name, .. } => name,
            Self::ListResources => "list_resources",
            Self::ReadResource => "read_resource",
        }
    }
}

impl RemoteTool {
    /// Named like the server's own tools, so that the same allowlists cover them.
    pub(crate) fn for_resources(connection: &Arc<Connection>) -> [Self; 2] {
        let server = &connection.spec.name;
        let tool = |operation: Operation, description: String, parameters| Self {
            spec: ToolSpec::new(operation.bare_name(), description, parameters).read_only(),
            operation,
            connection: Arc::clone(connection),
        };
        let text = json!({ "type": "string" });
        [
            tool(
                Operation::ListResources,
                format!("List the resources and URI templates of {server}."),
                json!({ "type": "object", "properties": { "cursor": text } }),
            ),
            tool(
                Operation::ReadResource,
                format!("Read a resource of {server}."),
                json!({ "type": "object", "properties": { "uri": text }, "required": ["uri"] }),
            ),
        ]
    }

    pub(crate) fn own_name(&self) -> Option<&str> {
        match &self.operation {
            Operation::Call { name, .. } => Some(name),
            Operation::ListResources | Operation::ReadResource => None,
        }
    }

    async fn perform(&self, arguments: Value) -> Result<ToolOutput, CallFailure> {
        match &self.operation {
            Operation::Call { name, renamed } => {
                let Value::Object(given) = arguments else {
                    return Err("the arguments must be an object".into());
                };
                let arguments = given
                    .into_iter()
                    .map(|(key, value)| (renamed.get(&key).cloned().unwrap_or(key), value));
                let request =
                    &CallToolRequestParams::new(name.clone()).with_arguments(arguments.collect());
                let result = self.connection.request(|session| async move {
                    session.service.call_tool(request.clone()).await
                });
                result.await.map(content::of_call)
            }
            Operation::ReadResource => {
                let request = &ReadResourceRequestParams::new(
                    arguments["uri"].as_str().ok_or("give the resource's `uri`")?,
                );
                let result = self.connection.request(|session| async move {
                    session.service.read_resource(request.clone()).await
                });
                Ok(content::of_resource(result.await?.contents))
            }
            Operation::ListResources => {
                let cursor = arguments["cursor"].as_str().filter(|cursor| !cursor.is_empty());
                self.list_resources(cursor.map(|it| if it == EMPTY_CURSOR { "" } else { it })).await
            }
        }
    }

    async fn list_resources(&self, cursor: Option<&str>) -> Result<ToolOutput, CallFailure> {
        let request = &PaginatedRequestParams::default().with_cursor(cursor.map(str::to_owned));
        let listed = self.connection.request(|session| async move {
            let page = session.service.list_resources(Some(request.clone())).await?;
            // A server need not know of templates.
            let templates = if cursor.is_none() {
                pages::read(&session, List::Templates).await.ok()
            } else {
                None
            };
            Ok((page, templates.unwrap_or_default().items))
        });
        let (page, templates) = listed.await?;
        let line = |uri: &str, name: &str, about: &str| format!("{uri} ({name}) {about}\n");
        let resources = page.resources.iter().map(|resource| {
            line(&resource.uri, &resource.name, resource.description.as_deref().unwrap_or_default())
        });
        let templates = templates.iter().map(|template| {
            let field = |key| template[key].as_str().unwrap_or_default();
            line(field("uriTemplate"), field("name"), field("description"))
        });
        let next = page.next_cursor.as_deref().filter(|next| Some(*next) != cursor);
        let more = next.map(|next| {
            let next = if next.is_empty() { EMPTY_CURSOR } else { next };
            format!("[There are more: continue with cursor={next}]\n")
        });
        Ok(ToolOutput::text(resources.chain(templates).chain(more).collect::<String>()))
    }
}

#[async_trait]
impl Tool for RemoteTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn call(&self, mut arguments: Value) -> ToolOutput {
        coerce(&mut arguments, &self.spec.parameters);
        let mut output = self.perform(arguments).await.unwrap_or_else(|failure| {
            let mut output = ToolOutput::error(failure.message);
            output.result.unanswered = failure.unanswered;
            output
        });
        if let Ok(Address::Remote(remote)) = &self.connection.spec.address {
            output.result.text = remote.oauth.mask(&output.result.text);
        }
        output
    }
}
