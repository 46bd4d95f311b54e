//! Opens a pipeline's stores and identity.

use std::sync::Arc;

use hogshead_engine::commit::{Identity, resume};
use hogshead_engine::iceberg::Lake;
use hogshead_engine::iceberg::landing::Tables;
use hogshead_engine::input::learnt::{Keeping, Learner};
use hogshead_engine::kafka::{Catalog, OffsetSpec, Offsets, missing_topic, partitions_of};
use hogshead_engine::lane::markers::MarkerWriter;
use hogshead_engine::store::Stores;
use hogshead_engine::tools::sample::{learn_from_sample, sample};
use hogshead_engine::{Error, Result};
use hogshead_topology::plan;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::context::{Pipeline, Process, Survey};
use crate::rate_limit::RateLimiter;
use crate::retry::BackOff;

/// With its marker writer, if an output wants markers.
type Opened = (Arc<Pipeline>, Option<MarkerWriter>);

/// Waits out every outage.
pub async fn open_patiently(process: &Arc<Process>, plan: &Arc<plan::Pipeline>, part: &str) -> Result<Opened> {
    let mut back_off = BackOff::new(process);
    loop {
        let problem = match open(process, plan).await {
            Err(Error::Retry(problem)) => problem,
            other => return other,
        };
        back_off.check_attempts(process, &problem)?;
        back_off.pause(&process.health, part, problem).await;
    }
}

async fn open(process: &Arc<Process>, plan: &Arc<plan::Pipeline>) -> Result<Opened> {
    let cluster = &process.cluster;
    let (stores, warehouse) = Stores::with_warehouse(&process.plan, plan).await?;
    let catalog = cluster.catalog(&plan.topics).await?;
    let is_first_start = Identity::read(&stores, plan).await?.is_none();
    let identity = establish_identity(process, plan, &stores, &catalog, is_first_start).await?;
    let learner = Learner::new(&plan.name, Keeping::Stored(stores.storage.clone()), &process.memory.caches);
    if is_first_start {
        learn_from_sample(&process.plan, cluster, plan, &learner).await?;
    }
    let mut ends = None;
    if process.options.until_end {
        ends = Some(cluster.offsets_by_topic(&partitions_of(&catalog), OffsetSpec::Stable).await?);
    }
    let lakes = Lake::all_of(&process.plan, plan, &warehouse, &stores.ambient)?;
    let pipeline = Pipeline {
        tables: lakes.into_iter().map(|lake| Arc::new(Tables::new(lake, process.memory.caches.clone()))).collect(),
        paused: Mutex::default(),
        process: process.clone(),
        plan: plan.clone(),
        stores,
        identity: Arc::new(identity),
        learner,
        survey: watch::Sender::new(Survey {
            catalog,
            ends: ends.clone().unwrap_or_default(),
            high_ends: Offsets::new(),
            earliest: Offsets::new(),
        }),
        ends,
        markers: Arc::default(),
        committed: watch::Sender::default(),
        rate_limiter: RateLimiter::new(plan, process.options.shards),
    };
    let marker_writer = MarkerWriter::new(pipeline.checkpoints(), pipeline.markers.clone());
    if let Some(writer) = &marker_writer {
        writer.recall().await?;
    }
    Ok((Arc::new(pipeline), marker_writer))
}

async fn establish_identity(
    process: &Process,
    plan: &Arc<plan::Pipeline>,
    stores: &Stores,
    catalog: &Catalog,
    is_first_start: bool,
) -> Result<Identity> {
    let cluster = &process.cluster;
    match missing_topic(&plan.topics, catalog) {
        Some(problem) if process.options.until_end => return Err(Error::Stop(problem)),
        Some(problem) if catalog.is_empty() && is_first_start => {
            // All that such a topic will hold comes after this start, so `start` is settled before the wait.
            Identity::establish(stores, plan, &cluster.id().await?, Offsets::new()).await?;
            return Err(Error::Retry(problem));
        }
        _ => {}
    }
    let mut start = Offsets::new();
    if is_first_start {
        // A misspelt field would land as null, or filter everything out, so it is caught while nothing is written.
        let misfits = sample(&process.plan, cluster, plan, &Learner::in_memory(&process.memory.caches)).await?.misfits;
        if !misfits.is_empty() {
            return Err(Error::Stop(process.plan.origin.misfit_faults(&plan.name, &misfits).to_string()));
        }
        start = resume::first_offsets(cluster, plan, catalog).await?;
    }
    Identity::establish(stores, plan, &cluster.id().await?, start).await
}
