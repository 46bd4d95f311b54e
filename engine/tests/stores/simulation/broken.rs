//! Each of the protocol's three rules, broken in the way that looks reasonable. This is added around the engine, which
//! has no switch for it.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use hogshead_engine::Result;
use hogshead_engine::commit::{FileEntry, stored_checkpoint};
use hogshead_engine::store::paths::Paths;
use hogshead_engine::store::{FileState, OffsetStore, Receipt, Storage, Stores, Version};

use super::Run;
use super::daemon::route;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    OnlyRecoverDiscards,
    NeverRewrite,
    NoNumberedVersions,
    /// Of Iceberg tables: the stamp is looked for in the current snapshot, which another engine's commit hides.
    StampOutlivesSnapshots,
    /// Of Iceberg tables: a claim leaves the staged version hint of the owner before it.
    ClaimAbortsHint,
}

/// Tidies up after a commit that failed, or seemed to.
pub async fn discard(stores: &Stores, files: &[FileEntry]) {
    for FileEntry { staged, .. } in files {
        _ = match &staged.receipt {
            Receipt::File { staged_path } => stores.storage.remove(staged_path).await,
            Receipt::Upload { .. } | Receipt::InTable { .. } => stores.storage.abort(staged).await,
        };
    }
}

/// Makes each pending file that is neither staged nor in its place again, from its offsets.
pub async fn rewrite_pending_files(run: &Run, stores: &Stores, lane: u32) -> Result<()> {
    let Some(pending) = stored_checkpoint(stores, &run.pipeline, lane).await?.and_then(|row| row.pending) else {
        return Ok(());
    };
    for (file, text) in pending.commit.files.iter().zip(route(run, &pending.commit).into_values()) {
        if stores.storage.inspect(&file.staged).await? != FileState::Staged {
            stores.storage.create(&file.staged.path, text.into()).await?;
        }
    }
    Ok(())
}

/// A row as files numbered 1, 2, 3…: a write creates the next number, and removes those that are old.
pub struct NumberedRows(pub Arc<dyn Storage>);

#[async_trait]
impl OffsetStore for NumberedRows {
    async fn open(&self, _first_start: bool) -> Result<()> {
        Ok(())
    }

    async fn get(&self, key: &str) -> Result<Option<(Version, Bytes)>> {
        let row = Paths::row(key);
        loop {
            let numbers = self.0.list(&row).await?.into_iter().map(|name| name.parse::<u64>().unwrap());
            let Some(newest) = numbers.max() else { return Ok(None) };
            if let Some(body) = self.0.read(&format!("{row}/{newest}")).await? {
                return Ok(Some((Version(newest.to_string()), body)));
            }
        }
    }

    async fn check_and_put(&self, key: &str, old: Option<&Version>, _: &str, body: Bytes) -> Result<Option<Version>> {
        let (row, number) = (Paths::row(key), old.map_or(0, |old| old.0.parse::<u64>().unwrap()) + 1);
        if !self.0.create(&format!("{row}/{number}"), body).await? {
            return Ok(None);
        }
        self.0.remove(&format!("{row}/{}", number.saturating_sub(2))).await?;
        Ok(Some(Version(number.to_string())))
    }
}
