//! The offsets and constants of one build of V8. Most are in its `v8dbg_*` symbols, and the rest go by its version.

use std::ops::RangeInclusive;

use crate::plugin::ElfFile;

/// Those of Node.js 18 and 26.
const VERSIONS: RangeInclusive<(u64, u64)> = (10, 2)..=(14, 6);
/// The sizes of all bytecodes, for each of three widths of operand. Since 13 it is not exported.
const BYTECODE_SIZES: &str = "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE";

/// The instance types of objects.
#[derive(Clone, Copy)]
pub struct Types {
    pub first_non_string: u64,
    /// That of the object which has the instructions.
    pub instructions: u64,
    pub code: u64,
    pub bytecode: u64,
    pub interpreter_data: u64,
    pub shared: u64,
    pub scope_info: u64,
    pub script: u64,
    pub map: u64,
    /// Those of arrays of bytes.
    pub tables: [u64; 2],
}

/// What is not told by a trial, of the objects that lead to WebAssembly's code.
#[derive(Clone)]
pub struct WasmLayout {
    /// Three instance types.
    pub module_object: u64,
    pub instance_object: Option<u64>,
    pub trusted_foreign: Option<u64>,
    /// Two offsets in a `WasmCode`.
    pub code_size: u64,
    pub code_index: u64,
    /// The type of the frame by which it calls JavaScript.
    pub import_frame: u64,
}

#[derive(Clone)]
pub struct Layout {
    pub types: Types,
    pub map_type: u64,
    pub function_shared: u64,
    pub shared_name: u64,
    pub shared_script: u64,
    /// The slot of a `ScopeInfo` at which its variables start.
    pub scope_variables: u64,
    pub script_line_ends: u64,
    pub bytecode_positions: u64,
    pub bytecode_start: u64,
    /// The size of the header before the instructions.
    pub instructions_start: u64,
    pub code_size: u64,
    pub code_flags: u64,
    /// Its deoptimization data, or in baseline code its bytecode. The table of positions follows.
    pub code_data: u64,
    /// The kind before it is that of builtins.
    pub kind_regexp: u64,
    /// Later kinds are optimized.
    pub kind_baseline: u64,
    /// Indexes in the deoptimization data.
    pub literals: u64,
    pub optimization_id: u64,
    pub inlining_positions: u64,
    /// Whether the outermost function is there by way of a `SharedFunctionInfoWrapper`.
    pub is_shared_wrapped: bool,
    /// The bits of flags beside each offset in a table of positions. With none, the one flag is its sign.
    pub position_flags: u32,
    pub bytecode_sizes: Box<[u8]>,
    /// `None` in a version whose `WasmCode` is not known.
    pub wasm: Option<WasmLayout>,
}

impl Layout {
    /// `None` if the file has no V8, one of an unknown version, or one that compresses pointers.
    pub fn read(file: &ElfFile<'_>) -> Option<Self> {
        // A constant that is 0 has no bytes in the file.
        let int = |name: &str| Some(file.read(file.symbol(name)?.0).map_or(0, |it| u32::from_le_bytes(it).into()));
        let get = |name: &str| int(&format!("v8dbg_{name}"));
        let any = |prefix: &str, ends: &[&str]| ends.iter().find_map(|end| get(&format!("class_{prefix}{end}")));
        get("TaggedSize").filter(|&size| size == 8)?;
        let version = (int("_ZN2v88internal7Version6major_E")?, int("_ZN2v88internal7Version6minor_E")?);
        let has_trusted_space = get("type_CodeWrapper__CODE_WRAPPER_TYPE").is_some();
        let code = get("type_Code__CODE_TYPE").filter(|_| VERSIONS.contains(&version))?;
        let bytes = get("type_ByteArray__BYTE_ARRAY_TYPE")?;
        let index = |name: &str| get(&format!("DeoptimizationData{name}Index"));
        let wasm = |code_size, code_index| {
            Some(WasmLayout {
                module_object: get("type_WasmModuleObject__WASM_MODULE_OBJECT_TYPE")?,
                instance_object: get("type_WasmInstanceObject__WASM_INSTANCE_OBJECT_TYPE"),
                trusted_foreign: get("type_TrustedForeign__TRUSTED_FOREIGN_TYPE"),
                code_size,
                code_index,
                import_frame: get("frametype_WasmToJsFrame")?,
            })
        };
        Some(Self {
            types: Types {
                first_non_string: get("FirstNonstringType")?,
                instructions: get("type_InstructionStream__INSTRUCTION_STREAM_TYPE").unwrap_or(code),
                code,
                bytecode: get("type_BytecodeArray__BYTECODE_ARRAY_TYPE")?,
                interpreter_data: get("type_InterpreterData__INTERPRETER_DATA_TYPE")?,
                shared: get("type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE")?,
                scope_info: get("type_ScopeInfo__SCOPE_INFO_TYPE")?,
                script: get("type_Script__SCRIPT_TYPE")?,
                map: get("type_Map__MAP_TYPE")?,
                tables: [bytes, get("type_TrustedByteArray__TRUSTED_BYTE_ARRAY_TYPE").unwrap_or(bytes)],
            },
            map_type: get("class_Map__instance_type__uint16_t")?,
            function_shared: get("class_JSFunction__shared__SharedFunctionInfo")?,
            shared_name: any(
                "SharedFunctionInfo__name_or_scope_info__",
                &["Object", "Tagged_Object_", "Tagged_NameOrScopeInfoT_"],
            )?,
            shared_script: any("SharedFunctionInfo__script_", &["_Tagged_HeapObject_", "or_debug_info__HeapObject"])?,
            scope_variables: get("scopeinfo_idx_first_vars")?,
            script_line_ends: get("class_Script__line_ends__Object")?,
            bytecode_positions: if has_trusted_space { 24 } else { 32 },
            // Before 11 the symbol has the header's size rounded up.
            bytecode_start: if has_trusted_space { get("class_BytecodeArray__data__uintptr_t")? } else { 54 },
            instructions_start: any(
                "",
                &["InstructionStream__instruction_start__uintptr_t", "Code__instruction_start__uintptr_t"],
            )?,
            code_size: get("class_Code__instruction_size__int").unwrap_or(56),
            code_flags: get("class_Code__flags__uint32_t").unwrap_or(48),
            code_data: if has_trusted_space { 8 } else { 16 },
            kind_regexp: if version >= (14, 0) { 4 } else { 3 },
            kind_baseline: get("CodeKindBaseline")?,
            literals: index("LiteralArray").unwrap_or(2),
            optimization_id: index("OptimizationId").unwrap_or(5),
            inlining_positions: index("InliningPositions").unwrap_or(7),
            is_shared_wrapped: index("WrappedSharedFunctionInfo").is_some(),
            position_flags: if version >= (14, 0) { 2 } else { 0 },
            bytecode_sizes: bytecode_sizes(file).unwrap_or_default(),
            wasm: match version {
                (10, 2) => wasm(32, 48),
                (11, 3) | (12, 4) => wasm(24, 44),
                (13, 6) | (14, _) => wasm(32, 56),
                _ => None,
            },
        })
    }
}

fn bytecode_sizes(file: &ElfFile<'_>) -> Option<Box<[u8]>> {
    let (address, size) = file.symbol(BYTECODE_SIZES)?;
    Some(file.read::<{ 3 * 256 }>(address)?.get(..usize::try_from(size).ok()?)?.into())
}
