//! `run`: one task in the current folder.

use clap::Args;

use super::item::{self, ItemRun};
use crate::cli::Ended;
use crate::cli::dry_run::dry_run;
use crate::cli::flags::RunFlags;
use crate::cli::invocation::Invocation;
use crate::cli::stdin::message_from;
use crate::cli::watch::watch;
use crate::items::Backlog;
use crate::run::RunStart;

#[derive(Args)]
pub(crate) struct RunArgs {
    /// The task, - to read it from stdin, or an item's id
    prompt: String,
    #[command(flatten)]
    flags: RunFlags,
}

pub(crate) async fn run(invocation: &Invocation, RunArgs { prompt, flags }: RunArgs) -> Ended {
    if Backlog::of(invocation.workspace()).has(&prompt) {
        let args = ItemRun { id: Some(prompt), flags, ..ItemRun::default() };
        return item::run_items(invocation, args).await;
    }
    run_task(invocation, prompt, &flags).await
}

pub(crate) async fn run_task(invocation: &Invocation, prompt: String, flags: &RunFlags) -> Ended {
    let mut request = invocation.request(flags)?.with_fallback();
    if !prompt.is_empty() && prompt.bytes().all(|byte| byte.is_ascii_digit()) {
        request.warn(format!(
            "there is no item {prompt}, so the agent gets that as its task; `reckon item list` shows the backlog"
        ));
    }
    let prompt = message_from(prompt)?;
    if flags.dry_run {
        return dry_run(invocation, &request, &prompt);
    }
    watch(invocation, request, RunStart::New { prompt }).await
}
