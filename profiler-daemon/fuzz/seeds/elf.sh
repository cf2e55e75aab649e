#!/bin/sh
# Builds library.c in many ways, into the current folder. Small files let a mutation hit something that is read.
set -eu
build() {
    name=$1
    shift
    gcc -O2 -shared -fPIC -nostdlib -Wl,--build-id,-z,noseparate-code,-z,norelro "$@" -o "$name" "$SEEDS/library.c"
}

build plain
build stripped -s -Wl,--hash-style=sysv
build no-header -s -Wl,--no-eh-frame-hdr
build lld -s -fuse-ld=lld
build 32-bit -m32 -g -gz
build dwarf -g -fno-asynchronous-unwind-tables
build split-4 -gdwarf-4 -gsplit-dwarf
build split-5 -gdwarf-5 -gsplit-dwarf
for way in zlib zlib-gnu zstd; do objcopy --compress-debug-sections=$way dwarf $way; done
objcopy --add-gnu-debuglink=dwarf --rename-section .data=.PyRuntime --strip-all plain linked

xz --stdout plain >mini.xz
objcopy --add-section .gnu_debugdata=mini.xz stripped mini
rm mini.xz

for way in "" --dwarf-5; do
    cp dwarf "dwz$way"
    cp dwarf twin
    dwz $way --multifile "shared$way" "dwz$way" twin
done
rm twin

# These bytes are e_shoff.
for name in plain stripped; do
    cp $name $name-no-sections
    dd if=/dev/zero of=$name-no-sections bs=1 seek=40 count=8 conv=notrunc status=none
done
