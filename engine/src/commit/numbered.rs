//! Where a witness is kept when the rows are in HBase, perhaps because the destination cannot replace a file safely.
//!
//! A key is a folder of files numbered 1, 2, 3, of which the highest counts. That would not do for a row, since a write
//! that won can be reported as lost. A witness only reads again.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use crate::error::{Error, Result};
use crate::store::{OffsetStore, Storage, Version};

/// A listing is no snapshot. With two files it shows one, even beside a write.
const KEPT: u64 = 2;
/// One more than a write adds, so that what a crash has left goes too.
const REMOVALS: usize = 2;

pub struct NumberedFiles(pub Arc<dyn Storage>);

impl NumberedFiles {
    /// Lowest first.
    async fn numbers(&self, folder: &str) -> Result<Vec<u64>> {
        let mut numbers: Vec<u64> = self.0.list(folder).await?.iter().filter_map(|name| name.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }
}

#[async_trait]
impl OffsetStore for NumberedFiles {
    async fn open(&self, _first_start: bool) -> Result<()> {
        Ok(())
    }

    async fn get(&self, folder: &str) -> Result<Option<(Version, Bytes)>> {
        let Some(newest) = self.numbers(folder).await?.pop() else { return Ok(None) };
        match self.0.read(&format!("{folder}/{newest}")).await? {
            Some(body) => Ok(Some((Version(newest.to_string()), body))),
            None => Err(Error::Retry(format!("{folder} changed while it was read"))),
        }
    }

    async fn check_and_put(
        &self,
        folder: &str,
        expected: Option<&Version>,
        _write_id: &str,
        body: Bytes,
    ) -> Result<Option<Version>> {
        let number = expected.and_then(|version| version.0.parse::<u64>().ok()).unwrap_or(0) + 1;
        if !self.0.create(&format!("{folder}/{number}"), body).await? {
            return Ok(None);
        }
        // The number may have been free because it was used and removed long ago.
        let numbers = self.numbers(folder).await?;
        if numbers.last() != Some(&number) {
            return Ok(None);
        }
        for old in numbers.into_iter().filter(|old| old + KEPT <= number).take(REMOVALS) {
            if let Err(error) = self.0.remove(&format!("{folder}/{old}")).await {
                tracing::warn!(folder, %error, "cannot remove an old witness; the next commit will try again");
                break;
            }
        }
        Ok(Some(Version(number.to_string())))
    }
}
