//! Samples, results and the lives of processes, in each order.

use super::Event::*;
use super::*;
use crate::pipeline::scheduler::dispatch::MAX_SCAN_JOBS;
use crate::pipeline::scheduler::slots::{MAX_BYTES_PER_PROCESS, TIMEOUT_TICKS};

#[test]
fn a_process_has_one_job_at_a_time_and_its_mappings_come_first() {
    let mut host = Host::after(&[Sampled(A), Sampled(A)]);
    assert_eq!(host.jobs(), [(Some(Scope::CgroupsAndMappings), 0)]);
    host.play(&[Finishes(A), Sampled(A)]);
    assert_eq!(host.jobs(), [(None, 2)]);
    assert!(host.jobs[0].samples.iter().all(|(_, space)| space.find(CODE).is_some()));
    host.play(&[Finishes(A)]);
    assert_eq!((host.tally(), host.jobs()), ((2, 0, 1), vec![(None, 1)]));
    host.play(&[Finishes(A)]);
    assert!(host.tally() == (3, 0, 0) && host.is_idle());
}

#[test]
fn unknown_code_gets_one_more_look_at_proc_and_none_within_a_second_of_the_last() {
    let mut host = Host::after(&[Execs(A), Sampled(A), FindsUnknownCode(A)]);
    assert_eq!(host.jobs(), [(Some(Scope::CgroupsAndMappings), 0)]);
    host.play(&[Finishes(A), FindsUnknownCode(A), Sampled(A), FindsUnknownCode(A)]);
    assert!(host.tally() == (2, 0, 0) && host.is_idle());
    host.play(&[Seconds(2), Sampled(A), FindsUnknownCode(A)]);
    assert_eq!(host.jobs(), [(Some(Scope::CgroupsAndMappings), 0)]);
}

#[test]
fn a_result_after_an_exec_serves_the_old_programs_samples_and_not_the_new_ones() {
    let mut host = Host::after(&[Execs(A), Sampled(A), Execs(A), Sampled(A), Sampled(A), Seconds(1), Finishes(A)]);
    assert_eq!(host.tally(), (1, 0, 2));
    assert_eq!(host.jobs(), [(Some(Scope::Cgroups), 1)]);
    host.play(&[Finishes(A)]);
    assert_eq!(host.scheduler.stacks.output.batch().processes.len(), 2);
}

#[test]
fn samples_from_the_middle_of_an_exec_rename_neither_program() {
    let mut host = Host::after(&[Execs(A)]);
    let sample = |host: &mut Host, name: u8| {
        let mut sample = Sample::default();
        (sample.head.task, sample.head.process_name[0]) = (host.task(A), name);
        host.scheduler.sample(&mut sample, UserFrames::default());
    };
    sample(&mut host, b'a');
    sample(&mut host, b'b');
    host.scheduler.change(0, A, Change::Executed);
    sample(&mut host, b'b');
    host.exec_ids.insert(A, 2);
    sample(&mut host, b'b');
    let batch = host.scheduler.stacks.output.batch();
    let mut names: Vec<_> = batch.processes.values().map(|process| process.comm.as_str()).collect();
    names.sort_unstable();
    assert_eq!(names, ["a", "b"]);
}

#[test]
fn the_old_programs_registers_are_not_unwound_at_the_end_of_an_exec() {
    for (has_ended, tally) in [(false, (1, 0, 0)), (true, (0, 0, 1))] {
        let (mut host, mut sample) = (Host::after(&[Execs(A)]), Sample::default());
        if !has_ended {
            host.scheduler.change(2, A, Change::Executed);
        }
        (sample.head.task, sample.head.flags) = (host.task(A), flag::USER);
        (sample.head.registers.pc, sample.head.kernel_pc) = (CODE, u64::MAX);
        host.scheduler.sample(&mut sample, UserFrames::default());
        assert_eq!(host.tally(), tally);
    }
}

#[test]
fn mappings_that_arrive_after_an_exec_are_given_to_neither_program() {
    let mut host = Host::after(&[Sampled(A), Execs(A), Finishes(A)]);
    assert_eq!(host.has_code(A), Some(false));
    assert!(host.jobs[0].samples[0].1.find(CODE).is_none());
}

#[test]
fn a_result_after_an_exit_is_counted_and_then_the_process_is_forgotten() {
    let mut host = Host::after(&[Execs(A), Sampled(A), Exits(A), Seconds(3), Finishes(A)]);
    assert_eq!(host.tally(), (1, 0, 0));
    host.play(&[Seconds(1)]);
    assert!(host.has_code(A).is_none() && host.is_idle());
}

#[test]
fn a_result_after_a_timeout_counts_no_sample_twice_and_lets_the_process_go_on() {
    let mut host = Host::after(&[Execs(A), Sampled(A), Sampled(A), Seconds(TIMEOUT_TICKS - 1)]);
    assert_eq!(host.tally(), (0, 0, 2));
    host.play(&[Seconds(1), Sampled(A)]);
    assert_eq!((host.tally(), host.jobs.len()), ((0, 3, 0), 1));
    host.play(&[Finishes(A)]);
    assert!(host.tally() == (0, 3, 0) && host.is_idle());
    host.play(&[Sampled(A), Finishes(A), Finishes(A)]);
    assert_eq!(host.tally(), (1, 3, 0));
}

#[test]
fn a_job_that_hangs_does_not_keep_its_dead_process_and_its_result_is_stale() {
    let mut host = Host::after(&[Execs(A), Sampled(A), Exits(A), Seconds(TIMEOUT_TICKS)]);
    assert_eq!((host.has_code(A), host.tally()), (None, (0, 1, 0)));
    host.play(&[Execs(A), Sampled(A), Finishes(A)]);
    assert_eq!(host.tally(), (0, 1, 1));
}

#[test]
fn the_result_of_an_earlier_job_is_not_taken_for_that_of_the_running_one() {
    let mut host = Host::after(&[Execs(A), Sampled(A), Sampled(A)]);
    let earlier = host.jobs[0].id;
    host.play(&[Finishes(A)]);
    host.finish(A, |job| JobResult { id: earlier, ..result(job, 0, Trace::default()) });
    assert_eq!(host.tally(), (1, 0, 1));
}

#[test]
fn a_job_that_hangs_holds_up_no_other_process() {
    let host = Host::after(&[Execs(A), Execs(B), Sampled(A), Sampled(B), Finishes(B)]);
    assert_eq!(host.tally(), (1, 0, 1));
}

#[test]
fn a_job_that_panics_gives_up_its_own_samples_and_no_later_ones() {
    let mut host = Host::after(&[Sampled(A), Finishes(A), Sampled(A), Panics(A)]);
    assert_eq!(host.tally(), (0, 1, 1));
    host.play(&[Finishes(A)]);
    assert!(host.tally() == (1, 1, 0) && host.is_idle());
}

#[test]
fn a_read_of_proc_that_panics_is_not_repeated_at_once() {
    assert_eq!(Host::after(&[Sampled(A), Panics(A)]).jobs(), [(None, 1)]);
}

#[test]
fn the_scan_has_its_own_share_of_jobs_and_goes_on_past_those_that_hang() {
    let mut host = Host::new(B..B + 100);
    (A - 10..A).for_each(|pid| host.apply(Sampled(pid)));
    let scanned = |host: &Host| host.jobs.iter().filter(|job| job.locator.pid >= B).count();
    host.play(&[Seconds(1)]);
    assert_eq!(scanned(&host), MAX_SCAN_JOBS);
    host.play(&[Seconds(TIMEOUT_TICKS)]);
    assert_eq!(scanned(&host), 2 * MAX_SCAN_JOBS);
}

#[test]
fn under_memory_pressure_no_sample_waits() {
    let mut host = Host::new([]);
    host.scheduler.is_shedding = true;
    host.play(&[Sampled(A)]);
    assert_eq!(host.tally(), (0, 0, 0));
}

#[test]
fn a_process_that_moves_while_its_cgroups_are_read_has_them_read_again() {
    let host = Host::after(&[Execs(A), Sampled(A), Moves(A), Sampled(A), Finishes(A)]);
    assert_eq!(host.jobs(), [(Some(Scope::Cgroups), 1)]);
}

#[test]
fn a_result_after_an_exit_is_not_given_to_the_next_process_with_that_pid() {
    let mut host = Host::after(&[Sampled(A), Exits(A), Forks(A), Finishes(A)]);
    assert_eq!(host.has_code(A), Some(false));
    host.play(&[Finishes(A)]);
    assert!(host.tally() == (1, 0, 0) && host.is_idle());
}

#[test]
fn a_sample_that_times_out_waiting_for_jit_names_keeps_its_stack() {
    let mut host = Host::after(&[Execs(A), Sampled(A), Finishes(A), SampledInJit(A)]);
    assert!(host.jobs() == [(None, 0)] && host.jobs[0].runtime_load.as_ref().unwrap().waiting.len() == 1);
    host.play(&[Seconds(TIMEOUT_TICKS)]);
    assert_eq!(host.tally(), (2, 0, 0));
}

#[test]
fn a_process_that_has_used_up_its_share_of_memory_leaves_room_for_others() {
    let mut host = Host::after(&[Execs(A), Execs(B)]);
    host.stack_bytes = MAX_BYTES_PER_PROCESS * 2 / 5;
    host.play(&[Sampled(A), Sampled(A), Sampled(A), Sampled(B)]);
    assert_eq!(host.tally(), (0, 1, 3));
}

#[test]
fn a_crash_waits_though_its_process_has_used_up_its_share_of_memory() {
    let mut host = Host::after(&[Execs(A)]);
    host.stack_bytes = MAX_BYTES_PER_PROCESS * 2 / 5;
    host.play(&[Sampled(A), Sampled(A), Sampled(A), Crashes(A)]);
    assert_eq!(host.tally(), (0, 1, 3));
}
