//! A seeded simulation of the engine's commit and recovery code, on simulated stores and in simulated time. One seed
//! decides the stores, the lanes, the rates of faults and every choice after that, so it replays exactly.
//!
//! `HOGSHEAD_SEEDS=0..100000` runs other seeds than the first thousand. A single seed also prints each call.

mod backup;
mod broken;
mod clock;
mod daemon;
mod reader;
mod stores;
mod story;
mod tables;
mod weather;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use fastrand::Rng;
use futures::future::BoxFuture;
use hogshead_engine::store::ambient::{Ambient, Timer};
use hogshead_engine::store::folder::{FileSystem, FolderRows, FolderStorage};
use hogshead_engine::store::{OffsetStore, Storage, Stores};
use hogshead_topology::plan::Pipeline;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use self::broken::{NumberedRows, Rule};
use self::clock::Clock;
use self::reader::Anomaly;
use self::stores::{Bucket, Folders, Lake, Rows};
use self::weather::{Life, Rates, Storm};
use crate::gate::{Gate, Gated};

/// Faults strike, and records arrive, for this long. A heartbeat is one second.
const STORM: Duration = Duration::from_secs(12);

/// By whether their rows are in HBase, and by their number of lanes, less one.
static PIPELINES: LazyLock<[[Arc<Pipeline>; 3]; 2]> = LazyLock::new(|| {
    ["", "offset_store = 'hbase://127.0.0.1:1/t'"].map(|offset_store| {
        [1, 2, 3].map(|lanes| {
            let text = format!(
                "kafka.brokers = '127.0.0.1:1'\n[pipelines.p]\ntopic = 't'\nformat = 'raw'\ndestination = '/lake'\n\
             {offset_store}\nlanes = {lanes}\ncommit.interval = '1s'\noutputs = {{ all = {{}}, even = {{}} }}"
            );
            hogshead_topology::from_text(&text, "/".as_ref()).unwrap().pipelines.remove(0)
        })
    })
});

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Meddler {
    Nobody,
    /// A downstream job that moves published files and their folders away.
    Mover,
    /// An S3 lifecycle rule that aborts incomplete uploads.
    Lifecycle,
    /// A person who puts back an older copy of the rows, or of all `_hogshead/`, while processes run.
    Backup,
    /// The disk is full for as long as it holds a certain staged file. Only Hogshead can free it.
    FullDisk,
}

/// The world of one seed.
struct Run {
    is_s3: bool,
    is_hbase: bool,
    pipeline: Arc<Pipeline>,
    partitions: i32,
    meddler: Meddler,
    rates: Rates,
    latency_us: u64,
    broken: Option<Rule>,
    is_verbose: bool,
    clock: Clock,
    lake: Mutex<Lake>,
    state: Mutex<State>,
}

struct State {
    rng: Rng,
    is_quiet: bool,
    trace: DefaultHasher,
    counts: BTreeMap<&'static str, u64>,
}

#[derive(Debug, PartialEq, Eq)]
struct Outcome {
    anomaly: Option<(Anomaly, String)>,
    /// Of every call with its time, and of all that the stores hold at the end.
    digest: u64,
    counts: BTreeMap<&'static str, u64>,
}

fn simulate(seed: u64, broken: Option<Rule>, is_verbose: bool) -> Outcome {
    let run = Arc::new(Run::draw(seed, broken, is_verbose));
    run.count(
        [["folders", "folders and HBase"], ["S3", "S3 and HBase"]][usize::from(run.is_s3)][usize::from(run.is_hbase)],
    );
    run.clock.run(story::tell(run.clone()));
    run.lake.lock().hash(&mut run.state.lock().trace);
    run.outcome()
}

impl Run {
    fn draw(seed: u64, broken: Option<Rule>, is_verbose: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (is_s3, is_hbase, lanes) = (rng.bool(), rng.u8(..3) == 0, rng.usize(1..=3));
        let meddlers = [
            Meddler::Nobody,
            Meddler::Mover,
            Meddler::Backup,
            if is_s3 { Meddler::Lifecycle } else { Meddler::FullDisk },
        ];
        let calls_in_a_commit = if is_s3 { 20.0 } else { 40.0 };
        Self {
            is_s3,
            is_hbase,
            pipeline: PIPELINES[usize::from(is_hbase)][lanes - 1].clone(),
            partitions: rng.usize(lanes..lanes + 2) as i32,
            meddler: meddlers[rng.usize(..meddlers.len())],
            rates: Rates::draw(&mut rng, calls_in_a_commit),
            latency_us: rng.u64(2_000..40_000),
            broken,
            is_verbose,
            clock: Clock::default(),
            lake: Mutex::default(),
            state: Mutex::new(State { rng, is_quiet: false, trace: DefaultHasher::new(), counts: BTreeMap::new() }),
        }
    }

    fn outcome(&self) -> Outcome {
        let (lake, state) = (self.lake.lock(), self.state.lock());
        Outcome {
            anomaly: lake.reader.first_anomaly.clone(),
            digest: state.trace.finish(),
            counts: state.counts.clone(),
        }
    }

    /// With no life, no faults.
    fn gate(self: &Arc<Self>, life: Option<&Arc<Life>>) -> Arc<Gate> {
        let storm = life.map(|life| Storm { run: self.clone(), life: life.clone() });
        Arc::new(storm.map(Gate::under).unwrap_or_default())
    }

    /// The stores as one process reaches them, with a clock that is up to two hours wrong.
    fn stores(self: &Arc<Self>, life: Option<&Arc<Life>>) -> Stores {
        let gate = self.gate(life);
        // A day ends, and with it a folder of manifests, at about the start.
        let start = Timestamp::UNIX_EPOCH + SignedDuration::from_secs(86_400 * 20_000 - 5);
        let skew_s = if self.one_in(4) { self.below(14_400) as i64 - 7_200 } else { 0 };
        let (start, clock) = (start + SignedDuration::from_secs(skew_s), self.clock.clone());
        let mut ambient = Ambient::new(self.below(u64::MAX), move || start + clock.uptime());
        ambient.timer = Arc::new(self.clock.clone());

        let inner: Arc<dyn FileSystem> = Arc::new(Folders(self.clone()));
        let (fs, name) = (Arc::new(Gated { gate: gate.clone(), inner }), &self.pipeline.name);
        let storage: Arc<dyn Storage> = if self.is_s3 {
            Arc::new(Gated { gate: gate.clone(), inner: Arc::new(Bucket(self.clone())) as Arc<dyn Storage> })
        } else {
            Arc::new(FolderStorage::new(fs.clone(), name, ambient.clone()))
        };
        let offsets: Arc<dyn OffsetStore> = if self.broken == Some(Rule::NoNumberedVersions) {
            Arc::new(NumberedRows(storage.clone()))
        } else if self.is_s3 || self.is_hbase {
            let inner: Arc<dyn OffsetStore> = Arc::new(Rows { run: self.clone(), is_hbase: self.is_hbase });
            Arc::new(Gated { gate, inner })
        } else {
            Arc::new(FolderRows::new(fs, name, ambient.timer.clone()))
        };
        Stores { storage, offsets, ambient }
    }

    fn partitions_of(&self, lane: u32) -> impl Iterator<Item = i32> {
        (lane as i32..self.partitions).step_by(self.pipeline.lanes as usize)
    }

    /// Of every partition.
    fn end_offset(&self) -> i64 {
        1 + self.clock.uptime().min(STORM).as_millis() as i64 / 700
    }

    /// On S3 alone, a file that was moved cannot be told from one that was lost.
    fn may_need_a_person(&self) -> bool {
        self.meddler == Meddler::Backup || (self.is_s3 && self.meddler != Meddler::Nobody)
    }

    fn is_needless(&self, stop: &str) -> bool {
        let is_put_back = self.lake.lock().is_put_back;
        match self.meddler {
            Meddler::Backup => !is_put_back || !(stop.contains("offsets forward") || stop.contains("offsets resolve")),
            _ => !self.may_need_a_person() || !stop.contains("offsets resolve"),
        }
    }

    fn is_quiet(&self) -> bool {
        self.state.lock().is_quiet
    }

    fn below(&self, bound: u64) -> u64 {
        self.state.lock().rng.u64(..bound)
    }

    fn one_in(&self, times: u64) -> bool {
        self.below(times) == 0
    }

    fn pause(&self, most_ms: u64) -> BoxFuture<'static, ()> {
        self.clock.sleep(Duration::from_micros(1 + self.below(most_ms * 1_000)))
    }

    fn trace(&self, event: &str) {
        let now = self.clock.uptime();
        (now, event).hash(&mut self.state.lock().trace);
        if self.is_verbose {
            println!("{now:?} {event}");
        }
    }

    fn count(&self, event: &'static str) {
        self.trace(event);
        *self.state.lock().counts.entry(event).or_default() += 1;
    }

    fn report(&self, anomaly: Anomaly, detail: impl ToString) {
        self.lake.lock().reader.report(anomaly, detail);
    }
}

fn seeds(usual: u64) -> Range<u64> {
    let Ok(text) = std::env::var("HOGSHEAD_SEEDS") else { return 0..usual };
    let number = |text: &str| text.parse().expect("HOGSHEAD_SEEDS is a number, or a range such as 0..100000");
    text.split_once("..").map_or_else(|| number(&text)..number(&text) + 1, |(from, to)| number(from)..number(to))
}

type Simulation = fn(u64, Option<Rule>, bool) -> Outcome;

/// The `usual` number of seeds must reach each of the `rare` events.
fn assert_no_anomaly(simulate: Simulation, usual: u64, rare: &[&str]) {
    let (count, mut totals, mut failures) = (seeds(usual).count(), BTreeMap::<_, u64>::new(), Vec::new());
    for seed in seeds(usual) {
        let Outcome { anomaly, counts, .. } = simulate(seed, None, count == 1);
        failures.extend(anomaly.map(|(anomaly, detail)| format!("HOGSHEAD_SEEDS={seed}: {anomaly:?}: {detail}")));
        counts.into_iter().for_each(|(event, count)| *totals.entry(event).or_default() += count);
    }
    println!("{count} seeds: {totals:#?}");
    assert!(failures.is_empty(), "{} seeds failed:\n{}", failures.len(), failures[..failures.len().min(30)].join("\n"));
    for event in rare {
        assert!((count as u64) < usual || totals.contains_key(event), "no seed had a {event}");
    }
}

#[test]
fn no_seed_shows_an_anomaly() {
    let rare = [
        "crash",
        "late write",
        "fenced commit",
        "claim by a standby",
        "twin that woke after the end",
        "commit vouched for",
        "commit withdrawn",
        "lane moved forward",
        "full disk",
    ];
    assert_no_anomaly(simulate, 1_000, &rare);
}

#[test]
fn a_seed_replays_exactly() {
    let outcomes = || (0..30).map(|seed| simulate(seed, None, false)).collect::<Vec<_>>();
    // Another thread has other addresses, and other keys for its hash maps.
    let (first, second) = (outcomes(), std::thread::spawn(outcomes).join().unwrap());
    assert_eq!(first, second);
    assert_eq!(first.iter().map(|outcome| outcome.digest).collect::<BTreeSet<_>>().len(), first.len());
}

fn assert_caught(simulate: Simulation, rule: Rule, anomaly: Anomaly) {
    let shows = |seed: &u64| simulate(*seed, Some(rule), false).anomaly.is_some_and(|(found, _)| found == anomaly);
    let seed = (0..1_000).find(shows).unwrap_or_else(|| panic!("no seed shows {anomaly:?} without {rule:?}"));
    println!("without {rule:?}, seed {seed} is the first to show {anomaly:?}");
}

#[test]
fn discarding_outside_recover_loses_records() {
    assert_caught(simulate, Rule::OnlyRecoverDiscards, Anomaly::Lost);
}

#[test]
fn rewriting_a_pending_file_changes_it() {
    assert_caught(simulate, Rule::NeverRewrite, Anomaly::ChangedFile);
}

#[test]
fn numbered_versions_repeat_records() {
    assert_caught(simulate, Rule::NoNumberedVersions, Anomaly::Duplicate);
}
