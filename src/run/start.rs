//! Everything that can still keep a run from starting, for a new run and a resumed one alike.

use std::sync::{Arc, OnceLock};

use tokio::time::Instant;

use super::session::Driver;
use super::session::ledger::Ledger;
use super::session::recorder::Recorder;
use super::{Canceller, Run, RunRequest, RunSpec, Services, StartError, StartErrorKind};
use crate::event::{EventKind, Usage, now_ms};
use crate::files::MIB;
use crate::journal::{
    Header, Journal, JournalError, Purpose, Reader, Record, RunFolder, Store, VERSION,
};
use crate::runners::{Message, Runner};
use crate::workspace::Changes;

pub(crate) const MAX_PROMPT: u64 = 8 * MIB;

const EARLY_EVENTS: usize = 1000;

pub(crate) enum RunStart {
    New(String),
    /// With a follow-up message, perhaps.
    Resumed(Box<Resumable>, Option<String>),
}

/// An earlier run, which this process now holds.
pub(crate) struct Resumable {
    /// Its options are the latest that the run was given.
    pub(crate) header: Header,
    pub(crate) folder: RunFolder,
    journal: Journal,
    ledger: Ledger,
}

impl Resumable {
    pub(crate) fn open(folder: RunFolder) -> Result<Self, JournalError> {
        let mut journal = Journal::lock(&folder)?;
        let (mut header, mut reader) = Reader::open(&folder)?;
        let mut ledger = Ledger::default();
        for record in &mut reader {
            match record? {
                Record::Resumed { options, .. } => header.options = *options,
                record => ledger.apply(&record),
            }
        }
        journal.continue_after(&reader);
        Ok(Self { header, folder, journal, ledger })
    }

    /// Its usage and its iterations so far.
    pub(crate) fn spent(&self) -> (Usage, u64) {
        (self.ledger.usage.unwrap_or_default(), self.ledger.iterations)
    }
}

pub(crate) async fn start(
    mut request: RunRequest,
    origin: RunStart,
    canceller: Canceller,
) -> Result<Run, StartError> {
    let began = Instant::now();
    let folder = match &origin {
        RunStart::New(prompt) => {
            check_message(prompt)?;
            Store::of(&request.env)?.allot()
        }
        RunStart::Resumed(earlier, follow_up) => {
            follow_up.as_deref().map(check_message).transpose()?;
            earlier.folder.clone()
        }
    };
    let (verbose, generated_files) =
        (request.verbose, std::mem::take(&mut request.generated_files));
    let mut spec = RunSpec::resolve(request, folder)?;
    spec.lack().map_or(Ok(()), Err)?;
    if let RunStart::Resumed(earlier, _) = &origin
        && spec.limits.usd.is_some()
        && earlier.ledger.usage.is_some_and(|usage| usage.cost_usd.is_none())
    {
        return Err(StartError::usage(
            "--max-cost cannot be kept, as part of this run had no known price; use --max-total-tokens",
        ));
    }
    let mut changes = Changes::load(&spec.folder, &spec.workspace, &spec.env).map_err(|error| {
        StartError::new(StartErrorKind::Journal, format!("cannot read the run's snapshot: {error}"))
    })?;

    changes.mark_generated(generated_files);

    // A run that is stopped this early still starts, so that it has events and can be resumed.
    let deadline = spec.deadline(began);
    let mut services = Services::new(&spec);
    // What the servers say while they start is told once the run has.
    let (server_events, mut early) = tokio::sync::mpsc::channel(EARLY_EVENTS);
    let heard_by = Arc::new(OnceLock::<Arc<Recorder>>::new());
    let listening = Arc::clone(&heard_by);
    services.servers.listen(move |event| match (event, listening.get()) {
        (EventKind::Output { .. }, _) if !verbose => {}
        (event, Some(recorder)) => recorder.hear(event),
        (event, None) => drop(server_events.try_send(event)),
    });
    let warnings = tokio::select! {
        connected = services.connect(&spec) => connected?,
        () = canceller.cancelled() => Vec::new(),
        () = tokio::time::sleep_until(deadline) => Vec::new(),
    };
    spec.warnings.extend(warnings);
    spec.briefing.conditions.append(&mut services.instructions);
    let toolbox = Arc::new(services.toolbox(&spec));
    let announcement = spec.announcement(&toolbox.names(), matches!(origin, RunStart::Resumed(..)));
    let opened = spec
        .agent
        .runner(&spec.briefing, toolbox, &spec.output, |cli| spec.confinement_of(cli))
        .map_err(StartError::from)
        .and_then(|mut runner| {
            let opened = open_journal(origin, &spec, &services, &mut *runner)?;
            Ok((runner, opened))
        });
    let (runner, (journal, ledger, message)) = match opened {
        Ok(opened) => opened,
        Err(error) => {
            services.shut_down().await;
            return Err(error);
        }
    };

    let (recorder, events) = Recorder::new(&spec.folder.id, journal, ledger, spec.secrets());
    recorder.show(EventKind::RunStarted(announcement));
    let recorder = Arc::clone(heard_by.get_or_init(|| Arc::new(recorder)));
    while let Ok(event) = early.try_recv() {
        recorder.hear(event);
    }
    spec.warnings.drain(..).for_each(|warning| recorder.warn(warning));
    spec.skipped.drain(..).for_each(|check| recorder.show(EventKind::CheckSkipped(check)));
    let run = Run::new(spec.folder.id.clone(), events, canceller.clone(), spec.secrets().clone());
    tokio::spawn(
        Driver::new(spec, services, recorder, changes, began).drive(runner, message, canceller),
    );
    Ok(run)
}

pub(crate) fn check_message(message: &str) -> Result<(), StartError> {
    if message.trim().is_empty() {
        return Err(StartError::usage("the prompt is empty; say what the agent is to do"));
    }
    if message.len() as u64 > MAX_PROMPT {
        return Err(StartError::usage(format!(
            "the prompt is larger than the limit of {} MiB; put the bulk in a file and name that",
            MAX_PROMPT / MIB
        )));
    }
    Ok(())
}

/// The journal, what it says so far, and the first message to send.
fn open_journal(
    origin: RunStart,
    spec: &RunSpec,
    services: &Services,
    runner: &mut dyn Runner,
) -> Result<(Journal, Ledger, Option<Message>), JournalError> {
    let (Resumable { header, mut journal, ledger, .. }, follow_up) = match origin {
        RunStart::Resumed(earlier, follow_up) => (*earlier, follow_up),
        RunStart::New(prompt) => {
            let header = Header {
                version: VERSION,
                id: spec.folder.id.clone(),
                created_ms: now_ms(),
                cwd: spec.cwd.clone(),
                workspace: spec.workspace.clone(),
                prompt: spec.secrets().mask(&prompt).into_owned(),
                options: spec.secrets().mask_all(spec.options.clone()),
            };
            let journal = Journal::create(&spec.folder, &header)?;
            return Ok((
                journal,
                Ledger::default(),
                Some(Message { purpose: Purpose::Task, text: header.prompt }),
            ));
        }
    };
    journal.append(
        &spec
            .secrets()
            .mask_all(Record::Resumed { ts: now_ms(), options: Box::new(spec.options.clone()) }),
    )?;
    for record in Reader::open(&spec.folder)?.1 {
        let record = record?;
        if let Record::CallFinished { file: Some(file), .. } = &record {
            services.workspace.remember(file);
        }
        runner.restore(record);
    }
    let message = if ledger.has_task {
        follow_up.map(|text| Message { purpose: Purpose::FollowUp, text })
    } else {
        let text = [header.prompt].into_iter().chain(follow_up).collect::<Vec<_>>().join("\n\n");
        Some(Message { purpose: Purpose::Task, text })
    };
    Ok((journal, ledger, message))
}
