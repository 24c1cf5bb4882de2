//! How an agent of any kind says that it could not do the task.

use crate::event::{Failure, FailureKind};

pub(crate) const GIVE_UP: &str = "CANNOT COMPLETE:";

pub(super) fn failure_in(answer: &str) -> Option<Failure> {
    let why = reason_for_giving_up(answer)?;
    Some(Failure::new(FailureKind::GaveUp, format!("the agent could not do the task: {why}")))
}

/// The lines that are not quoted in a code block.
pub(super) fn prose(text: &str) -> impl Iterator<Item = &str> {
    let mut quoting = false;
    text.lines().map(str::trim).filter(move |line| {
        quoting ^= line.starts_with("```");
        !quoting
    })
}

/// In doubt the marker counts, since a false success costs more than a false failure.
fn reason_for_giving_up(text: &str) -> Option<String> {
    let text = crate::text::unfenced(text).trim_start_matches(['*', '#', '_', '`', '>', ' ']);
    let marker = GIVE_UP.trim_end_matches(':');
    let after = if crate::text::head(text, GIVE_UP.len()).eq_ignore_ascii_case(GIVE_UP) {
        &text[marker.len()..]
    } else {
        let line = prose(text)
            .find(|line| line.split('`').step_by(2).any(|unquoted| unquoted.contains(marker)))?;
        text[text.find(line)?..].split_once(marker)?.1
    };
    let reason = after.trim_start_matches([':', '*', '_', '`']).trim();
    Some(if reason.is_empty() { "it gave no reason".to_owned() } else { reason.to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn giving_up() {
        for (text, reason) in [
            ("CANNOT COMPLETE: no database", Some("no database")),
            ("I tried.\n\n**CANNOT COMPLETE:** no database", Some("no database")),
            ("I tried. CANNOT COMPLETE: no database", Some("no database")),
            ("Cannot complete: no database", Some("no database")),
            ("## CANNOT COMPLETE", Some("it gave no reason")),
            ("Done. The log said:\n```\nCANNOT COMPLETE: x\n```", None),
            ("Sorry — CANNOT COMPLETE: no database", Some("no database")),
            ("```\nCANNOT COMPLETE: no database\n```", Some("no database")),
            ("Fixed. It used to say:\n  Cannot complete: no lock file", None),
            ("The marker is `CANNOT COMPLETE:`, as asked.", None),
        ] {
            assert_eq!(reason_for_giving_up(text).as_deref(), reason, "{text}");
        }
    }
}
