//! reckon's handle on a supervisor, and on the children that it starts.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use rustix::process::{Pid, Signal};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Interest, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::GRACE;
use super::firewall::{self, Firewall};
use super::own_program::own_program;
use super::protocol::{Answer, DESCRIPTORS, Launch, MARKER, Setup, line, why_not_started};
use super::watchdog::Watched;

const ANSWER_DEADLINE: Duration = Duration::from_secs(30);
/// A dropped child usually means that its run is ending, and then the keeper sends SIGTERM. Many
/// programs take a second one as an order to skip their clean-up, so the keeper gets time to begin.
const WAIT_FOR_SHUTDOWN: Duration = Duration::from_millis(250);

/// Starts children, all under one policy. It comes to life with the first one. When it is shut
/// down or dropped, or when reckon dies, every descendant is ended.
pub(crate) struct Supervisor {
    setup: Setup,
    live: Mutex<Option<Live>>,
}

struct Live {
    channel: Channel,
    process: tokio::process::Child,
    _watched: Option<Watched>,
    /// Tells the children that the keeper is ending them.
    announce_shutdown: DropGuard,
}

struct Channel(Lines<BufReader<UnixStream>>);

impl Channel {
    /// Our end, and the supervisor's, which stays blocking.
    fn pair() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        Ok((Self(BufReader::new(UnixStream::from_std(ours)?).lines()), theirs.into()))
    }

    async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let line = self.0.next_line().await?;
        let line =
            line.ok_or_else(|| io::Error::other("the run's supervisor process was killed"))?;
        Ok(serde_json::from_str(&line)?)
    }

    async fn ask<T: DeserializeOwned>(
        &mut self,
        question: &impl Serialize,
    ) -> io::Result<Answer<T>> {
        let exchange = async {
            self.0.get_mut().write_all(&line(question)?).await?;
            self.receive().await
        };
        timeout(ANSWER_DEADLINE, exchange).await?
    }

    async fn pass(&mut self, descriptors: &[BorrowedFd<'_>; DESCRIPTORS]) -> io::Result<()> {
        let socket = self.0.get_mut().get_ref();
        let send = || {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(DESCRIPTORS))];
            let mut ancillary = SendAncillaryBuffer::new(&mut space);
            ancillary.push(SendAncillaryMessage::ScmRights(descriptors));
            rustix::net::sendmsg(
                socket,
                &[IoSlice::new(&[0])],
                &mut ancillary,
                SendFlags::empty(),
            )?;
            Ok(())
        };
        socket.async_io(Interest::WRITABLE, send).await
    }
}

impl Supervisor {
    pub(crate) fn new(setup: Setup) -> Self {
        Self { setup, live: Mutex::new(None) }
    }

    /// Whether a supervisor can be set up so, and if not, why.
    pub(crate) async fn probe(setup: Setup) -> io::Result<()> {
        let supervisor = Self::new(setup);
        *supervisor.live.lock().await = Some(supervisor.start().await?);
        supervisor.shut_down().await;
        Ok(())
    }

    pub(crate) fn firewall(&self) -> Option<&Firewall> {
        self.setup.firewall.as_ref()
    }

    pub(super) fn setup(&self) -> &Setup {
        &self.setup
    }

    /// Starts a child in a process group of its own, with this stdin, stdout and stderr.
    pub(crate) async fn spawn(&self, launch: &Launch, stdio: [OwnedFd; 3]) -> io::Result<Child> {
        if let Some(watch) = &self.setup.watch {
            watch.admit()?;
        }
        let (mut channel, theirs) = Channel::pair()?;
        let shutdown = {
            let mut slot = self.live.lock().await;
            slot.take_if(|live| !matches!(live.process.try_wait(), Ok(None)));
            let live = match &mut *slot {
                Some(live) => live,
                None => slot.insert(self.start().await?),
            };
            let [stdin, stdout, stderr] = stdio;
            let descriptors = [theirs.as_fd(), stdin.as_fd(), stdout.as_fd(), stderr.as_fd()];
            live.channel.pass(&descriptors).await?;
            drop(theirs);
            live.announce_shutdown.token().clone()
        };
        // In a task of its own, so that a child is never started without a `Child` to end it.
        let launch = launch.clone();
        let started = tokio::spawn(async move {
            let answer = channel.ask::<i32>(&launch).await?;
            io::Result::Ok(answer.map(|pid| Child { group: Pid::from_raw(pid), channel, shutdown }))
        });
        match started.await? {
            Ok(child) => child.map_err(io::Error::other),
            Err(error) => {
                self.shut_down().await;
                Err(error)
            }
        }
    }

    /// Starts a child with a pipe each for its stdin, stdout and stderr, and returns our ends.
    pub(crate) async fn spawn_piped(&self, launch: &Launch) -> io::Result<(Child, Pipes)> {
        let ((stdin, to_stdin), (from_stdout, stdout), (from_stderr, stderr)) =
            (io::pipe()?, io::pipe()?, io::pipe()?);
        let child = self.spawn(launch, [stdin.into(), stdout.into(), stderr.into()]).await?;
        let pipes = Pipes {
            stdin: pipe::Sender::from_owned_fd(to_stdin.into())?,
            stdout: pipe::Receiver::from_owned_fd(from_stdout.into())?,
            stderr: pipe::Receiver::from_owned_fd(from_stderr.into())?,
        };
        Ok((child, pipes))
    }

    async fn start(&self) -> io::Result<Live> {
        let mut setup = self.setup.clone();
        if let Some(watch) = &self.setup.watch {
            setup.backstop = watch.backstop().await?;
        }
        let mut to_firewall = None;
        let mut stdout = Stdio::null();
        if setup.firewall.is_some() {
            setup.has_firewall = true;
            Firewall::point_at_proxy(&mut setup.env);
            let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
            to_firewall = Some(ours);
            stdout = OwnedFd::from(theirs).into();
        }
        let (mut channel, theirs) = Channel::pair()?;
        let process = own_program("run-supervisor", MARKER)?
            .stdin(theirs)
            .stdout(stdout)
            .spawn()
            .map_err(|error| io::Error::other(why_not_started(&error)))?;
        channel.ask::<()>(&setup).await?.map_err(io::Error::other)?;
        if let Some((firewall, socket)) = setup.firewall.as_ref().zip(to_firewall) {
            firewall::serve(firewall, &socket)?;
        }
        let keeper = process.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let _watched = setup.watch.zip(keeper).map(|(watch, keeper)| watch.add(keeper, setup.temp));
        Ok(Live {
            channel,
            process,
            _watched,
            announce_shutdown: CancellationToken::new().drop_guard(),
        })
    }

    /// Whether a child, or something that one started, is still running.
    pub(crate) async fn is_busy(&self) -> bool {
        let id = self.live.lock().await.as_ref().and_then(|live| live.process.id());
        id.and_then(|id| Pid::from_raw(id.cast_signed())).is_some_and(super::keeper::is_busy)
    }

    /// Ends every descendant, and waits for that. A later child gets a new supervisor.
    pub(crate) async fn shut_down(&self) {
        let mut slot = self.live.lock().await;
        if let Some(Live { channel, mut process, announce_shutdown, .. }) = slot.take() {
            drop(announce_shutdown);
            drop(channel);
            let _ = timeout(GRACE * 3, process.wait()).await;
        }
    }
}

pub(crate) struct Pipes {
    pub(crate) stdin: pipe::Sender,
    pub(crate) stdout: pipe::Receiver,
    pub(crate) stderr: pipe::Receiver,
}

/// Dropping a child that has not ended ends its process group.
pub(crate) struct Child {
    /// Forgotten when the child has ended, as its id may then be reused.
    group: Option<Pid>,
    channel: Channel,
    shutdown: CancellationToken,
}

impl Child {
    /// Its process group, while it runs.
    pub(super) fn group(&self) -> i32 {
        Pid::as_raw(self.group)
    }

    /// Waits for the child itself, not for what it started. Safe to cancel.
    pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.channel.receive().await;
        self.group = None;
        status.map(ExitStatus::from_raw)
    }

    /// Asks the child's whole group to end, then makes it, and waits for the child. Does nothing
    /// once the child has ended, or the supervisor is ending it.
    pub(crate) async fn terminate(&mut self) {
        let Some(group) = self.group else { return };
        if self.shutdown.is_cancelled() {
            return;
        }
        let _ = rustix::process::kill_process_group(group, Signal::TERM);
        let has_ended = timeout(GRACE, self.wait()).await.is_ok();
        let _ = rustix::process::kill_process_group(group, Signal::KILL);
        if !has_ended {
            let _ = timeout(GRACE, self.wait()).await;
        }
        self.group = None;
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let Some(group) = self.group else { return };
        // Without a runtime, the supervisor is gone too, and ends whatever is left.
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let shutdown = self.shutdown.clone();
        runtime.spawn(async move {
            if timeout(WAIT_FOR_SHUTDOWN, shutdown.cancelled()).await.is_ok() {
                return;
            }
            let _ = rustix::process::kill_process_group(group, Signal::TERM);
            tokio::time::sleep(GRACE).await;
            let _ = rustix::process::kill_process_group(group, Signal::KILL);
        });
    }
}
