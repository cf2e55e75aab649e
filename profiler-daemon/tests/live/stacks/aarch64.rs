//! What only arm64 has. These need a CPU with pointer authentication and SVE.

use super::{assert_whole, build, build_chain, is_whole};
use crate::support::{Folded, Sandbox};

const NO_TABLES: [&str; 3] = ["-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"];
/// Each function signs its return address, leaves too.
const SIGNED: &str = "-mbranch-protection=pac-ret+leaf";

#[track_caller]
fn record(sandbox: &Sandbox, command: &[&str]) -> Folded {
    let recording = sandbox.record(&[], command);
    assert!(recording.status.success(), "{}", recording.status);
    recording.stacks
}

/// Builds `aarch64.c` in each way, under that way's name, and records one case of them all.
#[track_caller]
fn record_ways(ways: &[(&str, Vec<&str>)], case: &str) -> Vec<Folded> {
    let sandbox = Sandbox::new();
    let build = |(name, flags): &(&str, Vec<&str>)| sandbox.compile_with("gcc", "stacks/aarch64.c", name, flags);
    let script: String = ways.iter().map(|way| format!("{} {case};", build(way))).collect();
    let stacks = record(&sandbox, &["sh", "-ec", &script]);
    ways.iter().map(|(name, _)| stacks.of(name)).collect()
}

#[test]
fn signed_return_addresses_unwind_with_either_key_and_without_tables() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "aarch64", &[]);
    assert!(sandbox.run(sandbox.command(&program).arg("has-pac")).status.success(), "this CPU signs nothing");
    let ways = [
        ("a_key", vec!["-mbranch-protection=standard"]),
        ("b_key", vec!["-mbranch-protection=pac-ret+b-key"]),
        ("retaa", [&NO_TABLES[..], &[SIGNED, "-march=armv8.3-a"]].concat()),
        ("pointers", [&NO_TABLES[..], &[SIGNED, "-fno-omit-frame-pointer"]].concat()),
    ];
    let script = ways.each_ref().map(|(name, flags)| build_chain(&sandbox, name, flags)).join(";");
    let stacks = record(&sandbox, &["sh", "-ec", &script]);
    for (name, _) in ways {
        assert_whole(&stacks.of(name), &["main", &format!("{name}_outer"), "leaf"]);
    }
}

#[test]
fn a_crash_has_callers_whose_return_addresses_are_signed() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "crash", &[SIGNED]);
    sandbox.record(&[], &[&program, "in-handler"]).assert_report("SIGSEGV", &["fault", "faulting_handler", "main"]);
}

#[test]
fn a_library_with_branch_targets_enforced_unwinds_through_its_stubs() {
    let sandbox = Sandbox::new();
    // Debian's start files have no landing pads, and would turn BTI off.
    let library = ["-mbranch-protection=standard", "-shared", "-fPIC", "-nostartfiles", "-Wl,-z,force-bti"];
    sandbox.compile_with(
        "gcc",
        "stacks/frames.c",
        "libframes.so",
        &[&library[..], &["-fno-builtin", "-Wl,-Bsymbolic"]].concat(),
    );
    sandbox.shell("readelf -n libframes.so | grep -q BTI; gcc -o guarded $PWD/libframes.so");
    let stacks = record(&sandbox, &["./guarded", "calls_library"]).expect_with("calls_library");
    stacks.assert_share(1.0, |stack| is_whole(stack, &["main", "calls_library"]));
    assert!(stacks.filter(|stack| stack.has(&["calls_library", "abs@plt"])).samples() > 0, "{stacks:?}");
}

#[test]
fn a_return_address_in_the_link_register_is_used_once() {
    let chain = ["main", "calls_briefly", "brief", "frameless"];
    let pointers = [&NO_TABLES[..], &["-fno-omit-frame-pointer"]].concat();
    let ways = [("plain", vec![]), ("signed", vec![SIGNED]), ("nothing", NO_TABLES.to_vec()), ("pointers", pointers)];
    for stacks in record_ways(&ways, "brief") {
        assert_whole(&stacks, &chain);
        stacks.expect_with("brief").assert_share(1.0, |stack| {
            let own: Vec<_> = stack.frames.iter().map(String::as_str).filter(|frame| chain.contains(frame)).collect();
            is_whole(stack, &chain[..3]) && chain.starts_with(&own)
        });
    }
}

#[test]
fn veneers_of_every_linker_unwind() {
    let far = "-Wl,--section-start=.far=0x8400000";
    // Left to itself, lld puts the other code right after it.
    let near = "-Wl,-z,separate-loadable-segments,--section-start=.text=0x100000";
    for stacks in record_ways(&[("bfd", vec!["-fuse-ld=bfd", far]), ("lld", vec!["-fuse-ld=lld", near, far])], "far") {
        assert_whole(&stacks, &["main", "calls_far", "far"]);
        let veneer = ["__far_veneer", "__AArch64ADRPThunk_far"].map(|name| stacks.with(name).0).concat();
        assert!(!veneer.is_empty(), "{stacks:?}");
        assert!(veneer.iter().all(|stack| is_whole(stack, &["main", "calls_far"])), "{:?}", Folded(veneer));
    }
}

#[test]
fn a_tag_in_a_pointer_changes_nothing() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "aarch64", &["-fno-omit-frame-pointer"]);
    record(&sandbox, &[&program, "tagged-stack"]).assert_chain(&["start_thread", "on_tagged_stack", "leaf"]);
    sandbox.record(&[], &[&program, "tagged-fault"]).assert_report("at [mapped memory]", &["writes_tagged", "main"]);
}

#[test]
fn frames_whose_size_follows_the_vector_length_unwind() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "aarch64", &[]);
    let script = format!("{program} sve-frame 16; {program} sve-frame 256");
    assert_whole(&record(&sandbox, &["sh", "-ec", &script]), &["main", "spills_vectors", "leaf"]);
}

#[test]
fn signal_frames_with_vectors_lead_back_to_the_interrupted_code() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "aarch64", &[]);
    let script = format!("for how in 16 256 '256 on-another-stack'; do {program} sve-signal $how; done");
    let chain = ["main", "faults_with_vectors", "__kernel_rt_sigreturn", "handler", "leaf"];
    assert_whole(&record(&sandbox, &["sh", "-ec", &script]), &chain);
}
