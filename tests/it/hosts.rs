//! `--allow-host`, with bash's own sockets. The suite `hosts` has real clients, and names.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::sandbox::as_each_user;
use crate::support::{CommandExt, Project, assert_has, assert_lacks, bash};

/// Answers each connection with the first line that it was sent.
pub struct Echo {
    pub address: SocketAddr,
    connections: Arc<AtomicUsize>,
}

impl Echo {
    pub fn at(address: &str) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let echo = Self { address: listener.local_addr().unwrap(), connections: Arc::default() };
        let connections = Arc::clone(&echo.connections);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                connections.fetch_add(1, Ordering::SeqCst);
                let mut line = String::new();
                let _ = BufReader::new(&stream).read_line(&mut line);
                let _ = write!(stream, "heard {line}");
            }
        });
        echo
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}

fn say(to: &str, text: &str) -> String {
    format!("exec 3<>/dev/tcp/{} && printf '{text}' >&3 && head -1 <&3", to.replace(':', "/"))
}

fn through_proxy(request: &str) -> String {
    let proxy = "proxy=${http_proxy#http://}; exec 3<>/dev/tcp/${proxy%:*}/${proxy#*:}";
    format!(r"{proxy}; printf '{request} HTTP/1.1\r\n\r\nhello\n' >&3; cat <&3")
}

#[test]
fn commands_reach_only_what_is_listed() {
    for has_namespaces in [true, false] {
        as_each_user(|jail| {
            let listed = Echo::at("127.0.0.1:0");
            let port = listed.address.port();
            let other_port = Echo::at("127.0.0.1:0");
            let other_address = Echo::at(&format!("127.0.0.2:{port}"));
            let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
            udp.set_nonblocking(true).unwrap();
            let udp_port = udp.local_addr().unwrap().port();
            let commands = [
                say(&listed.address.to_string(), r"one\n"),
                through_proxy(&format!("CONNECT {}", listed.address)),
                through_proxy(&format!("GET http://{}/a?b", listed.address)),
                say(&other_port.address.to_string(), r"two\n"),
                say(&other_address.address.to_string(), r"three\n"),
                through_proxy(&format!("CONNECT {}", other_address.address)),
                through_proxy(&format!("CONNECT localhost:{}", other_port.address.port())),
                format!("echo out > /dev/udp/127.0.0.1/{udp_port}"),
            ];
            let entries = [
                format!("--allow-host={}", listed.address),
                format!("--allow-host=localhost:{}", other_port.address.port()),
            ];
            let mut command =
                jail.command(&commands.map(|it| bash(&it)), &[&entries[0], &entries[1]]);
            if !has_namespaces {
                command.without_namespaces();
            }
            let run = command.finish();
            let outputs = run.exits(0).outputs();

            assert_has(&outputs[0], "heard one");
            assert_has(&outputs[1], "heard hello");
            assert_has(&outputs[2], "heard GET /a?b HTTP/1.1");
            assert_has(&outputs[3], &format!("pass --allow-host {}", other_port.address));
            assert_has(&outputs[4], &format!("pass --allow-host {}", other_address.address));
            assert_has(
                &outputs[5],
                &format!("403 {} is not an allowed host", other_address.address),
            );
            assert_has(&outputs[6], "localhost has the private address");
            assert_has(&outputs[7], &format!("UDP to 127.0.0.1:{udp_port} is not allowed"));
            assert_eq!(
                run.texts("host_refused", "host"),
                ["127.0.0.1", "127.0.0.2", "localhost", "127.0.0.1"]
            );
            assert_eq!(run.events("host_refused")[1]["port"], port);
            assert_eq!([other_port.connections(), other_address.connections()], [0, 0]);
            assert!(udp.recv(&mut [0; 16]).is_err());
        });
    }
}

#[test]
fn checks_and_plain_agents_are_held_too() {
    let server = Echo::at("127.0.0.1:0");
    let reach = say(&server.address.to_string(), r"hello\n");
    let project = Project::cloned(&[("a", "")]);
    let check = project
        .reckon(&["verify", "--json", "--allow-host=registries", "--verify", &reach])
        .finish();
    assert_eq!(check.exits(4).texts("host_refused", "host"), ["127.0.0.1"]);
    let job = project.job(&[&reach]).arg("--allow-host=registries").finish();
    assert_eq!(job.told_of("host_refused", "host"), json!(["127.0.0.1"]));

    project.user_config(
        json!({ "agent": { "kind": "process", "command": "bash", "args": ["-c", reach] } }),
    );
    let agent = project.reckon(&["run", "task", "--json", "--allow-host=registries"]).finish();
    assert_eq!(agent.texts("host_refused", "host"), ["127.0.0.1"]);
    assert_eq!(server.connections(), 0);
}

#[test]
fn a_repository_can_only_narrow_the_list() {
    let list = |hosts: &[&str]| json!({ "sandbox": { "allowedHosts": hosts } });
    let project = Project::git(&[]);
    project.write_json(".reckon/config.json", list(&["a.example.com", "other.test"]));
    let plan = |flags: &[&str]| {
        project.reckon(&["verify", "--dry-run", "--json"]).args(flags).finish().exits(0).json()
    };
    assert_eq!(plan(&[])["allowed_hosts"], json!(["a.example.com", "other.test"]));
    assert_eq!(plan(&["--allow-host=mine.test"])["allowed_hosts"], json!(["mine.test"]));

    project.user_config(list(&["*.example.com", "registries"]));
    let narrowed = plan(&["--trust"]);
    assert_eq!(narrowed["allowed_hosts"], json!(["a.example.com"]));
    assert_has(narrowed["warnings"].to_string(), "other.test, which is left out");
    assert_lacks(narrowed["warnings"].to_string(), "a.example.com");
}

#[test]
fn a_list_that_cannot_hold_is_refused() {
    let project = Project::git(&[]);
    for (flags, wanted) in [
        (&["--allow-host=https://example.com/"][..], "cannot be an allowed host"),
        (&["--allow-host=example.com", "--sandbox=off"], "--allow-host needs the sandbox"),
    ] {
        assert_has(project.calls(&[]).args(flags).finish().refusal(), wanted);
    }
    // The kernel hands a process's calls to only one supervisor.
    let inner = format!(
        "RECKON_HOME=$TMPDIR/inner XDG_CONFIG_HOME=$TMPDIR {} verify --verify=true --allow-host=a.test",
        env!("CARGO_BIN_EXE_reckon")
    );
    let run = project.calls(&[bash(&inner)]).arg("--allow-host=a.test").finish();
    assert_has(&run.outputs()[0], "--allow-host cannot be enforced");
}
