//! `hogshead check`

mod estimate;
mod fields;
mod overview;
pub mod preview;
pub mod warnings;

use std::sync::Arc;

use hogshead_engine::kafka::Cluster;
use hogshead_engine::tools::check::{connections, lanes_in_use, trial_learner};
use hogshead_engine::tools::descriptors::{Need, limit};
use hogshead_engine::tools::iceberg::Connected;
use hogshead_engine::tools::iceberg::check::try_schema;
use hogshead_engine::tools::preview::Preview;
use hogshead_engine::tools::sample::{Sample, sample};
use hogshead_topology::plan::Pipeline;
use hogshead_topology::shape::{Shape, source};
use hogshead_topology::{Faults, Plan};

use crate::exit::{Exit, Failure};
use crate::terminal::{columns, counted, say};
use crate::{descriptors, topology};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    topology: topology::Arguments,
    /// Check only the file and its schemas, and connect to nothing
    #[arg(long)]
    offline: bool,
    /// Show this many real records as each output would write them
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "3", conflicts_with = "offline")]
    preview: Option<usize>,
}

pub async fn check(Arguments { topology, offline, preview }: Arguments) -> Result<Exit, Failure> {
    let plan = topology.load_offline()?;
    say(&overview::overview(&plan, &topology.floor(&plan)));
    let cluster = (!offline).then(|| Cluster::new(&plan.kafka));
    let mut failed = if let Some(cluster) = &cluster { try_connections(&plan, cluster).await } else { 0 };
    if let (Some(Ok(cluster)), 0) = (&cluster, failed) {
        count_descriptors(&plan, cluster, topology.shard).await?;
    }
    let mut faults = Faults { file: topology.file.display().to_string(), list: Vec::new() };
    let mut hopeless = Vec::new();
    for pipeline in &plan.pipelines {
        let mut trial = None;
        // Reading from a server that has just failed would only wait out its timeout again.
        if let (Some(Ok(cluster)), 0) = (&cluster, failed) {
            match Trial::run(&plan, cluster, pipeline, preview.unwrap_or(0)).await {
                Ok(done) => trial = Some(done),
                Err(error) => {
                    say(&format!("\nFAILED to read messages of the pipeline {}: {error}", pipeline.name));
                    failed += 1;
                }
            }
        }
        let sampled = trial.as_mut().and_then(|trial| trial.sample.shape.take());
        let shape = sampled.unwrap_or_else(|| Shape::bind(pipeline, &pipeline.declared_schemas()));
        show_outputs(pipeline, &shape);
        if trial.is_some() && shape.scans[source::STREAM].is_some() {
            hopeless.extend(show_tables(&plan, pipeline, &shape).await?);
        }
        say(&estimate::files_a_day(pipeline, trial.as_ref().map_or(pipeline.lanes, |trial| trial.lanes_in_use)));
        let Some(Trial { sample, outcome, .. }) = trial else { continue };
        faults.list.extend(plan.origin.misfit_faults(&pipeline.name, &sample.misfits).list);
        for unseen in &sample.unseen {
            say(&format!("\nwarning: {}. No sampled message has it, so it is null until one does", unseen.message));
        }
        preview::summarize(pipeline, &outcome);
        if preview.is_some() {
            preview::show_records(pipeline, &outcome);
        }
        if outcome.lands_nothing() {
            hopeless.push(format!("every sampled message of the pipeline {} would be a dead letter", pipeline.name));
        }
        hopeless.extend(outcome.unreadable_tables.iter().map(|it| format!("no update of the table {it} can be read")));
    }
    if !faults.list.is_empty() {
        return Err(faults.into());
    }
    if failed > 0 {
        return Err(Failure::new(&faults.file, format!("{} failed", counted(failed, "connection"))));
    }
    if !hopeless.is_empty() {
        return Err(Failure::new(&faults.file, hopeless.join("; ")));
    }
    say(&format!("\n{} has no faults{}", faults.file, if offline { "; no connection was tried" } else { "" }));
    Ok(Exit::Done)
}

/// What one pipeline makes of real messages.
struct Trial {
    sample: Sample,
    outcome: Preview,
    lanes_in_use: u32,
}

impl Trial {
    async fn run(
        plan: &Arc<Plan>,
        cluster: &Cluster,
        pipeline: &Arc<Pipeline>,
        shown: usize,
    ) -> hogshead_engine::Result<Self> {
        let learner = trial_learner(plan, pipeline).await?;
        Ok(Self {
            sample: sample(plan, cluster, pipeline, &learner).await?,
            outcome: hogshead_engine::tools::preview::preview(plan, cluster, pipeline, &learner, shown).await?,
            lanes_in_use: lanes_in_use(cluster, pipeline).await?,
        })
    }
}

/// Gives the number that failed.
async fn try_connections(plan: &Arc<Plan>, cluster: &hogshead_engine::Result<Cluster>) -> u64 {
    say("\nconnections");
    let findings = connections(plan, cluster).await;
    let rows = findings.iter().map(|finding| match &finding.result {
        Ok(detail) => ("ok".to_owned(), format!("{}: {detail}", finding.subject)),
        Err(problem) => ("FAILED".to_owned(), format!("{}: {problem}", finding.subject)),
    });
    say(&columns(&rows.collect::<Vec<_>>()));
    findings.iter().filter(|finding| finding.result.is_err()).count() as u64
}

async fn count_descriptors(plan: &Plan, cluster: &Cluster, shard: topology::Shard) -> Result<(), Failure> {
    let need = Need::ask(plan, cluster, |lane| shard.runs(lane)).await;
    let need = need.map_err(|error| Failure::new("cannot count the brokers", error))?;
    if need.enough > limit() {
        return Err(Failure::new("the limit on open files is too low", descriptors::too_few(&need)));
    }
    say(&format!("\nopen files\n  {}; the limit is {}", descriptors::describe(&need), limit()));
    Ok(())
}

fn show_outputs(pipeline: &Pipeline, shape: &Shape) {
    for (output, bound) in pipeline.outputs.iter().zip(&shape.outputs) {
        say(&format!("\nschema of {}/{}\n{}", pipeline.name, output.name, fields::fields(pipeline, shape, bound)));
    }
    warnings::warnings(pipeline, shape).iter().for_each(|warning| say(&format!("\nwarning: {warning}")));
}

/// Gives a reason for each Iceberg output whose table would take no record.
async fn show_tables(plan: &Plan, pipeline: &Arc<Pipeline>, shape: &Shape) -> Result<Vec<String>, Failure> {
    let failed = |error| Failure::new(format!("cannot read the tables of the pipeline {}", pipeline.name), error);
    let mut misfits = Vec::new();
    for lake in Connected::to(plan, pipeline).await.map_err(failed)?.lakes {
        let output = format!("{}/{}", pipeline.name, lake.output().name);
        match try_schema(&lake, &shape.outputs[lake.output_index].schema).await.map_err(failed)? {
            Ok(remarks) if remarks.is_empty() => {}
            Ok(remarks) => say(&format!("\ntable of {output}\n  {}", remarks.join("\n  "))),
            Err(misfit) => misfits.push(format!("output {output}: {misfit}")),
        }
    }
    Ok(misfits)
}
