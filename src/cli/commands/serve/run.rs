//! Starts the server with the executor that was chosen, and says where it listens.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::args::{ExecutorKind, ServeArgs};
use crate::cli::commands::service::{job_template, show_host_warning, tell};
use crate::cli::flags::JobFlags;
use crate::cli::invocation::Invocation;
use crate::cli::ui::output;
use crate::cli::{Ended, FAILED, signals};
use crate::jobs::{Executor, host};
use crate::run::StartError;
use crate::server::{Bootstrap, ServerLimits, ServerOptions, TlsFiles};

/// The clock cannot count further than this.
const MAX_SECONDS: u64 = 1 << 32;
const PATCH_ADVICE: &str = "; a task's patch moves to `reckon job show ID --patch`";

#[derive(Serialize)]
#[serde(tag = "type", rename = "listening")]
struct Listening<'a> {
    url: String,
    admin_token: Option<&'a str>,
}

impl Listening<'_> {
    fn print(&self, as_json: bool) {
        if as_json {
            return output::json_line(self);
        }
        if let Some(token) = self.admin_token {
            output::line(&format!("Admin token, shown only now: {token}"));
        }
        output::line(&format!("Listening on {}", self.url));
    }
}

pub(crate) async fn run(invocation: &Invocation, args: ServeArgs) -> Ended {
    let mut template = job_template(invocation, &args.jobs)?;
    if args.executor != ExecutorKind::Local {
        refuse_flags_of_one_machine(&args.jobs)?;
    }
    host::allow_many_open_files();
    let bootstrap = Bootstrap::begin(&mut template, options(invocation, &args)).await?;
    if !bootstrap.can_link_to_tasks() {
        output::note("Pull requests will not link to their tasks; set server.publicUrl.");
    }

    #[cfg(feature = "grpc")]
    let pool = crate::worker::Pool::new(seconds(args.worker_grace), tell);
    let settings = bootstrap.settings();
    let executor: Arc<dyn Executor> = match args.executor {
        ExecutorKind::Local => {
            let warn = |warning| show_host_warning(warning, PATCH_ADVICE);
            let local = host::start_executor(template, args.jobs.redis, warn).await?;
            Arc::new(local.with_flags(host::flags_beside_orders(settings)))
        }
        #[cfg(feature = "grpc")]
        ExecutorKind::Workers => Arc::new(pool.clone()),
        #[cfg(feature = "kubernetes")]
        ExecutorKind::Kubernetes => {
            let flags = &template.input.flags;
            Arc::new(crate::kubernetes::Cluster::connect(flags, settings, tell).await?)
        }
        #[cfg(not(feature = "grpc"))]
        ExecutorKind::Workers => return Err(crate::cli::lacks_feature("grpc")),
        #[cfg(not(feature = "kubernetes"))]
        ExecutorKind::Kubernetes => return Err(crate::cli::lacks_feature("kubernetes")),
    };
    // With another executor the route is still there, to tell a worker why it gets no jobs.
    #[cfg(feature = "grpc")]
    let bootstrap = {
        let pool = (args.executor == ExecutorKind::Workers).then_some(pool);
        let routes = crate::worker::routes(pool, bootstrap.gatekeeper());
        bootstrap.with_routes(routes)
    };
    let server = bootstrap.finish(executor).await?;

    if server.is_exposed_in_plaintext() {
        output::warning(
            "tokens cross the network in the clear; \
             pass --tls-cert and --tls-key, or put a proxy with TLS in front",
        );
    }
    let signals::DrainSignals { drain, stop } = signals::drain_then_stop();
    let listening = Listening { url: server.url(), admin_token: server.admin_token() };
    listening.print(invocation.global.json);
    if let Err(error) = server.serve(&drain, &stop).await {
        output::error(&error.to_string());
        return Ok(FAILED);
    }
    Ok(0)
}

fn options(invocation: &Invocation, args: &ServeArgs) -> ServerOptions {
    let tls = args.tls_cert.as_ref().zip(args.tls_key.as_ref()).map(|(chain, key)| TlsFiles {
        chain: invocation.env.locate(&invocation.cwd, chain),
        key: invocation.env.locate(&invocation.cwd, key),
    });
    ServerOptions {
        address: args.listen.clone(),
        tls,
        allows_local_repos: args.allow_local_repos,
        limits: ServerLimits {
            per_user: args.max_per_user,
            per_project: args.max_per_project,
            jobs: args.max_jobs,
            drain: seconds(args.drain_timeout),
            keep_logs: seconds(args.keep_logs),
        },
        tell,
    }
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count.min(MAX_SECONDS))
}

/// Refuses the flags that an order cannot carry to another machine.
fn refuse_flags_of_one_machine(JobFlags { flags, redis, .. }: &JobFlags) -> Result<(), StartError> {
    let given = [
        ("--allowed-tools", flags.tools.allowed_tools.is_some()),
        ("--disallowed-tools", !flags.tools.disallowed_tools.is_empty()),
        ("--append-system-prompt", flags.model.append_system_prompt.is_some()),
        ("--add-dir", !flags.sandbox.add_dir.is_empty()),
        ("--allow-read", !flags.sandbox.allow_read.is_empty()),
        ("--mcp-config", !flags.tools.mcp_config.is_empty()),
        ("--redis", redis.is_some()),
    ];
    for (flag, is_given) in given {
        if is_given {
            return Err(StartError::usage(format!(
                "{flag} is for the machine that runs a job, \
                 which with this --executor is not the server"
            )));
        }
    }
    Ok(())
}
