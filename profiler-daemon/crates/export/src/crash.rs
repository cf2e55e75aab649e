//! A crash report for a terminal.

use std::io::{self, Write};

use profiler_model::{CrashFrame, CrashReport, Location, OomKill, Outcome};

use super::text::printable;

/// Writes the signal and the process, then a `#N name ...` line for each function, innermost first.
pub fn crash_text(report: &CrashReport, out: &mut dyn Write) -> io::Result<()> {
    let process = &report.process;
    let (comm, signal, code) = (printable(&process.comm), printable(&report.signal), printable(&report.code));
    let end =
        if report.oom.is_some() { format!("was OOM-killed ({signal})") } else { format!("died of {signal} ({code})") };
    write!(out, "{comm} (pid {}) {end}", process.pid)?;
    if let Some(address) = &report.fault_address {
        write!(out, " at {}", printable(address))?;
    }
    writeln!(out, " in thread {} (tid {}), {:.3}", printable(&report.thread), report.tid, report.time)?;
    let labels = process.labels.iter().map(|(key, value)| format!(" {key}={}", printable(value)));
    writeln!(out, "exe={}{}", printable(&process.exe), labels.collect::<String>())?;
    report.oom.iter().try_for_each(|kill| write_memory(kill, out))?;
    write_frames(&report.frames, out)?;
    if report.outcome == Outcome::Inferred {
        writeln!(out, "Some callers were found by a search of the stack.")?;
    }
    match report.oom.as_ref().map(|kill| &kill.allocation) {
        Some(Some(it)) => {
            let (comm, thread) = (printable(&it.comm), printable(&it.thread));
            writeln!(
                out,
                "\nThe allocation that set it off, in {comm} (pid {}), thread {thread} (tid {}):",
                it.pid, it.tid
            )?;
            write_frames(&it.frames, out)
        }
        Some(None) => writeln!(out, "\nThe allocation that set it off was in a process that is not profiled."),
        None => Ok(()),
    }
}

fn write_memory(kill: &OomKill, out: &mut dyn Write) -> io::Result<()> {
    let mib = |bytes: u64| format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20));
    let [anonymous, file, shared] = [kill.anonymous_bytes, kill.file_bytes, kill.shared_bytes].map(mib);
    let cgroup = printable(&kill.cgroup);
    writeln!(
        out,
        "It held {anonymous} of anonymous memory, {file} of files and {shared} shared, in the cgroup {cgroup}."
    )?;
    match &kill.limit {
        Some(limit) => {
            writeln!(out, "The cgroup {} was at its limit of {}.", printable(&limit.cgroup), mib(limit.bytes))
        }
        None => writeln!(out, "No cgroup was at its limit, so the host or a NUMA node was out of memory."),
    }
}

fn write_frames(frames: &[CrashFrame], out: &mut dyn Write) -> io::Result<()> {
    let mut number = 0_u64;
    let mut lines_per_step = Vec::new();
    for frame in frames {
        match frame {
            CrashFrame::At(location) => {
                write_location(location, number, true, out)?;
                number = number.saturating_add(location.lines.len() as u64);
                lines_per_step.push(location.lines.len() as u64);
            }
            &CrashFrame::Repeat { cycle, times } => {
                let lines: u64 = lines_per_step.iter().rev().take(cycle as usize).sum();
                let subject =
                    if lines == 1 { "frame above repeats".into() } else { format!("{lines} frames above repeat") };
                writeln!(out, "    ... the {subject} {times} more times")?;
                number = number.saturating_add(lines.saturating_mul(times.into()));
            }
        }
    }
    Ok(())
}

/// Writes a `#N name ...` line for each of its functions.
pub(crate) fn write_location(
    location: &Location,
    first_number: u64,
    with_build_id: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    for (step, (position, line)) in location.lines.iter().enumerate().rev().enumerate() {
        write!(out, "#{} {}", first_number.saturating_add(step as u64), printable(&line.function))?;
        match (&line.file, line.line) {
            (Some(file), 0) => write!(out, " at {}", printable(file))?,
            (Some(file), number) => write!(out, " at {}:{number}", printable(file))?,
            (None, _) => {}
        }
        if position > 0 {
            write!(out, " (inlined)")?;
        } else if let Some(module) = &location.module {
            write!(out, " ({}+{:#x}", printable(module.file_name()), location.offset)?;
            if with_build_id && !module.build_id.is_empty() {
                write!(out, ", build ID {}", printable(&module.build_id))?;
            }
            write!(out, ")")?;
        }
        writeln!(out)?;
    }
    Ok(())
}
