//! Query parameters. A route takes those that it knows, and any that is left is an error.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use percent_encoding::percent_decode_str;
use profiler_export::Focus;
use profiler_model::HiddenFrames;
use profiler_store::{Effort, Field, Query, Range, Selector};

use super::error::{ApiError, Result};

const DEFAULT_RANGE: SignedDuration = SignedDuration::from_mins(5);
const DEFAULT_LIMIT: usize = 1_000;
const MAX_LIMIT: usize = 100_000;
/// Each pattern is tried on every process in the range.
const MAX_PARAMETERS: usize = 200;
/// The year 2200. A later time is most likely in milliseconds.
const LATEST: Timestamp = Timestamp::constant(7_258_118_400, 0);

pub struct Params {
    pairs: Vec<(String, String)>,
    known: Vec<String>,
    now: Timestamp,
    /// The length of a range whose start is not given.
    default_range: SignedDuration,
}

impl Params {
    pub fn parse(query: &str, now: Timestamp) -> Result<Self> {
        let decode = |text: &str| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned();
        let pairs =
            query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let pairs: Vec<_> = pairs.map(|(name, value)| (decode(name), decode(value))).collect();
        if pairs.len() > MAX_PARAMETERS {
            return Err(ApiError::bad_request(format!("a request may have {MAX_PARAMETERS} parameters")));
        }
        Ok(Self { pairs, known: Vec::new(), now, default_range: DEFAULT_RANGE })
    }

    /// For saved files, which cover `extent`. `now` is their end, and the default range is all of them.
    pub fn about_files(self, extent: Range) -> Self {
        Self { now: extent.to, default_range: extent.to.duration_since(extent.from), ..self }
    }

    fn take_all(&mut self, name: &str) -> Vec<String> {
        self.known.push(name.to_owned());
        self.extract(name)
    }

    fn extract(&mut self, name: &str) -> Vec<String> {
        self.pairs.extract_if(.., |(key, _)| key == name).map(|(_, value)| value).collect()
    }

    /// Takes a parameter that may be given once. An empty value counts as none.
    pub fn take<T, E: Display>(
        &mut self,
        name: &str,
        parse: impl Fn(&str) -> std::result::Result<T, E>,
    ) -> Result<Option<T>> {
        match &self.take_all(name)[..] {
            [] => Ok(None),
            [value] if value.is_empty() => Ok(None),
            [value] => parse(value).map(Some).map_err(|advice| invalid(name, value, advice)),
            _ => Err(ApiError::bad_request(format!("`{name}` is given more than once"))),
        }
    }

    pub fn number<T: FromStr + PartialOrd + Display>(
        &mut self,
        name: &str,
        allowed: RangeInclusive<T>,
    ) -> Result<Option<T>> {
        self.take(name, |text| {
            let number = text.parse().ok().filter(|number| allowed.contains(number));
            number.ok_or_else(|| format!("give a whole number from {} to {}", allowed.start(), allowed.end()))
        })
    }

    /// Takes one of some named values.
    pub fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        self.take(name, |text| {
            let chosen = choices.iter().find(|(name, _)| *name == text).map(|&(_, value)| value);
            chosen.ok_or_else(|| {
                format!("use one of {}", choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", "))
            })
        })
    }

    pub fn limit(&mut self) -> Result<usize> {
        Ok(self.number("limit", 1..=MAX_LIMIT)?.unwrap_or(DEFAULT_LIMIT))
    }

    pub fn effort(&mut self, default: Effort) -> Result<Effort> {
        let efforts = [("quick", Effort::Quick), ("thorough", Effort::Thorough), ("full", Effort::Full)];
        Ok(self.choice("effort", &efforts)?.unwrap_or(default))
    }

    pub fn hidden_frames(&mut self) -> Result<HiddenFrames> {
        Ok(HiddenFrames { interpreter: self.hides("interpreter")?, inlined: self.hides("inlined")? })
    }

    fn hides(&mut self, name: &str) -> Result<bool> {
        self.choice(name, &[("show", false), ("hide", true)]).map(Option::unwrap_or_default)
    }

    pub fn focus(&mut self) -> Result<Focus> {
        let inverted = self.choice("inverted", &[("false", false), ("true", true)])?.unwrap_or(false);
        Ok(Focus { zoom: self.take("zoom", str::parse)?.unwrap_or_default(), inverted })
    }

    fn is_exact(&mut self) -> Result<bool> {
        Ok(self.choice("exact", &[("false", false), ("true", true)])?.unwrap_or(false))
    }

    pub fn group_by(&mut self) -> Result<Option<Field>> {
        let fields = Field::ALL.map(|field| (field.name(), field));
        self.choice("group_by", &[&[("program", Field::Comm)], &fields[..]].concat())
    }

    /// Takes `from` and `to`, each after `prefix`, unless neither is given. `length` is for a range without a start.
    pub fn range(&mut self, prefix: &str, length: SignedDuration) -> Result<Option<Range>> {
        let (now, from_name, to_name) = (self.now, format!("{prefix}from"), format!("{prefix}to"));
        let (from, to) = (self.take(&from_name, |text| time(text, now))?, self.take(&to_name, |text| time(text, now))?);
        let range = ending(to.unwrap_or(now), length);
        match from {
            Some(from) if from > range.to => {
                Err(ApiError::bad_request(format!("`{from_name}` ({from:.0}) is after `{to_name}` ({:.0})", range.to)))
            }
            Some(from) => Ok(Some(Range { from, ..range })),
            None => Ok(to.map(|_| range)),
        }
    }

    /// Takes the selectors, each after `prefix`. `comm!=x` arrives as the parameter `comm!`.
    pub fn selector(&mut self, prefix: &str) -> Result<Selector> {
        let mut selector = Selector::default();
        for field in Field::ALL {
            let name = format!("{prefix}{}", field.name());
            let (included, excluded) = (self.take_all(&name), self.extract(&format!("{name}!")));
            for pattern in included.iter().chain(&excluded) {
                if matches!(field, Field::Pid | Field::Tid)
                    && (pattern.is_empty() || pattern.contains(|c: char| !c.is_ascii_digit() && c != '*'))
                {
                    return Err(invalid(&name, pattern, "give a number, and repeat the parameter for more"));
                }
            }
            included.into_iter().for_each(|pattern| selector.add(field, pattern));
            excluded.into_iter().for_each(|pattern| selector.exclude(field, pattern));
        }
        Ok(selector)
    }

    /// Takes a range, by default the last five minutes, and the selectors.
    pub fn query(&mut self) -> Result<Query> {
        let range = self.range("", self.default_range)?.unwrap_or(ending(self.now, self.default_range));
        Ok(Query { range, selector: self.selector("")?, exact: self.is_exact()?, hides_idle: self.hides("idle")? })
    }

    /// Takes a range, by default all of history, and the selectors.
    pub fn query_of_all_time(&mut self) -> Result<Query> {
        let range = self.range("", SignedDuration::MAX)?.unwrap_or(ending(self.now, SignedDuration::MAX));
        Ok(Query { range, selector: self.selector("")?, exact: self.is_exact()?, hides_idle: false })
    }

    /// Refuses what the route did not take.
    pub fn finish(self) -> Result<()> {
        let Some((name, _)) = self.pairs.first() else { return Ok(()) };
        let known = if self.known.is_empty() { "none".to_owned() } else { self.known.join(", ") };
        Err(ApiError::bad_request(format!("unknown parameter `{}`; this route takes {known}", shorten(name))))
    }
}

/// The range of a length that ends at `to`. It starts no earlier than 1970.
pub fn ending(to: Timestamp, length: SignedDuration) -> Range {
    Range { from: to.checked_sub(length).unwrap_or_default().max(Timestamp::UNIX_EPOCH), to }
}

fn invalid(name: &str, value: &str, advice: impl Display) -> ApiError {
    ApiError::bad_request(format!("`{name}` cannot be {:?}: {advice}", shorten(value)))
}

fn shorten(text: &str) -> String {
    text.chars().take(80).collect()
}

fn time(text: &str, now: Timestamp) -> std::result::Result<Timestamp, &'static str> {
    let ago = |span: &str| {
        let length = span.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        (!length.is_negative()).then(|| ending(now, length).from)
    };
    let parsed = match text.strip_prefix("now").unwrap_or(text) {
        "" => Some(now),
        relative if relative.starts_with('-') => relative.get(1..).and_then(ago),
        _ => match text.parse::<f64>() {
            // A double has no finer digits at today's times.
            Ok(seconds) => Some(seconds)
                .filter(|it| it.is_finite())
                .and_then(|it| Timestamp::from_microsecond((it * 1e6).round() as i64).ok()),
            // A `+` that was not escaped arrives as a space.
            Err(_) => text.parse().or_else(|_| text.replace(' ', "+").parse()).ok(),
        },
    };
    parsed
        .filter(|time| *time <= LATEST)
        .map(|time| time.max(Timestamp::UNIX_EPOCH))
        .ok_or("give `now`, a time before now such as -15m, Unix seconds, or RFC 3339 such as 2026-03-01T03:12:00Z")
}

#[cfg(test)]
mod tests {
    use profiler_model::examples::at;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn query(text: &str) -> Result<Query> {
        let mut params = Params::parse(text, at(0))?;
        let query = params.query()?;
        params.limit()?;
        params.finish().map(|()| query)
    }

    #[test]
    fn times_are_relative_unix_or_rfc_3339() {
        for (text, from, to) in [
            ("", -300, 0),
            ("from=&to=", -300, 0),
            ("from=-1h30m&to=now", -5400, 0),
            ("to=now-1d", -86_700, -86_400),
            ("from=1780001000", -1000, 0),
            ("from=1780001000.0000001", -1000, 0),
            ("from=2026-05-28T22:00:00+02:00&to=2026-05-28T20:30:00Z", -3600, -1800),
        ] {
            assert_eq!(query(text).unwrap().range, Range { from: at(from), to: at(to) }, "{text}");
        }
    }

    #[test]
    fn a_refusal_names_the_parameter() {
        for (text, name) in [
            ("from=yesterday", "`from`"),
            ("to=1780001000000", "`to`"),
            ("from=NaN", "`from`"),
            ("from=-1m&to=-2m", "`from`"),
            ("to=now&to=now", "`to`"),
            ("pid=1,2", "`pid`"),
            ("tid=main", "`tid`"),
            ("exact=yes", "`exact`"),
            ("limit=0", "`limit`"),
            ("colour=red", "`colour`"),
        ] {
            let ApiError(status, message) = query(text).unwrap_err();
            assert!(status == 400 && message.contains(name), "{text} gave {message}");
        }
    }

    proptest! {
        #![proptest_config(Config { cases: 2_000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_query_gives_an_ordered_range_or_a_refusal(text in "((from|to|pid|%|é)=(now)?-?[0-9]{0,22}[dhmswy%e.é]?[0-9]{0,3}&){0,3}") {
            prop_assert!(query(&text).ok().is_none_or(|query| query.range.from <= query.range.to));
        }
    }
}
