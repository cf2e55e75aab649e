//! Turns a symbol into the name that a flame graph should show.

use cpp_demangle::DemangleOptions;

/// Templates can expand to megabytes, and every name is stored and sent many times.
const MAX_NAME: usize = 1024;

/// What compilers append when they split, specialise or rename a function. It is still that function.
const CLONE_MARKS: [&str; 10] =
    ["cold", "part", "isra", "constprop", "lto_priv", "localalias", "llvm", "__uniq", "specialized", "warm"];

/// The function's name in its source language: without parameters, return type, hash, version or clone suffix.
pub fn readable(symbol: &str) -> String {
    let symbol = plain(symbol);
    let mut name = Bounded(String::new());
    let demangled = rust(symbol, &mut name) || cpp(symbol, &mut name);
    if demangled { name.0 } else { shorten(symbol) }
}

/// A symbol without what the toolchain added to it.
pub fn plain(symbol: &str) -> &str {
    let symbol = symbol.split_once('@').map_or(symbol, |(name, _version)| name);
    // glibc's name for a function when it calls that itself.
    let symbol = symbol.strip_prefix("__GI_").unwrap_or(symbol);
    let is_mark = |dot: &usize| CLONE_MARKS.contains(&symbol[dot + 1..].split('.').next().unwrap_or_default());
    let dots = symbol.match_indices('.').map(|(dot, _)| dot);
    // Rust's older mangling writes `::` as `..`.
    dots.filter(|&dot| dot > 0 && !symbol[..dot].ends_with('.')).find(is_mark).map_or(symbol, |dot| &symbol[..dot])
}

/// Cuts a name to the length that is kept.
pub fn shorten(name: &str) -> String {
    let mut bounded = Bounded(String::new());
    let _ = std::fmt::Write::write_str(&mut bounded, name);
    bounded.0
}

fn rust(symbol: &str, name: &mut Bounded) -> bool {
    // Rust's older mangling is C++'s with a hash for the last component.
    let is_rust = symbol.starts_with("_R") || symbol.starts_with("_ZN") && symbol.contains("17h");
    let Some(parsed) = is_rust.then(|| rustc_demangle::try_demangle(symbol).ok()).flatten() else { return false };
    let _ = std::fmt::write(name, format_args!("{parsed:#}"));
    true
}

fn cpp(symbol: &str, name: &mut Bounded) -> bool {
    let options = DemangleOptions::new().no_params().no_return_type().hide_expression_literal_types();
    let Some(parsed) = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten() else {
        return false;
    };
    parsed.structured_demangle(name, &options).is_ok() || name.is_full()
}

/// Text that refuses to grow past [`MAX_NAME`], which also ends the work of a demangler.
struct Bounded(String);

impl Bounded {
    fn is_full(&self) -> bool {
        self.0.ends_with('…')
    }
}

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        let room = MAX_NAME.saturating_sub(self.0.len());
        if text.len() <= room {
            self.0.push_str(text);
            return Ok(());
        }
        if !self.is_full() {
            self.0.push_str(&text[..text.floor_char_boundary(room)]);
            self.0.push('…');
        }
        Err(std::fmt::Error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_as_in_the_source() {
        for (symbol, name) in [
            ("_ZN2at6native3addERKNS_6TensorES3_", "at::native::add"),
            ("_Z3maxIiET_S0_S0_", "max<int>"),
            ("_ZNK3geo5Shape4areaEv", "geo::Shape::area"),
            ("_ZL4leafi.constprop.0.isra.0", "leaf"),
            ("_ZN3app4main17h0123456789abcdefE.llvm.42", "app::main"),
            ("_ZN3app9a..part.b17h0123456789abcdefE", "app::a::part.b"),
            ("_RNvCs1234_3app4leaf", "app::leaf"),
            ("give_up.cold", "give_up"),
            ("__GI_abort", "abort"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("main._omp_fn.0", "main._omp_fn.0"),
            ("_Znot_mangled", "_Znot_mangled"),
        ] {
            assert_eq!(readable(symbol), name);
        }
    }

    #[test]
    fn a_name_that_expands_without_end_is_cut() {
        // Each template argument is a pair of the one before.
        let pairs: String = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY".chars().map(|n| format!("S0_IS{n}_S{n}_E")).collect();
        let name = readable(&format!("_Z1fI1pIiiE{}Evv", &pairs[10..]));
        assert!(name.starts_with("f<p<int, int>") && name.ends_with('…') && name.len() <= MAX_NAME + 3, "{name}");
    }
}
