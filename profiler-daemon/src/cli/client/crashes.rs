//! `profilerd crashes`: lists crashes, or shows one.

use std::fmt::Write;

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use profiler_export::printable;
use serde::Deserialize;

use super::connection::Connection;
use super::{Listing, Selection, print, times};

#[derive(Args)]
pub struct Crashes {
    /// The report to show [default: list crashes by signature, latest first]
    id: Option<String>,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Deserialize)]
struct List {
    truncated: bool,
    #[serde(default)]
    uncounted: u64,
    crashes: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    id: String,
    last_time: Timestamp,
    count: u64,
    #[serde(default)]
    count_is_lower_bound: bool,
    cause: Option<String>,
    signal: String,
    comm: String,
    top_frames: Vec<String>,
    script: Option<String>,
}

pub fn crashes(arguments: Crashes) -> Result<()> {
    let Crashes { id, listing: Listing { limit, json }, selection, connection } = arguments;
    if let Some(id) = id {
        let format = vec![("format".to_owned(), if json { "json" } else { "text" }.to_owned())];
        return print(connection.get(&format!("crashes/{}", utf8_percent_encode(&id, NON_ALPHANUMERIC)), format)?);
    }
    let parameters = selection.parameters(&[("limit", Some(limit.to_string()))]);
    times::warn_of_1970(&parameters);
    if json {
        return print(connection.get("crashes", parameters)?);
    }
    let list: List = connection.json("crashes", parameters)?;
    let uncounted = match list.uncounted {
        0 => String::new(),
        count => format!("{count} old crashes are left out, since only their signature and minute are still known.\n"),
    };
    if list.crashes.is_empty() {
        return print(format!("No crashes.\n{uncounted}").as_bytes());
    }
    let mut text = format!("{:16}  {:25} {:>6}  {:7}  {:15}  WHERE\n", "ID", "LAST", "COUNT", "SIGNAL", "COMM");
    for Group { id, last_time, count, count_is_lower_bound, cause, signal, comm, top_frames, script } in list.crashes {
        let (last, place) = (times::local(last_time), top_frames[..top_frames.len().min(3)].join(" < "));
        let signal = if cause.as_deref() == Some("oom") { "OOM" } else { &signal };
        let count = format!("{count}{}", if count_is_lower_bound { "+" } else { "" });
        let place = script.map_or(place.clone(), |script| format!("{script}: {place}"));
        writeln!(text, "{}", printable(&format!("{id:16}  {last} {count:>6}  {signal:7}  {comm:15}  {place}")))?;
    }
    let more = if list.truncated { "There are more; --limit shows them. " } else { "" };
    writeln!(text, "{uncounted}{more}`profilerd crashes ID` shows a report.")?;
    print(text.as_bytes())
}
