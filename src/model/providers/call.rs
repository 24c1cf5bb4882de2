//! One streamed call to a real provider, through rig.

use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use rig_core::completion::{self, CacheRetention, CompletionRequest, ToolDefinition};
use rig_core::message::ToolName;
use rig_core::operation::Completion;
use rig_core::providers::anthropic::wire::{AnthropicConfig, ToolInputStreaming};
use rig_core::providers::gemini::GeminiConfig;
use rig_core::providers::ollama::OllamaConfig;
use rig_core::providers::openai::OpenAIConfig;
use rig_core::providers::openai::wire::{Dialect, OPENROUTER, Quirks};
use rig_core::streaming::{Item, StreamEvent};
use rig_core::{DynModel, ProviderError};
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::errors::classify;
use super::messages;
use super::transport::Transport;
use crate::config::{ConfigError, Effort, Provider};
use crate::event::FailureKind;
use crate::model::{Answer, Fragment, FragmentSink, Model, ModelError, ModelRequest, ModelSetup};

/// A server may send only keep-alives while the model thinks, but not for ever.
const KEEP_ALIVE_PATIENCE: u32 = 3;
/// Of text, thinking and arguments together. That is millions of tokens.
const MAX_CONTENT: usize = 16 << 20;

pub(crate) struct ProviderModel {
    model: DynModel<Completion>,
    transport: Transport,
    setup: ModelSetup,
}

impl ProviderModel {
    pub(crate) fn new(setup: &ModelSetup) -> Result<Self, ConfigError> {
        let transport =
            Transport::new(&setup.endpoint, setup.idle_timeout)?.for_replies_of(setup.max_tokens);
        let http = transport.clone();
        let url =
            setup.endpoint.base_url.split('?').next().unwrap_or_default().trim_end_matches('/');
        let url = url.trim_end_matches("/chat/completions").trim_end_matches("/responses");
        let id = setup.endpoint.model.as_str();
        let chat = |dialect: &Dialect, http| {
            OpenAIConfig::with_key(dialect, "").with_base_url(url).connect(http).chat(id).erase()
        };
        let model = match setup.endpoint.provider {
            Provider::Anthropic => {
                let mut model =
                    AnthropicConfig::new("").with_base_url(url).connect(http).completion(id);
                model.wire = model.wire.with_prompt_caching();
                if !url.starts_with("https://api.anthropic.com") {
                    // Some gateways refuse the field that asks for it.
                    model.wire = model.wire.with_tool_input_streaming(ToolInputStreaming::Off);
                }
                model.erase()
            }
            Provider::OpenAi => {
                OpenAIConfig::new("").with_base_url(url).connect(http).responses(id).erase()
            }
            Provider::Google => GeminiConfig::new("")
                .with_base_url(url)
                .connect(http)
                .completion(id.trim_start_matches("models/"))
                .erase(),
            Provider::OpenRouter => chat(&OPENROUTER, http),
            Provider::Ollama => {
                OllamaConfig::new().with_base_url(url).connect(http).native_completion(id).erase()
            }
            Provider::OpenAiCompatible | Provider::Script => {
                let quirks = Quirks::openai().done_without_finish_reason();
                chat(&Dialect::gateway("openai-compatible", "", "").with_quirks(quirks), http)
            }
        };
        Ok(Self { model, transport, setup: setup.clone() })
    }

    fn encode(&self, request: &ModelRequest) -> CompletionRequest {
        let ModelSetup { endpoint, window, max_tokens, effort, .. } = &self.setup;
        let tools = request.tools.iter().filter_map(|tool| {
            Some(ToolDefinition::new(
                ToolName::new(&tool.name).ok()?,
                &tool.description,
                tool.parameters.clone(),
            ))
        });
        let kept = self.transport.prefix().begin(request);
        let encoded =
            CompletionRequest::from(messages::encode(request.system, request.history, kept))
                .tools(tools.collect())
                .max_tokens(*max_tokens);
        let encoded = match endpoint.provider {
            Provider::OpenAi => encoded.additional_params(json!({ "store": false })),
            Provider::Ollama => encoded.additional_params(json!({ "num_ctx": window })),
            Provider::OpenRouter if endpoint.model.starts_with("anthropic/") => {
                encoded.cache(CacheRetention::Short)
            }
            _ => encoded,
        };
        match effort {
            None => encoded,
            // rig knows no options of a custom server, and would refuse this one.
            Some(effort) if endpoint.provider == Provider::OpenAiCompatible => {
                encoded.additional_params(json!({ "reasoning_effort": effort }))
            }
            Some(effort) => encoded.reasoning(match effort {
                Effort::Minimal => completion::Effort::Minimal,
                Effort::Low => completion::Effort::Low,
                Effort::Medium => completion::Effort::Medium,
                Effort::High => completion::Effort::High,
                Effort::XHigh => completion::Effort::XHigh,
                Effort::Max => completion::Effort::Max,
            }),
        }
    }
}

#[async_trait]
impl Model for ProviderModel {
    async fn reply(
        &self,
        request: &ModelRequest<'_>,
        on_fragment: &mut FragmentSink<'_>,
    ) -> Result<Answer, ModelError> {
        let failed = |error: ProviderError| classify(&error, &self.setup.endpoint);
        let patience: Duration = self.setup.idle_timeout * KEEP_ALIVE_PATIENCE;
        let stalled = |_| {
            ModelError::transient(format!(
                "the reply made no progress for {} s",
                patience.as_secs()
            ))
        };
        tracing::debug!(entries = request.history.len(), "calling the model");
        let mut stream = self.model.stream(self.encode(request)).map_err(failed)?;
        let mut deadline = Instant::now() + patience;
        let mut content = 0;
        while let Some(item) = timeout_at(deadline, stream.next()).await.map_err(stalled)? {
            if let Item::Event(event) = item.map_err(failed)? {
                deadline = Instant::now() + patience;
                match event {
                    StreamEvent::Text { text, .. } => {
                        content += text.len();
                        on_fragment(Fragment::Text(&text));
                    }
                    StreamEvent::Reasoning { text, .. }
                    | StreamEvent::Arguments { json: text, .. } => {
                        content += text.len();
                        on_fragment(Fragment::Other(text.len()));
                    }
                    _ => {}
                }
            }
            if content > MAX_CONTENT {
                let message = format!(
                    "the reply is larger than the limit of {} MiB; check the base URL, {}",
                    MAX_CONTENT >> 20,
                    self.setup.endpoint.base_url
                );
                return Err(ModelError::permanent(FailureKind::Provider, message));
            }
        }
        messages::decode(stream.finish().await.map_err(failed)?)
    }
}
