//! Gets one Iceberg output's files into its tables. Every process runs this, and one of them owns the output's row.

mod compaction;
mod owning;

use std::sync::Arc;
use std::time::Duration;

use hogshead_engine::commit::inbox::{InboxClaim, InboxClaimant, InboxRow, NoteCounts};
use hogshead_engine::iceberg::landing::Tables;
use hogshead_engine::iceberg::owner::Owner;
use hogshead_engine::iceberg::upkeep::Upkeep;
use hogshead_engine::{Error, Result};
use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::owning::Owning;
use crate::context::Pipeline;
use crate::health::State;
use crate::retry::{BackOff, catching_panics};

/// How often a process that stands by looks at the row, at least.
const STAND_BY_PAUSE: Duration = Duration::from_secs(2);

/// At its end, a process looks this often whether another has landed its files…
const ENDING_PAUSE: Duration = Duration::from_millis(100);
/// …and takes the row from it after this long.
const ENDING_PATIENCE: Duration = Duration::from_secs(3);

/// Other engines remove files that have been in no table for some days; Spark's default is three. Records are safer in
/// Kafka than in more of those.
const PAUSE_LANES_AFTER: SignedDuration = SignedDuration::from_hours(24);

struct Supervisor {
    pipeline: Arc<Pipeline>,
    tables: Arc<Tables>,
    /// Its name in logs and at `/readyz`.
    part: String,
    lanes_done: CancellationToken,
    claimant: InboxClaimant,
    upkeep: Upkeep,
    /// When the last batch was begun.
    landed: Option<Instant>,
    /// Once the lanes are done: the notes that must be in the tables before the process ends.
    owed: Option<NoteCounts>,
    insisted: Option<Instant>,
}

/// Ends once `lanes_done` is cancelled and all that the lanes have committed is in the tables.
pub async fn run(pipeline: Arc<Pipeline>, tables: Arc<Tables>, lanes_done: CancellationToken) {
    let output = &tables.lake.output().name;
    let mut supervisor = Supervisor {
        part: format!("iceberg {}/{output}", pipeline.plan.name),
        claimant: InboxClaimant::new(pipeline.checkpoints().inbox(output), pipeline.process.name.clone()),
        upkeep: Upkeep::default(),
        landed: None,
        owed: None,
        insisted: None,
        pipeline: pipeline.clone(),
        tables: tables.clone(),
        lanes_done,
    };
    // Until the end shows otherwise, since the process may be cut off before that.
    pipeline.process.health.set_unpublished(&supervisor.part, true);
    pipeline.process.health.set(&supervisor.part, State::Starting);
    tokio::select! {
        () = supervisor.supervise() => {}
        () = keep_refreshing(&pipeline, &tables) => {}
    }
}

async fn keep_refreshing(pipeline: &Pipeline, tables: &Tables) {
    loop {
        tokio::time::sleep(pipeline.plan.commit_interval.max(Duration::from_secs(1))).await;
        if let Err(error) = tables.refresh().await {
            // The owner meets the same, and shows it.
            tracing::debug!(pipeline = pipeline.plan.name, %error, "cannot look for changes to the tables");
        }
    }
}

impl Supervisor {
    async fn supervise(&mut self) {
        let process = self.pipeline.process.clone();
        let mut back_off = BackOff::new(&process);
        loop {
            let landed_before = self.landed;
            let outcome = catching_panics(self.attempt()).await;
            if self.landed != landed_before {
                back_off.reset();
            }
            match outcome {
                Ok(()) => {
                    process.health.set_unpublished(&self.part, false);
                    process.health.set(&self.part, State::Done);
                    return;
                }
                Err(Error::Fenced) => self.stand_by().await,
                Err(Error::Retry(problem)) => match back_off.check_attempts(&process, &problem) {
                    Ok(()) => back_off.pause(&process.health, &self.part, problem).await,
                    Err(error) => return self.show_stop(&error),
                },
                Err(error @ Error::Stop(_)) => {
                    self.show_stop(&error);
                    if self.lanes_done.is_cancelled() {
                        return;
                    }
                    // The remedy lies with the table or the catalog, so it takes effect with no restart.
                    self.lanes_done.run_until_cancelled(tokio::time::sleep(3 * self.claimant.heartbeat)).await;
                }
            }
        }
    }

    fn show_stop(&self, error: &Error) {
        if self.pipeline.process.health.set(&self.part, State::Stopped(error.to_string())) {
            tracing::error!(part = self.part, "stopped: {error}");
        }
    }

    async fn stand_by(&mut self) {
        // Of several shards all but one stand by, and are none the less ready for it.
        self.pipeline.process.health.set(&self.part, State::Running);
        if !self.lanes_done.is_cancelled() {
            let pause = STAND_BY_PAUSE.min(self.claimant.heartbeat / 2);
            self.lanes_done.run_until_cancelled(tokio::time::sleep(pause)).await;
            return;
        }
        // The owner may not be due for minutes. One that has just taken the row is ending too, and gets its time.
        if self.insisted.is_none_or(|then| then.elapsed() > ENDING_PATIENCE.mul_f64(1.0 + fastrand::f64())) {
            self.insisted = Some(Instant::now());
            self.claimant.insist();
        }
        tokio::time::sleep(ENDING_PAUSE).await;
    }

    /// Gives `Fenced` if it must stand by.
    async fn attempt(&mut self) -> Result<()> {
        if self.lanes_done.is_cancelled() && self.is_settled().await? {
            return Ok(());
        }
        let hold = match self.claimant.claim().await? {
            InboxClaim::Won(hold) => hold,
            InboxClaim::StandBy(row) => {
                self.show_waiting(&row);
                return Err(Error::Fenced);
            }
        };
        self.show_waiting(hold.row());
        let owner = Owner::new(self.tables.lake.clone(), hold, self.pipeline.checkpoints());
        Owning::new(self, owner).run().await
    }

    async fn owed(&mut self) -> Result<&NoteCounts> {
        if self.owed.is_none() {
            let mut finished = self.pipeline.checkpoints().finished_notes(&self.claimant.cell.output).await?;
            finished.retain(|&lane, _| self.pipeline.process.options.runs(lane) || lane >= self.pipeline.plan.lanes);
            self.owed = Some(finished);
        }
        Ok(self.owed.get_or_insert_default())
    }

    /// Whether nothing of this process waits, and the row is not ours to release.
    async fn is_settled(&mut self) -> Result<bool> {
        let (_, row) = self.claimant.cell.read().await?;
        let is_ours = row.owner.as_ref().is_none_or(|owner| owner.name == self.pipeline.process.name);
        Ok(!is_ours && row.waiting(self.owed().await?) == 0)
    }

    fn show_waiting(&self, row: &InboxRow) {
        let waited = row
            .pending
            .as_ref()
            .map_or(SignedDuration::ZERO, |batch| Timestamp::now().duration_since(batch.decided_at));
        self.tables.lake.metrics.waiting_seconds.set(waited.as_secs_f64().max(0.0));
        let (output, mut paused) = (&self.claimant.cell.output, self.pipeline.paused.lock());
        if waited > PAUSE_LANES_AFTER {
            paused.insert(
                output.clone(),
                format!("it is paused, since the tables of `{output}` have taken nothing for a day"),
            );
        } else {
            paused.remove(output);
        }
    }
}
