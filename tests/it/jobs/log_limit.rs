//! A job on a server whose log has been cut still reports what it spends.

use rustix::process::Signal;
use serde_json::json;

use super::BROKEN;
use crate::support::model_server::{ModelServer, Reply, Wire};
use crate::support::service::Service;
use crate::support::{CommandExt, Project, wait_until};

#[test]
fn a_lost_attempt_is_charged_for_what_it_spent_after_the_cut() {
    let project = Project::cloned(BROKEN);
    project.write_json("../server.json", json!({ "maxLogLines": 3 }));
    let bash = |command| Reply::call("Bash", json!({ "command": command })).usage(1000, 0, 0);
    let slow = ModelServer::scripted(Wire::Messages, vec![bash("true"), bash("sleep 600")]);
    let flags = ["--executor=workers", "--config=../server.json", "--max-total-tokens=2001"];
    let service = Service::start(&project, &flags);
    let id = service.submit(&service.admin, "work");
    let worker = service.worker("one").on(Wire::Messages, &slow).start();
    wait_until("both replies are counted", || service.task(&id)["usage"]["input_tokens"] == 2000);
    worker.signal(Signal::INT);
    worker.finish().exits(0);

    let quick = ModelServer::with(Wire::Messages, move |_| bash("true"));
    let _worker = service.worker("one").on(Wire::Messages, &quick).start();
    assert_eq!(service.ends(&id, "budget_exhausted")["attempt"], 2);
    assert_eq!(quick.request_count(), 1);
    assert!(json!(service.events(&id)).to_string().contains("limit of 3 lines"));
}
