//! Builds the actors of one attempt: consumer, joiner, writer, committer.

use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, Addr, ArbiterHandle};
use hogshead_engine::Result;
use hogshead_engine::commit::lanes;
use hogshead_engine::kafka::{Assignment, Catalog, offset_in};
use hogshead_engine::lane::join;
use hogshead_engine::lane::route::Router;
use hogshead_engine::lane::staging::Stager;
use tokio::sync::mpsc;

use super::claim::Claimed;
use super::committer::{CommitRequest, Committer};
use super::joiner::Joiner;
use super::writer::Writer;
use crate::activity::Activity;
use crate::consumer::{Consumer, Delivery};
use crate::context::{Lane, Pipeline};
use crate::scope::Scope;

const FETCH_WAIT: Duration = Duration::from_millis(500);

/// A larger batch has left the core's cache by the time that its records are encoded.
const BATCH_BYTES: usize = 320 << 10;

/// The actors that the supervisor talks to.
pub struct Actors {
    /// `None` for a lane with no partitions, which only keeps its heartbeat.
    pub readers: Option<Readers>,
    pub committer: mpsc::Sender<CommitRequest>,
}

pub struct Readers {
    pub consumer: Consumer,
    pub writer: Addr<Writer>,
}

pub fn start(lane: &Arc<Lane>, scope: &Scope, claimed: Claimed, heartbeat: Duration) -> Result<Actors> {
    let (requests, inbox) = mpsc::channel(1);
    let readers =
        if claimed.partitions.is_empty() { None } else { Some(start_readers(lane, scope, &claimed, &requests)?) };
    let committer = Committer {
        scope: scope.guard("committer"),
        lane: lane.clone(),
        ledger: claimed.ledger,
        heartbeat,
        partitions: claimed.partitions,
        consumer: readers.as_ref().map(|readers| readers.consumer.clone()),
    };
    tokio::spawn(committer.run(inbox));
    Ok(Actors { readers, committer: requests })
}

fn start_readers(
    lane: &Arc<Lane>,
    scope: &Scope,
    claimed: &Claimed,
    committer: &mpsc::Sender<CommitRequest>,
) -> Result<Readers> {
    let Pipeline { process, plan, stores, markers, ends, rate_limiter, .. } = &*lane.pipeline;
    let Claimed { ledger, catalog, partitions, trails } = claimed;
    *lane.activity.lock() = Activity::new(ledger.progress().next_offsets(partitions));
    lane.dead_letters.lock().rewind();
    let end_offsets = ends.as_ref().map(|ends| partitions.iter().filter_map(|it| offset_in(ends, it)).collect());
    let [joiner_thread, writer_thread] = threads(lane, catalog);
    let mut limits = process.memory.read;
    limits.batch_bytes = limits.batch_bytes.min(BATCH_BYTES);

    let stager = Stager::new(plan.clone(), process.memory.clone(), stores.storage.clone(), ledger.attempt().clone());
    let writer = Writer::new(scope.guard("writer"), lane.clone(), stager, committer.clone(), end_offsets.clone());
    let writer = Writer::start_in_arbiter(writer_thread, |_| writer);

    // A batch grows as it is joined, and should still make one hand-over.
    let hand_over_bytes = limits.batch_bytes * 3 / 2;
    let router = Router::new(plan.clone(), ledger.progress().positions(partitions), markers.clone(), hand_over_bytes);
    let router = router.into_tables(&lane.pipeline.tables);
    let engine =
        join::Joiner::new(plan.clone(), &process.tables, process.schemas.clone(), &lane.pipeline.learner, router);
    let joiner = Joiner::new(scope.guard("joiner"), lane.pipeline.clone(), engine, writer.clone());
    let joiner = Joiner::start_in_arbiter(joiner_thread, |_| joiner);

    if let Some(limiter) = rate_limiter {
        limits.batch_bytes = limits.batch_bytes.min(limiter.batch_bytes());
    }
    let assignment = Assignment {
        group: format!("hogshead.{}", plan.name),
        partitions: partitions.clone(),
        next_offsets: ledger.progress().next_offsets(partitions),
        end_offsets,
        limits,
        fetch_wait: FETCH_WAIT,
    };
    let turns_end = writer.clone().recipient();
    let deliver = move |delivery: Delivery| joiner.do_send(delivery.ending_turn_at(&turns_end));
    let consumer = Consumer::start(process.clone(), scope, assignment, trails.clone(), Some(lane.clone()), deliver)?;
    Ok(Readers { consumer, writer })
}

/// Where the joiner and the writer run. Only the lanes that have partitions are dealt threads.
fn threads<'l>(lane: &'l Lane, catalog: &Catalog) -> [&'l ArbiterHandle; 2] {
    let Pipeline { process, plan, .. } = &*lane.pipeline;
    let mut busy = lanes::busy_lanes(catalog, plan.lanes);
    busy.retain(|&number| process.options.runs(number));
    let pipeline = process.plan.pipelines.iter().take_while(|other| other.name != plan.name).count();
    process.threads.pair(pipeline, busy.range(..lane.number).count(), busy.len())
}
