//! Turns the names that the C# compiler makes up into those that a method's author wrote.
//!
//! | Compiled | Shown |
//! | --- | --- |
//! | ``Box`1+Inner.Open`` | `Box.Inner.Open` |
//! | `Type+<Run>d__3.MoveNext`, the body of an async method or an iterator | `Type.Run` |
//! | `Type+<>c.<Run>b__3_0` | `Type.Run.<lambda>` |
//! | `Type.<Run>g__Local\|3_0` | `Type.Run.Local` |
//! | `Program.<Main>$`, the top-level statements | `Program.Main` |

use super::metadata::Declaration;

/// An async lambda in top-level statements has three levels.
const MAX_LEVELS: usize = 8;

/// The two parts of `<origin>suffix`. The origin may have angle brackets of its own, and the suffix has none.
fn split(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix('<')?.rsplit_once('>')
}

/// What the author wrote for a method that the compiler may have derived from it.
fn source_name(name: &str, levels: usize) -> String {
    let Some((origin, suffix)) = split(name).filter(|(origin, _)| !origin.is_empty() && levels > 0) else {
        return name.to_owned();
    };
    let origin = source_name(origin, levels - 1);
    match suffix.strip_prefix("g__").and_then(|local| local.split('|').next()) {
        Some(local) => format!("{origin}.{local}"),
        None if suffix.starts_with("b__") => format!("{origin}.<lambda>"),
        None if suffix == "$" || suffix.is_empty() => origin,
        None => name.to_owned(),
    }
}

/// `Namespace.Type.Method`.
pub fn function(Declaration { namespace, types, method }: &Declaration) -> String {
    let (mut parts, mut method) = (vec![namespace.clone()], source_name(method, MAX_LEVELS));
    for name in types {
        let name = name.rsplit_once('`').filter(|(_, arity)| arity.parse::<u16>().is_ok()).map_or(&**name, |it| it.0);
        match split(name) {
            // It holds lambdas, and what they capture.
            Some(("", suffix)) if suffix.starts_with('c') => {}
            // A state machine has dashes for the dots in its method's name.
            Some((origin, suffix)) if suffix == "d" || suffix.starts_with("d__") => {
                parts.push(source_name(&origin.replace('-', "."), MAX_LEVELS));
                if method == "MoveNext" {
                    method.clear();
                }
            }
            _ => parts.push(name.to_owned()),
        }
    }
    parts.push(method);
    parts.retain(|part| !part.is_empty());
    parts.join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generated_names_become_those_of_the_source() {
        for (types, method, shown) in [
            ("Box`1+Inner", ".ctor", "N.Box.Inner..ctor"),
            ("T+<Run>d__3`2", "MoveNext", "N.T.Run"),
            ("T+<Run>d__3", "System.IDisposable.Dispose", "N.T.Run.System.IDisposable.Dispose"),
            ("T+<I<U>-Run>d__3", "MoveNext", "N.T.I<U>.Run"),
            ("T+<>c__DisplayClass3_0`1", "<Run>b__0", "N.T.Run.<lambda>"),
            ("T+<>c+<<<Main>$>b__0_0>d", "MoveNext", "N.T.Main.<lambda>"),
            ("T", "<Run>g__Local|3_0", "N.T.Run.Local"),
            ("T", "<Main>", "N.T.Main"),
            ("<>f__AnonymousType0`1", "MoveNext", "N.<>f__AnonymousType0.MoveNext"),
        ] {
            let types = types.split('+').map(str::to_owned).collect();
            assert_eq!(function(&Declaration { namespace: "N".into(), types, method: method.into() }), shown);
        }
    }
}
