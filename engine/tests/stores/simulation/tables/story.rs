//! What happens in one run: a storm, a quiet phase in which every record must reach its table, and the audit.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use hogshead_engine::Result;
use hogshead_engine::iceberg::draft::Draft;
use hogshead_engine::iceberg::spec::metadata::{MAIN, Requirement, Update};
use hogshead_engine::store::ambient::Timer;

use super::process::{Process, table_of};
use super::reader::path_in_lake;
use super::{TABLES, World};
use crate::simulation::STORM;
use crate::simulation::reader::Anomaly;
use crate::simulation::weather::Health;

const PATIENCE: Duration = Duration::from_secs(90);

/// Longer than a late write takes to land, or a standby to take over.
const SETTLING: Duration = Duration::from_secs(7);

pub async fn tell(world: Arc<World>) {
    let (run, clock) = (&world.run, &world.run.clock);
    clock.spawn(keep_reading(world.clone()));
    if world.register.is_some() {
        clock.spawn(be_another_engine(world.clone()));
    }
    let (mut processes, rivals) = (vec![Process::start(&world)], 1 + run.below(3) as usize);
    let running =
        |processes: &[Arc<Process>]| processes.iter().filter(|it| it.life.health() == Health::Running).count();
    while first_missing(&world).is_some() || clock.uptime() < STORM {
        run.state.lock().is_quiet = clock.uptime() >= STORM;
        if running(&processes) == 0 || (running(&processes) < rivals && !run.is_quiet() && run.one_in(6)) {
            processes.push(Process::start(&world));
        }
        if clock.uptime() > STORM + PATIENCE {
            run.report(Anomaly::NoProgress, format!("{:?} is in no table", first_missing(&world)));
        }
        if run.lake.lock().reader.first_anomaly.is_some() {
            return;
        }
        run.pause(700).await;
    }
    run.state.lock().is_quiet = true;
    for process in &processes {
        if process.life.change(Health::Frozen, Health::Running) {
            run.count("twin that woke after the end");
        }
    }
    clock.sleep(SETTLING).await;
    processes.push(Process::start(&world));
    clock.sleep(SETTLING / 2).await;
    for table in TABLES {
        let needed = world.reader.lock().needed_files(&world, table);
        if let Err((anomaly, detail)) = needed {
            run.report(anomaly, detail);
        }
    }
}

fn first_missing(world: &World) -> Option<(i64, i64)> {
    let (reader, end) = (world.reader.lock(), world.run.end_offset() * 2);
    let mut all =
        (0..world.run.partitions.into()).flat_map(|partition| (0..end).map(move |offset| (partition, offset)));
    let has = |record: &(i64, i64)| reader.records.get(table_of(record.1)).is_some_and(|it| it.contains(record));
    all.find(|record| !has(record) && !reader.deleted.contains(record))
}

async fn keep_reading(world: Arc<World>) {
    loop {
        world.run.clock.sleep(Duration::from_millis(10)).await;
        world.reader.lock().look(&world);
    }
}

/// No fault touches it, but it loses races like anyone.
async fn be_another_engine(world: Arc<World>) {
    let engine = Process::new(&world, None);
    while !world.run.is_quiet() {
        world.run.pause(1_500).await;
        _ = meddle(&world, &engine, TABLES[world.run.below(2) as usize]).await;
    }
}

async fn meddle(world: &World, engine: &Process, name: &str) -> Result<()> {
    let (run, lake) = (&world.run, &engine.lake);
    let Some(table) = lake.load(name).await? else { return Ok(()) };
    let metadata = &table.metadata;
    let change = if run.one_in(3) {
        let snapshot_ids =
            metadata.snapshots.iter().map(|it| it.snapshot_id).filter(|id| Some(*id) != metadata.main_id()).collect();
        let main = Requirement::Reference { r#ref: MAIN.into(), snapshot_id: metadata.main_id() };
        metadata.change([main], vec![Update::RemoveSnapshots { snapshot_ids }])
    } else {
        let mut draft = Draft::begin(lake, &table, "other").await?;
        if let Some(manifest) = draft.parent_manifests().first().cloned().filter(|_| run.one_in(3)) {
            let mut victim = String::new();
            lake.entries(&table, &manifest, |entry| _ = entry.is_live().then(|| victim = entry.file.path)).await?;
            if let (mut reader, files) = (world.reader.lock(), run.lake.lock())
                && files.read(path_in_lake(&victim)).is_some()
            {
                let rows = reader.rows(&files, path_in_lake(&victim));
                reader.deleted.extend(rows.iter());
            }
            draft.remove(&manifest.path, &HashSet::from([victim.as_str()])).await?;
            run.count("file deleted by another engine");
        }
        draft.finish("delete", Default::default()).await?
    };
    run.pause(100).await;
    lake.catalog.commit(&table, &change).await.map(drop)
}
