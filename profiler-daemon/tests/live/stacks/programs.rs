//! Real programs that were built without frame pointers.

use crate::support::{PROGRAMS, Sandbox, free_port};

/// Asserts that 99% of the stacks of the processes called `comm` reach their root.
#[track_caller]
fn assert_complete(sandbox: &Sandbox, comm: &str, script: &str) {
    let recording = sandbox.record(&[], &["sh", "-ec", script]);
    assert!(recording.status.success());
    recording.stacks.filter(|stack| stack.comm.starts_with(comm)).assert_share(0.99, |stack| !stack.is_truncated());
}

const HEAVY_CPP: &str =
    "#include <regex>\nint main(int, char **v) { return std::regex_match(v[0], std::regex(v[1])); }";

#[test]
fn redis_under_load() {
    let port = free_port();
    let script = format!(
        "redis-server --bind 127.0.0.1 --port {port} --save '' >/dev/null & until redis-cli -p {port} ping; do sleep 0.1; done
         redis-benchmark -p {port} -q -n 20000 -t set,get,lpush; redis-cli -p {port} shutdown; wait"
    );
    assert_complete(&Sandbox::new(), "redis-server", &script);
}

#[test]
fn openssl_speed() {
    assert_complete(&Sandbox::new(), "openssl", "openssl speed -seconds 1 -bytes 4096 sha256 rsa2048");
}

#[test]
fn gcc_compiling_cpp() {
    let sandbox = Sandbox::new();
    assert_complete(&sandbox, "cc1plus", &format!("g++ -c {}", sandbox.write("heavy.cpp", HEAVY_CPP)));
}

#[test]
#[ignore = "compiles for several seconds"]
fn clang_optimising_cpp() {
    let sandbox = Sandbox::new();
    assert_complete(&sandbox, "clang", &format!("clang++ -O2 -c {}", sandbox.write("heavy.cpp", HEAVY_CPP)));
}

#[test]
#[ignore = "compiles for several seconds"]
fn rustc_optimising() {
    assert_complete(&Sandbox::new(), "rustc", &format!("rustc -O --edition 2024 {PROGRAMS}/stacks/collections.rs"));
}
