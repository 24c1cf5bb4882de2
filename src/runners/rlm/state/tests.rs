//! Records in, and the next step out.

use serde_json::{Value, json};
use tokio::time::Instant;

use super::*;
use crate::advice::Front;
use crate::conversation::{Block, CallResult, Content, Reply, ToolSpec};
use crate::event::{Outcome, Usage};

const WINDOW: u64 = 10_000;
const DIGEST: &str = "digest";

/// What `next` is given beside the records.
struct Given {
    message: Option<Message>,
    context_digest: &'static str,
    exhausted: Option<Failure>,
    notice: Option<Message>,
    script_mode: ScriptMode,
}

impl Default for Given {
    fn default() -> Self {
        Self {
            message: None,
            context_digest: DIGEST,
            exhausted: None,
            notice: None,
            script_mode: ScriptMode::Play,
        }
    }
}

/// The step after a context, a task and these records.
fn next(records: Vec<Record>, given: Given) -> Step {
    let mut state = RunState::new(Window::new(WINDOW, 2000), given.script_mode);
    let tools = vec![
        ToolSpec::new("Read", "", Value::Null).read_only(),
        ToolSpec::new("Bash", "", Value::Null),
    ];
    let context = Context {
        system: String::new(),
        tools,
        context_digest: DIGEST.to_owned(),
        knows_loop_tools: true,
    };
    state.apply(Record::Context(context));
    state.apply(said(Purpose::Task, "the task"));
    for record in records {
        state.apply(record);
    }
    let allowance = Allowance {
        exhausted: given.exhausted,
        notice: given.notice,
        deadline: Instant::now(),
        iterations_left: 1,
        usd_limit: None,
    };
    state.next(given.message.as_ref(), given.context_digest, &allowance)
}

fn said(purpose: Purpose, text: &str) -> Record {
    Record::Message { purpose, text: text.to_owned() }
}

fn add(purpose: Purpose, text: &str) -> Step {
    Step::AddMessage(Message { purpose, text: text.to_owned() })
}

fn reply(contents: Vec<Content>, stop: Stop) -> Record {
    let blocks = contents.into_iter().map(|content| Block { content, native: None }).collect();
    let reply = Reply { blocks, stop, origin: None };
    Record::Reply { reply, usage: Usage::default(), masked: false }
}

fn text(text: &str) -> Record {
    reply(vec![Content::Text { text: text.to_owned() }], Stop::Finished)
}

fn call(tool: &str, command: &str) -> Call {
    let arguments = [("command".to_owned(), json!(command))].into_iter().collect();
    Call { id: String::new(), local_id: false, tool: tool.to_owned(), arguments, malformed: false }
}

fn calls(tools: &[&str]) -> Record {
    reply(tools.iter().map(|tool| Content::Call(call(tool, ""))).collect(), Stop::Finished)
}

fn started(index: usize) -> Record {
    Record::CallStarted { index, call_id: String::new(), tool: String::new(), input: Value::Null }
}

fn finished_with(index: usize, result: CallResult) -> Record {
    Record::CallFinished {
        index,
        call_id: String::new(),
        tool: String::new(),
        result,
        duration_ms: 1100,
        diff: None,
        file: None,
        more_files: Vec::new(),
    }
}

fn finished(index: usize) -> Record {
    finished_with(index, CallResult::default())
}

/// The same command with the same result, so many times.
fn repeated(command: &str, times: usize) -> Vec<Record> {
    let reply = reply(vec![Content::Call(call("Bash", command))], Stop::Finished);
    (0..times).flat_map(|_| [reply.clone(), finished(0)]).collect()
}

/// A finished call, in a reply for which the provider counted so many tokens.
fn counted(input_tokens: u64, masked: bool) -> Vec<Record> {
    let Record::Reply { reply, .. } = calls(&["Read"]) else { unreachable!() };
    let usage = Usage { input_tokens, ..Usage::default() };
    vec![Record::Reply { reply, usage, masked }, finished(0)]
}

fn ended(kind: FailureKind) -> Record {
    Record::Finished(Outcome::of(Err(Failure::new(kind, ""))))
}

fn fails(kind: FailureKind, message: &str) -> Step {
    Step::End(Err(Failure::new(kind, message)))
}

fn check(cases: impl IntoIterator<Item = (&'static str, Vec<Record>, Step)>, given: fn() -> Given) {
    for (name, records, expected) in cases {
        let step = match next(records, given()) {
            Step::End(Err(failure)) => Step::End(Err(failure.worded(Front::Run))),
            step => step,
        };
        assert_eq!(step, expected, "{name}");
    }
}

#[test]
fn every_call_gets_a_result() {
    let reject = |index, error| Step::RejectCall { index, error };
    let one_call = |call, stop| vec![reply(vec![Content::Call(call)], stop)];
    let malformed = Call { malformed: true, ..call("Read", "") };
    let interrupted = CallResult { interrupted: true, ..CallResult::default() };
    let cases = [
        ("reads run together", vec![calls(&["Read", "Read", "Bash"])], Step::RunTools(0..2)),
        ("but not too many", vec![calls(&["Read"; 20])], Step::RunTools(0..16)),
        ("a write runs alone", vec![calls(&["Bash", "Read"])], Step::RunTools(0..1)),
        ("in order", vec![calls(&["Bash", "Read"]), finished(0)], Step::RunTools(1..2)),
        ("all done", vec![calls(&["Bash"]), finished(0)], Step::CallModel),
        ("never finished", vec![calls(&["Bash"]), started(0)], Step::ReportInterrupted),
        (
            "after an interruption",
            vec![calls(&["Bash", "Bash"]), finished_with(0, interrupted)],
            reject(1, messages::CALL_NOT_REACHED),
        ),
        ("cut off", one_call(call("Read", ""), Stop::CutOff), reject(0, messages::CALL_CUT_OFF)),
        (
            "paused",
            one_call(call("Read", ""), Stop::Unfinished(String::new())),
            reject(0, messages::CALL_UNFINISHED),
        ),
        ("malformed", one_call(malformed, Stop::Finished), reject(0, messages::CALL_MALFORMED)),
    ];
    check(cases, Given::default);
}

#[test]
fn a_reply_without_calls_ends_the_work_or_is_nudged() {
    let giving_up = || text("CANNOT COMPLETE: no key");
    let gave_up = || fails(FailureKind::GaveUp, "the agent could not do the task: no key");
    let empty = || text("");
    let cases = [
        ("no reply yet", vec![], Step::CallModel),
        ("an answer", vec![text("Done.")], Step::End(Ok("Done.".to_owned()))),
        ("a repair", vec![text("Done."), said(Purpose::Repair, "Fix it.")], Step::CallModel),
        ("giving up", vec![giving_up()], gave_up()),
        (
            "resumed after giving up",
            vec![giving_up(), ended(FailureKind::GaveUp)],
            add(Purpose::Nudge, messages::TRY_AGAIN),
        ),
        ("giving up again", vec![giving_up(), ended(FailureKind::GaveUp), giving_up()], gave_up()),
        ("twice empty", vec![empty(); 2], add(Purpose::Nudge, messages::REPLY_EMPTY)),
        (
            "three times empty",
            vec![empty(); 3],
            fails(
                FailureKind::Stuck,
                "the model's replies keep holding neither a usable tool call nor an answer; try \
                 another --model",
            ),
        ),
        (
            "resumed after being stuck",
            vec![empty(), empty(), empty(), ended(FailureKind::Stuck)],
            add(Purpose::Nudge, messages::REPLY_EMPTY),
        ),
    ];
    check(cases, Given::default);
}

#[test]
fn repetition_gets_one_warning() {
    let warning = || add(Purpose::Repeating, &messages::repeating());
    let after_warning = |times| {
        [repeated("ls", 4), vec![said(Purpose::Repeating, "")], repeated("ls", times)].concat()
    };
    let stuck = fails(
        FailureKind::Stuck,
        "the agent kept making the same calls with the same results, even after a warning",
    );
    let cases = [
        ("three times", repeated("ls", 3), Step::CallModel),
        ("four times", repeated("ls", 4), warning()),
        ("once after the warning", after_warning(1), Step::CallModel),
        ("twice after the warning", after_warning(2), stuck),
        ("polling", repeated("sleep 1; ls", 9), Step::CallModel),
        ("a file named after sleep", repeated("pytest test_sleep.py", 4), warning()),
    ];
    check(cases, Given::default);
    check([("a replay", repeated("ls", 9), Step::CallModel)], || Given {
        script_mode: ScriptMode::Replay,
        ..Given::default()
    });
}

#[test]
fn a_full_or_changed_context_is_compacted() {
    let compacted = Record::Compacted {
        message: "the summary".to_owned(),
        summary: String::new(),
        usage: None,
        tokens_before: 0,
        tokens_after: 0,
    };
    let cases = [
        ("below the threshold", counted(7900, false), Step::CallModel),
        ("above it", counted(8000, false), Step::Compact(CompactionCause::Full)),
        ("a masked reply", counted(0, true), Step::Compact(CompactionCause::NewContext)),
        ("compacted", [counted(8000, true), vec![compacted.clone()]].concat(), Step::CallModel),
    ];
    check(cases, Given::default);

    let cases = [
        ("before any reply", vec![], Step::SetContext),
        ("after a reply", counted(0, false), Step::Compact(CompactionCause::NewContext)),
        ("compacted", [counted(0, false), vec![compacted]].concat(), Step::SetContext),
    ];
    check(cases, || Given { context_digest: "another", ..Given::default() });

    let too_long = vec![said(Purpose::FollowUp, &"word".repeat(WINDOW as usize))];
    let Step::End(Err(failure)) = next(too_long, Given::default()) else { panic!("it went on") };
    assert_eq!(failure.kind, FailureKind::ContextOverflow);
}

#[test]
fn a_new_message_waits_only_for_results() {
    let cases = [
        ("after an answer", vec![text("Done.")], add(Purpose::FollowUp, "More.")),
        (
            "before a call has run",
            vec![calls(&["Bash"])],
            Step::RejectCall { index: 0, error: messages::CALL_NOT_REACHED },
        ),
    ];
    check(cases, || Given {
        message: Some(Message { purpose: Purpose::FollowUp, text: "More.".to_owned() }),
        ..Given::default()
    });
}

#[test]
fn a_limit_stops_only_the_next_model_call() {
    let cases = [
        ("a waiting call", vec![calls(&["Bash"])], Step::RunTools(0..1)),
        ("an answer", vec![text("Done.")], Step::End(Ok("Done.".to_owned()))),
        ("more to do", counted(0, false), fails(FailureKind::Budget, "spent")),
    ];
    check(cases, || Given {
        exhausted: Some(Failure::new(FailureKind::Budget, "spent")),
        ..Given::default()
    });
}

#[test]
fn a_near_limit_is_mentioned_once_for_each_start() {
    let told = || [counted(0, false), vec![said(Purpose::NearLimit, "Hurry.")]].concat();
    let resumed = Record::Resumed { ts: 0, options: Box::default() };
    let cases = [
        ("before any reply", vec![], Step::CallModel),
        ("after a reply", counted(0, false), add(Purpose::NearLimit, "Hurry.")),
        ("told already", told(), Step::CallModel),
        ("resumed", [told(), vec![resumed]].concat(), add(Purpose::NearLimit, "Hurry.")),
    ];
    check(cases, || Given {
        notice: Some(Message { purpose: Purpose::NearLimit, text: "Hurry.".to_owned() }),
        ..Given::default()
    });
}
