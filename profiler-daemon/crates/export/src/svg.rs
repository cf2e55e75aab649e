//! A flame graph, drawn by inferno and coloured by the kind of frame.

use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};
use profiler_model::{Outcome, Unit};

use super::folded::frame_name;
use super::text::printable;
use super::tree::{CallTree, Function, Style};

/// Browsers become slow with more frames than this. The narrowest count towards their callers.
const MAX_FRAMES: usize = 20_000;
/// A deeper stack keeps its outer and inner frames, with a marker for the rest, so that the picture stays one.
const MAX_DEPTH: usize = 160;
/// A browser opens a picture at its top, so one with more rows than fit a screen hangs from its root.
const UPRIGHT_DEPTH: usize = 45;
const INNER_FRAMES: usize = 40;
const SKIPPED: &str = "[deep stack: frames left out of this picture]";
/// inferno holds every name once for each stack that has it, and C++ names reach kilobytes.
const MAX_NAME_CHARS: usize = 240;

pub fn write(tree: &CallTree, out: &mut impl Write) -> io::Result<()> {
    if tree.extent.total.samples == 0 {
        return write_empty(tree, out);
    }
    let inverted = tree.is_inverted.then(|| tree.inverted(MAX_FRAMES));
    let tree = inverted.as_ref().unwrap_or(tree);
    let names: Vec<String> = tree.functions.iter().map(label).collect();
    let mut palette = PaletteMap::default();
    for (name, function) in names.iter().zip(&tree.functions) {
        palette.insert(name, colour(function.style, name));
    }
    palette.insert("", colour(Style::Process, ""));
    palette.insert(SKIPPED, colour(Style::Marker, ""));

    let mut options = Options::default();
    options.title = format!("{}{}", printable(&tree.title), if tree.is_inverted { ", inverted" } else { "" });
    options.subtitle = Some(printable(&subtitle(tree)).into_owned());
    // A difference counts millions of the unit.
    let millions = if tree.profile_type.unit == Unit::Bytes { "MB" } else { "ms" };
    options.count_name = if tree.baseline.is_some() { millions } else { tree.profile_type.count_name() }.into();
    options.palette_map = Some(&mut palette);
    options.bgcolors = Some(BackgroundColor::Flat(Color { r: 252, g: 252, b: 250 }));
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.min_width = 0.0;
    options.font_width = 0.61;
    let lines = lines(tree, &names)?;
    if tree.is_inverted || lines.lines().any(|line| line.split(';').nth(UPRIGHT_DEPTH).is_some()) {
        options.direction = Direction::Inverted;
    }
    flamegraph::from_lines(&mut options, lines.lines(), out)
}

/// inferno takes a number at the end of a name for a count, and `# ` at the start of a line for a comment.
fn label(function: &Function) -> String {
    let mut name: String = frame_name(&function.name).chars().take(MAX_NAME_CHARS).collect();
    name.extend(function.qualifier.as_ref().map(|qualifier| format!(" ({})", frame_name(qualifier))));
    if name.starts_with(['#', ' ']) {
        name.insert(0, '\u{200b}');
    }
    // inferno hides `_[w]`, as it does the other suffixes.
    match function.style.suffix() {
        "" if name.ends_with(|c: char| c.is_ascii_digit() || c == '.' || c.is_whitespace()) => name + "_[w]",
        suffix => name + suffix,
    }
}

fn lines(tree: &CallTree, names: &[String]) -> io::Result<String> {
    let kept = tree.widest(MAX_FRAMES);
    let mut text = String::new();
    tree.walk(|path| {
        let Some((own, base)) = kept[path[path.len() - 1]].filter(|(own, base)| own.samples > 0 || base.samples > 0)
        else {
            return Ok(());
        };
        let name = |&node: &usize| names[tree.function_number(node)].as_str();
        let frames: Vec<&str> = if path.len() > MAX_DEPTH {
            let (outer, inner) = (&path[..MAX_DEPTH - INNER_FRAMES - 1], &path[path.len() - INNER_FRAMES..]);
            outer.iter().map(name).chain([SKIPPED]).chain(inner.iter().map(name)).collect()
        } else {
            path.iter().map(name).collect()
        };
        text += &frames.join(";");
        text += &match tree.baseline {
            Some(_) => format!(" {:.0} {}\n", tree.scaled(base.value) / 1e6, own.value.div_ceil(1_000_000)),
            None => format!(" {}\n", own.samples),
        };
        Ok(())
    })?;
    Ok(text)
}

fn subtitle(tree: &CallTree) -> String {
    let extent = &tree.extent;
    match tree.baseline {
        _ if !tree.warnings.is_empty() => format!("Warning: {}", tree.warnings.join(" ")),
        Some(base) => format!("{}, against {}. Red grew, blue shrank.", extent.range(), base.extent.range()),
        None => format!(
            "{}, {}, {:.1}% complete stacks{}",
            extent.range(),
            match tree.profile_type.counts_micros {
                true => tree.profile_type.describe(extent.total.value as f64),
                false => format!("{} samples", extent.total.samples),
            },
            100.0 * extent.quality.ratio(Outcome::Complete),
            extent.quality.named_ratio().map(|ratio| format!(", {:.1}% named", 100.0 * ratio)).unwrap_or_default()
        ),
    }
}

/// The style gives the hue, and the name a shade of it, so that neighbours differ and a function keeps its colour.
fn colour(style: Style, name: &str) -> Color {
    let (dark, light): ([u8; 3], [u8; 3]) = match style {
        Style::Process => ([200, 205, 214], [216, 220, 227]),
        Style::Native => ([244, 150, 84], [250, 204, 110]),
        Style::Inlined => ([250, 216, 160], [252, 232, 186]),
        Style::Interpreter => ([208, 192, 170], [224, 212, 194]),
        Style::Kernel => ([118, 172, 236], [164, 204, 246]),
        Style::Python => ([112, 196, 136], [166, 222, 160]),
        Style::Java => ([168, 200, 92], [206, 224, 138]),
        Style::JavaScript => ([226, 208, 72], [240, 228, 126]),
        Style::DotNet => ([226, 150, 208], [240, 186, 228]),
        Style::Ruby => ([226, 140, 172], [238, 176, 198]),
        Style::Php => ([150, 156, 226], [186, 190, 240]),
        Style::Perl => ([92, 200, 168], [150, 224, 200]),
        Style::Jit => ([186, 152, 236], [214, 184, 246]),
        Style::Marker => ([244, 128, 140], [244, 128, 140]),
        Style::State => ([128, 208, 204], [176, 228, 224]),
    };
    let shade = (crc32fast::hash(name.as_bytes()) & 0xff) as f32 / 255.0;
    let [r, g, b] = [0, 1, 2].map(|i| (f32::from(dark[i]) * (1.0 - shade) + f32::from(light[i]) * shade) as u8);
    Color { r, g, b }
}

fn write_empty(tree: &CallTree, out: &mut impl Write) -> io::Result<()> {
    writeln!(
        out,
        r##"<?xml version="1.0" standalone="no"?>
<svg xmlns="http://www.w3.org/2000/svg" width="1200" height="120" font-family="monospace" text-anchor="middle">
<rect width="100%" height="100%" fill="#fcfcfa"/>
<text x="50%" y="24" font-size="17">{}</text>
<text x="50%" y="48" font-size="12">{}</text>
<text x="50%" y="88" font-size="14">No samples: {} in this time.</text>
</svg>"##,
        printable(&tree.title).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        tree.extent.range(),
        tree.why_empty()
    )
}
