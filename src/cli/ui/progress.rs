//! Shows a run as it goes: progress on stderr, and the final answer on stdout.

use std::cell::Cell;
use std::fmt::Write;
use std::os::fd::{AsFd, BorrowedFd};

use indicatif::{ProgressBar, ProgressState, ProgressStyle};

use super::activity::{Activity, REDRAW_EVERY};
use super::output::harmless;
use super::render::{Renderer, one_line, spending};
use super::wrap::fit;
use super::{markdown, output, render};
use crate::cli::flags::GlobalFlags;
use crate::event::{EventKind, Outcome, Place, Usage};
use crate::text;

pub(crate) struct Progress {
    pub(crate) renderer: Renderer,
    quiet: bool,
    /// The item or job around the run has the last word.
    is_one_among_several: bool,
    screen: Screen,
    activity: Activity,
    /// The part of the current reply's text that has not been printed.
    unprinted: String,
    /// The text of the latest reply, as far as it was shown.
    shown_text: String,
    /// The current reply's text comes in fragments, so its `text` events say nothing new.
    streaming: bool,
    is_after_text: Cell<bool>,
    iteration: u64,
    usage: Option<Usage>,
}

/// Where the lines go.
enum Screen {
    Stderr,
    /// It draws the activity.
    AboveSpinner(ProgressBar),
    Elsewhere(Box<dyn Fn(String)>),
}

impl Progress {
    pub(crate) fn new(global: &GlobalFlags) -> Self {
        let activity = Activity::default();
        let mut screen = Screen::Stderr;
        if output::is_fancy() && !global.quiet {
            activity.begin();
            screen = Screen::AboveSpinner(spinner_of(activity.clone()));
        }
        Self::on(screen, activity, global)
    }

    /// For a front that has the terminal to itself, and draws `activity`.
    pub(crate) fn through(
        print: impl Fn(String) + 'static,
        activity: Activity,
        global: &GlobalFlags,
    ) -> Self {
        Self { quiet: false, ..Self::on(Screen::Elsewhere(Box::new(print)), activity, global) }
    }

    fn on(screen: Screen, activity: Activity, global: &GlobalFlags) -> Self {
        Self {
            renderer: Renderer::new(output::is_fancy(), global.verbose),
            quiet: global.quiet,
            is_one_among_several: false,
            screen,
            activity,
            unprinted: String::new(),
            shown_text: String::new(),
            streaming: false,
            is_after_text: Cell::new(false),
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
            EventKind::Text { text } => {
                self.shown_text.clone_from(text);
                if !self.quiet && output::stderr_width().is_some() {
                    return self.print_block(text);
                }
            }
            EventKind::CheckStarted { name, .. } | EventKind::EvidenceRunStarted { name, .. } => {
                self.activity
                    .set_doing(&format!("checking {}", text::abridge(&one_line(name), 40)));
            }
            EventKind::ToolFinished { .. } | EventKind::CheckFinished(_) => {
                self.activity.set_doing(&format!("iteration {}", self.iteration + 1));
            }
            EventKind::ToolStarted { .. } => {
                self.activity.set_doing(&format!("iteration {}", self.iteration));
            }
            EventKind::ToolProgress { .. } => {
                self.activity
                    .set_doing(&text::abridge(&render::progress(kind).unwrap_or_default(), 40));
            }
            EventKind::Retry { .. }
            | EventKind::ModelSwitched(_)
            | EventKind::TryFinished(_)
            | EventKind::TurnFinished(_) => self.streaming = false,
            EventKind::Usage { iteration, usage } => {
                self.streaming = false;
                self.iteration = *iteration;
                self.activity.set_spent(spending(*self.usage.insert(usage.added_to(self.usage))));
            }
            _ => {}
        }
        self.print_text(self.unprinted.len());
        if let EventKind::RunFinished(outcome) = kind {
            if let Screen::AboveSpinner(spinner) = &self.screen {
                spinner.finish_and_clear();
                self.screen = Screen::Stderr;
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

    fn conclude(&self, outcome: &Outcome) {
        let identity =
            |stream: BorrowedFd| rustix::fs::fstat(stream).map(|stat| (stat.st_dev, stat.st_ino));
        let on_one_screen =
            identity(std::io::stdout().as_fd()) == identity(std::io::stderr().as_fd());
        let just_shown = !self.quiet && on_one_screen && self.shown_text.trim() == outcome.output;
        if !outcome.output.is_empty() && !just_shown {
            output::answer(&outcome.output);
        }
        if self.quiet
            && let Some(failure) = &outcome.error
        {
            output::error(&failure.message);
        }
    }

    /// A terminal gets each block of Markdown once it is whole, and a pipe each line.
    fn stream(&mut self, text: &str) {
        if !std::mem::replace(&mut self.streaming, true) {
            self.shown_text.clear();
        }
        self.shown_text += text;
        self.unprinted += text;
        self.activity.set_text(&self.unprinted);
        if !text.contains('\n') {
            return;
        }
        if output::stderr_width().is_none() {
            return self.print_text(self.unprinted.rfind('\n').map_or(0, |end| end + 1));
        }
        let settled = markdown::settled_length(&self.unprinted);
        if !self.unprinted[..settled].trim().is_empty() {
            self.print_text(settled);
        }
    }

    /// Prints the first `length` bytes of what is unprinted.
    fn print_text(&mut self, length: usize) {
        if length == 0 {
            return;
        }
        let text: String = self.unprinted.drain(..length).collect();
        self.activity.set_text(&self.unprinted);
        if output::stderr_width().is_some() {
            return self.print_block(&text);
        }
        self.print(&text.lines().map(|line| harmless(line.trim_end())).collect::<Vec<_>>());
    }

    /// The model's text stands apart from the lines around it.
    fn print_block(&self, text: &str) {
        if !text.trim().is_empty() {
            self.print_as_it_is(String::new());
            self.print_markdown(text);
            self.is_after_text.set(true);
        }
    }

    pub(crate) fn print_markdown(&self, text: &str) {
        let width = output::stderr_width().unwrap_or(usize::MAX);
        let lines = markdown::render(text, width, self.renderer.fancy);
        if !lines.is_empty() {
            self.print_as_it_is(lines.join("\n"));
        }
    }

    pub(crate) fn print(&self, lines: &[String]) {
        if let Some(first) = lines.first() {
            if self.is_after_text.take() && !first.is_empty() {
                self.print_as_it_is(String::new());
            }
            self.print_as_it_is(fit(
                &lines.join("\n"),
                output::stderr_width().unwrap_or(usize::MAX),
            ));
        }
    }

    fn print_as_it_is(&self, text: String) {
        match &self.screen {
            Screen::Stderr => output::raw_note(&text),
            Screen::AboveSpinner(spinner) => spinner.suspend(|| output::raw_note(&text)),
            Screen::Elsewhere(print) => print(text),
        }
    }
}

fn spinner_of(activity: Activity) -> ProgressBar {
    let draw = move |_: &ProgressState, drawn: &mut dyn Write| {
        let width = output::stderr_width().unwrap_or(80);
        let _ = drawn.write_str(&activity.lines(width, true, "").join("\n"));
    };
    let style = ProgressStyle::with_template("{activity}")
        .unwrap_or_else(|_| ProgressStyle::default_spinner());
    let spinner = ProgressBar::new_spinner().with_style(style.with_key("activity", draw));
    spinner.enable_steady_tick(REDRAW_EVERY);
    spinner
}
