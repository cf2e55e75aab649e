//! Finds the offsets of struct members in the kernel's BTF.
//!
//! General readers build every one of its 100,000 types, which would be most of the daemon's start-up time and memory.
//! This one only notes where each type starts.

use anyhow::{Context, Result};

const MAGIC: u32 = 0xeb9f;
const POINTER: u32 = 2;
const ARRAY: u32 = 3;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
const ENUM: u32 = 6;
/// Typedef, volatile, const, restrict and type tag: each stands for the type that it refers to.
const TRANSPARENT: [u32; 5] = [8, 9, 10, 11, 18];
/// Anonymous members and typedefs nest no deeper than this in a sound file.
const MAX_NESTING: u32 = 16;

/// An index of a BTF file.
pub struct Btf<'a> {
    strings: &'a [u8],
    /// Each type's bytes. Its id is its index plus one.
    types: Vec<&'a [u8]>,
    /// The named structs, with their ids.
    structs: foldhash::HashMap<&'a [u8], u32>,
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(index.checked_mul(4)?..)?.first_chunk()?))
}

fn kind(entry: &[u8]) -> Option<u32> {
    Some(word(entry, 1)? >> 24 & 0x1f)
}

fn entry_size(entry: &[u8]) -> Option<usize> {
    let items = word(entry, 1)? as usize & 0xffff;
    let extra = match kind(entry)? {
        1 | 14 | 17 => 4,
        ARRAY => 12,
        STRUCT | UNION | 15 | 19 => 12 * items,
        ENUM | 13 => 8 * items,
        POINTER | 7..=12 | 16 | 18 => 0,
        _ => return None,
    };
    Some(12 + extra)
}

impl<'a> Btf<'a> {
    /// Indexes the content of `/sys/kernel/btf/vmlinux`.
    pub fn parse(file: &'a [u8]) -> Option<Self> {
        let body =
            file.get(word(file, 1)? as usize..).filter(|_| word(file, 0).is_some_and(|w| w & 0xffff == MAGIC))?;
        let section = |index| body.get(word(file, index)? as usize..)?.get(..word(file, index + 1)? as usize);
        let (mut rest, strings) = (section(2)?, section(4)?);
        let mut btf = Self { strings, types: Vec::new(), structs: foldhash::HashMap::default() };
        // A kind from a future kernel ends the index. The structs that matter come early.
        while let Some((entry, after)) = entry_size(rest).and_then(|size| rest.split_at_checked(size)) {
            btf.types.push(entry);
            if kind(entry) == Some(STRUCT) {
                let (name, id) = (btf.name(entry)?, btf.types.len() as u32);
                btf.structs.entry(name).or_insert(id);
            }
            rest = after;
        }
        Some(btf)
    }

    /// The offset of a member, given as `struct.member.member`. An element of an array goes by an enum's constant.
    pub fn offset(&self, path: &str) -> Result<u32> {
        let mut names = path.split('.').map(str::as_bytes);
        let outer = names.next().and_then(|name| self.structs.get(name));
        let found = outer.and_then(|&outer| {
            names.try_fold((outer, 0u32), |(id, offset), name| {
                let (id, further) = self.member(id, name, MAX_NESTING)?;
                Some((id, offset.checked_add(further)?))
            })
        });
        Ok(found.with_context(|| format!("this kernel's BTF has no {path}: please report its version as a bug"))?.1)
    }

    fn name(&self, entry: &[u8]) -> Option<&'a [u8]> {
        self.strings.get(word(entry, 0)? as usize..)?.split(|&byte| byte == 0).next()
    }

    /// The type and the offset of a member, which may lie inside anonymous ones.
    fn member(&self, id: u32, name: &[u8], nesting: u32) -> Option<(u32, u32)> {
        let (entry, nesting) = (*self.types.get(id.checked_sub(1)? as usize)?, nesting.checked_sub(1)?);
        match kind(entry)? {
            STRUCT | UNION => entry.get(12..)?.chunks_exact(12).find_map(|member| {
                // The top byte may hold the width of a bit field.
                let (id, offset) = (word(member, 1)?, (word(member, 2)? & 0xff_ffff) / 8);
                match self.name(member)? {
                    b"" => self.member(id, name, nesting).map(|(id, inner)| (id, offset.wrapping_add(inner))),
                    own => (own == name).then_some((id, offset)),
                }
            }),
            ARRAY => {
                let element = word(entry, 3)?;
                Some((element, self.constant(name)?.checked_mul(self.size(element, nesting)?)?))
            }
            other if TRANSPARENT.contains(&other) => self.member(word(entry, 2)?, name, nesting),
            _ => None,
        }
    }

    fn size(&self, id: u32, nesting: u32) -> Option<u32> {
        let entry = *self.types.get(id.checked_sub(1)? as usize)?;
        match kind(entry)? {
            POINTER => Some(size_of::<usize>() as u32),
            STRUCT | UNION => word(entry, 2),
            other if TRANSPARENT.contains(&other) => self.size(word(entry, 2)?, nesting.checked_sub(1)?),
            _ => None,
        }
    }

    fn constant(&self, name: &[u8]) -> Option<u32> {
        let enums = self.types.iter().filter(|entry| kind(entry) == Some(ENUM));
        let mut constants = enums.flat_map(|entry| entry[12..].chunks_exact(8));
        word(constants.find(|constant| self.name(constant) == Some(name))?, 1)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// `struct outer { int pad; union { inner_t a; }; }`, where `inner_t` is `struct { int pad; int b; }`.
    fn example() -> Vec<u8> {
        let strings = b"\0outer\0pad\0a\0b\0";
        let types: [&[u32]; 5] = [
            &[0, 1 << 24, 4, 32],
            &[0, STRUCT << 24 | 2, 8, 7, 1, 0, 13, 1, 32],
            &[0, 8 << 24, 2],
            &[0, UNION << 24 | 1, 8, 11, 3, 0],
            &[1, STRUCT << 24 | 2, 16, 7, 1, 0, 0, 4, 64],
        ];
        let length = types.concat().len() as u32 * 4;
        let words = [&[0x1_0000 | MAGIC, 24, 0, length, length, strings.len() as u32][..], &types.concat()].concat();
        [bytemuck::cast_slice(&words), &strings[..]].concat()
    }

    #[test]
    fn finds_members_through_anonymous_unions_and_typedefs() {
        let file = example();
        let btf = Btf::parse(&file).unwrap();
        assert_eq!(btf.offset("outer.a").unwrap(), 8);
        assert_eq!(btf.offset("outer.a.b").unwrap(), 12);
        assert!(btf.offset("outer.b").unwrap_err().to_string().contains("no outer.b"));
    }

    proptest! {
        #![proptest_config(profiler_support::seeded(512))]
        #[test]
        fn damaged_files_give_no_panic(damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..8)) {
            let mut file = example();
            for (at, byte) in damage {
                *at.get_mut(&mut file) = byte;
            }
            if let Some(btf) = Btf::parse(&file) {
                prop_assert!(btf.offset("no.such.member").is_err());
                let _ = btf.offset("outer.a.b");
            }
        }
    }
}
