use proptest::prelude::*;

use super::image::CLOSURE;
use crate::jit::image::Image;

fn at(now: u64, name: &str, optimization: u64) -> Image {
    Image { now, ..Image::of_v8(name, optimization) }
}

#[test]
fn optimized_inlined_and_baseline_frames_have_their_lines_also_once_the_process_has_gone() {
    let (isolates, image, expected) = (Image::isolates(), at(100, "outer", 1), ["inner:3", "outer:2", "run:1"]);
    assert_eq!(image.frames(&isolates, &image.sample(90)), expected);
    assert_eq!(Image { bytes: Vec::new(), now: 200 }.frames(&isolates, &image.sample(190)), expected);
}

#[test]
fn a_function_without_a_name_is_told_by_its_file_and_line() {
    let image = at(100, "", 1);
    assert_eq!(image.frames(&Image::isolates(), &image.sample(90))[1], "<anonymous a.js:2>:2");
}

#[test]
fn a_look_alike_gives_no_name_to_a_sample_that_may_be_older() {
    let (isolates, old) = (Image::isolates(), at(100, "old", 1));
    old.frames(&isolates, &old.sample(90));
    assert_eq!(at(200, "new", 2).frames(&isolates, &old.sample(110)), ["[javascript]:0", "run:1"]);
    assert_eq!(at(300, "new", 2).frames(&isolates, &old.sample(210)), ["inner:3", "new:2", "run:1"]);
}

#[test]
fn a_dead_function_that_still_points_at_the_bytecode_gives_no_name_to_a_frame_of_its_successor() {
    let (isolates, old, new) = (Image::isolates(), at(100, "outer", 1), at(100, "outer", 1).with_look_alike("new"));
    assert_eq!(old.frames(&isolates, &old.sample(90))[2], "run:1");
    // The same job has just found `run` unchanged.
    assert_eq!(new.frames(&isolates, &new.sample(99))[2], "new:1");

    // The successor has died as quietly, and the collector has moved the frame's closure.
    let mut later = Image { now: 200, ..new };
    let proven = later.sample(191);
    later.put(CLOSURE, &[1]);
    assert_eq!(later.frames(&isolates, &later.sample(190))[2], "[javascript]:0");
    assert_eq!(later.frames(&isolates, &proven)[2], "new:1");
}

proptest! {
    #![proptest_config(profiler_support::seeded(512))]
    #[test]
    fn damaged_memory_ends_a_walk_without_a_panic(bytes in Image::of_v8("outer", 1).damaged()) {
        let image = Image { bytes, now: 100 };
        prop_assert!(image.frames(&Image::isolates(), &image.sample(90)).len() < 10_000);
    }
}
