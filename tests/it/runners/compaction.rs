//! Long tasks in a small window.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::json;

use crate::support::model_server::{Fault, Item, ModelServer, Reply, Request, Wire};
use crate::support::{CommandExt, Project, assert_has, wait_until};

/// Reads a new page of `numbers` in each of so many steps. `summarise` answers the summariser.
fn pager(
    wire: Wire,
    steps: u32,
    lines: u32,
    mut summarise: impl FnMut(&Request) -> Reply + Send + 'static,
) -> ModelServer {
    let mut step = 0;
    ModelServer::with(wire, move |request| {
        if request.tools.is_empty() {
            return summarise(request);
        }
        step += 1;
        match step {
            _ if step > steps => Reply::text("Done."),
            1 => Reply::call("Write", json!({ "file_path": "made.txt", "content": "x" })),
            _ => Reply::call(
                "Read",
                json!({ "file_path": "numbers", "offset": step, "limit": lines }),
            )
            .thinking("Next page."),
        }
    })
}

fn project() -> Project {
    let project = Project::plain();
    project.sh("seq 5000 > numbers");
    project
}

#[test]
fn compacts_before_the_window_fills_into_one_message() {
    for wire in Wire::ALL {
        let server = pager(wire, 20, 300, |_| Reply::text("Pages were read.")).context_window(8000);
        let run = project().run_on(wire, &server).args(["--context-window", "8000"]).finish();
        assert_eq!((server.refusals(), server.overflows()), (vec![], 0), "{wire:?}");
        let compactions = run.exits(0).events("compacted").len();
        assert!(compactions >= 2);
        assert_eq!(
            (run.outcome()["iterations"].as_u64(), run.events("usage").len()),
            (Some(21), 21 + compactions)
        );
        let used: u64 =
            run.events("usage").iter().map(|usage| usage["input_tokens"].as_u64().unwrap()).sum();
        assert_eq!(run.outcome()["usage"]["input_tokens"], used);

        let requests = server.requests();
        let fresh =
            &requests[requests.iter().rposition(|request| request.tools.is_empty()).unwrap() + 1];
        let [Item::User(message)] = &fresh.items[..] else { panic!("{:?}", fresh.items) };
        assert!(message.starts_with("the task\n"));
        ["Pages were read.", "made.txt"].iter().for_each(|part| assert_has(message, part));
        assert_eq!(fresh.system, requests[0].system);
    }
}

#[test]
fn the_model_sees_the_results_that_filled_the_window() {
    let page = |first: u32| json!({ "file_path": "numbers", "offset": first, "limit": 637 });
    for (pages, is_cut) in [(2, false), (12, true)] {
        let mut step = 0;
        let server = ModelServer::with(Wire::Messages, move |request| {
            step += 1;
            match step {
                _ if request.tools.is_empty() => Reply::text("Pages were read."),
                1 => (0..pages)
                    .fold(Reply::call("Bash", json!({ "command": "echo small" })), |reply, at| {
                        reply.and_call("Read", page(1 + at * 300))
                    })
                    .usage(16_000, 0, 10),
                _ => Reply::text("Done."),
            }
        })
        .context_window(24_000);
        let project = project();
        let run =
            project.run_on(Wire::Messages, &server).args(["--context-window", "24000"]).finish();
        assert_eq!((run.exits(0).events("compacted").len(), server.overflows()), (1, 0));
        let last = server.requests().pop().unwrap();
        let whole =
            run.outputs().into_iter().filter(|it| last.last_user_text().contains(it.trim_end()));
        assert_eq!(whole.count(), if is_cut { 1 } else { 3 });
        assert_eq!(
            last.last_user_text().matches("for lack of room").count(),
            if is_cut { 12 } else { 0 }
        );
    }
}

#[test]
fn an_overflow_is_compacted_even_if_the_summariser_fails() {
    for wire in Wire::ALL {
        let server = pager(wire, 20, 300, |_| Reply::fault(Fault::Overflow)).context_window(8000);
        let run = project().run_on(wire, &server).finish();
        assert_eq!(run.exits(0).events("compacted").len(), server.overflows(), "{wire:?}");
        assert!(
            server.overflows() > 0
                && server.refusals().is_empty()
                && run.events("retry").is_empty()
        );
        assert_has(run.warnings(), "without a summary");
    }
}

#[test]
fn stops_if_compaction_frees_nothing() {
    let server = pager(Wire::Messages, 20, 10, |_| Reply::text("Summary."));
    let run = project().run_on(Wire::Messages, &server).args(["--context-window", "1500"]).finish();
    assert_has(run.fails(1, "failed", "context_overflow"), "--context-window");
    assert!(server.request_count() <= 2);

    let replies = vec![
        Reply::call("Glob", json!({ "pattern": "*" })),
        Reply::fault(Fault::Overflow),
        Reply::text("Summary."),
        Reply::fault(Fault::Overflow),
    ];
    project()
        .run_on(Wire::Messages, &ModelServer::scripted(Wire::Messages, replies))
        .finish()
        .fails(1, "failed", "context_overflow");
}

#[test]
fn two_thousand_steps_fit_a_small_window_with_flat_memory() {
    let project = project();
    let summaries = Arc::new(AtomicU32::new(0));
    let counter = Arc::clone(&summaries);
    let summarise = move |_: &Request| {
        Reply::text(format!("Summary {}.", counter.fetch_add(1, Ordering::Relaxed)))
    };
    let server = pager(Wire::Chat, 2000, 700, summarise).context_window(32_000);
    let running = project
        .run_on(Wire::Chat, &server)
        .args(["--context-window", "32000", "--max-iterations", "2001"])
        .start();
    let peak_kib = |after_requests| {
        for count in 1..=after_requests {
            wait_until("the run goes on", || server.request_count() >= count);
        }
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", running.child.id())).unwrap();
        status
            .split("VmHWM:")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap()
    };
    // Some 10 MB of results pass between these two.
    let (early, late) = (peak_kib(300), peak_kib(1900));
    assert!(late < early + 2048, "{early} KiB grew to {late} KiB");
    assert_eq!(running.finish().exits(0).outcome()["iterations"], 2001);
    assert!(summaries.load(Ordering::Relaxed) >= 2);
    assert_eq!((server.refusals(), server.overflows()), (vec![], 0));
}
