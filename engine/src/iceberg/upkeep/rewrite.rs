//! Copies groups of small files into one staged file each. It touches neither the table nor the row.

use std::collections::BTreeMap;
use std::sync::Arc;

use parquet::basic::{Repetition, Type as Physical};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::{ColumnDescriptor, SchemaDescPtr, SchemaDescriptor, Type, TypePtr};

use super::choose::{Group, Input};
use super::input::{LAST_UPDATED, Opened, ROW_ID};
use super::parts::Parts;
use crate::error::{Error, Result};
use crate::iceberg::bounds::Measured;
use crate::iceberg::fit::forms::stored_as;
use crate::iceberg::landing::name::partition_folder;
use crate::iceberg::spec::manifest::DataFile;
use crate::iceberg::spec::types::Primitive;
use crate::iceberg::{Lake, Table};
use crate::output::parquet::merge::{Merger, is_ours, unreadable};
use crate::output::parquet::shred::Read;
use crate::store::{Attempt, Staged, Storage};

/// Our own row groups from this size on are good as they are.
const LARGE_GROUP_BYTES: usize = 8 << 20;

/// What a job may hold now. It follows the number of lanes that are writing.
pub type Budget = Arc<dyn Fn() -> usize + Send + Sync>;

pub struct Job {
    pub(super) lake: Arc<Lake>,
    pub(super) table: Table,
    pub(super) groups: Vec<Group>,
    pub(super) attempt: Attempt,
    pub(super) first_number: u64,
    pub(super) budget: Budget,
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
        let fits =
            |group: &RowGroupMetaData| is_ours(footer) || group.compressed_size() as usize <= (self.budget)() / 3;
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
        let part_bytes = self.lake.store_of(&self.table, &folder).await?.part_bytes(size_bytes);
        let mut out = Parts::new(self.lake.warehouse.stage(&self.attempt, &path, size_bytes).await?, part_bytes);
        let mut merger = Merger::new(self.output_columns(kin)?, self.lake.output().compression);
        for input in &kin.files {
            self.copy(&Opened::read(&self.lake, input).await?, &mut merger, &mut out).await?;
        }
        let footer = merger.finish(&mut out)?;
        if footer.file_metadata().num_rows() != kin.files.iter().map(|file| file.records).sum::<i64>() {
            return Err(unreadable("its number of rows is not the manifest's"));
        }
        let (bytes, staged) = out.finish().await?;
        Ok((Measured::of_table(metadata).describe(path, group.partition.clone(), bytes, &footer), staged))
    }

    async fn copy(&self, file: &Opened<'_>, merger: &mut Merger, out: &mut Parts) -> Result<()> {
        let mut first_row = 0;
        for group in file.footer.row_groups().iter().filter(|group| group.num_rows() > 0) {
            let (bytes, budget) = (group.compressed_size() as usize, (self.budget)());
            let is_large = is_ours(&file.footer) && bytes >= LARGE_GROUP_BYTES.min(budget / 4);
            // A row group is in memory twice over while it is written out.
            if is_large || 2 * (merger.memory_bytes() + bytes) > budget {
                merger.end_row_group(out)?;
                out.send_whole_parts().await?;
            }
            if is_large {
                file.take_over(group, first_row, merger, out).await?;
            } else {
                file.decode(group, first_row, merger).await?;
            }
            merger.end_rows(group.num_rows() as usize, out)?;
            if is_large {
                merger.end_row_group(out)?;
            }
            out.send_whole_parts().await?;
            first_row += group.num_rows();
        }
        Ok(())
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
