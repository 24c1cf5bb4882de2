//! Clients that stall, or that open too much, lose only their own requests.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::support::service::{Service, TASKS, project};
use crate::support::{Project, wait_until};

/// With 256 descriptors it takes 128 connections and 64 streams, of which one user may have 32.
/// It has no worker, so its tasks wait.
fn small_server(project: &Project) -> Service<'_> {
    let mut command = project.command("bash");
    command.args(["-c", r#"ulimit -n 256; exec "$@""#, "bash", env!("CARGO_BIN_EXE_reckon")]);
    command.args(["serve", "--json", "--listen=127.0.0.1:0", "--allow-local-repos"]);
    Service::of(project, command.arg("--executor=workers"))
}

/// The server may hang up before all is sent.
fn send(service: &Service, bytes: &str) -> TcpStream {
    let mut stream = TcpStream::connect(&service.url["http://".len()..]).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(300))).unwrap();
    let _ = stream.write_all(bytes.as_bytes());
    stream
}

fn get(service: &Service, token: &str, rest: &str) -> TcpStream {
    let head = format!("GET {TASKS}{rest} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {token}");
    send(service, &(head + "\r\n\r\n"))
}

/// Sends all of a body but its last byte.
fn stalled_post(service: &Service, token: &str, size: usize) -> TcpStream {
    let head = format!("POST {TASKS} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {token}");
    send(service, &format!("{head}\r\nContent-Length: {size}\r\n\r\n{}", " ".repeat(size - 1)))
}

/// Reads no more than the status.
fn status_of(mut stream: &TcpStream) -> u16 {
    let mut start = [0; 12];
    stream.read_exact(&mut start).unwrap();
    str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}

/// Whether the server has hung up, as far as can be told without waiting.
fn is_closed(mut stream: &TcpStream) -> bool {
    stream.set_nonblocking(true).unwrap();
    let read = stream.read_to_end(&mut Vec::new());
    !read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

#[test]
fn half_sent_requests_push_out_only_each_other() {
    let project = project();
    let service = small_server(&project);
    let id = service.submit(&service.admin, "true");
    let following = get(&service, &service.admin, &format!("/{id}/events"));
    assert_eq!(status_of(&following), 200);

    let strangers = Vec::from_iter((0..200).map(|_| send(&service, "GET /healthz HTTP/1.1\r\n")));
    service.health().is(200);
    wait_until("the oldest is closed", || is_closed(&strangers[0]));
    assert!(!is_closed(&strangers[100]));
    assert!(!is_closed(&following));
}

#[cfg(feature = "grpc")]
#[test]
fn strangers_do_not_push_out_a_worker() {
    use crate::support::CommandExt;
    let project = project();
    let service = small_server(&project);
    let worker = service.worker("one").start();
    let id = service.submit(&service.admin, "hold");
    service.wait_until_held(&id, 1);
    let _strangers = Vec::from_iter((0..200).map(|_| send(&service, "GET")));
    service.release("");
    service.ends(&id, "no_changes");
    let log = service.stop(rustix::process::Signal::KILL).0.stderr;
    drop(worker);
    assert_eq!(log.matches("worker one").count(), 1, "{log}");
}

#[test]
fn one_users_streams_leave_room_for_another() {
    let project = project();
    let service = small_server(&project);
    let ann = service.token("--user ann --project web");
    let events = format!("/{}/events", service.submit(&ann, "true"));
    let open = Vec::from_iter((0..32).map(|_| get(&service, &ann, &events)));
    assert!(open.iter().all(|stream| status_of(stream) == 200));
    assert_eq!(status_of(&get(&service, &ann, &events)), 429);
    assert_eq!(status_of(&get(&service, &ann, "")), 200);
    assert_eq!(status_of(&get(&service, &service.admin, &events)), 200);
    drop(open);
    wait_until("her streams are free", || status_of(&get(&service, &ann, &events)) == 200);
}

#[test]
fn unread_answers_count_against_their_users_share_of_memory() {
    let project = project();
    let service = small_server(&project);
    let ann = service.token("--user ann --project web");
    let show = format!("/{}", service.submit(&service.admin, &"a".repeat(8_000_000)));
    let unread = Vec::from_iter((0..8).map(|_| get(&service, &ann, &show)));
    assert!(unread.iter().all(|answer| status_of(answer) == 200));
    assert_eq!(status_of(&get(&service, &ann, &show)), 429);
    assert_eq!(status_of(&get(&service, &ann, "")), 200, "a small answer is never refused");
    assert_eq!(status_of(&get(&service, &service.admin, &show)), 200);
    drop(unread);
    wait_until("her share is free", || status_of(&get(&service, &ann, &show)) == 200);
}

/// One test, as each part waits for the same deadline.
#[test]
fn stalled_bodies_and_unread_streams_have_a_share_and_a_deadline() {
    let project = project();
    let service = small_server(&project);
    let [ann, bob] =
        ["ann", "bob"].map(|user| service.token(&format!("--user {user} --project web")));
    let id = service.submit(&bob, "true");

    // Bob's log is larger than the sockets' buffers, and he reads none of it.
    let path = project.path("../home/.local/state/reckon/server/reckon.db");
    let event = format!(r#"{{"type":"text","text":"{}"}}"#, "a".repeat(50_000));
    let insert = "WITH RECURSIVE ids(id) AS (VALUES (1) UNION SELECT id + 1 FROM ids WHERE id < 40)
                  INSERT INTO events SELECT 1, id, ? FROM ids";
    rusqlite::Connection::open(path).unwrap().execute(insert, [event]).unwrap();
    let events = format!("/{id}/events");
    let unread = Vec::from_iter((0..32).map(|_| get(&service, &bob, &events)));
    assert!(unread.iter().all(|stream| status_of(stream) == 200));
    assert_eq!(status_of(&get(&service, &bob, &events)), 429);

    // Ann's share is 64 MiB.
    let stalled = Vec::from_iter((0..7).map(|_| stalled_post(&service, &ann, 9_900_000)));
    service.submit(&service.admin, &"a ".repeat(300_000));
    let mut timed_out = 0;
    for mut stream in stalled {
        let mut answer = Vec::new();
        // A refusal can be lost, if the server hangs up with some of the body unread.
        let _ = stream.read_to_end(&mut answer);
        timed_out += String::from_utf8_lossy(&answer).matches("the body came too slowly").count();
    }
    assert!((1..7).contains(&timed_out), "{timed_out} bodies were held");
    service.submit(&ann, &"a ".repeat(300_000));
    wait_until("his streams are closed", || status_of(&get(&service, &bob, &events)) == 200);
}
