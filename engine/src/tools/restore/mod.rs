//! Writes archived records back to a topic, commit by commit, each partition's in their original order.

mod assemble;
mod choice;
mod sort;
mod source;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use hogshead_topology::plan::Pipeline;
use hogshead_topology::schema::{Schema, builtin};
use hogshead_topology::shape::{FileShape, Operand};

pub use self::assemble::Sender;
use self::assemble::{Assembler, pack};
pub use self::choice::Choice;
use self::sort::{Place, Sorter};
use self::source::Source;
use super::archive::file::{AvroFile, size_faults};
use super::archive::manifests::Manifests;
use crate::commit::{Checkpoints, Manifest, ManifestFile};
use crate::error::{Error, Result};
use crate::output::{DEAD_LETTERS, schemas};
use crate::store::Stores;

/// Their files are looked for together.
const COMMITS_AT_ONCE: usize = 64;

/// The files that may hold chosen records.
pub struct Restore<'a> {
    /// The partitions that their records came from.
    pub partitions: BTreeSet<i32>,
    /// Manifests and files that are missing or damaged, and that a run would pass over.
    pub faults: Vec<String>,
    stores: &'a Stores,
    pipeline: &'a Arc<Pipeline>,
    choice: Choice,
    topics: BTreeSet<String>,
    commits: Vec<Vec<ManifestFile>>,
}

/// The sources of the schemas that a restore has met.
#[derive(Default)]
struct Sources {
    list: Vec<Source>,
    by_json: HashMap<String, usize>,
}

impl Sources {
    fn number_of(&mut self, schema: &Arc<Schema>, pipeline: &Pipeline, choice: &Choice) -> Result<usize> {
        let json = schema.to_json().to_string();
        if let Some(&number) = self.by_json.get(&json) {
            return Ok(number);
        }
        let number = self.list.len();
        self.list.push(Source::new(schema.clone(), pipeline, choice)?);
        self.by_json.insert(json, number);
        Ok(number)
    }
}

impl<'a> Restore<'a> {
    pub async fn find(stores: &'a Stores, pipeline: &'a Arc<Pipeline>, choice: Choice) -> Result<Self> {
        check_output(pipeline, &choice.output)?;
        if choice.output != DEAD_LETTERS {
            source::check_input(&pipeline.input)?;
        }
        let checkpoints = Checkpoints::require(stores, pipeline).await?;
        check_fields(stores, pipeline, &choice).await?;
        let mut restore = Self {
            partitions: BTreeSet::new(),
            faults: Vec::new(),
            stores,
            pipeline,
            choice,
            topics: BTreeSet::new(),
            commits: Vec::new(),
        };
        restore.read_manifests(&checkpoints).await?;
        let topics = &restore.topics;
        if topics.len() > 1 {
            return Err(Error::Stop(format!("the records are of several topics; choose one with --topic: {topics:?}")));
        }
        if let Some(other) = restore.files().find(|file| !file.path.ends_with(".avro")) {
            return Err(Error::Stop(format!("only Avro files can be restored, and {} is not one", other.path)));
        }
        restore.leave_out_faulty_files().await?;
        Ok(restore)
    }

    async fn read_manifests(&mut self, checkpoints: &Checkpoints) -> Result<()> {
        // The archive must outlive its offset store.
        let latest = checkpoints.read_all().await.unwrap_or_else(|error| {
            self.faults.push(format!("without the rows, the newest manifests may be missing unseen: {error}"));
            Vec::new()
        });
        let mut manifests = Manifests::list(self.stores, self.pipeline, "").await?;
        self.faults.extend(manifests.numbering_faults(&checkpoints.identity, &latest, false));
        while let Some(manifest) = manifests.next().await? {
            match manifest {
                Ok(manifest) => self.consider(manifest),
                Err(damage) => self.faults.push(damage.to_string()),
            }
        }
        Ok(())
    }

    /// Keeps the commit's files if it may hold chosen records.
    fn consider(&mut self, Manifest { from, to, mut files, .. }: Manifest) {
        files.retain(|file| self.choice.may_be_in(file));
        if files.is_empty() {
            return;
        }
        let mut is_chosen = false;
        for (topic, partition, end) in to.offsets() {
            let start = from.next_offset(topic, partition).unwrap_or(0);
            let is_of_topic = self.choice.topic.as_ref().is_none_or(|chosen| chosen == topic);
            if start < end && is_of_topic && self.choice.has_offsets(partition, start..end) {
                self.topics.insert(topic.to_owned());
                self.partitions.insert(partition);
                is_chosen = true;
            }
        }
        if is_chosen {
            self.commits.push(files);
        }
    }

    /// Found now, they can stop a restore before it has written anything.
    async fn leave_out_faulty_files(&mut self) -> Result<()> {
        for commits in self.commits.chunks_mut(COMMITS_AT_ONCE) {
            let all = commits.concat();
            let mut faulty = BTreeSet::new();
            for (file, fault) in all.iter().zip(size_faults(&*self.stores.storage, &all).await?) {
                if let Some(fault) = fault {
                    self.faults.push(fault);
                    faulty.insert(&file.path);
                }
            }
            for files in commits {
                files.retain(|file| !faulty.contains(&file.path));
            }
        }
        Ok(())
    }

    pub fn files(&self) -> impl Iterator<Item = &ManifestFile> {
        self.commits.iter().flatten()
    }

    /// `done` is told of each file that has been read. Gives the number of records.
    pub async fn run(&self, send: &mut Sender<'_>, done: impl Fn(&ManifestFile)) -> Result<u64> {
        let mut sources = Sources::default();
        let mut sorter = Sorter::default();
        let mut records = 0;
        for files in &self.commits {
            for file in files {
                self.read_file(file, &mut sources, &mut sorter, &mut records).await?;
                done(file);
            }
            let mut assembler = Assembler::new(&sources.list, send);
            sorter.drain(|place, packed| assembler.add(place, packed))?;
            assembler.finish_message()?;
        }
        Ok(records)
    }

    /// Gives its chosen records to the sorter, and counts them in `records`.
    async fn read_file(
        &self,
        entry: &ManifestFile,
        sources: &mut Sources,
        sorter: &mut Sorter,
        records: &mut u64,
    ) -> Result<()> {
        let file = AvroFile::open(&*self.stores.storage, &entry.path).await?;
        let number = sources.number_of(&file.schema, self.pipeline, &self.choice)?;
        let source = &sources.list[number];
        let mut seen = 0;
        let scanned = file.scan(&source.scanner, |datum, spans| {
            seen += 1;
            let Some(found) = source.read(datum, spans, self.pipeline, &self.choice) else { return Ok(()) };
            *records += 1;
            // With no offsets to go by, records stay in the order in which they were read.
            let offset = if found.partition.is_some() { found.message.offset } else { *records as i64 };
            sorter
                .push(Place { partition: found.partition, offset, index: found.index }, |out| pack(number, &found, out))
        });
        scanned.await?;
        if seen != entry.records {
            return Err(Error::Stop(format!("{} has {seen} records instead of {}", entry.path, entry.records)));
        }
        Ok(())
    }
}

fn check_output(pipeline: &Pipeline, name: &str) -> Result<()> {
    match pipeline.outputs.iter().find(|output| output.name == name) {
        Some(output) if output.select.is_some() || output.unnest.is_some() || !output.exclude.is_empty() => Err(
            Error::Stop(format!("output `{name}` has `select`, `exclude` or `unnest`, so it is not the whole record")),
        ),
        Some(output) if output.iceberg.is_some() => {
            Err(Error::Stop(format!("output `{name}` is Iceberg, and only an output of Avro files can be restored")))
        }
        None if name != DEAD_LETTERS => {
            Err(Error::Stop(format!("the pipeline has no output `{name}`; its dead letters are `{DEAD_LETTERS}`")))
        }
        _ => Ok(()),
    }
}

/// A misspelt field would read as null in every record.
async fn check_fields(stores: &Stores, pipeline: &Pipeline, choice: &Choice) -> Result<()> {
    if choice.conditions.is_empty() {
        return Ok(());
    }
    let written = schemas::of_output(&*stores.storage, pipeline, &choice.output).await?.into_iter().map(Arc::new);
    let written = written.chain((choice.output == DEAD_LETTERS).then(builtin::dead_letter));
    let shapes: Vec<_> = written.map(|schema| FileShape::bind(&schema, &[], &choice.conditions)).collect();
    for (index, condition) in choice.conditions.iter().enumerate() {
        if shapes.iter().all(|shape| matches!(shape.operands[index], Operand::Missing)) {
            return Err(Error::Stop(format!("--where: no file has a field `{}`", condition.field)));
        }
    }
    Ok(())
}
