//! An `nmethod`: one compilation of a method, with what it has inlined.
//!
//! Each call and safepoint has a `PcDesc`, which leads to a chain of scopes, innermost first. A scope is three integers:
//! where its caller's is, its method's place in the metadata, and its bytecode index plus 1.
//!
//! | Version | Has its parts |
//! | --- | --- |
//! | 8 | At offsets from its header |
//! | 9 to 22 | Some at offsets, and some by pointers |
//! | 23 and 24 | `PcDesc`s and scopes in `_immutable_data` |
//! | 25 | Also the metadata in `_mutable_data`, after the relocations |

use super::code_cache::Header;
use super::stream::Stream;
use super::vm_structs::VmStructs;
use crate::jit::memory::{Field, Memory};

/// With `-XX:+DebugNonSafepoints` a large method has a few thousand.
const MAX_PC_DESCS: usize = 32 * 1024;
/// The compilers inline about 15 deep, and method handles add to that.
const MAX_INLINED: usize = 256;
/// The part of a scope that is read.
const SCOPE_BYTES: usize = 15;

/// An address: a pointer in the header, or else the header's own, plus offsets in the header.
struct Part {
    pointer: Option<Field>,
    offsets: Vec<Field>,
}

impl Part {
    /// The first way to it that the tables have.
    fn new(tables: &VmStructs, ways: &[(&str, &[&str])]) -> Option<Self> {
        ways.iter().find_map(|&(pointer, offsets)| {
            let pointer = if pointer.is_empty() { None } else { Some(tables.field(pointer)?) };
            Some(Self { pointer, offsets: offsets.iter().map(|name| tables.field(name)).collect::<Option<_>>()? })
        })
    }

    fn of(&self, header: &Header) -> Option<u64> {
        let base = self.pointer.map_or(Some(header.address), |pointer| pointer.of(&header.bytes))?;
        self.offsets.iter().try_fold(base, |sum, offset| Some(sum.wrapping_add(offset.of(&header.bytes)?)))
    }
}

pub struct NmethodLayout {
    version: u64,
    code: Part,
    pc_descs: [Part; 2],
    call_stubs: Part,
    scopes: Part,
    metadata: Part,
    deopt_handlers: [Part; 2],
    original_pc: Field,
    pc_desc_size: usize,
    pc_desc_offset: Field,
    pc_desc_scope: Field,
}

pub struct Nmethod {
    pub method: u64,
    /// Its first instruction.
    code: u64,
    /// The start of the stubs after its body, through which it calls the interpreter.
    pub call_stubs: u64,
    /// Where its frames return to once they are to be deoptimized.
    deopt_handlers: [u64; 2],
    /// Such a frame keeps its own address this far above its stack pointer.
    pub original_pc_offset: u64,
    scopes: u64,
    metadata: u64,
    /// Offsets in the code and in the scopes, in the order of the code.
    pc_descs: Box<[(u32, u32)]>,
}

impl NmethodLayout {
    pub fn new(tables: &VmStructs, version: u64) -> Option<Self> {
        const IMMUTABLE: &str = "nmethod::_immutable_data";
        const PC_DESCS: &[&str] = &["nmethod::_scopes_pcs_offset"];
        const SCOPES: &[&str] = &["nmethod::_scopes_data_offset"];
        const METADATA: &str = "nmethod::_metadata_offset";
        let part = |ways: &[(&str, &[&str])]| Part::new(tables, ways);
        let handler = |pointer, offset, old_offset| part(&[(pointer, &[]), ("", &[offset]), ("", &[old_offset])]);
        Some(Self {
            version,
            code: part(&[("CodeBlob::_code_begin", &[]), ("", &["CodeBlob::_code_offset"])])?,
            pc_descs: [
                part(&[(IMMUTABLE, PC_DESCS), ("", PC_DESCS)])?,
                part(&[(IMMUTABLE, SCOPES), ("", &["nmethod::_dependencies_offset"])])?,
            ],
            call_stubs: part(&[("", &["nmethod::_stub_offset"])])?,
            scopes: part(&[(IMMUTABLE, SCOPES), ("CompiledMethod::_scopes_data_begin", &[]), ("", SCOPES)])?,
            metadata: match version {
                ..=22 => part(&[("", &[METADATA])])?,
                23 | 24 => part(&[("", &["CodeBlob::_data_offset", METADATA])])?,
                _ => part(&[("CodeBlob::_mutable_data", &["CodeBlob::_relocation_size"])])?,
            },
            deopt_handlers: [
                handler(
                    "CompiledMethod::_deopt_handler_begin",
                    "nmethod::_deopt_handler_offset",
                    "nmethod::_deoptimize_offset",
                )?,
                handler(
                    "CompiledMethod::_deopt_mh_handler_begin",
                    "nmethod::_deopt_mh_handler_offset",
                    "nmethod::_deoptimize_mh_offset",
                )?,
            ],
            original_pc: tables.field("nmethod::_orig_pc_offset")?,
            pc_desc_size: tables.size("PcDesc")?,
            pc_desc_offset: tables.field("PcDesc::_pc_offset")?,
            pc_desc_scope: tables.field("PcDesc::_scope_decode_offset")?,
        })
    }

    /// The first instruction of a blob of any kind.
    pub fn code(&self, header: &Header) -> Option<u64> {
        self.code.of(header)
    }

    pub fn read(&self, memory: Memory<'_>, header: &Header) -> Option<Nmethod> {
        let (code, [start, end], [handler, mh_handler]) = (self.code.of(header)?, &self.pc_descs, &self.deopt_handlers);
        let start = start.of(header)?;
        let length = usize::try_from(end.of(header)?.checked_sub(start)?).ok()?;
        let table = memory.bytes(start, Some(length).filter(|length| length / self.pc_desc_size <= MAX_PC_DESCS)?)?;
        let decode = |entry| Some((self.pc_desc_offset.of(entry)? as u32, self.pc_desc_scope.of(entry)? as u32));
        // The entries at both ends, and the padding, have no scope.
        let pc_descs = table.chunks_exact(self.pc_desc_size).filter_map(decode).filter(|(_, scope)| *scope != 0);
        Some(Nmethod {
            method: Some(header.identity.method).filter(|&method| method != 0)?,
            code,
            call_stubs: self.call_stubs.of(header)?,
            deopt_handlers: [handler.of(header)?, mh_handler.of(header)?],
            original_pc_offset: self.original_pc.of(&header.bytes)?,
            scopes: self.scopes.of(header)?,
            metadata: self.metadata.of(header)?,
            pc_descs: pc_descs.collect(),
        })
    }

    /// The `Method` and the bytecode index of each scope from this one on, innermost first.
    pub fn scopes(&self, memory: Memory<'_>, nmethod: &Nmethod, mut scope: u32) -> Option<Vec<(u64, u16)>> {
        let mut found = Vec::new();
        while scope != 0 && found.len() < MAX_INLINED {
            let bytes = memory.at_most(nmethod.scopes.checked_add(scope.into())?, SCOPE_BYTES)?;
            let mut stream = Stream::new(&bytes, self.version);
            let [caller, method, bci] = [stream.unsigned()?, stream.unsigned()?, stream.unsigned()?];
            let method = memory.element(nmethod.metadata, method.checked_sub(1)?.into())?;
            found.push((method, bci.saturating_sub(1) as u16));
            scope = caller;
        }
        found.last().is_some_and(|(outermost, _)| *outermost == nmethod.method).then_some(found)
    }
}

impl Nmethod {
    /// The scope of the `PcDesc` at just this address.
    pub fn scope_at(&self, pc: u64) -> Option<u32> {
        self.pc_desc_from(pc).filter(|(at, _)| *at == pc).map(|(_, scope)| scope)
    }

    /// The address of the next `PcDesc`.
    pub fn pc_desc_after(&self, pc: u64) -> Option<u64> {
        Some(self.pc_desc_from(pc.checked_add(1)?)?.0)
    }

    /// The address and the scope of the first `PcDesc` at or after `pc`.
    fn pc_desc_from(&self, pc: u64) -> Option<(u64, u32)> {
        let offset = pc.checked_sub(self.code)?;
        let &(found, scope) = self.pc_descs.get(self.pc_descs.partition_point(|(at, _)| u64::from(*at) < offset))?;
        Some((self.code.checked_add(found.into())?, scope))
    }

    pub fn is_deopt_handler(&self, pc: u64) -> bool {
        self.deopt_handlers.contains(&pc)
    }

    /// The memory that it holds.
    pub fn size(&self) -> usize {
        size_of_val(&*self.pc_descs)
    }
}
