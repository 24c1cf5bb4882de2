//! The server outlasts a full disk and a limit on processes. The limits are put on the server
//! alone, while it runs. One on the size of files stands in for the disk.
#![cfg(target_os = "linux")]

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt as _;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, prlimit};
use serde_json::json;

use crate::support::service::{Service, project};
use crate::support::{CommandExt, assert_has, wait_until};

const NOBODY: u32 = 65534;
const RESERVE: &str = "../home/.local/state/reckon/server/reserve";

/// `None` lifts the limit. Only a process of the server's own `user` may set it.
fn limit(service: &Service, user: Option<u32>, resource: Resource, to: Option<u64>) {
    let server = Pid::from_child(&service.running.child);
    let usual = getrlimit(resource);
    let limit = Rlimit { current: to.or(usual.current), ..usual };
    let mut command = service.project.command("true");
    if let Some(user) = user {
        command.uid(user).gid(user);
    }
    // SAFETY: one system call, with no allocation.
    unsafe { command.pre_exec(move || Ok(prlimit(Some(server), resource, limit).map(drop)?)) };
    command.finish().exits(0);
}

fn fill_disk(service: &Service) {
    limit(service, None, Resource::Fsize, Some(0));
}

fn free_disk(service: &Service) {
    limit(service, None, Resource::Fsize, None);
}

fn reserve_size(service: &Service) -> u64 {
    service.project.path(RESERVE).metadata().unwrap().len()
}

/// Returns the id of a task whose job has ended, and whose end cannot be stored.
fn end_a_job_on_a_full_disk(service: &Service) -> String {
    let id = service.submit(&service.admin, "hold; echo said-on-a-full-disk; exit 1");
    service.wait_until_held(&id, 1);
    let whole = reserve_size(service);
    fill_disk(service);
    service.release("");
    wait_until("its end draws on the reserve", || reserve_size(service) < whole);
    assert_eq!(service.task(&id)["status"], "running");
    id
}

#[test]
fn a_full_disk_is_reported_and_an_ending_is_stored_once_there_is_room() {
    let project = project();
    let service = Service::start(&project, &["--max-per-user=2"]);
    service.health().is(200);
    let whole = reserve_size(&service);
    let id = end_a_job_on_a_full_disk(&service);
    assert_eq!(service.health().is(503)["error"]["kind"], "disk_full");
    let refused = service.post(&service.admin, &[], &service.body("true")).is(507);
    assert_eq!(refused["error"]["kind"], "disk_full");
    assert_eq!(service.call("GET", "").is(200)["tasks"].as_array().unwrap().len(), 1);

    free_disk(&service);
    assert_eq!(service.ends(&id, "failed")["attempt"], 1);
    assert_has(json!(service.events(&id)).to_string(), r#""type":"run_finished""#);
    assert_eq!(service.health().is(200), json!({ "status": "ok" }));
    assert_eq!(reserve_size(&service), whole);
    service.ends(&service.submit(&service.admin, "touch made"), "completed");
}

#[test]
fn a_server_with_a_full_disk_stops_at_sigint_and_its_next_start_ends_the_task() {
    let project = project();
    let service = Service::start(&project, &[]);
    let id = end_a_job_on_a_full_disk(&service);
    let (stopped, start) = service.stop(Signal::INT);
    stopped.exits(0);
    let service = start(&[]);
    assert_eq!(service.ends(&id, "failed")["attempt"], 1);
    assert_eq!(service.health().is(200), json!({ "status": "ok" }));
}

#[test]
fn a_patch_that_finds_no_room_stays_in_its_jobs_folder() {
    let project = project();
    let service = Service::start(&project, &[]);
    let id = service.submit(&service.admin, "echo precious > work.txt; hold; exit 1");
    service.wait_until_held(&id, 1);
    let patches = "~/.local/state/reckon/server/patches";
    project.sh(&format!("ln -s /dev/full {patches}/{id}.patch"));
    service.release("");

    assert_eq!(service.ends(&id, "failed")["has_patch"], false);
    assert_has(json!(service.events(&id)).to_string(), "patches stay in its folder");
    service.stop(Signal::TERM).0.exits(0);
    assert_has(project.sh(&format!("cat {patches}/../../jobs/{id}/changes.patch")), "+precious");
}

#[test]
fn a_cancel_holds_even_if_it_cannot_be_stored() {
    let project = project();
    let service = Service::start(&project, &[]);
    let id = service.submit(&service.admin, "hold");
    service.wait_until_held(&id, 1);
    fill_disk(&service);
    service.call("POST", &format!("/{id}/cancel")).is(507);
    free_disk(&service);
    assert_eq!(service.ends(&id, "cancelled")["attempt"], 1);
}

#[test]
fn at_a_limit_on_processes_the_server_answers_and_tasks_wait() {
    let project = project();
    // No limit on processes holds for root. The build folder may be closed to other users.
    let user = rustix::process::geteuid().is_root().then_some(NOBODY);
    project.sh(&format!(
        "ln '{0}' ../reckon 2>/dev/null || cp '{0}' ../reckon; chmod 755 ..",
        env!("CARGO_BIN_EXE_reckon")
    ));
    let mut command = project.command(project.path("../reckon"));
    command.args(["serve", "--json", "--listen=127.0.0.1:0", "--allow-local-repos"]);
    if let Some(user) = user {
        project.sh(&format!("chown -hR {user}:{user} ../*/"));
        command.uid(user).gid(user);
    }
    let service = Service::of(&project, &mut command);
    let earlier = service.submit(&service.admin, "echo right > sum");
    service.ends(&earlier, "completed");

    limit(&service, user, Resource::Nproc, Some(0));
    assert_eq!(service.health().is(503)["error"]["kind"], "process_limit");
    let waiting = service.submit(&service.admin, "touch made");
    assert_has(service.call("GET", &format!("/{earlier}/patch")).body, "+right");
    service.ends(&earlier, "completed");
    assert_eq!(service.task(&waiting)["status"], "queued");

    limit(&service, user, Resource::Nproc, None);
    assert_eq!(service.ends(&waiting, "completed")["attempt"], 1);
    assert_eq!(service.health().is(200), json!({ "status": "ok" }));
}

/// How many bytes the server has written so far.
fn written(service: &Service) -> u64 {
    let counts = std::fs::read_to_string(format!("/proc/{}/io", service.running.child.id()));
    counts.unwrap().lines().find_map(|line| line.strip_prefix("wchar: ")?.parse().ok()).unwrap()
}

/// Each check of health writes a block to the reserve, so the bytes written count the checks.
#[test]
fn requests_for_health_that_wait_together_share_a_check() {
    const REQUESTS: u64 = 100;
    let project = project();
    let service = Service::start(&project, &[]);
    service.health().is(200);
    let before = written(&service);
    service.health().is(200);
    let by_one_check = written(&service) - before;
    assert!(by_one_check > 100_000, "{by_one_check}");

    // With a pipe for a reserve, the first check waits until the pipe has a reader.
    project.sh(&format!(
        "mv {RESERVE} {RESERVE}.real; mkfifo {RESERVE}.pipe; ln {RESERVE}.pipe {RESERVE}"
    ));
    let before = written(&service);
    let ask = |_| {
        let mut stream = TcpStream::connect(&service.url["http://".len()..]).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(300))).unwrap();
        stream.write_all(b"GET /healthz HTTP/1.0\r\n\r\n").unwrap();
        stream
    };
    let flood = Vec::from_iter((0..REQUESTS).map(ask));
    // The page needs no database, and its request is accepted after all of those.
    service.request("", "GET /", &[], "").is(200);
    project.sh(&format!("mv {RESERVE}.real {RESERVE}"));
    let pipe = project.path(&format!("{RESERVE}.pipe"));
    let _reader = rustix::fs::open(pipe, OFlags::RDONLY | OFlags::NONBLOCK, Mode::empty()).unwrap();

    let mut healthy = 0;
    for mut stream in flood {
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        healthy += u64::from(answer.starts_with("HTTP/1.0 200"));
    }
    // Only the request that began the check on the pipe may get its failure.
    assert!(healthy >= REQUESTS - 1, "{healthy}");
    let checks = (written(&service) - before) / by_one_check;
    assert!(checks < REQUESTS / 2, "{checks} checks");
}
