//! What the loop makes of the model's replies.

use serde_json::json;

use crate::support::model_server::{ModelServer, Reply, Request, Wire};
use crate::support::{CommandExt, Finished, Project, assert_has, assert_lacks, bash, call};

fn play(
    project: &Project,
    wire: Wire,
    replies: Vec<Reply>,
    args: &[&str],
) -> (Finished, Vec<Request>) {
    let server = ModelServer::scripted(wire, replies);
    let run = project.run_on(wire, &server).args(args).finish();
    assert_eq!(server.refusals(), [""; 0], "{wire:?}");
    (run, server.requests())
}

#[test]
fn every_bad_call_gets_a_result_that_says_what_to_do() {
    for wire in Wire::ALL {
        let bad = Reply::call("read", json!({ "file_path": "a" }))
            .and_call("Read", json!({ "path": "a" }))
            .and_call("Read", json!({ "file_path": "a", "limit": "many" }))
            .and_raw_call("Write", r#"{"file_path": "a", "content": "half"#)
            .and_call("no such.tool", json!({}))
            .and_call("Glob", json!({ "pattern": "*" }));
        let project = Project::plain();
        let (run, requests) = play(&project, wire, vec![bad, Reply::text("Done.")], &[]);
        run.exits(0);
        let results = requests[1].results();
        assert_has(results[0], "did you mean `Read`?");
        assert_has(results[1], "file_path (string, required)");
        assert_has(results[2], "limit: invalid type");
        assert_has(results[3], "Error: ");
        assert_has(results[4], "unknown tool");
        assert_has(results[5], "No files");
        assert!(!project.has("a"));
    }
}

#[test]
fn a_call_that_was_cut_off_never_runs() {
    for wire in Wire::ALL {
        let cut =
            Reply::call("Write", json!({ "file_path": "a", "content": "a long file ".repeat(20) }))
                .thinking("Write it.")
                .cut_off();
        let project = Project::plain();
        let (run, requests) = play(&project, wire, vec![cut; 3], &[]);
        assert_has(run.fails(3, "stuck", "stuck"), "--max-output-tokens");
        assert_has(format!("{:?}", requests[1].items), "cut off");
        assert!(!project.has("a"), "{wire:?}");
    }
}

#[test]
fn an_empty_cut_or_pretended_reply_is_no_answer() {
    for wire in Wire::ALL {
        let glob = Reply::call("Glob", json!({ "pattern": "*" }));
        let replies = vec![
            Reply::empty(),
            Reply::text("I have almost").cut_off(),
            glob,
            Reply::empty().thinking("Hm."),
            Reply::text(r#"<tool_call>{"name": "Read"}</tool_call>"#),
            Reply::text("The answer."),
        ];
        let (run, _) = play(&Project::plain(), wire, replies, &[]);
        assert_eq!(run.exits(0).outcome()["output"], "The answer.", "{wire:?}");
    }
}

#[test]
fn giving_up_and_refusing_fail_whatever_the_checks_say() {
    let (run, requests) = play(
        &Project::plain(),
        Wire::Messages,
        vec![Reply::text("CANNOT COMPLETE: there is no database.")],
        &["--verify", "true"],
    );
    assert_has(run.fails(1, "failed", "gave_up"), "there is no database");
    assert_has(&requests[0].system, "CANNOT COMPLETE:");
    for wire in [Wire::Messages, Wire::Responses, Wire::Chat, Wire::Gemini] {
        let (run, _) =
            play(&Project::plain(), wire, vec![Reply::refusal("No.")], &["--verify", "true"]);
        run.fails(1, "failed", "refusal");
    }
}

#[test]
fn reads_run_side_by_side_and_writes_in_order() {
    let project = Project::plain();
    let read = call("Read", json!({ "file_path": "log" }));
    let calls = [
        bash("sleep 0.1; echo 1 >> log"),
        bash("echo 2 >> log"),
        read.clone(),
        read.clone(),
        bash("echo 3 >> log"),
        read,
    ];
    let run = project.script(json!([{ "calls": calls }, { "text": "Done." }])).finish();
    assert_eq!(run.outputs()[2..], ["1→1\n2→2\n", "1→1\n2→2\n", "(no output)", "1→1\n2→2\n3→3\n"]);
    let order = run
        .stdout
        .lines()
        .filter_map(|line| line.strip_prefix(r#"{"type":"tool_"#)?.chars().next());
    assert_eq!(order.collect::<String>(), "sfsfssffsfsf");
}

#[test]
fn the_system_prompt_holds_the_projects_instructions_from_the_root_down() {
    let project = Project::git(&[
        ("AGENTS.md", "\u{feff}root rule\r\n"),
        ("CLAUDE.md", "shadowed"),
        ("a/CLAUDE.md", "middle rule"),
        ("b/AGENTS.md", "elsewhere"),
    ]);
    project.write("../outside/private", "private text");
    project.sh("mkdir a/deep && ln -s ../../../outside/private a/deep/AGENTS.md");
    let system = |args: &[&str]| {
        play(&project, Wire::Messages, vec![Reply::text("Done.")], args).1.remove(0).system
    };
    let prompt = system(&["-C", "a/deep", "--append-system-prompt", "last rule"]);
    let places =
        [project.path("a/deep").to_str().unwrap(), "\n\nroot rule\n", "middle rule", "last rule"]
            .map(|part| prompt.find(part).unwrap());
    assert!(places.is_sorted());
    ["shadowed", "elsewhere", "private text"].iter().for_each(|part| assert_lacks(&prompt, part));
    project.reckon(&["-C", "a/deep", "trust"]).finish().exits(0);
    assert_has(system(&["-C", "a/deep"]), "private text");
}

#[test]
fn an_output_schema_is_retried_a_bounded_number_of_times() {
    let project = Project::plain();
    project.write(
        "schema.json",
        r#"{ "type": "object", "required": ["n"], "properties": { "n": { "type": "integer" } }, }"#,
    );
    let args = ["--output-schema", "schema.json"];
    let replies = vec![
        Reply::text("Three."),
        Reply::text(r#"{"n": "3"}"#),
        Reply::text("Here:\n```json\n{ \"n\": 3 }\n```"),
    ];
    let (run, requests) = play(&project, Wire::Messages, replies, &args);
    assert_eq!(run.exits(0).outcome()["output"], r#"{ "n": 3 }"#);
    assert_has(&requests[0].system, r#""required":["n"]"#);
    assert_has(requests[2].last_user_text(), "/n");

    let (run, _) = play(&project, Wire::Messages, vec![Reply::text("No."); 3], &args);
    run.fails(1, "failed", "output_schema");
    project.write("schema.json", r#"{ "$ref": "other.json" }"#);
    assert_has(project.calls(&[]).args(args).finish().refusal(), "JSON Schema");
}

#[test]
fn a_script_holds_results_to_its_expectations() {
    let project = Project::plain();
    let expecting = |key: &str, value| {
        let mut call = bash("echo hello");
        call[key] = value;
        project.calls(&[call]).finish()
    };
    expecting("expect", json!("hello")).exits(0);
    assert_has(
        expecting("expect", json!("goodbye")).fails(4, "verification_failed", "script_mismatch"),
        "goodbye",
    );
    assert_has(
        expecting("expect_error", json!(true)).fails(4, "verification_failed", "script_mismatch"),
        "expected to fail",
    );
    assert_has(expecting("expected", json!("x")).refusal(), "did you mean `expect");
    assert_has(
        project
            .script(json!([{ "calls": [bash("true")] }]))
            .finish()
            .fails(1, "failed", "provider"),
        "1 step",
    );
}
