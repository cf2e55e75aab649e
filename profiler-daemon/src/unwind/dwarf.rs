//! Turns a row of a DWARF unwind table into a [`Rule`].

use gimli::{
    BaseAddresses, CfaRule, DebugFrame, EhFrame, EndianSlice, LittleEndian, RegisterRule, UnwindContext,
    UnwindExpression, UnwindSection,
};

use super::rule::{Chain, Rule, Value};
use super::x86_64::PC;
use crate::binary::{FrameEntry, TableKind};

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
pub fn row(entry: &FrameEntry, address: u64) -> Option<Row> {
    let bases = BaseAddresses::default().set_eh_frame(entry.address);
    match entry.kind {
        TableKind::Eh => row_in(&EhFrame::new(&entry.bytes, LittleEndian), &bases, entry.offset, address),
        TableKind::Debug => row_in(&DebugFrame::new(&entry.bytes, LittleEndian), &bases, entry.offset, address),
    }
}

fn row_in<'a, S: UnwindSection<EndianSlice<'a, LittleEndian>>>(
    section: &S,
    bases: &BaseAddresses,
    offset: usize,
    address: u64,
) -> Option<Row> {
    let entry = section
        .fde_from_offset(bases, offset.into(), S::cie_from_offset)
        .ok()
        .filter(|entry| entry.contains(address))?;
    let mut context = UnwindContext::new();
    let row = entry.unwind_info_for_address(section, bases, &mut context, address).ok()?;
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
    for (register, rule) in row.registers().filter(|(register, _)| *register < PC || *register == return_address) {
        let value = match rule {
            RegisterRule::SameValue => continue,
            RegisterRule::Offset(offset) => Value::AtCfa((*offset).try_into().ok()?),
            RegisterRule::ValOffset(offset) => Value::CfaPlus((*offset).try_into().ok()?),
            RegisterRule::Register(other) => Value::Chain(Chain::of(*other)),
            RegisterRule::Expression(expression) => Value::AtExpression(bytes(expression)?),
            RegisterRule::ValExpression(expression) => Value::Expression(bytes(expression)?),
            _ => Value::Undefined,
        };
        registers.push((if *register == return_address { PC } else { *register }, value));
    }
    if !registers.iter().any(|(register, _)| *register == PC) {
        // A column without a rule keeps its value, which makes sense only if it is a real register.
        registers.push((PC, Value::Chain(Chain::of(Some(return_address).filter(|column| *column != PC)?))));
    }
    Some(Row { function, is_signal_frame, rule: Some(Rule { cfa, registers: registers.into() }) })
}
