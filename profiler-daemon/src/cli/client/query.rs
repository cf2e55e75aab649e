//! `profilerd query`: a past profile, or the difference between two.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use profiler_export::Format;

use super::connection::Connection;
use super::{Measure, Selection, print, selector, times};
use crate::cli::frames::{Frames, Visibility};

#[derive(Args)]
pub struct Query {
    #[command(flatten)]
    measure: Measure,
    /// pprof, folded, svg, speedscope, firefox or text [default: by the output's extension, or text]
    #[arg(short, long)]
    format: Option<Format>,
    /// Where to write the profile [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How many rows a table has [default: 1000]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<u32>,
    #[command(flatten)]
    frames: Frames,
    /// Show one function's source lines, hottest first. Give its name as the table of functions has it
    #[arg(long, value_name = "FUNCTION", conflicts_with_all = ["diff", "base_from", "base_to", "base"])]
    lines: Option<String>,
    /// How long it may take for the sake of detail. Past that, rare stacks are merged [default: thorough]
    #[arg(long, value_parser = ["quick", "thorough", "full"])]
    effort: Option<String>,
    /// Show what changed since the range of the same length just before
    #[arg(long)]
    diff: bool,
    /// Show what changed since the range that starts here
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    base_from: Option<String>,
    /// The end of that range
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    base_to: Option<String>,
    /// Show the difference from another selection, such as pod=api-1. May be repeated
    #[arg(long, value_name = "SELECTOR=VALUE", value_parser = selector)]
    base: Vec<(String, String)>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    connection: Connection,
}

pub fn query(arguments: Query) -> Result<()> {
    let output = arguments.output.as_deref().filter(|&path| path != Path::new("-"));
    let format = match (arguments.format.or(output.and_then(Format::from_extension)), output) {
        (Some(format), _) => format,
        (None, Some(path)) => bail!("cannot tell the format of {}; give --format", path.display()),
        (None, None) => Format::Text,
    };
    ensure!(arguments.lines.is_none() || format == Format::Text, "--lines writes a table, which {format} cannot hold");
    ensure!(arguments.limit.is_none() || format == Format::Text, "--limit cuts a table, and {format} is none");
    ensure!(
        format != Format::Pprof || output.is_some() || !io::stdout().is_terminal(),
        "pprof is not text; give --output a file, or pipe it"
    );
    let is_difference =
        arguments.diff || arguments.base_from.is_some() || arguments.base_to.is_some() || !arguments.base.is_empty();
    ensure!(
        !is_difference || !matches!(format, Format::Pprof | Format::Speedscope | Format::Firefox),
        "{format} cannot hold a difference; use text, svg or folded"
    );
    let route = match arguments.lines {
        Some(_) => "lines",
        None if is_difference => "diff",
        None => "profile",
    };
    let frames = arguments.frames.parameters().map(|(name, value)| (name, value.filter(|_| arguments.lines.is_none())));
    let own = [
        ("format", Some(format.to_string())),
        ("limit", arguments.limit.map(|limit| limit.to_string())),
        ("effort", arguments.effort),
        ("function", arguments.lines),
        ("base_from", arguments.base_from),
        ("base_to", arguments.base_to),
    ];
    let mut parameters =
        arguments.selection.parameters(&[&own[..], &frames, &arguments.measure.parameters(Visibility::Show)].concat());
    parameters.extend(arguments.base.into_iter().map(|(name, value)| (format!("base_{name}"), value)));
    times::warn_of_1970(&parameters);
    let mut answer = arguments.connection.get(route, parameters)?;
    let Some(path) = output else { return print(answer) };
    let written = File::create(path).and_then(|mut file| io::copy(&mut answer, &mut file));
    written.map(drop).with_context(|| format!("cannot write {}", path.display()))
}
