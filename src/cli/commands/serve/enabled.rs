//! What the command does, in a build with the feature `server`.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::{ExecutorKind, ServeArgs};
use crate::cli::commands::service::{database, local, not_stored, tell, template};
use crate::cli::flags::JobFlags;
use crate::cli::invocation::Invocation;
use crate::cli::ui::output;
use crate::cli::{Ended, FAILED, signals};
use crate::config::Settings;
use crate::files;
use crate::jobs::Executor;
use crate::run::{StartError, StartErrorKind};
use crate::server::{Database, Listener, Policy, Role, Server, ServerLimits};

/// Longer than this, the clock cannot count.
const LONGEST: u64 = 1 << 32;

/// An order does not carry these.
fn refuse_flags_of_one_machine(JobFlags { flags, redis, .. }: &JobFlags) -> Result<(), StartError> {
    let given = [
        ("--allowed-tools", flags.tools.allowed_tools.is_some()),
        ("--append-system-prompt", flags.model.append_system_prompt.is_some()),
        ("--add-dir", !flags.sandbox.add_dir.is_empty()),
        ("--allow-read", !flags.sandbox.allow_read.is_empty()),
        ("--mcp-config", !flags.tools.mcp_config.is_empty()),
        ("--redis", redis.is_some()),
    ];
    given.iter().find(|(_, is_given)| *is_given).map_or(Ok(()), |(flag, _)| {
        Err(StartError::usage(format!(
            "{flag} is for the machine that runs a job, which with this --executor is not the server"
        )))
    })
}

pub(crate) async fn run(invocation: &Invocation, args: ServeArgs) -> Ended {
    let mut template = template(invocation, &args.jobs)?;
    if args.executor != ExecutorKind::Local {
        refuse_flags_of_one_machine(&args.jobs)?;
    }
    let settings = template.config(None, None)?.settings;
    let (database, home) = (database(invocation)?, invocation.env.reckon_home()?);
    let _only_one = files::lock_folder(&home.join("server")).map_err(|_| {
        StartError::usage(format!(
            "another `reckon serve` uses {}; stop it, or set RECKON_HOME to another folder",
            home.display()
        ))
    })?;
    let locate = |path: &Option<std::path::PathBuf>| {
        path.as_ref().map(|path| invocation.env.locate(&invocation.cwd, path))
    };
    let (chain, key) = (locate(&args.tls_cert), locate(&args.tls_key));
    template.isolation.hidden.extend(key.clone());
    let listener = Listener::bind(&args.listen, chain.as_deref().zip(key.as_deref()))
        .await
        .map_err(StartError::usage)?;
    let url = listener.url();
    let policy = Policy {
        url: settings.server.public_url.clone().or(listener.url_for_links()),
        settings,
        forge_is_named: template.forge_is_named,
        allows_local_repos: args.allow_local_repos,
        environment: template.environment.take(),
    };
    if policy.url.is_none() {
        output::note("Pull requests will not link to their tasks; set server.publicUrl.");
    }
    let seconds = |count: u64| Duration::from_secs(count.min(LONGEST));
    let (workers, for_workers) = workers::routes(
        &database,
        (args.executor == ExecutorKind::Workers).then(|| seconds(args.worker_grace)),
    )?;
    let executor: Arc<dyn Executor> = match workers {
        Some(workers) => workers,
        #[cfg(feature = "kubernetes")]
        None if args.executor == ExecutorKind::Kubernetes => {
            crate::cli::commands::operator::executor(&template.input.flags, &policy.settings)
                .await?
        }
        #[cfg(not(feature = "kubernetes"))]
        None if args.executor == ExecutorKind::Kubernetes => {
            return Err(crate::cli::lacks_feature("kubernetes"));
        }
        None => {
            let moved = "; a task's patch moves to `reckon job show ID --patch`";
            let local = local(template, &args.jobs, moved).await?;
            // The flags are in every order, below the project's own settings.
            Arc::new(local.with_flags(Settings {
                sandbox: policy.settings.sandbox.clone(),
                ..Settings::default()
            }))
        }
    };
    let limits = ServerLimits {
        per_user: args.max_per_user,
        per_project: args.max_per_project,
        jobs: args.max_jobs,
        drain: seconds(args.drain_timeout),
        keep_logs: seconds(args.keep_logs),
    };
    let server = Server::new(database.clone(), policy, limits, executor, tell)
        .map_err(|why| StartError::new(StartErrorKind::Config, why))?;

    let mut admin_token = None;
    if database
        .tokens()
        .await
        .map_err(not_stored)?
        .iter()
        .all(|token| token.holder.role != Role::Admin)
    {
        admin_token = Some(
            database
                .create_token("admin".to_owned(), Role::Admin, Vec::new())
                .await
                .map_err(not_stored)?
                .1,
        );
    }
    if listener.is_exposed_in_plaintext() {
        output::warning(
            "tokens cross the network in the clear; pass --tls-cert and --tls-key, or put a proxy with TLS in front",
        );
    }
    let signals = signals::drain_then_stop();
    if invocation.global.json {
        output::json_line(&json!({ "type": "listening", "url": url, "admin_token": admin_token }));
    } else {
        admin_token
            .iter()
            .for_each(|token| output::line(&format!("Admin token, shown only now: {token}")));
        output::line(&format!("Listening on {url}"));
    }
    Ok(server
        .serve(listener, for_workers, &signals)
        .await
        .inspect_err(|why| output::error(why))
        .map_or(FAILED, |()| 0))
}

#[cfg(feature = "grpc")]
mod workers {
    use super::*;
    use crate::worker::{self, Pool};

    /// The executor, if there is a `grace` for workers, and the route that they dial.
    pub(crate) fn routes(
        database: &Database,
        grace: Option<Duration>,
    ) -> Result<(Option<Arc<dyn Executor>>, axum::Router), StartError> {
        let pool = grace.map(|grace| Pool::new(grace, tell));
        Ok((
            pool.clone().map(|pool| Arc::new(pool) as _),
            worker::routes(pool, Arc::new(database.clone())),
        ))
    }
}

#[cfg(not(feature = "grpc"))]
mod workers {
    use super::*;
    use crate::cli::lacks_feature;

    pub(crate) fn routes(
        _: &Database,
        grace: Option<Duration>,
    ) -> Result<(Option<Arc<dyn Executor>>, axum::Router), StartError> {
        grace.map_or(Ok((None, axum::Router::new())), |_| Err(lacks_feature("grpc")))
    }
}
