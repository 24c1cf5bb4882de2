//! The page in a real browser, and the API under schemathesis.
#![cfg(feature = "grpc")]

use serde_json::{Value, json};

use super::gitea::Gitea;
use super::provided;
use crate::support::model_server::{ModelServer, Reply, Request, Wire};
use crate::support::service::{Service, project};
use crate::support::tasks::text;
use crate::support::{CommandExt, Project, assert_has, fixture};

const SLUG: &str =
    "import re\n\n\ndef slug(title):\n    return re.sub(r\"[^a-z0-9]\", \"-\", title.lower())\n";
const TEST: &str = "import unittest\n\nfrom slug import slug\n\n\nclass Slugs(unittest.TestCase):\n    def test_dashes(self):\n        self.assertEqual(slug(\"Hello, world!\"), \"hello-world\")\n";
const MARKUP: &str = "<img src=x onerror=alert(1)><script>alert(2)</script>";

/// Repairs `slug`, or else shows markup and waits to be cancelled.
fn reply(request: &Request) -> Reply {
    let edit = |old: &str, new: &str| json!({ "file_path": "slug.py", "old_string": old, "new_string": new });
    let reply = match (request.body.to_string().contains("onerror"), request.results().len()) {
        (true, 0) => Reply::text(MARKUP)
            .and_call("Write", json!({ "file_path": "<img src=x>.html", "content": MARKUP })),
        (true, _) => Reply::call("Bash", json!({ "command": format!("sleep 600 # {MARKUP}") })),
        (_, 0) => Reply::text("I'll see how slugs are made.")
            .and_call("Grep", json!({ "pattern": "def slug" }))
            .and_call("Read", json!({ "file_path": "slug.py" })),
        (_, 2) => Reply::call("Edit", edit("]\"", "]+\"")),
        (_, 3) if !request.last_user_text().contains("FAILED") => {
            Reply::text("A run of separators now becomes one dash.")
        }
        (_, 3) => Reply::text("The last dash is still there.")
            .and_call("Edit", edit("lower())", "lower()).strip(\"-\")")),
        _ => Reply::text("Slugs have single dashes, and none at either end."),
    };
    reply.usage(4200, 3000, 160)
}

#[test]
#[ignore = "needs Chromium and Gitea: scripts/e2e server"]
fn from_the_page_through_a_worker_to_a_pull_request() {
    let (gitea, model) = (Gitea::start(), ModelServer::with(Wire::Messages, reply));
    let project = Project::plain();
    let remote = gitea.repository().replace("://", &format!("://team:{}@", gitea.token));
    project.sh(&format!("git clone -q {remote} ."));
    project.write("slug.py", SLUG);
    project.write("test_slug.py", TEST);
    project.sh("echo __pycache__ > .gitignore; git add -A; git commit -qm slugs; git push -q");
    project.user_config(json!({ "server": { "projects": { "web": {
        "repos": [gitea.repository()],
        "forge": { "kind": "gitea", "url": gitea.url },
        "verify": { "checks": [{ "name": "test", "command": "python3 -m unittest" }] },
    } } } }));
    let service = Service::start(&project, &["--executor=workers"]);
    let _worker = service
        .worker("build-1")
        .env("GITEA_TOKEN", &gitea.token)
        .on(Wire::Messages, &model)
        .start();

    let mut browser = project.command("node");
    browser.arg(fixture("page_tour.cjs")).args([&service.url, MARKUP]);
    browser.env("TOKEN", service.token("--user ann --project web"));
    browser.envs(["E2E_CHROMIUM", "E2E_PLAYWRIGHT", "E2E_AXE"].map(|name| (name, provided(name))));
    browser.envs(std::env::var("E2E_SCREENSHOTS").map(|folder| ("E2E_SCREENSHOTS", folder)));
    let seen: Value = browser.finish().exits(0).json();

    let pulls = gitea.get("/pulls");
    assert_eq!(pulls.as_array().unwrap().len(), 1);
    assert_eq!(pulls[0]["html_url"], seen["link"]);
    assert_has(text(&pulls[0]["body"]), text(&seen["address"]));
    let branch = text(&pulls[0]["head"]["ref"]);
    assert_has(project.sh(&format!("git fetch -q; git show origin/{branch}:slug.py")), "strip");
}

#[test]
#[ignore = "needs schemathesis: scripts/e2e server"]
fn schemathesis_finds_no_fault() {
    let project = project();
    // With no worker, no generated repository is ever contacted.
    let service = Service::start(&project, &["--executor=workers", "--max-per-user=100000"]);
    // A stream that follows a waiting task would not end.
    project.write("schemathesis.toml", "[parameters]\nfollow = false\n");
    let found = project
        .command(provided("E2E_SCHEMATHESIS"))
        .args(["run", &format!("{}/openapi.json", service.url), "--seed=1", "--max-examples=50"])
        .args(["--header", &format!("Authorization: Bearer {}", service.admin)])
        .arg("--checks=not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth")
        .finish();
    assert_has(&found.exits(0).stdout, "Tested: 12");
    let metrics = service.request(&service.admin, "GET /metrics", &[], "").body;
    assert_has(&metrics, "code=\"201\"");
    crate::support::assert_lacks(metrics, "code=\"5");
}
