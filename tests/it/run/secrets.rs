//! Secrets stay out of commands, history, events and journals, and masks stay out of files.

use serde_json::json;

use crate::support::file_tools::{edit, read, write};
use crate::support::model_server::{KEY, ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has, assert_lacks, bash, call};

const TOKEN: &str = "ghp_s3cretT0kenValue123456";
const MASK: &str = "[masked:GITHUB_TOKEN]";

#[test]
fn commands_get_no_secret_unless_it_is_named() {
    let project = Project::plain();
    let variables = [
        ("ANTHROPIC_API_KEY", "k"),
        ("GITHUB_TOKEN", TOKEN),
        ("COPY", TOKEN),
        ("DATABASE_URL", "pg://me:pw@db"),
        ("NPM_TOKEN", "n"),
        ("COLOUR", "red"),
    ];
    let run = project
        .calls(&[bash("env")])
        .envs(variables)
        .args(["--pass-env", "NPM_TOKEN", "--sandbox", "off"])
        .finish();
    let withheld = ["ANTHROPIC_API_KEY", "COPY", "DATABASE_URL", "GITHUB_TOKEN"];
    assert_eq!(run.started()["withheld_env"], json!(withheld));
    withheld.iter().for_each(|name| assert_lacks(&run.outputs()[0], name));
    ["NPM_TOKEN=n", "COLOUR=red"].iter().for_each(|part| assert_has(&run.outputs()[0], part));
}

#[test]
fn known_values_are_masked_everywhere() {
    let project = Project::plain();
    project.write("leak", format!("{KEY} {TOKEN} postgres\n"));
    project.write("AGENTS.md", TOKEN);
    project.write("wide", format!("{}{TOKEN}", " ".repeat(1990)));
    project.user_config(json!({ "agent": { "env": { "OTHER_SECRET": "literal-secret-42" } } }));
    let calls = Reply::call("Read", json!({ "file_path": "leak" }))
        .and_call("Read", json!({ "file_path": "wide" }))
        .and_call("Grep", json!({ "pattern": "postgres" }))
        .and_call("Bash", json!({ "command": "head -c 40 leak; sleep 0.05; tail -c +41 leak; for i in $(seq 2000); do cat leak; done" }))
        .and_call("Edit", json!({ "file_path": "leak", "old_string": "postgres", "new_string": "mysql" }));
    let server = ModelServer::scripted(
        Wire::Messages,
        vec![calls, Reply::text("Done."), Reply::text(format!("It is {TOKEN}."))],
    );
    let mut command = project.reckon(&[
        "run",
        &format!("use {TOKEN}"),
        "--json",
        "--verify",
        "cat leak; false",
        "--max-repairs",
        "1",
    ]);
    let run = command
        .on(Wire::Messages, &server)
        .env("GITHUB_TOKEN", TOKEN)
        .env("PGPASSWORD", "postgres")
        .finish();
    assert_eq!(
        run.exits(4).texts("tool_finished", "output")[0],
        format!("1→[masked:ANTHROPIC_API_KEY] {MASK} postgres\n")
    );
    let stored = project.sh("find ../home/.local -type f -exec cat {} +");
    for text in [&run.stdout, &stored, &server.requests()[2].body.to_string()] {
        [KEY, &TOKEN[..9], "literal-secret-42"]
            .iter()
            .for_each(|secret| assert_lacks(text, secret));
    }
}

#[test]
fn a_mask_is_never_written_over_the_real_value() {
    let project = Project::plain();
    project.write(".env", format!("TOKEN={TOKEN}\nDEBUG=0\n"));
    let outputs = project
        .calls(&[
            read(".env"),
            write(".env", &format!("TOKEN={MASK}\nDEBUG=1\n")),
            edit(".env", &format!("TOKEN={MASK}"), &format!("GH={MASK}")),
            bash(&format!("echo GH={MASK} > .env")),
            write("copy", MASK),
        ])
        .env("GITHUB_TOKEN", TOKEN)
        .finish()
        .outputs();
    assert_eq!(project.read(".env"), format!("GH={TOKEN}\nDEBUG=1\n"));
    assert_has(&outputs[3], "was not run");
    assert_has(&outputs[4], "does not hold");
    assert!(!project.has("copy"));
}

#[test]
fn a_secret_in_signed_thinking_breaks_neither_the_run_nor_its_resume() {
    let project = Project::plain();
    let replies = vec![
        Reply::call("Glob", json!({ "pattern": "*" })).thinking(TOKEN),
        Reply::text("Done."),
        Reply::text("Summary."),
        Reply::text("Again."),
    ];
    let server = ModelServer::scripted(Wire::Messages, replies);
    project.run_on(Wire::Messages, &server).env("GITHUB_TOKEN", TOKEN).finish().exits(0);
    project.reckon(&["resume", "--last", "more"]).on(Wire::Messages, &server).finish().exits(0);
    assert_eq!(server.refusals(), [""; 0]);
}

#[test]
fn the_file_tools_cannot_read_reckons_environment() {
    let project = Project::plain();
    let calls = [
        read("/proc/self/environ"),
        call("Grep", json!({ "pattern": "HOME", "path": "/proc/self" })),
    ];
    for output in project.calls(&calls).args(["--sandbox", "off"]).finish().outputs() {
        assert_has(output, "denied");
    }
}

#[test]
fn a_resumed_check_runs_with_the_real_value_or_not_at_all() {
    let project = Project::plain();
    project.write("conf", TOKEN);
    let check = format!("! grep -qF {TOKEN} conf");
    project
        .calls(&[])
        .args(["--verify", &check, "--max-repairs", "0"])
        .env("GITHUB_TOKEN", TOKEN)
        .finish()
        .exits(4);
    project.reckon(&["resume", "--last"]).env("GITHUB_TOKEN", TOKEN).finish().exits(4);
    assert_has(project.reckon(&["resume", "--last"]).finish().refusal(), MASK);
}

#[test]
fn a_secret_is_masked_as_a_key_of_a_calls_arguments() {
    let project = Project::plain();
    let arguments = json!({ "pattern": "*", "extra": { TOKEN: 1 } });
    let run = project.calls(&[call("Glob", arguments)]).env("GITHUB_TOKEN", TOKEN).finish();
    assert_eq!(run.exits(0).events("tool_started")[0]["input"]["extra"], json!({ MASK: 1 }));
    assert_lacks(&run.stdout, TOKEN);
    assert_lacks(std::fs::read_to_string(project.journal(&run.run_id())).unwrap(), TOKEN);
}

#[test]
fn a_secret_that_is_a_word_of_the_format_is_masked_only_as_data() {
    for word in ["call_started", "tool_started", "run_finished", "input_tokens", "files_changed"] {
        let project = Project::plain();
        let steps = json!([
            { "calls": [call("Glob", json!({ "pattern": format!("{word} {TOKEN}") }))] },
            { "text": format!("{word} {TOKEN}") },
        ]);
        let run = project.script(steps).env("GITHUB_TOKEN", TOKEN).env("A_SECRET", word).finish();
        let masked = format!("[masked:A_SECRET] {MASK}");
        assert_eq!(run.exits(0).events("tool_started")[0]["input"]["pattern"], masked, "{word}");
        assert_eq!(run.texts("text", "text"), [masked]);
        assert!(run.outcome()["usage"]["input_tokens"].is_u64(), "{word}");
        let journal = std::fs::read_to_string(project.journal(&run.run_id())).unwrap();
        for text in [&run.stdout, &journal] {
            assert_lacks(text, TOKEN);
            assert_lacks(text, &format!("{word} "));
        }
    }
}
