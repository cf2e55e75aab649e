//! Dynamic methods that are freed, and assemblies that are unloaded, as fast as the runtime can.

use super::Sdk;
use crate::support::Stack;

const BITS: usize = 10;

/// Whether the frames of a copy are those of the one whose number the path spells.
fn is_right(stack: &Stack) -> bool {
    let is_copy = |frame: &&String| frame.starts_with("Copy");
    let Some(first) = stack.frames.iter().position(|frame| is_copy(&frame)) else { return true };
    let (path, own) = stack.frames.split_at(first);
    let bit = |frame: &String| ["Churn.Zero", "Churn.One"].iter().position(|name| name == frame);
    let bits: Vec<_> = path.iter().filter_map(bit).collect();
    if bits.len() != BITS {
        return stack.is_damaged();
    }
    let number = format!("{:04}", bits.iter().fold(0, |number, bit| 2 * number + bit));
    let chain = ["Outer", "Inner"].map(|method| format!("Copy{number}.{method}{number}"));
    chain.starts_with(&own.iter().filter(is_copy).cloned().collect::<Vec<_>>())
}

pub fn no_name_is_stale(environment: &str) {
    let sdk = Sdk::new(environment, "dotnet/Churn", "");
    // With few turns, most copies are gone before they are read. With many they live long enough to be named.
    for (arguments, least_named) in
        [("Emit 2 2000000", 0.0), ("Load 2 2000000", 0.0), ("Emit 3 1000000000", 0.5), ("Load 3 300000000", 0.5)]
    {
        let stacks = sdk.record(&["--frequency", "1999"], "", arguments).stacks;
        let own = stacks.filter(|stack| stack.is_truncated() || stack.has(&["Churn.Spell"]));
        let count = |keep: &dyn Fn(&Stack) -> bool| own.filter(keep).samples();
        let (named, wrong) = (count(&|stack| !stack.is_damaged()), count(&|stack| !is_right(stack)));
        eprintln!("{environment} {arguments}: {} stacks, {named} whole and named, {wrong} wrong", own.samples());
        own.assert_share(0.999, is_right);
        own.assert_share(least_named, |stack| !stack.is_damaged());
    }
}
