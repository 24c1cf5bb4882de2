//! What a machine still has of attempts that have ended. It lets go of work only once the server
//! has it.

use super::conclude::stays_here;
use crate::environment::Environment;
use crate::files::{self, MIB};
use crate::jobs::store::{JobFolder, folder_name};

/// A late patch travels in one message, behind which a health check must not wait for long.
const MAX_LATE_PATCH: u64 = 8 * MIB;
const MAX_LATE_PATCHES: usize = 10;

/// How much of an attempt the server has stored.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Delivered {
    EveryReport,
    /// Its patch, if it has one, and none of its side patches.
    OnlyThePatch,
}

/// Of an attempt whose end the server has not heard.
pub(crate) struct LatePatch {
    pub(crate) id: String,
    pub(crate) attempt: u32,
    pub(crate) bytes: Vec<u8>,
}

pub(crate) struct Leftovers<'a> {
    pub(super) env: &'a Environment,
}

impl Leftovers<'_> {
    /// `None` also while the attempt is going.
    pub(super) fn folder_of(&self, id: &str, attempt: u32) -> Option<JobFolder> {
        JobFolder::hold(&self.env.reckon_home().ok()?, &folder_name(id, attempt)).ok()
    }

    /// Removes what is kept of an attempt, unless it has work that the server lacks.
    pub(crate) fn discard(&self, id: &str, attempt: u32, delivered: Delivered) {
        if let Some(folder) = self.folder_of(id, attempt) {
            let_go(&folder, delivered);
        }
    }

    /// The patches of the latest attempts that ended here unheard, but for those that the caller
    /// `still_reports`.
    pub(crate) fn late_patches(&self, still_reports: impl Fn(&str, u32) -> bool) -> Vec<LatePatch> {
        let Ok(home) = self.env.reckon_home() else { return Vec::new() };
        let mut unheard = Vec::new();
        for entry in home.join("jobs").read_dir().into_iter().flatten().flatten() {
            // It is read without its lock, which a job that is just starting is about to take.
            if let Some(record) = JobFolder::record_in(&entry.path())
                && let Some(attempt) = record.hosted_attempt
                && record.outcome.is_some()
                && !record.is_delivered
                && !still_reports(&record.id, attempt)
            {
                unheard.push((record.created_ms, record.id, attempt));
            }
        }
        unheard.sort();
        let mut patches = Vec::new();
        while patches.len() < MAX_LATE_PATCHES
            && let Some((_, id, attempt)) = unheard.pop()
        {
            let Some(folder) = self.folder_of(&id, attempt) else { continue };
            if !folder.patch().exists() {
                let_go(&folder, Delivered::OnlyThePatch);
            } else if let Ok(bytes) = files::read_regular(&folder.patch(), MAX_LATE_PATCH) {
                patches.push(LatePatch { id, attempt, bytes });
            }
        }
        patches
    }
}

fn let_go(folder: &JobFolder, delivered: Delivered) {
    let Some(mut record) = folder.load_record() else { return folder.discard() };
    // With no outcome, the record does not say what was rescued.
    let has_more = record.outcome.as_ref().is_none_or(|task_outcome| {
        stays_here(task_outcome).is_some()
            || (delivered == Delivered::OnlyThePatch && !task_outcome.side_patches.is_empty())
    });
    if !has_more {
        return folder.discard();
    }
    record.is_delivered = true;
    let _ = folder.save_record(&record);
}
