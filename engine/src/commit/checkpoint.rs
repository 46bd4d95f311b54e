//! A lane's checkpoint, and each change that can be made to it, as a pure function. Users know it as the lane's row.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::progress::{Gap, Progress, add_trails};
use crate::error::{Error, Result};
use crate::store::Staged;
use crate::store::envelope::{Stored, Upgrade};
use crate::store::paths::{NotePlace, Paths};

/// A writer commits on reaching this many files. With paths of 1 kB and 32 ETags each, a row is then under 6 MiB, and
/// HBase holds 10. A commit may pass it, since one message is all or nothing.
pub const MAX_FILES: usize = 2000;

/// Older gaps are still in the manifests.
const RECENT_GAPS: usize = 100;

/// A lane is taken over once its row has not changed for this many of its owner's heartbeats.
const SILENT_HEARTBEATS: u32 = 3;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// From the pipeline's identity.
    pub pipeline_id: String,
    pub generation: u32,
    /// Set by `migrate`, before it carries the offsets over to the next generation.
    pub retired: bool,
    pub lane: u32,
    /// Raised by each claim.
    pub epoch: u64,
    /// `None` once released.
    pub owner: Option<Owner>,
    pub write_id: String,
    /// By the writer's clock. Nothing that keeps the output exact depends on it.
    pub written_at: Timestamp,
    /// The number of the lane's last manifest, counting the pending commit.
    pub commits: u64,
    /// By Iceberg output: the number of the lane's last note, counting the pending commit.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub notes: BTreeMap<String, u64>,
    /// The pipeline's outputs at the last claim.
    pub outputs: Vec<String>,
    /// Includes the pending commit.
    pub progress: Progress,
    /// The most recent, oldest first.
    pub gaps: Vec<Gap>,
    pub pending: Option<Pending>,
}

impl Stored for Checkpoint {
    const UPGRADES: &'static [Upgrade] = &[add_trails];
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    /// Unique to a process.
    pub name: String,
    pub heartbeat_ms: u64,
}

impl Owner {
    /// The silence after which this owner is taken for dead.
    pub fn patience(&self) -> Duration {
        Duration::from_millis(self.heartbeat_ms).saturating_mul(SILENT_HEARTBEATS)
    }
}

/// A commit that is decided, and may not be fully published.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    /// Of the attempt that decided it.
    pub epoch: u64,
    pub decided_at: Timestamp,
    pub commit: Commit,
    /// Paths of missing files that a person says were published.
    pub vouched: BTreeSet<String>,
    /// Set when a person says that its missing files were lost. It is then undone instead of published.
    pub withdrawn: bool,
    /// Whether undoing it may remove files that readers can see.
    pub remove_published: bool,
}

/// What a person says of a pending commit's missing files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Published,
    Lost { remove_published: bool },
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    /// Where reading began, for every partition in `to`. A gap may lie inside this range, or lead up to it. Once the
    /// commit is decided, both keep only what it changes.
    pub from: Progress,
    pub to: Progress,
    pub files: Vec<FileEntry>,
    pub gaps: Vec<Gap>,
    pub messages: u64,
    /// By reason.
    pub dropped: BTreeMap<String, u64>,
    /// A person moved the offsets, so nothing between `from` and `to` was read.
    pub is_reset: bool,
    /// Deleted topics that the row is to forget.
    #[serde(skip)]
    pub forgets: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileEntry {
    /// An output's name, `_dead_letters`, or `_inbox` for a note.
    pub output: String,
    pub staged: Staged,
    pub bytes: u64,
    pub records: u64,
    /// The earliest and the latest.
    pub event_time_ms: Option<(i64, i64)>,
    pub late_records: u64,
}

impl Commit {
    pub(super) fn staged(&self) -> Vec<Staged> {
        self.files.iter().map(|file| file.staged.clone()).collect()
    }

    fn notes(&self) -> impl Iterator<Item = NotePlace<'_>> {
        self.files.iter().filter_map(|file| Paths::note_place(&file.staged.path))
    }

    fn needs_manifest(&self) -> bool {
        self.is_reset
            || !self.files.is_empty()
            || !self.gaps.is_empty()
            || self.to.offsets().any(|(topic, partition, to)| self.from.next_offset(topic, partition) != Some(to))
    }

    /// Makes each range begin where the row ends, so that a lane's manifests tile its partitions. Refuses one that
    /// would repeat or skip records.
    fn join_to(&mut self, committed: &Progress) -> Result<()> {
        for (topic, partition, to) in self.to.offsets() {
            let stored = committed.next_offset(topic, partition);
            let from = self.from.topics.get_mut(topic).and_then(|topic| topic.partitions.get_mut(&partition));
            let follows = |from: i64| {
                stored.is_none_or(|stored| stored == from || past_gaps(&self.gaps, topic, partition, stored) == from)
            };
            match from {
                Some(from) if from.next_offset <= to && follows(from.next_offset) => {
                    from.next_offset = stored.unwrap_or(from.next_offset);
                }
                from => {
                    return Err(Error::Retry(format!(
                        "refused a commit of {topic}/{partition} from offset {:?} to {to}, since the row is at \
                         {stored:?}; this is a bug in Hogshead",
                        from.map(|from| from.next_offset)
                    )));
                }
            }
        }
        Ok(())
    }
}

/// Where a partition goes on, once the gaps that lead on from `next_offset` are passed.
fn past_gaps(gaps: &[Gap], topic: &str, partition: i32, mut next_offset: i64) -> i64 {
    for gap in gaps {
        if gap.topic == topic && gap.partition == partition && gap.from_offset == next_offset {
            next_offset = gap.next_offset;
        }
    }
    next_offset
}

impl Pending {
    /// The files that must be found staged or published.
    pub(super) fn unvouched(&self) -> Vec<Staged> {
        self.commit.staged().into_iter().filter(|file| !self.vouched.contains(&file.path)).collect()
    }
}

impl Checkpoint {
    /// How far readers can see, which leaves out the pending commit.
    pub fn published(&self) -> Progress {
        let mut published = self.progress.clone();
        if let Some(Pending { commit: Commit { from, to, .. }, .. }) = &self.pending {
            published.update_partitions(from);
            let is_added =
                |folder: &String| to.markers.due.contains_key(folder) && !from.markers.due.contains_key(folder);
            published.markers.due.retain(|folder, _| !is_added(folder));
        }
        published
    }

    /// The notes of the commits that can no longer be withdrawn, which leaves out the pending one.
    pub fn finished_notes(&self) -> BTreeMap<String, u64> {
        let mut notes = self.notes.clone();
        for note in self.pending.iter().flat_map(|pending| pending.commit.notes()) {
            notes.insert(note.output.to_owned(), note.number - 1);
        }
        notes.retain(|_, number| *number > 0);
        notes
    }

    pub fn next_note(&self, output: &str) -> u64 {
        self.notes.get(output).map_or(1, |last| last + 1)
    }

    /// Fences every earlier attempt.
    pub(super) fn claimed(&self, owner: Owner) -> Self {
        Self { epoch: self.epoch + 1, owner: Some(owner), ..self.clone() }
    }

    /// For commands that must not meet a working process. A wrong clock costs a wait or a rebuilt lane, no more.
    pub fn refuse_if_owned(&self, now: Timestamp) -> Result<()> {
        let Some(owner) = &self.owner else { return Ok(()) };
        let left_secs = owner.patience().as_secs_f64() - now.duration_since(self.written_at).as_secs_f64();
        if left_secs <= 0.0 {
            return Ok(());
        }
        Err(Error::Stop(format!(
            "lane {} is owned by {}, which may still be working on it. Stop that process, or if it is gone, try again \
             in {} s",
            self.lane,
            owner.name,
            left_secs.ceil()
        )))
    }

    pub(super) fn released(&self) -> Self {
        Self { owner: None, ..self.clone() }
    }

    pub(super) fn decided(&self, mut commit: Commit, now: Timestamp) -> Result<Self> {
        if self.pending.is_some() {
            return Err(Error::Retry("the lane's last commit is not finished".to_owned()));
        }
        if !commit.is_reset {
            commit.join_to(&self.progress)?;
        }
        let mut row = self.clone();
        for NotePlace { output, number, .. } in commit.notes() {
            if number != row.next_note(output) {
                return Err(Error::Retry(format!("refused note {number} of `{output}`; this is a bug in Hogshead")));
            }
            row.notes.insert(output.to_owned(), number);
        }
        row.progress.update(&commit.to);
        row.progress.topics.retain(|name, _| !commit.forgets.contains(name));
        row.gaps.extend_from_slice(&commit.gaps);
        row.gaps.drain(..row.gaps.len().saturating_sub(RECENT_GAPS));
        if commit.needs_manifest() {
            row.commits += 1;
            (commit.from, commit.to) = (commit.from.differing_from(&commit.to), commit.to.differing_from(&commit.from));
            commit.from.markers.due.clear();
            commit.forgets.clear();
            row.pending = Some(Pending {
                epoch: self.epoch,
                decided_at: now,
                commit,
                vouched: BTreeSet::new(),
                withdrawn: false,
                remove_published: false,
            });
        }
        Ok(row)
    }

    /// The pending commit is published.
    pub(super) fn cleared(&self) -> Self {
        Self { pending: None, ..self.clone() }
    }

    /// The pending commit's files are all gone, so its records are to be read again.
    pub(super) fn rewound(&self) -> Self {
        let mut row = Self { progress: self.published(), notes: self.finished_notes(), ..self.clone() };
        if let Some(pending) = row.pending.take() {
            row.gaps.retain(|gap| !pending.commit.gaps.contains(gap));
            row.commits = row.commits.saturating_sub(1);
        }
        row
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commit::PartitionProgress;
    use crate::store::Receipt;

    fn at(next_offset: i64) -> Progress {
        let mut progress = Progress::default();
        let topic = progress.topics.entry("t".to_owned()).or_default();
        topic.partitions.insert(0, PartitionProgress::at(next_offset));
        progress
    }

    fn gap(from_offset: i64, next_offset: i64) -> Gap {
        Gap { topic: "t".to_owned(), partition: 0, from_offset, next_offset }
    }

    fn decide(row: &Checkpoint, from: i64, to: i64, gaps: Vec<Gap>) -> Result<Checkpoint> {
        row.decided(Commit { from: at(from), to: at(to), gaps, ..Commit::default() }, Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn a_commit_must_begin_where_the_row_ends() {
        let row = Checkpoint { progress: at(10), ..Checkpoint::default() };
        assert_eq!(decide(&row, 10, 20, vec![]).unwrap().progress, at(20));
        for (from, to, gaps) in [(9, 20, vec![]), (11, 20, vec![]), (10, 9, vec![]), (15, 20, vec![gap(10, 14)])] {
            assert!(decide(&row, from, to, gaps).is_err(), "{from}..{to}");
        }
        let bridged = decide(&row, 15, 20, vec![gap(10, 15)]).unwrap();
        assert_eq!(bridged.pending.as_ref().unwrap().commit.from, at(10));
        assert_eq!(bridged.rewound(), row);
    }

    #[test]
    fn only_a_commit_that_moves_gets_a_manifest() {
        let placed = decide(&Checkpoint::default(), 7, 7, vec![]).unwrap();
        assert_eq!((placed.commits, &placed.pending, &placed.progress), (0, &None, &at(7)));
        assert_eq!(decide(&placed, 7, 8, vec![]).unwrap().commits, 1);
    }

    #[test]
    fn a_pending_commit_holds_only_what_it_changes_and_can_be_undone_from_that() {
        let mut from = at(10);
        from.topics.insert("idle".into(), at(3).topics["t"].clone());
        from.markers.due.insert("old".into(), 1);
        let mut to = from.clone();
        to.update_partitions(&at(20));
        to.markers.due.insert("new".into(), 2);
        let row = Checkpoint { progress: from.clone(), ..Checkpoint::default() };
        let decided = row.decided(Commit { from, to: to.clone(), ..Commit::default() }, Timestamp::UNIX_EPOCH).unwrap();
        let Commit { from: stored_from, to: stored_to, .. } = &decided.pending.as_ref().unwrap().commit;
        assert_eq!((stored_from, &stored_to.topics), (&at(10), &at(20).topics));
        assert_eq!((&decided.progress, decided.published(), decided.rewound()), (&to, row.progress.clone(), row));
    }

    #[test]
    fn the_largest_row_fits_an_hbase_cell() {
        let receipt = Receipt::Upload { id: "u".repeat(256), etags: vec![format!("\"{:032}\"", 0); 32] };
        let file = FileEntry {
            output: "o".repeat(64),
            staged: Staged { path: "p".repeat(1024), receipt },
            bytes: u64::MAX,
            records: u64::MAX,
            event_time_ms: Some((i64::MIN, i64::MAX)),
            late_records: u64::MAX,
        };
        let gaps = (0..1000).map(|offset| gap(offset, offset + 1)).collect();
        let commit = Commit { files: vec![file; MAX_FILES], gaps, ..Commit::default() };
        let row = Checkpoint::default().decided(commit, Timestamp::UNIX_EPOCH).unwrap();
        assert_eq!((row.gaps.len(), row.gaps.last()), (RECENT_GAPS, Some(&gap(999, 1000))));
        assert!(crate::store::envelope::encode(&row).unwrap().len() < 6 << 20);
    }
}
