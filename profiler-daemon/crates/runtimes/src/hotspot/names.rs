//! Turns the names in a class file into those that the program's author knows, and that are the same in every run.

/// A class that has one of these in its name is generated, and what follows is a counter or an address.
const GENERATED: [&str; 6] = [
    "$$Lambda",
    "/$Proxy",
    "/GeneratedMethodAccessor",
    "/GeneratedConstructorAccessor",
    "/GeneratedSerializationConstructorAccessor",
    "$$InjectedInvoker",
];
/// The package of a proxy has a counter too.
const PROXY_PACKAGE: &str = "jdk/proxy";

/// How Scala spells the characters of an operator.
const OPERATORS: [(&str, &str); 18] = [
    ("$tilde", "~"),
    ("$eq", "="),
    ("$less", "<"),
    ("$greater", ">"),
    ("$bang", "!"),
    ("$hash", "#"),
    ("$percent", "%"),
    ("$up", "^"),
    ("$amp", "&"),
    ("$bar", "|"),
    ("$times", "*"),
    ("$div", "/"),
    ("$plus", "+"),
    ("$minus", "-"),
    ("$colon", ":"),
    ("$bslash", "\\"),
    ("$qmark", "?"),
    ("$at", "@"),
];
/// The length of the digest that Kotlin appends to a function that takes a value class.
const KOTLIN_DIGEST: usize = 7;

/// `package.Class.method`. `file` tells the language.
pub fn function(class: &str, method: &str, file: &str) -> String {
    let class = stable_class(class).replace('/', ".");
    if file.ends_with(".scala") {
        format!("{}.{}", with_operators(class.strip_suffix('$').unwrap_or(&class)), with_operators(method))
    } else if file.ends_with(".kt") {
        format!("{class}.{}", without_digest(method))
    } else {
        format!("{class}.{method}")
    }
}

/// The path of a class's source file, if that lies in its package's directory.
pub fn source_path(class: &str, file: &str) -> String {
    class.rsplit_once('/').map_or_else(|| file.into(), |(package, _)| format!("{package}/{file}"))
}

fn stable_class(class: &str) -> String {
    // A hidden class ends in its address.
    let class = class.split_once("+0x").map_or(class, |(name, _)| name);
    let is_counter = |rest: &str| rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b'$');
    let Some(end) = GENERATED.iter().find_map(|mark| Some(class.rfind(mark)? + mark.len())) else {
        return class.into();
    };
    let class = if is_counter(&class[end..]) { &class[..end] } else { class };
    match class.strip_prefix(PROXY_PACKAGE) {
        Some(rest) => format!("{PROXY_PACKAGE}{}", rest.trim_start_matches(|it: char| it.is_ascii_digit())),
        None => class.into(),
    }
}

/// A word such as `$update` only starts like an operator's, and is kept.
fn with_operators(mut name: &str) -> String {
    let mut plain = String::new();
    while let Some(next) = name.chars().next() {
        let operator = OPERATORS.iter().find_map(|(word, sign)| {
            let rest = name.strip_prefix(word).filter(|rest| !rest.starts_with(char::is_alphanumeric))?;
            Some((*sign, rest))
        });
        let (text, rest) = operator.unwrap_or_else(|| name.split_at(next.len_utf8()));
        plain.push_str(text);
        name = rest;
    }
    plain
}

/// The digest is in base 64, so it may have hyphens itself. A suffix such as `$default` may follow it.
fn without_digest(method: &str) -> String {
    let Some((name, mangled)) = method.split_once('-') else { return method.into() };
    let (digest, suffix) = mangled.split_at(mangled.find('$').unwrap_or(mangled.len()));
    // A name in backticks may have a hyphen too, but then seldom a capital or a digit after it.
    let is_digest = digest.len() == KOTLIN_DIGEST && digest.contains(|it: char| !it.is_lowercase() && it != ' ');
    if is_digest || digest == "impl" { format!("{name}{suffix}") } else { method.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_generated_class_has_one_name_in_every_run_and_version() {
        for class in ["a/B$$Lambda$17", "a/B$$Lambda$3+0x00007f0c0c000a08", "a/B$$Lambda+0x000000007b040210"] {
            assert_eq!(function(class, "run", ""), "a.B$$Lambda.run");
        }
        assert_eq!(function("jdk/proxy2/$Proxy41", "get", ""), "jdk.proxy.$Proxy.get");
        assert_eq!(function("sun/reflect/GeneratedMethodAccessor9", "f", ""), "sun.reflect.GeneratedMethodAccessor.f");
        assert_eq!(function("java/lang/invoke/LambdaForm$MH+0x0800", "f", ""), "java.lang.invoke.LambdaForm$MH.f");
        assert_eq!(function("a/B$1", "lambda$main$0", "B.java"), "a.B$1.lambda$main$0");
    }

    #[test]
    fn scala_has_its_operators_and_objects() {
        assert_eq!(function("scala/$colon$colon", "$plus$plus", "List.scala"), "scala.::.++");
        assert_eq!(function("a/Main$", "$anonfun$update$1", "Main.scala"), "a.Main.$anonfun$update$1");
        assert_eq!(function("a/B", "size_$eq", "B.scala"), "a.B.size_=");
        assert_eq!(function("a/B$", "$plus", "B.java"), "a.B$.$plus");
    }

    #[test]
    fn kotlin_has_no_digests() {
        assert_eq!(function("a/MainKt", "delay-VtjQ1oo$default", "Main.kt"), "a.MainKt.delay$default");
        assert_eq!(function("a/Id", "toString-impl", "Id.kt"), "a.Id.toString");
        assert_eq!(function("a/Test", "is well-behaved", "Test.kt"), "a.Test.is well-behaved");
    }
}
