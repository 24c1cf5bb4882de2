//! The table of built-in tools. The toolbox, the phases' allowlists and what a vendor's CLI is
//! offered all follow from it. `tools/builtin/` builds the tools themselves.

#[derive(Clone, Copy)]
pub(crate) enum BuiltInId {
    Read,
    Write,
    Edit,
    Glob,
    Grep,
    Bash,
}

/// What a tool can do to the workspace.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Reads,
    /// It is useless in a read-only sandbox.
    WritesFiles,
    /// It can do whatever the sandbox allows.
    RunsCommands,
}

pub(crate) struct BuiltInTool {
    pub(crate) id: BuiltInId,
    pub(crate) name: &'static str,
    effect: Effect,
    /// A vendor's CLI has its own version, unless its `Vendor` says otherwise.
    pub(crate) cli_has_own: bool,
}

impl BuiltInTool {
    /// In the order in which the model is told of them.
    pub(crate) const ALL: &[Self] = &[
        Self { id: BuiltInId::Read, name: "Read", effect: Effect::Reads, cli_has_own: true },
        Self {
            id: BuiltInId::Write,
            name: "Write",
            effect: Effect::WritesFiles,
            cli_has_own: true,
        },
        Self { id: BuiltInId::Edit, name: "Edit", effect: Effect::WritesFiles, cli_has_own: true },
        Self { id: BuiltInId::Glob, name: "Glob", effect: Effect::Reads, cli_has_own: true },
        Self { id: BuiltInId::Grep, name: "Grep", effect: Effect::Reads, cli_has_own: true },
        Self { id: BuiltInId::Bash, name: "Bash", effect: Effect::RunsCommands, cli_has_own: true },
    ];

    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|tool| tool.name == name)
    }

    /// The names of the tools that a vendor's CLI has its own version of.
    pub(crate) fn names_in_clis() -> impl Iterator<Item = &'static str> {
        Self::ALL.iter().filter(|tool| tool.cli_has_own).map(|tool| tool.name)
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.effect == Effect::Reads
    }

    pub(crate) fn writes_files(&self) -> bool {
        self.effect == Effect::WritesFiles
    }
}

/// A tool that reckon's own loop performs, since it needs the model or other tools. No other agent has these.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LoopTool {
    Agent,
    Code,
    Skill,
}

impl LoopTool {
    pub(crate) const ALL: [Self; 3] = [Self::Agent, Self::Code, Self::Skill];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Agent => "Agent",
            Self::Code => "Code",
            Self::Skill => "Skill",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.name() == name)
    }
}

/// The name under which events show a script's call of the model.
pub(crate) const LLM_CALL: &str = "llm";

/// It has no row of its own, as it is allowed wherever Edit is.
pub(crate) const APPLY_PATCH: &str = "apply_patch";
