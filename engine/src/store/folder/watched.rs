//! Gives each call to a [`FileSystem`] a deadline, and counts it.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use super::file_system::{FileSystem, FileWriter};
use super::steps::is_answer;
use crate::store::Piece;
use crate::store::metrics;

/// Longer than a NameNode takes to fail over.
const DEADLINE: Duration = Duration::from_secs(120);

pub struct Watched {
    /// The metrics' label.
    pub store: &'static str,
    pub inner: Arc<dyn FileSystem>,
}

async fn watch<T>(
    store: &'static str,
    operation: &'static str,
    path: &str,
    call: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let bounded = async {
        tokio::time::timeout(DEADLINE, call).await.unwrap_or_else(|_| {
            let message = format!("{store} did not answer `{operation}` of {path} in {} s", DEADLINE.as_secs());
            Err(io::Error::new(ErrorKind::TimedOut, message))
        })
    };
    metrics::request(store, operation, bounded, |error| !is_answer(error)).await
}

#[async_trait]
impl FileSystem for Watched {
    fn part_bytes(&self) -> usize {
        self.inner.part_bytes()
    }

    fn takes_short_parts(&self) -> bool {
        self.inner.takes_short_parts()
    }

    fn stream_bytes(&self) -> usize {
        self.inner.stream_bytes()
    }

    async fn create(&self, path: &str, size_bytes: u64) -> io::Result<Box<dyn FileWriter>> {
        let inner = watch(self.store, "create", path, self.inner.create(path, size_bytes)).await?;
        Ok(Box::new(WatchedWriter { store: self.store, path: path.to_owned(), inner }))
    }

    async fn read(&self, path: &str) -> io::Result<Bytes> {
        watch(self.store, "read", path, self.inner.read(path)).await
    }

    async fn read_range(&self, path: &str, range: Range<u64>) -> io::Result<Piece> {
        watch(self.store, "read", path, self.inner.read_range(path, range)).await
    }

    async fn exists(&self, path: &str) -> io::Result<bool> {
        watch(self.store, "exists", path, self.inner.exists(path)).await
    }

    async fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        watch(self.store, "list", folder, self.inner.list(folder)).await
    }

    async fn make_folder(&self, folder: &str) -> io::Result<()> {
        watch(self.store, "make_folder", folder, self.inner.make_folder(folder)).await
    }

    async fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        watch(self.store, "rename", from, self.inner.rename(from, to)).await
    }

    async fn replace(&self, from: &str, to: &str) -> io::Result<()> {
        watch(self.store, "rename", from, self.inner.replace(from, to)).await
    }

    async fn sync_folder(&self, folder: &str) -> io::Result<()> {
        watch(self.store, "sync_folder", folder, self.inner.sync_folder(folder)).await
    }

    async fn remove(&self, path: &str) -> io::Result<()> {
        watch(self.store, "remove", path, self.inner.remove(path)).await
    }
}

struct WatchedWriter {
    store: &'static str,
    path: String,
    inner: Box<dyn FileWriter>,
}

#[async_trait]
impl FileWriter for WatchedWriter {
    async fn write(&mut self, bytes: Bytes) -> io::Result<()> {
        watch(self.store, "write", &self.path, self.inner.write(bytes)).await
    }

    async fn close(self: Box<Self>) -> io::Result<()> {
        watch(self.store, "close", &self.path, self.inner.close()).await
    }
}
