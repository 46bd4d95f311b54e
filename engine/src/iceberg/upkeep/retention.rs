//! Which snapshots expire, as a pure function.

use std::collections::HashSet;

use crate::iceberg::spec::metadata::{Metadata, Snapshot};

const HOUR_MS: i64 = 3_600_000;

/// Iceberg's own default.
const MAX_AGE_MS: i64 = 5 * 24 * HOUR_MS;

/// Each snapshot is in every load of the table. Unless the table sets an age, a branch keeps no more than this many…
const MAX_SNAPSHOTS: i64 = 1_000;
/// …beyond those that a running query may still read.
const MIN_AGE_MS: i64 = HOUR_MS;

/// Oldest first. No branch or tag loses its own snapshot.
pub fn expired(metadata: &Metadata, now_ms: i64) -> Vec<&Snapshot> {
    let table_age_ms = metadata.number("history.expire.max-snapshot-age-ms");
    let table_count = metadata.number("history.expire.min-snapshots-to-keep");
    let age_ms = |snapshot: &Snapshot| now_ms.saturating_sub(snapshot.timestamp_ms);
    let (mut kept, mut in_a_branch) = (HashSet::new(), HashSet::new());
    for reference in metadata.refs.values() {
        kept.insert(reference.snapshot_id);
        if reference.kind != "branch" {
            continue;
        }
        let least = reference.min_snapshots_to_keep.or(table_count).unwrap_or(1);
        let is_kept = |(rank, snapshot): &(i64, &Snapshot)| match reference.max_snapshot_age_ms.or(table_age_ms) {
            _ if *rank < least => true,
            Some(most_ms) => age_ms(snapshot) <= most_ms,
            None => age_ms(snapshot) <= if *rank < MAX_SNAPSHOTS { MAX_AGE_MS } else { MIN_AGE_MS },
        };
        let chain = || metadata.ancestors(Some(reference.snapshot_id));
        kept.extend((0..).zip(chain()).take_while(is_kept).map(|(_, snapshot)| snapshot.snapshot_id));
        in_a_branch.extend(chain().map(|snapshot| snapshot.snapshot_id));
    }
    // One that is in no branch may be staged for an audit, or have been rolled back.
    let is_expired = |snapshot: &&Snapshot| {
        let is_old =
            in_a_branch.contains(&snapshot.snapshot_id) || age_ms(snapshot) > table_age_ms.unwrap_or(MAX_AGE_MS);
        is_old && !kept.contains(&snapshot.snapshot_id)
    };
    let mut expired: Vec<&Snapshot> = metadata.snapshots.iter().filter(is_expired).collect();
    expired.sort_by_key(|snapshot| snapshot.sequence_number);
    expired
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::iceberg::spec::metadata::{MAIN, Reference};

    /// Snapshot `n` is made at `n` times `apart_ms`.
    fn table(count: i64, apart_ms: i64) -> Metadata {
        let snapshot = |id| Snapshot {
            snapshot_id: id,
            parent_snapshot_id: Some(id - 1),
            sequence_number: id,
            timestamp_ms: id * apart_ms,
            ..Snapshot::default()
        };
        let refs = [(MAIN.to_owned(), Reference::branch(count))].into();
        Metadata { snapshots: (1..=count).map(snapshot).collect(), refs, ..Metadata::default() }
    }

    fn ids(metadata: &Metadata, now_ms: i64) -> Vec<i64> {
        expired(metadata, now_ms).iter().map(|snapshot| snapshot.snapshot_id).collect()
    }

    #[test]
    fn by_default_five_days_or_a_thousand_are_kept_and_always_an_hour() {
        assert_eq!(ids(&table(8, 24 * HOUR_MS), 8 * 24 * HOUR_MS), [1, 2]);
        assert_eq!(ids(&table(1_003, 60_000), 1_003 * 60_000), [1, 2, 3]);
        assert_eq!(ids(&table(3_603, 1_000), 3_603 * 1_000), [1, 2]);
    }

    #[test]
    fn the_table_and_its_references_have_their_say() {
        let mut metadata = table(10, 1_000);
        metadata.properties.insert("history.expire.max-snapshot-age-ms".into(), "1".into());
        assert_eq!(ids(&metadata, i64::MAX).len(), 9);
        metadata.properties.insert("history.expire.min-snapshots-to-keep".into(), "3".into());
        metadata.refs.insert("audit".into(), Reference { kind: "tag".into(), ..Reference::branch(2) });
        metadata.refs.insert("side".into(), Reference { min_snapshots_to_keep: Some(2), ..Reference::branch(5) });
        assert_eq!(ids(&metadata, i64::MAX), [1, 3, 6, 7]);
    }

    #[test]
    fn a_snapshot_that_was_rolled_back_waits_for_its_age() {
        let mut metadata = table(3, 1_000);
        metadata.refs.insert(MAIN.into(), Reference::branch(1));
        assert!(ids(&metadata, MAX_AGE_MS).is_empty());
        assert_eq!(ids(&metadata, 2 * MAX_AGE_MS), [2, 3]);
    }
}
