//! The digests that serve as ids of code.

/// Adds a word to a digest.
#[inline(always)]
pub fn mix(digest: u64, word: u64) -> u64 {
    let product = (digest ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ product >> 32
}
