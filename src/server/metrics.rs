//! Figures for Prometheus. None names a project or a user, so any token may read them.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use parking_lot::Mutex;

use super::task::Task;
use crate::event::Usage;
use crate::jobs::Gauge;

#[derive(Default)]
pub(super) struct Metrics(Mutex<Counters>);

#[derive(Default)]
struct Counters {
    /// By HTTP status.
    responses: BTreeMap<u16, u64>,
    /// By the task's status.
    finished: BTreeMap<&'static str, u64>,
    seconds: f64,
    tokens: u64,
    usd: f64,
}

impl Metrics {
    pub(super) fn note_response(&self, status: u16) {
        *self.0.lock().responses.entry(status).or_default() += 1;
    }

    /// `earlier` is what the task had spent before its last attempt.
    pub(super) fn note_finished(&self, task: &Task, earlier: Usage) {
        let mut counters = self.0.lock();
        *counters.finished.entry(task.status.as_str()).or_default() += 1;
        if let (Some(start), Some(end)) = (task.started_at, task.finished_at) {
            counters.seconds += end.saturating_sub(start) as f64 / 1e3;
        }
        let tokens = task.usage.total_tokens().saturating_sub(earlier.total_tokens());
        counters.tokens = counters.tokens.saturating_add(tokens);
        counters.usd += (task.cost_usd.unwrap_or(0.0) - earlier.cost_usd.unwrap_or(0.0)).max(0.0);
    }

    /// `stored` has the number of tasks of each status, and `gauges` are the executor's.
    pub(super) fn render(&self, mut stored: BTreeMap<String, i64>, gauges: &[Gauge]) -> String {
        for status in ["queued", "running"] {
            stored.entry(status.to_owned()).or_default();
        }
        let counters = self.0.lock();
        let mut text = Exposition::default();
        text.family("reckon_tasks", "gauge", "Stored tasks.").samples("status", &stored);
        text.family("reckon_jobs_finished_total", "counter", "Jobs that reported their end.")
            .samples("status", &counters.finished);
        text.family("reckon_job_seconds_total", "counter", "How long those took.")
            .sample(counters.seconds);
        text.family("reckon_tokens_total", "counter", "The tokens that those used.")
            .sample(counters.tokens as f64);
        text.family("reckon_cost_usd_total", "counter", "What those cost, as far as it is known.")
            .sample(counters.usd);
        text.family("reckon_http_responses_total", "counter", "Responses.")
            .samples("code", &counters.responses);
        for gauge in gauges {
            text.family(gauge.name, "gauge", gauge.help).sample(gauge.value);
        }
        text.text
    }
}

/// Writes Prometheus's text format.
#[derive(Default)]
struct Exposition {
    text: String,
    /// The name of the family that was begun last.
    name: &'static str,
}

impl Exposition {
    fn family(&mut self, name: &'static str, kind: &str, help: &str) -> &mut Self {
        self.name = name;
        let _ = writeln!(self.text, "# HELP {name} {help}\n# TYPE {name} {kind}");
        self
    }

    fn sample(&mut self, value: f64) {
        let _ = writeln!(self.text, "{} {value}", self.name);
    }

    /// One sample for each value of `label`.
    fn samples(&mut self, label: &str, counts: &BTreeMap<impl Display, impl Display>) {
        for (value, count) in counts {
            let _ = writeln!(self.text, "{}{{{label}=\"{value}\"}} {count}", self.name);
        }
    }
}
