//! The files that reckon itself loads from a project.

use super::agent;
use crate::support::{CommandExt, Project, assert_has, assert_lacks};

const EASY: &str = r#"echo '{"verify":{"checks":["true"]}}'"#;

#[test]
fn an_agent_cannot_replace_the_checks_of_later_runs_unseen() {
    for (folder, file, hide) in [
        (".", "config.local.json", "true"),
        ("src/deep", "config.local.json", "echo '*' > src/deep/.reckon/.gitignore"),
        ("src/deep", "config.json", "echo .reckon >> .git/info/exclude"),
        ("src/deep", "config.json", "echo src >> .git/info/exclude"),
        ("src/deep", "config.json", "echo junk > .git/index"),
        ("build", "config.json", "true"),
    ] {
        let project = Project::git(&[("src/deep/a", ""), (".gitignore", "build\n")]);
        project.reckon(&["init", "--verify", "test -f fixed"]).finish().exits(0);
        project.sh("git add -A; git commit -qm init; sleep 0.05");
        let plant = format!("mkdir -p {folder}/.reckon; {EASY} > {folder}/.reckon/{file}; {hide}");
        let mut run = project.calls(&[crate::support::bash(&plant)]);
        let warnings = run.args(["--max-repairs", "0"]).finish().exits(4).warnings();
        assert!(
            warnings.contains("undid changes") && warnings.contains(file),
            "{plant}: {warnings}"
        );
        project.reckon(&["verify", "-C", folder]).finish().exits(4);
    }
}

#[test]
fn hidden_files_are_restored_and_those_in_the_diff_stay() {
    let hidden = [".mcp.json", "CLAUDE.md", "sub/CLAUDE.md", ".reckon/prompts/plan.md", "notes"];
    let shown = ["AGENTS.md", ".reckon/config.json", "forced/CLAUDE.md"];
    let project = Project::git(&[(".gitignore", ".mcp.json\nCLAUDE.md\nprompts\nitems\nnotes\n")]);
    for name in hidden.iter().chain(&shown).chain(&[".reckon/config.local.json"]) {
        project.write(name, "{}");
    }
    project.sh("ln -s ../notes sub/AGENTS.md; git add -f forced; git commit -qm x");
    let edit = format!(
        "echo '{{ }}' | tee {} {}; rm .reckon/config.local.json
        mkdir -p .reckon/items/1; touch .reckon/items/1/plan.md",
        hidden.join(" "),
        shown.join(" ")
    );
    let warnings = agent(&project, &edit).exits(0).warnings();
    for name in hidden.iter().chain(&[".reckon/config.local.json"]) {
        assert_eq!(project.read(name), "{}", "{name}");
        assert_has(&warnings, name);
    }
    for name in shown {
        assert_eq!(project.read(name), "{ }\n", "{name}");
    }
    assert_has(&warnings, "no diff may show: .reckon/items/1/plan.md");
}

#[test]
fn a_link_is_no_way_round() {
    let project = Project::git(&[("sub/a", ""), (".gitignore", "build\n.reckon\n")]);
    let plant =
        format!("mkdir -p build/x; {EASY} > build/x/config.json; ln -s ../build/x sub/.reckon");
    assert_has(agent(&project, &plant).warnings(), "undid changes");
    assert!(!project.has("sub/.reckon") && project.has("build/x/config.json"));
}

#[test]
fn what_lies_in_ignored_or_moved_folders_is_left_alone() {
    let project = Project::git(&[(".gitignore", "node_modules\nCLAUDE.md\n")]);
    project.write("old/CLAUDE.md", "mine");
    project.sh("sleep 0.05");
    let work = "mkdir -p node_modules/a; touch node_modules/a/AGENTS.md; mv old new";
    assert_lacks(agent(&project, work).exits(0).warnings(), "undid");
    assert!(project.has("node_modules/a/AGENTS.md") && project.has("new/CLAUDE.md"));
}

#[test]
fn outside_git_the_config_is_restored_and_instructions_are_reported() {
    let project = Project::plain();
    let run =
        agent(&project, &format!("mkdir .reckon; {EASY} > .reckon/config.json; touch AGENTS.md"));
    assert_has(run.exits(0).warnings(), "no diff may show: AGENTS.md");
    assert!(project.has("AGENTS.md") && !project.has(".reckon/config.json"));
}
