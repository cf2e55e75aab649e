//! The fuzz harnesses of runtimes.

use profiler_binary::headers::Headers;

use crate::binary::BinaryRuntimes;
pub use crate::dotnet::fuzz::*;
pub use crate::hotspot::fuzz::*;
pub use crate::interpreter::fuzz::*;
pub use crate::perf::fuzz::*;
pub use crate::python::fuzz::*;
pub use crate::v8::fuzz::*;

/// Looks for runtimes in an ELF file.
pub fn runtime_marks(input: &[u8]) {
    if let Ok(headers) = Headers::read(input) {
        BinaryRuntimes::detect(&profiler_support::fuzz::file(input), &headers);
    }
}
