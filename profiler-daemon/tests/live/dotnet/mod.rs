//! .NET frames, from real runtimes. Debian has none, so all of these need conda-forge's.

mod churn;
mod perf_map;
mod reports;
mod stacks;

use crate::support::{Process, Recording, Sandbox, tool};

/// An SDK, with a program of `tests/programs` built in a sandbox.
struct Sdk {
    sandbox: Sandbox,
    root: String,
    program: String,
}

impl Sdk {
    /// `source` has no extension, and `flags` are the compiler's.
    fn new(environment: &str, source: &str, flags: &str) -> Self {
        let (sandbox, root) = (Sandbox::new(), tool(environment, "lib/dotnet"));
        sandbox.shell(&format!("sh $PROGRAMS/dotnet/build.sh {root} $PROGRAMS/{source}.cs {flags}"));
        Self { sandbox, root, program: source.rsplit('/').next().unwrap().into() }
    }

    /// With `Shapes`, its PDB and its native functions.
    fn with_shapes(environment: &str) -> Self {
        let sdk = Self::new(environment, "dotnet/Shapes", "-debug:portable");
        sdk.sandbox.compile("dotnet/shapes.c", &["-shared", "-fPIC"]);
        sdk
    }

    /// A shell's command. The runtime would leave its sockets in `/tmp` when it is killed, and with PGO it would inline
    /// what the tests look for.
    fn command(&self, settings: &str, arguments: &str) -> String {
        let Self { root, program, .. } = self;
        format!("env DOTNET_EnableDiagnostics=0 DOTNET_TieredPGO=0 {settings} {root}/dotnet {program}.dll {arguments}")
    }

    #[track_caller]
    fn record(&self, flags: &[&str], settings: &str, arguments: &str) -> Recording {
        self.sandbox.record(flags, &self.command(settings, arguments).split_whitespace().collect::<Vec<_>>())
    }

    fn start(&self, settings: &str, arguments: &str) -> Process {
        let command = self.command(settings, arguments);
        self.sandbox.spawn(self.sandbox.command("env").args(command.split_whitespace().skip(1)))
    }
}

macro_rules! on_each_version {
    ($($module:ident::$test:ident),*) => {
        on_each_version!(dotnet8: $($module::$test),*);
        on_each_version!(dotnet9: $($module::$test),*);
        on_each_version!(dotnet10: $($module::$test),*);
    };
    ($environment:ident: $($module:ident::$test:ident),*) => {
        mod $environment {$(
            #[test]
            #[ignore = "needs conda-forge's .NET"]
            fn $test() {
                super::$module::$test(stringify!($environment));
            }
        )*}
    };
}

on_each_version!(
    stacks::every_kind_of_frame_is_named_with_no_flag,
    stacks::lines_come_from_a_pdb_that_matches,
    stacks::a_single_file_program_is_named,
    churn::no_name_is_stale,
    reports::reports_dumps_and_wall_time_have_managed_frames
);
