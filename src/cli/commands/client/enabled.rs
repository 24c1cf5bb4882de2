//! What the command does, in a build with the feature `server`.

use reqwest::Url;
use serde_json::json;

use super::{ClientCommand, InProject, Submission};
use crate::cli::flags::{Connection, DEFAULT_ADDRESS};
use crate::cli::invocation::Invocation;
use crate::cli::stdin::message_from;
use crate::cli::ui::render::{changed_files, one_line, spending};
use crate::cli::ui::{output, task_progress};
use crate::cli::{Ended, FAILED, NOT_STARTED};
use crate::files;
use crate::jobs::Remote;
use crate::run::{StartError, check_message};
use crate::server::{Client, ClientError, Filter, NewTask, Task, TaskStatus};

pub(crate) struct Address {
    pub(crate) url: Url,
    pub(crate) token: String,
    pub(crate) authority: Option<Vec<u8>>,
}

impl Address {
    pub(crate) fn of(invocation: &Invocation, connection: &Connection) -> Result<Self, StartError> {
        let (env, default) = (&invocation.env, format!("http://{DEFAULT_ADDRESS}"));
        let url = Url::parse(
            connection.server.as_deref().or(env.get("RECKON_SERVER")).unwrap_or(&default).trim(),
        );
        let url = url
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none());
        let url = url.ok_or_else(|| {
            StartError::usage(
                "the server must be a URL with no password, such as https://reckon.example.com",
            )
        })?;
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_loopback = host == "localhost"
            || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback());
        if url.scheme() == "http" && !is_loopback && !connection.allow_plaintext {
            return Err(StartError::usage(format!(
                "the token would cross the network to {host} in the clear; use https, or pass --allow-plaintext"
            )));
        }
        let token = env
            .get("RECKON_TOKEN")
            .map(str::trim)
            .filter(|token| token.bytes().all(|byte| byte.is_ascii_graphic()));
        let token = token.ok_or_else(|| {
            StartError::usage(
                "set RECKON_TOKEN to a token; `reckon token create` on the server makes one",
            )
        })?;
        let authority = connection.ca_cert.as_ref().map(|path| {
            let read = files::read_regular(&env.locate(&invocation.cwd, path), files::MIB);
            read.map_err(|error| {
                StartError::usage(format!("cannot read {}: {error}", path.display()))
            })
        });
        Ok(Self { url, token: token.to_owned(), authority: authority.transpose()? })
    }
}

pub(crate) async fn run(invocation: &Invocation, command: ClientCommand) -> Ended {
    let place: &InProject = match &command {
        ClientCommand::Submit(submission) => &submission.place,
        ClientCommand::List { place, .. } => place,
        ClientCommand::Show { task, .. }
        | ClientCommand::Logs { task, .. }
        | ClientCommand::Cancel(task)
        | ClientCommand::Retry(task) => &task.place,
    };
    let Address { url, token, authority } = Address::of(invocation, &place.connection)?;
    let project = place.project.clone().or(invocation.env.get("RECKON_PROJECT").map(str::to_owned));
    let (request, status) = match &command {
        ClientCommand::Submit(submission) => (new_task(invocation, submission).await?, None),
        ClientCommand::List { status: Some(status), .. } => (
            NewTask::default(),
            Some(
                status
                    .parse::<TaskStatus>()
                    .map_err(|error| StartError::usage(format!("--status: {error}")))?,
            ),
        ),
        _ => Default::default(),
    };
    let done = async {
        perform(
            invocation,
            &Client::connect(url, token, authority, project).await?,
            command,
            request,
            status,
        )
        .await
    };
    Ok(done.await.unwrap_or_else(|error| report(invocation, &error)))
}

async fn new_task(invocation: &Invocation, given: &Submission) -> Result<NewTask, StartError> {
    let (env, prompt) = (&invocation.env, message_from(given.prompt.clone())?);
    check_message(&prompt)?;
    // A login in the URL stays here.
    let remote = match &given.repo {
        Some(path) if path.starts_with('/') => Ok(path.clone()),
        Some(repo) => Remote::parse(repo, &invocation.cwd, env).map(|remote| remote.url),
        None => Remote::origin_of(invocation.workspace(), env)
            .await
            .map(|remote| remote.url)
            .map_err(|why| format!("{why}; name the repository with --repo")),
    };
    Ok(NewTask {
        repo: remote.map_err(StartError::usage)?,
        prompt,
        base: given.base.clone(),
        name: given.name.clone(),
        agent: given.agent_name.clone().or(invocation.global.agent.map(|kind| kind.to_string())),
        environment: given.environment.clone(),
        phased: given.phased,
        draft: given.draft,
        no_push: given.no_push,
        timeout_seconds: given.timeout,
        max_cost_usd: given.max_cost,
        max_total_tokens: given.max_total_tokens,
    })
}

async fn perform(
    invocation: &Invocation,
    client: &Client,
    command: ClientCommand,
    request: NewTask,
    status: Option<TaskStatus>,
) -> Result<u8, ClientError> {
    let is_json = invocation.global.json;
    let tell = |task: &Task, line: String| {
        if is_json { output::document(task) } else { output::line(&line) }
    };
    match command {
        ClientCommand::Submit(given) => {
            let key =
                given.idempotency_key.unwrap_or_else(|| format!("{:032x}", fastrand::u128(..)));
            let task = client.submit(&request, &key).await?;
            if !is_json && !invocation.global.quiet {
                output::note(&format!(
                    "task {} is {}: {}",
                    task.id,
                    task.status,
                    client.link_to(&task)
                ));
            }
            if given.follow {
                return logs(invocation, client, &task.id, true).await;
            }
            tell(&task, task.id.clone());
        }
        ClientCommand::List { creator, limit, .. } => {
            let tasks = client
                .list(Filter { status, creator, ..Filter::default() }, limit as usize)
                .await?;
            if is_json {
                output::document(&tasks);
            } else if tasks.is_empty() {
                output::note(&format!("The project {} has no task to list.", client.project));
            } else {
                output::table(&Vec::from_iter(tasks.into_iter().map(|task| {
                    [
                        task.id.clone(),
                        standing(&task),
                        task.creator,
                        one_line(&task.title),
                        task.pr_url.unwrap_or_default(),
                    ]
                })));
            }
        }
        ClientCommand::Show { task, patch: true } => output::raw(&client.patch(&task.id).await?),
        ClientCommand::Show { task, .. } if is_json => {
            output::document(&client.show(&task.id).await?)
        }
        ClientCommand::Show { task, .. } => show(client, &client.show(&task.id).await?),
        ClientCommand::Logs { task, follow } => {
            return logs(invocation, client, &task.id, follow).await;
        }
        ClientCommand::Cancel(task) => {
            let task = client.cancel(&task.id).await?;
            tell(
                &task,
                format!(
                    "Task {} is {}.",
                    task.id,
                    if task.status.is_active() { "being stopped" } else { "cancelled" }
                ),
            );
        }
        ClientCommand::Retry(task) => {
            let task = client.retry(&task.id).await?;
            tell(&task, format!("Task {} is queued again.", task.id));
        }
    }
    Ok(0)
}

async fn logs(
    invocation: &Invocation,
    client: &Client,
    id: &str,
    follow: bool,
) -> Result<u8, ClientError> {
    let (sender, events) = tokio::sync::mpsc::channel(64);
    let (task, _) = tokio::join!(
        client.events(id, follow, sender),
        task_progress::follow(&invocation.global, events)
    );
    let task = task?;
    if task.log_expired {
        output::warning(&format!("the log has expired; the task ended as {}", task.message));
    }
    Ok(if follow { task.exit_code.unwrap_or(FAILED) } else { 0 })
}

fn standing(task: &Task) -> String {
    match task.status {
        TaskStatus::Queued => task.status.to_string(),
        TaskStatus::Running => format!("running {}%", task.progress),
        _ => task.message.clone(),
    }
}

fn show(client: &Client, task: &Task) {
    output::line(&format!("{}  {}", task.id, task.title));
    let checks = task.checks.iter().map(|check| {
        (
            "check",
            format!(
                "{}: {}",
                if check.passed { "passed" } else { "failed" },
                one_line(&check.name)
            ),
        )
    });
    let rows = [
        Some(("status", standing(task))),
        task.status.is_active().then(|| ("stage", task.message.clone())),
        task.error.as_ref().map(|failure| ("error", failure.message.clone())),
        Some(("creator", task.creator.clone())),
        Some(("repository", task.repo.clone())),
        task.worker.clone().map(|worker| ("worker", worker)),
        task.commit.as_ref().and(task.branch.clone()).map(|branch| ("branch", branch)),
        task.pr_url.clone().map(|url| ("pull request", url)),
        (!task.files_changed.is_empty()).then(|| ("changes", changed_files(&task.files_changed))),
        Some(("spent", spending(task.usage))),
        Some(("page", client.link_to(task))),
    ];
    output::table(
        &rows
            .into_iter()
            .flatten()
            .chain(checks)
            .map(|(name, value)| [name.to_owned(), value])
            .collect::<Vec<_>>(),
    );
}

/// A refusal started nothing, which is exit 2 as everywhere.
fn report(invocation: &Invocation, error: &ClientError) -> u8 {
    let (mut document, code) = match error {
        ClientError::Refused(problem) => (json!(problem), NOT_STARTED),
        ClientError::Unreachable(message) => {
            (json!({ "error": { "kind": "unreachable", "message": message } }), FAILED)
        }
    };
    (document["type"], document["exit_code"]) = ("error".into(), code.into());
    if invocation.global.json {
        output::json_line(&document)
    } else {
        output::error(&error.to_string())
    }
    code
}
