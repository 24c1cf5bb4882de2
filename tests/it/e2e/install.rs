//! A binary that was installed as users install it needs nothing from the checkout.

use super::provided;
use crate::support::{CommandExt, Project};

fn runs_the_demo(variable: &str) {
    let project = Project::plain();
    let demo = project.command(provided(variable)).args(["demo", "--json"]).finish();
    let outcome = demo.exits(0).outcome();
    assert_eq!(demo.started()["provider"], "script");
    assert_eq!(outcome["verified"], true, "{outcome}");
    assert_eq!(outcome["files_changed"], serde_json::json!(["slug.sh"]));
}

#[test]
#[ignore = "needs a binary from `cargo install --git`: scripts/e2e install"]
fn a_binary_from_git_runs_the_demo() {
    runs_the_demo("E2E_RECKON_FROM_GIT");
}

#[test]
#[ignore = "needs a binary from the `cargo package` archive: scripts/e2e install"]
fn a_binary_from_the_package_archive_runs_the_demo() {
    runs_the_demo("E2E_RECKON_FROM_ARCHIVE");
}
