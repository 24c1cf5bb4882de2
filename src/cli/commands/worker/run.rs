//! Starts the worker, and reports why its server refused it.

use super::args::WorkerArgs;
use crate::cli::commands::service::{ServerLogin, job_template, show_host_warning, tell};
use crate::cli::invocation::Invocation;
use crate::cli::ui::output;
use crate::cli::{Ended, FAILED, signals};
use crate::jobs::host;
use crate::worker::{Capacity, ServerAddress, Worker};

pub(crate) async fn run(invocation: &Invocation, args: WorkerArgs) -> Ended {
    let ServerLogin { url, token, authority } = ServerLogin::of(invocation, &args.connection)?;
    let server = ServerAddress::at(&url, &token, authority)?;
    let mut template = job_template(invocation, &args.jobs)?;
    template.isolation.withheld.push("RECKON_TOKEN".to_owned());
    host::allow_many_open_files();
    let warn = |warning| show_host_warning(warning, "");
    let local = host::start_executor(template, args.jobs.redis, warn).await?;
    let name = args.name.unwrap_or_else(host_name);
    let capacity = Capacity { slots: args.slots, queue: args.queue };
    let worker = Worker::new(server, name, capacity, local, tell);

    let signals::DrainSignals { drain, stop } = signals::drain_then_stop();
    let Err(error) = worker.work(&drain, &stop).await else { return Ok(0) };
    if invocation.global.json {
        output::json_error("refused", &error.to_string(), FAILED);
    } else {
        output::error(&error.to_string());
    }
    Ok(FAILED)
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
