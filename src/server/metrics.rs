//! Figures for Prometheus. None names a project or a user, so any token may read them.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::task::Task;
use crate::jobs::Gauge;

#[derive(Default)]
pub(super) struct Metrics(Mutex<Counters>);

#[derive(Default)]
struct Counters {
    responses: BTreeMap<u16, u64>,
    finished: BTreeMap<&'static str, u64>,
    seconds: f64,
    tokens: u64,
    usd: f64,
}

impl Metrics {
    fn counters(&self) -> MutexGuard<'_, Counters> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn note_response(&self, status: u16) {
        *self.counters().responses.entry(status).or_default() += 1;
    }

    /// `earlier` is what the task had spent before its last attempt.
    pub(super) fn note_finished(&self, task: &Task, earlier: crate::event::Usage) {
        let mut counters = self.counters();
        *counters.finished.entry(task.status.as_str()).or_default() += 1;
        counters.seconds += task
            .finished_at
            .zip(task.started_at)
            .map_or(0, |(end, start)| end.saturating_sub(start)) as f64
            / 1e3;
        counters.tokens = counters
            .tokens
            .saturating_add(task.usage.total_tokens().saturating_sub(earlier.total_tokens()));
        counters.usd += (task.cost_usd.unwrap_or(0.0) - earlier.cost_usd.unwrap_or(0.0)).max(0.0);
    }

    pub(super) fn render(&self, stored: &[(String, i64)], gauges: &[Gauge]) -> String {
        let (counters, mut text) = (self.counters(), String::new());
        let mut family = |name: &str, kind: &str, help: &str, samples: Vec<(String, f64)>| {
            let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} {kind}");
            samples.iter().for_each(|(labels, value)| _ = writeln!(text, "{name}{labels} {value}"));
        };
        let by_status = |status: &str, count: f64| (format!("{{status=\"{status}\"}}"), count);
        let one = |value: f64| vec![(String::new(), value)];
        let mut tasks = BTreeMap::from([("queued", 0), ("running", 0)]);
        tasks.extend(stored.iter().map(|(status, count)| (status.as_str(), *count)));
        family(
            "reckon_tasks",
            "gauge",
            "Stored tasks.",
            tasks.iter().map(|(status, count)| by_status(status, *count as f64)).collect(),
        );
        family(
            "reckon_jobs_finished_total",
            "counter",
            "Jobs that reported their end.",
            counters
                .finished
                .iter()
                .map(|(status, count)| by_status(status, *count as f64))
                .collect(),
        );
        family(
            "reckon_job_seconds_total",
            "counter",
            "How long those took.",
            one(counters.seconds),
        );
        family(
            "reckon_tokens_total",
            "counter",
            "The tokens that those used.",
            one(counters.tokens as f64),
        );
        family(
            "reckon_cost_usd_total",
            "counter",
            "What those cost, as far as it is known.",
            one(counters.usd),
        );
        family(
            "reckon_http_responses_total",
            "counter",
            "Responses.",
            counters
                .responses
                .iter()
                .map(|(code, count)| (format!("{{code=\"{code}\"}}"), *count as f64))
                .collect(),
        );
        gauges.iter().for_each(|gauge| family(gauge.name, "gauge", gauge.help, one(gauge.value)));
        text
    }
}
