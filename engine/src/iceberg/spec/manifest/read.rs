//! Reads any engine's manifests.

use hogshead_topology::schema::Kind;

use super::{ColumnMetrics, Content, Entry, Status};
use crate::iceberg::spec::avro::{self, Item};
use crate::iceberg::spec::manifest_list::Listed;
use crate::iceberg::spec::partition::TypedField;
use crate::iceberg::spec::value::{Single, push_widened};

/// Shows each entry. Their partitions have a value for each of `spec`. The error says what is wrong with the file.
pub fn read(file: &[u8], listed: &Listed, spec: &[TypedField], mut visit: impl FnMut(Entry)) -> Result<(), String> {
    let mut next_row_id = listed.first_row_id;
    avro::read(file, |item| {
        let mut entry = read_entry(item, listed, spec)?;
        match &mut next_row_id {
            None => entry.first_row_id = None,
            Some(next) if entry.is_live() && entry.first_row_id.is_none() => {
                entry.first_row_id = Some(*next);
                *next += entry.file.records;
            }
            Some(_) => {}
        }
        visit(entry);
        Some(())
    })
}

fn read_entry(item: Item, listed: &Listed, spec: &[TypedField]) -> Option<Entry> {
    let mut entry =
        Entry { snapshot_id: listed.snapshot_id, sequence_number: listed.sequence_number, ..Entry::default() };
    entry.file.partition = vec![None; spec.len()];
    item.fields(|id, item| {
        match id {
            0 => entry.status = *[Status::Existing, Status::Added, Status::Deleted].get(item.long()? as usize)?,
            1 => entry.snapshot_id = item.long()?,
            2 => item.fields(|id, item| read_file_field(&mut entry, spec, id, item))?,
            3 => entry.sequence_number = item.long()?,
            4 => entry.file_sequence_number = Some(item.long()?),
            _ => {}
        }
        Some(())
    })?;
    if entry.status == Status::Added || listed.sequence_number == 0 {
        entry.file_sequence_number.get_or_insert(listed.sequence_number);
    }
    Some(entry)
}

fn read_file_field(entry: &mut Entry, spec: &[TypedField], id: i64, item: Item) -> Option<()> {
    let file = &mut entry.file;
    match id {
        100 => file.path = item.text()?,
        101 => entry.format = item.text()?,
        102 => item.fields(|id, item| {
            if let Some(index) = spec.iter().position(|it| i64::from(it.field.field_id) == id) {
                let mut value = Vec::new();
                push_widened(&mut value, &spec[index].result, &single_value(item)?)?;
                file.partition[index] = Some(Single(value));
            }
            Some(())
        })?,
        103 => file.records = item.long()?,
        104 => file.bytes = item.long()?,
        108 | 109 | 110 | 125 | 128 | 137 => item.elements(|pair| {
            let mut parts = [None; 2];
            let mut free = parts.iter_mut();
            pair.fields(|_, part| free.next().map(|slot| *slot = Some(part)))?;
            read_metric(file.columns.entry(parts[0]?.int()?).or_default(), id, parts[1]?)
        })?,
        131 => entry.key_metadata = Some(item.binary()?),
        132 => item.elements(|offset| offset.long().map(|offset| file.split_offsets.push(offset)))?,
        134 => {
            entry.content =
                *[Content::Data, Content::PositionDeletes, Content::EqualityDeletes].get(item.long()? as usize)?
        }
        140 => entry.sort_order_id = Some(item.int()?),
        142 => entry.first_row_id = Some(item.long()?),
        143 => entry.referenced_file = Some(item.text()?),
        _ => {}
    }
    Some(())
}

fn read_metric(column: &mut ColumnMetrics, id: i64, value: Item) -> Option<()> {
    match id {
        108 => column.bytes = Some(value.long()?),
        109 => column.values = Some(value.long()?),
        110 => column.nulls = Some(value.long()?),
        137 => column.nans = Some(value.long()?),
        125 => column.lower = Some(Single(value.binary()?)),
        _ => column.upper = Some(Single(value.binary()?)),
    }
    Some(())
}

fn single_value(item: Item) -> Option<Vec<u8>> {
    match item.schema.kind(item.node) {
        Kind::Int => Some(item.int()?.to_le_bytes().into()),
        Kind::Long => Some(item.long()?.to_le_bytes().into()),
        Kind::Bytes | Kind::String => item.binary(),
        Kind::Boolean | Kind::Float | Kind::Double | Kind::Fixed { .. } => Some(item.bytes.into()),
        _ => None,
    }
}
