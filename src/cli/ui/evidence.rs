//! The evidence as lines for a person, at the end of a run, an item or a job.

use console::Style;

use super::output::{labelled, paint};
use crate::evidence::{Evidence, EvidenceLevel};

pub(crate) fn style_of(level: EvidenceLevel) -> Style {
    match level {
        EvidenceLevel::Proven => Style::new().green(),
        EvidenceLevel::Passing => Style::new(),
        EvidenceLevel::None | EvidenceLevel::Altered => Style::new().yellow(),
        EvidenceLevel::Failing => Style::new().red(),
    }
}

/// Nothing where no check ran, which the line before has said.
pub(crate) fn lines(evidence: &Evidence, fancy: bool) -> Vec<String> {
    let level = evidence.level;
    let mut lines = Vec::new();
    if level != EvidenceLevel::None {
        let label = format!("  evidence: {}:", level.as_str());
        lines.push(labelled(&label, style_of(level), level.meaning(), fancy));
    }
    lines.extend(reasons(evidence, fancy));
    lines
}

pub(super) fn repair_lines(evidence: &Evidence, fancy: bool) -> Vec<String> {
    let why = format!("the evidence is `{}`", evidence.level.as_str());
    let mut lines = vec![labelled("↻ sent back:", Style::new().yellow(), &why, fancy)];
    lines.extend(reasons(evidence, fancy));
    lines
}

fn reasons(evidence: &Evidence, fancy: bool) -> impl Iterator<Item = String> {
    let line = |reason: &String| format!("    {}", reason.replace('\n', " "));
    evidence.reasons.iter().map(move |reason| paint(&line(reason), Style::new(), fancy))
}
