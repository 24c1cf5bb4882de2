//! What differs from one forge's API to another's.

use reqwest::Url;
use serde::Serialize;

#[derive(Clone, Serialize)]
pub(crate) struct NewPullRequest {
    pub(crate) title: String,
    pub(crate) body: String,
    pub(crate) head: String,
    pub(crate) base: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) draft: bool,
}

impl NewPullRequest {
    /// For a forge that has no other way to say that it is a draft.
    pub(super) fn mark_draft_in_title(&mut self) {
        self.draft = false;
        self.title.insert_str(0, "WIP: ");
    }
}

pub(super) trait Dialect: Sync {
    /// Where its token is looked for, in this order.
    fn token_variables(&self) -> &'static [&'static str];

    /// The path of the API on a server that also holds the repositories.
    fn api_path(&self) -> &'static str;

    /// The API, if `host` is the forge's own public service.
    fn public_api(&self, _host: &str) -> Option<&'static str> {
        None
    }

    /// Whether the URL alone shows that an API is this forge's.
    fn recognises(&self, _api: &Url) -> bool {
        false
    }

    /// Adds what a user may leave out of the API's URL.
    fn complete(&self, _api: &mut Url) {}

    /// For the `Accept` header.
    fn media_type(&self) -> &'static str;

    /// The query for one page, from 1, of the pull requests that may come from `branch`.
    /// `None` if there is no need to look at that page.
    fn search(&self, owner: &str, branch: &str, page: usize) -> Option<Query>;

    /// The query for one page, from 1, of any list.
    fn page(&self, page: usize) -> Query;

    fn reviews(&self, api: &Url) -> Reviews;

    /// Whether only an admin may ask for a user's rights, and anyone for the possible assignees.
    fn lists_writers_as_assignees(&self) -> bool {
        false
    }

    /// Whether it lets anyone who may read begin a push, so that a dry run proves nothing.
    fn lets_readers_begin_a_push(&self) -> bool {
        false
    }

    /// Puts a pull request into the form that this forge takes.
    fn adapt(&self, _pull: &mut NewPullRequest) {}
}

/// How a forge tells which comments on lines are resolved.
pub(super) enum Reviews {
    /// Each review lists its comments, and they say so.
    ListedByReview,
    /// The pull request lists all, and only the GraphQL API at this URL knows.
    ResolvedInGraph(Url),
}

pub(super) type Query = Vec<(&'static str, String)>;
