//! CRuby 3.1 to 4.0.
//!
//! A fiber's control frames are an array, which `profiler-ebpf/src/runtimes/ruby` walks. Each has an environment, whose
//! flags say whether `vm_exec` was called for it, and which leads to its method. A method in C has a frame too.
//!
//! | Version | What changed |
//! | --- | --- |
//! | 3.1 | A class's name is a hidden instance variable. A short string has its length in its flags |
//! | 3.2 | A class's shape lists its instance variables. Every string has a field for its length |
//! | 3.3 | A class has a field for its name. A control frame is a word shorter. `rb_vm_exec` is no longer exported |
//! | 3.4 | The flag of singleton classes has moved |
//! | 4.0 | The fields of classes have moved |

mod detect;
mod lines;

use std::sync::Arc;

use profiler_common::interpreter::runtime;
use profiler_common::ruby::POSITION_BITS;
use profiler_model::FrameKind;

use crate::plugin::{BinaryState, Definition, ElfFile, Language, Place, Runtime};

/// `ISEQ_TYPE_TOP` and `ISEQ_TYPE_MAIN`, with their labels. A fork may not have the page of constants that those are in.
const FIXED_LABELS: [(i32, &str); 2] = [(0, "<top (required)>"), (7, "<main>")];

pub struct Ruby;

impl Runtime for Ruby {
    fn detect(&self, file: &ElfFile<'_>) -> Option<Box<dyn BinaryState>> {
        Some(Box::new(detect::find(file)?))
    }

    fn is_library(&self, name: &[u8]) -> bool {
        name.starts_with(detect::LIBRARY.as_bytes())
    }

    fn language(&self) -> Option<&'static dyn Language> {
        Some(&Self)
    }
}

impl Language for Ruby {
    fn runtime(&self) -> u32 {
        runtime::RUBY
    }

    fn kind(&self) -> FrameKind {
        FrameKind::Ruby
    }

    /// As a backtrace has it from 3.4, such as `block in Cart#total`. A class without a name is left out.
    fn name(&self, code: &Definition) -> Option<Arc<str>> {
        let fixed = || FIXED_LABELS.iter().find(|(kind, _)| *kind == code.detail).map(|(_, label)| Arc::from(*label));
        let label = code.name.clone().or_else(fixed)?;
        // Such a class may still have a temporary name, which shows its address.
        let Some(class) = code.scope.as_ref().filter(|class| !class.contains("#<")) else { return Some(label) };
        let (around, method) = label.split_at(label.rfind(" in ").map_or(0, |at| at + " in ".len()));
        Some(format!("{around}{class}{}{method}", if code.scope_format == 0 { '#' } else { '.' }).into())
    }

    fn place(&self, code: &Definition, position: i32) -> Place {
        let line =
            lines::line_at(&code.lines, &code.line_index, position.wrapping_sub(code.first_line) & POSITION_BITS);
        (position..position.saturating_add(1), line.unwrap_or(0))
    }
}
