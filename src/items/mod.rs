//! Items: backlog tasks in a repository, taken through phases. Knows no forge and no terminal.

mod backlog;
mod checkpoint;
mod phases;
mod prd;
mod prompt;
mod tools;
mod work;

use std::fs::File;
use std::path::{Path, PathBuf};

pub(crate) use backlog::{Backlog, Base, Item, Review};
pub(crate) use phases::idea::start_splitting;
pub(crate) use prd::{Prd, Story, StoryStatus};
pub(crate) use prompt::task_of;

use self::work::Work;
use crate::config::keywords;
use crate::environment::Environment;
use crate::event::{Failure, Status};
use crate::git::Repository;
use crate::run::{StartError, StartErrorKind};
use crate::workflow::{GeneratedFiles, RunGroup};
use crate::{files, text};

/// In an assignment's private folder.
pub(crate) const CHECKOUT_FOLDER: &str = "site";

keywords! {
    /// What comes next for an item.
    #[derive(Default)]
    pub(crate) enum Phase {
        #[default]
        Research = "research",
        Plan = "plan",
        Implement = "implement",
        Review = "review",
        Pr = "pr",
        Done = "done",
    }
}

/// Where and how far an item is to be taken.
pub(crate) struct Assignment<'a> {
    /// Holds the item's folder and the project's config. Research and planning read it.
    pub(crate) project_dir: &'a Path,
    pub(crate) repository: &'a Repository,
    /// For the checkout and the checkpoint.
    pub(crate) private: PathBuf,
    /// For work that is no part of the result.
    pub(crate) kept: PathBuf,
    pub(crate) until: Option<Phase>,
    pub(crate) wants_pull_request: bool,
    pub(crate) trailers: Vec<String>,
}

/// The last phase that an item is taken through.
pub(crate) fn last_phase(until: Option<Phase>, wants_pull_request: bool) -> Phase {
    let furthest = if wants_pull_request { Phase::Pr } else { Phase::Review };
    until.map_or(furthest, |until| until.min(furthest))
}

/// The phases whose agents must be able to start.
pub(crate) fn phases_to_run(
    from: Phase,
    until: Option<Phase>,
    wants_pull_request: bool,
) -> Vec<Option<&'static str>> {
    let last = last_phase(until, wants_pull_request);
    // A rejection leads back.
    let first = if from == Phase::Review { Phase::Implement } else { from };
    let all = [Phase::Research, Phase::Plan, Phase::Implement, Phase::Review, Phase::Pr];
    all.into_iter()
        .filter(|phase| (first..=last).contains(phase))
        .map(|phase| Some(phase.as_str()))
        .collect()
}

/// The item's private folder, and a lock that keeps other processes from the item.
pub(crate) fn hold(item: &Item, env: &Environment) -> Result<(PathBuf, File), StartError> {
    let key = text::digest(format!("{} {}", item.folder.display(), item.record.created));
    let home = env.reckon_home()?;
    let folder = files::resolve(&home).unwrap_or(home).join("items").join(&key[..16]);
    let lock = files::lock_folder(&folder).map_err(|error| {
        let message = match error.kind() {
            std::io::ErrorKind::WouldBlock => format!(
                "item {} is in use by another reckon process; wait for that one, or stop it",
                item.id
            ),
            _ => format!("cannot use {}: {error}; check RECKON_HOME", folder.display()),
        };
        StartError::new(StartErrorKind::Journal, message)
    })?;
    Ok((folder, lock))
}

/// Takes `item` as far as it can go. If a pull request is wanted and all went well, the item is
/// left at the phase `pr`, with the summary as the outcome's output. `generated_files` is set to
/// those of the checkout.
pub(crate) async fn advance(
    group: &mut RunGroup,
    item: &mut Item,
    assignment: Assignment<'_>,
    generated_files: &mut GeneratedFiles,
) -> Result<Status, Failure> {
    group.reporter.item_id = Some(item.id.clone());
    let mut work = Work::begin(group, item, &assignment).await?;
    let ending = phases::go_through(&mut work).await;
    generated_files.clone_from(&work.checkpoint.generated_files);
    work.end(ending).await
}
