//! Shows an item or a job as it goes.

use console::Style;
use tokio::sync::mpsc::Receiver;

use super::output;
use super::output::labelled;
use super::progress::Progress;
use super::render::{Renderer, changed_files, expenses, one_line};
use crate::cli::flags::GlobalFlags;
use crate::detect::defines_checks;
use crate::event::{EventKind, Status};
use crate::workflow::{TaskEvent, TaskEventKind, TaskOutcome};

/// Shows the events until they end, and returns the last outcome among them.
pub(crate) async fn follow(
    global: &GlobalFlags,
    mut events: Receiver<TaskEvent>,
) -> Option<TaskOutcome> {
    let (mut view, mut last) = (View { global, run: None, fancy: output::is_fancy() }, None);
    while let Some(event) = events.recv().await {
        if global.json {
            output::json_line(&event)
        } else {
            view.show(&event)
        }
        if let TaskEventKind::ItemFinished(task_outcome)
        | TaskEventKind::JobFinished(task_outcome) = event.kind
        {
            last = Some(*task_outcome);
        }
    }
    last
}

struct View<'a> {
    global: &'a GlobalFlags,
    run: Option<Progress>,
    fancy: bool,
}

impl View<'_> {
    fn show(&mut self, event: &TaskEvent) {
        let subject = match (&event.job_id, &event.item_id) {
            (Some(id), _) => format!("job {id}"),
            (None, id) => format!("item {}", id.as_deref().unwrap_or_default()),
        };
        match &event.kind {
            TaskEventKind::OfRun(kind) => {
                self.show_of_run(kind, event.run_id.as_deref().unwrap_or_default())
            }
            TaskEventKind::ItemFinished(task_outcome)
            | TaskEventKind::JobFinished(task_outcome) => {
                self.conclude(&subject, task_outcome, event)
            }
            _ if self.global.quiet => {}
            kind => {
                let line = labelled(
                    &format!("▸ {subject}:"),
                    Style::new().blue(),
                    &one_line(&kind.headline().unwrap_or_default()),
                    self.fancy,
                );
                match &self.run {
                    Some(run) => run.print(&[line]),
                    None => output::painted_note(&line),
                }
            }
        }
    }

    fn show_of_run(&mut self, kind: &EventKind, run_id: &str) {
        if let EventKind::RunStarted(_) = kind {
            self.run = Some(Progress::of_one_among_several(self.global));
        }
        match &mut self.run {
            Some(run) => run.show(kind, run_id),
            None if self.global.quiet && !matches!(kind, EventKind::Warning { .. }) => {}
            None => Renderer::new(self.fancy, self.global.verbose)
                .lines(kind, run_id)
                .iter()
                .for_each(|line| output::painted_note(line)),
        }
        self.run.take_if(|_| matches!(kind, EventKind::RunFinished(_)));
    }

    fn conclude(&self, subject: &str, task_outcome: &TaskOutcome, event: &TaskEvent) {
        let outcome = &task_outcome.outcome;
        // The link comes last, for `tail -n 1`.
        [Some(&outcome.output), task_outcome.pr_url.as_ref()]
            .into_iter()
            .flatten()
            .filter(|text| !text.is_empty())
            .for_each(|text| output::line(text));
        if self.global.quiet {
            // Then the patch is all that there is.
            if outcome.error.is_none() && !task_outcome.pushed && task_outcome.patch.is_some() {
                task_outcome.whereabouts().iter().for_each(|place| output::note(place));
            }
            let place =
                task_outcome.whereabouts().map(|place| format!(" ({place})")).unwrap_or_default();
            return outcome
                .error
                .iter()
                .for_each(|failure| output::error(&format!("{subject}: {failure}{place}")));
        }
        let (mark, style) = match outcome.error {
            Some(_) => ('✗', Style::new().red()),
            None if outcome.verified && !task_outcome.mock => ('✓', Style::new().green()),
            None => ('✓', Style::new().yellow()),
        };
        let detail = match (&outcome.error, &task_outcome.next_phase) {
            (Some(failure), _) => failure.message.clone(),
            (None, Some(phase)) => format!("stopped before the phase {phase}"),
            _ if outcome.status == Status::NoChanges => "there is nothing to deliver".to_owned(),
            _ if outcome.verified => {
                format!("{} passed", crate::text::counted(outcome.checks.len(), "check"))
            }
            _ => "no check was configured or detected".to_owned(),
        };
        let go_on = event.item_id.as_ref().filter(|_| task_outcome.next_phase.is_some());
        let commands = || outcome.checks.iter().map(|check| check.command.as_str());
        let defining: Vec<_> = outcome
            .files_changed
            .iter()
            .filter(|path| defines_checks(path, commands()))
            .take(10)
            .map(String::as_str)
            .collect();
        let notes = [
            (!defining.is_empty()).then(|| {
                format!("look closely at {}: that defines the checks", defining.join(", "))
            }),
            task_outcome.whereabouts(),
            (!outcome.files_changed.is_empty()).then(|| changed_files(&outcome.files_changed)),
            Some(expenses(outcome)),
            task_outcome
                .log
                .as_ref()
                .filter(|_| outcome.error.is_some())
                .map(|log| format!("the log is {}", log.display())),
            go_on.map(|id| format!("to go on: reckon item run {id}")),
        ];
        output::painted_note(&format!(
            "\n{}",
            labelled(
                &format!("{mark} {subject} {}:", task_outcome.verdict()),
                style,
                &detail,
                self.fancy
            )
        ));
        notes.into_iter().flatten().for_each(|note| output::note(&format!("  {note}")));
    }
}
