//! `[pipelines.NAME.outputs.NAME]`, and the folders that outputs must not share.

use std::path::{Component, PathBuf};

use jiff::tz::TimeZone;

use super::document::{Entry, Section};
use super::{condition, iceberg, marker, template};
use crate::formats::{COMPRESSIONS, OUTPUTS, OutputFormat};
use crate::plan::{Compression, Destination, Format, Marker, Output, PathPart, Pipeline};

const KEYS: &[&str] = &[
    "path",
    "format",
    "compression",
    "where",
    "select",
    "exclude",
    "unnest",
    "success_marker",
    "table",
    "partition",
    "format_version",
    "upkeep",
];

pub fn outputs(entries: &[Entry], zone: &TimeZone, has_catalog: bool) -> Vec<Output> {
    let outputs: Vec<Output> = entries.iter().map(|entry| output(entry, zone, has_catalog)).collect();
    for (entry, output) in entries.iter().zip(&outputs) {
        if let Some(late) = late_folder(output).filter(|late| folders(&outputs).filter(|it| it == late).count() > 1) {
            entry.fault(format!("the `late_folder` `{late}` is already a folder of this pipeline"));
        }
    }
    outputs
}

fn late_folder(output: &Output) -> Option<&String> {
    output.marker.as_ref()?.late_folder.as_ref()
}

/// What outputs make directly under the destination.
fn folders(outputs: &[Output]) -> impl Iterator<Item = &String> {
    outputs.iter().map(|output| &output.name).chain(outputs.iter().filter_map(late_folder))
}

/// An output's `path` and `success_marker`.
fn folder_keys(section: &Section, zone: &TimeZone) -> (Vec<PathPart>, Option<Marker>) {
    let path = match section.get("path") {
        Some(entry) => entry.exact_text().and_then(|text| entry.accept(template::parse(text.trim(), entry.at, zone))),
        None => Some(template::by_day()),
    };
    let marker = section.read("success_marker", |entry| marker::marker(entry, path.as_deref()));
    (path.unwrap_or_default(), marker)
}

fn output(entry: &Entry, zone: &TimeZone, has_catalog: bool) -> Output {
    let section = entry.section(KEYS);
    let chosen = section.read("format", |entry| entry.choice(OUTPUTS)).unwrap_or(OutputFormat::Files(Format::Avro));
    let (format, path, marker, iceberg) = match chosen {
        OutputFormat::Files(format) => {
            iceberg::forbid_keys(&section);
            let (path, marker) = folder_keys(&section, zone);
            (format, path, marker, None)
        }
        OutputFormat::Iceberg => {
            let (iceberg, table) = iceberg::iceberg(&section, has_catalog);
            (Format::Parquet, table, None, Some(iceberg))
        }
    };
    let usual = match chosen {
        // Few programs outside Hadoop can read a text file compressed with snappy.
        OutputFormat::Files(Format::Jsonl) => Compression::None,
        OutputFormat::Files(_) => Compression::Snappy,
        OutputFormat::Iceberg => Compression::Zstd,
    };
    Output {
        name: entry.safe_name(),
        path,
        format,
        compression: section.read("compression", |entry| entry.choice(COMPRESSIONS)).unwrap_or(usual),
        filter: section.read("where", condition::filter),
        select: section.read("select", Entry::selections),
        exclude: section.read("exclude", |entry| entry.list(Entry::quotable_field)).unwrap_or_default(),
        unnest: section.read("unnest", Entry::quotable_field),
        marker,
        iceberg,
    }
}

/// Why two pipelines cannot both run, if a reader of one's output would find files of the other.
pub fn overlap(pipeline: &Pipeline, other: &Pipeline) -> Option<String> {
    for (outer, inner) in [(other, pipeline), (pipeline, other)] {
        let (outer_root, inner_root) = (comparable(&outer.destination), comparable(&inner.destination));
        for name in folders(&outer.outputs) {
            if outer_root == inner_root && folders(&inner.outputs).any(|folder| folder == name) {
                return Some(format!(
                    "the pipelines `{}` and `{}` both write the folder `{name}` here; rename one of the outputs",
                    outer.name, inner.name
                ));
            }
            if inner_root.starts_with(outer_root.join(name)) {
                return Some(format!(
                    "the destination of the pipeline `{}` lies inside the output `{name}` of the pipeline `{}`",
                    inner.name, outer.name
                ));
            }
        }
    }
    None
}

/// A destination as a path with no `..`, only for comparing.
fn comparable(destination: &Destination) -> PathBuf {
    let mut path = PathBuf::new();
    for component in PathBuf::from(destination.to_string()).components() {
        if component == Component::ParentDir {
            path.pop();
        } else {
            path.push(component);
        }
    }
    path
}
