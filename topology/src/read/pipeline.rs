//! `[pipelines.NAME]`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use regex::Regex;

use super::document::{Entry, Section, did_you_mean};
use super::services::Gateway;
use super::{input, location, output, table};
use crate::formats::Role;
use crate::plan::{Destination, Encoding, Pipeline, Start, Table, TimeUnit, Topics};
use crate::shape::Shape;
use crate::{nearest, time};

const KEYS: &[&str] = &[
    "topic",
    "topics",
    "topic_pattern",
    "format",
    "schema",
    "unknown_fields",
    "key_format",
    "key_schema",
    "key_message",
    "key_framing",
    "message",
    "import_paths",
    "protobuf_timestamps",
    "framing",
    "packing",
    "decimals",
    "changes",
    "start",
    "event_time",
    "event_time_unit",
    "time_zone",
    "destination",
    "offset_store",
    "lanes",
    "commit",
    "max_rate",
    "kafka_metadata",
    "on_tombstone",
    "on_expired",
    "joins",
    "outputs",
];

pub fn pipelines<'a>(
    root: &Section<'a>,
    tables: &[Arc<Table>],
    has_registry: bool,
) -> (Vec<Arc<Pipeline>>, Vec<Gateway<'a>>) {
    let mut pipelines: Vec<Arc<Pipeline>> = Vec::new();
    let mut gateways = Vec::new();
    for entry in at_least_one(root, "pipelines") {
        let section = entry.section(KEYS);
        let pipeline = pipeline(&section, tables, has_registry, root.get("catalog").is_some(), &mut gateways);
        entry.misfits(&Shape::bind(&pipeline, &pipeline.declared_schemas()).misfits);
        let placed = |pipeline: &Pipeline| pipeline.destination != NOWHERE;
        for other in pipelines.iter().filter(|other| placed(other) && placed(&pipeline)) {
            if let Some(problem) = output::overlap(&pipeline, other) {
                section.forbid("destination", problem);
            }
        }
        pipelines.push(Arc::new(pipeline));
    }
    (pipelines, gateways)
}

/// Stands in for a destination with a fault.
const NOWHERE: Destination = Destination::Disk(PathBuf::new());

fn pipeline<'a>(
    section: &Section<'a>,
    tables: &[Arc<Table>],
    has_registry: bool,
    has_catalog: bool,
    gateways: &mut Vec<Gateway<'a>>,
) -> Pipeline {
    let (mut input, key_input) = input::inputs(section, Encoding::String, has_registry, Role::Stream);
    let event_time = section.read("event_time", Entry::field);
    let event_time_unit = section.read("event_time_unit", |entry| entry.choice(TimeUnit::NAMES));
    if let (Some(field), Some(unit)) = (&event_time, event_time_unit) {
        input::apply_time_unit(&mut input, field, unit);
    }
    // Debezium follows each delete with a tombstone, which adds nothing.
    let drops_tombstones =
        section.read("on_tombstone", |entry| entry.choice(&[("dead_letter", false), ("drop", true)]));
    let drop_tombstones = drops_tombstones.unwrap_or(input.has_changes);
    let time_zone = section.read("time_zone", time_zone).unwrap_or(TimeZone::UTC);
    let offset_store = section.read("offset_store", |entry| {
        let (table, login) = location::hbase_table(entry)?;
        gateways.push((entry.clone(), login));
        Some(table)
    });
    let commit = section.get("commit").map(|entry| entry.section(&["interval", "file_size"]));
    let commit = |key| commit.as_ref()?.get(key);
    let file_size = commit("file_size").and_then(|entry| entry.size_bytes(ByteSize::kb(1)..=ByteSize::gib(32)));
    let joins = section.get("joins").map(|entry| entry.children()).unwrap_or_default();
    Pipeline {
        name: section.entry.safe_name(),
        topics: topics(section).unwrap_or(Topics::Named(Vec::new())),
        input,
        key_input,
        start: section.read("start", |entry| start(entry, &time_zone)).unwrap_or(Start::Earliest),
        event_time,
        event_time_unit,
        destination: section.require("destination").and_then(|it| location::destination(&it)).unwrap_or(NOWHERE),
        offset_store,
        lanes: section.read("lanes", |entry| entry.count(1..=4096)).unwrap_or(8),
        commit_interval: commit("interval").and_then(|it| it.positive_duration()).unwrap_or(Duration::from_secs(300)),
        file_size_bytes: file_size.unwrap_or(256 * bytesize::MIB),
        max_bytes_per_second: section.read("max_rate", bytes_per_second),
        kafka_metadata: section.read("kafka_metadata", Entry::boolean).unwrap_or(true),
        drop_tombstones,
        stop_on_expired: section.read("on_expired", |it| it.choice(&[("continue", false), ("stop", true)]))
            == Some(true),
        joins: joins.iter().map(|entry| table::join(entry, tables)).collect(),
        outputs: output::outputs(&at_least_one(section, "outputs"), &time_zone, has_catalog),
        time_zone,
    }
}

fn bytes_per_second(entry: &Entry) -> Option<u64> {
    entry.parsed("a rate in bytes such as \"50MB/s\", of at least 1kB/s", |text| {
        let size = text.strip_suffix("/s")?.trim();
        // `Mb/s` usually means bits, and would be read as eight times as much.
        let size: ByteSize = size.parse().ok().filter(|_| size.ends_with('B'))?;
        (size >= ByteSize::kb(1)).then(|| size.as_u64())
    })
}

fn at_least_one<'a>(section: &Section<'a>, key: &str) -> Vec<Entry<'a>> {
    match section.get(key) {
        Some(entry) if entry.value.as_table().is_none_or(|table| !table.is_empty()) => entry.children(),
        _ => {
            let header = format!("{}.{key}.NAME", section.entry.key);
            let message = format!("there are no {key}; add a section [{}]", header.trim_start_matches('.'));
            section.missing(key, message).unwrap_or_default()
        }
    }
}

fn topics(section: &Section) -> Option<Topics> {
    match (section.get("topic"), section.get("topics"), section.get("topic_pattern")) {
        (Some(entry), None, None) if entry.value.is_array() => entry.refuse("a list goes in `topics`"),
        (Some(entry), None, None) | (None, Some(entry), None) => {
            let names = entry.list(Entry::topic)?;
            match names.iter().enumerate().find(|(index, name)| names[..*index].contains(name)) {
                Some((_, name)) => entry.refuse(format!("`{name}` is listed twice")),
                None => Some(Topics::Named(names)),
            }
        }
        (None, None, Some(entry)) => entry
            .parsed("a regular expression, such as 'orders\\..*'", |pattern| {
                // Alone first, or `a)|(b` would slip out of the anchors.
                Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$"))).ok()
            })
            .map(Topics::Pattern),
        (None, None, None) => section.missing("topic", "`topic` is missing (or `topics`, or `topic_pattern`)"),
        _ => section.entry.refuse("give only one of `topic`, `topics` and `topic_pattern`"),
    }
}

fn start(entry: &Entry, zone: &TimeZone) -> Option<Start> {
    let what = "`earliest`, `latest`, or a time such as \"2026-03-31\" or \"2026-03-31T14:00:00Z\"";
    entry.parsed(what, |text| match text.to_ascii_lowercase().as_str() {
        "earliest" => Some(Start::Earliest),
        "latest" => Some(Start::Latest),
        _ => time::parse(text, zone).map(Start::At),
    })
}

fn time_zone(entry: &Entry) -> Option<TimeZone> {
    let text = entry.text()?;
    // The parser would also take `UTC+3`, and read it as POSIX does: three hours *behind* UTC.
    let zone =
        if text.starts_with(['+', '-']) { DateTimeParser::new().parse_time_zone(&text) } else { TimeZone::get(&text) };
    zone.ok().or_else(|| {
        let known: Vec<String> = jiff::tz::db().available().map(|name| name.to_string()).collect();
        let nearest = nearest(&text, known.iter().map(String::as_str)).filter(|_| text.contains('/'));
        let advice =
            nearest.map_or("expected a name such as Europe/Berlin, or an offset such as +03:00".into(), did_you_mean);
        entry.refuse(format!("unknown time zone {}; {advice}", entry.shown()))
    })
}
