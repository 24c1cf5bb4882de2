//! How many images a reply, a request and a resume hold.

use serde_json::json;

use crate::support::file_tools::PNG;
use crate::support::model_server::{Item, ModelServer, Reply, Request, Wire};
use crate::support::{CommandExt, Project, assert_has, assert_lacks};

fn reads(path: &str, count: usize) -> Reply {
    (0..count).fold(Reply::empty(), |reply, _| reply.and_call("Read", json!({ "file_path": path })))
}

fn images_in(request: &Request) -> usize {
    request.items.iter().filter(|item| **item == Item::Image).count()
}

#[test]
fn the_results_of_one_reply_hold_only_so_many_images_and_bytes() {
    for (padding, asked, shown) in [(0, 25, 20), (3_000_000, 5, 3)] {
        let project = Project::plain();
        project.write("a.png", [PNG, &vec![0; padding]].concat());
        let replies = [reads("a.png", asked), reads("a.png", 1), Reply::text("Seen.")];
        // The server would count an image's bytes as tokens.
        let replies = replies.into_iter().map(|reply| reply.usage(90, 0, 10)).collect();
        let server = ModelServer::scripted(Wire::Messages, replies);
        let run = project.run_on(Wire::Messages, &server).finish();
        let outputs = run.outputs();
        assert_lacks(&outputs[shown - 1], "left out");
        assert_has(&outputs[shown], "1 image left out, and not shown to you");
        assert_eq!(
            server.requests().iter().map(images_in).collect::<Vec<_>>(),
            [0, shown, shown + 1]
        );
        let journal = std::fs::read_to_string(project.journal(&run.run_id())).unwrap();
        assert_eq!(journal.matches(r#""base64":"#).count(), shown + 1);
    }
}

#[test]
fn a_conversation_with_too_many_images_is_compacted() {
    let project = Project::plain();
    let mut replies = Vec::new();
    for number in 0..6 {
        let name = format!("{number}.png");
        project.write(&name, PNG);
        replies.push(reads(&name, 20));
    }
    replies.extend([Reply::text("A summary."), reads("5.png", 2), Reply::text("Seen.")]);
    let server = ModelServer::scripted(Wire::Messages, replies);
    let run = project.run_on(Wire::Messages, &server).arg("--context-window=1000000").finish();
    assert_eq!(run.exits(0).events("compacted").len(), 1);
    let requests = server.requests();
    let counts: Vec<_> = requests.iter().map(images_in).collect();
    assert_eq!(counts, [0, 20, 40, 60, 80, 100, 0, 0, 2]);
    assert_has(requests[7].last_user_text(), "its images are not shown here");
}

#[test]
fn a_resume_compacts_a_conversation_whose_images_the_journal_had_no_room_for() {
    let project = Project::plain();
    project.write("a.png", PNG);
    let replies = ["Seen.", "A summary.", "Again."].map(Reply::text);
    let server =
        ModelServer::scripted(Wire::Messages, [&[reads("a.png", 1)], &replies[..]].concat());
    let id = project.run_on(Wire::Messages, &server).finish().exits(0).run_id();
    let journal = std::fs::read_to_string(project.journal(&id)).unwrap();
    let images = regex::Regex::new(r#""images":\[[^\]]*\]"#).unwrap();
    let journal = images.replace(&journal, r#""images_dropped":true"#);
    std::fs::write(project.journal(&id), &*journal).unwrap();

    let mut resume = project.reckon(&["resume", &id, "once more", "--json"]);
    let resumed = resume.on(Wire::Messages, &server).finish();
    assert_eq!(resumed.exits(0).outcome()["output"], "Again.");
    assert_has(server.requests()[3].last_user_text(), "its images are not shown here");
}
