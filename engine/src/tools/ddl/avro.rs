//! The columns of Avro files. Each engine knows only some logical types, and reads the others as their base types.

use hogshead_topology::plan::TimeUnit;
use hogshead_topology::schema::{Kind, Logical, Node, NodeId, Schema};

use super::dialect::Dialect;
use super::types::Sql;
use super::walk::{Walk, base_type, value_branches};
use crate::output::parquet::columns::MAX_PRECISION;

pub fn columns(schema: &Schema, dialect: Dialect) -> Result<Sql, String> {
    Reader { schema, dialect, walk: Walk::default() }.type_of(schema.root())
}

struct Reader<'a> {
    schema: &'a Schema,
    dialect: Dialect,
    walk: Walk,
}

impl Reader<'_> {
    fn type_of(&mut self, id: NodeId) -> Result<Sql, String> {
        self.walk.count()?;
        let node = self.schema.node(id);
        Ok(match &node.kind {
            Kind::Array(item) => Sql::Array(Box::new(self.type_of(*item)?)),
            Kind::Map(value) => Sql::Map(Box::new(self.type_of(*value)?)),
            Kind::Union(_) => match value_branches(self.schema, id)[..] {
                [] => Sql::Unknown,
                [only] => self.type_of(only)?,
                ref several => Sql::Union(several.iter().map(|&it| self.type_of(it)).collect::<Result<_, _>>()?),
            },
            Kind::Record { name, .. } if self.walk.open.contains(&id) => {
                return Err(format!(
                    "`{name}` is recursive, which no table over Avro files can be; land it as Parquet"
                ));
            }
            Kind::Record { fields, .. } => {
                self.walk.open.push(id);
                let fields = fields.iter().map(|field| Ok((field.name.clone(), self.type_of(field.node)?)));
                let fields = fields.collect::<Result<_, String>>()?;
                self.walk.open.pop();
                Sql::Struct(fields)
            }
            kind => match (own_type(node, self.dialect), meaning(node)) {
                (Some(own), _) => own,
                (None, Some(meaning)) => base_type(kind).meaning(meaning),
                (None, None) => base_type(kind),
            },
        })
    }
}

/// The engine's type for the node's logical type, if it reads that from Avro.
pub fn own_type(node: &Node, dialect: Dialect) -> Option<Sql> {
    let is_spark = dialect == Dialect::Spark;
    match node.logical? {
        Logical::Decimal { precision, scale } if precision <= MAX_PRECISION => {
            (is_spark || matches!(node.kind, Kind::Bytes)).then_some(Sql::Decimal(precision, scale))
        }
        Logical::Date => Some(Sql::Date),
        Logical::Timestamp(unit @ TimeUnit::Millis) => Some(Sql::Timestamp { is_local: false, unit }),
        Logical::Timestamp(unit @ TimeUnit::Micros) if is_spark => Some(Sql::Timestamp { is_local: false, unit }),
        Logical::LocalTimestamp(unit @ (TimeUnit::Millis | TimeUnit::Micros)) if is_spark => {
            Some(Sql::Timestamp { is_local: true, unit })
        }
        _ => None,
    }
}

/// What the base type's value stands for.
fn meaning(node: &Node) -> Option<String> {
    let units = |unit| match unit {
        TimeUnit::Seconds => "seconds",
        TimeUnit::Millis => "milliseconds",
        TimeUnit::Micros => "microseconds",
        TimeUnit::Nanos => "nanoseconds",
    };
    Some(match node.logical? {
        Logical::Decimal { scale, .. } => {
            format!("a decimal with {scale} places, as a signed big-endian integer. Parquet output has it readable")
        }
        Logical::BigDecimal => "Avro's bytes for a big-decimal. Parquet output has it as text".into(),
        Logical::Uuid if matches!(node.kind, Kind::Fixed { .. }) => "the 16 bytes of a UUID".into(),
        Logical::Uuid | Logical::Date => return None,
        Logical::Time(unit) => format!("{} since midnight", units(unit)),
        Logical::Timestamp(unit) => format!("{} since 1970, in UTC", units(unit)),
        Logical::LocalTimestamp(unit) => format!("{} since 1970, on a local clock", units(unit)),
        Logical::Duration => "months, days and milliseconds, in four little-endian bytes each".into(),
    })
}
