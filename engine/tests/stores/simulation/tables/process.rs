//! A process, as the actors would run it: its lanes, and its turn as the output's owner.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{join, join_all};
use hogshead_engine::avro::binary::write_long;
use hogshead_engine::commit::inbox::{InboxClaim, InboxClaimant};
use hogshead_engine::commit::{Checkpoints, Claim, Claimant, Commit, FileEntry, Identity, Ledger, PartitionProgress};
use hogshead_engine::iceberg::Lake;
use hogshead_engine::iceberg::catalog::{Catalog, FolderCatalog};
use hogshead_engine::iceberg::landing::{Landing, Scratch, Tables};
use hogshead_engine::iceberg::note::Note;
use hogshead_engine::iceberg::owner::Owner;
use hogshead_engine::iceberg::upkeep::Upkeep;
use hogshead_engine::memory::Caches;
use hogshead_engine::output::Target;
use hogshead_engine::store::ambient::Timer;
use hogshead_engine::store::warehouse::Warehouse;
use hogshead_engine::store::{Storage, Stores};
use hogshead_engine::{Error, Result};
use hogshead_topology::schema::Schema;

use super::catalog::{Elsewhere, WithDefaults};
use super::{OUTPUT, TABLES, World};
use crate::gate::Gated;
use crate::process::{CLUSTER, TOPIC};
use crate::simulation::Run;
use crate::simulation::reader::Anomaly;
use crate::simulation::weather::Life;

/// From this offset on, records have one more field.
pub const EVOLVES_AT: i64 = 9;

/// The first has row groups decoded, and the second has them taken over.
const BUDGETS: [usize; 2] = [16 << 20, 100];

pub struct Process {
    pub life: Arc<Life>,
    pub stores: Stores,
    pub lake: Arc<Lake>,
    run: Arc<Run>,
    tables: Tables,
    /// Before and after the change of schema.
    targets: [Target; 2],
}

/// Of `day`, which partitions it.
pub type DayOf = fn(i64) -> i64;

pub fn table_of(offset: i64) -> &'static str {
    TABLES[usize::from(offset % 3 == 0)]
}

impl Process {
    /// With no life, no fault touches it.
    pub fn new(world: &Arc<World>, life: Option<Arc<Life>>) -> Self {
        let (run, home) = (world.run.clone(), world.run.stores(life.as_ref()));
        let opener = Box::new(Elsewhere(home.storage.clone()));
        let warehouse = Arc::new(Warehouse::new(run.pipeline.destination.clone(), home.storage, opener));
        let stores = Stores { storage: warehouse.clone(), ..home };
        let catalog: Arc<dyn Catalog> = match &world.register {
            Some(register) => Arc::new(Gated { gate: run.gate(life.as_ref()), inner: register.clone() }),
            None => {
                let folder = format!("{}/{OUTPUT}", warehouse.address());
                Arc::new(FolderCatalog {
                    storage: warehouse.clone(),
                    ambient: stores.ambient.clone(),
                    folder,
                    has_many: true,
                })
            }
        };
        let catalog = Arc::new(WithDefaults(world.clone(), catalog));
        let lake = Arc::new(Lake::new(run.pipeline.clone(), 0, Some(catalog), warehouse, stores.ambient.clone()));
        let caches = Caches::new(usize::MAX);
        let targets = [&["partition", "offset", "day"][..], &["partition", "offset", "day", "later"]].map(|names| {
            let fields: Vec<_> = names.iter().map(|name| serde_json::json!({"name": name, "type": "long"})).collect();
            let schema =
                Schema::parse(&serde_json::json!({"type": "record", "name": "R", "fields": fields}).to_string())
                    .unwrap();
            Target::of_output(Target::id_of(OUTPUT, &schema), "p", lake.output(), Arc::new(schema), &caches).unwrap()
        });
        Self { life: life.unwrap_or_default(), stores, tables: Tables::new(lake.clone(), caches), targets, lake, run }
    }

    pub fn start(world: &Arc<World>) -> Arc<Self> {
        let process = Arc::new(Self::new(world, Some(Arc::default())));
        let task = process.clone();
        world.run.clock.spawn(async move { task.life.host(task.main().boxed()).await });
        process
    }

    pub async fn checkpoints(&self) -> Result<Checkpoints> {
        let identity = Identity::establish(&self.stores, &self.run.pipeline, CLUSTER, BTreeMap::new()).await?;
        Checkpoints::new(&self.stores, identity, &self.run.pipeline)
    }

    pub fn claimant(&self, checkpoints: &Checkpoints, lane: u32, name: &str) -> Claimant {
        Claimant::new(self.stores.clone(), checkpoints.identity.clone(), self.run.pipeline.clone(), lane, name.into())
    }

    async fn main(&self) {
        let checkpoints = loop {
            match self.checkpoints().await {
                Ok(checkpoints) => break checkpoints,
                Err(error) => self.recover_from(error).await,
            }
        };
        let name = self.stores.ambient.unique_id();
        let lane = async |lane| {
            let mut claimant = self.claimant(&checkpoints, lane, &name);
            loop {
                let Err(error) = self.write(&mut claimant).await;
                self.recover_from(error).await;
            }
        };
        let own = async {
            let (mut claimant, mut upkeep) =
                (InboxClaimant::new(checkpoints.inbox(OUTPUT), name.clone()), Upkeep::default());
            loop {
                let Err(error) = self.own(&mut claimant, &checkpoints, &mut upkeep).await;
                self.recover_from(error).await;
            }
        };
        join(join_all((0..self.run.pipeline.lanes).map(lane).collect::<Vec<_>>()), own).await;
    }

    async fn recover_from(&self, error: Error) {
        if let Error::Stop(why) = &error {
            self.run.report(Anomaly::NeedlessStop, why);
        }
        self.run.trace(&format!("{}", matches!(error, Error::Fenced)));
        self.run.pause(if matches!(error, Error::Fenced) { 1_500 } else { 200 }).await;
    }

    async fn write(&self, claimant: &mut Claimant) -> Result<std::convert::Infallible> {
        let Claim::Won(mut ledger) = claimant.claim().await? else { return Err(Error::Fenced) };
        let mut sequence = 0;
        loop {
            ledger.beating(self.run.pause(500).map(Ok)).await?;
            self.commit(&mut ledger, &mut sequence, self.run.end_offset() * 2, |offset| offset / 24).await?;
        }
    }

    /// Lands some of the records below `end`, as a lane's writer and committer would.
    pub async fn commit(&self, ledger: &mut Ledger, sequence: &mut u64, end: i64, day_of: DayOf) -> Result<()> {
        let (mut commit, mut files) = (Commit::default(), BTreeMap::<_, (Landing, Vec<u8>, usize)>::new());
        for partition in self.run.partitions_of(ledger.attempt().lane) {
            let from = ledger.progress().next_offset(TOPIC, partition).unwrap_or(0);
            let to = end.min(from + 2 + self.run.below(8) as i64);
            for (progress, next_offset) in [(&mut commit.from, from), (&mut commit.to, to)] {
                let topic = progress.topics.entry(TOPIC.to_owned()).or_default();
                topic.partitions.insert(partition, PartitionProgress { next_offset, ..Default::default() });
            }
            for offset in from..to {
                let (base, mut datum) = (&self.targets[usize::from(offset >= EVOLVES_AT)], Vec::new());
                let values = [partition.into(), offset, day_of(offset)]
                    .into_iter()
                    .chain((offset >= EVOLVES_AT).then_some(-offset));
                values.for_each(|value| write_long(&mut datum, value));
                let binding = loop {
                    match self.tables.find(table_of(offset), base) {
                        Some(bound) => break bound.unwrap(),
                        None => ledger.beating(self.tables.bind(table_of(offset), base)).await?,
                    }
                };
                let mut key = Vec::new();
                binding.push_partition(&datum, &mut Scratch::default(), &mut key).unwrap();
                let file = files.entry((binding.target.id.clone(), key.clone()));
                let (_, datums, count) =
                    file.or_insert_with(|| (Landing { binding, partition: key.into() }, Vec::new(), 0));
                datums.extend(datum);
                *count += 1;
            }
        }
        if files.is_empty() {
            return Ok(());
        }
        let mut note = Note::default();
        for (landing, datums, count) in files.into_values() {
            *sequence += 1;
            let path = format!("{}/{}", landing.folder(), ledger.attempt().file_name(*sequence, "parquet"));
            let (mut encoder, mut file) = (landing.binding.target.format.open(), Vec::new());
            encoder.write(&datums, count, &mut file)?;
            let (footer, bytes) = (encoder.finish(&mut file)?, file.len() as u64);
            note.files.push(landing.describe(&path, bytes, footer.as_ref())?);
            let mut upload = self.lake.warehouse.stage(ledger.attempt(), &path, bytes).await?;
            upload.write(file.into()).await?;
            let (output, staged, records) = (OUTPUT.to_owned(), upload.finish().await?, count as u64);
            commit.files.push(FileEntry { output, staged, bytes, records, event_time_ms: None, late_records: 0 });
        }
        commit.files.push(note.stage(ledger, OUTPUT).await?);
        ledger.commit(commit).await
    }

    async fn own(
        &self,
        claimant: &mut InboxClaimant,
        checkpoints: &Checkpoints,
        upkeep: &mut Upkeep,
    ) -> Result<std::convert::Infallible> {
        let InboxClaim::Won(hold) = claimant.claim().await? else { return Err(Error::Fenced) };
        let mut owner = Owner::new(self.lake.clone(), hold, checkpoints.clone());
        loop {
            let turn = async {
                self.land(&mut owner, upkeep).await?;
                self.look_after(&mut owner, upkeep).await?;
                owner.hold.beating(self.run.clock.sleep(Duration::from_millis(150)).map(Ok)).await
            };
            turn.await
                .inspect_err(|error| _ = matches!(error, Error::Fenced).then(|| self.run.count("fenced owner")))?;
        }
    }

    pub async fn land(&self, owner: &mut Owner, upkeep: &mut Upkeep) -> Result<()> {
        if let Some(landed) = owner.land().await? {
            self.run.count("batch");
            upkeep.count(&landed);
        }
        Ok(())
    }

    /// A batch is landed between a compaction's copy and its commit.
    pub async fn look_after(&self, owner: &mut Owner, upkeep: &mut Upkeep) -> Result<()> {
        let Some(table) = upkeep.due(owner) else { return Ok(()) };
        let budget = BUDGETS[usize::from(!self.run.is_quiet() && self.run.one_in(3))];
        let Some(job) = upkeep.round(owner, &table, Arc::new(move || budget)).await? else { return Ok(()) };
        let rewritten = owner.hold.beating(job.run().map(Ok)).await?;
        self.land(owner, upkeep).await?;
        self.run.count("compaction");
        upkeep.finish(owner, &table, rewritten).await
    }
}
