//! Checks the names in the perf map of a JVM whose version is not known.
//!
//! The map is a snapshot of the code cache: the JVM goes on freeing methods and reusing their addresses, and writes nothing
//! more. The map was written before the sample and the check comes after it, so a name that passes held in between.

use super::code_cache::is_nmethod;
use super::layout::Layout;
use crate::jit::memory::Memory;
use crate::perf::MAX_NAME;

/// Whether `address` holds other code than the function `listed`. It is `None` if the memory does not tell.
pub fn contradicts(layout: &Layout, memory: Memory<'_>, address: u64, listed: &str) -> Option<bool> {
    let identity = layout.code_cache.find(memory, address)?.map(|header| header.identity);
    // The pointer to the method is cleared when the code is dead, some time before its block is freed.
    let Some(identity) =
        identity.filter(|it| it.method != 0 && memory.c_string(it.name).is_some_and(|it| is_nmethod(&it)))
    else {
        return Some(is_external_name(listed));
    };
    let method = layout.method.read(memory, identity.method)?;
    let descriptor = layout.method.descriptor(memory, &method)?;
    Some(!Method::new(&method.class, method.name, &descriptor).is_called(listed))
}

struct Method {
    name: String,
    /// As `Method::external_name` prints it, such as `int java.lang.String.indexOf(int, int)`.
    external_name: String,
}

/// Whether `name` has the form in which HotSpot's own map lists a method. No stub's name has it.
fn is_external_name(name: &str) -> bool {
    let words = name.split_once('(').and_then(|(before, _)| before.split_once(' '));
    words.is_some_and(|(result, method)| !result.contains("::") && method.contains('.') && !method.contains(' '))
}

impl Method {
    /// `descriptor` is such as `(ILjava/lang/String;)V`.
    fn new(class: &str, name: String, descriptor: &str) -> Self {
        let (parameters, result) = descriptor.trim_start_matches('(').split_once(')').unwrap_or((descriptor, ""));
        let external_name = format!("{} {class}.{name}({})", type_names(result), type_names(parameters));
        Self { name, external_name }
    }

    /// Whether `listed` may be this method. Agents write maps in formats of their own, so of those only the method's
    /// bare name is expected.
    fn is_called(&self, listed: &str) -> bool {
        if !is_external_name(listed) {
            return listed.contains(&self.name);
        }
        // Packages are separated by `/` or `.`, and a hidden class has its suffix after `+` or `/`. A long name is cut.
        let plain = |byte| if matches!(byte, b'/' | b'+') { b'.' } else { byte };
        listed.bytes().zip(self.external_name.bytes()).take(MAX_NAME / 2).all(|(a, b)| plain(a) == plain(b))
    }
}

/// The types of a list of field descriptors, as Java writes them.
fn type_names(mut descriptors: &str) -> String {
    let mut names = Vec::new();
    while !descriptors.is_empty() {
        let element = descriptors.trim_start_matches('[');
        let dimensions = descriptors.len() - element.len();
        let Some((kind, rest)) = element.split_at_checked(1) else { break };
        let (name, rest) = match kind {
            "L" => rest.split_once(';').unwrap_or((rest, "")),
            "B" => ("byte", rest),
            "C" => ("char", rest),
            "D" => ("double", rest),
            "F" => ("float", rest),
            "I" => ("int", rest),
            "J" => ("long", rest),
            "S" => ("short", rest),
            "Z" => ("boolean", rest),
            _ => ("void", rest),
        };
        names.push(format!("{name}{}", "[]".repeat(dimensions)));
        descriptors = rest;
    }
    names.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_method_is_told_from_its_overloads_and_from_stubs() {
        let method = Method::new("a/B$$Lambda$1+0x08", "run".into(), "(I[[Ljava/lang/String;)[J");
        assert!(method.is_called("long[] a.B$$Lambda$1/0x08.run(int, java.lang.String[][])"));
        assert!(method.is_called("La/B$$Lambda$1;::run"));
        for other in ["long[] a.B$$Lambda$1/0x08.run(int)", "long[] a.C.run(int, java.lang.String[][])", "Interpreter"]
        {
            assert!(!method.is_called(other), "{other}");
        }
    }

    #[test]
    fn no_stub_has_the_name_of_a_method() {
        for stub in ["StubRoutines (1)", "I2C/C2I adapters(0xbb)", "C1 temporary CodeBuffer", "a.B.run"] {
            assert!(!is_external_name(stub), "{stub}");
        }
        assert!(is_external_name("void App.main(java.lang.String[])"));
    }
}
