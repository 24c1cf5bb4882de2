//! What a repair tells the agent.

use super::*;
use crate::support::{CommandExt, assert_has, assert_lacks};

#[test]
fn a_repair_leads_with_the_failing_tests_and_sends_only_what_is_new() {
    let project = project();
    let run = rounds(&project, &[IDLE, BREAK, "true"]).finish();
    let [first, second] = &repair_requests(&project, run.exits(4))[..] else { panic!() };

    assert!(
        first.starts_with("Verification failed.\nFAILED adds (was already failing at the start)\n")
    );
    assert_has(first, "gave 1");
    assert_lacks(first, "negates");

    assert!(
        second
            .starts_with("Verification failed.\nFAILED negates (passed at the start)\nFAILED adds")
    );
    assert_has(second, "gave 2");
    assert_lacks(second, "gave 1");
    assert_has(second, "the same as last time for `adds`");
    for request in [first, second] {
        assert_has(request, "start your final answer with \"CANNOT COMPLETE:\"");
    }
}
