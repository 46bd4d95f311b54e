//! HDFS as a [`FileSystem`], through hdfs-native.

mod cluster;
mod error;
mod sockets;
mod stream;
mod writer;

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use hdfs_native::{Client, HdfsError};
use parking_lot::Mutex;
use tokio::time::Instant;

pub use self::cluster::Clusters;
use self::error::Subject;
use self::sockets::Sockets;
use super::Piece;
use super::folder::{FileSystem, FileWriter};
use super::paths;

/// Before the cluster's umask.
const FOLDER_MODE: u32 = 0o777;
const PART_BYTES: usize = 1 << 20;
/// Of RS-6-3-1024k, the usual policy.
const STRIPE_BYTES: usize = 6 << 20;

/// A destination's folder.
#[derive(Clone)]
pub struct Hdfs {
    client: Client,
    sockets: Sockets,
    /// Learnt from the first file written, since the library cannot ask.
    erasure_coded: Arc<AtomicBool>,
    last_failed_placing: Arc<Mutex<Option<Instant>>>,
    authority: String,
    /// Has no slash at its end.
    root: String,
}

impl Hdfs {
    /// Whether the NameNode may be offering a dead DataNode.
    fn failed_lately(&self) -> bool {
        self.last_failed_placing.lock().is_some_and(|then| then.elapsed() < Duration::from_secs(600))
    }

    fn is_erasure_coded(&self) -> bool {
        self.erasure_coded.load(Ordering::Relaxed)
    }

    fn subject(&self, path: &str) -> Subject {
        let path =
            if path.is_empty() && !self.root.is_empty() { self.root.clone() } else { format!("{}/{path}", self.root) };
        Subject { authority: self.authority.clone(), path }
    }
}

#[async_trait]
impl FileSystem for Hdfs {
    fn part_bytes(&self) -> usize {
        if self.is_erasure_coded() { STRIPE_BYTES } else { PART_BYTES }
    }

    fn takes_short_parts(&self) -> bool {
        !self.is_erasure_coded()
    }

    /// The library gathers a stripe, and then sends a copy of it with its parity.
    fn stream_bytes(&self) -> usize {
        if self.is_erasure_coded() { 3 * STRIPE_BYTES } else { 0 }
    }

    async fn create(&self, path: &str, size_bytes: u64) -> io::Result<Box<dyn FileWriter>> {
        Ok(Box::new(writer::Writer::create(self.clone(), self.subject(path), size_bytes).await?))
    }

    async fn read(&self, path: &str) -> io::Result<Bytes> {
        Ok(self.read_range(path, 0..u64::MAX).await?.bytes)
    }

    async fn read_range(&self, path: &str, range: Range<u64>) -> io::Result<Piece> {
        let subject = self.subject(path);
        let read = async {
            let file = self.client.read(&subject.path).await?;
            let file_bytes = file.file_length() as u64;
            let len = range.end.min(file_bytes).saturating_sub(range.start) as usize;
            let bytes = if len == 0 { Bytes::new() } else { file.read_range(range.start as usize, len).await? };
            Ok(Piece { bytes, file_bytes })
        };
        subject.call("read", read).await
    }

    async fn exists(&self, path: &str) -> io::Result<bool> {
        let subject = self.subject(path);
        match subject.call("look-up", self.client.get_file_info(&subject.path)).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            result => result.map(|_| true),
        }
    }

    async fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let subject = self.subject(folder);
        let entries = subject.call("listing", self.client.list_status(&subject.path, false)).await?;
        Ok(entries.iter().map(|entry| paths::split(&entry.path).1.to_owned()).collect())
    }

    async fn make_folder(&self, folder: &str) -> io::Result<()> {
        let subject = self.subject(folder);
        subject.call("mkdir", self.client.mkdirs(&subject.path, FOLDER_MODE, true)).await
    }

    async fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let (from, to) = (self.subject(from), self.subject(to));
        from.call("rename", self.client.rename(&from.path, &to.path, false)).await
    }

    async fn replace(&self, from: &str, to: &str) -> io::Result<()> {
        let (from, to) = (self.subject(from), self.subject(to));
        from.call("rename", self.client.rename(&from.path, &to.path, true)).await
    }

    /// The NameNode syncs its journal before it answers.
    async fn sync_folder(&self, _folder: &str) -> io::Result<()> {
        Ok(())
    }

    async fn remove(&self, path: &str) -> io::Result<()> {
        let subject = self.subject(path);
        let delete = async {
            match self.client.delete(&subject.path, true).await {
                Ok(_) | Err(HdfsError::FileNotFound(_)) => Ok(()),
                Err(error) => Err(error),
            }
        };
        subject.call("removal", delete).await
    }
}
