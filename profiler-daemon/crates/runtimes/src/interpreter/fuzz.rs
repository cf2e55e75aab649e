//! The fuzz harness of what interpreters' walkers send.

use profiler_support::fuzz::Input;

use super::codes::Codes;
use crate::registry::RUNTIMES;

/// Takes in definitions in each language, and names a call after each.
pub fn interpreter_definitions(input: &[u8]) {
    for language in RUNTIMES.iter().filter_map(|runtime| runtime.language()) {
        let (mut input, mut codes) = (Input(input), Codes::new(language));
        while !input.0.is_empty() {
            codes.define(input.piece());
            codes.call(input.byte().into(), i32::from(input.byte().cast_signed()) << (input.byte() % 25));
            codes.tick();
        }
    }
}
