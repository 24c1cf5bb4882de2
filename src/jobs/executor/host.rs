//! Prepares this machine to run other people's jobs, as a server or a worker does.

use rustix::process::{Resource, getrlimit, setrlimit};

use crate::config::Settings;
use crate::jobs;
use crate::jobs::Local;
use crate::run::StartError;
use crate::workflow::RunTemplate;

/// Each job holds some twenty descriptors.
const OPEN_FILES: u64 = 16_384;

/// What the machine's operator should know before it takes jobs.
pub(crate) enum HostWarning {
    /// A job was running when reckon was last killed. The sentence says what became of its work.
    KilledJob(String),
    /// Why a task would fail, unless its order or its repository adds to the machine's settings.
    TaskWouldFail(StartError),
}

/// Raises the process's limit of open files, as far as the system allows.
pub(crate) fn allow_many_open_files() {
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(OPEN_FILES);
    limit.current = limit.current.map(|current| current.max(wanted));
    let _ = setrlimit(Resource::Nofile, limit);
}

/// Hides the machine's config files from jobs, as they may hold the secrets of other projects.
pub(crate) fn hide_config_files(template: &mut RunTemplate) {
    let sources = &template.input.choices.sources;
    template.isolation.hidden.extend(sources.config_file.iter().chain(&sources.mcp_files).cloned());
}

/// The executor for jobs on this machine. It first ends the jobs that were here when reckon was
/// last killed. `redis` is where logs are also streamed to, and defaults to `RECKON_REDIS_URL`.
pub(crate) async fn start_executor(
    template: RunTemplate,
    redis: Option<String>,
    warn: impl Fn(HostWarning),
) -> Result<Local, StartError> {
    let redis = redis.or(template.env().get("RECKON_REDIS_URL").map(str::to_owned));
    if let Some(url) = &redis {
        jobs::check_redis(url).map_err(StartError::usage)?;
    }
    let secrets = template.secrets(&template.config(None, None)?.settings);
    for note in jobs::sweep(template.env(), &secrets).await {
        warn(HostWarning::KilledJob(note));
    }
    let empty = tempfile::tempdir()
        .map_err(|error| StartError::usage(format!("cannot make a temp folder: {error}")))?;
    if let Err(error) = template.preflight(None, empty.path(), &[None]) {
        warn(HostWarning::TaskWouldFail(error));
    }
    Local::new(template, redis)
}

/// The flags of a server that runs its own jobs. All but the sandbox's are in every order already,
/// where a project's settings can override them.
pub(crate) fn flags_beside_orders(settings: &Settings) -> Settings {
    Settings { sandbox: settings.sandbox.clone(), ..Settings::default() }
}
