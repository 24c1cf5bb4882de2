//! What the commands of a server, its workers, its operator and its clients share.

use std::net::IpAddr;
use std::time::SystemTime;

use reqwest::Url;

use crate::advice::Front;
use crate::cli::flags::{Connection, DEFAULT_ADDRESS, JobFlags};
use crate::cli::invocation::Invocation;
use crate::cli::ui::output;
use crate::config::RunContext;
use crate::files;
use crate::jobs::host;
use crate::jobs::host::HostWarning;
use crate::run::StartError;
use crate::workflow::RunTemplate;

/// Prints a line of a service's log.
pub(crate) fn tell(line: &str) {
    output::note(&format!("{} {line}", humantime::format_rfc3339_seconds(SystemTime::now())));
}

/// `patch_advice` follows the note about a killed job's work.
pub(crate) fn show_host_warning(warning: HostWarning, patch_advice: &str) {
    output::warning(&match warning {
        HostWarning::KilledJob(note) => format!("{note}{patch_advice}"),
        HostWarning::TaskWouldFail(error) => {
            let error = error.worded(Front::Job);
            format!("with only the settings of this machine, a task would fail: {error}")
        }
    });
}

/// What the flags of a server or a worker say of every job.
pub(crate) fn job_template(
    invocation: &Invocation,
    jobs: &JobFlags,
) -> Result<RunTemplate, StartError> {
    if invocation.global.trust {
        return Err(StartError::usage(
            "--trust would let any task's repository run programs here; \
             put the settings into a file named by --config",
        ));
    }
    let mut template = invocation.template(&jobs.flags, &jobs.delivery, RunContext::Job)?;
    host::hide_config_files(&mut template);
    Ok(template)
}

/// The server that the flags and variables name, and how to log in to it.
pub(crate) struct ServerLogin {
    pub(crate) url: Url,
    pub(crate) token: String,
    /// A certificate in PEM, to be trusted in place of the system's.
    pub(crate) authority: Option<Vec<u8>>,
}

impl ServerLogin {
    pub(crate) fn of(invocation: &Invocation, connection: &Connection) -> Result<Self, StartError> {
        let env = &invocation.env;
        let url = server_url(connection, env.get("RECKON_SERVER"))?;
        let token = match env.get("RECKON_TOKEN").map(str::trim) {
            Some(token) if token.bytes().all(|byte| byte.is_ascii_graphic()) => token.to_owned(),
            _ => {
                return Err(StartError::usage(
                    "set RECKON_TOKEN to a token; `reckon token create` on the server makes one",
                ));
            }
        };
        let authority = connection.ca_cert.as_ref().map(|path| {
            files::read_regular(&env.locate(&invocation.cwd, path), files::MIB).map_err(|error| {
                StartError::usage(format!("cannot read {}: {error}", path.display()))
            })
        });
        Ok(Self { url, token, authority: authority.transpose()? })
    }
}

fn server_url(connection: &Connection, variable: Option<&str>) -> Result<Url, StartError> {
    let default = format!("http://{DEFAULT_ADDRESS}");
    let given = connection.server.as_deref().or(variable).unwrap_or(&default);
    let url = match Url::parse(given.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") && url.password().is_none() => url,
        _ => {
            return Err(StartError::usage(
                "the server must be a URL with no password, such as https://reckon.example.com",
            ));
        }
    };
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback =
        host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    if url.scheme() == "http" && !is_loopback && !connection.allow_plaintext {
        return Err(StartError::usage(format!(
            "the token would cross the network to {host} in the clear; \
             use https, or pass --allow-plaintext"
        )));
    }
    Ok(url)
}
