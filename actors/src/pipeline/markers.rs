//! Has a pipeline's `_SUCCESS` markers written as its lanes commit.

use std::time::Duration;

use hogshead_engine::Error;
use hogshead_engine::kafka::OffsetSpec;
use hogshead_engine::lane::markers::MarkerWriter;

use crate::context::Pipeline;
use crate::health::State;
use crate::retry::{BackOff, give_up};

/// Markers are looked at after this process's commits, but no more often than this.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

/// They are looked at this often at least, for the commits of other processes.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub async fn keep_marking(pipeline: &Pipeline, writer: Option<&mut MarkerWriter>) {
    let Some(writer) = writer else { return std::future::pending().await };
    let mut committed = pipeline.committed.subscribe();
    loop {
        mark(pipeline, writer).await;
        tokio::time::sleep(SHORTEST_PAUSE).await;
        _ = tokio::time::timeout(pipeline.plan.commit_interval.min(LONGEST_PAUSE), committed.changed()).await;
    }
}

/// Waits out every outage.
pub async fn mark(pipeline: &Pipeline, writer: &mut MarkerWriter) {
    let health = &pipeline.process.health;
    let part = format!("markers {}", pipeline.plan.name);
    let mut back_off = BackOff::new(&pipeline.process);
    loop {
        match writer.mark(pipeline.process.cluster.all_offsets(&pipeline.plan.topics, OffsetSpec::End)).await {
            Ok(()) => break,
            Err(Error::Retry(problem)) => back_off.pause(health, &part, problem).await,
            Err(error) => return give_up(health, &part, &error),
        }
    }
    health.set(&part, State::Running);
}
