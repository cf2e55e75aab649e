//! Pyroscope's `push.v1.PushRequest`: a series for each service, which holds a gzipped pprof profile.

use std::sync::LazyLock;

use profiler_export::pprof::{Builder, proto};
use profiler_model::{FrameKind, Location, ProcessInfo, ProfileType, StackId, StackTable, label};
use prost::Message;

use super::batch::{Batch, gzip};
use super::labels::{self, Source};
use super::names::Table;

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
        profile: vec![("service_name", labels::service(process).to_owned())],
        sample: labels.chain([("comm", labels::comm(process).to_owned())]).collect(),
    }
}

pub fn encode(batch: Batch<'_>) -> (Vec<u8>, usize) {
    // These are Pyroscope's own names.
    let name = if batch.window.profile.profile_type == ProfileType::CPU { "process_cpu" } else { "off_cpu" };
    let mut size = 0;
    let series = batch.profiles().map(|service| {
        // What all of a service's samples share is said once, by its series.
        let first = service.source();
        let is_shared = |pair: &&_| service.rows().all(|(source, _)| source.sample.contains(pair));
        let shared: Vec<_> = first.sample.iter().filter(is_shared).collect();

        let origin = batch.window.origin;
        let labels = origin.labels(&[("__name__", name), ("host", &origin.host)]).into_iter();
        let labels = labels.chain(first.profile.iter().chain(shared.clone()).map(|(name, value)| (*name, &**value)));
        let mut labels: Vec<LabelPair> =
            labels.map(|(name, value)| LabelPair { name: name.replace('.', "_"), value: value.to_owned() }).collect();
        labels.sort_by(|a, b| a.name.cmp(&b.name));

        let profile = profile(service, &shared);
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

fn profile(service: Batch<'_>, shared: &[&(&'static str, String)]) -> Vec<u8> {
    let stacks = &service.window.profile.stacks;
    let (mut builder, mut used) = (Builder::new(service.window.profile), Table::default());
    for (source, row) in service.rows() {
        let own = source.sample.iter().filter(|pair| !shared.contains(pair));
        let label = own.map(|(key, text)| builder.label(key, text)).collect();
        let location_id = frames(stacks, row.stack).into_iter().map(|frame| used.number(frame).into()).collect();
        builder.add_sample(proto::Sample { label, location_id, value: vec![row.count.samples, row.count.value] });
    }
    let locations = used.items.iter().map(|frame| frame.map_or(&*OMITTED, |at| &stacks.locations()[at as usize]));
    builder.add_mappings(locations.clone(), |_| None);
    // Pyroscope takes a frame with no mapping for one that lacks its name.
    if locations.clone().any(|location| location.module.is_none()) {
        builder.add_blank_mapping();
    }
    locations.for_each(|location| builder.add_location(location));
    builder.take()
}

/// The numbers of a stack's locations, from the leaf. One that is too deep keeps both ends, with `None` between them.
fn frames(stacks: &StackTable, stack: StackId) -> Vec<Option<u32>> {
    let mut frames: Vec<_> = stacks.walk(stack).map(Some).collect();
    if frames.len() > MAX_DEPTH {
        let middle = MAX_DEPTH / 2..=frames.len() - MAX_DEPTH / 2;
        frames.splice(middle, [None]);
    }
    frames
}
