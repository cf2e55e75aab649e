//! Keeps an optimising compiler busy: each use of the macro instantiates the standard collections afresh.

use std::collections::{BTreeMap, BinaryHeap, HashMap};

macro_rules! exercise {
    ($($size:literal)*) => {$(
        let keys: Vec<[u16; $size]> = std::env::args().map(|argument| [argument.len() as u16; $size]).collect();
        let mut tree: BTreeMap<_, _> = keys.iter().map(|key| (*key, format!("{key:?}"))).collect();
        tree.retain(|key, _| key[0] > 1);
        let table: HashMap<_, _> = tree.into_iter().collect();
        let mut sorted = table.into_iter().collect::<BinaryHeap<_>>().into_vec();
        sorted.sort_unstable();
        println!("{sorted:?}");
    )*};
}

fn main() {
    exercise!(1 2 3 4 5 6 7 8 9 10 11 12);
}
