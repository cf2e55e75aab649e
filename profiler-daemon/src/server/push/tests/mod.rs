//! Pushing as a receiver sees it.

mod content;
mod delivery;
#[path = "../../../../tests/live/push/receiver.rs"]
mod receiver;

use std::collections::BTreeMap;

use profiler_export::pprof::proto as pprof;
use prost::Message;

use super::otlp::proto;
use super::pyroscope::PushRequest;
use super::*;

const BOTH: [Protocol; 2] = [Protocol::Pyroscope, Protocol::Otlp];

type Labels = BTreeMap<String, String>;

/// One profile of a request, in either protocol.
#[derive(Debug)]
struct Decoded {
    id: Vec<u8>,
    labels: Labels,
    start: u64,
    /// Each has its labels, its functions from the root with `;` between them, and its count.
    samples: Vec<(Labels, String, u64)>,
    /// The name and the unit of the last value of each.
    sample_type: [String; 2],
    /// The time that a receiver finds in each.
    nanos: Vec<u64>,
    /// What a receiver holds against its limit.
    bytes: usize,
}

fn origin(labels: &[&str]) -> Origin {
    Origin::new(Some("node-1".into()), labels.iter().map(|label| label.parse().unwrap()).collect()).unwrap()
}

fn decode(protocol: Protocol, body: &[u8]) -> Vec<Decoded> {
    match protocol {
        Protocol::Pyroscope => decode_pyroscope(body),
        Protocol::Otlp => decode_otlp(body),
    }
}

fn from_root<'a>(from_leaf: impl DoubleEndedIterator<Item = &'a str>) -> String {
    Vec::from_iter(from_leaf.rev()).join(";")
}

fn decode_pyroscope(body: &[u8]) -> Vec<Decoded> {
    let series = PushRequest::decode(body).unwrap().series.into_iter().map(|series| {
        assert!(series.labels.is_sorted_by(|a, b| a.name < b.name), "a label is repeated: {:?}", series.labels);
        let inflated = receiver::gunzip(&series.samples[0].raw_profile);
        let profile = pprof::Profile::decode(&*inflated).unwrap();
        assert!(profile.location.iter().all(|at| profile.mapping[at.mapping_id as usize - 1].has_functions));
        let text = |number: u64| profile.string_table[number as usize].as_str();
        let samples = profile.sample.iter().map(|sample| {
            let lines = sample.location_id.iter().flat_map(|&id| &profile.location[id as usize - 1].line);
            let stack = from_root(lines.map(|line| text(profile.function[line.function_id as usize - 1].name)));
            let labels = sample.label.iter().map(|label| (text(label.key).into(), text(label.text).into()));
            (labels.collect(), stack, sample.value[0])
        });
        Decoded {
            id: series.samples[0].id.clone().into(),
            labels: series.labels.into_iter().map(|label| (label.name, label.value)).collect(),
            start: profile.time_nanos as u64,
            samples: samples.collect(),
            sample_type: profile.sample_type.last().map(|it| [it.kind, it.unit].map(|it| text(it).into())).unwrap(),
            nanos: profile.sample.iter().map(|sample| *sample.value.last().unwrap()).collect(),
            bytes: inflated.len(),
        }
    });
    series.collect()
}

fn decode_otlp(body: &[u8]) -> Vec<Decoded> {
    let request = proto::ExportRequest::decode(body).unwrap();
    let names = request.dictionary.unwrap();
    let text = |number: u32| names.string_table[number as usize].as_str();
    let value = |value: &Option<proto::AnyValue>| {
        let value = value.as_ref().unwrap();
        value.string_value.clone().unwrap_or_else(|| value.int_value.unwrap().to_string())
    };
    let resources = request.resource_profiles.into_iter().map(|resource| {
        let (profile, attributes) = (&resource.scope_profiles[0].profiles[0], resource.resource.unwrap().attributes);
        let samples = profile.samples.iter().map(|sample| {
            let locations = &names.stack_table[sample.stack_index as usize].location_indices;
            let lines = locations.iter().flat_map(|&at| &names.location_table[at as usize].lines);
            let functions = lines.map(|line| text(names.function_table[line.function_index as usize].name_strindex));
            let attributes = sample.attribute_indices.iter().map(|&at| &names.attribute_table[at as usize]);
            let labels = attributes.map(|attribute| (text(attribute.key_strindex).into(), value(&attribute.value)));
            (labels.collect(), from_root(functions), sample.values[0])
        });
        let labels: Labels = attributes.iter().map(|pair| (pair.key.clone(), value(&pair.value))).collect();
        assert_eq!(labels.len(), attributes.len(), "an attribute is repeated");
        let (id, start) = (profile.profile_id.clone(), profile.time_unix_nano);
        let nanos = profile.samples.iter().map(|sample| sample.values[0] * profile.period.max(1)).collect();
        let sample_type = profile
            .sample_type
            .as_ref()
            .map(|it| [it.type_strindex, it.unit_strindex].map(|it| text(it).into()))
            .unwrap();
        Decoded { id, labels, start, samples: samples.collect(), sample_type, nanos, bytes: body.len() }
    });
    resources.collect()
}
