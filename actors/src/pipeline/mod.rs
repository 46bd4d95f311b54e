//! Runs one pipeline: its lanes, and the work that they share.

mod markers;
mod open;
mod survey;
mod transactions;

use std::sync::Arc;

use futures::future::join_all;
use hogshead_engine::lane::markers::MarkerWriter;
use hogshead_engine::metrics::METRICS;
use hogshead_engine::store;
use hogshead_topology::plan;
use tokio_util::sync::CancellationToken;

use crate::context::{Lane, Pipeline, Process};
use crate::health::{State, Written};
use crate::retry::give_up;
use crate::{iceberg, lane, table};

pub async fn run(process: Arc<Process>, plan: Arc<plan::Pipeline>) {
    let health = &process.health;
    let part = format!("pipeline {}", plan.name);
    let numbers: Vec<u32> = (0..plan.lanes).filter(|&lane| process.options.runs(lane)).collect();
    health.set(&part, State::Starting);
    health.count(&plan.name, |totals| {
        totals.outputs.extend(plan.outputs.iter().map(|output| (output.name.clone(), Written::default())))
    });
    METRICS.start_at_zero(&plan, &numbers);
    store::start_metrics_at_zero(&plan.destination);

    let Some(opened) = process.stop.run_until_cancelled(open::open_patiently(&process, &plan, &part)).await else {
        return;
    };
    let (pipeline, marker_writer) = match opened {
        Ok(opened) => opened,
        Err(error) => return give_up(health, &part, &error),
    };
    let lanes: Vec<Arc<Lane>> = numbers.iter().map(|&number| Arc::new(Lane::new(pipeline.clone(), number))).collect();
    for lane in &lanes {
        health.set(&lane.part, State::Starting);
    }
    health.set(&part, State::Running);
    tracing::info!(pipeline = plan.name, lanes = lanes.len(), destination = %plan.destination, "running");

    let lanes_done = CancellationToken::new();
    let tables = process.tables.iter().filter(|table| table.serves(&plan));
    let upkeep =
        join_all(tables.map(|table| tokio::spawn(table::keep_up(pipeline.clone(), table.clone(), lanes_done.clone()))));
    let owners = join_all(
        pipeline.tables.iter().map(|it| tokio::spawn(iceberg::run(pipeline.clone(), it.clone(), lanes_done.clone()))),
    );
    run_lanes(&pipeline, lanes, marker_writer, &part).await;
    lanes_done.cancel();
    upkeep.await;
    owners.await;
    health.set(&part, State::Done);
}

async fn run_lanes(pipeline: &Pipeline, lanes: Vec<Arc<Lane>>, mut marker_writer: Option<MarkerWriter>, part: &str) {
    let process = &pipeline.process;
    let supervisors = lanes.into_iter().map(|lane| tokio::spawn(lane::supervise(lane)));
    tokio::select! {
        _ = join_all(supervisors) => {}
        () = survey::keep_surveying(pipeline, part) => {}
        () = survey::keep_asking_retention(pipeline), if !process.options.until_end => {}
        () = markers::keep_marking(pipeline, marker_writer.as_mut()) => {}
    }
    if !process.options.until_end {
        // Lanes that have stopped stay on view at `/readyz`, where an exit would only bring a restart.
        return process.stop.cancelled().await;
    }
    if let Some(writer) = &mut marker_writer {
        writer.expect_no_more_records();
        process.stop.run_until_cancelled(markers::mark(pipeline, writer)).await;
    }
}
