//! A program whose code and tables are given byte by byte, for tests and the fuzzer to unwind.

use std::sync::Arc;

use profiler_binary::{Fde, TableKind};
use profiler_common::flag;
use profiler_model::Sample;

use crate::arch::Arch;
use crate::code::{Breaks, Code};
use crate::compact::CompactRule;
use crate::instructions::{Reach, Role, Text};
use crate::pc_info::{Exit, Origin, PcInfo};
use crate::registers::Registers;
use crate::target::Obstacle;
use crate::thread::{Mode, Thread};
use crate::trace::{Position, Trace};
use crate::unwind_cache::UnwindCache;
use crate::walk::walk;
use crate::{dwarf, learn};

pub const CODE: u64 = 0x10_0000;
pub const STACK: u64 = 0x7000_0000;
/// Each function of a [`Program`] starts at a multiple of this.
pub const FUNCTION: u64 = 0x40;

/// Functions, each with the instructions of its DWARF entry if it has one.
pub struct Program {
    arch: &'static Arch,
    bytes: Vec<u8>,
    tables: Vec<Option<Vec<u8>>>,
    cache: UnwindCache,
    /// Without them, every frame takes the long way.
    pub has_compact_rules: bool,
}

impl Program {
    pub fn new(arch: &'static Arch, functions: &[(&[u8], Option<&[u8]>)]) -> Self {
        // `udf` and `int3`.
        let trap = if arch.link.is_some() { 0 } else { 0xcc };
        let padded = |code: &[u8]| [code, &[trap; FUNCTION as usize]].concat()[..FUNCTION as usize].to_vec();
        Self {
            arch,
            bytes: functions.iter().flat_map(|(code, _)| padded(code)).collect(),
            tables: functions.iter().map(|(_, table)| table.map(<[u8]>::to_vec)).collect(),
            cache: UnwindCache::default(),
            has_compact_rules: true,
        }
    }

    fn row(&self, address: u64) -> Option<dwarf::Row> {
        dwarf::row(self.arch, &self.entry(address)?, address)
    }

    fn entry(&self, address: u64) -> Option<Fde> {
        let index = address.checked_sub(CODE)? / FUNCTION;
        let sized = |body: &[u8]| [&(body.len() as u32).to_le_bytes(), body].concat();
        // The return address is in the link register, or else on top of the stack.
        let [sp, pc] = [self.arch.sp, self.arch.pc].map(|register| register.0 as u8);
        let initial =
            self.arch.link.map_or(vec![pc, 0x0c, sp, 8, 0x80 | pc, 1], |link| vec![link.0 as u8, 0x0c, sp, 0]);
        let common = sized(&[&[0xff, 0xff, 0xff, 0xff, 1, 0, 1, 0x78], &initial[..]].concat());
        let range = [CODE + index * FUNCTION, FUNCTION].map(u64::to_le_bytes);
        let own = sized(&[&[0; 4][..], range.as_flattened(), self.tables.get(index as usize)?.as_ref()?].concat());
        Some(Fde { kind: TableKind::Debug, offset: common.len(), bytes: [common, own].concat(), address: 0 })
    }

    /// Unwinds a thread that is at `pc` with these words on its stack.
    pub fn unwind(&mut self, pc: u64, words: &[u64], adjust: impl FnOnce(&mut Sample, &mut Registers)) -> Trace {
        let (mut sample, mut trace) = (Sample::default(), Trace::default());
        let (arch, zeroes) = (self.arch, vec![0; usize::from(self.arch.pc.0)]);
        let mut registers = Registers::new(&zeroes, arch.pc, arch.sp);
        registers = arch.link.map_or(registers, |link| registers.with_link(link, arch.code_addresses.end - 1));
        registers.set_pc(pc);
        registers.set_sp(STACK);
        (sample.head.flags, sample.head.registers.pc, sample.head.registers.sp) = (flag::USER, pc, STACK);
        sample.head.stack_top = STACK + 8 * words.len() as u64;
        sample.stack.push(STACK, bytemuck::cast_slice(words));
        adjust(&mut sample, &mut registers);
        walk(&Thread { arch, sample: &sample, registers, mode: Mode::Running }, self, &mut trace)
            .expect("no I/O is needed");
        trace
    }
}

/// Those of its frames.
pub fn addresses(trace: &Trace) -> Vec<u64> {
    trace.frames.iter().map(|frame| frame.pc).collect()
}

impl Text for Program {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let bytes = address.checked_sub(CODE).and_then(|offset| self.bytes.get(offset as usize..)).unwrap_or_default();
        let length = bytes.len().min(buffer.len());
        buffer[..length].copy_from_slice(&bytes[..length]);
        length
    }
}

impl Code for Program {
    fn info(&mut self, pc: u64, position: Position) -> Result<Arc<PcInfo>, Obstacle> {
        if self.read(pc, &mut [0]) == 0 {
            return Err(Obstacle::Unmapped);
        }
        let mut info = learn::from_bytes(self.arch, &self.cache, self, pc, position, Origin::File);
        if let Some(row) = self.row(pc - u64::from(position == Position::Return)).filter(|_| info.rule.is_none()) {
            info.role = if row.rule.is_none() { Role::Root } else { Role::Ordinary };
            let entry = self.entry(row.function).expect("the row is its own");
            let repair = |rule| self.arch.instructions.repair_table_rule(self, &entry, pc, position, rule);
            info.rule = row.rule.map(repair).map(Arc::new);
        }
        Ok(Arc::new(info))
    }

    fn leaf_rule(&mut self, pc: u64) -> Option<CompactRule> {
        self.cache.leaf_rules.learn(self.arch, 0, self, &self.entry(pc).filter(|_| self.has_compact_rules)?, pc);
        self.cache.leaf_rules.get(0, pc)
    }

    fn compact_rules(&mut self) -> impl FnMut(u64) -> Option<CompactRule> {
        |pc| {
            CompactRule::of_return(
                self.arch,
                &*self.info(pc, Position::Return).ok().filter(|_| self.has_compact_rules)?,
            )
        }
    }

    fn exits<'a>(&mut self, pc: u64, position: Position, info: &'a PcInfo) -> Result<&'a [Exit], Obstacle> {
        let exits = self.arch.paths.exits(self, pc, position).into_iter();
        Ok(info
            .exits
            .get_or_init(|| exits.map(|(confidence, rule)| Exit { confidence, rule: Arc::new(rule) }).collect()))
    }

    fn reach(&mut self, function: u64, pc: u64) -> Result<Reach, Obstacle> {
        Ok(self.arch.paths.reach(self, function, pc))
    }

    fn breaks(&mut self) -> Option<Breaks> {
        self.cache.breaks.lock().get(&0)
    }

    fn set_breaks(&mut self, breaks: Breaks) {
        self.cache.breaks.lock().insert(0, breaks);
    }
}
