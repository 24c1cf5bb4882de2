//! Tells a command's reader where the sandbox may be why it failed, and what the user can do. It goes
//! by the command's output, so it only ever says "may".

use itertools::Itertools;

use super::Sandbox;
use crate::advice::Control;
use crate::config::SandboxMode;

#[rustfmt::skip]
const FILE_SIGNS: &[&str] = &[
    "Permission denied", "permission denied", "Operation not permitted", "EACCES", "EPERM",
    "AccessDenied", "PermissionDenied", "Could not initialize native services", "is not writable",
    "not have write permission", "n't have write permission",
];
const NETWORK_SIGNS: &[&str] = &[
    "resolve host",
    "name resolution",
    "onnect",
    "socket",
    "EAI_AGAIN",
    "getaddrinfo",
    "etwork",
    "offline",
];
const SIGNING_SIGNS: &[&str] = &[
    "failed to sign the data",
    "Couldn't load public key",
    "Couldn't sign message",
    "failed to write commit object",
];
const LOGIN_SIGNS: &[&str] = &[
    "E401",
    "ENEEDAUTH",
    "401 Unauthorized",
    "ERR_PNPM_FETCH_401",
    "(publickey",
    "could not read Username",
    "Host key verification failed",
];
const MAX_NAMED: usize = 5;

/// How a command ended.
pub(crate) struct Symptoms<'a> {
    pub(crate) command: &'a str,
    pub(crate) output: &'a str,
    pub(crate) failed: bool,
    pub(crate) timed_out: bool,
}

impl Symptoms<'_> {
    fn fails_with(&self, signs: &[&str]) -> bool {
        self.failed && signs.iter().any(|sign| self.output.contains(sign))
    }

    fn shows_denial(&self) -> bool {
        let is_denial =
            |line: &str| line.ends_with(": Permission denied") || line.contains("[Errno 13]");
        self.fails_with(FILE_SIGNS) || self.output.lines().any(is_denial)
    }
}

impl Sandbox {
    pub(crate) fn note_withheld(&mut self, names: &[String]) {
        self.withheld = names.to_vec();
        self.withheld.retain(|name| !self.isolation.withheld.contains(name));
    }

    /// The variables that commands do not get, and that the user could pass.
    pub(crate) fn withheld(&self) -> &[String] {
        &self.withheld
    }

    pub(crate) fn explain(&self, symptoms: &Symptoms) -> Vec<String> {
        let mut notes = Vec::new();
        notes.extend(
            self.denial(symptoms).map(|it| format!("[reckon's sandbox may have denied this{it}.]")),
        );
        if symptoms.failed {
            notes.extend(self.explain_withheld(&[symptoms.command, symptoms.output].join("\n")));
        }
        notes
    }

    /// A note on the withheld variables that `text` names.
    pub(crate) fn explain_withheld(&self, text: &str) -> Option<String> {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let named = words.filter(|word| self.withheld.iter().any(|name| name == word));
        let named: Vec<_> = named.unique().take(MAX_NAMED).collect();
        let pass = self.front.set_to(Control::PassEnv, named.first()?);
        Some(format!(
            "[reckon withholds {} from commands, as it may hold a secret. If that is why this \
             failed, no change to the code will help: the user can {pass}.]",
            named.join(", ")
        ))
    }

    fn denial(&self, symptoms: &Symptoms) -> Option<String> {
        let front = self.front;
        let add_dir = front.set(Control::AddDir);
        let allow_read = front.name(Control::AllowRead);
        let is_denied = symptoms.shows_denial();
        let may_need_network =
            is_denied || symptoms.timed_out || symptoms.fails_with(NETWORK_SIGNS);
        Some(match self.mode {
            SandboxMode::Off => return None,
            _ if symptoms.fails_with(SIGNING_SIGNS) => format!(
                ": signing keys are hidden. Commit with --no-gpg-sign, or the user can give \
                 the key to {allow_read}"
            ),
            _ if !self.network && may_need_network => format!(
                ". The network is cut by {}. For files, the user can {add_dir} (to write) or \
                 {allow_read} (credentials)",
                front.name(Control::NoNetwork)
            ),
            _ if symptoms.fails_with(LOGIN_SIGNS) => format!(
                ": logins, such as those in ~/.npmrc, ~/.netrc and ~/.ssh, are hidden. The user \
                 can give one to {allow_read}"
            ),
            _ if !is_denied => return None,
            SandboxMode::ReadOnly => format!(
                ": only $TMPDIR is writable, with no chmod. The user can {} (to write) or \
                 {allow_read} (credentials)",
                front.set_to(Control::Sandbox, "workspace")
            ),
            _ => format!(
                ": commands write only to the workspace and $TMPDIR, and read no credentials. The \
                 user can {add_dir} (to write, or for a socket) or {allow_read}"
            ),
        })
    }

    /// A warning, if this kernel enforces the sandbox but for its newer rules.
    pub(crate) fn rules_not_enforced(&self) -> Option<String> {
        #[cfg(target_os = "linux")]
        if self.is_enforced() {
            return missing_in(super::linux::landlock_version());
        }
        None
    }
}

#[cfg(target_os = "linux")]
fn missing_in(landlock_version: i64) -> Option<String> {
    let also = match landlock_version {
        ..6 => "signalling your other processes, or from ",
        6..9 => "",
        9.. => return None,
    };
    Some(format!(
        "this kernel cannot keep commands from {also}using sockets that lead out of the sandbox, \
         such as Docker's and ssh-agent's; a kernel with version 9 of Landlock can"
    ))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::missing_in;

    #[test]
    fn an_older_kernel_is_told_what_it_lacks() {
        let lacks = |version, what| missing_in(version).is_some_and(|text| text.contains(what));
        assert!(lacks(4, "signalling") && lacks(4, "sockets"));
        assert!(!lacks(6, "signalling") && lacks(8, "sockets"));
        assert_eq!(missing_in(9), None);
    }
}
