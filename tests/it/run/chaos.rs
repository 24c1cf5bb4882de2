//! Two hundred runs with a night's worth of bad luck each: seeded provider faults, refusals and kills.

use std::time::Duration;

use fastrand::Rng;
use rustix::process::Signal;
use serde_json::json;

use crate::support::file_tools::PNG;
use crate::support::model_server::{Fault, Item, ModelServer, Reply, Request, Wire};
use crate::support::{CommandExt, impatient_project, wait_until};

const STEPS: usize = 3;
const FALLBACK: &str = "understudy";
const KILL: &str = "a kill";
/// In a run's events, each shows one way of going on.
const SIGNS: [&str; 4] =
    ["without any images", "without the images so far", "from a summary", "model_switched"];

/// A careful model: it appends each line once, and looks first only if it was told of an
/// interruption. A call that reckon ran twice would show as a line too many.
fn next_reply(request: &Request) -> Reply {
    // After a compaction, the earlier results are in the first message.
    let results = request.results();
    let all = format!("{:?}", request.items);
    let Some(step) = (0..STEPS).find(|step| !all.contains(&format!("did {step}"))) else {
        return Reply::text("Done.").thinking("All there.");
    };
    let is_unsure =
        all.contains("was interrupted") || request.items[0] != Item::User("the task".into());
    let look = if is_unsure { format!("grep -qs {step} log ||") } else { String::new() };
    let command =
        format!("{look} echo {step} >> log; sleep 0.01; echo did  {step} # {}", results.len());
    Reply::call("Read", json!({ "file_path": "a.png" }))
        .and_call("Bash", json!({ "command": command }))
        .thinking("Next.")
}

/// Returns what befell the run.
fn survive(seed: u64) -> Vec<&'static str> {
    let mut luck = Rng::with_seed(seed);
    let wire = Wire::ALL[seed as usize % Wire::ALL.len()];
    let mut faults = luck.fork();
    let refuses_images = luck.u8(..4) == 0;
    let first_model_lasts = if luck.u8(..4) == 0 { luck.usize(..4) } else { usize::MAX };
    let mut asked = 0;
    let server = ModelServer::with(wire, move |request| {
        asked += 1;
        if asked > first_model_lasts && request.model != FALLBACK {
            return Reply::fault(Fault::UnknownModel);
        }
        if refuses_images && request.items.contains(&Item::Image) {
            return Reply::error(400, "", "E1047");
        }
        let reply =
            if request.tools.is_empty() { Reply::text("Summary.") } else { next_reply(request) };
        match faults.u8(..20) {
            6 | 7 => Reply::error(400, "", "E1048"),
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
    project.write("a.png", PNG);
    let (check, code) = if luck.u8(..5) == 0 { ("false", 4) } else { ("grep -q 2 log", 0) };
    let mut command = project.run_on(wire, &server);
    command.args(["--verify", check, "--max-repairs", "1", "--fallback-model", FALLBACK]);
    let mut kills_left = luck.u8(..3);
    let mut mishaps = Vec::new();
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
        mishaps.extend(SIGNS.into_iter().filter(|sign| run.stdout.contains(sign)));
        match run.code {
            -9 | 130 | 143 => mishaps.push(KILL),
            // The fallback's quota is spent too, or every remedy met the same bad luck.
            1 => {
                let error = &run.outcome()["error"];
                let is_bad_luck = error["kind"] == "quota" || error.to_string().contains("E104");
                assert!(is_bad_luck, "seed {seed}: {error}");
            }
            _ => {
                assert_eq!(server.refusals(), [""; 0], "seed {seed}");
                assert_eq!(run.exits(code).outcome()["verified"], code == 0, "seed {seed}");
                assert_eq!(project.read("log"), "0\n1\n2\n", "seed {seed}");
                return mishaps;
            }
        }
        command = project.reckon(&["resume", "--last", "--json"]);
        command.on(wire, &server);
    }
}

#[test]
fn every_run_ends_with_the_right_files_and_status() {
    let mishaps: Vec<_> = std::thread::scope(|scope| {
        let share = |worker| (worker..200).step_by(4).flat_map(survive).collect::<Vec<_>>();
        let workers: Vec<_> = (0..4).map(|worker| scope.spawn(move || share(worker))).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    let count = |mishap| mishaps.iter().filter(|it| **it == mishap).count();
    assert!(count(KILL) >= 50, "only {} kills landed", count(KILL));
    for sign in SIGNS {
        assert!(count(sign) > 0, "no run shows `{sign}`");
    }
}
