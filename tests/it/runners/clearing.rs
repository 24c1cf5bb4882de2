//! Old output leaves the conversation in large batches.

use crate::support::delegation::{runs_command, team};
use crate::support::model_server::{ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has};

/// Each step prints about 10 kB.
fn noisy(wire: Wire, steps: usize) -> ModelServer {
    team(wire, move |_, results| match results.len() {
        step if step < steps => {
            runs_command(&format!("seq -f 'test %g ok' 800; echo end of {step}")).thinking("Again.")
        }
        _ => Reply::text("Done."),
    })
}

#[test]
fn old_output_is_cleared_seldom_and_can_be_read_again() {
    for wire in Wire::ALL {
        let project = Project::plain();
        let server = noisy(wire, 40);
        let run = project.run_on(wire, &server).arg("--context-window=200000").finish();
        let batches = run.exits(0).events("cleared").len();
        assert!((1..=6).contains(&batches), "{wire:?}: {batches}");
        assert_eq!((run.events("compacted").len(), server.refusals()), (0, Vec::new()), "{wire:?}");

        let requests = server.requests();
        for request in &requests {
            assert!(request.results().iter().rev().take(3).all(|it| it.starts_with("test 1 ok")));
        }
        let note = requests[40].results()[0];
        assert!(note.ends_with("end of 0"), "{note}");
        let (_, rest) = note.split_once("kept in ").unwrap();
        let (path, _) = rest.split_once(". It ended").unwrap();
        assert_has(std::fs::read_to_string(path).unwrap(), "test 400 ok");

        project.reckon(&["resume", "--last", "again"]).on(wire, &server).finish().exits(0);
        assert_eq!(server.requests()[41].results()[0], note, "{wire:?}");
        assert_eq!(server.refusals(), [""; 0], "{wire:?}");
    }
}

#[test]
fn nothing_is_cleared_when_the_lost_cache_would_cost_more() {
    for (steps, flags) in [(6, &[][..]), (12, &["--max-iterations=13"])] {
        let server = noisy(Wire::Messages, steps);
        let run = Project::plain().run_on(Wire::Messages, &server).args(flags).finish();
        assert_eq!(run.exits(0).events("cleared").len(), 0, "{steps} steps");
    }
}

#[test]
fn clearing_comes_before_a_summary() {
    let server = noisy(Wire::Messages, 30).context_window(32_000);
    let run =
        Project::plain().run_on(Wire::Messages, &server).arg("--context-window=32000").finish();
    assert!(!run.exits(0).events("cleared").is_empty());
    assert_eq!((run.events("compacted").len(), server.overflows()), (0, 0));
}
