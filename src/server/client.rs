//! The other side of the API, for `reckon job submit` and the like.

use std::time::Duration;

use eventsource_stream::Eventsource;
use futures::StreamExt;
use reqwest::{Method, RequestBuilder, Response, Url};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, sleep};

use super::problem::Problem;
use super::task::{Filter, Me, NewTask, Task, TaskPage};
use crate::net;
use crate::workflow::TaskEvent;

/// A stream shows that it lives every few seconds.
const SILENCE: Duration = Duration::from_secs(30);
/// How long a server that has gone away is waited for, while following a task.
const PATIENCE: Duration = Duration::from_secs(120);
const PAUSE: Duration = Duration::from_millis(500);
const SUBMIT_ATTEMPTS: u32 = 3;
const MAX_BODY: usize = 128 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ClientError {
    #[error("{0}")]
    Refused(Problem),
    #[error("{0}")]
    Unreachable(String),
}

#[derive(Clone)]
pub(crate) struct Client {
    http: reqwest::Client,
    url: Url,
    token: String,
    pub(crate) project: String,
}

impl Client {
    /// With no `project`, the token's only one, or for an admin `default`.
    pub(crate) async fn connect(
        url: Url,
        token: String,
        authority: Option<Vec<u8>>,
        project: Option<String>,
    ) -> Result<Self, ClientError> {
        let build = || {
            let builder = match authority {
                Some(pem) => reqwest::Client::builder()
                    .connect_timeout(net::CONNECT_TIMEOUT)
                    .tls_certs_only(reqwest::Certificate::from_pem_bundle(&pem)?),
                None => net::client_for(&url),
            };
            // A redirect would take the token with it.
            builder.read_timeout(SILENCE).redirect(reqwest::redirect::Policy::none()).build()
        };
        let http = build().map_err(|error| {
            ClientError::Unreachable(format!("cannot set up HTTPS: {}", net::root_cause(&error)))
        })?;
        let mut client = Self { http, url, token, project: project.clone().unwrap_or_default() };
        if project.is_none() {
            let me: Me = client.json(client.request(Method::GET, &["api", "me"])).await?;
            let names: Vec<_> = me.projects.iter().map(|project| project.name.as_str()).collect();
            client.project = match names[..] {
                [only] => only.to_owned(),
                [] if me.admin => "default".to_owned(),
                _ => {
                    return Err(ClientError::Refused(super::ProblemKind::Invalid.because(
                        format!(
                            "name a project with --project or RECKON_PROJECT: {}",
                            names.join(", ")
                        ),
                    )));
                }
            };
        }
        Ok(client)
    }

    pub(crate) fn link_to(&self, task: &Task) -> String {
        format!("{}/#/{}/{}", self.url.as_str().trim_end_matches('/'), task.project, task.id)
    }

    fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.url.clone();
        url.path_segments_mut()
            .iter_mut()
            .for_each(|segments| _ = segments.pop_if_empty().extend(path));
        self.http.request(method, url).bearer_auth(&self.token)
    }

    fn about_tasks(&self, method: Method, rest: &[&str]) -> RequestBuilder {
        self.request(
            method,
            &[&["api", "projects", &self.project, "background-tasks"], rest].concat(),
        )
    }

    fn unreachable(&self, why: &str) -> ClientError {
        ClientError::Unreachable(format!(
            "cannot use the server at {}: {why}; check --server, and that `reckon serve` runs there",
            self.url
        ))
    }

    async fn body(&self, mut response: Response) -> Result<Vec<u8>, ClientError> {
        let mut body = Vec::new();
        while body.len() < MAX_BODY
            && let Some(chunk) = response
                .chunk()
                .await
                .map_err(|error| self.unreachable(&net::root_cause(&error)))?
        {
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, ClientError> {
        let response = request
            .send()
            .await
            .map_err(|error| self.unreachable(&net::explain_tls(net::root_cause(&error))))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        Err(serde_json::from_slice(&self.body(response).await?).map_or_else(
            |_| self.unreachable(&format!("it answers {status}")),
            ClientError::Refused,
        ))
    }

    async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, ClientError> {
        serde_json::from_slice(&self.body(self.send(request).await?).await?)
            .map_err(|_| self.unreachable("its answer is not reckon's"))
    }

    /// The key makes it safe to try again after a lost answer.
    pub(crate) async fn submit(&self, task: &NewTask, key: &str) -> Result<Task, ClientError> {
        let mut attempt = 1;
        loop {
            match self
                .json(self.about_tasks(Method::POST, &[]).header("idempotency-key", key).json(task))
                .await
            {
                Err(ClientError::Unreachable(_)) if attempt < SUBMIT_ATTEMPTS => sleep(PAUSE).await,
                submitted => return submitted,
            }
            attempt += 1;
        }
    }

    pub(crate) async fn list(
        &self,
        mut filter: Filter,
        most: usize,
    ) -> Result<Vec<Task>, ClientError> {
        let mut tasks = Vec::new();
        loop {
            filter.limit = Some((most - tasks.len()).min(200) as u32);
            let page: TaskPage =
                self.json(self.about_tasks(Method::GET, &[]).query(&filter)).await?;
            filter.cursor = page.next_cursor.filter(|_| !page.tasks.is_empty());
            tasks.extend(page.tasks);
            if filter.cursor.is_none() || tasks.len() >= most {
                return Ok(tasks);
            }
        }
    }

    pub(crate) async fn show(&self, id: &str) -> Result<Task, ClientError> {
        self.json(self.about_tasks(Method::GET, &[id])).await
    }

    pub(crate) async fn cancel(&self, id: &str) -> Result<Task, ClientError> {
        self.json(self.about_tasks(Method::POST, &[id, "cancel"])).await
    }

    pub(crate) async fn retry(&self, id: &str) -> Result<Task, ClientError> {
        self.json(self.about_tasks(Method::POST, &[id, "retry"])).await
    }

    pub(crate) async fn patch(&self, id: &str) -> Result<Vec<u8>, ClientError> {
        self.body(self.send(self.about_tasks(Method::GET, &[id, "patch"])).await?).await
    }

    /// Passes on the events so far or, to `follow`, all until the task has ended. Returns the task.
    pub(crate) async fn events(
        &self,
        id: &str,
        follow: bool,
        events: Sender<TaskEvent>,
    ) -> Result<Task, ClientError> {
        let (mut last_id, mut reached_at) = (String::new(), None::<Instant>);
        loop {
            let round = async {
                // A task that had ended before the stream began has no events after it.
                let task = self.show(id).await?;
                let request = self
                    .about_tasks(Method::GET, &[id, "events"])
                    .query(&[("follow", follow)])
                    .header("last-event-id", &last_id);
                let mut stream = self.send(request).await?.bytes_stream().eventsource();
                reached_at = Some(Instant::now());
                while let Some(sent) = stream.next().await {
                    reached_at = Some(Instant::now());
                    let sent = sent.map_err(|_| self.unreachable("the stream broke"))?;
                    last_id = sent.id;
                    if let Ok(event) = serde_json::from_str(&sent.data) {
                        let _ = events.send(event).await;
                    }
                }
                reached_at = Some(Instant::now());
                Ok(task)
            };
            match round.await {
                Ok(task) if !follow || !task.status.is_active() => return Ok(task),
                Ok(_) => sleep(PAUSE / 5).await,
                Err(ClientError::Unreachable(_))
                    if follow && reached_at.is_some_and(|at| at.elapsed() < PATIENCE) =>
                {
                    sleep(PAUSE).await
                }
                Err(error) => return Err(error),
            }
        }
    }
}
