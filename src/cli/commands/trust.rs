//! `trust`: accepts a project's config as it is now.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;

use crate::cli::Ended;
use crate::cli::flags::RunFlags;
use crate::cli::invocation::Invocation;
use crate::cli::ui::output::{self, Report};
use crate::config::{self, Kind, TrustRequest};
use crate::run::StartError;

pub(crate) fn run(invocation: &Invocation) -> Ended {
    let mut trusted = Vec::new();
    for request in requests(invocation)? {
        grant(invocation, &request)?;
        trusted.push(TrustedFile { file: request.file, keys: request.keys });
    }
    Trusted { trusted }.print(invocation.global.json);
    Ok(0)
}

#[derive(Serialize)]
struct Trusted {
    trusted: Vec<TrustedFile>,
}

#[derive(Serialize)]
struct TrustedFile {
    file: PathBuf,
    keys: BTreeMap<String, Value>,
}

impl Report for Trusted {
    fn print_text(&self) {
        if self.trusted.is_empty() {
            output::line("Nothing in this project needs your trust.");
        }
        for TrustedFile { file, keys } in &self.trusted {
            output::line(&format!("Trusted in {}, until they change:", file.display()));
            for (key, value) in keys {
                output::line(&format!("  {key} = {value}"));
            }
        }
    }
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
