//! Where an Iceberg output stands, read from its row and its tables. It writes nothing.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use crate::commit::Checkpoints;
use crate::commit::inbox::{InboxCell, InboxRow, Standing};
use crate::error::Result;
use crate::iceberg::owner::stamp_key;
use crate::iceberg::{Lake, Table};

/// A batch that has been pending for this many intervals, and for a minute, is a problem.
const LATE_INTERVALS: u32 = 3;

#[derive(Debug, Clone, Serialize)]
pub struct OutputStatus {
    pub output: String,
    pub owner: Option<String>,
    pub batches: u64,
    /// Commits of lanes whose files are not yet in the tables.
    pub waiting_commits: u64,
    pub pending_since: Option<Timestamp>,
    pub tables: Vec<TableStatus>,
}

#[derive(Debug, Clone, Serialize)]
pub struct TableStatus {
    pub name: String,
    pub location: String,
    pub snapshots: usize,
    pub changed_at: Option<Timestamp>,
    /// As its current snapshot sums them up, before any delete files.
    pub records: Option<u64>,
    pub files: Option<u64>,
}

impl OutputStatus {
    pub async fn read(lake: &Lake, checkpoints: &Checkpoints, problems: &mut Vec<String>) -> Result<Self> {
        let (output, now) = (&lake.output().name, lake.ambient.now());
        let cell = checkpoints.inbox(output);
        let (finished, (_, row)) = (checkpoints.finished_notes(output).await?, cell.read().await?);
        let pending_since = row.pending.as_ref().map(|batch| batch.decided_at);
        let late = (LATE_INTERVALS * lake.pipeline.commit_interval).as_secs_f64().max(60.0);
        if let Some(since) = pending_since.filter(|&since| now.duration_since(since).as_secs_f64() > late) {
            problems
                .push(format!("a batch of output `{output}` has waited for its tables since {since:.0}; see the log"));
        }
        let mut tables = Vec::new();
        for name in table_names(lake, &row) {
            let table = match lake.catalog.load(name).await {
                Ok(table) => table,
                Err(error) => {
                    problems.push(error.to_string());
                    break;
                }
            };
            // A batch that was decided meanwhile explains any difference.
            if let Some(trouble) = trouble(&cell, &row, name, table.as_ref())
                && cell.read().await?.1.batches == row.batches
            {
                problems.push(trouble);
            }
            tables.extend(table.as_ref().map(TableStatus::of));
        }
        let (owner, waiting_commits) = (row.owner.as_ref().map(|owner| owner.name.clone()), row.waiting(&finished));
        Ok(Self { output: output.clone(), owner, batches: row.batches, waiting_commits, pending_since, tables })
    }
}

pub(super) fn table_names<'a>(lake: &'a Lake, row: &'a InboxRow) -> BTreeSet<&'a String> {
    row.tables.keys().chain(&lake.only_table).collect()
}

/// What would stop the next batch for this table.
pub(super) fn trouble(cell: &InboxCell, row: &InboxRow, name: &str, table: Option<&Table>) -> Option<String> {
    let stamp = table.and_then(|table| table.metadata.properties.get(&stamp_key(cell)));
    let trouble = match (row.tables.get(name), table) {
        (Some(_), None) => "has been dropped",
        (Some(known), Some(table)) if known.uuid != table.metadata.table_uuid => "has been dropped and made anew",
        _ if row.standing(name, stamp.map(String::as_str)) == Standing::Astray => {
            "does not have the last batch that it was given"
        }
        _ => return None,
    };
    Some(format!("the Iceberg table `{name}` {trouble}; see `hogshead offsets accept`"))
}

impl TableStatus {
    fn of(Table { name, metadata, .. }: &Table) -> Self {
        let total = |key: &str| metadata.head().map_or(Some(0), |head| head.summary.get(key)?.parse().ok());
        Self {
            name: name.clone(),
            location: metadata.location.clone(),
            snapshots: metadata.snapshots.len(),
            changed_at: metadata.head().and_then(|head| Timestamp::from_millisecond(head.timestamp_ms).ok()),
            records: total("total-records"),
            files: total("total-data-files"),
        }
    }
}
