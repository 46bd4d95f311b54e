//! Writes the rows of several Parquet files as one, column by column. Values and levels are decoded and encoded again,
//! but no row is put together. A large row group can also be taken over as it is.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use hogshead_topology::plan::Compression;
use parquet::basic::Type as Physical;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::{AsBytes, DataType};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::SchemaDescPtr;

use super::chunk::Pager;
use super::file::FileWriter;
pub use super::file::is_ours;
use super::shred::Shreds;
use super::{PAGE_ROWS, WAITING_BYTES};
use crate::error::{Error, Result};
use crate::output::Sink;

/// For the values of all columns that wait to become pages.
const ALL_WAITING_BYTES: usize = 2 << 20;

/// The pages that one read decodes stay in memory together.
const READ_BYTES: usize = 256 << 10;
const READ_ROWS: usize = 1_024;

/// One column of one row group of a file.
pub struct Source<'a> {
    pub metadata: &'a ColumnChunkMetaData,
    /// Those of its `byte_range`.
    pub bytes: Bytes,
    pub rows: usize,
}

impl Source<'_> {
    fn reader(&self) -> Result<ColumnReader> {
        let window = Arc::new(Window { start: self.metadata.byte_range().0, bytes: self.bytes.clone() });
        let pages = SerializedPageReader::new(window, self.metadata, self.rows, None).map_err(unreadable)?;
        Ok(get_column_reader(self.metadata.column_descr_ptr(), Box::new(pages)))
    }

    /// Of a column of INT64 that lies in no group.
    pub fn longs(&self) -> Result<Vec<Option<i64>>> {
        let ColumnReader::Int64ColumnReader(mut reader) = self.reader()? else { return Err(unreadable("no INT64")) };
        let (mut definitions, mut values) = (Vec::new(), Vec::new());
        let (rows, ..) =
            reader.read_records(self.rows, Some(&mut definitions), None, &mut values).map_err(unreadable)?;
        definitions.resize(rows, 1);
        let mut values = values.into_iter();
        Ok(definitions.into_iter().map(|level| if level == 1 { values.next() } else { None }).collect())
    }
}

pub fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::Stop(format!("it cannot be read as Parquet: {cause}"))
}

/// For each run of rows, give every column its values, and then call [`Self::end_rows`].
pub struct Merger {
    file: FileWriter,
    waiting: Vec<Shreds>,
    pager: Pager,
    page_bytes: usize,
}

impl Merger {
    pub fn new(columns: SchemaDescPtr, compression: Compression) -> Self {
        let page_bytes = (ALL_WAITING_BYTES / columns.num_columns().max(1)).min(WAITING_BYTES);
        let mut file = FileWriter::new(columns, compression);
        Self { waiting: file.new_shreds(), pager: file.pager(), file, page_bytes }
    }

    pub fn columns(&self) -> &SchemaDescPtr {
        &self.file.columns
    }

    pub fn memory_bytes(&self) -> usize {
        self.file.memory_bytes()
            + self.waiting.iter().map(|it| it.values.capacity() + it.definitions.capacity()).sum::<usize>()
    }

    /// The source's column must have the same type and levels.
    pub fn copy(&mut self, column: usize, source: &Source) -> Result<()> {
        match source.reader()? {
            ColumnReader::BoolColumnReader(reader) => self.copy_values(column, reader, source),
            ColumnReader::Int32ColumnReader(reader) => self.copy_values(column, reader, source),
            ColumnReader::Int64ColumnReader(reader) => self.copy_values(column, reader, source),
            ColumnReader::FloatColumnReader(reader) => self.copy_values(column, reader, source),
            ColumnReader::DoubleColumnReader(reader) => self.copy_values(column, reader, source),
            ColumnReader::ByteArrayColumnReader(reader) => self.copy_values(column, reader, source),
            ColumnReader::FixedLenByteArrayColumnReader(reader) => self.copy_values(column, reader, source),
            ColumnReader::Int96ColumnReader(_) => Err(unreadable("it has INT96")),
        }
    }

    fn copy_values<T: DataType>(
        &mut self,
        column: usize,
        mut reader: ColumnReaderImpl<T>,
        source: &Source,
    ) -> Result<()> {
        let descriptor = source.metadata.column_descr();
        let (present, has_length) = (descriptor.max_def_level(), descriptor.physical_type() == Physical::BYTE_ARRAY);
        let row_bytes = source.metadata.uncompressed_size() as usize / source.rows.max(1);
        let step = (READ_BYTES / row_bytes.max(1)).clamp(1, READ_ROWS);
        let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
        let mut rows_left = source.rows;
        while rows_left > 0 {
            let read =
                reader.read_records(step.min(rows_left), Some(&mut definitions), Some(&mut repetitions), &mut values);
            let (rows, _, levels) = read.map_err(unreadable)?;
            if rows == 0 {
                return Err(unreadable(format!("{} lacks {rows_left} rows", descriptor.path())));
            }
            rows_left -= rows;
            // Levels that can only be zero are not stored.
            definitions.resize(levels, 0);
            repetitions.resize(levels, 0);
            let mut values = values.drain(..);
            for (definition, repetition) in definitions.drain(..).zip(repetitions.drain(..)) {
                let shreds = self.next_entry(column, definition as u8, repetition as u8)?;
                if definition == present {
                    let value = values.next().ok_or_else(|| unreadable("a value is missing"))?;
                    if has_length {
                        shreds.values.extend_from_slice(&(value.as_bytes().len() as u32).to_le_bytes());
                    }
                    shreds.values.extend_from_slice(value.as_bytes());
                }
            }
        }
        Ok(())
    }

    /// For a column under an optional field of the top level, which the rows lack.
    pub fn put_nulls(&mut self, column: usize, rows: usize) -> Result<()> {
        (0..rows).try_for_each(|_| self.next_entry(column, 0, 0).map(drop))
    }

    /// For an optional column of INT64 that lies in no group.
    pub fn put_longs(&mut self, column: usize, values: impl Iterator<Item = Option<i64>>) -> Result<()> {
        for value in values {
            self.next_entry(column, value.is_some().into(), 0)?
                .values
                .extend(value.into_iter().flat_map(i64::to_le_bytes));
        }
        Ok(())
    }

    /// A page ends only between rows.
    #[inline]
    fn next_entry(&mut self, column: usize, definition: u8, repetition: u8) -> Result<&mut Shreds> {
        let shreds = &mut self.waiting[column];
        let is_full =
            shreds.values.len() + shreds.definitions.len() >= self.page_bytes || shreds.definitions.len() >= PAGE_ROWS;
        if repetition == 0 && is_full {
            self.file.add_page(column, shreds, false, &mut self.pager)?;
        }
        shreds.push_levels(definition, repetition);
        Ok(shreds)
    }

    /// In a row group that is taken over, each column in turn either comes through this and then [`Self::put`]…
    pub fn adopt(&mut self, chunk: &ColumnChunkMetaData) -> Result<()> {
        self.file.adopt_next_chunk(chunk)
    }

    pub fn put(&mut self, bytes: &[u8], out: &mut dyn Sink) {
        self.file.put(bytes, out);
    }

    /// …or gets its values, and then ends with this.
    pub fn end_column(&mut self, column: usize, out: &mut dyn Sink) -> Result<()> {
        self.file.add_page(column, &mut self.waiting[column], true, &mut self.pager)?;
        self.file.write_next_chunk(&mut self.pager, out)
    }

    pub fn end_rows(&mut self, rows: usize, out: &mut dyn Sink) -> Result<()> {
        self.file.count_rows(rows);
        if self.file.is_group_full() { self.end_row_group(out) } else { Ok(()) }
    }

    pub fn end_row_group(&mut self, out: &mut dyn Sink) -> Result<()> {
        for (column, shreds) in self.waiting.iter_mut().enumerate().filter(|(_, it)| !it.definitions.is_empty()) {
            self.file.add_page(column, shreds, true, &mut self.pager)?;
        }
        self.file.end_row_group(out)
    }

    pub fn finish(mut self, out: &mut dyn Sink) -> Result<ParquetMetaData> {
        self.end_row_group(out)?;
        self.file.finish(Vec::new(), out)
    }
}

/// Some bytes of a file, as the `parquet` crate wants them.
struct Window {
    start: u64,
    bytes: Bytes,
}

impl Window {
    fn from(&self, start: u64) -> parquet::errors::Result<Bytes> {
        let skipped = start.checked_sub(self.start).filter(|&skipped| skipped <= self.bytes.len() as u64);
        skipped.map(|it| self.bytes.slice(it as usize..)).ok_or_else(|| ParquetError::EOF("outside its column".into()))
    }
}

impl Length for Window {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for Window {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(self.from(start)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        self.from(start)?.get_bytes(0, length)
    }
}
