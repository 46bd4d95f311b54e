//! What the actors of one process, one pipeline and one lane share. It imports no actor, so all of them can import it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hogshead_engine::commit::{Checkpoints, Identity, Progress, lanes};
use hogshead_engine::iceberg::landing::Tables;
use hogshead_engine::input::confluent::SchemaCache;
use hogshead_engine::input::learnt::Learner;
use hogshead_engine::kafka::{Catalog, Cluster, Offsets, Partition, offset_in};
use hogshead_engine::lane::markers::MarkerState;
use hogshead_engine::memory::Memory;
use hogshead_engine::store::Stores;
use hogshead_engine::table::Table;
use hogshead_engine::{Error, Result};
use hogshead_topology::{Plan, plan};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;

use crate::activity::Activity;
use crate::backlog::Backlog;
use crate::dead_letters::DeadLetterCount;
use crate::health::Health;
use crate::rate_limit::RateLimiter;
use crate::threads::Threads;

#[derive(Debug, Clone, Copy)]
pub struct Options {
    pub until_end: bool,
    /// This process runs the lanes whose number leaves the remainder `shard` when divided by `shards`.
    pub shard: u32,
    pub shards: u32,
}

impl Options {
    pub(crate) fn runs(&self, lane: u32) -> bool {
        lane % self.shards == self.shard
    }
}

pub struct Process {
    pub plan: Arc<Plan>,
    pub options: Options,
    pub health: Arc<Health>,
    pub stop: CancellationToken,
    /// How checkpoints name this process.
    pub name: String,
    pub cluster: Cluster,
    pub schemas: Arc<SchemaCache>,
    pub tables: Vec<Arc<Table>>,
    pub memory: Arc<Memory>,
    pub threads: Threads,
    /// One compaction runs at a time, since each takes the memory of a lane.
    pub compaction: Arc<Semaphore>,
}

pub struct Pipeline {
    pub process: Arc<Process>,
    pub plan: Arc<plan::Pipeline>,
    pub stores: Stores,
    pub identity: Arc<Identity>,
    pub learner: Arc<Learner>,
    /// Where `--until-end` stops.
    pub ends: Option<Offsets>,
    pub survey: watch::Sender<Survey>,
    pub markers: Arc<MarkerState>,
    /// One for each Iceberg output.
    pub tables: Vec<Arc<Tables>>,
    /// By Iceberg output: why lanes must write no more files for now.
    pub paused: Mutex<BTreeMap<String, String>>,
    /// Told of each commit of this process's lanes.
    pub committed: watch::Sender<()>,
    /// Only under a `max_rate`.
    pub rate_limiter: Option<RateLimiter>,
}

/// The pipeline's topics as last seen.
pub struct Survey {
    pub catalog: Catalog,
    /// How far each partition can be read, which an open transaction holds back.
    pub ends: Offsets,
    /// Past every record that Kafka has acknowledged.
    pub high_ends: Offsets,
    pub earliest: Offsets,
}

impl Pipeline {
    pub fn refuse_if_paused(&self) -> Result<()> {
        self.paused.lock().values().next().map_or(Ok(()), |why| Err(Error::Retry(why.clone())))
    }

    pub fn checkpoints(&self) -> Checkpoints {
        Checkpoints { stores: self.stores.clone(), identity: self.identity.clone(), pipeline: self.plan.clone() }
    }
}

/// What outlives a lane's attempts.
pub struct Lane {
    pub pipeline: Arc<Pipeline>,
    pub number: u32,
    /// Its name in logs and at `/readyz`.
    pub part: String,
    pub labels: [String; 2],
    pub committed: watch::Sender<Progress>,
    pub backlog: Mutex<Backlog>,
    pub activity: Mutex<Activity>,
    pub dead_letters: Mutex<DeadLetterCount>,
    /// Whether it has committed, or been seen with nothing left to commit, since this was last asked.
    has_succeeded: AtomicBool,
    /// Under `--until-end`, the fewest offsets that have been left to read.
    unread: Mutex<Option<u64>>,
}

impl Lane {
    pub fn new(pipeline: Arc<Pipeline>, number: u32) -> Self {
        let name = &pipeline.plan.name;
        Self {
            part: format!("lane {name}/{number}"),
            labels: [name.clone(), number.to_string()],
            committed: watch::Sender::default(),
            backlog: Mutex::default(),
            activity: Mutex::new(Activity::new(Vec::new())),
            dead_letters: Mutex::default(),
            has_succeeded: AtomicBool::new(false),
            unread: Mutex::new(None),
            pipeline,
            number,
        }
    }

    /// Under `--until-end`, only those that were there at the start.
    pub fn partitions(&self, catalog: &Catalog) -> Vec<Partition> {
        let mut partitions = lanes::lane_partitions(catalog, self.number, self.pipeline.plan.lanes);
        if let Some(ends) = &self.pipeline.ends {
            partitions.retain(|partition| offset_in(ends, partition).is_some());
        }
        partitions
    }

    pub fn note_success(&self) {
        self.has_succeeded.store(true, Ordering::Relaxed);
    }

    /// Whether there has been a success since the last call.
    pub fn take_success(&self) -> bool {
        self.has_succeeded.swap(false, Ordering::Relaxed)
    }

    /// Moves the progress bar, never backwards.
    pub fn show_unread(&self, offsets: u64) {
        let mut fewest = self.unread.lock();
        self.pipeline.process.health.count(&self.pipeline.plan.name, |totals| match *fewest {
            None => totals.offsets_to_read += offsets,
            Some(before) => totals.offsets_read += before.saturating_sub(offsets),
        });
        *fewest = Some(fewest.map_or(offsets, |before| before.min(offsets)));
    }
}
