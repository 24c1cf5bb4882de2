//! What items and jobs share: several runs under one deadline and one budget, in a throwaway
//! checkout whose files become commits. Knows no phase and no forge.

mod checkout;
pub(crate) mod commit_text;
mod error;
mod events;
mod group;
mod outcome;
mod pre_commit;
mod template;

pub(crate) use checkout::{Checkout, GeneratedFiles};
pub(crate) use error::FileError;
pub(crate) use events::{Reporter, Stage, TaskEvent, TaskEventKind};
pub(crate) use group::RunGroup;
pub(crate) use outcome::TaskOutcome;
pub(crate) use pre_commit::PRE_COMMIT_HOOK;
pub(crate) use template::RunTemplate;
