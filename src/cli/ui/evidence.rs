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
    for reason in &evidence.reasons {
        lines.push(paint(&format!("    {}", reason.replace('\n', " ")), Style::new(), fancy));
    }
    lines
}
