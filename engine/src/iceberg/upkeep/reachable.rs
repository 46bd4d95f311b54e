//! What a table's snapshots still need, found without reading the list of each.
//!
//! A snapshot holds only what its parent held and what it added itself. So a manifest or a file is needed if a snapshot
//! that is kept added it, or if it is in one whose parent is gone. The heads are read too, and cherry-picks, which add
//! what another snapshot had added.

use std::collections::{BTreeMap, HashSet};

use crate::error::Result;
use crate::iceberg::spec::manifest_list::Listed;
use crate::iceberg::spec::metadata::Snapshot;
use crate::iceberg::{Lake, Table};
use crate::store::paths::split;

pub struct Reachable {
    pub snapshot_ids: HashSet<i64>,
    /// By the last name of its path, since engines spell one address in several ways.
    pub manifests: BTreeMap<String, Listed>,
}

impl Reachable {
    pub async fn read(lake: &Lake, table: &Table) -> Result<Self> {
        let metadata = &table.metadata;
        let snapshot_ids: HashSet<i64> = metadata.snapshots.iter().map(|snapshot| snapshot.snapshot_id).collect();
        let must_be_read = |snapshot: &&Snapshot| {
            snapshot.parent_snapshot_id.is_none_or(|parent| !snapshot_ids.contains(&parent))
                || snapshot.summary.contains_key("source-snapshot-id")
                || metadata.refs.values().any(|reference| reference.snapshot_id == snapshot.snapshot_id)
        };
        let lists: Vec<&String> = metadata.snapshots.iter().filter(must_be_read).map(|it| &it.manifest_list).collect();
        let mut manifests = BTreeMap::new();
        for list in lists {
            manifests.extend(lake.manifest_list(list).await?.into_iter().map(|it| (split(&it.path).1.to_owned(), it)));
        }
        Ok(Self { snapshot_ids, manifests })
    }

    /// `snapshot_id` is of the snapshot that added it.
    pub fn has_manifest(&self, name: &str, snapshot_id: i64) -> bool {
        self.snapshot_ids.contains(&snapshot_id) || self.manifests.contains_key(name)
    }
}
