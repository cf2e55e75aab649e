//! The flags that choose which frames a profile shows.

use clap::{Args, ValueEnum};
use profiler_model::HiddenFrames;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Visibility {
    Show,
    Hide,
}

#[derive(Args)]
pub struct Frames {
    /// Whether stacks of Python, Ruby, PHP and Perl keep the interpreter's own C frames
    #[arg(long, value_name = "VIEW", default_value = "show")]
    interpreter: Visibility,
    /// Whether inlined functions are frames of their own, or are folded into their callers
    #[arg(long, value_name = "VIEW", default_value = "show")]
    inlined: Visibility,
}

impl Visibility {
    /// Its value as a parameter of the API, whose default is to show.
    pub fn parameter(self) -> Option<String> {
        (self == Self::Hide).then(|| "hide".into())
    }
}

impl Frames {
    /// The API's parameters.
    pub fn parameters(&self) -> [(&'static str, Option<String>); 2] {
        [("interpreter", self.interpreter.parameter()), ("inlined", self.inlined.parameter())]
    }

    pub fn hidden(&self) -> HiddenFrames {
        HiddenFrames { interpreter: self.interpreter == Visibility::Hide, inlined: self.inlined == Visibility::Hide }
    }
}
