//! Describes a fault's address without giving away the layout of the process, which its forked siblings share.

use std::ops::Range;

use profiler_common::Fault;
use profiler_common::arch::{PtRegs, RANDOMIZED, address_mask};
use profiler_model::ElfAddress;

use super::signal;
use crate::process::{AddressSpace, Content};

/// The usual `vm.mmap_min_addr`. A null pointer with an offset ends up below it.
const NULL_PAGES: u64 = 64 << 10;
/// Outside that range, randomized data lies above some code and within this distance, as the heap of a program at a
/// fixed address does.
const NEAR_CODE: u64 = 1 << 30;
/// An overflow faults within one frame of the stack pointer.
const NEAR_STACK: u64 = 1 << 20;

/// The fault's address, if it is proven to tell nothing: the kernel found no mapping there, and it is not where an
/// overrun or a dangling pointer would lead.
pub fn harmless(fault: &Fault, registers: &PtRegs, space: &AddressSpace) -> Option<u64> {
    let address = signal::address(fault)?;
    // A pointer with a tag, or with a wrong authentication code, tells as much as one without.
    let bare = address & address_mask(0);
    let is_near = |code: Range<u64>| (code.start..code.end.saturating_add(NEAR_CODE)).contains(&bare);
    let is_wild = signal::is_unmapped(fault)
        && !registers.is_32_bit()
        && !RANDOMIZED.contains(&bare)
        && space.iter().next().is_some()
        && !space.iter().any(|mapping| is_near(mapping.range()));
    (address < NULL_PAGES || is_wild).then_some(address)
}

/// The fault's address as a number if that is harmless, and otherwise as an offset or a kind of memory.
pub fn describe(fault: &Fault, registers: &PtRegs, space: &AddressSpace) -> Option<String> {
    let address = signal::address(fault)?;
    if let Some(address) = harmless(fault, registers, space) {
        return Some(format!("{address:#x}"));
    }
    let by_stack = || {
        let (sign, distance) = (if address < fault.sp { '-' } else { '+' }, address.abs_diff(fault.sp));
        (distance < NEAR_STACK).then(|| format!("sp{sign}{distance:#x}"))
    };
    let kind = if signal::is_unmapped(fault) { "[unmapped memory]" } else { "[mapped memory]" };
    Some(in_file(space, address).or_else(by_stack).unwrap_or_else(|| kind.to_owned()))
}

/// An address in a file's code or data, as an offset.
fn in_file(space: &AddressSpace, address: u64) -> Option<String> {
    space.iter().find_map(|mapping| {
        let Content::Elf(loaded, bias) = mapping.content() else { return None };
        let own = ElfAddress(address.wrapping_sub(bias));
        loaded.binary.headers.offset_of(own).map(|_| format!("{}+{:#x}", loaded.module.file_name(), own.0))
    })
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;

    const MAPERR: i32 = 1;
    const ACCERR: i32 = 2;
    const SP: u64 = 0x7ffc_0000_1000;

    fn text(space: &AddressSpace, code: i32, address: u64) -> String {
        let fault = Fault { signal: libc::SIGSEGV as u32, code, address, pc: 0, sp: SP, time: 0 };
        describe(&fault, &PtRegs::zeroed(), space).unwrap()
    }

    #[test]
    fn only_an_address_that_tells_nothing_is_a_number() {
        let space = AddressSpace::of_process(std::process::id());
        for (code, address, expected) in [
            (MAPERR, 0x18, "0x18"),
            (MAPERR, 0xdead_beef, "0xdeadbeef"),
            (ACCERR, 0xdead_beef, "[mapped memory]"),
            (MAPERR, 0x7f12_3456_7000, "[unmapped memory]"),
            (MAPERR, 0x5612_3456_7000, "[unmapped memory]"),
            (MAPERR, SP - 8, "sp-0x8"),
        ] {
            assert_eq!(text(&space, code, address), expected);
        }
    }

    #[test]
    fn without_the_mappings_nothing_is_proven() {
        assert_eq!(text(&AddressSpace::default(), MAPERR, 0xdead_beef), "[unmapped memory]");
    }
}
