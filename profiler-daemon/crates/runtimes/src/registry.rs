//! The list of runtimes.

use crate::plugin::Runtime;
use crate::{dotnet, go, greenlet, hotspot, perf, perl, php, python, ruby, v8};

/// Where two have an answer for the same address, the earlier one's counts. V8 takes all generated code that is left.
pub const RUNTIMES: [&dyn Runtime; 11] = [
    &go::Go,
    &python::Python,
    &ruby::Ruby,
    &php::Php,
    &perl::Perl,
    &greenlet::Greenlet,
    &hotspot::HotSpot,
    &dotnet::DotNet,
    &v8::V8,
    &perf::Jitdumps,
    &perf::PerfMaps,
];
