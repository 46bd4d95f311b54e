//! The Iceberg types that an Avro value can be written as, and how each is stored in Parquet.

use hogshead_topology::plan::TimeUnit;
use hogshead_topology::schema::{Kind, Logical, Schema};
use parquet::basic::{self, LogicalType, Type as Physical};

use crate::iceberg::spec::types::Primitive;
use crate::output::parquet::columns::{Column, Holds, MAX_PRECISION, Value};
use crate::output::parquet::shred::{Extent, Read};

#[derive(Clone)]
pub struct Form {
    pub of: Primitive,
    read: Read,
}

/// A new column gets the first. The others serve a column that a table already has.
pub fn forms(schema: &Schema, column: &Column) -> Vec<Form> {
    let Holds::Value(value) = &column.holds else { return Vec::new() };
    let form = |of, read| Form { of, read };
    let as_it_is = |of| form(of, value.read.clone());
    let node = match (&value.read, column.extent) {
        (Read::Unsigned, _) => return vec![as_it_is(Primitive::Long)],
        (Read::NanosLeft, _) => return vec![as_it_is(Primitive::Int)],
        (Read::Json(_), _) | (Read::Null, Extent::Node(_)) => return vec![as_it_is(Primitive::String)],
        (_, Extent::Bytes(_)) => return vec![as_it_is(Primitive::Boolean)],
        (_, Extent::Node(id)) => schema.node(schema.without_null(id)),
    };
    let size = if let Kind::Fixed { size, .. } = node.kind { Some(size) } else { None };
    let to_micros = |unit| if unit == TimeUnit::Millis { Read::Millis } else { Read::Long };
    match (&node.kind, node.logical) {
        (_, Some(Logical::Decimal { precision, scale })) if precision <= MAX_PRECISION => {
            let read = match precision {
                ..=9 => Read::SmallDecimal { size, width: 4 },
                10..=18 => Read::SmallDecimal { size, width: 8 },
                _ => value.read.clone(),
            };
            vec![form(Primitive::Decimal { precision, scale }, read)]
        }
        (_, Some(logical @ (Logical::Timestamp(unit) | Logical::LocalTimestamp(unit)))) => {
            let timestamp =
                |has_nanos| Primitive::Timestamp { is_utc: matches!(logical, Logical::Timestamp(_)), has_nanos };
            // Spark and DuckDB refuse a table that has a column of nanoseconds.
            match unit {
                TimeUnit::Nanos => vec![form(timestamp(false), Read::Micros), form(timestamp(true), Read::Long)],
                _ => vec![form(timestamp(false), to_micros(unit))],
            }
        }
        (_, Some(Logical::Date)) => vec![as_it_is(Primitive::Date)],
        // Spark refuses one that has a column of `time`.
        (_, Some(Logical::Time(unit @ (TimeUnit::Millis | TimeUnit::Micros)))) => {
            vec![as_it_is(Primitive::String), form(Primitive::Time, to_micros(unit))]
        }
        (_, Some(Logical::Uuid)) => {
            vec![form(Primitive::Uuid, size.map_or(Read::Uuid, Read::Exactly)), as_it_is(Primitive::String)]
        }
        (Kind::String | Kind::Enum { .. }, _) | (_, Some(_)) => vec![as_it_is(Primitive::String)],
        (Kind::Boolean, _) => vec![as_it_is(Primitive::Boolean)],
        (Kind::Int, _) => vec![as_it_is(Primitive::Int)],
        (Kind::Long, _) => vec![as_it_is(Primitive::Long)],
        (Kind::Float, _) => vec![as_it_is(Primitive::Float)],
        (Kind::Double, _) => vec![as_it_is(Primitive::Double)],
        _ => {
            let fixed = size.filter(|&size| size > 0).map(|size| form(Primitive::Fixed(size), Read::Exactly(size)));
            std::iter::once(as_it_is(Primitive::Binary)).chain(fixed).collect()
        }
    }
}

/// The form in which the column can be written to one of this type, if that is widened where it must be.
pub fn form_for(schema: &Schema, column: &Column, of: &Primitive) -> Option<Form> {
    if matches!(column.holds, Holds::Value(Value { read: Read::Null, .. })) && !matches!(of, Primitive::Other(_)) {
        return Some(Form { of: of.clone(), read: Read::Null });
    }
    forms(schema, column).into_iter().find(|form| form.of == *of || form.of.widens_to(of) || of.widens_to(&form.of))
}

impl Form {
    /// Whether it cuts nanoseconds, which must then be kept beside it.
    pub fn leaves_nanos(&self) -> bool {
        matches!(self.read, Read::Micros)
    }

    pub fn into_value(self) -> Value {
        stored_as(&self.of, self.read)
    }
}

pub fn stored_as(of: &Primitive, read: Read) -> Value {
    let fixed =
        |logical, size, read| Value { length: Some(size), ..Value::new(Physical::FIXED_LEN_BYTE_ARRAY, logical, read) };
    match *of {
        Primitive::Boolean => Value::new(Physical::BOOLEAN, None, read),
        Primitive::Int => Value::new(Physical::INT32, None, read),
        Primitive::Long => Value::new(Physical::INT64, None, read),
        Primitive::Float => Value::new(Physical::FLOAT, None, read),
        Primitive::Double => Value::new(Physical::DOUBLE, None, read),
        Primitive::Decimal { precision, scale } => {
            let wide = Value { read, ..Value::fixed_decimal(precision, scale, None) };
            match precision {
                ..=9 => Value::new(Physical::INT32, wide.logical, wide.read),
                10..=18 => Value::new(Physical::INT64, wide.logical, wide.read),
                _ => wide,
            }
        }
        Primitive::Date => Value::new(Physical::INT32, Some(LogicalType::Date), read),
        Primitive::Time => Value::new(Physical::INT64, Some(LogicalType::time(false, basic::TimeUnit::MICROS)), read),
        Primitive::Timestamp { is_utc, has_nanos } => {
            let unit = if has_nanos { basic::TimeUnit::NANOS } else { basic::TimeUnit::MICROS };
            Value::new(Physical::INT64, Some(LogicalType::timestamp(is_utc, unit)), read)
        }
        Primitive::String => Value::text(read),
        Primitive::Uuid => fixed(Some(LogicalType::Uuid), 16, read),
        Primitive::Fixed(size) => fixed(None, size, read),
        Primitive::Binary | Primitive::Other(_) => Value::new(Physical::BYTE_ARRAY, None, read),
    }
}
