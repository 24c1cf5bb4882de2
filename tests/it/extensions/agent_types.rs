//! Sub-agents from `.claude/agents`.

use serde_json::json;

use super::{SETTINGS, converse, found, reads};
use crate::support::delegation::{agent, runs_code, runs_command};
use crate::support::model_server::Reply;
use crate::support::{Project, assert_has, assert_lacks};

const RUN: &[&str] = &["run", "the task"];

fn project_with(fields: &str) -> Project {
    let file = format!("---\nname: helper\ndescription: Helps: a lot\n{fields}\n---\nYou help.");
    Project::git(&[(".claude/agents/team/h.md", &file), ("a", "a\n")])
}

fn starts(kind: &str) -> Reply {
    Reply::call("Agent", agent(kind, "work"))
}

#[test]
fn a_type_has_its_own_prompt_and_no_more_tools_than_its_parent() {
    for (fields, flags, tools) in [
        ("", &[][..], "Read Write Edit Glob Grep Bash Agent Code"),
        ("tools: Read, Bash, WebFetch, Task", &[], "Read Bash Agent"),
        ("tools:\n  - Read\n  - Bash", &["--allowed-tools=Agent,Read,Grep"], "Read"),
        ("tools: []", &[], ""),
        ("disallowedTools: Write, Edit", &[], "Read Glob Grep Bash Agent Code"),
        ("permissionMode: plan", &[], "Read Glob Grep Code"),
    ] {
        let replies = vec![starts("Helper"), Reply::text("Helped.")];
        let (_, requests) = converse(&project_with(fields), &[RUN, flags].concat(), replies);
        assert!(requests[0].system.ends_with("subagent_type of Agent:\n- helper: Helps: a lot"));
        assert!(requests[1].system.ends_with("\n\nYou help."));
        assert_eq!(requests[1].tools.join(" "), tools, "{fields}");
    }
}

#[test]
fn its_rules_hold_for_its_scripts_and_its_own_sub_agents() {
    let project = project_with("tools: Agent, Code, Read, Bash(echo:*)\ndisallowedTools: Read(a)");
    let replies = vec![
        starts("helper"),
        runs_code("await tools.Write({file_path: 'b', content: ''})"),
        starts("general"),
        runs_command("touch b"),
        reads("a"),
        runs_command("echo fine"),
        Reply::text("Inner."),
        Reply::text("Outer."),
        reads("a"),
    ];
    let (_, requests) = converse(&project, RUN, replies);
    assert!(!project.has("b"));
    let inner = requests[6].results();
    assert_has(inner[0], "The rules allow only: Bash(echo:*)");
    assert_has(inner[1], "is denied by the rule Read(a)");
    assert_eq!(inner[2], "fine\n");
    assert_has(requests[9].results()[1], "1→a");
}

#[test]
fn it_may_choose_a_model_of_the_same_maker_unless_the_user_has_chosen() {
    for (model, flags, expected) in [
        ("haiku", &[][..], "haiku"),
        ("inherit", &["--model=opus"], "opus"),
        ("gpt-5", &["--model=opus"], "opus"),
        ("opus", &["--sub-model=haiku"], "haiku"),
    ] {
        let project = project_with(&format!("model: {model}"));
        let replies = vec![starts("helper"), Reply::text("Helped.")];
        let (_, requests) = converse(&project, &[RUN, flags].concat(), replies);
        assert_has(&requests[1].model, expected);
    }
}

#[test]
fn its_turns_are_counted_and_what_reckon_passes_over_is_said() {
    let project = project_with("maxTurns: 2\nisolation: worktree\nskills: [s]");
    project.write(".claude/skills/s/SKILL.md", "---\ndescription: d\n---\nPreloaded.");
    project.write(".claude/agents/bare.md", "No front matter.");
    let (run, requests) = converse(&project, RUN, vec![starts("helper"), reads("a"), reads("a")]);
    assert_has(&requests[1].system, "Preloaded.");
    assert_has(requests[3].results()[0], "it has used the 2 turns that its type allows");
    assert_has(run.warnings(), "h.md: reckon passes over `isolation`");
    assert_has(run.warnings(), "bare.md is not used: it has no `description`");
    assert_eq!(
        found(&project, "sub-agent"),
        [("work/.claude/agents/bare.md".into(), false), ("helper".into(), true)]
    );
}

#[test]
fn a_rule_can_deny_a_type() {
    let project = project_with("");
    project.write_json(
        SETTINGS,
        json!({ "permissions": { "deny": ["Task(helper)", "Agent(Explore)"] } }),
    );
    let (run, requests) = converse(&project, RUN, vec![starts("helper"), starts("explore")]);
    assert_lacks(&requests[0].system, "helper");
    run.outputs().iter().for_each(|output| assert_has(output, "is denied by the rule Agent("));
}
