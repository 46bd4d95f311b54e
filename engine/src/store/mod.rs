//! Where files and rows are kept: the traits that the commit protocol is written against.
//!
//! Paths are relative to a destination and use `/`. Every call has a deadline. A call that fails may still have
//! been applied, or be applied later.

pub mod ambient;
pub mod disk;
pub mod envelope;
pub mod folder;
pub mod hbase;
pub mod hdfs;
mod metrics;
pub mod paths;
pub mod s3;
mod stores;
mod vended;
pub mod warehouse;

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

pub use self::stores::{Stores, rest_catalog, start_metrics_at_zero, writer_needs};
use crate::error::Result;
use crate::memory::WriterNeeds;

/// A disk is quickest with parts that start and end at multiples of this, in the file and in memory.
pub const PAGE_BYTES: usize = 4 << 10;

/// What is known of a kind of store without connecting to it.
struct Profile {
    /// The labels of a request that every commit makes: the store, and the operation.
    commit_request: [&'static str; 2],
    writer_needs: WriterNeeds,
}

/// One claim of one lane. No two attempts share a file name or a staging folder.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Attempt {
    pub pipeline: String,
    /// From the pipeline's identity.
    pub pipeline_id: String,
    pub lane: u32,
    pub epoch: u64,
}

impl Attempt {
    pub fn file_name(&self, sequence: u64, extension: &str) -> String {
        format!("part-{}-{:04}-{:06}-{sequence:08}.{extension}", self.pipeline_id, self.lane, self.epoch)
    }

    /// Whether an earlier epoch of this same lane gave a file this name.
    pub fn supersedes(&self, file_name: &str) -> bool {
        let rest = file_name.strip_prefix(&format!("part-{}-{:04}-", self.pipeline_id, self.lane));
        rest.and_then(|rest| rest.split_once('-')?.0.parse::<u64>().ok()).is_some_and(|epoch| epoch < self.epoch)
    }
}

/// A whole, durable file that no reader sees yet. It is stored in the pending commit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Staged {
    /// Where it will appear.
    pub path: String,
    pub receipt: Receipt,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Receipt {
    /// A file in a staging folder.
    File { staged_path: String },
    /// An incomplete multipart upload, with its parts' ETags in order.
    Upload { id: String, etags: Vec<String> },
    /// A file of an Iceberg table that lies outside the destination. Its path is an address under `root`.
    InTable { table: String, root: String, receipt: Box<Receipt> },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileState {
    Staged,
    Published,
    /// Neither staged nor at its path: lost, or published and since moved. Only a person can tell.
    Missing,
}

/// Part of a file.
pub struct Piece {
    /// Fewer than were asked for where the file ends.
    pub bytes: Bytes,
    pub file_bytes: u64,
}

impl Piece {
    fn of(file: &Bytes, range: Range<u64>) -> Self {
        let [start, end] = [range.start, range.end].map(|at| file.len().min(at as usize));
        Self { bytes: file.slice(start..end), file_bytes: file.len() as u64 }
    }
}

/// A destination.
#[async_trait]
pub trait Storage: Send + Sync {
    /// The size of the parts that an upload wants, for a file that will grow to about `file_size_bytes`.
    fn part_bytes(&self, file_size_bytes: u64) -> usize;

    /// Whether an upload also takes smaller parts before its last.
    fn takes_short_parts(&self) -> bool;

    /// The memory that an upload holds beside its parts, from its first whole part until it finishes.
    fn stream_bytes(&self) -> usize {
        0
    }

    /// Called once, before the attempt stages anything.
    async fn begin(&self, _attempt: &Attempt) -> Result<()> {
        Ok(())
    }

    /// Begins a file that will appear at `path`, whose last name came from `attempt.file_name`.
    async fn stage(&self, attempt: &Attempt, path: &str, file_size_bytes: u64) -> Result<Box<dyn Upload>>;

    /// The last step before Decide: makes the files' names durable, and their final folders.
    async fn prepare(&self, files: &[Staged]) -> Result<()>;

    /// For recovery and repair only, since it may cost requests that a steady commit must not make.
    async fn inspect(&self, file: &Staged) -> Result<FileState>;

    /// Makes the files visible, durably and in parallel. Safe to repeat. Returns the paths of those that are missing.
    async fn publish(&self, files: &[Staged]) -> Result<Vec<String>>;

    /// Publishes a small file over the one at its path, so that a reader finds one or the other. Fails if it is no
    /// longer staged.
    async fn replace(&self, file: &Staged) -> Result<()>;

    /// Whether of two who `create` one file, with different contents, only one can succeed.
    async fn creates_exclusively(&self) -> Result<bool> {
        Ok(true)
    }

    /// Makes sure that nobody can publish this file from now on. Succeeds also if it is no longer staged, and leaves
    /// a published file alone. Only for a file that was never offered to Decide, or whose commit is withdrawn.
    async fn abort(&self, file: &Staged) -> Result<()>;

    /// Removes what lower epochs of the attempt's lane staged. Only Recover may call it.
    async fn discard_before(&self, attempt: &Attempt) -> Result<()>;

    /// Reads a small file whole.
    async fn read(&self, path: &str) -> Result<Option<Bytes>>;

    /// `range` starts inside the file, or at 0. A store of large files must read no more than that.
    async fn read_range(&self, path: &str, range: Range<u64>) -> Result<Option<Piece>> {
        Ok(self.read(path).await?.map(|file| Piece::of(&file, range)))
    }

    /// Writes a small file whole, atomically and durably, unless one is there. Returns whether this call wrote it,
    /// though a client's own retry can turn a success into `false`.
    async fn create(&self, path: &str, body: Bytes) -> Result<bool>;

    /// Succeeds also if the file is absent.
    async fn remove(&self, path: &str) -> Result<()>;

    /// The names of a folder's files and folders; none if it is absent. Only `verify` lists a data folder.
    async fn list(&self, folder: &str) -> Result<Vec<String>>;
}

/// One file being staged. Dropping it frees what this process holds; Recover removes what the store holds.
#[async_trait]
pub trait Upload: Send {
    /// May return before the part is stored. The caller's memory is accounted for until `part` is dropped.
    async fn write(&mut self, part: Bytes) -> Result<()>;

    /// Returns once every part is durable.
    async fn finish(self: Box<Self>) -> Result<Staged>;
}

/// Names one write of one row, in its store's own terms.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Version(pub String);

/// A table of rows. Keys are like `payments/lane-0003`; bodies are never empty and never repeat.
#[async_trait]
pub trait OffsetStore: Send + Sync {
    /// Makes sure that the store is there and refuses stale writes. Only a pipeline's first start may create a table.
    async fn open(&self, first_start: bool) -> Result<()>;

    async fn get(&self, key: &str) -> Result<Option<(Version, Bytes)>>;

    /// Writes if the row is still at `expected`, or absent for `None`. Gives `None` if it is not, which a client's
    /// own retry can also make of a success. `write_id` is unique to this write, of letters and digits.
    async fn check_and_put(
        &self,
        key: &str,
        expected: Option<&Version>,
        write_id: &str,
        body: Bytes,
    ) -> Result<Option<Version>>;
}

pub(crate) const PARALLEL_CALLS: usize = 16;

/// Runs a bounded number of calls at a time, and gives their results in order, or the first error.
pub(crate) fn in_parallel<T, E, F: Future<Output = Result<T, E>>>(
    calls: impl Iterator<Item = F>,
) -> stream::TryCollect<stream::Buffered<stream::Iter<std::vec::IntoIter<F>>>, Vec<T>> {
    // Collected, because a closure kept across an await defeats the compiler's proof that the future is `Send`.
    stream::iter(calls.collect::<Vec<F>>()).buffered(PARALLEL_CALLS).try_collect()
}
