//! A job that is stopped as it publishes says what the remote and the forge have.

use rustix::process::Signal;
use serde_json::json;

use super::{BROKEN, CHECK, FIX};
use crate::support::forge::{Forge, Mishap};
use crate::support::tasks::error_of;
use crate::support::{CommandExt, Project, assert_has, wait_until};

/// Makes the origin's `hook` write `outside/here`, and wait for as long as that is there.
pub fn hold_push_in(project: &Project, hook: &str) {
    let here = project.path("../outside/here");
    project
        .origin_hook(hook, &format!("touch {here:?}; while [ -e {here:?} ]; do sleep .05; done"));
}

#[test]
fn a_push_that_has_taken_effect_is_reported() {
    let project = Project::cloned(BROKEN);
    hold_push_in(&project, "post-receive");
    let running = project.job(&[FIX]).args(CHECK).arg("--name=x").start();
    wait_until("the remote has the branch", || project.has("../outside/here"));
    running.signal(Signal::TERM);
    let job = running.finish().delivers(143, "cancelled");
    assert_eq!(
        json!([job["pushed"], job["commit"], job["publication_unknown"]]),
        json!([true, project.origin("rev-parse reckon/x"), false])
    );
}

#[test]
fn a_push_that_may_yet_take_effect_is_not_denied() {
    let project = Project::cloned(BROKEN);
    hold_push_in(&project, "pre-receive");
    let running = project.job(&[FIX]).args(CHECK).start();
    wait_until("the remote has the commit", || project.has("../outside/here"));
    running.signal(Signal::TERM);
    let job = running.finish().delivers(143, "cancelled");
    assert_eq!(json!([job["pushed"], job["publication_unknown"]]), json!([false, true]));
    assert_has(error_of(&job, "cancelled"), "not known whether the push took effect");
}

#[test]
fn a_pull_request_whose_answer_never_came_is_found() {
    let project = Project::cloned(BROKEN);
    let (_release, held) = std::sync::mpsc::channel();
    let forge = Forge::start(vec![Mishap::Held(held)]);
    let running = project.job(&[FIX]).args(CHECK).args(forge.flags()).start();
    wait_until("the pull request is open", || !forge.pulls().is_empty());
    running.signal(Signal::INT);
    let job = running.finish().delivers(130, "cancelled");
    assert_eq!(
        json!([job["pushed"], job["pr_url"], job["publication_unknown"]]),
        json!([true, "https://forge.test/team/app/pull/1", false])
    );
}
