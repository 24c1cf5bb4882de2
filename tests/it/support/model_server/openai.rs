//! What OpenAI's two wires have in common: keys, errors and the rules for functions.

use serde_json::{Value, json};

use super::http::Response;
use super::protocol::{Failure, Verdict, require, seconds};
use super::request::{Fields, Item, Request};
use super::tool_rules::{keys, subschemas};
use super::{KEY, tool_rules};

pub const CALL_PREFIX: &str = "call_";
pub const SERVER_ERROR: &str = "The server had an error while processing your request.";
const INVALID: &str = "invalid_request_error";

pub fn authenticate(request: &Request) -> Result<(), Failure> {
    let known = request.bearer() == Some(KEY);
    known.then_some(()).ok_or(Failure::BadKey)
}

pub fn error(kind: &str, code: Option<&str>, message: &str) -> Value {
    json!({"error": {"message": message, "type": kind, "param": null, "code": code}})
}

pub fn failure(failure: &Failure) -> Response {
    let respond =
        |status, kind, code, message: &str| Response::json(status, error(kind, code, message));
    match failure {
        Failure::NoRoute(why) => respond(404, INVALID, None, why),
        Failure::TooLarge => respond(413, INVALID, None, "The request is too large."),
        Failure::BadKey => {
            respond(401, INVALID, Some("invalid_api_key"), "Incorrect API key provided.")
        }
        Failure::Invalid(why) => respond(400, INVALID, None, why),
        Failure::UnknownModel(model) => {
            let message =
                format!("The model `{model}` does not exist or you do not have access to it.");
            respond(404, INVALID, Some("model_not_found"), &message)
        }
        Failure::Overflow { tokens, limit } => {
            let message = format!(
                "This model's maximum context length is {limit} tokens. \
                 However, your messages resulted in {tokens} tokens."
            );
            respond(400, INVALID, Some("context_length_exceeded"), &message)
        }
        Failure::Overloaded => {
            respond(503, "server_error", None, "The engine is currently overloaded.")
        }
        Failure::RateLimited { wait_ms } => {
            let message =
                format!("Rate limit reached. Please try again in {}s.", seconds(*wait_ms));
            respond(429, "requests", Some("rate_limit_exceeded"), &message)
                .header("retry-after-ms", wait_ms)
                .header("retry-after", wait_ms.div_ceil(1000))
        }
        Failure::Quota => {
            let message =
                "You exceeded your current quota, please check your plan and billing details.";
            respond(429, "insufficient_quota", Some("insufficient_quota"), message)
        }
    }
}

/// Arguments that are not valid JSON are kept as a string.
pub fn read_call(function: &Value) -> Item {
    let arguments = function.text("arguments");
    Item::Call {
        name: function.text("name").into(),
        arguments: serde_json::from_str(arguments).unwrap_or_else(|_| arguments.into()),
    }
}

pub fn check_no_sampling(body: &Value) -> Verdict {
    for name in ["temperature", "top_p"] {
        require!(!body.has(name), "{name} is not supported with this model");
    }
    Ok(())
}

pub fn check_tool_names(request: &Request) -> Verdict {
    tool_rules::check_names(&request.tools, 128, tool_rules::is_plain_name)
}

pub fn check_function(function: &Value) -> Verdict {
    let (name, schema) = (function.text("name"), &function["parameters"]);
    tool_rules::check_object_root(name, schema)?;
    tool_rules::check_arrays_have_items(name, schema)?;
    if function["strict"] == true {
        tool_rules::check_objects_are_closed(name, schema)?;
        for schema in subschemas(schema) {
            for property in keys(&schema["properties"]) {
                let required = schema.list("required").iter().any(|listed| listed == property);
                require!(required, "{name}: a strict schema must require {property}");
            }
        }
    }
    Ok(())
}

/// A call in the history must have a name that a tool could have had.
pub fn check_called_name(function: &Value) -> Verdict {
    let name = function.text("name");
    require!(tool_rules::is_plain_name(name), "a call has the invalid name {name:?}");
    Ok(())
}
