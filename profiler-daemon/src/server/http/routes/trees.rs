//! Routes that answer with a call tree or a difference.

use axum::extract::State;
use axum::response::Response;
use jiff::Timestamp;
use profiler_export::{self as export, CallTree, DiffFormat, Focus, Format};
use profiler_model::HiddenFrames;
use profiler_store::{self as store, Effort, Query, Range, Selector, Snapshot};

use super::context::App;
use super::profiles::Selected;
use crate::server::http::answer::{Answer, JSON, TEXT};
use crate::server::http::error::Result;
use crate::server::http::params::{Params, ending};
use crate::server::http::source::Reader;

/// A browser parses and draws this many in well under a second.
const DEFAULT_NODES: usize = 250_000;
const MAX_NODES: usize = 2_000_000;

/// A call tree, and the time that it covers.
struct Tree {
    tree: CallTree,
    range: Range,
    is_widened: bool,
}

/// A query, and what the `base_` parameters say it is compared with.
struct Comparison {
    query: Query,
    base_range: Option<Range>,
    base_selector: Selector,
    hidden: HiddenFrames,
    effort: Effort,
}

impl Comparison {
    fn take(params: &mut Params, default_effort: Effort) -> Result<Self> {
        let (effort, query) = (params.effort(default_effort)?, params.query()?);
        let base_range = params.range("base_", query.range.to.duration_since(query.range.from))?;
        Ok(Self {
            query,
            base_range,
            base_selector: params.selector("base_")?,
            hidden: params.hidden_frames()?,
            effort,
        })
    }

    fn has_base(&self) -> bool {
        self.base_range.is_some() || !self.base_selector.is_empty()
    }

    fn until(&self) -> Timestamp {
        self.base_range.map_or(self.query.range.to, |base| base.to.max(self.query.range.to))
    }

    fn alone(&self, history: &Snapshot) -> std::result::Result<Tree, store::Error> {
        let found = Selected::read(history, &self.query, self.effort)?.view(self.hidden);
        let tree = CallTree::showing(found.subject(), &Focus::default());
        Ok(Tree { tree, range: found.range(), is_widened: found.is_widened })
    }

    fn compared(&self, history: &Snapshot, focus: &Focus) -> std::result::Result<Tree, store::Error> {
        let found = Selected::read(history, &self.query, self.effort)?.view(self.hidden);
        let (range, selector) = match (self.base_range, self.base_selector.is_empty()) {
            (None, true) => {
                let length = self.query.range.to.duration_since(self.query.range.from);
                (ending(found.range().from, length), &self.query.selector)
            }
            (None, false) => (self.query.range, &self.base_selector),
            (Some(range), true) => (range, &self.query.selector),
            (Some(range), false) => (range, &self.base_selector),
        };
        let base = Query { range, selector: selector.clone(), ..self.query };
        let base = Selected::read(history, &base, self.effort)?.view(self.hidden);
        // Time in which the daemon did not run says nothing about either side.
        let scale = match (found.recorded_seconds, base.recorded_seconds) {
            (Some(own), Some(base)) if own > 0.0 && base > 0.0 => own / base,
            _ => 1.0,
        };
        let tree = CallTree::comparing(found.subject(), base.subject(), scale, focus);
        Ok(Tree { tree, range: found.range(), is_widened: found.is_widened || base.is_widened })
    }
}

/// `/api/v1/diff`
pub async fn difference(State(context): App, mut params: Params) -> Result<Response> {
    let formats = [
        ("json", (DiffFormat::Json, JSON)),
        ("svg", (DiffFormat::Svg, Format::Svg.media_type())),
        ("folded", (DiffFormat::Folded, TEXT)),
        ("text", (DiffFormat::Text, TEXT)),
    ];
    let (format, media_type) = params.choice("format", &formats)?.unwrap_or(formats[0].1);
    let (limit, focus, comparison) =
        (params.limit()?, params.focus()?, Comparison::take(&mut params, Effort::Thorough)?);
    let profile_type = context.profile_type(&mut params)?;
    params.finish()?;
    let until = comparison.until();
    let answer = move |reader: &Reader| {
        let Tree { tree, range, is_widened } = reader.read(|history| comparison.compared(history, &focus))?;
        let warnings =
            if matches!(format, DiffFormat::Svg | DiffFormat::Folded) { tree.warnings.clone() } else { vec![] };
        let detail = tree.detail();
        let answer = Answer::new(media_type, move |out| export::write_difference(&tree, format, limit, out));
        Ok(answer.with_warnings(warnings).with_detail(detail).covering(range).widened(is_widened))
    };
    context.query(profile_type, until, answer).await
}

pub fn take_nodes(params: &mut Params) -> Result<usize> {
    Ok(params.number("nodes", 1..=MAX_NODES)?.unwrap_or(DEFAULT_NODES))
}

pub fn flame_answer(tree: CallTree, nodes: usize) -> Answer {
    let detail = tree.detail();
    Answer::new(JSON, move |out| export::flame_json(&tree, nodes, out)).with_detail(detail)
}

/// `/api/v1/flamegraph`
pub async fn flame_graph(State(context): App, mut params: Params) -> Result<Response> {
    let (nodes, comparison) = (take_nodes(&mut params)?, Comparison::take(&mut params, Effort::Quick)?);
    let profile_type = context.profile_type(&mut params)?;
    params.finish()?;
    let until = comparison.until();
    let answer = move |reader: &Reader| {
        let tree = |history: &Snapshot| {
            if comparison.has_base() {
                comparison.compared(history, &Focus::default())
            } else {
                comparison.alone(history)
            }
        };
        let Tree { tree, range, is_widened } = reader.read(tree)?;
        Ok(flame_answer(tree, nodes).covering(range).widened(is_widened))
    };
    context.query(profile_type, until, answer).await
}
