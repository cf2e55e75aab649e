//! The list of runtimes.

use crate::plugin::Runtime;
use crate::{dotnet, go, greenlet, hotspot, perf, python, v8};

/// Where two have an answer for the same address, the earlier one's counts. V8 takes all generated code that is left.
pub const RUNTIMES: [&dyn Runtime; 8] = [
    &go::Go,
    &python::Python,
    &greenlet::Greenlet,
    &hotspot::HotSpot,
    &dotnet::DotNet,
    &v8::V8,
    &perf::Jitdumps,
    &perf::PerfMaps,
];
