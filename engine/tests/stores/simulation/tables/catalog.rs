//! A catalog in memory that checks what a REST catalog does, and each process's way to its tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use hogshead_engine::Result;
use hogshead_engine::iceberg::Table;
use hogshead_engine::iceberg::catalog::{Answer, Catalog, NewTable};
use hogshead_engine::iceberg::spec::metadata::{Change, Metadata, Update};
use hogshead_engine::store::Storage;
use hogshead_engine::store::warehouse::Opener;
use hogshead_topology::plan::Destination;
use parking_lot::Mutex;

use super::World;
use crate::gate::Gated;
use crate::simulation::Run;
use crate::simulation::broken::Rule;

/// Where the first table lies. It is outside the destination, but [`Elsewhere`] keeps it in the same lake.
pub const ELSEWHERE: &str = "file:///elsewhere";

pub struct Register {
    run: Arc<Run>,
    pub tables: Mutex<BTreeMap<String, Metadata>>,
}

impl Register {
    pub(super) fn new(run: Arc<Run>) -> Self {
        Self { run, tables: Mutex::default() }
    }
}

#[async_trait]
impl Catalog for Register {
    async fn load(&self, name: &str) -> Result<Option<Table>> {
        let Some(mut metadata) = self.tables.lock().get(name).cloned() else { return Ok(None) };
        if self.run.broken == Some(Rule::StampOutlivesSnapshots) {
            hide_stamp(&mut metadata);
        }
        Ok(Some(Table { name: name.to_owned(), metadata, numbering: None }))
    }

    async fn create(&self, name: &str, table: NewTable) -> Result<Answer> {
        let metadata = Metadata {
            format_version: table.format_version,
            table_uuid: name.into(),
            location: if name == super::TABLES[0] { ELSEWHERE.into() } else { table.location },
            last_column_id: table.last_column_id,
            schemas: vec![table.schema],
            partition_specs: vec![table.spec],
            properties: table.properties,
            ..Metadata::default()
        };
        let mut tables = self.tables.lock();
        let is_new = !tables.contains_key(name);
        tables.entry(name.to_owned()).or_insert(metadata);
        Ok(if is_new { Answer::Accepted } else { Answer::Conflict })
    }

    async fn commit(&self, table: &Table, change: &Change) -> Result<Answer> {
        let mut tables = self.tables.lock();
        let metadata = tables.get_mut(&table.name).unwrap();
        let is_old = |update: &Update| matches!(update, Update::AddSnapshot { snapshot } if snapshot.sequence_number <= metadata.last_sequence_number);
        if change.updates.iter().any(is_old) || !change.requirements.iter().all(|it| metadata.meets(it)) {
            self.run.count("conflict");
            return Ok(Answer::Conflict);
        }
        metadata.apply(&change.updates, 0);
        Ok(Answer::Accepted)
    }
}

/// What a sink believes that finds nothing of its own in the current snapshot: that its last batch is not there.
fn hide_stamp(metadata: &mut Metadata) {
    let Some(key) = metadata.properties.keys().find(|key| key.ends_with(".batch")).cloned() else { return };
    if metadata.head().is_some_and(|head| !head.summary.contains_key(&key)) {
        let before = metadata.ancestors(metadata.main_id()).filter_map(|it| it.summary.get(&key)).nth(1).cloned();
        metadata.properties.extend(before.map(|stamp| (key, stamp)));
    }
}

#[async_trait]
impl Catalog for Gated<Register> {
    async fn load(&self, name: &str) -> Result<Option<Table>> {
        self.gate.pass("get", self.inner.load(name)).await
    }

    async fn create(&self, name: &str, table: NewTable) -> Result<Answer> {
        self.gate.pass("write", self.inner.create(name, table)).await
    }

    async fn commit(&self, table: &Table, change: &Change) -> Result<Answer> {
        self.write("commit_table", (table.clone(), change.clone()), |it, (table, change)| it.commit(table, change))
            .await
    }
}

/// Gives new tables the world's settings, as a catalog's defaults would.
pub struct WithDefaults(pub Arc<World>, pub Arc<dyn Catalog>);

#[async_trait]
impl Catalog for WithDefaults {
    async fn load(&self, name: &str) -> Result<Option<Table>> {
        self.1.load(name).await
    }

    async fn create(&self, name: &str, mut table: NewTable) -> Result<Answer> {
        table.format_version = self.0.format_version;
        table.properties.extend(self.0.properties.iter().map(|(key, value)| (key.to_string(), value.to_string())));
        self.1.create(name, table).await
    }

    async fn commit(&self, table: &Table, change: &Change) -> Result<Answer> {
        if change.updates.iter().any(|update| matches!(update, Update::RemoveSnapshots { .. })) {
            self.0.run.count("expiry");
        }
        self.1.commit(table, change).await
    }
}

pub struct Elsewhere(pub Arc<dyn Storage>);

#[async_trait]
impl Opener for Elsewhere {
    async fn open(&self, root: &str, _place: &Destination, _table: Option<&str>) -> Result<Arc<dyn Storage>> {
        assert_eq!(root, ELSEWHERE);
        Ok(self.0.clone())
    }
}
