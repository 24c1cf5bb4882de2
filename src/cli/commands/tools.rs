//! `tools`: the tools that a run would offer.

use crate::cli::Ended;
use crate::cli::dry_run::{dry_run, warn};
use crate::cli::flags::RunFlags;
use crate::cli::invocation::Invocation;
use crate::cli::ui::output;
use crate::run::Services;

pub(crate) async fn run(invocation: &Invocation, flags: &RunFlags) -> Ended {
    let request = &invocation.request(flags)?;
    if flags.dry_run {
        return dry_run(invocation, request, "(none)");
    }
    let spec = invocation.spec(request)?;
    let mut services = Services::new(&spec);
    let connected = services.connect(&spec).await?;
    let warnings = connected.warnings;
    let specs: Vec<_> = services.toolbox(&spec, connected.tools).specs().cloned().collect();
    let tools = spec.secrets().mask_all(specs);
    services.shut_down().await;
    warn(&spec, &[spec.warnings.clone(), warnings].concat());
    if invocation.global.json {
        output::document(&tools);
        return Ok(0);
    }
    for tool in tools {
        let kind = if tool.read_only { " (read-only)" } else { "" };
        output::line(&format!(
            "{}{kind}\n  {}\n  {}\n",
            tool.name,
            tool.description.trim().replace('\n', "\n  "),
            tool.parameters
        ));
    }
    Ok(0)
}
