//! The fuzz harnesses of .NET's memory and files.

use super::arch::UnwindInfo;
use super::metadata::Declaration;
use super::{bounds, image, names, pdb};
use crate::jit::image::Image;

/// A runtime's memory and a PDB, for [`dotnet_memory`] and [`dotnet_parts`] to start from.
pub fn dotnet_examples() -> [Vec<u8>; 2] {
    [Image::of_clr("A").bytes, image::pdb()]
}

/// Takes the input for a runtime's memory, and unwinds the thread that it has, twice.
pub fn dotnet_memory(input: &[u8]) {
    let (mut image, clr) = (Image { bytes: input.into(), now: 1 }, Image::clr());
    image.unwind(&clr, &image.sample(0));
    image.now = 3;
    image.unwind(&clr, &image.sample(2));
}

/// Takes the input for a PDB, bounds, unwind codes, an epilogue, and the names of types and a method.
pub fn dotnet_parts(input: &[u8]) {
    pdb::source(&input.to_vec(), None, 1);
    bounds::decode(input, false);
    bounds::decode(input, true);
    UnwindInfo(input.into()).interrupted_rule(&(0..64), 8, |_| Some(input.into()));
    let mut types: Vec<_> = String::from_utf8_lossy(input).split('+').map(str::to_owned).collect();
    let method = types.pop().unwrap_or_default();
    names::function(&Declaration { namespace: String::new(), types, method });
}
