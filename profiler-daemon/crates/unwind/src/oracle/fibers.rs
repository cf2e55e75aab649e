//! Writes the part of a program that runs fibers with no link to their creators: one on a stack of its own, as
//! Boost.Context makes them, and one that is copied away from the main stack and back, as greenlets are.

use super::platform::Assembly;
use super::random::Random;

const SOURCE: &str = include_str!("fibers.c");

/// Defines `void run_fibers(void)`, whose fibers call some of the first `functions`.
pub fn write(assembly: &Assembly, random: &mut Random, functions: usize) -> String {
    let (stack, end, goes_on) = random.pick(&[
        ("static", "fiber_end", "sink != 0xdeadbeef"),
        ("static", "0", "sink != 0xdeadbeef"),
        ("auto", "fiber_end", "1"),
    ]);
    let choices = [
        ("STORAGE", stack.into()),
        ("END", end.into()),
        ("GOES_ON", goes_on.into()),
        ("IN_FIBER", format!("f{}", random.below(functions))),
        ("IN_COPIED", format!("f{}", random.below(functions))),
        ("OWN_TOP", random.pick(&["&marker", "mark"]).into()),
        ("DEPTHS", format!("{}, {}, {}", random.below(8), random.below(16), random.below(32))),
    ];
    let macros: String = choices.iter().map(|(name, value)| format!("#define {name} {value}\n")).collect();
    let (switch, switcher) = ((assembly.fiber_switch)(), (assembly.switcher)(random, "beyond_fiber"));
    format!("{switch}{switcher}{}{macros}{SOURCE}", assembly.fiber_start)
}
