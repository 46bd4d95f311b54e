//! The same storm over Iceberg tables, with a catalog and without. The engine's own code binds schemas, writes files
//! and notes, lands batches and does the upkeep, while another engine commits, deletes and expires beside it.

mod catalog;
mod month;
mod process;
mod reader;
mod story;

use std::sync::{Arc, LazyLock};

use hogshead_topology::plan::Pipeline;
use parking_lot::Mutex;

use self::catalog::Register;
use self::reader::Reader;
use super::broken::Rule;
use super::reader::Anomaly;
use super::weather::Rates;
use super::{Meddler, Outcome, Run, assert_caught, assert_no_anomaly};

const OUTPUT: &str = "out";
const TABLES: [&str; 2] = ["a", "b"];

/// By whether their rows are in HBase, and by their number of lanes, less one.
static PIPELINES: LazyLock<[[Arc<Pipeline>; 3]; 2]> = LazyLock::new(|| {
    ["", "offset_store = 'hbase://127.0.0.1:1/t'"].map(|offset_store| {
        [1, 2, 3].map(|lanes| {
            let text = format!(
                "kafka.brokers = '127.0.0.1:1'\n[pipelines.p]\ntopic = 't'\nformat = 'json'\ndestination = '/lake'\n\
                 {offset_store}\nlanes = {lanes}\ncommit.interval = '1s'\n[pipelines.p.outputs.{OUTPUT}]\n\
                 format = 'iceberg'\ntable = '{{kind}}'\npartition = ['day']\ncompression = 'none'"
            );
            hogshead_topology::from_text(&text, "/".as_ref()).unwrap().pipelines.remove(0)
        })
    })
});

struct World {
    run: Arc<Run>,
    /// `None` where the tables lie in the output's folder.
    register: Option<Arc<Register>>,
    format_version: u8,
    /// What each new table gets.
    properties: &'static [(&'static str, &'static str)],
    reader: Mutex<Reader>,
}

/// So that each kind of upkeep happens within the storm.
const HASTY: &[(&str, &str)] = &[
    ("history.expire.max-snapshot-age-ms", "1500"),
    ("commit.manifest.min-count-to-merge", "3"),
    ("write.target-file-size-bytes", "4000"),
];

impl World {
    fn draw(seed: u64, broken: Option<Rule>, is_verbose: bool) -> Self {
        let mut run = Run::draw(seed, broken, is_verbose);
        run.pipeline = PIPELINES[usize::from(run.is_hbase)][run.pipeline.lanes as usize - 1].clone();
        run.meddler = Meddler::Nobody;
        // A batch takes several times the calls of a lane's commit.
        run.latency_us /= 10;
        run.rates = Rates::draw(&mut run.state.lock().rng, 150.0);
        let run = Arc::new(run);
        let register = run.one_in(2).then(|| Arc::new(Register::new(run.clone())));
        run.count(if register.is_some() { "catalog" } else { "no catalog" });
        Self { register, format_version: 2 + run.below(2) as u8, properties: HASTY, reader: Mutex::default(), run }
    }
}

fn simulate(seed: u64, broken: Option<Rule>, is_verbose: bool) -> Outcome {
    let world = Arc::new(World::draw(seed, broken, is_verbose));
    world.run.clock.run(story::tell(world.clone()));
    world.run.outcome()
}

#[test]
fn every_table_is_exact() {
    let rare = [
        "crash",
        "late write",
        "catalog",
        "no catalog",
        "conflict",
        "fenced owner",
        "compaction",
        "expiry",
        "file deleted by another engine",
        "twin that woke after the end",
    ];
    assert_no_anomaly(simulate, 200, &rare);
}

#[test]
fn a_seed_replays_exactly() {
    let outcomes = || (0..6).map(|seed| simulate(seed, None, false)).collect::<Vec<_>>();
    assert_eq!(outcomes(), std::thread::spawn(outcomes).join().unwrap());
}

#[test]
fn a_stamp_that_another_engine_can_hide_repeats_records() {
    assert_caught(simulate, Rule::StampOutlivesSnapshots, Anomaly::Duplicate);
}

#[test]
fn a_hint_that_no_claim_aborts_goes_back() {
    assert_caught(simulate, Rule::ClaimAbortsHint, Anomaly::OlderVersion);
}
