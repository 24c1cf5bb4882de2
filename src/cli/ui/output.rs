//! Writing to the terminal. A closed pipe is no error, and no text can control the terminal.

use std::io::{ErrorKind, IsTerminal, Write};
use std::sync::OnceLock;

use console::Style;
use serde::Serialize;

use super::markdown;
pub(crate) use super::paint::{harmless, paint};
use super::wrap::fit;

/// Why stdout could not be written, if somebody was there to read it.
pub(crate) static LOST: OnceLock<String> = OnceLock::new();

/// Whether stderr gets colours and a spinner.
pub(crate) fn is_fancy() -> bool {
    let no_colour = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    std::io::stderr().is_terminal()
        && !no_colour
        && std::env::var("TERM").is_ok_and(|term| term != "dumb")
}

/// `None` if it is no terminal, or one that can only print lines.
fn width_of(stream: impl std::os::fd::AsFd) -> Option<usize> {
    let columns = rustix::termios::tcgetwinsize(stream).ok()?.ws_col;
    let is_dumb = std::env::var("TERM").is_ok_and(|term| term == "dumb");
    (!is_dumb).then_some(if columns == 0 { 80 } else { usize::from(columns) })
}

pub(crate) fn stderr_width() -> Option<usize> {
    width_of(std::io::stderr())
}

pub(crate) fn stdout_width() -> Option<usize> {
    width_of(std::io::stdout())
}

fn fitted(text: &str, width: Option<usize>) -> String {
    width.map_or_else(|| text.to_owned(), |width| fit(text, width))
}

pub(crate) fn raw(bytes: &[u8]) {
    let mut stdout = std::io::stdout().lock();
    if let Err(error) = stdout.write_all(bytes).and_then(|()| stdout.flush())
        && error.kind() != ErrorKind::BrokenPipe
    {
        let _ = LOST.set(error.to_string());
    }
}

/// A line on stdout.
pub(crate) fn line(text: &str) {
    painted_line(&harmless(text));
}

/// A line on stdout that is already harmless.
pub(crate) fn painted_line(line: &str) {
    raw((fitted(line, stdout_width()) + "\n").as_bytes());
}

/// The agent's answer on stdout. A terminal gets its Markdown rendered.
pub(crate) fn answer(text: &str) {
    match stdout_width() {
        Some(width) => {
            raw((markdown::render(text, width, is_fancy()).join("\n") + "\n").as_bytes())
        }
        None => line(text),
    }
}

pub(crate) fn json_line(value: &impl Serialize) {
    raw((serde_json::to_string(value).unwrap_or_default() + "\n").as_bytes());
}

pub(crate) fn document(value: &impl Serialize) {
    raw((serde_json::to_string_pretty(value).unwrap_or_default() + "\n").as_bytes());
}

/// Rows on stdout, with their columns lined up.
pub(crate) fn table<const N: usize>(rows: &[[String; N]]) {
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .filter(|width| *width < 60)
            .max()
            .unwrap_or(0)
    };
    let widths: [usize; N] = std::array::from_fn(width);
    for row in rows {
        let cells: Vec<_> =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        line(cells.join("  ").trim_end());
    }
}

/// A line on stderr that is already harmless.
pub(crate) fn painted_note(line: &str) {
    raw_note(&fitted(line, stderr_width()));
}

/// The same, and fitted to the terminal already.
pub(super) fn raw_note(line: &str) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

pub(crate) fn note(text: &str) {
    painted_note(&harmless(text));
}

pub(crate) fn labelled(label: &str, style: Style, text: &str, fancy: bool) -> String {
    format!("{} {}", paint(label, style.bold(), fancy), harmless(text))
}

pub(crate) fn warning(text: &str) {
    painted_note(&labelled("warning:", Style::new().yellow(), text, is_fancy()));
}

pub(crate) fn error(text: &str) {
    painted_note(&labelled("error:", Style::new().red(), text, is_fancy()));
}

/// The one line that `--json` prints for a command that cannot do its work.
pub(crate) fn json_error(kind: impl Serialize, message: &str, exit_code: u8) {
    let error = serde_json::json!({ "kind": kind, "message": message });
    json_line(&serde_json::json!({ "type": "error", "error": error, "exit_code": exit_code }));
}

/// What a command has to say: one JSON document with `--json`, and otherwise text for a person.
pub(crate) trait Report: Serialize {
    fn print_text(&self);

    fn print(&self, json: bool)
    where
        Self: Sized,
    {
        if json { document(self) } else { self.print_text() }
    }
}
