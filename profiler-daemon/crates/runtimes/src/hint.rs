//! Tells the user how to make a runtime name its code.

use crate::mappings::Mappings;

/// The prefixes of a runtime's file names, and the advice for it. A runtime that embeds another comes first.
const ADVICE: [(&[&str], &str); 8] = [
    (&["libj9vm"], "Java frames have no names: profilerd can't read OpenJ9, but takes the perf map of -Xjit:perfTool"),
    (
        &["libjvm.so"],
        "Java frames have no names: profilerd can't read this version of the JVM, but takes the perf map of `jcmd PID Compiler.perfmap`",
    ),
    (
        &["libcoreclr.so", "libclrjit.so", "memfd:doublemapper"],
        ".NET frames have no names: profilerd can't read this version of the runtime, but takes the perf map of DOTNET_PerfMapEnabled=1",
    ),
    (
        &["node", "libnode.so"],
        "JavaScript or WebAssembly frames have no names: profilerd can't read this version of V8, but takes the perf map of node --perf-basic-prof --interpreted-frames-native-stack",
    ),
    (&["deno"], "JavaScript frames have no names: start deno with --v8-flags=--perf-basic-prof"),
    (
        &["wasmtime", "libwasmtime", "_libwasmtime"],
        "WebAssembly frames have no names: start wasmtime with --profile=perfmap, or set its Config's profiler to perfmap or jitdump",
    ),
    (&["beam.smp"], "Erlang frames have no names: start erl with +JPperf true"),
    (&["julia", "libjulia"], "Julia frames have no names: set ENABLE_JITPROFILING=1"),
];
const UNKNOWN_RUNTIME: &str = "generated code has no names: have its runtime write /tmp/perf-PID.map or a jitdump file";

/// The advice for a process whose generated code has no names at all.
pub fn jit_hint(mappings: &impl Mappings) -> &'static str {
    let names: Vec<_> = mappings.file_names().collect();
    let is_mapped = |start: &&str| names.iter().any(|name| name.starts_with(start.as_bytes()));
    ADVICE.iter().find(|(starts, _)| starts.iter().any(is_mapped)).map_or(UNKNOWN_RUNTIME, |(_, advice)| advice)
}
