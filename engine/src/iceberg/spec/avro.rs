//! What manifests and their lists share as Avro files: fields that are known by their ids, whoever wrote them.

use bytes::Bytes;
use hogshead_topology::plan::Compression;
use hogshead_topology::schema::{Kind, NodeId, Schema};
use serde_json::{Value, json};

use crate::avro::binary::{read_block_count, read_bytes, read_long, write_long};
use crate::avro::container::{Container, parse_schema};
use crate::avro::skip::take_value;
use crate::error::Result;
use crate::output::{Encoder, avro};

/// Real blocks are of 64 kB.
const MAX_BLOCK_BYTES: usize = 64 << 20;

/// One value that is not null.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub schema: &'a Schema,
    pub node: NodeId,
    pub bytes: &'a [u8],
}

impl<'a> Item<'a> {
    /// Takes a value off `input`, and shows it to `visit` unless it is null.
    fn take(
        schema: &'a Schema,
        mut node: NodeId,
        input: &mut &'a [u8],
        visit: impl FnOnce(Self) -> Option<()>,
    ) -> Option<()> {
        if let Kind::Union(branches) = schema.kind(node) {
            node = *branches.get(read_long(input)? as usize)?;
        }
        let bytes = take_value(schema, node, input)?;
        if matches!(schema.kind(node), Kind::Null) { Some(()) } else { visit(Self { schema, node, bytes }) }
    }

    pub fn long(mut self) -> Option<i64> {
        read_long(&mut self.bytes)
    }

    pub fn int(self) -> Option<i32> {
        self.long()?.try_into().ok()
    }

    pub fn boolean(self) -> bool {
        self.bytes == [1]
    }

    pub fn binary(mut self) -> Option<Vec<u8>> {
        read_bytes(&mut self.bytes).map(<[u8]>::to_vec)
    }

    pub fn text(self) -> Option<String> {
        String::from_utf8(self.binary()?).ok()
    }

    /// Shows each field that is not null, with its id.
    pub fn fields(mut self, mut visit: impl FnMut(i64, Self) -> Option<()>) -> Option<()> {
        let Kind::Record { fields, .. } = self.schema.kind(self.node) else { return None };
        for field in fields {
            let id = field.attributes["field-id"].as_i64()?;
            Self::take(self.schema, field.node, &mut self.bytes, |item| visit(id, item))?;
        }
        Some(())
    }

    pub fn elements(mut self, mut visit: impl FnMut(Self) -> Option<()>) -> Option<()> {
        let Kind::Array(element) = self.schema.kind(self.node) else { return None };
        while let count @ 1.. = read_block_count(&mut self.bytes)? {
            for _ in 0..count {
                Self::take(self.schema, *element, &mut self.bytes, &mut visit)?;
            }
        }
        Some(())
    }
}

/// Shows each record of a file. The error says what is wrong with the file.
pub fn read(file: &[u8], mut visit: impl FnMut(Item) -> Option<()>) -> Result<(), String> {
    let mut container = Container::open(file).map_err(|bad| bad.detail)?;
    let schema = parse_schema(container.schema).map_err(|bad| bad.detail)?;
    let mut plain = Vec::new();
    while let Some((count, mut block)) = container.next_block().map_err(|bad| bad.detail)? {
        if container.is_compressed() {
            plain.clear();
            container.decompress(block, MAX_BLOCK_BYTES, &mut plain).map_err(|bad| bad.detail)?;
            block = &plain;
        }
        for _ in 0..count {
            Item::take(&schema, schema.root(), &mut block, &mut visit)
                .ok_or("a record is not as Iceberg prescribes")?;
        }
    }
    Ok(())
}

pub fn required(id: i32, name: &str, of: impl Into<Value>) -> Value {
    json!({ "name": name, "type": of.into(), "field-id": id })
}

pub fn optional(id: i32, name: &str, of: impl Into<Value>) -> Value {
    json!({ "name": name, "type": ["null", of.into()], "default": null, "field-id": id })
}

pub fn record(name: &str, fields: Vec<Value>) -> Value {
    json!({ "type": "record", "name": name, "fields": fields })
}

pub fn array(element_id: i32, of: impl Into<Value>) -> Value {
    json!({ "type": "array", "items": of.into(), "element-id": element_id })
}

pub fn write_optional<T>(out: &mut Vec<u8>, value: Option<T>, write: impl FnOnce(&mut Vec<u8>, T)) {
    write_long(out, value.is_some().into());
    if let Some(value) = value {
        write(out, value);
    }
}

pub fn write_array<T>(
    out: &mut Vec<u8>,
    items: impl Iterator<Item = T> + Clone,
    mut write: impl FnMut(&mut Vec<u8>, T),
) {
    let count = items.clone().count();
    if count > 0 {
        write_long(out, count as i64);
        items.for_each(|item| write(out, item));
    }
    write_long(out, 0);
}

/// Builds a file in memory.
pub struct Writer {
    encoder: Box<dyn Encoder>,
    file: Vec<u8>,
}

impl Writer {
    pub fn new(schema: &Value, notes: &[(&str, &str)]) -> Self {
        Self { encoder: avro::with_notes(&schema.to_string(), Compression::Gzip, notes).open(), file: Vec::new() }
    }

    pub fn push(&mut self, datum: &[u8]) -> Result<()> {
        self.encoder.write(datum, 1, &mut self.file)
    }

    pub fn finish(mut self) -> Result<Bytes> {
        self.encoder.finish(&mut self.file)?;
        Ok(self.file.into())
    }
}
