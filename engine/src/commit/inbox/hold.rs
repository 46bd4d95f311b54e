//! One attempt's hold on an Iceberg output's row.

use std::time::Duration;

use futures::future::BoxFuture;

use super::cell::{InboxCell, RACES};
use crate::commit::checkpoint::Owner;
use crate::commit::heartbeat::{self, Beating, Watch, may_claim};
use crate::commit::inbox_row::InboxRow;
use crate::error::{Error, Result};
use crate::store::{Attempt, Version};

/// Set in the number under which an owner stages files, so that it is no lane's.
const NOT_A_LANE: u32 = 1 << 30;

/// Lives across all of one process's attempts.
pub struct InboxClaimant {
    pub cell: InboxCell,
    pub heartbeat: Duration,
    /// Unique to the process.
    owner: String,
    /// Whether the next claim takes the row whoever owns it, as a process's first does.
    insists: bool,
    watch: Watch,
}

pub enum InboxClaim {
    Won(InboxHold),
    StandBy(InboxRow),
}

impl InboxClaimant {
    pub fn new(cell: InboxCell, owner: String) -> Self {
        Self { heartbeat: heartbeat::period(&cell.pipeline), cell, owner, insists: true, watch: Watch::default() }
    }

    pub fn insist(&mut self) {
        self.insists = true;
    }

    pub async fn claim(&mut self) -> Result<InboxClaim> {
        let cell = &self.cell;
        for _ in 0..RACES {
            let (version, before) = cell.read_newest().await?;
            cell.refuse_if_migrated(&before)?;
            let unchanged_for = self.watch.unchanged_for(version.as_ref(), cell.stores.ambient.timer.uptime());
            if !may_claim(before.owner.as_ref(), &self.owner, self.insists, unchanged_for) {
                return Ok(InboxClaim::StandBy(before));
            }
            let owner = Owner { name: self.owner.clone(), heartbeat_ms: self.heartbeat.as_millis() as u64 };
            let (version, row) = match cell.write(version.as_ref(), before.claimed(owner)).await {
                Err(Error::Fenced) => continue,
                other => other?,
            };
            self.insists = false;
            let written = cell.stores.ambient.timer.uptime();
            let mut hold = InboxHold { cell: cell.clone(), version, row, heartbeat: self.heartbeat, written };
            hold.recover().await?;
            return Ok(InboxClaim::Won(hold));
        }
        Err(Error::Retry(format!("the row of `{}` changed under each of {RACES} claims", cell.output)))
    }
}

/// After any error the row is in doubt: drop this, and claim again.
pub struct InboxHold {
    pub cell: InboxCell,
    version: Version,
    row: InboxRow,
    heartbeat: Duration,
    /// The uptime at the row's last write.
    written: Duration,
}

impl InboxHold {
    pub fn row(&self) -> &InboxRow {
        &self.row
    }

    /// Under which the owner stages its own files.
    pub fn attempt(&self) -> Attempt {
        Attempt {
            pipeline: self.cell.pipeline.name.clone(),
            pipeline_id: self.cell.identity.id.clone(),
            lane: NOT_A_LANE + crc32fast::hash(self.cell.output.as_bytes()) % NOT_A_LANE,
            epoch: self.row.epoch,
        }
    }

    /// Begins a new epoch, which discards all that this one has staged.
    pub async fn renew(&mut self) -> Result<()> {
        self.write(InboxRow { epoch: self.row.epoch + 1, ..self.row.clone() }).await?;
        self.recover().await
    }

    async fn recover(&mut self) -> Result<()> {
        let storage = self.cell.stores.storage.clone();
        if let Some(hint) = &self.row.hint {
            storage.abort(hint).await?;
            self.row.hint = None;
        }
        self.cell.witness(&self.row).await?;
        if let Err(error) = storage.discard_before(&self.attempt()).await {
            tracing::warn!(output = self.cell.output, %error, "cannot discard old staged files");
        }
        Ok(())
    }

    pub async fn write(&mut self, row: InboxRow) -> Result<()> {
        let has_moved = self.row.is_behind(&row);
        (self.version, self.row) = self.cell.write(Some(&self.version), row).await?;
        self.written = self.cell.stores.ambient.timer.uptime();
        if has_moved { self.cell.witness(&self.row).await } else { Ok(()) }
    }

    /// Shows that the owner is alive, and finds out whether it is still the owner.
    pub async fn heartbeat(&mut self) -> Result<()> {
        self.write(self.row.clone()).await
    }

    pub fn until_heartbeat_is_due(&self) -> Duration {
        (self.written + self.heartbeat).saturating_sub(self.cell.stores.ambient.timer.uptime())
    }

    /// A heartbeat, if one is due.
    pub async fn keep_alive(&mut self) -> Result<()> {
        if self.until_heartbeat_is_due().is_zero() { self.heartbeat().await } else { Ok(()) }
    }

    /// Keeps the row's heartbeat during slow work.
    pub async fn beating<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        heartbeat::beside(self, work).await
    }

    /// The hint that the row names has been published, or never will be. The next write says so.
    pub fn forget_hint(&mut self) {
        self.row.hint = None;
    }

    pub async fn release(mut self) -> Result<()> {
        self.write(InboxRow { owner: None, epoch: self.row.epoch + 1, ..self.row.clone() }).await?;
        self.recover().await
    }
}

impl Beating for InboxHold {
    fn until_heartbeat(&self) -> BoxFuture<'static, ()> {
        self.cell.stores.ambient.timer.sleep(self.until_heartbeat_is_due())
    }

    async fn beat(&mut self) -> Result<()> {
        self.heartbeat().await
    }
}
