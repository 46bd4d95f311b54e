//! Takes a lane for this process, if it may.

use std::sync::Arc;
use std::time::Duration;

use hogshead_topology::plan::Pipeline;

use super::cell::CheckpointCell;
use super::checkpoint::{Checkpoint, Owner};
use super::heartbeat::{self, Watch, may_claim};
use super::identity::Identity;
use super::ledger::Ledger;
use super::old_copy::{self, RowIs};
use super::progress::Progress;
use super::room::discard_abandoned;
use crate::error::{Error, Result};
use crate::store::Stores;
use crate::store::folder::is_spent;

/// How often one call races other writers of the row.
const RACES: usize = 8;

/// Lives as long as its lane, across all the lane's attempts.
pub struct Claimant {
    pub stores: Stores,
    pub identity: Arc<Identity>,
    pub pipeline: Arc<Pipeline>,
    pub lane: u32,
    /// Unique to the process.
    pub owner: String,
    /// An owner must write its row at least this often.
    pub heartbeat: Duration,
    /// Until this process first owns the lane.
    starting: bool,
    marked: bool,
    /// Until the lane's trail has been searched, or its witness has made that needless.
    may_search: bool,
    /// Set from a claim's first write until the lane is recovered. If it is still set, the store may be full.
    is_claiming: bool,
    watch: Watch,
}

#[expect(clippy::large_enum_variant, reason = "one is made for each attempt, and taken apart at once")]
pub enum Claim {
    /// The lane is recovered, and ready to read from the ledger's progress.
    Won(Ledger),
    /// Another process owns the lane, and has come this far.
    StandBy(Progress),
}

impl Claimant {
    pub fn new(stores: Stores, identity: Arc<Identity>, pipeline: Arc<Pipeline>, lane: u32, owner: String) -> Self {
        let heartbeat = heartbeat::period(&pipeline);
        Self {
            stores,
            identity,
            pipeline,
            lane,
            owner,
            heartbeat,
            starting: true,
            marked: false,
            may_search: true,
            is_claiming: false,
            watch: Watch::default(),
        }
    }

    /// Claims and recovers a lane for a command, whoever owns it.
    pub(super) async fn seize(
        stores: &Stores,
        identity: &Arc<Identity>,
        pipeline: &Arc<Pipeline>,
        lane: u32,
        owner: &str,
    ) -> Result<Ledger> {
        match Self::new(stores.clone(), identity.clone(), pipeline.clone(), lane, owner.into()).claim().await? {
            Claim::Won(ledger) => Ok(ledger),
            Claim::StandBy(_) => Err(Error::Fenced),
        }
    }

    /// Claims and recovers the lane, if it is this process's to take. Gives `Fenced` if it is lost again meanwhile.
    pub async fn claim(&mut self) -> Result<Claim> {
        let cell = CheckpointCell {
            stores: self.stores.clone(),
            identity: self.identity.clone(),
            pipeline: self.pipeline.clone(),
            lane: self.lane,
        };
        for _ in 0..RACES {
            let (version, before) = cell.read_or_first().await?;
            let unchanged_for = self.watch.unchanged_for(version.as_ref(), self.stores.ambient.timer.uptime());
            if !may_claim(before.owner.as_ref(), &self.owner, self.starting, unchanged_for) {
                return Ok(Claim::StandBy(before.progress));
            }
            let witness = match old_copy::check(&cell, version.as_ref(), &before, &mut self.may_search).await? {
                RowIs::Newest(witness) => *witness,
                RowIs::Changed => continue,
            };
            if let Some(version) = &version
                && (self.is_claiming || is_spent(version))
                && let Err(error) = discard_abandoned(&cell, version, &before).await
            {
                tracing::warn!(pipeline = self.pipeline.name, lane = self.lane, %error, "cannot discard old staged files");
            }

            self.is_claiming = true;
            let owner = Owner { name: self.owner.clone(), heartbeat_ms: self.heartbeat.as_millis() as u64 };
            let outputs = self.pipeline.outputs.iter().map(|output| output.name.clone()).collect();
            let seen = match cell.write(version.as_ref(), Checkpoint { outputs, ..before.claimed(owner) }).await {
                Err(Error::Fenced) => {
                    self.is_claiming = false;
                    continue;
                }
                other => other?,
            };
            self.starting = false;
            self.report_new_outputs(&before, &seen.row);
            if !self.marked {
                cell.mark().await?;
                self.marked = true;
            }
            let mut ledger = Ledger::new(cell, seen, witness, self.heartbeat);
            ledger.recover().await?;
            self.stores.storage.begin(ledger.attempt()).await?;
            self.is_claiming = false;
            return Ok(Claim::Won(ledger));
        }
        Err(Error::Retry(format!("the lane's row changed under each of {RACES} claims")))
    }

    fn report_new_outputs(&self, before: &Checkpoint, after: &Checkpoint) {
        if before.outputs.is_empty() || before.commits == 0 {
            return;
        }
        for output in after.outputs.iter().filter(|output| !before.outputs.contains(output)) {
            tracing::warn!(
                pipeline = self.pipeline.name,
                lane = self.lane,
                output,
                "this output is new and starts at the pipeline's current offsets; for its history, give it a pipeline \
                 of its own"
            );
        }
    }
}
