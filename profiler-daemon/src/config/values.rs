//! Parsers for the values of settings. An error says what to write instead.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use profiler_model::ProfileType;

/// Parses `30s`, `1h 30m`, `7d`, or a number of seconds.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => (text.trim().parse::<Span>().ok())
            .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
            .and_then(|signed| Duration::try_from(signed).ok()),
    };
    parsed.filter(|duration| !duration.is_zero()).ok_or("give a time above zero, such as 500ms, 30s, 5m or 7d")
}

/// Parses `512MiB`, `2GB`, or a number of bytes. A bare `K`, `M`, `G` or `T` is binary, as in systemd.
pub fn size(text: &str) -> Result<u64, &'static str> {
    const ADVICE: &str = "give a size of at least 1MiB, such as 512MiB or 2GB";
    /// No setting works with less, so a smaller number most likely lacks its unit.
    const LEAST: f64 = (1 << 20) as f64;
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let power = ["k", "m", "g", "t"].iter().zip(1..).find_map(|(prefix, n)| Some((unit.strip_prefix(prefix)?, n)));
    let scale = match power {
        None if matches!(unit, "" | "b") => 1.0,
        Some(("" | "i" | "ib", power)) => 1024_f64.powi(power),
        Some(("b", power)) => 1000_f64.powi(power),
        _ => return Err(ADVICE),
    };
    let bytes = number.trim().parse::<f64>().map_err(|_| ADVICE)? * scale;
    (LEAST..i64::MAX as f64).contains(&bytes).then_some(bytes as u64).ok_or(ADVICE)
}

/// A limit that can be turned off.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget<T>(pub Option<T>);

fn budget<T, E>(text: &str, parse: impl Fn(&str) -> Result<T, E>) -> Result<Budget<T>, E> {
    let is_off = ["off", "false", "0", "0%"].iter().any(|off| text.trim().eq_ignore_ascii_case(off));
    (!is_off).then(|| parse(text)).transpose().map(Budget)
}

/// Parses `1%`, a number of percent, or `off`, into a share of 1.
pub fn cpu_budget(text: &str) -> Result<Budget<f64>, &'static str> {
    budget(text, |text| {
        let percent = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
        let share = percent.filter(|percent| *percent > 0.0 && *percent <= 100.0).map(|percent| percent / 100.0);
        share.ok_or("give a share of all the host's CPUs up to 100%, such as 1% or 0.25%, or off")
    })
}

/// Parses a [`size`], or `off`.
pub fn memory_budget(text: &str) -> Result<Budget<u64>, &'static str> {
    /// With less, a daemon with empty caches could still be over it, and would drop samples for ever.
    const LEAST: u64 = 32 << 20;
    budget(text, |text| size(text).ok().filter(|bytes| *bytes >= LEAST).ok_or("give a size of at least 32MiB, or off"))
}

/// Parses `cpu`, `off-cpu` or `wall`.
pub fn profile_type(text: &str) -> Result<ProfileType, &'static str> {
    text.trim().to_ascii_lowercase().parse()
}

/// Parses `IP:PORT`, `localhost:PORT`, or `:PORT` for every IPv4 address.
pub fn listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    let parsed = match text.trim().rsplit_once(':') {
        Some(("", port)) => port.parse().ok().map(|port| (Ipv4Addr::UNSPECIFIED, port).into()),
        Some(("localhost", port)) => port.parse().ok().map(|port| (Ipv4Addr::LOCALHOST, port).into()),
        _ => text.trim().parse().ok(),
    };
    parsed.ok_or("give an IP address and a port, such as 127.0.0.1:7460, 0.0.0.0:7460 or [::]:7460")
}

/// Accepts an HTTP or HTTPS URL.
pub fn url(text: &str) -> Result<String, &'static str> {
    let is_web = |uri: ureq::http::Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some();
    let text = text.trim();
    text.parse().is_ok_and(is_web).then(|| text.to_owned()).ok_or("give a URL that starts with http:// or https://")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_take_units_or_mean_seconds() {
        for (text, millis) in [("30", 30_000), ("0.5", 500), ("1.5s", 1500), ("1m30s", 90_000), ("7d", 604_800_000)] {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "0", "0s", "-1", "-5s", "soon", "NaN", "1e99", "1 month"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_take_binary_and_decimal_units() {
        for (text, bytes) in
            [("1048576", 1 << 20), ("1.5 MiB", 1536 << 10), ("2MB", 2_000_000), ("1G", 1 << 30), ("64Mi", 64 << 20)]
        {
            assert_eq!(size(text), Ok(bytes), "{text}");
        }
        for text in ["", "512", "-1M", "MiB", "1 parsec", "1,5G", "99999999999T"] {
            assert!(size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_budget_is_an_amount_or_off() {
        for (text, share) in [("1%", Some(0.01)), ("50", Some(0.5)), (" 0.5 % ", Some(0.005)), ("OFF", None)] {
            assert_eq!(cpu_budget(text), Ok(Budget(share)), "{text}");
        }
        for text in ["", "%", "-1%", "101%", "NaN", "a lot"] {
            assert!(cpu_budget(text).is_err(), "{text}");
        }
        assert_eq!(memory_budget("64M"), Ok(Budget(Some(64 << 20))));
        assert!(memory_budget("2M").is_err());
    }

    #[test]
    fn an_address_needs_a_port() {
        for (text, address) in [(":80", "0.0.0.0:80"), ("localhost:1", "127.0.0.1:1"), ("[::1]:2", "[::1]:2")] {
            assert_eq!(listen_address(text).unwrap().to_string(), address);
        }
        for text in ["7460", "127.0.0.1", "127.0.0.1:70000", "http://127.0.0.1:7460"] {
            assert!(listen_address(text).is_err(), "{text}");
        }
    }
}
