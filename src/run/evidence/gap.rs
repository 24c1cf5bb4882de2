//! Why something could not be found out, in words for the evidence's reasons.

use crate::advice::{Control, Front};
use crate::evidence::Tree;

#[derive(Clone, PartialEq)]
pub(super) enum Gap {
    /// No extra run was called for.
    NotAsked,
    SwitchedOff,
    OutsideGit,
    NoSnapshot,
    /// With the system's reason.
    NoPrivateCopy(String),
    /// With the file's path.
    NoCopyOf(String),
    OutOfTime(Tree),
    Failed(Tree, String),
}

#[derive(Default)]
pub(super) struct Gaps(Vec<Gap>);

impl Gaps {
    pub(super) fn add(&mut self, gap: Gap) {
        if !self.0.contains(&gap) {
            self.0.push(gap);
        }
    }

    pub(super) fn has(&self, is_wanted: impl Fn(&Gap) -> bool) -> bool {
        self.0.iter().any(is_wanted)
    }

    pub(super) fn reasons(&self, front: Front) -> impl Iterator<Item = String> {
        const UNKNOWN: &str =
            "so it is not known whether tests were changed, or what failed at the start";
        let require = front.name(Control::Require);
        self.0.iter().map(move |gap| match gap {
            Gap::NotAsked => format!(
                "The checks were not run without the change. To have that done, {}.",
                front.set_to(Control::Require, "proven")
            ),
            Gap::SwitchedOff => {
                format!("No check was run an extra time ({}).", front.name(Control::NoEvidence))
            }
            Gap::OutsideGit => {
                format!("This folder is not in git, {UNKNOWN}. With {require}, reckon finds out.")
            }
            Gap::NoSnapshot => format!("There is no snapshot of the starting files, {UNKNOWN}."),
            Gap::NoPrivateCopy(why) => {
                format!("The checks could not be run on other versions of the files: {why}.")
            }
            Gap::NoCopyOf(path) => format!(
                "The checks could not be run on other versions of the files, as `{path}` was too large to keep."
            ),
            Gap::OutOfTime(tree) => {
                format!("The run of the checks {} ran out of time.", tree.described())
            }
            Gap::Failed(tree, why) => {
                format!("The checks could not be run {}: {why}.", tree.described())
            }
        })
    }
}
