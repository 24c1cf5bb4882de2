//! What `serve`, `token`, `worker` and `operator` share.

use std::time::SystemTime;

use rustix::process::{Resource, getrlimit, setrlimit};

use crate::cli::flags::JobFlags;
use crate::cli::invocation::Invocation;
use crate::cli::ui::output;
use crate::config::RunContext;
use crate::jobs::{self, Local};
use crate::run::{StartError, StartErrorKind};
use crate::server::Database;
use crate::workflow::RunTemplate;

pub(crate) fn tell(line: &str) {
    output::note(&format!("{} {line}", humantime::format_rfc3339_seconds(SystemTime::now())));
}

pub(crate) fn database(invocation: &Invocation) -> Result<Database, StartError> {
    Database::open(&invocation.env.reckon_home()?)
        .map_err(|why| StartError::new(StartErrorKind::Journal, why))
}

pub(crate) fn template(
    invocation: &Invocation,
    JobFlags { delivery, flags, .. }: &JobFlags,
) -> Result<RunTemplate, StartError> {
    if invocation.global.trust {
        return Err(StartError::usage(
            "--trust would let any task's repository run programs here; put the settings into a file named by --config",
        ));
    }
    // Each job holds some twenty descriptors.
    let mut limit = getrlimit(Resource::Nofile);
    let most = limit.maximum.unwrap_or(u64::MAX).min(16_384);
    limit.current = limit.current.map(|current| current.max(most));
    let _ = setrlimit(Resource::Nofile, limit);
    let mut template = invocation.template(flags, delivery, RunContext::Job)?;
    // These may hold the secrets of other projects.
    let sources = &template.input.choices.sources;
    template.isolation.hidden.extend(sources.config_file.iter().chain(&sources.mcp_files).cloned());
    Ok(template)
}

/// For jobs on this machine. It also ends those that were here when reckon was last killed.
pub(crate) async fn local(
    template: RunTemplate,
    flags: &JobFlags,
    after_a_kill: &str,
) -> Result<Local, StartError> {
    let redis =
        flags.redis.clone().or(template.input.env.get("RECKON_REDIS_URL").map(str::to_owned));
    redis.as_deref().map(jobs::check_redis).transpose().map_err(StartError::usage)?;
    jobs::sweep(template.env(), &template.secrets(&template.config(None, None)?.settings))
        .await
        .iter()
        .for_each(|note| output::warning(&format!("{note}{after_a_kill}")));
    let empty = tempfile::tempdir()
        .map_err(|error| StartError::usage(format!("cannot make a temp folder: {error}")))?;
    if let Err(error) = template.preflight(None, empty.path(), &[None]) {
        output::warning(&format!(
            "with only the settings of this machine, a task would fail: {error}"
        ));
    }
    Local::new(template, redis)
}

pub(crate) fn not_stored(problem: impl std::fmt::Display) -> StartError {
    StartError::usage(problem.to_string())
}
