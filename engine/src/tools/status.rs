//! Where a pipeline stands, read from its rows and from the brokers. It needs no running process, and writes nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use hogshead_topology::plan::Pipeline;
use jiff::Timestamp;
use serde::Serialize;

use super::iceberg::Connected;
use super::iceberg::status::OutputStatus;
use crate::commit::lanes::lane_of;
use crate::commit::resume::Known;
use crate::commit::{Checkpoint, Checkpoints, Gap, Identity, PartitionProgress};
use crate::error::Result;
use crate::kafka::{Cluster, Extent};
use crate::table::snapshot::Folder;

#[derive(Debug, Clone, Default, Serialize)]
pub struct PipelineStatus {
    pub name: String,
    pub destination: String,
    /// `None` before the first start.
    pub id: Option<String>,
    /// `None` if Kafka cannot be asked.
    pub lag: Option<i64>,
    pub lanes: Vec<LaneStatus>,
    /// Of the tables that have one in this destination.
    pub snapshots: Vec<SnapshotStatus>,
    pub iceberg: Vec<OutputStatus>,
    /// What could not be read, and what needs a person.
    pub problems: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct SnapshotStatus {
    pub table: String,
    pub rows: u64,
    pub bytes: u64,
    /// It holds every write from before this time.
    pub as_of: Option<Timestamp>,
    /// The offsets of the table's topic that came after it. `None` if Kafka cannot be asked.
    pub lag: Option<i64>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct LaneStatus {
    pub lane: u32,
    pub state: LaneState,
    pub owner: Option<String>,
    pub epoch: u64,
    pub commits: u64,
    pub written_at: Option<Timestamp>,
    /// Of a commit that is decided and not yet published.
    pub pending_files: Option<usize>,
    pub lag: Option<i64>,
    pub partitions: Vec<PartitionStatus>,
    /// The most recent.
    pub gaps: Vec<Gap>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LaneState {
    #[default]
    New,
    Owned,
    /// It has an owner, who has missed three heartbeats.
    Silent,
    Released,
    Unreadable,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct PartitionStatus {
    pub topic: String,
    pub partition: i32,
    pub next_offset: Option<i64>,
    pub earliest_offset: Option<i64>,
    pub end_offset: Option<i64>,
    pub lag: Option<i64>,
    pub watermark: Option<Timestamp>,
}

impl PipelineStatus {
    /// A side that cannot be reached is a problem in the answer, so that the other side is still shown.
    pub async fn read(pipeline: &Arc<Pipeline>, connected: Result<Connected>, cluster: &Cluster) -> Self {
        let (name, destination) = (pipeline.name.clone(), pipeline.destination.to_string());
        let mut status = Self { name, destination, ..Self::default() };
        if let Err(error) = async { status.fill(pipeline, &connected?, cluster).await }.await {
            status.problems.push(error.to_string());
        }
        status.problems.sort();
        status.problems.dedup();
        status
    }

    async fn fill(
        &mut self,
        pipeline: &Arc<Pipeline>,
        Connected { stores, lakes }: &Connected,
        cluster: &Cluster,
    ) -> Result<()> {
        let Some(identity) = Identity::read(stores, pipeline).await? else { return Ok(()) };
        self.id = Some(identity.id.clone());
        let checkpoints = Checkpoints::new(stores, identity, pipeline)?;
        let (identity, rows) = (&checkpoints.identity, checkpoints.read_each().await);
        // After the rows, so that none of them can be ahead of its end.
        let brokers =
            cluster.contents(&pipeline.topics).await.map_err(|error| self.problems.push(error.to_string())).ok();

        let mut extents_by_lane = vec![Vec::new(); rows.len()];
        for extent in brokers.iter().flat_map(|(_, extents)| extents) {
            extents_by_lane[lane_of(&extent.partition, pipeline.lanes) as usize].push(extent.clone());
        }
        for ((lane, row), extents) in (0..).zip(rows).zip(extents_by_lane) {
            let row = match row {
                Ok(row) => row,
                Err(error) => {
                    self.problems.push(error.to_string());
                    self.lanes.push(LaneStatus { lane, state: LaneState::Unreadable, ..LaneStatus::default() });
                    continue;
                }
            };
            let mut status = row.as_ref().map(|row| LaneStatus::of(row, stores.ambient.now())).unwrap_or_default();
            status.lane = lane;
            let progress = row.map(|row| row.progress).unwrap_or_default();
            match &brokers {
                Some((catalog, _)) => {
                    let known = Known::new(&progress, &identity.start, pipeline);
                    self.problems.extend(known.resume(catalog, &extents).stopped.into_values());
                    status.partitions = extents.iter().map(|extent| PartitionStatus::of(extent, &known)).collect();
                    status.lag = status.partitions.iter().map(|partition| partition.lag).sum();
                    self.problems.extend(status.neglect());
                }
                None => {
                    for (topic, stored) in &progress.topics {
                        let of = |(&number, at)| PartitionStatus::stored(topic, number, Some(at));
                        status.partitions.extend(stored.partitions.iter().map(of));
                    }
                }
            }
            self.lanes.push(status);
        }
        self.lag = self.lanes.iter().map(|lane| lane.lag).sum();
        for lake in lakes {
            self.iceberg.push(OutputStatus::read(lake, &checkpoints, &mut self.problems).await?);
        }
        let tables: BTreeMap<_, _> = pipeline.joins.iter().map(|join| (&join.table.name, &join.table)).collect();
        for table in tables.into_values() {
            let Some(header) = Folder::new(stores.storage.clone(), pipeline, &table.name).newest().await? else {
                continue;
            };
            let held = if brokers.is_some() { cluster.contents(&table.topics()).await.ok() } else { None };
            let read: i64 = header.position.next_offsets.iter().sum();
            self.snapshots.push(SnapshotStatus {
                table: table.name.clone(),
                rows: header.rows,
                bytes: header.bytes,
                as_of: Timestamp::from_millisecond(header.position.current_ms).ok(),
                lag: held.map(|(_, extents)| (extents.iter().map(|extent| extent.end).sum::<i64>() - read).max(0)),
            });
        }
        Ok(())
    }
}

impl LaneStatus {
    /// A lane that was released was stopped on purpose. One whose owner has fallen silent was not.
    fn neglect(&self) -> Option<String> {
        let (owner, lag) = (self.owner.as_ref()?, self.lag.filter(|&lag| lag > 0)?);
        (self.state == LaneState::Silent).then(|| {
            format!(
                "lane {} is {lag} offsets behind, and its owner {owner} has fallen silent; start Hogshead",
                self.lane
            )
        })
    }

    fn of(row: &Checkpoint, now: Timestamp) -> Self {
        Self {
            state: match row.owner {
                None => LaneState::Released,
                Some(_) if row.refuse_if_owned(now).is_ok() => LaneState::Silent,
                Some(_) => LaneState::Owned,
            },
            owner: row.owner.as_ref().map(|owner| owner.name.clone()),
            epoch: row.epoch,
            commits: row.commits,
            written_at: Some(row.written_at),
            pending_files: row.pending.as_ref().map(|pending| pending.commit.files.len()),
            gaps: row.gaps.clone(),
            ..Self::default()
        }
    }
}

impl PartitionStatus {
    fn stored(topic: &str, partition: i32, at: Option<&PartitionProgress>) -> Self {
        let watermark = at.and_then(|at| Timestamp::from_millisecond(at.watermark_ms?).ok());
        Self { topic: topic.into(), partition, next_offset: at.map(|at| at.next_offset), watermark, ..Self::default() }
    }

    fn of(extent: &Extent, known: &Known) -> Self {
        let Extent { partition, earliest, end } = extent;
        Self {
            earliest_offset: Some(*earliest),
            end_offset: Some(*end),
            lag: Some((end - known.next_offset(extent)).max(0)),
            ..Self::stored(&partition.topic, partition.number, known.stored.get(partition))
        }
    }
}
