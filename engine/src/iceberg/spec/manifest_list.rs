//! A snapshot's list of manifests.

use bytes::Bytes;
use serde_json::Value;

use super::avro::{self, Item, Writer, array, optional, record, required, write_array, write_optional};
use super::metadata::Snapshot;
use super::value::Single;
use crate::avro::binary::{write_bytes, write_long};
use crate::error::Result;

/// A manifest as its list describes it.
#[derive(Debug, Clone, Default)]
pub struct Listed {
    pub path: String,
    pub bytes: i64,
    pub spec_id: i32,
    pub holds_deletes: bool,
    pub sequence_number: i64,
    pub min_sequence_number: i64,
    pub snapshot_id: i64,
    /// Those added, existing and deleted, in the order of [`super::manifest::Status::index`].
    pub files: [i64; 3],
    pub rows: [i64; 3],
    /// One for each field of the spec. With none, no reader skips the manifest.
    pub partitions: Option<Vec<Summary>>,
    pub key_metadata: Option<Vec<u8>>,
    pub first_row_id: Option<i64>,
}

#[derive(Debug, Clone, Default)]
pub struct Summary {
    pub has_null: bool,
    pub has_nan: Option<bool>,
    pub lower: Option<Single>,
    pub upper: Option<Single>,
}

impl Listed {
    pub fn live_files(&self) -> i64 {
        self.files[0] + self.files[1]
    }

    pub fn live_rows(&self) -> i64 {
        self.rows[0] + self.rows[1]
    }
}

/// The error says what is wrong with the file.
pub fn read(file: &[u8]) -> Result<Vec<Listed>, String> {
    let mut list = Vec::new();
    avro::read(file, |item| read_listed(item).map(|listed| list.push(listed)))?;
    Ok(list)
}

fn read_listed(item: Item) -> Option<Listed> {
    let (mut listed, mut counts) = (Listed::default(), 0);
    item.fields(|id, item| {
        match id {
            500 => listed.path = item.text()?,
            501 => listed.bytes = item.long()?,
            502 => listed.spec_id = item.int()?,
            503 => listed.snapshot_id = item.long()?,
            504..=506 => (listed.files[id as usize - 504], counts) = (item.long()?, counts + 1),
            507 => {
                let summaries = listed.partitions.insert(Vec::new());
                item.elements(|item| read_summary(item).map(|summary| summaries.push(summary)))?;
            }
            512..=514 => (listed.rows[id as usize - 512], counts) = (item.long()?, counts + 1),
            515 => listed.sequence_number = item.long()?,
            516 => listed.min_sequence_number = item.long()?,
            517 => listed.holds_deletes = item.long()? != 0,
            519 => listed.key_metadata = Some(item.binary()?),
            520 => listed.first_row_id = Some(item.long()?),
            _ => {}
        }
        Some(())
    })?;
    // Version 1 could leave the counts out. Written as zero, they would hide the manifest's files.
    (counts == 6).then_some(listed)
}

fn read_summary(item: Item) -> Option<Summary> {
    let mut summary = Summary::default();
    item.fields(|id, item| {
        match id {
            509 => summary.has_null = item.boolean(),
            510 => summary.lower = Some(Single(item.binary()?)),
            511 => summary.upper = Some(Single(item.binary()?)),
            518 => summary.has_nan = Some(item.boolean()),
            _ => {}
        }
        Some(())
    })?;
    Some(summary)
}

fn schema(format_version: u8) -> Value {
    let summary = vec![
        required(509, "contains_null", "boolean"),
        optional(518, "contains_nan", "boolean"),
        optional(510, "lower_bound", "bytes"),
        optional(511, "upper_bound", "bytes"),
    ];
    let mut fields = vec![
        required(500, "manifest_path", "string"),
        required(501, "manifest_length", "long"),
        required(502, "partition_spec_id", "int"),
        required(517, "content", "int"),
        required(515, "sequence_number", "long"),
        required(516, "min_sequence_number", "long"),
        required(503, "added_snapshot_id", "long"),
        required(504, "added_files_count", "int"),
        required(505, "existing_files_count", "int"),
        required(506, "deleted_files_count", "int"),
        required(512, "added_rows_count", "long"),
        required(513, "existing_rows_count", "long"),
        required(514, "deleted_rows_count", "long"),
        optional(507, "partitions", array(508, record("r508", summary))),
        optional(519, "key_metadata", "bytes"),
    ];
    fields.extend((format_version >= 3).then(|| optional(520, "first_row_id", "long")));
    record("manifest_file", fields)
}

pub fn write(list: &[Listed], snapshot: &Snapshot, format_version: u8) -> Result<Bytes> {
    let notes = [
        ("snapshot-id", Some(snapshot.snapshot_id)),
        ("parent-snapshot-id", snapshot.parent_snapshot_id),
        ("sequence-number", Some(snapshot.sequence_number)),
        ("first-row-id", snapshot.first_row_id),
        ("format-version", Some(format_version.into())),
    ];
    let notes: Vec<_> = notes.iter().filter_map(|(key, number)| Some((*key, (*number)?.to_string()))).collect();
    let notes: Vec<_> = notes.iter().map(|(key, text)| (*key, text.as_str())).collect();
    let mut writer = Writer::new(&schema(format_version), &notes);
    for listed in list {
        let out = &mut Vec::new();
        write_bytes(out, listed.path.as_bytes());
        let numbers = [
            listed.bytes,
            listed.spec_id.into(),
            listed.holds_deletes.into(),
            listed.sequence_number,
            listed.min_sequence_number,
            listed.snapshot_id,
        ];
        numbers.into_iter().chain(listed.files).chain(listed.rows).for_each(|number| write_long(out, number));
        write_optional(out, listed.partitions.as_ref(), |out, all| write_array(out, all.iter(), write_summary));
        write_optional(out, listed.key_metadata.as_deref(), write_bytes);
        if format_version >= 3 {
            write_optional(out, listed.first_row_id, write_long);
        }
        writer.push(out)?;
    }
    writer.finish()
}

fn write_summary(out: &mut Vec<u8>, summary: &Summary) {
    out.push(summary.has_null.into());
    write_optional(out, summary.has_nan, |out, has_nan| out.push(has_nan.into()));
    for bound in [&summary.lower, &summary.upper] {
        write_optional(out, bound.as_ref(), |out, bound| write_bytes(out, &bound.0));
    }
}
