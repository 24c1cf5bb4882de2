//! Vendors' CLIs and plain commands as runners. This one driver starts, hears and stops them all;
//! a `Dialect` only builds a command and translates lines.

mod dialect;
mod lines;
mod response_reader;
mod rules;
mod settings_guard;
mod setup;
mod state;
mod vendors;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc::{self, Receiver};
use tokio::time::{Instant, timeout_at};

pub(crate) use rules::RunRules;
pub(crate) use settings_guard::SettingsGuard;
pub(crate) use setup::CliSetup;

use self::dialect::{CliCommand, Dialect, Invocation, TOKEN_VARIABLE};
use self::lines::Piece;
use self::response_reader::ResponseReader;
use self::state::Conversation;
use self::vendors::{amp, claude, codex, opencode, plain};
use super::giving_up::{self, GIVE_UP};
use super::{Briefing, Host, Message, Runner};
use crate::config::{BUILT_IN_TOOLS, Kind};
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
        // Claude Code would use /tmp, and refuses to start inside another of its kind.
        confinement.env.extend(
            confinement
                .temp
                .clone()
                .filter(|_| setup.kind == Kind::Claude)
                .map(|temp| ("CLAUDE_CODE_TMPDIR", temp)),
        );
        confinement.env = confinement.env.filtered(|name| name != "CLAUDECODE");
        Self {
            briefing: limit.secrets.mask(&briefing_for(setup, briefing)).into_owned(),
            setup: setup.clone(),
            supervisor: Supervisor::new(confinement),
            toolbox,
            endpoint: None,
            limit: limit.clone(),
            conversation: Conversation::default(),
        }
    }

    fn record(&mut self, host: &dyn Host, record: Record) -> Result<(), Failure> {
        self.conversation.apply(host.record(record)?);
        Ok(())
    }

    async fn start(
        &mut self,
        dialect: &mut dyn Dialect,
        mut prompt: String,
        host: &dyn Host,
    ) -> io::Result<(Child, Receiver<Piece>)> {
        if self.endpoint.is_none() {
            self.endpoint = ToolEndpoint::open(&self.toolbox).await?;
        }
        crate::files::create_private_dir(&self.limit.spill_folder)?;
        let allowance = host.allowance();
        let CliCommand { args, mut env, briefs_in_prompt } = dialect.invocation(&Invocation {
            setup: &self.setup,
            session: self.conversation.session.as_deref(),
            briefing: &self.briefing,
            tools: self
                .toolbox
                .names()
                .into_iter()
                .filter(|name| BUILT_IN_TOOLS.contains(name))
                .collect(),
            endpoint: self.endpoint.as_ref(),
            iterations_left: allowance.iterations_left,
            usd_limit: allowance.usd_limit,
            files: &self.limit.spill_folder,
        })?;
        if let Some(endpoint) = &self.endpoint {
            env.insert(TOKEN_VARIABLE.to_owned(), endpoint.token.clone());
            // The endpoint is not to be reached through a proxy.
            let direct = self
                .setup
                .env
                .get("NO_PROXY")
                .or(self.setup.env.get("no_proxy"))
                .into_iter()
                .chain(["127.0.0.1"]);
            let direct = direct.collect::<Vec<_>>().join(",");
            env.extend(["NO_PROXY", "no_proxy"].map(|name| (name.to_owned(), direct.clone())));
        }
        // The CLI would take it for one of its own commands.
        if self.setup.kind != Kind::Process && prompt.trim_start().starts_with('/') {
            prompt = format!("Task: {prompt}");
        }
        if briefs_in_prompt && self.conversation.session.is_none() && !self.briefing.is_empty() {
            prompt = format!("{prompt}\n\n---\n{}", self.briefing);
        }

        let program = self
            .setup
            .program
            .as_ref()
            .map_or(self.setup.command.clone(), |path| path.to_string_lossy().into_owned());
        let launch = Launch { program, args, cwd: self.setup.cwd.clone(), env };
        let (child, Pipes { mut stdin, stdout, stderr }) =
            self.supervisor.spawn_piped(&launch).await?;
        // A program need not read its prompt. Dropping the pipe closes it.
        tokio::spawn(async move { stdin.write_all(prompt.as_bytes()).await });

        let (pieces, received) = mpsc::channel(4);
        let text = |source, stream| {
            lines::read_text(source, stream, self.limit.secrets.clone(), pieces.clone())
        };
        tokio::spawn(text(stderr, Stream::Stderr));
        match self.setup.kind {
            Kind::Process => tokio::spawn(text(stdout, Stream::Stdout)),
            _ => tokio::spawn(lines::read_events(stdout, pieces)),
        };
        Ok((child, received))
    }

    async fn converse(&mut self, prompt: String, host: &dyn Host) -> Result<String, Failure> {
        let mut dialect = dialect_of(self.setup.kind);
        let command = self.setup.command.clone();
        let broken = |error: io::Error| {
            Failure::new(FailureKind::Runner, format!("`{command}` could not be run: {error}"))
        };
        let (mut child, mut pieces) =
            self.start(&mut *dialect, prompt, host).await.map_err(broken)?;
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
        let mut latest = Instant::now() + LONGEST_DRAIN;
        while let Ok(Some(piece)) =
            timeout_at(latest.min(Instant::now() + QUIET), pieces.recv()).await
        {
            reader.take(piece)?;
            if Instant::now() > latest {
                break;
            }
            let paused = Instant::now();
            host.wait_for_reader().await;
            latest += paused.elapsed();
        }
        // What it left in the background would block on a full pipe, and die on a closed one.
        tokio::spawn(async move { while pieces.recv().await.is_some() {} });
        reader.conclude(status)
    }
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
            host.allowance().exhausted.map_or(Ok(()), Err)?;
            host.before_write().await;
            if self.setup.kind == Kind::Process {
                self.record(host, Record::Spent { iterations: 1, usage: None, cost_so_far: None })?;
            }
            let text = self.converse(self.conversation.prompt(is_fresh), host).await?;
            giving_up::failure_in(&text).map_or(Ok(()), Err)?;
            self.interrupt(host)?;
            self.record(host, Record::Answered { text })?;
        }
        Ok(self.conversation.answer.clone().unwrap_or_default())
    }

    fn interrupt(&mut self, host: &dyn Host) -> Result<(), Failure> {
        for (index, call_id, tool) in self.conversation.open_calls.clone() {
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
                },
            )?;
        }
        Ok(())
    }

    async fn shut_down(&mut self) {
        self.supervisor.shut_down().await;
        self.endpoint = None;
    }
}

fn dialect_of(kind: Kind) -> Box<dyn Dialect> {
    match kind {
        Kind::Claude => Box::<claude::Claude>::default(),
        Kind::Codex => Box::<codex::Codex>::default(),
        Kind::Opencode => Box::new(opencode::Opencode),
        Kind::Amp => Box::<amp::Amp>::default(),
        Kind::Process | Kind::Rlm | Kind::Mock => Box::new(plain::Plain),
    }
}

/// A plain command gets only what the user added.
fn briefing_for(setup: &CliSetup, briefing: &Briefing) -> String {
    let mut parts = Vec::new();
    if setup.kind != Kind::Process {
        parts.push(format!(
            "You work alone: nobody can answer a question. Do not commit unless asked. If you cannot do the task, \
             start your final answer with \"{GIVE_UP}\" and the reason."
        ));
        parts.extend(briefing.conditions.iter().cloned());
    }
    // With the project's settings off, these do not read its instructions either.
    if matches!(setup.kind, Kind::Claude | Kind::Codex | Kind::Opencode) {
        let unread = |(path, _): &&(std::path::PathBuf, String)| {
            !setup.trusts_project || (setup.kind == Kind::Claude && path.ends_with("AGENTS.md"))
        };
        parts.extend(briefing.instructions.iter().filter(unread).map(Briefing::quote));
    }
    parts.extend(briefing.additions.iter().cloned());
    parts.join("\n\n")
}
