//! Ends the jobs whose process was killed.

use super::keep::Keeper;
use super::store::{JobFolder, JobRecord};
use crate::advice::Front;
use crate::environment::{Environment, Secrets};
use crate::event::{Failure, FailureKind};
use crate::journal::Store;
use crate::run::Owner;
use crate::workflow::{TaskOutcome, side_patches_in};
use crate::workspace::remove_unneeded_copies;

/// Keeps the work of each, and removes its workspace. Returns a sentence for each.
pub(crate) async fn sweep(env: &Environment, secrets: &Secrets) -> Vec<String> {
    let Ok(home) = env.reckon_home() else { return Vec::new() };
    let mut notes = Vec::new();
    for entry in home.join("workspaces").read_dir().into_iter().flatten().flatten() {
        let id = entry.file_name().to_string_lossy().into_owned();
        let Ok(folder) = JobFolder::hold(&home, &id) else { continue };
        let Some(mut record) = folder.load_record() else {
            folder.discard_workspace();
            continue;
        };
        if record.hosted_attempt.is_some() {
            remove_runs(&record.id, env);
        }
        if record.outcome.is_none() {
            let how = end_killed(&folder, &mut record, env, secrets).await;
            notes.push(format!("job {id} was killed{how}"));
            let _ = folder.save_record(&record);
        }
        folder.remove_workspace(&record);
    }
    notes
}

/// Gives the record its outcome. Returns the end of a sentence on what became of the work.
async fn end_killed(
    folder: &JobFolder,
    record: &mut JobRecord,
    env: &Environment,
    secrets: &Secrets,
) -> String {
    let before = record.publishing.clone();
    let mut task_outcome = before.unwrap_or_else(|| TaskOutcome::on(&record.branch));
    task_outcome.commit = None;
    task_outcome.publication_unknown = record.publishing.is_some();
    task_outcome.side_patches = side_patches_in(&folder.kept);
    let mut keeper = Keeper {
        folder,
        record,
        generated_files: &record.generated_files,
        env,
        secrets,
        front: Front::Job,
        warnings: task_outcome.side_patches.iter().map(|patch| patch.notice(Front::Job)).collect(),
        task_outcome: &mut task_outcome,
    };
    // Its warnings say what is missing.
    let _ = keeper.salvage().await;
    let mut remarks = keeper.warnings;
    if let Some(patch) = &task_outcome.patch {
        remarks.insert(0, format!("its work is in {}", patch.display()));
    }
    if task_outcome.publication_unknown {
        remarks.push(format!("it may have pushed {}", record.branch));
    }
    task_outcome.log = Some(folder.log());
    task_outcome
        .end(Err(Failure::new(FailureKind::Interrupted, "reckon was killed during the job")));
    record.outcome = Some(task_outcome);
    if remarks.is_empty() {
        return " before it changed anything".to_owned();
    }
    format!("; {}", remarks.join("; "))
}

/// The server keeps the log of its jobs. A run that is still going stays.
fn remove_runs(job_id: &str, env: &Environment) {
    let Ok(store) = Store::of(env) else { return };
    let owner = Some(Owner::Job(job_id.to_owned()).to_string());
    for run in store.all() {
        if run.header().is_ok_and(|header| header.options.part_of == owner) {
            let _ = run.remove();
        }
    }
    remove_unneeded_copies(env);
}
