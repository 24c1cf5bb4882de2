//! The codes and the words by which providers' errors are known. Words are in lower case.

pub(super) struct Signs {
    pub(super) codes: &'static [&'static str],
    pub(super) words: &'static [&'static str],
}

pub(super) const POLICY: Signs = Signs {
    codes: &[
        "content_filter",
        "content_policy_violation",
        "misalignment_policy_violation",
        "moderation_blocked",
        "bio_policy",
        "cyber_policy",
        "ResponsibleAIPolicyViolation",
        "data_inspection_failed",
    ],
    words: &[
        "blocked the prompt",
        "content filtering policy",
        "content management policy",
        "content policy",
        "content exists risk",
        "guardrail policy",
        "inappropriate content",
        "usage guidelines",
        "usage polic",
        "was flagged",
        "limited access to this content for safety reasons",
    ],
};

pub(super) const OVERFLOW: Signs = Signs {
    codes: &["context_length_exceeded", "request_too_large", "exceed_context_size_error"],
    words: &[
        "prompt is too long",
        "prompt too long",
        "input is too long",
        "exceed context limit",
        "exceeds the context window",
        "exceed the configured limit",
        "maximum context length",
        "maximum prompt length",
        "exceeds the maximum number of tokens",
        "exceeds the available context size",
        "exceeded model token limit",
        "context length of only",
        "context window exceeds limit",
        "greater than the context length",
        "longer than the model's context length",
        "reduce the length of the messages",
        "no user query found in messages",
    ],
};
/// One request is above the account's limit for a minute, so waiting cannot help.
pub(super) const ABOVE_RATE_LIMIT: &str = "request too large for";

pub(super) const QUOTA: Signs = Signs {
    codes: &[
        "enforced_spend_limit_reached",
        "billing_error",
        "insufficient_quota",
        "credit_balance_exhausted",
        "organization_spend_limit_exceeded",
        "project_spend_limit_exceeded",
        "organization_usage_limit_exceeded",
    ],
    words: &["credit balance is too low", "api usage limits", "spend limit"],
};

pub(super) const KEY: Signs = Signs {
    codes: &["authentication_error", "permission_error", "invalid_api_key", "API_KEY_INVALID"],
    words: &[],
};

/// The key is good, but not for this model.
pub(super) const NO_ACCESS: Signs =
    Signs { codes: &["model_not_found"], words: &["access to the model", "access to model"] };

pub(super) const MODEL_GONE: Signs = Signs {
    codes: &["model_not_found", "not_found_error", "model_decommissioned", "DeploymentNotFound"],
    words: &["is not a valid model", "model identifier is invalid", "invalid model name"],
};

pub(super) const NO_VISION: Signs = Signs {
    codes: &[],
    words: &[
        "image input is not supported",
        "support image",
        "support vision",
        "not a multimodal",
        "unknown variant `image_url`",
        "image_url is only supported by certain models",
    ],
};

pub(super) const IMAGE: Signs = Signs {
    codes: &["invalid_image", "invalid_image_format", "image_parse_error"],
    words: &["image"],
};

pub(super) const SIGNATURE: Signs = Signs {
    codes: &["invalid_encrypted_content"],
    words: &[
        "signature",
        "bound to a different conversation",
        "encrypted content",
        "thinking` block",
        "of type 'reasoning'",
    ],
};

/// The server could not read what its own model wrote, and the next reply may be better.
pub(super) const GARBLED_CALL: Signs =
    Signs { codes: &["tool_use_failed", "output_parse_failed"], words: &[] };

/// Inside a stream there is no status, and an error is transient unless it has one of these.
pub(super) const BAD_REQUEST: Signs = Signs {
    codes: &["invalid_request_error", "invalid_prompt", "INVALID_ARGUMENT", "validationException"],
    words: &[],
};
