//! Turns a row of a DWARF unwind table into a [`Rule`].

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, DebugFrame, EhFrame, EndianSlice, FrameDescriptionEntry, LittleEndian, RegisterRule,
    UnwindContext, UnwindExpression, UnwindSection, UnwindTableRow,
};
use profiler_binary::{Fde, TableKind};

use crate::arch::Arch;
use crate::chain::Chain;
use crate::rule::{Rule, Value};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// What a table says of an address.
#[derive(Debug, PartialEq, Eq)]
pub struct Row {
    /// Where the function starts.
    pub function: u64,
    /// Whether the caller was interrupted by a signal.
    pub is_signal_frame: bool,
    /// `None` where the table says that there is no caller.
    pub rule: Option<Rule>,
}

/// The row for `address`, unless the entry does not cover it or cannot be understood.
pub fn row(arch: &Arch, entry: &Fde, address: u64) -> Option<Row> {
    let mut found = None;
    rows(arch, entry, address..address.saturating_add(1), |_, row| found = Some(row));
    found
}

/// Visits the rows for `addresses` that can be understood, each with those of the addresses that it is for.
pub fn rows(arch: &Arch, entry: &Fde, addresses: Range<u64>, visit: impl FnMut(Range<u64>, Row)) {
    let _ = match entry.kind {
        TableKind::Eh => {
            let mut section = EhFrame::new(&entry.bytes, LittleEndian);
            section.set_vendor(arch.dwarf_vendor);
            rows_in(arch, &section, entry, addresses, visit)
        }
        TableKind::Debug => {
            let mut section = DebugFrame::new(&entry.bytes, LittleEndian);
            section.set_vendor(arch.dwarf_vendor);
            rows_in(arch, &section, entry, addresses, visit)
        }
    };
}

fn rows_in<'a, S: UnwindSection<Bytes<'a>>>(
    arch: &Arch,
    section: &S,
    entry: &Fde,
    mut addresses: Range<u64>,
    mut visit: impl FnMut(Range<u64>, Row),
) -> gimli::Result<()> {
    let (bases, mut context) = (BaseAddresses::default().set_eh_frame(entry.address), UnwindContext::new());
    let entry = section.fde_from_offset(&bases, entry.offset.into(), S::cie_from_offset)?;
    addresses = addresses.start.max(entry.initial_address())..addresses.end.min(entry.end_address());
    let mut table = entry.rows(section, &bases, &mut context)?;
    while !addresses.is_empty()
        && let Some(row) = table.next_row()?
    {
        let own = row.start_address().max(addresses.start)..row.end_address().min(addresses.end);
        if !own.is_empty() {
            addresses.start = own.end;
            translate(arch, section, &entry, row).into_iter().for_each(|row| visit(own.clone(), row));
        }
    }
    Ok(())
}

fn translate<'a>(
    arch: &Arch,
    section: &impl UnwindSection<Bytes<'a>>,
    entry: &FrameDescriptionEntry<Bytes<'a>>,
    row: &UnwindTableRow<usize>,
) -> Option<Row> {
    let (function, is_signal_frame) = (entry.initial_address(), entry.is_signal_trampoline());
    let return_address = entry.cie().return_address_register();
    if row.register(return_address) == Some(RegisterRule::Undefined) {
        return Some(Row { function, is_signal_frame, rule: None });
    }

    let bytes = |expression: &UnwindExpression<usize>| Some(expression.get(section).ok()?.0.slice().into());
    let cfa = match row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => Value::Chain(Chain::of(*register).plus(*offset)?),
        CfaRule::Expression(expression) => Value::Expression(bytes(expression)?),
    };
    let mut registers = Vec::new();
    for (register, rule) in row.registers().filter(|(register, _)| *register < arch.pc || *register == return_address) {
        let value = match rule {
            RegisterRule::SameValue => continue,
            RegisterRule::Offset(offset) => Value::AtCfa((*offset).try_into().ok()?),
            RegisterRule::ValOffset(offset) => Value::CfaPlus((*offset).try_into().ok()?),
            RegisterRule::Register(other) => Value::Chain(Chain::of(*other)),
            RegisterRule::Expression(expression) => Value::AtExpression(bytes(expression)?),
            RegisterRule::ValExpression(expression) => Value::Expression(bytes(expression)?),
            _ => Value::Undefined,
        };
        registers.push((if *register == return_address { arch.pc } else { *register }, value));
    }
    if !registers.iter().any(|(register, _)| *register == arch.pc) {
        // A column without a rule keeps its value, which makes sense only if it is a real register.
        registers.push((arch.pc, Value::Chain(Chain::of(Some(return_address).filter(|column| *column != arch.pc)?))));
    }
    Some(Row { function, is_signal_frame, rule: Some(Rule { cfa, registers: registers.into() }) })
}
