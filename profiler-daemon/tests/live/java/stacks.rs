//! Known call chains, in every kind of frame.

use super::{DEBIAN, Jdk};
use crate::support::{Folded, PROFILERD, Stack, tool};

const SHAPES: &str = "inlined lambda reflection methodHandle jni callback deep intrinsic allocate exceptions";
const TO_LEAF: [&str; 2] = ["Shapes.middle", "Shapes.leaf"];

/// Asserts that the stacks which have `marker` are whole, and that they are `right` below it.
#[track_caller]
fn assert_shape(stacks: &Folded, shape: &str, marker: &str, right: impl Fn(&Stack) -> bool) {
    let own = stacks.filter(|stack| stack.has(&[shape]) && stack.has_part(marker));
    own.assert_share(0.99, |stack| {
        stack.runs_through(&["start_thread", "JavaMain", "call_stub"])
            && stack.has(&["Shapes.main", "Shapes.once", shape])
            && right(stack)
    });
}

pub fn check_shapes(home: &str, flags: &str) {
    eprintln!("With the flags {flags:?}");
    let stacks = Jdk::with_shapes(home).record(&[], &format!("{flags} Shapes {SHAPES}")).stacks;
    stacks.assert_share(0.99, |stack| !stack.is_damaged());
    let direct = |chain: &[&'static str]| {
        let chain = [chain, &TO_LEAF].concat();
        move |stack: &Stack| stack.has(&chain)
    };
    let through = |parts: &'static [&str]| move |stack: &Stack| stack.runs_through(parts) && stack.has(&TO_LEAF);
    assert_shape(&stacks, "Shapes.inlined", "Shapes.leaf", direct(&["Shapes.inlined"]));
    let lambda = ["Shapes.lambda", "Shapes$$Lambda.applyAsLong", "Shapes.lambda$lambda$0"];
    assert_shape(&stacks, "Shapes.lambda", "Shapes.leaf", direct(&lambda));
    assert_shape(&stacks, "Shapes.reflection", "Shapes.leaf", through(&["java.lang.reflect.Method.invoke"]));
    assert_shape(&stacks, "Shapes.methodHandle", "Shapes.leaf", through(&["java.lang.invoke.", "invokeStatic"]));
    let to_c = ["Shapes.jni", "Shapes.throughC", "Java_Shapes_throughC"];
    assert_shape(&stacks, "Shapes.jni", "c_leaf", |stack| stack.has(&[&to_c[..], &["c_leaf"]].concat()));
    assert_shape(
        &stacks,
        "Shapes.callback",
        "Shapes.leaf",
        through(&["Java_Shapes_throughC", "call_back", "call_stub"]),
    );
    let deep = [&["Shapes.deep"][..], &["Shapes.recurse"; 2001], &["Shapes.throughC"]].concat();
    assert_shape(&stacks, "Shapes.deep", "Shapes.leaf", |stack| stack.has(&deep));
    // Since 24 the JVM does not export its stubs' entry points.
    let is_in_stub = |stack: &Stack| stack.has(&["updateBytesCRC32"]) || stack.runs_through(&["StubRoutines (initial"]);
    assert_shape(&stacks.filter(is_in_stub), "Shapes.intrinsic", "", |stack| !stack.has(&["Shapes.leaf"]));
    assert_shape(&stacks, "Shapes.allocate", "Shapes.allocate", |stack| !stack.has(&["Shapes.leaf"]));
    let failing =
        [&["Shapes.exceptions"][..], &["Shapes.fail"; 11], &["java.lang.IllegalStateException.<init>"]].concat();
    assert_shape(&stacks, "Shapes.exceptions", "fillInStackTrace", |stack| stack.has(&failing));
}

pub fn check_lines(home: &str) {
    let jdk = Jdk::with_shapes(home);
    let java = jdk.command("-Dseconds=1 Shapes inlined").join(" ");
    jdk.sandbox.shell(&format!("{PROFILERD} record --frequency 499 -o app.pb.gz -- {java}"));
    jdk.sandbox.assert_marked_lines("app.pb.gz", "java/Shapes.java", "Shapes.", &["inlined", "middle", "leaf"]);
}

#[test]
fn every_kind_of_frame_is_named_with_no_flag() {
    check_shapes(DEBIAN, "");
}

#[test]
#[ignore = "is long"]
fn short_calls_have_their_callers_in_each_tier() {
    let (jdk, apart) = (Jdk::new(DEBIAN, "Calls"), "-XX:CompileCommand=dontinline,Calls*::*");
    let adapted = format!("-XX:TieredStopAtLevel=1 {apart} -XX:CompileCommand=exclude,Calls::second");
    let tiers = ["-Xint", &adapted, &format!("-XX:-TieredCompilation {apart}"), ""];
    let commands = tiers.map(|flags| jdk.command(&format!("-Xbatch -Xmx32m {flags} Calls")).join(" "));
    let chain = ["Calls.main", "Calls.first", "Calls.second", ".third", "Calls.fourth", "Calls.fifth"];
    jdk.sandbox.assert_short_calls(&commands, &chain);
}

#[test]
fn inlined_methods_have_their_lines() {
    check_lines(DEBIAN);
}

#[test]
fn a_stripped_jvm_in_a_container_that_is_older_than_the_daemon_is_named_from_the_first_sample() {
    let jdk = Jdk::with_shapes(DEBIAN);
    let (sandbox, java) = (&jdk.sandbox, jdk.command("-Dseconds=1000 Shapes inlined").join(" "));
    sandbox.shell(&format!("strip -o libjvm.so {DEBIAN}/lib/server/libjvm.so"));
    let script = format!("mount --bind libjvm.so {DEBIAN}/lib/server/libjvm.so; exec {java} >out");
    let container = ["--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec", &script];
    let _running = sandbox.spawn(sandbox.command("unshare").args(container));
    let record =
        || Folded::parse(&sandbox.shell(&format!("{PROFILERD} record --comm java -d 1s --frequency 499 -o -")));
    crate::support::wait_until("the JVM to start", || record().with("Shapes.leaf").samples() > 0);
    let stacks = record().filter(|stack| stack.is_truncated() || stack.runs_through(&["_[j]"]));
    stacks.assert_share(1.0, |stack| stack.runs_through(&["libjvm.so+0x", "call_stub"]) && !stack.has(&["[java]"]));
    stacks.assert_share(0.9, |stack| stack.has(&["Shapes.once", "Shapes.inlined", "Shapes.middle", "Shapes.leaf"]));
}

#[test]
#[ignore = "needs conda-forge's JDK"]
fn virtual_threads_are_on_their_carriers_and_foreign_functions_call_back() {
    let stacks = Jdk::new(&tool("java25", ""), "Virtual").record(&[], "Virtual").stacks;
    stacks.assert_share(0.99, |stack| !stack.is_truncated());
    let carrier = ["start_thread", "ForkJoinWorkerThread.run", "VirtualThread.runContinuation", "Continuation.run"];
    let (leaves, task) = (stacks.with("Virtual.leaf"), ["Virtual.task", "Virtual.leaf"]);
    leaves.with("Virtual.task").assert_share(0.99, |stack| {
        let is_whole = stack.runs_through(&["Continuation.enterSpecial", "Continuation.enter", "VirtualThread.run"]);
        stack.runs_through(&carrier) && stack.has(&task) && is_whole != stack.has(&["[gap]"])
    });
    let foreign = ["JavaMain", "Virtual.sort", "qsort", "Virtual.compare", "Virtual.leaf"];
    leaves.filter(|stack| !stack.has(&task)).assert_share(0.99, |stack| stack.runs_through(&foreign));
}
