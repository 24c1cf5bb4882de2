//! Turns a request for the user's folder into one for a copy of it.

use std::path::{Path, PathBuf};

use crate::config::Check;
use crate::files;
use crate::run::RunRequest;
use crate::sandbox::StandIn;
use crate::workspace::private_copy::CACHE_VARIABLES;

/// `caches` is a place for the try's own build caches.
pub(super) fn redirect(request: &mut RunRequest, stand_in: StandIn, caches: &Path) {
    let settings = &mut request.settings;
    let sandbox = &mut settings.sandbox;
    for path in sandbox.writable.iter_mut().chain(&mut sandbox.readable).flatten() {
        let located = request.env.locate(&request.cwd, path);
        *path = stand_in.resolve(&located).unwrap_or(located);
    }
    let verify = &mut settings.verify;
    for glob in verify.protect.iter_mut().chain(&mut verify.allow_test_changes).flatten() {
        *glob = from_the_top(glob, &stand_in.original);
    }
    give_own_caches(request, &stand_in, caches);
    if !stand_in.is_mounted {
        rewrite_paths(request, &stand_in);
        // Whatever still leads there then fails, and does not test the wrong code.
        request.isolation.hidden.push(stand_in.original.clone());
    }
    request.isolation.stand_in = Some(stand_in);
}

/// A glob that starts with a slash holds from the top of any workspace.
fn from_the_top(glob: &str, root: &Path) -> String {
    let (negation, path) = glob.split_at(usize::from(glob.starts_with('!')));
    match path.strip_prefix(&*root.to_string_lossy()) {
        Some(rest) if rest.starts_with('/') => format!("{negation}{rest}"),
        _ => glob.to_owned(),
    }
}

fn give_own_caches(request: &mut RunRequest, stand_in: &StandIn, caches: &Path) {
    for name in CACHE_VARIABLES {
        let configured = request.settings.agent.rlm.env.get(name).map(String::as_str);
        let Some(value) = configured.or(request.env.get(name)) else { continue };
        let shared = stand_in.resolve(&request.cwd.join(value));
        let own: PathBuf = caches.join(name.to_lowercase());
        if shared.is_ok_and(|shared| !shared.starts_with(&stand_in.copy))
            && files::create_private_dir(&own).is_ok()
        {
            request.settings.agent.rlm.env.remove(name);
            request.env.set(name, &own);
            request.settings.sandbox.writable.get_or_insert_default().push(own);
        }
    }
}

/// Only what the user wrote is rewritten. A command of the agent's may hold a path as data.
fn rewrite_paths(request: &mut RunRequest, stand_in: &StandIn) {
    let mut variables = Vec::new();
    for (name, value) in request.env.texts() {
        variables.push((name.to_owned(), stand_in.rewrite(value)));
    }
    request.env.extend(variables);

    let agent = &mut request.settings.agent;
    let mut texts: Vec<_> = agent.args.iter_mut().flatten().collect();
    texts.extend(agent.rlm.env.values_mut());
    for server in request.settings.mcp_servers.values_mut() {
        texts.extend(server.command.iter_mut().chain(&mut server.cwd));
        texts.extend(server.args.iter_mut().flatten().chain(server.env.values_mut()));
    }
    for text in texts {
        *text = stand_in.rewrite(text);
    }

    // A shell must take the new start of a path as it took the old one, quoted or not.
    let is_plain = |c: char| c.is_alphanumeric() || "/._-+@".contains(c);
    if !stand_in.copy.parent().is_some_and(|start| start.to_string_lossy().chars().all(is_plain)) {
        return;
    }
    for check in request.settings.verify.checks.iter_mut().flatten() {
        *check = Check::Named {
            name: Some(check.name().to_owned()),
            command: stand_in.rewrite(check.command()),
            timeout_seconds: check.timeout_seconds(),
        };
    }
}
