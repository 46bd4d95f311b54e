//! Starts what one process shares, then its tables and pipelines.

mod allocator;

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use hogshead_engine::iceberg::OutputMetrics;
use hogshead_engine::input::confluent::SchemaCache;
use hogshead_engine::kafka::Cluster;
use hogshead_engine::memory::Memory;
use hogshead_engine::metrics::METRICS;
use hogshead_engine::table::Table;
use hogshead_engine::{Error, Result, store};
use hogshead_topology::Plan;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::context::{Options, Process};
use crate::health::{Health, State};
use crate::pipeline;
use crate::retry::give_up;
use crate::table::loader;
use crate::threads::Threads;

/// How long the end of the process waits for a loader that is busy with its disk.
const LOADER_PATIENCE: Duration = Duration::from_secs(2);

/// Runs the plan until `stop`, or under `until_end` until all is committed. `health` tells how each part ended.
pub async fn run(plan: Arc<Plan>, options: Options, health: Arc<Health>, stop: CancellationToken) {
    METRICS.start_process_at_zero(&plan);
    if plan.pipelines.iter().all(|pipeline| pipeline.iceberg_outputs().next().is_none()) {
        // As for tables and joins, the series exist under an empty name, so that no query comes up empty.
        plan.pipelines.iter().for_each(|pipeline| _ = OutputMetrics::new(&pipeline.name, ""));
    }
    // A token of its own, so that the caller can tell its signal from `max_attempts`.
    let process = match open(plan, options, health.clone(), stop.child_token()).await {
        Ok(process) => Arc::new(process),
        Err(error) => return give_up(&health, "process", &error),
    };
    let pipelines_done = CancellationToken::new();
    let loaders = TaskTracker::new();
    for table in &process.tables {
        if let Err(error) = start_loader(process.clone(), table.clone(), pipelines_done.clone(), &loaders) {
            return give_up(&health, "process", &error);
        }
    }
    join_all(process.plan.pipelines.iter().map(|plan| pipeline::run(process.clone(), plan.clone()))).await;
    pipelines_done.cancel();
    loaders.close();
    _ = tokio::time::timeout(LOADER_PATIENCE, loaders.wait()).await;
    process.threads.stop();
}

async fn open(plan: Arc<Plan>, options: Options, health: Arc<Health>, stop: CancellationToken) -> Result<Process> {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    allocator::connect();
    let memory = Arc::new(Memory::new(&plan, options.shards, store::writer_needs));
    Ok(Process {
        name: format!("{}/{}/{:016x}", host.trim(), std::process::id(), fastrand::u64(..)),
        cluster: Cluster::new(&plan.kafka)?,
        schemas: Arc::new(SchemaCache::new(plan.registry.as_ref(), memory.caches.clone())?),
        tables: Table::all_of(&plan),
        memory,
        threads: Threads::start(plan.runtime.threads).await?,
        compaction: Arc::new(Semaphore::new(1)),
        plan,
        options,
        health,
        stop,
    })
}

/// A loader computes on a thread of its own, while its I/O runs on the caller's runtime.
fn start_loader(
    process: Arc<Process>,
    table: Arc<Table>,
    until: CancellationToken,
    loaders: &TaskTracker,
) -> Result<()> {
    process.health.set(&loader::part(&table), State::Starting);
    let runtime = tokio::runtime::Handle::current();
    let load = loaders.track_future(until.run_until_cancelled_owned(loader::load(process, table)));
    let thread = std::thread::Builder::new().name("loader".into()).spawn(move || runtime.block_on(load));
    thread.map(drop).map_err(|error| Error::Stop(format!("cannot start a thread: {error}")))
}
