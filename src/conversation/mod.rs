//! What a model and its tools say to each other, in our own types. Journals store these, so a
//! change here is a change of format. Knows no provider.

pub(crate) mod history;
mod result;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(crate) use self::result::{CallResult, Unsent};

/// How a tool is described to the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// The JSON Schema of the arguments. Its root is an object.
    pub parameters: Value,
    /// The tool changes nothing, so calls to it may run side by side.
    pub read_only: bool,
}

impl ToolSpec {
    /// A tool that may change things.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters, read_only: false }
    }

    /// About how many bytes the tool adds to every request.
    pub(crate) fn size(&self) -> usize {
        self.name.len() + self.description.len() + self.parameters.to_string().len() + 50
    }

    /// Says that the tool changes nothing.
    pub fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Image {
    pub(crate) format: ImageFormat,
    pub(crate) base64: String,
}

/// The formats that every provider takes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ImageFormat {
    Png,
    Jpeg,
    Gif,
    Webp,
}

impl ImageFormat {
    pub(crate) fn media_type(self) -> &'static str {
        match self {
            Self::Png => "image/png",
            Self::Jpeg => "image/jpeg",
            Self::Gif => "image/gif",
            Self::Webp => "image/webp",
        }
    }
}

/// One reply of the model, in the order in which it came.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reply {
    pub(crate) blocks: Vec<Block>,
    pub(crate) stop: Stop,
    /// Absent if no provider wrote the reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) origin: Option<ReplyOrigin>,
}

impl Reply {
    pub(crate) fn calls(&self) -> impl Iterator<Item = &Call> {
        self.blocks.iter().filter_map(|block| match &block.content {
            Content::Call(call) => Some(call),
            _ => None,
        })
    }

    pub(crate) fn text(&self) -> String {
        let texts = self.blocks.iter().filter_map(|block| match &block.content {
            Content::Text { text } => Some(text.trim_end()),
            _ => None,
        });
        texts.filter(|text| !text.is_empty()).join("\n\n")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Block {
    #[serde(flatten)]
    pub(crate) content: Content,
    /// The block in the provider's own wire format, signatures included. It goes back unchanged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) native: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Content {
    Text {
        text: String,
    },
    Thinking {
        text: String,
        redacted: bool,
    },
    Call(Call),
    /// Something that only the provider understands.
    Opaque,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Call {
    pub(crate) id: String,
    /// The provider gave no id, so this one was made up.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) local_id: bool,
    pub(crate) tool: String,
    pub(crate) arguments: Map<String, Value>,
    /// The arguments were no JSON object, so the call must not run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) malformed: bool,
}

/// Why a reply ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stop {
    Finished,
    /// Cut by the output limit.
    CutOff,
    /// The provider paused the reply, or found it ill-formed.
    Unfinished(String),
    Refused(String),
}

/// Who wrote a reply. Native blocks go back only to the same model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ReplyOrigin {
    pub(crate) wire: String,
    pub(crate) provider: String,
    pub(crate) model: String,
    /// Identifies the system prompt and tools that the reply's signatures are bound to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) context: Option<String>,
}

/// What a call did with a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileTouch {
    /// Absolute, with links resolved.
    pub(crate) path: String,
    pub(crate) written: bool,
    /// Identifies the file's content, if the model now knows it.
    pub(crate) version: Option<String>,
}
