//! Fits an output's columns to a table's schema, as a pure function: each gets its field id, and the table gains and
//! widens what it must.
//!
//! A field goes to the column of its name or of an alias, in any letter case, or else to the one that had that name
//! before another engine renamed it. A column that another engine has dropped stays dropped.

pub mod forms;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use hogshead_topology::schema::Schema;
use parquet::basic::Type as Physical;
use serde_json::Map;

use self::forms::{form_for, forms};
use super::spec::metadata::Metadata;
use super::spec::types::{Field, Primitive, ROOT_ID, TableSchema, Type};
use crate::output::parquet::columns::{Column, Holds, MAX_COLUMNS, Value};
use crate::output::parquet::shred::Read;

/// After the name of a timestamp in nanoseconds: the column for the 0 to 999 that microseconds leave.
const NANOS_SUFFIX: &str = "__nanos";

pub struct Fitted {
    pub columns: Vec<Column>,
    /// What the table's schema must be first.
    pub schema: TableSchema,
    pub last_column_id: i32,
    /// The paths of the columns that take a field whose own column has another type.
    pub siblings: Vec<String>,
    /// The paths of the fields that are left out, since their columns were dropped.
    pub dropped: Vec<String>,
}

/// `columns` were made from `avro`. With no table, it gives a new one's schema. The error says why they cannot fit.
pub fn fit(avro: &Schema, mut columns: Vec<Column>, table: Option<&Metadata>) -> Result<Fitted, String> {
    let mut schema = table.map_or_else(TableSchema::empty, |table| table.schema().clone());
    let mut fitter = Fitter {
        avro,
        former_ids: table.map(former_ids).unwrap_or_default(),
        last_id: table.map_or(0, |table| table.last_column_id),
        siblings: Vec::new(),
        dropped: Vec::new(),
    };
    fitter.record(&mut columns, &mut schema.fields, ROOT_ID, "")?;
    if !columns.iter().any(Column::is_written) {
        return Err("all its columns have been dropped from the table".into());
    }
    if table.is_some_and(|table| fitter.last_id > table.last_column_id) && fitter.last_id as usize > 2 * MAX_COLUMNS {
        return Err(format!("the table would have more than {} fields", 2 * MAX_COLUMNS));
    }
    Ok(Fitted { columns, schema, last_column_id: fitter.last_id, siblings: fitter.siblings, dropped: fitter.dropped })
}

/// By its parent's id and its name in lower case: the field that last had that name.
fn former_ids(table: &Metadata) -> HashMap<(i32, String), i32> {
    let mut schemas: Vec<&TableSchema> = table.schemas.iter().collect();
    schemas.sort_by_key(|schema| schema.schema_id);
    let fields = schemas.into_iter().flat_map(TableSchema::all_fields);
    fields.map(|nested| ((nested.parent_id, nested.field.name.to_lowercase()), nested.field.id)).collect()
}

struct Fitter<'a> {
    avro: &'a Schema,
    former_ids: HashMap<(i32, String), i32>,
    last_id: i32,
    siblings: Vec<String>,
    dropped: Vec<String>,
}

/// One struct of the table, while columns are fitted to it.
struct Struct<'a> {
    fields: &'a mut Vec<Field>,
    id: i32,
    /// Empty, or with a dot at its end.
    path: &'a str,
    /// By name in lower case.
    indexes: HashMap<String, usize>,
    /// The fields that a column has got, or will get under its own name.
    taken: HashSet<usize>,
    /// The columns' names, in lower case.
    names: HashSet<String>,
}

enum Found {
    At(usize),
    Dropped,
    Absent,
}

impl<'a> Struct<'a> {
    fn new<'c>(
        fields: &'a mut Vec<Field>,
        id: i32,
        path: &'a str,
        columns: impl Iterator<Item = &'c Column>,
    ) -> Result<Self, String> {
        let indexes = fields.iter().enumerate().map(|(index, field)| (field.name.to_lowercase(), index)).collect();
        let mut within = Self { fields, id, path, indexes, taken: HashSet::new(), names: HashSet::new() };
        for column in columns.filter(|column| column.is_written()) {
            within.reserve(&column.name)?;
        }
        Ok(within)
    }

    fn reserve(&mut self, name: &str) -> Result<(), String> {
        if !self.names.insert(name.to_lowercase()) {
            return Err(format!(
                "two columns would be named `{}{name}`, but for letter case, which SQL does not tell apart; rename one in `select`",
                self.path
            ));
        }
        self.taken.extend(self.indexes.get(&name.to_lowercase()));
        Ok(())
    }

    fn refuse_missing(&self, written: &HashSet<i32>) -> Result<(), String> {
        match self.fields.iter().find(|field| field.required && !written.contains(&field.id)) {
            Some(field) => {
                Err(format!("the table requires `{}{}` of type {}, which it lacks", self.path, field.name, field.of))
            }
            None => Ok(()),
        }
    }
}

impl Fitter<'_> {
    fn record(
        &mut self,
        columns: &mut Vec<Column>,
        fields: &mut Vec<Field>,
        id: i32,
        path: &str,
    ) -> Result<(), String> {
        let mut within = Struct::new(fields, id, path, columns.iter())?;
        for mut column in std::mem::take(columns) {
            let unfitted = matches!(column.holds, Holds::Value(_)).then(|| column.clone());
            self.member(&mut column, &mut within)?;
            let Some(mut nanos) =
                unfitted.filter(|_| matches!(column.holds, Holds::Value(Value { read: Read::Micros, .. })))
            else {
                columns.push(column);
                continue;
            };
            for name in std::iter::once(&mut nanos.name).chain(&mut nanos.aliases) {
                name.push_str(NANOS_SUFFIX);
            }
            nanos.holds = Holds::Value(Value::new(Physical::INT32, None, Read::NanosLeft));
            within.reserve(&nanos.name)?;
            self.member(&mut nanos, &mut within)?;
            columns.extend([Column { shares_bytes: true, ..column }, nanos]);
        }
        within.refuse_missing(&columns.iter().filter_map(|column| column.field_id).collect())
    }

    fn union(
        &mut self,
        branches: &mut [Option<Column>],
        fields: &mut Vec<Field>,
        id: i32,
        path: &str,
    ) -> Result<(), String> {
        let mut within = Struct::new(fields, id, path, branches.iter().flatten())?;
        for branch in branches.iter_mut().flatten() {
            self.member(branch, &mut within)?;
        }
        within.refuse_missing(&branches.iter().flatten().filter_map(|column| column.field_id).collect())
    }

    /// Finds or adds the field for one column of a struct.
    fn member(&mut self, column: &mut Column, within: &mut Struct) -> Result<(), String> {
        if !column.is_written() {
            return Ok(());
        }
        self.make_room_for_nanos(column);
        let mut found = self.find(&column.name, &column.aliases, within);
        if let Found::At(index) = found
            && !self.fits(column, &within.fields[index].of)
        {
            column.name = format!("{}__{}", column.name, self.type_name(column));
            within.reserve(&column.name)?;
            found = self.find(&column.name, &[], within);
            self.siblings.push(format!("{}{}", within.path, column.name));
        }
        let index = match found {
            Found::At(index) => index,
            Found::Absent => {
                let (id, of) = (self.next_id(), self.new_type(column));
                within.fields.push(Field { id, name: column.name.clone(), required: false, of, rest: Map::new() });
                within.fields.len() - 1
            }
            Found::Dropped => {
                self.dropped.push(format!("{}{}", within.path, column.name));
                column.holds = Holds::Nothing;
                return Ok(());
            }
        };
        within.taken.insert(index);
        let field = &mut within.fields[index];
        let path = format!("{}{}", within.path, field.name);
        if !self.fits(column, &field.of) {
            return Err(format!(
                "`{path}` has the type {} in the table, and {} here",
                field.of,
                self.type_name(column)
            ));
        }
        column.name.clone_from(&field.name);
        self.bind(column, field.id, field.required, &mut field.of, &path)
    }

    fn find(&self, name: &str, aliases: &[String], within: &Struct) -> Found {
        if let Some(&index) = within.indexes.get(&name.to_lowercase()) {
            return Found::At(index);
        }
        let is_free = |index: &usize| !within.taken.contains(index);
        if let Some(index) =
            aliases.iter().filter_map(|alias| within.indexes.get(&alias.to_lowercase()).copied()).find(is_free)
        {
            return Found::At(index);
        }
        for name in std::iter::once(name).chain(aliases.iter().map(String::as_str)) {
            let Some(id) = self.former_ids.get(&(within.id, name.to_lowercase())) else { continue };
            match within.fields.iter().position(|field| field.id == *id) {
                Some(index) if is_free(&index) => return Found::At(index),
                Some(_) => {}
                None => return Found::Dropped,
            }
        }
        Found::Absent
    }

    /// An element, a map's value or a branch has nothing beside it, so nanoseconds make it a struct.
    fn make_room_for_nanos(&self, column: &mut Column) {
        let inner: Vec<&mut Column> = match &mut column.holds {
            Holds::List(inner) | Holds::Map { value: inner, .. } => vec![inner],
            Holds::Union(branches) => branches.iter_mut().flatten().collect(),
            _ => Vec::new(),
        };
        for inner in inner {
            if forms(self.avro, inner).first().is_some_and(|form| form.leaves_nanos()) {
                let extent = inner.extent.without_null(self.avro);
                inner.holds = Holds::Record(vec![Column::new("time", extent, inner.holds.clone())]);
            } else {
                self.make_room_for_nanos(inner);
            }
        }
    }

    /// A struct always fits a struct, whose fields are fitted one by one.
    fn fits(&self, column: &Column, of: &Type) -> bool {
        match (&column.holds, of) {
            (Holds::Value(_), Type::Primitive(of)) => form_for(self.avro, column, of).is_some(),
            (Holds::Record(_) | Holds::Union(_), Type::Struct { .. }) => true,
            (Holds::List(inner), Type::List { element, .. }) => self.fits(inner, element),
            (Holds::Map { value: inner, .. }, Type::Map { key, value, .. }) => {
                **key == Type::Primitive(Primitive::String) && self.fits(inner, value)
            }
            _ => false,
        }
    }

    /// A decimal's has no precision, since that can be widened.
    fn type_name(&self, column: &Column) -> String {
        match (&column.holds, forms(self.avro, column).first().map(|form| &form.of)) {
            (_, Some(Primitive::Decimal { scale, .. })) => format!("decimal_{scale}"),
            (_, Some(of)) => of.to_string(),
            (Holds::List(inner), _) => format!("list_{}", self.type_name(inner)),
            (Holds::Map { value, .. }, _) => format!("map_{}", self.type_name(value)),
            _ => "struct".into(),
        }
    }

    fn next_id(&mut self) -> i32 {
        self.last_id += 1;
        self.last_id
    }

    /// Its structs get their fields when it is bound.
    fn new_type(&mut self, column: &Column) -> Type {
        match &column.holds {
            Holds::List(inner) => {
                Type::List { element_id: self.next_id(), element: self.new_type(inner).into(), element_required: false }
            }
            Holds::Map { value, .. } => Type::Map {
                key_id: self.next_id(),
                key: Type::Primitive(Primitive::String).into(),
                value_id: self.next_id(),
                value: self.new_type(value).into(),
                value_required: false,
            },
            _ => match forms(self.avro, column).into_iter().next() {
                Some(form) => Type::Primitive(form.of),
                None => Type::Struct { fields: Vec::new() },
            },
        }
    }

    /// The column must fit the type.
    fn bind(
        &mut self,
        column: &mut Column,
        id: i32,
        is_required: bool,
        of: &mut Type,
        path: &str,
    ) -> Result<(), String> {
        if let Type::Primitive(of) = of {
            let form = form_for(self.avro, column, of).expect("it has been seen to fit");
            if of.widens_to(&form.of) {
                of.clone_from(&form.of);
            }
            column.holds = Holds::Value(form.into_value());
        }
        let is_written = match (&mut column.holds, of) {
            (Holds::Record(columns), Type::Struct { fields }) => {
                self.record(columns, fields, id, &format!("{path}."))?;
                columns.iter().any(Column::is_written)
            }
            (Holds::Union(branches), Type::Struct { fields }) => {
                self.union(branches, fields, id, &format!("{path}."))?;
                branches.iter().flatten().any(Column::is_written)
            }
            (Holds::List(inner), Type::List { element_id, element, element_required }) => {
                self.bind(inner, *element_id, *element_required, element, path)?;
                inner.is_written()
            }
            (
                Holds::Map { key_id: own_id, value: inner },
                Type::Map { key_id, value_id, value, value_required, .. },
            ) => {
                *own_id = Some(*key_id);
                self.bind(inner, *value_id, *value_required, value, path)?;
                inner.is_written()
            }
            _ => true,
        };
        if is_written {
            (column.field_id, column.is_required) = (Some(id), is_required);
        } else {
            column.holds = Holds::Nothing;
        }
        Ok(())
    }
}
