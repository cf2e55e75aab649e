//! Looks addresses up in the table.

use std::ffi::CStr;

use profiler_model::{ElfAddress, FileOffset, Line};

use super::format::{FLAG_SP_WRITE, FLAG_TOP_FRAME, Format};
use super::pc_value;
use crate::ReadAt;
use crate::headers::Headers;

pub(super) const MAX_INLINED: usize = 128;
const MAX_STRING: usize = 2048;

/// Where the parts of one file's table lie.
#[derive(Clone, Debug)]
pub struct Table {
    pub(super) format: Format,
    /// The size of the smallest instruction, in which the tables of a function count.
    pub(super) quantum: u64,
    /// What the addresses of code count from.
    pub(super) text: ElfAddress,
    pub(super) count: u64,
    pub(super) names: FileOffset,
    pub(super) units: FileOffset,
    pub(super) files: FileOffset,
    pub(super) pc_values: FileOffset,
    /// The index of functions, and what the places of their records count from.
    pub(super) functions: FileOffset,
    pub(super) records: FileOffset,
    /// What the addresses of the functions' data count from, if that is known.
    pub(super) function_data: Option<ElfAddress>,
    /// The file's segments, to find that data.
    pub(super) headers: Headers,
}

/// What unwinding needs to know about an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The function that holds it, such as `runtime.systemstack`.
    pub name: String,
    /// That function's first instruction.
    pub entry: ElfAddress,
    /// How far the function has lowered the stack pointer, before the instruction here runs.
    pub sp_delta: u32,
    /// The function has no caller.
    pub top_frame: bool,
    /// The function switches stacks, so `sp_delta` may not hold.
    pub writes_sp: bool,
}

/// What a function's record and an inlined call both say of a function.
#[derive(Clone, Copy)]
struct Callee {
    name: u32,
    /// 0 before Go 1.20.
    start_line: u32,
}

/// A function's record.
struct Function {
    record: FileOffset,
    entry: ElfAddress,
    callee: Callee,
    sp_table: u32,
    file_table: u32,
    line_table: u32,
    further_tables: u64,
    unit: u64,
    flags: u8,
    data_count: u64,
}

impl Table {
    /// Returns nothing outside Go's own code and assembly.
    pub fn frame(&self, file: &(impl ReadAt + ?Sized), address: ElfAddress) -> Option<Frame> {
        let function = self.function(file, address)?;
        let name = string(file, self.names, function.callee.name)?;
        let flags = function.flags | self.format.flags_by_name(&name);
        Some(Frame {
            sp_delta: self.value(file, function.sp_table, address.0 - function.entry.0)?,
            name,
            entry: function.entry,
            top_frame: flags & FLAG_TOP_FRAME != 0,
            writes_sp: flags & FLAG_SP_WRITE != 0,
        })
    }

    /// The function at `address`, and then those inlined into it.
    pub fn lines(&self, file: &(impl ReadAt + ?Sized), address: ElfAddress) -> Option<Vec<Line>> {
        let function = self.function(file, address)?;
        let mut position = address.0 - function.entry.0;
        // C code that Go's linker placed has a record too, with nothing in it.
        self.value(file, function.line_table, position)?;
        let mut lines = Vec::new();
        while lines.len() < MAX_INLINED
            && let Some((callee, caller)) = self.inlined_call(file, &function, position)
        {
            lines.push(self.line(file, &function, callee, position)?);
            position = caller.into();
        }
        lines.push(self.line(file, &function, function.callee, position)?);
        lines.reverse();
        Some(lines)
    }

    /// The index is pairs of a function's start and its record's place, and then the last function's end.
    fn function(&self, file: &(impl ReadAt + ?Sized), address: ElfAddress) -> Option<Function> {
        let Format { address_words, function_words, has_units, has_start_lines, .. } = self.format;
        let indexed = |index: u64| self.address(file, self.functions, index * address_words);
        let wanted = address.0.checked_sub(self.text.0)?;
        let (mut low, mut high) = (0, self.count + 1);
        while low < high {
            let middle = low.midpoint(high);
            if indexed(2 * middle)? <= wanted { low = middle + 1 } else { high = middle }
        }
        let index = low.checked_sub(1).filter(|&index| index < self.count)?;
        let record = FileOffset(self.records.0.checked_add(indexed(2 * index + 1)?)?);
        let fields: [u32; 10] = words(file, record, address_words)?;
        let [name, _, _, sp_table, file_table, line_table, further_tables, unit, start_line, _] = fields;
        let [_, flags, _, data_count] = fields.get((function_words - address_words - 1) as usize)?.to_le_bytes();
        Some(Function {
            record,
            entry: ElfAddress(address.0 - wanted.checked_sub(indexed(2 * index)?)?),
            callee: Callee { name, start_line: if has_start_lines { start_line } else { 0 } },
            sp_table,
            file_table,
            line_table,
            further_tables: further_tables.into(),
            unit: if has_units { unit.into() } else { 0 },
            flags,
            data_count: data_count.into(),
        })
    }

    /// The innermost function inlined at `position`, and a position that stands for its call.
    fn inlined_call(&self, file: &(impl ReadAt + ?Sized), function: &Function, position: u64) -> Option<(Callee, u32)> {
        let Format { address_words, function_words, inlined_index, inlined_calls, call_words, call_name, .. } =
            self.format;
        if function.further_tables <= inlined_index || function.data_count <= inlined_calls {
            return None;
        }
        let [table] = words(file, function.record, function_words + inlined_index)?;
        let index = self.value(file, table, position)?;
        let data = (function_words + function.further_tables).next_multiple_of(address_words);
        let calls = self.address(file, function.record, data + inlined_calls * address_words)?;
        let calls = self.function_data?.0.checked_add(calls).filter(|_| calls != u64::from(u32::MAX))?;
        let calls = self.headers.offset_of(ElfAddress(calls))?;
        let at = u64::from(index) * call_words + call_name;
        let [name, caller] = words(file, calls, at)?;
        let [start_line] = if self.format.has_start_lines { words(file, calls, at + 2)? } else { [0] };
        Some((Callee { name, start_line }, caller))
    }

    fn line(&self, file: &(impl ReadAt + ?Sized), function: &Function, callee: Callee, position: u64) -> Option<Line> {
        let source = self.value(file, function.file_table, position).and_then(|index| {
            let [source] = words(file, self.units, function.unit + u64::from(index))?;
            string(file, self.files, source)
        });
        let symbol = string(file, self.names, callee.name)?;
        let name = without_type_arguments(symbol.clone());
        Some(Line {
            symbol: (symbol != name).then(|| symbol.into()),
            function: name.into(),
            start_line: callee.start_line,
            file: source.map(Into::into),
            line: self.value(file, function.line_table, position).unwrap_or(0),
        })
    }

    /// An address, in the format's size, from the word `index` of an array at `start`.
    fn address(&self, file: &(impl ReadAt + ?Sized), start: FileOffset, index: u64) -> Option<u64> {
        let [low, high] = words(file, start, index)?.map(u64::from);
        Some(if self.format.address_words == 1 { low } else { high << 32 | low })
    }

    /// A table at 0 is absent, and a negative value stands for none.
    fn value(&self, file: &(impl ReadAt + ?Sized), table: u32, position: u64) -> Option<u32> {
        let start = FileOffset(self.pc_values.0.checked_add(table.into()).filter(|_| table != 0)?);
        pc_value::at(file, start, position / self.quantum)?.try_into().ok()
    }
}

/// As Go's tracebacks print them. The arguments are the compiler's shapes, not the program's types, and can be very long.
fn without_type_arguments(mut name: String) -> String {
    if let (Some(open), Some(close)) = (name.find('['), name.rfind(']'))
        && open < close
    {
        name.replace_range(open + 1..close, "...");
    }
    name
}

/// `N` 32-bit words from `index` of an array at `start`.
fn words<const N: usize>(file: &(impl ReadAt + ?Sized), start: FileOffset, index: u64) -> Option<[u32; N]> {
    let mut words = [[0; 4]; N];
    file.read_at(FileOffset(start.0.checked_add(index.checked_mul(4)?)?), words.as_flattened_mut()).ok()?;
    Some(words.map(u32::from_le_bytes))
}

/// Other parts or sections follow the strings, so a read past one's end stays within the file.
fn string(file: &(impl ReadAt + ?Sized), table: FileOffset, offset: u32) -> Option<String> {
    let mut bytes = [0; MAX_STRING];
    let start = FileOffset(table.0.checked_add(offset.into()).filter(|_| offset != u32::MAX)?);
    file.read_at(start, &mut bytes[..128]).ok()?;
    if !bytes[..128].contains(&0) {
        file.read_at(start, &mut bytes[..MAX_STRING - 1]).ok()?;
    }
    let text = CStr::from_bytes_until_nul(&bytes).ok().filter(|text| !text.is_empty())?;
    Some(text.to_string_lossy().into_owned())
}
