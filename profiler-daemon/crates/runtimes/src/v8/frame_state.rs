//! Tells how far a frame has been built, by the first instruction on any path that builds one, needs one or removes it.

use foldhash::HashSet;
use profiler_unwind::Text;

/// A search reads at most so many blocks of this size.
const MAX_BLOCKS: usize = 24;
const BLOCK: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameState<P> {
    /// The frame pointer is its caller's. The path that has shown this tells where the return address is.
    Absent(P),
    Built,
}

/// What an instruction means to a path.
pub enum Step {
    Next,
    Branch(u64),
    Jump(u64),
    /// It jumps through a pointer, as a tail call does.
    JumpsAway,
    /// It leads nowhere that is known.
    Ends,
    ShowsNoFrame,
    ShowsFrame,
}

/// What the instructions so far have done to the stack.
pub trait Path: Copy {
    /// Takes in the first instruction of `code`, which lies at `pc`, and gives its length too.
    fn step(&mut self, code: &[u8], pc: u64) -> Option<(Step, usize)>;
}

pub fn search<P: Path>(text: &dyn Text, pc: u64, path: P) -> Option<FrameState<P>> {
    let (mut paths, mut seen, mut block, mut at_jump) = (vec![(pc, path)], HashSet::default(), [0; BLOCK], None);
    'blocks: for _ in 0..MAX_BLOCKS {
        let Some((start, mut path)) = paths.pop() else { break };
        let (length, mut offset) = (text.read(start, &mut block), 0);
        while let Some((step, size)) = path.step(&block[offset..length], start.wrapping_add(offset as u64)) {
            match step {
                Step::ShowsNoFrame => return Some(FrameState::Absent(path)),
                Step::ShowsFrame => return Some(FrameState::Built),
                Step::JumpsAway => _ = at_jump.get_or_insert(FrameState::Absent(path)),
                Step::Branch(to) | Step::Jump(to) if seen.insert(to) => paths.push((to, path)),
                _ => {}
            }
            if !matches!(step, Step::Next | Step::Branch(_)) {
                continue 'blocks;
            }
            offset += size;
        }
        paths.extend((offset != 0).then_some((start.wrapping_add(offset as u64), path)));
    }
    // A `switch` may jump through a pointer too, but then other paths say more.
    at_jump
}
