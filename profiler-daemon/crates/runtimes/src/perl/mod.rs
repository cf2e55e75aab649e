//! Perl 5.32 to 5.44.
//!
//! Its calls are among the contexts of a list of stacks, which `profiler-ebpf/src/runtimes/perl` walks. A call that C has
//! made has no op to return to, which ends its `runops` loop. A sub in C (XS) has no context, and shows as native code.
//!
//! | Version | What changed |
//! | --- | --- |
//! | 5.34 | The interpreter's first variables are two words shorter |
//! | 5.36 | A stash's name follows its body, not its buckets. `defer` blocks have loops of their own |

mod detect;

use std::sync::Arc;

use profiler_common::definition::role;
use profiler_common::interpreter::runtime;
use profiler_common::perl::code_kind;
use profiler_model::FrameKind;

use crate::plugin::{BinaryState, Definition, ElfFile, Language, Runtime};

pub struct Perl;

impl Runtime for Perl {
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

impl Language for Perl {
    fn runtime(&self) -> u32 {
        runtime::PERL
    }

    fn kind(&self) -> FrameKind {
        FrameKind::Perl
    }

    fn name(&self, code: &Definition) -> Option<Arc<str>> {
        Some(match (code.detail, &code.scope, &code.name) {
            (code_kind::MAIN, ..) => "(main)".into(),
            (code_kind::REQUIRE, ..) => "(require)".into(),
            (code_kind::EVAL, ..) => "(eval)".into(),
            (_, Some(package), Some(name)) => format!("{package}::{name}").into(),
            (.., name) => name.clone()?,
        })
    }

    fn text(&self, bytes: &[u8], role: u16, is_utf8: u16) -> String {
        let bytes = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
        // What a hook in `@INC` has loaded is named after that hook's address.
        let hooked = bytes.strip_prefix(b"/loader/0x").and_then(|rest| rest.splitn(2, |&byte| byte == b'/').nth(1));
        let bytes = hooked.unwrap_or(bytes);
        let is_latin1 = role != role::FILE && is_utf8 == 0;
        if is_latin1 { bytes.iter().copied().map(char::from).collect() } else { String::from_utf8_lossy(bytes).into() }
    }
}

#[test]
fn a_path_does_not_show_the_address_of_its_loader() {
    assert_eq!(Perl.text(b"/loader/0x55d0c0de1230/Foo/Bar.pm\0junk", role::FILE, 0), "Foo/Bar.pm");
}
