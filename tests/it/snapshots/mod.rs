//! Text that people and models read, kept in the `.snap` files here so that a change shows in a diff.
//!
//! To accept a change, run `INSTA_UPDATE=always cargo test --all-features --test it snapshots`.

use crate::support::help::help_pages;
use crate::support::model_server::{ModelServer, Reply, Request, Wire};
use crate::support::{CommandExt, Project};

fn assert_snapshot(name: &str, text: &str) {
    let mut settings = insta::Settings::new();
    settings.set_snapshot_path(".");
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, text));
}

fn first_request(project: &Project, flags: &[&str]) -> Request {
    let model = ModelServer::scripted(Wire::Messages, vec![Reply::text("Done.")]);
    project.run_on(Wire::Messages, &model).args(flags).finish().exits(0);
    model.requests().remove(0)
}

/// With placeholders for what differs between machines.
fn system_prompt(project: &Project, flags: &[&str]) -> String {
    let prompt = first_request(project, flags).system;
    let prompt = prompt.replace(project.root.to_str().unwrap(), "[ROOT]");
    prompt.replace(&format!("({})", std::env::consts::OS), "([OS])")
}

#[test]
fn the_system_prompt_of_a_plain_run() {
    assert_snapshot("system_prompt", &system_prompt(&Project::plain(), &[]));
}

#[test]
fn the_system_prompt_with_instructions_and_conditions() {
    let project = Project::git(&[("AGENTS.md", "Indent with tabs.\n")]);
    let flags = ["--verify=true", "--protect=*.md", "--append-system-prompt=Answer in French."];
    assert_snapshot("system_prompt_with_conditions", &system_prompt(&project, &flags));
}

#[test]
fn the_tool_schemas_that_the_model_gets() {
    let request = first_request(&Project::plain(), &[]);
    let tools = &request.body["tools"];
    assert_snapshot("tool_schemas", &format!("{tools:#}"));
}

#[test]
fn the_help_of_every_command() {
    let mut text = String::new();
    for page in help_pages() {
        text += &format!("$ {} --help\n", page.command);
        for line in page.text.lines() {
            // Editors strip spaces at the end of a line.
            text += line.trim_end();
            text += "\n";
        }
        text += "\n";
    }
    assert_snapshot("help", &text);
}
