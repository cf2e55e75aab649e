//! Code that is deoptimized and freed, and classes that are unloaded, as fast as the JVM can.

use super::{DEBIAN, Jdk};
use crate::support::Stack;

const BITS: usize = 10;
const FLAGS: &str = "-XX:ReservedCodeCacheSize=3m -Xbatch -XX:+UseSerialGC -Xmx16m -XX:+IgnoreUnrecognizedVMOptions \
    -XX:SweeperThreshold=0 -XX:CompileCommand=quiet -XX:CompileCommand=dontinline,Churn*::outer*";

/// Whether the frames of a copy are those of the one whose number the path spells, as far as frames are known.
fn is_right(stack: &Stack) -> bool {
    let is_copy = |frame: &&String| frame.starts_with("Churn$Copy") && !frame.ends_with("<init>");
    let Some(first) = stack.frames.iter().position(|frame| is_copy(&frame)) else { return true };
    let (path, own) = stack.frames.split_at(first);
    let bit = |frame: &String| ["Churn.zero", "Churn.one"].iter().position(|name| name == frame);
    let bits: Vec<_> = path.iter().filter_map(bit).collect();
    if bits.len() != BITS {
        return stack.is_damaged();
    }
    let number = format!("{:04}", bits.iter().fold(0, |number, bit| 2 * number + bit));
    let chain = ["applyAsLong".into(), format!("outer{number}"), format!("inner{number}")];
    let chain = chain.map(|method| format!("Churn$Copy{number}.{method}"));
    let copies: Vec<_> = own.iter().filter(is_copy).cloned().collect();
    copies.iter().all(|frame| chain.contains(frame)) && (stack.is_damaged() || chain.starts_with(&copies))
}

pub fn check_churn(home: &str) {
    let jdk = Jdk::new(home, "Churn");
    // In the first, most copies are gone before they are read. In the second they live long enough to be named.
    for (arguments, least_named) in [("Churn 3 1", 0.0), ("-Dturns=200000 Churn 4 2", 0.5)] {
        let stacks = jdk.record(&["--frequency", "1999"], &format!("{FLAGS} {arguments}")).stacks;
        let own = stacks.filter(|stack| stack.is_truncated() || stack.has(&["Churn.spell"]));
        let count = |keep: &dyn Fn(&Stack) -> bool| own.filter(keep).samples();
        let (named, wrong) = (count(&|stack| !stack.is_damaged()), count(&|stack| !is_right(stack)));
        eprintln!("{home} {arguments}: {} stacks, {named} whole and named, {wrong} wrong", own.samples());
        own.assert_share(0.999, is_right);
        own.assert_share(least_named, |stack| !stack.is_damaged());
    }
}

#[test]
fn no_name_is_stale() {
    check_churn(DEBIAN);
}
