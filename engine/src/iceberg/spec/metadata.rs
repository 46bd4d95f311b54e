//! A table's metadata, and the changes that can be made to it.

use std::collections::{BTreeMap, HashMap};

use hogshead_topology::plan::Transform;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::partition::{Spec, TypedField, result_type};
use super::types::{Primitive, TableSchema};
use crate::rest::Properties;

pub const MAIN: &str = "main";

/// In an update: the schema that the same change has added.
pub const ADDED_SCHEMA: i32 = -1;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub struct Metadata {
    pub format_version: u8,
    pub table_uuid: String,
    pub location: String,
    pub last_sequence_number: i64,
    pub last_updated_ms: i64,
    pub last_column_id: i32,
    pub schemas: Vec<TableSchema>,
    pub current_schema_id: i32,
    pub partition_specs: Vec<Spec>,
    pub default_spec_id: i32,
    pub properties: Properties,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_snapshot_id: Option<i64>,
    pub refs: BTreeMap<String, Reference>,
    pub snapshots: Vec<Snapshot>,
    pub snapshot_log: Vec<LogEntry>,
    pub metadata_log: Vec<Value>,
    /// From version 3 on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_row_id: Option<i64>,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub struct Snapshot {
    pub snapshot_id: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_snapshot_id: Option<i64>,
    pub sequence_number: i64,
    pub timestamp_ms: i64,
    pub manifest_list: String,
    pub summary: Properties,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema_id: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub added_rows: Option<i64>,
}

/// A branch or a tag.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Reference {
    pub snapshot_id: i64,
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_snapshots_to_keep: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_snapshot_age_ms: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_ref_age_ms: Option<i64>,
}

impl Reference {
    pub fn branch(snapshot_id: i64) -> Self {
        Self {
            snapshot_id,
            kind: "branch".into(),
            min_snapshots_to_keep: None,
            max_snapshot_age_ms: None,
            max_ref_age_ms: None,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct LogEntry {
    pub snapshot_id: i64,
    pub timestamp_ms: i64,
}

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "action", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum Update {
    AddSchema {
        schema: TableSchema,
        last_column_id: i32,
    },
    SetCurrentSchema {
        schema_id: i32,
    },
    AddSnapshot {
        snapshot: Snapshot,
    },
    SetSnapshotRef {
        ref_name: String,
        #[serde(flatten)]
        reference: Reference,
    },
    SetProperties {
        updates: Properties,
    },
    RemoveSnapshots {
        snapshot_ids: Vec<i64>,
    },
}

/// What must still hold when a change is made.
#[derive(Debug, Clone, Serialize)]
#[serde(tag = "type", rename_all_fields = "kebab-case")]
pub enum Requirement {
    #[serde(rename = "assert-table-uuid")]
    Uuid { uuid: String },
    #[serde(rename = "assert-ref-snapshot-id")]
    Reference { r#ref: String, snapshot_id: Option<i64> },
    #[serde(rename = "assert-current-schema-id")]
    Schema { current_schema_id: i32 },
    #[serde(rename = "assert-last-assigned-field-id")]
    LastField { last_assigned_field_id: i32 },
}

#[derive(Debug, Clone)]
pub struct Change {
    pub requirements: Vec<Requirement>,
    pub updates: Vec<Update>,
}

impl Metadata {
    /// The error completes a sentence that starts with the table's name.
    pub fn parse(json: &[u8]) -> Result<Self, String> {
        let mut metadata: Self =
            serde_json::from_slice(json).map_err(|error| format!("has unreadable metadata: {error}"))?;
        match metadata.format_version {
            2 | 3 => {}
            1 => {
                return Err("has format version 1, which has no sequence numbers; set its `format-version` to 2".into());
            }
            other => return Err(format!("has format version {other}, and Hogshead writes only 2 and 3")),
        }
        if metadata.properties.contains_key("encryption.key-id") {
            return Err("is encrypted, which Hogshead cannot do".into());
        }
        // Java writes -1 for none, and the oldest tables have no `refs`.
        metadata.current_snapshot_id.take_if(|id| *id == -1);
        if let Some(id) = metadata.current_snapshot_id {
            metadata.refs.entry(MAIN.into()).or_insert(Reference::branch(id));
        }
        metadata.location.truncate(metadata.location.trim_end_matches('/').len());
        let has_schema = metadata.schemas.iter().any(|schema| schema.schema_id == metadata.current_schema_id);
        let has_head = metadata.main_id().is_none() || metadata.head().is_some_and(|it| !it.manifest_list.is_empty());
        if !has_schema || !has_head || metadata.location.is_empty() {
            return Err("has metadata that lacks its location, its schema or its current manifest list".into());
        }
        Ok(metadata)
    }

    pub fn schema(&self) -> &TableSchema {
        self.schemas.iter().find(|schema| schema.schema_id == self.current_schema_id).expect("`parse` has seen it")
    }

    pub fn main_id(&self) -> Option<i64> {
        self.refs.get(MAIN).map(|main| main.snapshot_id)
    }

    pub fn head(&self) -> Option<&Snapshot> {
        self.snapshots.iter().find(|snapshot| Some(snapshot.snapshot_id) == self.main_id())
    }

    pub fn snapshots_by_id(&self) -> HashMap<i64, &Snapshot> {
        self.snapshots.iter().map(|snapshot| (snapshot.snapshot_id, snapshot)).collect()
    }

    /// From this snapshot back, as far as they are kept.
    pub fn ancestors(&self, id: Option<i64>) -> impl Iterator<Item = &Snapshot> {
        let by_id = self.snapshots_by_id();
        let first = id.and_then(|id| by_id.get(&id).copied());
        let chain = std::iter::successors(first, move |child| by_id.get(&child.parent_snapshot_id?).copied());
        chain.take(self.snapshots.len())
    }

    pub fn number(&self, property: &str) -> Option<i64> {
        self.properties.get(property)?.trim().parse().ok()
    }

    pub fn is_switched_off(&self, property: &str) -> bool {
        self.properties.get(property).is_some_and(|value| value.trim().eq_ignore_ascii_case("false"))
    }

    pub fn data_folder(&self) -> String {
        self.folder("write.data.path", "data")
    }

    pub fn metadata_folder(&self) -> String {
        self.folder("write.metadata.path", "metadata")
    }

    fn folder(&self, property: &str, usual: &str) -> String {
        let chosen = self.properties.get(property).map(|folder| folder.trim_end_matches('/').to_owned());
        chosen.unwrap_or_else(|| format!("{}/{usual}", self.location))
    }

    /// The error completes a sentence that starts with the table's name.
    pub fn typed_spec(&self, spec_id: i32) -> Result<Vec<TypedField>, String> {
        let spec = self.partition_specs.iter().find(|spec| spec.spec_id == spec_id);
        let spec = spec.ok_or_else(|| format!("has no partition spec {spec_id}"))?;
        // An old spec may name a column that has been dropped since.
        let newest_first = std::iter::once(self.schema()).chain(self.schemas.iter().rev());
        let source_type = |id| newest_first.clone().find_map(|schema| Some(schema.primitives().remove(&id)?.1));
        let typed = spec.fields.iter().map(|field| {
            let unknown = || {
                format!("is partitioned by `{}` with `{}`, which Hogshead cannot compute", field.name, field.transform)
            };
            let transform: Transform = field.transform.parse().map_err(|()| unknown())?;
            let source = source_type(field.source_id).or((transform == Transform::Void).then_some(Primitive::Int));
            let source = source.ok_or_else(unknown)?;
            // Java puts a `fixed` into a manifest otherwise than Avro says, and cannot read one that is right.
            let is_fixed = |result: &Primitive| matches!(result, Primitive::Fixed(_)) && transform != Transform::Void;
            let result = result_type(transform, &source).filter(|result| !is_fixed(result)).ok_or_else(unknown)?;
            Ok(TypedField { field: field.clone(), transform, source, result })
        });
        typed.collect()
    }

    /// A change that holds only for this very table.
    pub fn change(&self, more: impl IntoIterator<Item = Requirement>, updates: Vec<Update>) -> Change {
        let uuid = Requirement::Uuid { uuid: self.table_uuid.clone() };
        Change { requirements: std::iter::once(uuid).chain(more).collect(), updates }
    }

    pub fn meets(&self, requirement: &Requirement) -> bool {
        match requirement {
            Requirement::Uuid { uuid } => *uuid == self.table_uuid,
            Requirement::Reference { r#ref, snapshot_id } => {
                self.refs.get(r#ref).map(|it| it.snapshot_id) == *snapshot_id
            }
            Requirement::Schema { current_schema_id } => *current_schema_id == self.current_schema_id,
            Requirement::LastField { last_assigned_field_id } => *last_assigned_field_id == self.last_column_id,
        }
    }

    /// What a catalog does, for a table that has none.
    pub fn apply(&mut self, updates: &[Update], now_ms: i64) {
        self.last_updated_ms = self.last_updated_ms.max(now_ms);
        for update in updates.iter().cloned() {
            let last_schema_id = self.schemas.iter().map(|schema| schema.schema_id).max().unwrap_or(ADDED_SCHEMA);
            match update {
                Update::AddSchema { schema, last_column_id } => {
                    self.schemas.push(TableSchema { schema_id: last_schema_id + 1, ..schema });
                    self.last_column_id = last_column_id;
                }
                Update::SetCurrentSchema { schema_id: ADDED_SCHEMA } => self.current_schema_id = last_schema_id,
                Update::SetCurrentSchema { schema_id } => self.current_schema_id = schema_id,
                Update::AddSnapshot { snapshot } => {
                    self.last_sequence_number = snapshot.sequence_number;
                    self.last_updated_ms = self.last_updated_ms.max(snapshot.timestamp_ms);
                    self.next_row_id =
                        snapshot.first_row_id.zip(snapshot.added_rows).map(|(first, added)| first + added);
                    self.snapshots.push(snapshot);
                }
                Update::SetSnapshotRef { ref_name, reference } => {
                    if ref_name == MAIN {
                        self.current_snapshot_id = Some(reference.snapshot_id);
                        self.snapshot_log
                            .push(LogEntry { snapshot_id: reference.snapshot_id, timestamp_ms: self.last_updated_ms });
                    }
                    self.refs.insert(ref_name, reference);
                }
                Update::SetProperties { updates } => self.properties.extend(updates),
                Update::RemoveSnapshots { snapshot_ids } => {
                    self.snapshots.retain(|snapshot| !snapshot_ids.contains(&snapshot.snapshot_id));
                    // A log with a hole would send a query for some past time to the wrong snapshot.
                    let last_gone =
                        self.snapshot_log.iter().rposition(|entry| snapshot_ids.contains(&entry.snapshot_id));
                    self.snapshot_log.drain(..last_gone.map_or(0, |last| last + 1));
                }
            }
        }
    }
}
