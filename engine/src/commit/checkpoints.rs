//! The one way to read the checkpoints of all a pipeline's lanes. It writes nothing.

use std::sync::Arc;

use futures::{StreamExt, stream};
use hogshead_topology::plan::Pipeline;

use super::cell::CheckpointCell;
use super::checkpoint::Checkpoint;
use super::identity::Identity;
use super::inbox::{InboxCell, NoteCounts};
use super::old_copy;
use super::progress::Progress;
use crate::error::{Error, Result};
use crate::store::{PARALLEL_CALLS, Stores, in_parallel};

#[derive(Clone)]
pub struct Checkpoints {
    pub stores: Stores,
    pub identity: Arc<Identity>,
    pub pipeline: Arc<Pipeline>,
}

impl Checkpoints {
    /// Refuses a topology that would look for the rows in another place than the identity says.
    pub fn new(stores: &Stores, identity: Identity, pipeline: &Arc<Pipeline>) -> Result<Self> {
        identity.check(pipeline)?;
        Ok(Self { stores: stores.clone(), identity: Arc::new(identity), pipeline: pipeline.clone() })
    }

    /// `None` for a pipeline that has never run.
    pub async fn open(stores: &Stores, pipeline: &Arc<Pipeline>) -> Result<Option<Self>> {
        Identity::read(stores, pipeline).await?.map(|identity| Self::new(stores, identity, pipeline)).transpose()
    }

    pub async fn require(stores: &Stores, pipeline: &Arc<Pipeline>) -> Result<Self> {
        Self::new(stores, Identity::require(stores, pipeline).await?, pipeline)
    }

    pub(super) fn cell(&self, lane: u32) -> CheckpointCell {
        let Self { stores, identity, pipeline } = self.clone();
        CheckpointCell { stores, identity, pipeline, lane }
    }

    /// By lane, each with all the checks that a claim would make. `None` for a lane that has never been claimed.
    pub async fn read_each(&self) -> Vec<Result<Option<Checkpoint>>> {
        let read = async |lane| Ok(self.cell(lane).read().await?.map(|seen| seen.row));
        let reads: Vec<_> = (0..self.pipeline.lanes).map(read).collect();
        stream::iter(reads).buffered(PARALLEL_CALLS).collect().await
    }

    /// Of the lanes that have been claimed. Fails if any cannot be read.
    pub async fn read_all(&self) -> Result<Vec<Checkpoint>> {
        self.read_each().await.into_iter().filter_map(Result::transpose).collect()
    }

    /// By lane, also of those that `migrate` has removed: the last of this output's notes that can be taken. A lane
    /// that is stopped by its row is left out; its owner reports why.
    pub async fn finished_notes(&self, output: &str) -> Result<NoteCounts> {
        let carried = self.identity.carried.lanes.iter();
        let mut counts: NoteCounts = carried.filter_map(|(&lane, it)| Some((lane, *it.notes.get(output)?))).collect();
        for checkpoint in self.read_each().await {
            match checkpoint {
                Ok(Some(row)) => counts.extend(row.finished_notes().get(output).map(|&last| (row.lane, last))),
                Ok(None) | Err(Error::Stop(_)) => {}
                Err(outage) => return Err(outage),
            }
        }
        Ok(counts)
    }

    pub fn inbox(&self, output: &str) -> InboxCell {
        InboxCell::new(self.stores.clone(), self.identity.clone(), self.pipeline.clone(), output)
    }

    /// Gives the `Stop` that a claim would, if a lane's row cannot be read or is an older copy.
    pub async fn refuse_old_copies(&self) -> Result<()> {
        let check = async |lane| {
            let cell = self.cell(lane);
            let (version, row) = cell.read_or_first().await?;
            old_copy::check(&cell, version.as_ref(), &row, &mut true).await.map(drop)
        };
        in_parallel((0..self.pipeline.lanes).map(check)).await.map(drop)
    }

    /// How far readers can see, over all lanes. A lane that is stopped by its row counts as having published nothing,
    /// which holds every watermark back; its owner reports why.
    pub async fn published(&self) -> Result<Progress> {
        let mut all = Progress::default();
        for checkpoint in self.read_each().await {
            match checkpoint {
                Ok(Some(checkpoint)) => all.merge(&checkpoint.published()),
                Ok(None) | Err(Error::Stop(_)) => {}
                Err(outage) => return Err(outage),
            }
        }
        Ok(all)
    }
}
