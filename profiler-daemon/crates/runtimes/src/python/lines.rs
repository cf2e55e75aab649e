//! Reads a code object's line table, which has had three formats.

use std::ops::Range;

use profiler_common::python::linkage;

use crate::plugin::Place;

/// In 3.10, the change of line that stands for none.
const NO_LINE: i8 = -128;
/// From 3.11, the kinds of entry. Those below the first stay on the line, and give only columns.
const ONE_LINE: Range<u8> = 10..13;
const NO_COLUMNS: u8 = 13;
const LONG: u8 = 14;
const NO_LOCATION: u8 = 15;
/// Set in an entry's first byte, and in no other.
const START: u8 = 0x80;

/// Each run of instructions with its line in `co_lnotab`. A pair has the bytes until the line changes, and by how much.
fn lnotab_entries(table: &[u8], first_line: i32) -> impl Iterator<Item = Place> {
    let (mut end, mut line) = (0i32, first_line);
    table.as_chunks().0.iter().map(Some).chain([None]).map(move |pair| {
        let (start, own) = (end, line);
        end = pair.map_or(i32::MAX, |&[bytes, _]| end.saturating_add(bytes.into()));
        line = line.wrapping_add(pair.map_or(0, |[_, change]| change.cast_signed().into()));
        (start / 2..end / 2, own.try_into().unwrap_or(0))
    })
}

/// The same in 3.10, where the change comes before the bytes.
fn pair_entries(table: &[u8], first_line: i32) -> impl Iterator<Item = Place> {
    let (mut end, mut line) = (0i32, first_line);
    table.as_chunks().0.iter().map(move |&[bytes, change]: &[u8; 2]| {
        let (start, change) = (end, Some(change.cast_signed()).filter(|&change| change != NO_LINE));
        (end, line) = (end.saturating_add(bytes.into()), line.wrapping_add(change.unwrap_or(0).into()));
        (start / 2..end / 2, change.and_then(|_| line.try_into().ok()).unwrap_or(0))
    })
}

/// The same from 3.11. The line is 0 for instructions that have none.
fn location_entries(table: &[u8], first_line: i32) -> impl Iterator<Item = Place> {
    let (mut end, mut line) = (0i32, first_line);
    table.chunk_by(|_, next| next & START == 0).filter_map(move |entry| {
        let (head, rest) = entry.split_first()?;
        let kind = head >> 3 & 15;
        line = line.wrapping_add(match kind {
            NO_COLUMNS | LONG => signed(rest),
            _ if ONE_LINE.contains(&kind) => (kind - ONE_LINE.start).into(),
            _ => 0,
        });
        let start = end;
        end = end.saturating_add(i32::from(head & 7) + 1);
        Some((start..end, if kind == NO_LOCATION { 0 } else { line.try_into().unwrap_or(0) }))
    })
}

/// Six bits to a byte, the lowest first, with the sign in the lowest bit of all.
fn signed(bytes: &[u8]) -> i32 {
    let length = bytes.iter().position(|byte| byte & 0x40 == 0).map_or(0, |last| last + 1);
    let number = bytes[..length].iter().rev().fold(0u32, |number, byte| number << 6 | u32::from(byte & 0x3f));
    let size = (number >> 1).cast_signed();
    if number & 1 == 0 { size } else { -size }
}

/// The line of an instruction, with all the instructions around it that have the same. Past the table's end it is 0.
pub fn line_at(table: &[u8], linkage: u8, first_line: i32, position: i32) -> Place {
    match linkage {
        linkage::EXECUTING_FRAMES => find(lnotab_entries(table, first_line), position),
        linkage::STARTED_FRAMES => find(pair_entries(table, first_line), position),
        _ => find(location_entries(table, first_line), position),
    }
}

fn find(entries: impl Iterator<Item = Place>, position: i32) -> Place {
    let mut run = (0..0, 0);
    for (instructions, line) in entries {
        if line == run.1 {
            run.0.end = instructions.end;
        } else if run.0.contains(&position) {
            return run;
        } else {
            run = (instructions, line);
        }
    }
    if run.0.contains(&position) { run } else { (run.0.end..i32::MAX, 0) }
}
