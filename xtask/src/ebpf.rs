//! Builds the eBPF objects that are committed, so that users need nothing but stable Rust.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use object::build::elf::{Builder, SectionData};

use crate::shell::{self, Checked, workspace};

#[path = "../../profiler-ebpf/prebuilt/digest.rs"]
mod digest;

const PREBUILT: &str = "profiler-ebpf/prebuilt";
/// Each has an object of its own.
const ARCHITECTURES: [&str; 2] = ["aarch64", "x86_64"];
const TARGET: &str = "bpfel-unknown-none";
/// This version links with rustc's own LLVM, so it needs none on the system.
const LINKER_VERSION: &str = "0.10.3";

/// Builds the objects. With `check`, it compares the results with the committed ones instead of replacing those.
pub fn build(check: bool) -> Result<()> {
    build_for(&ARCHITECTURES, check)
}

/// Compares only the host's object. The stamp still shows if the other is older than its sources.
pub fn check_own() -> Result<()> {
    build_for(&[env::consts::ARCH], true)
}

fn build_for(architectures: &[&str], check: bool) -> Result<()> {
    install_linker()?;
    let (rustc, linker) = (output("rustc", &["--version"])?, output("bpf-linker", &["--version"])?);
    let stamp = format!("{}\n{rustc}\n{linker}\n", digest::sources_line(workspace())?);
    let stamp_path = workspace().join(digest::STAMP);
    let committed = fs::read_to_string(&stamp_path)?;
    ensure!(!check || committed.lines().next() == stamp.lines().next(), "{PREBUILT} is stale: run `cargo xtask ebpf`");
    for arch in architectures {
        cargo("build", arch)?.run()?;
        let built = strip(&fs::read(target_dir().join(arch).join(TARGET).join("ebpf/profiler-ebpf"))?)?;
        let object = format!("{PREBUILT}/{arch}.bpf.o");
        let path = workspace().join(&object);
        if !check {
            fs::write(path, built)?;
        } else if committed == stamp {
            ensure!(fs::read(path)? == built, "{object} is not what its sources give: run `cargo xtask ebpf`");
        } else {
            eprintln!("{object}: comparison IGNORED, since it was built with other tools (see {})", digest::STAMP);
        }
    }
    if !check {
        fs::write(stamp_path, stamp)?;
    }
    Ok(())
}

/// Lints the programs for their own target.
pub fn clippy() -> Result<()> {
    ARCHITECTURES.into_iter().try_for_each(|arch| cargo("clippy", arch)?.args(["--", "--deny", "warnings"]).run())
}

fn target_dir() -> PathBuf {
    shell::target_dir().join("bpf")
}

fn output(program: &str, arguments: &[&str]) -> Result<String> {
    Command::new(program).args(arguments).read()
}

fn install_linker() -> Result<()> {
    if output("bpf-linker", &["--version"]).is_ok() {
        return Ok(());
    }
    // LLVM does its work, so optimising the linker itself would only make this wait longer.
    let mut install = shell::cargo(&["install", "bpf-linker", "--locked", "--debug", "--version", LINKER_VERSION]);
    install.env("CARGO_PROFILE_DEV_DEBUG", "false").run()
}

/// The sources of `core`, which has no build for this target. They come from rustup, or else from conda-forge.
fn library_sources() -> Result<PathBuf> {
    let inside = "lib/rustlib/src/rust/library";
    let own = Path::new(&output("rustc", &["--print", "sysroot"])?).join(inside);
    let prefix = target_dir().join("rust-src");
    if !own.exists()
        && !prefix.join(inside).exists()
        && Command::new("rustup").args(["component", "add", "rust-src"]).run().is_err()
    {
        let rustc = output("rustc", &["--version"])?;
        let package = format!("rust-src={}", rustc.split(' ').nth(1).unwrap_or_default());
        Command::new("micromamba")
            .args(["create", "-qy", "-c", "conda-forge", "--no-deps", &package, "-p"])
            .arg(&prefix)
            .run()
            .context("neither rustup nor micromamba could install rust-src")?;
    }
    Ok(if own.exists() { own } else { prefix.join(inside) })
}

fn cargo(action: &str, arch: &str) -> Result<Command> {
    let library = library_sources()?;
    let mut flags =
        vec![format!(r#"--cfg=bpf_target_arch="{arch}""#), "-Cdebuginfo=2".into(), "-Clink-arg=--btf".into()];
    // Paths end up in the object's BTF, which must be the same wherever it is built.
    let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
    shell::cargo(&["fetch", "--quiet"]).run()?;
    for registry in fs::read_dir(home.context("cargo has no home")?.join("registry/src"))? {
        flags.push(format!("--remap-path-prefix={}=registry", registry?.path().display()));
    }
    flags.push(format!("--remap-path-prefix={}=.", workspace().display()));
    flags.push(format!("--remap-path-prefix={}=library", library.display()));

    let mut command = shell::cargo(&[]);
    command
        .args([action, "--package", "profiler-ebpf", "--profile", "ebpf", "--target", TARGET, "-Zbuild-std=core"])
        .env("CARGO_TARGET_DIR", target_dir().join(arch))
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", library);
    Ok(command)
}

/// Removes DWARF, from which the linker has made the BTF that the kernel wants.
fn strip(object: &[u8]) -> Result<Vec<u8>> {
    let mut builder = Builder::read(object)?;
    for section in &mut builder.sections {
        section.delete = section.name.starts_with(b".debug_") || section.name.starts_with(b".rel.debug_");
    }
    // The linker's name for its unit holds a hash of the folders in which it was built.
    for symbol in &mut builder.symbols {
        symbol.delete = symbol.st_type() == object::elf::STT_FILE;
    }
    builder.delete_orphans();
    // LLVM keeps the names of sections among those of symbols, and this writer wants them apart.
    let names = builder.sections.add();
    (names.name, names.sh_type, names.data) = (".shstrtab".into(), object::elf::SHT_STRTAB, SectionData::SectionString);
    let mut stripped = Vec::new();
    builder.write(&mut stripped)?;
    Ok(stripped)
}
