//! Items, from the backlog to a branch.

mod agents;
mod backlog;
mod evidence;
mod kept_work;
mod stops;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::forge::{Forge, TOKEN};
use crate::support::model_server::{ModelServer, Reply, Wire};
use crate::support::tasks::{error_of, text};
use crate::support::{CommandExt, Project, assert_has, assert_lacks};

pub const FOLDER: &str = ".reckon/items/001-add-two-files";
pub const BRANCH: &str = "reckon/001-add-two-files";

pub fn project() -> Project {
    let project = Project::cloned(&[
        ("notes", "1\n"),
        ("Makefile", "test:\n\t! grep -rq broken --include=a --include=b .\n"),
    ]);
    project.reckon(&["item", "add", "add two files"]).finish().exits(0);
    project
}

pub fn write(name: &str, content: &str) -> Reply {
    Reply::call("Write", json!({ "file_path": name, "content": content }))
}

pub fn done() -> Reply {
    Reply::text("Done.")
}

pub fn research() -> Vec<Reply> {
    vec![write(&format!("{FOLDER}/research.md"), "There are no such files yet.")]
}

pub fn stories() -> Value {
    let story = |id, file| json!({ "id": id, "title": format!("add {file}"), "acceptanceCriteria": [format!("{file} exists")] });
    json!({ "stories": [story("S1", "a"), story("S2", "b")] })
}

pub fn plan() -> Vec<Reply> {
    vec![
        write(&format!("{FOLDER}/plan.md"), "One file at a time.")
            .and_call("mcp__reckon__save_prd", stories()),
    ]
}

pub fn shell(command: &str) -> Vec<Reply> {
    vec![Reply::call("Bash", json!({ "command": command })), done()]
}

pub fn review(reasons: &[&str]) -> Vec<Reply> {
    vec![Reply::call(
        "mcp__reckon__submit_review",
        json!({ "approved": reasons.is_empty(), "reasons": reasons }),
    )]
}

pub fn whole() -> Vec<Vec<Reply>> {
    vec![research(), plan(), shell("echo 1 > a"), shell("echo 2 > b"), review(&[])]
}

/// Each reply costs 100 tokens.
pub fn model(runs: Vec<Vec<Reply>>) -> ModelServer {
    ModelServer::scripted(
        Wire::Messages,
        runs.concat().into_iter().map(|reply| reply.usage(90, 0, 10)).collect(),
    )
}

pub fn run(project: &Project, model: &ModelServer) -> Command {
    let mut command = project.reckon(&["item", "run", "001", "--json"]);
    command.on(Wire::Messages, model);
    command
}

pub fn shown(project: &Project) -> Value {
    project.reckon(&["item", "show", "1", "--json"]).finish().exits(0).json()
}

pub fn subjects(project: &Project) -> String {
    project
        .sh(&format!("git log --reverse --format=%s main..{BRANCH} | paste -sd,"))
        .trim()
        .to_owned()
}

#[test]
fn an_item_goes_through_every_phase_and_leaves_the_users_work_alone() {
    let (project, forge) = (project(), Forge::start(vec![]));
    project.sh("echo staged >> notes; git add notes; echo more >> notes; echo mine > a");
    let state = || {
        project.sh("git status --porcelain; git diff HEAD; git diff; git stash list; git branch --show-current; cat a")
    };
    let before = state();
    let note = json!({ "story_id": "S1", "status": "done", "notes": "a has one line" });
    let first =
        vec![write("a", "broken").and_call("mcp__reckon__update_story_status", note), done()];
    let model = model(vec![
        research(),
        plan(),
        first,
        shell("echo 1 > a"),
        shell("echo 2 > b"),
        review(&["b must say two"]),
        shell("echo two > b"),
        review(&[]),
        vec![Reply::text("Adds a and b.")],
    ]);
    let run =
        run(&project, &model).arg("--pr").args(forge.flags()).env("GITHUB_TOKEN", TOKEN).finish();
    let item = run.delivers(0, "completed");

    assert_eq!(model.refusals(), [""; 0]);
    assert_eq!(state(), before);
    assert_eq!(subjects(&project), "Add a,Add b,Address the review");
    assert_eq!(project.origin(&format!("show {BRANCH}:a {BRANCH}:b {BRANCH}:notes")), "1\ntwo\n1");
    assert_eq!(
        json!([item["verified"], item["files_changed"], item["iterations"], item["next_phase"]]),
        json!([true, ["a", "b"], 13, null])
    );
    let tools: Vec<_> = run
        .told("run_started")
        .iter()
        .map(|run| format!("{} {}", text(&run["phase"]), run["tools"]).replace('"', ""))
        .collect();
    let implement =
        "implement [Read,Write,Edit,Glob,Grep,Bash,mcp__reckon__update_story_status,Agent,Code]";
    let review = "review [Read,Glob,Grep,mcp__reckon__submit_review]";
    assert_eq!(
        tools,
        [
            "research [Read,Write,Glob,Grep,Bash]",
            "plan [Read,Write,Edit,Glob,Grep,mcp__reckon__save_prd]",
            implement,
            implement,
            review,
            implement,
            review,
            "pr [Read,Glob,Grep,Bash]"
        ]
    );

    let requests = model.requests();
    for (request, part) in [
        (1, "no such files yet"),
        (2, "no such files yet"),
        (2, "One file at a time."),
        (6, "a has one line"),
        (8, "+2"),
        (8, "<checks>\n`make test` passed.\nThe evidence is `passing`."),
        (9, "b must say two"),
    ] {
        assert_eq!(requests[request].items.len(), 1, "each run starts afresh");
        assert_has(requests[request].last_user_text(), part);
    }
    assert_has(text(&forge.pulls()[0]["body"]), "Adds a and b.");
    let shown = shown(&project);
    assert_eq!(
        json!([
            shown["phase"],
            shown["pr_url"],
            shown["stories"][2]["status"],
            shown["usage"]["output_tokens"]
        ]),
        json!(["done", item["pr_url"], "done", 130])
    );
    assert_eq!(project.sh("ls ../home/.local/state/reckon/items/*"), "checkpoint.json\n");
    let step = text(&run.told("run_started")[0]["run_id"]).to_owned();
    assert_has(project.reckon(&["resume", &step]).finish().refusal(), "part of item 001");
    let last = text(&run.told("run_started").pop().unwrap()["run_id"]).to_owned();
    assert_has(project.reckon(&["runs", "diff", &last]).finish().refusal(), "part of item 001");
    assert_has(&project.reckon(&["runs", "list", "--all"]).finish().stdout, "item 001: research");
}

#[test]
fn research_runs_commands_only_where_they_cannot_change_the_project() {
    let restricted = json!({ "phases": { "research": { "tools": ["Read"] } } });
    for (flags, config, has_bash) in [
        (&[][..], json!({}), true),
        (&["--sandbox=off"], json!({}), false),
        (&["--allowed-tools=Read,Edit"], json!({}), false),
        (&[], restricted, false),
    ] {
        let project = project();
        project.user_config(config);
        let command = Reply::call("Bash", json!({ "command": "git log -1; echo 2 > notes" }));
        let model = model(vec![vec![command], research()]);
        run(&project, &model).args(flags).arg("--until=research").finish().delivers(0, "completed");
        assert_eq!(model.requests()[1].results()[0].contains("Author:"), has_bash, "{flags:?}");
        assert_eq!(project.read("notes"), "1\n");
    }
}

#[test]
fn a_result_from_before_a_phase_began_does_not_end_it() {
    let project = project();
    project.write(&format!("{FOLDER}/research.md"), "An old one.");
    let look = Reply::call("Glob", json!({ "pattern": "*" }));
    let model = model(vec![vec![look], research(), vec![done()]]);
    run(&project, &model).arg("--until=research").finish().delivers(0, "completed");
    assert_eq!(project.read(&format!("{FOLDER}/research.md")), "An old one.");
    assert_eq!(model.request_count(), 3);
}

#[test]
fn until_plan_stops_for_a_person_whose_edits_count() {
    let project = project();
    let model = model(vec![research(), plan(), shell("echo 1 > a"), review(&[])]);
    assert_eq!(
        run(&project, &model).args(["--until", "plan"]).finish().delivers(0, "completed")["next_phase"],
        "implement"
    );
    assert_eq!(project.sh("git branch --list 'reckon/*'"), "");
    project.write(
        &format!("{FOLDER}/prd.json"),
        r#"{ "stories": [{ "id": "S1", "title": "", "acceptanceCriteria": [] }] }"#,
    );
    assert_has(
        error_of(&run(&project, &model).finish().delivers(1, "failed"), "config"),
        "prd.json: story S1 needs a title",
    );

    project.write(&format!("{FOLDER}/prd.json"), "{ // mine\n\"stories\": [{ \"id\": \"only\", \"title\": \"just a\", \"acceptance_criteria\": [\"by hand\"], }] }");
    project.write(
        ".reckon/prompts/implement.md",
        "House rules for {{id}}, {{ title }} and {{other}}.",
    );
    project
        .reckon(&["--agent", "rlm", "run", "001", "--json"])
        .on(Wire::Messages, &model)
        .finish()
        .delivers(0, "completed");
    let prompt = model.requests()[2].last_user_text().to_owned();
    assert!(prompt.starts_with("House rules for 001, Add two files and {{other}}."), "{prompt}");
    assert_has(prompt, "- by hand");
    assert_eq!(subjects(&project), "Just a");
    run(&project, &model).finish().delivers(0, "completed");
    assert_eq!(model.request_count(), 5);
}

#[test]
fn a_phase_ends_only_with_a_valid_result_and_writes_only_in_its_folder() {
    let project = project();
    let save = |stories| ("mcp__reckon__save_prd", json!({ "stories": stories }));
    let story = json!({ "id": "S1", "title": "t", "acceptanceCriteria": ["c"] });
    let bad = [
        save(json!([])),
        save(json!([story, story])),
        save(json!([{ "id": "S1", "title": "t" }])),
        save(json!([{ "id": "../x", "title": "t", "acceptanceCriteria": ["c"] }])),
    ];
    let bad = bad
        .into_iter()
        .fold(Reply::empty(), |reply, (tool, arguments)| reply.and_call(tool, arguments));
    let escapes = write("new", "x").and_call(
        "Write",
        json!({ "file_path": format!("{FOLDER}/../../config.json"), "content": "{}" }),
    );
    let model = model(vec![vec![escapes, done()], research(), vec![bad, done(), done(), done()]]);
    let run = run(&project, &model).finish();
    assert_has(
        error_of(&run.delivers(1, "failed"), "artifact"),
        "plan.md does not exist, and mcp__reckon__save_prd has not been called",
    );
    assert_has(model.requests()[2].last_user_text(), "research.md does not exist");
    let outputs = run.told_of("tool_finished", "output");
    for (index, part) in [
        (0, "writes only in"),
        (1, "writes only in"),
        (3, "1 to 200"),
        (4, "two stories"),
        (5, "acceptanceCriteria` is missing"),
        (6, "story id"),
    ] {
        assert_has(text(&outputs[index]), part);
    }
    assert_eq!(
        project.sh(&format!("ls . .reckon {FOLDER} | grep -c 'new\\|config\\|prd' || true")),
        "0\n"
    );
    assert_eq!(shown(&project)["phase"], "plan");
}

#[test]
fn a_story_is_done_only_when_the_checks_pass() {
    let project = project();
    let claim = Reply::call(
        "mcp__reckon__update_story_status",
        json!({ "story_id": "S1", "status": "done" }),
    );
    let model = model(vec![
        research(),
        plan(),
        vec![write("a", "broken"), claim, done()],
        shell("echo 1 > a"),
        shell("rm Makefile; echo broken > b"),
    ]);
    run(&project, &model).arg("--max-repairs=0").finish().delivers(4, "verification_failed");
    assert_eq!(
        (subjects(&project), shown(&project)["stories"][0]["status"].clone()),
        (String::new(), json!("in_progress"))
    );

    // The same run goes on, and no story gets rid of a check.
    let again = run(&project, &model).args(["--max-repairs=1", "--max-total-tokens=900"]).finish();
    assert_eq!(again.delivers(3, "budget_exhausted")["checks"][0]["passed"], false);
    assert_eq!(again.told_of("run_started", "resumed"), json!([true, false]));
    assert_eq!(subjects(&project), "Add a");
}

#[test]
fn rejections_are_bounded_and_a_later_start_goes_on_with_the_last() {
    let project = project();
    let mut runs = whole();
    runs.splice(
        4..,
        [review(&["one"]), shell("echo 3 > b"), review(&["two"]), shell("echo 4 > b"), review(&[])],
    );
    let model = model(runs);
    let item =
        run(&project, &model).arg("--max-reviews=2").finish().delivers(4, "verification_failed");
    assert_has(error_of(&item, "review"), "after 2 reviews (--max-reviews): two");
    run(&project, &model).finish().delivers(0, "completed");
    assert_eq!(shown(&project)["reviews"].as_array().unwrap().len(), 3);
}

#[test]
fn a_blocked_story_fails_the_item_and_is_begun_afresh() {
    let project = project();
    let block = Reply::call(
        "mcp__reckon__update_story_status",
        json!({ "story_id": "S1", "status": "blocked", "notes": "no database" }),
    );
    let mut runs = whole();
    runs.insert(2, vec![write("half", "done"), block, done()]);
    let model = model(runs);
    assert_has(
        error_of(&run(&project, &model).finish().delivers(1, "failed"), "gave_up"),
        "no database",
    );
    assert_eq!(
        run(&project, &model).finish().delivers(0, "completed")["files_changed"],
        json!(["a", "b"])
    );
}

#[test]
fn the_users_hook_is_a_check_and_their_commits_are_checked_too() {
    let project = project();
    project.write(".git/hooks/pre-commit", "#!/bin/bash\n! git diff --cached | grep TODO\n");
    project.sh("chmod +x .git/hooks/pre-commit");
    let model = model(vec![
        research(),
        plan(),
        shell("echo TODO > a"),
        shell("echo 1 > a"),
        shell("echo 2 > b"),
        shell("echo 3 > b"),
        review(&[]),
    ]);
    run(&project, &model).args(["--until", "implement"]).finish().delivers(0, "completed");
    assert_has(model.requests()[4].last_user_text(), "+TODO");

    project.sh(&format!("git checkout -q {BRANCH}; echo broken > b; git commit -qam mine"));
    assert_has(
        error_of(&run(&project, &model).finish().delivers(1, "failed"), "git"),
        "is checked out",
    );
    project.sh("git checkout -q main");
    assert_eq!(run(&project, &model).finish().delivers(0, "completed")["verified"], true);
    assert_eq!(subjects(&project), "Add a,Add b,mine,Make the checks pass");
}

#[test]
fn a_phased_job_pushes_a_commit_for_each_story_and_none_of_the_items_files() {
    let (project, forge) =
        (Project::cloned(&[("Makefile", "test:\n\ttest -e a\n")]), Forge::start(vec![]));
    let model = model([whole(), vec![vec![Reply::text("Adds a and b.")]]].concat());
    let run = project
        .reckon(&["job", "run", "add two files", "--phased", "--json"])
        .args(forge.flags())
        .env("GITHUB_TOKEN", TOKEN)
        .on(Wire::Messages, &model)
        .finish();
    let job = run.delivers(0, "completed");
    assert_eq!(run.told_of("job_progress", "progress"), json!([0, 20, 40, 60, 80, 100]));
    assert_eq!(
        json!([job["verified"], job["files_changed"], job["iterations"]]),
        json!([true, ["a", "b"], 8])
    );
    assert_eq!(
        project.origin(&format!("log --format=%s main..{}", text(&job["branch"]))),
        "Add b\nAdd a"
    );
    assert_has(text(&forge.pulls()[0]["body"]), "Adds a and b.");
    assert_has(project.sh("cat ../home/.local/state/reckon/jobs/*/item/plan.md"), "One file");
    assert_lacks(project.sh("ls -a"), ".reckon");

    let model = self::model(vec![research(), plan(), shell("echo 1 > a"), shell("mv a b")]);
    let failed = project
        .reckon(&["job", "run", "add two files", "--phased", "--json", "--max-repairs=0"])
        .on(Wire::Messages, &model)
        .finish()
        .delivers(4, "verification_failed");
    assert_eq!(
        json!([failed["files_changed"], failed["failing_on_base"], failed["commit"]]),
        json!([["b"], ["test"], null])
    );
}
