//! Shows what the demo wrote, by reading every file with the Apache projects' own readers.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use apache_avro::types::Value;
use parquet::file::reader::SerializedFileReader;

use super::Result;
use super::sample::Sent;
use crate::terminal::{columns, counted, say};

/// Bytes, which would fill the screen as lists of numbers.
const LEFT_OUT: [&str; 4] = ["_kafka", "key", "value", "headers"];

pub fn show(lake: &Path, sent: &Sent) -> Result<()> {
    let mut rows = Vec::new();
    let mut examples = Vec::new();
    for (output, expected) in [("by_region", sent.payments), ("refunds", sent.refunds), ("_dead_letters", 1)] {
        let mut folders = BTreeMap::new();
        find_files(&lake.join(output), &mut folders)?;
        let (mut total, mut example) = (0, None);
        for (folder, files) in &folders {
            let records = files.iter().map(|file| read(file, &mut example)).sum::<Result<u64>>()?;
            let counts = format!("{} in {}", counted(records, "record"), counted(files.len() as u64, "file"));
            rows.push((format!("{}/", folder.strip_prefix(lake)?.display()), counts));
            total += records;
        }
        if total != expected {
            return Err(format!("{output} holds {total} records instead of {expected}").into());
        }
        examples.push((output.to_owned(), example.unwrap_or_default()));
    }
    say(&format!("\nRead back from {}:\n{}", lake.display(), columns(&rows)));
    say(&format!("\nA record of each:\n{}", columns(&examples)));
    show_table(&lake.join("ledger"), sent.payments)
}

fn show_table(table: &Path, expected: u64) -> Result<()> {
    let files = super::table::data_files(table)?;
    let records = files.iter().map(|file| read(file, &mut None)).sum::<Result<u64>>()?;
    if records != expected {
        return Err(format!("the table holds {records} records instead of {expected}").into());
    }
    let (table, records, files) = (table.display(), counted(records, "record"), counted(files.len() as u64, "file"));
    say(&format!("\nThe Iceberg table {table} holds {records} in {files}. Ask DuckDB:"));
    say(&format!("  SELECT account.region, sum(amount_cents) FROM iceberg_scan('{table}') GROUP BY ALL;"));
    Ok(())
}

fn find_files(folder: &Path, found: &mut BTreeMap<PathBuf, Vec<PathBuf>>) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            find_files(&path, found)?;
        } else {
            found.entry(folder.to_owned()).or_default().push(path);
        }
    }
    Ok(())
}

/// Counts a file's records, and keeps the first as `example` if there is none yet.
fn read(path: &Path, example: &mut Option<String>) -> Result<u64> {
    let file = File::open(path)?;
    let mut records = 0;
    if path.extension().is_some_and(|extension| extension == "parquet") {
        for row in SerializedFileReader::new(file)? {
            let row = row?;
            example.get_or_insert_with(|| row.to_string());
            records += 1;
        }
    } else {
        for record in apache_avro::Reader::new(BufReader::new(file))? {
            let record = record?;
            example.get_or_insert_with(|| text(&record));
            records += 1;
        }
    }
    Ok(records)
}

/// In the style in which the Parquet reader prints a row.
fn text(value: &Value) -> String {
    match value {
        Value::Record(fields) => {
            let shown = fields.iter().filter(|(name, _)| !LEFT_OUT.contains(&name.as_str()));
            format!("{{{}}}", shown.map(|(name, it)| format!("{name}: {}", text(it))).collect::<Vec<_>>().join(", "))
        }
        Value::Union(_, inner) => text(inner),
        Value::TimestampMillis(millis) => jiff::Timestamp::from_millisecond(*millis).unwrap_or_default().to_string(),
        other => serde_json::Value::try_from(other.clone()).unwrap_or_default().to_string(),
    }
}
