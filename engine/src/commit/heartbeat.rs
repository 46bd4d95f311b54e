//! How an owner shows that it is alive, and when others take it for dead. The row's fence keeps the output exact;
//! these rules only keep processes from duelling.

use std::time::Duration;

use futures::future::BoxFuture;
use hogshead_topology::plan::Pipeline;
use tokio_util::sync::CancellationToken;

use super::checkpoint::Owner;
use crate::error::Result;
use crate::store::Version;

/// Below this, one slow write would pass for a dead owner.
const SHORTEST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(30);

/// An owner must write its row at least this often.
pub fn period(pipeline: &Pipeline) -> Duration {
    pipeline.commit_interval.clamp(SHORTEST, LONGEST)
}

pub trait Beating: Send {
    fn until_heartbeat(&self) -> BoxFuture<'static, ()>;

    fn beat(&mut self) -> impl Future<Output = Result<()>> + Send;
}

/// Keeps the heartbeat while `work` runs.
pub async fn beside<T>(owner: &mut impl Beating, work: impl Future<Output = Result<T>>) -> Result<T> {
    let done = CancellationToken::new();
    let work = async {
        let value = work.await?;
        done.cancel();
        Ok(value)
    };
    // A write that has begun is seen through, or the row's version would be lost.
    let beats = async {
        while done.run_until_cancelled(owner.until_heartbeat()).await.is_some() && !done.is_cancelled() {
            owner.beat().await?;
        }
        Ok(())
    };
    Ok(futures::future::try_join(work, beats).await?.0)
}

/// The version of a row that was last read, and the uptime at which it was first read.
#[derive(Default)]
pub struct Watch(Option<(Version, Duration)>);

impl Watch {
    /// For how long the row has been seen at this version, by this process's own clock.
    pub fn unchanged_for(&mut self, version: Option<&Version>, uptime: Duration) -> Duration {
        let Some(version) = version else { return Duration::ZERO };
        self.0.take_if(|(watched, _)| watched != version);
        uptime - self.0.get_or_insert_with(|| (version.clone(), uptime)).1
    }
}

pub fn may_claim(owner: Option<&Owner>, us: &str, starting: bool, unchanged_for: Duration) -> bool {
    starting || owner.is_none_or(|owner| owner.name == us || unchanged_for >= owner.patience())
}
