//! The records routed since the last hand-over, gathered by file, with a way to take back one message's.

use std::sync::Arc;

use foldhash::HashMap;

use crate::error::Reason;
use crate::iceberg::landing::Landing;
use crate::output::Target;

/// What a file holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    /// An index into the pipeline's outputs.
    Output(usize),
    DeadLetters(Reason),
}

#[derive(Debug, Clone, Copy)]
pub struct Stats {
    pub records: u64,
    pub late_records: u64,
    pub first_ms: i64,
    pub last_ms: i64,
}

impl Stats {
    pub const NONE: Self = Self { records: 0, late_records: 0, first_ms: i64::MAX, last_ms: i64::MIN };

    #[inline]
    pub fn one(time_ms: i64, is_late: bool) -> Self {
        Self { records: 1, late_records: is_late.into(), first_ms: time_ms, last_ms: time_ms }
    }

    #[inline]
    pub fn add(&mut self, other: Self) {
        self.records += other.records;
        self.late_records += other.late_records;
        self.first_ms = self.first_ms.min(other.first_ms);
        self.last_ms = self.last_ms.max(other.last_ms);
    }
}

/// Names one open file.
#[derive(Clone)]
pub struct Address {
    pub stream: Stream,
    pub target: Arc<Target>,
    /// Under the destination, or for an Iceberg table a whole address.
    pub folder: String,
    /// For a folder that gets a `_SUCCESS` marker: the watermark at which it is due.
    pub due_ms: Option<i64>,
    pub landing: Option<Arc<Landing>>,
}

/// Equal for two addresses only if they name one file. Two partitions of an Iceberg table may share a folder.
pub type FileKey = (Arc<str>, String, Box<[u8]>);

impl Address {
    pub fn key(&self) -> FileKey {
        let partition = self.landing.as_ref().map(|landing| landing.partition.clone());
        (self.target.id.clone(), self.folder.clone(), partition.unwrap_or_default())
    }
}

/// Datums for one file, end to end.
pub struct Chunk {
    pub address: Address,
    pub datums: Vec<u8>,
    pub stats: Stats,
    /// The last message that added to it.
    message: u64,
}

#[derive(Default)]
pub struct Chunks {
    list: Vec<Chunk>,
    by_address: HashMap<FileKey, usize>,
    /// Each chunk that the current message has touched, as it was before.
    undo: Vec<(usize, usize, Stats)>,
    message: u64,
    /// Of finished messages, and of the current one.
    pub bytes: usize,
    pub message_bytes: usize,
    /// What a new chunk is likely to need.
    expected_bytes: usize,
    expected_chunks: usize,
}

impl Chunks {
    pub fn len(&self) -> usize {
        self.list.len()
    }

    /// How many files the current message goes to.
    pub fn touched(&self) -> usize {
        self.undo.len()
    }

    #[inline]
    pub fn address(&self, chunk: usize) -> &Address {
        &self.list[chunk].address
    }

    pub fn open(&mut self, address: Address) -> usize {
        *self.by_address.entry(address.key()).or_insert_with(|| {
            let capacity = if self.list.len() < self.expected_chunks { self.expected_bytes } else { 0 };
            self.list.push(Chunk {
                address,
                datums: Vec::with_capacity(capacity),
                stats: Stats::NONE,
                message: u64::MAX,
            });
            self.list.len() - 1
        })
    }

    /// Adds the record that `write` appends, and returns its bytes.
    #[inline(always)]
    pub fn push(&mut self, index: usize, stats: Stats, write: impl FnOnce(&mut Vec<u8>)) -> &[u8] {
        let chunk = &mut self.list[index];
        let start = chunk.datums.len();
        if chunk.message != self.message {
            chunk.message = self.message;
            self.undo.push((index, start, chunk.stats));
        }
        write(&mut chunk.datums);
        crate::memops::prepare_to_append(&chunk.datums);
        chunk.stats.add(stats);
        self.message_bytes += chunk.datums.len() - start;
        &chunk.datums[start..]
    }

    #[inline]
    pub fn keep_message(&mut self) {
        self.bytes += std::mem::take(&mut self.message_bytes);
        self.undo.clear();
        self.message += 1;
    }

    pub fn undo_message(&mut self) {
        for &(index, len, stats) in &self.undo {
            self.list[index].datums.truncate(len);
            self.list[index].stats = stats;
        }
        self.message_bytes = 0;
        self.keep_message();
    }

    pub fn take(&mut self) -> Vec<Chunk> {
        self.by_address.clear();
        self.expected_chunks = self.list.len();
        self.expected_bytes = (std::mem::take(&mut self.bytes).min(2 << 20) / self.list.len().max(1)) * 5 / 4;
        std::mem::take(&mut self.list).into_iter().filter(|chunk| chunk.stats.records > 0).collect()
    }
}
