//! Removes old snapshots from a table, and then the files that only they needed.
//!
//! The row names the snapshots first, so that whoever owns it next finishes the removal. No file goes until a load
//! shows its snapshot gone.

use std::collections::{BTreeMap, HashMap};

use super::reachable::Reachable;
use super::{load_own, retention};
use crate::error::Result;
use crate::iceberg::catalog::Answer;
use crate::iceberg::owner::Owner;
use crate::iceberg::spec::manifest::Entry;
use crate::iceberg::spec::manifest_list::{self, Listed};
use crate::iceberg::spec::metadata::{Requirement, Update};
use crate::iceberg::{Lake, Table};
use crate::store::paths::split;
use crate::store::warehouse::path_under;
use crate::store::{Storage, in_parallel};

/// Between sweeps, fewer are left for later, since finding their files takes a look at the whole table.
const LEAST_SNAPSHOTS: usize = 50;
const MOST_SNAPSHOTS: usize = 200;

/// Whose paths are in memory together.
const FILES_AT_ONCE: usize = 20_000;

/// Gives the table as it then is, and whether more snapshots wait.
pub async fn expire(owner: &mut Owner, mut table: Table, takes_few: bool) -> Result<(Table, bool)> {
    clean_up(owner, &table).await?;
    let (lake, metadata) = (owner.lake.clone(), &table.metadata);
    let expired = retention::expired(metadata, lake.ambient.now().as_millisecond());
    if expired.len() < if takes_few { 1 } else { LEAST_SNAPSHOTS } {
        return Ok((table, false));
    }
    let has_more = expired.len() > MOST_SNAPSHOTS;
    let lists: BTreeMap<i64, String> =
        expired.iter().take(MOST_SNAPSHOTS).map(|it| (it.snapshot_id, it.manifest_list.clone())).collect();
    // A catalog would remove even the snapshot that a branch has been moved to meanwhile.
    let references = metadata
        .refs
        .iter()
        .map(|(name, it)| Requirement::Reference { r#ref: name.clone(), snapshot_id: Some(it.snapshot_id) });
    let change =
        metadata.change(references, vec![Update::RemoveSnapshots { snapshot_ids: lists.keys().copied().collect() }]);
    set_expiring(owner, &table, lists).await?;
    if let Answer::Refused(why) = owner.hold.beating(lake.catalog.commit(&table, &change)).await? {
        return Err(table.stop(format!("keeps its old snapshots: {why}")));
    }
    if let Some(loaded) = load_own(owner, &table.name).await? {
        table = loaded;
        owner.move_hint(&table).await?;
    }
    let removed = clean_up(owner, &table).await?;
    Ok((table, has_more && removed > 0))
}

async fn set_expiring(owner: &mut Owner, table: &Table, lists: BTreeMap<i64, String>) -> Result<()> {
    let mut row = owner.hold.row().clone();
    row.tables.entry(table.name.clone()).or_default().expiring = lists;
    owner.hold.write(row).await
}

/// Gives the number of snapshots that are gone. One that is still there will be chosen again.
async fn clean_up(owner: &mut Owner, table: &Table) -> Result<usize> {
    let mut gone = owner.hold.row().tables[&table.name].expiring.clone();
    if gone.is_empty() {
        return Ok(0);
    }
    let kept = table.metadata.snapshots_by_id();
    gone.retain(|id, _| !kept.contains_key(id));
    // Readers of a table with no catalog must have stopped finding them, too.
    owner.move_hint(table).await?;
    let lake = owner.lake.clone();
    owner.hold.beating(remove_files(&lake, table, gone.values().collect())).await?;
    lake.metrics.expired_snapshots.inc_by(gone.len() as u64);
    set_expiring(owner, table, BTreeMap::new()).await?;
    Ok(gone.len())
}

/// Each file goes before the one that names it, so this can be repeated from any point.
async fn remove_files(lake: &Lake, table: &Table, lists: Vec<&String>) -> Result<()> {
    let reachable = Reachable::read(lake, table).await?;
    let mut dead: BTreeMap<String, Listed> = BTreeMap::new();
    for list in &lists {
        let Some(file) = lake.warehouse.read(list).await? else { continue };
        let manifests = manifest_list::read(&file)
            .map_err(|problem| table.stop(format!("has the unreadable {list}: {problem}")))?;
        let is_dead = |listed: &Listed| !reachable.has_manifest(split(&listed.path).1, listed.snapshot_id);
        dead.extend(manifests.into_iter().filter(is_dead).map(|listed| (listed.path.clone(), listed)));
    }
    // By the last name of their paths.
    let mut files: HashMap<String, String> = HashMap::new();
    for listed in dead.values() {
        if lake.warehouse.read_range(&listed.path, 0..1).await?.is_none() {
            continue;
        }
        let collect = |entry: Entry| {
            if entry.is_live() && !reachable.snapshot_ids.contains(&entry.snapshot_id) {
                files.insert(split(&entry.file.path).1.to_owned(), entry.file.path);
            }
        };
        lake.entries(table, listed, collect).await?;
        if files.len() >= FILES_AT_ONCE {
            remove_unneeded(lake, table, &reachable, std::mem::take(&mut files)).await?;
        }
    }
    remove_unneeded(lake, table, &reachable, files).await?;
    remove_inside(lake, table, dead.keys().collect()).await?;
    remove_inside(lake, table, lists).await
}

async fn remove_unneeded(
    lake: &Lake,
    table: &Table,
    reachable: &Reachable,
    mut files: HashMap<String, String>,
) -> Result<()> {
    for listed in reachable.manifests.values() {
        if files.is_empty() {
            return Ok(());
        }
        let spare = |entry: Entry| {
            if entry.is_live() {
                files.remove(split(&entry.file.path).1);
            }
        };
        lake.entries(table, listed, spare).await?;
    }
    remove_inside(lake, table, files.values().collect()).await
}

/// A file that was added from outside the table's folders may be needed by whoever put it there.
async fn remove_inside(lake: &Lake, table: &Table, mut paths: Vec<&String>) -> Result<()> {
    let folders = [table.metadata.location.clone(), table.metadata.data_folder(), table.metadata.metadata_folder()];
    paths.retain(|path| folders.iter().any(|folder| path_under(folder, path).is_some()));
    paths.sort_unstable();
    in_parallel(paths.into_iter().map(|path| lake.warehouse.remove(path))).await.map(drop)
}
