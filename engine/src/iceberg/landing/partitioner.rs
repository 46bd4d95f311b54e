//! Finds a record's partition in its datum. Values are converted by the code that writes them to the file, so the
//! two cannot disagree.

use hogshead_topology::plan::Transform;
use hogshead_topology::schema::Schema;
use parquet::basic::Type as Physical;

use crate::avro::binary::read_long;
use crate::avro::json::JsonWriter;
use crate::error::{BadMessage, Reason};
use crate::iceberg::spec::partition::{self, Partition, TypedField};
use crate::iceberg::spec::value::{Single, push_parquet};
use crate::output::parquet::columns::{Column, Holds, Value};
use crate::output::parquet::shred::{Extent, Read, read_plain};

/// Each value is in every entry of a manifest, and in its list.
const MAX_VALUE_BYTES: usize = 1 << 10;

/// Stands for null, in place of a length.
const NULL: u32 = u32::MAX;

pub struct Partitioner {
    pub spec: Vec<TypedField>,
    /// By field of the spec. `None` where the value is always null.
    routes: Vec<Option<Route>>,
}

/// The way from a datum's start to one value.
struct Route {
    hops: Vec<Hop>,
    value: Value,
}

enum Hop {
    Over(Extent),
    /// Into a union, unless it has another branch than this.
    Into(usize),
}

/// Buffers that outlive a record.
#[derive(Default)]
pub struct Scratch {
    plain: Vec<u8>,
    value: Vec<u8>,
}

impl Partitioner {
    pub fn new(spec: Vec<TypedField>, columns: &[Column]) -> Self {
        let route =
            |it: &TypedField| route_in_record(columns, it.field.source_id).filter(|_| it.transform != Transform::Void);
        Self { routes: spec.iter().map(route).collect(), spec }
    }

    /// Appends each value behind its length, so that two datums give the same bytes only for the same partition.
    #[inline]
    pub fn push_key(
        &self,
        json: &JsonWriter,
        datum: &[u8],
        scratch: &mut Scratch,
        key: &mut Vec<u8>,
    ) -> Result<(), BadMessage> {
        for (field, route) in self.spec.iter().zip(&self.routes) {
            let start = key.len() + size_of_val(&NULL);
            key.extend_from_slice(&NULL.to_le_bytes());
            let Some((route, bytes)) = route.as_ref().and_then(|it| Some((it, it.follow(json.schema(), datum)?)))
            else {
                continue;
            };
            let applied = route
                .read(json, field, bytes, scratch)
                .and_then(|value| partition::apply(field.transform, &field.source, value, key));
            let length = key.len() - start;
            if applied.is_none() || length > MAX_VALUE_BYTES {
                return Err(out_of_range(field));
            }
            key[start - size_of_val(&NULL)..start].copy_from_slice(&(length as u32).to_le_bytes());
        }
        Ok(())
    }
}

pub fn partition_of(mut key: &[u8]) -> Partition {
    let mut partition = Partition::new();
    while let Some((length, rest)) = key.split_first_chunk() {
        key = rest;
        let length = Some(u32::from_le_bytes(*length)).filter(|&length| length != NULL);
        partition.push(length.and_then(|length| key.split_off(..length as usize)).map(|value| Single(value.to_vec())));
    }
    partition
}

#[cold]
fn out_of_range(TypedField { field, .. }: &TypedField) -> BadMessage {
    let detail = format!(
        "its partition `{}` would be out of the range of `{}`, or longer than {MAX_VALUE_BYTES} bytes",
        field.name, field.transform
    );
    BadMessage::new(Reason::Unrepresentable, detail).at(&field.name)
}

impl Route {
    /// `None` if the value is null.
    #[inline]
    fn follow<'d>(&self, schema: &Schema, mut input: &'d [u8]) -> Option<&'d [u8]> {
        for hop in &self.hops {
            match *hop {
                Hop::Over(extent) => extent.skip(schema, &mut input)?,
                Hop::Into(branch) if read_long(&mut input)? == branch as i64 => {}
                Hop::Into(_) => return None,
            }
        }
        Some(input)
    }

    #[inline]
    fn read<'s>(
        &self,
        json: &JsonWriter,
        field: &TypedField,
        bytes: &[u8],
        scratch: &'s mut Scratch,
    ) -> Option<&'s [u8]> {
        let Scratch { plain, value } = scratch;
        plain.clear();
        value.clear();
        read_plain(&self.value.read, json, bytes, plain)?;
        let length_bytes = if self.value.physical == Physical::BYTE_ARRAY { 4 } else { 0 };
        push_parquet(value, &field.source, self.value.physical, &plain[length_bytes..])?;
        Some(value)
    }
}

fn route_in_record(columns: &[Column], id: i32) -> Option<Route> {
    let (index, mut route) = columns.iter().enumerate().find_map(|(index, it)| Some((index, route_in(it, id)?)))?;
    let before = columns[..index].iter().filter(|column| !column.shares_bytes);
    route.hops.splice(..0, before.map(|column| Hop::Over(column.extent)));
    Some(route)
}

fn route_in(column: &Column, id: i32) -> Option<Route> {
    let mut route = match &column.holds {
        Holds::Value(value) if column.field_id == Some(id) && !matches!(value.read, Read::Null) => {
            Route { hops: Vec::new(), value: value.clone() }
        }
        Holds::Record(columns) => route_in_record(columns, id)?,
        Holds::Union(branches) => {
            let (index, mut route) =
                branches.iter().enumerate().find_map(|(index, it)| Some((index, route_in(it.as_ref()?, id)?)))?;
            route.hops.insert(0, Hop::Into(index));
            route
        }
        _ => return None,
    };
    if let Some(branches) = &column.branches {
        route.hops.insert(0, Hop::Into(branches.iter().position(|&is_value| is_value)?));
    }
    Some(route)
}
