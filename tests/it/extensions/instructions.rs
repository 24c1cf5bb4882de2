//! AGENTS.md, CLAUDE.md, their imports, and rules.

use serde_json::json;

use super::{SETTINGS, converse, first_request, found, reads, trust};
use crate::support::model_server::{Item, Reply, Request};
use crate::support::{Project, assert_has, assert_lacks};

const RUN: &[&str] = &["run", "the task"];

/// The words in capitals that begin with `WORD`, in order.
fn words(text: &str) -> String {
    let pattern = regex::Regex::new("WORD([A-Z]+)").unwrap();
    pattern.captures_iter(text).map(|it| it[1].to_owned()).collect::<Vec<_>>().join(" ")
}

fn told(request: &Request) -> String {
    let texts = request.items.iter().filter_map(|item| match item {
        Item::User(text) => Some(text.as_str()),
        _ => None,
    });
    words(&texts.collect::<Vec<_>>().join("\n"))
}

fn full_project() -> Project {
    Project::git(&[
        ("../home/.claude/CLAUDE.md", "WORDUSER @~/more.md"),
        ("../home/more.md", "WORDMORE"),
        ("../home/.claude/rules/own.md", "WORDOWNRULE"),
        ("../home/.codex/AGENTS.md", "WORDSHADOWED"),
        ("AGENTS.md", "WORDAGENTS, see @docs/a.md. Not `@docs/no.md`, nor @types/node."),
        ("CLAUDE.md", "@AGENTS.md\nWORDCLAUDE"),
        ("docs/a.md", "\u{feff}WORDIMPORT\r\n@b.md\r\n"),
        ("docs/b.md", "WORDNESTED @../AGENTS.md"),
        ("docs/no.md", "WORDNO"),
        (".claude/CLAUDE.md", "WORDDOT"),
        ("CLAUDE.local.md", "WORDLOCAL"),
        (".claude/rules/deep/always.md", "---\nauthor: a\n---\nWORDALWAYS"),
        (".claude/rules/api.md", "---\npaths:\n  - **/*.{ts,tsx}\n  - db/**\n---\nWORDAPI"),
        ("sub/AGENTS.md", "WORDSUB"),
        ("sub/deep/CLAUDE.md", "WORDDEEP"),
        ("sub/deep/a.txt", "a"),
        ("sub/b.ts", "b"),
        ("node_modules/m/AGENTS.md", "WORDFOREIGN"),
        ("node_modules/m/c.txt", "c"),
    ])
}

#[test]
fn the_system_prompt_has_each_file_once() {
    let project = full_project();
    let (run, requests) = converse(&project, RUN, Vec::new());
    assert_eq!(
        words(&requests[0].system),
        "USER MORE OWNRULE AGENTS IMPORT NESTED CLAUDE DOT LOCAL ALWAYS"
    );
    assert_eq!(run.exits(0).warnings(), "");
    assert!(found(&project, "instructions").contains(&("home/.codex/AGENTS.md".into(), false)));

    project.write("../home/.config/reckon/AGENTS.md", "WORDRECKON");
    let without_project = first_request(&project, &["run", "x", "--no-project-config"]);
    assert_eq!(words(&without_project.system), "RECKON OWNRULE AGENTS");
}

#[test]
fn a_folders_file_and_a_rule_with_paths_come_once_when_a_file_there_is_touched() {
    let project = full_project();
    let write = Reply::call("Write", json!({ "file_path": "db/new.sql", "content": "" }));
    let calls =
        vec![reads("node_modules/m/c.txt"), reads("sub/deep/a.txt"), reads("sub/b.ts"), write];
    let (run, requests) = converse(&project, RUN, calls);
    let all: Vec<_> = requests.iter().map(told).collect();
    assert_eq!(all, ["", "", "SUB DEEP", "SUB DEEP API", "SUB DEEP API"]);
    assert_lacks(run.outputs().concat(), "WORD");

    let (_, requests) = converse(&project, &["resume", "--last", "more"], vec![reads("sub/b.ts")]);
    assert_eq!(told(&requests[1]), "SUB DEEP API");
    // Other tools cause a compaction.
    let resume = ["resume", "--last", "more", "--phase=review"];
    let (_, requests) = converse(&project, &resume, vec![Reply::text("A summary.")]);
    assert_eq!(requests[1].items.len(), 1);
    assert_has(told(&requests[1]), "SUB DEEP API");
}

#[test]
fn an_import_that_leaves_the_repository_needs_trust() {
    let project = Project::git(&[
        ("CLAUDE.md", "@../outside/a.md @link.md @.git/config @.env @missing.md"),
        ("../outside/a.md", "WORDOUTSIDE"),
        ("../outside/b.md", "WORDLINKED"),
        (".env", "WORDDENIED"),
        (SETTINGS, r#"{ "permissions": { "deny": ["Read(./.env)"] } }"#),
    ]);
    project.sh("ln -s ../outside/b.md link.md");
    let (run, requests) = converse(&project, RUN, Vec::new());
    assert_eq!(words(&requests[0].system), "");
    assert_lacks(&requests[0].system, "[core]");
    assert_eq!(run.warnings().matches("leaves the repository").count(), 3);
    assert_has(run.warnings(), "`@missing.md` in ");

    assert_has(trust(&project), "outside/a.md, from outside the repository");
    assert_eq!(words(&first_request(&project, RUN).system), "OUTSIDE LINKED");
}

#[test]
fn imports_end_after_four_hops() {
    let project = Project::git(&[("AGENTS.md", "@A.md")]);
    for (name, next) in ["A", "B", "C", "D", "E"].into_iter().zip(["B", "C", "D", "E", "A"]) {
        project.write(&format!("{name}.md"), format!("WORD{name} @{next}.md"));
    }
    let (run, requests) = converse(&project, RUN, Vec::new());
    assert_eq!(words(&requests[0].system), "A B C D");
    assert_has(run.warnings(), "imports are followed 4 deep");
}
