//! Reads of the sampled process's memory, which give 0 where they fail. `slot` says whose sample a read is for.

#[cfg(bpf_target_arch = "aarch64")]
mod aarch64;
mod direct;
mod leaf;
#[cfg(bpf_target_arch = "x86_64")]
mod x86_64;

#[cfg(bpf_target_arch = "aarch64")]
use aarch64 as page_table;
use profiler_common::slot::WAKING;
#[cfg(bpf_target_arch = "x86_64")]
use x86_64 as page_table;

pub use self::direct::set_address_space;
use crate::kernel::read_present_into;

/// Fills `buffer` from the process, or with zeroes if a page is not resident. It takes one level of calls.
#[inline(always)]
pub fn read_user_into(slot: u32, buffer: &mut [u8], address: u64) -> bool {
    slot < WAKING && read_present_into(buffer, address) || direct::read_into(slot, buffer, address)
}

/// Reads a word of the process. It takes one level of calls.
#[inline(always)]
pub fn read_user(slot: u32, address: u64) -> u64 {
    let mut word = 0u64;
    let is_read = slot < WAKING && read_present_into(bytemuck::bytes_of_mut(&mut word), address);
    if is_read { word } else { direct::read_direct_word(slot, address) }
}
