//! Parquet for one table. It also refuses what only Iceberg cannot hold, while the message can still become a dead
//! letter: a null in a required column, and a UUID that is none.

use std::sync::Arc;

use hogshead_topology::schema::{Kind, Schema};

use crate::avro::binary::{read_block_count, read_bytes, read_long};
use crate::error::{BadMessage, Reason};
use crate::output::parquet::Parquet;
use crate::output::parquet::columns::{Column, Holds, Value};
use crate::output::parquet::shred::{Extent, Read};
use crate::output::{Encoder, FileFormat};

pub struct TableFormat {
    pub parquet: Parquet,
    /// Up to the last one that could refuse a value. Those that could not are passed over whole.
    guarded: Vec<Column>,
}

impl TableFormat {
    pub fn new(parquet: Parquet, columns: &[Column]) -> Arc<Self> {
        let mut guarded: Vec<Column> = columns.iter().map(|column| guards(parquet.json().schema(), column)).collect();
        guarded.truncate(guarded.iter().rposition(Column::is_written).map_or(0, |last| last + 1));
        Arc::new(Self { parquet, guarded })
    }
}

/// The column with only those parts that could refuse a value.
fn guards(schema: &Schema, column: &Column) -> Column {
    let inner = |inner: &Column| guards(schema, inner);
    let (holds, has_guard) = match &column.holds {
        Holds::Nothing => (Holds::Nothing, false),
        Holds::Value(value) => (column.holds.clone(), matches!(value.read, Read::Uuid)),
        Holds::Record(columns) => {
            let columns: Vec<_> = columns.iter().map(inner).collect();
            let has_guard = columns.iter().any(Column::is_written);
            (Holds::Record(columns), has_guard)
        }
        Holds::Union(branches) => {
            let has_guard = branches.iter().flatten().any(|branch| branch.is_required);
            let branches: Vec<_> = branches.iter().map(|branch| branch.as_ref().map(inner)).collect();
            let has_guard = has_guard || branches.iter().flatten().any(Column::is_written);
            (Holds::Union(branches), has_guard)
        }
        Holds::List(element) => {
            let element = inner(element);
            let has_guard = element.is_written();
            (Holds::List(element.into()), has_guard)
        }
        Holds::Map { key_id, value } => {
            let value = inner(value);
            let has_guard = value.is_written();
            (Holds::Map { key_id: *key_id, value: value.into() }, has_guard)
        }
    };
    let may_be_null = match column.extent {
        Extent::Node(id) => schema.branches(&id).iter().any(|&branch| matches!(schema.kind(branch), Kind::Null)),
        Extent::Bytes(count) => count == 0,
    };
    let is_needed = has_guard || (column.is_required && may_be_null);
    Column { holds: if is_needed { holds } else { Holds::Nothing }, ..column.clone() }
}

struct Refusal {
    /// From the inside out.
    path: Vec<String>,
    problem: &'static str,
}

const NULL: &str = "it is null, and the table requires a value";

fn refuse<T>(problem: &'static str) -> Result<T, Refusal> {
    Err(Refusal { path: Vec::new(), problem })
}

fn valid<T>(read: Option<T>) -> Result<T, Refusal> {
    read.map_or_else(|| refuse("it does not match its schema"), Ok)
}

fn check_record(schema: &Schema, columns: &[Column], input: &mut &[u8]) -> Result<(), Refusal> {
    for column in columns {
        let before = *input;
        check(schema, column, input).map_err(|mut refusal| {
            refusal.path.push(column.name.clone());
            refusal
        })?;
        if column.shares_bytes {
            *input = before;
        }
    }
    Ok(())
}

fn check(schema: &Schema, column: &Column, input: &mut &[u8]) -> Result<(), Refusal> {
    if !column.is_written() {
        return valid(column.extent.skip(schema, input));
    }
    let null = || if column.is_required { refuse(NULL) } else { Ok(()) };
    if let Some(branches) = &column.branches
        && !*valid(read_long(input).and_then(|index| branches.get(index as usize)))?
    {
        return null();
    }
    match &column.holds {
        Holds::Value(Value { read: Read::Null, .. }) => null(),
        Holds::Value(Value { read: Read::Uuid, .. }) => uuid::Uuid::try_parse_ascii(valid(read_bytes(input))?)
            .map(drop)
            .or(refuse("it is not a UUID, though its schema says so")),
        Holds::Value(_) | Holds::Nothing => valid(column.extent.without_null(schema).skip(schema, input)),
        Holds::Record(columns) => check_record(schema, columns, input),
        Holds::Union(branches) => {
            let index = valid(read_long(input))? as usize;
            let Some(branch) = valid(branches.get(index))? else { return null() };
            let mut others = branches.iter().enumerate().filter(|(other, _)| *other != index);
            if others.any(|(_, other)| other.as_ref().is_some_and(|other| other.is_required)) {
                return refuse("the table requires a value of another of its types");
            }
            check(schema, branch, input)
        }
        holds @ (Holds::List(inner) | Holds::Map { value: inner, .. }) => {
            while let count @ 1.. = valid(read_block_count(input))? {
                for _ in 0..count {
                    if matches!(holds, Holds::Map { .. }) {
                        valid(read_bytes(input))?;
                    }
                    check(schema, inner, input)?;
                }
            }
            Ok(())
        }
    }
}

impl FileFormat for TableFormat {
    fn extension(&self) -> &'static str {
        self.parquet.extension()
    }

    fn open(&self) -> Box<dyn Encoder> {
        self.parquet.open()
    }

    fn safe_bytes(&self) -> usize {
        if self.guarded.is_empty() { self.parquet.safe_bytes() } else { 0 }
    }

    fn limits_times(&self) -> bool {
        self.parquet.limits_times()
    }

    fn admit(&self, datum: &[u8], room_bytes: &mut usize) -> Result<(), BadMessage> {
        self.parquet.admit(datum, room_bytes)?;
        check_record(self.parquet.json().schema(), &self.guarded, &mut { datum }).map_err(|mut refusal| {
            refusal.path.reverse();
            let path = refusal.path.join(".");
            BadMessage::new(Reason::Unrepresentable, format!("field `{path}`: {}", refusal.problem)).at(path)
        })
    }
}
