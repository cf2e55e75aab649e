//! A small heap of V8's, for tests and for the fuzzer. Its thread is in optimized code that baseline code has called.

use std::sync::Arc;

use super::Isolates;
use super::layout::{Layout, Types, WasmLayout};
use super::positions::SourcePosition;
use crate::jit::image::{CODE, Image, NATIVE, REGISTERS, STACK};

const TYPES: Types = Types {
    first_non_string: 128,
    instructions: 130,
    code: 131,
    bytecode: 132,
    interpreter_data: 141,
    shared: 133,
    scope_info: 134,
    script: 135,
    map: 136,
    tables: [137; 2],
};
const ONE_BYTE_STRING: u64 = 8;
const BASELINE: u64 = 10;
/// Both objects have 64 bytes of instructions.
const OPTIMIZED_START: u64 = CODE.start + 32;
const BASELINE_START: u64 = CODE.start + 0x120;
/// Instructions that need a frame: `mov sp, x29` or `leave`.
const LEAVE: u64 = if cfg!(target_arch = "aarch64") { 0x9100_03bf_9100_03bf } else { 0xc9c9_c9c9_c9c9_c9c9 };
/// Where the baseline frame has its closure.
pub const CLOSURE: u64 = STACK.start + 0x70;

const fn smi(value: u64) -> u64 {
    value << 32
}

impl Image {
    /// The functions `run`, and `name` with `inner` inlined, whose optimization has the given number.
    pub fn of_v8(name: &str, optimization: u64) -> Self {
        let mut image = Self::default();
        let (source, path) = (image.add_v8_string("run\nouter\r\ninner\n"), image.add_v8_string("file:///a.js"));
        let script = image.add_v8_object(TYPES.script, &[source, path, 0, 0, 0, 0, 0, smi(1)]);
        let lines = image.add_table(&[2, 4]);
        let bytecode = image.add_v8_object(TYPES.bytecode, &[smi(2), 0, lines, 0, 0, 0, 0, 0x0404]);
        let [run, outer, inner] = [("run", 0), (name, 4), ("inner", 11)]
            .map(|(name, start)| image.add_function(name, start, [bytecode, script]));
        let literals = image.add_v8_object(0, &[smi(1), inner | 2]);
        let calls = image.add_table(bytemuck::cast_slice(&[SourcePosition::new(5, u32::MAX).0, 0]));
        let data = image
            .add_v8_object(0, &[smi(11), 0, 0, literals, 0, 0, smi(optimization), outer, calls, smi(60), smi(1), 0]);
        // The code has the position 11 in the first inlined call.
        let positions = image.add_table(&[2, 0xb0, 0x80, 0x80, 0x80, 0x10]);
        image.add_code(OPTIMIZED_START, BASELINE + 1, [data, positions]);
        let ends = image.add_table(&[4, 10, 10]);
        image.add_code(BASELINE_START, BASELINE, [bytecode, ends]);

        let (closure, fp) = (image.add_v8_object(0, &[0, 0, 0, run]), CLOSURE + 16);
        image.put(REGISTERS, &[OPTIMIZED_START + 8, STACK.start, STACK.start + 16]);
        image.put(STACK.start + 16, &[fp, BASELINE_START + 10]);
        image.put(fp - 32, &[bytecode, 0, closure, closure, 0, NATIVE]);
        image
    }

    /// Gives the baseline frame the closure of a new function that has the bytecode of `run`, which stays as it is.
    #[cfg(test)]
    pub fn with_look_alike(mut self, name: &str) -> Self {
        let word = |address: u64| bytemuck::pod_read_unaligned::<u64>(&self.bytes[address as usize..][..8]);
        let run = word(word(CLOSURE) + 31);
        let (bytecode, script) = (word(run + 7), word(run + 31));
        let shared = self.add_function(name, 0, [bytecode, script]);
        let closure = self.add_v8_object(0, &[0, 0, 0, shared]);
        self.put(CLOSURE, &[closure]);
        self
    }

    fn add_function(&mut self, name: &str, start: u64, [bytecode, script]: [u64; 2]) -> u64 {
        let name = self.add_v8_string(name);
        let scope = self.add_v8_object(TYPES.scope_info, &[0, 0, 0, name, 0, name, smi(start)]);
        self.add_v8_object(TYPES.shared, &[bytecode, scope, 0, script, 0])
    }

    fn add_code(&mut self, start: u64, kind: u64, [data, table]: [u64; 2]) {
        let code = self.add_v8_object(TYPES.code, &[data, table, 0, 0, 0, kind | 64 << 32, 0]);
        let map = self.add_map(TYPES.instructions);
        self.put(start - 32, &[map, code, table, 0]);
        self.put(start, &[LEAVE; 8]);
    }

    fn add_map(&mut self, kind: u64) -> u64 {
        let map = self.bytes.len() as u64 + 1;
        self.add(bytemuck::cast_slice(&[map + 16, kind << 32, map + 16, TYPES.map << 32])) + 1
    }

    fn add_v8_object(&mut self, kind: u64, words: &[u64]) -> u64 {
        let map = self.add_map(kind);
        self.add(bytemuck::cast_slice(&[&[map], words].concat())) + 1
    }

    /// An array of bytes has its length where a string has.
    fn add_bytes(&mut self, kind: u64, bytes: &[u8]) -> u64 {
        let object = self.add_v8_object(kind, &[smi(bytes.len() as u64)]);
        self.add(bytes);
        object
    }

    fn add_table(&mut self, bytes: &[u8]) -> u64 {
        self.add_bytes(TYPES.tables[0], bytes)
    }

    fn add_v8_string(&mut self, text: &str) -> u64 {
        self.add_bytes(ONE_BYTE_STRING, text.as_bytes())
    }

    /// The state of a process of Node.js 22 that has not been read yet.
    pub fn isolates() -> Isolates {
        let layout = Layout {
            types: TYPES,
            map_type: 12,
            function_shared: 32,
            shared_name: 16,
            shared_script: 32,
            scope_variables: 3,
            script_line_ends: 56,
            bytecode_positions: 24,
            bytecode_start: 64,
            instructions_start: 32,
            code_size: 52,
            code_flags: 48,
            code_data: 8,
            kind_regexp: 3,
            kind_baseline: BASELINE,
            literals: 2,
            optimization_id: 5,
            inlining_positions: 7,
            is_shared_wrapped: false,
            position_flags: 0,
            bytecode_sizes: [1; 15].into(),
            wasm: Some(WasmLayout {
                module_object: 138,
                instance_object: Some(140),
                trusted_foreign: Some(139),
                code_size: 24,
                code_index: 44,
                import_frame: 5,
            }),
        };
        Isolates { layout: Arc::new(layout), state: Default::default() }
    }
}
