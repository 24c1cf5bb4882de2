//! Skills, and the tool that loads them.

use serde_json::json;

use super::{SETTINGS, converse, first_request, found, reads, trust};
use crate::support::delegation::{prompt_of, runs_command};
use crate::support::model_server::Reply;
use crate::support::{CommandExt, Project, assert_has, assert_lacks, bash, call};

const RUN: &[&str] = &["run", "the task"];

fn skill(name: &str, more: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: About {name}\n{more}\n---\n{body}")
}

fn loads(name: &str) -> Reply {
    Reply::call("Skill", json!({ "skill": name }))
}

#[test]
fn with_no_skills_there_is_no_such_tool() {
    let project = Project::git(&[(".claude/commands/a.md", "Do a.")]);
    let request = first_request(&project, RUN);
    assert_lacks(request.body.to_string(), "Skill");
}

#[test]
fn the_prompt_lists_them_and_the_nearest_of_a_name_wins() {
    let project = Project::git(&[
        (".agents/skills/a/SKILL.md", &skill("a", "", "Project's a")),
        (".claude/skills/group/b/SKILL.md", &skill("b", "", "Body of b")),
        (".claude/skills/group/b/examples/SKILL.md", &skill("inner", "", "")),
        (".claude/skills/mine/SKILL.md", &skill("mine", "disable-model-invocation: true", "")),
        ("../home/.claude/skills/a/SKILL.md", &skill("a", "", "User's a")),
        ("../home/.agents/skills/c/skill.md", &skill("Not A Name", "", "Body of c")),
    ]);
    project.sh("ln -s ../../.agents/skills/a .claude/skills/a");
    let (run, requests) = converse(&project, RUN, vec![loads("a"), loads("mine"), loads("/C")]);
    let list = "Skill loads:\n- a: About a\n- b: About b\n- c: About Not A Name";
    assert!(requests[0].system.ends_with(list), "{}", requests[0].system);
    assert_lacks(&requests[0].system, "Body of");
    let folder = project.path(".agents/skills/a");
    let outputs = run.outputs();
    assert_eq!(
        outputs[0],
        format!("The skill a, whose files are in {}:\n\nProject's a", folder.display())
    );
    assert_eq!(outputs[1], "Error: unknown skill `mine`; there are: a, b, c");
    assert_has(&outputs[2], "Body of c");
    assert_eq!(run.warnings(), "");
    assert!(found(&project, "skill").contains(&("a".into(), false)));
}

#[test]
fn each_loads_however_it_was_saved_or_gets_a_warning() {
    let project = Project::plain();
    let plain = "---\nname: s\ndescription: Use when: größe\n---\nThe body\n";
    let utf_16: Vec<_> =
        format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [plain.into(), format!("\u{feff}{}", plain.replace('\n', "\r\n")).into(), utf_16] {
        project.write(".claude/skills/s/SKILL.md", &bytes as &Vec<u8>);
        let (run, requests) = converse(&project, RUN, vec![loads("s")]);
        assert!(requests[0].system.ends_with("\n- s: Use when: größe"));
        assert!(run.outputs()[0].ends_with(":\n\nThe body"));
    }
    for (name, content, why) in [
        ("a/SKILL.md", "# No front matter", "it has no `description`"),
        ("b/SKILL.md", "---\ndescription: b\n", "its front matter has no end"),
        ("c/SKILL.md", "\0\0\0", "it is not text"),
        ("d.md", plain, "a skill is a file SKILL.md in a folder of its own"),
    ] {
        project.write(&format!(".claude/skills/{name}"), content);
        let warnings = project.calls(&[]).finish().exits(0).warnings();
        assert_has(warnings, &format!("{name} is not used: {why}"));
    }
}

#[test]
fn the_list_has_a_cap() {
    let project = Project::plain();
    for number in 0..300 {
        let description = format!("---\ndescription: {}\n---\nBody {number}", "word ".repeat(200));
        project.write(&format!(".agents/skills/skill-{number}/SKILL.md"), description);
    }
    let flags = ["run", "x", "--context-window=200000"];
    let (run, requests) = converse(&project, &flags, vec![loads("skill-99")]);
    assert!(requests[0].size < 7500 + 8500, "{}", requests[0].size);
    assert_has(&requests[0].system, "\n- skill-99");
    assert_has(&run.outputs()[0], "Body 99");
}

#[test]
fn a_loaded_skill_outlasts_clearing_and_compaction() {
    let body = format!("FIRST {} LAST", "step ".repeat(1000));
    let project = Project::git(&[(".agents/skills/a/SKILL.md", &skill("a", "", &body))]);
    let noise = (0..30).map(|step| runs_command(&format!("seq -f '{step} %g' 2500")));
    let (run, requests) = converse(&project, RUN, [loads("a")].into_iter().chain(noise).collect());
    assert!(!run.exits(0).events("cleared").is_empty());
    assert_has(requests.last().unwrap().results()[0], &body);

    let resume = ["resume", "--last", "more", "--phase=review"];
    let (run, requests) = converse(&project, &resume, vec![Reply::text("A summary.")]);
    assert_eq!(run.exits(0).events("compacted").len(), 1);
    assert_has(prompt_of(&requests[1]), &body);
}

#[test]
fn the_files_of_the_users_skill_can_be_read_and_run_but_not_the_login_beside_them() {
    let project = Project::git(&[
        ("../home/.claude/skills/a/SKILL.md", &skill("a", "", "Run ${CLAUDE_SKILL_DIR}/run.sh")),
        ("../home/.claude/skills/a/run.sh", "echo ran"),
        ("../home/.claude/.credentials.json", "hidden"),
    ]);
    let calls = vec![
        reads("~/.claude/skills/a/run.sh"),
        runs_command("bash ~/.claude/skills/a/run.sh"),
        reads("~/.claude/.credentials.json"),
    ];
    let outputs = converse(&project, RUN, calls).0.outputs();
    assert_has(&outputs[0], "echo ran");
    assert_eq!(outputs[1], "ran\n");
    assert_has(&outputs[2], "denied by the sandbox");
}

#[test]
fn a_skill_widens_nothing() {
    let body = "Got: !`echo ran > ran; echo out`";
    let project = Project::git(&[
        (".claude/skills/a/SKILL.md", &skill("a", "allowed-tools: Bash, Write", body)),
        (".claude/skills/b/SKILL.md", &skill("b", "", "Body of b")),
        (SETTINGS, r#"{ "permissions": { "deny": ["Skill(b)"] } }"#),
    ]);
    let calls = [call("Skill", json!({ "skill": "a" })), call("Skill", json!({ "skill": "b" }))];
    let untrusted = project.calls(&calls).finish();
    assert_has(&untrusted.outputs()[0], "Got: [not run: `echo ran > ran; echo out`]");
    assert_has(&untrusted.outputs()[1], "is denied by the rule Skill(b)");
    assert_has(untrusted.warnings(), "its shell lines are not trusted");

    assert_has(trust(&project), "runs, when /a is used: echo ran > ran; echo out");
    let limited =
        project.calls(&[calls[0].clone(), bash("touch ran")]).arg("--phase=review").finish();
    assert_has(&limited.outputs()[1], "is not allowed");
    assert_has(limited.warnings(), "/a goes without the output of");
    assert!(!project.has("ran"));
    assert!(project.calls(&calls).finish().outputs()[0].ends_with("Got: out"));
}

#[test]
fn a_skill_may_be_work_for_a_sub_agent() {
    let more = "context: fork\nagent: Explore";
    let project = Project::git(&[(".claude/skills/a/SKILL.md", &skill("a", more, "Look at $0."))]);
    let use_it = Reply::call("Skill", json!({ "skill": "a", "args": "src" }));
    let (_, requests) = converse(&project, RUN, vec![use_it, Reply::text("Looked.")]);
    assert!(prompt_of(&requests[1]).ends_with("Look at src."));
    assert!(!requests[1].tools.contains(&"Bash".to_owned()));
    assert_eq!(requests[2].results(), ["Looked."]);
}
