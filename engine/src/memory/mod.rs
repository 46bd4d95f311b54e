//! Divides `runtime.memory` among the process itself, the tables, and each lane's reading and writing.
//!
//! Reading gets a fixed share. Tables take what they need, up to a limit past which they move to disk. Writers share
//! most of the rest, less whatever the process is seen to hold beyond the plan. What they leave is the headroom, for
//! fetches that swell and for large messages.

pub mod budget;
mod caches;
mod fetches;
mod large;
mod resident;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hogshead_topology::Plan;
use hogshead_topology::plan::{Destination, Pipeline};
use parking_lot::{Condvar, Mutex};

pub use self::caches::{Caches, Charge};
use self::fetches::Claims;
pub use self::fetches::{Claim, Offer};
use self::large::LargeBatches;
use self::resident::Resident;
pub use self::resident::{RELEASE, RELEASE_AT_ONCE};

const MIB: u64 = 1 << 20;

/// Code, threads, connections and the allocator's slack.
const PROCESS_BYTES: u64 = 48 * MIB;

/// A reader's sizes are multiples of one unit, which lies between these.
const UNIT_BYTES: (u64, u64) = (MIB / 4, 8 * MIB);

/// The units that one reader holds at most: librdkafka's queue with its bookkeeping (3), one fetch once
/// decompressed (2), credits (3), and the batches being joined and handed on (2).
const READER_UNITS: u64 = 10;

/// Those of them that are librdkafka's.
const CLIENT_UNITS: u64 = 5;

/// A broker sends a producer's batch whole, however small the units are. This is what librdkafka holds for one of
/// 1 MB in small messages, beside the end of the one before.
const PRODUCER_BATCH_BYTES: u64 = 5 * MIB;

/// About what an allocator that keeps freed memory holds for the threads of one reader and its lane.
const READER_SLACK_BYTES: u64 = 6 * MIB;

/// What a writer can give of its floor for that. The rest still holds two parts.
const FLOOR_SLACK_BYTES: u64 = 2 * MIB;

#[derive(Debug, Clone, Copy)]
pub struct ReadLimits {
    /// Of values in librdkafka's queue.
    pub queue_bytes: usize,
    /// Of the fetches in flight to all brokers, once decompressed.
    pub fetched_bytes: usize,
    pub batch_bytes: usize,
    /// Of batches that have been read and not yet joined.
    pub credit_bytes: usize,
    /// The share has no room for the copies of a larger batch, which therefore needs a [`Turn`].
    pub large_bytes: usize,
}

impl ReadLimits {
    fn of_unit(unit_bytes: u64) -> Self {
        let unit = unit_bytes as usize;
        Self {
            queue_bytes: unit,
            fetched_bytes: unit * 2,
            batch_bytes: (unit / 2).min(1 << 20),
            credit_bytes: unit * 3,
            large_bytes: unit * 2,
        }
    }

    pub fn smallest() -> Self {
        Self::of_unit(UNIT_BYTES.0)
    }
}

/// What writing to one kind of store takes.
#[derive(Debug, Clone, Copy)]
pub struct WriterNeeds {
    /// For each lane: room for one part being filled and one on its way.
    pub floor_bytes: u64,
    /// For the process: about how much of the parts that were freed the allocator holds at full speed.
    pub freed_bytes: u64,
}

/// How the stores are asked, which lie in a later layer.
pub type NeedsOf = fn(&Destination) -> WriterNeeds;

#[derive(Debug)]
pub struct Memory {
    pub read: ReadLimits,
    /// Where a table goes that outgrows its share.
    pub cache_dir: PathBuf,
    pub caches: Arc<Caches>,
    needs_of: NeedsOf,
    tables: u64,
    /// What tables and writers have between them, above the writers' floor.
    spare_bytes: u64,
    table_bytes: AtomicI64,
    /// The lanes that have partitions now. The others leave their share to these.
    busy_lanes: AtomicU64,
    resident: Mutex<Resident>,
    /// From the writers, as of the last look at the resident size.
    withheld_bytes: AtomicU64,
    /// The part of all readers' shares that is for their fetches.
    fetched_bytes: u64,
    /// What a reader's share lacks for a producer's batch.
    lacking_bytes: u64,
    headroom: Mutex<Headroom>,
    turn_ended: Condvar,
}

/// Who has the headroom.
#[derive(Debug, Default)]
struct Headroom {
    fetches: Claims,
    large: LargeBatches,
    last_number: u64,
}

impl Headroom {
    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }
}

/// One reader's part of the headroom, until it is dropped.
pub struct FetchRoom {
    memory: Arc<Memory>,
    reader: u64,
}

impl FetchRoom {
    /// No other reader can take what is offered while `decide` runs.
    pub fn claim(&self, decide: impl FnOnce(Offer) -> Claim) {
        let fetches = &mut self.memory.headroom.lock().fetches;
        fetches.set(self.reader, decide(fetches.offer(self.reader, self.memory.headroom_bytes())));
    }
}

impl Drop for FetchRoom {
    fn drop(&mut self) {
        self.memory.headroom.lock().fetches.remove(self.reader);
    }
}

/// A large batch's place in the line, and then its turn. The batch and its copies are counted until it is dropped.
pub struct Turn {
    memory: Arc<Memory>,
    ticket: u64,
    pub bytes: usize,
}

impl Turn {
    /// Returns whether the batch may go on. If not, it has blocked until a turn ended, or for `timeout`.
    pub fn wait(&self, timeout: Duration) -> bool {
        let mut headroom = self.memory.headroom.lock();
        let room_bytes = self.memory.headroom_bytes().saturating_sub(headroom.fetches.bytes());
        let has_started = headroom.large.try_start(self.ticket, room_bytes, Instant::now());
        if has_started {
            // There may be room for the next in line too.
            self.memory.turn_ended.notify_all();
        } else {
            self.memory.turn_ended.wait_for(&mut headroom, timeout);
        }
        has_started
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.memory.headroom.lock().large.remove(self.ticket);
        self.memory.turn_ended.notify_all();
    }
}

pub struct WritersShare(Arc<Memory>);

impl Drop for WritersShare {
    fn drop(&mut self) {
        self.0.remove_writer();
    }
}

fn lanes_here(pipeline: &Pipeline, shards: u32) -> u64 {
    pipeline.lanes.div_ceil(shards).into()
}

fn readers(plan: &Plan, shards: u32) -> u64 {
    plan.pipelines.iter().map(|pipeline| lanes_here(pipeline, shards)).sum::<u64>() + plan.table_copies().len() as u64
}

/// The rest is headroom. While nothing else needs it, it holds freed memory that the allocator has yet to return.
fn writers_share(left_bytes: u64) -> u64 {
    left_bytes * 5 / 8
}

/// The least `runtime.memory` under which the plan can run, with empty tables.
pub fn floor_bytes(plan: &Plan, shards: u32, needs_of: NeedsOf) -> u64 {
    let writers: u64 =
        plan.pipelines.iter().map(|it| lanes_here(it, shards) * needs_of(&it.destination).floor_bytes).sum();
    PROCESS_BYTES + readers(plan, shards) * READER_UNITS * UNIT_BYTES.0 + writers
}

impl Memory {
    pub fn new(plan: &Plan, shards: u32, needs_of: NeedsOf) -> Self {
        let above_floor = plan.runtime.memory_bytes.saturating_sub(floor_bytes(plan, shards, needs_of));
        let units = readers(plan, shards).max(1) * READER_UNITS;
        let unit = (UNIT_BYTES.0 + above_floor / 4 / units).min(UNIT_BYTES.1);
        let is_tight = above_floor < readers(plan, shards) * READER_SLACK_BYTES;
        let mut read = ReadLimits::of_unit(unit);
        if is_tight {
            // What is left of one of a producer's batches keeps all of it in memory, so the next is fetched late.
            read.queue_bytes /= 4;
            read.credit_bytes = read.batch_bytes * 3;
        }
        Self {
            read,
            cache_dir: plan.runtime.cache_dir.clone(),
            caches: Caches::new((above_floor / 8).max(4 * MIB) as usize),
            needs_of,
            tables: plan.table_copies().len().max(1) as u64,
            spare_bytes: above_floor - (unit - UNIT_BYTES.0) * units,
            table_bytes: AtomicI64::new(0),
            busy_lanes: AtomicU64::new(0),
            resident: Mutex::new(Resident::new(plan.runtime.memory_bytes, is_tight)),
            withheld_bytes: AtomicU64::new(0),
            fetched_bytes: readers(plan, shards) * read.fetched_bytes as u64,
            lacking_bytes: PRODUCER_BATCH_BYTES.saturating_sub(CLIENT_UNITS * unit),
            headroom: Mutex::default(),
            turn_ended: Condvar::new(),
        }
    }

    /// Called by whatever has just taken more memory.
    pub fn watch(&self) {
        // Others wait here while one releases memory, or they could take more than it frees.
        let mut resident = self.resident.lock();
        if !resident.is_due() {
            return;
        }
        let sudden_bytes = {
            let headroom = self.headroom.lock();
            (headroom.fetches.bytes() + headroom.large.next_turn_bytes()) as u64
                + self.busy_lanes.load(Relaxed) * self.lacking_bytes
        };
        let most_bytes = writers_share(self.spare_bytes) + self.busy_lanes.load(Relaxed) * FLOOR_SLACK_BYTES;
        self.withheld_bytes.store(resident.look(most_bytes, sudden_bytes), Relaxed);
    }

    /// What the tables and caches leave to the writers and the headroom.
    fn left_bytes(&self) -> u64 {
        self.spare_bytes.saturating_sub(self.table_bytes.load(Relaxed) as u64 + self.caches.bytes() as u64)
    }

    fn headroom_bytes(&self) -> usize {
        let left = self.left_bytes();
        (left - writers_share(left) + self.fetched_bytes) as usize
    }

    /// For a reader that is about to open. It is taken to want room until it says otherwise.
    pub fn fetch_room(self: &Arc<Self>) -> FetchRoom {
        let mut headroom = self.headroom.lock();
        let reader = headroom.next_number();
        headroom.fetches.set(reader, Claim { bytes: 0, wants_more: true });
        FetchRoom { memory: self.clone(), reader }
    }

    /// `pipeline` tells pipelines apart, and is `None` for a table.
    pub fn line_up(self: &Arc<Self>, pipeline: Option<usize>, bytes: usize) -> Turn {
        let mut headroom = self.headroom.lock();
        let ticket = headroom.next_number();
        headroom.large.add(ticket, pipeline, bytes);
        Turn { memory: self.clone(), ticket, bytes }
    }

    pub(crate) fn resize_tables(&self, change_bytes: i64) {
        self.table_bytes.fetch_add(change_bytes, Relaxed);
    }

    /// A table may use what the others leave, but only its equal share is sure.
    fn table_share_bytes(&self) -> u64 {
        (self.spare_bytes * 3 / 4 / self.tables).max(MIB)
    }

    pub(crate) fn is_too_much_for_a_table(&self, bytes: usize) -> bool {
        let share = self.table_share_bytes();
        bytes as u64 > share && self.table_bytes.load(Relaxed) as u64 > share * self.tables
    }

    /// For the hot rows of a table on disk. Small, since it fills while the rows still leave the memory.
    pub(crate) fn table_cache_bytes(&self) -> usize {
        (self.table_share_bytes() / 4) as usize
    }

    pub(crate) fn add_writer(&self) {
        self.busy_lanes.fetch_add(1, Relaxed);
    }

    pub(crate) fn remove_writer(&self) {
        self.busy_lanes.fetch_sub(1, Relaxed);
    }

    /// Gives a compaction the share of one more lane, until the result is dropped.
    pub fn writers_share(self: &Arc<Self>) -> WritersShare {
        self.add_writer();
        WritersShare(self.clone())
    }

    /// What one lane's open files and uploads may hold now.
    pub fn writer_bytes(&self, pipeline: &Pipeline) -> usize {
        let needs = (self.needs_of)(&pipeline.destination);
        let mut left = self.left_bytes();
        left -= needs.freed_bytes.min(left * 3 / 5);
        let large = self.headroom.lock().large.bytes().saturating_sub(self.headroom_bytes()) as u64;
        let lanes = self.busy_lanes.load(Relaxed).max(1);
        let given_up = lanes * self.lacking_bytes + large.max(self.withheld_bytes.load(Relaxed));
        let each = (needs.floor_bytes * lanes + writers_share(left)).saturating_sub(given_up) / lanes;
        each.max(needs.floor_bytes - FLOOR_SLACK_BYTES) as usize
    }
}
