//! The series that pipelines and tables export. Each exists from the start, at zero, and is counted by the batch.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use hogshead_topology::plan::{Pipeline, Plan};
use prometheus::{
    CounterVec, Gauge, GaugeVec, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, register_counter_vec,
    register_gauge_vec, register_histogram_vec, register_int_counter_vec, register_int_gauge_vec,
};

use crate::error::{Dropped, Reason};

pub(crate) fn counter(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    register_int_counter_vec!(format!("hogshead_{name}_total"), help, labels).expect("each name is registered once")
}

pub(crate) fn gauge(name: &str, help: &str, labels: &[&str]) -> IntGaugeVec {
    register_int_gauge_vec!(format!("hogshead_{name}"), help, labels).expect("each name is registered once")
}

pub(crate) fn real_gauge(name: &str, help: &str, labels: &[&str]) -> GaugeVec {
    register_gauge_vec!(format!("hogshead_{name}"), help, labels).expect("each name is registered once")
}

fn histogram(name: &str, help: &str, buckets: Vec<f64>) -> HistogramVec {
    register_histogram_vec!(format!("hogshead_{name}"), help, &["pipeline"], buckets)
        .expect("each name is registered once")
}

/// What a lane's time goes to. Its actors overlap, so the stage that takes the most is the bottleneck.
#[derive(Debug, Clone, Copy)]
pub enum Stage {
    /// Fetching, or waiting for messages.
    Kafka,
    MaxRate,
    Table,
    Registry,
    /// Decoding, joining and routing.
    Join,
    /// Encoding and compressing.
    Encode,
    /// The writer waits for uploads, or for the commit before.
    Store,
}

impl Stage {
    const NAMES: [&str; 7] = ["kafka", "max_rate", "table", "registry", "join", "encode", "store"];

    pub fn count(self, pipeline: &str, spent: Duration) {
        METRICS.stage_seconds.with_label_values(&[pipeline, Self::NAMES[self as usize]]).inc_by(spent.as_secs_f64());
    }

    pub fn time<T>(self, pipeline: &str, work: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let result = work();
        self.count(pipeline, began.elapsed());
        result
    }

    /// Counts as it goes, so that a wait shows while it lasts.
    pub async fn wait<T>(self, pipeline: Arc<Pipeline>, wait: impl Future<Output = T>) -> T {
        let mut wait = std::pin::pin!(wait);
        loop {
            let began = Instant::now();
            let result = tokio::time::timeout(Duration::from_secs(1), &mut wait).await;
            self.count(&pipeline.name, began.elapsed());
            if let Ok(result) = result {
                return result;
            }
        }
    }
}

/// Memory by use. Tables have a series of their own.
pub struct MemoryMetrics {
    pub batches: IntGauge,
    pub open_files: IntGauge,
    pub uploads: IntGauge,
}

impl MemoryMetrics {
    fn new() -> Self {
        let bytes = gauge("memory_bytes", "Memory that records take on their way.", &["use"]);
        let [batches, open_files, uploads] =
            ["batches", "open_files", "uploads"].map(|it| bytes.with_label_values(&[it]));
        Self { batches, open_files, uploads }
    }
}

pub struct Metrics {
    pub messages_read: IntCounterVec,
    pub bytes_read: IntCounterVec,
    pub join_matches: IntCounterVec,
    pub join_misses: IntCounterVec,
    pub missing_fields: IntCounterVec,
    pub ignored_fields: IntCounterVec,
    pub records_written: IntCounterVec,
    pub bytes_written: IntCounterVec,
    pub files_written: IntCounterVec,
    pub late_records: IntCounterVec,
    pub markers_written: IntCounterVec,
    pub dead_letters: IntCounterVec,
    pub records_dropped: IntCounterVec,
    pub expired_offsets: IntCounterVec,
    pub commits: IntCounterVec,
    pub commit_seconds: HistogramVec,
    pub last_commit: IntGaugeVec,
    pub file_bytes: HistogramVec,
    pub lag: IntGaugeVec,
    pub lag_seconds: GaugeVec,
    pub backlog_ratio: GaugeVec,
    pub retention_seconds: GaugeVec,
    pub parts: IntGaugeVec,
    pub memory: MemoryMetrics,
    memory_limit: IntGaugeVec,
    lanes: IntGaugeVec,
    commit_interval: GaugeVec,
    stage_seconds: CounterVec,
    pub lane_running: IntGaugeVec,
    pub lane_restarts: IntCounterVec,
    table_rows: IntGaugeVec,
    table_bytes: IntGaugeVec,
    table_disk_bytes: IntGaugeVec,
    table_lag: IntGaugeVec,
    table_loaded: GaugeVec,
    table_bad_updates: IntCounterVec,
    table_too_late: IntCounterVec,
    table_gaps: IntCounterVec,
    snapshot_time: IntGaugeVec,
    snapshot_failures: IntCounterVec,
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let (pipeline, lane) = (&["pipeline"][..], &["pipeline", "lane"][..]);
    let (output, join, reason) = (&["pipeline", "output"][..], &["pipeline", "join"][..], &["pipeline", "reason"][..]);
    let commit_buckets = vec![0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0];
    let size_buckets = (6..=16).map(|power| 4f64.powi(power)).collect();
    let saved = &["table", "pipeline"][..];
    Metrics {
        messages_read: counter("messages_read", "Kafka messages staged, again if a lane is rebuilt.", pipeline),
        bytes_read: counter("bytes_read", "Bytes in the values of those messages.", pipeline),
        join_matches: counter("join_matches", "Records that found a row.", join),
        join_misses: counter("join_misses", "Records that found no row.", join),
        ignored_fields: counter("ignored_fields", "Fields of JSON messages that the schema lacks.", pipeline),
        missing_fields: counter("missing_fields", "Times that a schema lacked a field of the topology.", pipeline),
        records_written: counter("records_written", "Records in published files.", output),
        bytes_written: counter("bytes_written", "Bytes in published files.", output),
        files_written: counter("files_written", "Published files.", output),
        late_records: counter("late_records", "Published records that came after their folder was due.", output),
        markers_written: counter("markers_written", "_SUCCESS markers that this process wrote.", pipeline),
        dead_letters: counter("dead_letters", "Dead letters, counted when they are found.", reason),
        records_dropped: counter("records_dropped", "Committed records that the topology said to drop.", reason),
        expired_offsets: counter("expired_offsets", "Offsets that retention removed before they were read.", pipeline),
        commits: counter("commits", "Commits decided and published.", pipeline),
        commit_seconds: histogram("commit_duration_seconds", "From closing files to publishing them.", commit_buckets),
        file_bytes: histogram("file_size_bytes", "Sizes of the outputs' published files.", size_buckets),
        last_commit: gauge("last_commit_timestamp_seconds", "When the lane last committed.", lane),
        lag: gauge("lag_offsets", "Offsets between the lane's last commit and the end of its partitions.", lane),
        lag_seconds: real_gauge("lag_seconds", "How long the oldest unpublished message has been in Kafka.", lane),
        backlog_ratio: real_gauge("backlog_ratio", "The unpublished share of a partition that Kafka trims.", lane),
        retention_seconds: real_gauge("retention_seconds", "The topics' shortest retention; 0 if unknown.", pipeline),
        parts: gauge("parts", "Pipelines, lanes, tables and the like, as /readyz has them.", &["state"]),
        memory: MemoryMetrics::new(),
        memory_limit: gauge("memory_limit_bytes", "The topology's runtime.memory.", &[]),
        lanes: gauge("lanes", "The pipeline's lanes, in all shards.", pipeline),
        commit_interval: real_gauge("commit_interval_seconds", "The pipeline's commit.interval.", pipeline),
        stage_seconds: register_counter_vec!(
            "hogshead_stage_seconds_total",
            "Time that lanes spent working in a stage, or waiting for it.",
            &["pipeline", "stage"]
        )
        .expect("each name is registered once"),
        lane_running: gauge("lane_running", "1 while this process owns the lane and it works.", lane),
        lane_restarts: counter("lane_restarts", "Times that the lane failed and was rebuilt.", lane),
        table_rows: gauge("table_rows", "Rows in the table.", &["table"]),
        table_bytes: gauge("table_bytes", "Memory that the table takes.", &["table"]),
        table_disk_bytes: gauge("table_disk_bytes", "Local disk that the table takes.", &["table"]),
        table_lag: gauge("table_lag_offsets", "Offsets of the table's topic that are not read yet.", &["table"]),
        table_loaded: real_gauge("table_load_ratio", "How much of the table is loaded, from 0 to 1.", &["table"]),
        table_too_late: counter("table_too_late", "Misses of records older than the rows that are kept.", &["table"]),
        table_gaps: counter("table_gaps", "Times that the table went on past updates it never read.", &["table"]),
        snapshot_time: gauge("table_snapshot_timestamp_seconds", "As of when the snapshot holds the table.", saved),
        snapshot_failures: counter("table_snapshot_failures", "Snapshots that could not be saved.", saved),
        table_bad_updates: counter("table_bad_updates", "Updates that could not be decoded.", &["table"]),
    }
});

impl Metrics {
    /// A topology with no tables or joins exports their series under an empty name, so that no query comes up empty.
    pub fn start_process_at_zero(&self, plan: &Plan) {
        self.memory_limit.with_label_values::<&str>(&[]).set(plan.runtime.memory_bytes as i64);
        if plan.tables.is_empty() {
            TableMetrics::new("").start_snapshots_at_zero("");
        }
        for copy in plan.table_copies() {
            let metrics = TableMetrics::new(&copy.label);
            copy.pipelines.iter().for_each(|pipeline| metrics.start_snapshots_at_zero(&pipeline.name));
        }
    }

    pub fn start_at_zero(&self, pipeline: &Pipeline, lanes: &[u32]) {
        let name = pipeline.name.as_str();
        let start = |series: &[&IntCounterVec], labels: &[&str]| {
            series.iter().for_each(|series| _ = series.with_label_values(labels));
        };
        start(&[&self.messages_read, &self.bytes_read, &self.markers_written], &[name]);
        start(&[&self.missing_fields, &self.ignored_fields], &[name]);
        start(&[&self.expired_offsets, &self.commits], &[name]);
        [&self.commit_seconds, &self.file_bytes].iter().for_each(|it| _ = it.with_label_values(&[name]));
        self.retention_seconds.with_label_values(&[name]);
        self.lanes.with_label_values(&[name]).set(pipeline.lanes.into());
        self.commit_interval.with_label_values(&[name]).set(pipeline.commit_interval.as_secs_f64());
        Stage::NAMES.iter().for_each(|stage| _ = self.stage_seconds.with_label_values(&[name, stage]));
        if pipeline.joins.is_empty() {
            start(&[&self.join_matches, &self.join_misses], &[name, ""]);
        }
        pipeline.joins.iter().for_each(|join| start(&[&self.join_matches, &self.join_misses], &[name, &join.name]));
        let written = [&self.records_written, &self.bytes_written, &self.files_written, &self.late_records];
        pipeline.outputs.iter().for_each(|output| start(&written, &[name, &output.name]));
        Reason::ALL.iter().for_each(|reason| start(&[&self.dead_letters], &[name, reason.name()]));
        Dropped::ALL.iter().for_each(|reason| start(&[&self.records_dropped], &[name, reason.name()]));
        for lane in lanes {
            let labels = [name, &lane.to_string()];
            start(&[&self.lane_restarts], &labels);
            [&self.last_commit, &self.lag, &self.lane_running].iter().for_each(|it| _ = it.with_label_values(&labels));
            [&self.lag_seconds, &self.backlog_ratio].iter().for_each(|it| _ = it.with_label_values(&labels));
        }
    }
}

pub(crate) struct TableMetrics {
    pub rows: IntGauge,
    pub bytes: IntGauge,
    pub disk_bytes: IntGauge,
    pub lag: IntGauge,
    pub loaded: Gauge,
    pub bad_updates: IntCounter,
    pub too_late: IntCounter,
    pub gaps: IntCounter,
    table: String,
}

impl TableMetrics {
    pub fn new(table: &str) -> Self {
        Self {
            rows: METRICS.table_rows.with_label_values(&[table]),
            bytes: METRICS.table_bytes.with_label_values(&[table]),
            bad_updates: METRICS.table_bad_updates.with_label_values(&[table]),
            disk_bytes: METRICS.table_disk_bytes.with_label_values(&[table]),
            lag: METRICS.table_lag.with_label_values(&[table]),
            loaded: METRICS.table_loaded.with_label_values(&[table]),
            too_late: METRICS.table_too_late.with_label_values(&[table]),
            gaps: METRICS.table_gaps.with_label_values(&[table]),
            table: table.to_owned(),
        }
    }

    pub fn snapshot_time(&self, pipeline: &str) -> IntGauge {
        METRICS.snapshot_time.with_label_values(&[&self.table, pipeline])
    }

    pub fn snapshot_failures(&self, pipeline: &str) -> IntCounter {
        METRICS.snapshot_failures.with_label_values(&[&self.table, pipeline])
    }

    pub fn start_snapshots_at_zero(&self, pipeline: &str) {
        _ = (self.snapshot_time(pipeline), self.snapshot_failures(pipeline));
    }
}

/// Keeps a flood of bad messages from becoming a flood of log lines.
#[derive(Default)]
pub(crate) struct Throttle(Option<Instant>);

impl Throttle {
    pub fn allows(&mut self) -> bool {
        let allows = self.0.is_none_or(|last| last.elapsed() > Duration::from_secs(10));
        if allows {
            self.0 = Some(Instant::now());
        }
        allows
    }
}
