//! `profilerd diff`: what grew and shrank between two saved profiles.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::builder::BoolishValueParser;
use clap::{Args, ValueEnum};
use profiler_export::{self as export, Changes, DiffFormat, Subject};

use super::frames::Frames;
use super::saved;

#[derive(Args)]
pub struct Diff {
    /// The baseline: a pprof, a folded file, or a whole history.db
    old: PathBuf,
    /// What is compared with it
    new: PathBuf,
    /// Exit with 1 if a function grew by more than this, and sampling noise can't explain it
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    fail_above: Option<f64>,
    /// Compare CPU time itself, and not each function with the others. It suits equal work on a quiet machine
    #[arg(long, value_parser = BoolishValueParser::new())]
    absolute: bool,
    /// What to write on standard output
    #[arg(short, long, default_value = "text")]
    format: Format,
    /// How many rows a table has
    #[arg(short = 'n', long, value_name = "N", default_value = "20")]
    limit: usize,
    #[command(flatten)]
    frames: Frames,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Svg,
    Folded,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    number.filter(|it: &f64| it.is_finite() && *it >= 0.0).ok_or("give a percentage, such as 10")
}

pub fn diff(arguments: Diff) -> Result<ExitCode> {
    let read = |path| saved::profile(path).map(|it| (it.without(arguments.frames.hidden()), saved::name(path)));
    let sides = [read(&arguments.new)?, read(&arguments.old)?];
    let [new_type, old_type] = sides.each_ref().map(|(profile, _)| profile.profile_type.name);
    ensure!(
        new_type == old_type,
        "{} is of the type {old_type}, but {} of the type {new_type}",
        sides[1].1,
        sides[0].1
    );
    let [new, old] = sides.each_ref().map(|(profile, name)| Subject { filters: name, ..profile.into() });
    let (changes, mut out) = (Changes::new(new, old, arguments.absolute)?, Vec::new());
    let mut write = |format| export::write_difference(changes.tree(), format, arguments.limit, &mut out);
    match arguments.format {
        Format::Json => write(DiffFormat::Json),
        Format::Svg => write(DiffFormat::Svg),
        Format::Folded => write(DiffFormat::Folded),
        Format::Text => changes.write_table(arguments.limit, &mut out),
    }?;
    match io::stdout().write_all(&out) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error).context("cannot write"),
        _ => {}
    }
    let grown = arguments.fail_above.map(|percent| changes.grown_above(percent)).unwrap_or_default();
    grown.iter().take(arguments.limit.max(1)).for_each(|line| eprintln!("Failed: {line}"));
    Ok(if grown.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
