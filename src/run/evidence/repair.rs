//! What the agent is told when its work goes back to it: the failing tests first, and of their
//! output only what it has not seen yet.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::facts::Facts;
use super::results::{Part, Subject, own_name, plain};
use super::verdict::Verdict;
use super::work::WorkFile;
use crate::config::Requirement;
use crate::evidence::EvidenceLevel;
use crate::runners::GIVE_UP;
use crate::test_report::is_noise;
use crate::text::{self, listed};

const MAX_NAMED: usize = 30;
const MAX_EXPLAINED: usize = 10;
/// The accounts of one test with different parameters mostly repeat its source.
const MAX_CASES_EXPLAINED: usize = 2;

#[derive(Default)]
pub(super) struct Repairs {
    /// A digest of what the last request said of each failure.
    told: BTreeMap<Subject, String>,
}

pub(super) struct Grounds<'a> {
    pub(super) facts: &'a Facts<'a>,
    pub(super) verdict: &'a Verdict,
    pub(super) requirement: Option<Requirement>,
    /// Which protected files were changed.
    pub(super) violations: Option<&'a str>,
    pub(super) max_bytes: usize,
}

impl Repairs {
    pub(super) fn request(&mut self, grounds: &Grounds) -> String {
        let Grounds { verdict, requirement, .. } = grounds;
        let mut parts = vec![opening(grounds)];
        parts.extend(grounds.violations.map(str::to_owned));
        parts.extend(self.accounts(grounds));
        // A test's own account leaves these out.
        let failed = verdict.failures.iter().flat_map(|it| &grounds.facts.now[&it.check].advice);
        let untold = failed.unique().filter(|note| !parts.iter().any(|part| part.contains(*note)));
        parts.extend(untold.cloned().collect_vec());
        let advice = match verdict.evidence.level {
            EvidenceLevel::Altered => {
                "Put the existing tests and their configuration back as they were, and make them pass by changing the code."
            }
            EvidenceLevel::Passing => {
                "Add a test that fails without your change to the code, and passes with it."
            }
            _ => "Fix the cause, without weakening, skipping or special-casing a test.",
        };
        let needs_faults = requirement.is_some() || verdict.failures.is_empty();
        if verdict.evidence.level == EvidenceLevel::Failing && needs_faults {
            parts.extend(verdict.faults.iter().cloned());
        }
        parts.push(format!(
            "{advice} Then give your final answer again. If that cannot honestly be done, start your final answer with \"{GIVE_UP}\" and the reason."
        ));
        parts.join("\n\n")
    }

    /// The output of each failure that is new, or that has changed.
    fn accounts(&mut self, grounds: &Grounds) -> Vec<String> {
        let facts = grounds.facts;
        let mut earlier = std::mem::take(&mut self.told);
        let mut news: Vec<(&Subject, String)> = Vec::new();
        let mut unchanged = Vec::new();
        for subject in in_order(grounds) {
            let account = without_noise(facts.now[&subject.check].account_of(&subject.part));
            let digest = text::digest(plain(&account));
            let name = facts.name_of(subject);
            let cases = news.iter().map(|(other, _)| facts.name_of(other));
            let cases =
                cases.filter(|other| other.contains('[') && own_name(other) == own_name(&name));
            let is_explained = cases.count() >= MAX_CASES_EXPLAINED;
            if earlier.remove(subject).as_ref() == Some(&digest) {
                unchanged.push(name);
            } else if news.len() == MAX_EXPLAINED || is_explained {
                continue;
            } else if news.iter().all(|(_, known)| *known != account) {
                news.push((subject, account));
            }
            self.told.insert(subject.clone(), digest);
        }

        let room = grounds.max_bytes / news.len().max(1);
        let mut parts = Vec::new();
        for (check, of_check) in &news.iter().chunk_by(|(subject, _)| subject.check) {
            let mut lines = vec![format!("$ {}", facts.checks[check].command())];
            for (subject, account) in of_check {
                if subject.part != Part::Whole {
                    lines.push(format!("--- {}", facts.name_of(subject)));
                }
                lines.push(text::abridge(account, room).into_owned());
            }
            parts.push(lines.join("\n"));
        }
        if !unchanged.is_empty() {
            parts.push(format!("The output is the same as last time for {}.", listed(unchanged)));
        }
        parts
    }
}

/// What the agent broke comes first.
fn in_order<'a>(grounds: &Grounds<'a>) -> Vec<&'a Subject> {
    let old = grounds.facts.already_failing();
    grounds.verdict.failures.iter().sorted_by_key(|subject| old.contains(subject)).collect()
}

fn opening(grounds: &Grounds) -> String {
    let Grounds { facts, verdict, .. } = grounds;
    if verdict.evidence.level != EvidenceLevel::Failing {
        let level = verdict.evidence.level.as_str();
        let required = grounds.requirement.map_or("", Requirement::as_str);
        let changed = facts.work.into_iter().flat_map(|work| work.changes_to_review());
        let changed = listed(changed.map(WorkFile::path));
        let mut lines = vec![format!(
            "Verification failed. The checks pass, but the evidence is `{level}`, and `{required}` is required."
        )];
        lines.extend(verdict.faults.iter().cloned());
        if verdict.evidence.level == EvidenceLevel::Altered && !changed.is_empty() {
            lines.push(format!("You changed {changed}."));
        }
        return lines.join("\n");
    }
    let new = facts.new_failures();
    let mut lines = vec!["Verification failed.".to_owned()];
    for subject in in_order(grounds).into_iter().take(MAX_NAMED) {
        let standing = match facts.start {
            _ if facts.flaky.contains(subject) => " (flaky)",
            Some(start) if subject.as_named_in(facts.now, start).passes_in(start) => {
                " (passed at the start)"
            }
            Some(_) if !new.contains(subject) => " (was already failing at the start)",
            _ => "",
        };
        lines.push(format!("FAILED {}{standing}", text::abridge(&facts.name_of(subject), 300)));
    }
    if let Some(more) = verdict.failures.len().checked_sub(MAX_NAMED).filter(|more| *more > 0) {
        lines.push(format!("and {more} more"));
    }
    if facts.already_failing().iter().any(|subject| !verdict.failures.contains(subject)) {
        lines.push(
            "What was already failing at the start is left out, and need not be fixed.".to_owned(),
        );
    }
    lines.join("\n")
}

/// All of `output`, if nothing but its ending would be left.
fn without_noise(output: &str) -> String {
    let kept: Vec<_> = output.lines().filter(|line| !is_noise(line)).collect();
    if kept.iter().all(|line| line.trim().is_empty() || line.starts_with('[')) {
        return output.trim_end().to_owned();
    }
    kept.join("\n")
}
