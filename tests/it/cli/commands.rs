//! The small commands, the mock agent, and taking a prompt.

use std::fs::File;

use serde_json::json;

use crate::support::model_server::{ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has, assert_lacks};

#[test]
fn the_demo_needs_no_key_and_says_that_it_is_scripted() {
    let demo = Project::plain().reckon(&["demo"]).finish();
    for part in [
        "replies are scripted",
        "evidence is `altered`",
        "completed, verified",
        "evidence: proven",
        "1 file changed: slug.sh",
    ] {
        assert_has(&demo.exits(0).stderr, part);
    }
}

#[test]
fn a_flag_that_would_do_nothing_is_refused_and_not_offered() {
    let project = Project::git(&[]);
    for (command, flag) in [
        ("verify", "--protect=a"),
        ("verify", "--model=m"),
        ("replay script.json", "--provider=openai"),
        ("mcp serve", "--verify=false"),
        ("init", "--phase=plan"),
        ("item add task", "--dry-run"),
        ("item run", "--output-schema=a"),
        ("serve", "--draft"),
        ("worker", "--dry-run"),
    ] {
        let with =
            |flag| project.reckon(&Vec::from_iter(command.split(' ').chain([flag]))).finish();
        let name = flag.split('=').next().unwrap();
        assert_has(with(flag).refusal(), &format!("takes no {name}:"));
        assert_lacks(&with("--help").exits(0).stdout, &format!("{name} "));
    }
}

#[test]
fn init_leaves_the_users_own_agent_and_checks_in_force() {
    let project = Project::git(&[]);
    let own = json!({ "agent": { "kind": "mock" }, "verify": { "checks": ["make"] } });
    project.write_json("../home/.config/reckon/config.json", own);
    project.reckon(&["init"]).finish().exits(0);
    let plan = project.reckon(&["run", "x", "--dry-run", "--json"]).finish().exits(0).json();
    assert_eq!(
        json!([plan["agent"], plan["checks"], plan["warnings"]]),
        json!(["mock", ["make"], []])
    );
}

#[test]
fn the_demo_uses_a_real_model_if_there_is_a_key() {
    let server = ModelServer::with(Wire::Messages, |_| Reply::text("I did nothing."));
    Project::plain().reckon(&["demo"]).on(Wire::Messages, &server).finish().exits(4);
    assert_eq!(server.request_count(), 3);
}

#[test]
fn the_mock_calls_no_model_and_says_so() {
    let project = Project::git(&[]);
    project.sh("echo mine > ../outside/a; ln -s ../outside/a .reckon-mock.md");
    let outcome = project
        .reckon(&["--agent", "mock", "run", "paint it red", "--json"])
        .finish()
        .exits(0)
        .outcome();
    assert_has(outcome["output"].to_string(), "no model was called");
    assert_eq!(outcome["files_changed"], json!([".reckon-mock.md"]));
    assert_has(project.read(".reckon-mock.md"), "paint it red");
    assert_eq!(project.read("../outside/a"), "mine\n");
}

#[test]
fn a_prompt_comes_from_stdin_only_when_asked() {
    let project = Project::plain();
    let from_stdin = |bytes: &[u8]| {
        project.write("../prompt", bytes);
        project
            .reckon(&["run", "-", "--agent", "mock"])
            .stdin(File::open(project.path("../prompt")).unwrap())
            .finish()
    };
    let utf16: Vec<_> =
        "\u{feff}café\r\nnow\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [&utf16[..], "\u{feff}café\nnow".as_bytes(), b"caf\xE9\r\nnow\r\n"] {
        from_stdin(bytes).exits(0);
        assert!(project.read(".reckon-mock.md").ends_with("\n\ncafé\nnow\n"));
    }
    assert_has(from_stdin(b" \n").refusal(), "empty");
    assert_has(from_stdin(&vec![b'x'; (8 << 20) + 1]).refusal(), "8 MiB");
}

#[test]
fn a_dry_run_calls_and_writes_nothing() {
    let server = ModelServer::scripted(Wire::Messages, vec![]);
    let project = Project::plain();
    let everything = || project.sh("find .. | sort");
    let before = everything();
    let run = project
        .reckon(&["run", "x", "--dry-run", "--phase", "review", "--verify", "touch a"])
        .on(Wire::Messages, &server)
        .finish();
    ["claude-sonnet-5-6", "Read, Glob, Grep", "touch a"]
        .iter()
        .for_each(|part| assert_has(&run.exits(0).stdout, part));
    project.reckon(&["run", "x", "--dry-run", "--agent", "mock"]).finish().exits(0);
    assert_eq!((everything(), server.request_count()), (before, 0));
}

#[test]
fn init_writes_a_config_that_is_trusted_and_never_overwrites_one() {
    let project = Project::git(&[("sub/a", "")]);
    project
        .reckon(&[
            "-C",
            "sub",
            "init",
            "--provider",
            "ollama",
            "--model",
            "m",
            "--base-url",
            "http://127.0.0.1:1",
            "--verify",
            "make",
        ])
        .finish()
        .exits(0);
    let plan = project.reckon(&["run", "x", "--dry-run", "--json"]).finish().exits(0).json();
    assert_eq!(json!([plan["base_url"], plan["checks"]]), json!(["http://127.0.0.1:1", ["make"]]));
    assert_has(project.reckon(&["init"]).finish().refusal(), "exists already");
    project.sh("git check-ignore .reckon/config.local.json");
}

#[test]
fn tools_shows_the_advertised_parameters() {
    let tools = Project::plain().reckon(&["tools", "--json"]).finish().exits(0).json();
    let parameters = tools.as_array().unwrap().iter().map(|tool| {
        let names: Vec<_> = tool["parameters"]["properties"]
            .as_object()
            .unwrap()
            .keys()
            .map(String::as_str)
            .collect();
        format!(
            "{} {} {}",
            tool["name"].as_str().unwrap(),
            names.join(","),
            tool["parameters"]["required"].as_array().unwrap().len()
        )
    });
    assert_eq!(
        parameters.collect::<Vec<_>>(),
        [
            "Read file_path,offset,limit 1",
            "Write file_path,content 2",
            "Edit file_path,old_string,new_string,replace_all 3",
            "Glob pattern,path 1",
            "Grep pattern,path,glob,type,output_mode,-i,context,multiline,head_limit,offset,-A,-B 1",
            "Bash command,timeout 1",
            "Agent description,prompt,subagent_type 2",
            "Code code 1",
        ]
    );
}

#[test]
fn doctor_fails_only_if_a_run_would() {
    let project = Project::plain();
    assert_has(&project.reckon(&["doctor"]).finish().exits(1).stdout, "no API key");
    assert_has(
        &project.reckon(&["doctor"]).env("OPENAI_API_KEY", "dummy").finish().exits(0).stdout,
        "workspace, enforced",
    );
    project.write(".reckon/config.json", "{ oops");
    assert_eq!(project.reckon(&["doctor", "--json"]).finish().exits(1).json()["ok"], false);
}

#[test]
fn completions_are_valid_bash() {
    let project = Project::plain();
    project
        .write("completions", &project.reckon(&["completions", "bash"]).finish().exits(0).stdout);
    assert_has(project.sh("source completions; complete -p reckon"), "_reckon");
}

#[test]
fn bad_usage_with_json_is_one_error_object() {
    let project = Project::plain();
    for args in [
        &["run", "--json"][..],
        &["--json", "run", "x", "--timeout", "soon"],
        &["--json", "-C", "nowhere", "run", "x"],
        &["--json", "resume"],
    ] {
        let error = project.reckon(args).finish().exits(2).json();
        assert_eq!(json!([error["type"], error["error"]["kind"]]), json!(["error", "usage"]));
    }
}

#[cfg(not(feature = "kubernetes"))]
#[test]
fn a_command_whose_feature_is_off_says_how_to_get_it() {
    let refused = Project::plain().reckon(&["operator", "crd"]).finish();
    assert_has(refused.refusal(), "--features kubernetes");
}
