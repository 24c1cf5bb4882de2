//! A `Toolbox` as an MCP server.

use std::collections::BTreeMap;
use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    ToolAnnotations,
};
use rmcp::service::{RequestContext, RoleServer, ServerInitializeError};
use rmcp::{ErrorData, ServerHandler, ServiceExt};

use crate::tools::{Caller, ToolCall, Toolbox, dispatch};

#[derive(Clone)]
pub(crate) struct ToolboxServer {
    toolbox: Arc<Toolbox>,
    /// For each name that is offered, the toolbox's.
    names: Arc<BTreeMap<String, String>>,
    caller: Arc<dyn Caller>,
}

impl ToolboxServer {
    pub(crate) fn new(
        toolbox: Arc<Toolbox>,
        names: BTreeMap<String, String>,
        caller: Arc<dyn Caller>,
    ) -> Self {
        Self { toolbox, names: Arc::new(names), caller }
    }
}

/// Serves until the client closes stdin.
pub(crate) async fn serve_stdio(toolbox: Toolbox, caller: Arc<dyn Caller>) -> Result<(), String> {
    let names =
        toolbox.names().into_iter().map(|name| (name.to_owned(), name.to_owned())).collect();
    match ToolboxServer::new(Arc::new(toolbox), names, caller).serve(rmcp::transport::stdio()).await
    {
        Ok(service) => service.waiting().await.map(drop).map_err(|error| error.to_string()),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(format!("the client's handshake failed: {error}")),
    }
}

impl ServerHandler for ToolboxServer {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().build();
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("reckon", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.toolbox.specs().filter_map(|spec| {
            let (name, _) = self.names.iter().find(|(_, own)| **own == spec.name)?;
            let schema = spec.parameters.as_object().cloned().unwrap_or_default();
            let hints =
                ToolAnnotations::new().read_only(spec.read_only).destructive(!spec.read_only);
            Some(Tool::new(name.clone(), spec.description.clone(), schema).with_annotations(hints))
        });
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(name) = self.names.get(&*request.name) else {
            let offered = Vec::from_iter(self.names.keys().map(String::as_str)).join(", ");
            let refusal = format!(
                "`{}` is unknown or not allowed here. The allowed tools are: {offered}",
                request.name
            );
            return Err(ErrorData::invalid_params(refusal, None));
        };
        let call = ToolCall {
            id: context.id.to_string(),
            tool: name.clone(),
            arguments: request.arguments.unwrap_or_default(),
        };
        let output = dispatch(&self.toolbox, call, &*self.caller, &context.ct)
            .await
            .map_err(|failure| ErrorData::internal_error(failure.message, None))?;
        let result = output.result;
        let images = result
            .images
            .into_iter()
            .map(|image| ContentBlock::image(image.base64, image.format.media_type()));
        let content = [result.text]
            .into_iter()
            .chain(output.note)
            .map(ContentBlock::text)
            .chain(images)
            .collect();
        Ok(if result.is_error {
            CallToolResult::error(content)
        } else {
            CallToolResult::success(content)
        }
        .into())
    }
}
