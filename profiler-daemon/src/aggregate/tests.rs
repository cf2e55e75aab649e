//! Traces resolved into frames, and stacks counted.

use std::sync::Arc;

use profiler_model::examples::{frame, process};
use profiler_model::{Outcome, ProcessId, ProcessInfo, Sample, Truncation};
use profiler_unwind::{Frame, Position, Trace};

use super::*;
use crate::process::{AddressSpace, Content, Files, ProcessLocator};

fn trace(innermost_first: &[(u64, Position)]) -> Trace {
    let frames = innermost_first.iter().map(|&(pc, position)| Frame::new(pc, 0, position));
    Trace { frames: frames.collect(), ..Trace::default() }
}

/// The stack from its root. An address in a file is written `@address`, and one in the kernel `k:address`.
fn resolve(files: Arc<Files>, space: &AddressSpace, trace: &Trace, kernel_frames: &[u64]) -> Vec<String> {
    let (mut sample, mut batch) =
        (Sample { kernel_frames: kernel_frames.into(), ..Sample::default() }, Batch::default());
    // As the timer gives it. The stack of a wait has none, and begins with a return address.
    sample.head.kernel_pc = kernel_frames.first().copied().unwrap_or(0);
    let interpreted = &Default::default();
    let unwound = Unwound { sample: &sample, frames: &trace.frames, trace, space, runtimes: None, interpreted };
    let stack = Resolver::new(files).resolve(&mut batch, unwound).to_vec();
    let text = |id: FrameId| match &batch.frames[id as usize] {
        RawFrame::File(_, address) => format!("@{:#x}", address.0),
        RawFrame::Kernel(address) => format!("k:{address:#x}"),
        RawFrame::Named(location) => location.lines[0].function.to_string(),
        RawFrame::Generated(..) => unreachable!("there are no names to wait for"),
    };
    stack.into_iter().map(text).collect()
}

/// A file of inode 7 from 0x1000, and generated code from 0x3000.
fn space() -> AddressSpace {
    AddressSpace::example([(0x1000..0x2000, 7), (0x3000..0x4000, 0)])
}

#[test]
fn a_stack_runs_from_the_root_into_the_kernel_and_a_return_address_stands_for_its_call() {
    // The outermost call is the last instruction of its mapping.
    let trace = trace(&[(0x1010, Position::Interrupted), (0x3020, Position::Return), (0x2000, Position::Return)]);
    let stack = resolve(Arc::default(), &space(), &trace, &[0xf100, 0xf200]);
    assert_eq!(stack, ["7+0xfff", "[jit]", "7+0x10", "k:0xf1ff", "k:0xf100"]);
}

#[test]
fn what_is_missing_from_a_stack_is_marked_and_no_runtime_address_is_shown() {
    let cut = trace(&[(0x5000, Position::Interrupted), (0, Position::Gap), (0x1011, Position::Return)]);
    let cut = Trace { truncation: Some(Truncation::Timeout), ..cut };
    assert_eq!(resolve(Arc::default(), &space(), &cut, &[]), ["[truncated: timeout]", "7+0x10", "[gap]", "[unknown]"]);
    assert_eq!(resolve(Arc::default(), &space(), &Trace::default(), &[]), ["[unknown]"]);
}

#[test]
fn an_address_in_an_opened_file_loses_its_load_bias() {
    let (files, own, pc) = (Arc::<Files>::default(), std::process::id(), space as *const () as u64);
    let space = AddressSpace::of_process(own);
    let mapping = space.find(pc).unwrap();
    files.open(mapping, &ProcessLocator::of_pid(own)).unwrap();
    let Content::Elf(loaded, bias) = mapping.content() else { panic!("the test's own code is in no ELF file") };
    assert!(bias != 0 && loaded.binary.code().contains(&(pc - bias)));
    assert_eq!(resolve(files, &space, &trace(&[(pc, Position::Interrupted)]), &[]), [format!("@{:#x}", pc - bias)]);
}

#[test]
fn a_frame_is_stored_once() {
    let (mut batch, [main, work]) = (Batch::default(), ["main", "work"].map(frame));
    let mut ids = || [batch.named_frame(&main), batch.kernel_frame(1), batch.named_frame(&work), batch.kernel_frame(2)];
    assert_eq!([ids(), ids()], [[0, 1, 2, 3]; 2]);
}

#[test]
fn samples_are_summed_only_if_process_thread_name_outcome_and_stack_agree() {
    let (mut batch, app, other) = (Batch::default(), process(1, "app"), process(2, "app"));
    for nanos in [10, 30] {
        batch.add(&app, [0; 16], Outcome::Complete, &[0, 1], nanos);
        batch.add(&other, [0; 16], Outcome::Complete, &[0, 1], nanos);
        batch.add(&app, [1; 16], Outcome::Complete, &[0, 1], nanos);
        batch.add(&app, [0; 16], Outcome::Inferred, &[0, 1], nanos);
        batch.add(&app, [0; 16], Outcome::Complete, &[0], nanos);
    }
    let counts: Vec<_> = batch.counts().map(|(count, stack)| (count.samples, count.nanos, stack.len())).collect();
    assert_eq!(counts, [(2, 40, 2), (2, 40, 2), (2, 40, 2), (2, 40, 2), (2, 40, 1)]);
}

#[test]
fn the_newest_description_of_a_sampled_process_holds_and_no_other_is_kept() {
    let (mut batch, app) = (Batch::default(), process(1, "app"));
    batch.add(&app, [0; 16], Outcome::Complete, &[0], 1);
    batch.update_process(&Arc::new(ProcessInfo { comm: "renamed".into(), ..(*app).clone() }));
    batch.update_process(&process(2, "idle"));
    let described: Vec<_> = batch.processes.iter().map(|(id, process)| (*id, process.comm.as_str())).collect();
    assert_eq!(described, [(ProcessId(1), "renamed")]);
}
