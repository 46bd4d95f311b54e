//! One attempt's hold on its lane: recover, decide, publish.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::cell::{CheckpointCell, Seen};
use super::checkpoint::{Checkpoint, Commit, Pending};
use super::heartbeat::{self, Beating};
use super::inbox::InboxCell;
use super::manifest::Manifest;
use super::progress::Progress;
use super::witness::Witness;
use crate::error::{Error, Result};
use crate::store::envelope;
use crate::store::paths::{Paths, in_destination};
use crate::store::{Attempt, FileState, Staged, Storage, in_parallel};

/// After any error the row is in doubt: drop the ledger, and claim again.
pub struct Ledger {
    cell: CheckpointCell,
    attempt: Attempt,
    seen: Seen,
    witness: Witness,
    heartbeat: Duration,
    /// The uptime at the row's last write.
    written: Duration,
}

impl Ledger {
    pub(super) fn new(cell: CheckpointCell, seen: Seen, witness: Witness, heartbeat: Duration) -> Self {
        let attempt = Attempt {
            pipeline: cell.pipeline.name.clone(),
            pipeline_id: cell.identity.id.clone(),
            lane: cell.lane,
            epoch: seen.row.epoch,
        };
        Self { written: cell.stores.ambient.timer.uptime(), cell, attempt, seen, witness, heartbeat }
    }

    pub fn attempt(&self) -> &Attempt {
        &self.attempt
    }

    pub fn progress(&self) -> &Progress {
        &self.seen.row.progress
    }

    pub fn storage(&self) -> &Arc<dyn Storage> {
        &self.cell.stores.storage
    }

    pub fn next_note(&self, output: &str) -> u64 {
        self.seen.row.next_note(output)
    }

    /// Returns once the files are visible and the manifest is written.
    pub async fn commit(&mut self, commit: Commit) -> Result<()> {
        let files = commit.staged();
        let decided = self.seen.row.decided(commit, self.cell.stores.ambient.now())?;
        let storage = self.cell.stores.storage.clone();
        if let Err(error) = self.beating(storage.prepare(&files)).await {
            // The likeliest reason for files to vanish is that a newer owner has discarded them.
            return Err(self.fenced_or(error).await);
        }
        self.write(decided).await?;
        self.publish().await
    }

    /// Shows that the owner is alive, and finds out whether it is still the owner.
    pub async fn heartbeat(&mut self) -> Result<()> {
        self.write(self.seen.row.clone()).await
    }

    /// Lets another process take the lane at once. Files that were staged and not committed are given up.
    pub async fn release(self) -> Result<()> {
        let row = self.seen.row.released();
        self.leave(row).await.map(drop)
    }

    /// Releases the row for good: nobody of its generation can claim it again.
    pub(super) async fn retire(self) -> Result<Checkpoint> {
        let row = Checkpoint { retired: true, ..self.seen.row.released() };
        self.leave(row).await
    }

    async fn leave(mut self, row: Checkpoint) -> Result<Checkpoint> {
        self.write(row).await?;
        if self.seen.row.pending.is_none() {
            // The write has fenced this attempt's own late writes, so this is what the next Recover would do.
            discard_before(&self.cell, &Attempt { epoch: self.attempt.epoch + 1, ..self.attempt }).await;
        }
        Ok(self.seen.row)
    }

    /// Finishes the pending commit, and only then discards what earlier attempts staged.
    pub(super) async fn recover(&mut self) -> Result<()> {
        self.witness.follow(&self.seen).await?;
        match self.seen.row.pending.clone() {
            None => {}
            Some(pending) if pending.withdrawn => self.withdraw(&pending).await?,
            Some(pending) => {
                let (cell, row) = (self.cell.clone(), self.seen.row.clone());
                let missing = self.beating(missing_files(&cell, &row, &pending)).await?;
                if !missing.is_empty() {
                    return Err(self.stop_for_missing(&missing).await);
                }
                self.publish().await?;
                tracing::info!(
                    pipeline = self.attempt.pipeline,
                    lane = self.attempt.lane,
                    files = pending.commit.files.len(),
                    "finished the commit of an earlier attempt"
                );
            }
        }
        let (cell, attempt) = (self.cell.clone(), self.attempt.clone());
        self.beating(discard_before(&cell, &attempt).map(Ok)).await
    }

    /// The second half of every commit, whether this attempt decided it or an earlier one did.
    async fn publish(&mut self) -> Result<()> {
        let Some(pending) = &self.seen.row.pending else { return Ok(()) };
        let (files, manifest) = (pending.unvouched(), Manifest::of(&self.seen.row, pending));
        let cell = self.cell.clone();
        let absent = self.beating(cell.stores.storage.publish(&files)).await?;
        if !absent.is_empty() {
            let absent: Vec<Staged> = files.into_iter().filter(|file| absent.contains(&file.path)).collect();
            let missing = self.beating(unaccounted_files(&cell, &manifest, &absent)).await?;
            if !missing.is_empty() {
                return Err(self.stop_for_missing(&missing).await);
            }
            // A seal may have vouched for them. If that was an older copy's, the row is one too, and this write fails.
            self.heartbeat().await?;
        }
        self.beating(cell.stores.storage.create(&manifest.path(&cell.paths()), envelope::encode(&manifest)?)).await?;
        // The witness hears of this with the next write, which saves a busy lane one for each commit.
        self.write_unwitnessed(self.seen.row.cleared()).await
    }

    /// Undoes a commit that a person has given up. The row is rewound last, so a crash leads back here.
    async fn withdraw(&mut self, pending: &Pending) -> Result<()> {
        let (cell, files) = (self.cell.clone(), pending.commit.staged());
        let manifest = Manifest::of(&self.seen.row, pending);
        let storage = &cell.stores.storage;
        let work = async {
            // First, since a frozen owner of this commit may wake and go on publishing.
            in_parallel(files.iter().map(|file| storage.abort(file))).await?;
            let visible = files_in(&cell, &files, FileState::Published).await?;
            if !visible.is_empty() && !pending.remove_published {
                return Ok(visible);
            }
            if is_written(&cell, &manifest).await? {
                storage.remove(&manifest.path(&cell.paths())).await?;
            }
            // All of them: an earlier attempt may have died before its removal was durable.
            if pending.remove_published {
                in_parallel(files.iter().map(|file| storage.remove(&file.path))).await?;
            }
            Ok(Vec::new())
        };
        if let Some(visible) = self.beating(work).await?.first() {
            let visible = in_destination(&cell.pipeline, visible);
            let trouble = format!("its last commit is being withdrawn, but {visible} was published meanwhile");
            return Err(self.stop(&trouble, " --lost --remove-published").await);
        }
        self.write(self.seen.row.rewound()).await
    }

    async fn stop_for_missing(&mut self, missing: &[String]) -> Error {
        let first = in_destination(&self.cell.pipeline, missing.first().map_or("", String::as_str));
        let trouble = format!(
            "{} of its last commit's files, such as {first}, cannot be found, staged or published. Either they were \
             lost, or a reader has moved them",
            missing.len()
        );
        self.stop(&trouble, "").await
    }

    /// Releases the row for `offsets resolve`. That write also shows up a stale owner, whose trouble is no news.
    async fn stop(&mut self, trouble: &str, options: &str) -> Error {
        if let Err(error) = self.write(self.seen.row.released()).await {
            return error;
        }
        let Attempt { pipeline, lane, .. } = &self.attempt;
        Error::Stop(format!(
            "lane {lane} of pipeline `{pipeline}` cannot go on: {trouble}. Run `hogshead offsets resolve FILE \
             --pipeline {pipeline} --lane {lane}{options}`"
        ))
    }

    async fn fenced_or(&self, error: Error) -> Error {
        match self.cell.read().await {
            Ok(Some(seen)) if seen.row.epoch > self.attempt.epoch => Error::Fenced,
            _ => error,
        }
    }

    /// Keeps the row's heartbeat during slow work, so that no standby takes a busy owner for a dead one.
    pub async fn beating<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        heartbeat::beside(self, work).await
    }

    async fn write(&mut self, row: Checkpoint) -> Result<()> {
        self.write_unwitnessed(row).await?;
        self.witness.follow(&self.seen).await
    }

    async fn write_unwitnessed(&mut self, row: Checkpoint) -> Result<()> {
        self.seen = self.cell.write(Some(&self.seen.version), row).await?;
        self.written = self.cell.stores.ambient.timer.uptime();
        Ok(())
    }
}

impl Beating for Ledger {
    fn until_heartbeat(&self) -> BoxFuture<'static, ()> {
        let timer = &self.cell.stores.ambient.timer;
        timer.sleep((self.written + self.heartbeat).saturating_sub(timer.uptime()))
    }

    async fn beat(&mut self) -> Result<()> {
        self.heartbeat().await
    }
}

/// What is left over takes up room but is never published, so a failure here holds nothing up.
async fn discard_before(cell: &CheckpointCell, attempt: &Attempt) {
    if let Err(error) = cell.stores.storage.discard_before(attempt).await {
        let Attempt { pipeline, lane, .. } = attempt;
        tracing::warn!(pipeline, lane, %error, "cannot discard old staged files; the next claim will try again");
    }
}

/// The pending files that only a person can account for.
pub(super) async fn missing_files(cell: &CheckpointCell, row: &Checkpoint, pending: &Pending) -> Result<Vec<String>> {
    let missing = files_in(cell, &pending.unvouched(), FileState::Missing).await?;
    if !missing.is_empty() && is_written(cell, &Manifest::of(row, pending)).await? {
        return Ok(Vec::new());
    }
    Ok(missing)
}

/// Of files that Publish has not found, those that neither a seal nor the manifest shows to have been published.
async fn unaccounted_files(cell: &CheckpointCell, manifest: &Manifest, absent: &[Staged]) -> Result<Vec<String>> {
    if is_written(cell, manifest).await? {
        return Ok(Vec::new());
    }
    let published = files_in(cell, absent, FileState::Published).await?;
    Ok(absent.iter().map(|file| file.path.clone()).filter(|path| !published.contains(path)).collect())
}

/// The paths of the files that are in this state.
pub(super) async fn files_in(cell: &CheckpointCell, files: &[Staged], wanted: FileState) -> Result<Vec<String>> {
    let states = in_parallel(files.iter().map(|file| cell.stores.storage.inspect(file))).await?;
    Ok(files.iter().zip(states).filter(|(_, state)| *state == wanted).map(|(file, _)| file.path.clone()).collect())
}

/// A manifest proves that all its files were published, wherever they are now. So does a note that has been taken.
async fn is_written(cell: &CheckpointCell, manifest: &Manifest) -> Result<bool> {
    if cell.stores.storage.read(&manifest.path(&cell.paths())).await?.is_some() {
        return Ok(true);
    }
    for note in manifest.files.iter().filter_map(|file| Paths::note_place(&file.path)) {
        let inbox = InboxCell::new(cell.stores.clone(), cell.identity.clone(), cell.pipeline.clone(), note.output);
        if inbox.read().await?.1.decided(note.lane) >= note.number {
            return Ok(true);
        }
    }
    Ok(false)
}
