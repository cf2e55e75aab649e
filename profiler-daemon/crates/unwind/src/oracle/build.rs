//! Compiles and links a generated program, with its unwind tables and without.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::platform::Toolchain;
use super::program::Program;
use super::random::Random;

/// How to build a program.
pub struct Recipe {
    compiler: &'static str,
    /// The command that links, with the linker that it runs.
    link: String,
    objcopy: &'static str,
    flags: Vec<&'static str>,
    linking: Linking,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Linking {
    WithLibrary,
    FixedAddress,
    Static,
}

impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}, {}, {:?}",
            self.compiler,
            self.flags.join(" "),
            self.link.rsplit('=').next().unwrap(),
            self.linking
        )
    }
}

impl Recipe {
    /// Consecutive numbers go through the compilers, linkers and levels. The other flags are chosen at random.
    pub fn choose(toolchain: &Toolchain, number: usize, random: &mut Random) -> Self {
        let mut flags = vec![["-O2", "-O3", "-Os", "-O1", "-O0"][number % 5]];
        flags.extend(toolchain.flags.iter().filter(|_| random.one_in(4)));
        let linking =
            random.pick(&[Linking::WithLibrary, Linking::WithLibrary, Linking::FixedAddress, Linking::Static]);
        flags.push(if linking == Linking::WithLibrary { "-fPIC" } else { "-fno-pie" });
        let (compiler, driver) = toolchain.compilers[number % 2];
        let link = format!("{driver} -fuse-ld={}", ["bfd", "lld", "mold"][number % 3]);
        Self { compiler, link, objcopy: toolchain.objcopy, flags, linking }
    }

    /// Returns the program with tables, and the one in which only libc and the start-up code have them.
    pub fn build(&self, program: &Program, directory: &Path) -> [PathBuf; 2] {
        let Self { compiler, link, objcopy, flags, linking } = self;
        fs::create_dir_all(directory).unwrap();
        fs::write(directory.join("main.c"), &program.main).unwrap();
        fs::write(directory.join("library.c"), &program.library).unwrap();
        let link = match linking {
            Linking::WithLibrary => {
                format!(
                    "{link} -shared library.o -o libinner.so; {link} main.o -L. -linner -Wl,-rpath,'$ORIGIN' -o program"
                )
            }
            Linking::FixedAddress => format!("{link} -no-pie main.o library.o -o program"),
            Linking::Static => format!("{link} -static main.o library.o -o program"),
        };
        let script = format!(
            "{compiler} {} -c main.c library.c; mkdir -p full bare
            for object in main.o library.o; do cp $object full; {objcopy} -R .eh_frame $object bare/$object; done
            cd full; {link}; cd ../bare; {link}",
            flags.join(" ")
        );
        let output = Command::new("sh").args(["-ec", &script]).current_dir(directory).output().unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        ["full", "bare"].map(|kind| directory.join(kind).join("program"))
    }
}
