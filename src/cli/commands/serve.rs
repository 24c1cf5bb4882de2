//! `serve`, `token` and `worker`.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustix::process::{Resource, getrlimit, setrlimit};
use serde_json::json;

use super::server_args::{ExecutorKind, JobFlags, ServeArgs, TokenCommand, WorkerArgs};
use crate::cli::invocation::Invocation;
use crate::cli::ui::output;
use crate::cli::{Ended, FAILED, signals};
use crate::config::{RunContext, Settings};
use crate::jobs::{Executor, Local};
use crate::run::{StartError, StartErrorKind};
use crate::server::{Database, Listener, Policy, Role, Server, ServerLimits};
use crate::workflow::RunTemplate;
use crate::{files, jobs};

/// Longer than this, the clock cannot count.
const LONGEST: u64 = 1 << 32;

pub(crate) fn tell(line: &str) {
    output::note(&format!("{} {line}", humantime::format_rfc3339_seconds(SystemTime::now())));
}

fn database(invocation: &Invocation) -> Result<Database, StartError> {
    Database::open(&invocation.env.reckon_home()?)
        .map_err(|why| StartError::new(StartErrorKind::Journal, why))
}

fn template(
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
async fn local(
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

/// An order does not carry these.
fn refuse_flags_of_one_machine(JobFlags { flags, redis, .. }: &JobFlags) -> Result<(), StartError> {
    let given = [
        ("--allowed-tools", flags.allowed_tools.is_some()),
        ("--append-system-prompt", flags.append_system_prompt.is_some()),
        ("--add-dir", !flags.add_dir.is_empty()),
        ("--allow-read", !flags.allow_read.is_empty()),
        ("--mcp-config", !flags.mcp_config.is_empty()),
        ("--redis", redis.is_some()),
    ];
    given.iter().find(|(_, is_given)| *is_given).map_or(Ok(()), |(flag, _)| {
        Err(StartError::usage(format!(
            "{flag} is for the machine that runs a job, which with this --executor is not the server"
        )))
    })
}

pub(crate) async fn serve(invocation: &Invocation, args: ServeArgs) -> Ended {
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
            super::operator::executor(&template.input.flags, &policy.settings).await?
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

fn not_stored(problem: impl std::fmt::Display) -> StartError {
    StartError::usage(problem.to_string())
}

pub(crate) async fn token(invocation: &Invocation, command: TokenCommand) -> Ended {
    let (database, is_json) = (database(invocation)?, invocation.global.json);
    // A server makes a token at its first start.
    if database.tokens().await.map_err(not_stored)?.is_empty() {
        let home = invocation.env.reckon_home()?;
        output::note(&format!(
            "No server has used {} yet; if yours runs, give this command its RECKON_HOME.",
            home.display()
        ));
    }
    match command {
        TokenCommand::Create { user, project, service, worker, admin } => {
            let roles = [(admin, Role::Admin), (worker, Role::Worker), (service, Role::Service)];
            let role = roles
                .into_iter()
                .find(|(is_given, _)| *is_given)
                .map_or(Role::User, |(_, role)| role);
            let user = user.unwrap_or_else(|| role.to_string());
            let (id, token) = database
                .create_token(user.clone(), role, project.clone())
                .await
                .map_err(not_stored)?;
            if is_json {
                output::document(
                    &json!({ "id": id, "token": token, "user": user, "role": role, "projects": project }),
                )
            } else {
                output::line(&token)
            }
        }
        TokenCommand::List if is_json => {
            output::document(&database.tokens().await.map_err(not_stored)?)
        }
        TokenCommand::List => {
            let rows = database.tokens().await.map_err(not_stored)?.into_iter().map(|token| {
                [
                    token.id,
                    token.holder.user,
                    token.holder.role.to_string(),
                    token.holder.projects.join(","),
                    if token.revoked { "revoked" } else { "" }.to_owned(),
                ]
            });
            output::table(&rows.collect::<Vec<_>>());
        }
        TokenCommand::Revoke { id } => {
            let id = database.revoke_token(id).await.map_err(not_stored)?;
            if is_json {
                output::document(&json!({ "id": id, "revoked": true }))
            } else {
                output::line(&format!("Revoked {id}."))
            }
        }
    }
    Ok(0)
}

pub(crate) use workers::worker;

#[cfg(feature = "grpc")]
mod workers {
    use super::*;
    use crate::cli::commands::client::Address;
    use crate::worker::{self, Capacity, Pool};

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

    pub(crate) async fn worker(invocation: &Invocation, args: WorkerArgs) -> Ended {
        let Address { url, token, authority } = Address::of(invocation, &args.connection)?;
        let server =
            worker::ServerAddress::at(&url, &token, authority).map_err(StartError::usage)?;
        let mut template = template(invocation, &args.jobs)?;
        template.isolation.withheld.push("RECKON_TOKEN".to_owned());
        let name = args
            .name
            .unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into_owned());
        let (capacity, local) = (
            Capacity { slots: args.slots, queue: args.queue },
            local(template, &args.jobs, "").await?,
        );
        let ended =
            worker::work(&server, name, capacity, local, &signals::drain_then_stop(), tell).await;
        let Err(why) = ended else { return Ok(0) };
        if invocation.global.json {
            let error = json!({ "kind": "refused", "message": why });
            output::json_line(&json!({ "type": "error", "error": error, "exit_code": FAILED }));
        } else {
            output::error(&why);
        }
        Ok(FAILED)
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

    pub(crate) async fn worker(_: &Invocation, _: WorkerArgs) -> Ended {
        Err(lacks_feature("grpc"))
    }
}
