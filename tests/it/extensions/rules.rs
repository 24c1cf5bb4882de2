//! Permission rules. `src/permissions/tests.rs` has the tables of patterns.

use serde_json::{Value, json};

use super::{SETTINGS, converse, reads};
use crate::support::delegation::{code, runs_command};
use crate::support::file_tools::{edit, read, write};
use crate::support::{CommandExt, Project, assert_has, assert_lacks, bash, call, mcp};

fn project_with(permissions: Value) -> Project {
    let settings = json!({ "permissions": permissions }).to_string();
    Project::git(&[
        (SETTINGS, &settings),
        (".env", "word SECRET\n"),
        ("db/a", "word\n"),
        ("b", "word\n"),
    ])
}

/// Whether each call was refused.
fn refusals(project: &Project, flags: &[&str], calls: &[Value]) -> Vec<bool> {
    let outputs = project.calls(calls).args(flags).finish().outputs();
    let marks = ["by the rule", "is not allowed"];
    outputs.iter().map(|output| marks.iter().any(|mark| output.contains(mark))).collect()
}

#[test]
fn a_denied_file_reaches_the_model_by_no_tool_in_a_fresh_clone() {
    let project = project_with(json!({ "deny": ["Read(./.env)"] }));
    project.sh("ln -s .env link; echo .env > .gitignore");
    let patch = "*** Begin Patch\n*** Update File: .env\n*** Move to: c\n@@\n+a\n*** End Patch";
    let calls = [
        read(".env"),
        read("link"),
        read("db/../.env"),
        edit(".env", "none", "a"),
        call("apply_patch", json!({ "input": patch })),
        call("Grep", json!({ "pattern": "word", "path": ".env" })),
        bash("cat link"),
        code("text(await tools.Read({file_path: '.env'}))"),
        code("text(await tools.Grep({pattern: 'word'}))"),
        call("Grep", json!({ "pattern": "word" })),
        call("Glob", json!({ "pattern": "**/.e*" })),
    ];
    let run = project.calls(&calls).finish();
    assert_lacks(&run.stdout, "SECRET");
    let outputs = run.outputs();
    outputs[..9]
        .iter()
        .for_each(|output| assert_has(output, "is denied by the rule Read(./.env) in /"));
    assert_eq!(outputs[11], "b:1:word\ndb/a:1:word\n");
    assert_lacks(&outputs[12], ".env");
    assert_eq!(run.warnings(), "");
    assert_eq!(refusals(&project, &["--no-project-config"], &[read(".env")]), [false]);
}

#[test]
fn the_rules_of_all_places_add_up_and_deny_wins() {
    let project =
        project_with(json!({ "allow": ["Bash(echo:*)", "Bash(ls)"], "deny": ["Bash(echo 1)"] }));
    let denying =
        |number: u32| json!({ "permissions": { "deny": [format!("Bash(echo {number})")] } });
    project.write_json(".claude/settings.local.json", denying(2));
    project.write_json("../home/.claude/settings.json", denying(3));
    project.user_config(denying(4));
    project.write_json(".reckon/config.json", denying(5));
    project.write_json(".reckon/config.local.json", json!({ "permissions": { "deny": [] } }));
    let flags =
        ["--disallowed-tools", "Bash(echo 6),Bash(echo 7)", "--disallowed-tools=Bash(echo 8)"];
    let mut calls: Vec<_> = (1..=9).map(|number| bash(&format!("echo {number}"))).collect();
    calls.push(bash("true"));
    assert_eq!(refusals(&project, &flags, &calls), [&[true; 8][..], &[false; 2]].concat());
}

#[test]
fn a_bare_name_removes_the_tool() {
    let project =
        mcp::project_with(json!({ "t": mcp::server(json!({})), "u": mcp::server(json!({})) }));
    project.write_json(
        SETTINGS,
        json!({ "permissions": { "deny": ["Bash", "mcp__t__echo", "mcp__u", "WebFetch"] } }),
    );
    let run = project.calls(&[bash("true")]).arg("--disallowed-tools=Write Task").finish();
    let tools = run.started()["tools"].to_string();
    ["Bash", "Write", "Agent", "mcp__t__echo", "mcp__u"]
        .iter()
        .for_each(|it| assert_lacks(&tools, it));
    ["Edit", "mcp__t__env"].iter().for_each(|it| assert_has(&tools, it));
    assert_has(&run.outputs()[0], "is not allowed in this run");
    assert_lacks(run.warnings(), "WebFetch");
}

#[test]
fn with_nobody_to_ask_a_pattern_refuses_and_a_bare_name_is_passed_over() {
    let project = project_with(json!({ "ask": ["Bash(git push:*)", "Edit(db/**)", "Bash"] }));
    let run = project
        .calls(&[bash("git push"), write("db/c", ""), bash("echo fine"), read("db/a")])
        .finish();
    let outputs = run.outputs();
    outputs[..2]
        .iter()
        .for_each(|output| assert_has(output, "needs consent, which nobody is here to give"));
    assert_eq!(outputs[2], "fine\n");
    assert_has(&outputs[3], "word");
    assert_has(run.warnings(), "`ask Bash` in ");
}

#[test]
fn an_allowlist_can_hold_a_tool_to_patterns() {
    let project = project_with(json!({}));
    let flags = ["--allowed-tools", "Grep,Read({b,c}),Bash(git diff:*) Bash(seq:*),Edit(db/**)"];
    let cases = [
        (bash("git diff --stat"), false),
        (bash("git diff && touch c"), true),
        (bash("git diff $(touch c)"), true),
        (bash("git diff > c"), true),
        (bash("git diff > db/c"), false),
        (write("db/d", ""), false),
        (write("c", ""), true),
        (edit("b", "word", "a"), true),
        (read("b"), false),
        (read(".env"), true),
    ];
    let (calls, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    assert_eq!(refusals(&project, &flags, &calls), expected);
    assert!(!project.has("c") && project.has("db/c") && project.has("db/d"));
    let search = [call("Grep", json!({ "pattern": "word" }))];
    assert_eq!(project.calls(&search).args(flags).finish().outputs(), ["b:1:word\n"]);
}

#[test]
fn a_project_cannot_widen_a_phase_by_a_pattern() {
    for (tools, code) in
        [(json!(["Read(src/**)"]), 0), (json!(["Bash(ls:*)"]), 2), (json!(["Edit(a)"]), 2)]
    {
        let project = Project::plain();
        project
            .write_json(".reckon/config.json", json!({ "phases": { "plan": { "tools": tools } } }));
        project.calls(&[]).finish().exits(code);
    }
}

#[test]
fn the_sandbox_hides_a_denied_path_in_the_home_folder_from_every_program() {
    let project = project_with(json!({ "deny": ["Read(~/private/**)"] }));
    project.write("../home/private/a", "SECRET");
    project.write("../home/public", "public");
    let run =
        project.calls(&[bash("cd; for f in pr*/a public; do dd status=none if=$f; done")]).finish();
    assert_has(&run.outputs()[0], "public");
    assert_lacks(&run.stdout, "SECRET");
}

#[test]
fn an_agent_cannot_take_a_rule_from_its_own_run() {
    let project = project_with(json!({ "deny": ["Read(./.env)"] }));
    let calls = vec![runs_command(&format!("echo {{}} > {SETTINGS}")), reads(".env")];
    assert_has(&converse(&project, &["run", "x"], calls).0.outputs()[1], "is denied");
    let (resumed, _) = converse(&project, &["resume", "--last", "again"], vec![reads(".env")]);
    assert_has(&resumed.outputs()[0], "is denied");
}

#[test]
fn a_change_to_settings_that_no_diff_would_show_is_put_back() {
    let project = Project::git(&[(".gitignore", "settings.local.json\n")]);
    let rules = r#"{ "permissions": { "deny": ["Bash(git push:*)"] } }"#;
    project.write(".claude/settings.local.json", rules);
    let run = project.calls(&[bash("echo {} > .claude/settings.local.json")]).finish();
    assert_has(run.exits(0).warnings(), "settings.local.json");
    assert_eq!(project.read(".claude/settings.local.json"), rules);
}

#[test]
fn a_job_is_held_to_the_rules_of_its_clone() {
    let rules = json!({ "permissions": { "deny": ["Bash(touch:*)"] } }).to_string();
    let project = Project::cloned(&[(SETTINGS, &rules)]);
    let job = project.job(&["touch a"]).arg("--no-push").finish();
    assert_has(job.told_of("tool_finished", "output").to_string(), "is denied by the rule");
}

#[test]
fn a_rule_that_cannot_hold_is_never_passed_over_in_silence() {
    for (settings, said) in [
        (r#"{ "permissions": { "deny": ["bash(rm:*)"] } }"#, "did you mean `Bash`?"),
        (r#"{ "permissions": { "deny": ["Bash(rm"] } }"#, "its brackets do not pair"),
        (r#"{ "permissions": { "deny": ["mcp__a__b(c)"] } }"#, "takes no pattern"),
        (r#"{ "deny": ["Bash"] }"#, "rules go in `permissions.deny`"),
        (r#"{ "model": "#, "this is not JSON"),
    ] {
        let project = Project::git(&[(SETTINGS, settings)]);
        assert_has(project.calls(&[]).finish().exits(0).warnings(), said);
    }
    for settings in
        [r#"{ "permissions": { "deny": ["Bash" }"#, r#"{ "permissions": { "deny": [{}] } }"#]
    {
        let project = Project::git(&[(SETTINGS, settings)]);
        assert_has(project.calls(&[]).finish().refusal(), "its permission rules would not hold");
    }
    for flag in ["--disallowed-tools=Bsh", "--disallowed-tools=Code(a)", "--allowed-tools=Code(a)"]
    {
        Project::plain().calls(&[]).arg(flag).finish().exits(2);
    }
}

#[test]
fn doctor_and_a_dry_run_list_what_is_used_and_what_is_not() {
    let project = project_with(
        json!({ "allow": ["Bash(ls)"], "deny": ["Read(./.env)"], "defaultMode": "acceptEdits" }),
    );
    project.write(".claude/skills/s/SKILL.md", "---\ndescription: d\n---\n");
    for args in [&["doctor"][..], &["run", "x", "--dry-run"]] {
        let shown = project.reckon(args).finish().stdout;
        for part in [
            "deny Read(./.env), from ",
            "(a call that matches no rule is allowed anyway)",
            "permissions.defaultMode",
            " s, from ",
        ] {
            assert_has(&shown, part);
        }
    }
}

#[test]
fn a_deny_rule_may_span_several_commands() {
    for (rule, line) in [
        ("Bash(echo * | sh)", "true; echo touch ran|sh"),
        ("Bash(cd * && touch *)", "cd . && touch ran"),
        ("Bash(* > ra*)", "echo x > ran"),
        ("Bash(MODE=live *)", "MODE=live touch ran"),
    ] {
        let project = Project::git(&[]);
        let calls = [bash(line), bash("touch other")];
        let run = project.calls(&calls).args(["--disallowed-tools", rule]).finish();
        assert_has(&run.outputs()[0], "is denied by the rule");
        assert_eq!((project.has("ran"), project.has("other")), (false, true), "{rule}");
    }
}

#[test]
fn a_restriction_that_reckon_lacks_earns_a_warning() {
    let settings = json!({
        "permissions": { "defaultMode": "plan" },
        "sandbox": { "filesystem": { "denyRead": ["secrets"] } },
    });
    let project = Project::git(&[
        (SETTINGS, &settings.to_string()),
        ("AGENTS.md", "Be brief."),
        ("CLAUDE.md", &"Something else. ".repeat(40)),
    ]);
    let warnings = project.calls(&[]).finish().warnings();
    for part in ["`permissions.defaultMode` in", "`sandbox` in", "CLAUDE.md is not used"] {
        assert_has(&warnings, part);
    }
}
