use proptest::prelude::*;

use super::Jvm;
use crate::jit::image::Image;

/// The frames of a sample of `then` that was taken at `time`, when the memory is that of `image`.
fn frames(jvm: &Jvm, then: &Image, time: u64, image: &Image) -> Vec<String> {
    image.frames(jvm, &then.sample(time))
}

fn at(now: u64, class: &str, compile_id: u64) -> Image {
    Image { now, ..Image::of_jvm(class, compile_id) }
}

#[test]
fn compiled_inlined_and_interpreted_frames_have_their_lines_also_once_the_process_has_gone() {
    let (jvm, image) = (Image::jvm(), at(100, "a/A", 1));
    let expected = ["a.A.inner:6", "a.A.outer:5", "a.A.run:5", "call_stub:0"];
    assert_eq!(frames(&jvm, &image, 90, &image), expected);
    assert_eq!(frames(&jvm, &image, 190, &Image { bytes: Vec::new(), now: 200 }), expected);
}

#[test]
fn the_end_of_a_loop_has_the_inlined_frames_of_its_safepoint_though_none_follows_in_memory() {
    let mut image = at(100, "a/A", 1);
    image.end_in_loop();
    assert_eq!(frames(&Image::jvm(), &image, 90, &image)[..2], ["a.A.inner:6", "a.A.outer:5"]);
}

#[test]
fn a_look_alike_gives_no_name_to_a_sample_that_may_be_older() {
    let (jvm, old) = (Image::jvm(), at(100, "a/A", 1));
    frames(&jvm, &old, 90, &old);
    assert_eq!(frames(&jvm, &old, 110, &at(200, "a/B", 2)), ["[java]:0", "[java]:0", "call_stub:0"]);
    assert_eq!(frames(&jvm, &old, 210, &at(300, "a/B", 2))[..3], ["a.B.inner:6", "a.B.outer:5", "a.B.run:5"]);
}

proptest! {
    #![proptest_config(profiler_support::seeded(512))]
    #[test]
    fn damaged_memory_ends_a_walk_without_a_panic(bytes in Image::of_jvm("a/A", 1).damaged()) {
        let image = Image { bytes, now: 100 };
        prop_assert!(frames(&Image::jvm(), &image, 90, &image).len() < 1000);
    }
}
