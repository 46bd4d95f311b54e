//! A lane's witness: a copy of its row that lies outside `_hogshead/`, and so shows when an older row is put back.
//!
//! It follows the row at each claim, and between Decide and Publish. So it is never ahead of a row that nobody has
//! meddled with, and no reader has seen a file that it does not know of.

mod standing;

use std::sync::Arc;

use self::standing::Standing;
pub(super) use self::standing::is_behind;
use super::cell::{CheckpointCell, Seen};
use super::checkpoint::Checkpoint;
use super::names::{forward_remedy, identity_name, row_name};
use super::numbered::NumberedFiles;
use crate::error::{Error, Result};
use crate::store::OffsetStore;
use crate::store::envelope::{self, RUN_NEWER, START_ANEW};
use crate::store::paths::in_destination;

/// How often one call races the late writes of earlier attempts.
const RACES: usize = 8;

pub(super) struct Witness {
    cell: CheckpointCell,
    store: Arc<dyn OffsetStore>,
    key: String,
    /// As last read or written.
    seen: Option<Seen>,
}

impl Witness {
    pub async fn read(cell: &CheckpointCell) -> Result<Self> {
        let (paths, stores) = (cell.paths(), &cell.stores);
        // Always in the destination, since a whole HBase table may be put back.
        let (store, key): (Arc<dyn OffsetStore>, _) = match cell.pipeline.offset_store {
            None => (stores.offsets.clone(), paths.witness_key(cell.lane)),
            Some(_) => (Arc::new(NumberedFiles(stores.storage.clone())), paths.numbered_witness(cell.lane)),
        };
        let mut witness = Self { cell: cell.clone(), store, key, seen: None };
        witness.read_again().await?;
        Ok(witness)
    }

    /// `None` for a lane that has never been claimed, or only by a release that kept no witness.
    pub fn row(&self) -> Option<&Checkpoint> {
        self.seen.as_ref().map(|seen| &seen.row)
    }

    /// The stop for a row that is behind this witness. It holds only if the row has not changed since it was read.
    pub fn objection_to(&self, row: &Checkpoint) -> Option<Error> {
        let witnessed = self.row().filter(|witnessed| is_behind(row, witnessed))?;
        Some(Error::Stop(format!(
            "{} is an older copy that was put back: it is at commit {} of epoch {}, but {} shows that the lane reached \
             commit {} of epoch {}. Going on would land records twice. {}",
            row_name(&self.cell.pipeline, self.cell.lane),
            row.commits,
            row.epoch,
            self.name(),
            witnessed.commits,
            witnessed.epoch,
            forward_remedy(&self.cell.pipeline),
        )))
    }

    /// Brings the witness up to a row that this attempt has written.
    pub async fn follow(&mut self, written: &Seen) -> Result<()> {
        let row = &written.row;
        for _ in 0..RACES {
            if let Some(objection) = self.objection_to(row) {
                let is_unchanged = self.cell.read().await?.is_some_and(|now| now.version == written.version);
                return Err(if is_unchanged { objection } else { Error::Fenced });
            }
            if self.row().is_some_and(|witnessed| Standing::of(witnessed) == Standing::of(row)) {
                return Ok(());
            }
            if self.row().is_none_or(|witnessed| witnessed.generation < row.generation) {
                self.cell.identity.copy_to_witnesses(&self.cell.stores, &self.cell.pipeline).await?;
            }
            let expected = self.seen.as_ref().map(|seen| &seen.version);
            let write_id = self.cell.stores.ambient.unique_id();
            match self.store.check_and_put(&self.key, expected, &write_id, envelope::encode(row)?).await? {
                Some(version) => {
                    self.seen = Some(Seen { version, row: row.clone() });
                    return Ok(());
                }
                None => self.read_again().await?,
            }
        }
        Err(Error::Retry(format!("each of {RACES} writes of {} was refused", self.name())))
    }

    async fn read_again(&mut self) -> Result<()> {
        let stored = match self.store.get(&self.key).await {
            Err(Error::Stop(_)) => return Err(self.damaged("is damaged")),
            other => other?,
        };
        self.seen = match stored {
            None => None,
            Some((version, bytes)) => Some(Seen { version, row: self.parse(&bytes)? }),
        };
        Ok(())
    }

    fn parse(&self, bytes: &[u8]) -> Result<Checkpoint> {
        match envelope::parse::<Checkpoint>(bytes) {
            Ok(row) if row.pipeline_id == self.cell.identity.id => Ok(row),
            Ok(row) => Err(Error::Stop(format!(
                "{} is of the pipeline with id {}, but {} has id {}. Put back the `_hogshead/` that belongs to it, or \
                 {START_ANEW}",
                self.name(),
                row.pipeline_id,
                identity_name(&self.cell.pipeline),
                self.cell.identity.id
            ))),
            Err(why) if why.is_newer() => Err(Error::Stop(format!("{} {why}. {RUN_NEWER}", self.name()))),
            Err(why) => Err(self.damaged(&why.to_string())),
        }
    }

    fn damaged(&self, how: &str) -> Error {
        Error::Stop(format!(
            "{} {how}. Remove it; the lane's row is then checked against the manifests and the published files",
            self.name()
        ))
    }

    fn name(&self) -> String {
        let path = match self.cell.pipeline.offset_store {
            None => self.cell.paths().witness(self.cell.lane),
            Some(_) => self.key.clone(),
        };
        in_destination(&self.cell.pipeline, &path)
    }
}
