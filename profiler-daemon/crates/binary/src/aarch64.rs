//! What reading an ELF file takes to know of arm64: a relocation, and the instructions that hold addresses.

/// The type of the relocation that adds the load bias to a pointer.
pub const RELATIVE_RELOCATION: u32 = object::elf::R_AARCH64_RELATIVE;

/// An address that an instruction uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// That of `bl`.
    Call(u64),
    /// That of `b`.
    Jump(u64),
    /// That of a conditional branch.
    Branch(u64),
    /// One that it puts into a register, from which others may start.
    Base(u64),
    /// One that it loads from or stores to.
    Memory(u64),
}

/// The instructions in `code`, which lies at `start`, with their addresses.
pub fn instructions(code: &[u8], start: u64) -> impl Iterator<Item = (u64, u32)> {
    let words = code.as_chunks().0.iter().zip(0..);
    words.map(move |(word, index)| (start.wrapping_add(4 * index), u32::from_le_bytes(*word)))
}

/// Whether an instruction is `adrp`, which gives the 4 KiB page of an address.
pub fn is_adrp(instruction: u32) -> bool {
    instruction & 0x9f00_0000 == 0x9000_0000
}

/// The addresses that `code` uses, each with that of its instruction.
///
/// The address of data takes `adrp` and a later instruction. The two are paired by their register, with no regard to
/// branches or to most other writes of it. So the caller must check what it finds there.
pub fn operands(code: &[u8], start: u64) -> impl Iterator<Item = (u64, Operand)> {
    let mut known = [None::<u64>; 32];
    instructions(code, start).filter_map(move |(pc, word)| {
        let bits = |low: u32, count: u32| word >> low & ((1 << count) - 1);
        let signed = |value: u32, count: u32| i64::from(value) << (64 - count) >> (64 - count);
        let relative = |low, count| pc.wrapping_add_signed(4 * signed(bits(low, count), count));
        let (target, base) = (bits(0, 5) as usize, known[bits(5, 5) as usize]);
        let plus = |offset: u32| base.map(|base| base.wrapping_add(offset.into()));
        let operand = match word >> 24 {
            0x94..=0x97 => Operand::Call(relative(0, 26)),
            0x14..=0x17 => Operand::Jump(relative(0, 26)),
            // b.cond, cbz and cbnz
            0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => Operand::Branch(relative(5, 19)),
            // tbz and tbnz
            0x36 | 0x37 | 0xb6 | 0xb7 => Operand::Branch(relative(5, 14)),
            // adr and adrp
            opcode if opcode & 0x1f == 0x10 => {
                let offset = signed(bits(5, 19) << 2 | bits(29, 2), 21);
                let (from, offset) = if is_adrp(word) { (pc & !0xfff, offset << 12) } else { (pc, offset) };
                known[target] = Some(from.wrapping_add_signed(offset));
                Operand::Base(known[target].filter(|_| !is_adrp(word))?)
            }
            // add with an immediate
            0x91 => {
                known[target] = plus(bits(10, 12) << (12 * bits(22, 1)));
                Operand::Base(known[target]?)
            }
            // ldr and str with an unsigned offset
            opcode if opcode & 0x3f == 0x39 => {
                known[target] = known[target].filter(|_| bits(22, 2) == 0);
                Operand::Memory(plus(bits(10, 12) << bits(30, 2))?)
            }
            _ => return None,
        };
        Some((pc, operand))
    })
}

#[cfg(test)]
mod tests {
    use super::Operand::*;
    use super::*;

    fn decoded(code: &[u32]) -> Vec<Operand> {
        let bytes: Vec<_> = code.iter().flat_map(|word| word.to_le_bytes()).collect();
        operands(&bytes, 0x1_0ff8).map(|(_, operand)| operand).collect()
    }

    #[test]
    fn branches_go_both_ways() {
        // bl .+8; b .-4; b.ne .-8; cbz x0, .+16; tbnz w1, #3, .-4; ret
        let code = [0x9400_0002, 0x17ff_ffff, 0x54ff_ffc1, 0xb400_0080, 0x371f_ffe1, 0xd65f_03c0];
        assert_eq!(
            decoded(&code),
            [Call(0x1_1000), Jump(0x1_0ff8), Branch(0x1_0ff8), Branch(0x1_1014), Branch(0x1_1004)]
        );
    }

    #[test]
    fn an_address_is_made_of_a_page_and_offsets_until_its_register_is_loaded() {
        // adrp x1, .+0x2000; add x1, x1, #0x10; str w2, [x1, #4]; ldr x1, [x1, #8]; ldr x3, [x1]; adr x4, .-1
        let code = [0xd000_0001, 0x9100_4021, 0xb900_0422, 0xf940_0421, 0xf940_0023, 0x70ff_ffe4];
        assert_eq!(decoded(&code), [Base(0x1_2010), Memory(0x1_2014), Memory(0x1_2018), Base(0x1_100b)]);
    }
}
