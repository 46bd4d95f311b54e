//! A tree of columns to a Parquet schema, and to the steps that split its datums into those columns. Every field is
//! optional, so that files of different schema versions read as one table.

use std::sync::Arc;

use parquet::basic::{LogicalType, Repetition};
use parquet::errors::Result;
use parquet::schema::types::{Type, TypePtr};

use super::columns::{Column, Holds, Value};
use super::shred::{Branch, Leaf, Read, Repeated, Step, Union};

pub fn map(columns: &[Column]) -> Result<(TypePtr, Step)> {
    let (fields, step) =
        Mapper { leaves: 0 }.record(columns, Place { definition: 0, repetition: 0, in_every_row: true })?;
    Ok((Arc::new(Type::group_type_builder("schema").with_fields(fields).build()?), step))
}

/// The levels of a value that is present.
#[derive(Clone, Copy)]
struct Place {
    definition: u8,
    repetition: u8,
    in_every_row: bool,
}

impl Place {
    fn child(self) -> Self {
        Self { definition: self.definition + 1, ..self }
    }
}

struct Mapper {
    /// So far.
    leaves: usize,
}

type Mapped = (TypePtr, Step);

impl Mapper {
    fn record(&mut self, columns: &[Column], place: Place) -> Result<(Vec<TypePtr>, Step)> {
        let (mut types, mut steps) = (Vec::new(), Vec::new());
        for column in columns {
            let step = self.member(column, place, &mut types)?;
            steps.push(if column.shares_bytes { Step::Peek(step.into()) } else { step });
        }
        Ok((types, Step::Record(steps)))
    }

    /// A field or a branch of the group at `parent`. Its type, if it is written, is added to `types`.
    fn member(&mut self, column: &Column, parent: Place, types: &mut Vec<TypePtr>) -> Result<Step> {
        if !column.is_written() {
            return Ok(Step::Skip(column.extent));
        }
        let (kind, step) = self.column(column, parent.child())?;
        types.push(kind);
        Ok(step)
    }

    fn column(&mut self, column: &Column, place: Place) -> Result<Mapped> {
        let Some(branches) = &column.branches else { return self.contents(column, place) };
        let first = self.leaves;
        let (kind, step) = self.contents(column, Place { in_every_row: false, ..place })?;
        let step = match (step, &branches[..]) {
            (Step::Leaf(leaf), [false, true] | [true, false]) => {
                Step::Optional { leaf, null_branch: branches[0].into(), null_definition: place.definition - 1 }
            }
            (step, _) => {
                let mut only = Some(Branch { step, columns: first..self.leaves });
                let branches = branches.iter().map(|&is_value| only.take_if(|_| is_value)).collect();
                Step::Union(Box::new(Union { branches, columns: first..self.leaves, definition: place.definition }))
            }
        };
        Ok((kind, step))
    }

    fn contents(&mut self, column: &Column, place: Place) -> Result<Mapped> {
        match &column.holds {
            Holds::Value(value) => self.leaf(&column.name, column.field_id, Repetition::OPTIONAL, value, place),
            Holds::Record(columns) => {
                let (fields, step) = self.record(columns, place)?;
                Ok((group(column, None, fields)?, step))
            }
            Holds::Union(branches) => self.union(column, branches, place),
            Holds::List(inner) | Holds::Map { value: inner, .. } => self.repeated(column, inner, place),
            Holds::Nothing => Err(parquet::errors::ParquetError::General(format!("`{}` holds nothing", column.name))),
        }
    }

    fn union(&mut self, union: &Column, columns: &[Option<Column>], place: Place) -> Result<Mapped> {
        let first = self.leaves;
        let place = Place { in_every_row: false, ..place };
        let (mut types, mut branches) = (Vec::new(), Vec::new());
        for column in columns {
            let start = self.leaves;
            let step = column.as_ref().map(|column| self.member(column, place, &mut types)).transpose()?;
            branches.push(step.map(|step| Branch { step, columns: start..self.leaves }));
        }
        let step = Step::Union(Box::new(Union { branches, columns: first..self.leaves, definition: place.definition }));
        Ok((group(union, None, types)?, step))
    }

    /// The standard three levels of a list or map.
    fn repeated(&mut self, outer: &Column, inner: &Column, place: Place) -> Result<Mapped> {
        let first = self.leaves;
        let entry = Place { definition: place.definition + 1, repetition: place.repetition + 1, in_every_row: false };
        let (logical, entry_name, fields, item) = match outer.holds {
            Holds::Map { key_id, .. } => {
                let (key, read_key) =
                    self.leaf("key", key_id, Repetition::REQUIRED, &Value::text(Read::Bytes), entry)?;
                let (value, read_value) = self.column(inner, entry.child())?;
                (LogicalType::Map, "key_value", vec![key, value], Step::Record(vec![read_key, read_value]))
            }
            _ => {
                let (element, step) = self.column(inner, entry.child())?;
                (LogicalType::List, "list", vec![element], step)
            }
        };
        let entries = Type::group_type_builder(entry_name).with_repetition(Repetition::REPEATED).with_fields(fields);
        let (columns, definition, repetition) = (first..self.leaves, place.definition, entry.repetition);
        let step = Step::Repeated(Box::new(Repeated { item, columns, definition, repetition }));
        Ok((group(outer, Some(logical), vec![Arc::new(entries.build()?)])?, step))
    }

    fn leaf(
        &mut self,
        name: &str,
        id: Option<i32>,
        repetition: Repetition,
        value: &Value,
        place: Place,
    ) -> Result<Mapped> {
        let mut kind = Type::primitive_type_builder(name, value.physical)
            .with_repetition(repetition)
            .with_id(id)
            .with_logical_type(value.logical.clone());
        if let Some(LogicalType::Decimal(decimal)) = &value.logical {
            kind = kind.with_precision(decimal.precision).with_scale(decimal.scale);
        }
        if let Some(length) = value.length {
            kind = kind.with_length(length as i32);
        }
        let definition = match value.read {
            Read::Null => Some(place.definition - 1),
            _ => (!place.in_every_row).then_some(place.definition),
        };
        self.leaves += 1;
        Ok((
            Arc::new(kind.build()?),
            Step::Leaf(Leaf { read: value.read.clone(), column: self.leaves - 1, definition }),
        ))
    }
}

fn group(column: &Column, logical: Option<LogicalType>, fields: Vec<TypePtr>) -> Result<TypePtr> {
    let group = Type::group_type_builder(&column.name).with_repetition(Repetition::OPTIONAL).with_id(column.field_id);
    group.with_logical_type(logical).with_fields(fields).build().map(Arc::new)
}
