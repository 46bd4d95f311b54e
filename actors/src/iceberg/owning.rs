//! One attempt as the owner of an Iceberg output: a batch each interval, and upkeep in between.

use std::sync::Arc;
use std::time::Duration;

use hogshead_engine::iceberg::owner::Owner;
use hogshead_engine::iceberg::upkeep::Rewritten;
use hogshead_engine::{Error, Result};
use tokio::time::{Instant, sleep, sleep_until};

use super::Supervisor;
use super::compaction::Compaction;
use crate::health::State;

/// Lanes commit at about the same moment. After the first, the others get a tenth of the interval, up to this long.
const GATHERING: Duration = Duration::from_secs(5);

/// How soon an owner asks again for the turn to compact, which another output may have.
const TURN_PAUSE: Duration = Duration::from_millis(200);

pub struct Owning<'a> {
    supervisor: &'a mut Supervisor,
    owner: Owner,
    compaction: Option<Compaction>,
}

impl<'a> Owning<'a> {
    pub fn new(supervisor: &'a mut Supervisor, owner: Owner) -> Self {
        Self { supervisor, owner, compaction: None }
    }

    pub async fn run(mut self) -> Result<()> {
        let (pipeline, lanes_done) = (self.supervisor.pipeline.clone(), self.supervisor.lanes_done.clone());
        let (interval, heartbeat) = (pipeline.plan.commit_interval, self.supervisor.claimant.heartbeat);
        let mut committed = pipeline.committed.subscribe();
        // The next look for notes: of other processes' lanes each heartbeat, and of ours once they have committed.
        let mut look_at = Instant::now();
        while !lanes_done.is_cancelled() {
            let due_at = self.supervisor.landed.map_or(look_at, |landed| look_at.max(landed + interval));
            let mut beat_at = Instant::now() + self.owner.hold.until_heartbeat_is_due();
            if due_at <= Instant::now() || self.owner.hold.row().pending.is_some() {
                while self.land().await? {}
                look_at = Instant::now() + heartbeat;
                continue;
            }
            if self.compaction.is_none() && self.supervisor.upkeep.due(&self.owner).is_some() {
                if self.look_after_a_table().await? {
                    continue;
                }
                beat_at = beat_at.min(Instant::now() + TURN_PAUSE);
            }
            tokio::select! {
                () = sleep_until(due_at) => {}
                () = sleep_until(beat_at) => self.owner.hold.keep_alive().await?,
                _ = committed.changed() => look_at = look_at.min(Instant::now() + GATHERING.min(interval / 10)),
                rewritten = Compaction::ended(&mut self.compaction) => self.finish_compaction(rewritten).await?,
                () = lanes_done.cancelled() => {}
            }
        }
        self.end().await
    }

    /// Gives `true` if more notes wait.
    async fn land(&mut self) -> Result<bool> {
        let began = Instant::now();
        let landed = self.owner.land().await;
        self.supervisor.show_waiting(self.owner.hold.row());
        let landed = landed?;
        self.supervisor.pipeline.process.health.set(&self.supervisor.part, State::Running);
        let Some(landed) = landed else { return Ok(false) };
        tracing::debug!(part = self.supervisor.part, tables = landed.tables.len(), "landed a batch");
        self.supervisor.landed = Some(began);
        self.supervisor.upkeep.count(&landed);
        Ok(landed.has_more)
    }

    /// Gives `false` if no table is due, or another output is compacting.
    async fn look_after_a_table(&mut self) -> Result<bool> {
        let pipeline = self.supervisor.pipeline.clone();
        let Some(table) = self.supervisor.upkeep.due(&self.owner) else { return Ok(false) };
        let Ok(turn) = pipeline.process.compaction.clone().try_acquire_owned() else { return Ok(false) };
        let share = pipeline.process.memory.writers_share();
        let (memory, plan) = (pipeline.process.memory.clone(), pipeline.plan.clone());
        let budget = Arc::new(move || memory.writer_bytes(&plan));
        if let Some(job) = self.supervisor.upkeep.round(&mut self.owner, &table, budget).await? {
            self.compaction = Some(Compaction::start(job, turn, share)?);
        }
        Ok(true)
    }

    async fn finish_compaction(&mut self, rewritten: Result<(String, Rewritten)>) -> Result<()> {
        self.compaction = None;
        let (table, rewritten) = rewritten?;
        self.supervisor.upkeep.finish(&mut self.owner, &table, rewritten).await
    }

    /// A run to the end also does the upkeep that is due, since no daemon may ever do it. A stop does not wait for that.
    async fn end(mut self) -> Result<()> {
        let process = self.supervisor.pipeline.process.clone();
        let owed = self.supervisor.owed().await?.clone();
        while self.owner.hold.row().waiting(&owed) > 0 {
            let before = self.supervisor.landed;
            self.land().await?;
            if self.supervisor.landed == before {
                return Err(Error::Stop("a lane's row no longer shows the notes that it has committed".into()));
            }
        }
        process.health.set_unpublished(&self.supervisor.part, false);
        self.supervisor.upkeep.hurry();
        while !process.stop.is_cancelled() {
            if self.compaction.is_none() && self.supervisor.upkeep.due(&self.owner).is_none() {
                break;
            }
            if self.compaction.is_none() && self.look_after_a_table().await? {
                continue;
            }
            tokio::select! {
                () = sleep(TURN_PAUSE) => self.owner.hold.keep_alive().await?,
                rewritten = Compaction::ended(&mut self.compaction) => self.finish_compaction(rewritten).await?,
            }
        }
        if let Some(compaction) = self.compaction.take() {
            compaction.cancel().await;
        }
        // All is landed. A row that is not released only makes a standby wait for it to fall silent.
        if let Err(error) = self.owner.hold.release().await {
            tracing::warn!(part = self.supervisor.part, %error, "could not release the row");
        }
        Ok(())
    }
}
