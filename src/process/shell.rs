//! Runs a run's shell commands, the agent's and the checks alike, in its sandbox.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::background::{Background, Log};
use super::capture::{Capture, OutputLimit};
use super::ending::Ending;
use super::firewall::{Firewall, PROXY};
use super::live_output::LiveOutput;
use super::private_view::PrivateView;
use super::protocol::{Launch, Setup};
use super::spared::SparedTemps;
use super::supervisor::{Child, Supervisor};
use super::watchdog::{Role, Watchdog};
use crate::environment::Environment;
use crate::sandbox::{Sandbox, Symptoms};

/// Nobody is there to close a pager or an editor, or to answer a prompt.
const UNATTENDED: [(&str, &str); 12] = [
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("DEBIAN_FRONTEND", "noninteractive"),
];

/// How long output is still read after the shell has ended, if something else holds the pipe.
const DRAIN: Duration = Duration::from_millis(100);
/// The variable in which a shell gets its command.
const COMMAND: &str = "RECKON_INTERNAL_COMMAND";
/// Linux takes no variable above 128 KiB.
const MAX_ARGUMENT: usize = 100_000;

pub(crate) struct Shell {
    supervisor: Supervisor,
    sandbox: Sandbox,
    limit: OutputLimit,
    cwd: PathBuf,
    watchdog: Option<Watchdog>,
    /// Sets `TERM` and `NO_COLOR` back to what the user has.
    users_terminal: String,
    background: Arc<Background>,
    live_output: Option<LiveOutput>,
}

/// What becomes of a command at its deadline.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Overdue {
    Stop,
    MoveToBackground,
}

/// How one command is run.
#[derive(Clone, Copy)]
pub(crate) struct Terms<'a> {
    pub(crate) deadline: Duration,
    pub(crate) overdue: Overdue,
    /// Where it goes if it is moved.
    pub(crate) background: &'a Background,
    /// For a program that reads the output: it gets up to so many bytes, and no exit code in them.
    pub(crate) data_bytes: Option<usize>,
}

pub(crate) struct Ran {
    pub(crate) ending: Ending,
    /// Stdout and stderr as they came, within the limit, and then how a failure ended.
    pub(crate) output: String,
    /// Where reckon may be the cause of a failure, and the remedy. These also end `output`.
    pub(crate) advice: Vec<String>,
    pub(crate) is_cut: bool,
}

impl Ran {
    pub(crate) fn succeeded(&self) -> bool {
        self.ending == Ending::Exited(0)
    }
}

impl Setup {
    /// For unattended programs in a sandbox, with a temp folder of their own.
    pub(crate) fn confined(
        cwd: &Path,
        mut env: Environment,
        sandbox: &Sandbox,
        end_marker: PathBuf,
    ) -> Self {
        let system_temp = env.temp().canonicalize().unwrap_or_else(|_| env.temp());
        let temp = system_temp.join(sandbox.name_temp());
        let policy = sandbox.policy(&temp, &mut env);
        if policy.is_some()
            && rustix::process::geteuid().is_root()
            && env.get("TAR_OPTIONS").is_none()
        {
            // As root, tar fails unless it may give files away.
            env.set("TAR_OPTIONS", "--no-same-owner");
        }
        env.extend(UNATTENDED);
        env.set("TMPDIR", &temp);
        env.set("PWD", sandbox.as_seen(cwd));
        let spared = sandbox.checkout().map(SparedTemps::of);
        Self {
            env,
            policy,
            temp: Some(temp),
            spared,
            stand_in: sandbox.stand_in().cloned(),
            end_marker: Some(end_marker),
            ..Self::default()
        }
    }
}

impl Shell {
    /// `env` is what commands may see.
    pub(crate) fn new(
        cwd: &Path,
        env: Environment,
        sandbox: Sandbox,
        limit: OutputLimit,
        end_marker: PathBuf,
        watchdog: Option<Watchdog>,
        firewall: Option<Firewall>,
    ) -> Self {
        let restore = |name| match env.get(name) {
            Some(value) => format!("{name}='{}'; ", value.replace('\'', "")),
            None => format!("unset {name}; "),
        };
        let users_terminal = ["TERM", "NO_COLOR"].map(restore).concat();
        let mut setup = Setup::confined(cwd, env, &sandbox, end_marker);
        setup.firewall = firewall;
        setup.watch = watchdog.as_ref().map(|watchdog| watchdog.watch(Role::Commands));
        Self {
            supervisor: Supervisor::new(setup),
            sandbox,
            limit,
            cwd: cwd.to_owned(),
            watchdog,
            users_terminal,
            live_output: None,
            background: Arc::default(),
        }
    }

    pub(crate) fn showing_output_in(self, live_output: Option<LiveOutput>) -> Self {
        Self { live_output, ..self }
    }

    /// The same shell in a private view, which also covers the temp folder. What is written goes
    /// to the new folder `layers`. `sources` holds those of the view's replacements.
    pub(crate) fn in_view(&self, mut view: PrivateView, layers: &Path, sources: &Path) -> Self {
        let mut setup = self.supervisor.setup().clone();
        view.other_folders.extend(setup.temp.take().filter(|temp| temp.is_dir()));
        if let Some(policy) = &mut setup.policy {
            policy.allow_reading(sources);
        }
        setup.view = Some(view);
        setup.temp = Some(layers.to_owned());
        setup.end_marker = None;
        setup.spared = None;
        Self {
            supervisor: Supervisor::new(setup),
            sandbox: self.sandbox.clone(),
            limit: self.limit.clone(),
            cwd: self.cwd.clone(),
            watchdog: self.watchdog.clone(),
            users_terminal: self.users_terminal.clone(),
            live_output: self.live_output.clone(),
            background: Arc::default(),
        }
    }

    /// Runs `command` until its shell ends. What it leaves in the background lives on. `read` is
    /// given all of the output as it comes, unmasked.
    pub(crate) async fn run(
        &self,
        command: &str,
        deadline: Duration,
        read: impl FnMut(&[u8]),
    ) -> io::Result<Ran> {
        let background = &self.background;
        let terms = Terms { deadline, overdue: Overdue::Stop, background, data_bytes: None };
        self.run_reading(command, terms, &CancellationToken::new(), read).await
    }

    /// The process group of a command that is stopped or cancelled is ended before this returns.
    pub(crate) async fn run_for_agent(
        &self,
        command: &str,
        terms: Terms<'_>,
        cancellation: &CancellationToken,
    ) -> io::Result<Ran> {
        self.run_reading(command, terms, cancellation, |_| {}).await
    }

    async fn run_reading(
        &self,
        command: &str,
        terms: Terms<'_>,
        cancellation: &CancellationToken,
        mut read: impl FnMut(&[u8]),
    ) -> io::Result<Ran> {
        let Terms { deadline, overdue, background, data_bytes } = terms;
        let _in_foreground = match &self.watchdog {
            Some(watchdog) => Some(watchdog.command_guard().await),
            None => None,
        };
        let firewall = self.supervisor.firewall().map(|firewall| (firewall, firewall.mark()));
        let (mut child, mut output) = self.start(command).await?;
        let limit = self.limit.of_size(data_bytes.unwrap_or(self.limit.bytes));
        let mut capture = Capture::new(&limit);
        let showing = self.live_output.as_ref().map(LiveOutput::show);
        let mut take = |bytes: &[u8]| {
            capture.push(bytes);
            if let Some(showing) = &showing {
                showing.set(capture.last(LiveOutput::BYTES));
            }
            read(bytes);
        };
        let mut buffer = vec![0; 64 * 1024];
        let mut open = true;
        let until_exit = async {
            loop {
                tokio::select! {
                    status = child.wait() => return status,
                    read = output.read(&mut buffer), if open => match read {
                        Ok(count @ 1..) => take(&buffer[..count]),
                        _ => open = false,
                    },
                }
            }
        };
        let mut ending = match cancellation.run_until_cancelled(timeout(deadline, until_exit)).await
        {
            Some(Ok(Ok(status))) => status.into(),
            Some(Ok(Err(error))) => {
                self.supervisor.shut_down().await;
                return Err(error);
            }
            Some(Err(_)) => Ending::TimedOut,
            None => Ending::Cancelled,
        };
        let time = humantime::format_duration(deadline);
        let mut how = match ending {
            Ending::Exited(0) => None,
            Ending::Exited(code) => Some(format!("[exit code {code}]")),
            Ending::Signalled(signal) => Some(format!("[killed by signal {signal}]")),
            Ending::Cancelled => Some("[cancelled, and was stopped]".to_owned()),
            _ => Some(format!("[timed out after {time}, and was stopped]")),
        };
        if ending == Ending::TimedOut
            && overdue == Overdue::MoveToBackground
            && let Ok(mut log) = Log::create(&self.limit)
        {
            log.earlier_mask = Some(capture.hand_over_mask());
            let path = log.path.display().to_string();
            let id = background.adopt(command, child, output, log);
            ending = Ending::Moved;
            how = Some(format!(
                "[timed out after {time}, and goes on in the background. Run `wait {id}` to wait for \
                 it, or `kill -- -{id}` to stop it. The rest of its output goes to {path}]"
            ));
        } else {
            child.terminate().await;
            drain(output, buffer, take).await;
        }

        let mut advice = firewall.map_or_else(Vec::new, |(it, mark)| it.notes_since(mark));
        if advice.is_empty() {
            let output = &capture.ending();
            let timed_out = matches!(ending, Ending::TimedOut | Ending::Moved);
            let symptoms = Symptoms { command, output, failed: how.is_some(), timed_out };
            advice = self.sandbox.explain(&symptoms);
        }
        if data_bytes.is_some() && matches!(ending, Ending::Exited(_)) {
            how = None;
        }
        let mut notes: Vec<_> = how.into_iter().chain(advice.clone()).collect();
        if let Some(watchdog) = &self.watchdog {
            notes.extend(watchdog.notes_for_model(ending.hit_file_size()).await);
        }
        let is_cut = capture.is_over_limit();
        Ok(Ran { ending, output: capture.finish(&notes.join("\n")), advice, is_cut })
    }

    /// To put before a command that should see the user's kind of terminal, and not a dumb one.
    pub(crate) fn with_users_terminal(&self) -> &str {
        &self.users_terminal
    }

    /// For a child that is to be confined as commands are.
    pub(crate) fn supervisor(&self) -> &Supervisor {
        &self.supervisor
    }

    pub(crate) fn cwd(&self) -> &Path {
        &self.cwd
    }

    pub(crate) fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// Fails, and says why, if there are allowed hosts and this system cannot hold commands to them.
    pub(crate) async fn check_firewall(&self) -> Result<(), String> {
        if self.supervisor.firewall().is_none() {
            return Ok(());
        }
        let probe = format!(": </dev/tcp/{}/{}", PROXY.ip(), PROXY.port());
        match self.run(&probe, Duration::from_secs(30), |_| {}).await {
            Ok(ran) if ran.succeeded() => Ok(()),
            Ok(_) => Err("this system does not let reckon see where a command connects".to_owned()),
            Err(error) => Err(error.to_string()),
        }
    }

    /// Starts `command` and returns at once, with its process group and the file of its output.
    pub(crate) async fn run_in_background(
        &self,
        command: &str,
        background: &Background,
    ) -> io::Result<(i32, PathBuf)> {
        let log = Log::create(&self.limit)?;
        let path = log.path.clone();
        let (child, output) = self.start(command).await?;
        Ok((background.adopt(command, child, output, log), path))
    }

    /// That of the main agent.
    pub(crate) fn background(&self) -> &Arc<Background> {
        &self.background
    }

    async fn start(&self, command: &str) -> io::Result<(Child, pipe::Receiver)> {
        let mut env = BTreeMap::new();
        let args = if command.len() > MAX_ARGUMENT {
            let (script, path) = self.limit.spill_folder.new_file("command-")?.keep()?;
            self.limit.spill_folder.append(&script, command.as_bytes())?;
            vec![path.to_string_lossy().into_owned()]
        } else if is_one_program(command) {
            vec!["-c".to_owned(), command.to_owned()]
        } else {
            // Among the shell's arguments, `pgrep -f` and `pkill -f` would find the command's own text.
            env.insert(COMMAND.to_owned(), command.to_owned());
            vec!["-c".to_owned(), format!("export -n {COMMAND}; eval \"${COMMAND}\"")]
        };
        let launch = Launch { program: "bash".to_owned(), args, cwd: self.cwd.clone(), env };
        let (reader, writer) = io::pipe()?;
        let stdio: [OwnedFd; 3] =
            [File::open("/dev/null")?.into(), writer.try_clone()?.into(), writer.into()];
        let child = self.supervisor.spawn(&launch, stdio).await?;
        Ok((child, pipe::Receiver::from_owned_fd(reader.into())?))
    }

    /// Ends every process that a command started.
    pub(crate) async fn shut_down(&self) {
        self.supervisor.shut_down().await;
    }
}

/// Whether `bash -c` would replace itself with the command's program. That saves a fork, which
/// `eval` cannot do without.
fn is_one_program(command: &str) -> bool {
    const RUN_BY_BASH: [&str; 7] = [".", "builtin", "command", "coproc", "eval", "source", "time"];
    command.starts_with(|first: char| first.is_alphanumeric() || "./".contains(first))
        && command.chars().all(|it| it.is_alphanumeric() || " #*+,-./:=@_".contains(it))
        && !command.split(' ').any(|word| RUN_BY_BASH.contains(&word))
        // In bash's place it would lead the group, and so fork and report success at once.
        && !command.contains("setsid")
}

/// Reads what a command that has ended left in its pipe.
async fn drain(mut output: pipe::Receiver, mut buffer: Vec<u8>, mut take: impl FnMut(&[u8])) {
    let rest = async {
        while let Ok(count @ 1..) = output.read(&mut buffer).await {
            take(&buffer[..count]);
        }
    };
    if timeout(DRAIN, rest).await.is_err() {
        // A background process would block on a full pipe, and die on a closed one.
        tokio::spawn(async move { tokio::io::copy(&mut output, &mut tokio::io::sink()).await });
    }
}
