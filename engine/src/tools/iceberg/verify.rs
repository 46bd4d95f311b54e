//! Audits an Iceberg output: its tables against its row, and their files against their manifests.

use std::collections::HashSet;

use super::status::{table_names, trouble};
use crate::commit::inbox::{NoteCounts, Standing};
use crate::commit::{Checkpoints, ManifestFile};
use crate::error::{Error, Result};
use crate::hash::fnv_1a;
use crate::iceberg::Lake;
use crate::iceberg::note::Listing;
use crate::iceberg::owner::stamp_key;
use crate::iceberg::spec::manifest::{DataFile, Entry};

/// How often the tables are read before the audit gives up on seeing them all between two batches.
const READINGS: usize = 3;

#[derive(Default)]
pub struct Contents {
    pub faults: Vec<String>,
    /// Those of the current snapshots, and those that wait for them.
    pub files: Vec<ManifestFile>,
    /// In the tables' data files, whatever delete files say.
    pub records: u64,
    /// The notes whose files, and no others, were in the tables. `None` if a batch was on its way.
    pub taken: Option<NoteCounts>,
    /// Whether nothing but the lanes' commits can have changed the tables' records.
    pub is_ours_alone: bool,
}

pub async fn contents(lake: &Lake, checkpoints: &Checkpoints) -> Result<Contents> {
    let mut contents = Contents::default();
    for _ in 0..READINGS {
        contents = read(lake, checkpoints).await?;
        if contents.taken.is_some() {
            break;
        }
    }
    Ok(contents)
}

async fn read(lake: &Lake, checkpoints: &Checkpoints) -> Result<Contents> {
    let output = &lake.output().name;
    let cell = checkpoints.inbox(output);
    let (finished, (_, row)) = (checkpoints.finished_notes(output).await?, cell.read().await?);
    let (mut contents, mut troubles) =
        (Contents { is_ours_alone: !row.has_accepted, ..Contents::default() }, Vec::new());
    let listed = |file: DataFile| {
        let (bytes, records) = (file.bytes as u64, file.records as u64);
        ManifestFile { output: output.clone(), path: file.path, bytes, records, event_time_ms: None, late_records: 0 }
    };
    // Those that have the pending batch, whose files may have been compacted since.
    let mut ahead = HashSet::new();
    for name in table_names(lake, &row) {
        let table = lake.load(name).await?;
        troubles.extend(trouble(&cell, &row, name, table.as_ref()));
        let Some(table) = table else { continue };
        let stamp = table.metadata.properties.get(&stamp_key(&cell)).map(String::as_str);
        ahead.extend((row.standing(name, stamp) == Standing::HasIt).then_some(name));
        contents.is_ours_alone &= table.numbering.is_some();
        let mut seen = HashSet::new();
        for manifest in lake.manifests(&table).await?.iter().filter(|manifest| !manifest.holds_deletes) {
            let add = |entry: Entry| {
                if !entry.is_live() {
                    return;
                }
                if !seen.insert(fnv_1a(&entry.file.path)) {
                    contents.faults.push(format!("{} is in the table `{name}` twice", entry.file.path));
                }
                contents.records += entry.file.records as u64;
                // Another engine may have added ORC or Avro, which `--deep` could not count.
                contents.files.extend(entry.format.eq_ignore_ascii_case("parquet").then(|| listed(entry.file)));
            };
            lake.entries(&table, manifest, add).await?;
        }
    }
    match Listing::read(&cell).await?.notes(&cell, &row, &finished, usize::MAX).await {
        Ok(mut notes) => {
            notes.by_table.retain(|name, _| !ahead.contains(name));
            contents.files.extend(notes.by_table.into_values().flatten().map(|it| listed(it.file)));
        }
        Err(Error::Stop(missing)) => troubles.push(missing),
        Err(outage) => return Err(outage),
    }
    let (_, now) = cell.read().await?;
    if (now.batches, &now.taken) == (row.batches, &row.taken) {
        contents.faults.extend(troubles);
        contents.taken = row.pending.is_none().then(|| row.taken.clone());
    }
    Ok(contents)
}
