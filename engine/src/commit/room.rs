//! Frees the room that abandoned staged files take, for a lane that cannot write.
//!
//! Recover would discard them, but a claim and a manifest are written before that. So this goes first, and takes only
//! the files of attempts that are fenced already, which no pending commit names and no late write can name.

use std::collections::HashSet;

use super::cell::CheckpointCell;
use super::checkpoint::Checkpoint;
use crate::error::Result;
use crate::store::folder::is_spent;
use crate::store::paths::Paths;
use crate::store::{Attempt, Receipt, Version};

/// It stays safe however long ago the row was read.
pub(super) async fn discard_abandoned(cell: &CheckpointCell, version: &Version, row: &Checkpoint) -> Result<()> {
    let attempt = |epoch| Attempt {
        pipeline: cell.pipeline.name.clone(),
        pipeline_id: cell.identity.id.clone(),
        lane: cell.lane,
        epoch,
    };
    let storage = &cell.stores.storage;
    let first_unfenced = if is_spent(version) { row.epoch + 1 } else { row.epoch };
    let Some(pending) = &row.pending else { return storage.discard_before(&attempt(first_unfenced)).await };

    storage.discard_before(&attempt(pending.epoch)).await?;
    let named: HashSet<&String> =
        pending.commit.files.iter().filter_map(|file| staged_path(&file.staged.receipt)).collect();
    if pending.epoch < first_unfenced {
        // The pending commit's attempt had begun on its next files.
        let folder = cell.paths().staging(&attempt(pending.epoch));
        for name in storage.list(&folder).await? {
            let path = format!("{folder}/{name}");
            if Paths::is_staged(&path) && !named.contains(&path) {
                storage.remove(&path).await?;
            }
        }
    }
    Ok(())
}

fn staged_path(receipt: &Receipt) -> Option<&String> {
    match receipt {
        Receipt::File { staged_path } => Some(staged_path),
        Receipt::Upload { .. } => None,
        Receipt::InTable { receipt, .. } => staged_path(receipt),
    }
}
