//! The MCP project's client conformance suite, with reckon's own commands as the client.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::provided;
use crate::support::{CommandExt, Project, assert_has, fixture};

/// With what the client says. conformance-expected-failures.yml explains these.
const EXPECTED_FAILURES: [(&str, &str); 1] = [(WRONG_ISSUER, "issuer mismatch")];
const WRONG_ISSUER: &str = "auth/2025-03-26-oauth-metadata-backcompat";

/// The scenarios that a client passes by giving up, with what ours says.
const EXPECTED_REFUSALS: [(&str, &str); 2] = [
    ("auth/resource-mismatch", "resource mismatch"),
    ("auth/scope-retry-limit", "needs the scope mcp:admin"),
];

/// Each scenario's folder, which is named as in `auth/basic-cimd-2026-01-31T12-00-00-000Z`.
fn scenarios(results: &Path) -> BTreeMap<String, PathBuf> {
    let paths = ignore::WalkBuilder::new(results).standard_filters(false).build();
    let checks = paths.map(Result::unwrap).filter(|entry| entry.file_name() == "checks.json");
    let named = checks.map(|entry| {
        let folder = entry.path().parent().unwrap();
        let name = folder.strip_prefix(results).unwrap().to_str().unwrap();
        (name[..name.len() - "-2026-01-31T12-00-00-000Z".len()].to_owned(), folder.to_owned())
    });
    named.collect()
}

/// The suite that the variable `program` names, with our client.
fn suite(project: &Project, program: &str) -> Command {
    // The suite gives the command to a shell unquoted, and the checkout's path may hold spaces.
    std::os::unix::fs::symlink(fixture("conformance_client.sh"), project.path("client")).unwrap();
    let mut suite = project.command(provided("E2E_RECENT_NODE"));
    suite.arg("--require").arg(fixture("loopback_only.cjs")).arg(provided(program));
    suite.args([
        "client",
        "--timeout",
        "90000",
        "--command",
        "./client",
        "--output-dir",
        "results",
    ]);
    suite.env("RECKON", env!("CARGO_BIN_EXE_reckon"));
    suite
}

fn has_passed(folder: &Path) -> bool {
    let checks: Vec<Value> = serde_json::from_str(&read(folder, "checks.json")).unwrap();
    let has = |status: &str| checks.iter().any(|check| check["status"] == status);
    has("SUCCESS") && !has("FAILURE") && !has("WARNING")
}

fn read(folder: &Path, file: &str) -> String {
    std::fs::read_to_string(folder.join(file)).unwrap()
}

#[test]
#[ignore = "needs the MCP conformance suite: scripts/e2e conformance"]
fn the_client_passes_all_but_the_expected_failures() {
    let project = Project::plain();
    let mut suite = suite(&project, "E2E_MCP_CONFORMANCE");
    suite.args(["--suite", "all", "--expected-failures"]);

    let suite = suite.arg(fixture("conformance-expected-failures.yml")).finish();

    // The suite's verdict looks only at what its servers saw, and not at how the client ended.
    let scenarios = scenarios(&project.path("results"));
    assert_eq!(scenarios.len(), 26, "{scenarios:#?}\n{}\n{}", suite.stdout, suite.stderr);
    let complaints = BTreeMap::from_iter(EXPECTED_FAILURES.into_iter().chain(EXPECTED_REFUSALS));
    for (name, folder) in &scenarios {
        let (stdout, stderr) = (read(folder, "stdout.txt"), read(folder, "stderr.txt"));
        let complaint = complaints.get(name.as_str());
        let ending = if complaint.is_some() { "exit 1" } else { "exit 0" };
        assert_eq!(stdout.lines().last(), Some(ending), "{name}:\n{stderr}");
        if let Some(complaint) = complaint {
            assert_has(&stderr, complaint);
        }

        let should_pass = EXPECTED_FAILURES.iter().all(|(failing, _)| failing != name);
        assert_eq!(has_passed(folder), should_pass, "{name}: {}", read(folder, "checks.json"));
    }
    suite.exits(0);
}

#[test]
#[ignore = "needs the MCP conformance suite: scripts/e2e conformance"]
fn the_client_passes_the_scenario_with_the_wrong_issuer_once_that_is_corrected() {
    let project = Project::plain();

    let suite =
        suite(&project, "E2E_MCP_CONFORMANCE_NEXT").args(["--scenario", WRONG_ISSUER]).finish();

    suite.exits(0);
    let folder = &scenarios(&project.path("results"))[WRONG_ISSUER];
    assert!(has_passed(folder), "{}", read(folder, "checks.json"));
    assert_eq!(read(folder, "stdout.txt").lines().last(), Some("exit 0"));
}
