//! Opens the files that `--file`, `view` and `diff` are given.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use profiler_export::import::{self, Imported};
use profiler_export::printable;
use profiler_model::{Profile, ProfileType};
use profiler_store::{Archive, Cancel, Effort, Query, Saved};

const EMPTY: &str = "no window of history was written before it was saved";

enum Content {
    History(Saved),
    Profile(Box<Imported>),
}

/// The files together, for queries.
pub fn archive(paths: &[PathBuf]) -> Result<Archive> {
    let open = |path: &PathBuf| match read(path)? {
        Content::History(saved) => Ok(saved),
        Content::Profile(imported) => {
            if imported.has_only_counts {
                let rate = import::ASSUMED_FREQUENCY;
                eprintln!("Note: {} has only counts; its times assume one CPU and {rate} samples a second", name(path));
            }
            Ok(Saved::profile(&imported.profile)?)
        }
    };
    Archive::new(paths.iter().map(open).collect::<Result<_>>()?)
        .with_context(|| format!("{}: {EMPTY}", name(&paths[0])))
}

/// All of one file's samples.
pub fn profile(path: &Path) -> Result<Profile> {
    match read(path)? {
        Content::Profile(imported) => Ok(imported.profile),
        Content::History(saved) => {
            let archive = Archive::new(vec![saved]).with_context(|| format!("{}: {EMPTY}", name(path)))?;
            let query =
                Query { range: archive.extent(), selector: Default::default(), exact: false, hides_idle: false };
            let profile_type = archive.types().first().copied().unwrap_or(ProfileType::CPU);
            let found =
                archive.read(profile_type, &Cancel::default(), |history| history.profile_with(&query, Effort::Full));
            Ok(found.with_context(|| format!("cannot read {}", name(path)))?.answer)
        }
    }
}

/// A path as messages show it.
pub fn name(path: &Path) -> String {
    printable(&path.to_string_lossy()).into_owned()
}

fn read(path: &Path) -> Result<Content> {
    let content = || {
        ensure!(!path.is_dir(), "it is a directory; give a file, such as the history.db of a data directory");
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        (&file).take(100).read_to_end(&mut bytes)?;
        if Saved::is_history(&bytes) {
            return Ok(Content::History(Saved::history(path)?));
        }
        (&file).take(import::MAX_BYTES).read_to_end(&mut bytes)?;
        let saved_at = Timestamp::try_from(file.metadata()?.modified()?)?;
        let program = path.file_prefix().unwrap_or_default().to_string_lossy();
        anyhow::Ok(Content::Profile(Box::new(import::read(&bytes, &program, saved_at)?)))
    };
    content().with_context(|| format!("cannot read {}", name(path)))
}
