//! A function of the tree: how it is shown, and how a URL names it.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use profiler_model::{FrameKind, Location};

/// How a function is marked and coloured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "each is the kind of frame of that name")]
pub enum Style {
    Process,
    Native,
    Inlined,
    Interpreter,
    Kernel,
    Python,
    Java,
    JavaScript,
    DotNet,
    Ruby,
    Php,
    Perl,
    Jit,
    Marker,
    /// The last frame of an off-CPU stack.
    State,
}

impl Style {
    /// The style of a location's function at `position` in its lines.
    pub fn of(location: &Location, position: usize) -> Self {
        match location.kind {
            _ if position > 0 => Self::Inlined,
            FrameKind::Native => Self::Native,
            FrameKind::Interpreter => Self::Interpreter,
            FrameKind::Kernel => Self::Kernel,
            FrameKind::Python => Self::Python,
            FrameKind::Java => Self::Java,
            FrameKind::JavaScript => Self::JavaScript,
            FrameKind::DotNet => Self::DotNet,
            FrameKind::Ruby => Self::Ruby,
            FrameKind::Php => Self::Php,
            FrameKind::Perl => Self::Perl,
            FrameKind::Jit => Self::Jit,
            FrameKind::Marker if location.is_state() => Self::State,
            FrameKind::Marker => Self::Marker,
        }
    }

    /// The `kind` in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Process => "process",
            Self::Native => "native",
            Self::Inlined => "inlined",
            Self::Interpreter => "interpreter",
            Self::Kernel => "kernel",
            Self::Python => "python",
            Self::Java => "java",
            Self::JavaScript => "javascript",
            Self::DotNet => "dotnet",
            Self::Ruby => "ruby",
            Self::Php => "php",
            Self::Perl => "perl",
            Self::Jit => "jit",
            Self::Marker => "marker",
            Self::State => "state",
        }
    }

    /// What follows the name in folded stacks.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Kernel => "_[k]",
            Self::Inlined => "_[i]",
            Self::Jit => "_[j]",
            _ => "",
        }
    }
}

impl serde::Serialize for Style {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// What tells a function from others of its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Origin {
    /// A process's row, a marker, or generated code.
    None,
    /// Its source file.
    File(Arc<str>),
    /// The file name of its module, if there is no debug information.
    Module(Arc<str>),
    /// The build ID of its module, or else the path, if its name is only an address. That holds in one build alone.
    Build(Arc<str>),
    /// It stands for all the unnamed code of a module whose builds can't be matched.
    UnmatchedCode,
}

impl Origin {
    pub fn text(&self) -> &str {
        match self {
            Self::File(text) | Self::Module(text) | Self::Build(text) => text,
            Self::None | Self::UnmatchedCode => "",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Function {
    pub name: Arc<str>,
    pub style: Style,
    pub origin: Origin,
    /// Shown after the name: the end of the origin, if another function has the same name.
    pub qualifier: Option<Arc<str>>,
}

impl Function {
    pub fn new(name: Arc<str>, style: Style, origin: Origin) -> Self {
        Self { name, style, origin, qualifier: None }
    }

    /// Such as `load (a.py)`.
    pub fn label(&self) -> String {
        self.qualifier.as_ref().map_or_else(|| self.name.to_string(), |it| format!("{} ({it})", self.name))
    }

    pub fn file(&self) -> Option<&str> {
        matches!(self.origin, Origin::File(_)).then(|| self.origin.text())
    }

    /// Four characters for the kind and the name. With a qualifier, a dot and four for the origin follow.
    pub fn id(&self) -> String {
        if self.qualifier.is_some() && self.origin != Origin::None { self.full_id() } else { self.name_id() }
    }

    /// The id that it has in any range in which it has a qualifier.
    pub fn full_id(&self) -> String {
        format!("{}.{}", self.name_id(), digest(self.origin.text().encode_utf16()))
    }

    fn name_id(&self) -> String {
        digest(self.style.as_str().encode_utf16().chain(self.name.encode_utf16()))
    }
}

/// The last four digits of FNV-1a in base 36. Saved links hold these, so it must not change.
fn digest(text: impl Iterator<Item = u16>) -> String {
    let hash = text.fold(0x811c_9dc5_u32, |state, unit| (state ^ u32::from(unit)).wrapping_mul(0x0100_0193));
    (0..4).rev().filter_map(|place| char::from_digit(hash / 36_u32.pow(place) % 36, 36)).collect()
}

/// Gives each function that shares its name the fewest last components of its origin that no other has.
pub fn qualify(functions: &mut [Function]) {
    let mut by_name = HashMap::<(Arc<str>, &str), Vec<usize>>::default();
    for (number, function) in functions.iter().enumerate().filter(|(_, it)| !it.origin.text().is_empty()) {
        by_name.entry((function.name.clone(), function.style.suffix())).or_default().push(number);
    }
    for namesakes in by_name.into_values().filter(|numbers| numbers.len() > 1) {
        let components = |number: usize| functions[number].origin.text().rsplit('/').collect::<Vec<_>>();
        let origins: BTreeSet<Vec<&str>> = namesakes.iter().map(|&number| components(number)).collect();
        let qualifier = |&number: &usize| {
            let own = components(number);
            // In sorted order, the origins that end most like this one are its neighbours.
            let neighbours = origins.range::<Vec<_>, _>(..&own).next_back().into_iter();
            let neighbours = neighbours.chain(origins.range::<Vec<_>, _>(&own..).nth(1));
            let shared = neighbours.map(|other| own.iter().zip(other).take_while(|(a, b)| a == b).count()).max()?;
            Some(own.iter().take(shared + 1).rev().copied().collect::<Vec<_>>().join("/").into())
        };
        let qualifiers: Vec<_> = namesakes.iter().map(qualifier).collect();
        namesakes.iter().zip(qualifiers).for_each(|(&number, qualifier)| functions[number].qualifier = qualifier);
    }
}
