//! Frames that are hard to unwind, and every way to link a program.

use super::{assert_whole, build, build_chain, is_whole};
use crate::support::{Folded, Sandbox, arch};

fn record(arguments: &[&str], flags: &[&str]) -> Folded {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "frames", &[&["-fno-builtin"], flags].concat());
    sandbox.record(&[], &[&[program.as_str()], arguments].concat()).stacks
}

#[test]
fn a_program_unwinds_however_it_was_linked() {
    let sandbox = Sandbox::new();
    let far = ["-DLEAF_SECTION=\".far\"", "-Wl,--section-start=.far=0x3000000"];
    let ways: [(&str, &[&str]); 9] = [
        ("lld", &["-fuse-ld=lld"]),
        ("mold", &["-fuse-ld=mold"]),
        ("fixed", &["-no-pie"]),
        ("aligned", &["-Wl,-z,max-page-size=0x200000,-z,noseparate-code"]),
        ("two_segments", &far),
        ("no_header", &["-static"]),
        ("debug_frame", &["-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-gz"]),
        ("pointers", &["-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-fno-omit-frame-pointer"]),
        ("nothing", &["-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]),
    ];
    let script = ways.map(|(name, flags)| build_chain(&sandbox, name, flags) + " 100").join(";");
    let stacks = sandbox.record(&[], &["sh", "-c", &script]).stacks;
    for (name, _) in ways {
        assert_whole(&stacks.of(name), &["main", &format!("{name}_outer"), "leaf"]);
    }
}

#[test]
fn a_file_without_section_headers_unwinds_by_its_segments() {
    let sandbox = Sandbox::new();
    let program = build_chain(&sandbox, "bare", &["-rdynamic"]);
    sandbox.shell("dd if=/dev/zero of=bare bs=1 seek=40 count=8 conv=notrunc status=none");
    assert_whole(&sandbox.record(&[], &[&program]).stacks, &["main", "bare_outer", "leaf"]);
}

#[test]
fn a_static_musl_program_reaches_its_root_without_tables() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile_with("musl-gcc", "stacks/chain.c", "musl", &["-static"]);
    let stacks = sandbox.record(&[], &[&program]).stacks.expect_with("leaf");
    stacks.assert_share(0.99, |stack| stack.frames[0] == arch::MUSL_ROOT && stack.has(&["main", "outer", "leaf"]));
}

#[test]
fn a_thread_in_the_kernel_has_both_its_stacks() {
    let stacks = record(&["reads"], &[]).expect_with("vfs_read");
    stacks.assert_share(0.99, |stack| is_whole(stack, &["main", "reads"]));
}

#[test]
fn the_vdso_unwinds() {
    record(&["tells_time"], &[])
        .expect_with("clock_gettime")
        .assert_share(0.99, |stack| is_whole(stack, &["main", "tells_time"]));
}

#[test]
fn plt_stubs_of_every_linker_unwind() {
    for linker in ["-fuse-ld=bfd", "-fuse-ld=lld", "-fuse-ld=mold"] {
        let stacks = record(&["calls_library"], &[linker])
            .expect_matching(|stack| !stack.frames.last().unwrap().ends_with("_[k]"));
        stacks.assert_share(0.95, |stack| is_whole(stack, &["main", "calls_library"]));
        stacks
            .with("abs@plt")
            .0
            .iter()
            .for_each(|stack| assert!(is_whole(stack, &["calls_library", "abs@plt"]), "{linker}"));
    }
}

#[test]
fn frames_that_are_described_by_expressions_or_registers_unwind() {
    assert_whole(&record(&["realigned"], &[]), &["main", "realigned", "leaf"]);
    let in_vfork =
        record(&["vforks"], &[]).expect_matching(|stack| stack.frames.iter().any(|frame| frame.ends_with("vfork")));
    in_vfork.assert_share(0.99, |stack| is_whole(stack, &["main", "vforks"]));

    let sandbox = Sandbox::new();
    let stacks = sandbox.record(&[], &[&build(&sandbox, "bignum", &["-lcrypto"])]).stacks;
    assert_whole(&stacks, &["main", "leaf"]);
}

#[test]
fn nested_signal_handlers_lead_back_to_the_interrupted_code() {
    for arguments in [&["interrupted"][..], &["interrupted", "on another stack"]] {
        let stacks = record(arguments, &[]).expect_with("leaf");
        stacks.assert_share(0.99, |stack| {
            is_whole(stack, &["main", "interrupted"])
                && stack.has(&["first_handler"])
                && stack.has(&["second_handler", "leaf"])
        });
    }
}

#[test]
fn an_interrupted_address_is_not_taken_for_a_return_address() {
    let stacks = record(&["faults_at_once"], &[]).expect_with("leaf");
    stacks.assert_share(0.99, |stack| is_whole(stack, &["main", "faults_at_once"]));
}

#[test]
fn a_missing_odd_or_wrong_table_loses_no_frame() {
    for function in ["scratches_fp", "odd_table", "wrong_table"] {
        assert_whole(&record(&[function], &["-fno-omit-frame-pointer"]), &["main", function, "leaf"]);
    }
}

#[test]
fn a_caller_that_no_call_proves_is_left_out() {
    let stacks = record(&["inscrutable"], &[]).expect_with("leaf");
    stacks.assert_share(1.0, |stack| stack.is_truncated() && stack.frames[1..3] == ["inscrutable", "leaf"]);
}

#[test]
fn dead_frames_in_reserved_stack_are_never_shown() {
    assert_whole(&record(&["reserves"], &[]), &["main", "litters", "reserves", "leaf"]);
    let stacks = record(&["reserves_blindly"], &[]).expect_with("leaf");
    stacks.assert_share(1.0, |stack| stack.is_truncated() && stack.frames[1..3] == ["reserves_blindly", "leaf"]);
}

#[test]
fn a_stack_with_no_way_to_its_root_is_marked() {
    let stacks = record(&["forgetful"], &[]).expect_with("leaf");
    stacks.assert_share(1.0, |stack| stack.is_truncated() && stack.frames[1..3] == ["forgetful", "leaf"]);
}

#[test]
fn a_32_bit_program_gets_its_marker() {
    let (machine, flags, code) = arch::ENDLESS_32_BIT;
    let (base, code_at) = (0x10_0000, 84);
    // `Elf32_Ehdr`, one `PT_LOAD` of the whole file, and the code. Fields of 16 bits go two to a word.
    let header =
        [0x464c_457f, 0x01_0101, 0, 0, machine << 16 | 2, 1, base + code_at, 52, 0, flags, 32 << 16 | 52, 1, 0];
    let segment = [1, 0, base, base, code_at + 4, code_at + 4, 5, 0x1_0000];
    let sandbox = Sandbox::new();
    sandbox.write(
        "old",
        [&header[..], &segment, &[code]].concat().into_iter().flat_map(u32::to_le_bytes).collect::<Vec<_>>(),
    );
    let stacks = sandbox.record(&[], &["sh", "-c", "chmod +x old; ulimit -t 1; ./old"]).stacks.of("old");
    stacks
        .assert_share(0.95, |stack| stack.frames[0] == "[truncated: 32-bit]" && stack.frames[1].starts_with("old+0x"));
}
