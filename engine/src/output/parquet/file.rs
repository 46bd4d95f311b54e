//! One Parquet file as it is written: pages gather in a row group, and the row groups end in a footer.

use std::io::Write;
use std::mem::take;

use hogshead_topology::plan::Compression;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::file::writer::TrackedWrite;
use parquet::schema::types::SchemaDescPtr;

use super::chunk::{Chunk, Pager};
use super::failed;
use super::shred::Shreds;
use crate::error::Result;
use crate::output::{SPARK_CALENDAR_NOTE, Sink};

const MAGIC: &[u8] = b"PAR1";
const CREATED_BY: &str = concat!("hogshead version ", env!("CARGO_PKG_VERSION"));

/// Whether Hogshead wrote it.
pub fn is_ours(footer: &ParquetMetaData) -> bool {
    footer.file_metadata().created_by().is_some_and(|writer| writer.starts_with("hogshead version "))
}

pub const ROW_GROUP_BYTES: usize = 32 << 20;
const ROW_GROUP_ROWS: usize = 1 << 20;

/// What the footer holds in memory for one column chunk, with its bounds and page counts.
const CHUNK_METADATA_BYTES: usize = size_of::<ColumnChunkMetaData>() + 256;

pub struct FileWriter {
    pub columns: SchemaDescPtr,
    compression: Compression,
    group: RowGroup,
    finished: Vec<RowGroupMetaData>,
    /// All that has been given out.
    file_bytes: usize,
}

/// The open row group, as far as it is in pages.
#[derive(Default)]
struct RowGroup {
    chunks: Vec<Chunk>,
    /// The columns that have been given out.
    written: Vec<ColumnChunkMetaData>,
    rows: usize,
    /// Sums over the chunks.
    memory_bytes: usize,
    encoded_bytes: usize,
}

impl FileWriter {
    pub fn new(columns: SchemaDescPtr, compression: Compression) -> Self {
        Self { columns, compression, group: RowGroup::default(), finished: Vec::new(), file_bytes: 0 }
    }

    pub fn pager(&self) -> Pager {
        Pager::new(self.compression)
    }

    /// One for each column, empty.
    pub fn new_shreds(&mut self) -> Vec<Shreds> {
        self.group.chunks.resize_with(self.columns.num_columns(), Chunk::default);
        self.group.chunks.iter().zip(self.columns.columns()).map(|(chunk, it)| chunk.new_shreds(it)).collect()
    }

    /// Empties `shreds` into a page of one column.
    pub fn add_page(&mut self, column: usize, shreds: &mut Shreds, is_last: bool, pager: &mut Pager) -> Result<()> {
        self.group.chunks.resize_with(self.columns.num_columns(), Chunk::default);
        self.group.chunks[column].add_page(&self.columns.columns()[column], shreds, is_last, pager)?;
        shreds.clear();
        Ok(())
    }

    /// Every column has got this many more rows, or will before the row group ends.
    pub fn count_rows(&mut self, rows: usize) {
        let group = &mut self.group;
        group.rows += rows;
        group.memory_bytes = group.chunks.iter().map(Chunk::memory_bytes).sum();
        group.encoded_bytes = group.chunks.iter().map(Chunk::encoded_bytes).sum();
    }

    pub fn is_group_full(&self) -> bool {
        self.group.encoded_bytes >= ROW_GROUP_BYTES || self.group.rows >= ROW_GROUP_ROWS
    }

    pub fn group_bytes(&self) -> usize {
        self.group.encoded_bytes
    }

    pub fn memory_bytes(&self) -> usize {
        self.group.memory_bytes + self.finished.len() * self.columns.num_columns() * CHUNK_METADATA_BYTES
    }

    pub fn end_row_group(&mut self, out: &mut dyn Sink) -> Result<()> {
        if self.file_bytes == 0 {
            self.put(MAGIC, out);
        }
        if self.group.rows > 0 {
            let mut pager = self.pager();
            while self.group.written.len() < self.columns.num_columns() {
                self.write_next_chunk(&mut pager, out)?;
            }
        }
        let RowGroup { written, rows, .. } = take(&mut self.group);
        let Some(first) = written.first() else { return Ok(()) };
        let metadata = RowGroupMetaData::builder(self.columns.clone())
            .set_num_rows(rows as i64)
            .set_file_offset(first.byte_range().0 as i64)
            .set_total_byte_size(written.iter().map(ColumnChunkMetaData::uncompressed_size).sum())
            .set_column_metadata(written);
        self.finished.push(metadata.build().map_err(failed)?);
        Ok(())
    }

    /// Gives out the pages of the row group's first column that is still held.
    pub fn write_next_chunk(&mut self, pager: &mut Pager, out: &mut dyn Sink) -> Result<()> {
        let column = self.group.written.len();
        let (chunk, mut sink) = (take(&mut self.group.chunks[column]), TrackedWrite::new(Writing(out)));
        let written = chunk.write(&self.columns.columns()[column], pager, &mut sink, self.file_bytes as i64)?;
        sink.flush().map_err(failed)?;
        self.file_bytes += sink.bytes_written();
        self.group.written.push(written);
        Ok(())
    }

    /// The row group's next column is one of another file, whose bytes must then go through [`Self::put`].
    pub fn adopt_next_chunk(&mut self, chunk: &ColumnChunkMetaData) -> Result<()> {
        let shift = self.file_bytes as i64 - chunk.byte_range().0 as i64;
        let moved = (chunk.clone().into_builder())
            .set_data_page_offset(chunk.data_page_offset() + shift)
            .set_dictionary_page_offset(chunk.dictionary_page_offset().map(|offset| offset + shift));
        self.group.written.push(moved.build().map_err(failed)?);
        Ok(())
    }

    pub fn put(&mut self, bytes: &[u8], out: &mut dyn Sink) {
        out.put(bytes);
        self.file_bytes += bytes.len();
    }

    /// The last row group must have been ended.
    pub fn finish(self, mut notes: Vec<KeyValue>, out: &mut dyn Sink) -> Result<ParquetMetaData> {
        notes.push(KeyValue::new(SPARK_CALENDAR_NOTE.0.into(), SPARK_CALENDAR_NOTE.1.to_owned()));
        let rows = self.finished.iter().map(RowGroupMetaData::num_rows).sum();
        let file = FileMetaData::new(1, rows, Some(CREATED_BY.into()), Some(notes), self.columns.clone(), None);
        let metadata = ParquetMetaData::new(file, self.finished);
        // The footer's writer ignores a failure to flush, but a vector has none.
        let mut footer = Vec::new();
        ParquetMetaDataWriter::new(&mut footer, &metadata).finish().map_err(failed)?;
        declare_type_order(&mut footer, self.columns.num_columns())?;
        out.put(&footer);
        Ok(metadata)
    }
}

/// A sink as the `parquet` crate wants it.
struct Writing<'a>(&'a mut dyn Sink);

impl Write for Writing<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.put(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// The crate declares a new sort order for floats, and today's readers then ignore their statistics. It has no option
/// for the old one, so this edits the footer's last field, which has three bytes for each column. The crate's
/// version is pinned for that reason.
fn declare_type_order(file: &mut [u8], columns: usize) -> Result<()> {
    const TYPE_DEFINED_ORDER: [u8; 3] = [0x1c, 0, 0];
    // The footer's end mark, its length and the magic follow.
    let end = file.len() - 1 - 4 - MAGIC.len();
    for order in file[end - 3 * columns..end].as_chunks_mut().0 {
        if !matches!(order, [0x1c | 0x2c | 0x3c, 0, 0]) {
            return Err(failed("the footer does not end with the columns' orders"));
        }
        *order = TYPE_DEFINED_ORDER;
    }
    Ok(())
}
