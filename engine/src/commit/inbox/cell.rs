//! Reads and writes one Iceberg output's row.

use std::sync::Arc;

use hogshead_topology::plan::Pipeline;

use crate::commit::identity::Identity;
use crate::commit::inbox_row::InboxRow;
use crate::commit::numbered::NumberedFiles;
use crate::error::{Error, Result};
use crate::store::envelope::{self, START_ANEW};
use crate::store::folder::is_spent;
use crate::store::paths::{Paths, in_destination};
use crate::store::{OffsetStore, Stores, Version};

/// How often one call races other writers.
pub(super) const RACES: usize = 8;

#[derive(Clone)]
pub struct InboxCell {
    pub stores: Stores,
    pub identity: Arc<Identity>,
    pub pipeline: Arc<Pipeline>,
    pub output: String,
}

impl InboxCell {
    pub fn new(stores: Stores, identity: Arc<Identity>, pipeline: Arc<Pipeline>, output: &str) -> Self {
        Self { stores, identity, pipeline, output: output.to_owned() }
    }

    pub fn paths(&self) -> Paths {
        Paths::new(&self.pipeline.name)
    }

    fn name(&self) -> String {
        match &self.pipeline.offset_store {
            Some(store) => {
                format!("the row {} of the HBase table `{}`", self.paths().inbox_key(&self.output), store.table)
            }
            None => format!(
                "the row {}",
                in_destination(&self.pipeline, &Paths::row(&self.paths().inbox_key(&self.output)))
            ),
        }
    }

    /// The version to write over, and the row as this generation has it.
    pub async fn read(&self) -> Result<(Option<Version>, InboxRow)> {
        let Some((version, bytes)) = self.stores.offsets.get(&self.paths().inbox_key(&self.output)).await? else {
            return Ok((None, self.first_row()));
        };
        let row: InboxRow = envelope::decode(&bytes, &self.name())?;
        if row.pipeline_id != self.identity.id {
            return Err(Error::Stop(format!(
                "{} belongs to the pipeline with id {}, and this one has id {}. Correct `destination` or `offset_store`, \
                 or {START_ANEW}",
                self.name(),
                row.pipeline_id,
                self.identity.id
            )));
        }
        Ok((Some(version), if row.generation < self.identity.generation { self.first_row() } else { row }))
    }

    fn first_row(&self) -> InboxRow {
        let carried = self.identity.carried.inboxes.get(&self.output).cloned().unwrap_or_default();
        let (pipeline_id, generation) = (self.identity.id.clone(), self.identity.generation);
        InboxRow { pipeline_id, generation, retired: false, owner: None, ..carried }
    }

    pub(super) fn refuse_if_migrated(&self, row: &InboxRow) -> Result<()> {
        if !row.retired && row.generation == self.identity.generation {
            return Ok(());
        }
        Err(Error::Stop(format!(
            "{} has been taken over by `hogshead migrate`. Run that again if it did not finish, then start with the new \
             topology",
            self.name()
        )))
    }

    /// Gives `Fenced` if another write came first. After any other error, this one may have landed or may land later.
    pub(super) async fn write(&self, expected: Option<&Version>, mut row: InboxRow) -> Result<(Version, InboxRow)> {
        row.write_id = self.stores.ambient.unique_id();
        row.written_at = self.stores.ambient.now();
        let (key, body) = (self.paths().inbox_key(&self.output), envelope::encode(&row)?);
        if let Some(version) = self.stores.offsets.check_and_put(&key, expected, &row.write_id, body).await? {
            return Ok((version, row));
        }
        match self.read().await? {
            // The client sent our write twice, and reported the second answer.
            (Some(version), stored) if stored.write_id == row.write_id && !is_spent(&version) => Ok((version, stored)),
            (version, _) if version.as_ref() != expected => Err(Error::Fenced),
            _ => Err(Error::Retry(format!("a write of {} was refused", self.name()))),
        }
    }

    /// Fences the row for good, and gives what the next generation starts from.
    pub(in crate::commit) async fn retire(&self) -> Result<InboxRow> {
        for _ in 0..RACES {
            let (version, row) = self.read_newest().await?;
            let retired = InboxRow { retired: true, owner: None, epoch: row.epoch + 1, ..row };
            match self.write(version.as_ref(), retired).await {
                Err(Error::Fenced) => {}
                written => return Ok(written?.1),
            }
        }
        Err(Error::Retry(format!("{} changed under each of {RACES} writes", self.name())))
    }

    /// Like [`Self::read`], but an older copy of the row gives way to its witness.
    pub(super) async fn read_newest(&self) -> Result<(Option<Version>, InboxRow)> {
        // The witness first, so that a row which is in use cannot seem to be behind it.
        let witnessed = self.read_witness().await?;
        let (version, row) = self.read().await?;
        match witnessed {
            Some((_, witnessed)) if row.is_behind(&witnessed) => {
                tracing::warn!("{} is an older copy that was put back; going on from its witness", self.name());
                Ok((version, InboxRow { owner: None, epoch: row.epoch.max(witnessed.epoch), ..witnessed }))
            }
            _ => Ok((version, row)),
        }
    }

    /// Only a row in HBase has a witness. Any other lies in `_inbox/`, beside its notes, where no restore reaches it.
    async fn read_witness(&self) -> Result<Option<(Version, InboxRow)>> {
        if self.pipeline.offset_store.is_none() {
            return Ok(None);
        }
        let folder = self.witness_folder();
        let Some((version, bytes)) = NumberedFiles(self.stores.storage.clone()).get(&folder).await? else {
            return Ok(None);
        };
        Ok(Some((version, envelope::decode(&bytes, &in_destination(&self.pipeline, &folder))?)))
    }

    /// Brings the witness up to a row that has been written.
    pub(super) async fn witness(&self, row: &InboxRow) -> Result<()> {
        if self.pipeline.offset_store.is_none() {
            return Ok(());
        }
        for _ in 0..RACES {
            let seen = self.read_witness().await?;
            if seen.as_ref().is_some_and(|(_, witnessed)| !witnessed.is_behind(row)) {
                return Ok(());
            }
            let (files, expected) = (NumberedFiles(self.stores.storage.clone()), seen.map(|(version, _)| version));
            if files
                .check_and_put(&self.witness_folder(), expected.as_ref(), "", envelope::encode(row)?)
                .await?
                .is_some()
            {
                return Ok(());
            }
        }
        Err(Error::Retry(format!("each of {RACES} writes of the witness of {} was refused", self.name())))
    }

    fn witness_folder(&self) -> String {
        format!("{}/witness", self.paths().inbox(&self.output))
    }
}
