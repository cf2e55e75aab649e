//! Frames get their names from wherever those are kept.

use crate::support::{Folded, PROFILERD, Sandbox, arch, wait_until};

const CHAIN: [&str; 5] = ["main", "outer", "first_inlined_[i]", "second_inlined_[i]", "leaf"];
const BUILD: &str = "gcc -O2 -g $PROGRAMS/names/inlined.c";

#[test]
fn inlined_frames_come_from_dwarf_in_every_form() {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!(
        "{BUILD} -o whole; objcopy --compress-debug-sections=zstd whole compressed
         {BUILD} -gsplit-dwarf -o split
         cp whole shared; cp whole twin; dwz -m $PWD/common shared twin
         objcopy --only-keep-debug whole linked.debug; objcopy -S --add-gnu-debuglink=linked.debug whole linked"
    ));
    let stacks =
        sandbox.record(&[], &["sh", "-c", "for it in compressed split shared linked; do ./$it 0.2; done"]).stacks;
    for program in ["compressed", "split", "shared", "linked"] {
        stacks.of(program).assert_chain(&CHAIN);
    }
}

#[test]
fn a_stripped_function_is_one_offset_unless_mini_debug_info_names_it() {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!(
        "{BUILD} -rdynamic -o whole; strip whole -o stripped
         objcopy --only-keep-debug whole symbols; objcopy -S -K leaf symbols; xz symbols
         objcopy --add-section .gnu_debugdata=symbols.xz stripped mini"
    ));
    let stacks = sandbox.record(&[], &["sh", "-c", "./stripped 0.2; ./mini 0.2"]).stacks;
    let leaf = sandbox.shell("printf 'stripped+%#x' 0x$(nm whole | sed -n 's/ t leaf$//p')");
    stacks.of("stripped").assert_share(0.95, |stack| stack.has(&["main", "outer", &leaf]));
    stacks.of("mini").assert_chain(&["main", "outer", "leaf"]);
}

#[test]
fn a_debug_file_that_is_installed_while_the_daemon_runs_names_the_same_process() {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!(
        "{BUILD} -rdynamic -o whole; objcopy --only-keep-debug whole later.debug
         objcopy -S --add-gnu-debuglink=later.debug whole app; mv later.debug hidden"
    ));
    let daemon = sandbox.daemon(&[]);
    let _running = sandbox.spawn(sandbox.command("./app").arg("1000"));
    assert_eq!(daemon.wait_for_stacks("comm=app", "outer").with("leaf").samples(), 0);
    sandbox.shell("mv hidden later.debug");
    daemon.wait_for_stacks("comm=app", "leaf");
    let fresh = Folded::parse(&daemon.get("/debug/pprof/profile?seconds=1&format=folded&comm=app"));
    fresh.assert_share(0.95, |stack| stack.has(&CHAIN));
}

#[test]
fn a_stripped_program_is_not_called_named_and_its_hint_works() {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("{BUILD} -static -o whole; objcopy --only-keep-debug whole symbols; strip whole -o app"));
    let summary = sandbox.record(&[], &["./app", "0.3"]).stderr;
    // A sample in the middle of exec or exit has only the kernel's frames, which have names.
    let (before, _) = summary.split_once("% named.\nHint for app: app lacks symbols").expect(&summary);
    assert!(before.rsplit(' ').next().unwrap().parse::<f64>().unwrap() < 5.0, "{summary}");

    let daemon = sandbox.daemon(&[]);
    let running = sandbox.spawn(sandbox.command("./app").arg("1000"));
    wait_until("samples", || daemon.stacks("comm=app").samples() >= 100);
    let process = daemon.wait_for_process("comm=app");
    for answer in [&process, &daemon.json("/api/v1/flamegraph?comm=app")] {
        assert!(answer["named_ratio"].as_f64().unwrap() < 0.05);
    }
    let hint = process["hint"].as_str().unwrap();
    assert_eq!(daemon.json("/api/v1/groups?comm=app")["groups"][0]["hint"], hint);
    let path = hint.split([' ', ',']).find(|word| word.starts_with('/')).unwrap();
    sandbox.shell(&format!("mount -t tmpfs none /usr/lib/debug; install -D symbols {path}"));
    daemon.wait_for_stacks("comm=app", "leaf");

    drop(running);
    let again = sandbox.spawn(sandbox.command("./app").arg("1000"));
    // Before its exec, the same PID is another program.
    let selector = format!("pid={}&comm=app", again.pid());
    daemon.wait_for_stacks(&selector, "leaf");
    let process = daemon.wait_for_process(&selector);
    assert!(process["named_ratio"].as_f64().unwrap() >= 0.95 && process["hint"].is_null(), "{process}");
}

#[test]
fn a_containers_debug_file_is_found_inside_it_and_a_decoy_on_the_host_is_not() {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!(
        "{BUILD} -static -o whole; objcopy --only-keep-debug whole app.debug; mkdir bin root
         objcopy -S --add-gnu-debuglink=app.debug whole app
         {BUILD} -Dleaf=decoy -Douter=decoy_too -static -o bin/app; cp bin/app bin/app.debug"
    ));
    // Its files exist only in its own mount namespace, which ends with it.
    let container = "mount -t tmpfs none root; mkdir -p root$PWD/bin root/usr/lib/debug$PWD/bin; cp app root$PWD/bin
        cp app.debug root/usr/lib/debug$PWD/bin; exec chroot root $PWD/bin/app 0.3";
    sandbox.record(&[], &["unshare", "--mount", "sh", "-ec", container]).stacks.assert_chain(&CHAIN);
}

#[test]
fn copies_have_their_own_paths_and_neither_a_forged_copy_nor_its_debug_file_names_another() {
    let sandbox = Sandbox::new();
    // Each has the same build ID, size, owner and time. `patched` has another name for `outer` in its symbols, and
    // `lying` is a true copy with a debug file that renames `leaf`.
    sandbox.shell(&format!(
        "{BUILD} -static -o whole; objcopy --only-keep-debug whole app.debug
         objcopy -g --add-gnu-debuglink=app.debug whole app
         for it in first lying patched second third; do mkdir $it; cp app $it; ln -s app $it/$it; done
         sed s/leaf/liar/g app.debug > lying/app.debug; sed -i s/outer/other/g patched/app; touch -r app */app"
    ));
    let daemon = sandbox.daemon(&[]);
    let chains = [
        ("first", ["main", "outer", "leaf"]),
        ("lying", ["outer", "first_inlined_[i]", "second_inlined_[i]"]),
        ("patched", ["main", "other", "leaf"]),
        ("second", ["main", "outer", "leaf"]),
        ("third", ["main", "outer", "leaf"]),
    ];
    for (name, chain) in chains {
        sandbox.shell(&format!("{name}/{name} 0.3"));
        let stacks = daemon.wait_for_stacks(&format!("comm={name}"), chain[2]);
        stacks.assert_share(0.9, |stack| stack.has(&chain));
        assert_eq!(stacks.with("liar").samples() > 0, name == "lying", "{stacks:?}");
    }
    sandbox.write("third.gz", daemon.request("/api/v1/profile?format=pprof&comm=third").1);
    assert_eq!(sandbox.shell("zcat third.gz | grep -ao '[a-z]*/app' | sort -u"), "third/app\n");
}

#[test]
fn code_without_symbols_of_its_own_is_named() {
    let sandbox = Sandbox::new();
    sandbox.compile("names/stubs.c", &["-fno-builtin"]);
    let stacks = sandbox.record(&[], &["sh", "-c", "./stubs plt 1; ./stubs vdso 0.3; ./stubs kernel 0.3"]).stacks;
    assert!(stacks.filter(|stack| stack.has(&["through_plt", "labs@plt"])).samples() > 0, "{stacks:?}");
    stacks
        .expect_with("through_vdso")
        .assert_share(0.3, |stack| stack.has(&["clock_gettime", arch::VDSO_CLOCK_GETTIME]));
    stacks
        .expect_with("through_kernel")
        .assert_share(0.8, |it| it.has(&["through_kernel", "read"]) && it.has(&["vfs_read_[k]"]));
}

#[test]
fn hidden_kernel_symbols_cost_only_kernel_names() {
    let sandbox = Sandbox::new();
    let stubs = sandbox.compile("names/stubs.c", &[]);
    // What `kernel.kptr_restrict=2` shows, without setting that for the whole host.
    sandbox.shell(
        "sed 's/^[0-9a-f]*/0000000000000000/;1000q' /proc/kallsyms > hidden; mount --bind hidden /proc/kallsyms",
    );
    let recording = sandbox.record(&[], &[&stubs, "kernel", "0.3"]);
    let stacks = recording.stacks.expect_with("through_kernel");
    stacks.assert_share(0.8, |stack| stack.has(&["main", "through_kernel", "read"]) && stack.has(&["[kernel]"]));
    assert!(recording.stderr.contains("kptr_restrict"), "{}", recording.stderr);
}

#[test]
fn a_stripped_go_program_has_names_and_inlined_frames() {
    let sandbox = Sandbox::new();
    sandbox.shell("go build -ldflags='-s -w' -o app $PROGRAMS/go/inlined.go");
    let chain = ["runtime.main", "main.main", "main.outer", "main.inlined_[i]", "main.leaf"];
    sandbox.record(&[], &["./app"]).stacks.assert_chain(&chain);
}

#[test]
fn go_inlines_the_hot_calls_in_a_recorded_and_in_a_stored_profile() {
    let sandbox = Sandbox::new();
    // Only the compiler is run, because `go build -pgo` would compile the runtime again for each profile.
    let inlined = |flag: &str| {
        let log = sandbox.shell(&format!("go tool compile -p main -m {flag} -o pgo.o $PROGRAMS/go/pgo.go"));
        ["plain", "generic[go.shape.uint64]"].map(|name| log.contains(&format!("inlining call to {name}\n")))
    };
    assert_eq!(inlined(""), [false, false]);
    let daemon = sandbox.daemon(&[]);
    sandbox.shell(&format!("go build -o app $PROGRAMS/go/pgo.go; {PROFILERD} record -o recorded.pprof -- ./app"));
    daemon.wait_for_stacks("comm=app", "main.generic[...]");
    daemon.stop();
    sandbox.write("stored.pprof", sandbox.daemon(&[]).request("/api/v1/profile?format=pprof&comm=app").1);
    assert_eq!(["-pgoprofile=recorded.pprof", "-pgoprofile=stored.pprof"].map(inlined), [[true, true]; 2]);
}

#[test]
#[ignore = "compiles Go's runtime with the profile"]
fn go_build_takes_a_profile_for_pgo() {
    let sandbox = Sandbox::new();
    let log = sandbox.shell(&format!(
        "go build -o app $PROGRAMS/go/pgo.go; {PROFILERD} record -o default.pgo -f pprof -- ./app
         go build -pgo=default.pgo -gcflags=-m -o faster $PROGRAMS/go/pgo.go 2>&1"
    ));
    assert!(log.contains("inlining call to plain\n"), "{log}");
}

#[test]
fn the_symbolizer_explains_itself_to_someone_who_starts_it() {
    let sandbox = Sandbox::new();
    let finished = sandbox.run(sandbox.command(PROFILERD).arg("symbolizer"));
    assert!(!finished.status.success() && finished.stderr.contains("only for profilerd itself"), "{finished:?}");
}
