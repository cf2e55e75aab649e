//! Known call chains, in every kind of frame.

use super::Sdk;
use crate::support::{Folded, PROFILERD, PROGRAMS, Stack, wait_until};

/// The write barrier has a small share of `Stubs`.
const SHAPES: &str = "Plain Generic PInvoke Callback Deep Async Lambda Library Funclets Null StackAlloc Dynamic \
    Stubs Stubs Stubs Stubs Stubs";
const LEAF: &str = "Demo.Shapes.Leaf";

fn is_whole(stack: &Stack) -> bool {
    !stack.is_damaged() && !stack.has(&["[jit]"])
}

/// Asserts that a shape's stacks which reach the end of `chain` have exactly that below the shape.
#[track_caller]
fn assert_shape(stacks: &Folded, shape: &str, chain: &[&str]) {
    let shape = format!("Demo.Shapes.{shape}");
    let whole = [&["Demo.Shapes.Main", "Demo.Shapes.Repeat", &shape], chain].concat();
    let own = stacks.with(&shape).with(chain.last().unwrap());
    own.assert_share(1.0, |stack| stack.runs_through(&["coreclr_execute_assembly"]) && stack.has(&whole));
}

pub fn every_kind_of_frame_is_named_with_no_flag(environment: &str) {
    let sdk = Sdk::with_shapes(environment);
    let stacks = sdk.record(&["--frequency", "1999"], "", &format!("0.4 {SHAPES}")).stacks;
    stacks.assert_share(0.995, is_whole);
    assert_shape(&stacks, "Plain", &[LEAF]);
    assert_shape(&stacks, "StackAlloc", &[LEAF]);
    assert_shape(&stacks, "Generic", &["Demo.Box.Inner.Open", LEAF]);
    assert_shape(&stacks, "Dynamic", &["Emitted", LEAF]);
    assert_shape(&stacks, "Deep", &[&["Demo.Shapes.Recurse"; 2001][..], &[LEAF]].concat());
    let lambda = ["Demo.Shapes.Invoke", "Demo.Shapes.Lambda.<lambda>", "Demo.Shapes.Lambda.Local", LEAF];
    assert_shape(&stacks, "Lambda", &lambda);
    assert_shape(
        &stacks,
        "Library",
        &["System.Collections.Generic.List.ForEach", "Demo.Shapes.Library.<lambda>", LEAF],
    );
    assert_shape(&stacks, "Stubs", &["Demo.Shapes.Small", "JIT_WriteBarrier"]);

    let assert_through = |frame: &str, marker: &str, parts: &[&str]| {
        stacks.with(frame).with(marker).assert_share(1.0, |stack| stack.runs_through(parts));
    };
    assert_through("Demo.Shapes.Stubs", "CLR stub", &["Shapes.Main", "Shapes.Stubs", "CLR stub"]);
    assert_through("through_c", "c_leaf", &["Shapes.Main", "Shapes.PInvoke", "Native.Call", "through_c", "c_leaf"]);
    assert_through("through_c", LEAF, &["Shapes.Main", "Shapes.Callback", "through_c", "Demo.Native.Back", LEAF]);
    assert_through(
        "Demo.Shapes.Awaits",
        LEAF,
        &["start_thread", "ThreadPoolWorkQueue.Dispatch", "Shapes.Awaits", LEAF],
    );
    // A handler runs above the frames that have thrown.
    assert_through("Demo.Shapes.Funclets", LEAF, &["Shapes.Main", "Shapes.Funclets", "Shapes.Fail", "Shapes.Funclets"]);
    assert_through("Demo.Shapes.Null", "Demo.Shapes.Null", &["Shapes.Main", "Shapes.Repeat", "Shapes.Null"]);

    for settings in ["DOTNET_EnableWriteXorExecute=0", "DOTNET_ReadyToRun=0", "DOTNET_TieredCompilation=0"] {
        assert_shape(&sdk.record(&[], settings, "0.5 Lambda").stacks, "Lambda", &lambda);
    }
}

pub fn lines_come_from_a_pdb_that_matches(environment: &str) {
    let source = std::fs::read_to_string(format!("{PROGRAMS}/dotnet/Shapes.cs")).unwrap();
    let record = |sdk: &Sdk| {
        let command = sdk.command("", "0.7 Plain Async");
        sdk.sandbox.shell(&format!("{PROFILERD} record --frequency 499 -o app.pb.gz -- {command}"));
    };
    let lines = |sdk: &Sdk, method: &str| {
        sdk.sandbox.shell(&format!("{PROFILERD} query --file app.pb.gz --lines Demo.Shapes.{method} 2>&1 || true"))
    };
    let (beside, embedded) = (Sdk::with_shapes(environment), Sdk::new(environment, "dotnet/Shapes", "-debug:embedded"));
    for sdk in [&beside, &embedded] {
        record(sdk);
        for method in ["Repeat", "Plain", "Awaits", "Leaf"] {
            let line = source.lines().position(|line| line.ends_with(&format!("// line: {method}"))).unwrap() + 1;
            let listed = lines(sdk, method);
            let hottest = listed.lines().find(|row| row.contains("Shapes.cs:")).unwrap_or_default();
            assert!(hottest.contains(&format!("Shapes.cs:{line}")), "{method}: {listed}");
        }
    }
    let rebuild =
        format!("sh $PROGRAMS/dotnet/build.sh {} $PROGRAMS/dotnet/Shapes.cs -debug:portable -optimize-", beside.root);
    beside.sandbox.shell(&format!("mv Shapes.pdb old; {rebuild}; mv old Shapes.pdb"));
    record(&beside);
    assert!(!lines(&beside, "Leaf").contains("Shapes.cs"));
}

/// Such a program has the runtime, and all its assemblies, in its own file.
pub fn a_single_file_program_is_named(environment: &str) {
    let (sdk, bundler) = (Sdk::with_shapes(environment), "$(echo $root/sdk/*/Microsoft.NET.HostModel.dll)");
    sdk.sandbox.shell(&format!(
        "root={}; cp {bundler} .; sh $PROGRAMS/dotnet/build.sh $root $PROGRAMS/dotnet/Bundle.cs -r:{bundler}
        $root/dotnet Bundle.dll $root/packs/*.Host.*/*/runtimes/*/native/singlefilehost $root/shared/Microsoft.NETCore.App/* Shapes
        mv shapes single",
        sdk.root
    ));
    let stacks = sdk.sandbox.record(&[], &["env", "DOTNET_TieredPGO=0", "single/Shapes", "1", "Library"]).stacks;
    let chain =
        ["Demo.Shapes.Library", "System.Collections.Generic.List.ForEach", "Demo.Shapes.Library.<lambda>", LEAF];
    let stacks = stacks.filter(|stack| stack.is_truncated() || stack.has(&["[jit]"]) || stack.has(&[LEAF]));
    stacks.assert_share(0.99, |stack| stack.runs_through(&["__libc_start_main", "Shapes.Main"]) && stack.has(&chain));
}

#[test]
#[ignore = "needs conda-forge's .NET"]
fn a_runtime_in_a_container_that_is_older_than_the_daemon_is_named_from_the_first_sample() {
    let sdk = Sdk::with_shapes("dotnet10");
    let script =
        format!("mkdir app; mount -t tmpfs none app; cp Shapes.* app; cd app; exec {}", sdk.command("", "1000 Plain"));
    let container = ["--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec", &script];
    let _running = sdk.sandbox.spawn(sdk.sandbox.command("unshare").args(container));
    let record =
        || Folded::parse(&sdk.sandbox.shell(&format!("{PROFILERD} record --comm dotnet -d 1s --frequency 499 -o -")));
    wait_until("the program to start", || record().with(LEAF).samples() > 0);
    let stacks = record();
    stacks.assert_share(1.0, is_whole);
    assert_shape(&stacks, "Plain", &[LEAF]);
}
