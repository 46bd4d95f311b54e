//! Holds a lane's row: decides and publishes its commits one at a time, and keeps its heartbeat in between.

use std::sync::Arc;
use std::time::Duration;

use hogshead_engine::commit::{Commit, Ledger};
use hogshead_engine::kafka::Partition;
use hogshead_engine::lane::route::Stream;
use hogshead_engine::lane::staging::{Sealed, Summary};
use hogshead_engine::metrics::METRICS;
use hogshead_engine::{Result, clock};
use tokio::sync::mpsc;

use crate::consumer::Consumer;
use crate::context::Lane;
use crate::scope::{Finish, Guard, Outcome};

pub struct CommitRequest {
    pub sealed: Option<Sealed>,
    /// Set on the attempt's last request.
    pub then: Option<Outcome>,
}

pub struct Committer {
    pub scope: Guard,
    pub lane: Arc<Lane>,
    pub ledger: Ledger,
    pub heartbeat: Duration,
    pub partitions: Arc<[Partition]>,
    /// `None` for a lane with no partitions.
    pub consumer: Option<Consumer>,
}

impl Committer {
    /// Gives `None` when the attempt has ended some other way.
    pub async fn run(mut self, mut requests: mpsc::Receiver<CommitRequest>) -> Option<()> {
        let outcome = loop {
            let Ok(request) = self.scope.unless_over(tokio::time::timeout(self.heartbeat, requests.recv())).await?
            else {
                self.scope.clone().watch("writing the lane's row", self.ledger.heartbeat()).await?;
                continue;
            };
            let CommitRequest { sealed, then } = request?;
            if let Some(sealed) = sealed {
                let summary = self.commit(sealed).await?;
                self.report(&summary);
            }
            if let Some(outcome) = then {
                break outcome;
            }
            if let Err(paused) = self.lane.pipeline.refuse_if_paused() {
                break Err(paused);
            }
        };
        if let Ok(Finish::Rewritten(slot)) = outcome {
            self.scope.clone().watch("writing the lane's row", self.note_rewritten(slot)).await?;
        }
        // A lane that has stalled is released too, so that its heartbeat does not keep out a process that could go on.
        if matches!(outcome, Ok(Finish::Done | Finish::Stalled)) {
            if let Some(consumer) = &self.consumer {
                consumer.committed_last(self.ledger.progress().next_offsets(&self.partitions)).await;
            }
            // All is committed. A row that is not released only makes a standby wait for it to fall silent.
            if let Ok(Err(error)) = tokio::time::timeout(self.scope.stall_timeout, self.ledger.release()).await {
                tracing::warn!(part = self.lane.part, %error, "could not release the lane");
            }
        }
        self.scope.end(outcome);
        Some(())
    }

    async fn commit(&mut self, sealed: Sealed) -> Option<Summary> {
        let (Lane { pipeline, part, .. }, scope) = (&*self.lane, self.scope.clone());
        let closing = sealed.close(&mut self.ledger, &self.partitions, &pipeline.markers, scope.stall_timeout);
        let closed = scope.unless_over(closing).await?.map_err(|error| scope.end(Err(error))).ok()?;
        pipeline.process.health.set_unpublished(part, closed.has_files());
        let summary = scope.watch("committing", closed.commit(&mut self.ledger)).await?;
        pipeline.process.health.set_unpublished(part, false);
        Some(summary)
    }

    /// The next attempt finds this in the row, and stops the topic.
    async fn note_rewritten(&mut self, slot: usize) -> Result<()> {
        let from = self.ledger.progress().clone();
        let mut to = from.clone();
        to.entry(&self.partitions[slot]).is_rewritten = true;
        self.ledger.commit(Commit { from, to, ..Commit::default() }).await
    }

    fn report(&self, summary: &Summary) {
        let (lane, pipeline) = (&self.lane, &self.lane.pipeline);
        tracing::debug!(part = lane.part, messages = summary.messages, files = summary.files.len(), "committed");
        lane.note_success();
        lane.committed.send_replace(self.ledger.progress().clone());
        pipeline.committed.send_replace(());
        if let Some(consumer) = &self.consumer {
            consumer.committed(self.ledger.progress().next_offsets(&self.partitions));
        }
        METRICS.last_commit.with_label_values(&lane.labels).set(clock::now_ms() / 1_000);
        for &(stream, records, _) in &summary.files {
            if let Stream::DeadLetters(reason) = stream {
                lane.dead_letters.lock().commit(reason, records);
            }
        }
        pipeline.process.health.count(&pipeline.plan.name, |totals| {
            totals.messages += summary.messages;
            totals.dropped_records += summary.dropped_records;
            for &(stream, records, bytes) in &summary.files {
                let Stream::Output(index) = stream else {
                    totals.dead_letters += records;
                    continue;
                };
                let written = totals.outputs.entry(pipeline.plan.outputs[index].name.clone()).or_default();
                written.files += 1;
                written.records += records;
                written.bytes += bytes;
            }
        });
    }
}
