//! PHP 7.4 to 8.5.
//!
//! Its frames are a linked list in the heap, which `profiler-ebpf/src/runtimes/php` walks. One that `execute_ex` was called
//! for has a flag. A function in C has a frame too, and a fiber's list goes on with that of the code which has resumed it.
//!
//! | Version | What changed |
//! | --- | --- |
//! | 8.0 | Functions have attributes, and generators are a word shorter. Opcache has a JIT |
//! | 8.1 | Fibers |
//! | 8.2 to 8.4 | The fields of functions have moved in each. From 8.4 a closure's name says where it is written |
//! | 8.5 | The executor's globals have grown |

mod detect;

use std::sync::Arc;

use profiler_common::interpreter::runtime;
use profiler_common::php::code_kind;
use profiler_model::FrameKind;

use crate::plugin::{BinaryState, Definition, ElfFile, Language, Runtime};

pub struct Php;

impl Runtime for Php {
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

impl Language for Php {
    fn runtime(&self) -> u32 {
        runtime::PHP
    }

    fn kind(&self) -> FrameKind {
        FrameKind::Php
    }

    fn name(&self, code: &Definition) -> Option<Arc<str>> {
        Some(match (code.detail, &code.scope, &code.name) {
            (code_kind::MAIN, ..) => "{main}".into(),
            (code_kind::INCLUDE, ..) => "{include}".into(),
            (code_kind::EVAL, ..) => "{eval}".into(),
            (_, Some(class), Some(name)) if !name.starts_with("{closure:") => format!("{class}::{name}").into(),
            (.., name) => name.clone()?,
        })
    }
}
