//! What a disk and HDFS have in common: folders, and a rename that is atomic.

use std::io;
use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;

use crate::store::Piece;

/// Paths are relative to the destination, which is `""`. Errors name the store and the path, and have the kinds
/// `NotFound`, `AlreadyExists`, `PermissionDenied` and `TimedOut` where those apply.
#[async_trait]
pub trait FileSystem: Send + Sync {
    /// How much a writer should gather for one write.
    fn part_bytes(&self) -> usize {
        512 << 10
    }

    /// As [`crate::store::Storage::takes_short_parts`].
    fn takes_short_parts(&self) -> bool {
        true
    }

    /// As [`crate::store::Storage::stream_bytes`].
    fn stream_bytes(&self) -> usize {
        0
    }

    /// Creates a file in a folder that may not exist yet. It will grow to about `size_bytes`.
    async fn create(&self, path: &str, size_bytes: u64) -> io::Result<Box<dyn FileWriter>>;

    async fn read(&self, path: &str) -> io::Result<Bytes>;

    /// As [`crate::store::Storage::read_range`].
    async fn read_range(&self, path: &str, range: Range<u64>) -> io::Result<Piece> {
        Ok(Piece::of(&self.read(path).await?, range))
    }

    async fn exists(&self, path: &str) -> io::Result<bool>;

    /// The names in a folder; `NotFound` if it is absent.
    async fn list(&self, folder: &str) -> io::Result<Vec<String>>;

    /// Makes a folder and its parents. Succeeds if it is there.
    async fn make_folder(&self, folder: &str) -> io::Result<()>;

    /// Moves a file or folder atomically. Replaces nothing (`AlreadyExists`), and makes no folder: `NotFound` means
    /// that either `from` or the parent of `to` is absent.
    async fn rename(&self, from: &str, to: &str) -> io::Result<()>;

    /// The same for a file, but over any that is at `to`.
    async fn replace(&self, from: &str, to: &str) -> io::Result<()>;

    /// Makes the creations and renames in a folder durable.
    async fn sync_folder(&self, folder: &str) -> io::Result<()>;

    /// Removes a file, or a folder with all in it. Succeeds if it is absent.
    async fn remove(&self, path: &str) -> io::Result<()>;
}

#[async_trait]
pub trait FileWriter: Send {
    async fn write(&mut self, bytes: Bytes) -> io::Result<()>;

    /// Returns once the content is durable.
    async fn close(self: Box<Self>) -> io::Result<()>;
}
