//! A small JVM's memory, for tests and for the fuzzer. It has one thread, in compiled code that the interpreter has called.

use super::vm_structs::Symbols;
use super::{Jvm, arch};
use crate::jit::image::{CODE, Image, NATIVE, REGISTERS, STACK};

/// Each field that is read. Each has a word of its own, by its place here, and so every object has all of them.
const FIELDS: &str = "CodeBlob::_name CodeBlob::_size CodeBlob::_frame_size CodeBlob::_frame_complete_offset \
    CodeBlob::_code_offset nmethod::_method nmethod::_compile_id nmethod::_scopes_pcs_offset nmethod::_dependencies_offset \
    nmethod::_scopes_data_offset nmethod::_metadata_offset nmethod::_stub_offset nmethod::_deoptimize_offset \
    nmethod::_deoptimize_mh_offset nmethod::_orig_pc_offset CodeHeap::_log2_segment_size CodeHeap::_segmap \
    Method::_constMethod ConstMethod::_constMethod_size ConstMethod::_flags ConstMethod::_code_size ConstMethod::_constants \
    ConstMethod::_name_index ConstMethod::_signature_index ConstantPool::_pool_holder Klass::_name Klass::_class_loader_data \
    InstanceKlass::_source_file_name_index StubQueue::_stub_buffer \
    StubQueue::_queue_end InterpreterCodelet::_size InterpreterCodelet::_description";
const OBJECT: u64 = 256;
/// The others, with their offsets or addresses.
const PLACED: [(&str, u64); 14] = [
    ("CodeHeap::_memory", 0),
    ("VirtualSpace::_low_boundary", 0),
    ("VirtualSpace::_high_boundary", 8),
    ("HeapBlock::_header", 0),
    ("HeapBlock::Header::_used", 0),
    ("PcDesc::_pc_offset", 0),
    ("PcDesc::_scope_decode_offset", 8),
    ("Symbol::_length", 0),
    ("Symbol::_body", 8),
    ("Abstract_VM_Version::_vm_major_version", 0x80),
    ("Abstract_VM_Version::_vm_security_version", 0x80),
    ("CodeCache::_heap", 0x88),
    ("AbstractInterpreter::_code", 0x90),
    ("StubRoutines::_call_stub_return_address", 0x98),
];
const SIZES: [(&str, u64); 5] =
    [("HeapBlock", 8), ("nmethod", OBJECT), ("PcDesc", 16), ("ConstMethod", OBJECT), ("ConstantPool", OBJECT)];

const NOPS: u64 = if cfg!(target_arch = "aarch64") { 0xd503_201f_d503_201f } else { 0x9090_9090_9090_9090 };
const BLOCK: u64 = 0x200;
const INTERPRETER: u64 = CODE.start + 8;
const NMETHOD: u64 = INTERPRETER + BLOCK;
const STUBS: u64 = NMETHOD + BLOCK;

impl Image {
    /// `class` has all the methods. They are `run`, and `outer` with `inner` inlined, whose compile id is given.
    pub fn of_jvm(class: &str, compile_id: u64) -> Self {
        let mut image = Self::default();
        image.add_tables();
        let map = image.add(&[0, 1, 2, 3, 4, 5, 6, 7].repeat(3));
        let heap = image.add_object(&[("CodeHeap::_log2_segment_size", 6), ("CodeHeap::_segmap", map)]);
        image.put(heap, &[CODE.start, CODE.end]);
        for (blob, name) in [(INTERPRETER, "Interpreter"), (NMETHOD, "nmethod"), (STUBS, "StubRoutines")] {
            let name = image.add_string(name);
            image.put(blob - 8, &[1, name, BLOCK - 8]);
        }
        let description = image.add_string("iadd");
        let codelet =
            image.add_object(&[("InterpreterCodelet::_size", 8), ("InterpreterCodelet::_description", description)]);
        let queue = image.add_object(&[("StubQueue::_stub_buffer", codelet), ("StubQueue::_queue_end", 8)]);
        image.put(0x80, &[17, heap, queue, STUBS + OBJECT]);

        let [run, outer, inner] = image.add_class(class, ["run", "outer", "inner"]);
        // Its code is 32 bytes of `nop`. Its one `PcDesc`, its metadata and its two scopes follow.
        image.put(NMETHOD + OBJECT, &[NOPS; 4]);
        image.put(NMETHOD + OBJECT + 32, &[24, 4, outer, inner, u64::from_le_bytes([0, 0, 1, 1, 1, 2, 3, 0])]);
        let parts = [
            "CodeBlob::_code",
            "nmethod::_scopes_pcs",
            "nmethod::_dependencies",
            "nmethod::_metadata",
            "nmethod::_scopes_data",
            "nmethod::_stub",
        ];
        for (part, offset) in parts.into_iter().zip([0, 32, 48, 48, 64, 32]) {
            image.set(NMETHOD, &[(&format!("{part}_offset"), OBJECT + offset)]);
        }
        image.set(
            NMETHOD,
            &[("CodeBlob::_frame_size", 4), ("nmethod::_method", outer), ("nmethod::_compile_id", compile_id)],
        );

        let (fp, stub_fp, bcp) = (STACK.start + 0x80, STACK.start + 0xc0, run + OBJECT);
        image.put(REGISTERS, &[NMETHOD + OBJECT + 8, STACK.start, 0]);
        image.put(STACK.start + 16, &[fp, INTERPRETER + OBJECT]);
        image.put(fp + 8 - arch::fixed_size(17), &[bcp]);
        image.put(fp - 24, &[run, STACK.start + 32, fp + 16, stub_fp, STUBS + OBJECT]);
        image.put(stub_fp, &[0, NATIVE]);
        // Reads of strings and symbols take more than there is.
        image.add(&[0; OBJECT as usize]);
        image
    }

    /// Moves the thread past the last `PcDesc`, to a jump that goes back by 20 bytes.
    #[cfg(test)]
    pub fn end_in_loop(&mut self) {
        let jump = if cfg!(target_arch = "aarch64") { [0xfb, 0xff, 0xff, 0x17] } else { [0xeb, 0xea, 0x90, 0x90] };
        self.put_bytes(NMETHOD + OBJECT + 28, &jump);
        self.put(REGISTERS, &[NMETHOD + OBJECT + 28]);
    }

    /// Methods that each are their own `ConstMethod`. Their bytecodes 0 and 2 start the lines 5 and 6.
    fn add_class<const N: usize>(&mut self, class: &str, methods: [&str; N]) -> [u64; N] {
        let mut symbol = |text: &str| self.add(&[&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat());
        let (class, file, names) = (symbol(class), symbol("A.java"), methods.map(symbol));
        let holder = self.add_object(&[("Klass::_name", class), ("InstanceKlass::_source_file_name_index", 1)]);
        let pool = self.add_object(&[("ConstantPool::_pool_holder", holder)]);
        self.add(bytemuck::cast_slice(&[&[0, file], &names[..]].concat()));
        std::array::from_fn(|index| {
            let sizes = [("ConstMethod::_constMethod_size", OBJECT / 8 + 1), ("ConstMethod::_code_size", 4)];
            let method = self.add_object(&sizes);
            self.set(method, &[("Method::_constMethod", method), ("ConstMethod::_constants", pool)]);
            self.set(method, &[("ConstMethod::_name_index", index as u64 + 2), ("ConstMethod::_flags", 1)]);
            self.add(&[0, 0, 0, 0, 5, 2 << 3 | 1, 0, 0]);
            method
        })
    }

    /// A row is a type's name, a field's name, and an offset or a size.
    fn add_tables(&mut self) {
        let mut rows = Vec::new();
        for (name, offset) in FIELDS.split_whitespace().zip((0..).step_by(8)).chain(PLACED) {
            let (owner, field) = name.rsplit_once("::").unwrap_or_default();
            rows.extend([self.add_string(owner), self.add_string(field), offset]);
        }
        let types = 8 * (rows.len() as u64 + 3);
        rows.extend([0; 3]);
        rows.extend(SIZES.into_iter().flat_map(|(name, size)| [self.add_string(name), 0, size]).chain([0; 3]));
        let rows = self.add(bytemuck::cast_slice(&rows));
        self.put(0, &[rows, 24, 0, 8, 0, 0, 16, 16, rows + types, 24, 0, 16]);
    }

    fn add_string(&mut self, text: &str) -> u64 {
        self.add(&[text.as_bytes(), &[0]].concat())
    }

    fn add_object(&mut self, fields: &[(&str, u64)]) -> u64 {
        let object = self.add(&[0; OBJECT as usize]);
        self.set(object, fields);
        object
    }

    fn set(&mut self, object: u64, fields: &[(&str, u64)]) {
        for (name, value) in fields {
            let index = FIELDS.split_whitespace().take_while(|field| field != name).count();
            self.put(object + 8 * index as u64, &[*value]);
        }
    }

    /// The state of a JVM that has not been read yet.
    pub fn jvm() -> Jvm {
        Jvm::new(Symbols { fields: [0, 8, 16, 24, 32, 40, 48, 56], types: [64, 72, 80, 88] })
    }
}
