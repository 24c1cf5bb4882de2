//! Gitea.

use reqwest::Url;

use super::dialect::{Dialect, NewPullRequest, Query, Reviews};

const PAGE_SIZE: usize = 50;

pub(super) struct Gitea;

impl Dialect for Gitea {
    fn token_variables(&self) -> &'static [&'static str] {
        &["GITEA_TOKEN"]
    }

    fn api_path(&self) -> &'static str {
        "/api/v1"
    }

    fn recognises(&self, api: &Url) -> bool {
        api.path().ends_with(self.api_path())
    }

    fn complete(&self, api: &mut Url) {
        if api.path() == "/" {
            api.set_path(self.api_path());
        }
    }

    fn media_type(&self) -> &'static str {
        "application/json"
    }

    /// Gitea cannot filter by branch, so every page is read.
    fn search(&self, _owner: &str, _branch: &str, page: usize) -> Option<Query> {
        Some(self.page(page))
    }

    fn page(&self, page: usize) -> Query {
        vec![("limit", PAGE_SIZE.to_string()), ("page", page.to_string())]
    }

    fn reviews(&self, _api: &Url) -> Reviews {
        Reviews::ListedByReview
    }

    fn lists_writers_as_assignees(&self) -> bool {
        true
    }

    /// A reader may push to `refs/for/`, to open a pull request.
    fn lets_readers_begin_a_push(&self) -> bool {
        true
    }

    /// Gitea knows a draft by its title.
    fn adapt(&self, pull: &mut NewPullRequest) {
        if pull.draft {
            pull.mark_draft_in_title();
        }
    }
}
