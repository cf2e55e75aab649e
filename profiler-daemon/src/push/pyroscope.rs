//! Pyroscope's `push.v1.PushRequest`: a series for each service, which holds a gzipped pprof profile.

use std::sync::LazyLock;

use prost::Message;

use super::batch::Batch;
use super::client::gzip;
use super::names::Names;
use super::protocol::{self, Source};
use crate::export::pprof_proto as pprof;
use crate::model::{FrameKind, Location, ProcessInfo, StackId, StackTable, label};

/// Pyroscope cuts the leaves off a deeper stack, and does not say so.
pub const MAX_DEPTH: usize = 1_000;
/// It stands for the middle of such a stack.
static OMITTED: LazyLock<Location> = LazyLock::new(|| Location::named(FrameKind::Marker, "[frames omitted]"));

#[derive(Message)]
pub struct PushRequest {
    #[prost(message, repeated, tag = "1")]
    pub series: Vec<RawProfileSeries>,
}

#[derive(Message)]
pub struct RawProfileSeries {
    #[prost(message, repeated, tag = "1")]
    pub labels: Vec<LabelPair>,
    #[prost(message, repeated, tag = "2")]
    pub samples: Vec<RawSample>,
}

#[derive(Message)]
pub struct LabelPair {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

#[derive(Message)]
pub struct RawSample {
    #[prost(bytes = "vec", tag = "1")]
    pub raw_profile: Vec<u8>,
    #[prost(string, tag = "2")]
    pub id: String,
}

/// Pyroscope makes a series of each combination of a sample's labels too, so PIDs, threads and ids are left out.
pub fn source(process: &ProcessInfo) -> Source {
    let keys = [label::UNIT, label::NAMESPACE, label::POD, label::CONTAINER];
    let labels = keys.into_iter().filter_map(|key| Some((key, process.labels.get(key)?.clone())));
    Source {
        profile: vec![("service_name", protocol::service(process).to_owned())],
        sample: labels.chain([("comm", protocol::comm(process).to_owned())]).collect(),
    }
}

pub fn encode(batch: Batch<'_>) -> (Vec<u8>, usize) {
    let mut size = 0;
    let series = batch.profiles().map(|service| {
        // What all of a service's samples share is said once, by its series.
        let first = service.source();
        let is_shared = |pair: &&_| service.rows().all(|(source, _)| source.sample.contains(pair));
        let shared: Vec<_> = first.sample.iter().filter(is_shared).collect();

        let origin = batch.window.origin;
        let labels = origin.labels(&[("__name__", "process_cpu"), ("host", &origin.host)]).into_iter();
        let labels = labels.chain(first.profile.iter().chain(shared.clone()).map(|(name, value)| (*name, &**value)));
        let mut labels: Vec<LabelPair> =
            labels.map(|(name, value)| LabelPair { name: name.replace('.', "_"), value: value.to_owned() }).collect();
        labels.sort_by(|a, b| a.name.cmp(&b.name));

        let profile = profile(service, &shared).encode_to_vec();
        size += profile.len() + labels.iter().map(Message::encoded_len).sum::<usize>();
        RawProfileSeries { labels, samples: vec![RawSample { raw_profile: gzip(&profile), id: uuid(service.id()) }] }
    });
    let body = PushRequest { series: series.collect() }.encode_to_vec();
    (body, size)
}

fn uuid(bytes: [u8; 16]) -> String {
    let digits = format!("{:032x}", u128::from_be_bytes(bytes));
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-")
}

fn profile<'a>(service: Batch<'a>, shared: &[&(&'static str, String)]) -> pprof::Profile {
    let window = service.window.profile;
    let mut names = Names::default();
    let mut kind = |kind, unit| pprof::ValueType { kind: names.string(kind).into(), unit: names.string(unit).into() };
    let (samples, cpu) = (kind("samples", "count"), kind("cpu", "nanoseconds"));
    let sample = service.rows().map(|(source, row)| {
        let label = source.sample.iter().filter(|pair| !shared.contains(pair)).map(|(key, text)| pprof::Label {
            key: names.string(key).into(),
            text: names.string(text).into(),
            number: 0,
        });
        pprof::Sample {
            label: label.collect(),
            location_id: frames(&window.stacks, row.stack).into_iter().map(|at| names.frame(at).into()).collect(),
            value: vec![row.count.samples, row.count.cpu_nanos],
        }
    });
    let sample = sample.collect();

    // Pyroscope takes a frame with no mapping for one that lacks its name, so such frames share a last, blank one.
    let modules = names.modules();
    let files = modules.iter().map(|(module, limit)| (module.path.as_str(), module.build_id.as_str(), *limit));
    let blank = names.frames.iter().any(|frame| frame.module == 0).then_some(("", "", 0));
    let mapping = files.chain(blank).zip(1..).map(|((path, build_id, memory_limit), id)| pprof::Mapping {
        id,
        memory_limit,
        filename: names.string(path).into(),
        build_id: names.string(build_id).into(),
        has_functions: true,
        has_filenames: true,
        has_line_numbers: true,
        has_inline_frames: true,
    });
    let mapping: Vec<_> = mapping.collect();
    let line = |&(function, line): &(u32, u32)| pprof::Line { function_id: function.into(), line: line.into() };
    let location = names.frames.iter().zip(1..).map(|(frame, id)| pprof::Location {
        id,
        mapping_id: if frame.module == 0 { mapping.len() as u64 } else { frame.module.into() },
        address: frame.location.offset,
        line: frame.lines.iter().map(line).collect(),
    });
    let function = names.functions.items.iter().zip(1..);
    pprof::Profile {
        sample_type: vec![samples, cpu.clone()],
        sample,
        location: location.collect(),
        mapping,
        function: function
            .map(|(&(name, file), id)| pprof::Function { id, name: name.into(), filename: file.into() })
            .collect(),
        string_table: names.string_table(),
        time_nanos: window.start.as_nanosecond().try_into().unwrap_or(0),
        duration_nanos: window.end.duration_since(window.start).as_nanos().try_into().unwrap_or(0),
        period_type: Some(cpu),
        period: window.period_nanos,
    }
}

/// From the leaf. A stack that is too deep keeps both of its ends.
fn frames(stacks: &StackTable, stack: StackId) -> Vec<&Location> {
    let mut frames: Vec<&Location> = stacks.walk(stack).map(|number| &*stacks.locations()[number as usize]).collect();
    if frames.len() > MAX_DEPTH {
        let middle = MAX_DEPTH / 2..=frames.len() - MAX_DEPTH / 2;
        frames.splice(middle, [&*OMITTED]);
    }
    frames
}
