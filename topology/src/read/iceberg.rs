//! The keys of an output with `format = "iceberg"`.

use super::document::{Entry, Section};
use super::{field, template};
use crate::iceberg::EVENT_TIME;
use crate::plan::{Iceberg, Partitioning, PathPart, Transform};

const KEYS: [&str; 4] = ["table", "partition", "format_version", "upkeep"];

pub fn forbid_keys(section: &Section) {
    for key in KEYS {
        section.forbid(key, "needs `format = \"iceberg\"`");
    }
}

/// With the parts of the table's name.
pub fn iceberg(section: &Section, has_catalog: bool) -> (Iceberg, Vec<PathPart>) {
    section.forbid("path", "an Iceberg table has no folders to choose; use `partition`");
    section.forbid("success_marker", "an Iceberg table has no folders to mark");
    let table = match section.get("table") {
        Some(entry) => entry.text().and_then(|text| entry.accept(table_name(&text, entry.at, has_catalog))),
        None if has_catalog => section.missing("table", "`table` is missing; with a [catalog], write namespace.name"),
        None => None,
    };
    let iceberg = Iceberg {
        partition: section.read("partition", partition),
        format_version: section.read("format_version", |entry| entry.count(2..=3)).unwrap_or(2) as u8,
        upkeep: section.read("upkeep", Entry::boolean).unwrap_or(true),
    };
    (iceberg, table.unwrap_or_default())
}

fn table_name(text: &str, at: usize, has_catalog: bool) -> Result<Vec<PathPart>, String> {
    let parts = template::parts(text, at)?;
    let mut sample = String::new();
    for part in &parts {
        match part {
            PathPart::Text(text) => sample.push_str(text),
            PathPart::Value(_) => sample.push('x'),
            PathPart::Time { .. } => return Err("a table's name holds no time; use `partition`".into()),
        }
    }
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-');
    if !sample.split('.').all(|name| !name.is_empty() && name.chars().all(is_allowed)) {
        return Err("expected names of letters, digits, `_` and `-`, with dots between them".into());
    }
    if has_catalog && !sample.contains('.') {
        return Err(format!("a table in a catalog needs a namespace, as in `lake.{text}`"));
    }
    Ok(parts)
}

fn partition(entry: &Entry) -> Option<Vec<Partitioning>> {
    if entry.value.as_array().is_some_and(|items| items.is_empty()) {
        return Some(Vec::new());
    }
    let fields = entry.list(|item| item.accept(partitioning(&item.text()?, item.at)))?;
    let is_time = |it: &Partitioning| {
        matches!(it.transform, Transform::Year | Transform::Month | Transform::Day | Transform::Hour)
    };
    for (index, later) in fields.iter().enumerate() {
        let repeats = |earlier: &&Partitioning| {
            let is_alike = std::mem::discriminant(&earlier.transform) == std::mem::discriminant(&later.transform);
            earlier.column.names == later.column.names && (is_alike || (is_time(earlier) && is_time(later)))
        };
        if let Some(earlier) = fields[..index].iter().find(repeats) {
            return entry.refuse(format!("Iceberg does not allow both `{earlier}` and `{later}`; keep the finer one"));
        }
    }
    Some(fields)
}

fn partitioning(text: &str, at: usize) -> Result<Partitioning, String> {
    let (transform, column) = match text.strip_suffix(')').and_then(|call| call.split_once('(')) {
        None => (Some(Transform::Identity), text),
        Some((name, arguments)) => match arguments.split_once(',') {
            None => (name.trim().parse().ok(), arguments),
            // Spark puts the number first, and Trino last.
            Some((first, last)) => {
                let (number, column) = if first.trim().parse::<i64>().is_ok() { (first, last) } else { (last, first) };
                (format!("{}[{number}]", name.trim()).parse().ok(), column)
            }
        },
    };
    let Some(transform) = transform.filter(|&it| it != Transform::Void) else {
        return Err(format!(
            "`{text}` is no partition field. Write a column, or year(c), month(c), day(c), hour(c), bucket(16, c) or \
             truncate(4, c)"
        ));
    };
    let column = if column.trim() == template::EVENT_TIME { EVENT_TIME } else { column };
    Ok(Partitioning { column: field::parse(column, at)?, transform })
}
