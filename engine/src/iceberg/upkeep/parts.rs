//! Sends a compaction's file in parts of its store's size, no faster than the store takes them.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::error::Result;
use crate::output::Sink;
use crate::store::{Staged, Upload};

/// A store may hold on to one part until it has the next.
const PARTS_UNDER_WAY: usize = 2;

pub struct Parts {
    upload: Box<dyn Upload>,
    part_bytes: usize,
    /// All but the last are whole.
    waiting: Vec<Vec<u8>>,
    room: Arc<Semaphore>,
    bytes: u64,
}

/// Holds its room until the store lets go of it.
struct Sent {
    part: Vec<u8>,
    _room: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Sent {
    fn as_ref(&self) -> &[u8] {
        &self.part
    }
}

impl Sink for Parts {
    fn put(&mut self, mut bytes: &[u8]) {
        self.bytes += bytes.len() as u64;
        while !bytes.is_empty() {
            if self.waiting.last().is_none_or(|last| last.len() == self.part_bytes) {
                self.waiting.push(Vec::with_capacity(self.part_bytes));
            }
            let last = self.waiting.last_mut().expect("one has just been made sure of");
            let (now, later) = bytes.split_at(bytes.len().min(self.part_bytes - last.len()));
            last.extend_from_slice(now);
            bytes = later;
        }
    }
}

impl Parts {
    pub fn new(upload: Box<dyn Upload>, part_bytes: usize) -> Self {
        Self { upload, part_bytes, waiting: Vec::new(), room: Arc::new(Semaphore::new(PARTS_UNDER_WAY)), bytes: 0 }
    }

    pub async fn send_whole_parts(&mut self) -> Result<()> {
        let short = self.waiting.pop_if(|last| last.len() < self.part_bytes);
        self.send_all().await?;
        self.waiting.extend(short);
        Ok(())
    }

    async fn send_all(&mut self) -> Result<()> {
        for part in std::mem::take(&mut self.waiting) {
            let room = self.room.clone().acquire_owned().await.expect("it is never closed");
            self.upload.write(Bytes::from_owner(Sent { part, _room: room })).await?;
        }
        Ok(())
    }

    /// With the file's size.
    pub async fn finish(mut self) -> Result<(u64, Staged)> {
        self.send_all().await?;
        Ok((self.bytes, self.upload.finish().await?))
    }
}
