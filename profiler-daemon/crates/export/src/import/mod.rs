//! Reads a saved profile: pprof or folded stacks, with or without gzip. The content tells which, not the name.

mod folded;
mod pprof;
mod samples;
#[cfg(test)]
mod tests;

use std::io::Read;

use flate2::read::MultiGzDecoder;
use jiff::Timestamp;
use profiler_model::Profile;

pub use self::samples::{ASSUMED_FREQUENCY, Error};

/// The largest file, also once it is unpacked. Reading takes several times this in memory.
pub const MAX_BYTES: u64 = 512 << 20;

/// What a file held.
pub struct Imported {
    /// Its samples.
    pub profile: Profile,
    /// Whether it has only counts, so that its times rest on [`ASSUMED_FREQUENCY`].
    pub has_only_counts: bool,
}

/// `name` stands for the program, and `saved_at` for the profile's end, where the file does not say.
pub fn read(bytes: &[u8], name: &str, saved_at: Timestamp) -> Result<Imported, Error> {
    let mut unpacked = Vec::new();
    let bytes = if bytes.starts_with(b"\x1f\x8b") {
        MultiGzDecoder::new(bytes).take(MAX_BYTES + 1).read_to_end(&mut unpacked).map_err(Error::Gzip)?;
        &unpacked
    } else {
        bytes
    };
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::TooLarge(MAX_BYTES));
    }
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // Protobuf is full of small numbers, which text has no use for.
    let samples = if text.contains(|c| c < '\t') {
        pprof::read(bytes, name)?
    } else if let Some(line) = text.lines().position(|it| is_malformed && it.contains(char::REPLACEMENT_CHARACTER)) {
        return Err(Error::Encoding { line: line + 1, encoding: encoding.name() });
    } else {
        folded::read(&text)?
    };
    let has_only_counts = samples.period.is_none() && !samples.profile_type().counts_micros;
    Ok(Imported { profile: samples.finish(saved_at)?, has_only_counts })
}
