//! Names from symbol tables, and for code that has no symbol of its own.

use std::os::unix::fs::FileExt;

use super::*;

#[test]
fn a_stripped_function_does_not_take_its_neighbours_name() {
    // `frame_dummy`, which has no size, comes just before `leaf`.
    for strip in ["strip whole -o app", "objcopy --strip-symbol=leaf whole app"] {
        let scratch = Scratch::after(&format!("gcc -O2 -shared -fPIC $SOURCE -o whole; {strip}"));
        let (app, leaf) = (scratch.open("app"), scratch.function("whole", "leaf"));
        assert_eq!(functions(&app, leaf.clone()), only(&format!("app+{:#x}", leaf.start)));
        assert_eq!(functions(&app, scratch.function("whole", "outer")), only("outer"));
    }
}

#[test]
fn a_stripped_function_is_named_by_its_start_if_it_has_an_fde() {
    // A static program has no `.eh_frame_hdr`.
    for (flags, has_fde) in [("", true), ("-static", true), ("-fno-asynchronous-unwind-tables", false)] {
        let scratch = Scratch::after(&format!("gcc -O2 {flags} $SOURCE -o whole; strip whole -o app"));
        let leaf = scratch.function("whole", "leaf");
        let starts = if has_fde { leaf.start..leaf.start + 1 } else { leaf.clone() };
        let expected: BTreeSet<_> = starts.map(|start| format!("app+{start:#x}")).collect();
        assert_eq!(functions(&scratch.open("app"), leaf), expected, "{flags}");
    }
}

#[test]
fn assembly_without_a_type_or_a_size_is_named() {
    let scratch = Scratch::after(
        r"printf '.text\nbare: nop\nnop\nsized: nop\nlabel: nop\n.size sized, 2\nnop\n' > a.s; gcc -shared -nostdlib a.s -o app",
    );
    let (app, sized) = (scratch.open("app"), scratch.function("app", "sized"));
    assert_eq!(functions(&app, sized.start - 2..sized.start), only("bare"));
    assert_eq!(functions(&app, sized), only("sized"));
}

#[test]
fn a_file_without_section_headers_has_its_dynamic_symbols() {
    for hash in ["gnu", "sysv"] {
        let scratch = Scratch::after(&format!(
            "gcc -O2 -shared -fPIC -Wl,--hash-style={hash} $SOURCE -o whole; cp whole app
             dd if=/dev/zero of=app bs=1 seek=40 count=8 conv=notrunc"
        ));
        for name in ["outer", "main"] {
            assert_eq!(functions(&scratch.open("app"), scratch.function("whole", name)), only(name));
        }
    }
}

#[test]
fn mini_debug_info_adds_to_the_dynamic_symbols() {
    let scratch = Scratch::after(
        "gcc -O2 -shared -fPIC $SOURCE -o whole; objcopy --only-keep-debug whole mini; objcopy -S -K leaf mini; xz mini
         strip whole -o app; objcopy --add-section .gnu_debugdata=mini.xz app",
    );
    for name in ["leaf", "outer"] {
        assert_eq!(functions(&scratch.open("app"), scratch.function("whole", name)), only(name));
    }
}

#[test]
fn plt_stubs_of_every_linker_are_named_for_their_targets() {
    for flags in ["-fuse-ld=bfd", "-fuse-ld=bfd -Wl,-z,ibtplt", "-fuse-ld=lld", "-fuse-ld=mold"] {
        let scratch = Scratch::after(&format!("gcc -O2 {flags} $SOURCE -o whole; strip whole -o app"));
        let app = scratch.open("app");
        // Where `main` calls, and so which name belongs to which stub.
        let calls = scratch.shell("objdump -d --disassemble=main whole | awk '/call/ { print $(NF - 1) }'");
        let targets = calls.lines().map(|target| u64::from_str_radix(target, 16).unwrap());
        let mut names: Vec<_> = targets.flat_map(|target| functions(&app, target..target + 8)).collect();
        names.retain(|name| !name.starts_with("app+"));
        assert_eq!(names, ["strtod@plt", "clock@plt"], "{flags}");
    }
}

#[test]
fn a_stub_for_a_function_chosen_at_load_time_has_the_public_name() {
    let libc = Scratch::after("").open(&libc_path());
    assert!(functions(&libc, section(&libc, ".plt")).contains("strlen@plt"));
}

#[test]
fn libc_functions_have_the_names_that_programs_call() {
    let scratch = Scratch::after("");
    let path = &libc_path();
    let mut symbolizer = Symbolizer::new(Options::default());
    for name in ["abort", "raise", "read", "malloc", "free", "__libc_start_main"] {
        let start = scratch.function(&format!("-D {path}"), &format!("{name}@@")).start;
        let chain = chains(&mut symbolizer, &scratch.open(path), start..start + 1).pop_first().unwrap();
        assert!(chain.starts_with(&format!("{name} ")) && chain.contains(".c:"), "{chain}");
    }
}

#[test]
fn cpp_functions_have_their_namespaces_and_no_parameters() {
    let scratch = Scratch::after(
        "echo 'namespace geo { volatile int sink; struct Box { void grow(int by) { sink = by; } };
            template <class T> static __attribute__((noinline)) T scale(T by) { Box().grow(by); return by; }
            int use(int by) { return scale(by); } }' > a.cc; g++ -O2 -g -shared -fPIC a.cc -o app",
    );
    let scale = scratch.function("app", "_ZN3geoL5scale");
    let chains = chains(&mut Symbolizer::new(Options::default()), &scratch.open("app"), scale);
    assert!(chains.contains("geo::scale<int> a.cc:2;geo::Box::grow a.cc:1"), "{chains:#?}");
}

#[test]
fn the_code_behind_a_vdso_entry_has_its_name() {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let line = maps.lines().find(|line| line.ends_with("[vdso]")).unwrap();
    let bounds: Vec<_> = line.split([' ', '-']).take(2).map(|it| u64::from_str_radix(it, 16).unwrap()).collect();
    let mut bytes = vec![0; (bounds[1] - bounds[0]) as usize];
    File::open("/proc/self/mem").unwrap().read_exact_at(&mut bytes, bounds[0]).unwrap();
    let scratch = Scratch::after("");
    fs::write(scratch.path("vdso"), bytes).unwrap();

    let vdso = open(&scratch.path("vdso"), "[vdso]", Path::new("/"));
    let addresses: Vec<_> = section(&vdso, ".text").map(ElfAddress).collect();
    let locations = Symbolizer::new(Options::default()).name_file(&vdso, &addresses).locations;
    let bytes = locations.iter().filter(|it| it.lines[0].function.ends_with("_clock_gettime")).count();
    assert!(bytes > 32, "only {bytes} bytes, which is no more than a jump");
}
