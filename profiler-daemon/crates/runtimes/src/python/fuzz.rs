//! The fuzz harnesses of what CPython holds.

use profiler_common::python::linkage;

use super::{layout, lines};

/// Reads `_Py_DebugOffsets`.
pub fn python_offsets(input: &[u8]) {
    input.first_chunk().and_then(layout::from_debug_offsets);
}

/// Looks instructions up in a line table.
pub fn python_lines(input: &[u8]) {
    for (first_line, position) in [(1, 0), (1, 9), (i32::MAX, 40), (i32::MIN, 300)] {
        for format in [linkage::EXECUTING_FRAMES, linkage::STARTED_FRAMES, linkage::SHIMS] {
            let found = lines::line_at(input, format, first_line, position);
            assert!(found.0.contains(&position));
            assert_eq!(lines::line_at(input, format, first_line, found.0.start), found, "a run has one line");
        }
    }
}
