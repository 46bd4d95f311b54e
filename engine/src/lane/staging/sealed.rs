//! Closed files on their way to becoming a commit.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use futures::future::{try_join, try_join3};
use futures::stream::FuturesUnordered;
use hogshead_topology::plan::Pipeline;

use super::file::Body;
use super::upload::{Sending, Uploads};
use super::{notes, schemas};
use crate::commit::{Commit, FileEntry, Ledger, PartitionProgress};
use crate::error::{Dropped, Error, Result};
use crate::kafka::Partition;
use crate::lane::markers::{MarkerState, Pages};
use crate::lane::route::{Stream, Tally};
use crate::metrics::METRICS;
use crate::store::Staged;

pub struct Sealed {
    pipeline: Arc<Pipeline>,
    uploads: Arc<Uploads>,
    files: Vec<(Body, Sending)>,
    positions: Vec<PartitionProgress>,
    tally: Tally,
    sealed_at: Instant,
}

/// Durable files, which nobody can see yet.
pub struct Closed {
    sealed: Sealed,
    bodies: Vec<Body>,
    commit: Commit,
}

/// What a commit published.
pub struct Summary {
    pub messages: u64,
    pub dropped_records: u64,
    /// Each file's stream, records and bytes.
    pub files: Vec<(Stream, u64, u64)>,
}

impl Sealed {
    pub(super) fn new(
        pipeline: Arc<Pipeline>,
        uploads: Arc<Uploads>,
        files: Vec<(Body, Sending)>,
        positions: Vec<PartitionProgress>,
        tally: Tally,
    ) -> Self {
        Self { pipeline, uploads, files, positions, tally, sealed_at: Instant::now() }
    }

    /// Waits until the files are durable, and makes their commit. `partitions` are the lane's, by slot.
    /// `patience` is for each next file, so a store that is only slow is given all the time that it needs.
    pub async fn close(
        mut self,
        ledger: &mut Ledger,
        partitions: &[Partition],
        marked: &MarkerState,
        patience: Duration,
    ) -> Result<Closed> {
        let mut to = ledger.progress().clone();
        marked.update(&mut to.markers);
        let (mut bodies, sendings): (Vec<_>, Vec<_>) = std::mem::take(&mut self.files).into_iter().unzip();
        let closed = all_staged(sendings, patience);
        let saved = schemas::save(&*self.uploads.storage, &self.pipeline, &self.tally);
        let pages = Pages::new(self.uploads.storage.clone(), &self.pipeline);
        let saved = within(patience, try_join(saved, pages.spill(&mut to.markers)));
        let noted = within(patience, notes::stage(&mut bodies, ledger));
        let (staged, _, notes) = ledger.beating(try_join3(closed, saved, noted)).await?;

        partitions.iter().zip(&self.positions).for_each(|(partition, position)| *to.entry(partition) = *position);
        let due = bodies.iter().filter_map(|body| Some((body.address.folder.clone(), body.address.due_ms?)));
        to.markers.due.extend(due);
        marked.update(&mut to.markers);
        let files = bodies.iter().zip(staged).map(|(body, staged)| FileEntry {
            output: body.address.target.output.clone(),
            staged,
            bytes: body.bytes,
            records: body.stats.records,
            event_time_ms: Some((body.stats.first_ms, body.stats.last_ms)),
            late_records: body.stats.late_records,
        });
        let dropped = Dropped::ALL.iter().zip(self.tally.dropped).filter(|(_, count)| *count > 0);
        let commit = Commit {
            from: ledger.progress().clone(),
            to,
            files: files.chain(notes).collect(),
            messages: self.tally.messages,
            dropped: dropped.map(|(reason, count)| (reason.name().into(), count)).collect(),
            ..Commit::default()
        };
        Ok(Closed { sealed: self, bodies, commit })
    }

    fn count(&self, bodies: &[Body]) {
        let name = self.pipeline.name.as_str();
        METRICS.commits.with_label_values(&[name]).inc();
        METRICS.commit_seconds.with_label_values(&[name]).observe(self.sealed_at.elapsed().as_secs_f64());
        for (reason, count) in Dropped::ALL.iter().zip(self.tally.dropped) {
            METRICS.records_dropped.with_label_values(&[name, reason.name()]).inc_by(count);
        }
        for Body { address, stats, bytes, .. } in bodies {
            let Stream::Output(index) = address.stream else { continue };
            let labels = [name, &self.pipeline.outputs[index].name];
            METRICS.files_written.with_label_values(&labels).inc();
            METRICS.file_bytes.with_label_values(&[name]).observe(*bytes as f64);
            METRICS.bytes_written.with_label_values(&labels).inc_by(*bytes);
            METRICS.records_written.with_label_values(&labels).inc_by(stats.records);
            METRICS.late_records.with_label_values(&labels).inc_by(stats.late_records);
        }
    }
}

impl Closed {
    pub fn has_files(&self) -> bool {
        !self.bodies.is_empty()
    }

    /// Decides and publishes them.
    pub async fn commit(self, ledger: &mut Ledger) -> Result<Summary> {
        let Self { sealed, bodies, commit } = self;
        ledger.commit(commit).await?;
        sealed.count(&bodies);
        Ok(Summary {
            messages: sealed.tally.messages,
            dropped_records: sealed.tally.dropped.iter().sum(),
            files: bodies.iter().map(|body| (body.address.stream, body.stats.records, body.bytes)).collect(),
        })
    }
}

/// In the order of `sendings`.
async fn all_staged(sendings: Vec<Sending>, patience: Duration) -> Result<Vec<Staged>> {
    let numbered = async |(index, sending): (usize, Sending)| sending.staged().await.map(|staged| (index, staged));
    let mut pending: FuturesUnordered<_> = sendings.into_iter().enumerate().map(numbered).collect();
    let mut staged = Vec::new();
    while let Some(file) = within(patience, pending.try_next()).await? {
        staged.push(file);
    }
    staged.sort_unstable_by_key(|(index, _)| *index);
    Ok(staged.into_iter().map(|(_, file)| file).collect())
}

async fn within<T>(patience: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let stalled = |_| Err(Error::Retry(format!("stalled for {patience:?} while writing files")));
    tokio::time::timeout(patience, work).await.unwrap_or_else(stalled)
}
