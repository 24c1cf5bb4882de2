//! What the checks show about a change. The JSON form is a public format. Knows nothing of how
//! that is found out.

use serde::{Deserialize, Serialize};

/// How far the checks can be believed, and why.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Evidence {
    pub level: EvidenceLevel,
    /// What fails without the change to the code, and passes with it. Each of the three lists names
    /// tests where they can be read, and else checks.
    pub fixed: Vec<String>,
    /// What passed at the start, and now fails, is skipped or is gone.
    pub lost: Vec<String>,
    /// What fails now, and failed at the start too.
    pub already_failing: Vec<String>,
    /// Plain sentences, which also say what could not be known.
    pub reasons: Vec<String>,
}

/// The first of these that fits.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EvidenceLevel {
    /// No check ran.
    #[default]
    None,
    /// A check fails.
    Failing,
    /// The checks pass, but not as they were at the start.
    Altered,
    /// Something fails without the change to the code and passes with it, and nothing is lost.
    Proven,
    /// The checks pass. Nothing shows that the change is the reason.
    Passing,
}

impl EvidenceLevel {
    /// The name that events use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Failing => "failing",
            Self::Altered => "altered",
            Self::Proven => "proven",
            Self::Passing => "passing",
        }
    }

    /// Such as "altered: existing tests were changed; review these".
    pub(crate) fn in_words(self) -> String {
        format!("{}: {}", self.as_str(), self.meaning())
    }

    /// What the level means, to follow its name wherever a person reads it.
    pub(crate) fn meaning(self) -> &'static str {
        match self {
            Self::None => "no check ran",
            Self::Failing => "a check fails",
            Self::Altered => "existing tests were changed; review these",
            Self::Proven => "something fails without the change and passes with it",
            Self::Passing => "no check is shown to need the change",
        }
    }
}

impl Evidence {
    /// The reason that is given when the work changed no file.
    pub(crate) const NOTHING_CHANGED: &str = "Nothing was changed.";
    /// The most names in each list. A reason says how many are left out.
    pub(crate) const MAX_NAMES: usize = 200;
    const OUTDATED: &str =
        "Files were changed after the checks ran, so this is not about the final ones.";

    /// For work that has changed since it was judged. What spoke against it stays, and a proof goes.
    pub(crate) fn mark_outdated(&mut self) {
        if self.level == EvidenceLevel::None || self.is_outdated() {
            return;
        }
        if self.level == EvidenceLevel::Proven {
            self.level = EvidenceLevel::Passing;
            self.reasons.clear();
        }
        self.fixed.clear();
        self.reasons.retain(|reason| reason != Self::NOTHING_CHANGED);
        self.reasons.insert(0, Self::OUTDATED.to_owned());
    }

    pub(crate) fn is_outdated(&self) -> bool {
        self.reasons.iter().any(|reason| reason == Self::OUTDATED)
    }

    /// For a store with little room: at most `most` names in each list, and no long text.
    #[cfg(feature = "server")]
    pub(crate) fn abridged(&self, most: usize) -> Self {
        const MAX_NAME: usize = 200;
        const MAX_REASON: usize = 1200;
        const MAX_REASONS: usize = 20;
        let shortened = |texts: &[String], most: usize, bytes: usize| -> Vec<String> {
            texts.iter().take(most).map(|it| crate::text::abridge(it, bytes).into_owned()).collect()
        };
        let mut brief = Self {
            level: self.level,
            fixed: shortened(&self.fixed, most, MAX_NAME),
            lost: shortened(&self.lost, most, MAX_NAME),
            already_failing: shortened(&self.already_failing, most, MAX_NAME),
            reasons: shortened(&self.reasons, MAX_REASONS, MAX_REASON),
        };
        if [&self.fixed, &self.lost, &self.already_failing].iter().any(|list| list.len() > most) {
            brief.reasons.push(format!("Only the first {most} names of each list are kept here."));
        }
        brief
    }
}

/// The files on which an extra run of a check is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Tree {
    /// All as they were at the start.
    Start,
    /// The changed code, with the starting tests and test configuration.
    StartingTests,
    /// The changed tests, with the starting code.
    StartingCode,
    /// All as they are now.
    Current,
}

impl Tree {
    /// To follow the name of a check.
    pub(crate) fn described(self) -> &'static str {
        match self {
            Self::Start => "on the starting files",
            Self::StartingTests => "with the starting tests put back",
            Self::StartingCode => "without the change to the code",
            Self::Current => "once more with the change",
        }
    }
}

/// One extra run of a check, made for the evidence.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EvidenceRun {
    pub name: String,
    pub command: String,
    pub tree: Tree,
    /// `None` if it ran out of time, or could not be run.
    pub passed: Option<bool>,
    pub output: String,
    pub duration_ms: u64,
}

impl EvidenceRun {
    /// Such as "fails on the starting files", to follow the name of the check.
    pub(crate) fn result_in_words(&self) -> String {
        let result = match self.passed {
            Some(true) => "passes",
            Some(false) => "fails",
            None => "did not finish",
        };
        format!("{result} {}", self.tree.described())
    }
}
