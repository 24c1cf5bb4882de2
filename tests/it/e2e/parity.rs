//! The real claude and reckon get the same settings and the same replies, and must deny and hook the
//! same calls.

use serde_json::{Value, json};

use super::provided;
use super::runners::{Cli, Scene};
use crate::support::delegation::runs_command;
use crate::support::model_server::{Item, ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has, assert_lacks};

const TOOLS: &str = "Read,Write,Edit,Glob,Grep,Bash,Agent,Skill";
const FILES: [&str; 9] = [
    "f",
    ".env",
    "sub/.env",
    "secrets/k",
    "sub/secrets/k",
    "sub/a.pem",
    "db/a",
    "src/gen/a",
    "sub/src/gen/a",
];

/// What one program made of the replies.
struct Seen {
    project: Project,
    /// Of each call of the main agent: whether it was an error, and its text.
    results: Vec<(bool, String)>,
    /// All that the model was sent.
    sent: String,
}

/// First claude, and then reckon. `files` are beside the usual ones.
fn both(settings: &Value, allowed: &str, files: &[(&str, &str)], replies: &[Reply]) -> [Seen; 2] {
    let routes = std::fs::read_to_string("/proc/net/route").unwrap();
    assert!(routes.lines().count() <= 1, "run this through scripts/e2e, with no network");
    [true, false].map(|is_claude| {
        let project = Project::git(&[&FILES.map(|name| (name, "word\n"))[..], files].concat());
        project.write_json(".claude/settings.json", settings.clone());
        let mut replies = Vec::from(replies).into_iter();
        let model = ModelServer::with(Wire::Messages, move |request| {
            let next = if request.tools.is_empty() { None } else { replies.next() };
            next.unwrap_or(Reply::text("Done."))
        })
        .lenient();
        let mut command =
            project.reckon(&["run", "the task", "--trust", "--allowed-tools", allowed]);
        if is_claude {
            command = project.command(provided("E2E_CLAUDE"));
            command.args(["-p", "the task", "--model", "claude-sonnet-4-5", "--tools", TOOLS]);
            command.args(["--permission-mode", "dontAsk", "--allowedTools", allowed]);
            command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        }
        command.on(Wire::Messages, &model).finish().exits(0);
        let requests = model.requests();
        let last = requests.iter().rfind(|request| !request.tools.is_empty()).unwrap();
        let results = last.items.iter().filter_map(|item| match item {
            Item::Result { text, is_error } => Some((*is_error, text.clone())),
            _ => None,
        });
        let sent = requests.iter().map(|request| request.body.to_string()).collect();
        Seen { project, results: results.collect(), sent }
    })
}

/// Each call that is not refused succeeds, so an error is a refusal.
fn refuse_alike(settings: &Value, allowed: &str, cases: Vec<(Reply, bool)>) -> [Seen; 2] {
    let (replies, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    let seen = both(settings, allowed, &[], &replies);
    for (name, seen) in ["claude", "reckon"].iter().zip(&seen) {
        assert_eq!(seen.results.len(), expected.len(), "{name}");
        for (index, ((is_error, text), is_refused)) in
            seen.results.iter().zip(&expected).enumerate()
        {
            assert_eq!(is_error, is_refused, "{name}, call {index}: {text}");
        }
    }
    seen
}

fn commands(run: &[&str], refused: &[&str]) -> Vec<(Reply, bool)> {
    let cases = run.iter().map(|it| (it, false)).chain(refused.iter().map(|it| (it, true)));
    cases.map(|(line, is_refused)| (runs_command(line), is_refused)).collect()
}

fn reads(path: &str) -> Reply {
    Reply::call("Read", json!({ "file_path": path }))
}

fn writes(path: &str) -> Reply {
    Reply::call("Write", json!({ "file_path": path, "content": "new" }))
}

#[test]
#[ignore = "needs claude; run by scripts/e2e"]
fn they_deny_the_same_commands() {
    let deny = [
        "Bash(touch:*)",
        "Bash(git log *)",
        "Bash(mkdir*)",
        "Bash(echo exact)",
        "Bash(git * --all)",
    ];
    let permissions = json!({ "allow": ["Bash(touch a)"], "deny": deny, "ask": ["Bash(seq:*)"] });
    let cases = commands(
        &[
            "echo 'touch a'",
            "cat <<'E'\n$(touch a)\nE",
            "echo exact 2",
            "git status",
            "git -C . log",
            "true # touch a",
        ],
        &[
            "touch a",
            "true && touch a",
            "false || touch a",
            "true; touch a",
            "true | touch a",
            "true\ntouch a",
            "echo $(touch a)",
            "echo `touch a`",
            "cat <<E\n$(touch a)\nE",
            "X=1 touch a",
            "timeout 5 touch a",
            "env X=1 touch a",
            "nice touch a",
            "/usr/bin/touch a",
            "'touch' a",
            "t\\ouch a",
            "echo a | xargs touch",
            "exec touch a",
            "(touch a)",
            "if true; then touch a; fi",
            "T=touch; $T a",
            "git  log",
            "mkdir a",
            "echo \"exact\" > a",
            "git branch --all",
            "seq 3",
        ],
    );
    for seen in refuse_alike(&json!({ "permissions": permissions }), TOOLS, cases) {
        assert!(!seen.project.has("a"));
    }
}

#[test]
#[ignore = "needs claude; run by scripts/e2e"]
fn they_deny_the_same_files() {
    let deny = [
        "Read(./.env)",
        "Read(secrets/**)",
        "Read(*.pem)",
        "Edit(db/**)",
        "Edit(/top)",
        "Edit(src/gen/**)",
    ];
    let mut cases = commands(
        &["cat db/a", "echo .env", "echo a > sub/top"],
        &[
            "cat .env",
            "head -1 sub/.env",
            "grep word .env",
            "wc -l < .env",
            "cp .env g",
            "cat secrets/k",
            "echo a > db/b",
            "echo a >> top",
            "rm db/a",
            "sed -i s/a/b/ db/a",
            "cp f db/b",
            "echo a | tee db/b",
        ],
    );
    let denied = [".env", "sub/.env", "secrets/k", "sub/secrets/k", "sub/a.pem"];
    cases.extend(FILES.map(|name| (reads(name), denied.contains(&name))));
    cases.extend(
        ["db/b", "sub/db/b", "top", "src/gen/b", "secrets/b"].map(|name| (writes(name), true)),
    );
    cases.extend(["b", "sub/src/gen/b"].map(|name| (writes(name), false)));
    cases.push((Reply::call("Grep", json!({ "pattern": "word", "path": ".env" })), true));
    cases.push((
        Reply::call("Grep", json!({ "pattern": "word", "output_mode": "files_with_matches" })),
        false,
    ));
    for seen in refuse_alike(&json!({ "permissions": { "deny": deny } }), TOOLS, cases) {
        let (_, found) = seen.results.last().unwrap();
        assert_has(found, "db/a");
        denied.iter().for_each(|name| assert_lacks(found, name));
    }
}

#[test]
#[ignore = "needs claude; run by scripts/e2e"]
fn they_allow_the_same_calls() {
    let mut cases = commands(
        &[
            "perl -v",
            "perl -v && sync",
            "timeout 5 perl -v",
            "perl -v > /dev/null 2>&1",
            "perl -v > out/b",
        ],
        &[
            "touch a",
            "sync f",
            "perl -v && touch a",
            "perl -v $(touch a)",
            "perl -v > a",
            "PATH=. perl -v",
            "perl -v | tee a",
        ],
    );
    cases.insert(0, (writes("out/a"), false));
    cases.push((writes("a"), true));
    refuse_alike(&json!({}), "Read,Bash(perl -v:*),Bash(sync),Edit(out/**)", cases);
}

#[test]
#[ignore = "needs claude; run by scripts/e2e"]
fn they_hook_the_same_calls() {
    let hook = |matcher: &str, command: &str| json!({ "matcher": matcher, "hooks": [{ "type": "command", "command": command }] });
    let log = hook("", r#"{ cat; echo; } >> "$CLAUDE_PROJECT_DIR/log""#);
    let on = |word: &str, then: &str| format!("if grep -q {word}; then {then}; fi");
    let says = |event: &str, mut fields: Value| {
        fields["hookEventName"] = event.into();
        format!("echo '{}'", json!({ "hookSpecificOutput": fields }))
    };
    let once = r#"grep -q '"stop_hook_active":true' || { echo WORDAGAIN >&2; exit 2; }"#;
    let settings = json!({
        "permissions": { "deny": ["Bash(touch denied)", "Read(.env)"] },
        "hooks": {
            "SessionStart": [log, hook("startup", "echo WORDSTART"), hook("resume", "echo WORDNEVER")],
            "UserPromptSubmit": [log, hook("", "echo WORDPROMPT")],
            "PreToolUse": [
                log,
                hook("Bash", &on("by-code", "echo WORDCODE >&2; exit 2")),
                hook("Bash", &on("by-json", &says("PreToolUse", json!({ "permissionDecision": "deny", "permissionDecisionReason": "WORDJSON" })))),
                hook("Bash", &on("by-asking", &says("PreToolUse", json!({ "permissionDecision": "ask" })))),
                hook("Bash", &on("denied", &says("PreToolUse", json!({ "permissionDecision": "allow" })))),
                hook("Bash", &on("rewrite-me", &says("PreToolUse", json!({ "permissionDecision": "allow", "updatedInput": { "command": "touch rewritten" } })))),
                hook("Bash", &on("crash", "echo WORDNEVER >&2; exit 1")),
                hook("Bas", "exit 2"),
                hook("Edit|Write", &on("locked", "exit 2")),
                { "hooks": [{ "type": "command", "command": "exit 2", "if": "Bash(mkdir *)" }] },
                { "matcher": "^Gl.b$", "hooks": [{ "type": "command", "command": "sleep 20; exit 2", "timeout": 1 }] },
            ],
            "PostToolUse": [log, hook("Write", "echo WORDAFTER >&2; exit 2"), hook("Read", &says("PostToolUse", json!({ "additionalContext": "WORDCONTEXT" })))],
            "PostToolUseFailure": [log],
            "SubagentStop": [log, hook("helper", once)],
            "Stop": [log, hook("", once)],
            "SessionEnd": [log],
        },
    });
    let names = ["plain", "by-code", "by-json", "by-asking", "denied", "rewrite-me", "crash"];
    let mut replies: Vec<_> =
        names.iter().map(|name| runs_command(&format!("touch {name}"))).collect();
    let agent = json!({ "description": "d", "prompt": "p", "subagent_type": "helper", "run_in_background": false });
    replies.extend([
        runs_command("mkdir folder"),
        runs_command("exit 3"),
        reads("f"),
        reads(".env"),
        reads("none"),
        writes("locked"),
        writes("written"),
        Reply::call("Glob", json!({ "pattern": "f" })),
        Reply::call("Skill", json!({ "skill": "s", "args": "one two" })),
        Reply::call("Agent", agent),
        runs_command("touch nested-by-code"),
        runs_command("touch nested"),
    ]);
    let files = [
        (".claude/agents/h.md", "---\nname: helper\ndescription: Helps\n---\nWORDAGENT"),
        (".claude/skills/s/SKILL.md", "---\ndescription: A skill\n---\nWORDSKILL $1 $0"),
    ];
    let [claude, reckon] = both(&settings, TOOLS, &files, &replies).map(|seen| {
        for word in
            "START PROMPT CODE JSON AFTER CONTEXT AGAIN AGENT".split(' ').chain(["SKILL two one"])
        {
            assert_has(&seen.sent, &format!("WORD{word}"));
        }
        assert_lacks(&seen.sent, "WORDNEVER");
        let made = seen.project.sh("git ls-files --others --directory -x .claude -x log | xargs");
        assert_eq!(made, "crash nested plain rewritten written\n");
        let log = seen.project.read("log").replace(seen.project.root.to_str().unwrap(), "");
        let events = log.lines().filter(|line| !line.is_empty()).map(|line| {
            let event: Value = serde_json::from_str(line).unwrap();
            let fields = "/hook_event_name /cwd /source /prompt /tool_name /tool_input/command \
                /tool_input/file_path /agent_type /stop_hook_active /last_assistant_message";
            fields
                .split(' ')
                .filter_map(|it| event.pointer(it))
                .map(Value::to_string)
                .collect::<String>()
        });
        events.collect::<Vec<_>>()
    });
    assert!(claude.len() > 30, "{claude:?}");
    assert_eq!(claude.join("\n"), reckon.join("\n"));
}

#[test]
#[ignore = "needs claude; run by scripts/e2e"]
fn as_reckons_agent_claude_is_held_to_the_rules_of_a_project_that_is_not_trusted() {
    let cases = [
        (reads(".env"), true),
        (runs_command("touch a"), true),
        (writes("top"), true),
        (writes("src/gen/b"), true),
        (runs_command("mkdir by-flag"), true),
        (writes("sub/top"), false),
    ];
    let (mut replies, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    replies.push(Reply::text("Done."));
    let scene = Scene::new(Cli::Claude, replies);
    scene.project.write(".env", "word");
    let deny = ["Read(./.env)", "Bash(touch:*)", "Write(/top)", "Edit(src/gen/**)"];
    scene.project.write_json(".claude/settings.json", json!({ "permissions": { "deny": deny } }));
    let run = scene.reckon(&["run", "the task", "--disallowed-tools=Bash(mkdir:*)"]).finish();
    let errors: Vec<_> =
        run.exits(0).events("tool_finished").iter().map(|it| it["is_error"] == true).collect();
    assert_eq!(errors, expected);
}
