//! Which model works, and what it is told.

use std::path::PathBuf;

use clap::{Args, value_parser};

use crate::config::{Effort, Provider, RlmConfig, TrySettings};

pub(crate) const HEADING: &str = "Model";

#[derive(Args, Clone, Default)]
pub(crate) struct ModelFlags {
    /// anthropic, openai, google, bedrock, vertex, azure, openai-compatible, openrouter, ollama or script
    #[arg(long, help_heading = HEADING)]
    pub(crate) provider: Option<Provider>,
    /// The model's id, or sonnet, opus or haiku; for the script provider, a file
    #[arg(long, help_heading = HEADING)]
    pub(crate) model: Option<String>,
    /// A model that takes over if the last is gone or keeps failing (repeatable)
    #[arg(long, value_name = "[PROVIDER:]MODEL", help_heading = HEADING)]
    fallback_model: Vec<String>,
    /// A cheaper model for sub-agents, and for llm() in scripts
    #[arg(long, value_name = "[PROVIDER:]MODEL", help_heading = HEADING)]
    sub_model: Option<String>,
    /// Agents to try in turn, each in a copy; only the first that passes is applied (repeatable)
    #[arg(long = "try", value_name = "KIND[:MODEL]", value_parser = TrySettings::parse, help_heading = HEADING)]
    pub(super) tries: Vec<TrySettings>,
    /// Where the provider's API is
    #[arg(long, value_name = "URL", help_heading = HEADING)]
    base_url: Option<String>,
    /// minimal, low, medium, high, xhigh or max
    #[arg(long, help_heading = HEADING)]
    effort: Option<Effort>,
    /// The most tokens in one reply
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..), help_heading = HEADING)]
    max_output_tokens: Option<u64>,
    /// The model's context window, in tokens
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..), help_heading = HEADING)]
    context_window: Option<u64>,
    /// Give the agent a text file or an image beside its task; - is stdin (repeatable)
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    pub(crate) attach: Vec<PathBuf>,
    /// Add this to the system prompt
    #[arg(long, value_name = "TEXT", help_heading = HEADING)]
    pub(crate) append_system_prompt: Option<String>,
    /// Make the final answer JSON that fits this JSON Schema
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    pub(crate) output_schema: Option<PathBuf>,
}

impl ModelFlags {
    pub(super) fn settings(&self) -> RlmConfig {
        RlmConfig {
            ai_provider: self.provider,
            model: self.model.clone(),
            fallback_models: Some(self.fallback_model.clone()).filter(|models| !models.is_empty()),
            sub_model: self.sub_model.clone(),
            base_url: self.base_url.clone(),
            effort: self.effort,
            max_tokens: self.max_output_tokens,
            context_window: self.context_window,
            ..RlmConfig::default()
        }
    }
}
