//! Config files, their layers and the tolerant loader.

use serde_json::{Value, json};

use crate::support::{CommandExt, Project, assert_has, assert_lacks};

fn shown(project: &Project, args: &[&str]) -> Value {
    project.reckon(&["config", "show", "--json"]).args(args).finish().exits(0).json()
}

#[test]
fn each_layer_beats_those_below_it_key_by_key() {
    let project = Project::git(&[("sub/deep/a", "")]);
    let model = |name: &str| json!({ "agent": { "model": name } });
    project.user_config(json!({ "agent": { "model": "user", "effort": "low" } }));
    let check = |args: &[&str], env: &[(&str, &str)], value: &str, source: &str| {
        let values = project
            .reckon(&["config", "show", "--json", "-C", "sub/deep"])
            .args(args)
            .envs(env.iter().copied())
            .finish()
            .json();
        assert_eq!(
            json!([values["agent.model"]["value"], values["agent.effort"]["value"]]),
            json!([value, "low"])
        );
        assert_has(values["agent.model"]["source"].to_string(), source);
    };
    project.write_json("../.reckon/config.json", model("above the git root"));
    check(&[], &[], "user", ".config/reckon/config.json");
    project.write_json(".reckon/config.json", model("root"));
    check(&[], &[], "root", "work/.reckon/config.json");
    project.write_json("sub/.reckon/config.json", model("nearest"));
    check(&[], &[], "nearest", "sub/.reckon/config.json");
    project.write_json("sub/.reckon/config.local.json", model("local"));
    check(&[], &[], "local", "config.local.json");
    check(&["--no-project-config"], &[], "user", "reckon/config.json");
    project.write_json("sub/deep/named.json", model("named"));
    check(&["--config", "named.json"], &[], "named", "named.json");
    check(&["--config", "named.json"], &[("RECKON_MODEL", "variable")], "variable", "RECKON_MODEL");
    check(&["--model", "flag"], &[("RECKON_MODEL", "variable")], "flag", "flag");
}

#[test]
fn another_kind_replaces_the_agent_but_for_its_env() {
    let project = Project::plain();
    project.user_config(json!({ "agent": { "kind": "Claude_SDK", "model": "opus", "command": "claude", "env": { "A": "1" } } }));
    for flags in [&["--rlm"][..], &["--agent", "rlm"]] {
        let values = shown(&project, flags);
        assert_eq!(
            json!([
                values["agent.model"]["value"],
                values["agent.env.A"]["value"],
                values["agent.command"]
            ]),
            json!(["claude-sonnet-5-6", "1", null])
        );
    }
    assert_has(
        project.reckon(&["run", "x", "--rlm", "--agent", "mock"]).finish().refusal(),
        "contradict",
    );
}

#[test]
fn a_file_in_snake_case_with_a_retired_model_loads_with_a_warning() {
    let project = Project::plain();
    project.write(".reckon/config.json", r#"{ "schema_version": 1, "base_branch": "main", "max_iterations": 7, "timeout_seconds": 3600,
        "agent": { "kind": "rlm", "model": "claude-sonnet-4-20250514", "aiProvider": "anthropic" } }"#);
    let plan = project.reckon(&["run", "x", "--dry-run", "--json"]).finish().exits(0).json();
    assert_eq!(plan["max_iterations"], 7);
    assert_has(plan["warnings"].to_string(), "retired");
}

#[test]
fn files_load_as_people_save_them() {
    let text = "// note\r\n{ /* more */ \"agent\": { \"AI\": 0, \"max_iterations\": \" 7\", \"model\": \"é\", \"effort\": null, }, }\r\n".replace("\"AI\": 0", "\"ai_provider\": \"Gemini\"");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect::<Vec<_>>()
    };
    let project = Project::plain();
    for content in [
        text.clone().into(),
        format!("\u{feff}{text}").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ] {
        project.write(".reckon/config.json", content);
        let values = shown(&project, &[]);
        assert_eq!(
            json!(
                ["aiProvider", "maxIterations", "model"]
                    .map(|key| &values[format!("agent.{key}")]["value"])
            ),
            json!(["google", 7, "é"])
        );
    }
    for empty in ["", "\n// nothing\n"] {
        project.write(".reckon/config.json", empty);
        assert_eq!(
            shown(&project, &[])["agent.maxIterations"],
            json!({ "value": 100, "source": "default" })
        );
    }
}

#[test]
fn a_mistake_is_named_with_its_file_line_and_fix() {
    let project = Project::plain();
    let deep = format!("{}{}", "{\"a\":".repeat(100_000), "1");
    for (content, message) in [
        (
            "{\n\"agent\": {\n\"maxIteration\": 3 } }",
            "c.json:3: unknown key `agent.maxIteration`; did you mean `maxIterations`?",
        ),
        (
            "{ \"maxIterations\": 1,\n\"max_iterations\": 2 }",
            "c.json:2: the key `maxIterations` is repeated",
        ),
        ("{ \"model\": \"opus\" }", "unknown key `model`; it belongs inside `agent`"),
        ("{ \"verify\": \"make\" }", "`verify` must be an object, with keys such as checks"),
        ("{ \"agent\": { \"kind\": \"rml\" } }", "`agent.kind` cannot be `rml`"),
        ("{ \"timeoutSeconds\": \"1,000\" }", "must be a whole number, not `1,000`"),
        ("{ \"maxIterations\": 0 }", "must be at least 1"),
        ("{ \"budget\": { \"usd\": -1 } }", "must be at least 0"),
        ("{ \"schemaVersion\": 2 }", "must be at most 1"),
        ("{ \"verify\": { \"checks\": \"make\" } }", "`verify.checks` must be a list"),
        (
            "{ \"verify\": { \"checks\": [{ \"name\": \"x\" }] } }",
            "`verify.checks[0].command` is missing",
        ),
        ("{ \"agent\": { \"env\": { \"A\": \"${NOT_SET}\" } } }", "NOT_SET is not set"),
        ("{ \"agent\": { \"baseUrl\": \"localhost:8080\" } }", "no http:// or https:// address"),
        ("{\n\"agent\": {\n", "c.json:"),
        ("[]", "the file must be an object"),
        (&deep, "c.json:1:"),
        (&" ".repeat(17 << 20), "16 MiB"),
    ] {
        project.write("c.json", content);
        assert_has(
            project.reckon(&["run", "x", "--dry-run", "--config", "c.json"]).finish().refusal(),
            message,
        );
    }
    assert_has(
        project.reckon(&["run", "x", "--config", "none.json"]).finish().refusal(),
        "cannot read",
    );
    assert_has(
        project.reckon(&["run", "x"]).env("RECKON_MAX_ITERATIONS", "many").finish().refusal(),
        "RECKON_MAX_ITERATIONS",
    );
}

#[test]
fn config_show_lists_what_exists_by_its_name_alone() {
    let project = Project::plain();
    project.user_config(json!({ "environments": { "bare": {} } }));
    assert_eq!(shown(&project, &[])["environments.bare"]["value"], json!({}));
}

#[test]
fn config_show_masks_secrets() {
    let project = Project::plain();
    project.user_config(json!({
        "agent": { "env": { "OPENAI_API_KEY": "hush1", "REGION": "north" } },
        "mcpServers": {
            "a": { "command": "x", "args": ["--token", "hush2", "--api-key=hush3", "plain"], "env": { "TOKEN": "${T:-hush4}", "KEY": "${REFERENCE}" } },
            "b": { "url": "https://me:hush5@example.test/mcp?token=hush6", "headers": { "Authorization": "Bearer hush7" } },
        },
    }));
    let output = project.reckon(&["config", "show"]).env("ANTHROPIC_API_KEY", "hush8").finish();
    assert_lacks(format!("{}{}", output.stdout, output.stderr), "hush");
    ["north", "plain", "${REFERENCE}", "example.test", "ANTHROPIC_API_KEY"]
        .iter()
        .for_each(|part| assert_has(&output.stdout, part));
}

#[test]
fn the_schema_takes_good_files_and_refuses_bad_ones() {
    let schema = Project::plain().reckon(&["config", "schema"]).finish().exits(0).json();
    let good = json!({ "$schema": "x", "max_iterations": 3, "agent": { "kind": "rlm" }, "verify": { "checks": ["make", { "command": "make test" }] } });
    assert!(jsonschema::is_valid(&schema, &good));
    assert!(!jsonschema::is_valid(&schema, &json!({ "agent": { "modle": "x" } })));
}

#[test]
fn another_provider_does_not_inherit_the_address_and_a_local_file_hides_no_config() {
    let project = Project::git(&[
        ("sub/.reckon/config.local.json", "{}"),
        (".reckon/config.json", r#"{ "baseBranch": "dev" }"#),
    ]);
    project.user_config(
        json!({ "agent": { "aiProvider": "openai-compatible", "baseUrl": "http://127.0.0.1:1" } }),
    );
    let values = shown(&project, &["-C", "sub", "--provider", "anthropic"]);
    assert_eq!(
        json!([values["agent.baseUrl"]["value"], values["baseBranch"]["value"]]),
        json!(["https://api.anthropic.com", "dev"])
    );
}

const TEAM_REPOS: &str = "https://127.0.0.1:1/team/*";

fn server_project(settings: Value) -> Value {
    json!({ "server": { "projects": { "web": settings } } })
}

#[test]
fn a_list_is_replaced_only_by_a_layer_that_names_it() {
    let project = Project::plain();
    project.user_config(server_project(json!({ "repos": [TEAM_REPOS] })));
    for (upper, expected, source) in [
        (json!({ "timeoutSeconds": 600 }), json!([TEAM_REPOS]), "reckon/config.json"),
        (json!({ "repos": [] }), json!([]), "upper.json"),
    ] {
        project.write_json("upper.json", server_project(upper));
        let repos = &shown(&project, &["--config", "upper.json"])["server.projects.web.repos"];
        assert_eq!(repos["value"], expected);
        assert_has(repos["source"].to_string(), source);
    }
}

#[cfg(feature = "server")]
#[test]
fn a_server_keeps_a_projects_repos_under_a_second_layer() {
    use crate::support::service::Service;

    let project = Project::plain();
    let lower = json!({ "repos": [TEAM_REPOS], "agent": { "kind": "mock" } });
    project.user_config(server_project(lower));
    project.write_json("../upper.json", server_project(json!({ "timeoutSeconds": 600 })));
    let service = Service::start(&project, &["--config=../upper.json"]);
    let task = json!({ "repo": "https://127.0.0.1:1/other/app", "prompt": "the task" });
    let refusal = service.post(&service.admin, &[], &task).is(403);
    assert_has(refusal.to_string(), &format!("allows only these repositories: {TEAM_REPOS}"));
}

#[test]
fn an_empty_file_is_refused_where_it_would_stand_for_something() {
    let project = Project::plain();
    for empty in ["", "\u{feff}\n// nothing\n"] {
        project.write("empty.json", empty);
        for args in [
            &["run", "x", "--agent=mock", "--output-schema=empty.json"][..],
            &["run", "x", "--provider=script", "--model=empty.json"],
            &["replay", "empty.json"],
        ] {
            assert_has(project.reckon(args).finish().refusal(), "empty.json:1: the file is empty");
        }
        let settings = ["--config=empty.json", "--mcp-config=empty.json"];
        project.reckon(&["run", "x", "--agent=mock"]).args(settings).finish().exits(0);
    }
}
