//! A lane's open files: one for each output, folder and schema, all closed together by a commit.

mod file;
mod notes;
mod part;
mod schemas;
mod sealed;
mod upload;

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use hogshead_topology::plan::Pipeline;

use self::file::OpenFile;
pub use self::sealed::{Sealed, Summary};
use self::upload::Uploads;
use crate::commit::{MAX_FILES, PartitionProgress};
use crate::error::Result;
use crate::lane::route::{FileKey, Routed, Tally};
use crate::memory::Memory;
use crate::metrics::METRICS;
use crate::store::{Attempt, Storage};

pub struct Stager {
    pipeline: Arc<Pipeline>,
    memory: Arc<Memory>,
    uploads: Arc<Uploads>,
    files: HashMap<FileKey, OpenFile>,
    sequence: u64,
    /// The ids of the targets that this attempt has written.
    known_targets: HashSet<Arc<str>>,
    /// The sum of the open files' memory.
    held_bytes: usize,
    /// What the metric counts of it.
    shown_bytes: usize,
    /// `None` while there is nothing to commit.
    positions: Option<Vec<PartitionProgress>>,
    tally: Tally,
    is_due: bool,
}

impl Stager {
    /// Uploads run on the current runtime, whichever thread the stager moves to.
    pub fn new(pipeline: Arc<Pipeline>, memory: Arc<Memory>, storage: Arc<dyn Storage>, attempt: Attempt) -> Self {
        memory.add_writer();
        Self {
            uploads: Uploads::new(storage, attempt, pipeline.file_size_bytes, memory.writer_bytes(&pipeline)),
            files: HashMap::default(),
            sequence: 0,
            known_targets: HashSet::default(),
            held_bytes: 0,
            shown_bytes: 0,
            positions: None,
            tally: Tally::default(),
            is_due: false,
            pipeline,
            memory,
        }
    }

    /// Whether a file has reached its size, or memory or the number of files its limit.
    pub fn is_due(&self) -> bool {
        self.is_due
    }

    pub fn write(&mut self, routed: Routed) -> Result<()> {
        self.uploads.check()?;
        for chunk in routed.chunks {
            let file = self.files.entry(chunk.address.key()).or_insert_with(|| {
                self.sequence += 1;
                // An Iceberg table keeps its own schemas.
                if chunk.address.landing.is_none() && self.known_targets.insert(chunk.address.target.id.clone()) {
                    self.tally.new_targets.push(chunk.address.target.clone());
                }
                let file = OpenFile::new(chunk.address.clone(), self.sequence, self.uploads.clone());
                self.held_bytes += file.memory_bytes();
                file
            });
            self.held_bytes -= file.memory_bytes();
            file.write(&chunk)?;
            self.held_bytes += file.memory_bytes();
            self.is_due |= file.size_bytes() >= self.pipeline.file_size_bytes;
        }
        self.positions = Some(routed.positions);
        self.count(routed.tally);
        self.is_due |= self.files.len() >= MAX_FILES;
        self.memory.watch();
        self.relieve()?;
        self.show_memory(self.held_bytes);
        Ok(())
    }

    fn show_memory(&mut self, bytes: usize) {
        METRICS.memory.open_files.add(bytes as i64 - std::mem::replace(&mut self.shown_bytes, bytes) as i64);
    }

    fn count(&mut self, tally: Tally) {
        let name = self.pipeline.name.as_str();
        METRICS.messages_read.with_label_values(&[name]).inc_by(tally.messages);
        METRICS.bytes_read.with_label_values(&[name]).inc_by(tally.value_bytes);
        for (join, [misses, matches]) in self.pipeline.joins.iter().zip(tally.look_ups) {
            METRICS.join_misses.with_label_values(&[name, &join.name]).inc_by(misses);
            METRICS.join_matches.with_label_values(&[name, &join.name]).inc_by(matches);
        }
        self.tally.messages += tally.messages;
        self.tally.dropped.iter_mut().zip(tally.dropped).for_each(|(total, count)| *total += count);
        self.tally.schemas.extend(tally.schemas);
    }

    /// Flushes the largest files when memory is short, and calls for a commit if that frees too little.
    fn relieve(&mut self) -> Result<()> {
        let budget = self.memory.writer_bytes(&self.pipeline);
        let (high, low) = (budget / 8 * 7, budget / 8 * 6);
        if self.held_bytes <= high {
            return Ok(());
        }
        let mut files: Vec<_> = self.files.values_mut().collect();
        files.sort_unstable_by_key(|file| Reverse(file.memory_bytes()));
        for file in files {
            self.held_bytes -= file.memory_bytes();
            file.flush()?;
            self.held_bytes += file.memory_bytes();
            if self.held_bytes <= low {
                return Ok(());
            }
        }
        self.is_due = true;
        Ok(())
    }

    /// The wait for uploads to give memory back, if they hold too much to go on.
    pub fn congestion(&self) -> Option<impl Future<Output = ()> + use<>> {
        let room = self.memory.writer_bytes(&self.pipeline).saturating_sub(self.held_bytes);
        (self.uploads.bytes() > room).then(|| self.uploads.clone().drain_to(room))
    }

    /// Closes every file, unless nothing has been read since the last call.
    pub fn seal(&mut self) -> Result<Option<Sealed>> {
        let Some(positions) = self.positions.take() else { return Ok(None) };
        (self.held_bytes, self.is_due) = (0, false);
        self.show_memory(0);
        let files = self.files.drain().map(|(_, file)| file.close()).collect::<Result<_>>()?;
        Ok(Some(Sealed::new(
            self.pipeline.clone(),
            self.uploads.clone(),
            files,
            positions,
            std::mem::take(&mut self.tally),
        )))
    }
}

impl Drop for Stager {
    fn drop(&mut self) {
        self.memory.remove_writer();
        self.show_memory(0);
    }
}
