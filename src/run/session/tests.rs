//! No front takes a second turn yet, so this drives a session directly.

use std::path::Path;
use std::time::Duration;

use serde_json::json;

use crate::advice::Front;
use crate::config::{Provider, RunContext, Settings};
use crate::environment::Environment;
use crate::event::Status;
use crate::journal::Purpose;
use crate::run::start::{OpenedSession, open};
use crate::run::{Canceller, Choices, RunInput, RunStart};
use crate::runners::Message;

async fn open_scripted(root: &Path, commands: [&str; 3]) -> OpenedSession {
    let [first, second, third] = commands.map(
        |command| json!({ "calls": [{ "tool": "Bash", "arguments": { "command": command } }] }),
    );
    let steps = json!([first, { "text": "One." }, second, third, { "text": "Three." }]);
    let cwd = root.join("work");
    std::fs::create_dir(&cwd).unwrap();
    std::fs::write(root.join("script.json"), json!({ "steps": steps }).to_string()).unwrap();
    let mut env = Environment::default();
    env.extend([("PATH", "/usr/bin:/bin".into()), ("HOME", root.join("home"))]);
    let mut flags = Settings::default();
    flags.agent.rlm.ai_provider = Some(Provider::Script);
    flags.agent.rlm.model = Some("../script.json".to_owned());
    let input = RunInput {
        cwd,
        env,
        flags,
        choices: Choices::default(),
        context: RunContext::Embedded,
        front: Front::Library,
        trusts_project: false,
        verbose: false,
    };
    let how = RunStart::New { prompt: "the task".to_owned() };
    open(input.into_request().unwrap(), how, &Canceller::new()).await.unwrap()
}

fn follow_up() -> Option<Message> {
    Some(Message { purpose: Purpose::FollowUp, text: "go on".to_owned() })
}

#[tokio::test]
async fn a_cancelled_turn_ends_its_own_command_and_not_the_session() {
    let root = tempfile::tempdir().unwrap();
    let commands = [
        "sleep 600 >/dev/null 2>&1 & echo $! > background",
        "trap '' TERM; echo $$ > new; mv new foreground; sleep 600",
        "while kill -0 $(cat foreground); do sleep 0.1; done; kill -0 $(cat background) && touch ok",
    ];
    let OpenedSession { mut session, message, run } = open_scripted(root.path(), commands).await;
    assert_eq!(session.take_turn(message, &Canceller::new()).await.output, "One.");

    let canceller = Canceller::new();
    let cancel_once_running = async {
        while !root.path().join("work/foreground").exists() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        canceller.cancel();
    };
    let both =
        async { tokio::join!(session.take_turn(follow_up(), &canceller), cancel_once_running) };
    let (second, ()) = tokio::time::timeout(Duration::from_secs(300), both).await.unwrap();
    assert_eq!(second.status, Status::Cancelled);

    let third = session.take_turn(follow_up(), &Canceller::new()).await;
    session.close(third, &Canceller::new()).await;
    let outcome = run.wait().await;
    assert_eq!((outcome.output.as_str(), outcome.iterations), ("Three.", 5));
    assert!(root.path().join("work/ok").exists());
}
