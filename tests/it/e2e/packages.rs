//! The files of a release, installed as users install them. They hold the binary under test, or
//! the one that `E2E_RELEASE_BINARY` names.

use std::net::TcpStream;
use std::path::Path;

use super::{free_port, provided};
use crate::support::{CommandExt, Project, assert_has, fixture, wait_until};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn target() -> String {
    format!("{}-unknown-linux-musl", std::env::consts::ARCH)
}

/// Makes the release in `site/`, as a forge lays it out. Returns its folder.
fn package(project: &Project, repository: &str) -> String {
    let binary = std::env::var("E2E_RELEASE_BINARY").unwrap_or(env!("CARGO_BIN_EXE_reckon").into());
    let folder = format!("site/releases/download/v{VERSION}");
    project.write("other", "for another platform");
    let mut package = project.command(fixture("../../release/package"));
    package.args([&folder, repository]).arg(provided("E2E_NOTICES"));
    package.arg(format!("{}={binary}", target()));
    package.arg("aarch64-apple-darwin=other").finish().exits(0);
    folder
}

fn runs_the_demo(project: &Project, program: &Path) {
    let demo = project.command(program).args(["demo", "--json"]).finish();
    assert_eq!(demo.exits(0).outcome()["evidence"]["level"], "proven");
}

#[test]
#[ignore = "needs curl, npm and Python: scripts/e2e packages"]
fn each_way_to_install_gives_a_reckon_that_works() {
    let (project, port) = (Project::plain(), free_port());
    let repository = format!("http://127.0.0.1:{port}");
    let folder = package(&project, &repository);
    let mut server = project.command("python3");
    let _server = server
        .args(["-m", "http.server", "-b", "127.0.0.1", "-d", "site", &port.to_string()])
        .start();
    wait_until("the server answers", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    by_the_script(&project, &repository, &folder);
    by_npm(&project, &folder);
    as_binstall_is_told(&project, &repository);
}

fn by_the_script(project: &Project, repository: &str, folder: &str) {
    let line = format!("curl -fsSL {repository}/releases/download/v{VERSION}/install.sh | sh");
    let install = || {
        let mut shell = project.command("sh");
        shell.args(["-c", &line]).env("RECKON_INSTALL_DIR", project.path("my programs")).finish()
    };
    assert_has(&install().exits(0).stdout, &format!("Installed reckon {VERSION}"));

    let archive = format!("{folder}/reckon-v{VERSION}-{}.tar.gz", target());
    project.sh(&format!("mv {archive} whole; head -c 1000 whole > {archive}"));
    assert_has(&install().exits(1).stderr, "does not match its checksum");
    project.sh(&format!("rm {archive}"));
    assert_has(&install().exits(1).stderr, "cannot download");
    project.sh(&format!("mv whole {archive}"));

    assert_eq!(project.sh("ls -A 'my programs'"), "reckon\n");
    runs_the_demo(project, &project.path("my programs/reckon"));
}

fn by_npm(project: &Project, folder: &str) {
    let cpu = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
    let main = format!("./{folder}/npm/reckon-agent-{VERSION}.tgz");
    let own = format!("./{folder}/npm/reckon-agent-linux-{cpu}-{VERSION}.tgz");
    let install =
        |arguments: &str| project.sh(&format!("npm install --offline --no-audit {arguments}"));

    install(&format!("--global --prefix global {main}"));
    let alone = project.command(project.path("global/bin/reckon")).finish();
    assert_has(&alone.exits(2).stderr, &format!("reckon-agent-linux-{cpu} is missing"));
    install(&format!("--global --prefix global {own}"));
    runs_the_demo(project, &project.path("global/bin/reckon"));

    install(&format!("--prefix local {main} {own}"));
    assert_eq!(
        project.sh("local/node_modules/.bin/reckon --version"),
        format!("reckon {VERSION}\n")
    );
}

/// Follows the templates in Cargo.toml.
fn as_binstall_is_told(project: &Project, repository: &str) {
    let manifest: toml::Table = include_str!("../../../Cargo.toml").parse().unwrap();
    let expand = |key: &str| {
        let template = manifest["package"]["metadata"]["binstall"][key].as_str().unwrap();
        let values =
            [("repo", repository), ("version", VERSION), ("target", &target()), ("bin", "reckon")];
        let fill = |text: String, (name, value): &(&str, &str)| {
            text.replace(&format!("{{ {name} }}"), value)
        };
        values.iter().fold(template.to_owned(), fill)
    };
    let (url, program) = (expand("pkg-url"), expand("bin-dir"));
    let version = project.sh(&format!("curl -fsS {url} | tar -xz; {program} --version"));
    assert_eq!(version, format!("reckon {VERSION}\n"));
    // A crate, and the C library inside one.
    let notices = project.sh("cat reckon-v*/THIRD-PARTY-NOTICES");
    assert_has(&notices, "\ntokio 1.");
    assert_has(&notices, "Fabrice Bellard");
}
