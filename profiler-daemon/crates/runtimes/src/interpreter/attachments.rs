//! Tells the eBPF walkers where each process's interpreter is.

use std::ops::Range;

use object::elf;
use profiler_common::interpreter::{Attachment, Library, Scope};
use profiler_support::cache::Cache;

use crate::mappings::{MappedBinary, Mappings};

pub struct Attachments {
    /// Entries for the kernel's map.
    pub unsent: Vec<(Scope, Attachment)>,
    sent: Cache<Scope, Attachment>,
}

impl Default for Attachments {
    fn default() -> Self {
        Self { unsent: Vec::new(), sent: Cache::new("interpreters", 1024) }
    }
}

impl Attachments {
    /// Queues the attachment of a process's interpreter, unless it has been sent. It also serves the process's forks, and
    /// other runs of the executable. An interpreter in the executable overrides one in a library.
    pub fn update(&mut self, pid: u32, start_stack: u64, mappings: &impl Mappings) {
        let found = mappings.binaries().find_map(|mapped| Some((mapped.runtimes.interpreter()?.attachment?, mapped)));
        let Some((in_file, mapped)) = found.filter(|_| start_stack != 0) else { return };
        let in_process = Attachment { address: in_file.address.wrapping_add(mapped.bias), ..in_file };
        let own = Scope::process(pid, start_stack);
        if self.sent.get(&own) != Some(in_process) {
            self.sent.insert(own, in_process);
            self.unsent.extend([(own, in_process), (Scope::family(start_stack), in_process)]);
            self.unsent.extend(for_later_runs(in_file, mapped, mappings));
        }
    }

    /// Queues it even if it has been sent.
    pub fn resend(&mut self, pid: u32, start_stack: u64, mappings: &impl Mappings) {
        self.sent.remove(&Scope::process(pid, start_stack));
        self.update(pid, start_stack, mappings);
    }
}

/// The entry for every run of the process's executable, of which `mapped` is the interpreter or a library.
fn for_later_runs(
    in_file: Attachment,
    mapped: MappedBinary<'_>,
    mappings: &impl Mappings,
) -> Option<(Scope, Attachment)> {
    let scope = |code: Range<u64>| Scope::executable(code.end.wrapping_sub(code.start));
    let executable = mappings.binaries().find_map(|it| Some((it.binary, it.runtimes.debug_entry?)));
    match executable.filter(|_| mapped.runtimes.debug_entry.is_none()) {
        Some((executable, entry)) => {
            let dynamic = mapped.binary.headers.segment(elf::PT_DYNAMIC)?.address.0;
            let library = Library { debug_entry: entry.0.wrapping_sub(executable.code().start), dynamic };
            Some((scope(executable.code()), Attachment { library, ..in_file }))
        }
        None => {
            let address = in_file.address.wrapping_sub(mapped.binary.code().start);
            Some((scope(mapped.binary.code()), Attachment { address, ..in_file }))
        }
    }
}
