//! Manifests: a table's files, each with its partition, counts and bounds.

mod read;
mod write;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::read::read;
pub use self::write::ManifestWriter;
use super::partition::Partition;
use super::value::Single;

/// In a file of position deletes: the column that names the data file.
pub const DELETED_PATH_ID: i32 = 2_147_483_546;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Status {
    #[default]
    Existing,
    Added,
    Deleted,
}

impl Status {
    /// Into a manifest list's counts.
    pub fn index(self) -> usize {
        match self {
            Self::Added => 0,
            Self::Existing => 1,
            Self::Deleted => 2,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Content {
    #[default]
    Data,
    PositionDeletes,
    EqualityDeletes,
}

/// With all that it inherits from its manifest filled in.
#[derive(Debug, Clone, Default)]
pub struct Entry {
    pub status: Status,
    pub snapshot_id: i64,
    pub sequence_number: i64,
    pub file_sequence_number: Option<i64>,
    pub content: Content,
    pub format: String,
    pub file: DataFile,
    pub key_metadata: Option<Vec<u8>>,
    pub sort_order_id: Option<i32>,
    pub first_row_id: Option<i64>,
    /// For deletes that apply to one data file.
    pub referenced_file: Option<String>,
}

impl Entry {
    pub fn is_live(&self) -> bool {
        self.status != Status::Deleted
    }
}

/// What the writer of a file knows of it. Notes store this.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct DataFile {
    /// A whole address.
    pub path: String,
    pub partition: Partition,
    pub records: i64,
    pub bytes: i64,
    /// By field id.
    pub columns: BTreeMap<i32, ColumnMetrics>,
    /// Where its row groups begin.
    pub split_offsets: Vec<i64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ColumnMetrics {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nulls: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nans: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lower: Option<Single>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upper: Option<Single>,
}

impl DataFile {
    pub fn memory_bytes(&self) -> usize {
        let of_bound = |bound: &Option<Single>| bound.as_ref().map_or(0, |bound| bound.0.len());
        // A tree's nodes may be half empty.
        let of_column = |it: &ColumnMetrics| 2 * size_of::<ColumnMetrics>() + of_bound(&it.lower) + of_bound(&it.upper);
        self.path.len() + self.partition.iter().map(of_bound).chain(self.columns.values().map(of_column)).sum::<usize>()
    }
}
