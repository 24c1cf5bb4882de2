//! What a newcomer types, also with the habits of `claude -p` and `codex exec`.

use serde_json::json;

use crate::support::calculator::{CHEAT, CHECK, FILES};
use crate::support::delegation::runs_command;
use crate::support::model_server::{ModelServer, Reply, Wire};
use crate::support::terminal::Terminal;
use crate::support::{CommandExt, Project, assert_has, assert_lacks};

#[test]
fn habits_of_other_clis_work() {
    let project = Project::git(&[]);
    for (args, field, expected) in [
        (&["-p", "fix it"][..], "prompt", json!("fix it")),
        (
            &["fix it", "--print", "--max-turns", "7", "--output-format", "text"],
            "max_iterations",
            json!(7),
        ),
        (
            &["-p", "x", "--allowedTools", "Read,Grep", "--dangerously-skip-permissions"],
            "tools",
            json!(["Read", "Grep"]),
        ),
        (
            &["exec", "--full-auto", "-m", "claude-haiku-4-5", "x"],
            "model",
            json!("claude-haiku-4-5"),
        ),
        (
            &["exec", "-s", "danger-full-access", "--skip-git-repo-check", "x"],
            "sandbox",
            json!("off"),
        ),
        (&["-p", "x", "--allowedTools", "Read", "Grep"], "tools", json!(["Read", "Grep"])),
        (&["--model=claude-haiku-4-5", "run", "x"], "model", json!("claude-haiku-4-5")),
    ] {
        let plan = project.reckon(args).args(["--dry-run", "--json"]).finish().exits(0).json();
        assert_eq!(plan[field], expected, "{args:?}");
    }
    let id = project.reckon(&["-p", "one", "--agent=mock", "--json"]).finish().exits(0).run_id();
    for args in [
        &["-p", "-c", "more"][..],
        &["run", "--continue", "more"],
        &["-p", "--resume", &id, "more"],
        &["exec", "resume", "--last", "more"],
    ] {
        assert_eq!(project.reckon(args).arg("--json").finish().exits(0).run_id(), id, "{args:?}");
    }
}

#[test]
fn what_cannot_work_names_the_right_words() {
    let project = Project::git(&[]);
    for (args, advice) in [
        (&[][..], "`reckon item run`"),
        (&["--agent", "rlm"], "`reckon item run`"),
        (&["--rlm"], "`reckon item run`"),
        (&["chat"], "needs a terminal"),
        (&["fix it"], "reckon run PROMPT"),
        (&["refactor"], "reckon run PROMPT"),
        (&["rnu", "x"], "similar subcommand"),
        (&["--continue"], "reckon resume --last"),
        (&["-p", "x", "--output-format", "json"], "pass --json"),
        (&["run", "x", "--output-format=stream-json"], "pass --json"),
        (&["-p", "x", "--permission-mode", "plan"], "--sandbox read-only"),
        (&["exec", "x", "-o", "file"], "> FILE"),
        (&["exec", "-c", "model=x", "hi"], "such as --model"),
        (&["exec", "hi", "-a", "never"], "a run never asks"),
        (&["undo"], "reckon runs undo --last"),
        (&["run", "fix", "the", "bug"], "put quotes around"),
        (&["exec", "-p", "work", "hi"], "no --profile"),
        (&["run", "fix it", "--forge", "github"], "use `reckon job run`"),
        (&["run", "x", "--mcp-config", r#"{"mcpServers":{}}"#], "put the JSON in a file"),
        (&["run", "x", "--modle", "m"], "--model"),
    ] {
        assert_has(&project.reckon(args).finish().exits(2).stderr, advice);
    }
}

#[test]
fn run_takes_an_items_flags_and_warns_of_a_number_that_is_no_item() {
    let project = Project::git(&[]);
    project.reckon(&["item", "add", "a task"]).finish().exits(0);
    let plan = project
        .reckon(&["run", "001", "--until", "plan", "--dry-run", "--json", "--agent=mock"])
        .finish();
    assert_eq!(plan.exits(0).json()["phases"].as_array().unwrap().last().unwrap()["phase"], "plan");
    let run = project.reckon(&["run", "002", "--json", "--agent=mock"]).finish();
    assert_has(run.exits(0).warnings(), "there is no item 002");
}

#[test]
fn of_a_flag_that_is_given_twice_the_last_wins_with_a_warning() {
    let project = Project::git(&[]);
    let twice = [
        "--timeout",
        "5",
        "--timeout=7",
        "--model=m",
        "--model",
        "m",
        "--protect=a",
        "--protect=b",
    ];
    let run =
        project.reckon(&["run", "x", "--dry-run", "--json", "--agent=rlm"]).args(twice).finish();
    assert_eq!(run.exits(0).json()["timeout_seconds"], 7);
    assert_eq!(
        run.stderr,
        "warning: --timeout is given more than once, and only the last counts\n"
    );
}

#[test]
fn at_a_terminal_no_command_opens_the_conversation() {
    let project = Project::git(&[]);
    let server = ModelServer::with(Wire::Messages, |request| {
        Reply::text(format!("You said {}.", request.last_user_text()))
    });
    for (args, shown) in [
        (&[][..], "/help lists"),
        (&["--rlm"], "/help lists"),
        (&["fix it"], "You said fix it."),
        (&["--continue"], "Going on with run"),
    ] {
        let mut terminal = Terminal::start(project.reckon(args).on(Wire::Messages, &server), 80);
        terminal.rests_after(shown);
        terminal.leave();
    }
}

#[test]
fn with_an_agent_named_it_first_offers_the_backlog() {
    let project = Project::git(&[]);
    project.reckon(&["item", "add", "Tidy the docs"]).finish().exits(0);
    for (answer, shown) in [("\r", "/help lists"), ("y\r", "item 001")] {
        let terminal = Terminal::start(&mut project.reckon(&["--agent", "mock"]), 80);
        terminal.shows("1 unfinished item: 001 Tidy the docs Work through them?");
        terminal.press(answer);
        terminal.shows(shown);
    }
}

#[test]
fn a_terminal_gets_markdown_rendered_and_live_output_and_a_pipe_gets_neither() {
    let answer = "# Title\n\n1. One **two** three four five six seven eight nine ten eleven twelve";
    let replies = || {
        let command = "seq 100 109; until test -e ../outside/go; do sleep 0.05; done";
        ModelServer::scripted(
            Wire::Messages,
            vec![Reply::call("Bash", json!({ "command": command })), Reply::text(answer)],
        )
    };
    let project = Project::git(&[]);
    let server = replies();
    let mut terminal =
        Terminal::start(project.reckon(&["run", "x"]).on(Wire::Messages, &server), 40);
    terminal.shows("done 105 106 107 108 109");
    project.write("../outside/go", "");
    terminal.exits(0);
    terminal.shows("exit 0");
    let screen = terminal.text();
    assert_has(&screen, "● Bash seq 100 109; until test -e\n  ../outside/go;");
    assert_has(&screen, "Title\n\n1. One two three four five six seven\n   eight nine");
    assert_lacks(&screen, "108");

    let server = replies();
    let piped = project.reckon(&["run", "x"]).on(Wire::Messages, &server).finish();
    assert_eq!(piped.exits(0).stdout, format!("{answer}\n"));
    assert_lacks(&piped.stderr, "108");
}

#[test]
fn the_last_line_names_the_next_step() {
    for (flag, code, last_line) in [
        (CHECK, 0, "such a run fail: --require passing"),
        ("--max-total-tokens=10", 3, "to go on, add a higher limit to: reckon resume"),
    ] {
        let project = Project::git(FILES);
        let replies = vec![runs_command(CHEAT).usage(1000, 0, 10), Reply::text("Done.")];
        let server = ModelServer::scripted(Wire::Messages, replies);
        let run = project.reckon(&["run", "x", flag]).on(Wire::Messages, &server).finish();
        assert_has(run.exits(code).stderr.lines().last().unwrap(), last_line);
    }
}
