//! The steps by which a window is thinned. Each makes it smaller, and the first ones cost no function any time.
//!
//! | Level | Gives up, in rare stacks |
//! | --- | --- |
//! | 1 | Lines and addresses |
//! | 2 | Which of a program's many small processes ran them |
//! | 3, 4 | Recursion, and functions with under 0.005% and 0.04% of the window |
//! | 5 and up | All past the last caller with 2, 4, 8... samples |

use profiler_model::{FunctionTimes, Profile, Thinning};

/// The samples that a stack needs to keep its lines, and to stay whole at levels 3 and 4.
const COMMON: u64 = 16;
/// A program with fewer samples costs little and has little to spare, so it stays a level behind for each halving.
const LARGE_PROGRAM: u64 = 8_192;
const MAX_LEVELS_BEHIND: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Level(pub i64);

impl Level {
    pub const FULL: Self = Self(0);
    pub const FUNCTIONS: Self = Self(1);
    pub const POOLED: Self = Self(2);
    pub const HOT_FUNCTIONS: Self = Self(3);
    /// No window has as many samples as this level asks of a stack.
    pub const LAST: Self = Self(40);
    /// No window has this level. It marks a summary.
    pub const SUMMARY: Self = Self(-1);

    pub fn next(self) -> Self {
        Self(self.0 + 1).min(Self::LAST)
    }

    /// The level of a program with this many samples, in a window of this level.
    pub fn of_program(self, samples: u64) -> Self {
        let behind = (LARGE_PROGRAM / samples.max(1)).checked_ilog2().unwrap_or(0).min(MAX_LEVELS_BEHIND);
        Self(self.0 - i64::from(behind)).max(self.min(Self::FUNCTIONS))
    }

    /// Thins a program's stacks. Pools are the caller's part. From [`Self::HOT_FUNCTIONS`] on, `times` must have
    /// the whole window.
    pub fn apply(self, profile: &mut Profile, window_samples: u64, times: &FunctionTimes) {
        let sample = profile.profile_type.usual_sample();
        let stacks = sample << (self.0 - 4).max(0);
        if self >= Self::FUNCTIONS {
            profile.thin(Thinning::Lines(COMMON * stacks));
        }
        if self >= Self::HOT_FUNCTIONS {
            let functions = window_samples / if self == Self::HOT_FUNCTIONS { 20_000 } else { 2_500 };
            profile.thin(Thinning::Functions { stacks: COMMON * stacks, functions, times });
        }
        if stacks > sample {
            profile.thin(Thinning::Stacks(stacks));
        }
    }
}
