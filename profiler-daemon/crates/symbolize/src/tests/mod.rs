//! Tests of the whole stage, with the real child and files that real tools made.

mod debug_files;
mod debuginfod;
mod faults;
mod symbols;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use profiler_binary::headers::Headers;
use profiler_binary::{Fingerprint, OpenBinary, Root};
use profiler_model::{ElfAddress, Line, Module};

use super::{Options, Symbolizer};

/// What `outer` in `inlined.c` is at its call, when its DWARF is read.
const INLINED_CALL: &str = "outer inlined.c:22;first_inlined inlined.c:17;second_inlined inlined.c:12";
/// Moves `app`'s symbols and DWARF to `app.debug`. `whole` stays as it was.
const SPLIT_OFF: &str = "gcc -O2 -g $SOURCE -o whole; objcopy --only-keep-debug whole app.debug; strip whole -o app";
/// Sets `$BY_ID` to the path of `app`'s debug file within a debug directory.
const BY_ID: &str = r"BY_ID=.build-id/$(readelf -n app | sed -n 's|.*Build ID: \(..\)|\1/|p').debug";

/// A scratch directory.
struct Scratch(tempfile::TempDir);

impl Scratch {
    fn after(script: &str) -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        scratch.shell(script);
        scratch
    }

    /// `$SOURCE` is `inlined.c`.
    fn shell(&self, script: &str) -> String {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/programs/names/inlined.c");
        let output =
            Command::new("sh").args(["-ec", script]).env("SOURCE", source).current_dir(&self.0).output().unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn open(&self, name: &str) -> OpenBinary {
        open(&self.path(name), self.path(name).to_str().unwrap(), Path::new("/"))
    }

    /// Where `nm` says that a function is.
    fn function(&self, file: &str, name: &str) -> Range<u64> {
        let line = self.shell(&format!("nm -S {file} | grep -F ' {name}' | head -1"));
        let mut numbers = line.split(' ').map(|field| u64::from_str_radix(field, 16).unwrap());
        let start = numbers.next().unwrap();
        start..start + numbers.next().unwrap()
    }

    /// The chains of `outer` in `app`, from a new symbolizer.
    fn outer_chains(&self, options: Options) -> BTreeSet<String> {
        chains(&mut Symbolizer::new(options), &self.open("app"), self.function("whole", "outer"))
    }
}

/// The file at `path`, as a process whose root is `root` would have it at `seen_as`.
fn open(path: &Path, seen_as: &str, root: &Path) -> OpenBinary {
    let mut hasher = DefaultHasher::new();
    fs::read(path).unwrap().hash(&mut hasher);
    let fingerprint = Fingerprint(hasher.finish().into());
    OpenBinary {
        fingerprint,
        own: fingerprint,
        module: Arc::new(Module { path: seen_as.into(), build_id: String::new() }),
        file: Arc::new(File::open(path).unwrap()),
        root: Some(Arc::new(Root::at(root).unwrap())),
    }
}

fn section(binary: &OpenBinary, name: &str) -> Range<u64> {
    let headers = Headers::read(&*binary.file).unwrap();
    headers.section(name).map_or(0..0, |section| section.address.0..section.address.0 + section.size)
}

/// What the addresses are called, each as `function file:line;inlined file:line`.
fn chains(symbolizer: &mut Symbolizer, binary: &OpenBinary, addresses: Range<u64>) -> BTreeSet<String> {
    let describe = |line: &Line| match &line.file {
        Some(file) => format!("{} {}:{}", line.function, file.rsplit('/').next().unwrap(), line.line),
        None => line.function.to_string(),
    };
    let addresses: Vec<_> = addresses.map(ElfAddress).collect();
    let locations = symbolizer.name_file(binary, &addresses).locations;
    assert!(locations.iter().map(|location| ElfAddress(location.offset)).eq(addresses));
    locations.iter().map(|location| location.lines.iter().map(describe).collect::<Vec<_>>().join(";")).collect()
}

/// The outermost functions of the addresses.
fn functions(binary: &OpenBinary, addresses: Range<u64>) -> BTreeSet<String> {
    let addresses: Vec<_> = addresses.map(ElfAddress).collect();
    let locations = Symbolizer::new(Options::default()).name_file(binary, &addresses).locations;
    locations.iter().map(|location| location.lines[0].function.to_string()).collect()
}

fn only(name: &str) -> BTreeSet<String> {
    BTreeSet::from([name.to_owned()])
}

#[track_caller]
fn assert_has_dwarf(chains: &BTreeSet<String>) {
    assert!(chains.contains(INLINED_CALL) && chains.iter().all(|chain| chain.starts_with("outer ")), "{chains:#?}");
}

#[track_caller]
fn assert_offsets(names: &BTreeSet<String>) {
    assert!(!names.is_empty() && names.iter().all(|name| name.starts_with("app+0x")), "{names:#?}");
}

#[track_caller]
fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "timed out waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn libc_path() -> String {
    format!("/lib/{}-linux-gnu/libc.so.6", std::env::consts::ARCH)
}
