//! Works out what there is to know of an address, from a file or from a process's memory. This is the slow part.

use std::sync::OnceLock;

use profiler_binary::{Fde, FrameTable};
use profiler_model::ElfAddress;

use crate::arch::Arch;
use crate::dwarf::{self, Row};
use crate::instructions::{Call, Role, Text};
use crate::pc_info::{Origin, PcInfo};
use crate::rule::{Rule, Value};
use crate::target::CodeFile;
use crate::trace::Position;
use crate::unwind_cache::UnwindCache;

/// The code at an entry point makes its last call within this many bytes.
const ENTRY_CODE: u64 = 128;

/// What the bytes alone say of `pc`.
pub fn from_bytes(
    arch: &Arch,
    cache: &UnwindCache,
    text: &dyn Text,
    pc: u64,
    position: Position,
    origin: Origin,
) -> PcInfo {
    let role = arch.instructions.role(text, pc, position);
    let call = if position == Position::Interrupted { Call::None } else { arch.instructions.call_before(text, pc) };
    let rule = (role == Role::SignalReturn).then(|| cache.share(arch.signal_frame_rule.clone()));
    PcInfo { origin, call, role, rule, ..PcInfo::default() }
}

/// What a file says of its address `pc`.
pub fn from_file(arch: &Arch, cache: &UnwindCache, file: &CodeFile<'_>, pc: u64, position: Position) -> PcInfo {
    let mut info = from_bytes(arch, cache, file, pc, position, Origin::File);
    if matches!(info.role, Role::SignalReturn | Role::FiberRoot) {
        return info;
    }
    let address = ElfAddress(pc.wrapping_sub((position != Position::Interrupted).into()));
    info.jit_entry = file.runtime.jit_entry(address).filter(|_| info.call == Call::Indirect);
    let (function, role, rule) = if let Some(frame) = file.runtime.frame(arch, file.bytes, address, position) {
        let is_left_to_instructions = frame.role == Role::Ordinary && frame.rule.is_none();
        info.origin = if is_left_to_instructions { Origin::File } else { Origin::Runtime };
        (frame.function.0, frame.role, frame.rule)
    } else if let Some((fde, row)) = table_row(arch, file, address) {
        let is_root = file.runtime.is_root(ElfAddress(row.function));
        let role = if is_root { Role::Root } else { role_in_table(arch, &row) };
        if position == Position::Interrupted && !is_root {
            cache.leaf_rules.learn(arch, file.binary.id, file, &fde, pc);
        }
        let repair = |rule: Rule| {
            if role == Role::Ordinary {
                arch.instructions.repair_table_rule(file, &fde, pc, position, rule)
            } else {
                rule
            }
        };
        (row.function, role, row.rule.map(repair))
    } else {
        if address.0.wrapping_sub(file.binary.entry.0) < ENTRY_CODE {
            info.role = Role::NearEntry;
        }
        info.is_managed = info.role != Role::NearEntry && file.runtime.unwinds_code_without_table();
        return info;
    };
    let function_offset = pc.wrapping_sub(function).try_into().ok();
    PcInfo { role, rule: rule.map(|rule| cache.share(rule)), function_offset, ..info }
}

fn role_in_table(arch: &Arch, row: &Row) -> Role {
    match &row.rule {
        None => Role::Root,
        Some(_) if !row.is_signal_frame => Role::Ordinary,
        Some(rule) if has_plain_return_address(arch, rule) => Role::MayInterrupt,
        Some(_) => Role::SignalReturn,
    }
}

/// Whether the return address is where a call puts it, or where a prologue saves the link register.
fn has_plain_return_address(arch: &Arch, rule: &Rule) -> bool {
    match (rule.value_of(arch.pc), arch.link) {
        (Some(Value::AtCfa(offset)), None) => *offset == -8,
        (Some(Value::AtCfa(..0) | Value::Chain(_)), Some(_)) => true,
        _ => false,
    }
}

/// The FDE that covers `address`, in `.eh_frame` or else in `.debug_frame`, and its row there.
fn table_row(arch: &Arch, file: &CodeFile<'_>, address: ElfAddress) -> Option<(Fde, Row)> {
    let CodeFile { binary, bytes, .. } = *file;
    let row = |table: &Option<FrameTable>| {
        let fde = table.as_ref()?.entry(&binary.headers, bytes, address)?;
        dwarf::row(arch, &fde, address.0).map(|row| (fde, row))
    };
    // A table is made outside its cell, so that a read that hangs holds up no other thread.
    let table = |cell: &OnceLock<Option<FrameTable>>, make: &dyn Fn() -> Option<FrameTable>| {
        if cell.get().is_none()
            && let Some(table) = binary.unless_failed(make)
        {
            let _ = cell.set(table);
        }
        cell.get().and_then(row)
    };
    let debug_frame = || FrameTable::debug_frame(&binary.headers, bytes).or_else(file.separate_debug_frame);
    table(&binary.eh_frame, &|| FrameTable::eh_frame(&binary.headers, bytes))
        .or_else(|| table(&binary.debug_frame, &debug_frame))
}
