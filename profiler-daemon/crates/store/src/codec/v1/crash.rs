//! A crash report and its profile, as blobs that need no segment.

use profiler_model::{Allocation, CrashFrame, CrashReport, MemoryLimit, OomKill, Profile, ProfileType};

use super::counts::add_window;
use super::dictionary::{Frames, Owners};
use super::segment::Segment;
use super::{pack, proto, unpack};
use crate::codec::DANGLING;
use crate::codec::class::{decode_process, encode_process};
use crate::error::Result;
use crate::time::{nanos, timestamp};

/// Encodes a report with `frames` in place of its own.
pub fn encode_report(report: &CrashReport, frames: &[CrashFrame]) -> Vec<u8> {
    let mut segment = Segment::default();
    let message = proto::Report {
        time_nanos: nanos(report.time),
        signal: report.signal.clone(),
        code: report.code.clone(),
        fault_address: report.fault_address.clone(),
        process: Some(encode_process(0, &report.process)),
        tid: report.tid,
        thread: report.thread.clone(),
        outcome: proto::code(&proto::OUTCOMES, report.outcome),
        steps: encode_steps(frames, &mut segment),
        oom: report.oom.as_ref().map(|kill| encode_kill(kill, &mut segment)),
        frames: segment.frames(),
    };
    pack(&message)
}

fn encode_steps(frames: &[CrashFrame], segment: &mut Segment) -> Vec<u32> {
    let steps = frames.iter().flat_map(|frame| match *frame {
        CrashFrame::At(ref location) => [0, segment.stacks.location(location)],
        CrashFrame::Repeat { cycle, times } => [cycle.max(1), times],
    });
    steps.collect()
}

fn encode_kill(kill: &OomKill, segment: &mut Segment) -> proto::OomKill {
    let OomKill { anonymous_bytes, file_bytes, shared_bytes, cgroup, limit, allocation } = kill.clone();
    let (limit_cgroup, limit_bytes) = limit.map_or((None, 0), |limit| (Some(limit.cgroup), limit.bytes));
    let allocation = allocation.map(|Allocation { pid, comm, tid, thread, frames }| proto::Allocation {
        pid,
        comm,
        tid,
        thread,
        steps: encode_steps(&frames, segment),
    });
    proto::OomKill { anonymous_bytes, file_bytes, shared_bytes, cgroup, limit_cgroup, limit_bytes, allocation }
}

fn decode_steps(steps: &[u32], dictionary: &Frames) -> Result<Vec<CrashFrame>> {
    let frames = steps.as_chunks().0.iter().map(|&step| match step {
        [0, location] => dictionary.location(location as usize).map(CrashFrame::At).ok_or(DANGLING),
        [cycle, times] => Ok(CrashFrame::Repeat { cycle, times }),
    });
    frames.collect()
}

fn decode_kill(kill: proto::OomKill, dictionary: &Frames) -> Result<Box<OomKill>> {
    let proto::OomKill { anonymous_bytes, file_bytes, shared_bytes, cgroup, limit_bytes: bytes, .. } = kill;
    let allocation = kill.allocation.map(|proto::Allocation { pid, comm, tid, thread, steps }| {
        decode_steps(&steps, dictionary).map(|frames| Allocation { pid, comm, tid, thread, frames })
    });
    let (limit, allocation) = (kill.limit_cgroup.map(|cgroup| MemoryLimit { cgroup, bytes }), allocation.transpose()?);
    Ok(Box::new(OomKill { anonymous_bytes, file_bytes, shared_bytes, cgroup, limit, allocation }))
}

pub fn decode_report(blob: &[u8]) -> Result<CrashReport> {
    let report: proto::Report = unpack(blob)?;
    let dictionary = frames(&report.frames)?;
    Ok(CrashReport {
        time: timestamp(report.time_nanos),
        frames: decode_steps(&report.steps, &dictionary)?,
        oom: report.oom.map(|kill| decode_kill(kill, &dictionary)).transpose()?,
        signal: report.signal,
        code: report.code,
        fault_address: report.fault_address,
        process: decode_process(report.process.ok_or(DANGLING)?).into(),
        tid: report.tid,
        thread: report.thread,
        outcome: *proto::OUTCOMES.get(report.outcome as usize).ok_or(DANGLING)?,
    })
}

pub fn encode_profile(profile: &Profile) -> Vec<u8> {
    let mut segment = Segment::default();
    let message = proto::WholeProfile {
        start_nanos: nanos(profile.start),
        end_nanos: nanos(profile.end),
        stacks: segment.add(profile),
        owners: segment.owners(),
        frames: segment.frames(),
    };
    pack(&message)
}

pub fn decode_profile(blob: &[u8], profile_type: ProfileType) -> Result<Profile> {
    let whole: proto::WholeProfile = unpack(blob)?;
    let (mut owners, frames) = (Owners::default(), frames(&whole.frames)?);
    if !whole.owners.is_empty() {
        owners.append(&whole.owners)?;
    }
    let mut profile = Profile::new(profile_type, 0);
    (profile.start, profile.end) = (timestamp(whole.start_nanos), timestamp(whole.end_nanos));
    add_window(&mut profile, &whole.stacks, &owners, &frames)?;
    Ok(profile)
}

fn frames(blob: &[u8]) -> Result<Frames> {
    let mut frames = Frames::default();
    if !blob.is_empty() {
        frames.append(blob)?;
    }
    Ok(frames)
}
