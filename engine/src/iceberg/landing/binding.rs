//! One schema of an output, bound to one table.

use std::sync::Arc;

use hogshead_topology::iceberg::EVENT_TIME;
use hogshead_topology::plan::TimeUnit;
use hogshead_topology::schema::{Attributes, Field, Kind, Logical, Node, Schema};
use parquet::file::metadata::ParquetMetaData;

use super::guard::TableFormat;
use super::name::partition_folder;
use super::new_table::{new_table, partitioning};
use super::partitioner::{Partitioner, Scratch, partition_of};
use crate::error::{BadMessage, Error, Reason, Result};
use crate::hash::fnv_1a;
use crate::iceberg::bounds::Measured;
use crate::iceberg::catalog::NewTable;
use crate::iceberg::fit::{Fitted, fit};
use crate::iceberg::note::NoteFile;
use crate::iceberg::spec::metadata::{ADDED_SCHEMA, Change, Metadata, Requirement, Update};
use crate::iceberg::{Lake, Table};
use crate::memory::Caches;
use crate::output::Target;
use crate::output::admit::Form;
use crate::output::parquet::{Parquet, columns};
use crate::store::Storage;

/// It stays valid whatever other engines do to the table, since Iceberg reads older files by their field ids.
pub struct Binding {
    pub table: String,
    /// Its id differs for each table, and for each layout of the table's files.
    pub target: Arc<Target>,
    /// Whether each datum gets its event time at its end, in milliseconds.
    pub adds_event_time: bool,
    /// The one that holds the table's data files.
    pub store: Arc<dyn Storage>,
    pub(super) siblings: Vec<String>,
    table_uuid: String,
    data_folder: String,
    spec_id: i32,
    format: Arc<TableFormat>,
    partitioner: Partitioner,
    measured: Measured,
}

/// One partition of one table.
pub struct Landing {
    pub binding: Arc<Binding>,
    /// As [`Binding::push_partition`] gives it.
    pub partition: Box<[u8]>,
}

/// An output's schema with its columns fitted to a table.
pub(super) struct Fitting {
    schema: Arc<Schema>,
    adds_event_time: bool,
    form: Form,
    pub fitted: Fitted,
}

/// What must be done before a schema can be bound.
pub(super) enum Missing {
    Table(Box<NewTable>),
    Columns(Change),
    Nothing(Box<Fitting>),
}

impl Missing {
    /// The error says why records of this schema cannot go into the table.
    pub fn judge(lake: &Lake, name: &str, own: &Schema, table: Option<&Metadata>) -> Result<Self, String> {
        let wants_event_time = match table {
            Some(table) => {
                table.schemas.iter().any(|schema| schema.fields.iter().any(|field| field.name == EVENT_TIME))
            }
            None => partitioning(lake, own).iter().any(|field| field.column.names == [EVENT_TIME]),
        };
        let mut schema = own.clone();
        let adds_event_time = wants_event_time && add_event_time(&mut schema);
        let (columns, form) = columns::of_schema(&schema);
        let fitted = fit(&schema, columns, table)?;
        let Some(table) = table else { return Ok(Self::Table(new_table(lake, name, &schema, fitted)?.into())) };
        if fitted.schema == *table.schema() {
            return Ok(Self::Nothing(Fitting { schema: Arc::new(schema), adds_event_time, form, fitted }.into()));
        }
        let unchanged = [
            Requirement::Schema { current_schema_id: table.current_schema_id },
            Requirement::LastField { last_assigned_field_id: table.last_column_id },
        ];
        let added = Update::AddSchema { schema: fitted.schema, last_column_id: fitted.last_column_id };
        Ok(Self::Columns(table.change(unchanged, vec![added, Update::SetCurrentSchema { schema_id: ADDED_SCHEMA }])))
    }
}

/// Gives `false` if the records have such a field of their own.
fn add_event_time(schema: &mut Schema) -> bool {
    let node = schema.add_node(Node {
        kind: Kind::Long,
        logical: Some(Logical::Timestamp(TimeUnit::Millis)),
        attributes: Attributes::new(),
    });
    match &mut schema.node_mut(schema.root()).kind {
        Kind::Record { fields, .. } if fields.iter().all(|field| field.name != EVENT_TIME) => {
            fields.push(Field { name: EVENT_TIME.into(), node, attributes: Attributes::new() });
            true
        }
        _ => false,
    }
}

pub(super) fn misfit(table: &str, problem: &str) -> BadMessage {
    BadMessage::new(Reason::BadSchema, format!("it does not fit the Iceberg table `{table}`: {problem}"))
}

/// All of a table that a binding depends on.
pub(super) fn layout_of(metadata: &Metadata) -> u64 {
    let of_metrics: Vec<_> =
        metadata.properties.iter().filter(|(key, _)| key.starts_with("write.metadata.metrics.")).collect();
    let Metadata { table_uuid, current_schema_id, default_spec_id, .. } = metadata;
    fnv_1a(&format!("{table_uuid} {current_schema_id} {default_spec_id} {} {of_metrics:?}", metadata.data_folder()))
}

impl Binding {
    /// `base` is the output's target for the schema.
    pub(super) async fn new(
        lake: &Lake,
        table: &Table,
        base: &Target,
        fitting: Fitting,
        caches: &Arc<Caches>,
    ) -> Result<Self> {
        let (metadata, Fitting { schema, adds_event_time, form, fitted }) = (&table.metadata, fitting);
        let spec = metadata.typed_spec(metadata.default_spec_id).map_err(|problem| table.stop(problem))?;
        let parquet = Parquet::new(schema.clone(), &fitted.columns, &form, lake.output().compression, Vec::new())?;
        let (data_folder, spec_id, measured) =
            (metadata.data_folder(), metadata.default_spec_id, Measured::of_table(metadata));
        // A change to the table that makes no difference to these records opens no new files.
        let layout =
            format!("{} {data_folder} {spec_id} {spec:?} {:?}", metadata.table_uuid, parquet.columns().root_schema());
        let id = format!("{}/{}/{:016x}", base.id, table.name, fnv_1a(&layout));
        let format = TableFormat::new(parquet, &fitted.columns);
        for path in &fitted.dropped {
            tracing::warn!(table = table.name, "`{path}` has been dropped from the table, so its values are left out");
        }
        Ok(Self {
            table: table.name.clone(),
            target: Arc::new(Target::of_table(id.into(), base, &schema, format.clone(), caches)),
            adds_event_time,
            store: lake.store_of(table, &data_folder).await?,
            siblings: fitted.siblings,
            table_uuid: metadata.table_uuid.clone(),
            partitioner: Partitioner::new(spec, &fitted.columns),
            data_folder,
            spec_id,
            format,
            measured,
        })
    }

    /// Appends bytes that stand for the partition of a datum, which the target must have admitted.
    #[inline]
    pub fn push_partition(&self, datum: &[u8], scratch: &mut Scratch, out: &mut Vec<u8>) -> Result<(), BadMessage> {
        self.partitioner.push_key(self.format.parquet.json(), datum, scratch, out)
    }
}

impl Landing {
    /// A whole address.
    pub fn folder(&self) -> String {
        format!(
            "{}{}",
            self.binding.data_folder,
            partition_folder(&self.binding.partitioner.spec, &partition_of(&self.partition))
        )
    }

    /// What a note says of a finished file.
    pub fn describe(&self, path: &str, bytes: u64, footer: Option<&ParquetMetaData>) -> Result<NoteFile> {
        let footer = footer.ok_or_else(|| Error::Stop(format!("{path} has no footer; this is a bug in Hogshead")))?;
        let Binding { table, table_uuid, spec_id, measured, .. } = &*self.binding;
        let file = measured.describe(path.to_owned(), partition_of(&self.partition), bytes, footer);
        Ok(NoteFile { table: table.clone(), table_uuid: table_uuid.clone(), spec_id: *spec_id, file })
    }
}
