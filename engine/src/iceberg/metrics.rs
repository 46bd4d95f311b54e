//! The series of an Iceberg output. Those of its commits are counted by the process that owns its row.

use std::sync::LazyLock;

use prometheus::{Gauge, GaugeVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec};

use crate::metrics::{counter, gauge, real_gauge};

struct Series {
    commits: IntCounterVec,
    records: IntCounterVec,
    conflicts: IntCounterVec,
    waiting_seconds: GaugeVec,
    expired_snapshots: IntCounterVec,
    compacted_files: IntCounterVec,
    upkeep_failures: IntCounterVec,
    sibling_columns: IntGaugeVec,
}

static SERIES: LazyLock<Series> = LazyLock::new(|| {
    let labels = &["pipeline", "output"];
    Series {
        commits: counter("iceberg_commits", "Commits that added records to an Iceberg table.", labels),
        records: counter("iceberg_records", "Records in those commits.", labels),
        conflicts: counter("iceberg_conflicts", "Changes to a table that had to be built again.", labels),
        waiting_seconds: real_gauge(
            "iceberg_waiting_seconds",
            "How long a decided batch has been kept from its tables.",
            labels,
        ),
        expired_snapshots: counter("iceberg_expired_snapshots", "Snapshots that upkeep removed.", labels),
        compacted_files: counter("iceberg_compacted_files", "Small files that upkeep replaced.", labels),
        upkeep_failures: counter("iceberg_upkeep_failures", "Steps of upkeep that failed.", labels),
        sibling_columns: gauge("iceberg_sibling_columns", "Columns in use for a field whose type has changed.", labels),
    }
});

pub struct OutputMetrics {
    pub commits: IntCounter,
    pub records: IntCounter,
    pub conflicts: IntCounter,
    pub waiting_seconds: Gauge,
    pub expired_snapshots: IntCounter,
    pub compacted_files: IntCounter,
    pub upkeep_failures: IntCounter,
    pub sibling_columns: IntGauge,
}

impl OutputMetrics {
    /// Starts each series at zero.
    pub fn new(pipeline: &str, output: &str) -> Self {
        let labels = &[pipeline, output];
        Self {
            commits: SERIES.commits.with_label_values(labels),
            records: SERIES.records.with_label_values(labels),
            conflicts: SERIES.conflicts.with_label_values(labels),
            waiting_seconds: SERIES.waiting_seconds.with_label_values(labels),
            expired_snapshots: SERIES.expired_snapshots.with_label_values(labels),
            compacted_files: SERIES.compacted_files.with_label_values(labels),
            upkeep_failures: SERIES.upkeep_failures.with_label_values(labels),
            sibling_columns: SERIES.sibling_columns.with_label_values(labels),
        }
    }
}
