//! The row of an Iceberg output, and each decision about it, as a pure function.
//!
//! Lanes commit as ever, and with each commit publish a *note* that lists its files. The row's owner takes the notes in
//! *batches*. Writing a batch into the row decides it, and each of its tables then gets one commit.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::checkpoint::Owner;
use crate::store::Staged;
use crate::store::envelope::{Stored, Upgrade};

/// By lane: the number of a note.
pub type NoteCounts = BTreeMap<u32, u64>;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InboxRow {
    pub pipeline_id: String,
    pub generation: u32,
    /// Set by `migrate`, before it carries the row over to the next generation.
    pub retired: bool,
    /// Raised by each claim.
    pub epoch: u64,
    pub owner: Option<Owner>,
    pub write_id: String,
    pub written_at: Timestamp,
    /// The number of the last batch, counting the pending one.
    pub batches: u64,
    /// The last notes whose files are in their tables.
    pub taken: NoteCounts,
    pub pending: Option<Batch>,
    /// By name.
    pub tables: BTreeMap<String, TableState>,
    /// Whether a person has ever accepted a table. The tables may then hold fewer records than the lanes gave them.
    pub has_accepted: bool,
    /// A version hint that the owner is about to publish. The next claim aborts it, so no hint is ever set back.
    pub hint: Option<Staged>,
}

impl Stored for InboxRow {
    const UPGRADES: &'static [Upgrade] = &[];
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    /// The batch's number and a random token. Each of its tables gets this as a property, together with its files.
    pub stamp: String,
    pub decided_at: Timestamp,
    /// The last note of each lane that has any in it.
    pub up_to: NoteCounts,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableState {
    pub uuid: String,
    /// Of the last finished batch that had files for it.
    pub stamp: String,
    pub rewrite: Option<Rewrite>,
    /// By id, the manifest lists of snapshots that are being expired, until their files are removed.
    pub expiring: BTreeMap<i64, String>,
}

/// A compaction whose files may be published, and which may or may not get into the table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rewrite {
    /// The table gets this as a property, together with the files.
    pub token: String,
    pub files: Vec<String>,
    /// The highest sequence number that it was sent with. Once the table has reached that, it can no longer get in.
    pub sequence_number: i64,
}

/// What a table's stamp says of the pending batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    HasIt,
    /// It has every earlier batch, and not this one.
    NeedsIt,
    /// The table or the row has been put back, or the stamp edited. Any guess could lose or repeat files.
    Astray,
}

impl InboxRow {
    pub(super) fn claimed(&self, owner: Owner) -> Self {
        Self { epoch: self.epoch + 1, owner: Some(owner), ..self.clone() }
    }

    pub fn taken(&self, lane: u32) -> u64 {
        self.taken.get(&lane).copied().unwrap_or(0)
    }

    /// The lane's last note that is in a batch, finished or not.
    pub fn decided(&self, lane: u32) -> u64 {
        self.pending.as_ref().and_then(|batch| batch.up_to.get(&lane).copied()).unwrap_or(self.taken(lane))
    }

    /// How many of these notes have files that may not be in their tables.
    pub fn waiting(&self, finished: &NoteCounts) -> u64 {
        finished.iter().map(|(&lane, last)| last.saturating_sub(self.taken(lane))).sum()
    }

    /// The lane and number of each note after `taken`, up to these. Lanes take turns, so that a cut leaves none out.
    pub fn notes_up_to(&self, up_to: &NoteCounts) -> impl Iterator<Item = (u32, u64)> + use<> {
        let ranges: Vec<_> = up_to.iter().map(|(&lane, &last)| (lane, self.taken(lane), last)).collect();
        let turns = ranges.iter().map(|(_, taken, last)| last.saturating_sub(*taken)).max().unwrap_or(0);
        (1..=turns).flat_map(move |turn| {
            let due = ranges.iter().filter(|(_, taken, last)| taken + turn <= *last);
            due.map(|(lane, taken, _)| (*lane, taken + turn)).collect::<Vec<_>>()
        })
    }

    /// There must be no pending batch.
    pub fn with_batch(&self, up_to: NoteCounts, token: &str, now: Timestamp) -> Self {
        assert!(self.pending.is_none(), "a batch is finished before the next is decided");
        let batches = self.batches + 1;
        let batch = Batch { stamp: format!("{batches}-{token}"), decided_at: now, up_to };
        Self { batches, pending: Some(batch), ..self.clone() }
    }

    /// "At least this batch" would not do for `HasIt`: after a restore, that number may stand for other files.
    pub fn standing(&self, table: &str, stamp: Option<&str>) -> Standing {
        if stamp.is_some() && stamp == self.pending.as_ref().map(|batch| batch.stamp.as_str()) {
            Standing::HasIt
        } else if stamp == self.tables.get(table).map(|state| state.stamp.as_str()) {
            Standing::NeedsIt
        } else {
            Standing::Astray
        }
    }

    /// The pending batch is in these tables, given by name and UUID.
    pub fn finished(&self, tables: impl Iterator<Item = (String, String)>) -> Self {
        let mut row = self.clone();
        let Some(batch) = row.pending.take() else { return row };
        row.taken.extend(batch.up_to);
        for (name, uuid) in tables {
            let state = row.tables.entry(name).or_default();
            (state.uuid, state.stamp) = (uuid, batch.stamp.clone());
        }
        row
    }

    /// Whether this has got less far than `other`.
    pub(super) fn is_behind(&self, other: &Self) -> bool {
        let progress = |row: &Self| (row.generation, row.batches, row.pending.is_none());
        progress(self) < progress(other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decide(row: &InboxRow, up_to: &[(u32, u64)], token: &str) -> InboxRow {
        row.with_batch(up_to.iter().copied().collect(), token, Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn lanes_take_turns() {
        let row = InboxRow { taken: [(0, 5), (2, 9)].into(), ..InboxRow::default() };
        let finished = [(0, 8), (1, 1), (2, 7)].into();
        assert_eq!(row.notes_up_to(&finished).collect::<Vec<_>>(), [(0, 6), (1, 1), (0, 7), (0, 8)]);
        assert_eq!(row.waiting(&finished), 4);
    }

    #[test]
    fn only_the_last_stamp_and_the_pending_one_are_known() {
        let first = decide(&InboxRow::default(), &[(0, 1)], "a");
        assert_eq!(first.standing("t", None), Standing::NeedsIt);
        let second = decide(&first.finished([("t".into(), "uuid".into())].into_iter()), &[(0, 2)], "b");
        assert_eq!((second.taken(0), second.decided(0)), (1, 2));
        assert_eq!(second.standing("t", Some("1-a")), Standing::NeedsIt);
        assert_eq!(second.standing("t", Some("2-b")), Standing::HasIt);
        assert_eq!(second.standing("new", None), Standing::NeedsIt);
        for stamp in [None, Some("2-other"), Some("3-c"), Some("1-other")] {
            assert_eq!(second.standing("t", stamp), Standing::Astray, "{stamp:?}");
        }
    }
}
