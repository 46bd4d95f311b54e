//! Copies groups of small files into one staged file each. It touches neither the table nor the row.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Repetition, Type as Physical};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::schema::types::{ColumnDescriptor, SchemaDescPtr, SchemaDescriptor, Type, TypePtr};

use super::choose::{Group, Input};
use crate::error::{Error, Result};
use crate::iceberg::bounds::Measured;
use crate::iceberg::fit::forms::stored_as;
use crate::iceberg::landing::name::partition_folder;
use crate::iceberg::spec::manifest::DataFile;
use crate::iceberg::spec::types::Primitive;
use crate::iceberg::{Lake, Table};
use crate::output::parquet::merge::{Merger, Source, unreadable};
use crate::output::parquet::shred::Read;
use crate::store::{Attempt, Staged, Storage, Upload};

/// From version 3 on, a row keeps these through any rewrite. Where a file lacks them, they follow from its entry.
const ROW_ID: (i32, &str) = (2_147_483_540, "_row_id");
const LAST_UPDATED: (i32, &str) = (2_147_483_539, "_last_updated_sequence_number");

/// The end of a file that is read first. It holds most footers, and all of a tiny file.
const TAIL_BYTES: u64 = 64 << 10;

/// A row group up to this size is read with one request, and a larger one column by column.
const WHOLE_GROUP_BYTES: u64 = 2 << 20;

pub struct Job {
    pub(super) lake: Arc<Lake>,
    pub(super) table: Table,
    pub(super) groups: Vec<Group>,
    pub(super) attempt: Attempt,
    pub(super) first_number: u64,
    pub(super) budget_bytes: usize,
}

#[derive(Default)]
pub struct Rewritten {
    pub(super) merged: Vec<Merged>,
    /// Inputs that cannot be merged.
    pub(super) left_alone: Vec<String>,
    /// What ended the job early. What it had merged by then is still worth committing.
    pub(super) failure: Option<Error>,
}

pub(super) struct Merged {
    pub spec_id: i32,
    pub file: DataFile,
    pub staged: Staged,
    pub inputs: Vec<String>,
}

/// Files whose columns agree, and all the top-level fields that they have, by id.
#[derive(Default)]
struct Kin<'a> {
    fields: BTreeMap<i32, TypePtr>,
    files: Vec<&'a Input>,
}

impl Job {
    pub fn table(&self) -> &str {
        &self.table.name
    }

    pub async fn run(self) -> Rewritten {
        let mut rewritten = Rewritten::default();
        rewritten.failure = self.merge_groups(&mut rewritten).await.err();
        rewritten
    }

    async fn merge_groups(&self, rewritten: &mut Rewritten) -> Result<()> {
        for group in &self.groups {
            for kin in self.sort_by_columns(group, &mut rewritten.left_alone).await? {
                let inputs: Vec<String> = kin.files.iter().map(|file| file.path.clone()).collect();
                if inputs.len() < 2 {
                    rewritten.left_alone.extend(inputs);
                    continue;
                }
                let merged = self.merge(group, &kin, self.first_number + rewritten.merged.len() as u64).await;
                if let Err(Error::Stop(_)) = merged {
                    rewritten.left_alone.extend_from_slice(&inputs);
                }
                let (file, staged) = merged?;
                rewritten.merged.push(Merged { spec_id: group.spec_id, file, staged, inputs });
            }
        }
        Ok(())
    }

    async fn sort_by_columns<'g>(&self, group: &'g Group, left_alone: &mut Vec<String>) -> Result<Vec<Kin<'g>>> {
        let schema = self.table.metadata.schema();
        // A column that a file lacks then reads as its default, and not as null.
        let has_defaults = schema.fields.iter().any(|field| field.rest.contains_key("initial-default"));
        let primitives = schema.primitives();
        let mut kins: Vec<Kin> = Vec::new();
        for input in &group.files {
            let fields = match Opened::read(&self.lake, input).await {
                Ok(file) => self.fields_of(&file.footer, &primitives),
                Err(Error::Stop(_)) => None,
                Err(outage) => return Err(outage),
            };
            let Some(fields) = fields else {
                left_alone.push(input.path.clone());
                continue;
            };
            let lacks_only_optional = |all: &BTreeMap<i32, TypePtr>, some: &BTreeMap<i32, TypePtr>| {
                all.iter()
                    .all(|(id, field)| some.get(id).map_or(field.is_optional() && !has_defaults, |own| own == field))
            };
            let agrees =
                |kin: &Kin| lacks_only_optional(&kin.fields, &fields) && lacks_only_optional(&fields, &kin.fields);
            let index = kins.iter().position(agrees).unwrap_or(kins.len());
            kins.resize_with(kins.len().max(index + 1), Kin::default);
            kins[index].fields.extend(fields);
            kins[index].files.push(input);
        }
        Ok(kins)
    }

    /// The top-level fields to copy. `None` for a file that is not as Iceberg prescribes, or too large for the memory.
    fn fields_of(
        &self,
        footer: &ParquetMetaData,
        primitives: &BTreeMap<i32, (String, Primitive)>,
    ) -> Option<BTreeMap<i32, TypePtr>> {
        let columns = footer.file_metadata().schema_descr();
        let is_sound = |column: &Arc<ColumnDescriptor>| {
            let info = column.get_basic_info();
            let is_shallow = column.max_def_level() <= u8::MAX.into() && column.physical_type() != Physical::INT96;
            is_shallow && info.has_id() && primitives.get(&info.id()).is_none_or(|(_, of)| is_stored_as(column, of))
        };
        let fits = |group: &RowGroupMetaData| group.compressed_size() as usize <= self.budget_bytes / 2;
        if !columns.columns().iter().all(is_sound) || !footer.row_groups().iter().all(fits) {
            return None;
        }
        let mut fields = BTreeMap::new();
        for field in columns.root_schema().get_fields() {
            let id = field.get_basic_info().has_id().then(|| field.get_basic_info().id())?;
            // This is also how the values of a dropped column leave the files.
            if self.table.metadata.schema().fields.iter().any(|own| own.id == id) {
                fields.insert(id, field.clone());
            }
        }
        (!fields.is_empty()).then_some(fields)
    }

    async fn merge(&self, group: &Group, kin: &Kin<'_>, number: u64) -> Result<(DataFile, Staged)> {
        let (metadata, folder) = (&self.table.metadata, self.table.metadata.data_folder());
        let spec = metadata.typed_spec(group.spec_id).map_err(|problem| self.table.stop(problem))?;
        let path = format!(
            "{folder}{}/{}",
            partition_folder(&spec, &group.partition),
            self.attempt.file_name(number, "parquet")
        );
        let size_bytes = kin.files.iter().map(|file| file.bytes as u64).sum();
        let mut out = Parts {
            part_bytes: self.lake.store_of(&self.table, &folder).await?.part_bytes(size_bytes),
            upload: self.lake.warehouse.stage(&self.attempt, &path, size_bytes).await?,
            waiting: Vec::new(),
            sent_bytes: 0,
        };
        let columns = self.output_columns(kin)?;
        let mut merger = Merger::new(columns.clone(), self.lake.output().compression);
        for input in &kin.files {
            let file = Opened::read(&self.lake, input).await?;
            let mut first_row = 0;
            for row_group in file.footer.row_groups() {
                // A row group is in memory twice over while it is written out.
                if 2 * (merger.memory_bytes() + row_group.compressed_size() as usize) > self.budget_bytes {
                    merger.end_row_group(&mut out.waiting)?;
                    out.send_whole_parts().await?;
                }
                file.copy(row_group, first_row, &columns, &mut merger).await?;
                merger.end_rows(row_group.num_rows() as usize, &mut out.waiting)?;
                out.send_whole_parts().await?;
                first_row += row_group.num_rows();
            }
        }
        let footer = merger.finish(&mut out.waiting)?;
        if footer.file_metadata().num_rows() != kin.files.iter().map(|file| file.records).sum::<i64>() {
            return Err(unreadable("its number of rows is not the manifest's"));
        }
        let (bytes, staged) = out.finish().await?;
        Ok((Measured::of_table(metadata).describe(path, group.partition.clone(), bytes, &footer), staged))
    }

    fn output_columns(&self, kin: &Kin) -> Result<SchemaDescPtr> {
        let mut fields: Vec<TypePtr> = kin.fields.values().cloned().collect();
        if self.table.metadata.format_version >= 3 {
            for (id, name) in [ROW_ID, LAST_UPDATED] {
                let field = Type::primitive_type_builder(name, Physical::INT64).with_repetition(Repetition::OPTIONAL);
                fields.push(Arc::new(field.with_id(Some(id)).build().map_err(unreadable)?));
            }
        }
        let root = Type::group_type_builder("schema").with_fields(fields).build().map_err(unreadable)?;
        Ok(Arc::new(SchemaDescriptor::new(Arc::new(root))))
    }
}

/// Whether bounds taken from this column's values would be right for a table's column of this type.
fn is_stored_as(column: &ColumnDescriptor, of: &Primitive) -> bool {
    let wanted = stored_as(of, Read::Null);
    match (of, column.physical_type()) {
        (Primitive::Long, Physical::INT32) | (Primitive::Double, Physical::FLOAT) => true,
        (Primitive::Decimal { scale, .. }, physical) => {
            physical != Physical::BYTE_ARRAY && column.type_length() <= 16 && column.type_scale() == *scale as i32
        }
        (Primitive::Timestamp { .. } | Primitive::Time | Primitive::String, physical) => {
            physical == wanted.physical && column.logical_type_ref() == wanted.logical.as_ref()
        }
        (_, physical) => physical == wanted.physical,
    }
}

/// An input with its footer read.
struct Opened<'a> {
    lake: &'a Lake,
    input: &'a Input,
    footer: ParquetMetaData,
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
    async fn read(lake: &'a Lake, input: &'a Input) -> Result<Self> {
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

    /// `first_row` is the row group's place in its file.
    async fn copy(
        &self,
        group: &RowGroupMetaData,
        first_row: i64,
        columns: &SchemaDescriptor,
        merger: &mut Merger,
    ) -> Result<()> {
        let range_of = |index: usize| {
            let (start, length) = group.column(index).byte_range();
            start..start + length
        };
        let ranges = || (0..group.num_columns()).map(range_of);
        let all = ranges().map(|it| it.start).min().unwrap_or(0)..ranges().map(|it| it.end).max().unwrap_or(0);
        let mut whole = Piece::default();
        if self.tail.get(&all).is_none() && all.end - all.start <= WHOLE_GROUP_BYTES {
            whole = Piece::read(self.lake, self.input, all).await?;
        }
        let id_of = |column: &ColumnDescriptor| column.get_basic_info().id();
        let indexes: BTreeMap<i32, usize> =
            group.columns().iter().zip(0..).map(|(it, index)| (id_of(it.column_descr()), index)).collect();
        let rows = group.num_rows() as usize;
        for (index, column) in columns.columns().iter().enumerate() {
            let mut source = None;
            if let Some(&own) = indexes.get(&id_of(column)) {
                let range = range_of(own);
                let bytes = match self.tail.get(&range).or_else(|| whole.get(&range)) {
                    Some(bytes) => bytes,
                    None => Piece::read(self.lake, self.input, range).await?.bytes,
                };
                source = Some(Source { metadata: group.column(own), bytes, rows });
            }
            match (id_of(column), source) {
                (id, source) if id == ROW_ID.0 || id == LAST_UPDATED.0 => {
                    let stored = source.map(|source| source.longs()).transpose()?.unwrap_or_default();
                    let inherited = |row: usize| match self.input.first_row_id {
                        Some(first) if id == ROW_ID.0 => Some(first + first_row + row as i64),
                        Some(_) => Some(self.input.sequence_number),
                        None => None,
                    };
                    merger.put_longs(
                        index,
                        (0..rows).map(|row| stored.get(row).copied().flatten().or_else(|| inherited(row))),
                    )?;
                }
                (_, Some(source)) => merger.copy(index, &source)?,
                (_, None) => merger.put_nulls(index, rows)?,
            }
        }
        Ok(())
    }
}

/// Sends a file in parts of its store's size.
struct Parts {
    upload: Box<dyn Upload>,
    part_bytes: usize,
    waiting: Vec<u8>,
    sent_bytes: u64,
}

impl Parts {
    async fn send_whole_parts(&mut self) -> Result<()> {
        if self.waiting.len() < self.part_bytes {
            return Ok(());
        }
        let rest = self.waiting.split_off(self.waiting.len() - self.waiting.len() % self.part_bytes);
        let mut whole = Bytes::from(std::mem::replace(&mut self.waiting, rest));
        self.sent_bytes += whole.len() as u64;
        while !whole.is_empty() {
            self.upload.write(whole.split_to(self.part_bytes)).await?;
        }
        Ok(())
    }

    async fn finish(mut self) -> Result<(u64, Staged)> {
        self.send_whole_parts().await?;
        let bytes = self.sent_bytes + self.waiting.len() as u64;
        if !self.waiting.is_empty() {
            self.upload.write(self.waiting.into()).await?;
        }
        Ok((bytes, self.upload.finish().await?))
    }
}
