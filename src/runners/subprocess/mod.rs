//! Vendors' CLIs and plain commands as runners. This one driver starts, reads and stops them all.
//! What differs between them is in each one's `Vendor`, in `vendors/`.

mod briefing;
mod dialect;
mod inquiry;
mod lenient;
mod lines;
mod response_reader;
mod rules;
mod settings_guard;
mod setup;
mod state;
mod vendor;
mod vendors;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc::{self, Receiver};
use tokio::time::{Instant, timeout_at};

pub(crate) use rules::RunRules;
pub(crate) use settings_guard::{SettingsBaseline, SettingsGuard, SettingsPlaces};
pub(crate) use setup::CliSetup;

use self::dialect::{CliCommand, CliStart, Dialect, TOKEN_VARIABLE};
use self::lines::Piece;
use self::response_reader::ResponseReader;
use self::state::{Conversation, OpenCall, spent};
use self::vendor::Output;
use super::{Briefing, Host, Message, Runner, giving_up};
use crate::conversation::CallResult;
use crate::event::{Failure, FailureKind, Stream};
use crate::journal::Record;
use crate::mcp::ToolEndpoint;
use crate::process::{Child, Launch, OutputLimit, Pipes, Setup, Supervisor};
use crate::tools::Toolbox;

/// How long to wait for more output after the CLI has ended, if something else holds its pipes.
const QUIET: Duration = Duration::from_millis(400);
const LONGEST_DRAIN: Duration = Duration::from_secs(10);

pub(super) struct Subprocess {
    setup: CliSetup,
    /// Apart from that of the checks, which get neither the CLI's key nor its login.
    supervisor: Supervisor,
    toolbox: Arc<Toolbox>,
    endpoint: Option<ToolEndpoint>,
    /// The CLI's list of its features, once it has given one.
    features: Option<String>,
    briefing: String,
    limit: OutputLimit,
    conversation: Conversation,
}

impl Subprocess {
    pub(super) fn new(
        setup: &CliSetup,
        mut confinement: Setup,
        briefing: &Briefing,
        toolbox: Arc<Toolbox>,
        limit: &OutputLimit,
    ) -> Self {
        if let Some(variable) = setup.vendor.temp_variable
            && let Some(temp) = &confinement.temp
        {
            confinement.env.set(variable, temp);
        }
        confinement.env = confinement.env.filtered(|name| name != vendors::NESTING_VARIABLE);
        Self {
            briefing: limit.secrets.mask(&briefing::text_for(setup, briefing)).into_owned(),
            setup: setup.clone(),
            supervisor: Supervisor::new(confinement),
            toolbox,
            endpoint: None,
            features: None,
            limit: limit.clone(),
            conversation: Conversation::default(),
        }
    }

    fn record(&mut self, host: &dyn Host, record: Record) -> Result<(), Failure> {
        self.conversation.apply(host.record(record)?);
        Ok(())
    }

    fn launch(&self, dialect: &mut dyn Dialect, host: &dyn Host) -> io::Result<Launch> {
        let setup = &self.setup;
        let allowance = host.allowance();
        let mut tools = self.toolbox.names();
        tools.retain(|name| setup.has_own(name));
        let CliCommand { args, mut env } = dialect.command(&CliStart {
            cwd: &setup.cwd,
            env: &setup.env,
            model: setup.model.as_deref(),
            max_tokens: setup.max_tokens,
            args: &setup.args,
            trusts_project: setup.trusts_project,
            features: self.features.as_deref(),
            session: self.conversation.session.as_deref(),
            briefing: &self.briefing,
            tools,
            permissions: self.toolbox.oversight().map(|it| &*it.permissions),
            endpoint: self.endpoint.as_ref(),
            iterations_left: allowance.iterations_left,
            usd_limit: allowance.usd_limit,
            files: self.limit.spill_folder.path(),
        })?;
        if let Some(endpoint) = &self.endpoint {
            env.insert(TOKEN_VARIABLE.to_owned(), endpoint.token.clone());
            // The endpoint is not to be reached through a proxy.
            let direct = match setup.env.get("NO_PROXY").or(setup.env.get("no_proxy")) {
                Some(hosts) => format!("{hosts},127.0.0.1"),
                None => "127.0.0.1".to_owned(),
            };
            env.insert("NO_PROXY".to_owned(), direct.clone());
            env.insert("no_proxy".to_owned(), direct);
        }
        Ok(Launch { program: setup.executable(), args, cwd: setup.cwd.clone(), env })
    }

    /// What the CLI gets on stdin.
    fn input(&self, mut prompt: String) -> String {
        let capabilities = self.setup.capabilities();
        if capabilities.has_slash_commands && prompt.trim_start().starts_with('/') {
            prompt = format!("Task: {prompt}");
        }
        let is_briefed = capabilities.takes_system_prompt || self.conversation.session.is_some();
        if !is_briefed && !self.briefing.is_empty() {
            prompt = format!("{prompt}\n\n---\n{}", self.briefing);
        }
        prompt
    }

    async fn start(
        &mut self,
        launch: &Launch,
        input: String,
    ) -> io::Result<(Child, Receiver<Piece>)> {
        let (child, Pipes { mut stdin, stdout, stderr }) =
            self.supervisor.spawn_piped(launch).await?;
        // A program need not read its prompt. Dropping the pipe closes it.
        tokio::spawn(async move { stdin.write_all(input.as_bytes()).await });

        let (pieces, received) = mpsc::channel(4);
        let text = |source, stream| {
            lines::read_text(source, stream, self.limit.secrets.clone(), pieces.clone())
        };
        tokio::spawn(text(stderr, Stream::Stderr));
        match self.setup.capabilities().output {
            Output::Text => tokio::spawn(text(stdout, Stream::Stdout)),
            Output::Events => tokio::spawn(lines::read_events(stdout, pieces)),
        };
        Ok((child, received))
    }

    /// Starts the CLI once, and reads what it prints until it ends.
    async fn invoke(&mut self, prompt: String, host: &dyn Host) -> Result<String, Failure> {
        let mut dialect = (self.setup.vendor.dialect)();
        let command = self.setup.command.clone();
        let broken = |error: io::Error| {
            Failure::new(FailureKind::Runner, format!("`{command}` could not be run: {error}"))
        };
        if self.endpoint.is_none() {
            let has_own = |tool: &str| self.setup.has_own(tool);
            self.endpoint = ToolEndpoint::open(&self.toolbox, has_own).await.map_err(broken)?;
            if let Some((firewall, endpoint)) =
                self.supervisor.firewall().zip(self.endpoint.as_ref())
            {
                firewall.admit(endpoint.address);
            }
        }
        if self.features.is_none() {
            self.features = inquiry::features(&self.setup, &self.supervisor).await;
        }
        crate::files::create_private_dir(self.limit.spill_folder.path()).map_err(broken)?;
        let launch = self.launch(&mut *dialect, host).map_err(broken)?;
        let (mut child, mut pieces) =
            self.start(&launch, self.input(prompt)).await.map_err(broken)?;
        let mut reader = ResponseReader::new(
            &self.setup,
            dialect,
            &mut self.conversation,
            host,
            self.endpoint.as_ref(),
            &self.limit,
        );
        let status = loop {
            host.wait_for_reader().await;
            tokio::select! {
                status = child.wait() => break status.map_err(broken)?,
                Some(piece) = pieces.recv() => if let Err(failure) = reader.take(piece) {
                    child.terminate().await;
                    return Err(failure);
                },
            }
        };
        drain(pieces, &mut reader, host).await?;
        match reader.conclude(status) {
            Err(failure) => Err(inquiry::blame_age(&self.setup, &self.supervisor, failure).await),
            answer => answer,
        }
    }
}

/// Reads what is left in the pipes of a CLI that has ended.
async fn drain(
    mut pieces: Receiver<Piece>,
    reader: &mut ResponseReader<'_>,
    host: &dyn Host,
) -> Result<(), Failure> {
    let mut deadline = Instant::now() + LONGEST_DRAIN;
    while let Ok(Some(piece)) =
        timeout_at(deadline.min(Instant::now() + QUIET), pieces.recv()).await
    {
        reader.take(piece)?;
        if Instant::now() > deadline {
            break;
        }
        let paused = Instant::now();
        host.wait_for_reader().await;
        deadline += paused.elapsed();
    }
    // What it left in the background would block on a full pipe, and die on a closed one.
    tokio::spawn(async move { while pieces.recv().await.is_some() {} });
    Ok(())
}

#[async_trait]
impl Runner for Subprocess {
    fn restore(&mut self, record: Record) {
        self.conversation.apply(record);
    }

    async fn respond(
        &mut self,
        message: Option<Message>,
        host: &dyn Host,
    ) -> Result<String, Failure> {
        self.interrupt(host)?;
        let is_fresh = message.is_some();
        if let Some(Message { purpose, text }) = message {
            self.record(host, Record::Message { purpose, text })?;
        }
        if self.conversation.answer.is_none() {
            if let Some(failure) = host.allowance().exhausted {
                return Err(failure);
            }
            host.before_write().await;
            if self.setup.capabilities().output == Output::Text {
                self.record(host, spent(1, None, None))?;
            }
            let text = self.invoke(self.conversation.prompt(is_fresh), host).await?;
            if let Some(failure) = giving_up::failure_in(&text) {
                return Err(failure);
            }
            self.interrupt(host)?;
            self.record(host, Record::Answered { text })?;
        }
        Ok(self.conversation.answer.clone().unwrap_or_default())
    }

    fn interrupt(&mut self, host: &dyn Host) -> Result<(), Failure> {
        for OpenCall { index, call_id, tool } in self.conversation.open_calls.clone() {
            let result = CallResult {
                text: "The CLI ended before this call did.".to_owned(),
                is_error: true,
                interrupted: true,
                ..CallResult::default()
            };
            self.record(
                host,
                Record::CallFinished {
                    index,
                    call_id,
                    tool,
                    result,
                    duration_ms: 0,
                    diff: None,
                    file: None,
                    more_files: Vec::new(),
                },
            )?;
        }
        Ok(())
    }

    async fn shut_down_turn(&mut self) {
        self.conversation.was_stopped = true;
        self.supervisor.shut_down().await;
    }

    async fn shut_down(&mut self) {
        self.supervisor.shut_down().await;
        self.endpoint = None;
    }
}
