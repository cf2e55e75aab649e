//! pprof, ours or another profiler's.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use profiler_model::{FrameKind, Line, Location, Module, ProfileType, Stack, label};
use prost::Message;

use super::samples::{Error, Samples, process};
use crate::pprof::{kind, proto};
use crate::text::printable;

/// A file's tables, by their ids.
struct Tables<'a> {
    strings: Vec<Arc<str>>,
    functions: HashMap<u64, &'a proto::Function>,
    mappings: HashMap<u64, (&'a proto::Mapping, Arc<Module>)>,
}

fn dangling() -> Error {
    Error::NotPprof("a record refers to one that is missing".into())
}

/// Samples that have no `comm` label are those of the first mapping's file, or else of `name`.
pub fn read(bytes: &[u8], name: &str) -> Result<Samples, Error> {
    let file = proto::Profile::decode(bytes).map_err(|error| Error::NotPprof(error.to_string()))?;
    let tables = Tables::new(&file)?;
    let locations = file.location.iter().map(|it| Ok((it.id, Arc::new(tables.location(it)?))));
    let locations: HashMap<u64, Arc<Location>> = locations.collect::<Result<_, Error>>()?;
    let columns = Columns::new(&file, &tables)?;
    let program = file.mapping.first().map(|first| &tables.mappings[&first.id].1).filter(|it| !it.path.is_empty());

    let (mut samples, mut processes) = (Samples::default(), HashMap::default());
    for sample in &file.sample {
        let labels =
            sample.label.iter().map(|it| Ok((&**tables.string(it.key)?, (tables.string(it.text)?, it.number))));
        let labels: HashMap<&str, (&Arc<str>, u64)> = labels.collect::<Result<_, Error>>()?;
        let text = |key| labels.get(key).map(|(text, _)| &***text).filter(|text| !text.is_empty());
        let (comm, exe) = match text("comm") {
            Some(comm) => (comm, text("exe").unwrap_or_default()),
            None => program.map_or((name, ""), |module| (module.file_name(), &module.path)),
        };
        let known = label::ALL.into_iter().filter_map(|key| Some((key, text(key)?.to_owned()))).collect();
        let process = process(labels.get("pid").map_or(0, |&(_, pid)| pid as u32), comm, exe, known);
        let stack = sample.location_id.iter().rev().map(|id| locations.get(id).cloned().ok_or_else(dangling));
        let (count, value) = columns.of(sample)?;
        let thread = labels.get("thread").map_or(&tables.strings[0], |(text, _)| text).clone();
        samples.add(
            processes.entry(process.id).or_insert(process),
            thread,
            stack.collect::<Result<Stack, _>>()?,
            count,
            value,
        );
    }
    (samples.period, samples.stated_type) = (columns.period, columns.profile_type);
    samples.start = Timestamp::from_nanosecond(file.time_nanos.into()).ok().filter(|_| file.time_nanos > 0);
    samples.duration = (file.duration_nanos > 0).then(|| SignedDuration::from_nanos(file.duration_nanos));
    Ok(samples)
}

impl<'a> Tables<'a> {
    fn new(file: &'a proto::Profile) -> Result<Self, Error> {
        let strings = file.string_table.iter().map(|text| text.as_str().into()).collect();
        let functions = file.function.iter().map(|function| (function.id, function)).collect();
        let mut tables = Self { strings, functions, mappings: HashMap::default() };
        tables.string(0)?;
        for mapping in &file.mapping {
            let [path, build_id] =
                [mapping.filename, mapping.build_id].map(|it| tables.string(it).map(|it| it.to_string()));
            tables.mappings.insert(mapping.id, (mapping, Arc::new(Module { path: path?, build_id: build_id? })));
        }
        Ok(tables)
    }

    fn string(&self, number: u64) -> Result<&Arc<str>, Error> {
        self.strings.get(number as usize).ok_or_else(dangling)
    }

    fn location(&self, location: &proto::Location) -> Result<Location, Error> {
        let mapping = self.mappings.get(&location.mapping_id).filter(|(_, module)| !module.path.is_empty());
        let offset =
            mapping.map_or(0, |(it, _)| location.address.wrapping_sub(it.memory_start).wrapping_add(it.file_offset));
        let module = mapping.map(|(_, module)| module.clone());
        let mut lines = location.line.iter().rev().map(|line| self.line(line)).collect::<Result<Vec<_>, _>>()?;
        lines.retain(|line| !line.function.is_empty());
        if lines.is_empty() {
            let name = module.as_ref().map(|module| format!("{}+{offset:#x}", module.file_name()));
            lines.push(Line::bare(name.as_deref().unwrap_or("[unknown]")));
        }
        let native = Location { kind: FrameKind::Native, module, offset, lines };
        Ok(Location { kind: kind::decode(location.kind, &native), ..native })
    }

    fn line(&self, line: &proto::Line) -> Result<Line, Error> {
        let function = self.functions.get(&line.function_id).ok_or_else(dangling)?;
        Ok(Line {
            function: self.string(function.name)?.clone(),
            file: Some(self.string(function.filename)?.clone()).filter(|file| !file.is_empty()),
            line: line.line as u32,
            start_line: function.start_line as u32,
            symbol: None,
        })
    }
}

/// Where a sample's values have its count and its time. A file may have either, or both.
struct Columns {
    count: Option<usize>,
    time: Option<usize>,
    period: Option<u64>,
    profile_type: Option<ProfileType>,
}

impl Columns {
    fn new(file: &proto::Profile, tables: &Tables<'_>) -> Result<Self, Error> {
        let describe = |it: &proto::ValueType| Ok(format!("{}/{}", tables.string(it.kind)?, tables.string(it.unit)?));
        let types = file.sample_type.iter().map(describe).collect::<Result<Vec<_>, Error>>()?;
        let position = |wanted: &str| types.iter().position(|it| it == wanted);
        let column = |it: ProfileType| Some((it, position(&format!("{}/nanoseconds", it.name))?));
        let (count, (profile_type, time)) =
            (position("samples/count"), ProfileType::ALL.into_iter().find_map(column).unzip());
        if time.is_none() && (count.is_none() || types.len() > 1) {
            return Err(if types.is_empty() { dangling() } else { Error::NotCpu(printable(&types.join(", ")).into()) });
        }
        let is_time =
            file.period_type.as_ref().map(describe).transpose()?.is_some_and(|it| it.ends_with("/nanoseconds"));
        let stated = Some(file.period).filter(|&period| is_time && period > 0);
        // Without a period, the shortest time of any stack is most likely that of one sample.
        let shortest = || file.sample.iter().filter_map(|it| it.value.get(time?).copied().filter(|&it| it > 0)).min();
        Ok(Self { count, time, period: stated.or_else(shortest), profile_type })
    }

    fn of(&self, sample: &proto::Sample) -> Result<(u64, u64), Error> {
        let column =
            |position: Option<usize>| match position.map(|it| sample.value.get(it).ok_or_else(dangling)).transpose()? {
                Some(value) if value.cast_signed() < 0 => Err(Error::NotCpu("a difference".into())),
                value => Ok(value.copied()),
            };
        let (count, time, period) = (column(self.count)?, column(self.time)?, self.period.unwrap_or(1));
        let count = count.unwrap_or(time.unwrap_or(0).div_ceil(period));
        Ok((count, time.unwrap_or(count.saturating_mul(period))))
    }
}
