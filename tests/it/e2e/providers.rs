//! reckon and each provider's official SDK get the same variables, and call the same server.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};

use super::provided;
use crate::support::model_server::http::{Incoming, Listener, Response};
use crate::support::model_server::{KEY, ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has, fixture};

/// The headers that say who calls, and for which account.
#[rustfmt::skip]
const COMPARED: [&str; 8] = [
    "authorization", "api-key", "x-api-key", "x-goog-api-key", "x-amz-security-token", "x-team",
    "openai-organization", "openai-project",
];
const AWS_KEYS: &str = "ANTHROPIC_BEDROCK_BASE_URL=URL AWS_ACCESS_KEY_ID=KEY AWS_SECRET_ACCESS_KEY=s AWS_SESSION_TOKEN=t";

struct Case {
    wire: Wire,
    client: &'static str,
    provider: &'static str,
    model: &'static str,
    variables: &'static str,
}

/// What the SDK sent, and then what reckon sent.
fn requests_of(case: &Case) -> [Incoming; 2] {
    let server = ModelServer::with(case.wire, |_| Reply::text("Done."));
    let token = json!({ "access_token": KEY, "expires_in": 3600, "token_type": "Bearer", "email": "a", "scopes": [] });
    let metadata = Listener::start(move |_| {
        Response::json(200, token.clone()).header("metadata-flavor", "Google")
    });
    let project = Project::plain();
    let mut sdk = python(&project);
    sdk.args([case.client, case.model]);
    let mut reckon =
        project.reckon(&["run", "x", "--provider", case.provider, "--model", case.model]);
    for command in [&mut sdk, &mut reckon] {
        set(command, case.variables, &server.base_url().replace("/v1", ""));
        for variable in ["GCE_METADATA_HOST", "GCE_METADATA_IP"] {
            command.env(variable, metadata.address().to_string());
        }
        assert_has(&command.finish().exits(0).stdout, "Done.");
    }
    server.received().try_into().ok().expect("each makes one request")
}

fn python(project: &Project) -> Command {
    let mut command = project.command(provided("E2E_SDK_PYTHON"));
    command.arg(fixture("official_sdks.py"));
    command
}

fn set(command: &mut Command, variables: &str, url: &str) {
    command.env("AWS_REGION", "eu-west-1").env("AWS_EC2_METADATA_DISABLED", "true");
    for (name, value) in variables.split(' ').filter_map(|it| it.split_once('=')) {
        command.env(name, value.replace("URL", url).replace("KEY", KEY));
    }
}

/// Where a request goes, who sends it, and the fields of its body that depend on the cloud.
fn outline(request: &Incoming) -> Value {
    let mut headers = request.headers.clone();
    headers.retain(|name, _| COMPARED.contains(&name.as_str()));
    // A signature is checked apart.
    let headers: BTreeMap<_, _> =
        headers.iter().map(|(name, it)| (name, it.split(',').next())).collect();
    let body: Value = serde_json::from_slice(&request.body).unwrap();
    json!({
        "target": request.target,
        "headers": headers,
        "model": body["model"],
        "stream": body["stream"],
        "has_version": body["anthropic_version"].is_string(),
    })
}

#[test]
#[ignore = "needs the providers' SDKs: scripts/e2e providers"]
fn requests_are_those_of_the_official_sdks() {
    let case = |wire, client, provider, model, variables| Case {
        wire,
        client,
        provider,
        model,
        variables,
    };
    let claude = "claude-sonnet-5-6";
    let on_bedrock = "us.anthropic.claude-sonnet-5-6-v1:0";
    let same: fn(&mut Value) = |_| {};
    let mut wrong = Vec::new();
    // With each, the known difference, as a change to the SDK's request.
    for (case, difference) in [
        (
            case(
                Wire::Messages,
                "Anthropic",
                "anthropic",
                claude,
                "ANTHROPIC_BASE_URL=URL ANTHROPIC_AUTH_TOKEN=KEY ANTHROPIC_CUSTOM_HEADERS=X-Team:a",
            ),
            same,
        ),
        (
            case(
                Wire::Responses,
                "OpenAI",
                "openai",
                "gpt-6.2-sol",
                "OPENAI_BASE_URL=URL/v1 OPENAI_API_KEY=KEY OPENAI_ORG_ID=o OPENAI_PROJECT_ID=p OPENAI_CUSTOM_HEADERS=X-Team:a",
            ),
            same,
        ),
        (
            case(
                Wire::Gemini,
                "Gemini",
                "google",
                "gemini-4-hydrogen",
                "GOOGLE_GEMINI_BASE_URL=URL GEMINI_API_KEY=KEY GOOGLE_GENAI_API_VERSION=v1beta",
            ),
            same,
        ),
        (
            case(
                Wire::Messages,
                "AnthropicBedrock",
                "bedrock",
                on_bedrock,
                "ANTHROPIC_BEDROCK_BASE_URL=URL AWS_BEARER_TOKEN_BEDROCK=KEY",
            ),
            same,
        ),
        (case(Wire::Messages, "AnthropicBedrock", "bedrock", on_bedrock, AWS_KEYS), same),
        (
            case(
                Wire::Responses,
                "BedrockOpenAI",
                "bedrock",
                "openai.gpt-6.2-sol",
                "AWS_BEDROCK_BASE_URL=URL/openai/v1 AWS_BEARER_TOKEN_BEDROCK=KEY",
            ),
            same,
        ),
        (
            case(
                Wire::Messages,
                "AnthropicVertex",
                "vertex",
                "claude-sonnet-5-6@default",
                "ANTHROPIC_VERTEX_BASE_URL=URL/v1 ANTHROPIC_VERTEX_PROJECT_ID=p1 CLOUD_ML_REGION=us-east5",
            ),
            same,
        ),
        (
            case(
                Wire::Gemini,
                "Vertex",
                "vertex",
                "gemini-4-hydrogen",
                "GOOGLE_VERTEX_BASE_URL=URL GOOGLE_CLOUD_PROJECT=p1 GOOGLE_CLOUD_LOCATION=us-east5",
            ),
            same,
        ),
        (
            case(
                Wire::Messages,
                "AnthropicFoundry",
                "azure",
                claude,
                "ANTHROPIC_FOUNDRY_BASE_URL=URL/anthropic ANTHROPIC_FOUNDRY_API_KEY=KEY",
            ),
            // The SDK also sends the key under an older name.
            |sdk| drop(sdk["headers"].as_object_mut().unwrap().shift_remove("api-key")),
        ),
        (
            case(
                Wire::Responses,
                "AzureOpenAI",
                "azure",
                "mine",
                "AZURE_OPENAI_ENDPOINT=URL AZURE_OPENAI_API_KEY=KEY OPENAI_API_VERSION=preview",
            ),
            // reckon calls Azure's v1 API, which has no dated versions.
            |sdk| {
                assert_eq!(sdk["target"], "/openai/responses?api-version=preview");
                sdk["target"] = "/openai/v1/responses".into();
            },
        ),
    ] {
        let [mut sdk, ours] = requests_of(&case).each_ref().map(outline);
        difference(&mut sdk);
        if sdk != ours {
            wrong.push(format!("{}\n   SDK: {sdk}\nreckon: {ours}", case.client));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
#[ignore = "needs the providers' SDKs: scripts/e2e providers"]
fn botocore_would_sign_each_request_alike() {
    for model in [
        "us.anthropic.claude-sonnet-5-6-v1:0",
        "arn:aws:bedrock:eu-west-1:1:application-inference-profile/a1",
    ] {
        let case = Case {
            wire: Wire::Messages,
            client: "AnthropicBedrock",
            provider: "bedrock",
            model,
            variables: AWS_KEYS,
        };
        let [sdk, ours] = requests_of(&case);
        assert_eq!(ours.target, sdk.target);
        let project = Project::plain();
        let url = format!("http://{}{}", ours.headers["host"], ours.target);
        let body = String::from_utf8(ours.body).unwrap();
        project.write_json("request", json!({ "url": url, "headers": ours.headers, "body": body }));
        let mut signer = python(&project);
        set(&mut signer, AWS_KEYS, "");
        let signed = signer.arg("sign").arg("request").finish();
        assert_has(
            &ours.headers["authorization"],
            &format!("Signature={}", signed.exits(0).stdout.trim()),
        );
    }
}
