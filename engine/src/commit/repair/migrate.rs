//! Changes a pipeline's number of lanes or its offset store.
//!
//! Every row is first fenced, recovered and retired, so that no offset can move again. One new file, the identity of
//! the next generation, then carries all the offsets over; writing it is the change. New rows begin from that file, so
//! a crash at any point is mended by running this again.

use std::collections::BTreeSet;
use std::sync::Arc;

use hogshead_topology::plan::Pipeline;

use crate::commit::cell::stored_checkpoint;
use crate::commit::checkpoint::Checkpoint;
use crate::commit::claim::Claimant;
use crate::commit::identity::{Carried, Identity, LaneCounts, hbase_table};
use crate::commit::inbox::InboxCell;
use crate::error::{Error, Result};
use crate::store::envelope;
use crate::store::paths::Paths;
use crate::store::{Stores, in_parallel};

const OWNER: &str = "hogshead migrate";

/// A pipeline under one topology.
type Side<'a> = (&'a Stores, &'a Arc<Pipeline>);

/// Both sides must have the same name and destination.
pub async fn migrate((old_stores, old): Side<'_>, (stores, new): Side<'_>) -> Result<()> {
    let mut identity = Arc::new(Identity::require(old_stores, old).await?);
    let is_changed = identity.check(new).is_ok() && identity.check(old).is_err();
    if !is_changed {
        identity.check(old)?;
        old_stores.offsets.open(false).await?;
        // Before anything is fenced, so that a store which does not work stops no lane.
        stores.offsets.open(true).await?;
        let rows = in_parallel((0..old.lanes).map(|lane| retire(old_stores, &identity, old, lane))).await?;
        let mut carried = carry(&identity.carried, rows);
        for output in carried.lanes.values().flat_map(|counts| counts.notes.keys()).collect::<BTreeSet<_>>() {
            let cell = InboxCell::new(old_stores.clone(), identity.clone(), old.clone(), output);
            carried.inboxes.insert(output.clone(), cell.retire().await?);
        }
        let next = Identity {
            generation: identity.generation + 1,
            lanes: new.lanes,
            hbase_table: hbase_table(new),
            carried,
            ..Identity::clone(&identity)
        };
        let path = Paths::new(&new.name).identity_of(next.generation);
        stores.storage.create(&path, envelope::encode(&next)?).await?;
        identity = Arc::new(Identity::require(stores, new).await?);
        identity.check(new)?;
    }
    in_parallel((0..new.lanes).map(|lane| begin(stores, &identity, new, lane))).await.map(drop)
}

async fn retire(stores: &Stores, identity: &Arc<Identity>, pipeline: &Arc<Pipeline>, lane: u32) -> Result<Checkpoint> {
    match stored_checkpoint(stores, pipeline, lane).await? {
        Some(row) if row.retired && row.generation == identity.generation && row.pipeline_id == identity.id => Ok(row),
        _ => Claimant::seize(stores, identity, pipeline, lane, OWNER).await?.retire().await,
    }
}

/// A daemon would do this too, but `status` should not have to wait for one.
async fn begin(stores: &Stores, identity: &Arc<Identity>, pipeline: &Arc<Pipeline>, lane: u32) -> Result<()> {
    if stored_checkpoint(stores, pipeline, lane).await?.is_some_and(|row| row.generation == identity.generation) {
        return Ok(());
    }
    match async { Claimant::seize(stores, identity, pipeline, lane, OWNER).await?.release().await }.await {
        Err(Error::Fenced) => Ok(()),
        other => other,
    }
}

fn carry(before: &Carried, rows: Vec<Checkpoint>) -> Carried {
    let mut carried = Carried { lanes: before.lanes.clone(), ..Carried::default() };
    for Checkpoint { lane, epoch, commits, notes, progress, gaps, .. } in rows {
        carried.lanes.insert(lane, LaneCounts { epoch, commits, notes });
        carried.gaps.extend(gaps);
        carried.progress.markers.merge(&progress.markers);
        for (name, topic) in progress.topics {
            let all = carried.progress.topics.entry(name).or_default();
            // Rows disagree only about a topic that was made again. An id that is none of theirs keeps it stopped.
            all.id = if all.id.is_empty() || all.id == topic.id { topic.id } else { "several".into() };
            all.partitions.extend(topic.partitions);
        }
    }
    carried
}
