//! One open file: its encoder, and the part that is being filled.

use std::sync::Arc;

use super::part::{LARGE_BYTES, Part};
use super::upload::{Counted, Sending, Streaming, Uploads};
use crate::error::Result;
use crate::iceberg::note::NoteFile;
use crate::lane::route::{Address, Chunk, Stats};
use crate::output::{Encoder, Sink};
use crate::store::{PAGE_BYTES, Storage};

/// What a file costs beside its buffers and its path, until its commit is over: its place among the open files, then its
/// task, and then its entries in the checkpoint and the manifest.
const OVERHEAD_BYTES: usize = 3 << 10;

/// Each of those holds the path or the folder, some more than once.
const PATH_COPIES: usize = 8;

/// The task and the queue of a file that has begun to send its parts.
const STREAMING_BYTES: usize = 4 << 10;

pub struct OpenFile {
    encoder: Box<dyn Encoder>,
    body: Body,
}

/// A file's bytes once encoded.
pub struct Body {
    pub address: Address,
    pub stats: Stats,
    pub bytes: u64,
    /// For an Iceberg table, once the file is closed.
    pub described: Option<NoteFile>,
    path: String,
    uploads: Arc<Uploads>,
    /// The one that the file goes to, which says what parts it takes.
    store: Arc<dyn Storage>,
    part: Part,
    part_bytes: usize,
    /// From the first part on, so that a small file asks nothing of the store until it closes.
    streaming: Option<Streaming>,
    /// What that takes, here and in the store.
    stream_bytes: usize,
    /// Once it is closed, its overhead counts among the uploads.
    _closed: Option<Counted>,
}

impl OpenFile {
    pub fn new(address: Address, sequence: u64, uploads: Arc<Uploads>) -> Self {
        let format = &address.target.format;
        let path = format!("{}/{}", address.folder, uploads.attempt.file_name(sequence, format.extension()));
        let store = address.landing.as_ref().map_or(&uploads.storage, |landing| &landing.binding.store).clone();
        let (encoder, part_bytes) = (format.open(), store.part_bytes(uploads.file_size_bytes));
        let body = Body {
            address,
            stats: Stats::NONE,
            bytes: 0,
            described: None,
            path,
            uploads,
            store,
            part: Part::default(),
            part_bytes,
            streaming: None,
            stream_bytes: 0,
            _closed: None,
        };
        Self { encoder, body }
    }

    pub fn memory_bytes(&self) -> usize {
        self.body.overhead_bytes()
            + self.encoder.memory_bytes()
            + self.body.part.memory_bytes()
            + self.body.stream_bytes
    }

    /// About the size that it would have if it closed now.
    pub fn size_bytes(&self) -> u64 {
        self.body.bytes + self.encoder.unflushed_bytes() as u64
    }

    pub fn write(&mut self, chunk: &Chunk) -> Result<()> {
        self.encoder.write(&chunk.datums, chunk.stats.records as usize, &mut self.body)?;
        self.body.stats.add(chunk.stats);
        Ok(())
    }

    /// Frees what memory the store allows without closing the file.
    pub fn flush(&mut self) -> Result<()> {
        self.encoder.flush(&mut self.body)?;
        let frees_memory = self.body.streaming.is_some() || self.body.part.memory_bytes() > STREAMING_BYTES;
        if frees_memory && self.body.store.takes_short_parts() {
            self.body.send_short_part();
        }
        Ok(())
    }

    pub fn close(self) -> Result<(Body, Sending)> {
        let Self { encoder, mut body } = self;
        let footer = encoder.finish(&mut body)?;
        if let Some(landing) = &body.address.landing {
            body.described = Some(landing.describe(&body.path, body.bytes, footer.as_ref())?);
        }
        // It is there again as the text of a note.
        let described_bytes = body.described.as_ref().map_or(0, |it| 2 * it.file.memory_bytes());
        body._closed = Some(body.uploads.count(body.overhead_bytes() + described_bytes));
        let part = std::mem::take(&mut body.part);
        let sending = match body.streaming.take() {
            Some(streaming) => streaming.end(part),
            None => body.uploads.send_whole(body.path.clone(), part),
        };
        Ok((body, sending))
    }
}

impl Sink for Body {
    /// Makes parts of exactly the store's size.
    fn put(&mut self, mut bytes: &[u8]) {
        self.bytes += bytes.len() as u64;
        while !bytes.is_empty() {
            let (now, later) = bytes.split_at(bytes.len().min(self.part_bytes - self.part.len()));
            self.part.append(now, self.part_bytes);
            if self.part.len() == self.part_bytes {
                // A file that has filled one part is likely to fill the next, so spare it the copies of growing.
                self.send_part(Part::with_room(self.part_bytes));
            }
            bytes = later;
        }
    }
}

impl Body {
    fn overhead_bytes(&self) -> usize {
        OVERHEAD_BYTES + PATH_COPIES * self.path.len()
    }

    /// A large part ends with a page of the file, so that a disk can go on writing whole ones.
    fn send_short_part(&mut self) {
        let kept = if self.part.len() >= LARGE_BYTES { self.bytes as usize % PAGE_BYTES } else { 0 };
        let next = self.part.cut_off(kept);
        self.send_part(next);
    }

    fn send_part(&mut self, next: Part) {
        let part = std::mem::replace(&mut self.part, next);
        if part.len() > 0 {
            self.streaming.get_or_insert_with(|| self.uploads.begin(self.path.clone())).send(part);
            self.stream_bytes = STREAMING_BYTES + self.store.stream_bytes();
        }
    }
}
