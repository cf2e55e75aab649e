use proptest::prelude::*;

use super::bounds::{self, Bound};
use super::bytes::Bytes;
use super::{Clr, code_heap, image, pdb};
use crate::jit::image::Image;
use crate::plugin::ProcessState;

/// The frames of a sample of `then` that was taken at `time`, when the memory is that of `image`.
fn frames(clr: &Clr, then: &Image, time: u64, image: &Image) -> Vec<String> {
    let trace = image.unwind(clr, &then.sample(time));
    let lines = trace.frames.iter().filter_map(|frame| Some(&trace.name_of(frame)?.lines[0]));
    lines.map(|line| format!("{} {}:{}", line.function, line.file.as_deref().unwrap_or(""), line.line)).collect()
}

fn at(now: u64, name: &str) -> Image {
    Image { now, ..Image::of_clr(name) }
}

#[test]
fn dynamic_and_precompiled_frames_are_named_also_once_the_process_has_gone() {
    let (clr, image) = (Image::clr(), at(100, "A"));
    let expected = ["A :0", "N.T.Run /a.cs:9"];
    assert_eq!(frames(&clr, &image, 90, &image), expected);
    assert_eq!(frames(&clr, &image, 190, &Image { bytes: Vec::new(), now: 200 }), expected);
}

#[test]
fn a_look_alike_gives_no_name_to_a_sample_that_may_be_older() {
    let (clr, old) = (Image::clr(), at(100, "A"));
    frames(&clr, &old, 90, &old);
    assert_eq!(frames(&clr, &old, 110, &at(200, "B")), ["[dotnet] :0"]);
    assert_eq!(frames(&clr, &old, 210, &at(300, "B"))[0], "B :0");
}

#[test]
fn nor_to_one_that_is_young_against_the_time_between_two_reads() {
    let (clr, old) = (Image::clr(), at(100, "A"));
    frames(&clr, &old, 90, &old);
    assert_eq!(frames(&clr, &at(9990, "B"), 9990, &at(10_000, "C")), ["[dotnet] :0"]);
}

#[test]
fn a_runtime_with_a_later_contract_is_not_read() {
    let mut image = at(100, "A");
    let contract = image.bytes.windows(11).position(|text| text == b"Manager\": 2").unwrap();
    image.bytes[contract + 10] = b'3';
    let clr = Image::clr();
    assert!(frames(&clr, &image, 90, &image).is_empty() && !clr.has_names());
}

#[test]
fn a_runtime_that_has_gone_before_it_was_read_is_not_taken_for_an_unknown_one() {
    let clr = Image::clr();
    frames(&clr, &at(100, "A"), 90, &Image { bytes: Vec::new(), now: 100 });
    assert!(clr.has_names());
}

#[test]
fn only_the_first_read_of_new_collectible_code_is_provisional() {
    let (clr, sample) = (Image::clr(), at(100, "A").sample(90));
    assert_eq!([100, 140].map(|now| at(now, "A").unwind(&clr, &sample).is_provisional), [true, false]);
}

#[test]
fn code_that_outlasts_its_probation_does_not_spare_the_next_one() {
    let (clr, image) = (Image::clr(), at(100, "A"));
    let is_provisional = |now| {
        // The same method is then new again, and has not been seen to be freed.
        *clr.pc_cache.lock() = Default::default();
        at(now, "A").unwind(&clr, &image.sample(now - 10)).is_provisional
    };
    let provisional = (1..=12).map(|job| 100 * job).filter(|&now| is_provisional(now));
    assert_eq!(provisional.count(), 8);
}

#[test]
fn a_block_is_found_by_its_nibble_or_by_its_offset() {
    let map = bytemuck::cast_slice(&[0x0500_0001u32, 0, 0xe0 + 9]).to_vec();
    let starts = [47, 48, 223, 300, 600].map(|offset| code_heap::block_start(Bytes(&map), 0, offset));
    assert_eq!(starts, [None, Some(48), Some(48), Some(224), Some(224)]);
}

#[test]
fn bounds_in_nibbles_leave_out_the_prologue() {
    let bounds = bounds::decode(&[0x02, 0x01, 0x19, 0x05], false);
    assert_eq!(bounds, Some(vec![Bound { native: 9, il: 2 }]));
}

#[test]
fn a_pdb_of_another_build_gives_no_lines() {
    let bytes = image::pdb();
    let statements = |id| Some(pdb::source(&bytes, Some(id), 1)?.statements);
    assert_eq!(statements(*bytes.first_chunk().unwrap()), Some(vec![(0, 10), (4, 9)]));
    assert_eq!(statements([0; 16]), None);
}

proptest! {
    #![proptest_config(profiler_support::seeded(2048))]
    #[test]
    fn damaged_memory_ends_a_walk_without_a_panic(
        damage in prop::collection::vec((0..2100usize, prop_oneof![Just(0xff), any::<u8>()], 1..9usize), 1..4),
    ) {
        let mut image = at(100, "A");
        for (start, byte, length) in damage {
            image.bytes[start..start + length].fill(byte);
        }
        prop_assert!(frames(&Image::clr(), &image, 90, &image).len() < 100);
    }
}
