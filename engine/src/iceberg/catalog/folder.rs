//! Tables with no catalog, in Hadoop's layout: `metadata/vN.metadata.json`, and `version-hint.text` for readers.
//!
//! Whoever creates the next number has made the next version. Old versions are removed, so a frozen process can wake and
//! win an old number. That harms nobody as long as the hint never goes back: only versions below the hint are removed,
//! and a load believes no version that the hint has passed. The output's owner alone moves the hint, under its fence.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Map, json};

use super::{Answer, Catalog, NewTable, Table, stop};
use crate::error::{Error, Result};
use crate::iceberg::spec::metadata::{Change, Metadata};
use crate::iceberg::spec::partition::FIRST_FIELD_ID;
use crate::store::Storage;
use crate::store::ambient::Ambient;
use crate::store::warehouse::path_under;

/// For readers that have read the hint, and not yet its version.
const KEPT_VERSIONS: u64 = 10;

const LOADS: usize = 8;

pub struct FolderCatalog {
    pub storage: Arc<dyn Storage>,
    pub ambient: Ambient,
    /// The address of the output's folder.
    pub folder: String,
    /// Whether each table has a folder of its own inside that.
    pub has_many: bool,
}

/// Where a loaded table stands among its versions.
#[derive(Debug, Clone)]
pub struct Numbering {
    folder: String,
    pub version: u64,
    /// Zero while there is no hint.
    pub hinted: u64,
}

impl Numbering {
    pub fn hint_path(&self) -> String {
        format!("{}/version-hint.text", self.folder)
    }

    fn path(&self, version: u64) -> String {
        format!("{}/v{version}.metadata.json", self.folder)
    }

    /// Those that may go once the hint has moved up to this version.
    pub fn passed_versions(&self) -> impl Iterator<Item = String> {
        let [first, end] = [self.hinted, self.version].map(|it| it.saturating_sub(KEPT_VERSIONS).max(1));
        (first..end).map(|version| self.path(version))
    }

    /// Whether a file of the metadata's folder is a version that the hint has long passed.
    pub fn is_passed(&self, name: &str) -> bool {
        let version = name.strip_prefix('v').and_then(|name| name.strip_suffix(".metadata.json")?.parse::<u64>().ok());
        version.is_some_and(|version| version.saturating_add(KEPT_VERSIONS) < self.hinted)
    }
}

impl FolderCatalog {
    fn location(&self, name: &str) -> String {
        if self.has_many { format!("{}/{name}", self.folder) } else { self.folder.clone() }
    }

    fn numbering(&self, name: &str) -> Numbering {
        Numbering { folder: format!("{}/metadata", self.location(name)), version: 0, hinted: 0 }
    }

    async fn hint(&self, name: &str) -> Result<u64> {
        let path = self.numbering(name).hint_path();
        let Some(text) = self.storage.read(&path).await? else { return Ok(0) };
        let hinted = str::from_utf8(&text).ok().and_then(|text| text.trim().parse().ok());
        hinted.ok_or_else(|| stop(name, format!("has no number in {path}; write the highest version's there")))
    }

    /// Covers a hint that is lost or was put back, which would otherwise pass for a table that is new or old.
    async fn highest_listed(&self, numbering: &Numbering) -> Result<u64> {
        let number = |name: &String| name.strip_prefix('v')?.strip_suffix(".metadata.json")?.parse().ok();
        Ok(self.storage.list(&numbering.folder).await?.iter().filter_map(number).max().unwrap_or(0))
    }

    async fn has(&self, numbering: &Numbering, version: u64) -> Result<bool> {
        Ok(self.storage.read_range(&numbering.path(version), 0..1).await?.is_some())
    }

    async fn write(&self, numbering: &Numbering, metadata: &Metadata) -> Result<Answer> {
        if !self.storage.creates_exclusively().await? {
            return Err(Error::Stop(format!(
                "{} takes a write that it should refuse, so two processes could both commit to a table there. Add a \
                 [catalog]",
                self.folder
            )));
        }
        let json = serde_json::to_vec(metadata).expect("its keys are all text");
        let is_ours = self.storage.create(&numbering.path(numbering.version + 1), json.into()).await?;
        Ok(if is_ours { Answer::Accepted } else { Answer::Conflict })
    }
}

#[async_trait]
impl Catalog for FolderCatalog {
    async fn load(&self, name: &str) -> Result<Option<Table>> {
        let mut numbering = self.numbering(name);
        for _ in 0..LOADS {
            numbering.hinted = self.hint(name).await?;
            numbering.version = numbering.hinted;
            if numbering.hinted == 0 || !self.has(&numbering, numbering.hinted).await? {
                numbering.version = self.highest_listed(&numbering).await?;
            }
            while self.has(&numbering, numbering.version + 1).await? {
                numbering.version += 1;
            }
            let json = self.storage.read(&numbering.path(numbering.version)).await?;
            if self.hint(name).await? != numbering.hinted {
                continue;
            }
            if numbering.version == 0 && numbering.hinted == 0 {
                return Ok(None);
            }
            let Some(json) = json.filter(|_| numbering.version >= numbering.hinted) else {
                return Err(stop(name, format!("lacks {}, which its hint names", numbering.path(numbering.hinted))));
            };
            let metadata = Metadata::parse(&json).map_err(|problem| stop(name, problem))?;
            if path_under(&self.location(name), &metadata.location).is_none() {
                let (is, was) = (self.location(name), metadata.location);
                return Err(stop(name, format!("lies at {is}, but its metadata names files at {was}; move it back")));
            }
            return Ok(Some(Table { name: name.to_owned(), metadata, numbering: Some(numbering) }));
        }
        Err(Error::Retry(format!("the Iceberg table `{name}` changed under each of {LOADS} loads")))
    }

    async fn create(&self, name: &str, table: NewTable) -> Result<Answer> {
        let random = u128::from(self.ambient.random()) << 64 | u128::from(self.ambient.random());
        let last_partition_id = FIRST_FIELD_ID - 1 + table.spec.fields.len() as i32;
        let rest = [
            ("last-partition-id", json!(last_partition_id)),
            ("sort-orders", json!([{ "order-id": 0, "fields": [] }])),
            ("default-sort-order-id", json!(0)),
        ];
        let metadata = Metadata {
            format_version: table.format_version,
            table_uuid: uuid::Builder::from_random_bytes(random.to_le_bytes()).into_uuid().to_string(),
            location: self.location(name),
            last_updated_ms: self.ambient.now().as_millisecond(),
            last_column_id: table.last_column_id,
            schemas: vec![table.schema],
            partition_specs: vec![table.spec],
            properties: table.properties,
            next_row_id: (table.format_version >= 3).then_some(0),
            rest: Map::from_iter(rest.map(|(key, value)| (key.to_owned(), value))),
            ..Metadata::default()
        };
        self.write(&self.numbering(name), &metadata).await
    }

    async fn commit(&self, table: &Table, change: &Change) -> Result<Answer> {
        let numbering = table.numbering.as_ref().expect("it was loaded from here");
        let mut metadata = table.metadata.clone();
        let before =
            json!({ "metadata-file": numbering.path(numbering.version), "timestamp-ms": metadata.last_updated_ms });
        metadata.metadata_log.push(before);
        metadata.metadata_log.drain(..metadata.metadata_log.len().saturating_sub(KEPT_VERSIONS as usize));
        metadata.apply(&change.updates, self.ambient.now().as_millisecond());
        self.write(numbering, &metadata).await
    }
}
