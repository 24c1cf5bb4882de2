//! The agent's end of version 1 of the Agent Client Protocol, by which editors hold conversations.
//! It never uses the editor's files or terminals, which would go round the sandbox.

mod content;
mod diffs;
mod rpc;
mod session;
mod updates;

use std::collections::HashMap;
use std::path::PathBuf;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1::{
    AgentCapabilities, CancelNotification, CloseSessionRequest, Error, Implementation,
    InitializeRequest, InitializeResponse, LoadSessionRequest, McpCapabilities, McpServer,
    NewSessionRequest, NewSessionResponse, PromptCapabilities, PromptRequest, SessionCapabilities,
    SessionCloseCapabilities, SessionId,
};
use serde_json::{Map, Value};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use self::rpc::{Client, Incoming, parse};
use self::session::{Demand, Session};
use crate::journal::{RunFolder, Store};
use crate::run::{
    Canceller, Chat, ChatSetup, RunInput, StartError, StartErrorKind, checked_folder,
};

const MAX_SESSIONS: usize = 64;
const INVALID_PARAMS: i32 = -32602;
const INTERNAL_ERROR: i32 = -32603;

struct Agent {
    input: RunInput,
    runs_checks: bool,
    client: Client,
    sessions: HashMap<SessionId, mpsc::Sender<Demand>>,
    tasks: JoinSet<()>,
}

/// Serves on stdin and stdout until the editor leaves. `input` has the flags for every session.
pub(crate) async fn serve(
    input: RunInput,
    runs_checks: bool,
    canceller: &Canceller,
) -> Result<(), StartError> {
    let cannot = |error| StartError::usage(format!("cannot start a thread: {error}"));
    let (client, mut incoming) = rpc::connect().map_err(cannot)?;
    let mut agent =
        Agent { input, runs_checks, client, sessions: HashMap::new(), tasks: JoinSet::new() };
    loop {
        tokio::select! {
            message = incoming.recv() => match message {
                Some(message) => agent.take(message).await,
                None => break,
            },
            () = canceller.cancelled() => break,
        }
    }
    agent.sessions.clear();
    agent.tasks.join_all().await;
    agent.client.flush().await;
    Ok(())
}

impl Agent {
    async fn take(&mut self, Incoming { id, method, params }: Incoming) {
        while self.tasks.try_join_next().is_some() {}
        let Some(id) = id else {
            if method == "session/cancel"
                && let Ok(CancelNotification { session_id, .. }) = parse(params)
            {
                let _ = self.demand(&session_id, Demand::Cancel).await;
            }
            return;
        };
        if let Err(error) = self.perform(&id, &method, params).await {
            self.client.fail(&id, error).await;
        }
    }

    /// Unless it fails, it or a session answers the request.
    async fn perform(&mut self, id: &Value, method: &str, params: Value) -> Result<(), Error> {
        match method {
            "initialize" => {
                parse::<InitializeRequest>(params)?;
                self.client.answer(id, capabilities()).await;
            }
            "session/new" => {
                let NewSessionRequest { cwd, mcp_servers, .. } = parse(params)?;
                let session = self.open(cwd, mcp_servers, None).await?;
                self.client.answer(id, NewSessionResponse::new(session.id())).await;
                self.launch(session);
            }
            "session/load" => {
                let LoadSessionRequest { session_id, cwd, mcp_servers, .. } = parse(params)?;
                self.close(&session_id).await;
                let run = self.run_of(&session_id)?;
                let mut session = self.open(cwd, mcp_servers, Some(run.clone())).await?;
                session.replay(&run).await;
                self.client.answer(id, Map::new()).await;
                self.launch(session);
            }
            "session/prompt" => {
                let PromptRequest { session_id, prompt, .. } = parse(params)?;
                let prompt = content::prompt_of(prompt).map_err(invalid)?;
                self.demand(&session_id, Demand::Prompt { id: id.clone(), prompt }).await?;
            }
            "session/close" => {
                let CloseSessionRequest { session_id, .. } = parse(params)?;
                self.close(&session_id).await;
                self.client.answer(id, Map::new()).await;
            }
            _ => return Err(Error::method_not_found()),
        }
        Ok(())
    }

    async fn open(
        &self,
        cwd: PathBuf,
        servers: Vec<McpServer>,
        earlier: Option<RunFolder>,
    ) -> Result<Session, Error> {
        if !cwd.is_absolute() {
            return Err(invalid("`cwd` must be an absolute path"));
        }
        if self.sessions.len() == MAX_SESSIONS {
            return Err(invalid(format!(
                "{MAX_SESSIONS} sessions are open, which is the limit; close one"
            )));
        }
        let mut cwd = checked_folder(&cwd).map_err(refusal)?;
        if let Some(run) = &earlier {
            cwd = run.header().map_err(|error| refusal(error.into()))?.cwd;
        }
        let input = RunInput { cwd: cwd.clone(), ..self.input.clone() };
        let servers = content::servers_of(servers);
        let setup = ChatSetup {
            input,
            earlier,
            settings_from: None,
            runs_checks: self.runs_checks,
            servers,
        };
        let front = self.input.front;
        let (chat, facts, updates) =
            Chat::open(setup).await.map_err(|error| refusal(error.worded(front)))?;
        Ok(Session::new(chat, facts, updates, cwd, self.client.clone()))
    }

    fn run_of(&self, session_id: &SessionId) -> Result<RunFolder, Error> {
        let store = Store::of(&self.input.env).map_err(|error| refusal(error.into()))?;
        let found = store.find(&session_id.0).ok().filter(|run| *run.id == *session_id.0);
        found.ok_or_else(|| Error::session_not_found(session_id.clone()))
    }

    fn launch(&mut self, session: Session) {
        let (demands, given) = mpsc::channel(16);
        self.sessions.insert(session.id(), demands);
        self.tasks.spawn(session.serve(given));
    }

    async fn demand(&self, session_id: &SessionId, demand: Demand) -> Result<(), Error> {
        let not_found = || Error::session_not_found(session_id.clone());
        self.sessions
            .get(session_id)
            .ok_or_else(not_found)?
            .send(demand)
            .await
            .map_err(|_| not_found())
    }

    /// Returns when its run is closed.
    async fn close(&mut self, session_id: &SessionId) {
        if let Some(demands) = self.sessions.remove(session_id)
            && demands.send(Demand::Close).await.is_ok()
        {
            demands.closed().await;
        }
    }
}

fn capabilities() -> InitializeResponse {
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(McpCapabilities::new().http(true))
        .session_capabilities(SessionCapabilities::new().close(SessionCloseCapabilities::new()));
    InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(Implementation::new("reckon", env!("CARGO_PKG_VERSION")))
}

fn invalid(why: impl Into<String>) -> Error {
    Error::new(INVALID_PARAMS, why)
}

/// A missing key is no `auth_required`, as reckon has no login for the editor to offer.
fn refusal(error: StartError) -> Error {
    let code = if error.kind == StartErrorKind::Usage { INVALID_PARAMS } else { INTERNAL_ERROR };
    Error::new(code, error.message)
}
