//! What a profile measures.

use std::str::FromStr;

use super::series::Count;

const MICROSECOND: u64 = 1_000;
/// What a sample stands for at the usual rate.
const USUAL_PERIOD: u64 = 10_000_000;

/// The quantity that a profile's values stand for. Different types are merged only into their sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProfileType {
    /// The name in pprof, OTLP and JSON, such as `cpu`.
    pub name: &'static str,
    /// The name in text for people, as in "CPU profile" and "2.00 s of CPU".
    pub title: &'static str,
    /// What it means that a profile has no samples.
    pub when_empty: &'static str,
    /// The unit of every value, and of the sampling period.
    pub unit: Unit,
    /// How values of different times combine.
    pub aggregation: Aggregation,
    /// Whether its counts of "samples" are microseconds. One wait may be a million times as long as another, and all
    /// that goes by counts, such as widths, ratios and thinning, must go by time.
    pub counts_micros: bool,
}

impl ProfileType {
    /// The time that threads ran on a CPU.
    pub const CPU: Self = Self {
        name: "cpu",
        title: "CPU",
        when_empty: "nothing that was selected ran on a CPU",
        unit: Unit::Nanoseconds,
        aggregation: Aggregation::Sum,
        counts_micros: false,
    };

    /// The time that threads did not run.
    pub const OFF_CPU: Self = Self {
        name: "off-cpu",
        title: "Off-CPU",
        when_empty: "nothing that was selected waited",
        counts_micros: true,
        ..Self::CPU
    };

    /// The sum of those two. It is never stored.
    pub const WALL: Self =
        Self { name: "wall", title: "Wall", when_empty: "nothing that was selected ran or waited", ..Self::OFF_CPU };

    /// Every type that can be asked for.
    pub const ALL: [Self; 3] = [Self::CPU, Self::OFF_CPU, Self::WALL];

    /// The types that are collected for it.
    pub fn parts(self) -> impl Iterator<Item = Self> {
        let parts = if self == Self::WALL { [Some(Self::CPU), Some(Self::OFF_CPU)] } else { [Some(self), None] };
        parts.into_iter().flatten()
    }

    /// Whether `other` is this type or one of its parts.
    pub fn includes(self, other: Self) -> bool {
        self == other || self.parts().any(|part| part == other)
    }

    /// The types all of whose parts are there.
    pub fn made_of(has_part: impl Fn(Self) -> bool) -> Vec<Self> {
        Self::ALL.into_iter().filter(|it| it.parts().all(&has_part)).collect()
    }

    /// What its counts are of.
    pub fn count_name(self) -> &'static str {
        if self.counts_micros { "µs" } else { "samples" }
    }

    /// The value of one count, if a sample stands for `sampled`.
    pub fn period(self, sampled: u64) -> u64 {
        if self.counts_micros { MICROSECOND } else { sampled }
    }

    /// A count of this type or of one of its parts, as this type has it.
    pub fn recount(self, count: Count) -> Count {
        let micros = || (count.value.saturating_add(MICROSECOND / 2) / MICROSECOND).max(1);
        if self.counts_micros { Count { samples: micros(), ..count } } else { count }
    }

    /// The count that weighs as much as one CPU sample does.
    pub fn usual_sample(self) -> u64 {
        self.recount(Count { samples: 1, value: USUAL_PERIOD }).samples
    }

    /// Whether a later value replaces an earlier one.
    pub fn is_level(self) -> bool {
        self.aggregation == Aggregation::Level
    }

    /// A value in words, such as `2.00 s of CPU`.
    pub fn describe(self, value: f64) -> String {
        let name = match self {
            Self::OFF_CPU => "off-CPU time",
            Self::WALL => "wall time",
            _ => self.title,
        };
        format!("{:.2} {} of {name}", self.unit.for_display(value), self.unit.display_symbol())
    }
}

impl FromStr for ProfileType {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL.into_iter().find(|it| it.name == name).ok_or("unknown profile type; use cpu, off-cpu or wall")
    }
}

/// How a profile type's values of different times combine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregation {
    /// They add up, as time does.
    Sum,
    /// The latest holds, as with memory in use.
    Level,
}

/// The unit of a profile's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Time.
    Nanoseconds,
    /// Memory.
    Bytes,
}

impl Unit {
    /// The name in pprof, OTLP and speedscope.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Nanoseconds => "nanoseconds",
            Self::Bytes => "bytes",
        }
    }

    /// The symbol of the unit that tables use.
    pub fn display_symbol(self) -> &'static str {
        if self == Self::Bytes { "MB" } else { "s" }
    }

    /// Converts a value to the unit of [`Self::display_symbol`].
    pub fn for_display(self, value: f64) -> f64 {
        value / if self == Self::Bytes { 1e6 } else { 1e9 }
    }
}
