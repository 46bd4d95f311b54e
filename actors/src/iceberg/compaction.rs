//! Runs a compaction on a thread of its own, since it computes for long. Its I/O runs on the caller's runtime.

use hogshead_engine::iceberg::upkeep::{Job, Rewritten};
use hogshead_engine::memory::WritersShare;
use hogshead_engine::{Error, Result};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

/// Dropping it ends the job. What that has staged goes with the owner's epoch.
pub struct Compaction {
    table: String,
    result: oneshot::Receiver<Rewritten>,
    wanted: DropGuard,
}

impl Compaction {
    /// The turn and the share of memory are held until the job has ended.
    pub fn start(job: Job, turn: OwnedSemaphorePermit, share: WritersShare) -> Result<Self> {
        let (runtime, unwanted) = (tokio::runtime::Handle::current(), CancellationToken::new());
        let (sender, result) = oneshot::channel();
        let compaction = Self { table: job.table().to_owned(), result, wanted: unwanted.clone().drop_guard() };
        let work = move || {
            let rewritten = runtime.block_on(unwanted.run_until_cancelled(job.run()));
            drop((turn, share));
            rewritten.map(|rewritten| sender.send(rewritten).is_ok())
        };
        let thread = std::thread::Builder::new().name("compaction".into()).spawn(work);
        thread.map(|_| compaction).map_err(|error| Error::Retry(format!("cannot start a thread: {error}")))
    }

    /// With its table's name. It never returns while there is none.
    pub async fn ended(running: &mut Option<Self>) -> Result<(String, Rewritten)> {
        let Some(running) = running else { return std::future::pending().await };
        let panicked = |_| Error::Retry("a compaction panicked; this is a bug in Hogshead".into());
        let rewritten = (&mut running.result).await.map_err(panicked)?;
        Ok((running.table.clone(), rewritten))
    }

    /// Returns once it writes no more.
    pub async fn cancel(self) {
        drop(self.wanted);
        _ = self.result.await;
    }
}
