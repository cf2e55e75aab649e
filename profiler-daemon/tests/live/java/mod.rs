//! Java frames, from real JVMs. Debian's is in the default run, and conda-forge's in the full one.

mod churn;
mod perf_map;
mod reports;
mod stacks;

use crate::support::{Process, Recording, Sandbox};

const DEBIAN: &str = if cfg!(target_arch = "aarch64") {
    "/usr/lib/jvm/java-17-openjdk-arm64"
} else {
    "/usr/lib/jvm/java-17-openjdk-amd64"
};

/// A JDK, with a program of `tests/programs/java` built in a sandbox.
struct Jdk {
    sandbox: Sandbox,
    home: String,
}

impl Jdk {
    fn new(home: &str, program: &str) -> Self {
        let sandbox = Sandbox::new();
        sandbox.shell(&format!("{home}/bin/javac -Xlint:all -Werror -d . $PROGRAMS/java/{program}.java"));
        Self { sandbox, home: home.into() }
    }

    /// With `Shapes` and its native methods.
    fn with_shapes(home: &str) -> Self {
        let jdk = Self::new(home, "Shapes");
        let headers = [format!("-I{DEBIAN}/include"), format!("-I{DEBIAN}/include/linux")];
        jdk.sandbox.compile("java/shapes.c", &["-shared", "-fPIC", &headers[0], &headers[1]]);
        jdk
    }

    /// `arguments` are separated by spaces. The JVM would leave its counters in `/tmp` when it is killed.
    fn command(&self, arguments: &str) -> Vec<String> {
        let own = [
            format!("{}/bin/java", self.home),
            "-XX:-UsePerfData".into(),
            format!("-Dlibrary={}", self.sandbox.path("shapes")),
        ];
        own.into_iter().chain(arguments.split_whitespace().map(str::to_owned)).collect()
    }

    #[track_caller]
    fn record(&self, flags: &[&str], arguments: &str) -> Recording {
        self.sandbox.record(flags, &self.command(arguments).iter().map(String::as_str).collect::<Vec<_>>())
    }

    fn start(&self, arguments: &str) -> Process {
        let command = self.command(arguments);
        self.sandbox.spawn(self.sandbox.command(&command[0]).args(&command[1..]))
    }
}

macro_rules! on_conda_forge {
    ($($environment:ident: $($flags:literal)*),*) => {$(
        mod $environment {
            fn home() -> String {
                crate::support::tool(stringify!($environment), "")
            }

            #[test]
            #[ignore = "needs conda-forge's JDK"]
            fn stacks_names_and_lines_are_right() {
                super::stacks::check_shapes(&home(), "");
                super::stacks::check_lines(&home());
                super::reports::check_crash(&home());
                super::reports::check_deadlock(&home());
            }

            #[test]
            #[ignore = "needs conda-forge's JDK"]
            fn each_tier_and_collector_is_unwound() {
                for flags in ["-Xint", "-XX:TieredStopAtLevel=1", $($flags),*] {
                    super::stacks::check_shapes(&home(), flags);
                }
            }

            #[test]
            #[ignore = "needs conda-forge's JDK"]
            fn no_name_is_stale() {
                super::churn::check_churn(&home());
            }
        }
    )*};
}

on_conda_forge!(
    java8: "-XX:+UseConcMarkSweepGC" "-XX:+UseG1GC",
    java11: "-XX:+UseParallelGC -XX:+PreserveFramePointer",
    java17: "-XX:+UseZGC" "-XX:+UseShenandoahGC",
    java21: "-XX:+UseZGC -XX:+ZGenerational" "-XX:+UseSerialGC -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints",
    java24: "-XX:+UseG1GC",
    java25: "-XX:+UseG1GC -XX:+UseCompactObjectHeaders" "-XX:+UseZGC" "-XX:+UseShenandoahGC"
);
