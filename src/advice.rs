//! What to do about an error or a warning. A message says only what happened. Its hint is worded
//! last, for the front that shows it, so that nobody is told to pass a flag that they do not have.

use std::fmt;

/// Where a user meets reckon.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Front {
    /// `reckon run`, and every command that is not listed here.
    Run,
    /// `reckon item`.
    Item,
    /// `reckon job run`.
    Job,
    Library,
    /// A server's task or a Kubernetes session. Its settings come from config files.
    Service,
}

/// Something that a user can set.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Control {
    Agent,
    Try,
    Provider,
    Model,
    FallbackModel,
    SubModel,
    Attach,
    BaseUrl,
    Effort,
    MaxOutputTokens,
    ContextWindow,
    Prices,
    MaxIterations,
    MaxTotalTokens,
    MaxCost,
    Timeout,
    MaxMemory,
    MaxProcesses,
    MaxDisk,
    Verify,
    Protect,
    Require,
    AllowTestChanges,
    AllowKnownFailures,
    NoEvidence,
    Sandbox,
    NoNetwork,
    AllowHost,
    AddDir,
    AllowRead,
    PassEnv,
    Base,
    Forge,
    ForgeUrl,
    JobName,
    MaxReviews,
}

impl Control {
    /// Its flag if it has one, its name in the library if it has one, and its config key.
    #[rustfmt::skip]
    fn names(self) -> (&'static str, Option<&'static str>, &'static str) {
        match self {
            Self::Agent           => ("--agent", Some("RunBuilder::agent"), "agent.kind"),
            Self::Try             => ("--try", Some("RunBuilder::then_try"), "tries"),
            Self::Provider        => ("--provider", Some("RlmConfig::ai_provider"), "agent.aiProvider"),
            Self::Model           => ("--model", Some("RlmConfig::model"), "agent.model"),
            Self::FallbackModel   => ("--fallback-model", Some("RunBuilder::fallback_model"), "agent.fallbackModels"),
            Self::SubModel        => ("--sub-model", Some("RunBuilder::sub_model"), "agent.subModel"),
            Self::Attach          => ("--attach", Some("RunBuilder::attach"), "attach"),
            Self::BaseUrl         => ("--base-url", Some("RlmConfig::base_url"), "agent.baseUrl"),
            Self::Effort          => ("--effort", Some("RlmConfig::effort"), "agent.effort"),
            Self::MaxOutputTokens => ("--max-output-tokens", Some("RlmConfig::max_tokens"), "agent.maxTokens"),
            Self::ContextWindow   => ("--context-window", Some("RlmConfig::context_window"), "agent.contextWindow"),
            Self::Prices          => ("agent.prices", Some("RlmConfig::prices"), "agent.prices"),
            Self::MaxIterations   => ("--max-iterations", Some("RunBuilder::max_iterations"), "agent.maxIterations"),
            Self::MaxTotalTokens  => ("--max-total-tokens", Some("RunBuilder::max_total_tokens"), "budget.tokens"),
            Self::MaxCost         => ("--max-cost", Some("RunBuilder::max_cost"), "budget.usd"),
            Self::Timeout         => ("--timeout", Some("RunBuilder::timeout"), "timeoutSeconds"),
            Self::MaxMemory       => ("--max-memory", Some("RunBuilder::max_memory"), "limits.memoryMib"),
            Self::MaxProcesses    => ("--max-processes", Some("RunBuilder::max_processes"), "limits.processes"),
            Self::MaxDisk         => ("--max-disk", Some("RunBuilder::max_disk"), "limits.diskMib"),
            Self::Verify          => ("--verify", Some("RunBuilder::verify"), "verify.checks"),
            Self::Protect         => ("--protect", Some("RunBuilder::protect"), "verify.protect"),
            Self::Require         => ("--require", Some("RunBuilder::require"), "verify.require"),
            Self::AllowTestChanges => ("--allow-test-changes", Some("RunBuilder::allow_test_changes"), "verify.allowTestChanges"),
            Self::AllowKnownFailures => ("--allow-known-failures", Some("RunBuilder::allow_known_failures"), "verify.allowKnownFailures"),
            Self::NoEvidence      => ("--no-evidence", Some("RunBuilder::no_evidence"), "verify.evidence"),
            Self::Sandbox         => ("--sandbox", Some("RunBuilder::sandbox"), "sandbox.mode"),
            Self::NoNetwork       => ("--no-network", Some("RunBuilder::no_network"), "sandbox.network"),
            Self::AllowHost       => ("--allow-host", Some("RunBuilder::allow_host"), "sandbox.allowedHosts"),
            Self::AddDir          => ("--add-dir", Some("RunBuilder::add_dir"), "sandbox.writable"),
            Self::AllowRead       => ("--allow-read", Some("RunBuilder::allow_read"), "sandbox.readable"),
            Self::PassEnv         => ("--pass-env", Some("RunBuilder::pass_env"), "sandbox.passEnv"),
            Self::Base            => ("--base", None, "baseBranch"),
            Self::Forge           => ("--forge", None, "forge.kind"),
            Self::ForgeUrl        => ("--forge-url", None, "forge.url"),
            Self::JobName         => ("--name", None, "name"),
            Self::MaxReviews      => ("--max-reviews", None, "maxReviews"),
        }
    }
}

impl Front {
    pub(crate) fn has_flags(self) -> bool {
        matches!(self, Self::Run | Self::Item | Self::Job)
    }

    /// What this front's users call a control.
    pub(crate) fn name(self, control: Control) -> &'static str {
        let (flag, in_library, key) = control.names();
        match self {
            Self::Run | Self::Item | Self::Job => flag,
            Self::Library => in_library.unwrap_or(key),
            Self::Service if matches!(control, Control::Base) => "the task's base",
            Self::Service => key,
        }
    }

    /// Such as "pass --model" or "set agent.model".
    pub(crate) fn set(self, control: Control) -> String {
        let verb = if self.has_flags() { "pass" } else { "set" };
        format!("{verb} {}", self.name(control))
    }

    /// Such as "pass --sandbox off" or "set sandbox.mode to off".
    pub(crate) fn set_to(self, control: Control, value: &str) -> String {
        let to = if self.has_flags() { "" } else { " to" };
        format!("{}{to} {value}", self.set(control))
    }

    /// How work that has ended is taken up again. A job cannot be resumed.
    pub(crate) fn again(self) -> &'static str {
        match self {
            Self::Run | Self::Library => "resume",
            Self::Item => "run the item again",
            Self::Job => "run the job again",
            Self::Service => "submit the task again",
        }
    }

    pub(crate) fn go_on_with_higher(self, limit: Control) -> String {
        let name = self.name(limit);
        let is_resource =
            matches!(limit, Control::MaxMemory | Control::MaxProcesses | Control::MaxDisk);
        if self == Self::Service && is_resource {
            // A task has no say in these.
            return format!(
                "to go on, have {name} raised in the server's config, and retry the task"
            );
        }
        if self == Self::Service {
            // A task can only lower the limits of its server.
            return format!(
                "to go on, submit the task again with a higher limit, or have {name} raised in \
                 the server's config"
            );
        }
        format!("to go on, {} with a higher {name}", self.again())
    }
}

/// Advice that has yet to be worded.
#[derive(Clone, Copy)]
pub(crate) struct Hint(pub(crate) fn(Front) -> String);

impl Hint {
    /// For a project's file that is passed over because it is not trusted.
    pub(crate) const TRUST: Self = Self(|front| {
        match front {
            Front::Run | Front::Item | Front::Job => "run `reckon trust` or pass --trust",
            Front::Library => "run `reckon trust` or use RunBuilder::trust_project",
            Front::Service => "a server trusts no repository",
        }
        .to_owned()
    });

    /// For a file of an item that `reckon trust` does not record.
    pub(crate) const TRUST_ONCE: Self = Self(|front| {
        if front.has_flags() { "pass --trust" } else { "a server trusts no repository" }.to_owned()
    });

    /// For a project's settings that stop a run because they are not trusted.
    pub(crate) const TRUST_OR_IGNORE: Self = Self(|front| {
        match front {
            Front::Run | Front::Item | Front::Job => {
                "\nRun `reckon trust` to see and accept the project's settings, pass --trust for \
                 this command alone, or pass --no-project-config to ignore them."
            }
            Front::Library => {
                "\nRun `reckon trust` to see and accept the project's settings, use \
                 RunBuilder::trust_project for this run alone, or do not load the config."
            }
            Front::Service => "A server trusts no repository.",
        }
        .to_owned()
    });

    /// For a vendor's CLI that would load a project's untrusted settings.
    pub(crate) const TRUST_OR_OTHER_AGENT: Self = Self(|front| {
        match front {
            Front::Run | Front::Item | Front::Job => {
                "\nRead it and run `reckon trust`, pass --trust for this command alone, or use \
                 another --agent."
            }
            Front::Library => {
                "\nRead it and run `reckon trust`, use RunBuilder::trust_project for this run \
                 alone, or use another agent."
            }
            Front::Service => "A server trusts no repository, so use another agent.",
        }
        .to_owned()
    });

    /// For a project's settings that a job skips.
    pub(crate) const TRUST_OR_OWN_CONFIG: Self = Self(|front| {
        if front.has_flags() {
            "pass --trust, or name a file of your own with --config"
        } else {
            "the server's own config can set that"
        }
        .to_owned()
    });

    /// The last lines of a list of ways to get going without an API key.
    pub(crate) const LOCAL_MODEL: Self = Self(|front| {
        if front.has_flags() {
            return "\n  - or use a local model: --provider ollama --model NAME, or\n    \
                    --provider openai-compatible --base-url URL --model NAME\n  \
                    - or watch reckon work without a key: reckon demo"
                .to_owned();
        }
        let [provider, model] = [Control::Provider, Control::Model].map(|part| front.name(part));
        format!("\n  - or use a local model: set {provider} to ollama, and set {model}")
    });

    /// For an environment's name, where none is configured.
    pub(crate) const DEFINE_ENVIRONMENT: Self = Self(|front| {
        let place = if front.has_flags() {
            "your user config, or in a file named by --config"
        } else {
            "the server's config"
        };
        format!("define it under `environments` in {place}")
    });

    /// For a job whose branch cannot be used.
    pub(crate) const OTHER_JOB_NAME: Self =
        Self(|front| format!("choose another {}", front.name(Control::JobName)));

    /// `message`, followed by this advice.
    pub(crate) fn after(self, message: &str, front: Front) -> String {
        let advice = (self.0)(front);
        let joint = if advice.is_empty() || advice.starts_with('\n') {
            ""
        } else if advice.starts_with('(') || message.ends_with('.') {
            " "
        } else {
            "; "
        };
        [message, joint, &advice].concat()
    }
}

impl fmt::Debug for Hint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Hint").field(&(self.0)(Front::Run)).finish()
    }
}

impl PartialEq for Hint {
    fn eq(&self, other: &Self) -> bool {
        (self.0)(Front::Run) == (other.0)(Front::Run)
    }
}

/// A warning, or the cause of an error, with its hint. It displays without the hint.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Notice {
    pub(crate) message: String,
    pub(crate) hint: Option<Hint>,
}

impl Notice {
    pub(crate) fn new(message: impl Into<String>, hint: Hint) -> Self {
        Self { message: message.into(), hint: Some(hint) }
    }

    pub(crate) fn worded(&self, front: Front) -> String {
        match self.hint {
            Some(hint) => hint.after(&self.message, front),
            None => self.message.clone(),
        }
    }
}

impl From<String> for Notice {
    fn from(message: String) -> Self {
        Self { message, hint: None }
    }
}

impl From<&str> for Notice {
    fn from(message: &str) -> Self {
        message.to_owned().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_front_words_a_hint_in_its_own_terms() {
        let notice = Notice::new("spent", Hint(|front| front.go_on_with_higher(Control::MaxCost)));
        for (front, expected) in [
            (Front::Run, "spent; to go on, resume with a higher --max-cost"),
            (Front::Item, "spent; to go on, run the item again with a higher --max-cost"),
            (Front::Job, "spent; to go on, run the job again with a higher --max-cost"),
            (Front::Library, "spent; to go on, resume with a higher RunBuilder::max_cost"),
            (
                Front::Service,
                "spent; to go on, submit the task again with a higher limit, or have budget.usd \
                 raised in the server's config",
            ),
        ] {
            assert_eq!(notice.worded(front), expected);
        }
    }

    #[test]
    fn a_hint_joins_its_message_as_one_text() {
        for (message, hint, expected) in [
            ("cause", Hint(|_| "fix it".to_owned()), "cause; fix it"),
            ("Cause.", Hint(|_| "Fix it.".to_owned()), "Cause. Fix it."),
            ("cause", Hint(|_| "(--timeout)".to_owned()), "cause (--timeout)"),
            ("Cause.", Hint(|_| "\nFix it.".to_owned()), "Cause.\nFix it."),
            ("cause", Hint(|_| String::new()), "cause"),
        ] {
            assert_eq!(hint.after(message, Front::Run), expected);
        }
    }
}
