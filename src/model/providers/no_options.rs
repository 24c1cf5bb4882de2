//! What a wire tells rig of its options, if its body is written here and not by rig.

use rig_core::completion::options::{Mapping, OptionMap};

pub(super) fn no_options() -> OptionMap {
    OptionMap {
        reasoning: Mapping::Nothing,
        cache: Mapping::Nothing,
        service_tier: Mapping::Nothing,
        verbosity: Mapping::Nothing,
        parallel_tool_calls: Mapping::Nothing,
        top_p: Mapping::Nothing,
        seed: Mapping::Nothing,
        stop: Mapping::Nothing,
    }
}
