//! `--dry-run`: shows a run without starting it.

use serde_json::json;

use super::Ended;
use super::invocation::Invocation;
use super::ui::output;
use super::ui::render::one_line;
use crate::config::{Check, mcp_prefix};
use crate::run::{Mode, RunRequest, RunSpec, Services};

pub(crate) fn warn(spec: &RunSpec, warnings: &[String]) {
    warnings.iter().for_each(|warning| output::warning(&spec.secrets().mask(warning)));
}

/// The rows of a dry run that mean nothing in this mode.
fn rows_left_out(mode: Mode) -> &'static [&'static str] {
    match mode {
        Mode::Agent => &[],
        Mode::Replay => &["agent", "limits"],
        Mode::ChecksOnly => &["prompt", "agent", "model", "phase", "tools", "protected", "limits"],
        Mode::ToolsOnly => &["prompt", "agent", "model", "checks", "protected", "limits"],
    }
}

/// Starts no MCP server, so a server's tools are shown as a pattern.
pub(crate) fn dry_run(invocation: &Invocation, request: &RunRequest, prompt: &str) -> Ended {
    crate::run::check_message(prompt)?;
    let spec = invocation.spec(request)?;
    let toolbox = Services::new(&spec).toolbox(&spec, Vec::new());
    let remote: Vec<_> =
        spec.tools.servers.iter().map(|server| mcp_prefix(&server.name) + "*").collect();
    let tools: Vec<_> =
        toolbox.names().into_iter().chain(remote.iter().map(String::as_str)).collect();
    let plan = spec.run_started(&tools, false);
    let limits = spec.limits;
    let checks: Vec<_> = spec.checks.commands.iter().map(Check::command).collect();
    let endpoint = spec.agent.model().map(|model| &model.endpoint);
    let mut warnings = spec.warnings.clone();
    warnings.extend(spec.tools.servers.iter().filter_map(|server| {
        Some(format!("the MCP server `{}` {}", server.name, server.fault()?))
    }));
    warnings.extend(
        spec.check_agent_can_start()
            .err()
            .map(|advice| format!("a real run would not start: {advice}")),
    );

    if invocation.global.json {
        let mut document = json!({
            "type": "dry_run",
            "prompt": prompt,
            "workspace": spec.workspace.root,
            "base_url": endpoint.map(|endpoint| &endpoint.base_url),
            "network": spec.tools.sandbox.network,
            "checks": checks,
            "protect": spec.checks.protected_globs,
            "max_iterations": limits.iterations,
            "max_total_tokens": limits.tokens,
            "max_cost_usd": limits.usd,
            "max_repairs": limits.repairs,
            "timeout_seconds": limits.timeout.as_secs(),
            "warnings": warnings,
        });
        if let (Some(fields), serde_json::Value::Object(plan)) =
            (document.as_object_mut(), json!(plan))
        {
            fields.extend(plan);
        }
        output::json_line(&spec.secrets().mask_all(document));
        return Ok(0);
    }
    let or_none = |list: String| if list.is_empty() { "none".to_owned() } else { list };
    let budgets = [
        limits.tokens.map(|tokens| format!(", {tokens} tokens")),
        limits.usd.map(|usd| format!(", ${usd}")),
    ];
    let rows = [
        ("prompt", one_line(prompt)),
        ("agent", plan.agent),
        (
            "model",
            or_none(
                endpoint
                    .map(|at| format!("{} ({}) {}", at.model, at.provider, at.base_url))
                    .or(plan.model)
                    .unwrap_or_default(),
            ),
        ),
        ("folder", plan.cwd.display().to_string()),
        ("phase", or_none(plan.phase.unwrap_or_default())),
        ("tools", or_none(plan.tools.join(", "))),
        ("checks", or_none(checks.join("; "))),
        ("protected", or_none(spec.checks.protected_globs.join(", "))),
        (
            "sandbox",
            format!(
                "{}, network {}",
                plan.sandbox,
                if spec.tools.sandbox.network { "on" } else { "off" }
            ),
        ),
        ("withheld", or_none(plan.withheld_env.join(", "))),
        (
            "limits",
            format!(
                "{} iterations, {} repairs, {}{}",
                limits.iterations,
                limits.repairs,
                humantime::format_duration(limits.timeout),
                budgets.into_iter().flatten().collect::<String>()
            ),
        ),
    ];
    output::line("Dry run: nothing was called or written.");
    let rows = rows.into_iter().filter(|(name, _)| !rows_left_out(spec.mode).contains(name));
    let rows =
        rows.map(|(name, value)| [name.to_owned(), spec.secrets().mask(&value).into_owned()]);
    output::table(&Vec::from_iter(rows));
    warn(&spec, &warnings);
    Ok(0)
}
