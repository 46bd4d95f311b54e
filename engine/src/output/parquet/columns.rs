//! An Avro schema as a tree of columns.
//!
//! `docs/formats.md` publishes this mapping. It keeps to types that Spark, Hive and Trino all have, so that files of
//! different schema versions read as one table. Iceberg starts from the same tree, and fits it to its table.

use std::collections::HashMap;
use std::sync::Arc;

use hogshead_topology::plan::TimeUnit;
use hogshead_topology::schema::{Field, Kind, Logical, Node, NodeId, Schema};
use parquet::basic::{self, LogicalType, Type as Physical};

use super::shred::{Extent, Read};
use crate::avro::json::{DURATION_FIELDS, branch_names};
use crate::output::admit::Form;

/// The widest decimal that Spark, Hive and Trino have.
pub(crate) const MAX_PRECISION: u32 = 38;

/// Deeper values are JSON text. This also keeps every level within a byte.
const MAX_DEPTH: usize = 32;

/// Named types that use each other twice double the columns at each level.
pub(crate) const MAX_COLUMNS: usize = 10_000;

/// The same for fields, since those that are always null have no column.
const MAX_FIELDS: usize = 100_000;

/// The one column of a record that would have none. It is always null.
pub(crate) const PLACEHOLDER: &str = "_empty";

#[derive(Clone)]
pub struct Column {
    pub name: String,
    /// The field's earlier names.
    pub aliases: Vec<String>,
    /// Its bytes in a datum.
    pub extent: Extent,
    /// Set for a union of at most one type beside null: by branch, whether it is that type.
    pub branches: Option<Vec<bool>>,
    pub holds: Holds,
    pub field_id: Option<i32>,
    /// Whether its table refuses a null in it.
    pub is_required: bool,
    /// Whether the next column of its record is made from the same bytes.
    pub shares_bytes: bool,
}

#[derive(Clone)]
pub enum Holds {
    Value(Value),
    Record(Vec<Column>),
    /// A column for each branch of a union of several types. `None` for null.
    Union(Vec<Option<Column>>),
    List(Box<Column>),
    Map {
        key_id: Option<i32>,
        value: Box<Column>,
    },
    /// It is passed over.
    Nothing,
}

#[derive(Clone)]
pub struct Value {
    pub physical: Physical,
    pub logical: Option<LogicalType>,
    /// Of a byte array of fixed length.
    pub length: Option<usize>,
    pub read: Read,
}

impl Value {
    pub fn new(physical: Physical, logical: Option<LogicalType>, read: Read) -> Self {
        Self { physical, logical, length: None, read }
    }

    pub fn text(read: Read) -> Self {
        Self::new(Physical::BYTE_ARRAY, Some(LogicalType::String), read)
    }

    /// From bytes, or from a `fixed` of `size`.
    pub fn fixed_decimal(precision: u32, scale: u32, size: Option<usize>) -> Self {
        let (width, logical) = (decimal_bytes(precision), LogicalType::decimal(scale as i32, precision as i32));
        Self {
            length: Some(width),
            ..Self::new(Physical::FIXED_LEN_BYTE_ARRAY, Some(logical), Read::Decimal { size, width })
        }
    }
}

/// The fewest that hold any decimal of this precision.
pub fn decimal_bytes(precision: u32) -> usize {
    (10u128.pow(precision).ilog2() as usize + 2).div_ceil(8)
}

impl Column {
    pub fn new(name: &str, extent: Extent, holds: Holds) -> Self {
        Self {
            name: name.to_owned(),
            aliases: Vec::new(),
            extent,
            branches: None,
            holds,
            field_id: None,
            is_required: false,
            shares_bytes: false,
        }
    }

    pub fn is_written(&self) -> bool {
        !matches!(self.holds, Holds::Nothing)
    }
}

/// The root must be a record.
pub fn of_schema(schema: &Schema) -> (Vec<Column>, Form) {
    let mut max_depth = MAX_DEPTH;
    loop {
        let form = Form {
            column_precision: MAX_PRECISION,
            writes_names: false,
            limits_times: true,
            widths: vec![0; schema.node_count()],
        };
        let (open, symbols) = (vec![schema.root()], HashMap::new());
        let mut mapper = Mapper { schema, max_depth, values: 0, fields: 0, open, symbols, form };
        let columns = mapper.fields(schema.root(), 0);
        if !mapper.is_full() || max_depth == 1 {
            return (columns, mapper.form);
        }
        max_depth -= 1;
    }
}

struct Mapper<'a> {
    schema: &'a Schema,
    max_depth: usize,
    values: usize,
    fields: usize,
    /// The records that enclose the value being mapped.
    open: Vec<NodeId>,
    /// An enum's symbols are kept once, however many columns have them.
    symbols: HashMap<NodeId, Arc<[String]>>,
    form: Form,
}

impl Mapper<'_> {
    fn is_full(&self) -> bool {
        self.values > MAX_COLUMNS || self.fields > MAX_FIELDS
    }

    fn column(&mut self, name: &str, id: NodeId, depth: usize) -> Column {
        let mut column = Column::new(name, Extent::Node(id), self.holds(id, depth));
        if let Kind::Union(ids) = self.schema.kind(id)
            && branch_names(self.schema, ids).is_none()
        {
            column.branches = Some(ids.iter().map(|&id| !self.is_null(id)).collect());
        }
        column
    }

    fn holds(&mut self, id: NodeId, depth: usize) -> Holds {
        let first = self.values;
        let holds = self.by_kind(id, depth);
        let width = &mut self.form.widths[id.index()];
        *width = (self.values - first).max(*width);
        holds
    }

    fn by_kind(&mut self, id: NodeId, depth: usize) -> Holds {
        let node = self.schema.node(id);
        let is_cut = self.open.contains(&id) || depth >= self.max_depth || self.is_full();
        match &node.kind {
            Kind::Null => self.nulls(),
            Kind::Union(branches) => self.union(branches, depth),
            Kind::Record { .. } | Kind::Array(_) | Kind::Map(_) if is_cut => {
                self.form.writes_names = true;
                self.value(Value::text(Read::Json(id)))
            }
            Kind::Record { .. } => {
                self.open.push(id);
                let columns = self.fields(id, depth);
                self.open.pop();
                Holds::Record(columns)
            }
            Kind::Array(item) => Holds::List(self.column("element", *item, depth + 1).into()),
            Kind::Map(value) => {
                self.values += 1;
                Holds::Map { key_id: None, value: self.column("value", *value, depth + 1).into() }
            }
            _ if node.logical == Some(Logical::Duration) => {
                let part = |name| {
                    Column::new(name, Extent::Bytes(4), self.value(Value::new(Physical::INT64, None, Read::Unsigned)))
                };
                Holds::Record(DURATION_FIELDS.into_iter().map(part).collect())
            }
            _ => {
                let value = self.scalar(id, node);
                self.value(value)
            }
        }
    }

    fn fields(&mut self, id: NodeId, depth: usize) -> Vec<Column> {
        let fields = if let Kind::Record { fields, .. } = self.schema.kind(id) { &fields[..] } else { &[] };
        self.fields += fields.len();
        let mut columns = Vec::new();
        for field in fields {
            // Readers merge a missing column with any later type, but not a column of nulls.
            if self.is_null(field.node) {
                continue;
            }
            let column = if self.schema.branches(&field.node).iter().all(|&branch| self.is_null(branch)) {
                Column::new(&field.name, Extent::Node(field.node), Holds::Nothing)
            } else {
                self.column(&field.name, field.node, depth + 1)
            };
            columns.push(Column { aliases: aliases(field), ..column });
        }
        if !columns.iter().any(Column::is_written) {
            let always_null = self.value(Value::new(Physical::BOOLEAN, None, Read::Null));
            columns.push(Column::new(PLACEHOLDER, Extent::Bytes(0), always_null));
        }
        columns
    }

    fn is_null(&self, id: NodeId) -> bool {
        matches!(self.schema.kind(id), Kind::Null)
    }

    fn nulls(&mut self) -> Holds {
        self.value(Value::new(Physical::INT32, Some(LogicalType::Unknown), Read::Null))
    }

    fn union(&mut self, ids: &[NodeId], depth: usize) -> Holds {
        let Some(names) = branch_names(self.schema, ids) else {
            return match ids.iter().find(|&&id| !self.is_null(id)) {
                Some(&only) => self.holds(only, depth),
                None => self.nulls(),
            };
        };
        Holds::Union(ids.iter().zip(names).map(|(&id, name)| Some(self.column(&name?, id, depth + 1))).collect())
    }

    fn value(&mut self, value: Value) -> Holds {
        self.values += 1;
        Holds::Value(value)
    }

    fn scalar(&mut self, id: NodeId, node: &Node) -> Value {
        let size = if let Kind::Fixed { size, .. } = node.kind { Some(size) } else { None };
        let timestamp = |unit| {
            let unit = if unit == TimeUnit::Millis { basic::TimeUnit::MILLIS } else { basic::TimeUnit::MICROS };
            Some(LogicalType::timestamp(matches!(node.logical, Some(Logical::Timestamp(_))), unit))
        };
        match (&node.kind, node.logical) {
            // Older Hive and Impala read no decimal from an integer.
            (_, Some(Logical::Decimal { precision, scale })) if precision <= MAX_PRECISION => {
                Value::fixed_decimal(precision, scale, size)
            }
            // Spark refuses a file that has TIMESTAMP(NANOS). INT96 holds the same digits, and every reader knows it.
            (_, Some(Logical::Timestamp(TimeUnit::Nanos) | Logical::LocalTimestamp(TimeUnit::Nanos))) => {
                Value::new(Physical::INT96, None, Read::Nanos)
            }
            (_, Some(Logical::Timestamp(unit) | Logical::LocalTimestamp(unit))) => {
                Value::new(Physical::INT64, timestamp(unit), Read::Long)
            }
            (_, Some(Logical::Date)) => Value::new(Physical::INT32, Some(LogicalType::Date), Read::Int),
            (Kind::String, _) => Value::text(Read::Bytes),
            (_, Some(_)) => Value::text(Read::Text(id)),
            (Kind::Enum { symbols, .. }, _) => {
                Value::text(Read::Symbol(self.symbols.entry(id).or_insert_with(|| symbols.clone().into()).clone()))
            }
            (Kind::Boolean, _) => Value::new(Physical::BOOLEAN, None, Read::Boolean),
            (Kind::Int, _) => Value::new(Physical::INT32, None, Read::Int),
            (Kind::Long, _) => Value::new(Physical::INT64, None, Read::Long),
            (Kind::Float, _) => Value::new(Physical::FLOAT, None, Read::Float),
            (Kind::Double, _) => Value::new(Physical::DOUBLE, None, Read::Double),
            _ => Value::new(Physical::BYTE_ARRAY, None, size.map_or(Read::Bytes, Read::Fixed)),
        }
    }
}

fn aliases(field: &Field) -> Vec<String> {
    let names = field.attributes["aliases"].as_array().into_iter().flatten();
    names.filter_map(|name| name.as_str()).map(str::to_owned).collect()
}
