//! What runtimes say of their code: Go's table, perf maps, jitdump, the memory of HotSpot and V8, CPython's offsets, and
//! interpreters' definitions and lines.
#![no_main]

use profiler_daemon::fuzz;
use profiler_fuzz::{Seeds, halves, made_by, piece, texts, words};

const GO: &str = r#"
    for linker in bfd lld; do
        gcc -shared -nostdlib -s -fuse-ld=$linker -Wl,-z,noseparate-code,-z,noexecstack -o $linker "$SEEDS/go.s"
    done
    cp bfd no-sections
    dd if=/dev/zero of=no-sections bs=1 seek=40 count=8 conv=notrunc status=none"#;

/// A module's line table, as the host's Python writes it.
const LINE_TABLE: &str = r#"python3 -c '
import bisect, sys
sys.stdout.buffer.write(bisect.__loader__.get_code("bisect").co_linetable)' >table"#;

fn jitdump() -> Seeds {
    let load = [halves(&[0, 64]), words(&[10, 0, 0x100, 0x100, 0x20, 1]), b"first\0\x90\xc3".to_vec()].concat();
    let moved = [halves(&[1, 64]), words(&[20, 0, 0x900, 0x100, 0x900, 0x20, 1])].concat();
    vec![[vec![70], halves(&[0x4a69_5444, 1, 40, 62, 0, 7, 0, 0, 0, 0]), load.clone(), moved, load].concat()]
}

/// A jump to an exit, and that exit's relocations, which are written backwards.
fn exit() -> Vec<u8> {
    let relocations = [3, 0, 5, 0, 0, 0, 7, 0, 0, 0, 0, 0, 11, 0, 1, 15, 0, 0, 0, 0, 0];
    [1, 0x0f, 0x84, 7, 0, 0, 0].into_iter().chain(relocations.into_iter().rev()).collect()
}

fn debug_offsets() -> Seeds {
    let seed = |start: [u64; 2]| [&b"xdebugpy"[..], &words(&start), &words(&[24; 93])].concat();
    [[0x030d_01f0, 0], [0x030e_00f0, 1], [0x030f_00f0, 0]].map(seed).into()
}

/// A name, a path, a line table, a scope and an index of lines, each followed by a call to look up.
fn definitions() -> Seeds {
    let definition = |role: u32, bytes: &[u8]| {
        [piece(&[&words(&[1]), &halves(&[10, 0, 1 << 16 | role, 0]), bytes].concat()), vec![1, 2, 0]].concat()
    };
    vec![
        [
            definition(0, b"name"),
            definition(1, b"a.py"),
            definition(2, &[0x80, 0, 0xd9, 4, 8, 0xe8, 3]),
            definition(3, b"A::B"),
            definition(4, &words(&[0x81; 16])),
        ]
        .concat(),
    ]
}

profiler_fuzz::target! {
    fuzz::go_table => made_by(GO),
    fuzz::perf_map => texts(&["\x0f0x100 0x10 a b\r\n108 20 c\njunk\nffffffffffffff00 ff d\n300 10 half"]),
    fuzz::jitdump => jitdump(),
    fuzz::hotspot_memory => vec![fuzz::hotspot_example()],
    fuzz::hotspot_names => texts(&[
        "jdk/proxy2/$Proxy4+0x1 $plus$eq A.scala",
        "a/B$$Lambda$1 f-VtjQ1oo$default A.kt",
    ]),
    fuzz::v8_memory => vec![fuzz::v8_example()],
    fuzz::v8_exits => vec![exit()],
    fuzz::wasm_names => texts(&["\0asm\x01\0\0\0\x07\x05\x01\x01a\0\x02\0\x0f\x04name\0\x02\x01x\x01\x04\x01\x02\x01c"]),
    fuzz::dotnet_memory => fuzz::dotnet_examples()[..1].into(),
    fuzz::dotnet_parts => [&fuzz::dotnet_examples()[1..], &texts(&["T`1+<>c+<<<Main>$>b__0_0>d+<A>g__B|0"])].concat(),
    fuzz::python_offsets => debug_offsets(),
    fuzz::interpreter_definitions => definitions(),
    fuzz::python_lines => made_by(LINE_TABLE),
}
