//! The digest of the sources from which the committed eBPF object is built. The daemon's build script and
//! `cargo xtask ebpf` both include this file.

use std::path::Path;
use std::{fs, io};

use sha2::{Digest, Sha256};

/// The folders that hold the sources, from the workspace's root.
pub const SOURCES: [&str; 2] = ["profiler-common/src", "profiler-ebpf/src"];

/// What the object was built from, and with which tools.
pub const STAMP: &str = "profiler-ebpf/prebuilt/stamp.txt";

/// The line of the stamp that the sources under `workspace` should have.
pub fn sources_line(workspace: &Path) -> io::Result<String> {
    let mut digest = Sha256::new();
    for folder in SOURCES {
        let mut files =
            fs::read_dir(workspace.join(folder))?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        files.retain(|path| path.extension().is_some_and(|extension| extension == "rs"));
        files.sort();
        for path in files {
            digest.update(path.file_name().unwrap_or_default().as_encoded_bytes());
            digest.update(fs::read_to_string(&path)?.replace("\r\n", "\n"));
        }
    }
    Ok(format!("sources {:x}", digest.finalize()))
}
