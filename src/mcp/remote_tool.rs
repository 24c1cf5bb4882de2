//! A server's tool, as a `Tool`.

use std::sync::Arc;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

use super::connection::Connection;
use crate::conversation::ToolSpec;
use crate::tools::{Tool, ToolOutput, checked_image, fit};

const MAX_IMAGES: usize = 5;

pub(super) struct RemoteTool {
    pub(super) spec: ToolSpec,
    pub(super) remote_name: String,
    pub(super) connection: Arc<Connection>,
}

#[async_trait]
impl Tool for RemoteTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn call(&self, mut arguments: Value) -> ToolOutput {
        fit(&mut arguments, &self.spec.parameters);
        let Value::Object(arguments) = arguments else {
            return ToolOutput::error("the arguments must be an object");
        };
        self.connection
            .call(&self.remote_name, arguments)
            .await
            .map_or_else(ToolOutput::error, output_of)
    }
}

fn output_of(result: CallToolResult) -> ToolOutput {
    let has_text = result.content.iter().any(|block| matches!(block, ContentBlock::Text(_)));
    let mut images = Vec::new();
    let parts = result.content.into_iter().map(|block| match block {
        ContentBlock::Text(text) => text.text,
        ContentBlock::Image(_) if images.len() == MAX_IMAGES => {
            format!("[an image was left out: a result may hold {MAX_IMAGES}]")
        }
        ContentBlock::Image(image) => {
            let bytes =
                BASE64_STANDARD.decode(image.data).map_err(|_| "it is not base64".to_owned());
            match bytes.and_then(|bytes| checked_image(&bytes)) {
                Ok((image, pixels)) => {
                    images.push(image);
                    format!("[an image, {pixels}]")
                }
                Err(why) => format!("[an image was left out: {why}]"),
            }
        }
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => {
                format!("[resource {uri}]\n{text}")
            }
            _ => "[a binary resource was left out]".to_owned(),
        },
        ContentBlock::ResourceLink(link) => format!("[link to the resource {}]", link.uri),
        _ => "[content that the model cannot take was left out]".to_owned(),
    });
    let mut parts: Vec<_> = parts.collect();
    // A server that sends both says the same in each.
    parts.extend(result.structured_content.filter(|_| !has_text).map(|data| data.to_string()));
    let mut output = ToolOutput::text(parts.join("\n"));
    output.result.is_error = result.is_error == Some(true);
    output.result.images = images;
    output
}
