//! A stand-in for the pull requests of GitHub's API. The real Gitea is in `e2e/jobs/`.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::model_server::http::{Incoming, Listener, Response};

pub const TOKEN: &str = "forge-token-0123456789";

/// What happens to the next valid request to open a pull request.
pub enum Mishap {
    Refused(Response),
    /// It is opened, and the answer is a 502.
    AnswerLost,
    /// It is opened, and the answer comes only when the channel closes.
    Held(std::sync::mpsc::Receiver<()>),
}

#[derive(Default)]
struct State {
    pulls: Vec<Value>,
    requests: Vec<Value>,
    mishaps: VecDeque<Mishap>,
    /// How many more requests get a 503.
    outage: usize,
    is_read_only: bool,
}

pub struct Forge {
    state: Arc<Mutex<State>>,
    listener: Listener,
}

impl Forge {
    pub fn start(mishaps: Vec<Mishap>) -> Self {
        let state = Arc::new(Mutex::new(State { mishaps: mishaps.into(), ..State::default() }));
        let shared = Arc::clone(&state);
        Self { state, listener: Listener::start(move |incoming| answer(&shared, incoming)) }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.listener.address())
    }

    pub fn flags(&self) -> [String; 2] {
        ["--forge=github".to_owned(), format!("--forge-url={}", self.url())]
    }

    /// The bodies of the open ones.
    pub fn pulls(&self) -> Vec<Value> {
        self.state.lock().unwrap().pulls.clone()
    }

    pub fn go_down_for(&self, requests: usize) {
        self.state.lock().unwrap().outage = requests;
    }

    /// From now on the token may list pull requests, and open none.
    pub fn make_read_only(&self) {
        self.state.lock().unwrap().is_read_only = true;
    }

    pub fn close_all(&self) {
        self.state.lock().unwrap().pulls.clear();
    }

    /// Each with `method`, `target`, `headers` and `body`.
    pub fn requests(&self) -> Vec<Value> {
        self.state.lock().unwrap().requests.clone()
    }
}

pub fn invalid(why: &str) -> Response {
    let detail = json!({ "resource": "PullRequest", "code": "custom", "message": why });
    Response::json(422, json!({ "message": "Validation Failed", "errors": [detail] }))
}

fn answer(shared: &Mutex<State>, Incoming { method, target, headers, body }: Incoming) -> Response {
    let mut state = shared.lock().unwrap();
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    state
        .requests
        .push(json!({ "method": method, "target": target, "headers": headers, "body": body }));
    if state.outage > 0 {
        state.outage -= 1;
        return Response::json(503, json!({}));
    }
    if headers.get("authorization") != Some(&format!("Bearer {TOKEN}")) {
        return Response::json(401, json!({ "message": "Bad credentials" }));
    }
    if !target.starts_with("/repos/team/app/pulls") || !headers.contains_key("user-agent") {
        return Response::json(404, json!({ "message": "Not Found" }));
    }
    let shown = |number: usize, branch: &Value, repo: &str| json!({ "html_url": format!("https://forge.test/team/app/pull/{number}"), "head": { "ref": branch, "repo": { "full_name": repo } } });
    if method == "GET" {
        // With no filter, and with a fork's namesake first, so that the client must match.
        let fork = shown(999, &json!("reckon/nightly"), "stranger/app");
        let own = state
            .pulls
            .iter()
            .enumerate()
            .map(|(index, pull)| shown(index + 1, &pull["head"], "team/app"));
        return Response::json(200, [fork].into_iter().chain(own).collect());
    }
    if state.is_read_only {
        let message = "Resource not accessible by personal access token";
        return Response::json(403, json!({ "message": message }));
    }
    if body["head"] == body["base"] {
        return invalid("No commits between main and main");
    }
    if state.pulls.iter().any(|pull| pull["head"] == body["head"]) {
        return invalid("A pull request already exists");
    }
    let opened = Response::json(201, shown(state.pulls.len() + 1, &body["head"], "team/app"));
    let mishap = state.mishaps.pop_front();
    if let Some(Mishap::Refused(response)) = mishap {
        return response;
    }
    state.pulls.push(body);
    drop(state);
    match mishap {
        Some(Mishap::AnswerLost) => Response::json(502, json!({})),
        Some(Mishap::Held(until)) => until.recv().map_or(opened, |()| unreachable!()),
        _ => opened,
    }
}
