//! The addresses that samples have met, each with its frame and its rule.

use std::sync::{Arc, LazyLock};

use profiler_model::{FrameKind, Location};
use profiler_support::cache::Cache;
use profiler_unwind::{Position, Thread};

use super::arch;
use super::frame::FrameRule;
use super::reader::{Code, Function, Reader};
use crate::jit::account::{AGE_NANOS, Charge};
use crate::jit::memory::Memory;

/// The account is the tighter bound.
const MAX_PCS: usize = 48 * 1024;
/// A few places in the runtime call managed code, and so do the libraries that are given callbacks.
const MAX_NATIVE_CALLS: usize = 256;
/// About what a `PcInfo` takes with its entry in the cache, and what a frame with a line of its own adds.
const PC_INFO_BYTES: usize = 160;
const LINE_BYTES: usize = 160;
/// With W^X, the runtime maps all the code that it writes from this memfd.
const DOUBLE_MAPPER: &[u8] = b"memfd:doublemapper";

static STUB: LazyLock<Arc<Location>> = LazyLock::new(|| Arc::new(Location::named(FrameKind::Jit, "CLR stub")));
static WRITE_BARRIER: LazyLock<Arc<Location>> =
    LazyLock::new(|| Arc::new(Location::named(FrameKind::Jit, "JIT_WriteBarrier")));

pub struct PcInfo {
    /// A stub has neither a function nor a rule.
    pub function: Option<(Arc<Function>, FrameRule)>,
    pub frame: Option<Arc<Location>>,
    _charge: Charge,
}

pub struct PcCache {
    pcs: Cache<(u64, Position), Arc<PcInfo>>,
    /// Addresses in native code that were seen to follow a call.
    native_calls: Cache<u64, ()>,
    aged_at: u64,
}

impl Default for PcCache {
    fn default() -> Self {
        let native_calls = Cache::new("dotnet-callers", MAX_NATIVE_CALLS);
        Self { pcs: Cache::new("dotnet-pcs", MAX_PCS), native_calls, aged_at: 0 }
    }
}

/// Whether `address` is in the runtime's code. Some of its stubs are in no section.
pub fn is_managed(reader: &mut Reader<'_>, address: u64) -> bool {
    reader.process.mapped_name(address).is_some_and(|name| name.starts_with(DOUBLE_MAPPER))
        || reader.area(address).is_some()
}

fn follows_call(reader: &Reader<'_>, thread: &Thread<'_>, pc: u64) -> bool {
    thread.arch.may_follow_call(&Memory::of(reader.process), pc)
}

impl PcCache {
    /// Whether a call from native code ends at `pc`.
    pub fn is_native_call(&mut self, reader: &mut Reader<'_>, thread: &Thread<'_>, pc: u64) -> bool {
        let is_call =
            self.native_calls.get(&pc).is_some() || !is_managed(reader, pc) && follows_call(reader, thread, pc);
        if is_call {
            self.native_calls.insert(pc, ());
        }
        is_call && reader.process.is_code(pc)
    }

    /// What is at `pc` if it has been met, and its code is still there.
    pub fn known(&mut self, reader: &mut Reader<'_>, pc: u64, position: Position) -> Option<Arc<PcInfo>> {
        let info = self.pcs.get(&(pc, position))?;
        info.function.as_ref().is_none_or(|(function, _)| reader.is_current(function)).then_some(info)
    }

    /// Reads what is at `pc`. A return address must follow a call in a method, since stubs make none.
    pub fn read(
        &mut self,
        reader: &mut Reader<'_>,
        thread: &Thread<'_>,
        pc: u64,
        position: Position,
    ) -> Option<Arc<PcInfo>> {
        if reader.known.account.is_overdrawn() || reader.now.saturating_sub(self.aged_at) > AGE_NANOS {
            self.pcs.age();
            reader.known.age();
            self.aged_at = reader.now;
        }
        let is_return = position != Position::Interrupted;
        let inside = pc.checked_sub(is_return.into())?;
        let (function, frame, is_kept) = match reader.code(inside) {
            Some(Code::Function(function)) => {
                let rule = rule(reader, thread, &function, pc, is_return)?;
                let frame = function.frames.as_ref().map(|frames| frames.at(inside.wrapping_sub(function.body.start)));
                // The table of precompiled methods may have been growing.
                let is_final = function.body.method.is_some();
                (Some((function, rule)), frame, is_final)
            }
            _ if is_return => return None,
            Some(Code::Stub { lasts }) => (None, Some(STUB.clone()), lasts),
            None if reader.area(pc).is_some() => return None,
            None if arch::is_in_write_barrier(reader.memory()?, pc) => (None, Some(WRITE_BARRIER.clone()), true),
            // Otherwise it was a method in a section that has been unloaded since.
            None if has_sampled_code(reader, thread, pc) => (None, Some(STUB.clone()), false),
            None => return None,
        };
        let has_line = frame.as_ref().is_some_and(|frame| frame.lines[0].line != 0);
        let _charge = reader.known.account.charge(PC_INFO_BYTES + usize::from(has_line) * LINE_BYTES);
        let info = Arc::new(PcInfo { function, frame, _charge });
        if is_kept {
            self.pcs.insert((pc, position), info.clone());
        }
        Some(info)
    }
}

/// Whether the thread was sampled at `pc`, in the code that is there now.
pub fn has_sampled_code(reader: &Reader<'_>, thread: &Thread<'_>, pc: u64) -> bool {
    // Stubs lie close together, and one may have been added since.
    let sampled = thread.sample.code();
    let sampled = &sampled[..sampled.len().min(8)];
    pc == thread.registers.pc()
        && reader.memory().and_then(|it| it.vec(pc, sampled.len() as u64)).as_deref() == Some(sampled)
}

fn rule(reader: &Reader<'_>, thread: &Thread<'_>, function: &Function, pc: u64, is_return: bool) -> Option<FrameRule> {
    let (addresses, info) = (&function.body.function.addresses, &function.unwind_info);
    if is_return {
        return info.rule(pc - addresses.start).filter(|_| follows_call(reader, thread, pc));
    }
    let sampled = || Some(thread.sample.code().to_vec()).filter(|code| pc == thread.registers.pc() && !code.is_empty());
    info.interrupted_rule(addresses, pc, |length| reader.memory().and_then(|it| it.vec(pc, length)).or_else(sampled))
}
