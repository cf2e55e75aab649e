//! A tree and its functions as JSON, for the web page and for scripts.

use std::io::{self, Write};
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use profiler_model::{Outcome, ProfileType};
use profiler_support::footprint;
use serde::Serialize;

use super::amount::Amount;
use super::functions::{self, Row};
use super::missing::MissingRange;
use super::tree::{CallTree, Extent, Place, Style};

#[derive(Serialize)]
struct Totals {
    from: Timestamp,
    to: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    recorded_seconds: Option<f64>,
    samples: u64,
    #[serde(flatten)]
    amount: Amount,
    complete_ratio: f64,
    named_ratio: Option<f64>,
    detail: &'static str,
    folded_ratio: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    scale: Option<f64>,
}

impl Totals {
    fn new(profile_type: ProfileType, extent: Extent, scale: Option<f64>) -> Self {
        Self {
            from: extent.start,
            to: extent.end,
            recorded_seconds: extent.recorded_seconds,
            samples: extent.total.samples,
            amount: Amount::new(profile_type, extent.total.value),
            complete_ratio: extent.quality.ratio(Outcome::Complete),
            named_ratio: extent.quality.named_ratio(),
            detail: extent.detail.as_str(),
            folded_ratio: extent.folded_ratio,
            scale,
        }
    }
}

#[derive(Serialize)]
struct FunctionRow<'a> {
    id: String,
    name: &'a str,
    kind: Style,
    #[serde(skip_serializing_if = "Option::is_none")]
    qualifier: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    self_seconds: f64,
    total_seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    base_self_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    base_total_seconds: Option<f64>,
}

#[derive(Serialize)]
struct Table<'a> {
    #[serde(flatten)]
    totals: Totals,
    #[serde(skip_serializing_if = "Option::is_none")]
    base: Option<Totals>,
    truncated: bool,
    warnings: &'a [String],
    missing: Vec<MissingRange>,
    idle_threads: u64,
    functions: Vec<FunctionRow<'a>>,
}

impl<'a> Table<'a> {
    fn new(tree: &'a CallTree, rows: &[Row], truncated: bool) -> Self {
        let base = |nanos| tree.baseline.map(|_| tree.scaled(nanos).round() / 1e9);
        let functions = rows.iter().map(|row| {
            let (function, own) = (&tree.functions[row.function], &tree.places[tree.own_places[row.function] as usize]);
            FunctionRow {
                id: function.id(),
                name: &function.name,
                kind: function.style,
                qualifier: function.qualifier.as_deref(),
                file: function.file(),
                line: Some(own.line).filter(|&line| line != 0 && own.file.as_deref() == function.file()),
                self_seconds: row.own.seconds(),
                total_seconds: row.total.seconds(),
                base_self_seconds: base(row.base_own.value),
                base_total_seconds: base(row.base_total.value),
            }
        });
        Self {
            totals: Totals::new(tree.profile_type, tree.extent, None),
            base: tree.baseline.map(|base| Totals::new(tree.profile_type, base.extent, Some(base.scale))),
            truncated,
            warnings: &tree.warnings,
            missing: MissingRange::all(&tree.missing),
            idle_threads: tree.extent.idle_threads,
            functions: functions.collect(),
        }
    }
}

/// Columns with an item for each node, callers first. A column is a tenth of the size of a list of objects.
#[derive(Default, Serialize)]
struct Nodes {
    parent: Vec<u32>,
    function: Vec<u32>,
    file: Vec<u32>,
    line: Vec<u32>,
    caller_file: Vec<u32>,
    caller_line: Vec<u32>,
    module: Vec<u32>,
    self_micros: Vec<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    base_self_micros: Vec<u64>,
}

#[derive(Serialize)]
struct Flame<'a> {
    #[serde(flatten)]
    table: Table<'a>,
    paths: Vec<&'a str>,
    nodes: Nodes,
}

/// Writes the `rows` functions that changed most.
pub fn difference_json(tree: &CallTree, rows: usize, out: &mut impl Write) -> io::Result<()> {
    let ranked = functions::ranked(tree)?;
    Ok(serde_json::to_writer(out, &Table::new(tree, &ranked[..rows.min(ranked.len())], ranked.len() > rows))?)
}

/// Writes every function's totals, and the `most` widest nodes. The others count towards their callers.
pub fn flame_json(tree: &CallTree, most: usize, out: &mut dyn Write) -> io::Result<()> {
    let (rows, (paths, nodes)) = footprint::side_by_side(|| functions::rows(tree), || widest_nodes(tree, most))?;
    let table = Table::new(tree, &rows?, nodes.parent.len() < tree.nodes.len());
    let mut out = io::BufWriter::with_capacity(64 << 10, out);
    serde_json::to_writer(&mut out, &Flame { table, paths, nodes })?;
    out.flush()
}

/// The columns, and the paths of files and modules that they refer to.
fn widest_nodes(tree: &CallTree, most: usize) -> (Vec<&str>, Nodes) {
    let (mut paths, mut path_index) = (vec![""], HashMap::default());
    let mut path_number = |path| match path {
        None => 0,
        Some(path) => *path_index.entry(path).or_insert_with(|| {
            paths.push(path);
            paths.len() as u32 - 1
        }),
    };
    let (mut nodes, mut numbers) = (Nodes::default(), vec![0; tree.nodes.len()]);
    let mut sources = vec![None; tree.places.len()];
    let mut source = |number: u32| {
        *sources[number as usize].get_or_insert_with(|| {
            let Place { function, file, line, module } = &tree.places[number as usize];
            [*function, path_number(file.as_deref()), *line, path_number(module.as_ref().map(|it| it.path.as_str()))]
        })
    };
    for (number, (node, kept)) in tree.nodes.iter().zip(tree.widest(most)).enumerate() {
        let Some((own, base)) = kept else { continue };
        let ([function, file, line, module], [_, caller_file, caller_line, _]) =
            (source(node.place), source(node.call));
        numbers[number] = nodes.parent.len() as u32;
        nodes.parent.push(numbers[node.parent as usize]);
        nodes.function.push(function);
        nodes.file.push(file);
        nodes.line.push(line);
        nodes.caller_file.push(caller_file);
        nodes.caller_line.push(caller_line);
        nodes.module.push(module);
        nodes.self_micros.push(own.value / 1_000);
        nodes.base_self_micros.extend(tree.baseline.map(|_| (tree.scaled(base.value) / 1e3) as u64));
    }
    (paths, nodes)
}

/// A profile's totals and its hottest stacks, each from its root.
#[derive(Serialize)]
pub struct Hottest {
    #[serde(flatten)]
    totals: Totals,
    truncated: bool,
    stacks: Vec<HotStack>,
}

#[derive(Serialize)]
struct HotStack {
    samples: u64,
    frames: Vec<Arc<str>>,
}

/// The `most` stacks that have most samples.
pub fn hottest_stacks(tree: &CallTree, most: usize) -> Hottest {
    let mut leaves: Vec<usize> = (1..tree.nodes.len()).filter(|&node| tree.nodes[node].own.samples > 0).collect();
    leaves.sort_by_key(|&node| std::cmp::Reverse(tree.nodes[node].own.samples));
    let stacks = leaves.iter().take(most).map(|&leaf| {
        let callers = std::iter::successors(Some(leaf), |&node| Some(tree.nodes[node].parent as usize));
        let functions = callers.map(|node| tree.function(node)).take_while(|function| function.style != Style::Process);
        let mut frames: Vec<_> = functions.map(|function| function.name.clone()).collect();
        frames.reverse();
        HotStack { samples: tree.nodes[leaf].own.samples, frames }
    });
    Hottest {
        totals: Totals::new(tree.profile_type, tree.extent, None),
        truncated: leaves.len() > most,
        stacks: stacks.collect(),
    }
}
