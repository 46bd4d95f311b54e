//! The start of a lane's attempt: it claims the lane, and records where reading begins.

use std::sync::Arc;

use hogshead_engine::commit::resume::{Known, Resume};
use hogshead_engine::commit::{Claim, Claimant, Commit, Gap, Ledger, Progress};
use hogshead_engine::kafka::{Catalog, Partition, Trail};
use hogshead_engine::metrics::METRICS;
use hogshead_engine::{Error, Result};
use hogshead_topology::plan::Topics;

use crate::context::{Lane, Pipeline};
use crate::retry::give_up;

#[expect(clippy::large_enum_variant, reason = "one is made for each attempt, and taken apart at once")]
pub enum Start {
    Claimed(Claimed),
    /// Under `--until-end`, the lane's owner has already committed all that this process would.
    DoneByAnother,
}

pub struct Claimed {
    pub ledger: Ledger,
    pub catalog: Catalog,
    /// Those to read, which leaves out the partitions of stopped topics.
    pub partitions: Arc<[Partition]>,
    /// One for each of them.
    pub trails: Vec<Trail>,
}

/// Gives `Fenced` if the lane must stand by.
pub async fn claim(lane: &Lane, claimant: &mut Claimant) -> Result<Start> {
    let Pipeline { process, plan, identity, ends, .. } = &*lane.pipeline;
    lane.pipeline.refuse_if_paused()?;
    let claim = claimant.claim().await?;
    // The last commit is published now, or else it is another process's to publish.
    process.health.set_unpublished(&lane.part, false);
    let mut ledger = match claim {
        Claim::Won(ledger) => ledger,
        Claim::StandBy(progress) if has_reached_the_end(lane, &progress) => return Ok(Start::DoneByAnother),
        Claim::StandBy(_) => return Err(Error::Fenced),
    };
    // Asked after the claim, so that the checkpoint cannot be ahead of the answers.
    let asked = async {
        let catalog = process.cluster.catalog(&plan.topics).await?;
        let extents = process.cluster.extents(lane.partitions(&catalog)).await?;
        Ok((catalog, extents))
    };
    let (catalog, extents) = ledger.beating(asked).await?;
    if let Some(ends) = ends
        && let Some(gone) = ends.keys().find(|topic| !catalog.contains_key(*topic))
    {
        return Err(Error::Stop(format!("topic `{gone}` was deleted before it was read to its end")));
    }

    let known = Known::new(ledger.progress(), &identity.start, plan);
    let gone = known.too_many_gone(&catalog);
    let Resume { from, to, gaps, partitions, trails, stopped } = known.resume(&catalog, &extents);
    let forgets = ledger.beating(async { Ok(surely_deleted(lane, gone).await) }).await?;
    for (topic, reason) in stopped {
        stop_topic(&lane.pipeline, &topic, reason);
    }
    if to != *ledger.progress() || !forgets.is_empty() {
        ledger.commit(Commit { from, to, gaps: gaps.clone(), forgets, ..Commit::default() }).await?;
    }
    for gap in &gaps {
        report_gap(lane, gap);
    }
    if let Some(ends) = ends {
        lane.show_unread(ledger.progress().lag(&partitions, ends));
    }
    Ok(Start::Claimed(Claimed { ledger, catalog, partitions: partitions.into(), trails }))
}

/// A pattern also misses the topics that this client may no longer see. Asked for by name, those give an error.
async fn surely_deleted(lane: &Lane, mut gone: Vec<String>) -> Vec<String> {
    if gone.is_empty() {
        return gone;
    }
    let Ok(found) = lane.pipeline.process.cluster.catalog(&Topics::Named(gone.clone())).await else {
        return Vec::new();
    };
    gone.retain(|name| !found.contains_key(name));
    gone
}

fn has_reached_the_end(lane: &Lane, progress: &Progress) -> bool {
    let Some(ends) = &lane.pipeline.ends else { return false };
    progress.lag(&lane.partitions(&lane.pipeline.survey.borrow().catalog), ends) == 0
}

/// Each of the topic's lanes may find the reason, and the first is reported.
fn stop_topic(pipeline: &Pipeline, topic: &str, reason: String) {
    let part = format!("topic {}/{topic}", pipeline.plan.name);
    if !pipeline.process.health.has(&part) {
        give_up(&pipeline.process.health, &part, &Error::Stop(reason));
    }
}

fn report_gap(lane: &Lane, Gap { topic, partition, from_offset, next_offset }: &Gap) {
    let Pipeline { process, plan, .. } = &*lane.pipeline;
    let last = next_offset - 1;
    tracing::error!(
        part = lane.part,
        topic,
        partition,
        "offsets {from_offset} to {last} expired before they were read"
    );
    let count = (next_offset - from_offset) as u64;
    METRICS.expired_offsets.with_label_values(&[&plan.name]).inc_by(count);
    process.health.count(&plan.name, |totals| totals.expired_offsets += count);
}
