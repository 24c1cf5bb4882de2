//! The MCP project's client conformance suite, with reckon's own commands as the client.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::provided;
use crate::support::{CommandExt, Project, assert_has, fixture};

/// With what the client says. conformance-expected-failures.yml explains these.
const EXPECTED_FAILURES: [(&str, &str); 2] = [
    ("auth/2025-03-26-oauth-metadata-backcompat", "issuer mismatch"),
    ("auth/cross-app-access-complete-flow", "only supports jwt-bearer grant"),
];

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

#[test]
#[ignore = "needs the MCP conformance suite: scripts/e2e conformance"]
fn the_client_passes_all_but_the_expected_failures() {
    let project = Project::plain();
    // The suite gives the command to a shell unquoted, and the checkout's path may hold spaces.
    std::os::unix::fs::symlink(fixture("conformance_client.sh"), project.path("client")).unwrap();
    let mut suite = project.command(provided("E2E_RECENT_NODE"));
    suite.arg("--require").arg(fixture("loopback_only.cjs")).arg(provided("E2E_MCP_CONFORMANCE"));
    suite.args(["client", "--suite", "all", "--timeout", "90000", "--command", "./client"]);
    suite.args(["--output-dir", "results", "--expected-failures"]);
    suite.arg(fixture("conformance-expected-failures.yml"));

    let suite = suite.env("RECKON", env!("CARGO_BIN_EXE_reckon")).finish();

    // The suite's verdict looks only at what its servers saw, and not at how the client ended.
    let scenarios = scenarios(&project.path("results"));
    assert_eq!(scenarios.len(), 26, "{scenarios:#?}\n{}\n{}", suite.stdout, suite.stderr);
    let complaints = BTreeMap::from_iter(EXPECTED_FAILURES.into_iter().chain(EXPECTED_REFUSALS));
    for (name, folder) in &scenarios {
        let read = |file| std::fs::read_to_string(folder.join(file)).unwrap();
        let (stdout, stderr) = (read("stdout.txt"), read("stderr.txt"));
        let complaint = complaints.get(name.as_str());
        let ending = if complaint.is_some() { "exit 1" } else { "exit 0" };
        assert_eq!(stdout.lines().last(), Some(ending), "{name}:\n{stderr}");
        if let Some(complaint) = complaint {
            assert_has(&stderr, complaint);
        }

        let checks: Vec<Value> = serde_json::from_str(&read("checks.json")).unwrap();
        let has = |status: &str| checks.iter().any(|check| check["status"] == status);
        let passed = has("SUCCESS") && !has("FAILURE") && !has("WARNING");
        let should_pass = EXPECTED_FAILURES.iter().all(|(failing, _)| failing != name);
        assert_eq!(passed, should_pass, "{name}: {checks:#?}");
    }
    suite.exits(0);
}
