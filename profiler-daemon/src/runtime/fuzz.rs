//! The fuzz harnesses of runtimes.

use super::go;
pub use super::jit::fuzz::*;
pub use super::python::fuzz::*;
use crate::binary::headers::Headers;

/// Finds Go's table in an ELF file, and looks addresses up in it.
pub fn go_table(input: &[u8]) {
    let headers = Headers::read(input).unwrap_or_default();
    let Some(table) = go::Table::find(input, &headers) else { return };
    for address in crate::binary::fuzz::addresses(&headers) {
        assert!(table.frame(input, address).is_none_or(|frame| frame.entry <= address));
        assert!(table.lines(input, address).is_none_or(|lines| !lines.is_empty()));
    }
}
