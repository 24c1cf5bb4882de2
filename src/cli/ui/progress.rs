//! Shows a run as it goes: progress on stderr, and the final answer on stdout.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::output::harmless;
use super::render::{Renderer, one_line, spending};
use super::{output, render};
use crate::cli::flags::GlobalFlags;
use crate::event::{EventKind, Outcome, Place, Usage};
use crate::text;

pub(crate) struct Progress {
    renderer: Renderer,
    quiet: bool,
    /// The item or job around the run has the last word.
    is_one_among_several: bool,
    /// Its first line is the text that has no line end yet.
    spinner: Option<ProgressBar>,
    unfinished_line: String,
    /// The text of the latest reply, as far as it was shown.
    shown_text: String,
    /// The current reply's text comes in fragments, so its `text` events say nothing new.
    streaming: bool,
    iteration: u64,
    usage: Option<Usage>,
}

impl Progress {
    pub(crate) fn new(global: &GlobalFlags) -> Self {
        let fancy = output::is_fancy();
        let spinner = (fancy && !global.quiet).then(|| {
            let style =
                ProgressStyle::with_template("{prefix}\n{spinner:.cyan} {msg:.dim} {elapsed:.dim}");
            let spinner = ProgressBar::new_spinner()
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
            spinner.enable_steady_tick(Duration::from_millis(100));
            spinner.with_message("iteration 1 ·")
        });
        let renderer = Renderer::new(fancy, global.verbose);
        Self {
            renderer,
            quiet: global.quiet,
            is_one_among_several: false,
            spinner,
            unfinished_line: String::new(),
            shown_text: String::new(),
            streaming: false,
            iteration: 0,
            usage: None,
        }
    }

    pub(crate) fn of_one_among_several(global: &GlobalFlags) -> Self {
        Self { is_one_among_several: true, ..Self::new(global) }
    }

    pub(crate) fn of_replay(global: &GlobalFlags) -> Self {
        let mut progress = Self::new(global);
        progress.renderer.is_replay = true;
        progress
    }

    pub(crate) fn show(&mut self, kind: &EventKind, place: &Place, run_id: &str) {
        match kind {
            // A script has its whole text at once.
            EventKind::TextDelta { .. } if self.renderer.is_replay => return,
            EventKind::TextDelta { text } if !self.quiet => return self.stream(text),
            EventKind::Text { .. } if place.agent_id.is_some() => {}
            EventKind::Text { .. } if self.streaming => return,
            EventKind::Text { text } => self.shown_text.clone_from(text),
            EventKind::CheckStarted { name, .. } | EventKind::EvidenceRunStarted { name, .. } => {
                self.set_activity(&format!("checking {}", text::abridge(&one_line(name), 40)))
            }
            EventKind::ToolFinished { .. } | EventKind::CheckFinished(_) => {
                self.set_activity(&format!("iteration {}", self.iteration + 1))
            }
            EventKind::ToolStarted { .. } => {
                self.set_activity(&format!("iteration {}", self.iteration))
            }
            EventKind::ToolProgress { .. } => {
                self.set_activity(&text::abridge(&render::progress(kind).unwrap_or_default(), 40))
            }
            EventKind::Retry { .. } | EventKind::ModelSwitched(_) | EventKind::TryFinished(_) => {
                self.streaming = false
            }
            EventKind::Usage { iteration, usage } => {
                self.streaming = false;
                self.iteration = *iteration;
                self.usage = Some(usage.added_to(self.usage));
            }
            _ => {}
        }
        if !self.unfinished_line.is_empty() {
            self.end_line(self.unfinished_line.len());
        }
        if let EventKind::RunFinished(outcome) = kind {
            if let Some(spinner) = self.spinner.take() {
                spinner.finish_and_clear();
            }
            if self.is_one_among_several {
                return;
            }
            self.conclude(outcome);
        }
        if !self.quiet || kind.is_warning() {
            let lines = self.renderer.lines(kind, place, run_id);
            self.print(&lines);
        }
    }

    fn set_activity(&self, activity: &str) {
        let message =
            harmless(&format!("{activity} · {} ·", spending(self.usage.unwrap_or_default())));
        if let Some(spinner) = &self.spinner {
            spinner.set_message(message);
        }
    }

    fn conclude(&self, outcome: &Outcome) {
        let identity =
            |stream: BorrowedFd| rustix::fs::fstat(stream).map(|stat| (stat.st_dev, stat.st_ino));
        let on_one_screen =
            identity(std::io::stdout().as_fd()) == identity(std::io::stderr().as_fd());
        let just_shown = !self.quiet && on_one_screen && self.shown_text.trim() == outcome.output;
        if !outcome.output.is_empty() && !just_shown {
            output::line(&outcome.output);
        }
        if self.quiet
            && let Some(failure) = &outcome.error
        {
            output::error(&failure.message);
        }
    }

    fn stream(&mut self, text: &str) {
        if !std::mem::replace(&mut self.streaming, true) {
            self.shown_text.clear();
        }
        self.shown_text += text;
        let width =
            self.spinner.as_ref().map(|_| usize::from(console::Term::stderr().size().1).max(20));
        for piece in text.split_inclusive([' ', '\n']) {
            self.unfinished_line += piece;
            let line = &self.unfinished_line;
            if piece.ends_with('\n') {
                self.end_line(line.len());
            } else if width.is_some_and(|width| console::measure_text_width(line) >= width) {
                self.end_line(line.trim_end().rfind(' ').map_or(line.len(), |space| space + 1));
            }
        }
        self.show_unfinished_line();
    }

    fn end_line(&mut self, end: usize) {
        let line = harmless(self.unfinished_line.drain(..end).as_str().trim_end());
        self.show_unfinished_line();
        self.print(&[line]);
    }

    fn show_unfinished_line(&self) {
        if let Some(spinner) = &self.spinner {
            spinner.set_prefix(harmless(&self.unfinished_line));
        }
    }

    pub(crate) fn print(&self, lines: &[String]) {
        let print = || output::painted_note(&lines.join("\n"));
        match &self.spinner {
            _ if lines.is_empty() => {}
            Some(spinner) => spinner.suspend(print),
            None => print(),
        }
    }
}
