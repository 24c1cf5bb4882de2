//! Requests that a provider refuses: what is taken out of them, and what is not tried again.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::file_tools::{PNG, png_of_size};
use crate::support::model_server::{
    Fault, Item, ModelServer, Reply, Request, TEXT_ONLY_MODEL, Wire,
};
use crate::support::{CommandExt, Finished, Project, assert_has, assert_lacks, impatient_project};

fn read(path: &str) -> Reply {
    Reply::call("Read", json!({ "file_path": path })).thinking("Look.").usage(90, 0, 10)
}

fn images_in(request: &Request) -> usize {
    request.items.iter().filter(|item| **item == Item::Image).count()
}

fn with_a_picture() -> Project {
    let project = impatient_project();
    project.write("a.png", PNG);
    project
}

/// A run whose model makes one call, and whose next request gets `fault`, once.
fn after_one_step(wire: Wire, fault: Reply) -> (Finished, Vec<Request>) {
    let mut replies = vec![fault, Reply::call("Glob", json!({ "pattern": "*" })).thinking("So.")];
    let server = ModelServer::with(wire, move |_| replies.pop().unwrap_or(Reply::text("Done.")));
    let run = impatient_project().run_on(wire, &server).finish();
    assert_eq!(server.refusals(), [""; 0]);
    (run, server.requests())
}

#[test]
fn a_model_without_vision_is_sent_no_more_images_and_its_run_can_be_resumed() {
    for (wire, provider) in [(Wire::Chat, "openai-compatible"), (Wire::Ollama, "ollama")] {
        let project = with_a_picture();
        let replies =
            vec![read("a.png"), read("./a.png"), Reply::text("Done."), Reply::text("More.")];
        let server = ModelServer::scripted(wire, replies);
        let run = |start: &[&str]| {
            let mut command = project.reckon(start);
            command.args(["--json", "--provider", provider, "--model", TEXT_ONLY_MODEL]);
            command.args(["--base-url", &server.base_url()]);
            command.env("RECKON_API_KEY", crate::support::model_server::KEY).finish()
        };
        let first = run(&["run", "look"]);
        assert_has(first.exits(0).warnings(), "going on without any images");
        assert_eq!(first.events("retry").len() + first.events("compacted").len(), 0);
        run(&["resume", "--last", "more"]).exits(0);
        assert_eq!(server.refusals().len(), 1, "{wire:?}");
        let last = server.requests().pop().unwrap();
        assert!(last.results().iter().all(|result| result.contains("takes no images")));
    }
}

#[test]
fn many_large_images_are_taken_out_and_later_ones_are_shown() {
    let project = Project::plain();
    let mut replies = Vec::new();
    for number in 0..22 {
        project.write(&format!("{number}.png"), png_of_size(2560, 1440));
        replies.push(read(&format!("{number}.png")));
    }
    replies.push(Reply::text("Done."));
    let server = ModelServer::scripted(Wire::Messages, replies);
    let run = project.run_on(Wire::Messages, &server).finish();
    assert_has(run.exits(0).warnings(), "going on without the images so far");
    assert_eq!(server.refusals().len(), 1);
    assert_eq!(server.requests().iter().skip(20).map(images_in).collect::<Vec<_>>(), [20, 0, 1]);
}

#[test]
fn an_image_that_is_refused_in_unknown_words_is_taken_out_on_every_wire() {
    for wire in Wire::ALL {
        for status in [400, 403, 502] {
            let server = ModelServer::with(wire, move |request| match request.results().len() {
                _ if images_in(request) > 0 => Reply::error(status, "", "E1047"),
                0 => read("a.png"),
                _ => Reply::text("Done."),
            });
            let run = with_a_picture().run_on(wire, &server).finish();
            assert_has(run.exits(0).warnings(), "without the images so far");
            assert_eq!(server.refusals(), [""; 0], "{wire:?}");
            assert_eq!(run.events("compacted").len(), 0, "{wire:?}");
        }
    }
}

#[test]
fn only_a_second_refusal_in_unknown_words_ends_all_images() {
    for (refusals, shown) in [(1, 2), (2, 0)] {
        let mut left = refusals;
        let server =
            ModelServer::with(Wire::Messages, move |request| match request.results().len() {
                _ if images_in(request) > 0 && left > 0 => {
                    left -= 1;
                    Reply::error(400, "", "E1047")
                }
                count @ ..3 => read(&format!("{}a.png", "./".repeat(count))),
                _ => Reply::text("Done."),
            });
        with_a_picture().run_on(Wire::Messages, &server).finish().exits(0);
        assert_eq!(images_in(&server.requests().pop().unwrap()), shown);
    }
}

#[test]
fn an_output_limit_that_takes_up_the_room_is_lowered() {
    for (status, message, wanted) in [
        (400, "This endpoint's maximum context length is 8192 tokens. You requested 9400.", 2048),
        (402, "This requires more credits, or fewer max_tokens. You can only afford 6000.", 1500),
        (429, "Request too large for m on tokens per min (TPM): Limit 8000, Requested 9400.", 2000),
    ] {
        let server = ModelServer::with(Wire::Chat, move |request| {
            if request.body["max_tokens"] == wanted {
                Reply::text("Done.")
            } else {
                Reply::error(status, "", message)
            }
        });
        let run = Project::plain().run_on(Wire::Chat, &server).finish();
        assert_has(run.exits(0).warnings(), &format!("at most {wanted} tokens"));
    }
}

#[test]
fn a_refused_signature_costs_only_the_thinking() {
    for (wire, code, message) in [
        (Wire::Messages, "", "the thinking block is bound to a different conversation"),
        (Wire::Responses, "invalid_encrypted_content", "It could not be verified."),
        (Wire::Gemini, "", "Corrupted thought signature."),
    ] {
        let (run, requests) = after_one_step(wire, Reply::error(400, code, message));
        assert_has(run.exits(0).warnings(), "going on without the thinking and signatures");
        assert_eq!((requests.len(), requests[2].results().len()), (3, 1));
        assert!(!requests[2].items.iter().any(|item| matches!(item, Item::Thinking(_))));
    }
}

#[test]
fn an_overflow_is_compacted_in_whatever_words() {
    let per_minute = "Request too large for gpt-6.2-sol on tokens per min (TPM): Limit 900000, Requested 908334.";
    let mut faults = vec![
        (Wire::Responses, Reply::error(429, "rate_limit_exceeded", per_minute)),
        (Wire::Responses, Reply::error_in_stream("rate_limit_exceeded", per_minute)),
    ];
    for words in [
        "This model's maximum prompt length is 131072",
        "Please reduce the length of the messages",
        "tokens to keep is greater than the context length",
        "context window exceeds limit",
        "Your request exceeded model token limit",
        "Input is too long for requested model",
        "The input is longer than the model's context length",
    ] {
        faults.push((Wire::Chat, Reply::error(400, "", words)));
    }
    for (wire, fault) in faults {
        let (run, _) = after_one_step(wire, fault.clone());
        assert_eq!(run.exits(0).events("compacted").len(), 1, "{fault:?}");
        assert_eq!(run.events("retry").len(), 0, "{fault:?}");
    }

    let server = ModelServer::with(Wire::Ollama, |request| match request.results().len() {
        0 if request.last_user_text() == "the task" => read("missing"),
        0 => Reply::text("Done."),
        _ => Reply::error(400, "", "no room at the inn"),
    });
    let run = Project::plain().run_on(Wire::Ollama, &server).finish();
    assert_has(run.exits(0).warnings(), "going on from a summary");
    assert_eq!(run.events("compacted").len(), 1);
}

#[test]
fn remedies_that_do_not_help_are_not_kept() {
    let project = with_a_picture();
    let mut is_first = true;
    let broken = ModelServer::with(Wire::Messages, move |request| match request.tools.len() {
        _ if std::mem::take(&mut is_first) => read("a.png"),
        0 => Reply::text("A summary.").usage(7, 0, 0),
        _ => Reply::error(400, "", "E1047"),
    });
    let run = project.run_on(Wire::Messages, &broken).finish();
    assert_has(run.fails(1, "failed", "provider"), "E1047");
    assert_eq!((run.warnings(), run.events("compacted").len()), (String::new(), 0));
    // The first, the refused one, one without images, the summary, and one from that.
    assert_eq!(broken.request_count(), 5);
    assert_eq!(run.outcome()["usage"]["input_tokens"], 97);

    let mended = ModelServer::scripted(Wire::Messages, vec![Reply::text("Done.")]);
    project.reckon(&["resume", "--last"]).on(Wire::Messages, &mended).finish().exits(0);
    assert_eq!(images_in(&mended.requests()[0]), 1);
}

#[test]
fn a_refused_parameter_is_changed_for_the_rest_of_the_run() {
    let too_many = "max_tokens: 128000 > 64000, which is the maximum for claude-x-20251001";
    let renamed = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.";
    type IsRefused = fn(&Value) -> bool;
    let cases: [(Wire, IsRefused, &str, &str); 8] = [
        (
            Wire::Chat,
            |it| it["max_completion_tokens"] != 8192 || it["max_tokens"] == 8192,
            renamed,
            "with max_completion_tokens",
        ),
        (
            Wire::Chat,
            |it| it["stream_options"].is_object(),
            "unknown field stream_options",
            "without stream_options",
        ),
        (
            Wire::Chat,
            |it| it["reasoning_effort"].is_string(),
            "reasoning_effort is unknown",
            "without the effort",
        ),
        (Wire::Messages, |it| it["max_tokens"] != 64_000, too_many, "at most 64000 tokens"),
        (
            Wire::Messages,
            |it| it.to_string().contains("cache_control"),
            "cache_control: Extra inputs",
            "without cache marks",
        ),
        (
            Wire::Responses,
            |it| it["reasoning"]["summary"].is_string(),
            "You must be verified to generate reasoning summaries.",
            "without summaries",
        ),
        (Wire::Responses, |it| it["prompt_cache_key"].is_string(), "E1047", "without a cache key"),
        (
            Wire::Gemini,
            |it| it.to_string().contains("includeThoughts"),
            "E1047",
            "without summaries",
        ),
    ];
    for (wire, is_refused, message, told) in cases {
        let server = ModelServer::with(wire, move |request| match request.results().len() {
            _ if is_refused(&request.body) => Reply::error(400, "", message),
            0 => read("missing"),
            _ => Reply::text("Done."),
        });
        let run = Project::plain().run_on(wire, &server).arg("--effort=low").finish();
        assert_has(run.exits(0).warnings(), told);
        assert_eq!(server.request_count(), 3, "{message}");
    }
}

#[test]
fn a_call_that_the_server_could_not_read_is_asked_for_again() {
    let garbled = || Reply::error(400, "tool_use_failed", "Failed to call a function.");
    let (run, requests) = after_one_step(Wire::Chat, garbled());
    assert_eq!(run.exits(0).events("retry").len(), 1);
    assert_eq!(requests[1].body, requests[2].body);

    let server = ModelServer::with(Wire::Chat, move |_| garbled());
    let run = impatient_project().run_on(Wire::Chat, &server).finish();
    assert_has(run.fails(1, "failed", "provider"), "11 attempts");
}

#[test]
fn a_policy_block_is_a_refusal_and_nothing_else_is_tried() {
    let ending = |reason: &str| Reply::text("Half a").rewritten("STOP", reason);
    let blocked = json!({ "promptFeedback": { "blockReason": "PROHIBITED_CONTENT" } });
    for (wire, block) in [
        (Wire::Responses, Reply::error(403, "misalignment_policy_violation", "No.")),
        (Wire::Responses, Reply::error_in_stream("misalignment_policy_violation", "No.")),
        (Wire::Responses, Reply::error_in_stream("bio_policy", "No.")),
        (Wire::Chat, Reply::error(400, "content_filter", "No.")),
        (Wire::Chat, Reply::error(400, "", "Content Exists Risk")),
        (Wire::Chat, Reply::error(403, "", "Content violates usage guidelines")),
        (Wire::Messages, Reply::error(400, "", "Output blocked by content filtering policy")),
        (Wire::Gemini, Reply::fault(Fault::Event(blocked))),
        (Wire::Gemini, ending("ESCALATION")),
        (Wire::Gemini, ending("PUP_LIMITED_DISABLED")),
    ] {
        let server = ModelServer::scripted(wire, vec![read("a.png"), block.clone()]);
        let run = with_a_picture().run_on(wire, &server).arg("--fallback-model=other").finish();
        run.fails(1, "failed", "refusal");
        assert_eq!((server.request_count(), server.refusals().len()), (2, 0), "{block:?}");
    }
}

#[test]
fn a_reply_that_gemini_sends_in_parts_is_joined() {
    let first = Reply::text("Do").usage(100, 0, 10);
    let first = first.rewritten(r#""STOP""#, r#""CONTINUATION","continuationToken":"bW9yZQ==""#);
    let server =
        ModelServer::scripted(Wire::Gemini, vec![first, Reply::text("ne.").usage(110, 0, 5)]);
    let outcome = Project::plain().run_on(Wire::Gemini, &server).finish().exits(0).outcome();
    assert_eq!(json!([outcome["output"], outcome["usage"]["input_tokens"]]), json!(["Done.", 210]));
    let requests = server.requests();
    assert_eq!(requests[1].body["continuationToken"], "bW9yZQ==");
    assert_eq!(requests[1].items, requests[0].items);
}

#[test]
fn summaries_of_thinking_are_asked_for() {
    for (wire, place, wanted) in [
        (Wire::Messages, "/thinking/display", json!("summarized")),
        (Wire::Responses, "/reasoning/summary", json!("auto")),
        (Wire::Gemini, "/generationConfig/thinkingConfig/includeThoughts", json!(true)),
    ] {
        let server = ModelServer::scripted(wire, vec![Reply::text("Done.")]);
        let run = Project::plain().run_on(wire, &server).arg("--effort=xhigh").finish();
        assert_lacks(run.exits(0).warnings(), "going on");
        let body = server.requests().remove(0).body;
        assert_eq!(body.pointer(place), Some(&wanted));
        assert_has(body.to_string(), "\"xhigh\"");
    }
}

#[test]
fn long_thinking_is_waited_for_and_silence_is_charged() {
    let slow = Reply::text("Done.").after_pings(Duration::from_secs(4));
    let server = ModelServer::scripted(Wire::Messages, vec![slow]);
    impatient_project()
        .run_on(Wire::Messages, &server)
        .env("API_TIMEOUT_MS", "1000")
        .finish()
        .exits(0);

    let server =
        ModelServer::with(Wire::Gemini, |_| Reply::fault(Fault::Stalled(Reply::empty().into())));
    let project = impatient_project();
    let mut run = project.run_on(Wire::Gemini, &server);
    let run = run.env("API_TIMEOUT_MS", "200").arg("--max-cost=0.0001").finish();
    assert_has(run.exits(3).outcome()["error"].to_string(), "--max-cost");
}
