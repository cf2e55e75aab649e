//! Compares the reader with what Go's runtime says of its own code.

use std::fs;
use std::process::Command;

use profiler_model::{ElfAddress, FileOffset, Line};
use proptest::prelude::*;

use super::table::MAX_INLINED;
use super::*;
use crate::headers::{Headers, Segment};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/programs/go/describe.go");

/// Builds and runs the program. Returns its bytes, and addresses in it with their frames, innermost first.
fn described(flags: &[&str]) -> (Vec<u8>, Vec<(ElfAddress, String)>) {
    described_by(Command::new(std::env::var("PROFILERD_TEST_GO").unwrap_or("go".into())), flags)
}

fn described_by(go: Command, flags: &[&str]) -> (Vec<u8>, Vec<(ElfAddress, String)>) {
    described_under("env", go, flags)
}

fn described_under(runner: &str, mut go: Command, flags: &[&str]) -> (Vec<u8>, Vec<(ElfAddress, String)>) {
    let directory = tempfile::tempdir().unwrap();
    let program = directory.path().join("describe");
    let built = go.arg("build").args(flags).arg("-o").arg(&program).arg(SOURCE).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let output = String::from_utf8(Command::new(runner).arg(&program).output().unwrap().stdout).unwrap();
    let bytes = fs::read(&program).unwrap();
    let base = Headers::read(&bytes[..]).unwrap().segment(object::elf::PT_LOAD).unwrap().address.0;
    let parse = |line: &str| {
        let (offset, frames) = line.split_once(' ').unwrap();
        (ElfAddress(base + offset.parse::<u64>().unwrap()), frames.to_owned())
    };
    (bytes, output.lines().map(parse).collect())
}

fn find(bytes: &[u8]) -> Option<Table> {
    Table::find(bytes, &Headers::read(bytes).unwrap())
}

fn assert_agrees_with_the_runtime(bytes: &[u8], expected: &[(ElfAddress, String)]) {
    let table = find(bytes).unwrap();
    let mut inlined = 0;
    for (address, expected) in expected {
        let lines = table.lines(bytes, *address).unwrap_or_else(|| panic!("nothing for {expected}"));
        let describe = |it: &Line| format!("{} {}:{};", it.function, it.file.as_deref().unwrap(), it.line);
        assert_eq!(&lines.iter().rev().map(describe).collect::<String>(), expected, "at {address:x?}");
        inlined += usize::from(lines.len() > 2);
    }
    assert!(expected.len() > 5000 && inlined > 0, "{} addresses, {inlined} inlined twice", expected.len());
}

#[test]
fn a_stripped_program_reads_as_its_runtime_reads_it() {
    let (mut bytes, expected) = described(&["-ldflags=-s -w"]);
    assert_agrees_with_the_runtime(&bytes, &expected);
    // `e_shoff`.
    bytes[40..48].fill(0);
    assert_agrees_with_the_runtime(&bytes, &expected);
}

#[test]
#[ignore = "builds Go's runtime again, as position-independent code and with cgo"]
fn every_way_of_linking_reads_as_its_runtime_reads_it() {
    for flags in [
        ["-buildmode=pie", "-ldflags=-s -w"],
        ["-buildmode=exe", "-ldflags=-s -w -linkmode=external"],
        ["-buildmode=pie", "-ldflags=-s -w -linkmode=external"],
        ["-buildmode=pie", "-ldflags=-s -w -linkmode=external -extldflags=-fuse-ld=lld"],
    ] {
        let (bytes, expected) = described(&flags);
        assert_agrees_with_the_runtime(&bytes, &expected);
    }
}

#[test]
#[ignore = "needs conda-forge's old releases of Go"]
fn old_releases_read_as_their_runtimes_read_them() {
    let tools = std::env::current_exe().unwrap().ancestors().nth(3).unwrap().join("tools");
    for release in ["go112", "go115", "go116", "go117"] {
        let mut go = Command::new(tools.join(release).join("go/bin/go"));
        go.env_remove("GOROOT").env("GOENV", "off").env("GOFLAGS", "").env("CGO_ENABLED", "0");
        let (bytes, expected) = described_by(go, &["-ldflags=-s -w"]);
        assert_agrees_with_the_runtime(&bytes, &expected);
    }
}

#[test]
#[ignore = "downloads Go 1.27, and builds its runtime"]
fn go_1_27_reads_as_its_runtime_reads_it() {
    let mut go = Command::new("go");
    go.env("GOTOOLCHAIN", "go1.27.3");
    let (bytes, expected) = described_by(go, &["-ldflags=-s -w"]);
    assert_agrees_with_the_runtime(&bytes, &expected);
}

#[test]
#[ignore = "builds Go's runtime again, for arm64"]
fn a_table_that_counts_in_instructions_reads_as_its_runtime_reads_it() {
    let mut go = Command::new("go");
    go.env("GOARCH", "arm64").env("CGO_ENABLED", "0");
    let (bytes, expected) = described_under("qemu-aarch64-static", go, &["-ldflags=-s -w"]);
    assert_agrees_with_the_runtime(&bytes, &expected);
}

#[test]
fn frames_tell_the_stack_pointer_and_the_functions_that_end_or_switch_a_stack() {
    let (bytes, expected) = described(&["-ldflags=-s -w"]);
    let table = find(&bytes).unwrap();
    let addresses = (table.text.0..expected.last().unwrap().0.0).step_by(2).map(ElfAddress);
    let frames: Vec<_> = addresses.filter_map(|address| Some((address, table.frame(&bytes[..], address)?))).collect();
    let of = |name: &'static str| frames.iter().filter(move |(_, frame)| frame.name == name);
    assert!(of("runtime.goexit").next().unwrap().1.top_frame);
    assert!(of("runtime.mcall").next().unwrap().1.writes_sp);
    assert!(of("runtime.main").all(|(_, frame)| !frame.top_frame && !frame.writes_sp));
    assert!(of("runtime.main").any(|(_, frame)| frame.sp_delta > 8));
    assert!(frames.iter().all(|(address, frame)| *address != frame.entry || frame.sp_delta == 0));
}

#[test]
fn other_programs_have_no_table() {
    assert!(find(&fs::read("/bin/sh").unwrap()).is_none());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_bytes_give_an_answer_or_none(
        words in prop::collection::vec(prop_oneof![9 => 0..200_u32, 1 => any::<u32>()], 1024),
        format in prop::sample::select(&[format::GO_1_13, format::GO_1_16, format::GO_1_20]),
        count in 0..64_u64,
        address in 0..200_u64,
    ) {
        let bytes: Vec<u8> = words.into_iter().flat_map(u32::to_le_bytes).collect();
        let at = FileOffset(0);
        let whole = Segment { kind: object::elf::PT_LOAD, flags: 0, address: ElfAddress(0), offset: at, size: 4096, memory_size: 4096 };
        let table = Table {
            format,
            quantum: 1,
            text: ElfAddress(0),
            count,
            names: at,
            units: at,
            files: at,
            pc_values: at,
            functions: at,
            records: at,
            function_data: Some(ElfAddress(0)),
            headers: Headers { segments: vec![whole], ..Headers::default() },
        };
        prop_assert!(table.frame(&bytes[..], ElfAddress(address)).is_none_or(|frame| frame.entry.0 <= address));
        prop_assert!(table.lines(&bytes[..], ElfAddress(address)).is_none_or(|lines| lines.len() <= MAX_INLINED + 1));
    }
}
