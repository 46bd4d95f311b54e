//! Writes manifests of data files.

use bytes::Bytes;
use serde_json::{Value, json};

use super::{ColumnMetrics, Entry, Status};
use crate::avro::binary::{write_bytes, write_long};
use crate::avro::text::small_unscaled;
use crate::error::{Error, Result};
use crate::iceberg::spec::avro::{Writer, array, optional, record, required, write_array, write_optional};
use crate::iceberg::spec::manifest_list::{Listed, Summary};
use crate::iceberg::spec::metadata::Metadata;
use crate::iceberg::spec::partition::TypedField;
use crate::iceberg::spec::types::Primitive;
use crate::iceberg::spec::value::{Extremes, Single, has_order, integer, is_nan, push_widened};
use crate::output::parquet::columns::decimal_bytes;

pub struct ManifestWriter<'a> {
    writer: Writer,
    spec: &'a [TypedField],
    format_version: u8,
    listed: Listed,
    /// By field of the spec.
    seen: Vec<Seen>,
}

#[derive(Clone, Default)]
struct Seen {
    has_null: bool,
    has_nan: bool,
    extremes: Extremes,
}

impl<'a> ManifestWriter<'a> {
    /// `listed` gives the path, the spec's id, and the snapshot's id and sequence number.
    pub fn new(metadata: &Metadata, spec: &'a [TypedField], listed: Listed) -> Self {
        let notes = [
            ("schema", json!(metadata.schema()).to_string()),
            ("schema-id", metadata.current_schema_id.to_string()),
            ("partition-spec", json!(spec.iter().map(|it| &it.field).collect::<Vec<_>>()).to_string()),
            ("partition-spec-id", listed.spec_id.to_string()),
            ("format-version", metadata.format_version.to_string()),
            ("content", "data".into()),
        ];
        let notes = notes.each_ref().map(|(key, text)| (*key, text.as_str()));
        Self {
            writer: Writer::new(&schema(spec, metadata.format_version), &notes),
            format_version: metadata.format_version,
            listed: Listed { min_sequence_number: listed.sequence_number, ..listed },
            seen: vec![Seen::default(); spec.len()],
            spec,
        }
    }

    pub fn push(&mut self, entry: &Entry) -> Result<()> {
        let (file, out) = (&entry.file, &mut Vec::new());
        self.listed.files[entry.status.index()] += 1;
        self.listed.rows[entry.status.index()] += file.records;
        if entry.is_live() {
            self.listed.min_sequence_number = self.listed.min_sequence_number.min(entry.sequence_number);
        }
        write_long(out, entry.status as i64);
        write_optional(out, Some(entry.snapshot_id), write_long);
        // A new file inherits both from its manifest.
        for number in [Some(entry.sequence_number), entry.file_sequence_number] {
            write_optional(out, number.filter(|_| entry.status != Status::Added), write_long);
        }
        write_long(out, entry.content as i64);
        write_bytes(out, file.path.as_bytes());
        write_bytes(out, entry.format.as_bytes());
        let misfit = || Error::Stop(format!("the partition of {} does not fit its table's spec", file.path));
        self.write_partition(&file.partition, out).ok_or_else(misfit)?;
        write_long(out, file.records);
        write_long(out, file.bytes);
        let counts: [fn(&ColumnMetrics) -> Option<i64>; 4] =
            [|it| it.bytes, |it| it.values, |it| it.nulls, |it| it.nans];
        for count in counts {
            write_map(out, file.columns.iter().filter_map(|(&id, it)| Some((id, count(it)?))), write_long);
        }
        let bounds: [fn(&ColumnMetrics) -> &Option<Single>; 2] = [|it| &it.lower, |it| &it.upper];
        for bound in bounds {
            write_map(
                out,
                file.columns.iter().filter_map(|(&id, it)| Some((id, &bound(it).as_ref()?.0[..]))),
                write_bytes,
            );
        }
        write_optional(out, entry.key_metadata.as_deref(), write_bytes);
        let offsets = Some(&file.split_offsets).filter(|offsets| !offsets.is_empty());
        write_optional(out, offsets, |out, offsets| write_array(out, offsets.iter().copied(), write_long));
        // `equality_ids`
        write_long(out, 0);
        write_optional(out, entry.sort_order_id.map(i64::from), write_long);
        if self.format_version >= 3 {
            write_optional(out, entry.first_row_id, write_long);
        }
        self.writer.push(out)
    }

    fn write_partition(&mut self, partition: &[Option<Single>], out: &mut Vec<u8>) -> Option<()> {
        if partition.len() != self.spec.len() {
            return None;
        }
        for ((value, TypedField { result: of, .. }), seen) in partition.iter().zip(self.spec).zip(&mut self.seen) {
            write_long(out, value.is_some().into());
            let Some(Single(written)) = value else {
                seen.has_null = true;
                continue;
            };
            let mut value = Vec::new();
            push_widened(&mut value, of, written)?;
            if is_nan(of, &value) {
                seen.has_nan = true;
            } else {
                seen.extremes.add(of, &value);
            }
            write_value(of, &value, out)?;
        }
        Some(())
    }

    pub fn finish(self) -> Result<(Bytes, Listed)> {
        let file = self.writer.finish()?;
        let summary = |Seen { has_null, has_nan, extremes: Extremes { lower, upper } }| Summary {
            has_null,
            has_nan: Some(has_nan),
            lower,
            upper,
        };
        // A summary with no bounds would say that all values are null.
        let has_summaries = self.spec.iter().all(|field| has_order(&field.result));
        let partitions = has_summaries.then(|| self.seen.into_iter().map(summary).collect());
        let listed = Listed { bytes: file.len() as i64, partitions, ..self.listed };
        Ok((file, listed))
    }
}

fn write_map<T>(out: &mut Vec<u8>, pairs: impl Iterator<Item = (i32, T)> + Clone, write: impl Fn(&mut Vec<u8>, T)) {
    write_long(out, 1);
    write_array(out, pairs, |out, (id, value)| {
        write_long(out, id.into());
        write(out, value);
    });
}

fn write_value(of: &Primitive, value: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let mut exactly = |size: usize| (value.len() == size).then(|| out.extend_from_slice(value));
    match of {
        Primitive::Boolean => exactly(1)?,
        Primitive::Float => exactly(4)?,
        Primitive::Double => exactly(8)?,
        Primitive::Uuid => exactly(16)?,
        Primitive::Fixed(size) => exactly(*size)?,
        Primitive::Decimal { precision, .. } => {
            out.extend_from_slice(&small_unscaled(value)?.to_be_bytes()[16 - decimal_bytes(*precision)..]);
        }
        Primitive::String | Primitive::Binary | Primitive::Other(_) => write_bytes(out, value),
        Primitive::Int | Primitive::Long | Primitive::Date | Primitive::Time | Primitive::Timestamp { .. } => {
            write_long(out, integer(value)?);
        }
    }
    Some(())
}

fn avro_type(TypedField { field, result, .. }: &TypedField) -> Value {
    let fixed = |size: usize| json!({ "type": "fixed", "name": format!("fixed_{}", field.field_id), "size": size });
    let with = |mut of: Value, more: Value| {
        of.as_object_mut().into_iter().for_each(|of| of.extend(more.as_object().cloned().unwrap_or_default()));
        of
    };
    match result {
        Primitive::Date => json!({ "type": "int", "logicalType": "date" }),
        Primitive::Time => json!({ "type": "long", "logicalType": "time-micros" }),
        Primitive::Timestamp { is_utc, has_nanos } => {
            let logical = if *has_nanos { "timestamp-nanos" } else { "timestamp-micros" };
            json!({ "type": "long", "logicalType": logical, "adjust-to-utc": is_utc })
        }
        Primitive::Decimal { precision, scale } => with(
            fixed(decimal_bytes(*precision)),
            json!({ "logicalType": "decimal", "precision": precision, "scale": scale }),
        ),
        Primitive::Uuid => with(fixed(16), json!({ "logicalType": "uuid" })),
        Primitive::Fixed(size) => fixed(*size),
        Primitive::Binary | Primitive::Other(_) => "bytes".into(),
        plain => plain.to_string().into(),
    }
}

/// As Java's writer makes a valid Avro name.
fn avro_name(name: &str) -> String {
    let letter = |(at, letter): (usize, char)| match letter {
        '0'..='9' if at == 0 => format!("_{letter}"),
        _ if letter.is_ascii_alphanumeric() || letter == '_' => letter.into(),
        _ => format!("_x{:X}", u32::from(letter)),
    };
    name.char_indices().map(letter).collect()
}

fn schema(spec: &[TypedField], format_version: u8) -> Value {
    let map = |id, name, key_id: i32, of: &str| {
        let pair = vec![required(key_id, "key", "int"), required(key_id + 1, "value", of)];
        let pair = record(&format!("k{key_id}_v{}", key_id + 1), pair);
        optional(id, name, json!({ "type": "array", "items": pair, "logicalType": "map" }))
    };
    let partition = spec.iter().map(|it| optional(it.field.field_id, &avro_name(&it.field.name), avro_type(it)));
    let mut file = vec![
        required(134, "content", "int"),
        required(100, "file_path", "string"),
        required(101, "file_format", "string"),
        required(102, "partition", record("r102", partition.collect())),
        required(103, "record_count", "long"),
        required(104, "file_size_in_bytes", "long"),
        map(108, "column_sizes", 117, "long"),
        map(109, "value_counts", 119, "long"),
        map(110, "null_value_counts", 121, "long"),
        map(137, "nan_value_counts", 138, "long"),
        map(125, "lower_bounds", 126, "bytes"),
        map(128, "upper_bounds", 129, "bytes"),
        optional(131, "key_metadata", "bytes"),
        optional(132, "split_offsets", array(133, "long")),
        optional(135, "equality_ids", array(136, "int")),
        optional(140, "sort_order_id", "int"),
    ];
    file.extend((format_version >= 3).then(|| optional(142, "first_row_id", "long")));
    let entry = vec![
        required(0, "status", "int"),
        optional(1, "snapshot_id", "long"),
        optional(3, "sequence_number", "long"),
        optional(4, "file_sequence_number", "long"),
        required(2, "data_file", record("r2", file)),
    ];
    record("manifest_entry", entry)
}
