//! `trust`: accepts a project's config as it is now, and says what that allows to whom.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;

use crate::cli::Ended;
use crate::cli::flags::RunFlags;
use crate::cli::invocation::Invocation;
use crate::cli::ui::output::{self, Report, harmless};
use crate::config::{self, Kind, TrustRequest};
use crate::extensions::{Loader, Site, Topic, TrustNeed};
use crate::run::{StartError, checked_folder};

const EVERY_AGENT: &str = "every agent";

pub(crate) fn run(invocation: &Invocation) -> Ended {
    let trusted = needs(invocation)?;
    trusted.iter().try_for_each(|file| file.grant(invocation))?;
    Trusted { trusted }.print(invocation.global.json);
    Ok(0)
}

#[derive(Serialize)]
struct Trusted {
    trusted: Vec<TrustedFile>,
}

/// All that one file asks trust for.
#[derive(Serialize)]
pub(super) struct TrustedFile {
    pub(super) file: PathBuf,
    keys: BTreeMap<String, Value>,
    allows: Vec<Allowance>,
}

/// What some of the keys mean, for a person.
#[derive(Serialize)]
struct Allowance {
    agent: &'static str,
    what: Vec<String>,
}

impl Report for Trusted {
    fn print_text(&self) {
        if self.trusted.is_empty() {
            output::line("Nothing in this project needs your trust.");
        }
        for TrustedFile { file, allows, .. } in &self.trusted {
            output::line(&format!("Trusted in {}, until they change:", file.display()));
            for Allowance { agent, what } in allows {
                output::line(&format!("  for {agent}:"));
                for line in what {
                    output::line(&format!("    {}", harmless(line).replace('\n', "\n      ")));
                }
            }
        }
    }
}

impl TrustedFile {
    pub(super) fn grant(&self, invocation: &Invocation) -> Result<(), StartError> {
        let cannot = |error| {
            StartError::usage(format!("cannot record the trust: {error}; check RECKON_HOME"))
        };
        let request = TrustRequest { file: self.file.clone(), keys: self.keys.clone() };
        request.grant(&invocation.env).map_err(cannot)
    }
}

pub(super) fn needs(invocation: &Invocation) -> Result<Vec<TrustedFile>, StartError> {
    let mut trusting = invocation.clone();
    trusting.global.trust = true;
    let input = trusting.input(&RunFlags::default())?;
    let config = input.load_config()?;
    let mut files = Vec::new();
    for request in config.trust_requests {
        let what = request.keys.iter().map(|(key, value)| format!("{key} = {value}")).collect();
        add(&mut files, request, EVERY_AGENT, what);
    }

    let cwd = checked_folder(&input.cwd)?;
    let site =
        Site { cwd, env: input.env, reach: config.reach, trusts_project: true, front: input.front };
    let mut loader = Loader::new(&site);
    loader.controls()?;
    loader.guidance(None);
    let mut hooks = BTreeMap::new();
    for TrustNeed { request, kind, lines } in loader.into_trust_needs() {
        let is_reckons = site.reach.hook_files.iter().any(|own| own.file == request.file);
        if kind == Topic::Hook {
            hooks.insert(request.file.clone(), lines.clone());
        }
        let is_for_loop = kind == Topic::Agent || (kind == Topic::Hook && !is_reckons);
        add(&mut files, request, if is_for_loop { Kind::Rlm.as_str() } else { EVERY_AGENT }, lines);
    }

    for kind in Kind::VENDORS {
        for request in config::cli_project_trust(kind, &invocation.cwd) {
            let mut what = vec!["loads all of it, and runs whatever it names".to_owned()];
            what.extend(hooks.get(&request.file).cloned().unwrap_or_default());
            what.extend(other_commands_in(&request));
            add(&mut files, request, kind.as_str(), what);
        }
    }
    Ok(files)
}

/// A file has one record, so all that it asks for is granted together.
fn add(
    files: &mut Vec<TrustedFile>,
    request: TrustRequest,
    agent: &'static str,
    what: Vec<String>,
) {
    let TrustRequest { file, keys } = request;
    if keys.is_empty() {
        return;
    }
    let allowance = Allowance { agent, what };
    match files.iter_mut().find(|known| known.file == file) {
        Some(known) => {
            known.keys.extend(keys);
            known.allows.push(allowance);
        }
        None => files.push(TrustedFile { file, keys, allows: vec![allowance] }),
    }
}

/// What else a vendor's file holds. Of one in JSON, its hooks for reckon's events and its rules that
/// only narrow are left out.
fn other_commands_in(request: &TrustRequest) -> Vec<String> {
    let content = request.keys.values().find_map(Value::as_str).unwrap_or_default();
    let Ok(tree @ Value::Object(_)) = config::parse_json(content, "") else {
        return content.lines().filter(|line| !line.trim().is_empty()).map(str::to_owned).collect();
    };
    let is_told = |path: &[&str]| match path {
        ["permissions", "deny" | "ask"] | ["$schema"] | [] => true,
        ["hooks", event] => event.parse::<config::HookEvent>().is_ok(),
        _ => false,
    };
    let others = config::leaves(&tree).into_iter().filter(|(path, _)| !is_told(path));
    others.map(|(path, value)| format!("{} = {value}", path.join("."))).collect()
}
