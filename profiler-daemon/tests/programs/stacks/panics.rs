//! Dies of a panic, or with the argument `overflow` of a stack overflow, which Rust's guard reports first.

use std::hint::black_box;

#[inline(never)]
fn give_up() {
    assert!(black_box(false), "on purpose");
}

#[inline(never)]
fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(recurse(depth + 1)) }
}

fn main() {
    if std::env::args().len() > 1 {
        black_box(recurse(0));
    }
    give_up();
    black_box(());
}
