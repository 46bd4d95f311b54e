//! Builds a table's next snapshot on exactly what was loaded. A draft that loses a race is never rebased, and none of
//! its files is removed here: its request may still land.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;

use super::spec::manifest::{DataFile, Entry, ManifestWriter, Status};
use super::spec::manifest_list::{self, Listed};
use super::spec::metadata::{Change, MAIN, Reference, Requirement, Snapshot, Update};
use super::spec::partition::TypedField;
use super::{Lake, Table};
use crate::error::Result;
use crate::rest::Properties;
use crate::store::Storage;

/// Iceberg's own default for how many small manifests may gather.
const MERGE_COUNT: i64 = 100;

/// A manifest is built in memory. One of this size lists some 10,000 files.
const SMALL_MANIFEST_BYTES: i64 = 1 << 20;

/// Another engine may have left thousands, and one commit must stay quick.
const MERGES_AT_ONCE: usize = 4;
const MANIFESTS_IN_A_MERGE: usize = 500;

/// What the name of a manifest or a list says, if this pipeline wrote it.
pub struct OwnName {
    pub written_at: Timestamp,
    pub sequence_number: i64,
    pub snapshot_id: i64,
}

impl OwnName {
    pub fn parse(name: &str, pipeline_id: &str) -> Option<Self> {
        let ["hogshead", id, second, sequence, snapshot, _] = name.split('-').collect::<Vec<_>>()[..] else {
            return None;
        };
        let written_at = Timestamp::from_second(second.parse().ok()?).ok().filter(|_| id == pipeline_id)?;
        Some(Self { written_at, sequence_number: sequence.parse().ok()?, snapshot_id: snapshot.parse().ok()? })
    }
}

pub struct Draft<'a> {
    lake: &'a Lake,
    table: &'a Table,
    snapshot: Snapshot,
    /// Of all its files' paths.
    prefix: String,
    written: usize,
    /// Those that it adds, and then those of its parent.
    new: Vec<Listed>,
    old: Vec<Listed>,
    added: Totals,
    removed: Totals,
}

#[derive(Default)]
struct Totals {
    files: i64,
    records: i64,
    bytes: i64,
}

impl Totals {
    fn count(&mut self, file: &DataFile) {
        (self.files, self.records, self.bytes) = (self.files + 1, self.records + file.records, self.bytes + file.bytes);
    }
}

impl<'a> Draft<'a> {
    pub async fn begin(lake: &'a Lake, table: &'a Table, pipeline_id: &str) -> Result<Self> {
        let (metadata, now) = (&table.metadata, lake.ambient.now());
        let snapshot = Snapshot {
            snapshot_id: (lake.ambient.random() >> 1).max(1) as i64,
            parent_snapshot_id: metadata.main_id(),
            sequence_number: metadata.last_sequence_number + 1,
            schema_id: Some(metadata.current_schema_id),
            ..Snapshot::default()
        };
        let (folder, second) = (metadata.metadata_folder(), now.as_second());
        let prefix =
            format!("{folder}/hogshead-{pipeline_id}-{second}-{}-{}", snapshot.sequence_number, snapshot.snapshot_id);
        let mut old = lake.manifests(table).await?;
        // One that only records deletions matters to its own snapshot alone.
        old.retain(|listed| listed.live_files() > 0);
        Ok(Self {
            lake,
            table,
            snapshot,
            prefix,
            written: 0,
            new: Vec::new(),
            old,
            added: Totals::default(),
            removed: Totals::default(),
        })
    }

    pub fn sequence_number(&self) -> i64 {
        self.snapshot.sequence_number
    }

    pub fn parent_manifests(&self) -> &[Listed] {
        &self.old
    }

    /// Each file comes with the id of its spec.
    pub async fn add(&mut self, files: impl Iterator<Item = (i32, &DataFile)>) -> Result<()> {
        let mut by_spec: BTreeMap<i32, Vec<&DataFile>> = BTreeMap::new();
        files.for_each(|(spec_id, file)| by_spec.entry(spec_id).or_default().push(file));
        for (spec_id, files) in by_spec {
            let spec = self.spec(spec_id)?;
            let mut writer = self.writer(spec_id, &spec);
            for file in files {
                self.added.count(file);
                let Snapshot { snapshot_id, sequence_number, .. } = self.snapshot;
                let (format, file) = ("PARQUET".to_owned(), file.clone());
                writer.push(&Entry {
                    status: Status::Added,
                    snapshot_id,
                    sequence_number,
                    format,
                    file,
                    ..Entry::default()
                })?;
            }
            let listed = self.save(writer).await?;
            self.new.push(listed);
        }
        Ok(())
    }

    /// Marks these files of one of the parent's manifests as deleted. Other engines find conflicts by those marks.
    pub async fn remove(&mut self, manifest: &str, paths: &HashSet<&str>) -> Result<()> {
        let Some(index) = self.old.iter().position(|listed| listed.path == manifest) else { return Ok(()) };
        let inputs = [self.old.remove(index)];
        let listed = self.rewrite(&inputs, paths).await?;
        self.new.push(listed);
        Ok(())
    }

    /// If it fails, the draft is as it was.
    pub async fn merge_manifests(&mut self) -> Result<()> {
        let metadata = &self.table.metadata;
        let is_small = |it: &&Listed| !it.holds_deletes && it.key_metadata.is_none() && it.bytes < SMALL_MANIFEST_BYTES;
        let least = metadata.number("commit.manifest.min-count-to-merge").unwrap_or(MERGE_COUNT);
        if metadata.is_switched_off("commit.manifest-merge.enabled")
            || (self.old.iter().filter(is_small).count() as i64) < least
        {
            return Ok(());
        }
        // Neighbours in time go together, so that a query for some days can still skip the others.
        let mut bins: Vec<Vec<Listed>> = Vec::new();
        for listed in self.old.iter().filter(is_small).filter(|it| metadata.typed_spec(it.spec_id).is_ok()) {
            let has_room = |bin: &&mut Vec<Listed>| {
                bin.len() < MANIFESTS_IN_A_MERGE
                    && bin.iter().map(|it| it.bytes).sum::<i64>() < 2 * SMALL_MANIFEST_BYTES
            };
            match bins.iter_mut().rfind(|bin| bin[0].spec_id == listed.spec_id).filter(has_room) {
                Some(bin) => bin.push(listed.clone()),
                None => bins.push(vec![listed.clone()]),
            }
        }
        for bin in bins.iter().filter(|bin| bin.len() > 1).take(MERGES_AT_ONCE) {
            let merged = self.rewrite(bin, &HashSet::new()).await?;
            let first = self.old.iter().position(|listed| listed.path == bin[0].path).expect("it was taken from there");
            self.old[first] = merged;
            self.old.retain(|listed| bin.iter().all(|gone| gone.path != listed.path));
        }
        Ok(())
    }

    /// One manifest with the live entries of these, which have one spec.
    async fn rewrite(&mut self, inputs: &[Listed], deleted: &HashSet<&str>) -> Result<Listed> {
        let spec = self.spec(inputs[0].spec_id)?;
        let (mut writer, mut result) = (self.writer(inputs[0].spec_id, &spec), Ok(()));
        let (snapshot_id, removed) = (self.snapshot.snapshot_id, &mut self.removed);
        for listed in inputs {
            let copy = |mut entry: Entry| {
                if !entry.is_live() || result.is_err() {
                    return;
                }
                entry.status = Status::Existing;
                if deleted.contains(entry.file.path.as_str()) {
                    (entry.status, entry.snapshot_id) = (Status::Deleted, snapshot_id);
                    removed.count(&entry.file);
                }
                result = writer.push(&entry);
            };
            self.lake.entries(self.table, listed, copy).await?;
        }
        result?;
        self.save(writer).await
    }

    fn spec(&self, spec_id: i32) -> Result<Vec<TypedField>> {
        self.table.metadata.typed_spec(spec_id).map_err(|problem| self.table.stop(problem))
    }

    fn writer<'s>(&mut self, spec_id: i32, spec: &'s [TypedField]) -> ManifestWriter<'s> {
        self.written += 1;
        let Snapshot { snapshot_id, sequence_number, .. } = self.snapshot;
        let path = format!("{}-m{}.avro", self.prefix, self.written);
        ManifestWriter::new(
            &self.table.metadata,
            spec,
            Listed { path, spec_id, snapshot_id, sequence_number, ..Listed::default() },
        )
    }

    async fn save(&self, writer: ManifestWriter<'_>) -> Result<Listed> {
        let (file, listed) = writer.finish()?;
        self.lake.warehouse.create(&listed.path, file).await?;
        Ok(listed)
    }

    /// `stamp` is set on the table, in the one request that moves `main`. No requirement can test a property, but the
    /// one on `main` guards this.
    pub async fn finish(mut self, operation: &str, stamp: Properties) -> Result<Change> {
        let metadata = &self.table.metadata;
        self.snapshot.summary = self.summary(operation);
        self.snapshot.summary.extend(stamp.clone());
        let mut list: Vec<Listed> = self.new.into_iter().chain(self.old).collect();
        if metadata.format_version >= 3 {
            let first = metadata.next_row_id.unwrap_or(0);
            let mut next = first;
            for listed in list.iter_mut().filter(|listed| !listed.holds_deletes && listed.first_row_id.is_none()) {
                listed.first_row_id = Some(next);
                next += listed.live_rows();
            }
            (self.snapshot.first_row_id, self.snapshot.added_rows) = (Some(first), Some(next - first));
        }
        self.snapshot.manifest_list = format!("{}-list.avro", self.prefix);
        let file = manifest_list::write(&list, &self.snapshot, metadata.format_version)?;
        self.lake.warehouse.create(&self.snapshot.manifest_list, file).await?;
        // A catalog refuses a snapshot that is over a minute older than the table's last change.
        self.snapshot.timestamp_ms = self.lake.ambient.now().as_millisecond().max(metadata.last_updated_ms);

        let snapshot_id = self.snapshot.snapshot_id;
        let reference = metadata
            .refs
            .get(MAIN)
            .map_or(Reference::branch(snapshot_id), |main| Reference { snapshot_id, ..main.clone() });
        let updates = vec![
            Update::AddSnapshot { snapshot: self.snapshot },
            Update::SetSnapshotRef { ref_name: MAIN.into(), reference },
            Update::SetProperties { updates: stamp },
        ];
        Ok(metadata.change([Requirement::Reference { r#ref: MAIN.into(), snapshot_id: metadata.main_id() }], updates))
    }

    fn summary(&self, operation: &str) -> Properties {
        let (added, removed, parent) = (&self.added, &self.removed, self.table.metadata.head());
        let changes = [
            ("added-data-files", added.files),
            ("added-records", added.records),
            ("added-files-size", added.bytes),
            ("deleted-data-files", removed.files),
            ("deleted-records", removed.records),
            ("removed-files-size", removed.bytes),
        ];
        let totals = [
            ("total-data-files", added.files - removed.files),
            ("total-records", added.records - removed.records),
            ("total-files-size", added.bytes - removed.bytes),
            ("total-delete-files", 0),
            ("total-position-deletes", 0),
            ("total-equality-deletes", 0),
        ];
        let total = |(key, change): (&'static str, i64)| {
            let before = parent.map_or(Some(0), |parent| parent.summary.get(key)?.parse::<i64>().ok())?;
            Some((key, before + change))
        };
        let numbers = changes.into_iter().filter(|(_, count)| *count > 0).chain(totals.into_iter().filter_map(total));
        let texts =
            [("operation", operation), ("engine-name", "hogshead"), ("engine-version", env!("CARGO_PKG_VERSION"))];
        let texts = texts.map(|(key, text)| (key.to_owned(), text.to_owned()));
        texts.into_iter().chain(numbers.map(|(key, number)| (key.to_owned(), number.to_string()))).collect()
    }
}
