//! A commit each minute, for days on end, under the default upkeep. Nothing about a table may grow but its records.
//!
//! `HOGSHEAD_DAYS=30` runs a month.

use std::sync::Arc;
use std::time::Duration;

use hogshead_engine::commit::Claim;
use hogshead_engine::commit::inbox::{InboxClaim, InboxClaimant};
use hogshead_engine::iceberg::owner::Owner;
use hogshead_engine::iceberg::upkeep::Upkeep;
use hogshead_engine::store::ambient::Timer;

use super::process::Process;
use super::reader::metadata;
use super::{OUTPUT, PIPELINES, TABLES, World};
use crate::simulation::Run;

const MINUTES_IN_A_DAY: i64 = 1_440;

/// Records a minute.
const STEP: i64 = 2;

#[derive(Debug)]
struct Day {
    snapshots: usize,
    metadata_bytes: usize,
    /// In the current snapshot, and on the store.
    manifests: usize,
    data_files: usize,
    stored_files: usize,
    /// The simulated time of the day's batches, which follows their number of calls.
    landing: Duration,
}

async fn live(world: Arc<World>, days: i64) -> Vec<Day> {
    let (process, clock) = (Process::new(&world, Some(Arc::default())), &world.run.clock);
    let checkpoints = process.checkpoints().await.unwrap();
    let Ok(Claim::Won(mut ledger)) = process.claimant(&checkpoints, 0, "us").claim().await else { panic!("no lane") };
    let Ok(InboxClaim::Won(hold)) = InboxClaimant::new(checkpoints.inbox(OUTPUT), "us".into()).claim().await else {
        panic!("no row")
    };
    let (mut owner, mut upkeep) = (Owner::new(process.lake.clone(), hold, checkpoints), Upkeep::default());
    let (mut sequence, mut record) = (0, Vec::new());
    for day in 0..days {
        let mut landing = Duration::ZERO;
        for minute in day * MINUTES_IN_A_DAY + 1..=(day + 1) * MINUTES_IN_A_DAY {
            process
                .commit(&mut ledger, &mut sequence, STEP * minute, |offset| offset / STEP / MINUTES_IN_A_DAY)
                .await
                .unwrap();
            let began = clock.uptime();
            process.land(&mut owner, &mut upkeep).await.unwrap();
            landing += clock.uptime() - began;
            while upkeep.due(&owner).is_some() {
                process.look_after(&mut owner, &mut upkeep).await.unwrap();
            }
            clock.sleep(Duration::from_mins(minute as u64).saturating_sub(clock.uptime())).await;
        }
        record.push(measure(&world, landing));
        println!("day {}: {:?}", day + 1, record.last().unwrap());
    }
    record
}

fn measure(world: &World, landing: Duration) -> Day {
    let (table, mut reader) = (TABLES[0], super::Reader::default());
    let (_, metadata) = metadata(world, table).unwrap().unwrap();
    let (needed, lake) = (reader.needed_files(world, table).unwrap(), world.run.lake.lock());
    let stored: Vec<String> =
        lake.under(&format!("{OUTPUT}/{table}")).into_iter().filter(|it| lake.read(it).is_some()).collect();
    let orphans: Vec<_> = stored
        .iter()
        .filter(|path| !needed.contains(*path) && !path.ends_with(".json") && !path.ends_with(".text"))
        .collect();
    assert!(orphans.is_empty(), "{orphans:?}");
    let snapshots = metadata["snapshots"].as_array().unwrap();
    let current = reader.files_of(&lake, snapshots.last().unwrap()).unwrap();
    let count = |ending| current.iter().filter(|path| path.ends_with(ending)).count();
    Day {
        snapshots: snapshots.len(),
        metadata_bytes: metadata.to_string().len(),
        manifests: count(".avro") - 1,
        data_files: count(".parquet"),
        stored_files: stored.len(),
        landing,
    }
}

#[test]
fn a_table_stays_bounded_under_a_commit_each_minute() {
    let days = std::env::var("HOGSHEAD_DAYS").map_or(2, |days| days.parse().expect("HOGSHEAD_DAYS is a number"));
    let run = Run {
        is_s3: false,
        is_hbase: false,
        pipeline: PIPELINES[0][0].clone(),
        partitions: 1,
        latency_us: 2_000,
        ..Run::draw(0, None, false)
    };
    run.state.lock().is_quiet = true;
    let world = Arc::new(World {
        run: Arc::new(run),
        register: None,
        format_version: 2,
        properties: &[],
        reader: Default::default(),
    });
    let record = world.run.clock.run(live(world.clone(), days));
    for (number, day) in (1..).zip(&record) {
        assert!(
            day.snapshots <= 1_060 && day.metadata_bytes < 1 << 20 && day.manifests <= 110,
            "day {number}: {day:?}"
        );
        assert!(day.data_files <= number + 32 && day.stored_files <= number + 4_500, "day {number}: {day:?}");
        assert!(day.landing < record[0].landing.mul_f64(1.2), "day {number}: {day:?}");
    }
    let mut reader = world.reader.lock();
    reader.look(&world);
    assert_eq!(world.run.outcome().anomaly, None);
    assert_eq!(reader.records.values().map(|it| it.len() as i64).sum::<i64>(), STEP * MINUTES_IN_A_DAY * days);
}
