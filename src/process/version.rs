//! Asks a program for its version.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use crate::environment::Environment;
use crate::text;

const DEADLINE: Duration = Duration::from_secs(20);

pub(crate) async fn version_of(program: &Path, env: &Environment) -> Result<String, String> {
    let env = env.filtered(|name| matches!(name, "PATH" | "HOME"));
    let mut command = tokio::process::Command::new(program);
    command
        .arg("--version")
        .current_dir("/")
        .env_clear()
        .envs(env.iter())
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let failed =
        |why: &dyn std::fmt::Display| format!("`{} --version` failed: {why}", program.display());
    let output = tokio::time::timeout(DEADLINE, command.output())
        .await
        .map_err(|late| failed(&late))?
        .map_err(|error| failed(&error))?;
    if !output.status.success() {
        return Err(failed(&text::tail(text::lenient(&output.stderr).trim(), 300)));
    }
    Ok(text::head(text::lenient(&output.stdout).lines().next().unwrap_or_default(), 100).to_owned())
}
