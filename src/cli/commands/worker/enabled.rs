//! What the command does, in a build with the feature `grpc`.

use serde_json::json;

use super::WorkerArgs;
use crate::cli::commands::client::Address;
use crate::cli::commands::service::{local, tell, template};
use crate::cli::invocation::Invocation;
use crate::cli::ui::output;
use crate::cli::{Ended, FAILED, signals};
use crate::run::StartError;
use crate::worker::{self, Capacity};

pub(crate) async fn run(invocation: &Invocation, args: WorkerArgs) -> Ended {
    let Address { url, token, authority } = Address::of(invocation, &args.connection)?;
    let server = worker::ServerAddress::at(&url, &token, authority).map_err(StartError::usage)?;
    let mut template = template(invocation, &args.jobs)?;
    template.isolation.withheld.push("RECKON_TOKEN".to_owned());
    let name = args
        .name
        .unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into_owned());
    let (capacity, local) =
        (Capacity { slots: args.slots, queue: args.queue }, local(template, &args.jobs, "").await?);
    let ended =
        worker::work(&server, name, capacity, local, &signals::drain_then_stop(), tell).await;
    let Err(why) = ended else { return Ok(0) };
    if invocation.global.json {
        let error = json!({ "kind": "refused", "message": why });
        output::json_line(&json!({ "type": "error", "error": error, "exit_code": FAILED }));
    } else {
        output::error(&why);
    }
    Ok(FAILED)
}
