//! A runtime whose version is not known, which has only its perf map to name its code.

use super::Sdk;

#[test]
#[ignore = "needs conda-forge's .NET"]
fn an_unknown_version_gets_a_hint_and_is_named_by_its_perf_map() {
    let mut sdk = Sdk::with_shapes("dotnet8");
    sdk.sandbox.shell(&format!(
        "mkdir old; cp -rL {0}/dotnet {0}/host {0}/shared old
        sed -i 's/@(#)Version 8/@(#)Version 7/' old/shared/Microsoft.NETCore.App/*/libcoreclr.so",
        sdk.root
    ));
    sdk.root = sdk.sandbox.path("old");
    let unnamed = sdk.record(&[], "", "1 Plain");
    assert!(unnamed.stderr.contains("can't read this version of the runtime"), "{}", unnamed.stderr);
    unnamed.stacks.assert_share(0.5, |stack| stack.has(&["[jit]"]));
    unnamed.stacks.assert_share(1.0, |stack| !stack.runs_through(&["Demo.Shapes"]));

    let command = sdk.command("DOTNET_PerfMapEnabled=3", "1 Plain");
    let mapped = sdk.sandbox.record(&[], &["sh", "-c", &format!("echo $$ >pid; exec {command}")]).stacks;
    sdk.sandbox.shell("rm -f /tmp/perf-$(cat pid).map /tmp/perfinfo-$(cat pid).map");
    mapped.assert_share(0.5, |stack| stack.runs_through(&["Demo.Shapes::Plain", "Demo.Shapes::Leaf"]));
}
