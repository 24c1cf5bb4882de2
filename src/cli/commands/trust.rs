//! `trust`: accepts a project's config as it is now.

use serde_json::json;

use crate::cli::Ended;
use crate::cli::flags::RunFlags;
use crate::cli::invocation::Invocation;
use crate::cli::ui::output;
use crate::config::{self, Kind, TrustRequest};
use crate::run::StartError;

pub(crate) fn run(invocation: &Invocation) -> Ended {
    let requests = requests(invocation)?;
    requests.iter().try_for_each(|request| grant(invocation, request))?;
    if invocation.global.json {
        let trusted: Vec<_> = requests
            .iter()
            .map(|request| json!({ "file": request.file, "keys": request.keys }))
            .collect();
        output::document(&json!({ "trusted": trusted }));
        return Ok(0);
    }
    if requests.is_empty() {
        output::line("Nothing in this project needs your trust.");
    }
    for request in &requests {
        output::line(&format!("Trusted in {}, until they change:", request.file.display()));
        request.keys.iter().for_each(|(key, value)| output::line(&format!("  {key} = {value}")));
    }
    Ok(0)
}

pub(super) fn requests(invocation: &Invocation) -> Result<Vec<TrustRequest>, StartError> {
    let mut trusting = invocation.clone();
    trusting.global.trust = true;
    let links =
        config::instruction_files(&invocation.cwd).into_iter().filter_map(|file| file.needs_trust);
    let for_clis =
        Kind::VENDORS.into_iter().flat_map(|kind| config::cli_project_trust(kind, &invocation.cwd));
    let all = trusting
        .config(&RunFlags::default())?
        .trust_requests
        .into_iter()
        .chain(links)
        .chain(for_clis);
    Ok(all.filter(|request| !request.keys.is_empty()).collect())
}

pub(super) fn grant(invocation: &Invocation, request: &TrustRequest) -> Result<(), StartError> {
    let cannot =
        |error| StartError::usage(format!("cannot record the trust: {error}; check RECKON_HOME"));
    request.grant(&invocation.env).map_err(cannot)
}
