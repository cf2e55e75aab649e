//! The memory of a small runtime with one thread, for tests and for fuzzing to start from.
//!
//! Native code has called the precompiled method `N.T.Run`, and that a dynamic method.

use bytemuck::cast_slice;

use self::function::{AFTER_CALL, AT_CALL, UNWIND_INFO};
use super::Clr;
use super::body::RuntimeFunction;
use super::layout::Exports;
use crate::jit::image::{CODE, Image, NATIVE, REGISTERS, STACK};

const DESCRIPTOR: u64 = 8;

/// `push rbp; call; pop rbp; ret`.
#[cfg(target_arch = "x86_64")]
mod function {
    pub const CODE: &[u8] = &[0x55, 0xe8, 0, 0, 0, 0, 0x5d, 0xc3];
    pub const UNWIND_INFO: &[u8] = &[1, 1, 1, 0, 1, 0x50];
    pub const AT_CALL: u64 = 1;
    pub const AFTER_CALL: u64 = 6;
}
/// `stp x29, x30, [sp, #-16]!; bl; ldp x29, x30, [sp], #16; ret`.
#[cfg(target_arch = "aarch64")]
mod function {
    pub const CODE: &[u8] = &[0xfd, 0x7b, 0xbf, 0xa9, 0, 0, 0, 0x94, 0xfd, 0x7b, 0xc1, 0xa8, 0xc0, 3, 0x5f, 0xd6];
    pub const UNWIND_INFO: &[u8] = &[4, 0, 0x20, 8, 0x81, 0xe4, 0xe4, 0xe4];
    pub const AT_CALL: u64 = 4;
    pub const AFTER_CALL: u64 = 8;
}

const JSON: &str = r#"{"contracts": {"ExecutionManager": 2, "RuntimeTypeSystem": 1, "Loader": 1},
"globals": {"ExecutionManagerCodeRangeMapAddress": [[0], "pointer"]}, "types": {
"RangeSectionFragment": {"Next": 0, "RangeSection": 8}, "CodeHeapListNode": {"MapBase": 0, "HeaderMap": 8},
"RangeSection": {"RangeBegin": 0, "RangeEndOpen": 8, "Flags": 16, "R2RModule": 24, "HeapList": 24},
"RealCodeHeader": {"MethodDesc": 8, "NumUnwindInfos": 16, "UnwindInfos": 20}, "HashMap": {"Buckets": 0},
"MethodDesc": {"Flags3AndTokenRemainder": 0, "ChunkIndex": 2, "Flags": 4}, "DynamicMethodDesc": {"MethodName": 8},
"MethodDescChunk": {"!": 16, "MethodTable": 0, "FlagsAndTokenRange": 8}, "MethodTable": {"MTFlags2": 0, "Module": 8},
"Module": {"Base": 0, "Path": [8, "pointer"], "ReadyToRunInfo": 16},
"ReadyToRunInfo": {"CompositeInfo": 0, "ReadyToRunHeader": 8, "EntryPointToMethodDescMap": 16}}}"#;

fn halves(numbers: &[u64]) -> Vec<u8> {
    numbers.iter().flat_map(|&number| (number as u32).to_le_bytes()).collect()
}

/// The function's entry in a table. Only some architectures have its end there.
fn entry(start: u64, unwind_info: u64) -> Vec<u8> {
    let addresses = halves(&[start, start + function::CODE.len() as u64]);
    [&addresses[..RuntimeFunction::SIZE as usize - 4], &halves(&[unwind_info])].concat()
}

/// Metadata in which each of the tables has one row, with one more stream.
fn metadata(tables: &[(u64, &[u16])], name: &str, content: &[u8]) -> Vec<u8> {
    let mut rows = halves(&[0, 0]);
    rows.extend(cast_slice(&[tables.iter().map(|(table, _)| 1u64 << table).sum::<u64>(), 0]));
    rows.extend(halves(&vec![1; tables.len()]));
    rows.extend(tables.iter().flat_map(|(_, row)| cast_slice::<_, u8>(row)));
    let mut bytes = [&b"BSJB"[..], &halves(&[0, 0, 0, 3 << 16])].concat();
    for (name, offset, size) in [("#Pdb", 0, 16), ("#~", 96, rows.len()), (name, 96 + rows.len(), content.len())] {
        bytes.extend(halves(&[offset as u64, size as u64]).into_iter().chain(name.bytes()));
        bytes.resize((bytes.len() + 1).next_multiple_of(4), 0);
    }
    bytes.resize(96, 0);
    [&bytes, &rows, content].concat()
}

/// The first method is in `/a.cs`. It starts on line 10, and has line 9 from offset 4 of its IL on.
pub fn pdb() -> Vec<u8> {
    let blobs = [&[0, 4][..], b"a.cs", &[3, b'/', 0, 1], &[14, 0, 0, 0, 1, 10, 1, 2, 0, 0, 2, 0, 1, 0x7f, 0]].concat();
    metadata(&[(0x30, &[6, 0, 0, 0]), (0x31, &[1, 10])], "#Blob", &blobs)
}

impl Image {
    pub fn of_clr(dynamic_name: &str) -> Self {
        // The parts that hold code come first, and so lie among the generated code.
        let mut image = Self { bytes: vec![0; CODE.start as usize], now: 0 };
        let (dynamic, heap_section) = image.add_heap(dynamic_name);
        let (precompiled, image_section) = image.add_assembly();
        let last = image.add_words(&[0, heap_section]);
        let first = image.add_words(&[last | 1, image_section]);
        let map = (0..6).fold(first, |below, _| image.add_words(&[below]));
        let json = image.add(JSON.as_bytes());
        image.put_bytes(DESCRIPTOR, b"DNCCDAC\0");
        image.put(DESCRIPTOR + 8, &[(JSON.len() as u64) << 32, json, 1, map]);
        image.put(REGISTERS, &[dynamic + AT_CALL, STACK.start]);
        image.put(STACK.start, &[0, precompiled + AFTER_CALL, 0, NATIVE]);
        // A level of the map is read whole.
        image.add(&[0; 2048]);
        image
    }

    /// It gives the method's address and the section's.
    fn add_assembly(&mut self) -> (u64, u64) {
        let base = self.add(&[0; 0x148]);
        let tables: [(_, &[_]); 2] = [(2, &[1, 0, 3, 1, 0, 1, 1]), (6, &[0, 0, 0, 0, 5, 0, 1])];
        let root = self.add(&metadata(&tables, "#Strings", b"\0N\0T\0Run\0"));
        let (cli, size) = (self.add(&halves(&[72, 0, root - base])), pdb().len() as u64);
        // One block of deflate that is not compressed.
        let embedded =
            self.add(&[&b"MPDB"[..], &halves(&[size]), &[1], &halves(&[!size << 16 | size]), &pdb()].concat());
        let debug = self.add(&halves(&[0, 0, 0, 17, size + 13, embedded - base, 0]));
        for (offset, numbers) in [
            (0, [0x5a4d, 0]),
            (0x3c, [0x40, 0x4550]),
            // The size and the magic number of the optional header, and its number of directories.
            (0x54, [240, 0x20b]),
            (0xc4, [16, 0]),
            (0xf8, [debug - base, 28]),
            (0x138, [cli - base, 72]),
        ] {
            self.put_bytes(base + offset, &halves(&numbers));
        }
        let (code, info) = (self.add(function::CODE), self.add(UNWIND_INFO));
        let functions = self.add(&entry(code - base, info - base));
        // An array of one element, whose one bound has offset 4 of the IL at offset 1 of the code.
        let bounds = self.add(&[8, 1, 0, 0, 0x03, 0x01, 0x02, 0b11_1100]);
        let header = self.add(&halves(&[
            0x52_5452,
            0,
            0,
            2,
            102,
            functions - base,
            RuntimeFunction::SIZE,
            105,
            bounds - base,
            8,
        ]));

        let (module, buckets) = (self.add_words(&[base, 0, 0]), self.add_words(&[2; 24]));
        let (info, table) = (self.add_words(&[0, header, buckets]), self.add_words(&[1 << 8, module]));
        let method = self.add_words(&[table, 0, 1]) + 16;
        self.put(info, &[info]);
        self.put(module + 16, &[info]);
        self.put(buckets + 64 * (1 + (code >> 2) % 2), &[code, 0, 0, 0, method >> 1]);
        (code, self.add_words(&[base, module, 0, module]))
    }

    fn add_heap(&mut self, name: &str) -> (u64, u64) {
        let (base, code, info) = (self.add_words(&[0]), self.add(function::CODE), self.add(UNWIND_INFO));
        let name = self.add(&[name.as_bytes(), &[0]].concat());
        let method = self.add_words(&[7 << 32, name]);
        let header = self.add(&[halves(&[0, 0, method, 0, 1]), entry(8, info - base)].concat());
        self.put(base, &[header]);
        let nibbles = self.add(&halves(&[3 << 28]));
        let heap = self.add_words(&[base, nibbles]);
        (code, self.add_words(&[base, info, 3, heap]))
    }

    fn add_words(&mut self, words: &[u64]) -> u64 {
        self.add(cast_slice(words))
    }

    /// The state of a runtime that has not been read yet.
    pub fn clr() -> Clr {
        Clr::new(Exports { version: Some(10), descriptor: Some(DESCRIPTOR), dac_table: 0 })
    }
}
