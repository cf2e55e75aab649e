//! A thread dump for a terminal.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use foldhash::HashMap;
use profiler_model::{DumpedThread, ThreadDump};

use super::crash::write_location;
use super::text::printable;

/// A group lists so many of its threads, and counts the rest. The JSON has them all.
const LISTED_THREADS: usize = 20;

/// Writes the process, then each distinct stack under the threads that have it. The rarest come first, since an idle
/// pool is seldom what is looked for.
pub fn threads_text(dump: &ThreadDump, out: &mut dyn Write) -> io::Result<()> {
    let mut groups = HashMap::<_, Vec<&DumpedThread>>::default();
    dump.threads.iter().for_each(|thread| groups.entry((thread.state, &thread.stack)).or_default().push(thread));
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by_key(|group| (group.len(), group[0].state, group[0].tid));

    let mut states = BTreeMap::<_, usize>::new();
    dump.threads.iter().for_each(|thread| *states.entry(thread.state).or_default() += 1);
    let mut states = Vec::from_iter(states);
    states.sort_by_key(|&(_, count)| Reverse(count));
    let states: Vec<_> = states.iter().map(|(state, count)| format!("{count} {}", state.as_str())).collect();
    let (process, mut out) = (&dump.process, io::BufWriter::new(out));
    let (comm, all) = (printable(&process.comm), threads(dump.threads.len()));
    writeln!(out, "{comm} (pid {}) at {:.3}: {all}, {}", process.pid, dump.time, states.join(", "))?;

    for group in groups {
        let listed =
            group.iter().take(LISTED_THREADS).map(|thread| format!("{} ({})", thread.tid, printable(&thread.name)));
        let more = (group.len() > LISTED_THREADS).then(|| format!("and {} more", group.len() - LISTED_THREADS));
        let listed: Vec<_> = listed.chain(more).collect();
        writeln!(out, "\n{} {}: {}", threads(group.len()), group[0].state.as_str(), listed.join(", "))?;
        let mut number = 0;
        for location in group[0].stack.iter().rev() {
            write_location(location, number, false, &mut out)?;
            number += location.lines.len() as u64;
        }
    }
    out.flush()
}

fn threads(count: usize) -> String {
    format!("{count} thread{}", if count == 1 { "" } else { "s" })
}
