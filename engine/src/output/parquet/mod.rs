//! Parquet files, written from Avro datums with no pass through Arrow.
//!
//! An open file keeps its newest rows as the datums that they came as. When they are enough for a page, they are split
//! into columns and each column is encoded and compressed in one tight loop. So a quiet file holds little, however
//! wide its schema. The `parquet` crate writes the page headers and the footer.

mod chunk;
pub(crate) mod columns;
mod dictionary;
mod file;
pub(crate) mod mapping;
pub(crate) mod merge;
mod rle;
pub(crate) mod shred;
pub(crate) mod statistics;
#[cfg(test)]
mod tests;

use std::mem::take;
use std::sync::Arc;

use hogshead_topology::plan::Compression;
use hogshead_topology::schema::Schema;
use parquet::file::metadata::KeyValue;
use parquet::schema::types::{SchemaDescPtr, SchemaDescriptor};

use self::chunk::Pager;
use self::columns::Column;
use self::file::FileWriter;
use self::shred::{Shredder, Shreds, Step};
use super::admit::{Admission, Form};
use super::{Encoder, FileFormat, Footer, Sink, unscanned};
use crate::avro::json::{JsonWriter, Unions};
use crate::error::{BadMessage, Error, Result};

/// Raised if the mapping of a type ever changes.
const MAPPING_VERSION: &str = "1";

/// The datums that wait for one page of each column.
const WAITING_BYTES: usize = 512 << 10;
/// Bounds a page's levels, since a null takes one in each of its columns.
const PAGE_CELLS: usize = 4 << 20;
const PAGE_ROWS: usize = 20_000;

pub fn format(schema: Arc<Schema>, compression: Compression) -> Result<Arc<dyn FileFormat>> {
    let schema = Arc::new(Arc::unwrap_or_clone(schema).into_record());
    let (columns, form) = columns::of_schema(&schema);
    let notes = vec![
        KeyValue::new("hogshead.mapping.version".into(), MAPPING_VERSION.to_owned()),
        // Not parquet-avro's key: its reader would expect its own layout of unions and lists.
        KeyValue::new("hogshead.avro.schema".into(), schema.to_json().to_string()),
    ];
    Ok(Arc::new(Parquet::new(schema, &columns, &form, compression, notes)?))
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::Stop(format!("cannot write Parquet ({cause}); this is a bug in Hogshead, and `avro` output avoids it"))
}

struct Compiled {
    columns: SchemaDescPtr,
    step: Step,
    json: JsonWriter,
    compression: Compression,
    notes: Vec<KeyValue>,
}

pub struct Parquet {
    compiled: Arc<Compiled>,
    admission: Admission,
}

impl Parquet {
    /// `columns` and `form` were made from `schema`. `notes` go into each file's footer.
    pub(crate) fn new(
        schema: Arc<Schema>,
        columns: &[Column],
        form: &Form,
        compression: Compression,
        notes: Vec<KeyValue>,
    ) -> Result<Self> {
        let (root, step) = mapping::map(columns).map_err(failed)?;
        let json = JsonWriter::new(schema.clone(), Unions::Named);
        let compiled = Compiled { columns: Arc::new(SchemaDescriptor::new(root)), step, json, compression, notes };
        Ok(Self { compiled: Arc::new(compiled), admission: Admission::new(schema, form) })
    }

    pub(crate) fn columns(&self) -> &SchemaDescPtr {
        &self.compiled.columns
    }

    pub(crate) fn json(&self) -> &JsonWriter {
        &self.compiled.json
    }
}

impl FileFormat for Parquet {
    fn extension(&self) -> &'static str {
        "parquet"
    }

    fn open(&self) -> Box<dyn Encoder> {
        Box::new(ParquetEncoder {
            compiled: self.compiled.clone(),
            waiting: Vec::new(),
            waiting_rows: 0,
            file: FileWriter::new(self.compiled.columns.clone(), self.compiled.compression),
        })
    }

    fn safe_bytes(&self) -> usize {
        self.admission.safe_bytes()
    }

    fn limits_times(&self) -> bool {
        self.admission.limits_times()
    }

    fn admit(&self, datum: &[u8], room_bytes: &mut usize) -> Result<(), BadMessage> {
        self.admission.admit(datum, room_bytes)
    }
}

struct ParquetEncoder {
    compiled: Arc<Compiled>,
    waiting: Vec<u8>,
    waiting_rows: usize,
    file: FileWriter,
}

impl ParquetEncoder {
    /// Turns the waiting datums, and then these, into pages.
    fn make_pages(&mut self, datums: &[u8], count: usize, is_last: bool, out: &mut dyn Sink) -> Result<()> {
        let compiled = self.compiled.clone();
        let columns = compiled.columns.columns();
        let page_rows = (PAGE_CELLS / columns.len()).clamp(1, PAGE_ROWS);
        let mut waiting = take(&mut self.waiting);
        let mut rows_left = self.waiting_rows + count;
        let (mut shreds, mut pager) = (self.file.new_shreds(), self.file.pager());
        let (mut rows, mut bytes) = (0, 0);
        for (mut input, count) in [(&waiting[..], take(&mut self.waiting_rows)), (datums, count)] {
            for _ in 0..count {
                let before = input.len();
                let mut shredder = Shredder { columns: &mut shreds, json: &compiled.json };
                input = shredder.shred(&compiled.step, input, 0).ok_or_else(unscanned)?;
                (rows, bytes, rows_left) = (rows + 1, bytes + before - input.len(), rows_left - 1);
                if rows_left == 0 || rows == page_rows || bytes >= 2 * WAITING_BYTES {
                    self.add_pages(&mut shreds, rows, is_last && rows_left == 0, &mut pager)?;
                    (rows, bytes) = (0, 0);
                    if self.file.is_group_full() {
                        self.file.end_row_group(out)?;
                    }
                }
            }
        }
        waiting.clear();
        self.waiting = waiting;
        Ok(())
    }

    fn add_pages(&mut self, shreds: &mut [Shreds], rows: usize, is_last: bool, pager: &mut Pager) -> Result<()> {
        for (index, (shreds, column)) in shreds.iter_mut().zip(self.compiled.columns.columns()).enumerate() {
            if shreds.definitions.is_empty() {
                shreds.definitions.resize(rows, column.max_def_level() as u8);
            }
            self.file.add_page(index, shreds, is_last, pager)?;
        }
        self.file.count_rows(rows);
        Ok(())
    }
}

impl Encoder for ParquetEncoder {
    fn write(&mut self, datums: &[u8], count: usize, out: &mut dyn Sink) -> Result<()> {
        if self.waiting.len() + datums.len() > WAITING_BYTES || self.waiting_rows + count >= PAGE_ROWS {
            return self.make_pages(datums, count, false, out);
        }
        // Powers of two never overshoot the limit, as doubling any other size would.
        self.waiting.reserve_exact((self.waiting.len() + datums.len()).next_power_of_two() - self.waiting.len());
        self.waiting.extend_from_slice(datums);
        self.waiting_rows += count;
        Ok(())
    }

    fn memory_bytes(&self) -> usize {
        size_of::<Self>() + self.waiting.capacity() + self.file.memory_bytes()
    }

    fn unflushed_bytes(&self) -> usize {
        self.file.group_bytes() + self.waiting.len() / 2
    }

    fn flush(&mut self, out: &mut dyn Sink) -> Result<()> {
        self.make_pages(&[], 0, true, out)?;
        self.waiting = Vec::new();
        self.file.end_row_group(out)
    }

    fn finish(mut self: Box<Self>, out: &mut dyn Sink) -> Result<Footer> {
        self.flush(out)?;
        self.file.finish(self.compiled.notes.clone(), out).map(Some)
    }
}
