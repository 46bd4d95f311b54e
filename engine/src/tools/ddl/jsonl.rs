//! The columns of JSON lines. What JSON has no type for is text, unless the engine parses it exactly.

use hogshead_topology::plan::{Format, TimeUnit};
use hogshead_topology::schema::{Field, Kind, Logical, Node, NodeId, Schema};

use super::dialect::Dialect;
use super::types::Sql;
use super::walk::{Walk, base_type, value_branches};
use crate::avro::json::DURATION_FIELDS;
use crate::output::parquet::columns::MAX_PRECISION;
use crate::tools::readers::name_in_file;

const LEARNT: &str = "text, because a line holds each value as it was sent, and that may not be of the type that was \
                      learnt. Cast it, or land Parquet, which has the types and keeps other values in `_rest`";

pub fn columns(schema: &Schema, dialect: Dialect) -> Result<Sql, String> {
    Reader { schema, dialect, walk: Walk::default() }.type_of(schema.root(), Place::default())
}

#[derive(Clone, Copy, Default)]
struct Place {
    /// A record around it has a `_rest`, whose values are merged back into the line.
    is_under_rest: bool,
    /// It is learnt, so it may be one of those. Engines would round or convert it to a typed column without a word.
    may_misfit: bool,
}

struct Reader<'a> {
    schema: &'a Schema,
    dialect: Dialect,
    walk: Walk,
}

impl Reader<'_> {
    fn type_of(&mut self, id: NodeId, place: Place) -> Result<Sql, String> {
        self.walk.count()?;
        let node = self.schema.node(id);
        Ok(match &node.kind {
            Kind::Array(item) => Sql::Array(Box::new(self.type_of(*item, place)?)),
            Kind::Map(value) => Sql::Map(Box::new(self.type_of(*value, place)?)),
            Kind::Union(_) => match value_branches(self.schema, id)[..] {
                [] => Sql::Unknown,
                [only] => self.type_of(only, place)?,
                ref several if several.iter().any(|&it| is_nested(self.schema.node(it))) => self.any_json(),
                _ => self.text_of_numbers("the text of a value of one of several types"),
            },
            Kind::Record { .. } if self.walk.open.contains(&id) => self.any_json(),
            Kind::Record { fields, .. } => {
                self.walk.open.push(id);
                let record = self.record(fields, place)?;
                self.walk.open.pop();
                record
            }
            _ if place.may_misfit => self.text_of_numbers(LEARNT),
            _ => self.scalar(node),
        })
    }

    fn record(&mut self, fields: &[Field], place: Place) -> Result<Sql, String> {
        let is_under_rest = place.is_under_rest || fields.iter().any(Field::is_rest);
        let mut columns = Vec::new();
        for field in fields {
            let Some(name) = name_in_file(field, Format::Jsonl) else { continue };
            if self.dialect.reads_like_hive() && is_position(name) {
                return Err(format!(
                    "Hive and Trino would put the value of the key `{name}` in another column; land it as Parquet"
                ));
            }
            let place = Place { is_under_rest, may_misfit: is_under_rest && field.key().is_some() };
            columns.push((name.to_owned(), self.type_of(field.node, place)?));
        }
        Ok(Sql::Struct(columns))
    }

    fn scalar(&self, node: &Node) -> Sql {
        let Some(logical) = node.logical else {
            let base = base_type(&node.kind);
            return if base == Sql::Binary { Sql::Text.meaning("bytes, in base64") } else { base };
        };
        match (logical, self.dialect) {
            (Logical::Decimal { precision, scale }, _) if precision <= MAX_PRECISION => Sql::Decimal(precision, scale),
            (Logical::Decimal { .. } | Logical::BigDecimal, Dialect::DuckDb) => {
                Sql::Unreadable("DuckDB would round so wide a decimal in JSON")
            }
            (Logical::Decimal { .. } | Logical::BigDecimal, _) => self.text_of_numbers("a decimal, as text"),
            (Logical::Duration, _) => Sql::Struct(DURATION_FIELDS.map(|name| (name.into(), Sql::BigInt)).into()),
            (Logical::Date, _) => Sql::Date,
            (Logical::Time(_) | Logical::Uuid, _) => Sql::Text,
            // Trino fails on the `Z`.
            (Logical::Timestamp(_), Dialect::Trino) => {
                Sql::Text.meaning("a time as text, which from_iso8601_timestamp_nanos() reads")
            }
            (Logical::LocalTimestamp(unit), Dialect::Trino) => Sql::Timestamp { is_local: true, unit },
            (Logical::Timestamp(unit) | Logical::LocalTimestamp(unit), dialect) => {
                if dialect == Dialect::Hive || unit == TimeUnit::Nanos {
                    return Sql::Text.meaning("a time as text, in ISO 8601");
                }
                Sql::Timestamp { is_local: matches!(logical, Logical::LocalTimestamp(_)), unit }
            }
        }
    }

    fn any_json(&self) -> Sql {
        if self.dialect.reads_like_hive() {
            return Sql::Unreadable("no type reads JSON of more than one shape");
        }
        self.text_of_numbers("JSON text")
    }

    /// Text that a number in the line is turned into.
    fn text_of_numbers(&self, meaning: &str) -> Sql {
        Sql::Text.meaning(match self.dialect {
            Dialect::DuckDb => format!("{meaning}. DuckDB keeps 17 digits of a number that has a fraction"),
            Dialect::Spark => format!("{meaning}. Spark 3 keeps 17 digits of a number that has a fraction"),
            Dialect::Hive | Dialect::Trino => meaning.into(),
        })
    }
}

/// Whether JSON has it as an object or an array.
fn is_nested(node: &Node) -> bool {
    matches!(node.kind, Kind::Record { .. } | Kind::Array(_) | Kind::Map(_)) || node.logical == Some(Logical::Duration)
}

/// Hive's reader takes a key such as `_col0` for a column's position.
fn is_position(key: &str) -> bool {
    key.to_ascii_lowercase().strip_prefix("_col").is_some_and(|number| number.parse::<u32>().is_ok())
}
