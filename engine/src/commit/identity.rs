//! What a destination remembers of a pipeline, so that it never starts from zero, or on other offsets, by accident.

use std::collections::BTreeMap;

use hogshead_topology::plan::Pipeline;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::checkpoint::Checkpoint;
use super::inbox_row::InboxRow;
use super::lanes::lane_of;
use super::names::{forward_remedy, identity_name, row_name};
use super::progress::{Gap, Progress, add_trails};
use crate::error::{Error, Result};
use crate::kafka::{Offsets, Partition};
use crate::store::envelope::{self, START_ANEW, Stored, Upgrade};
use crate::store::paths::{Paths, in_destination};
use crate::store::{Stores, in_parallel};

/// Written at the pipeline's first start, and never changed: `migrate` writes the next generation beside it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// Random, and part of every file's name.
    pub id: String,
    pub created_at: Timestamp,
    pub cluster_id: String,
    /// The table that holds the rows, or `None` if they lie beside the data. The gateway's address is free to change.
    pub hbase_table: Option<String>,
    pub lanes: u32,
    /// The first offsets, by topic and partition. Version 1 stored none for `start = "earliest"`.
    pub start: Offsets,
    pub generation: u32,
    pub carried: Carried,
}

impl Stored for Identity {
    const UPGRADES: &'static [Upgrade] = &[add_trails];
}

/// Where the rows of the generation before ended.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Carried {
    /// Of all lanes together.
    pub progress: Progress,
    pub gaps: Vec<Gap>,
    /// Of every lane that there has been, so that no file or manifest gets an old one's name.
    pub lanes: BTreeMap<u32, LaneCounts>,
    /// By Iceberg output.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub inboxes: BTreeMap<String, InboxRow>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaneCounts {
    pub epoch: u64,
    pub commits: u64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub notes: BTreeMap<String, u64>,
}

impl Identity {
    /// The newest generation.
    pub async fn read(stores: &Stores, pipeline: &Pipeline) -> Result<Option<Self>> {
        let mut newest = None;
        for generation in 0.. {
            let path = Paths::new(&pipeline.name).identity_of(generation);
            let Some(bytes) = stores.storage.read(&path).await? else { break };
            newest = Some(envelope::decode(&bytes, &in_destination(pipeline, &path))?);
        }
        Ok(newest)
    }

    pub async fn require(stores: &Stores, pipeline: &Pipeline) -> Result<Self> {
        Self::read(stores, pipeline).await?.ok_or_else(|| {
            Error::Stop(format!(
                "pipeline `{}` has never run here: there is no {}",
                pipeline.name,
                identity_name(pipeline)
            ))
        })
    }

    /// What a lane's row holds before its first claim in this generation.
    pub(super) fn first_row(&self, lane: u32) -> Checkpoint {
        let is_own = |topic: &str, number| lane_of(&Partition { topic: topic.into(), number }, self.lanes) == lane;
        let mut progress = self.carried.progress.clone();
        for (name, topic) in &mut progress.topics {
            topic.partitions.retain(|&number, _| is_own(name, number));
        }
        progress.markers.due.retain(|_, _| lane == 0);
        let gaps = self.carried.gaps.iter().filter(|gap| is_own(&gap.topic, gap.partition)).cloned().collect();
        let LaneCounts { epoch, commits, notes } = self.carried.lanes.get(&lane).cloned().unwrap_or_default();
        let (pipeline_id, generation) = (self.id.clone(), self.generation);
        Checkpoint { pipeline_id, generation, lane, epoch, commits, notes, progress, gaps, ..Checkpoint::default() }
    }

    /// Creates the identity or checks it. Processes that race here all get the same one.
    pub async fn establish(stores: &Stores, pipeline: &Pipeline, cluster_id: &str, start: Offsets) -> Result<Self> {
        let identity = match Self::open(stores, pipeline).await? {
            Some(identity) => identity,
            None => {
                let ours = Self {
                    id: stores.ambient.unique_id()[..12].to_owned(),
                    created_at: stores.ambient.now(),
                    cluster_id: cluster_id.to_owned(),
                    hbase_table: hbase_table(pipeline),
                    lanes: pipeline.lanes,
                    start,
                    carried: Carried { progress: Progress::subscribed_to(&pipeline.topics), ..Carried::default() },
                    ..Self::default()
                };
                stores.storage.create(&Paths::new(&pipeline.name).identity(), envelope::encode(&ours)?).await?;
                let winner = Self::read(stores, pipeline).await?;
                winner.ok_or_else(|| Error::Retry(format!("{} vanished as it was made", identity_name(pipeline))))?
            }
        };
        identity.check(pipeline)?;
        identity.check_cluster(pipeline, cluster_id)?;
        Ok(identity)
    }

    /// Keeps each generation beside the witnesses, where it shows that the pipeline has run, and can be put back from.
    pub(super) async fn copy_to_witnesses(&self, stores: &Stores, pipeline: &Pipeline) -> Result<()> {
        let paths = Paths::new(&pipeline.name);
        for generation in 0..=self.generation {
            let bytes = stores.storage.read(&paths.identity_of(generation)).await?;
            let bytes = bytes.ok_or_else(|| Error::Retry(format!("{} has vanished", identity_name(pipeline))))?;
            stores.storage.create(&paths.witnessed_identity(generation), bytes).await?;
        }
        Ok(())
    }

    /// Opens the offset store. Gives `None` only if the pipeline has truly never run.
    pub(super) async fn open(stores: &Stores, pipeline: &Pipeline) -> Result<Option<Self>> {
        let mut identity = Self::read(stores, pipeline).await?;
        if let Some(identity) = &identity {
            identity.check(pipeline)?;
        }
        stores.offsets.open(identity.is_none()).await?;
        if identity.is_none()
            && let Some(trace) = trace_of_earlier_run(stores, pipeline).await?
        {
            // A racing process writes the identity before any row, mark or witness.
            identity = Self::read(stores, pipeline).await?;
            let Some(identity) = &identity else {
                return Err(Error::Stop(format!(
                    "{} is missing, but {trace} exists, so the pipeline has run before, and starting \
                     would land its records twice. {}; or put the identity back, or correct `destination`; or \
                     {START_ANEW}",
                    identity_name(pipeline),
                    forward_remedy(pipeline)
                )));
            };
            identity.check(pipeline)?;
        }
        Ok(identity)
    }

    /// Whether the topology still places the rows as it did at the first start.
    pub fn check(&self, pipeline: &Pipeline) -> Result<()> {
        if self.lanes != pipeline.lanes {
            let was = format!("`lanes = {}`", self.lanes);
            return Err(mismatch(
                pipeline,
                &was,
                &format!("`lanes = {}`", pipeline.lanes),
                &format!("Set {was} again, or change it with `hogshead migrate`"),
            ));
        }
        let place = |table: &Option<String>| match table {
            Some(table) => format!("its offsets in the HBase table `{table}`"),
            None => "its offsets beside the data".to_owned(),
        };
        let table = hbase_table(pipeline);
        if self.hbase_table != table {
            return Err(mismatch(
                pipeline,
                &place(&self.hbase_table),
                &place(&table),
                "Change `offset_store` back, or move the offsets with `hogshead migrate`",
            ));
        }
        Ok(())
    }

    /// Offsets mean nothing on another cluster.
    pub fn check_cluster(&self, pipeline: &Pipeline, cluster_id: &str) -> Result<()> {
        if self.cluster_id == cluster_id {
            return Ok(());
        }
        let (was, is) = (format!("the Kafka cluster {}", self.cluster_id), format!("the cluster {cluster_id}"));
        Err(mismatch(pipeline, &was, &is, "Point `brokers` at the first one"))
    }
}

async fn trace_of_earlier_run(stores: &Stores, pipeline: &Pipeline) -> Result<Option<String>> {
    let paths = Paths::new(&pipeline.name);
    if let Some(mark) = stores.storage.list(&paths.marks()).await?.first() {
        return Ok(Some(format!("{}/{mark}", paths.marks())));
    }
    let keys: Vec<String> = (0..pipeline.lanes).map(|lane| paths.row_key(lane)).collect();
    let rows = in_parallel(keys.iter().map(|key| stores.offsets.get(key))).await?;
    if let Some((lane, _)) = (0..).zip(rows).find(|(_, row)| row.is_some()) {
        return Ok(Some(row_name(pipeline, lane)));
    }
    let copy = paths.witnessed_identity(0);
    Ok(stores.storage.read(&copy).await?.map(|_| in_destination(pipeline, &copy)))
}

pub(super) fn hbase_table(pipeline: &Pipeline) -> Option<String> {
    pipeline.offset_store.as_ref().map(|store| store.table.clone())
}

fn mismatch(pipeline: &Pipeline, was: &str, is: &str, remedy: &str) -> Error {
    Error::Stop(format!(
        "pipeline `{}` has run with {was}, says its identity in {}, but now has {is}. {remedy}, or {START_ANEW}",
        pipeline.name,
        in_destination(pipeline, &Paths::new(&pipeline.name).folder())
    ))
}
