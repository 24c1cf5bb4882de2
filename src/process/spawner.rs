//! The supervisor's side: confines itself once, then starts each child that reckon asks for.
//!
//! A supervisor is this same program, started again and diverted before `main`. So a program that
//! uses reckon as a library needs neither a second binary nor a hook of its own.

use std::io::{self, BufRead, BufReader, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::mpsc;

use rustix::io::{FdFlags, retry_on_intr};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use serde::de::DeserializeOwned;

use super::protocol::{Answer, DESCRIPTORS, Launch, MARKER, Setup, line, why_not_started};
use super::{firewall, keeper};
use crate::environment::Environment;
use crate::files;
use crate::sandbox::{self, StandIn};

#[used]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_os = "macos"), unsafe(link_section = ".init_array"))]
static BEFORE_MAIN: extern "C" fn() = divert;

extern "C" fn divert() {
    if std::env::var_os(MARKER).is_some() {
        let code = i32::from(supervise().is_err());
        // SAFETY: ends the process without running the exit handlers of a `main` that never ran.
        unsafe { libc::_exit(code) }
    }
}

fn supervise() -> io::Result<()> {
    // SAFETY: nothing else in this process uses standard input, or handles signals.
    let mut reckon = unsafe {
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        UnixStream::from_raw_fd(0)
    };
    // Out of reckon's process group, so that killing the group leaves us to clean up; and away
    // from its terminal, so that no command can prompt there.
    rustix::process::setsid()?;
    let setup: Setup = receive(&reckon)?;
    // The guard outlives the answer, or its keeper could end this process before it says what is wrong.
    let guard = start_keeper(&setup, &reckon);
    let ready = guard.as_ref().map_err(String::clone).and_then(|_| confine(&setup));
    reckon.write_all(&line(&ready)?)?;
    let (Ok(guard), Ok(())) = (guard, ready) else { return Ok(()) };

    while let Some([control, stdin, stdout, stderr]) = receive_descriptors(&reckon) {
        let mut control = UnixStream::from(control);
        let started = receive(&control).and_then(|mut launch: Launch| {
            if let Some(stand_in) = &setup.stand_in {
                launch.cwd = stand_in.as_seen(&launch.cwd);
            }
            // The thread comes first, so that no child is started for which none can wait.
            Ok((start_waiter()?, start(&launch, &setup.env, [stdin, stdout, stderr])?))
        });
        match started {
            Ok((waiter, child)) => {
                guard.adopt(child.id());
                let _ = control.write_all(&line(&Answer::Ok(child.id()))?);
                let _ = waiter.send(Awaited { child, control });
            }
            Err(error) => {
                let _ = control.write_all(&line(&Answer::<u32>::Err(why_not_started(&error)))?);
            }
        }
    }
    Ok(())
}

/// A child, and the socket on which its end is to be told.
struct Awaited {
    child: Child,
    control: UnixStream,
}

fn start_waiter() -> io::Result<mpsc::Sender<Awaited>> {
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().stack_size(64 * 1024).spawn(move || {
        let Ok(Awaited { mut child, mut control }) = receiver.recv() else { return Ok(()) };
        control.write_all(&line(&child.wait()?.into_raw())?)
    })?;
    Ok(sender)
}

fn start_keeper(setup: &Setup, reckon: &UnixStream) -> Answer<keeper::Guard> {
    if let Some(temp) = &setup.temp {
        let created = std::fs::DirBuilder::new().mode(0o700).create(temp);
        created.map_err(|error| format!("cannot create {}: {error}", temp.display()))?;
        if let Some(spared) = &setup.spared {
            spared.add(temp);
        }
    }
    keeper::guard(reckon, setup).map_err(|error| why_not_started(&error))
}

fn confine(setup: &Setup) -> Answer<()> {
    setup.backstop.apply().map_err(|error| format!("cannot set the run's limits: {error}"))?;
    if let Some((view, layers)) = setup.view.as_ref().zip(setup.temp.as_ref()) {
        view.enter(layers).map_err(|error| error.to_string())?;
    }
    if let Some(stand_in) = setup.stand_in.as_ref().filter(|stand_in| stand_in.is_mounted) {
        mount(stand_in).map_err(|error| error.to_string())?;
    }
    if setup.has_firewall {
        firewall::enter().map_err(|error| error.to_string())?;
    }
    // A view shows the folders that the run's own supervisor has made.
    let with_own_folders = setup.policy.as_ref().filter(|_| setup.view.is_none());
    if let Some(policy) = with_own_folders {
        policy.create_folders();
    }
    if let Some(policy) = &setup.policy {
        sandbox::confine(policy)?;
    }
    // Only now, so that the sandbox holds for these writes too.
    if let Some(policy) = with_own_folders {
        policy.fill_folders();
    }
    if let Some(view) = &setup.view {
        view.replace_files().map_err(|error| error.to_string())?;
    }
    Ok(())
}

#[cfg(target_os = "linux")]
fn mount(stand_in: &StandIn) -> io::Result<()> {
    super::mounts::Namespace::enter()?.bind(&stand_in.copy, &stand_in.original)
}

#[cfg(not(target_os = "linux"))]
fn mount(_: &StandIn) -> io::Result<()> {
    Err(io::Error::other("only Linux has mount namespaces"))
}

fn start(launch: &Launch, env: &Environment, stdio: [OwnedFd; 3]) -> io::Result<Child> {
    let [stdin, stdout, stderr] = stdio;
    Command::new(locate(launch, env).unwrap_or_else(|| launch.program.clone().into()))
        .arg0(&launch.program)
        .args(&launch.args)
        .current_dir(&launch.cwd)
        .env_clear()
        .envs(env.iter())
        .envs(&launch.env)
        .stdin(stdin)
        .stdout(stdout)
        .stderr(stderr)
        .process_group(0)
        .spawn()
}

/// Given a path, the standard library starts a program without copying this process first.
fn locate(launch: &Launch, env: &Environment) -> Option<PathBuf> {
    if launch.program.contains('/') {
        return None;
    }
    let search_path = launch.env.get("PATH").map(String::as_str).or(env.get("PATH"))?;
    files::programs_on_path(&launch.program, search_path, &launch.cwd).next().filter(|path| {
        // Only the slower way hands a script with no `#!` to the shell.
        let mut start = [0; 4];
        files::open_regular(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && matches!(&start, b"\x7fELF" | [b'#', b'!', ..])
    })
}

/// reckon waits for an answer to each line, so reading ahead takes nothing that comes later.
fn receive<T: DeserializeOwned>(socket: &UnixStream) -> io::Result<T> {
    let mut line = String::new();
    BufReader::new(socket).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

fn receive_descriptors(socket: &UnixStream) -> Option<[OwnedFd; DESCRIPTORS]> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(DESCRIPTORS))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let receive = || {
        rustix::net::recvmsg(
            socket,
            &mut [IoSliceMut::new(&mut [0])],
            &mut ancillary,
            RecvFlags::empty(),
        )
    };
    retry_on_intr(receive).ok()?;
    let RecvAncillaryMessage::ScmRights(rights) = ancillary.drain().next()? else { return None };
    let descriptors: Vec<_> = rights.collect();
    for descriptor in &descriptors {
        rustix::io::fcntl_setfd(descriptor, FdFlags::CLOEXEC).ok()?;
    }
    descriptors.try_into().ok()
}
