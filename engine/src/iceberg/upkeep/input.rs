//! Reads one input of a compaction, and copies its row groups.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::schema::types::ColumnDescriptor;

use super::choose::Input;
use super::parts::Parts;
use crate::error::{Error, Result};
use crate::iceberg::Lake;
use crate::output::parquet::merge::{Merger, Source, unreadable};
use crate::store::Storage;

/// From version 3 on, a row keeps these through any rewrite. Where a file lacks them, they follow from its entry.
pub const ROW_ID: (i32, &str) = (2_147_483_540, "_row_id");
pub const LAST_UPDATED: (i32, &str) = (2_147_483_539, "_last_updated_sequence_number");

/// The end of a file that is read first. It holds most footers, and all of a tiny file.
const TAIL_BYTES: u64 = 64 << 10;

/// A row group up to this size is read with one request. One that is taken over is read in such pieces.
const READ_BYTES: u64 = 1 << 20;

/// An input with its footer read.
pub struct Opened<'a> {
    lake: &'a Lake,
    input: &'a Input,
    pub footer: ParquetMetaData,
    tail: Piece,
}

/// Some bytes of a file.
#[derive(Default)]
struct Piece {
    start: u64,
    bytes: Bytes,
}

impl Piece {
    async fn read(lake: &Lake, input: &Input, range: Range<u64>) -> Result<Self> {
        // Another engine may have compacted it and expired it.
        let gone = || Error::Retry(format!("{} is gone", input.path));
        let found = lake.warehouse.read_range(&input.path, range.clone()).await?.ok_or_else(gone)?;
        if found.bytes.len() as u64 != range.end - range.start {
            return Err(unreadable(format!("{} is cut short", input.path)));
        }
        Ok(Self { start: range.start, bytes: found.bytes })
    }

    fn get(&self, range: &Range<u64>) -> Option<Bytes> {
        let [start, end] =
            [range.start.checked_sub(self.start)?, range.end.checked_sub(self.start)?].map(|at| at as usize);
        (end <= self.bytes.len()).then(|| self.bytes.slice(start..end))
    }
}

impl<'a> Opened<'a> {
    pub async fn read(lake: &'a Lake, input: &'a Input) -> Result<Self> {
        let size = input.bytes as u64;
        let mut tail = Piece::read(lake, input, size.saturating_sub(TAIL_BYTES)..size).await?;
        let Some(&[a, b, c, d, b'P', b'A', b'R', b'1']) = tail.bytes.last_chunk() else {
            return Err(unreadable("it has no footer"));
        };
        let start = (size - 8)
            .checked_sub(u32::from_le_bytes([a, b, c, d]).into())
            .ok_or_else(|| unreadable("its footer is too long"))?;
        if start < tail.start {
            tail = Piece::read(lake, input, start..size).await?;
        }
        let footer = ParquetMetaDataReader::decode_metadata(&tail.get(&(start..size - 8)).unwrap_or_default())
            .map_err(unreadable)?;
        Ok(Self { lake, input, footer, tail })
    }

    /// Decodes a row group into the merger's open one. `first_row` is its place in its file.
    pub async fn decode(&self, group: &RowGroupMetaData, first_row: i64, merger: &mut Merger) -> Result<()> {
        let ranges = || group.columns().iter().map(range_of);
        let all = ranges().map(|it| it.start).min().unwrap_or(0)..ranges().map(|it| it.end).max().unwrap_or(0);
        let mut whole = Piece::default();
        if self.tail.get(&all).is_none() && all.end - all.start <= READ_BYTES {
            whole = Piece::read(self.lake, self.input, all).await?;
        }
        for (index, chunk) in chunks_for(group, merger).into_iter().enumerate() {
            let mut source = None;
            if let Some(metadata) = chunk {
                let range = range_of(metadata);
                let bytes = match self.tail.get(&range).or_else(|| whole.get(&range)) {
                    Some(bytes) => bytes,
                    None => Piece::read(self.lake, self.input, range).await?.bytes,
                };
                source = Some(Source { metadata, bytes, rows: group.num_rows() as usize });
            }
            self.fill(index, source, first_row..first_row + group.num_rows(), merger)?;
        }
        Ok(())
    }

    /// Copies a row group's bytes, with little memory or CPU. The merger must have no open row group, and the file must be
    /// one of ours, whose statistics are known to be right.
    pub async fn take_over(
        &self,
        group: &RowGroupMetaData,
        first_row: i64,
        merger: &mut Merger,
        out: &mut Parts,
    ) -> Result<()> {
        let rows = group.num_rows();
        for (index, chunk) in chunks_for(group, merger).into_iter().enumerate() {
            let Some(chunk) = chunk else {
                self.fill(index, None, first_row..first_row + rows, merger)?;
                merger.end_column(index, out)?;
                continue;
            };
            let range = range_of(chunk);
            if has_rows_to_inherit(chunk) {
                let bytes = Piece::read(self.lake, self.input, range).await?.bytes;
                self.fill(
                    index,
                    Some(Source { metadata: chunk, bytes, rows: rows as usize }),
                    first_row..first_row + rows,
                    merger,
                )?;
                merger.end_column(index, out)?;
                continue;
            }
            merger.adopt(chunk)?;
            for start in range.clone().step_by(READ_BYTES as usize) {
                merger.put(
                    &Piece::read(self.lake, self.input, start..range.end.min(start + READ_BYTES)).await?.bytes,
                    out,
                );
                out.send_whole_parts().await?;
            }
        }
        Ok(())
    }

    /// Gives one of the merger's columns its values for these rows of the file.
    fn fill(&self, column: usize, source: Option<Source>, rows: Range<i64>, merger: &mut Merger) -> Result<()> {
        let id = id_of(&merger.columns().column(column));
        match source {
            Some(source) if !has_rows_to_inherit(source.metadata) => merger.copy(column, &source),
            None if !is_lineage(id) => merger.put_nulls(column, (rows.end - rows.start) as usize),
            source => {
                let mut stored = source.map(|source| source.longs()).transpose()?.unwrap_or_default().into_iter();
                let inherited = |row: i64| {
                    self.input
                        .first_row_id
                        .map(|first| if id == ROW_ID.0 { first + row } else { self.input.sequence_number })
                };
                merger.put_longs(column, rows.map(|row| stored.next().flatten().or_else(|| inherited(row))))
            }
        }
    }
}

fn id_of(column: &ColumnDescriptor) -> i32 {
    column.get_basic_info().id()
}

fn is_lineage(id: i32) -> bool {
    id == ROW_ID.0 || id == LAST_UPDATED.0
}

fn has_rows_to_inherit(chunk: &ColumnChunkMetaData) -> bool {
    is_lineage(id_of(chunk.column_descr())) && chunk.statistics().and_then(|it| it.null_count_opt()) != Some(0)
}

fn range_of(chunk: &ColumnChunkMetaData) -> Range<u64> {
    let (start, length) = chunk.byte_range();
    start..start + length
}

/// By column of the merger.
fn chunks_for<'g>(group: &'g RowGroupMetaData, merger: &Merger) -> Vec<Option<&'g ColumnChunkMetaData>> {
    let by_id: BTreeMap<i32, _> = group.columns().iter().map(|chunk| (id_of(chunk.column_descr()), chunk)).collect();
    merger.columns().columns().iter().map(|column| by_id.get(&id_of(column)).copied()).collect()
}
