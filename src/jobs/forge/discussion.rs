//! Reads an issue or a pull request and what has been said on it, and answers there.

use std::collections::{BTreeMap, BTreeSet};

use reqwest::{StatusCode, Url};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::api::{ForgeApi, PullRequest};
use super::dialect::Reviews;
use super::error::ForgeError;
use crate::event::Failure;

/// Starts each of reckon's own comments.
const OWN_MARK: &str = "<!-- reckon -->";
const MAX_PAGES: usize = 10;
/// Only the latest so many of each kind are read.
const MAX_COMMENTS: usize = 100;
const RESOLVED_THREADS: &str = "query($owner: String!, $name: String!, $number: Int!) { \
    repository(owner: $owner, name: $name) { pullRequest(number: $number) { \
    reviewThreads(last: 100) { nodes { isResolved comments(first: 1) { nodes { fullDatabaseId } } } } } } }";

#[derive(Deserialize)]
pub(crate) struct Issue {
    pub(crate) title: String,
    pub(crate) body: Option<String>,
    pub(crate) state: Option<String>,
    /// Both forges also list a pull request as an issue.
    pub(crate) pull_request: Option<IgnoredAny>,
}

/// A comment, a review, or a comment on a line.
#[derive(Deserialize)]
pub(crate) struct Comment {
    id: u64,
    user: Option<User>,
    body: Option<String>,
    /// Of a review.
    state: Option<String>,
    #[serde(default)]
    dismissed: bool,
    pub(crate) path: Option<String>,
    pub(crate) diff_hunk: Option<String>,
    in_reply_to_id: Option<u64>,
    /// Gitea has these three. It names the resolver on a thread's first comment only.
    position: Option<u64>,
    original_position: Option<u64>,
    resolver: Option<User>,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

#[derive(Deserialize)]
struct Rights {
    permission: String,
}

#[derive(Serialize)]
struct NewComment<'a> {
    body: &'a str,
}

#[derive(Serialize)]
struct GraphQuery<'a> {
    query: &'a str,
    variables: PullRequestName<'a>,
}

#[derive(Serialize)]
struct PullRequestName<'a> {
    owner: &'a str,
    name: &'a str,
    number: u64,
}

#[derive(Deserialize)]
struct Nodes<T> {
    nodes: Vec<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Thread {
    is_resolved: bool,
    comments: Nodes<ThreadComment>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ThreadComment {
    full_database_id: String,
}

impl Comment {
    pub(crate) fn author(&self) -> &str {
        self.user.as_ref().map_or("", |user| &user.login)
    }

    pub(crate) fn text(&self) -> &str {
        self.body.as_deref().unwrap_or_default().trim()
    }

    /// A review that is neither a draft nor withdrawn.
    fn stands(&self) -> bool {
        !self.dismissed && !matches!(self.state.as_deref(), Some("PENDING" | "DISMISSED"))
    }
}

impl ForgeApi<'_> {
    pub(crate) async fn pull_request(&self, number: u64) -> Result<PullRequest, Failure> {
        let pull = self.get(self.url_of(&["pulls", &number.to_string()])).await;
        pull.map_err(|error| self.unreadable("pull request", number, &error))
    }

    pub(crate) async fn issue(&self, number: u64) -> Result<Issue, Failure> {
        let issue = self.get(self.url_of(&["issues", &number.to_string()])).await;
        issue.map_err(|error| self.unreadable("issue", number, &error))
    }

    /// Those under an issue or a pull request.
    pub(crate) async fn comments(&self, number: u64) -> Result<Vec<Comment>, Failure> {
        let comments = self.list(&["issues", &number.to_string(), "comments"]).await;
        comments.map_err(|error| self.unreadable("the comments on", number, &error))
    }

    /// The reviews that stand, and then the comments on lines whose thread is not resolved.
    pub(crate) async fn open_reviews(
        &self,
        number: u64,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Comment>, Failure> {
        let read = async {
            let mut reviews = self.list(&["pulls", &number.to_string(), "reviews"]).await?;
            reviews.retain(Comment::stands);
            let on_lines = match self.forge.dialect.reviews(&self.forge.api) {
                Reviews::ListedByReview => self.unresolved_of(number, &reviews).await?,
                Reviews::ResolvedInGraph(url) => self.unresolved_by(url, number, warnings).await?,
            };
            reviews.extend(on_lines);
            Ok(reviews)
        };
        read.await.map_err(|error| self.unreadable("the reviews of", number, &error))
    }

    async fn unresolved_of(
        &self,
        number: u64,
        reviews: &[Comment],
    ) -> Result<Vec<Comment>, ForgeError> {
        let mut all: Vec<Comment> = Vec::new();
        for review in reviews {
            let [number, id] = [number, review.id].map(|it| it.to_string());
            let url = self.url_of(&["pulls", &number, "reviews", &id, "comments"]);
            // An answer belongs to the review that began its thread.
            let comments: Vec<Comment> = self.get(url).await?;
            let thread = |it: &Comment| (it.path.clone(), it.position, it.original_position);
            let resolved: BTreeSet<_> =
                comments.iter().filter(|it| it.resolver.is_some()).map(thread).collect();
            all.extend(comments.into_iter().filter(|it| !resolved.contains(&thread(it))));
        }
        Ok(all)
    }

    async fn unresolved_by(
        &self,
        graph: Url,
        number: u64,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Comment>, ForgeError> {
        let mut all = self.list(&["pulls", &number.to_string(), "comments"]).await?;
        if all.is_empty() {
            return Ok(all);
        }
        match self.resolved_threads(graph, number).await {
            Ok(resolved) => {
                all.retain(|it| !resolved.contains(&it.in_reply_to_id.unwrap_or(it.id).to_string()))
            }
            Err(error) => warnings.push(format!(
                "the forge does not say which threads are resolved, so the agent gets all: {error}"
            )),
        }
        Ok(all)
    }

    /// The ids of their first comments.
    async fn resolved_threads(&self, url: Url, number: u64) -> Result<Vec<String>, ForgeError> {
        let variables =
            PullRequestName { owner: &self.forge.owner, name: &self.forge.name, number };
        let query = GraphQuery { query: RESOLVED_THREADS, variables };
        let answer: serde_json::Value = self.post(url, &query).await?;
        let threads = &answer["data"]["repository"]["pullRequest"]["reviewThreads"];
        let threads = Nodes::<Thread>::deserialize(threads).map_err(|_| ForgeError::NotAForge)?;
        let resolved = threads.nodes.into_iter().filter(|thread| thread.is_resolved);
        Ok(resolved.flat_map(|it| it.comments.nodes).map(|it| it.full_database_id).collect())
    }

    /// Of `comments`, those of people who may write to the repository, and none of reckon's own.
    pub(crate) async fn of_writers(
        &self,
        mut comments: Vec<Comment>,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Comment>, Failure> {
        comments.retain(|it| !it.text().is_empty() && !it.text().starts_with(OWN_MARK));
        let mut may_write = BTreeMap::new();
        for author in comments.iter().map(Comment::author) {
            if !may_write.contains_key(author) {
                let answer = self.may_write(author).await;
                let answer = answer.map_err(|it| self.failure("tell who may write to", &it))?;
                may_write.insert(author.to_owned(), answer);
            }
        }
        comments.retain(|comment| may_write[comment.author()]);
        may_write.retain(|_, may| !*may);
        if !may_write.is_empty() {
            let names = Vec::from_iter(may_write.into_keys()).join(", ");
            warnings.push(format!("comments by those who may not write are left out: {names}"));
        }
        Ok(comments)
    }

    async fn may_write(&self, user: &str) -> Result<bool, ForgeError> {
        if user.is_empty() {
            return Ok(false);
        }
        match self.get(self.url_of(&["collaborators", user, "permission"])).await {
            Ok(Rights { permission }) => Ok(matches!(&*permission, "write" | "admin" | "owner")),
            Err(ForgeError::Refused { status: StatusCode::NOT_FOUND, .. }) => Ok(false),
            Err(ForgeError::Refused { status: StatusCode::FORBIDDEN, .. })
                if self.forge.dialect.lists_writers_as_assignees() =>
            {
                let writers: Vec<User> = self.get(self.url_of(&["assignees"])).await?;
                Ok(writers.iter().any(|writer| writer.login == user))
            }
            Err(error) => Err(error),
        }
    }

    /// It is sent once, as a second try might leave two.
    pub(crate) async fn comment(&self, number: u64, text: &str) -> Result<(), Failure> {
        let url = self.url_of(&["issues", &number.to_string(), "comments"]);
        let body = format!("{OWN_MARK}\n{text}");
        let posted = self.post::<IgnoredAny>(url, &NewComment { body: &body }).await;
        posted.map(drop).map_err(|error| self.failure("comment on", &error))
    }

    async fn list(&self, path: &[&str]) -> Result<Vec<Comment>, ForgeError> {
        let mut all = BTreeMap::new();
        for page in 1..=MAX_PAGES {
            let known = all.len();
            let comments: Vec<Comment> = self.page_of(path, page).await?;
            all.extend(comments.into_iter().map(|comment| (comment.id, comment)));
            // Some lists ignore the page's number.
            if all.len() == known {
                break;
            }
        }
        let older = all.len().saturating_sub(MAX_COMMENTS);
        Ok(all.into_values().skip(older).collect())
    }

    pub(super) async fn page_of<T: DeserializeOwned>(
        &self,
        path: &[&str],
        page: usize,
    ) -> Result<T, ForgeError> {
        let mut url = self.url_of(path);
        url.query_pairs_mut().extend_pairs(self.forge.dialect.page(page));
        self.get(url).await
    }

    fn unreadable(&self, what: &str, number: u64, error: &ForgeError) -> Failure {
        let super::Forge { owner, name, token_variable, .. } = self.forge;
        let mut failure = self.failure(&format!("read {what} {number} of"), error);
        if let ForgeError::Refused {
            status: StatusCode::NOT_FOUND | StatusCode::FORBIDDEN, ..
        } = error
        {
            failure.message = format!(
                "cannot read {what} {number} of {owner}/{name}: {error}; check the number, and that \
                 {token_variable} may read issues and pull requests there"
            );
            failure.hint = None;
        }
        failure
    }
}
