//! An MCP server over HTTP, with an authorisation server of its own, for the tests to configure.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::model_server::http::{Ending, Incoming, Listener, Response};

/// For a cursor, a page's one item and the next cursor. `None` refuses the cursor.
pub type Pager = fn(Option<&str>) -> Option<(Value, Option<String>)>;

#[derive(Default)]
pub struct State {
    /// Gives the tools, the resources and the templates, in place of the usual ones.
    pub pager: Option<Pager>,
    /// Refuses `initialize`, as a server of 2026-07-28 alone does.
    pub stateless: bool,
    pub needs_token: bool,
    /// The access token that is good now.
    pub token: Option<String>,
    pub tools: Vec<Value>,
    /// The grant type of each token that was issued.
    pub grants: Vec<String>,
    /// The headers of each tool call that was performed.
    pub calls: Vec<BTreeMap<String, String>>,
}

pub struct Remote {
    state: Arc<Mutex<State>>,
    listener: Listener,
}

pub fn tool(name: &str, description: &str) -> Value {
    json!({ "name": name, "description": description, "inputSchema": { "type": "object", "properties": { "$top": { "type": "integer" } } } })
}

impl Remote {
    pub fn start(mut state: State) -> Self {
        state.tools.push(tool("echo", "Echoes."));
        let state = Arc::new(Mutex::new(state));
        let shared = Arc::clone(&state);
        Self {
            state,
            listener: Listener::start(move |request| shared.lock().unwrap().answer(&request)),
        }
    }

    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.listener.address())
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

pub fn query(text: &str) -> BTreeMap<String, String> {
    let url =
        reqwest::Url::parse(&format!("http://host/?{}", text.rsplit('?').next().unwrap())).unwrap();
    url.query_pairs().into_owned().collect()
}

/// An identity provider's half of a token exchange. It knows the ID token `id-token-1`.
fn exchange(form: &BTreeMap<String, String>, origin: &str) -> Response {
    if form["subject_token"] != "id-token-1" || form["client_id"] != "at-provider" {
        return Response::json(400, json!({ "error": "invalid_grant" }));
    }
    let header = json!({ "alg": "ES256", "typ": "oauth-id-jag+jwt" });
    let claims = json!({
        "iss": format!("{origin}/provider"), "sub": "user", "aud": form["audience"], "resource": form["resource"],
        "client_id": "client", "jti": "1", "iat": 0, "exp": u32::MAX,
    });
    let parts = [header, claims, json!("signature")]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
    let kind = &form["requested_token_type"];
    Response::json(
        200,
        json!({ "access_token": parts.join("."), "issued_token_type": kind, "token_type": "N_A" }),
    )
}

impl State {
    fn answer(&mut self, request: &Incoming) -> Response {
        let origin = format!("http://{}", request.headers["host"]);
        let body = String::from_utf8_lossy(&request.body);
        let is_authorised = self.token.as_ref().is_some_and(|token| {
            request.headers.get("authorization") == Some(&format!("Bearer {token}"))
        });
        match request.target.as_str() {
            "/mcp" if self.needs_token && !is_authorised => Response::json(401, json!({})).header(
                "www-authenticate",
                format!("Bearer resource_metadata=\"{origin}/resource\""),
            ),
            "/mcp" if request.method == "POST" => {
                self.message(&serde_json::from_str(&body).unwrap(), request)
            }
            "/mcp" => Response::json(405, json!({})),
            "/resource" if self.needs_token => Response::json(
                200,
                json!({ "resource": format!("{origin}/mcp"), "authorization_servers": [origin] }),
            ),
            "/.well-known/oauth-authorization-server" if self.needs_token => Response::json(
                200,
                json!({
                    "issuer": origin,
                    "authorization_endpoint": format!("{origin}/authorize"),
                    "token_endpoint": format!("{origin}/token"),
                    "registration_endpoint": format!("{origin}/register"),
                    "response_types_supported": ["code"],
                    "code_challenge_methods_supported": ["S256"],
                    "token_endpoint_auth_methods_supported": ["client_secret_post"],
                }),
            ),
            "/register" => Response::json(
                201,
                json!({ "client_id": "client", "client_secret": "client-secret-1", "redirect_uris": [] }),
            ),
            "/token" => self.issue(&query(&body)),
            "/provider/token" => exchange(&query(&body), &origin),
            _ => Response::json(404, json!({})),
        }
    }

    /// Each refresh token works once.
    fn issue(&mut self, form: &BTreeMap<String, String>) -> Response {
        let is_stale = form
            .get("refresh_token")
            .is_some_and(|token| *token != format!("refresh-token-{}", self.grants.len()));
        if is_stale || form.get("client_secret").is_none_or(|secret| secret != "client-secret-1") {
            return Response::json(400, json!({ "error": "invalid_grant" }));
        }
        self.grants.push(form["grant_type"].clone());
        let number = self.grants.len();
        let token = self.token.insert(format!("access-token-{number}"));
        let mut answer =
            json!({ "access_token": token, "token_type": "Bearer", "expires_in": 3600 });
        if matches!(&*form["grant_type"], "authorization_code" | "refresh_token") {
            answer["refresh_token"] = format!("refresh-token-{number}").into();
        }
        Response::json(200, answer)
    }

    fn message(&mut self, message: &Value, request: &Incoming) -> Response {
        let (capabilities, about) =
            (json!({ "tools": {}, "resources": {} }), json!({ "name": "remote", "version": "1" }));
        let params = &message["params"];
        let method = message["method"].as_str().unwrap();
        let page = self.pager.and_then(|pager| pager(params["cursor"].as_str()));
        let mut result = match method {
            _ if message["id"].is_null() => return Response::json(202, Value::Null),
            "initialize" if !self.stateless => {
                json!({ "protocolVersion": params["protocolVersion"], "capabilities": capabilities, "serverInfo": about, "instructions": "Echo first." })
            }
            "server/discover" if self.stateless => {
                json!({ "supportedVersions": ["2026-07-28"], "capabilities": capabilities, "serverInfo": about })
            }
            "tools/call" if params["arguments"]["drop"] == true => {
                self.calls.push(request.headers.clone());
                return Response::stream(
                    "text/event-stream",
                    vec![": nothing\n\n".to_owned()],
                    Ending::Complete,
                );
            }
            "tools/list" | "resources/list" | "resources/templates/list"
                if let Some((item, next)) = page =>
            {
                let key = if method.contains("templates") {
                    "resourceTemplates"
                } else {
                    method.trim_end_matches("/list")
                };
                json!({ key: [item], "nextCursor": next })
            }
            "tools/list" if self.pager.is_none() => {
                let from: usize =
                    params["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
                let next = (from + 4 < self.tools.len()).then(|| (from + 4).to_string());
                json!({ "tools": Vec::from_iter(self.tools.iter().skip(from).take(4)), "nextCursor": next })
            }
            "tools/call" => {
                self.calls.push(request.headers.clone());
                self.token.take_if(|_| params["arguments"]["expire"] == true);
                let said = format!(
                    "{} {} {}",
                    params["name"],
                    params["arguments"],
                    request.headers.get("authorization").map_or("", String::as_str)
                );
                json!({ "content": [{ "type": "text", "text": said.trim() }], "structuredContent": params["arguments"].get("data") })
            }
            "resources/list" => json!({ "resources": [{ "uri": "memo://1", "name": "first" }] }),
            "resources/read" => {
                json!({ "contents": [{ "uri": params["uri"], "text": "Buy milk." }] })
            }
            _ => {
                return Response::json(
                    if self.stateless { 400 } else { 200 },
                    json!({ "jsonrpc": "2.0", "id": message["id"], "error": { "code": -32601, "message": "unknown" } }),
                );
            }
        };
        result.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        if self.stateless {
            (result["resultType"], result["ttlMs"], result["cacheScope"]) =
                (json!("complete"), json!(0), json!("private"));
        }
        Response::json(200, json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }))
    }
}
