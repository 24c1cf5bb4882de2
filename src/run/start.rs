//! Everything that can still keep a run from starting, for a new run and a resumed one alike.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::attachments::{Attached, Presentation};
use super::recorder::{Ledger, Recorder};
use super::session::{Connected, Pending, Services, Session, Worker};
use super::{Canceller, Mode, Resumable, Run, RunRequest, RunSpec, StartError, StartErrorKind};
use crate::advice::{Control, Hint};
use crate::config::LoopTool;
use crate::event::{EventKind, RunStarted, now_ms};
use crate::files::MIB;
use crate::interpreter;
use crate::journal::{
    Header, Inbox, Journal, JournalError, Options, Purpose, Reader, Record, RunFolder, Store,
    StoredAttachment, VERSION,
};
use crate::runners::{Equipment, Message, Runner, ScriptTerms};
use crate::workspace::Changes;

pub(crate) const MAX_PROMPT: u64 = 8 * MIB;

/// A script's heap has this, and room for several copies of the attachments.
const SCRIPT_HEAP: u64 = 512 * MIB;
const COPIES_OF_INPUTS: u64 = 6;

/// How many events of MCP servers are kept from before the run has started.
const MAX_EARLY_EVENTS: usize = 1000;

pub(crate) enum RunStart {
    New { prompt: String },
    Resumed { earlier: Box<Resumable>, follow_up: Option<String> },
}

/// Starts a run of one turn, as a task of the current runtime.
pub(super) async fn start_one(
    request: RunRequest,
    how: RunStart,
    canceller: Canceller,
) -> Result<Run, StartError> {
    let OpenedSession { mut session, message, run } = open(request, how, &canceller).await?;
    session.listen();
    tokio::spawn(async move {
        let outcome = session.take_turn(message, &canceller).await;
        session.close(outcome, &canceller).await;
    });
    Ok(run)
}

pub(super) struct OpenedSession {
    pub(super) session: Session,
    /// What the first turn is to say, unless it only goes on.
    pub(super) message: Option<Message>,
    pub(super) run: Run,
}

pub(super) async fn open(
    request: RunRequest,
    how: RunStart,
    canceller: &Canceller,
) -> Result<OpenedSession, StartError> {
    let began = Instant::now();
    let spec = RunSpec::resolve(&request, folder_for(&request, &how)?)?;
    spec.check_agent_can_start()?;
    check_cost_is_known(&spec, &how)?;
    let mut changes = load_changes(&spec)?;
    changes.mark_generated(request.generated_files.clone());
    changes.add_earlier_work(request.earlier_work.clone());

    let mut services = Services::new(&spec);
    services.check_firewall(&spec).await?;
    let server_events = ServerEvents::listen(&services, request.verbose);
    // A run that is stopped this early still starts, so that it has events and can be resumed.
    let mut connected = tokio::select! {
        connected = services.connect(&spec) => connected?,
        () = canceller.cancelled() => Connected::default(),
        () = sleep_until(spec.deadline(began)) => Connected::default(),
    };
    let server_warnings = std::mem::take(&mut connected.warnings);
    let is_new = matches!(how, RunStart::New { .. });
    let prepared = match prepare(&request, how, &spec, &services, connected) {
        Ok(prepared) => prepared,
        Err(error) => {
            services.shut_down().await;
            if is_new {
                // It may hold attachments already.
                let _ = spec.workspace.run_folder.remove();
            }
            return Err(error);
        }
    };

    let id = spec.workspace.run_folder.id.clone();
    let secrets = spec.secrets().clone();
    // A run that was killed has left it open.
    if !is_new {
        Inbox::of(&spec.workspace.run_folder).close();
    }
    let OpenedJournal { journal, ledger, message } = prepared.journal;
    let (recorder, events) =
        Recorder::new(&id, journal, ledger, spec.budget.clone(), secrets.clone());
    let recorder = Arc::new(recorder);
    recorder.show(EventKind::RunStarted(prepared.run_started));
    server_events.lock().forward_to(&recorder);
    if let Some(firewall) = &spec.tools.firewall {
        let recorder = Arc::downgrade(&recorder);
        firewall.tell(move |refused| {
            if let Some(recorder) = recorder.upgrade() {
                // The run ends at its own next record, if the journal is broken.
                let _ = recorder.record(Record::HostRefused(refused));
            }
        });
    }
    for warning in spec.warnings.iter().cloned().chain(server_warnings) {
        recorder.warn(warning);
    }
    for check in &spec.checks.skipped {
        recorder.show(EventKind::CheckSkipped(check.clone()));
    }
    Ok(OpenedSession {
        run: Run::new(&spec.workspace.run_folder, events, canceller.clone(), secrets),
        session: Session::new(spec, services, prepared.worker, recorder, changes, began),
        message,
    })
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

/// Also refuses a prompt or a follow-up that cannot be used.
fn folder_for(request: &RunRequest, how: &RunStart) -> Result<RunFolder, StartError> {
    match how {
        RunStart::New { prompt } => {
            check_message(prompt)?;
            match &request.run_folder {
                Some(folder) => Ok(folder.clone()),
                None => Ok(Store::of(&request.env)?.allot()),
            }
        }
        RunStart::Resumed { earlier, follow_up } => {
            if let Some(follow_up) = follow_up {
                check_message(follow_up)?;
            }
            Ok(earlier.folder.clone())
        }
    }
}

fn check_cost_is_known(spec: &RunSpec, how: &RunStart) -> Result<(), StartError> {
    if let RunStart::Resumed { earlier, .. } = how
        && spec.limits.usd.is_some()
        && earlier.ledger.has_unknown_cost()
    {
        let max_cost = spec.front.name(Control::MaxCost);
        let why = format!("{max_cost} cannot be kept, as part of this run had no known price");
        let hint = Hint(|front| format!("use {}", front.name(Control::MaxTotalTokens)));
        return Err(StartError::usage(why).with_hint(hint));
    }
    Ok(())
}

fn load_changes(spec: &RunSpec) -> Result<Changes, StartError> {
    let workspace = &spec.workspace;
    Changes::load(&workspace.run_folder, &workspace.root, &workspace.env).map_err(|error| {
        StartError::new(StartErrorKind::Journal, format!("cannot read the run's snapshot: {error}"))
    })
}

/// What MCP servers say. While they start there is no recorder yet, so it is held back.
enum ServerEvents {
    Held(Vec<EventKind>),
    Forwarded(Arc<Recorder>),
}

impl ServerEvents {
    fn listen(services: &Services, verbose: bool) -> Arc<Mutex<Self>> {
        let shared = Arc::new(Mutex::new(Self::Held(Vec::new())));
        let events = Arc::clone(&shared);
        services.servers.listen(move |event| {
            if verbose || !matches!(event, EventKind::Output { .. }) {
                events.lock().take(event);
            }
        });
        shared
    }

    fn take(&mut self, event: EventKind) {
        match self {
            Self::Held(held) if held.len() < MAX_EARLY_EVENTS => held.push(event),
            Self::Held(_) => {}
            Self::Forwarded(recorder) => recorder.show_from_server(event),
        }
    }

    fn forward_to(&mut self, recorder: &Arc<Recorder>) {
        if let Self::Held(held) = std::mem::replace(self, Self::Forwarded(Arc::clone(recorder))) {
            for event in held {
                recorder.show_from_server(event);
            }
        }
    }
}

struct Prepared {
    worker: Worker,
    journal: OpenedJournal,
    run_started: RunStarted,
}

struct OpenedJournal {
    journal: Journal,
    ledger: Ledger,
    message: Option<Message>,
}

fn prepare(
    request: &RunRequest,
    how: RunStart,
    spec: &RunSpec,
    services: &Services,
    mut connected: Connected,
) -> Result<Prepared, StartError> {
    if let RunStart::Resumed { earlier, .. } = &how {
        connected.tools.start_from(&earlier.ledger.offered_tools);
    }
    let toolbox = Arc::new(services.toolbox(spec, connected.tools));
    let background = Arc::clone(services.shell.background());
    let run_started = match &request.start_of_tries {
        Some(run_started) => run_started.clone(),
        None => spec.run_started(&toolbox.names(), matches!(how, RunStart::Resumed { .. })),
    };
    let mut briefing = spec.briefing.clone();
    briefing.conditions.extend(connected.instructions);
    let confinement = |cli: &_| spec.confinement_of(cli);
    let cwd = &spec.workspace.cwd;
    let Attached { all, text, images } = attach(request, &how, spec, toolbox.has(LoopTool::Code))?;
    let equipment = Equipment {
        toolbox: Arc::clone(&toolbox),
        permissions: Arc::clone(&spec.tools.permissions),
        hooks: Arc::clone(&services.hooks),
        workspace: spec.workspace.root.clone(),
        agent_models: spec.extensions.agent_models.clone(),
        background,
        limit: spec.tools.output.clone(),
        scripts: script_terms(spec, &all),
        images,
    };
    let start = if matches!(how, RunStart::New { .. }) { "startup" } else { "resume" };
    let pending = Pending {
        start: Some(start),
        attached: text,
        attachments: all.clone(),
        context: String::new(),
    };
    let mut runner = spec.agent.setup.runner(cwd, &briefing, equipment, confinement)?;

    let options =
        Options { attachments: all, ..spec.secrets().mask_all(stored_options(request, spec)) };
    let journal = match how {
        RunStart::New { prompt } => create_journal(spec, options, &prompt)?,
        RunStart::Resumed { earlier, follow_up } => {
            let opened = continue_journal(*earlier, options, follow_up)?;
            restore(spec, services, &mut *runner)?;
            opened
        }
    };
    Ok(Prepared { worker: Worker { runner, toolbox, pending }, journal, run_started })
}

fn attach(
    request: &RunRequest,
    how: &RunStart,
    spec: &RunSpec,
    has_code: bool,
) -> Result<Attached, StartError> {
    let mut given = request.attachments();
    let mut stored: &[_] = &[];
    let mut told = 0;
    if let RunStart::Resumed { earlier, follow_up } = how {
        stored = &earlier.header.options.attachments;
        told = if earlier.ledger.has_task { stored.len() } else { 0 };
        if spec.parent.is_some() {
            // An item is given them anew at each start, and this run has its copies.
            given.clear();
        }
        if !given.is_empty() && follow_up.is_none() {
            let attach = spec.front.name(Control::Attach);
            let why =
                format!("{attach} goes with a message; add a follow-up that says what it is for");
            return Err(StartError::usage(why));
        }
    }
    let folder = &spec.workspace.run_folder.attachments();
    let presentation = Presentation { folder, room: spec.tools.output.bytes / 2, has_code };
    presentation.attach(&given, stored, told, spec.secrets())
}

fn script_terms(spec: &RunSpec, attachments: &[StoredAttachment]) -> ScriptTerms {
    let folder = spec.workspace.run_folder.attachments();
    let mut setup = interpreter::Setup { heap_bytes: SCRIPT_HEAP, ..Default::default() };
    for attachment in attachments.iter().filter(|attachment| !attachment.is_image) {
        let path = folder.join(&attachment.file);
        setup.heap_bytes += COPIES_OF_INPUTS * path.metadata().map_or(0, |file| file.len());
        setup.inputs.insert(attachment.name.clone(), path);
    }
    if let Some(mib) = spec.limits.resources.memory_mib {
        setup.heap_bytes = setup.heap_bytes.min(mib.saturating_mul(MIB));
    }
    ScriptTerms { setup, time_limit: spec.tools.command_timeout }
}

/// The request in the form that the journal keeps.
fn stored_options(request: &RunRequest, spec: &RunSpec) -> Options {
    // A resume must not detect other checks, or pick another provider because other keys are set.
    let mut settings = request.settings.clone();
    if settings.verify.checks.is_some() {
        settings.verify.checks = Some(spec.checks.commands.clone());
    }
    if let Some(model) = spec.agent.model() {
        settings.agent.rlm.ai_provider = Some(model.endpoint.provider);
        settings.agent.rlm.model = Some(model.endpoint.model.clone());
    }
    let choices = request.choices.clone();
    let owner = request.parent.as_ref().and_then(|parent| parent.owner.as_ref());
    Options {
        settings,
        sources: choices.sources,
        needs_sandbox: request.needs_sandbox.clone(),
        phase: choices.phase,
        allowed_tools: choices.allowed_tools,
        append_system_prompt: choices.append_system_prompt,
        output_schema: choices.output_schema,
        is_replay: request.mode == Mode::Replay,
        checks_only: matches!(request.mode, Mode::ChecksOnly | Mode::Judge) && !spec.has_tries,
        part_of: owner.map(ToString::to_string),
        is_try: spec.is_try(),
        has_tries: spec.has_tries,
        controls: Some(spec.extensions.controls.clone()),
        attachments: Vec::new(),
    }
}

fn create_journal(
    spec: &RunSpec,
    options: Options,
    prompt: &str,
) -> Result<OpenedJournal, JournalError> {
    let workspace = &spec.workspace;
    let header = Header {
        version: VERSION,
        id: workspace.run_folder.id.clone(),
        created_ms: now_ms(),
        cwd: workspace.cwd.clone(),
        workspace: workspace.root.clone(),
        prompt: spec.secrets().mask(prompt).into_owned(),
        options,
    };
    Ok(OpenedJournal {
        journal: Journal::create(&workspace.run_folder, &header)?,
        ledger: Ledger::default(),
        message: Some(Message { purpose: Purpose::Task, text: header.prompt }),
    })
}

fn continue_journal(
    earlier: Resumable,
    options: Options,
    follow_up: Option<String>,
) -> Result<OpenedJournal, JournalError> {
    let Resumable { header, mut journal, ledger, .. } = earlier;
    journal.append(&Record::Resumed { ts: now_ms(), options: Box::new(options) })?;
    let message = if ledger.has_task {
        follow_up.map(|text| Message { purpose: Purpose::FollowUp, text })
    } else {
        // The run stopped before the agent had heard its task.
        let text = match follow_up {
            Some(follow_up) if ledger.has_refused_prompt => follow_up,
            Some(follow_up) => format!("{}\n\n{follow_up}", header.prompt),
            None => header.prompt,
        };
        Some(Message { purpose: Purpose::Task, text })
    };
    Ok(OpenedJournal { journal, ledger, message })
}

/// Brings the runner and the file tools to where the journal ends.
fn restore(
    spec: &RunSpec,
    services: &Services,
    runner: &mut dyn Runner,
) -> Result<(), JournalError> {
    let (_, records) = Reader::open(&spec.workspace.run_folder)?;
    for record in records {
        let record = record?;
        if record.place().agent_id.is_none() {
            record.files().for_each(|file| services.files.remember(file));
        }
        runner.restore(record);
    }
    Ok(())
}
