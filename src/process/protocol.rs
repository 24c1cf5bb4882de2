//! What reckon and its supervisor say to each other: one JSON value on each line.
//!
//! The supervisor reads a [`Setup`] on its standard input, a socket, and answers. For each child,
//! reckon then passes [`DESCRIPTORS`] over that socket. The first is a socket of the child's own,
//! on which a [`Launch`] is answered by a process id and later by a wait status.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::firewall::Firewall;
use super::private_view::PrivateView;
use super::spared::SparedTemps;
use super::watchdog::{Backstop, Watch};
use crate::environment::Environment;
use crate::sandbox::{Policy, StandIn};

/// Set in the environment of a process that is to become a supervisor.
pub(super) const MARKER: &str = "RECKON_INTERNAL_SUPERVISOR";

/// The child's socket, then its stdin, stdout and stderr.
pub(super) const DESCRIPTORS: usize = 4;

pub(super) type Answer<T> = Result<T, String>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Setup {
    /// The variables of every child.
    pub(crate) env: Environment,
    pub(crate) policy: Option<Policy>,
    /// A folder that exists for as long as the supervisor does.
    pub(crate) temp: Option<PathBuf>,
    /// Takes over the git worktrees in `temp`, which otherwise go with it.
    pub(crate) spared: Option<SparedTemps>,
    /// Keeps what it writes in `temp`.
    pub(crate) view: Option<PrivateView>,
    /// Is mounted, if it says so. A `view` is of its copy.
    pub(crate) stand_in: Option<StandIn>,
    /// A file to write when the last child is gone. After a crash, its time tells the run's
    /// changes from the user's.
    pub(crate) end_marker: Option<PathBuf>,
    /// Holds the children to the run's limits, if it has any. It stays in reckon.
    #[serde(skip)]
    pub(crate) watch: Option<Watch>,
    /// Holds the children to the run's allowed hosts, if it has a list. It stays in reckon.
    #[serde(skip)]
    pub(crate) firewall: Option<Firewall>,
    /// Filled in from `firewall` when the supervisor starts.
    pub(crate) has_firewall: bool,
    /// Filled in from `watch` when the supervisor starts.
    pub(crate) backstop: Backstop,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Launch {
    pub(crate) program: String,
    pub(crate) args: Vec<String>,
    pub(crate) cwd: PathBuf,
    /// Added to those of the [`Setup`].
    pub(crate) env: BTreeMap<String, String>,
}

pub(super) fn line(message: &impl Serialize) -> std::io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

pub(super) const AT_PROCESS_LIMIT: &str = "the user or the machine is at its limit of processes";

/// Says why a process or a thread could not start. The system's own words for a limit are obscure.
pub(crate) fn why_not_started(error: &std::io::Error) -> String {
    if error.kind() == std::io::ErrorKind::WouldBlock {
        return AT_PROCESS_LIMIT.to_owned();
    }
    error.to_string()
}
