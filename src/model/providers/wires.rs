//! Picks rig's wire for an endpoint, and puts a request into rig's terms.

use rig_core::completion::{self, CacheRetention, CompletionRequest, ReplayTarget, ToolDefinition};
use rig_core::message::{Message, ToolName};
use rig_core::operation::Completion;
use rig_core::providers::gemini::GeminiConfig;
use rig_core::providers::ollama::OllamaConfig;
use rig_core::providers::openai::OpenAIConfig;
use rig_core::providers::openai::wire::{Dialect, OPENROUTER, Quirks};
use rig_core::wire::{Encoded, Wire, WireFrame};
use rig_core::{DynModel, Model};
use serde_json::json;

use super::anthropic::AnthropicWire;
use super::fields::{Field, Fields};
use super::messages;
use super::opening::{Opening, OpeningWire};
use super::transport::Exchange;
use crate::config::{Api, Effort, Provider};
use crate::model::{ModelRequest, ModelSetup};

/// A request, and the model of rig's that takes it.
pub(super) struct Prepared {
    pub(super) model: DynModel<Completion>,
    pub(super) request: CompletionRequest,
}

/// A stand-in takes the place of the first `kept` entries of the history.
pub(super) fn prepare(
    request: &ModelRequest,
    kept: usize,
    setup: &ModelSetup,
    fields: &Fields,
    http: Exchange,
) -> Prepared {
    let endpoint = &setup.endpoint;
    let url = endpoint.base_url.split('?').next().unwrap_or_default().trim_end_matches('/');
    let url = url.trim_end_matches("/chat/completions").trim_end_matches("/responses");
    let id = endpoint.model.as_str();
    let opening = Opening::of(request, url, setup, fields);
    let request = match opening {
        // rig only checks this one.
        Some(_) => CompletionRequest::from(vec![Message::user("opening")]),
        None => encode(request, kept, setup, fields),
    };
    let model = match endpoint.api {
        Api::Messages => Model::new(AnthropicWire::new(url, id, fields), http).erase(),
        Api::Responses => {
            with(opening, OpenAIConfig::new("").with_base_url(url).connect(http).responses(id))
        }
        Api::Gemini => {
            let client = GeminiConfig::new("").with_base_url(url).connect(http);
            with(opening, client.completion(id.trim_start_matches("models/")))
        }
        Api::Ollama => {
            OllamaConfig::new().with_base_url(url).connect(http).native_completion(id).erase()
        }
        Api::Chat => {
            let quirks = Quirks::openai().done_without_finish_reason();
            let compatible = Dialect::gateway("openai-compatible", "", "").with_quirks(quirks);
            let dialect =
                if endpoint.provider == Provider::OpenRouter { &OPENROUTER } else { &compatible };
            with(
                opening,
                OpenAIConfig::with_key(dialect, "").with_base_url(url).connect(http).chat(id),
            )
        }
    };
    Prepared { model, request }
}

fn with<W>(opening: Option<Opening>, model: Model<W>) -> DynModel<Completion>
where
    W: Wire<Op = Completion, Payload = Encoded, Frame = WireFrame> + ReplayTarget,
{
    match opening {
        Some(opening) => {
            Model::new(OpeningWire { opening, wire: model.wire }, model.transport).erase()
        }
        None => model.erase(),
    }
}

fn encode(
    request: &ModelRequest,
    kept: usize,
    setup: &ModelSetup,
    fields: &Fields,
) -> CompletionRequest {
    let tools = request.tools.iter().filter_map(|tool| {
        let name = ToolName::new(&tool.name).ok()?;
        Some(ToolDefinition::new(name, &tool.description, tool.parameters.clone()))
    });
    let encoded = CompletionRequest::from(messages::encode(request.system, request.history, kept))
        .tools(tools.collect())
        .max_tokens(fields.max_tokens);
    let encoded = match setup.endpoint.api {
        Api::Responses => encoded.additional_params(json!({ "store": false })),
        Api::Ollama => encoded.additional_params(json!({ "num_ctx": setup.window })),
        Api::Chat if fields.has(Field::CacheMarks) => encoded.cache(CacheRetention::Short),
        _ => encoded,
    };
    let Some(effort) = fields.effort_for_rig(setup) else { return encoded };
    encoded.reasoning(match effort {
        Effort::Minimal => completion::Effort::Minimal,
        Effort::Low => completion::Effort::Low,
        Effort::Medium => completion::Effort::Medium,
        Effort::High => completion::Effort::High,
        Effort::XHigh => completion::Effort::XHigh,
        Effort::Max => completion::Effort::Max,
    })
}
