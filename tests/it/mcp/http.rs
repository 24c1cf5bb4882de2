//! MCP over HTTP: revisions, paging, resources, many tools, and OAuth.

use std::io::{Read, Write};

use serde_json::{Value, json};

use crate::support::mcp::project_with;
use crate::support::mcp_remote::{Remote, State, query, tool};
use crate::support::model_server::{ModelServer, Reply, Wire};
use crate::support::{
    CommandExt, Finished, Project, assert_has, assert_lacks, bash, call, fixture, wait_until,
};

fn echo(arguments: Value) -> Value {
    call("mcp__r__echo", arguments)
}

#[test]
fn every_revision_is_spoken_and_the_stateless_one_is_found() {
    let project = Project::plain();
    let revision = |remote: &Remote, flags: &[&str]| {
        let listed = project
            .reckon(&["mcp", "list", "--json"])
            .args(flags)
            .args(["--", &remote.url()])
            .finish();
        project
            .reckon(&["mcp", "call", "echo"])
            .args(flags)
            .args(["--", &remote.url()])
            .finish()
            .exits(0);
        listed.exits(0).json()["servers"][0]["protocol_version"].clone()
    };
    let older = Remote::start(State::default());
    for date in ["2024-11-05", "2025-03-26", "2025-06-18"] {
        assert_eq!(revision(&older, &["--protocol-version", date]), date);
    }
    assert_eq!(revision(&older, &[]), "2025-11-25");
    assert_eq!(
        revision(&Remote::start(State { stateless: true, ..State::default() }), &[]),
        "2026-07-28"
    );
}

#[test]
fn headers_go_out_and_stay_secret_and_renamed_parameters_are_mapped_back() {
    let remote = Remote::start(State::default());
    let project = project_with(
        json!({ "r": { "url": remote.url(), "headers": { "Authorization": "Bearer ${DOCS}", "X-Team": "blue" } } }),
    );
    let outputs = project
        .calls(&[echo(json!({ "_top": "5" })), echo(json!({ "data": { "a": 1, "b": 2 } }))])
        .env("DOCS", "header-token-123")
        .finish()
        .outputs();
    assert_eq!(outputs[0], r#""echo" {"$top":5} Bearer [masked:authorization]"#);
    assert!(outputs[1].ends_with("\n{\"a\":1,\"b\":2}"));
    let headers = remote.state().calls[0].clone();
    assert_eq!(
        [&headers["authorization"], &headers["x-team"]],
        ["Bearer header-token-123", "blue"]
    );
}

#[test]
fn the_model_gets_a_servers_instructions_and_resources() {
    let remote = Remote::start(State::default());
    let project = project_with(json!({ "r": { "type": "streamable-http", "url": remote.url() } }));
    let calls = Reply::call("mcp__r__list_resources", json!({}))
        .and_call("mcp__r__read_resource", json!({ "uri": "memo://1" }));
    let model = ModelServer::scripted(Wire::Gemini, vec![calls, Reply::text("Done.")]);
    let outputs = project.run_on(Wire::Gemini, &model).finish().outputs();
    assert_has(&outputs[0], "memo://1 (first)");
    assert_has(&outputs[1], "Buy milk.");
    assert_has(&model.requests()[0].system, "Echo first.");
}

#[test]
fn hundreds_of_tools_are_searched_for_and_the_allowlist_still_holds() {
    let numbered = (0..300).map(|number| tool(&format!("get_{number}"), "Gets a record."));
    let special = [
        tool("get_forecast", "Tomorrow's weather."),
        tool("drop_all", "Deletes the weather."),
        json!({ "name": "no_schema" }),
    ];
    let remote =
        Remote::start(State { tools: numbered.chain(special).collect(), ..State::default() });
    let project = project_with(json!({ "r": { "url": remote.url() } }));
    for wire in Wire::ALL {
        let through = |name: &str| json!({ "name": name, "arguments": "{\"_top\": 1}" });
        let calls = Reply::call("SearchTools", json!({ "query": "weather forecasts" }))
            .and_call("CallTool", through("mcp__r__get_forecast"))
            .and_call("CallTool", through("mcp__r__drop_all"))
            .and_call("CallTool", through("Bash"));
        let model = ModelServer::scripted(wire, vec![calls, Reply::text("Done.")]);
        let run =
            project.run_on(wire, &model).args(["--allowed-tools", "Read,mcp__r__get_*"]).finish();
        let outputs = run.outputs();
        assert!(
            outputs[0].starts_with("mcp__r__get_forecast\nTomorrow's weather.\nParameters: {"),
            "{}",
            outputs[0]
        );
        assert_lacks(&outputs[0], "drop_all");
        assert_eq!(outputs[1], r#""get_forecast" {"$top":1}"#);
        outputs[2..].iter().for_each(|output| assert_has(output, "not allowed"));
        assert_eq!(model.requests()[0].tools, ["Read", "SearchTools", "CallTool"]);
        assert_has(run.warnings(), "mcp__r__no_schema is left out");
    }
    assert_eq!(remote.state().calls.len(), Wire::ALL.len());
}

/// Runs `mcp login`, and comes back from the login page as a browser would.
fn log_in(project: &Project, answer: impl Fn(&str) -> String) -> Finished {
    project.write("../browser", "echo \"$1\" > ../draft; mv ../draft ../page");
    let running = project.reckon(&["mcp", "login", "r"]).env("BROWSER", "bash ../browser").start();
    wait_until("the page is opened", || project.has("../page"));
    let page = query(project.sh("cat ../page; rm ../page").trim());
    assert_eq!(page["code_challenge_method"], "S256");
    let back = reqwest::Url::parse(&page["redirect_uri"]).unwrap();
    let mut browser = std::net::TcpStream::connect(back.authority()).unwrap();
    browser
        .write_all(
            format!("GET {}?{} HTTP/1.1\r\n\r\n", back.path(), answer(&page["state"])).as_bytes(),
        )
        .unwrap();
    browser.read_to_string(&mut String::new()).unwrap();
    running.finish()
}

#[test]
fn a_login_is_stored_refreshed_and_forgotten() {
    let remote = Remote::start(State { needs_token: true, ..State::default() });
    let project = project_with(json!({ "r": { "url": remote.url() } }));
    assert_has(project.calls(&[]).finish().warnings(), "run `reckon mcp login r`");
    log_in(&project, |_| "code=1&state=forged".to_owned()).exits(1);
    assert_has(
        &log_in(&project, |state| format!("error=access_denied&state={state}")).exits(1).stderr,
        "access_denied",
    );
    log_in(&project, |state| format!("code=1&state={state}")).exits(0);
    assert_eq!(
        project.sh("ls -l ../home/.local/state/reckon/mcp/*.json | cut -c1-10"),
        "-rw-------\n"
    );

    for _ in 0..2 {
        let outputs =
            project.calls(&[echo(json!({ "expire": true })), echo(json!({}))]).finish().outputs();
        assert!(
            outputs.iter().all(|output| output.contains("Bearer [masked:access_token")),
            "{outputs:?}"
        );
    }
    assert_eq!(remote.state().grants, ["authorization_code", "refresh_token", "refresh_token"]);
    assert_eq!(remote.state().calls.len(), 4);
    assert_has(&project.reckon(&["mcp", "logout", "r"]).finish().exits(0).stdout, "Logged out");
    assert_has(&project.reckon(&["mcp", "list"]).finish().exits(1).stderr, "needs a login");
}

#[test]
fn a_login_of_the_first_format_still_works() {
    let remote =
        Remote::start(State { needs_token: true, grants: vec![String::new()], ..State::default() });
    let project = project_with(json!({ "r": { "url": remote.url() } }));
    // A login is found by the SHA-256 of the server's URL. This one's access token has expired.
    let name = project.sh(&format!("printf %s {} | sha256sum | cut -c1-64", remote.url()));
    let stored = std::fs::read_to_string(fixture("v1/login.json"))
        .unwrap()
        .replace("ORIGIN", remote.url().trim_end_matches("/mcp"));
    project.write(&format!("../home/.local/state/reckon/mcp/{}.json", name.trim()), stored);
    project.reckon(&["mcp", "call", "echo"]).finish().exits(0);
}

#[test]
fn client_credentials_need_nobody_and_are_used_again_when_a_token_expires() {
    let remote = Remote::start(State { needs_token: true, ..State::default() });
    let oauth = json!({ "grant": "client_credentials", "clientId": "client", "clientSecret": "${SECRET}", "scopes": "a b" });
    let project = project_with(json!({ "r": { "url": remote.url(), "oauth": oauth } }));
    let outputs = project
        .calls(&[echo(json!({ "expire": true })), echo(json!({}))])
        .env("SECRET", "client-secret-1")
        .finish()
        .outputs();
    assert!(
        outputs.iter().all(|output| output.contains("Bearer [masked:access_token")),
        "{outputs:?}"
    );
    assert_eq!(remote.state().grants, ["client_credentials"; 2]);
    assert_has(
        &project.reckon(&["mcp", "list"]).env("SECRET", "wrong").finish().exits(1).stderr,
        "invalid_grant",
    );
}

#[test]
fn an_identity_providers_token_is_traded_for_the_servers_and_again_when_that_expires() {
    let remote = Remote::start(State { needs_token: true, ..State::default() });
    let issuer = remote.url().replace("/mcp", "/provider");
    let provider = json!({ "issuer": issuer, "tokenEndpoint": format!("{issuer}/token"), "clientId": "at-provider", "idTokenFile": "~/id" });
    let mut oauth = json!({ "clientId": "client", "clientSecret": "client-secret-1", "identityProvider": provider });
    let project = project_with(json!({ "r": { "url": remote.url(), "oauth": oauth } }));
    project.write("../home/id", "id-token-1\n");
    let calls = [echo(json!({ "expire": true })), echo(json!({})), bash("cat ~/id")];
    let outputs =
        project.calls(&calls).arg("--allow-read").arg(project.path("../home")).finish().outputs();
    outputs[..2].iter().for_each(|output| assert_has(output, "Bearer [masked:access_token"));
    assert_has(&outputs[2], "[masked:id_token");
    assert_eq!(remote.state().grants, ["urn:ietf:params:oauth:grant-type:jwt-bearer"; 2]);

    let complaint = || project.reckon(&["mcp", "list"]).finish().exits(1).stderr.clone();
    project.write("../home/id", "expired");
    assert_has(complaint(), "the identity provider refuses the ID token");
    oauth["identityProvider"]["issuer"].take();
    project.user_config(json!({ "mcpServers": { "r": { "url": remote.url(), "oauth": oauth } } }));
    assert_has(complaint(), "lacks oauth.identityProvider.issuer");
}

#[test]
fn an_sse_entry_is_told_what_to_change() {
    let remote = Remote::start(State::default());
    let url = remote.url().replace("/mcp", "/sse");
    for entry in [json!({ "type": "sse", "url": url }), json!({ "url": url })] {
        assert_has(
            project_with(json!({ "old": entry })).calls(&[]).finish().warnings(),
            "Set \"type\": \"http\"",
        );
    }
}

#[test]
fn a_dropped_answer_costs_only_its_own_call() {
    let remote = Remote::start(State::default());
    let calls =
        (0..5).flat_map(|round| [echo(json!({ "drop": true, "round": round })), echo(json!({}))]);
    let outputs = project_with(json!({ "r": { "url": remote.url() } }))
        .calls(&Vec::from_iter(calls))
        .finish()
        .outputs();
    for pair in outputs.chunks(2) {
        assert_has(&pair[0], "was not repeated");
        assert_eq!(pair[1], "\"echo\" {}");
    }
    assert_eq!(remote.state().calls.len(), 10);
    assert_has(
        &Project::plain().reckon(&["mcp", "login", &remote.url()]).finish().exits(0).stdout,
        "No login is needed",
    );
}
