//! A conversation at a terminal. The line editor stays open below all that is printed, so the user
//! can type at any time.

mod completion;
mod editor;
mod prompt;

use std::collections::VecDeque;
use std::io::IsTerminal;

use console::Style;
use tokio::signal::unix::{SignalKind, signal};

use self::editor::{Editor, Input};
use super::invocation::Invocation;
use super::ui::output::{self, labelled, paint};
use super::ui::progress::Progress;
use super::ui::render;
use super::{Ended, signals};
use crate::attendant::{Consent, Question, Subject};
use crate::event::{Event, EventKind};
use crate::journal::{Reader, Record, RunFolder, SteerError};
use crate::run::{
    Attachment, Canceller, Chat, ChatCommand, ChatFacts, ChatSetup, StartError, Update,
};
use crate::text;
use crate::tools::subject_of_call;

const KEYS: &str = "Type during a turn to steer it. Esc or Ctrl-C stops the turn, or skips its checks. \
For a new line, press Alt-Enter or end the line with `\\`. Tab completes `/commands` and `@files`. \
`/clear` starts a new conversation. Ctrl-D or `/exit` leaves.";
const IMAGE_ENDINGS: [&str; 5] = [".png", ".jpg", ".jpeg", ".gif", ".webp"];

pub(super) fn is_at_a_terminal() -> bool {
    std::io::stdin().is_terminal()
        && std::io::stdout().is_terminal()
        && output::stderr_width().is_some()
}

struct Front<'a> {
    invocation: &'a Invocation,
    /// Absent once the user is leaving.
    chat: Option<Chat>,
    facts: ChatFacts,
    editor: Editor,
    progress: Progress,
    /// One for each order that is not done. The first is being carried out.
    orders: VecDeque<Canceller>,
    question: Option<Question>,
    /// The last key was a Ctrl-C that had nothing to stop or to clear.
    was_warned: bool,
    has_run: bool,
    /// The user has asked for a new conversation.
    wants_new: bool,
}

pub(super) async fn converse(
    invocation: &Invocation,
    setup: ChatSetup,
    first: Option<String>,
) -> Ended {
    let earlier = setup.earlier.clone();
    let runs_checks = setup.runs_checks;
    let mut later_setup =
        ChatSetup { earlier: None, settings_from: earlier.clone(), ..setup.clone() };
    later_setup.input.choices.attachments.clear();
    let (chat, facts, mut updates) = Chat::open(setup).await?;
    let ending = signals::cancel_on_all_but_interrupt();
    let cannot = |error| StartError::usage(format!("cannot use the terminal: {error}"));
    // The editor reads Ctrl-C as a key. It is a signal only for an instant between two lines.
    let mut interrupts = signal(SignalKind::interrupt()).map_err(cannot)?;
    let (editor, mut inputs) = Editor::start(invocation, facts.commands.clone()).map_err(cannot)?;
    let progress =
        Progress::through(editor.printer(), editor.activity().clone(), &invocation.global);
    let mut front = Front {
        invocation,
        chat: Some(chat),
        facts,
        editor,
        progress,
        orders: VecDeque::new(),
        question: None,
        was_warned: false,
        has_run: earlier.is_some(),
        wants_new: false,
    };
    front.greet(runs_checks);
    if let Some(earlier) = &earlier {
        front.recall(earlier);
    }
    if let Some(first) = first {
        front.show_users(&first);
        front.take_line(first);
    }
    // It is opened before the old one is closed, so that a failure loses nothing.
    let mut next = None;
    loop {
        if std::mem::take(&mut front.wants_new) {
            match Chat::open(later_setup.clone()).await {
                Ok(opened) => {
                    next = Some(opened);
                    front.take(Input::End);
                }
                Err(error) => front.show_error(&error.worded(later_setup.input.front).message),
            }
        }
        tokio::select! {
            update = updates.recv(), if front.editor.has_room() => match update {
                Some(update) => front.show(update),
                None => {
                    let Some((chat, facts, new_updates)) = next.take() else { break };
                    updates = new_updates;
                    front.start_anew(chat, facts, runs_checks);
                }
            },
            input = inputs.recv(), if front.chat.is_some() => front.take(input.unwrap_or(Input::End)),
            _ = interrupts.recv() => front.take(Input::Stop),
            () = ending.cancelled(), if front.chat.is_some() => front.take(Input::End),
            () = tokio::time::sleep(editor::LOOK_EVERY), if !front.editor.has_room() => {}
        }
    }
    let farewell = front.dim(&front.farewell());
    front.editor.close(farewell).await.map_err(cannot)?;
    Ok(ending.exit_code().unwrap_or(0))
}

impl Front<'_> {
    fn dim(&self, text: &str) -> String {
        paint(text, Style::new().dim(), self.progress.renderer.fancy)
    }

    fn note(&self, text: &str) {
        self.progress.print(&[self.dim(text)]);
    }

    fn show_error(&self, message: &str) {
        self.progress.print(&[labelled(
            "error:",
            Style::new().red(),
            message,
            self.progress.renderer.fancy,
        )]);
    }

    fn show_users(&self, text: &str) {
        let line = labelled(prompt::MARK, Style::new().cyan(), text, self.progress.renderer.fancy);
        self.progress.print(&[String::new(), line]);
    }

    fn greet(&self, runs_checks: bool) {
        let ChatFacts { who, sandbox, checks, .. } = &self.facts;
        let checks = match &checks[..] {
            [] => "none".to_owned(),
            _ if !runs_checks => "off".to_owned(),
            commands => text::abridge(&commands.join(", "), 200).into_owned(),
        };
        let title = paint("reckon", Style::new().bold(), self.progress.renderer.fancy);
        self.progress.print(&[
            format!("{title} {}", self.dim(&format!("· {who} · sandbox {sandbox}"))),
            self.dim(&format!("checks: {checks}")),
            self.dim("/help lists the commands. Ctrl-D leaves."),
        ]);
    }

    fn farewell(&self) -> String {
        let id = &self.facts.run_id;
        if self.has_run { format!("To go on: reckon chat --resume {id}") } else { String::new() }
    }

    fn start_anew(&mut self, chat: Chat, facts: ChatFacts, runs_checks: bool) {
        self.note(format!("That conversation has ended. {}", self.farewell()).trim_end());
        self.chat = Some(chat);
        self.facts = facts;
        self.has_run = false;
        self.orders.clear();
        self.editor.activity().end();
        self.greet(runs_checks);
    }

    /// Shows where an earlier conversation has stopped.
    fn recall(&self, run: &RunFolder) {
        let mut asked = String::new();
        let mut answer = String::new();
        for record in
            Reader::open(run).into_iter().flat_map(|(_, records)| records.map_while(Result::ok))
        {
            match record {
                Record::Message { purpose, text } if purpose.is_users() => {
                    asked = text;
                    answer.clear();
                }
                Record::TurnFinished(outcome) | Record::Finished(outcome) if answer.is_empty() => {
                    answer = outcome.output;
                }
                _ => {}
            }
        }
        self.note(&format!("Going on with run {}, which ended:", run.id));
        self.show_users(&render::one_line(asked.lines().next().unwrap_or_default()));
        self.progress.print_markdown(&text::abridge(&answer, 2000));
    }

    fn take(&mut self, input: Input) {
        let was_warned = std::mem::take(&mut self.was_warned);
        match input {
            Input::Line(line) => self.take_line(line),
            Input::Stop | Input::Interrupt if !self.orders.is_empty() => self.stop(),
            Input::Stop => {}
            Input::Interrupt if !was_warned => {
                self.was_warned = true;
                self.note("Press Ctrl-C again to leave.");
            }
            Input::Interrupt | Input::End => {
                self.stop();
                self.chat = None;
            }
        }
    }

    fn stop(&mut self) {
        if self.orders.iter().skip(1).any(|order| !order.is_cancelled()) {
            self.note("What was waiting is not sent. Up brings it back.");
        }
        self.orders.iter().for_each(Canceller::cancel);
        self.editor.activity().set_doing("stopping");
        self.close_question();
    }

    fn take_line(&mut self, line: String) {
        // The indent of pasted code counts.
        let line = line.trim_end().trim_start_matches('\n');
        let line = if line.contains('\n') { line } else { line.trim_start() };
        if line.is_empty() {
            return;
        }
        if matches!(line, "/exit" | "/quit" | "exit" | "quit") {
            return self.take(Input::End);
        }
        // A command of the user's own may have that name.
        if line == "/clear" && self.is_unknown_command(line) {
            self.wants_new = true;
            return;
        }
        if let Some(question) = self.close_question() {
            match line.to_lowercase().as_str() {
                "y" | "yes" => return question.answer(Consent::Once),
                "a" | "always" => return question.answer(Consent::Always),
                "n" | "no" => return question.answer(Consent::Refused),
                // Anything else says what to do instead, and must be there before the agent goes on.
                _ => {
                    self.pass_on(line);
                    return question.answer(Consent::Refused);
                }
            }
        }
        self.pass_on(line);
    }

    /// It steers the turn that is going, or else starts the next.
    fn pass_on(&mut self, line: &str) {
        let Some(chat) = &self.chat else { return };
        let command = ChatCommand::in_line(line).map(|(command, _)| command);
        let images = self.images_in(line);
        let is_busy = self.orders.front().is_some_and(|order| !order.is_cancelled());
        if is_busy && command.is_none() && images.is_empty() {
            if self.is_unknown_command(line) {
                return self.show_error(&format!("there is no command {line}; /help lists them"));
            }
            match chat.steer(line) {
                Ok(()) => return self.note("The agent gets that at its next step."),
                Err(SteerError::NotListening) => {}
                Err(error) => return self.show_error(&error.to_string()),
            }
        }
        match chat.send(line.to_owned(), images) {
            Ok(order) => self.orders.push_back(order),
            Err(error) => return self.show_error(&error.message),
        }
        if is_busy {
            self.note("That waits until this turn has ended.");
        } else {
            self.editor.activity().begin();
        }
        if command == Some(ChatCommand::Help) {
            self.progress.print_markdown(KEYS);
            self.progress.print(&[String::new()]);
        }
    }

    fn is_unknown_command(&self, line: &str) -> bool {
        line.strip_prefix('/').is_some_and(|name| {
            name.chars().all(|it| it.is_alphanumeric() || "-_:".contains(it))
                && !self.facts.commands.iter().any(|known| known.name == name)
        })
    }

    /// The images that the line names as `@file`. The agent reads any other file itself.
    fn images_in(&self, line: &str) -> Vec<Attachment> {
        let mut images = Vec::new();
        for name in completion::mentions_in(line) {
            let path = self.invocation.env.locate(&self.invocation.cwd, name.as_ref());
            if IMAGE_ENDINGS.iter().any(|ending| name.to_lowercase().ends_with(ending))
                && path.is_file()
            {
                images.push(Attachment::of_file(name, path));
            }
        }
        images
    }

    fn close_question(&mut self) -> Option<Question> {
        self.editor.ask(None);
        self.question.take().filter(|question| !question.is_withdrawn())
    }

    fn show(&mut self, update: Update) {
        match update {
            Update::Facts(facts) => self.facts = *facts,
            Update::Event(event) => self.show_event(*event),
            Update::Question(question) => self.ask(question),
            Update::Reply(text) => self.progress.print_markdown(&text),
            Update::Diff(diff) => {
                let lines = diff
                    .lines()
                    .map(|line| self.progress.renderer.diff_line(&line.replace('\t', "    ")));
                self.progress.print(&lines.collect::<Vec<_>>());
            }
            Update::Done(result) => {
                self.orders.pop_front();
                self.close_question();
                if let Err(error) = result {
                    self.show_error(&error.message);
                }
                if self.orders.is_empty() {
                    self.editor.activity().end()
                } else {
                    self.editor.activity().begin()
                }
            }
        }
    }

    fn show_event(&mut self, mut event: Event) {
        // What a stopped call is answered with is for the model.
        if let EventKind::ToolFinished { output, is_error: true, .. } = &mut event.kind
            && self.orders.front().is_some_and(Canceller::is_cancelled)
        {
            output.clear();
        }
        self.has_run |= matches!(event.kind, EventKind::TurnFinished(_));
        self.progress.show(&event.kind, &event.place(), &event.run_id);
    }

    fn ask(&mut self, question: Question) {
        if self.orders.front().is_none_or(Canceller::is_cancelled) {
            return;
        }
        let (what, choices) = match &question.subject {
            Subject::Call { tool, input, asker, .. } => (
                format!(
                    "{tool} {}\n  needs your consent, by {asker}.",
                    text::abridge(&subject_of_call(tool, input), 4000)
                ),
                "Allow it? yes, always for this rule, or no [y/a/n]",
            ),
            Subject::Host(host) => (
                format!("A command wants to reach {host}, which is not an allowed host."),
                "Allow it? yes for this turn, always, or no [y/a/n]",
            ),
        };
        self.progress.print(&[labelled(
            "?",
            Style::new().yellow(),
            &what,
            self.progress.renderer.fancy,
        )]);
        self.editor.ask(Some(choices));
        self.question = Some(question);
    }
}
