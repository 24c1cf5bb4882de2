//! Going on with an earlier run: taking hold of its journal, and merging its settings with new ones.

use super::recorder::Ledger;
use super::{Choices, Mode, RunInput, RunRequest, Spent, StartError};
use crate::advice::Control;
use crate::config::{self, Kind, RlmConfig, Settings, Sources};
use crate::environment::Secrets;
use crate::journal::{Header, Journal, JournalError, Options, Reader, Record, RunFolder};

/// An earlier run, which this process now holds.
pub(crate) struct Resumable {
    /// Its options are the latest that the run was given.
    pub(super) header: Header,
    pub(super) folder: RunFolder,
    pub(super) journal: Journal,
    pub(super) ledger: Ledger,
}

impl Resumable {
    pub(crate) fn open(folder: RunFolder) -> Result<Self, JournalError> {
        // The first request of a resumed run has a history.
        crate::model::warm_up_rig();
        let mut journal = Journal::lock(&folder)?;
        let (mut header, mut reader) = Reader::open(&folder)?;
        let mut ledger = Ledger::default();
        for record in &mut reader {
            match record? {
                Record::Resumed { options, .. } => {
                    header.options = *options;
                    ledger.note_resume();
                }
                record => ledger.apply(&record),
            }
        }
        ledger.note_resume();
        journal.continue_after(&reader);
        Ok(Self { header, folder, journal, ledger })
    }

    pub(crate) fn prompt(&self) -> &str {
        &self.header.prompt
    }

    pub(crate) fn spent(&self) -> Spent {
        self.ledger.spent()
    }

    /// The run keeps its folder and its settings, but for what `input` gives anew. Only `agent.env`
    /// and `mcpServers` are read from the config again: they may hold secrets, so no journal has them.
    pub(crate) fn request(&self, input: RunInput) -> Result<RunRequest, StartError> {
        request_after(&self.header, input)
    }
}

/// For a new run with the settings that a resume of the run in `folder` would have. That run may
/// still be going.
pub(super) fn request_like(folder: &RunFolder, input: RunInput) -> Result<RunRequest, StartError> {
    let (mut header, reader) = Reader::open(folder)?;
    for record in reader {
        if let Record::Resumed { options, .. } = record? {
            header.options = *options;
        }
    }
    request_after(&header, input)
}

fn request_after(header: &Header, mut input: RunInput) -> Result<RunRequest, StartError> {
    let earlier = header.options.clone();
    if earlier.has_tries || earlier.is_try {
        return Err(StartError::usage(
            "a run with tries cannot be resumed, as each try's copy of the workspace is gone. \
             Start a new run; to build on a try that lost, `git apply` its patch first",
        ));
    }
    if !input.flags.tries.get_or_insert_default().is_empty() {
        let tries = input.front.name(Control::Try);
        return Err(StartError::usage(format!(
            "a resumed run keeps its agent; start a new run to use {tries}"
        )));
    }
    if let Some(owner) = &earlier.part_of {
        return Err(StartError::usage(format!(
            "this run is part of {owner}; `reckon item run` goes on with an item, and a job is \
             run again"
        )));
    }
    keep_agent_kind(&mut input.flags, earlier.settings.kind())?;
    let sandbox = &mut input.flags.sandbox;
    for path in sandbox.writable.iter_mut().chain(&mut sandbox.readable).flatten() {
        *path = input.env.locate(&input.cwd, path);
    }
    input.cwd.clone_from(&header.cwd);
    input.choices = merge_choices(&earlier, input.choices);
    let mut config = input.load_config()?;

    // The journal holds a mask where a value held a secret, and a check must not run with that.
    let configured = config.settings.agent.rlm.env.iter();
    let configured = configured.map(|(name, value)| (name.as_str(), value.as_str()));
    let secrets = Secrets::new([], configured.chain(input.env.texts()));
    let earlier = secrets.unmask_all(earlier);
    input.choices = unmask_choices(input.choices, &secrets);
    let mode = mode_of(&earlier);
    let earlier_provider = earlier.settings.agent.rlm.ai_provider;
    let mut settings = merge_settings(earlier.settings, input.flags.clone())?;
    let configured = config.settings.agent.rlm;
    let agent = &mut settings.agent.rlm;
    agent.env = configured.env;
    // The run may have been given another provider than the one that these are for.
    let is_same =
        |own| configured.ai_provider.is_none_or(|it| it == own) && earlier_provider == Some(own);
    if agent.ai_provider.is_some_and(is_same)
        && (configured.base_url.is_none() || agent.base_url.is_some())
    {
        agent.headers = configured.headers;
    }
    settings.mcp_servers = config.settings.mcp_servers;

    config.settings = settings;
    config.needs_sandbox = if input.trusts_project { None } else { earlier.needs_sandbox };
    let mut request = input.into_request_with(config);
    request.mode = mode;
    request.earlier_controls = earlier.controls;
    Ok(request)
}

fn mode_of(options: &Options) -> Mode {
    if options.checks_only {
        Mode::ChecksOnly
    } else if options.is_replay {
        Mode::Replay
    } else {
        Mode::Agent
    }
}

fn keep_agent_kind(flags: &mut Settings, kind: Kind) -> Result<(), StartError> {
    if flags.agent.kind.is_some_and(|other| other != kind) {
        return Err(StartError::usage(format!(
            "this run's conversation belongs to the agent `{kind}`; start a new run for another"
        )));
    }
    flags.agent.kind = Some(kind);
    Ok(())
}

fn merge_choices(earlier: &Options, new: Choices) -> Choices {
    let earlier = earlier.clone();
    // A new phase brings its own tools.
    let earlier_tools = if new.phase.is_some() { None } else { earlier.allowed_tools };
    Choices {
        sources: Sources {
            config_file: new.sources.config_file.or(earlier.sources.config_file),
            mcp_files: [earlier.sources.mcp_files, new.sources.mcp_files].concat(),
            no_project_config: new.sources.no_project_config || earlier.sources.no_project_config,
        },
        allowed_tools: new.allowed_tools.or(earlier_tools),
        phase: new.phase.or(earlier.phase),
        append_system_prompt: new.append_system_prompt.or(earlier.append_system_prompt),
        output_schema: new.output_schema.or(earlier.output_schema),
        attachments: new.attachments,
    }
}

fn unmask_choices(choices: Choices, secrets: &Secrets) -> Choices {
    Choices {
        sources: secrets.unmask_all(choices.sources),
        phase: secrets.unmask_all(choices.phase),
        allowed_tools: secrets.unmask_all(choices.allowed_tools),
        append_system_prompt: secrets.unmask_all(choices.append_system_prompt),
        output_schema: secrets.unmask_all(choices.output_schema),
        attachments: choices.attachments,
    }
}

fn merge_settings(mut earlier: Settings, mut flags: Settings) -> Result<Settings, StartError> {
    if earlier.kind() == Kind::Rlm {
        follow_provider(&mut earlier.agent.rlm, &mut flags.agent.rlm);
    }
    // These come from the config, and are not held to the check below.
    flags.agent.rlm.forget_secrets();
    flags.mcp_servers.clear();
    flags.hooks.clear();
    let merged = config::overlay(&earlier, &config::flags_tree(&flags, &earlier))?;
    let tree = merged.to_tree();
    for (key, value) in config::leaves(&tree) {
        if value.to_string().contains("[masked:") {
            return Err(StartError::usage(format!(
                "the run's {} held a secret, which was not stored: {value}. Set that \
                 variable, or give the setting again",
                key.join(".")
            )));
        }
    }
    Ok(merged)
}

/// A new model may name a new provider, to which nothing of the old one applies.
fn follow_provider(old: &mut RlmConfig, new: &mut RlmConfig) {
    let named_by = |model: &Option<String>| config::provider_named_by(model.as_deref()?);
    if old.ai_provider == named_by(&old.model) {
        new.ai_provider = new.ai_provider.or(named_by(&new.model));
    }
    if new.ai_provider.is_some() && new.ai_provider != old.ai_provider {
        *old = RlmConfig { model: None, prices: None, ..old.clone().without_endpoint() };
    }
}
