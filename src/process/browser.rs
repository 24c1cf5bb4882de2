//! Opens a page for the user.

use std::process::Stdio;

use crate::environment::Environment;

/// Does nothing where there is no browser. It is the user's program, and outlives reckon.
pub(crate) fn open_in_browser(url: &str, env: &Environment) {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let mut words = env.get("BROWSER").unwrap_or(usual).split_whitespace();
    let mut command = tokio::process::Command::new(words.next().unwrap_or(usual));
    let _ = command
        .args(words)
        .arg(url)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
}
