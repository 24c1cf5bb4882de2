//! reckon's own git commands, and their children, end with it.

use std::io::Read;
use std::net::TcpListener;

use rustix::process::Signal;

use crate::support::{CommandExt, Project, wait_until};

/// The processes that have `word` on their command line.
fn count_with(word: &str) -> usize {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    let lines = processes.filter_map(|entry| std::fs::read(entry.path().join("cmdline")).ok());
    lines.filter(|line| String::from_utf8_lossy(line).contains(word)).count()
}

/// With no signal, the job's time runs out.
const ENDINGS: [(Option<Signal>, i32); 3] =
    [(None, 124), (Some(Signal::TERM), 143), (Some(Signal::KILL), -9)];

#[test]
fn a_clone_from_a_silent_server_ends_with_the_job() {
    for (signal, code) in ENDINGS {
        let project = Project::cloned(&[]);
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/app.git", server.local_addr().unwrap());
        let timeout = if signal.is_some() { "600" } else { "2" };
        let mut job = project.job(&["true"]);
        let running = job.args(["--repo", &url, "--forge=none", "--timeout", timeout]).start();
        let mut connection = None;
        if let Some(signal) = signal {
            server.set_nonblocking(true).unwrap();
            wait_until("git has connected", || {
                connection = server.accept().ok();
                connection.is_some()
            });
            assert!(count_with(&url) > 2);
            running.signal(signal);
        }
        running.finish().exits(code);
        wait_until("git has ended", || count_with(&url) == 0);
        if let Some((mut connection, _)) = connection {
            connection.read_to_end(&mut Vec::new()).unwrap();
        }
    }
}

#[test]
fn an_ssh_that_ignores_sigterm_ends_too() {
    for (signal, code) in &ENDINGS[1..] {
        let project = Project::cloned(&[]);
        let ssh = project.path("../outside/ssh").display().to_string();
        project.write(
            "../outside/ssh",
            "trap '' TERM; touch $0.up; for i in $(seq 300); do sleep 1; done",
        );
        let mut job = project.job(&["true"]);
        job.env("GIT_SSH_COMMAND", format!("bash {ssh}"));
        let running = job.args(["--repo", "ssh://127.0.0.1/app.git", "--forge=none"]).start();
        wait_until("ssh has started", || project.has("../outside/ssh.up"));
        running.signal(signal.unwrap());
        running.finish().exits(*code);
        wait_until("ssh has ended", || count_with(&ssh) == 0);
    }
}
