//! `DotNetRuntimeContractDescriptor`, in which the runtime lists its offsets as JSON, since .NET 9.

use serde_json::Value;

use super::bytes::Bytes;

const MAGIC: [u8; 8] = *b"DNCCDAC\0";
/// That of .NET 10 has 9 KiB.
const MAX_JSON: u64 = 256 << 10;
/// No object of the runtime is larger.
const MAX_OFFSET: u64 = 1 << 16;

pub struct Descriptor {
    json: Value,
    /// The array of addresses that globals refer to by index.
    pointers: u64,
}

impl Descriptor {
    pub fn read(memory: Bytes<'_>, address: u64) -> Option<Self> {
        let size =
            memory.u32(address, 12).filter(|&size| size <= MAX_JSON && memory.array(address, 0) == Some(MAGIC))?;
        let json = serde_json::from_slice(&memory.vec(memory.pointer(address, 16)?, size)?).ok()?;
        Some(Self { json, pointers: memory.pointer(address, 32)? })
    }

    /// The version of an algorithm, such as the one that finds code.
    pub fn contract(&self, name: &str) -> Option<u64> {
        self.json["contracts"][name].as_u64()
    }

    /// The offset of `Type.Field`. The field `!` stands for the type's size.
    pub fn offset(&self, name: &str) -> Option<u64> {
        let (owner, field) = name.split_once('.')?;
        let entry = &self.json["types"][owner][field];
        entry.as_u64().or_else(|| entry[0].as_u64()).filter(|&offset| offset < MAX_OFFSET)
    }

    /// The address of a global variable.
    pub fn address(&self, memory: Bytes<'_>, name: &str) -> Option<u64> {
        memory.pointer(self.pointers, self.json["globals"][name][0][0].as_u64()?.checked_mul(8)?)
    }
}
