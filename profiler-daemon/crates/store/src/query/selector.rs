//! Which processes and threads a query is about.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use profiler_model::{ProcessInfo, label};

use super::pattern;
use crate::codec::{Owner, Role, Row};

/// What samples can be selected or grouped by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    /// A process's id.
    Process,
    /// Its PID.
    Pid,
    /// Its name.
    Comm,
    /// Its executable's path.
    Exe,
    /// A thread's name.
    Thread,
    /// A thread's id. Only single samples have it, so a series has no value for it.
    Tid,
    /// One of the labels.
    Label(&'static str),
}

impl Field {
    /// Every field.
    pub const ALL: [Self; 13] = [
        Self::Process,
        Self::Pid,
        Self::Comm,
        Self::Exe,
        Self::Thread,
        Self::Tid,
        Self::Label(label::USER),
        Self::Label(label::CGROUP),
        Self::Label(label::UNIT),
        Self::Label(label::CONTAINER),
        Self::Label(label::POD),
        Self::Label(label::NAMESPACE),
        Self::Label(label::WORKLOAD),
    ];

    /// The name of its parameter.
    pub fn name(self) -> &'static str {
        match self {
            Self::Process => "process",
            Self::Pid => "pid",
            Self::Comm => "comm",
            Self::Exe => "exe",
            Self::Thread => "thread",
            Self::Tid => "tid",
            Self::Label(key) => key,
        }
    }

    /// Its value for a thread. It is empty for a label that does not apply.
    pub fn value<'a>(self, process: &'a ProcessInfo, thread: &'a str) -> Cow<'a, str> {
        match self {
            Self::Process => process.id.to_string().into(),
            Self::Pid => process.pid.to_string().into(),
            Self::Comm => process.comm.as_str().into(),
            Self::Exe => process.exe.as_str().into(),
            Self::Thread => thread.into(),
            Self::Tid => "".into(),
            Self::Label(key) => process.labels.get(key).map_or("", String::as_str).into(),
        }
    }

    /// Whether it tells apart the processes of a class.
    pub(super) fn is_id(self) -> bool {
        matches!(self, Self::Process | Self::Pid)
    }

    /// Its value for a stored row.
    pub(super) fn of_row(self, owner: &Owner) -> Cow<'_, str> {
        match self {
            Self::Process => owner.id.to_string().into(),
            Self::Pid => owner.pid.to_string().into(),
            _ => self.value(&owner.class.description, &owner.class.series.thread),
        }
    }

    fn matches(self, pattern: &str, process: &ProcessInfo, thread: &str) -> bool {
        let (value, aliases) = (self.value(process, thread), self.aliases(process));
        if self == Self::Label(label::CGROUP) && !pattern.is_empty() {
            return pattern::matches_cgroup(pattern, &value);
        }
        let may_be_cut = matches!(self, Self::Comm | Self::Thread) && aliases == [None, None];
        aliases.into_iter().flatten().chain([&*value]).any(|name| pattern::matches(pattern, name))
            || (may_be_cut && pattern::continues_cut_name(pattern, &value))
    }

    /// Other names for the same thing: the id of a user, a pod or a container, the last also as `docker ps` shortens it,
    /// and the file name of a program whose name the kernel has cut.
    fn aliases(self, process: &ProcessInfo) -> [Option<&str>; 2] {
        let id = |key| process.labels.get(key).map(String::as_str);
        match self {
            Self::Label(label::CONTAINER) => {
                [id(label::CONTAINER_ID), id(label::CONTAINER_ID).and_then(|id| id.get(..12))]
            }
            Self::Label(label::USER) => [id(label::UID), None],
            Self::Label(label::POD) => [id(label::POD_UID), None],
            Self::Comm => {
                let is_whole_name =
                    |file: &&str| pattern::cut_name(&process.comm).is_some_and(|it| file.starts_with(it));
                [process.exe.rsplit('/').next().filter(is_whole_name), None]
            }
            _ => [None, None],
        }
    }
}

/// Patterns by field. A thread is selected if every field's patterns accept it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(BTreeMap<Field, Patterns>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Patterns {
    /// One of these must match, if there are any.
    included: Vec<String>,
    /// None of these may.
    excluded: Vec<String>,
}

impl Patterns {
    fn accept(&self, matches: impl Fn(&str) -> bool) -> bool {
        let any = |patterns: &[String]| patterns.iter().any(|pattern| matches(pattern));
        (self.included.is_empty() || any(&self.included)) && !any(&self.excluded)
    }
}

impl Selector {
    /// Adds a pattern, in which `*` stands for any text. Only the empty pattern matches a missing value.
    pub fn add(&mut self, field: Field, pattern: String) {
        self.0.entry(field).or_default().included.push(pattern);
    }

    /// Leaves out what such a pattern matches.
    pub fn exclude(&mut self, field: Field, pattern: String) {
        self.0.entry(field).or_default().excluded.push(pattern);
    }

    /// Whether it selects everything.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it has patterns for this field.
    pub fn has(&self, field: Field) -> bool {
        self.0.contains_key(&field)
    }

    /// Whether it selects the thread with this id, given that [`Self::matches`] holds.
    pub fn matches_tid(&self, tid: u32) -> bool {
        self.0.get(&Field::Tid).is_none_or(|patterns| patterns.accept(|it| pattern::matches(it, &tid.to_string())))
    }

    /// Whether it selects the threads of this name in this process, whatever their ids.
    pub fn matches(&self, process: &ProcessInfo, thread: &str) -> bool {
        let mut of_series = self.0.iter().filter(|(field, _)| **field != Field::Tid);
        of_series.all(|(field, patterns)| patterns.accept(|pattern| field.matches(pattern, process, thread)))
    }

    /// Whether it tells apart the processes of a class.
    pub(super) fn has_ids(&self) -> bool {
        self.0.keys().any(|field| field.is_id())
    }

    /// For each of an index's rows, whether it is selected. A pool is, if all of its processes are.
    pub(super) fn select_rows(&self, rows: &[Row], is_left_out: impl Fn(&Owner) -> bool) -> Vec<bool> {
        let (of_process, of_class): (Vec<_>, Vec<_>) =
            self.0.iter().filter(|(field, _)| **field != Field::Tid).partition(|(field, _)| field.is_id());
        let mut selected = Vec::with_capacity(rows.len());
        for rows in rows.chunk_by(|a, b| Arc::ptr_eq(&a.owner.class, &b.owner.class)) {
            let (process, thread) = (&rows[0].owner.class.description, &rows[0].owner.class.series.thread);
            let has_class =
                of_class.iter().all(|(field, it)| it.accept(|pattern| field.matches(pattern, process, thread)));
            let mut has_pool = has_class;
            for Row { owner, .. } in rows {
                let has_id = |(field, patterns): &(&Field, &Patterns)| {
                    let id = field.of_row(owner);
                    patterns.accept(|pattern| pattern::matches(pattern, &id))
                };
                let has_process = has_class && of_process.iter().all(has_id) && !is_left_out(owner);
                has_pool &= has_process || owner.role != Role::Pooled;
                selected.push(if owner.role == Role::Pool { has_pool } else { has_process });
            }
        }
        selected
    }
}

impl fmt::Display for Selector {
    /// As people would type it, such as `comm=redis* unit!=cache.service`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = self.0.iter().flat_map(|(field, Patterns { included, excluded })| {
            let all = included.iter().map(|it| ("=", it)).chain(excluded.iter().map(|it| ("!=", it)));
            all.map(|(sign, it)| format!("{}{sign}{}", field.name(), it.trim_start_matches(pattern::IGNORE_CASE)))
        });
        f.write_str(&terms.collect::<Vec<_>>().join(" "))
    }
}

#[cfg(test)]
mod tests {
    use profiler_model::examples::process;

    use super::*;

    #[test]
    fn a_name_that_the_kernel_cut_is_found_by_the_whole_one() {
        let finds = |pattern: &str, exe: &str| {
            let cut = ProcessInfo { exe: exe.into(), ..(*process(1, "payment-gateway")).clone() };
            Field::Comm.matches(pattern, &cut, "")
        };
        let (program, script) = ("/opt/payment-gateway-worker", "/usr/bin/python3");
        assert!(
            finds("payment-gateway-worker", program)
                && finds("*way-work*", program)
                && finds("payment-gateway", program)
        );
        assert!(!finds("payment-gateway-api", program), "its file shows that it is another program");
        assert!(finds("(?i)*Payment-Gateway.py*", script) && !finds("*other*", script));
        assert!(!Field::Comm.matches("nginx-worker", &process(1, "nginx"), ""));
    }

    #[test]
    fn what_is_excluded_stays_out_whatever_is_included() {
        let mut selector = Selector::default();
        selector.exclude(Field::Comm, "redis-cli".into());
        assert!(selector.matches(&process(1, "nginx"), "") && !selector.matches(&process(2, "redis-cli"), ""));
        selector.add(Field::Comm, "redis*".into());
        selector.exclude(Field::Tid, "7".into());
        assert!(selector.matches(&process(3, "redis-server"), "") && !selector.matches(&process(2, "redis-cli"), ""));
        assert!(selector.matches_tid(8) && !selector.matches_tid(7));
        assert_eq!(selector.to_string(), "comm=redis* comm!=redis-cli tid!=7");
    }

    #[test]
    fn a_repeated_field_means_or_and_different_fields_mean_and() {
        let mut selector = Selector::default();
        selector.add(Field::Comm, "redis*".into());
        selector.add(Field::Comm, "nginx".into());
        assert!(
            selector.matches(&process(1, "nginx"), "worker") && selector.matches(&process(2, "redis-server"), "bio")
        );
        selector.add(Field::Thread, "bio".into());
        assert!(!selector.matches(&process(1, "nginx"), "worker"));
        selector.add(Field::Label(label::POD), "*".into());
        assert!(!selector.matches(&process(2, "redis-server"), "bio"), "it is in no pod");
        selector.add(Field::Label(label::POD), String::new());
        assert!(selector.matches(&process(2, "redis-server"), "bio"));
    }
}
