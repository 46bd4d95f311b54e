//! `hogshead status`, and the same facts for `/status`.

use std::path::PathBuf;
use std::sync::Arc;

use futures::future::join_all;
use hogshead_engine::kafka::Cluster;
use hogshead_engine::tools::iceberg::Connected;
use hogshead_engine::tools::iceberg::status::{OutputStatus, TableStatus};
use hogshead_engine::tools::status::{LaneState, LaneStatus, PartitionStatus, PipelineStatus, SnapshotStatus};
use hogshead_topology::Plan;
use indicatif::HumanCount;
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::OnceCell;

use crate::exit::{Exit, Failure};
use crate::terminal::{columns, counted, say};

#[derive(clap::Args)]
pub struct Arguments {
    /// The topology, a TOML file
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn status(arguments: Arguments) -> Result<Exit, Failure> {
    let pipelines = Source::new(Arc::new(crate::topology::load(&arguments.file)?)).read().await?;
    if arguments.json {
        say(&format!("{:#}", json!({ "pipelines": pipelines })));
    } else {
        say(&pipelines.iter().map(describe).collect::<Vec<_>>().join("\n\n"));
    }
    Ok(if pipelines.iter().all(|pipeline| pipeline.problems.is_empty()) { Exit::Done } else { Exit::Failed })
}

/// Connects when it is first asked, and keeps its connections.
pub struct Source {
    plan: Arc<Plan>,
    cluster: OnceCell<Cluster>,
    /// By pipeline.
    stores: Vec<OnceCell<Connected>>,
}

impl Source {
    pub fn new(plan: Arc<Plan>) -> Self {
        Self { cluster: OnceCell::new(), stores: plan.pipelines.iter().map(|_| OnceCell::new()).collect(), plan }
    }

    pub async fn read(&self) -> Result<Vec<PipelineStatus>, Failure> {
        let cluster = self.cluster.get_or_try_init(|| async { Cluster::new(&self.plan.kafka) }).await;
        let cluster = cluster.map_err(|error| Failure::new("cannot ask Kafka", error))?;
        let each = self.plan.pipelines.iter().zip(&self.stores).map(|(pipeline, stores)| async move {
            let stores = stores.get_or_try_init(|| Connected::to(&self.plan, pipeline)).await.cloned();
            PipelineStatus::read(pipeline, stores, cluster).await
        });
        Ok(join_all(each.collect::<Vec<_>>()).await)
    }
}

fn describe(pipeline: &PipelineStatus) -> String {
    let mut lines = vec![format!("Pipeline {} -> {}", pipeline.name, pipeline.destination)];
    if pipeline.id.is_none() && pipeline.problems.is_empty() {
        lines.push("  has never run".into());
    }
    lines.extend(pipeline.problems.iter().map(|problem| format!("  PROBLEM: {problem}")));
    let mut rows: Vec<_> = pipeline.lag.iter().map(|&lag| ("lag".into(), counted(lag as u64, "offset"))).collect();
    for lane in &pipeline.lanes {
        rows.push((format!("lane {}", lane.lane), describe_lane(lane)));
        rows.extend(
            lane.partitions.iter().map(|it| (format!("  {}/{}", it.topic, it.partition), describe_partition(it))),
        );
        for gap in &lane.gaps {
            let lost = format!("GAP: offsets {} to {} expired unread", gap.from_offset, gap.next_offset - 1);
            rows.push((format!("  {}/{}", gap.topic, gap.partition), lost));
        }
    }
    for output in &pipeline.iceberg {
        rows.push((format!("output {}", output.output), describe_output(output)));
        rows.extend(output.tables.iter().map(|table| (format!("  {}", table.name), describe_table(table))));
    }
    rows.extend(pipeline.snapshots.iter().map(|it| (format!("table {}", it.table), describe_snapshot(it))));
    lines.extend((!rows.is_empty()).then(|| columns(&rows)));
    lines.join("\n")
}

fn age(time: Timestamp) -> jiff::SignedDuration {
    jiff::SignedDuration::from_secs(Timestamp::now().duration_since(time).as_secs().max(0))
}

fn describe_output(output: &OutputStatus) -> String {
    let mut facts = vec![output.owner.as_ref().map_or("no owner".into(), |owner| format!("owned by {owner}"))];
    facts.push(format!("batch {}", output.batches));
    facts.push(format!("{} of lanes waiting", counted(output.waiting_commits, "commit")));
    facts.extend(output.pending_since.map(|since| format!("pending for {:#}", age(since))));
    facts.join(", ")
}

fn describe_table(table: &TableStatus) -> String {
    let mut facts: Vec<String> = table.records.map(|records| counted(records, "record")).into_iter().collect();
    facts.extend(table.files.map(|files| counted(files, "file")));
    facts.push(counted(table.snapshots as u64, "snapshot"));
    facts.extend(table.changed_at.map(|time| format!("changed {:#} ago", age(time))));
    format!("{}, at {}", facts.join(", "), table.location)
}

fn describe_snapshot(snapshot: &SnapshotStatus) -> String {
    let size = bytesize::ByteSize(snapshot.bytes);
    let mut facts = vec![format!("snapshot of {}", counted(snapshot.rows, "row")), size.to_string()];
    facts.extend(snapshot.as_of.map(|time| format!("{:#} old", age(time))));
    facts.extend(snapshot.lag.map(|lag| format!("lag {}", HumanCount(lag as u64))));
    facts.join(", ")
}

fn describe_lane(lane: &LaneStatus) -> String {
    let owner = lane.owner.as_deref().unwrap_or_default();
    let mut facts = vec![match lane.state {
        LaneState::New => return "has never been claimed".into(),
        LaneState::Unreadable => return "UNREADABLE".into(),
        LaneState::Owned => format!("owned by {owner}"),
        LaneState::Silent => format!("SILENT, last owned by {owner}"),
        LaneState::Released => "no owner".into(),
    }];
    facts.extend(lane.written_at.map(|time| format!("written {:#} ago", age(time))));
    facts.extend([format!("epoch {}", lane.epoch), counted(lane.commits, "commit")]);
    facts.extend(lane.pending_files.map(|files| format!("{} pending", counted(files as u64, "file"))));
    facts.join(", ")
}

fn describe_partition(partition: &PartitionStatus) -> String {
    let mut facts = vec![partition.next_offset.map_or("not begun".into(), |offset| format!("next offset {offset}"))];
    facts.extend(partition.lag.map(|lag| format!("lag {}", HumanCount(lag as u64))));
    facts.extend(partition.watermark.map(|time| format!("watermark {time:.0}")));
    if let Some((next, earliest)) =
        partition.next_offset.zip(partition.earliest_offset).filter(|(next, first)| next < first)
    {
        facts.push(format!("EXPIRED: offsets {next} to {}", earliest - 1));
    }
    facts.join(", ")
}
