//! What the client sent, in a form that is the same on every wire.

use std::collections::BTreeMap;

use serde_json::Value;

use super::http::Incoming;
use super::protocol::Protocol;

#[derive(Clone, Debug)]
pub struct Request {
    /// With the query, if there was one.
    pub path: String,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
    /// Of the body, in bytes.
    pub size: usize,
    pub model: String,
    pub system: String,
    pub tools: Vec<String>,
    pub items: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    User(String),
    Assistant(String),
    Thinking(String),
    Call {
        name: String,
        arguments: Value,
    },
    /// `is_error` is false on the wires that have no such flag.
    Result {
        text: String,
        is_error: bool,
    },
    /// An image inside a result comes just after that result.
    Image,
}

/// The fields of a [`Request`] that each wire spells in its own way.
pub(crate) struct Conversation {
    pub model: String,
    pub system: String,
    pub tools: Vec<String>,
    pub items: Vec<Item>,
}

impl Request {
    pub(crate) fn parse(protocol: &dyn Protocol, incoming: &Incoming) -> serde_json::Result<Self> {
        let body = serde_json::from_slice(&incoming.body)?;
        let conversation = protocol.read(&incoming.target, &body);
        Ok(Self {
            path: incoming.target.clone(),
            headers: incoming.headers.clone(),
            body,
            size: incoming.body.len(),
            model: conversation.model,
            system: conversation.system,
            tools: conversation.tools,
            items: conversation.items,
        })
    }

    /// The text of every tool result, oldest first.
    pub fn results(&self) -> Vec<&str> {
        let texts = self.items.iter().filter_map(|item| match item {
            Item::Result { text, .. } => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// Empty if the user has said nothing.
    pub fn last_user_text(&self) -> &str {
        let text = self.items.iter().rev().find_map(|item| match item {
            Item::User(text) => Some(text.as_str()),
            _ => None,
        });
        text.unwrap_or_default()
    }

    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub(crate) fn bearer(&self) -> Option<&str> {
        self.header("authorization").strip_prefix("Bearer ")
    }

    pub(crate) fn tokens(&self) -> usize {
        self.size / 4
    }
}

/// Reads fields that may be missing, so that a broken request is refused and never panics.
pub(crate) trait Fields {
    fn text(&self, key: &str) -> &str;
    fn list(&self, key: &str) -> &[Value];
    fn has(&self, key: &str) -> bool;
}

impl Fields for Value {
    fn text(&self, key: &str) -> &str {
        self[key].as_str().unwrap_or_default()
    }

    fn list(&self, key: &str) -> &[Value] {
        self[key].as_array().map_or(&[], Vec::as_slice)
    }

    fn has(&self, key: &str) -> bool {
        !self[key].is_null()
    }
}

/// The text of content that is either a string or a list of parts.
pub(crate) fn joined_text(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(parts) => {
            let texts = parts.iter().filter_map(|part| part["text"].as_str());
            texts.collect::<Vec<_>>().join("\n")
        }
        _ => String::new(),
    }
}

/// Adds an item for each text and image in content that is either a string or a list of parts.
pub(crate) fn push_content(items: &mut Vec<Item>, content: &Value, spoken: fn(String) -> Item) {
    match content {
        Value::String(text) if !text.is_empty() => items.push(spoken(text.clone())),
        Value::Array(parts) => items.extend(parts.iter().filter_map(|part| {
            let text = part["text"].as_str().or_else(|| part["refusal"].as_str());
            text.map(|text| spoken(text.into())).or_else(|| image(part))
        })),
        _ => {}
    }
}

pub(crate) fn push_result(items: &mut Vec<Item>, content: &Value, is_error: bool) {
    let text = joined_text(content);
    items.push(Item::Result { text, is_error });
    items.extend(content.as_array().into_iter().flatten().filter_map(image));
}

fn image(part: &Value) -> Option<Item> {
    matches!(part.text("type"), "image" | "input_image" | "image_url").then_some(Item::Image)
}
