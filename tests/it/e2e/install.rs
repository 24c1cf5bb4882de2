//! A binary that was installed as users install it needs nothing from the checkout.

use std::io::Read;
use std::net::TcpListener;

use super::provided;
use crate::support::model_server::KEY;
use crate::support::{CommandExt, Project, wait_until};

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

/// Any other key would wait 70 ms for the TLS library's seed.
#[test]
#[ignore = "needs a binary from `cargo install --git`: scripts/e2e install"]
fn a_binary_from_git_opens_tls_with_the_kernels_key_alone() {
    let (project, listener) = (Project::plain(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("https://{}", listener.local_addr().unwrap());
    let mut reckon = project.command(provided("E2E_RECKON_FROM_GIT"));
    let _run = reckon.args(["run", "x", "--base-url", &url]).env("ANTHROPIC_API_KEY", KEY).start();
    let hello = std::thread::spawn(move || {
        let mut header = [0; 5];
        listener.accept().unwrap().0.read_exact(&mut header).unwrap();
        u16::from_be_bytes([header[3], header[4]])
    });
    wait_until("reckon connects", || hello.is_finished());
    // A post-quantum key alone has 1,216 bytes.
    assert!(hello.join().unwrap() < 600);
}
