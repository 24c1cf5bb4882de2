//! Companies' endpoints: headers, extra fields, tokens, proxies and clouds.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::json;

use crate::support::model_server::http::{Listener, Response};
use crate::support::model_server::{Fault, KEY, ModelServer, Reply, WORKSPACES_KEY, Wire};
use crate::support::{CommandExt, Project, assert_has, assert_lacks, impatient_project};

const SECRET: &str = "s3cret-of-the-gateway";

fn done(wire: Wire) -> ModelServer {
    ModelServer::with(wire, |_| Reply::text("Done."))
}

#[test]
fn the_sdks_variables_become_headers() {
    for (wire, variable, value, header, wanted) in [
        (Wire::Messages, "ANTHROPIC_WORKSPACE_ID", "w1", "anthropic-workspace-id", "w1"),
        (
            Wire::Messages,
            "ANTHROPIC_CUSTOM_HEADERS",
            "A: b\r\nAnthropic-Workspace-Id : w:1\n",
            "anthropic-workspace-id",
            "w:1",
        ),
        (Wire::Responses, "OPENAI_ORG_ID", "o1", "openai-organization", "o1"),
        (Wire::Responses, "OPENAI_PROJECT_ID", "p1", "openai-project", "p1"),
        (Wire::Responses, "OPENAI_CUSTOM_HEADERS", "X-A: b", "x-a", "b"),
        (Wire::Ollama, "OLLAMA_API_KEY", "k1", "authorization", "Bearer k1"),
    ] {
        let server = done(wire);
        let project = Project::plain();
        let mut run = project.run_on(wire, &server);
        if wire == Wire::Messages {
            run.env("ANTHROPIC_API_KEY", WORKSPACES_KEY);
        }
        run.env(variable, value).finish().exits(0);
        assert_eq!(server.requests()[0].headers[header], wanted);
    }
}

#[test]
fn headers_are_secrets_and_come_back_for_a_resume() {
    let leak = Reply::call("Bash", json!({ "command": "env; cat copy" }));
    let quoted = Reply::error(401, "", &format!("{SECRET} is wrong"));
    let server = ModelServer::scripted(Wire::Messages, vec![leak, quoted, Reply::text("Done.")]);
    let project = Project::plain();
    project.write("copy", SECRET);
    project.user_config(
        json!({ "agent": { "headers": { "X-Team": SECRET, "X-Route": "${ROUTE}", "X-T": "Token ${GW}" } } }),
    );
    let reckon = |args: &[&str]| {
        let mut command = project.reckon(args);
        command
            .on(Wire::Messages, &server)
            .env("ROUTE", "billing-service")
            .env("GW", "gw-0123456789");
        command.env("ANTHROPIC_CUSTOM_HEADERS", "X-Other: another-0123456789").finish()
    };
    let run = reckon(&["run", "x", "--json"]);
    let journal = std::fs::read_to_string(project.journal(&run.run_id())).unwrap();
    for text in [&run.stdout, &journal, &reckon(&["config", "show"]).exits(0).stdout] {
        assert_lacks(text, SECRET);
        assert_lacks(text, "gw-0123456789");
        assert_lacks(text, "another-0123456789");
    }
    assert_has(&run.texts("tool_finished", "output")[0], "ROUTE=billing-service");
    reckon(&["resume", "--last"]).exits(0);
    let headers = server.requests().remove(2).headers;
    assert_eq!([&headers["x-team"], &headers["x-route"]], [SECRET, "billing-service"]);
}

#[test]
fn claude_settings_give_their_model_and_headers_only_with_their_key() {
    let server = done(Wire::Messages);
    let project = Project::plain();
    let env = json!({
        "ANTHROPIC_AUTH_TOKEN": KEY,
        "ANTHROPIC_BASE_URL": server.base_url(),
        "ANTHROPIC_MODEL": "glm-5",
        "ANTHROPIC_CUSTOM_HEADERS": "X-A: b",
    });
    project.write_json("../home/.claude/settings.json", json!({ "env": env }));
    project.reckon(&["run", "x"]).finish().exits(0);
    project.run_on(Wire::Messages, &server).finish().exits(0);
    let seen = server.requests().into_iter().map(|it| (it.headers.contains_key("x-a"), it.model));
    assert_eq!(
        seen.collect::<Vec<_>>(),
        [(true, "glm-5".into()), (false, "claude-sonnet-5-6".into())]
    );
}

#[test]
fn extra_fields_are_merged_into_the_body_on_every_wire() {
    for wire in Wire::ALL {
        let server = done(wire);
        let project = Project::plain();
        let extra = json!({
            "service_tier": "flex", "generationConfig": { "seed": 7 },
            "web_search_options": {}, "prompt_cache_key": null,
        });
        project.user_config(json!({ "agent": { "extraBody": extra } }));
        project.run_on(wire, &server).finish().exits(0);
        let body = server.requests().remove(0).body;
        assert_eq!(
            json!([
                body["service_tier"],
                body["generationConfig"]["seed"],
                body["web_search_options"]
            ]),
            json!(["flex", 7, {}])
        );
        assert_eq!(body.get("prompt_cache_key"), None);
        assert_eq!(body["generationConfig"]["maxOutputTokens"].is_number(), wire == Wire::Gemini);
    }
}

#[test]
fn bad_settings_are_refused_and_a_projects_need_trust() {
    let server = done(Wire::Messages);
    for (agent, part) in [
        (json!({ "headers": { "a b": "c" } }), "whose name is not valid"),
        (json!({ "headers": { "a": "b\nc: d" } }), "line break"),
        (json!({ "headers": { "Host": "b" } }), "reckon sets itself"),
        (json!({ "headers": { "a": "${UNSET}" } }), "UNSET"),
        (json!({ "extraBody": { "stream": false } }), "reckon sets itself"),
        (json!({ "extraBody": { "model": "other" } }), "reckon sets itself"),
        (json!({ "apiKeyCommand": "a", "apiKeyEnv": "B" }), "remove one"),
    ] {
        let project = Project::plain();
        project.write_json(".reckon/config.json", json!({ "agent": agent }));
        assert_has(project.run_on(Wire::Messages, &server).finish().refusal(), "trust");
        project.reckon(&["trust"]).finish().exits(0);
        assert_has(project.run_on(Wire::Messages, &server).finish().refusal(), part);
    }
}

#[test]
fn a_command_gives_the_token_and_renews_one_that_is_refused() {
    let expired = Reply::error(401, "", "the token has expired");
    let glob = |pattern| Reply::call("Glob", json!({ "pattern": pattern }));
    let leak = Reply::call("Bash", json!({ "command": "cat ~/token" }));
    let quoted = || Reply::error(401, "", &format!("{KEY} is not allowed"));
    let server =
        ModelServer::scripted(Wire::Messages, vec![glob("a"), expired, leak, quoted(), quoted()]);
    let project = Project::plain();
    let run = |command: &str| {
        project.user_config(json!({ "agent": { "apiKeyCommand": command } }));
        project.reckon(&["run", "x", "--json", "--base-url", &server.base_url()]).finish()
    };
    project.write("../home/token", format!("\u{feff}{KEY}\r\n"));
    let refused = run("echo >> ~/calls; cat ~/token");
    assert_has(refused.fails(1, "failed", "authentication"), "agent.apiKeyCommand");
    assert_lacks(&refused.stdout, KEY);
    assert_eq!((server.request_count(), project.read("../home/calls").len()), (5, 3));

    assert_has(
        run("echo log in first >&2; false").fails(1, "failed", "authentication"),
        "log in first",
    );
    assert_has(run("echo two words").fails(1, "failed", "authentication"), "the token alone");
}

#[test]
fn a_socks_proxy_carries_the_request() {
    let server = done(Wire::Messages);
    let target = server.base_url().replace("http://", "");
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = proxy.local_addr().unwrap();
    std::thread::spawn(move || {
        let mut client = proxy.accept().unwrap().0;
        // The greeting, and then a request for the name `model.invalid`.
        for (length, answer) in [(3, &[5, 0][..]), (20, &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])] {
            client.read_exact(&mut vec![0; length]).unwrap();
            client.write_all(answer).unwrap();
        }
        let server = TcpStream::connect(target).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| std::io::copy(&mut &client, &mut &server));
            std::io::copy(&mut &server, &mut &client)
        })
    });
    let project = Project::plain();
    let mut run = project.reckon(&["run", "x", "--base-url=http://model.invalid"]);
    run.env("ANTHROPIC_API_KEY", KEY)
        .env("ALL_PROXY", format!("socks5h://{address}"))
        .finish()
        .exits(0);
}

#[test]
fn each_cloud_works_by_its_usual_variables() {
    let token = json!({ "access_token": KEY, "expires_in": 3600, "token_type": "Bearer" });
    let metadata = Listener::start(move |_| Response::json(200, token.clone()));
    let vertex = "/projects/p1/locations/europe-west1/publishers";
    let bedrock = "/model/global.anthropic.claude-sonnet-5-6/invoke-with-response-stream";
    for (wire, flags, variables, path, cost) in [
        (
            Wire::Messages,
            "bedrock",
            "ANTHROPIC_BEDROCK_BASE_URL=URL AWS_BEARER_TOKEN_BEDROCK=KEY",
            bedrock,
            0.003,
        ),
        (
            Wire::Messages,
            "bedrock",
            "ANTHROPIC_BEDROCK_BASE_URL=URL AWS_ACCESS_KEY_ID=KEY AWS_SECRET_ACCESS_KEY=s",
            bedrock,
            0.003,
        ),
        (
            Wire::Messages,
            "bedrock",
            "ANTHROPIC_BEDROCK_BASE_URL=URL AWS_PROFILE=work",
            bedrock,
            0.003,
        ),
        (
            Wire::Messages,
            "bedrock --model=eu.anthropic.claude-sonnet-5-6",
            "ANTHROPIC_BEDROCK_BASE_URL=URL/anthropic AWS_BEARER_TOKEN_BEDROCK=KEY",
            "/anthropic/v1/messages",
            0.0033,
        ),
        (
            Wire::Responses,
            "bedrock --model=global.openai.gpt-6.2-sol",
            "AWS_BEDROCK_BASE_URL=URL AWS_BEARER_TOKEN_BEDROCK=KEY",
            "/openai/v1/responses",
            0.003,
        ),
        (
            Wire::Messages,
            "vertex",
            "ANTHROPIC_VERTEX_BASE_URL=URL/v1 ANTHROPIC_VERTEX_PROJECT_ID=p1 CLOUD_ML_REGION=europe-west1",
            &format!("/v1{vertex}/anthropic/models/claude-sonnet-5-6:streamRawPredict"),
            0.0033,
        ),
        (
            Wire::Gemini,
            "vertex",
            "GOOGLE_VERTEX_BASE_URL=URL GOOGLE_CLOUD_PROJECT=p1 GOOGLE_CLOUD_LOCATION=europe-west1",
            &format!(
                "/v1beta1{vertex}/google/models/gemini-4-hydrogen:streamGenerateContent?alt=sse"
            ),
            0.002475,
        ),
        (
            Wire::Gemini,
            "vertex",
            "GOOGLE_VERTEX_BASE_URL=URL GOOGLE_API_KEY=KEY",
            "/v1beta1/publishers/google/models/gemini-4-hydrogen:streamGenerateContent?alt=sse",
            0.00225,
        ),
        (
            Wire::Responses,
            "azure --model=gpt-6.2-sol",
            "AZURE_OPENAI_ENDPOINT=URL/ AZURE_OPENAI_API_KEY=KEY",
            "/openai/v1/responses",
            0.003,
        ),
        (
            Wire::Messages,
            "azure",
            "ANTHROPIC_FOUNDRY_BASE_URL=URL/anthropic/ ANTHROPIC_FOUNDRY_API_KEY=KEY",
            "/anthropic/v1/messages",
            0.003,
        ),
    ] {
        let glob = |pattern| {
            Reply::call("Glob", json!({ "pattern": pattern })).thinking("So.").usage(250, 0, 25)
        };
        let broken = Reply::fault(Fault::ErrorInStream(glob("*").into()));
        let replies =
            vec![glob("a"), broken, glob("b"), glob("c"), Reply::text("Done.").usage(250, 0, 25)];
        let server = ModelServer::scripted(wire, replies);
        let url = server.base_url().replace("/v1", "");
        let project = impatient_project();
        project.write(
            "../home/.aws/credentials",
            format!("[work]\naws_access_key_id={KEY}\naws_secret_access_key=s\n"),
        );
        let mut run = project.reckon(&["run", "x", "--json", "--provider"]);
        run.args(flags.split(' ')).env("AWS_REGION", "eu-west-1");
        run.env("AWS_EC2_METADATA_DISABLED", "true")
            .env("GCE_METADATA_HOST", metadata.address().to_string());
        for (name, value) in variables.split(' ').filter_map(|it| it.split_once('=')) {
            run.env(name, value.replace("URL", &url).replace("KEY", KEY));
        }
        let run = run.finish();
        assert_eq!(server.refusals(), [""; 0], "{variables}");
        let usage = &run.exits(0).outcome()["usage"];
        assert_eq!(server.received().pop().unwrap().target, path);
        assert!((usage["cost_usd"].as_f64().unwrap() - cost).abs() < 1e-9, "{variables}: {usage}");
    }
}

#[test]
fn a_cloud_says_what_it_lacks() {
    let server = done(Wire::Messages);
    let run = |flags: &[&str], variable: (&str, &str)| {
        let project = Project::plain();
        let mut run = project.reckon(&["run", "x", "--json"]);
        run.env("AWS_EC2_METADATA_DISABLED", "true")
            .env("GOOGLE_APPLICATION_CREDENTIALS", "/no/such.json");
        run.args(flags).envs([variable]).finish()
    };
    assert_has(run(&["--provider=bedrock"], ("AWS_REGION", "a/b")).refusal(), "AWS_REGION");
    assert_has(run(&["--provider=vertex"], ("A", "")).refusal(), "GOOGLE_CLOUD_PROJECT");
    assert_has(
        run(&["--provider=azure", "--model=m"], ("A", "")).refusal(),
        "AZURE_OPENAI_ENDPOINT",
    );
    let url = format!("--base-url={}", server.base_url());
    assert_has(
        run(&["--provider=azure", "--model=m", &url], ("A", "")).refusal(),
        "AZURE_OPENAI_API_KEY",
    );
    let unsigned = run(&["--provider=bedrock", &url], ("AWS_REGION", "us-east-1"));
    assert_has(unsigned.fails(1, "failed", "authentication"), "AWS_PROFILE");
    let unsigned = run(&["--provider=vertex", &url], ("GOOGLE_CLOUD_PROJECT", "p1"));
    assert_has(unsigned.fails(1, "failed", "authentication"), "No such file");
    assert!(server.received().is_empty());
}
