//! What `hogshead check` learns online: whether each connection works, and how many lanes have work.

use std::sync::Arc;

use hogshead_topology::Plan;
use hogshead_topology::plan::{Pipeline, Topics};

use super::iceberg::Connected;
use super::iceberg::check::try_catalog;
use crate::commit::{Checkpoints, lanes};
use crate::error::{Error, Result};
use crate::input::confluent::Registry;
use crate::input::learnt::{Keeping, Learner};
use crate::kafka::{Cluster, missing_topic, partitions_of};
use crate::memory::Caches;
use crate::store::{Stores, rest_catalog};

pub struct Finding {
    pub subject: String,
    pub result: Result<String, String>,
}

fn finding(subject: impl Into<String>, result: Result<String>) -> Finding {
    Finding { subject: subject.into(), result: result.map_err(|error| error.to_string()) }
}

/// Tries Kafka, each topic, the registry, and each pipeline's stores and catalog.
pub async fn connections(plan: &Arc<Plan>, cluster: &Result<Cluster>) -> Vec<Finding> {
    let kafka: Result<(String, Cluster)> = async {
        let cluster = cluster.clone()?;
        Ok((cluster.id().await?, cluster))
    }
    .await;
    let mut findings = vec![finding("Kafka", kafka.clone().map(|(id, _)| format!("cluster {id}")))];
    if let Ok((_, cluster)) = &kafka {
        for table in &plan.tables {
            findings.push(finding(format!("table {}", table.name), try_topics(cluster, &table.topics()).await));
        }
        for pipeline in &plan.pipelines {
            findings.push(finding(format!("pipeline {}", pipeline.name), try_topics(cluster, &pipeline.topics).await));
        }
    }
    if let Some(registry) = &plan.registry {
        let ping = async { Registry::new(registry)?.ping().await.map(|()| format!("{} answers", registry.url)) };
        findings.push(finding("registry", ping.await));
    }
    for pipeline in &plan.pipelines {
        let cluster_id = kafka.as_ref().ok().map(|(id, _)| id.as_str());
        findings.push(finding(format!("stores of {}", pipeline.name), try_stores(plan, pipeline, cluster_id).await));
        let Ok(Connected { lakes, .. }) = Connected::to(plan, pipeline).await else { continue };
        for lake in lakes {
            let tried = async { try_catalog(&lake, rest_catalog(plan)?.as_ref()).await };
            findings.push(finding(format!("Iceberg of {}/{}", pipeline.name, lake.output().name), tried.await));
        }
    }
    findings
}

async fn try_topics(cluster: &Cluster, topics: &Topics) -> Result<String> {
    let catalog = cluster.catalog(topics).await?;
    missing_topic(topics, &catalog).map_or(Ok(()), |problem| Err(Error::Stop(problem)))?;
    let extents = cluster.extents(partitions_of(&catalog)).await?;
    let offsets: i64 = extents.iter().map(|extent| extent.end - extent.earliest).sum();
    let names = catalog.keys().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    Ok(format!("{names}: {} partitions, {offsets} offsets", extents.len()))
}

async fn try_stores(plan: &Plan, pipeline: &Arc<Pipeline>, cluster_id: Option<&str>) -> Result<String> {
    let stores = Stores::connect(plan, pipeline).await?;
    stores.probe(pipeline).await?;
    if let Some(checkpoints) = Checkpoints::open(&stores, pipeline).await? {
        if let Some(cluster_id) = cluster_id {
            checkpoints.identity.check_cluster(pipeline, cluster_id)?;
        }
        checkpoints.refuse_old_copies().await?;
    }
    Ok(format!("{} takes writes", pipeline.destination))
}

/// Knows the columns that the pipeline has learnt, and stores no others.
pub async fn trial_learner(plan: &Plan, pipeline: &Pipeline) -> Result<Arc<Learner>> {
    let storage = Stores::connect(plan, pipeline).await?.storage;
    Ok(Learner::new(&pipeline.name, Keeping::ReadOnly(storage), &Caches::new(usize::MAX)))
}

/// A lane with no partition writes no file.
pub async fn lanes_in_use(cluster: &Cluster, pipeline: &Pipeline) -> Result<u32> {
    Ok(lanes::busy_lanes(&cluster.catalog(&pipeline.topics).await?, pipeline.lanes).len() as u32)
}
