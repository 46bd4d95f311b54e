//! Looks after an output's tables: snapshots expire, small files are compacted, and our own orphans go. The output's
//! owner does it between batches. Only the copying of data is slow, and that runs beside the owner.

mod choose;
mod compact;
mod expire;
mod input;
mod parts;
mod reachable;
mod retention;
mod rewrite;
mod sweep;

use std::collections::BTreeMap;
use std::time::Duration;

use self::choose::Memo;
pub use self::rewrite::{Budget, Job, Rewritten};
use super::owner::{Landed, Owner};
use crate::error::{Error, Result};

/// A table's turn comes after this many commits…
const COMMITS_IN_A_ROUND: u32 = 8;
/// …or after this long, which is also the time between sweeps.
const LONGEST_PAUSE: Duration = Duration::from_hours(1);

/// What one process remembers between rounds. None of it is needed for safety.
#[derive(Default)]
pub struct Upkeep {
    tables: BTreeMap<String, Schedule>,
    /// Numbers the files of compactions.
    files_begun: u64,
}

#[derive(Default)]
struct Schedule {
    commits_since_round: u32,
    /// The uptime at the last round that swept.
    swept: Option<Duration>,
    /// Set while a round has left work for the next.
    has_more: bool,
    memo: Memo,
    /// By lane: the epoch below which its staged files have been discarded from the table's folder.
    discarded: BTreeMap<u32, u64>,
}

impl Schedule {
    fn is_sweep_due(&self, now: Duration) -> bool {
        self.swept.is_none_or(|then| now - then >= LONGEST_PAUSE)
    }
}

impl Upkeep {
    pub fn count(&mut self, landed: &Landed) {
        for name in &landed.tables {
            self.tables.entry(name.clone()).or_default().commits_since_round += 1;
        }
    }

    /// Makes each table due that has had a commit since its last round.
    pub fn hurry(&mut self) {
        self.tables.values_mut().for_each(|schedule| schedule.has_more |= schedule.commits_since_round > 0);
    }

    /// A table whose turn has come.
    pub fn due(&self, owner: &Owner) -> Option<String> {
        let now = owner.lake.ambient.timer.uptime();
        let is_due =
            |it: &Schedule| it.has_more || it.commits_since_round >= COMMITS_IN_A_ROUND || it.is_sweep_due(now);
        let due = owner.hold.row().tables.keys().filter(|name| self.tables.get(*name).is_none_or(is_due));
        // The one that has waited longest for a sweep, so that a busy table keeps no other from its turn.
        due.min_by_key(|name| self.tables.get(*name).and_then(|it| it.swept)).cloned()
    }

    /// Gives the compaction that the table needs, if any. Run that, and give its result to [`Self::finish`] before
    /// the next round.
    pub async fn round(&mut self, owner: &mut Owner, name: &str, budget: Budget) -> Result<Option<Job>> {
        let (lake, schedule) = (owner.lake.clone(), self.tables.entry(name.to_owned()).or_default());
        let now = lake.ambient.timer.uptime();
        let sweeps = schedule.is_sweep_due(now);
        (schedule.commits_since_round, schedule.has_more) = (0, false);
        schedule.swept = if sweeps { Some(now) } else { schedule.swept };
        let files_begun = &mut self.files_begun;
        let round = async {
            let Some(mut table) = load_own(owner, name).await? else { return Ok(None) };
            if sweeps {
                sweep::discard_staged(owner, &table, &mut schedule.discarded).await?;
            }
            if !lake.settings().upkeep {
                return Ok(None);
            }
            compact::settle(owner, &table).await?;
            if !table.metadata.is_switched_off("gc.enabled") {
                (table, schedule.has_more) = expire::expire(owner, table, sweeps).await?;
                if sweeps {
                    sweep::remove_orphans(owner, &table).await?;
                }
            }
            if owner.hold.row().tables[name].rewrite.is_some() {
                return Ok(None);
            }
            let groups = owner.hold.beating(choose::groups(&lake, &table, &mut schedule.memo)).await?;
            let first_number = *files_begun;
            *files_begun += groups.iter().map(|group| group.files.len() as u64).sum::<u64>();
            let attempt = owner.hold.attempt();
            Ok((!groups.is_empty()).then(|| Job { lake: lake.clone(), table, groups, attempt, first_number, budget }))
        };
        let result = round.await;
        forgive(owner, name, result).await
    }

    /// Commits a compaction. `owner` must be the one that its job came from.
    pub async fn finish(&mut self, owner: &mut Owner, name: &str, rewritten: Rewritten) -> Result<()> {
        let schedule = self.tables.entry(name.to_owned()).or_default();
        let commit = async {
            schedule.memo.leave_alone(&rewritten.left_alone);
            schedule.has_more |= compact::commit(owner, name, &rewritten.merged).await?;
            rewritten.failure.map_or(Ok(()), Err)
        };
        let result = commit.await;
        forgive(owner, name, result).await
    }
}

/// `None` if it is gone, or is another table of the same name. The next batch for it says so.
async fn load_own(owner: &mut Owner, name: &str) -> Result<Option<super::Table>> {
    let table = owner.hold.beating(owner.lake.load(name)).await?;
    let uuid = owner.hold.row().tables.get(name).map(|state| &state.uuid);
    Ok(table.filter(|table| Some(&table.metadata.table_uuid) == uuid))
}

/// Upkeep that fails holds up no batch. The owner goes on, if its row is not in doubt.
async fn forgive<T: Default>(owner: &mut Owner, table: &str, result: Result<T>) -> Result<T> {
    let error = match result {
        Err(error @ (Error::Retry(_) | Error::Stop(_))) => error,
        other => return other,
    };
    owner.lake.metrics.upkeep_failures.inc();
    tracing::warn!(table, %error, "upkeep has failed; a later round will try again");
    owner.hold.renew().await?;
    Ok(T::default())
}
