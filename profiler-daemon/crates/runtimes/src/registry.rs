//! The list of runtimes.

use crate::plugin::Runtime;
use crate::{dotnet, go, greenlet, hotspot, perf, python};

/// Where two have an answer for the same address, the earlier one's counts.
pub const RUNTIMES: [&dyn Runtime; 7] = [
    &go::Go,
    &python::Python,
    &greenlet::Greenlet,
    &hotspot::HotSpot,
    &dotnet::DotNet,
    &perf::Jitdumps,
    &perf::PerfMaps,
];
