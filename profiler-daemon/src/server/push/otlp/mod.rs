//! OpenTelemetry's `ExportProfilesServiceRequest`: a resource for each process, and one dictionary for them all.

pub mod proto;
mod resource;
mod weights;

use profiler_model::{FrameKind, ProfileType, StackId};
use prost::Message;

pub use self::resource::{ROOM_FOR_STATIC_LABELS, source};
use self::resource::{resource, value};
use self::weights::Weights;
use super::batch::Batch;
use super::names::{Names, Table};

pub fn encode(batch: Batch<'_>) -> (Vec<u8>, usize) {
    let mut dictionary = Dictionary::default();
    let resource_profiles = batch.profiles().map(|process| proto::ResourceProfiles {
        resource: Some(resource(process)),
        scope_profiles: vec![proto::ScopeProfiles {
            scope: Some(proto::Scope { name: "profilerd".into(), version: env!("CARGO_PKG_VERSION").into() }),
            profiles: vec![dictionary.profile(process)],
        }],
    });
    let resource_profiles = resource_profiles.collect();
    let body = proto::ExportRequest { resource_profiles, dictionary: Some(dictionary.finish(batch)) }.encode_to_vec();
    let size = body.len();
    (body, size)
}

/// The value of `profile.frame.type`. A JIT frame has none, since its runtime is not known.
fn frame_type(kind: FrameKind) -> &'static str {
    match kind {
        FrameKind::Native | FrameKind::Interpreter => "native",
        FrameKind::Kernel => "kernel",
        FrameKind::Python => "cpython",
        FrameKind::Java => "jvm",
        FrameKind::JavaScript => "v8js",
        FrameKind::DotNet => "dotnet",
        FrameKind::Ruby => "ruby",
        FrameKind::Php => "php",
        FrameKind::Perl => "perl",
        FrameKind::Jit | FrameKind::Marker => "",
    }
}

#[derive(Default)]
struct Dictionary<'a> {
    names: Names<'a>,
    attributes: Table<(&'a str, &'a str)>,
    stacks: Table<StackId>,
}

impl<'a> Dictionary<'a> {
    fn attribute(&mut self, key: &'a str, text: &'a str) -> Option<u32> {
        (!text.is_empty()).then(|| self.attributes.number((key, text)))
    }

    fn value_type(&mut self, kind: &'a str, unit: &'a str) -> Option<proto::ValueType> {
        Some(proto::ValueType { type_strindex: self.names.string(kind), unit_strindex: self.names.string(unit) })
    }

    /// Values count periods, and the period has the unit. Pyroscope takes only that form for `process_cpu`. It knows
    /// off-CPU time as `events` in nanoseconds, with no period.
    fn profile(&mut self, process: Batch<'a>) -> proto::Profile {
        let window = process.window.profile;
        let is_cpu = window.profile_type == ProfileType::CPU;
        let mut weights = Weights::new(process.rows().map(|(_, row)| row.count), window.period);
        let samples = process.rows().map(|(source, row)| proto::Sample {
            stack_index: if row.stack == StackId::EMPTY { 0 } else { self.stacks.number(row.stack) },
            attribute_indices: source.sample.iter().filter_map(|(key, text)| self.attribute(key, text)).collect(),
            values: vec![if is_cpu { weights.periods_in(row.count) } else { row.count.value }],
        });
        let (samples, unit) = (samples.collect(), window.profile_type.unit.as_str());
        let (sample_type, period_type, period) = match is_cpu {
            true => {
                (self.value_type("samples", "count"), self.value_type(window.profile_type.name, unit), weights.period)
            }
            false => (self.value_type("events", unit), None, 0),
        };
        proto::Profile {
            samples,
            sample_type,
            period_type,
            period,
            time_unix_nano: window.start.as_nanosecond().try_into().unwrap_or(0),
            duration_nano: window.end.duration_since(window.start).as_nanos().try_into().unwrap_or(0),
            profile_id: process.id().into(),
        }
    }

    /// Each table adds to those that follow it here.
    fn finish(mut self, batch: Batch<'a>) -> proto::Dictionary {
        let stacks = &batch.window.profile.stacks;
        let stack_table = table(self.stacks.items.iter().map(|&stack| proto::Stack {
            location_indices: stacks.walk(stack).map(|at| self.names.frame(&stacks.locations()[at as usize])).collect(),
        }));
        let line = |(function_index, line)| proto::Line { function_index, line };
        let location_table = table(std::mem::take(&mut self.names.frames).into_iter().map(|frame| proto::Location {
            mapping_index: frame.module,
            address: frame.location.offset,
            lines: frame.lines.into_iter().map(line).collect(),
            attribute_indices: Vec::from_iter(self.attribute("profile.frame.type", frame_type(frame.location.kind))),
        }));
        let mapping_table = table(self.names.modules().into_iter().map(|(module, memory_limit)| proto::Mapping {
            memory_limit,
            filename_strindex: self.names.string(&module.path),
            attribute_indices: Vec::from_iter(self.attribute("process.executable.build_id.gnu", &module.build_id)),
        }));
        let attribute =
            |&(key, text)| proto::Attribute { key_strindex: self.names.string(key), value: value(key, text) };
        let attribute_table = table(self.attributes.items.iter().map(attribute));
        let function = |&(name_strindex, filename_strindex)| proto::Function { name_strindex, filename_strindex };
        proto::Dictionary {
            mapping_table,
            location_table,
            function_table: table(self.names.functions.items.iter().map(function)),
            // The specification asks for ids of full length even here, for decoders that insist on them.
            link_table: vec![proto::Link { trace_id: vec![0; 16], span_id: vec![0; 8] }],
            string_table: self.names.string_table(),
            attribute_table,
            stack_table,
        }
    }
}

fn table<T: Default>(items: impl Iterator<Item = T>) -> Vec<T> {
    std::iter::once(T::default()).chain(items).collect()
}
