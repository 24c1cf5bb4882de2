//! How a library user describes a run. It becomes the same `RunInput` that the command line makes.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::{
    Attachment, Canceller, Choices, Resumable, Run, RunInput, RunStart, StartError, checked_folder,
};
use crate::advice::Front;
use crate::config::{
    AgentConfig, AgentSettings, Check, McpServerConfig, Requirement, RunContext, SandboxMode,
    Settings, TrySettings,
};
use crate::environment::Environment;
use crate::files::MIB;
use crate::journal::Store;
use crate::tools::{DescribedTool, Tool};

impl Run {
    /// Describes a run in the current folder, with this process's variables and default limits.
    pub fn builder(agent: AgentConfig, prompt: impl Into<String>) -> RunBuilder {
        RunBuilder::new(Task::New { prompt: prompt.into() }).agent(agent)
    }

    /// Goes on with an earlier run, after a crash, a limit or a cancel. `run_id` may be the start
    /// of an id.
    ///
    /// The run keeps its folder and its settings, but for those that the builder is given. No
    /// journal holds custom tools, MCP servers or the agent's `env`, so give those again.
    pub fn resume(run_id: impl Into<String>) -> RunBuilder {
        RunBuilder::new(Task::Resume { run_id: run_id.into(), follow_up: None })
    }

    /// Like [`Run::resume`], with a further message for the agent.
    pub fn follow_up(run_id: impl Into<String>, message: impl Into<String>) -> RunBuilder {
        RunBuilder::new(Task::Resume { run_id: run_id.into(), follow_up: Some(message.into()) })
    }
}

/// A run that has yet to start. Each setting does what the flag of the same name does.
#[must_use]
pub struct RunBuilder {
    task: Task,
    input: RunInput,
    tools: Vec<Arc<dyn Tool>>,
    tries: Tries,
}

/// What the builder was given that means something else once there are several tries.
#[derive(Default)]
struct Tries {
    first: Option<AgentConfig>,
    later: Vec<AgentConfig>,
    shared_iterations: Option<u64>,
}

impl Tries {
    fn put_into(self, flags: &mut Settings) {
        if self.later.is_empty() {
            return;
        }
        let agents = self.first.into_iter().chain(self.later);
        flags.tries = Some(agents.map(|agent| TrySettings::Full(Box::new(agent.into()))).collect());
        flags.agent = AgentSettings::default();
        flags.agent.rlm.max_iterations = self.shared_iterations;
    }
}

enum Task {
    New { prompt: String },
    Resume { run_id: String, follow_up: Option<String> },
}

impl RunBuilder {
    fn new(task: Task) -> Self {
        let input = RunInput {
            cwd: ".".into(),
            env: Environment::of_process(),
            flags: Settings::default(),
            choices: Choices::default(),
            context: RunContext::Embedded,
            front: Front::Library,
            trusts_project: false,
            verbose: false,
            live_output: None,
        };
        Self { task, input, tools: Vec::new(), tries: Tries::default() }
    }

    fn set(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.input.flags);
        self
    }

    /// Who does the work. A resumed run can change its model, but not its kind of agent.
    pub fn agent(mut self, agent: AgentConfig) -> Self {
        self.tries.first = Some(agent.clone());
        self.set(|settings| {
            let earlier = std::mem::replace(&mut settings.agent, agent.into()).rlm;
            let rlm = &mut settings.agent.rlm;
            rlm.max_iterations = rlm.max_iterations.or(earlier.max_iterations);
            rlm.fallback_models = rlm.fallback_models.take().or(earlier.fallback_models);
            rlm.sub_model = rlm.sub_model.take().or(earlier.sub_model);
        })
    }

    /// Adds a model, as `[PROVIDER:]MODEL`, that takes over if the last is gone or keeps failing.
    pub fn fallback_model(self, model: impl Into<String>) -> Self {
        self.set(|settings| {
            settings.agent.rlm.fallback_models.get_or_insert_default().push(model.into());
        })
    }

    /// The model of sub-agents and of `llm` in scripts, as `[PROVIDER:]MODEL`.
    pub fn sub_model(self, model: impl Into<String>) -> Self {
        self.set(|settings| settings.agent.rlm.sub_model = Some(model.into()))
    }

    /// Gives the agent a text file or an image beside the prompt, or beside a follow-up.
    pub fn attach(mut self, file: impl Into<PathBuf>) -> Self {
        let file = file.into();
        let name = file.to_string_lossy().into_owned();
        self.input.choices.attachments.push(Attachment::of_file(name, file));
        self
    }

    /// Like [`RunBuilder::attach`], for the content of a file that need not exist.
    pub fn attach_bytes(mut self, name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        let attachment = Attachment::of_bytes(name.into(), Arc::new(bytes.into()));
        self.input.choices.attachments.push(attachment);
        self
    }

    /// Has `agent` try the task if those before it fail. Each then works in a private copy of the
    /// folder, and only the work of the first that meets [`RunBuilder::require`] is applied.
    pub fn then_try(mut self, agent: AgentConfig) -> Self {
        self.tries.later.push(agent);
        self
    }

    /// The folder that the agent works in. A resumed run stays in its own.
    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.input.cwd = folder.into();
        self
    }

    /// The variables that the run sees, in place of this process's own.
    pub fn environment<N: Into<OsString>, V: Into<OsString>>(
        mut self,
        variables: impl IntoIterator<Item = (N, V)>,
    ) -> Self {
        self.input.env = Environment::default();
        self.input.env.extend(variables);
        self
    }

    /// Reads what the command line reads: the user's config, the project's `.reckon/` and
    /// `.mcp.json`, and the `RECKON_*` variables. What the builder is given beats all of them.
    pub fn load_config(mut self) -> Self {
        self.input.context = RunContext::Alone;
        self
    }

    /// Reads this config file, above any that [`RunBuilder::load_config`] finds.
    pub fn config_file(mut self, file: impl Into<PathBuf>) -> Self {
        self.input.choices.sources.config_file = Some(file.into());
        self
    }

    /// Lets the project's files do what needs trust, such as starting MCP servers.
    pub fn trust_project(mut self) -> Self {
        self.input.trusts_project = true;
        self
    }

    /// Offers the model one more tool.
    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Offers the tools of an MCP server, as `mcp__NAME__tool`.
    pub fn mcp_server(self, name: impl Into<String>, server: McpServerConfig) -> Self {
        self.set(|settings| {
            settings.mcp_servers.insert(name.into(), server.into());
        })
    }

    /// Offers the tools of each server in a file with `mcpServers`.
    pub fn mcp_config(mut self, file: impl Into<PathBuf>) -> Self {
        self.input.choices.sources.mcp_files.push(file.into());
        self
    }

    /// Offers only the tools that match these names and `*` patterns.
    pub fn allowed_tools<S: Into<String>>(mut self, patterns: impl IntoIterator<Item = S>) -> Self {
        self.input.choices.allowed_tools = Some(patterns.into_iter().map(Into::into).collect());
        self
    }

    /// Refuses the calls that match these permission rules, such as `Bash(git push:*)`. A bare name
    /// removes the tool.
    pub fn disallowed_tools<S: Into<String>>(self, rules: impl IntoIterator<Item = S>) -> Self {
        let rules = rules.into_iter().map(Into::into);
        self.set(|settings| settings.permissions.deny.get_or_insert_default().extend(rules))
    }

    /// Offers only the tools of a phase, such as `research` or one from the config.
    pub fn phase(mut self, name: impl Into<String>) -> Self {
        self.input.choices.phase = Some(name.into());
        self
    }

    /// Adds this to the system prompt.
    pub fn append_system_prompt(mut self, text: impl Into<String>) -> Self {
        self.input.choices.append_system_prompt = Some(text.into());
        self
    }

    /// Makes the final answer JSON that fits this JSON Schema.
    pub fn output_schema(mut self, schema: Value) -> Self {
        self.input.choices.output_schema = Some(schema);
        self
    }

    /// Adds a shell command that must succeed for the run to complete. `auto` stands for the
    /// project's detected checks.
    pub fn verify(self, command: impl Into<String>) -> Self {
        let check = Check::Command(command.into());
        self.set(|settings| settings.verify.checks.get_or_insert_default().push(check))
    }

    /// Fails verification if a file that matches this glob changes.
    pub fn protect(self, glob: impl Into<String>) -> Self {
        self.set(|settings| settings.verify.protect.get_or_insert_default().push(glob.into()))
    }

    /// Sends the agent back, and in the end fails the run, below this level of evidence.
    pub fn require(self, level: Requirement) -> Self {
        self.set(|settings| settings.verify.require = Some(level))
    }

    /// Lets the task change the tests that match this glob.
    pub fn allow_test_changes(self, glob: impl Into<String>) -> Self {
        let glob = glob.into();
        self.set(|settings| settings.verify.allow_test_changes.get_or_insert_default().push(glob))
    }

    /// Keeps what was failing at the start from failing the run.
    pub fn allow_known_failures(self) -> Self {
        self.set(|settings| settings.verify.allow_known_failures = Some(true))
    }

    /// Runs no check an extra time.
    pub fn no_evidence(self) -> Self {
        self.set(|settings| settings.verify.evidence = Some(false))
    }

    /// How often a failed check goes back to the agent.
    pub fn max_repairs(self, repairs: u32) -> Self {
        self.set(|settings| settings.verify.max_repairs = Some(repairs))
    }

    /// The most model calls.
    pub fn max_iterations(mut self, iterations: u64) -> Self {
        self.tries.shared_iterations = Some(iterations);
        self.set(|settings| settings.agent.rlm.max_iterations = Some(iterations))
    }

    /// The most tokens, input and output together, over the run and all its resumes.
    pub fn max_total_tokens(self, tokens: u64) -> Self {
        self.set(|settings| settings.budget.tokens = Some(tokens))
    }

    /// The most US dollars, over the run and all its resumes.
    pub fn max_cost(self, usd: f64) -> Self {
        self.set(|settings| settings.budget.usd = Some(usd))
    }

    /// The run's deadline, rounded up to whole seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.set(|settings| settings.timeout_seconds = Some(timeout.as_secs_f64().ceil() as u64))
    }

    /// The most memory that the run's processes may hold together, rounded up to whole MiB.
    pub fn max_memory(self, bytes: u64) -> Self {
        self.set(|settings| settings.limits.memory_mib = Some(bytes.div_ceil(MIB)))
    }

    /// The most processes that the run may have at once.
    pub fn max_processes(self, processes: u64) -> Self {
        self.set(|settings| settings.limits.processes = Some(processes))
    }

    /// The most that the workspace and the run's temp folder may grow, rounded up to whole MiB.
    pub fn max_disk(self, bytes: u64) -> Self {
        self.set(|settings| settings.limits.disk_mib = Some(bytes.div_ceil(MIB)))
    }

    /// What commands may write. A mode that cannot be enforced keeps the run from starting.
    pub fn sandbox(self, mode: SandboxMode) -> Self {
        self.set(|settings| settings.sandbox.mode = Some(mode))
    }

    /// Cuts the commands' network, loopback included.
    pub fn no_network(self) -> Self {
        self.set(|settings| settings.sandbox.network = Some(false))
    }

    /// Lets commands reach this `HOST[:PORT]`, `*.DOMAIN` or the `registries`. From then on they reach
    /// only such hosts, and servers that the run started.
    pub fn allow_host(self, host: impl Into<String>) -> Self {
        self.set(|settings| {
            settings.sandbox.allowed_hosts.get_or_insert_default().push(host.into())
        })
    }

    /// Also allows writing here.
    pub fn add_dir(self, path: impl Into<PathBuf>) -> Self {
        self.set(|settings| settings.sandbox.writable.get_or_insert_default().push(path.into()))
    }

    /// Allows reading this credential store.
    pub fn allow_read(self, path: impl Into<PathBuf>) -> Self {
        self.set(|settings| settings.sandbox.readable.get_or_insert_default().push(path.into()))
    }

    /// Gives commands this variable, even if it looks secret.
    pub fn pass_env(self, name: impl Into<String>) -> Self {
        self.set(|settings| settings.sandbox.pass_env.get_or_insert_default().push(name.into()))
    }

    /// Checks the settings, and starts the run as a task of the current Tokio runtime.
    pub async fn start(self) -> Result<Run, StartError> {
        self.try_start().await.map_err(|error| error.worded(Front::Library))
    }

    async fn try_start(self) -> Result<Run, StartError> {
        let Self { task, mut input, tools, tries } = self;
        tries.put_into(&mut input.flags);
        check_values(&input.flags)?;
        input.cwd = checked_folder(&input.cwd)?;
        for attachment in &mut input.choices.attachments {
            attachment.locate(&input.cwd, &input.env);
        }
        let sources = &mut input.choices.sources;
        for file in sources.config_file.iter_mut().chain(&mut sources.mcp_files) {
            *file = input.env.locate(&input.cwd, file);
        }

        let (mut request, how) = match task {
            Task::New { prompt } => {
                // Stored, so that `reckon resume` does not bring in what this run never had.
                sources.no_project_config = input.context == RunContext::Embedded;
                (input.into_request()?.with_fallback(), RunStart::New { prompt })
            }
            Task::Resume { run_id, follow_up } => {
                let earlier = Box::new(Resumable::open(Store::of(&input.env)?.find(&run_id)?)?);
                (earlier.request(input)?, RunStart::Resumed { earlier, follow_up })
            }
        };
        request.custom_tools = tools.into_iter().map(DescribedTool::new).collect();
        super::start(request, how, Canceller::new()).await
    }
}

/// Refuses values that no flag or config file could hold. Settings are merged and stored as JSON,
/// which would lose them.
fn check_values(settings: &Settings) -> Result<(), StartError> {
    let mut amounts = vec![("max_cost", settings.budget.usd)];
    let of_tries = settings.tries().iter().filter_map(|one| one.agent().ok()?.rlm.prices);
    for prices in of_tries.chain(settings.agent.rlm.prices) {
        amounts.extend([
            ("prices.input", Some(prices.input)),
            ("prices.output", Some(prices.output)),
            ("prices.cache_read", prices.cache_read),
            ("prices.cache_write", prices.cache_write),
        ]);
    }
    for (name, amount) in amounts {
        if let Some(usd) = amount
            && !(usd.is_finite() && usd >= 0.0)
        {
            return Err(StartError::usage(format!(
                "{name} is {usd}; give an amount of dollars that is finite and not negative"
            )));
        }
    }
    let limits = settings.limits;
    for (name, limit) in [
        ("max_memory", limits.memory_mib),
        ("max_processes", limits.processes),
        ("max_disk", limits.disk_mib),
    ] {
        if limit == Some(0) {
            return Err(StartError::usage(format!("{name} is 0; for no limit, leave it out")));
        }
    }
    let sandbox = &settings.sandbox;
    for path in sandbox.writable.iter().chain(&sandbox.readable).flatten() {
        if path.to_str().is_none() {
            let path = path.display();
            return Err(StartError::usage(format!("the path {path} is not UTF-8; rename it")));
        }
    }
    Ok(())
}
