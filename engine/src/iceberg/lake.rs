//! One Iceberg output's catalog and stores, and the reads that everything here makes of them.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hogshead_topology::Plan;
use hogshead_topology::plan::{Iceberg, Output, PathPart, Pipeline};

use super::catalog::{Answer, Catalog, FolderCatalog, Table};
use super::metrics::OutputMetrics;
use super::spec::manifest::{self, Entry};
use super::spec::manifest_list::{self, Listed};
use crate::error::{Error, Result};
use crate::store::ambient::Ambient;
use crate::store::warehouse::{Warehouse, path_under};
use crate::store::{Storage, rest_catalog};

/// How often one change to a table is built anew before it counts as an outage.
const TRIES: u32 = 12;

pub struct Lake {
    pub pipeline: Arc<Pipeline>,
    /// Among the pipeline's.
    pub output_index: usize,
    pub catalog: Arc<dyn Catalog>,
    pub warehouse: Arc<Warehouse>,
    pub ambient: Ambient,
    pub metrics: OutputMetrics,
    /// Set if the output has just one table, to its name.
    pub only_table: Option<String>,
}

impl Lake {
    /// One for each of the pipeline's Iceberg outputs. Connects to nothing yet.
    pub fn all_of(
        plan: &Plan,
        pipeline: &Arc<Pipeline>,
        warehouse: &Arc<Warehouse>,
        ambient: &Ambient,
    ) -> Result<Vec<Arc<Self>>> {
        let catalog = rest_catalog(plan)?.map(|catalog| catalog as Arc<dyn Catalog>);
        let lake = |(index, _)| Self::new(pipeline.clone(), index, catalog.clone(), warehouse.clone(), ambient.clone());
        Ok(pipeline.iceberg_outputs().map(lake).map(Arc::new).collect())
    }

    pub fn new(
        pipeline: Arc<Pipeline>,
        output_index: usize,
        catalog: Option<Arc<dyn Catalog>>,
        warehouse: Arc<Warehouse>,
        ambient: Ambient,
    ) -> Self {
        let output = &pipeline.outputs[output_index];
        let only_table = match &output.path[..] {
            [PathPart::Text(name)] if catalog.is_some() => Some(name.clone()),
            [] | [PathPart::Text(_)] => Some(output.name.clone()),
            _ => None,
        };
        let catalog = catalog.unwrap_or_else(|| {
            let (storage, folder) = (warehouse.clone(), format!("{}/{}", warehouse.address(), output.name));
            Arc::new(FolderCatalog { storage, ambient: ambient.clone(), folder, has_many: only_table.is_none() })
        });
        let metrics = OutputMetrics::new(&pipeline.name, &output.name);
        Self { output_index, catalog, warehouse, ambient, metrics, only_table, pipeline }
    }

    pub fn output(&self) -> &Output {
        &self.pipeline.outputs[self.output_index]
    }

    pub fn settings(&self) -> &Iceberg {
        self.output().iceberg.as_ref().expect("a lake is made for an Iceberg output")
    }

    /// Its files can then be read and written through the warehouse.
    pub async fn load(&self, name: &str) -> Result<Option<Table>> {
        let Some(table) = self.catalog.load(name).await? else { return Ok(None) };
        for folder in [table.metadata.data_folder(), table.metadata.metadata_folder()] {
            self.store_of(&table, &folder).await?;
        }
        Ok(Some(table))
    }

    /// The store that holds one of the table's folders.
    pub async fn store_of(&self, table: &Table, folder: &str) -> Result<Arc<dyn Storage>> {
        let location = &table.metadata.location;
        let is_inside = folder.starts_with(location) && path_under(location, folder).is_some();
        self.warehouse.add_root(&table.name, if is_inside { location } else { folder }).await
    }

    /// Another engine may expire a snapshot at any time, so a file that is gone calls only for a new load.
    async fn read(&self, path: &str) -> Result<Bytes> {
        self.warehouse
            .read(path)
            .await?
            .ok_or_else(|| Error::Retry(format!("{path} is gone, though its table names it")))
    }

    pub async fn manifest_list(&self, path: &str) -> Result<Vec<Listed>> {
        manifest_list::read(&self.read(path).await?).map_err(|problem| damaged(path, &problem))
    }

    /// Those of the table's current snapshot.
    pub async fn manifests(&self, table: &Table) -> Result<Vec<Listed>> {
        match table.metadata.head() {
            Some(head) => self.manifest_list(&head.manifest_list).await,
            None => Ok(Vec::new()),
        }
    }

    /// Shows each entry of a manifest. One whose spec Hogshead cannot compute gives them no partition.
    pub async fn entries(&self, table: &Table, listed: &Listed, visit: impl FnMut(Entry)) -> Result<()> {
        let spec = table.metadata.typed_spec(listed.spec_id).unwrap_or_default();
        manifest::read(&self.read(&listed.path).await?, listed, &spec, visit)
            .map_err(|problem| damaged(&listed.path, &problem))
    }

    pub fn tries(&self) -> Tries<'_> {
        Tries { lake: self, count: 0, was_refused: false }
    }
}

fn damaged(path: &str, problem: &str) -> Error {
    Error::Stop(format!("{path} cannot be read: {problem}"))
}

/// Bounds a loop that loads a table, finds that it still needs a change, and sends one.
pub struct Tries<'a> {
    lake: &'a Lake,
    count: u32,
    was_refused: bool,
}

impl Tries<'_> {
    /// Returns when it is time for the next load.
    pub async fn after(&mut self, table: &str, answer: Answer) -> Result<()> {
        self.count += 1;
        if let Answer::Refused(why) = &answer
            && self.was_refused
        {
            let clock =
                if why.contains("imestamp") { ". Is this machine's clock, or the catalog's, wrong?" } else { "" };
            return Err(Error::Stop(format!("{why}{clock}")));
        }
        if self.count >= TRIES {
            return Err(Error::Retry(format!("the Iceberg table `{table}` changed under each of {TRIES} commits")));
        }
        self.was_refused = matches!(answer, Answer::Refused(_));
        if answer != Answer::Accepted {
            self.lake.metrics.conflicts.inc();
            let longest_ms = 10 << self.count.min(6);
            self.lake.ambient.timer.sleep(Duration::from_millis(self.lake.ambient.random() % longest_ms)).await;
        }
        Ok(())
    }
}
