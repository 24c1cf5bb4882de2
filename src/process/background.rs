//! The commands that reckon runs in the background: their logs, how they end, and what of that has
//! been told. A process that a command started with `&` is not among them.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::capture::OutputLimit;
use super::ending::Ending;
use super::spill::{LOG_PREFIX, MAX_FILE};
use super::supervisor::Child;
use crate::environment::StreamMask;
use crate::files::{self, MIB};
use crate::text;

/// How long a log may still grow after its command has ended.
const DRAIN: Duration = Duration::from_millis(500);
/// Of the commands whose end has been told, so many can still be waited for.
const MAX_REMEMBERED: usize = 100;
const MAX_TOLD_AT_ONCE: usize = 8;
const COMMAND_SHOWN: usize = 100;
/// How much of a log's end goes with news that nobody asked for.
const LOG_IN_NEWS: usize = 1000;

#[derive(Default)]
pub(crate) struct Background {
    commands: Mutex<Vec<Command>>,
}

#[derive(Clone)]
struct Command {
    /// Its process group.
    id: i32,
    text: String,
    log: PathBuf,
    ending: watch::Receiver<Option<Ending>>,
    told: Told,
    /// It was meant to end within its call.
    was_moved: bool,
    stop: CancellationToken,
}

#[derive(Clone, Copy, PartialEq)]
enum Told {
    ItsStart,
    StillRunning,
    ItsEnd,
}

/// A file for a background command's output.
pub(super) struct Log {
    file: File,
    pub(super) path: PathBuf,
    limit: OutputLimit,
    /// For a command that was moved: it may hold the first half of a secret.
    pub(super) earlier_mask: Option<StreamMask>,
}

impl Background {
    /// Takes over a command that is running, and returns its id.
    pub(super) fn adopt(
        &self,
        text: &str,
        mut child: Child,
        output: pipe::Receiver,
        log: Log,
    ) -> i32 {
        let id = child.group();
        let (announce, ending) = watch::channel(None);
        let text = text::abridge(&log.limit.secrets.mask(text.trim()), COMMAND_SHOWN).into_owned();
        let stop = CancellationToken::new();
        let command = Command {
            id,
            text,
            log: log.path.clone(),
            ending,
            told: Told::ItsStart,
            was_moved: log.earlier_mask.is_some(),
            stop: stop.clone(),
        };
        let copying = tokio::spawn(log.fill_from(output));
        tokio::spawn(async move {
            let status = stop.run_until_cancelled(child.wait()).await;
            let ending = status.and_then(Result::ok).map_or(Ending::Cancelled, Ending::from);
            child.terminate().await;
            let _ = timeout(DRAIN, copying).await;
            announce.send_replace(Some(ending));
        });

        let mut commands = self.commands.lock();
        let is_over = |command: &Command| command.told == Told::ItsEnd;
        if commands.iter().filter(|command| is_over(command)).count() >= MAX_REMEMBERED
            && let Some(oldest) = commands.iter().position(is_over)
        {
            commands.remove(oldest);
        }
        commands.retain(|earlier| earlier.id != id);
        commands.push(command);
        id
    }

    pub(crate) fn has(&self, id: i32) -> bool {
        self.commands.lock().iter().any(|command| command.id == id)
    }

    /// The commands that were moved here, and whose end has not been told.
    pub(crate) fn moved(&self) -> Vec<i32> {
        let commands = self.commands.lock();
        let moved = commands.iter().filter(|it| it.was_moved && it.told != Told::ItsEnd);
        moved.map(|command| command.id).collect()
    }

    /// Stops those, so that they cannot change files behind the checks. One that was started in the
    /// background may be a server that a check needs.
    pub(crate) async fn stop_moved(&self) {
        self.commands.lock().iter().filter(|it| it.was_moved).for_each(|it| it.stop.cancel());
        for id in self.moved() {
            self.wait_for(id).await;
        }
    }

    /// Takes over what a sub-agent that has ended leaves running.
    pub(crate) fn inherit(&self, other: &Self) {
        let mut left = std::mem::take(&mut *other.commands.lock());
        left.retain(|command| !command.was_moved && command.told != Told::ItsEnd);
        left.iter_mut().for_each(|command| command.told = Told::ItsStart);
        self.commands.lock().extend(left);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.commands.lock().is_empty()
    }

    /// Returns when the command has ended.
    pub(crate) async fn wait_for(&self, id: i32) {
        let found = self.commands.lock().iter().find(|command| command.id == id).cloned();
        if let Some(mut command) = found {
            let _ = command.ending.wait_for(Option::is_some).await;
        }
    }

    /// How the command stands, with the last `room` bytes of its log, and its ending if it has one.
    pub(crate) fn report(&self, id: i32, room: usize) -> Option<(String, Option<Ending>)> {
        let mut commands = self.commands.lock();
        let command = commands.iter_mut().find(|command| command.id == id)?;
        Some(command.report(room))
    }

    /// Reports on the commands that have ended since the last time.
    pub(crate) fn take_endings(&self) -> Vec<String> {
        let mut commands = self.commands.lock();
        let untold = commands.iter_mut().filter(|command| command.told != Told::ItsEnd);
        let ended = untold.filter(|command| command.ending().is_some()).take(MAX_TOLD_AT_ONCE);
        ended.map(|command| command.report(LOG_IN_NEWS).0).collect()
    }

    /// Reports on the commands that are running, each only once.
    pub(crate) fn take_running(&self) -> Vec<String> {
        let mut commands = self.commands.lock();
        let untold = commands.iter_mut().filter(|command| command.told == Told::ItsStart);
        let running = untold.filter(|command| command.ending().is_none()).map(|command| {
            command.told = Told::StillRunning;
            command.report(LOG_IN_NEWS).0
        });
        running.take(MAX_TOLD_AT_ONCE).collect()
    }

    /// The text of each command that is running.
    pub(crate) fn running(&self) -> Vec<String> {
        let commands = self.commands.lock();
        let running = commands.iter().filter(|command| command.ending().is_none());
        running.take(MAX_TOLD_AT_ONCE).map(|command| command.text.clone()).collect()
    }
}

impl Command {
    fn ending(&self) -> Option<Ending> {
        *self.ending.borrow()
    }

    fn report(&mut self, room: usize) -> (String, Option<Ending>) {
        let ending = self.ending();
        let state = match ending {
            None => "is still running".to_owned(),
            Some(Ending::Exited(code)) => format!("has ended with exit code {code}"),
            Some(Ending::Signalled(signal)) => format!("was killed by signal {signal}"),
            Some(_) => "was stopped".to_owned(),
        };
        if ending.is_some() {
            self.told = Told::ItsEnd;
        }
        let mut report = format!("Background command {} (`{}`) {state}.", self.id, self.text);
        if let Some(end) = end_of(&self.log, room).filter(|end| !end.is_empty()) {
            report += &format!(" Its log, {}, ends:\n{}", self.log.display(), end.trim_end());
        }
        (report, ending)
    }
}

/// The last whole lines of a file that fit in `room` bytes.
fn end_of(path: &Path, room: usize) -> Option<String> {
    let mut file = files::open_regular(path).ok()?;
    let start = file.metadata().ok()?.len().saturating_sub(room as u64);
    file.seek(SeekFrom::Start(start)).ok()?;
    let mut bytes = Vec::new();
    file.take(room as u64).read_to_end(&mut bytes).ok()?;
    let end = text::lenient_piece(&bytes);
    match end.trim_end().split_once('\n') {
        Some((_, whole_lines)) if start > 0 => Some(format!("[…]\n{whole_lines}")),
        _ => Some(end.into_owned()),
    }
}

impl Log {
    pub(super) fn create(limit: &OutputLimit) -> std::io::Result<Self> {
        let (file, path) = limit.spill_folder.new_file(LOG_PREFIX)?.keep()?;
        Ok(Self { file, path, limit: limit.clone(), earlier_mask: None })
    }

    /// Saves the output, masked, up to the limit of one file.
    async fn fill_from(self, mut output: pipe::Receiver) {
        let save = |bytes: &[u8]| drop(self.limit.spill_folder.append(&self.file, bytes));
        let notice = format!("\n[… cut: only the first {} MiB are saved …]\n", MAX_FILE / MIB);
        let mut room = MAX_FILE as usize - notice.len();
        let mut mask = self.earlier_mask.unwrap_or_else(|| StreamMask::new(&self.limit.secrets));
        let mut buffer = vec![0; 16 * 1024];
        loop {
            let count = output.read(&mut buffer).await.unwrap_or(0);
            let masked =
                if count == 0 { mask.finish().into() } else { mask.push(&buffer[..count]) };
            if masked.len() > room {
                save(&masked[..room]);
                save(notice.as_bytes());
                break;
            }
            save(&masked);
            room -= masked.len();
            if count == 0 {
                return;
            }
        }
        // The command would block on a full pipe, and die on a closed one.
        let _ = tokio::io::copy(&mut output, &mut tokio::io::sink()).await;
    }
}
