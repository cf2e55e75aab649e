//! DWARF in every form and place.

use super::*;

#[test]
fn dwarf_is_read_however_it_is_stored() {
    for build in [
        "gcc -O2 -g $SOURCE -o whole",
        "gcc -O2 -gdwarf-4 -no-pie $SOURCE -o whole",
        "clang -O2 -gline-tables-only $SOURCE -o whole",
        "gcc -O2 -g $SOURCE -o whole; objcopy --compress-debug-sections=zlib whole",
        "gcc -O2 -g $SOURCE -o whole; objcopy --compress-debug-sections=zlib-gnu whole",
        "gcc -O2 -g $SOURCE -o whole; objcopy --compress-debug-sections=zstd whole",
    ] {
        println!("{build}");
        assert_has_dwarf(&Scratch::after(&format!("{build}; cp whole app")).outer_chains(Options::default()));
    }
}

#[test]
fn split_dwarf_is_read_from_its_units_or_its_package() {
    let other = "echo 'int other(int number) { return number + 1; }' > other.c";
    for (compiler, then) in [
        ("gcc -g", ""),
        ("gcc -gdwarf-4", ""),
        ("clang -g -fno-split-dwarf-inlining", ""),
        ("gcc -gdwarf-4", "dwp -e app; rm *.dwo"),
    ] {
        println!("{compiler} {then}");
        let scratch = Scratch::after(&format!(
            "{other}; {compiler} -O2 -gsplit-dwarf -c other.c $SOURCE; gcc other.o inlined.o -o app; {then}"
        ));
        let (app, mut symbolizer) = (scratch.open("app"), Symbolizer::new(Options::default()));
        assert_eq!(chains(&mut symbolizer, &app, scratch.function("app", "other")), only("other other.c:1"));
        assert_has_dwarf(&chains(&mut symbolizer, &app, scratch.function("app", "outer")));
    }
}

#[test]
fn what_dwz_moved_out_is_read() {
    for flags in ["", "--dwarf-5"] {
        let scratch = Scratch::after(&format!(
            "gcc -O2 -g $SOURCE -o whole; cp whole app; cp whole twin; mkdir shared; dwz {flags} -r -m shared/common app twin
             ! grep -q second_inlined app"
        ));
        assert_has_dwarf(&scratch.outer_chains(Options::default()));
    }
}

#[test]
fn a_unit_is_found_among_hundreds_that_are_compressed() {
    // The second is in no index of addresses, and the third refers to other units.
    for compiler in ["gcc", "clang", "gcc -flto"] {
        let scratch = Scratch::after(&format!(
            "echo '__attribute__((used)) static void filler(void) {{}}' >filler.c; gcc -g -c filler.c
             fillers=$(yes filler.o | head -200)
             {compiler} -O2 -g $fillers $SOURCE $fillers -o whole; objcopy --compress-debug-sections whole app"
        ));
        assert_has_dwarf(&scratch.outer_chains(Options::default()));
    }
}

#[test]
fn a_debuglink_is_followed_if_the_file_matches() {
    for build_id in ["sha1", "none"] {
        let scratch = Scratch::after(&format!(
            "{}; objcopy --add-gnu-debuglink=app.debug app; mkdir .debug; mv app.debug .debug
             gcc -O1 -g -Wl,--build-id={build_id} -Douter=decoy $SOURCE -o app.debug",
            SPLIT_OFF.replace("-g ", &format!("-g -Wl,--build-id={build_id} "))
        ));
        assert_has_dwarf(&scratch.outer_chains(Options::default()));
        scratch.shell("rm .debug/app.debug");
        assert_offsets(&scratch.outer_chains(Options::default()));
    }
}

#[test]
fn a_debug_file_is_found_by_build_id_in_a_configured_directory() {
    let scratch = Scratch::after(&format!("{SPLIT_OFF}; {BY_ID}; install -D app.debug symbols/$BY_ID"));
    assert_offsets(&scratch.outer_chains(Options::default()));
    assert_has_dwarf(
        &scratch.outer_chains(Options { debug_dirs: vec![scratch.path("symbols")], ..Options::default() }),
    );
}

#[test]
fn a_containers_debug_file_names_only_that_containers_binary() {
    // The link is absolute, so it leads to the file only if it is followed inside the root.
    let scratch = Scratch::after(&format!(
        "{SPLIT_OFF}; {BY_ID}; install -D app.debug one/symbols/app; mkdir -p two $(dirname one/usr/lib/debug/$BY_ID)
         ln -s /symbols/app one/usr/lib/debug/$BY_ID"
    ));
    let mut symbolizer = Symbolizer::new(Options::default());
    let mut inside = |root| {
        let app = open(&scratch.path("app"), "/bin/app", &scratch.path(root));
        chains(&mut symbolizer, &app, scratch.function("whole", "outer"))
    };
    assert_has_dwarf(&inside("one"));
    assert_offsets(&inside("two"));
}

#[test]
fn a_file_that_claims_libcs_build_id_neither_takes_nor_gives_names() {
    let libc = &libc_path();
    let scratch = Scratch::after(&format!(
        "gcc -O2 -g -Wl,--build-id=0x$(readelf -n {libc} | sed -n 's/.*Build ID: //p') $SOURCE -o whole
         strip -g whole -o app"
    ));
    let mut symbolizer = Symbolizer::new(Options::default());
    let outer = scratch.function("whole", "outer");
    assert_has_dwarf(&chains(&mut symbolizer, &scratch.open("whole"), outer.clone()));
    assert_eq!(chains(&mut symbolizer, &scratch.open("app"), outer.clone()), only("outer"));
    assert!(chains(&mut symbolizer, &scratch.open(libc), outer).iter().all(|name| name.starts_with("libc.so.6+")));
}

#[test]
fn a_fifo_or_a_device_in_a_debug_files_place_is_passed_over() {
    let scratch = Scratch::after(&format!(
        "{SPLIT_OFF}; objcopy --add-gnu-debuglink=app.debug app; mkdir symbols .debug; mv app.debug symbols
         mkfifo app.debug; ln -s /dev/zero .debug/app.debug"
    ));
    assert_has_dwarf(
        &scratch.outer_chains(Options { debug_dirs: vec![scratch.path("symbols")], ..Options::default() }),
    );
}
