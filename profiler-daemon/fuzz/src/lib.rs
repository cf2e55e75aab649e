//! What the fuzz targets share. A target is some parsers, among which an input's first byte picks.
//!
//! The harnesses are in the daemon, in a `fuzz.rs` beside what they drive. Seeds are made when a target starts.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

/// Inputs for one parser to start from.
pub type Seeds = Vec<Vec<u8>>;

/// Makes a target from pairs of a harness and its [`Seeds`].
#[macro_export]
macro_rules! target {
    ($($harness:path => $seeds:expr,)+) => {
        libfuzzer_sys::fuzz_target!(init: $crate::sow(|| vec![$($seeds),+]), |input: &[u8]| {
            let harnesses: &[fn(&[u8])] = &[$($harness),+];
            if let Some((&choice, rest)) = input.split_first() {
                harnesses[usize::from(choice) % harnesses.len()](rest);
            }
        });
    };
}

/// Writes each parser's seeds into the folder `$FUZZ_SEEDS`, if that is set.
pub fn sow(seeds: impl FnOnce() -> Vec<Seeds>) {
    let Some(folder) = env::var_os("FUZZ_SEEDS") else { return };
    for (choice, seeds) in (0u8..).zip(seeds()) {
        for (number, seed) in seeds.iter().enumerate() {
            let path = Path::new(&folder).join(format!("seed-{choice}-{number}"));
            fs::write(path, [&[choice], &seed[..]].concat()).expect("the folder of seeds can be written");
        }
    }
}

/// Seeds that are written out.
pub fn texts(texts: &[&str]) -> Seeds {
    texts.iter().map(|text| text.as_bytes().to_vec()).collect()
}

/// Runs a shell script in an empty folder, and returns the files that it leaves. `$SEEDS` is the folder `seeds`.
pub fn made_by(script: &str) -> Seeds {
    let folder = tempfile::tempdir().expect("there is a place for temporary files");
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(&folder).env("SEEDS", concat!(env!("CARGO_MANIFEST_DIR"), "/seeds"));
    assert!(shell.status().is_ok_and(|status| status.success()), "this failed: {script}");
    let mut paths: Vec<_> = fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths.iter().filter_map(|path| fs::read(path).ok()).collect()
}

/// Small ELF files, built in every way that a parser tells apart.
pub fn elf_files() -> Seeds {
    made_by(r#"sh "$SEEDS/elf.sh""#)
}

/// Numbers as little-endian bytes.
pub fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// The same, of 32 bits.
pub fn halves(halves: &[u32]) -> Vec<u8> {
    halves.iter().flat_map(|half| half.to_le_bytes()).collect()
}

/// Bytes after their length, as a harness takes a piece of its input.
pub fn piece(bytes: &[u8]) -> Vec<u8> {
    [&[u8::try_from(bytes.len()).expect("a piece is short")], bytes].concat()
}
