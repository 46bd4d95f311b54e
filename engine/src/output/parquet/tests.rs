//! Files are read back with the `parquet` crate's own decoders, which the writer does not use.

use apache_avro::types::Value;
use bytes::Bytes;
use hogshead_topology::plan::Format;
use num_bigint::BigInt;
use parquet::basic::Encoding;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use serde_json::json;

use super::file::ROW_GROUP_BYTES;
use super::*;
use crate::avro::binary::{write_bytes, write_long};
use crate::avro::random;
use crate::error::Reason;

fn compile(schema: &serde_json::Value, compression: Compression) -> Arc<dyn FileFormat> {
    format(Arc::new(Schema::parse(&schema.to_string()).unwrap()), compression).unwrap()
}

fn one_field(kind: serde_json::Value) -> Arc<dyn FileFormat> {
    compile(&json!({"type": "record", "name": "R", "fields": [{"name": "x", "type": kind}]}), Compression::Snappy)
}

fn file(format: &dyn FileFormat, datums: impl IntoIterator<Item = Vec<u8>>) -> SerializedFileReader<Bytes> {
    let (mut encoder, mut out) = (format.open(), Vec::new());
    datums.into_iter().for_each(|datum| encoder.write(&datum, 1, &mut out).unwrap());
    encoder.finish(&mut out).unwrap();
    SerializedFileReader::new(out.into()).unwrap()
}

fn rows(reader: &impl FileReader) -> Vec<Field> {
    reader.get_row_iter(None).unwrap().map(|row| Field::Group(row.unwrap())).collect()
}

fn long(value: i64) -> Vec<u8> {
    let mut out = Vec::new();
    write_long(&mut out, value);
    out
}

fn bytes(value: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    write_bytes(&mut out, value);
    out
}

fn is_null(value: &Value) -> bool {
    matches!(value, Value::Null) || matches!(value, Value::Union(_, inner) if is_null(inner))
}

/// The exact text of recursive values, and the nanoseconds that this reader drops, are checked with pyarrow.
fn same(value: &Value, field: &Field) -> bool {
    let clock = |micros: i64, text: &str| {
        text.parse::<jiff::civil::Time>().unwrap()
            == jiff::civil::Time::midnight() + jiff::Span::new().microseconds(micros)
    };
    let unscaled = |decimal| BigInt::from_signed_bytes_be(&Vec::try_from(decimal).unwrap());
    match (value, field) {
        (Value::Union(_, inner), Field::Group(row)) if !row.get_column_iter().any(|(name, _)| is_field(name)) => {
            let taken: Vec<_> = row.get_column_iter().filter(|(_, field)| **field != Field::Null).collect();
            matches!(taken[..], [(_, field)] if same(inner, field))
        }
        (Value::Union(_, inner), _) => same(inner, field),
        (Value::Record(fields), Field::Group(row)) => fields.iter().all(|(name, value)| {
            row.get_column_iter().find(|(column, _)| *column == name).map_or(is_null(value), |it| same(value, it.1))
        }),
        (Value::Record(fields), Field::Str(text)) => {
            let object: std::collections::HashMap<String, &serde_json::value::RawValue> =
                serde_json::from_str(text).unwrap();
            fields.iter().all(|(name, value)| is_null(value) == (object[name].get() == "null"))
        }
        (Value::Array(items), Field::ListInternal(list)) => {
            items.len() == list.len() && items.iter().zip(list.elements()).all(|(item, field)| same(item, field))
        }
        (Value::Map(entries), Field::MapInternal(map)) => {
            let found = |(key, field): &(Field, Field)| matches!(key, Field::Str(key) if same(&entries[key], field));
            entries.len() == map.len() && map.entries().iter().all(found)
        }
        (Value::Duration(duration), Field::Group(row)) => {
            let parts: [u32; 3] = [duration.months().into(), duration.days().into(), duration.millis().into()];
            row.get_column_iter().map(|(_, field)| field.clone()).eq(parts.map(|part| Field::Long(part.into())))
        }
        (Value::Null, Field::Null) => true,
        (Value::Boolean(a), Field::Bool(b)) => a == b,
        (Value::Int(a), Field::Int(b)) | (Value::Date(a), Field::Date(b)) => a == b,
        (Value::Long(a), Field::Long(b))
        | (Value::TimestampMillis(a) | Value::LocalTimestampMillis(a), Field::TimestampMillis(b))
        | (Value::TimestampMicros(a) | Value::LocalTimestampMicros(a), Field::TimestampMicros(b)) => a == b,
        (Value::TimestampNanos(a) | Value::LocalTimestampNanos(a), Field::TimestampMillis(b)) => {
            a.div_euclid(1_000_000) == *b
        }
        (Value::Float(a), Field::Float(b)) => a.to_bits() == b.to_bits(),
        (Value::Double(a), Field::Double(b)) => a.to_bits() == b.to_bits(),
        (Value::Bytes(a) | Value::Fixed(_, a), Field::Bytes(b)) => a == b.data(),
        (Value::String(a) | Value::Enum(_, a), Field::Str(b)) => a == b,
        (Value::Uuid(a), Field::Str(b)) => a.to_string() == *b,
        (Value::TimeMillis(a), Field::Str(b)) => clock(i64::from(*a) * 1000, b),
        (Value::TimeMicros(a), Field::Str(b)) => clock(*a, b),
        (Value::Decimal(a), Field::Decimal(b)) => unscaled(a) == BigInt::from_signed_bytes_be(b.data()),
        (Value::Decimal(a), Field::Str(b)) => unscaled(a) == b.replace('.', "").parse().unwrap(),
        (Value::BigDecimal(a), Field::Str(b)) => *a == b.parse::<apache_avro::BigDecimal>().unwrap(),
        _ => false,
    }
}

/// Whether a column is part of a random record or of a duration, rather than the branch of a union.
fn is_field(name: &str) -> bool {
    name.strip_prefix('f').is_some_and(|number| number.parse::<u8>().is_ok()) || matches!(name, "_empty" | "months")
}

#[test]
fn random_values_come_back_from_parquet() {
    for seed in 0..300 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let json = random::schema(rng);
        let oracle = apache_avro::Schema::parse(json.clone()).unwrap();
        let codecs = [Compression::None, Compression::Snappy, Compression::Zstd, Compression::Gzip];
        let format = compile(&json, codecs[seed as usize % 4]);
        let (mut encoder, mut out, mut values) = (format.open(), Vec::new(), Vec::new());
        for _ in 0..rng.usize(1..6) {
            // Few distinct values make runs and dictionaries; many make plain pages.
            let pool: Vec<_> = (0..rng.usize(1..12)).map(|_| random::value(rng, &oracle)).collect();
            let batch: Vec<_> = (0..rng.usize(..30)).map(|_| rng.choice(&pool).unwrap().clone()).collect();
            let datums: Vec<_> = batch.iter().map(|value| random::datum(&oracle, value)).collect();
            datums.iter().for_each(|datum| format.admit(datum, &mut { usize::MAX }).unwrap());
            encoder.write(&datums.concat(), datums.len(), &mut out).unwrap();
            if rng.usize(..3) == 0 {
                encoder.flush(&mut out).unwrap();
            }
            values.extend(batch);
        }
        encoder.finish(&mut out).unwrap();
        let rows = rows(&SerializedFileReader::new(Bytes::from(out)).unwrap());
        assert_eq!(rows.len(), values.len(), "seed {seed}");
        for (value, row) in values.iter().zip(&rows) {
            assert!(same(value, row), "seed {seed}\n{json}\n{value:?}\n{row:?}");
        }
    }
}

#[test]
fn a_dictionary_is_used_only_while_it_pays() {
    let encodings = |value: fn(i64) -> i64| {
        let reader = file(&*one_field(json!("long")), (0..90_000).map(|at| long(value(at))));
        let read = rows(&reader).into_iter().map(|row| row.to_string());
        assert!(read.eq((0..90_000).map(|at| format!("{{x: {}}}", value(at)))));
        let used: Vec<_> = reader.metadata().row_group(0).column(0).encodings().collect();
        (used.contains(&Encoding::PLAIN_DICTIONARY), used.contains(&Encoding::PLAIN))
    };
    assert_eq!(encodings(|at| at * 7919 % 3000), (true, false));
    assert_eq!(encodings(|at| at), (false, true));
    assert_eq!(encodings(|at| if at < 30_000 { at / 100 } else { at }), (true, true));
}

#[test]
fn statistics_bound_the_values() {
    let bounds = |kind, datums: &[Vec<u8>]| {
        let reader = file(&*one_field(kind), datums.to_vec());
        let statistics = reader.metadata().row_group(0).column(0).statistics().unwrap();
        let bounds = statistics.min_bytes_opt().zip(statistics.max_bytes_opt());
        (bounds.map(|(min, max)| [min.to_vec(), max.to_vec()]), statistics.null_count_opt().unwrap())
    };
    let some = |value| [long(1), long(value)].concat();
    let expected = [(-7i64).to_le_bytes().to_vec(), 3i64.to_le_bytes().to_vec()];
    assert_eq!(bounds(json!(["null", "long"]), &[some(3), long(0), some(-7), some(0)]), (Some(expected), 1));

    let doubles = [2.5, -1.0, -3.0, f64::NAN].map(|value| value.to_le_bytes().to_vec());
    assert_eq!(bounds(json!("double"), &doubles[..3]).0, Some([doubles[2].clone(), doubles[0].clone()]));
    assert_eq!(bounds(json!("double"), &doubles).0, None);

    let decimal = json!({"type": "bytes", "logicalType": "decimal", "precision": 4});
    assert_eq!(bounds(decimal, &[bytes(&[1]), bytes(&[0xfe])]).0, Some([vec![0xff, 0xfe], vec![0, 1]]));

    let texts = ["b".to_owned(), "€".repeat(30), "a".repeat(70)].map(|text| bytes(text.as_bytes()));
    let expected = Some(["a".repeat(64).into_bytes(), ("€".repeat(20) + "₭").into_bytes()]);
    assert_eq!(bounds(json!("string"), &texts).0, expected);
    assert_eq!(bounds(json!("string"), &[texts.clone(), texts].concat()).0, expected, "with a dictionary");
    assert_eq!(bounds(json!("bytes"), &[bytes(&[0xff; 70])]).0, None);
}

#[test]
fn values_that_a_column_cannot_hold_are_refused() {
    let format = one_field(json!({"type": "bytes", "logicalType": "decimal", "precision": 2}));
    assert!(format.safe_bytes() == 0 && one_field(json!("bytes")).safe_bytes() > 1 << 20);
    format.admit(&bytes(&[[0; 30].as_slice(), &[99]].concat()), &mut 99).unwrap();
    let bad = format.admit(&bytes(&[100]), &mut 99).unwrap_err();
    assert_eq!(bad.reason, Reason::Unrepresentable);
    assert_eq!(bad.detail, "field `x`: it has more digits than decimal(2, 0) holds");
    assert!(one_field(json!({"type": "bytes", "logicalType": "big-decimal"})).admit(&bytes(&[9]), &mut 99).is_err());
}

#[test]
fn milliseconds_that_overflow_microseconds_are_refused() {
    let most = i64::MAX / 1000;
    for name in ["timestamp-millis", "local-timestamp-millis"] {
        let format = one_field(json!({"type": "long", "logicalType": name}));
        assert!(format.limits_times());
        for sign in [1, -1] {
            format.admit(&long(sign * most), &mut 99).unwrap();
            assert_eq!(format.admit(&long(sign * (most + 1)), &mut 99).unwrap_err().reason, Reason::Unrepresentable);
        }
    }
    let micros = one_field(json!({"type": "long", "logicalType": "timestamp-micros"}));
    assert!(!micros.limits_times() && micros.admit(&long(i64::MAX), &mut 99).is_ok());
}

#[test]
fn a_schema_that_doubles_at_each_level_is_cut_short() {
    let mut kind = json!({"type": "record", "name": "T0", "fields": []});
    for level in 1..40 {
        let fields = json!([{"name": "a", "type": kind}, {"name": "b", "type": format!("T{}", level - 1)}]);
        kind = json!({"type": "record", "name": format!("T{level}"), "fields": fields});
    }
    let format = compile(&kind, Compression::None);
    assert_eq!(file(&*format, []).metadata().file_metadata().schema_descr().num_columns(), 8192);
    assert!(format.safe_bytes() == 0 && format.admit(&[], &mut (1 << 20)).is_err());
}

#[test]
fn a_few_bytes_that_a_format_would_blow_up_are_refused() {
    let list = |items| json!({"type": "array", "items": items});
    let record = |fields: Vec<_>| json!({"type": "record", "name": "Inner", "fields": fields});
    let long_name = record(vec![json!({"name": "n".repeat(1000), "type": "boolean"})]);
    let wide = record((0..500).map(|at| json!({"name": format!("f{at}"), "type": "int"})).collect());
    for (kind, item_bytes, format) in [
        (list(json!("null")), 0, Format::Jsonl),
        (list(long_name), 1, Format::Jsonl),
        (list(json!({"type": "bytes", "logicalType": "decimal", "precision": 999, "scale": 999})), 1, Format::Jsonl),
        (list(json!({"type": "enum", "name": "E", "symbols": ["s".repeat(1000)]})), 1, Format::Parquet),
        (list(json!(["null", wide])), 1, Format::Parquet),
    ] {
        let schema = Arc::new(Schema::parse(&kind.to_string()).unwrap().into_record());
        let format = crate::output::format_for(schema, format, Compression::None).unwrap();
        let items = |count: usize| [long(count as i64), vec![0; count * item_bytes + 1]].concat();
        format.admit(&items(100), &mut (1 << 20)).unwrap();
        assert_eq!(format.admit(&items(300_000), &mut (1 << 20)).unwrap_err().reason, Reason::TooLarge, "{kind}");
        assert!(format.safe_bytes() < 300_000, "{kind}");
    }
}

#[test]
fn row_groups_are_capped_and_a_flush_frees_their_memory() {
    let (mut encoder, mut out) = (one_field(json!("bytes")).open(), Vec::new());
    assert!(encoder.memory_bytes() < 512);
    let mut noise = vec![0; 100_000];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    for written in 1..=400 {
        noise[..4].copy_from_slice(&(written as u32).to_le_bytes());
        encoder.write(&bytes(&noise), 1, &mut out).unwrap();
        let held = written * noise.len() - out.len().min(written * noise.len());
        assert!((held..held + (2 << 20)).contains(&encoder.memory_bytes()) && held < ROW_GROUP_BYTES + (2 << 20));
    }
    encoder.flush(&mut out).unwrap();
    assert!(encoder.memory_bytes() < 4096 && encoder.unflushed_bytes() == 0);
    encoder.finish(&mut out).unwrap();
    assert_eq!(SerializedFileReader::new(Bytes::from(out)).unwrap().num_row_groups(), 2);
}
