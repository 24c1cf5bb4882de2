//! Work that is not in a task's patch is kept, and the task says where.

use std::os::unix::process::CommandExt as _;
use std::process::Command;

use rustix::process::{Resource, Rlimit, Signal, setrlimit};
use serde_json::json;

use crate::support::service::{Service, project};
use crate::support::tasks::{error_of, text};
use crate::support::{CommandExt, Project, Running, assert_has, assert_lacks};

const SERVE: [&str; 4] = ["serve", "--json", "--listen=127.0.0.1:0", "--allow-local-repos"];

/// Runs `test` with a server that runs its own jobs, and with one that has a worker. Then it stops
/// them, so that they have tidied up, and gives what `test` returned to `afterwards`.
fn on_each_executor<T>(
    prepare: impl Fn(&Project),
    test: impl Fn(&Service) -> T,
    afterwards: impl Fn(&Project, T),
) {
    for has_worker in [false, cfg!(feature = "grpc")] {
        let project = project();
        prepare(&project);
        let executor = if has_worker { "--executor=workers" } else { "--executor=local" };
        let service = Service::start(&project, &[executor]);
        let worker: Option<Running> = has_worker.then(|| service.worker("one").start());
        let result = test(&service);
        if let Some(worker) = worker {
            worker.signal(Signal::TERM);
            worker.finish().exits(0);
        }
        service.stop(Signal::TERM).0.exits(0);
        afterwards(&project, result);
    }
}

#[test]
fn files_that_no_patch_can_hold_stay_on_the_machine() {
    let add_submodule = |project: &Project| {
        project.sh("git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),lib; git commit -qm lib; git push -q origin main");
    };
    let fill_it = |service: &Service| {
        let id =
            service.submit(&service.admin, "echo precious > work.txt; echo filled > lib/a.txt");
        let folder = text(&service.ends(&id, "failed")["rescued_files"]).to_owned();
        assert_has(service.call("GET", &format!("/{id}/patch")).is(404).to_string(), &folder);
        folder
    };
    on_each_executor(add_submodule, fill_it, |project, folder| {
        assert_eq!(
            project.sh(&format!("cd {folder:?}; cat work.txt lib/a.txt")),
            "precious\nfilled\n"
        );
    });
}

#[test]
fn the_server_has_the_side_patches() {
    let stash = |service: &Service| {
        let id = service.submit(&service.admin, "echo precious > work.txt; git stash -qu");
        let side = service.ends(&id, "no_changes")["side_patches"][0].take();
        assert_eq!(side["source"], "a stash");
        let get = |query: &str| service.call("GET", &format!("/{id}/patch{query}"));
        assert_has(get("").is(404).to_string(), "`side_patches`");
        get("?side=../../reckon.db").is(404);
        let show = ["job", "show", &id, "--project=web", "--patch", "--side", text(&side["name"])];
        assert_has(&service.client(&service.admin, &show).finish().exits(0).stdout, "+precious");
    };
    on_each_executor(
        |_| {},
        stash,
        |project, ()| assert_eq!(project.sh("find ~ -path '*/jobs/*'"), ""),
    );
}

fn with_file_size_limit(command: &mut Command, bytes: u64) -> &mut Command {
    let limit = Rlimit { current: Some(bytes), maximum: Some(bytes) };
    // SAFETY: it makes one system call.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Fsize, limit)?)) }
}

#[test]
fn a_task_that_fills_the_disk_frees_it_and_keeps_what_is_small() {
    // `hold` stands for an agent that goes on, and says nothing, once the disk is full.
    for (junk, then) in [("junk.bin", "true"), ("sum", "true"), ("junk.bin", "hold")] {
        let project = project();
        let service =
            Service::of(&project, with_file_size_limit(&mut project.reckon(&SERVE), 9 << 20));
        let fill = format!(
            "echo precious > work.txt; (trap '' TERM; head -c 10M /dev/urandom > {junk}); {then}"
        );
        let id = service.submit(&service.admin, &fill);
        let task = service.ends(&id, "failed");
        assert_has(error_of(&task, "io"), "the disk is full");
        assert_eq!(
            json!([task["dropped_files"], task["files_changed"], task["rescued_files"]]),
            json!([[junk], ["work.txt"], null])
        );
        let patch = service.call("GET", &format!("/{id}/patch")).body;
        assert_has(&patch, "+precious");
        assert_lacks(&patch, "deleted file");
        service.stop(Signal::TERM).0.exits(0);
        assert_eq!(project.sh("find ~ -size +4M ! -name reserve"), "");
    }
}

#[test]
fn a_task_that_fills_the_disk_through_its_temp_folder_is_stopped() {
    let project = project();
    let service = Service::of(&project, with_file_size_limit(&mut project.reckon(&SERVE), 9 << 20));
    let fill = "echo precious > work.txt; head -c 8M /dev/zero > $TMPDIR/junk; hold";
    let id = service.submit(&service.admin, fill);
    assert_has(error_of(&service.ends(&id, "failed"), "io"), "so it was stopped");
    assert_has(service.call("GET", &format!("/{id}/patch")).body, "+precious");
}

#[cfg(target_os = "linux")]
#[test]
fn at_a_limit_of_processes_a_task_fails_in_plain_words_and_keeps_its_work() {
    // The limit does not hold for root.
    const NOBODY: u32 = 65534;
    let project = project();
    let is_root = rustix::process::geteuid().is_root();
    let as_user = |command: &mut Command| {
        if is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
    };
    // The build folder may be closed to other users.
    project.sh(&format!(
        "ln '{0}' ../reckon 2>/dev/null || cp '{0}' ../reckon; chmod 755 ..",
        env!("CARGO_BIN_EXE_reckon")
    ));
    if is_root {
        project.sh(&format!("chown -hR {NOBODY}:{NOBODY} ../*/"));
    }
    let mut serve = project.command(project.path("../reckon"));
    as_user(serve.args(SERVE));
    let service = Service::of(&project, &mut serve);
    let id = service.submit(&service.admin, "echo precious > work.txt; hold");
    service.wait_until_held(&id, 1);

    // Only the server's own limit is lowered, so no process need be made to reach it.
    let server = rustix::process::Pid::from_child(&service.running.child);
    let mut lower = project.command("true");
    as_user(&mut lower);
    let one = Rlimit { current: Some(1), maximum: Some(1) };
    let set_limit = move || {
        rustix::process::prlimit(Some(server), Resource::Nproc, one)?;
        Ok(())
    };
    // SAFETY: it makes one system call.
    unsafe { lower.pre_exec(set_limit) }.finish().exits(0);
    service.release("");

    let task = service.ends(&id, "failed");
    assert_has(error_of(&task, "git"), "the limit of processes is reached");
    assert_eq!(service.health().is(503)["error"]["kind"], "process_limit");
    assert_lacks(&service.stop(Signal::TERM).0.stderr, "panicked");
    assert_eq!(project.sh(&format!("cat {}/work.txt", task["rescued_files"])), "precious\n");
}
