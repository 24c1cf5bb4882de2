//! Who makes a request, and whether they may use the project that it names.

use std::collections::HashMap;

use axum::extract::{FromRequestParts, Path};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use rusqlite::Connection;

use super::connections::{Holder, Peer};
use super::transit::RequestUser;
use crate::server::problem::{Problem, ProblemKind};
use crate::server::state::Shared;
use crate::server::store::error::StoreError;
use crate::server::store::tasks::Row;
use crate::server::store::tokens::{Role, check_project_name, check_user_name};

pub(crate) struct Caller {
    pub(crate) user: String,
    pub(crate) role: Role,
    pub(crate) projects: Vec<String>,
    /// Past the user's limit, a task waits and is not refused. That is only for a service: a
    /// person behind a proxy has a person's limit, whatever the proxy's token.
    pub(crate) may_queue: bool,
    pub(crate) token: String,
}

impl FromRequestParts<Shared> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, server: &Shared) -> Result<Self, Problem> {
        let header =
            parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let Some((_, token)) = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        else {
            return Err(
                ProblemKind::Unauthorized.because("send a token, as `Authorization: Bearer TOKEN`")
            );
        };
        let holder = match server.database.holder_of(token.trim()).await {
            Err(StoreError::Damaged(why)) => return Err(ProblemKind::Unauthorized.because(why)),
            holder => holder?,
        };
        let holder = holder.ok_or_else(|| {
            ProblemKind::Unauthorized.because(
                "the token is unknown or revoked; `reckon token create` on the server makes one",
            )
        })?;
        if holder.role == Role::Worker {
            return Err(ProblemKind::Forbidden.because("a worker's token cannot use the API"));
        }
        let forwarded = forwarded_user(parts, server)?;
        let may_queue = holder.role == Role::Service && forwarded.is_none();
        let user = forwarded.unwrap_or(holder.user);
        if let Some(peer) = parts.extensions.get::<Peer>() {
            peer.belongs_to(Holder::User(user.clone()));
        }
        if let Some(RequestUser(name)) = parts.extensions.get() {
            name.get_or_init(|| user.clone());
        }
        Ok(Self {
            user,
            role: holder.role,
            projects: holder.projects,
            may_queue,
            token: token.trim().to_owned(),
        })
    }
}

/// The user that a trusted proxy names. Any other peer's header is ignored.
fn forwarded_user(parts: &Parts, server: &Shared) -> Result<Option<String>, Problem> {
    let Some(peer) = parts.extensions.get::<Peer>() else { return Ok(None) };
    if !server.proxies.iter().any(|proxy| proxy.contains(&peer.address.to_canonical())) {
        return Ok(None);
    }
    // The last header is the proxy's own.
    let Some(name) = parts.headers.get_all("x-forwarded-user").iter().next_back() else {
        return Ok(None);
    };
    let name = String::from_utf8_lossy(name.as_bytes()).into_owned();
    check_user_name(&name)
        .map_err(|why| ProblemKind::Invalid.because(format!("X-Forwarded-User: {why}")))?;
    Ok(Some(name))
}

/// A caller inside a project that is theirs. No handler gets a project's name in another way.
pub(crate) struct Member {
    pub(crate) caller: Caller,
    pub(crate) project: String,
    /// Empty on the routes that name no task.
    pub(crate) task_id: String,
}

impl Member {
    /// The task that the request names.
    pub(crate) fn task(&self, db: &Connection) -> Result<Row, Problem> {
        Row::find(db, &self.project, &self.task_id)?.ok_or_else(|| {
            ProblemKind::NotFound.because(format!("the project {} has no such task", self.project))
        })
    }
}

impl FromRequestParts<Shared> for Member {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, server: &Shared) -> Result<Self, Problem> {
        let caller = Caller::from_request_parts(parts, server).await?;
        let path = Path::<HashMap<String, String>>::from_request_parts(parts, server).await;
        let Path(mut names) =
            path.map_err(|_| ProblemKind::Invalid.because("the path is not UTF-8"))?;
        let project = names.remove("project").unwrap_or_default();
        let task_id = names.remove("id").unwrap_or_default();
        check_project_name(&project).map_err(|why| ProblemKind::Invalid.because(why))?;
        if caller.role != Role::Admin && !caller.projects.contains(&project) {
            return Err(ProblemKind::Forbidden
                .because(format!("the token is not for the project {project}")));
        }
        Ok(Self { caller, project, task_id })
    }
}
