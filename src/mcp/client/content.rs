//! What a server sends, as what a model can take.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

use crate::conversation::Image;
use crate::tools::{ToolOutput, checked_image};

const MAX_IMAGES: usize = 5;

#[derive(Default)]
struct Parts {
    texts: Vec<String>,
    images: Vec<Image>,
}

pub(crate) fn of_call(result: CallToolResult) -> ToolOutput {
    let mut parts = Parts::default();
    for block in result.content {
        match block {
            ContentBlock::Text(text) => parts.texts.push(text.text),
            ContentBlock::Image(image) => parts.add_image(&image.data),
            ContentBlock::Resource(embedded) => parts.add_resource(embedded.resource),
            ContentBlock::ResourceLink(link) => {
                parts.texts.push(format!("[link to the resource {}: {}]", link.uri, link.name))
            }
            _ => parts.texts.push(
                "[content that the model cannot take, such as audio, was left out]".to_owned(),
            ),
        }
    }
    // Most servers repeat their structured result as text.
    let is_repeated = |data: &Value| {
        let bare = data
            .as_object()
            .filter(|fields| fields.len() == 1)
            .and_then(|fields| fields.values().next())
            .unwrap_or(data);
        parts.texts.iter().any(|text| {
            bare == text
                || serde_json::from_str::<Value>(text)
                    .is_ok_and(|said| said == *data || said == *bare)
        })
    };
    let structured = result.structured_content.filter(|data| !is_repeated(data));
    parts.texts.extend(structured.map(|data| data.to_string()));
    if result.is_error == Some(true) && parts.texts.iter().all(|text| text.trim().is_empty()) {
        parts.texts.push("the tool failed, and gave no reason".to_owned());
    }
    let mut output = parts.finish();
    output.result.is_error = result.is_error == Some(true);
    output
}

pub(crate) fn of_resource(contents: Vec<ResourceContents>) -> ToolOutput {
    let mut parts = Parts::default();
    contents.into_iter().for_each(|resource| parts.add_resource(resource));
    parts.finish()
}

impl Parts {
    fn add_image(&mut self, base64: &str) {
        let bytes = BASE64_STANDARD.decode(base64).map_err(|_| "it is not base64".to_owned());
        let text = match bytes.and_then(|bytes| checked_image(&bytes)) {
            Ok(_) if self.images.len() == MAX_IMAGES => {
                format!("[an image was left out: a result may hold {MAX_IMAGES}]")
            }
            Ok((image, pixels)) => {
                self.images.push(image);
                format!("[an image, {pixels}]")
            }
            Err(why) => format!("[an image was left out: {why}]"),
        };
        self.texts.push(text);
    }

    fn add_resource(&mut self, resource: ResourceContents) {
        match resource {
            ResourceContents::TextResourceContents { uri, text, .. } => {
                self.texts.push(format!("[resource {uri}]\n{text}"))
            }
            ResourceContents::BlobResourceContents { mime_type: Some(kind), blob, .. }
                if kind.starts_with("image/") =>
            {
                self.add_image(&blob)
            }
            ResourceContents::BlobResourceContents { uri, blob, .. } => {
                let text = BASE64_STANDARD
                    .decode(blob)
                    .ok()
                    .and_then(|bytes| String::from_utf8(bytes).ok());
                let text = text.filter(|text| !text.contains('\0'));
                self.texts.push(format!(
                    "[resource {uri}]\n{}",
                    text.as_deref().unwrap_or("(binary, and left out)")
                ));
            }
            _ => self.texts.push("[a resource of an unknown kind was left out]".to_owned()),
        }
    }

    fn finish(self) -> ToolOutput {
        let mut output = ToolOutput::text(self.texts.join("\n"));
        output.result.images = self.images;
        output
    }
}
