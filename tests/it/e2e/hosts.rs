//! `--allow-host` with real clients, in a network namespace. Its loopback device also has an address
//! that counts as public, and its `/etc/hosts` has the names.

use std::net::UdpSocket;
use std::process::Command;

use rustix::thread::{UnshareFlags, unshare_unsafe};

use super::registry::Registry;
use crate::hosts::Echo;
use crate::support::{CommandExt, Finished, Project, assert_has, bash};

/// From the range for documentation.
const PUBLIC: &str = "203.0.113.7";

fn project() -> Project {
    let routes = std::fs::read_to_string("/proc/net/route").unwrap();
    assert!(routes.lines().count() <= 1, "run this through scripts/e2e, with no network");
    let project = Project::git(&[]);
    // SIOCSIFADDR, since `ip` is not everywhere.
    project.sh(&format!(
        r#"python3 -c 'import fcntl, socket, struct; fcntl.ioctl(socket.socket(), 0x8916, struct.pack("16sH2x4s16x", b"lo:1", 2, socket.inet_aton("{PUBLIC}")))'"#
    ));
    project.write("../hosts", format!("127.0.0.1 localhost\n{PUBLIC} listed.test a.wild.test other.test\n127.0.0.9 inner.test\n"));
    use_names(&project);
    project
}

/// Gives this thread, and all that it starts, the project's own `/etc/hosts`.
fn use_names(project: &Project) {
    // SAFETY: file descriptors are not unshared.
    unsafe { unshare_unsafe(UnshareFlags::NEWNS) }.unwrap();
    project.sh("mount --make-rprivate /; mount --bind ../hosts /etc/hosts");
}

fn calls(project: &Project, commands: &[String]) -> Command {
    project.calls(&commands.iter().map(|command| bash(command)).collect::<Vec<_>>())
}

/// Runs `test` with commands in a network of their own, and without.
fn both_ways(test: impl Fn(&dyn Fn(&[String], &[&str]) -> Finished)) {
    let project = project();
    test(&|commands, flags| calls(&project, commands).args(flags).finish());
    println!("with no namespaces");
    test(&|commands, flags| calls(&project, commands).args(flags).without_namespaces().finish());
}

#[test]
#[ignore = "needs curl, git, pip and npm, and no network: scripts/e2e hosts"]
fn curl_git_pip_and_npm() {
    both_ways(|run| {
        let registry = Registry::at(PUBLIC, "listed.test");
        registry.files.sh("git init -q a; git -C a commit -q --allow-empty -m a; git clone -q --bare a a.git; git -C a.git update-server-info");
        let clients = |url: &str| {
            [
                format!("curl -fsS {url}/answer.py"),
                format!("curl -fsS --noproxy '*' {url}/answer.py"),
                format!("git clone -q {url}/a.git $(mktemp -d)"),
                format!(
                    "PIP_CONFIG_FILE=/dev/null python3 -m pip -q download --trusted-host listed.test --disable-pip-version-check -d $TMPDIR -i {url}/pip/ answer"
                ),
                format!(
                    "cd $(mktemp -d); npm install --no-audit --no-update-notifier --registry {url}/npm/ answer"
                ),
            ]
        };
        let listed = run(&clients(&registry.url), &["--allow-host=listed.test"]);
        for result in listed.events("tool_finished") {
            assert_eq!(result["is_error"], false, "{}", result["output"]);
        }
        assert_eq!(listed.texts("host_refused", "host"), [""; 0]);

        for result in
            run(&clients(&registry.url), &["--allow-host=other.test:1"]).events("tool_finished")
        {
            assert_eq!(result["is_error"], true, "{}", result["output"]);
            assert_has(
                result["output"].to_string(),
                "is not an allowed host; the user can pass --allow-host",
            );
        }
    });
}

#[test]
#[ignore = "needs curl and Python, and no network: scripts/e2e hosts"]
fn names_wildcards_and_private_addresses() {
    both_ways(|run| {
        let public = Registry::at(PUBLIC, "a.wild.test");
        let private = Registry::at("127.0.0.9", "inner.test");
        let get = |url: &str| format!("curl -sS {url}/answer.py");
        let ask = |name: &str| {
            let question: String =
                name.split('.').map(|label| format!(r"\x{:02x}{label}", label.len())).collect();
            format!(
                r#"python3 -c 'import socket; s = socket.socket(type=socket.SOCK_DGRAM); s.connect(("127.0.0.9", 53))
s.send(b"id\1\0\0\1\0\0\0\0\0\0{question}\0\0\1\0\1"); r = s.recv(512); print(socket.inet_ntoa(r[-4:]) if r[7] else "none")'"#
            )
        };
        let direct = format!("curl -sS --noproxy '*' {}/answer.py", public.url);
        let commands =
            [ask("a.wild.test"), direct, get(&public.url), get(&private.url), ask("other.test")];
        let refused = run(&commands, &["--allow-host=*.wild.test", "--allow-host=inner.test"]);
        let wanted = [PUBLIC, "ANSWER", "ANSWER", "--allow-host 127.0.0.9", "none"];
        for (output, wanted) in refused.outputs().iter().zip(wanted) {
            assert_has(output, wanted);
        }
        assert_eq!(refused.texts("host_refused", "host"), ["inner.test", "other.test"]);
        let with_address =
            run(&commands[3..4], &["--allow-host=inner.test", "--allow-host=127.0.0.9"]);
        assert_has(&with_address.outputs()[0], "ANSWER");
    });
}

#[test]
#[ignore = "needs curl and Python, and no network: scripts/e2e hosts"]
fn own_servers_work_and_raw_sockets_do_not_get_out() {
    both_ways(|run| {
        let tcp = Echo::at(&format!("{PUBLIC}:0"));
        let udp = UdpSocket::bind((PUBLIC, 0)).unwrap();
        udp.set_nonblocking(true).unwrap();
        let python = |code: &str| {
            let (tcp, udp) = (tcp.address.port(), udp.local_addr().unwrap().port());
            format!(
                r#"python3 -c 'from socket import *; tcp = ("{PUBLIC}", {tcp}); udp = ("{PUBLIC}", {udp}); {code}'"#
            )
        };
        let port = super::free_port();
        let commands = [
            format!("echo own > page; python3 -m http.server -b 127.0.0.1 {port} &>/dev/null &"),
            format!(
                "curl -sS --retry 20 --retry-delay 1 --retry-connrefused http://localhost:{port}/page"
            ),
            python("socket().connect(tcp)"),
            // A socket that reckon has handed over lies in the real network.
            python(
                r#"import ctypes; s = create_connection(("127.0.0.254", 3128)); c = ctypes.CDLL(None); c.connect(s.fileno(), bytes(16), 16); c.prctl(4, 0); s.connect(tcp)"#,
            ),
            python(r#"socket().sendto(b"a\n", MSG_FASTOPEN, tcp)"#),
            python("socket(proto=262).connect(tcp)"),
            python(r#"socket(type=SOCK_DGRAM).sendto(b"a", udp)"#),
            python(r#"socket(type=SOCK_DGRAM).sendmsg([b"a"], [], 0, udp)"#),
            python(r#"s = socket(type=SOCK_DGRAM); s.connect(udp); s.send(b"a")"#),
        ];
        let run = run(&commands, &["--allow-host=registries"]);
        assert_has(&run.outputs()[1], "own");
        let failed: Vec<_> =
            run.events("tool_finished").iter().map(|it| it["is_error"] == true).collect();
        assert_eq!(failed[2..], [true; 7], "{:?}", run.outputs());
        assert_eq!(run.texts("host_refused", "host"), [PUBLIC; 2]);
        assert_eq!(tcp.connections(), 0);
        assert!(udp.recv(&mut [0; 16]).is_err());
    });
}

#[test]
#[ignore = "needs python, and no network: scripts/e2e hosts"]
fn udp_to_a_server_on_this_machine_is_refused_aloud() {
    both_ways(|run| {
        let servers = [(); 3].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
        let ports = servers.each_ref().map(|server| server.local_addr().unwrap().port());
        let ways = [r#"sendto(b"a", to)"#, r#"sendmsg([b"a"], [], 0, to)"#, "connect(to)"];
        let send = |(way, port)| {
            format!(
                r#"python3 -c 'from socket import *; to = ("127.0.0.1", {port}); socket(type=SOCK_DGRAM).{way}'"#
            )
        };
        let commands: Vec<_> = ways.into_iter().zip(ports).map(send).collect();
        let run = run(&commands, &["--allow-host=registries"]);
        let refused: Vec<_> =
            run.events("host_refused").iter().map(|it| it["port"].clone()).collect();
        assert_eq!(refused, ports);
        for output in run.outputs() {
            assert_has(&output, "PermissionError");
            assert_has(&output, "--allow-host lets only TCP out");
        }
    });
}

#[test]
#[ignore = "needs curl, and no network: scripts/e2e hosts"]
fn the_users_own_proxy_carries_only_what_is_listed() {
    let project = project();
    let proxy = Echo::at("127.0.0.1:0");
    let commands = [
        "curl -sS --http0.9 http://far.test/".to_owned(),
        "curl -sS http://other.test/".to_owned(),
        format!("curl -sS -x {} --noproxy '' http://other.test/", proxy.address),
    ];
    let mut run = calls(&project, &commands);
    let run = run
        .arg("--allow-host=far.test")
        .env("http_proxy", format!("http://{}", proxy.address))
        .finish();
    assert_eq!(run.texts("host_refused", "host"), ["other.test", "127.0.0.1"]);
    assert_eq!(proxy.connections(), 1);
    assert_has(&run.outputs()[0], "heard GET http://far.test:80/ ");
}
