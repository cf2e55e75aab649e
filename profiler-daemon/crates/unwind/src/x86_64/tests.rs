//! Unwinding with no kernel: code and stacks are built here, byte by byte.

use profiler_common::flag;
use profiler_model::{Outcome, Sample, Truncation};
use proptest::prelude::*;

use super::{ARCH, abi};
use crate::hints::SnapshotHints;
use crate::rule;
use crate::synthetic::{CODE, FUNCTION, Program, STACK, addresses};
use crate::trace::Position;

/// `DW_CFA_undefined` of the return address.
const ROOT: &[u8] = &[0x07, 16];
/// A call of the next function, as a function's first instruction, and then a return.
const CALLS_NEXT: &[u8] = &[0xe8, FUNCTION as u8 - 5, 0, 0, 0, 0xc3];
/// `call *%rax; ret`.
const CALLS_POINTER: &[u8] = &[0xff, 0xd0, 0xc3];
/// The return address into a root that is [`CALLS_NEXT`].
const IN_ROOT: u64 = CODE + 5;
const LEAF: u64 = CODE + FUNCTION;

#[test]
fn an_expression_that_reads_memory_gives_the_frame() {
    // The CFA is the word at 8(%rsp).
    let mut program =
        Program::new(&ARCH, &[(CALLS_NEXT, Some(ROOT)), (&[0x0f, 0x0b], Some(&[0x0f, 3, 0x77, 8, 0x06]))]);
    let trace = program.unwind(LEAF, &[0, STACK + 32, 0, IN_ROOT], |_, _| {});
    assert_eq!((addresses(&trace), trace.outcome()), (vec![LEAF, IN_ROOT], Outcome::Complete));
}

#[test]
fn an_expression_that_never_ends_costs_only_its_stack() {
    let mut program =
        Program::new(&ARCH, &[(CALLS_NEXT, Some(ROOT)), (&[0x0f, 0x0b], Some(&[0x0f, 3, 0x2f, 0xfd, 0xff]))]);
    assert_eq!(program.unwind(LEAF, &[0, 0], |_, _| {}).truncation, Some(Truncation::NoUnwindInfo));
}

#[test]
fn a_word_that_was_not_copied_is_unknown_and_the_reason_is_given() {
    // The frame has 4,104 bytes.
    let mut program = Program::new(&ARCH, &[(CALLS_NEXT, Some(ROOT)), (&[0x0f, 0x0b], Some(&[0x0e, 0x88, 0x20]))]);
    for (flags, reason) in
        [(0, Truncation::AbsentPage), (flag::BUDGET, Truncation::Budget), (flag::OVERSIZE, Truncation::Snapshot)]
    {
        let trace = program.unwind(LEAF, &[IN_ROOT], |sample, _| {
            sample.head.flags |= flags;
            sample.head.stack_top += 8192;
        });
        assert_eq!((addresses(&trace), trace.truncation), (vec![LEAF], Some(reason)));
    }
}

#[test]
fn after_a_clone_the_new_thread_is_at_its_root_and_its_creator_has_a_caller() {
    // mov $435,%eax; syscall; ret
    let mut program =
        Program::new(&ARCH, &[(CALLS_NEXT, Some(ROOT)), (&[0xb8, 0xb3, 1, 0, 0, 0x0f, 0x05, 0xc3], None)]);
    for (result, frames) in [(0, &[LEAF + 7][..]), (1234, &[LEAF + 7, IN_ROOT])] {
        let trace =
            program.unwind(LEAF + 7, &[IN_ROOT], |_, registers| registers.set(gimli::X86_64::RAX, Some(result)));
        assert_eq!((&*addresses(&trace), trace.outcome()), (frames, Outcome::Complete));
    }
}

#[test]
fn every_instruction_of_a_function_without_a_table_finds_the_caller() {
    // push %rbp; mov %rsp,%rbp; and $-32,%rsp; sub $16,%rsp; leave; ret
    let code = [0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xe4, 0xe0, 0x48, 0x83, 0xec, 0x10, 0xc9, 0xc3];
    let mut program = Program::new(&ARCH, &[(CALLS_NEXT, Some(ROOT)), (&code, None)]);
    // A dead return address lies among the locals.
    let words = [0, 0, IN_ROOT, 0, 0, 0, 77, IN_ROOT];
    for (offset, sp, bp) in
        [(0, 56, 77), (1, 48, 77), (4, 48, STACK + 48), (8, 32, STACK + 48), (12, 16, STACK + 48), (13, 56, 77)]
    {
        let trace = program.unwind(LEAF + offset, &words, |_, registers| {
            registers.set_sp(STACK + sp);
            registers.set(abi::FP, Some(bp));
        });
        assert_eq!((trace.frames[1].sp, trace.outcome()), (STACK + 64, Outcome::Complete), "at {offset}");
    }
}

/// Where the first of the rules that a function's instructions give puts the frame's end: a register and an offset.
fn frame_end(code: &[u8], offset: u64, position: Position) -> (gimli::Register, i32) {
    let program = Program::new(&ARCH, &[(CALLS_NEXT, Some(ROOT)), (code, None)]);
    match ARCH.paths.exits_or_entries(&program, LEAF + offset, position)[0].1.cfa {
        rule::Value::Chain(crate::chain::Chain { base, loads: 0, offsets: [offset, ..] }) => (base, offset),
        ref other => panic!("{other:?}"),
    }
}

#[test]
fn a_loop_that_probes_a_frame_is_understood_at_its_branch() {
    // lea -0x2000(%rsp),%r11; 1: sub $0x1000,%rsp; cmp %r11,%rsp; jne 1b; add $0x2000,%rsp; ret
    let code = b"\x4c\x8d\x9c\x24\0\xe0\xff\xff\x48\x81\xec\0\x10\0\0\x4c\x39\xdc\x75\xf4\x48\x81\xc4\0\x20\0\0\xc3";
    assert_eq!(frame_end(code, 18, Position::Interrupted), (gimli::X86_64::R11, 0x2008));
}

#[test]
fn pushed_arguments_are_not_taken_for_a_prologue() {
    // sub $0x18,%rsp; 12 nops; push %rax; push %rax; call *%rax; add $0x28,%rsp; jmp *(,%rax,8)
    let code = [&b"\x48\x83\xec\x18"[..], &[0x90; 12], b"\x50\x50\xff\xd0\x48\x83\xc4\x28\xff\x24\xc5\0\0\0\0"];
    assert_eq!(frame_end(&code.concat(), 20, Position::Return), (abi::SP, 0x30));
}

#[test]
fn a_search_takes_only_a_caller_whose_call_provably_leads_there() {
    // push %rax; jmp .
    let endless: &[u8] = &[0x50, 0xeb, 0xfe];
    let proven = Program::new(&ARCH, &[(CALLS_NEXT, Some(ROOT)), (endless, None)]).unwind(
        LEAF + 1,
        &[IN_ROOT, IN_ROOT],
        |_, _| {},
    );
    assert_eq!((proven.frames.len(), proven.frames[1].sp, proven.outcome()), (2, STACK + 16, Outcome::Inferred));

    let unproven = Program::new(&ARCH, &[(CALLS_POINTER, Some(ROOT)), (endless, None)]).unwind(
        LEAF + 1,
        &[0, CODE + 2],
        |_, _| {},
    );
    assert_eq!((addresses(&unproven), unproven.truncation), (vec![LEAF + 1], Some(Truncation::NoUnwindInfo)));
}

#[test]
fn a_signal_frame_leads_to_the_interrupted_instruction() {
    let restorer = [0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05];
    let mut program = Program::new(&ARCH, &[(CALLS_NEXT, Some(ROOT)), (&[0xc3], Some(&[])), (&restorer, None)]);
    let mut words = [0; 32];
    (words[0], words[21], words[22], words[31]) = (CODE + 2 * FUNCTION, STACK + 8 * 31, LEAF, IN_ROOT);
    let trace = program.unwind(LEAF, &words, |_, _| {});
    assert_eq!(addresses(&trace), [LEAF, CODE + 2 * FUNCTION, LEAF, IN_ROOT]);
    assert_eq!(trace.frames[2].address(), LEAF);
}

#[test]
fn the_return_from_a_signal_is_known_by_its_bytes_even_under_a_table_that_says_otherwise() {
    // nop; mov $15,%eax; syscall
    let restorer = [0x90, 0xb8, 15, 0, 0, 0, 0x0f, 0x05];
    let mut program = Program::new(&ARCH, &[(CALLS_NEXT, Some(ROOT)), (&[0xc3], Some(&[])), (&restorer, Some(&[]))]);
    let mut words = [0; 32];
    (words[0], words[20], words[21], words[31]) = (IN_ROOT, STACK + 8 * 31, LEAF, IN_ROOT);
    let at_call = CODE + 2 * FUNCTION + 6;
    assert_eq!(addresses(&program.unwind(at_call, &words, |_, _| {})), [at_call, LEAF, IN_ROOT]);
}

#[test]
fn a_huge_frame_is_skipped_until_the_skip_cuts_a_stack() {
    // The frame has 32 KiB.
    let mut program =
        Program::new(&ARCH, &[(CALLS_NEXT, Some(ROOT)), (&[0x0f, 0x0b], Some(&[0x0e, 0x80, 0x80, 0x02]))]);
    let (mut words, mut hints, mut sample) = (vec![0; 4096], SnapshotHints::default(), Sample::default());
    words[4095] = IN_ROOT;
    let mut trace = program.unwind(LEAF, &words, |own, _| sample = own.clone());
    let skip = *hints.learn(&sample, &trace).unwrap().hint.unwrap().skips.iter().find(|skip| skip.end != 0).unwrap();
    assert_eq!((skip.end, skip.guard_address, skip.guard_value), (STACK + 32760, STACK + 32760, IN_ROOT));

    sample.head.flags |= flag::SKIPPED;
    assert!(hints.learn(&sample, &trace).is_none());
    trace.missing = Some(crate::trace::Missing { address: skip.start + 8, same_stack: true, switch: None });
    assert!(hints.learn(&sample, &trace).unwrap().hint.unwrap().skips.iter().all(|skip| skip.end == 0));
}

/// Words that are often addresses of code or of the stack, so that walks get somewhere.
fn word() -> impl Strategy<Value = u64> {
    prop_oneof![
        any::<u64>(),
        CODE..CODE + 4 * FUNCTION,
        (0..64u64).prop_map(|index| STACK + 8 * index),
        u64::MAX - 16..
    ]
}

/// Bytes that are often pushes, pops, calls, jumps and moves of the stack pointer, or sound DWARF.
fn bytes(common: &'static [u8]) -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(prop_oneof![1 => any::<u8>(), 3 => prop::sample::select(common)], 0..FUNCTION as usize)
}

proptest! {
    #![proptest_config(profiler_support::seeded(400))]
    #[test]
    fn compact_rules_find_the_frames_that_full_rules_do(
        frames in prop::collection::vec((0..3_usize, any::<bool>()), 1..20),
        damage in prop::option::of((any::<prop::sample::Index>(), word())),
    ) {
        // Frames of 32 bytes: by the stack pointer, the same with rbp saved, and by rbp.
        let tables: [&[u8]; 3] = [&[0x0e, 32], &[0x0e, 32, 0x86, 2], &[0x0c, 6, 16, 0x86, 2]];
        let mut functions = vec![(CALLS_POINTER, Some(ROOT))];
        functions.extend(tables.map(|table| (CALLS_POINTER, Some(table))));
        let into = |kind: usize| CODE + FUNCTION * (kind as u64 + 1) + 2;
        let frame_pointer = |from: usize| {
            let keeper = frames.iter().skip(from).position(|&(kind, _)| kind == 2);
            keeper.map_or(0, |above| STACK + 32 * (from + above) as u64 + 16)
        };
        let mut words = Vec::new();
        for (depth, &(_, has_dead_address)) in frames.iter().enumerate() {
            let caller = frames.get(depth + 1).map_or(CODE + 2, |&(kind, _)| into(kind));
            words.extend([0, if has_dead_address { into(0) } else { 0 }, frame_pointer(depth + 1), caller]);
        }
        damage.iter().for_each(|(at, word)| *at.get_mut(&mut words) = *word);
        let mut program = Program::new(&ARCH, &functions);
        let [quick, slow] = [true, false].map(|has_compact_rules| {
            program.has_compact_rules = has_compact_rules;
            program.unwind(into(frames[0].0), &words, |_, own| own.set(abi::FP, Some(frame_pointer(0))))
        });
        prop_assert_eq!((&quick.frames, quick.truncation), (&slow.frames, slow.truncation));
        prop_assert!(damage.is_some() || quick.frames.len() == frames.len() + 1);
    }

    #[test]
    fn the_walk_ends_on_any_bytes(
        functions in prop::collection::vec((
            bytes(&[0x55, 0x5d, 0xc3, 0xc9, 0xff, 0xd0, 0xe8, 0, 0x48, 0x89, 0xe5, 0x83, 0xec, 0x74, 0xeb, 0x90]),
            prop::option::of(bytes(&[0x0c, 0x0e, 0x0f, 0x10, 0x09, 0x41, 0x86, 0x77, 2, 6, 7, 8, 16, 0])),
        ), 4),
        words in prop::collection::vec(word(), 0..64),
        registers in [word(), word(), word()],
        flags: u8,
    ) {
        let functions: Vec<_> = functions.iter().map(|(code, table)| (&code[..], table.as_deref())).collect();
        let mut sample = Sample::default();
        let trace = Program::new(&ARCH, &functions).unwind(registers[0], &words, |own, first| {
            own.head.registers.sp = registers[1];
            first.set_sp(registers[1]);
            first.set(abi::FP, Some(registers[2]));
            own.head.flags |= u32::from(flags);
            sample = own.clone();
        });
        prop_assert_eq!(trace.frames[0].pc, registers[0]);
        prop_assert!(trace.frames.len() <= 2 * words.len() + 8192);
        SnapshotHints::default().learn(&sample, &trace);
    }
}
