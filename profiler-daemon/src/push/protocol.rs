//! What the two protocols have in common: they file samples under labels.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, bail, ensure};

use super::batch::Batch;
use super::{otlp, pyroscope};
use crate::model::{ProcessInfo, label};

/// Pyroscope takes 30 labels, of which we use up to 8, and it adds a few of its own.
const MAX_STATIC_LABELS: usize = 16;
/// Pyroscope's limits.
const MAX_NAME_BYTES: usize = 1024;
const MAX_VALUE_BYTES: usize = 2048;

/// A way to push.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// Pyroscope's `PusherService`.
    Pyroscope,
    /// OpenTelemetry's profiles signal, over HTTP.
    Otlp,
}

/// Names and values, none of them empty.
pub type Pairs = Vec<(&'static str, String)>;

/// Whose some samples are, in one protocol's words.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    /// Samples that agree on these make one profile.
    pub profile: Pairs,
    /// These may differ within a profile.
    pub sample: Pairs,
}

impl Protocol {
    /// The name in flags, logs and metrics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pyroscope => "pyroscope",
            Self::Otlp => "otlp",
        }
    }

    pub(super) fn path(self) -> &'static str {
        match self {
            Self::Pyroscope => "/push.v1.PusherService/Push",
            Self::Otlp => "/v1development/profiles",
        }
    }

    pub(super) fn media_type(self) -> &'static str {
        match self {
            Self::Pyroscope => "application/proto",
            Self::Otlp => "application/x-protobuf",
        }
    }

    pub(super) fn source(self, process: &ProcessInfo, thread: &str, origin: &Origin) -> Source {
        let mut source = match self {
            Self::Pyroscope => pyroscope::source(process),
            Self::Otlp => otlp::source(process, thread),
        };
        for pairs in [&mut source.profile, &mut source.sample] {
            pairs.retain(|(name, value)| !value.is_empty() && !origin.sets(name));
            pairs.iter_mut().for_each(|(_, value)| value.truncate(value.floor_char_boundary(MAX_VALUE_BYTES)));
        }
        source
    }

    /// Returns a request's body, and the size that a receiver finds once it has inflated all of it.
    pub(super) fn encode(self, batch: Batch<'_>) -> (Vec<u8>, usize) {
        match self {
            Self::Pyroscope => pyroscope::encode(batch),
            Self::Otlp => otlp::encode(batch),
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The workload, else the unit, else the program.
pub fn service(process: &ProcessInfo) -> &str {
    let labelled = [label::WORKLOAD, label::UNIT].into_iter().find_map(|key| process.labels.get(key));
    let names = [labelled.map_or("", String::as_str), executable(process), comm(process)];
    names.into_iter().find(|name| !name.is_empty()).unwrap_or("unknown")
}

pub fn executable(process: &ProcessInfo) -> &str {
    process.exe.rsplit('/').next().unwrap_or_default()
}

/// A kernel thread's name loses its CPU and its task, as in `kworker/3:1-events`: each would be a series.
pub fn comm(process: &ProcessInfo) -> &str {
    let of_kernel_thread = process.comm.split_once('/').filter(|_| process.exe.is_empty());
    of_kernel_thread.map_or(&process.comm, |(name, _)| name)
}

/// A label that the user puts on every profile.
#[derive(Clone, Debug)]
pub struct StaticLabel {
    name: String,
    value: String,
}

impl StaticLabel {
    /// Pyroscope writes a dot as an underscore, so two names that differ only in that are the same.
    fn is_named(&self, name: &str) -> bool {
        let plain = |byte| if byte == b'.' { b'_' } else { byte };
        self.name.bytes().map(plain).eq(name.bytes().map(plain))
    }
}

impl FromStr for StaticLabel {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, value) = text.split_once('=').ok_or("write NAME=VALUE, such as region=eu-west-1")?;
        let (name, value) = (name.trim(), value.trim());
        if !name.starts_with(|first: char| first.is_ascii_alphabetic())
            || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.'))
            || name.len() > MAX_NAME_BYTES
        {
            return Err("a name is a letter, then up to 1,023 letters, digits, `_` and `.`");
        }
        if !(1..=MAX_VALUE_BYTES).contains(&value.len()) {
            return Err("give the label a value of 1 to 2,048 bytes");
        }
        Ok(Self { name: name.to_owned(), value: value.to_owned() })
    }
}

/// What every profile says about this host.
#[derive(Clone, Debug)]
pub struct Origin {
    pub(super) host: String,
    pub(super) kubernetes_node: Option<String>,
    labels: Vec<StaticLabel>,
}

impl Origin {
    /// In a pod, the host's name is the pod's, so the node's stands in for it.
    pub fn new(kubernetes_node: Option<String>, labels: Vec<StaticLabel>) -> Result<Self> {
        ensure!(labels.len() <= MAX_STATIC_LABELS, "give --push-label at most {MAX_STATIC_LABELS} labels");
        for (position, label) in labels.iter().enumerate() {
            if labels.iter().take(position).any(|earlier| earlier.is_named(&label.name)) {
                bail!("--push-label sets {} twice; remove one", label.name);
            }
        }
        let own_name = || rustix::system::uname().nodename().to_string_lossy().into_owned();
        Ok(Self { host: kubernetes_node.clone().unwrap_or_else(own_name), kubernetes_node, labels })
    }

    fn sets(&self, name: &str) -> bool {
        self.labels.iter().any(|label| label.is_named(name))
    }

    /// The static labels, and those of `own` that they do not replace.
    pub(super) fn labels<'a>(&'a self, own: &[(&'a str, &'a str)]) -> Vec<(&'a str, &'a str)> {
        let own = own.iter().copied().filter(|(name, value)| !value.is_empty() && !self.sets(name));
        own.chain(self.labels.iter().map(|label| (label.name.as_str(), label.value.as_str()))).collect()
    }
}
