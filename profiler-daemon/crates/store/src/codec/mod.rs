//! Profiles and reports as the blobs that the database holds. Every decoder checks what it reads.
//!
//! A window's samples are a *set* of blobs: an [`Index`] of its totals, and a [`Block`] of stacks for each program.
//! Blocks refer to locations by their numbers in a dictionary, which many sets share.

pub mod blob;
mod block;
mod block_encoder;
mod class;
mod dictionary;
mod gaps;
mod index;
mod proto;
mod shape;
mod timed;
pub mod v1;
mod varints;

use profiler_model::{Count, ProfileType};

pub use self::block::Block;
pub use self::block_encoder::BlockEncoder;
pub use self::class::{Class, ClassCache};
pub use self::dictionary::{DictionaryReader, DictionarySize, DictionaryWriter, List};
pub use self::index::{Index, Owner, Program, Role, Row};
pub use self::timed::{decode_timed, encode_timed};
pub use self::v1::{decode_profile, decode_report, encode_profile, encode_report};
use crate::error::Error;

pub const DANGLING: Error = Error::Damaged("a record refers to one that does not exist");

/// The number under which a type's windows are stored.
pub fn type_code(profile_type: ProfileType) -> i64 {
    proto::code(&proto::TYPES, profile_type.name).into()
}

/// The type that is stored under this number.
pub fn type_of(code: i64) -> ProfileType {
    ProfileType::ALL.into_iter().find(|&it| type_code(it) == code).unwrap_or(ProfileType::CPU)
}

/// A value is stored as what it has beyond `samples * period`, which is mostly nothing.
fn extra_value(count: Count, period: u64) -> u64 {
    varints::zigzag(count.value.wrapping_sub(count.samples.wrapping_mul(period)).cast_signed())
}

fn count(samples: u64, period: u64, extra_value: u64) -> Count {
    Count { samples, value: samples.wrapping_mul(period).wrapping_add_signed(varints::unzigzag(extra_value)) }
}
