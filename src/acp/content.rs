//! What an editor gives, in reckon's own terms: a prompt's blocks, and MCP servers. Pure.

use std::collections::BTreeMap;
use std::sync::Arc;

use agent_client_protocol_schema::v1::{self as acp, ContentBlock, EmbeddedResourceResource};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use crate::config::{McpServer, McpTransport};
use crate::run::Attachment;

#[derive(Default)]
pub(super) struct Prompt {
    pub(super) text: String,
    pub(super) attachments: Vec<Attachment>,
}

/// A file that the editor sends whole follows the user's words, since it may have unsaved edits.
pub(super) fn prompt_of(blocks: Vec<ContentBlock>) -> Result<Prompt, String> {
    let mut prompt = Prompt::default();
    let mut files = String::new();
    for block in blocks {
        match block {
            ContentBlock::Text(block) => prompt.add(&block.text),
            ContentBlock::ResourceLink(link) => prompt.add(&format!("@{}", name_of(&link.uri))),
            ContentBlock::Image(image) => {
                let numbered = || format!("image {}", prompt.attachments.len() + 1);
                prompt.attach(image.uri.as_deref().map_or_else(numbered, name_of), &image.data)?;
            }
            ContentBlock::Resource(embedded) => match embedded.resource {
                EmbeddedResourceResource::TextResourceContents(file) => {
                    let name = name_of(&file.uri);
                    prompt.add(&format!("@{name}"));
                    files += &format!(
                        "\n\n<attachment name={}>\n{}\n</attachment>",
                        json!(name),
                        file.text
                    );
                }
                EmbeddedResourceResource::BlobResourceContents(file) => {
                    prompt.attach(name_of(&file.uri), &file.blob)?
                }
                _ => return Err("reckon cannot take this kind of resource".to_owned()),
            },
            _ => return Err("reckon takes text, images and files, and no audio".to_owned()),
        }
    }
    if prompt.text.trim().is_empty() && !prompt.attachments.is_empty() {
        prompt.add("See what is attached.");
    }
    prompt.text += &files;
    Ok(prompt)
}

impl Prompt {
    fn add(&mut self, text: &str) {
        let is_apart = self.text.is_empty()
            || self.text.ends_with(char::is_whitespace)
            || text.starts_with(char::is_whitespace);
        if !is_apart {
            self.text.push(' ');
        }
        self.text += text;
    }

    fn attach(&mut self, name: String, base64: &str) -> Result<(), String> {
        let bytes =
            STANDARD.decode(base64).map_err(|error| format!("{name} is not in base64: {error}"))?;
        self.attachments.push(Attachment::of_bytes(name, Arc::new(bytes)));
        Ok(())
    }
}

/// A file's path with the lines that were chosen, or else the URI.
fn name_of(uri: &str) -> String {
    let Some((url, path)) = reqwest::Url::parse(uri).ok().and_then(|url| {
        let path = url.to_file_path().ok().filter(|_| url.scheme() == "file")?;
        Some((url, path))
    }) else {
        return uri.to_owned();
    };
    let lines = url.fragment().map(|lines| format!("#{lines}")).unwrap_or_default();
    format!("{}{lines}", path.display())
}

/// One that cannot be used is kept, so that the run says why.
pub(super) fn servers_of(given: Vec<acp::McpServer>) -> BTreeMap<String, McpServer> {
    let mut servers = BTreeMap::new();
    for server in given {
        let mut ours = McpServer::default();
        let name = match server {
            acp::McpServer::Stdio(server) => {
                ours.command = Some(server.command.to_string_lossy().into_owned());
                ours.args = Some(server.args);
                ours.env = server.env.into_iter().map(|it| (it.name, it.value)).collect();
                server.name
            }
            acp::McpServer::Http(server) => {
                ours.url = Some(server.url);
                ours.headers = server.headers.into_iter().map(|it| (it.name, it.value)).collect();
                server.name
            }
            acp::McpServer::Sse(server) => {
                ours.transport = Some(McpTransport::Sse);
                ours.url = Some(server.url);
                server.name
            }
            _ => continue,
        };
        servers.insert(name, ours);
    }
    servers
}
