//! Audits a pipeline: its manifests against one another and against its rows, and its files against its manifests.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use hogshead_topology::plan::Pipeline;
use jiff::Timestamp;
use jiff::civil::Date;

use super::archive::file::{count_records, size_faults};
use super::archive::manifests::Manifests;
use super::iceberg::Connected;
use super::iceberg::verify::{Contents, contents};
use crate::commit::inbox::NoteCounts;
use crate::commit::{Checkpoint, Checkpoints, Manifest, ManifestFile, Progress};
use crate::error::{Error, Result};
use crate::hash::fnv_1a;
use crate::iceberg::Lake;
use crate::kafka::is_same_topic;
use crate::store::in_parallel;
use crate::store::paths::{INBOX, Paths, split};

/// Files that are looked at together.
const FILES_AT_ONCE: usize = 512;

#[derive(Debug, Clone, Default)]
pub struct Options {
    pub deep: bool,
    /// Files of earlier days, and the oldest manifests, were removed on purpose.
    pub removed_before: Option<Date>,
    pub removed_days: Vec<Date>,
}

pub enum Finding {
    Fault(String),
    /// Such as offsets that are in no file, for a reason that is on record.
    Note(String),
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Totals {
    pub manifests: u64,
    pub files: u64,
    pub records: u64,
    pub files_passed_over: u64,
}

struct Audit<'a> {
    checkpoints: Checkpoints,
    options: &'a Options,
    report: &'a mut (dyn FnMut(Finding) + Send),
    totals: Totals,
    /// Where the manifests so far end.
    reached: Progress,
    /// Of each lane's latest manifest.
    last_numbers: BTreeMap<u32, u64>,
    /// Files that are still to be looked for.
    unchecked: Vec<ManifestFile>,
    /// Those of the files that should be there.
    folders: BTreeSet<String>,
    /// Hashes of the files' paths, since there may be tens of millions.
    listed: HashSet<u64>,
    /// By Iceberg output.
    in_tables: BTreeMap<String, InTables>,
}

/// What an output's tables held, between two batches.
struct InTables {
    records: u64,
    taken: NoteCounts,
    /// In the commits so far whose notes were taken.
    committed: u64,
    is_ours_alone: bool,
}

/// Safe beside a running process. An error means that the audit could not be finished.
pub async fn verify(
    Connected { stores, lakes }: &Connected,
    pipeline: &Arc<Pipeline>,
    options: &Options,
    report: &mut (dyn FnMut(Finding) + Send),
) -> Result<Totals> {
    let mut audit = Audit {
        checkpoints: Checkpoints::require(stores, pipeline).await?,
        options,
        report,
        totals: Totals::default(),
        reached: Progress::default(),
        last_numbers: BTreeMap::new(),
        unchecked: Vec::new(),
        folders: BTreeSet::new(),
        listed: HashSet::new(),
        in_tables: BTreeMap::new(),
    };
    // Before the manifests, so that those are known of all that the tables hold.
    for lake in lakes {
        audit.check_tables(lake).await?;
    }
    let began = Timestamp::now();
    let checkpoints = audit.checkpoints.read_all().await?;
    let mut manifests = Manifests::list(stores, pipeline, "").await?;
    let oldest_may_be_gone = options.removed_before.is_some();
    for fault in manifests.numbering_faults(&audit.checkpoints.identity, &checkpoints, oldest_may_be_gone) {
        audit.fault(fault);
    }
    while let Some(manifest) = manifests.next().await? {
        match manifest {
            Ok(manifest) => audit.add(manifest).await?,
            Err(error) => audit.fault(error.to_string()),
        }
    }
    audit.check_files().await?;
    for checkpoint in &checkpoints {
        audit.compare_checkpoint(checkpoint);
    }
    audit.find_strays(began).await?;
    if !oldest_may_be_gone {
        audit.compare_tables();
    }
    Ok(audit.totals)
}

impl Audit<'_> {
    fn fault(&mut self, text: String) {
        (self.report)(Finding::Fault(text));
    }

    fn note(&mut self, text: String) {
        (self.report)(Finding::Note(text));
    }

    async fn add(&mut self, manifest: Manifest) -> Result<()> {
        let Manifest { lane, number, .. } = manifest;
        self.totals.manifests += 1;
        if manifest.pipeline_id != self.checkpoints.identity.id {
            self.fault(format!("manifest {number} of lane {lane} is of another pipeline, {}", manifest.pipeline_id));
            return Ok(());
        }
        self.last_numbers.insert(lane, number);
        self.compare_offsets(&manifest.from, &format!("manifest {number} of lane {lane}"));
        for gap in &manifest.gaps {
            let (topic, partition, last) = (&gap.topic, gap.partition, gap.next_offset - 1);
            self.note(format!("offsets {} to {last} of {topic}/{partition} expired unread", gap.from_offset));
        }
        if manifest.is_reset {
            self.note(format!("`offsets set` moved lane {lane} at {:.0}", manifest.decided_at));
        }
        self.reached.update(&manifest.to);
        // Compaction replaces the files of a table, so there only their number of records can be followed.
        let notes = manifest.files.iter().filter_map(|file| Paths::note_place(&file.path));
        let notes: BTreeMap<String, u64> = notes.map(|note| (note.output.to_owned(), note.number)).collect();
        for file in manifest.files.into_iter().filter(|file| file.output != INBOX) {
            if let Some(number) = notes.get(&file.output) {
                let has_taken = |tables: &&mut InTables| tables.taken.get(&lane).is_some_and(|last| number <= last);
                self.in_tables
                    .get_mut(&file.output)
                    .filter(has_taken)
                    .into_iter()
                    .for_each(|it| it.committed += file.records);
                continue;
            }
            self.listed.insert(fnv_1a(&file.path));
            if self.was_removed(&file) {
                self.totals.files_passed_over += 1;
            } else {
                self.folders.insert(split(&file.path).0.to_owned());
                self.unchecked.push(file);
            }
        }
        if self.unchecked.len() >= FILES_AT_ONCE { self.check_files().await } else { Ok(()) }
    }

    async fn check_tables(&mut self, lake: &Lake) -> Result<()> {
        let Contents { faults, files, records, taken, is_ours_alone } = contents(lake, &self.checkpoints).await?;
        faults.into_iter().for_each(|fault| self.fault(fault));
        for files in files.chunks(FILES_AT_ONCE) {
            self.unchecked.extend_from_slice(files);
            self.check_files().await?;
        }
        let output = &lake.output().name;
        match taken {
            Some(taken) => {
                _ = self.in_tables.insert(output.clone(), InTables { records, taken, committed: 0, is_ours_alone })
            }
            None => self.note(format!("a batch of output `{output}` is on its way, so its records were not counted")),
        }
        Ok(())
    }

    fn compare_tables(&mut self) {
        for (output, InTables { records, committed, is_ours_alone, .. }) in std::mem::take(&mut self.in_tables) {
            let text =
                format!("the tables of output `{output}` hold {records} records, and the lanes gave them {committed}");
            match (records == committed, is_ours_alone) {
                (true, _) => {}
                (false, true) => self.fault(text),
                (false, false) => {
                    self.note(format!("{text}; another engine or `offsets accept` may have changed that"))
                }
            }
        }
    }

    fn compare_offsets(&mut self, next: &Progress, what: &str) {
        for (topic, partition, from) in next.offsets() {
            let is_same =
                self.reached.topics.get(topic).is_some_and(|it| is_same_topic(&it.id, &next.topics[topic].id));
            match self.reached.next_offset(topic, partition).filter(|_| is_same) {
                Some(end) if end < from => {
                    self.fault(format!("a hole before {what}: offsets {end} to {} of {topic}/{partition}", from - 1));
                }
                Some(end) if end > from => {
                    self.fault(format!("an overlap at {what}: offsets {from} to {} of {topic}/{partition}", end - 1));
                }
                _ => {}
            }
        }
    }

    /// A lane that has committed since its checkpoint was read cannot be compared.
    fn compare_checkpoint(&mut self, checkpoint: &Checkpoint) {
        if checkpoint.pending.is_none() && self.last_numbers.get(&checkpoint.lane) == Some(&checkpoint.commits) {
            self.compare_offsets(&checkpoint.progress, &format!("the row of lane {}", checkpoint.lane));
        }
    }

    /// Judged by the file's event times.
    fn was_removed(&self, file: &ManifestFile) -> bool {
        let Some((first_ms, last_ms)) = file.event_time_ms else { return false };
        self.is_in_removed_day(first_ms) && self.is_in_removed_day(last_ms)
    }

    fn is_in_removed_day(&self, time_ms: i64) -> bool {
        let Ok(time) = Timestamp::from_millisecond(time_ms) else { return false };
        let day = self.checkpoints.pipeline.time_zone.to_datetime(time).date();
        self.options.removed_before.is_some_and(|first| day < first) || self.options.removed_days.contains(&day)
    }

    async fn check_files(&mut self) -> Result<()> {
        let files = std::mem::take(&mut self.unchecked);
        let size_faults = size_faults(&*self.checkpoints.stores.storage, &files).await?;
        for (file, size_fault) in files.iter().zip(size_faults) {
            self.totals.files += 1;
            self.totals.records += file.records;
            if let Some(fault) = size_fault {
                self.fault(fault);
            } else if self.options.deep {
                self.check_records(file).await?;
            }
        }
        Ok(())
    }

    async fn check_records(&mut self, ManifestFile { path, records, .. }: &ManifestFile) -> Result<()> {
        match count_records(&*self.checkpoints.stores.storage, path).await {
            Ok(found) if found == *records => {}
            Ok(found) => self.fault(format!("{path} has {found} records instead of {records}")),
            Err(Error::Stop(damage)) => self.fault(damage),
            Err(outage) => return Err(outage),
        }
        Ok(())
    }

    /// A copy of a file would show its records twice.
    async fn find_strays(&mut self, began: Timestamp) -> Result<()> {
        let mut strays = self.unlisted_files().await?;
        if strays.is_empty() {
            return Ok(());
        }
        // Those that were published during the audit are in a pending commit by now, or else in a recent manifest.
        for pending in self.checkpoints.read_all().await?.into_iter().filter_map(|checkpoint| checkpoint.pending) {
            for file in &pending.commit.files {
                strays.remove(&file.staged.path);
            }
        }
        let yesterday = (began - jiff::SignedDuration::from_hours(24)).strftime("%Y-%m-%d").to_string();
        let mut recent = Manifests::list(&self.checkpoints.stores, &self.checkpoints.pipeline, &yesterday).await?;
        while let Some(manifest) = recent.next().await? {
            // A damaged one has been reported.
            let Ok(manifest) = manifest else { continue };
            for file in &manifest.files {
                strays.remove(&file.path);
            }
        }
        for path in strays {
            self.fault(format!("{path} is in no manifest"));
        }
        Ok(())
    }

    /// The pipeline's visible files that no manifest has named. Only the folders that manifests name are listed.
    async fn unlisted_files(&mut self) -> Result<BTreeSet<String>> {
        let folders: Vec<String> = std::mem::take(&mut self.folders).into_iter().collect();
        let ours = format!("part-{}-", self.checkpoints.identity.id);
        let mut unlisted = BTreeSet::new();
        for folders in folders.chunks(FILES_AT_ONCE) {
            let listings =
                in_parallel(folders.iter().map(|folder| self.checkpoints.stores.storage.list(folder))).await?;
            for (folder, names) in folders.iter().zip(listings) {
                let visible = names.iter().filter(|name| name.contains(&ours) && !name.starts_with(['.', '_']));
                let paths = visible.map(|name| format!("{folder}/{name}"));
                unlisted.extend(paths.filter(|path| !self.listed.contains(&fnv_1a(path))));
            }
        }
        Ok(unlisted)
    }
}
