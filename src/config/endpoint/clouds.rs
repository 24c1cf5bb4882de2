//! Bedrock, Vertex and Azure, by the variables that their makers' SDKs read.

use super::facts::{AZURE_TOKEN, Api, FOUNDRY_TOKEN, Facts, Login, Route, provider_named_by};
use crate::config::{ConfigError, Provider};
use crate::environment::Environment;

const AWS_REGIONS: [&str; 2] = ["AWS_REGION", "AWS_DEFAULT_REGION"];
const AZURE_ENDPOINT: &str = "AZURE_OPENAI_ENDPOINT";
const FOUNDRY_RESOURCE: &str = "ANTHROPIC_FOUNDRY_RESOURCE";
const FOUNDRY_URL: &str = "ANTHROPIC_FOUNDRY_BASE_URL";

pub(super) fn needs(provider: Provider, variable: &str) -> ConfigError {
    ConfigError::invalid(format!(
        "the provider `{provider}` needs {variable}, which is not set or not valid; set it"
    ))
}

/// The first of `variables` that is set, if it is a name that can stand in an address.
fn name_in<'a>(variables: &[&str], env: &'a Environment) -> Option<&'a str> {
    let name = variables.iter().find_map(|variable| env.get(variable))?.trim();
    name.chars().all(|c| c.is_ascii_alphanumeric() || "-.:".contains(c)).then_some(name)
}

fn is_claude(model: &str) -> bool {
    provider_named_by(model) == Some(Provider::Anthropic)
}

pub(super) fn bedrock(model: Option<&str>, env: &Environment) -> Facts {
    let model = model.unwrap_or_default();
    let region = name_in(&AWS_REGIONS, env);
    let runtime = region.map(|region| format!("https://bedrock-runtime.{region}.amazonaws.com"));
    let facts = Facts {
        url_variable: Some("ANTHROPIC_BEDROCK_BASE_URL"),
        url: runtime,
        place_variable: Some(AWS_REGIONS[0]),
        model: Some("sonnet"),
        ..Facts::new(Api::Messages, &["AWS_BEARER_TOKEN_BEDROCK"])
    };
    let openai =
        Facts { api: Api::Responses, url_variable: Some("AWS_BEDROCK_BASE_URL"), ..facts.clone() };
    // A name with a region before it is known only to the runtime's address.
    if model.starts_with("openai.") {
        let url = region.map(|region| format!("https://bedrock-mantle.{region}.api.aws"));
        Facts { url, ..openai }
    } else if model.contains(".openai.") {
        openai
    } else {
        facts
    }
}

fn vertex_location(api: Api, env: &Environment) -> &str {
    let variables = ["CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"];
    let variables = if api == Api::Messages { &variables[..] } else { &variables[1..] };
    name_in(variables, env).unwrap_or("global")
}

fn vertex_project(api: Api, env: &Environment) -> Option<&str> {
    let variables = ["ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT"];
    name_in(if api == Api::Messages { &variables[..] } else { &variables[1..] }, env)
}

pub(super) fn vertex(model: Option<&str>, env: &Environment) -> Facts {
    let is_for_claude = env.get("ANTHROPIC_VERTEX_PROJECT_ID").is_some();
    let facts = if model.map_or(is_for_claude, is_claude) {
        Facts {
            url_variable: Some("ANTHROPIC_VERTEX_BASE_URL"),
            model: Some("sonnet"),
            ..Facts::new(Api::Messages, &[])
        }
    } else {
        // As in Google's SDK, a project wins over a key.
        let has_project = vertex_project(Api::Gemini, env).is_some();
        Facts {
            url_variable: Some("GOOGLE_VERTEX_BASE_URL"),
            model: Some("gemini-4-hydrogen"),
            ..Facts::new(Api::Gemini, if has_project { &[] } else { &["GOOGLE_API_KEY"] })
        }
    };
    let host = match vertex_location(facts.api, env) {
        "global" => "aiplatform".to_owned(),
        area @ ("us" | "eu") => format!("aiplatform.{area}.rep"),
        region => format!("{region}-aiplatform"),
    };
    Facts { url: Some(format!("https://{host}.googleapis.com")), ..facts }
}

/// `model` is a deployment, whose name need not say what it is.
pub(super) fn azure(model: Option<&str>, env: &Environment) -> Facts {
    let has_foundry = env.get(FOUNDRY_RESOURCE).or(env.get(FOUNDRY_URL)).is_some();
    let is_for_claude = match model.and_then(provider_named_by) {
        Some(maker) => maker == Provider::Anthropic,
        None => has_foundry && env.get(AZURE_ENDPOINT).is_none(),
    };
    if !is_for_claude {
        return Facts {
            needs_key: true,
            url_variable: Some(AZURE_ENDPOINT),
            place_variable: Some(AZURE_ENDPOINT),
            ..Facts::new(Api::Responses, &[AZURE_TOKEN, "AZURE_OPENAI_API_KEY"])
        };
    }
    let resource = name_in(&[FOUNDRY_RESOURCE], env);
    Facts {
        needs_key: true,
        url_variable: Some(FOUNDRY_URL),
        url: resource.map(|name| format!("https://{name}.services.ai.azure.com/anthropic")),
        place_variable: Some(FOUNDRY_RESOURCE),
        model: Some("sonnet"),
        ..Facts::new(Api::Messages, &[FOUNDRY_TOKEN, "ANTHROPIC_FOUNDRY_API_KEY"])
    }
}

/// How the provider is called when there is no key.
pub(super) fn own_login(
    provider: Provider,
    base_url: &str,
    env: &Environment,
) -> Result<Login, ConfigError> {
    Ok(match provider {
        Provider::Bedrock => {
            let region =
                name_in(&AWS_REGIONS, env).ok_or_else(|| needs(provider, AWS_REGIONS[0]))?;
            let service =
                if base_url.contains("bedrock-mantle.") { "bedrock-mantle" } else { "bedrock" };
            Login::Aws { service, region: region.to_owned() }
        }
        Provider::Vertex => Login::Google,
        _ => Login::None,
    })
}

pub(super) fn route(
    provider: Provider,
    api: Api,
    base_url: &str,
    login: &Login,
    env: &Environment,
) -> Result<Route, ConfigError> {
    Ok(match provider {
        Provider::Bedrock if api == Api::Messages && !base_url.ends_with("/anthropic") => {
            Route::Bedrock
        }
        Provider::Vertex => {
            let project = vertex_project(api, env).map(str::to_owned);
            if project.is_none() && !(api == Api::Gemini && matches!(login, Login::Key(_))) {
                return Err(needs(provider, "GOOGLE_CLOUD_PROJECT"));
            }
            Route::Vertex { project, location: vertex_location(api, env).to_owned() }
        }
        _ => Route::Usual,
    })
}

/// Users give a cloud's address with or without the path of its API.
pub(super) fn completed_url(provider: Provider, api: Api, url: String) -> String {
    let path = match (provider, api) {
        (Provider::Azure | Provider::Bedrock, Api::Responses) => "/openai/v1",
        (Provider::Vertex, Api::Messages) => "/v1",
        (Provider::Vertex, _) => "/v1beta1",
        _ => return url,
    };
    let is_complete = url.contains('?') || url.ends_with("/v1") || url.ends_with("/v1beta1");
    if is_complete { url } else { format!("{}{path}", url.trim_end_matches("/openai")) }
}
