//! Commits a compaction as a `replace` snapshot, outside the batches.
//!
//! The row names its files before they are published, and the commit sets a property of the table to its token. So
//! whoever owns the row next can tell whether they are in the table, and removes them once they can no longer get there.

use std::collections::{BTreeMap, HashSet};

use super::choose::Deletes;
use super::load_own;
use super::rewrite::Merged;
use crate::commit::inbox::Rewrite;
use crate::error::{Error, Result};
use crate::iceberg::draft::Draft;
use crate::iceberg::owner::Owner;
use crate::iceberg::spec::manifest::Entry;
use crate::iceberg::spec::metadata::Change;
use crate::iceberg::{Lake, Table};
use crate::store::{Storage, in_parallel};

fn token_key(owner: &Owner) -> String {
    format!("hogshead.{}.{}.rewrite", owner.hold.cell.identity.id, owner.hold.cell.output)
}

async fn set_rewrite(owner: &mut Owner, table: &str, rewrite: Option<Rewrite>) -> Result<()> {
    let mut row = owner.hold.row().clone();
    row.tables.entry(table.to_owned()).or_default().rewrite = rewrite;
    owner.hold.write(row).await
}

/// Ends the compaction that the row names, if this load of the table shows what has become of it. Gives `true` if it
/// is in the table.
pub async fn settle(owner: &mut Owner, table: &Table) -> Result<bool> {
    let Some(rewrite) = owner.hold.row().tables[&table.name].rewrite.clone() else { return Ok(false) };
    let has_landed = table.metadata.properties.get(&token_key(owner)) == Some(&rewrite.token);
    if has_landed {
        owner.move_hint(table).await?;
    } else if table.metadata.last_sequence_number >= rewrite.sequence_number {
        // Were we fenced, a successor's token could have replaced ours, and the files be in the table after all.
        owner.hold.heartbeat().await?;
        let warehouse = owner.lake.warehouse.clone();
        owner.hold.beating(in_parallel(rewrite.files.iter().map(|path| warehouse.remove(path)))).await?;
    } else {
        return Ok(false);
    }
    set_rewrite(owner, &table.name, None).await?;
    Ok(has_landed)
}

/// Gives `false` if another engine has changed its inputs meanwhile.
pub async fn commit(owner: &mut Owner, name: &str, merged: &[Merged]) -> Result<bool> {
    if merged.is_empty() {
        return Ok(false);
    }
    let (lake, pipeline_id) = (owner.lake.clone(), owner.hold.cell.identity.id.clone());
    let files = merged.iter().map(|it| it.file.path.clone()).collect();
    let mut rewrite = Rewrite { token: lake.ambient.unique_id(), files, sequence_number: 0 };
    set_rewrite(owner, name, Some(rewrite.clone())).await?;
    let staged: Vec<_> = merged.iter().map(|it| it.staged.clone()).collect();
    let publish = async {
        lake.warehouse.prepare(&staged).await?;
        match lake.warehouse.publish(&staged).await?.first() {
            Some(path) => Err(Error::Retry(format!("{path} was removed before it was published"))),
            None => Ok(()),
        }
    };
    owner.hold.beating(publish).await?;

    let (stamp, mut tries) = ((token_key(owner), rewrite.token.clone()), lake.tries());
    while let Some(table) = load_own(owner, name).await? {
        let mut change = None;
        if table.metadata.properties.get(&stamp.0) != Some(&stamp.1) {
            change = owner.hold.beating(replacement(&lake, &table, &pipeline_id, merged, stamp.clone())).await?;
        }
        let Some((change, sequence_number)) = change else {
            let has_landed = settle(owner, &table).await?;
            let inputs: usize = merged.iter().map(|it| it.inputs.len()).sum();
            lake.metrics.compacted_files.inc_by(if has_landed { inputs as u64 } else { 0 });
            return Ok(has_landed);
        };
        rewrite.sequence_number = sequence_number;
        set_rewrite(owner, name, Some(rewrite.clone())).await?;
        let answer = owner.hold.beating(lake.catalog.commit(&table, &change)).await?;
        owner.hold.beating(tries.after(name, answer)).await?;
    }
    Ok(false)
}

/// With its sequence number. `None` unless each input is in the table once, with no delete that may apply to it.
async fn replacement(
    lake: &Lake,
    table: &Table,
    pipeline_id: &str,
    merged: &[Merged],
    stamp: (String, String),
) -> Result<Option<(Change, i64)>> {
    let mut draft = Draft::begin(lake, table, pipeline_id).await?;
    let inputs: HashSet<&str> = merged.iter().flat_map(|it| &it.inputs).map(String::as_str).collect();
    let deletes = Deletes::read(lake, table, draft.parent_manifests()).await?;
    let (mut found, mut holders): (BTreeMap<String, u32>, Vec<String>) = (BTreeMap::new(), Vec::new());
    let mut has_deletes = false;
    for listed in draft.parent_manifests().iter().filter(|listed| !listed.holds_deletes) {
        let look = |entry: Entry| {
            if entry.is_live() && inputs.contains(entry.file.path.as_str()) {
                has_deletes |= deletes.may_apply_to(listed.spec_id, &entry);
                *found.entry(entry.file.path).or_default() += 1;
                holders.push(listed.path.clone());
            }
        };
        lake.entries(table, listed, look).await?;
    }
    if has_deletes || found.len() < inputs.len() || found.values().any(|&times| times > 1) {
        return Ok(None);
    }
    holders.dedup();
    draft.add(merged.iter().map(|it| (it.spec_id, &it.file))).await?;
    for manifest in holders {
        draft.remove(&manifest, &inputs).await?;
    }
    let sequence_number = draft.sequence_number();
    Ok(Some((draft.finish("replace", [stamp].into()).await?, sequence_number)))
}
