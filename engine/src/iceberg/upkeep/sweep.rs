//! Removes our own orphans. Another engine's files are never touched.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::reachable::Reachable;
use crate::error::Result;
use crate::iceberg::Table;
use crate::iceberg::draft::OwnName;
use crate::iceberg::owner::Owner;
use crate::store::warehouse::path_under;
use crate::store::{Attempt, Storage, in_parallel};

/// Another engine that has just expired a snapshot still reads its manifests, to find the data files to remove.
const SPARED: SignedDuration = SignedDuration::from_hours(1);

/// The manifests of drafts that lost, and versions of the metadata that nobody can be reading.
pub async fn remove_orphans(owner: &mut Owner, table: &Table) -> Result<()> {
    let (lake, pipeline_id) = (owner.lake.clone(), owner.hold.cell.identity.id.clone());
    let sweep = async {
        let (folder, now) = (table.metadata.metadata_folder(), lake.ambient.now());
        let reachable = Reachable::read(&lake, table).await?;
        // A catalog takes no snapshot with a sequence number that the table has reached, so such a draft has lost for good.
        let is_orphan = |name: &str, own: OwnName| {
            own.sequence_number <= table.metadata.last_sequence_number
                && !reachable.has_manifest(name, own.snapshot_id)
                && now.duration_since(own.written_at) > SPARED
        };
        let mut names = lake.warehouse.list(&folder).await?;
        names.retain(|name| {
            OwnName::parse(name, &pipeline_id).is_some_and(|own| is_orphan(name, own))
                || table.numbering.as_ref().is_some_and(|numbering| numbering.is_passed(name))
        });
        let paths: Vec<String> = names.iter().map(|name| format!("{folder}/{name}")).collect();
        in_parallel(paths.iter().map(|path| lake.warehouse.remove(path))).await.map(drop)
    };
    owner.hold.beating(sweep).await
}

/// What fenced attempts staged in a table that lies outside the destination, where no lane's Recover looks.
/// `discarded` has, by lane, the epoch below which this has been done.
pub async fn discard_staged(owner: &mut Owner, table: &Table, discarded: &mut BTreeMap<u32, u64>) -> Result<()> {
    let (lake, folder) = (owner.lake.clone(), table.metadata.data_folder());
    if path_under(&lake.warehouse.address(), &folder).is_some() {
        return Ok(());
    }
    let (checkpoints, own) = (owner.checkpoints().clone(), owner.hold.attempt());
    let discard = async {
        let store = lake.store_of(table, &folder).await?;
        let mut attempts = vec![own.clone()];
        for row in checkpoints.read_each().await.into_iter().flatten().flatten() {
            let first_in_use = match (&row.pending, &row.owner) {
                (Some(pending), _) => pending.epoch,
                (None, Some(_)) => row.epoch,
                (None, None) => row.epoch + 1,
            };
            attempts.push(Attempt { lane: row.lane, epoch: first_in_use, ..own.clone() });
        }
        for attempt in attempts {
            if discarded.get(&attempt.lane) != Some(&attempt.epoch) {
                store.discard_before(&attempt).await?;
                discarded.insert(attempt.lane, attempt.epoch);
            }
        }
        Ok(())
    };
    owner.hold.beating(discard).await
}
