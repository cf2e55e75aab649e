//! What generated programs don't have: code and stacks are built here, word by word.

use profiler_common::aarch64::signal_frame;
use profiler_common::{flag, switch_base};
use profiler_model::{Outcome, Truncation};
use proptest::prelude::*;

use super::ARCH;
use super::abi::{FP, LR, SP};
use crate::synthetic::{CODE, FUNCTION, Program, STACK, addresses};

const RET: u32 = 0xd65f_03c0;
/// `blr x1`.
const CALL: u32 = 0xd63f_0020;
/// `b .`.
const SPIN: u32 = 0x1400_0000;
/// `stp x29, x30, [sp, #-48]!` and `mov x29, sp`.
const PROLOGUE: [u32; 2] = [0xa9bd_7bfd, 0x9100_03fd];
/// The table of that: the CFA is 48 above the stack pointer, and the frame record is at the stack pointer.
const RECORD_AT_BOTTOM: &[u8] = &[0x0e, 48, 0x9d, 6, 0x9e, 5];
/// The return address into the root, which calls through a pointer.
const IN_ROOT: u64 = CODE + 4;
const FIRST: u64 = CODE + FUNCTION;
const SECOND: u64 = CODE + 2 * FUNCTION;
/// A pointer authentication code, and a tag.
const SIGNATURE: u64 = 0x005a << 48;
const TAG: u64 = 0xb4 << 56;

/// A root, and then these functions.
fn program(functions: &[(&[u32], Option<&[u8]>)]) -> Program {
    let root: (&[u32], _) = (&[CALL, RET], Some(&[0x07, 30][..]));
    let as_bytes = [&root].into_iter().chain(functions).map(|&(code, table)| (bytemuck::cast_slice(code), table));
    Program::new(&ARCH, &as_bytes.collect::<Vec<_>>())
}

#[test]
fn a_pointer_is_followed_without_its_signature_and_its_tag() {
    // The return address is signed, and the CFA is 16 above x29.
    let mut program = program(&[(&[CALL, SPIN], Some(&[0x2d, 0x0c, 29, 16, 0x9d, 2, 0x9e, 1])), (&[RET], Some(&[]))]);
    for has_compact_rules in [true, false] {
        program.has_compact_rules = has_compact_rules;
        let trace = program.unwind(SECOND, &[0, 0, 0, IN_ROOT | SIGNATURE], |_, registers| {
            registers.set(LR, Some((FIRST + 4) | SIGNATURE));
            registers.set(FP, Some((STACK + 16) | TAG));
        });
        assert_eq!((addresses(&trace), trace.frames[2].sp), (vec![SECOND, FIRST + 4, IN_ROOT], STACK + 32));
    }
}

#[test]
fn the_link_register_is_no_return_address_to_a_frame_that_has_called() {
    let mut program = program(&[(&[CALL, SPIN], Some(&[])), (&[RET], Some(&[]))]);
    let trace = program.unwind(SECOND, &[0, 0], |_, registers| registers.set(LR, Some(FIRST + 4)));
    assert_eq!((addresses(&trace), trace.truncation), (vec![SECOND, FIRST + 4], Some(Truncation::NoUnwindInfo)));
}

#[test]
fn every_instruction_of_a_plt_stub_finds_the_caller() {
    // bti c; stp x16, x30, [sp, #-16]!; adrp x16, .; ldr x17, [x16, #8]; add x16, x16, #8; autia1716; br x17
    let binder = [0xd503_245f, 0xa9bf_7bf0, 0x9000_0010, 0xf940_0611, 0x9100_2210, 0xd503_219f, 0xd61f_0220];
    let mut program = program(&[(&binder, None), (&binder[2..], None)]);
    let in_binder = (0..7).map(|index| (FIRST + 4 * index, if index < 2 { 16 } else { 0 }));
    for (pc, sp) in in_binder.chain((0..5).map(|index| (SECOND + 4 * index, 16))) {
        let trace = program.unwind(pc, &[0, IN_ROOT, 0, 0], |_, registers| {
            registers.set(LR, Some(IN_ROOT));
            registers.set(SP, Some(STACK + sp));
        });
        assert_eq!((trace.frames[1].sp, trace.outcome()), (STACK + 16, Outcome::Complete), "at {pc:x}");
    }
}

#[test]
fn the_instructions_overrule_a_table_that_is_wrong_between_calls() {
    const EPILOGUE: u32 = 0xa8c3_7bfd;
    // cbz x0, .+12; and b .-12
    let (branch, jump_back) = (0xb400_0060, 0x17ff_fffd);
    let (opens, closes) = ([&[0x44], RECORD_AT_BOTTOM].concat(), [0x0e, 0, 0xdd, 0xde]);
    let cases = [
        ("no epilogue", vec![PROLOGUE[0], EPILOGUE, RET], opens.clone(), 2, 48),
        (
            "early",
            vec![branch, 0x9100_0400, PROLOGUE[0], EPILOGUE, RET],
            [&opens[..], &[0x4c], &closes].concat(),
            1,
            48,
        ),
        (
            "not brought back",
            vec![PROLOGUE[0], branch, EPILOGUE, RET, 0x9100_0400, jump_back],
            [&opens[..], &[0x48], &closes, &[0x4c, 0x0e, 48]].concat(),
            4,
            0,
        ),
    ];
    for (name, code, table, index, sp) in cases {
        let trace = program(&[(&code, Some(&table))]).unwind(FIRST + 4 * index, &[0, IN_ROOT, 0, 0, 0, 0], |_, own| {
            own.set(LR, Some(IN_ROOT));
            own.set(SP, Some(STACK + sp));
        });
        assert_eq!((trace.frames[1].sp, trace.outcome()), (STACK + 48, Outcome::Complete), "{name}");
    }
}

#[test]
fn a_frame_record_leads_on_wherever_it_lies_in_its_frame() {
    let (caller, endless) = ([PROLOGUE[0], PROLOGUE[1], CALL, SPIN], [SPIN]);
    let mut program = program(&[(&caller, Some(RECORD_AT_BOTTOM)), (&endless, None)]);
    // The callee's locals lie above its record, and hold a dead return address where the caller's would be.
    let words = [STACK + 32, FIRST + 12, 0, FIRST + 12, 0, IN_ROOT, 0, 0, 0, 0];
    let trace = program.unwind(SECOND, &words, |_, registers| registers.set(FP, Some(STACK)));
    assert_eq!((addresses(&trace), trace.frames[1].sp), (vec![SECOND, FIRST + 12, IN_ROOT], STACK + 32));
}

#[test]
fn the_return_from_a_signal_needs_no_table_and_gives_back_the_link_register() {
    // mov x8, #139; svc #0
    let mut program = program(&[(&[RET], Some(&[])), (&[0xd280_1168, 0xd400_0001], None)]);
    let (mut words, first) = ([0; 80], signal_frame::REGISTERS as usize / 8);
    words[first + 30..first + 33].copy_from_slice(&[IN_ROOT, STACK + 8 * 80, FIRST]);
    let trace = program.unwind(FIRST, &words, |_, registers| registers.set(LR, Some(SECOND)));
    assert_eq!((addresses(&trace), trace.outcome()), (vec![FIRST, SECOND, FIRST, IN_ROOT], Outcome::Complete));
    assert_eq!(addresses(&program.unwind(SECOND + 4, &words, |_, _| {})), [SECOND + 4, FIRST, IN_ROOT]);
}

#[test]
fn threads_and_contexts_have_roots_without_tables() {
    // musl's clone: blr x1; mov x8, #93; svc #0. glibc's __startcontext: nop; mov x0, x19; cbnz x0, .+8
    let (clone, context) = ([CALL, 0xd280_0ba8, 0xd400_0001], [0xd503_201f, 0xaa13_03e0, 0xb500_0040]);
    for root in [&clone, &context] {
        let mut program = program(&[(root, None), (&[RET], None)]);
        let trace = program.unwind(SECOND, &[0, 0], |_, registers| registers.set(LR, Some(FIRST + 4)));
        assert_eq!((addresses(&trace), trace.outcome()), (vec![SECOND, FIRST + 4], Outcome::Complete));
    }
}

#[test]
fn a_return_address_of_zero_is_a_root_only_at_the_start_of_the_main_stack() {
    let mut program = program(&[(&[PROLOGUE[0], PROLOGUE[1], SPIN], Some(RECORD_AT_BOTTOM))]);
    for (size, outcome) in [(48, Outcome::Complete), (64, Outcome::Truncated)] {
        let trace = program.unwind(FIRST + 8, &vec![0; size / 8], |sample, _| {
            sample.head.task.start_stack = STACK + size as u64;
        });
        assert_eq!((trace.frames.len(), trace.outcome()), (1, outcome));
    }
}

#[test]
fn the_locals_above_a_frame_record_are_skipped_under_its_signed_return_address() {
    // The frame has 32 KiB.
    let table = [0x0e, 0x80, 0x80, 0x02, 0x9d, 0x80, 0x20, 0x9e, 0xff, 0x1f];
    let mut words = vec![0; 4096];
    words[1] = IN_ROOT | SIGNATURE;
    let mut program = program(&[(&[CALL, SPIN], Some(&table)), (&[RET], Some(&[]))]);
    let skips = program.unwind(SECOND, &words, |_, registers| registers.set(LR, Some(FIRST + 4))).skips;
    assert_eq!((skips[0].guard_address, skips[0].guard_value), (STACK + 8, words[1]));
    assert!((STACK + 16..STACK + 128).contains(&skips[0].start) && skips[0].end.abs_diff(STACK + 32_700) < 68);
}

#[test]
fn the_frames_below_an_outer_function_s_frame_record_are_not_skipped() {
    // The page with the caller's frame is absent, and the frame pointer is still that of a function 32 KiB further up.
    let mut program = program(&[(&[CALL, SPIN], Some(&[0x0e, 48, 0x9e, 6])), (&[RET], Some(&[]))]);
    let trace = program.unwind(SECOND, &[], |sample, registers| {
        sample.stack.push(STACK + 0x8000, bytemuck::cast_slice(&[0, IN_ROOT]));
        sample.head.stack_top = STACK + 0x8010;
        registers.set(LR, Some(FIRST + 4));
        registers.set(FP, Some(STACK + 0x8000));
    });
    assert_eq!((addresses(&trace), trace.truncation), (vec![SECOND, FIRST + 4], Some(Truncation::AbsentPage)));
    assert!(trace.skips.is_empty());
}

#[test]
fn a_stack_switch_is_told_to_the_kernel_from_return_address_to_return_address() {
    // The switch's CFA is 32 above the word at its stack pointer, and its return address is 24 below that.
    let switch = [0x0f, 5, 0x8f, 0, 0x06, 0x23, 32, 0x9e, 3];
    let mut program = program(&[(&[CALL, SPIN], Some(&switch)), (&[PROLOGUE[0], SPIN], Some(RECORD_AT_BOTTOM))]);
    let words = [0, (FIRST + 4) | SIGNATURE, 0, 0, 0, 0, 2 * STACK];
    let trace = program.unwind(SECOND + 4, &words, |sample, _| sample.head.flags |= flag::GUESSED_TOP);
    let switch = trace.missing.unwrap().switch.unwrap();
    assert_eq!((switch.pc, switch.base, switch.offsets), (FIRST + 4, switch_base::STACK_POINTER, [32, 16, 0]));
}

#[test]
fn a_frame_of_scalable_vectors_has_the_size_that_their_length_gives_it() {
    // addvl sp, sp, #-1; nop; addvl sp, sp, #1; ret. In between, the CFA is sp + 8 * VG.
    let code = [0x043f_57ff, 0xd503_201f, 0x043f_503f, RET];
    let table = [0x44, 0x0f, 8, 0x8f, 0, 0x92, 46, 0, 0x38, 0x1e, 0x22, 0x48, 0x0c, 31, 0];
    for table in [Some(&table[..]), None] {
        let trace = program(&[(&code, table)]).unwind(FIRST + 4, &[0; 8], |_, registers| {
            registers.set(LR, Some(IN_ROOT));
            registers.set_vector_granules(4);
        });
        assert_eq!((addresses(&trace), trace.frames[1].sp), (vec![FIRST + 4, IN_ROOT], STACK + 32));
    }
}

/// Prologues, epilogues, calls and jumps, with a bit of an operand changed at times.
fn instruction() -> impl Strategy<Value = u32> {
    let common = [PROLOGUE[0], PROLOGUE[1], 0xa8c3_7bfd, 0xd100_43ff, 0x9100_03bf, 0x5400_0041, 0x9400_0010, CALL, RET];
    let varied = (prop::sample::select(common.to_vec()), 0..64).prop_map(|(bits, at)| bits ^ (1_u64 << at) as u32);
    prop_oneof![1 => any::<u32>(), 4 => varied]
}

proptest! {
    #![proptest_config(profiler_support::seeded(400))]
    #[test]
    fn the_walk_ends_on_any_words_and_compact_rules_do_not_change_it(
        functions in prop::collection::vec((
            prop::collection::vec(instruction(), 0..16),
            prop::sample::select(vec![&[][..], &[0], RECORD_AT_BOTTOM, &[0x0c, 29, 16, 0x9d, 2, 0x9e, 1], &[0x07, 30]]),
        ), 4),
        rest in prop::collection::vec(any::<u8>().prop_map(|byte| byte & 0x3d), 0..200),
    ) {
        let piece = |bytes: &[u8]| [&[bytes.len() as u8], bytes].concat();
        let functions = functions.iter().flat_map(|(code, table)| [piece(bytemuck::cast_slice(code)), piece(table)]);
        crate::fuzz::unwind_any(&ARCH, &functions.flatten().chain(rest).collect::<Vec<_>>());
    }
}
