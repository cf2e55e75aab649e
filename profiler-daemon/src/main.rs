//! The `profilerd` program.

fn main() -> std::process::ExitCode {
    profiler_daemon::main()
}
