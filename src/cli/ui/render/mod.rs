//! Events as lines for a person, in a live run and in a transcript alike.

mod summary;

use std::time::Duration;

use console::Style;

use super::call_tree::{CallTree, Nesting};
use super::output::{harmless, labelled, paint};
use super::{evidence, tries};
use crate::config::LoopTool;
use crate::event::{CheckResult, EventKind, HookVerdict, Outcome, Place, RunStarted, Usage};
use crate::evidence::EvidenceRun;
use crate::text;
use crate::text::counted;
use crate::tools::subject_of_call;

const DIFF_LINES: usize = 40;
const FAILURE_LINES: usize = 12;
const FILES_NAMED: usize = 10;
const LINE_BYTES: usize = 200;
/// Of a sub-agent's text, and of its name.
const NESTED_TEXT_LINES: usize = 4;
const NAME_BYTES: usize = 28;

pub(crate) struct Renderer {
    pub(crate) fancy: bool,
    verbose: bool,
    calls: CallTree,
    /// `reckon verify` has no agent to speak of.
    has_agent: bool,
    /// A run with tries cannot be resumed, even if none of them began.
    has_tries: bool,
    /// The run is a conversation, whose checks can be off.
    has_turns: bool,
    pub(crate) is_replay: bool,
    /// The last call of a replay failed so. If the script goes on, that was expected. Otherwise
    /// the run's failure shows it.
    held_error: Option<String>,
}

impl Renderer {
    pub(crate) fn new(fancy: bool, verbose: bool) -> Self {
        Self {
            fancy,
            verbose,
            calls: CallTree::new(verbose),
            has_agent: true,
            has_tries: false,
            has_turns: false,
            is_replay: false,
            held_error: None,
        }
    }

    fn dim(&self, text: &str) -> String {
        paint(text, Style::new().dim(), self.fancy)
    }

    /// Every line is harmless.
    pub(crate) fn lines(&mut self, event: &EventKind, place: &Place, run_id: &str) -> Vec<String> {
        let goes_on = matches!(event, EventKind::Text { .. } | EventKind::ToolStarted { .. });
        self.has_turns |= matches!(event, EventKind::TurnFinished(_));
        let mut lines = Vec::new();
        if goes_on && let Some(error) = self.held_error.take() {
            lines.push(self.dim(&format!("  ✓ an error, as expected: {error}")));
        }
        lines.extend(match event {
            EventKind::ToolStarted { call_id, tool, input } => {
                let label = format!("● {}", one_line(tool));
                let subject = one_line(&subject_of_call(tool, input));
                let nesting = match LoopTool::named(tool) {
                    Some(LoopTool::Agent) => {
                        Nesting::Agent(harmless(&text::abridge(&subject, NAME_BYTES)))
                    }
                    Some(LoopTool::Code) => Nesting::Script,
                    // A skill may start a sub-agent.
                    Some(LoopTool::Skill) => Nesting::Script,
                    None => Nesting::None,
                };
                let line = labelled(&label, Style::new().cyan(), &subject, self.fancy);
                self.calls.start(place, call_id, line, nesting)
            }
            EventKind::ToolFinished { call_id, output, is_error, diff, .. } => {
                let is_expected = *is_error && self.is_replay && place.parent_call_id.is_none();
                let result = match diff {
                    _ if is_expected => self.hold_error(output),
                    Some(diff) => self.diff(diff),
                    None if self.verbose => self.indented(output, usize::MAX),
                    None if *is_error => self.indented(output, FAILURE_LINES),
                    None => Vec::new(),
                };
                self.calls.finish(place, call_id, result)
            }
            EventKind::Text { text } if place.agent_id.is_some() && !self.verbose => {
                self.calls.indent(place, self.indented(text, NESTED_TEXT_LINES))
            }
            _ => {
                let lines = self.lines_of(event, run_id);
                self.calls.indent(place, lines)
            }
        });
        lines
    }

    /// Puts lines that stand for no event at their place in the tree.
    pub(crate) fn indent(&self, place: &Place, lines: Vec<String>) -> Vec<String> {
        self.calls.indent(place, lines)
    }

    fn hold_error(&mut self, output: &str) -> Vec<String> {
        let error = output.strip_prefix("Error: ").unwrap_or(output);
        self.held_error = Some(if self.verbose { error.to_owned() } else { one_line(error) });
        Vec::new()
    }

    /// For all events but those of calls.
    fn lines_of(&mut self, event: &EventKind, run_id: &str) -> Vec<String> {
        match event {
            EventKind::RunStarted(started) if !started.has_agent() => {
                self.has_agent = false;
                Vec::new()
            }
            EventKind::RunStarted(started) => {
                self.has_tries = !started.tries.is_empty();
                self.started(started, run_id)
            }
            EventKind::Text { text } => vec![harmless(text.trim())],
            EventKind::Thinking { text } if self.verbose => self.indented(text, usize::MAX),
            EventKind::Output { message, server: Some(server), .. } => {
                vec![self.dim(&format!("[{server}] {message}"))]
            }
            EventKind::Output { message, .. } => vec![self.dim(message)],
            EventKind::ToolProgress { .. } if self.verbose => {
                progress(event).iter().map(|text| self.dim(&format!("  {text}"))).collect()
            }
            EventKind::CheckFinished(check) => self.check(check),
            EventKind::EvidenceRunFinished(run) => self.evidence_run(run),
            EventKind::RepairStarted { evidence } => evidence::repair_lines(evidence, self.fancy),
            EventKind::TryStarted(which) => tries::started(which, self.fancy),
            EventKind::TryFinished(outcome) => tries::finished(outcome, self.fancy),
            EventKind::CheckSkipped(check) => {
                vec![self.dim(&format!("- check skipped: {}", check.reason))]
            }
            EventKind::Retry { message, wait_ms, .. } => {
                let text = format!("{}; trying again in {}", one_line(message), duration(*wait_ms));
                vec![labelled("retry:", Style::new().yellow(), &text, self.fancy)]
            }
            EventKind::ModelSwitched(switch) => {
                vec![labelled("fallback:", Style::new().yellow(), &switch.message, self.fancy)]
            }
            EventKind::HookFinished(run) => {
                let label = if run.verdict == HookVerdict::Failed { "warning:" } else { "hook:" };
                let line =
                    |remark: String| labelled(label, Style::new().yellow(), &remark, self.fancy);
                Vec::from_iter(run.remark().map(line))
            }
            EventKind::HostRefused(refused) => {
                vec![labelled("refused:", Style::new().yellow(), &refused.message, self.fancy)]
            }
            EventKind::Compacted { message, .. } | EventKind::Cleared { message, .. } => {
                vec![self.dim(message)]
            }
            EventKind::Warning { message } => {
                vec![labelled("warning:", Style::new().yellow(), message, self.fancy)]
            }
            EventKind::Steered { text } => {
                vec![labelled("↪ steered:", Style::new().blue(), &one_line(text), self.fancy)]
            }
            EventKind::TurnFinished(outcome) => self.turn_summary(outcome),
            EventKind::RunFinished(outcome) => self.summary(outcome, run_id),
            _ => Vec::new(),
        }
    }

    fn started(&self, started: &RunStarted, run_id: &str) -> Vec<String> {
        let who = started.who();
        let verb = if started.resumed { "resuming" } else { "run" };
        let phase =
            started.phase.as_ref().map(|phase| format!(" · phase {phase}")).unwrap_or_default();
        let mut lines = vec![
            self.dim(&format!("{verb} {run_id} · {who} · sandbox {}{phase}", started.sandbox)),
        ];
        if self.verbose && !started.withheld_env.is_empty() {
            lines.push(self.dim(&format!(
                "withheld from commands (see --pass-env): {}",
                started.withheld_env.join(", ")
            )));
        }
        lines
    }

    /// The first line of `text`, and its last ones.
    fn indented(&self, text: &str, most: usize) -> Vec<String> {
        let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
        let left_out = lines.len().saturating_sub(most);
        let shown = lines.iter().enumerate().filter_map(|(index, line)| match index {
            1 if left_out > 0 => Some(format!("… {}", counted(left_out, "more line"))),
            _ if (1..=left_out).contains(&index) => None,
            _ => Some(if self.verbose {
                (*line).to_owned()
            } else {
                text::abridge(line, 2 * LINE_BYTES).into_owned()
            }),
        });
        shown.map(|line| self.dim(&format!("  {line}"))).collect()
    }

    fn diff(&self, diff: &str) -> Vec<String> {
        let hunks: Vec<_> = diff.lines().skip_while(|line| !line.starts_with("@@")).collect();
        let most = if self.verbose { usize::MAX } else { DIFF_LINES };
        let shown = hunks
            .iter()
            .take(most)
            .map(|line| format!("  {}", self.diff_line(&text::abridge(line, LINE_BYTES))));
        let rest = hunks.len().saturating_sub(most);
        shown
            .chain((rest > 0).then(|| self.dim(&format!("  … {}", counted(rest, "more line")))))
            .collect()
    }

    pub(crate) fn diff_line(&self, line: &str) -> String {
        let style = match line.bytes().next() {
            Some(b'+') => Style::new().green(),
            Some(b'-') => Style::new().red(),
            _ => Style::new().dim(),
        };
        paint(line, style, self.fancy)
    }

    fn check(&self, check: &CheckResult) -> Vec<String> {
        let (label, style) = if check.passed {
            ("✓ check passed:", Style::new().green())
        } else {
            ("✗ check failed:", Style::new().red())
        };
        let mut lines = vec![labelled(
            label,
            style,
            &format!("{} ({})", one_line(&check.name), duration(check.duration_ms)),
            self.fancy,
        )];
        if self.verbose || !check.passed {
            lines.extend(
                self.indented(&check.output, if self.verbose { usize::MAX } else { FAILURE_LINES }),
            );
        }
        lines
    }

    fn evidence_run(&self, run: &EvidenceRun) -> Vec<String> {
        let name = one_line(&run.name);
        let took = duration(run.duration_ms);
        let mut lines = vec![self.dim(&format!("· {name} {} ({took})", run.result_in_words()))];
        if self.verbose {
            lines.extend(self.indented(&run.output, usize::MAX));
        }
        lines
    }
}

pub(crate) fn expenses(outcome: &Outcome) -> String {
    format!(
        "{} · {} · {} · exit {}",
        counted(outcome.iterations, "iteration"),
        spending(outcome.usage),
        duration(outcome.duration_ms),
        outcome.exit_code
    )
}

pub(crate) fn changed_files(files: &[String]) -> String {
    let more = if files.len() > FILES_NAMED { ", …" } else { "" };
    match files.len() {
        0 => "no files changed".to_owned(),
        count => format!(
            "{} changed: {}{more}",
            counted(count, "file"),
            files[..count.min(FILES_NAMED)].join(", ")
        ),
    }
}

/// A server's progress in a few words.
pub(crate) fn progress(event: &EventKind) -> Option<String> {
    let EventKind::ToolProgress { server, message, progress, total } = event else { return None };
    let total = total.map(|total| format!("/{total}")).unwrap_or_default();
    Some(format!("{server}: {progress}{total} {}", one_line(message)).trim_end().to_owned())
}

/// `ms` is in Unix milliseconds.
pub(crate) fn time_of(ms: u64) -> String {
    // The formatter refuses a year of five digits.
    let age = Duration::from_millis(ms).min(Duration::from_hours(24 * 365 * 8000));
    humantime::format_rfc3339_seconds(std::time::UNIX_EPOCH + age).to_string()
}

pub(crate) fn one_line(text: &str) -> String {
    text::abridge(text.trim(), LINE_BYTES).replace('\n', " ⏎ ")
}

pub(crate) fn spending(usage: Usage) -> String {
    let tokens = token_count(usage.total_tokens());
    match usage.cost_usd {
        Some(usd) => format!("{tokens} tokens · {}", dollars(usd)),
        None if usage.total_tokens() == 0 => "0 tokens".to_owned(),
        None => format!("{tokens} tokens · cost unknown"),
    }
}

pub(crate) fn token_count(count: u64) -> String {
    match count {
        ..10_000 => count.to_string(),
        10_000..1_000_000 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.2}M", count as f64 / 1e6),
    }
}

pub(crate) fn dollars(usd: f64) -> String {
    format!("${usd:.*}", if usd > 0.0 && usd < 0.1 { 4 } else { 2 })
}

fn duration(ms: u64) -> String {
    match ms {
        ..1000 => format!("{ms}ms"),
        1000..60_000 => format!("{:.1}s", ms as f64 / 1e3),
        _ => humantime::format_duration(Duration::from_secs(ms / 1000)).to_string(),
    }
}
