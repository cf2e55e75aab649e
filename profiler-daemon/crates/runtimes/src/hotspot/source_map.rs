//! Kotlin's source maps, in the format of JSR 45.
//!
//! The code of an inline function is copied into its caller, with lines past the end of the caller's file. The stratum
//! `KotlinDebug` maps those to the call. Its entries are `LINE#FILE,COUNT:FIRST,STEP`, where each part but `LINE` and
//! `FIRST` may be absent.

use std::ops::Range;

#[derive(Default)]
pub struct SourceMap(Vec<(Range<u32>, u32)>);

impl SourceMap {
    pub fn parse(text: &str) -> Self {
        let stratum = text.lines().skip_while(|line| *line != "*S KotlinDebug");
        let entries = stratum.skip_while(|line| *line != "*L").skip(1).take_while(|line| !line.starts_with('*'));
        Self(entries.filter_map(entry).collect())
    }

    /// The line in the class's own file that a line of its tables stands for.
    pub fn line(&self, line: u32) -> u32 {
        self.0.iter().find(|(copies, _)| copies.contains(&line)).map_or(line, |(_, call)| *call)
    }
}

/// Old compilers give the number of copied lines as `COUNT`, and new ones as `STEP`.
fn entry(text: &str) -> Option<(Range<u32>, u32)> {
    let ((input, count), (first, step)) = text.split_once(':').map(|(from, to)| (counted(from), counted(to)))?;
    let (line, first): (u32, u32) = (input.split('#').next()?.parse().ok()?, first.parse().ok()?);
    Some((first..first.checked_add(count?.checked_mul(step?)?)?, line))
}

fn counted(text: &str) -> (&str, Option<u32>) {
    text.split_once(',').map_or((text, Some(1)), |(start, count)| (start, count.parse().ok()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lines_of_an_inline_function_are_those_of_its_call() {
        let map = SourceMap::parse(
            "SMAP\nA.kt\nKotlin\n*S Kotlin\n*F\n+ 1 A.kt\nAKt\n*L\n1#1,20:1\n1855#2,2:21\n\
             *S KotlinDebug\n*F\n+ 1 A.kt\nAKt\n*L\n7#1:21,2\nnonsense\n9#1,3:23\n*E\n",
        );
        assert_eq!([5, 21, 22, 23, 25, 26].map(|line| map.line(line)), [5, 7, 7, 9, 9, 26]);
    }
}
