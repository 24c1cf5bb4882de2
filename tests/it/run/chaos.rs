//! Two hundred runs with a night's worth of bad luck each: seeded provider faults and kills.

use std::time::Duration;

use fastrand::Rng;
use rustix::process::Signal;
use serde_json::json;

use crate::support::model_server::{Fault, ModelServer, Reply, Request, Wire};
use crate::support::{CommandExt, impatient_project, wait_until};

const STEPS: usize = 3;

/// A careful model: it appends each line once, and looks first only if it was told of an
/// interruption. A call that reckon ran twice would show as a line too many.
fn next_reply(request: &Request) -> Reply {
    let results = request.results();
    let Some(step) = (0..STEPS)
        .find(|step| !results.iter().any(|result| result.contains(&format!("did {step}"))))
    else {
        return Reply::text("Done.").thinking("All there.");
    };
    let is_unsure = results.iter().any(|result| result.contains("was interrupted"));
    let look = if is_unsure { format!("grep -qs {step} log ||") } else { String::new() };
    let command =
        format!("{look} echo {step} >> log; sleep 0.01; echo did {step} # {}", results.len());
    Reply::call("Glob", json!({ "pattern": "*" }))
        .and_call("Bash", json!({ "command": command }))
        .thinking("Next.")
}

/// Returns how often the run was killed before its end.
fn survive(seed: u64) -> usize {
    let mut luck = Rng::with_seed(seed);
    let wire = Wire::ALL[seed as usize % Wire::ALL.len()];
    let mut faults = luck.fork();
    let server = ModelServer::with(wire, move |request| {
        let reply = next_reply(request);
        match faults.u8(..20) {
            0 => Reply::fault(Fault::Overloaded),
            1 => Reply::fault(Fault::RateLimited { wait_ms: 5 }),
            2 => Reply::fault(Fault::ErrorInStream(reply.into())),
            3 => Reply::fault(Fault::Dropped(reply.into())),
            4 => Reply::fault(Fault::Quota),
            5 if !request.last_user_text().contains("empty") => Reply::empty(),
            _ => reply,
        }
    });
    let project = impatient_project();
    let (check, code) = if luck.u8(..5) == 0 { ("false", 4) } else { ("grep -q 2 log", 0) };
    let mut command = project.run_on(wire, &server);
    command.args(["--verify", check, "--max-repairs", "1"]);
    let (mut kills_left, mut killed) = (luck.u8(..3), 0);
    loop {
        let kill_at = server.request_count() + luck.usize(1..=3);
        let mut running = command.start();
        if kills_left > 0 {
            kills_left -= 1;
            let mut has_ended = || running.child.try_wait().unwrap().is_some();
            wait_until("the moment to kill", || server.request_count() >= kill_at || has_ended());
            std::thread::sleep(Duration::from_millis(luck.u64(..40)));
            if !has_ended() {
                running.signal(
                    luck.choice([Signal::KILL, Signal::KILL, Signal::TERM, Signal::INT]).unwrap(),
                );
            }
        }
        let run = running.finish();
        wait_until("the run's commands are gone", || {
            project.path("../tmp").read_dir().unwrap().next().is_none()
        });
        match run.code {
            -9 | 130 | 143 => killed += 1,
            1 => drop(run.fails(1, "failed", "quota")),
            _ => {
                assert_eq!(server.refusals(), [""; 0], "seed {seed}");
                assert_eq!(run.exits(code).outcome()["verified"], code == 0, "seed {seed}");
                assert_eq!(project.read("log"), "0\n1\n2\n", "seed {seed}");
                return killed;
            }
        }
        command = project.reckon(&["resume", "--last", "--json"]);
        command.on(wire, &server);
    }
}

#[test]
fn every_run_ends_with_the_right_files_and_status() {
    let kills: usize = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..4)
            .map(|worker| scope.spawn(move || (worker..200).step_by(4).map(survive).sum::<usize>()))
            .collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).sum()
    });
    assert!(kills >= 50, "only {kills} kills landed");
}
