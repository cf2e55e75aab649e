//! Go 1.12 and later.
//!
//! Its frames are native, and its own table of functions, `.gopclntab`, gives each frame's size. The symbolizer takes
//! names from the same table. The few functions that change stacks are known by name, as they are to Go's runtime.

use profiler_binary::{ReadAt, gopclntab};
use profiler_model::ElfAddress;
use profiler_unwind::{Arch, Position, Role, Rule, RuntimeFrame};

use crate::plugin::{BinaryState, ElfFile, Runtime};

/// Assembly that does not keep its link register at the stack pointer, where the table implies it.
const SAVE_LINK_ELSEWHERE: [&str; 8] = [
    "_rt0_arm64_lib",
    "_rt0_arm64_linux_lib",
    "crosscall2",
    "gogo",
    "runtime.callCgoMmap",
    "runtime.callCgoMunmap",
    "runtime.callCgoSigaction",
    "runtime.sigprofNonGoWrapper",
];

pub struct Go;

impl Runtime for Go {
    fn detect(&self, file: &ElfFile<'_>) -> Option<Box<dyn BinaryState>> {
        Some(Box::new(GoBinary(gopclntab::Table::find(file.content, file.headers)?)))
    }
}

struct GoBinary(gopclntab::Table);

impl BinaryState for GoBinary {
    fn frame(&self, arch: &Arch, file: &dyn ReadAt, address: ElfAddress, position: Position) -> Option<RuntimeFrame> {
        let frame = self.0.frame(file, address)?;
        let (role, rule) = role_and_rule(arch, &frame, position);
        Some(RuntimeFrame { function: frame.entry, role, rule })
    }
}

fn role_and_rule(arch: &Arch, frame: &gopclntab::Frame, position: Position) -> (Role, Option<Rule>) {
    let by_size = arch.fixed_frame_rule(frame.sp_delta);
    let has_called = position != Position::Interrupted;
    let is_frameless = frame.sp_delta == 0;
    match frame.name.strip_prefix("runtime.").unwrap_or_default() {
        "asyncPreempt" | "sigpanic" | "sigpanic0" => (Role::Interrupts, arch.injected_frame_rule(frame.sp_delta)),
        // Go stops at a signal handler, but the kernel's frame leads on.
        "sigtramp" => (Role::Ordinary, by_size),
        "morestack" if has_called => (Role::ResumesParked, None),
        "morestack" | "morestack_noctxt" if is_frameless => (Role::Ordinary, arch.morestack_rule()),
        // The scheduler runs for no goroutine, and a new thread calls its first function from `clone`.
        "mcall" | "clone" if has_called => (Role::Root, None),
        _ if frame.top_frame => (Role::Root, None),
        _ if arch.has_link_register() && SAVE_LINK_ELSEWHERE.contains(&&*frame.name) => (Role::Ordinary, None),
        _ if frame.writes_sp && !is_frameless && arch.has_link_register() => (Role::SwitchesStack, by_size),
        _ if frame.writes_sp && !is_frameless => (Role::Ordinary, Some(arch.frame_pointer_rule())),
        "systemstack" | "asmcgocall" if is_frameless && !arch.has_link_register() => (Role::SwitchesStack, by_size),
        _ => (Role::Ordinary, by_size),
    }
}
