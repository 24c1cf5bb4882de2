//! GitHub, and GitHub Enterprise.

use reqwest::Url;

use super::dialect::{Dialect, Query, Reviews};

pub(super) struct GitHub;

impl Dialect for GitHub {
    fn token_variables(&self) -> &'static [&'static str] {
        &["GITHUB_TOKEN", "GH_TOKEN"]
    }

    fn api_path(&self) -> &'static str {
        "/api/v3"
    }

    fn public_api(&self, host: &str) -> Option<&'static str> {
        match host {
            "github.com" | "www.github.com" | "ssh.github.com" => Some("https://api.github.com"),
            _ => None,
        }
    }

    fn media_type(&self) -> &'static str {
        "application/vnd.github+json"
    }

    /// GitHub filters by branch, so one page is enough.
    fn search(&self, owner: &str, branch: &str, page: usize) -> Option<Query> {
        if page > 1 {
            return None;
        }
        Some(vec![("head", format!("{owner}:{branch}"))])
    }

    fn page(&self, page: usize) -> Query {
        vec![("per_page", "100".to_owned()), ("page", page.to_string())]
    }

    /// Beside `/api/v3` on a company's server, and else below the API's root.
    fn reviews(&self, api: &Url) -> Reviews {
        let mut graph = api.clone();
        let root = api.path().trim_end_matches('/');
        graph.set_path(&format!("{}/graphql", root.strip_suffix("/v3").unwrap_or(root)));
        Reviews::ResolvedInGraph(graph)
    }
}

/// Whether the API for the repositories on `host` is on `api.HOST`.
pub(super) fn has_api_subdomain(host: &str) -> bool {
    host == "github.com" || host.ends_with(".ghe.com")
}
