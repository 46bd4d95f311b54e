//! Moves rows that are older copies, damaged or gone forward to what their lanes really published.
//!
//! The new row is written together with a claim, and Recover finishes its pending commit. A crash at any point is mended
//! by running this again.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hogshead_topology::plan::Pipeline;

use crate::commit::Checkpoints;
use crate::commit::cell::CheckpointCell;
use crate::commit::checkpoint::{Checkpoint, Owner};
use crate::commit::identity::Identity;
use crate::commit::ledger::Ledger;
use crate::commit::manifest::Manifest;
use crate::commit::names::{identity_name, row_name};
use crate::commit::trail::Trail;
use crate::commit::witness::{Witness, is_behind};
use crate::error::{Error, Result};
use crate::store::envelope::{self, RUN_NEWER, START_ANEW};
use crate::store::folder::Tokens;
use crate::store::paths::{Paths, in_destination};
use crate::store::{FileState, Receipt, Staged, Stores, Version, in_parallel};

const HEARTBEAT: Duration = Duration::from_secs(1);

/// All that is to be done for one pipeline.
pub struct Forward {
    /// The identities that are gone, by their paths, as the witnesses' folder has them.
    pub identities: Vec<(String, Bytes)>,
    pub lanes: Vec<LaneForward>,
    stores: Stores,
}

pub struct LaneForward {
    /// What can be read of the row; its first state if nothing can.
    pub from: Checkpoint,
    pub to: Checkpoint,
    /// How many commits between the two have lost their manifests.
    pub lost_manifests: u64,
    /// Published files that come after `to`. Nothing tells their offsets, so their records will be read again.
    pub repeated_files: Vec<String>,
    cell: CheckpointCell,
    stored: StoredRow,
    witness: Witness,
}

/// A row with none of the checks that a claim would make.
#[derive(Default)]
struct StoredRow {
    version: Option<Version>,
    row: Option<Checkpoint>,
    /// What must be removed before the row can be written.
    in_the_way: Vec<String>,
}

impl Forward {
    /// Writes nothing.
    pub async fn plan(stores: &Stores, pipeline: &Arc<Pipeline>) -> Result<Self> {
        let (identity, identities) = newest_identity(stores, pipeline).await?;
        let checkpoints = Checkpoints::new(stores, identity, pipeline)?;
        let lanes = in_parallel((0..pipeline.lanes).map(|lane| LaneForward::plan(checkpoints.cell(lane)))).await?;
        Ok(Self { identities, lanes: lanes.into_iter().flatten().collect(), stores: stores.clone() })
    }

    /// Gives each lane's number and result. A lane that needs `offsets resolve` next gives `Stop`.
    pub async fn apply(self) -> Result<Vec<(u32, Result<()>)>> {
        for (path, bytes) in self.identities {
            self.stores.storage.create(&path, bytes).await?;
        }
        self.stores.offsets.open(true).await?;
        let mut results = Vec::new();
        for lane in self.lanes {
            results.push((lane.to.lane, lane.apply().await));
        }
        Ok(results)
    }
}

async fn newest_identity(stores: &Stores, pipeline: &Pipeline) -> Result<(Identity, Vec<(String, Bytes)>)> {
    let paths = Paths::new(&pipeline.name);
    let mut newest = Identity::read(stores, pipeline).await?;
    let mut gone = Vec::new();
    for generation in newest.as_ref().map_or(0, |identity| identity.generation + 1).. {
        let copy = paths.witnessed_identity(generation);
        let Some(bytes) = stores.storage.read(&copy).await? else { break };
        let name = in_destination(pipeline, &copy);
        let identity: Identity = envelope::decode(&bytes, &name)?;
        if newest.is_some_and(|before| before.id != identity.id) {
            return Err(of_another_pipeline(&name, pipeline));
        }
        newest = Some(identity);
        gone.push((paths.identity_of(generation), bytes));
    }
    match newest {
        Some(identity) => Ok((identity, gone)),
        None => Ok((Identity::require(stores, pipeline).await?, gone)),
    }
}

fn of_another_pipeline(name: &str, pipeline: &Pipeline) -> Error {
    let identity = identity_name(pipeline);
    Error::Stop(format!(
        "{name} belongs to another pipeline than {identity} does. Correct `destination` or `offset_store`, or \
         {START_ANEW}"
    ))
}

impl LaneForward {
    /// `None` if nothing is wrong with the lane's row.
    async fn plan(cell: CheckpointCell) -> Result<Option<Self>> {
        // Before the row, so that a lane which is at work cannot seem to be behind it.
        let witness = Witness::read(&cell).await?;
        let stored = StoredRow::read(&cell).await?;
        let current = stored.row.clone().filter(|row| row.generation == cell.identity.generation);
        let is_damaged = !stored.in_the_way.is_empty() || (stored.version.is_some() && stored.row.is_none());
        let was_never_retired = stored.row.as_ref().is_some_and(|row| !row.retired);
        let is_gone = current.is_none() && (was_never_retired || cell.is_marked().await?);
        let from = current.unwrap_or_else(|| cell.identity.first_row(cell.lane));

        let trail = Trail::since(&cell, &from).await?;
        let mut to = from.clone();
        let mut repeated_files = Vec::new();
        match witness.row() {
            Some(witnessed) if is_behind(&from, witnessed) => to = witnessed.clone(),
            Some(_) => {}
            None => {
                for path in trail.later_manifests(&from) {
                    to = after(to, &trail.manifest(&path).await?);
                }
                repeated_files = trail.later_files(&to, usize::MAX).await?;
            }
        }
        let is_moved = to != from || !repeated_files.is_empty();
        if !is_moved && !is_damaged && !is_gone && !has_files_twice(&cell, &from).await? {
            return Ok(None);
        }
        if StoredRow::read(&cell).await?.version != stored.version {
            return Err(Error::Fenced);
        }
        to.epoch = to.epoch.max(from.epoch).max(trail.last_epoch(&repeated_files).unwrap_or(0));
        let finished = to.commits.saturating_sub(u64::from(to.pending.is_some()));
        let lost_manifests = (from.commits + 1..=finished).filter(|number| !trail.has_manifest(*number)).count() as u64;
        Ok(Some(Self { from, to, lost_manifests, repeated_files, cell, stored, witness }))
    }

    async fn apply(self) -> Result<()> {
        let Self { to, cell, stored, witness, .. } = self;
        let storage = &cell.stores.storage;
        // What was put back may hold torn copies of files that are published, and a seal that vouches for lost ones.
        in_parallel(files_staged_in_folders(&to).map(|file| storage.abort(file))).await?;
        for path in &stored.in_the_way {
            storage.remove(path).await?;
        }
        let owner = Owner { name: "hogshead offsets forward".to_owned(), heartbeat_ms: HEARTBEAT.as_millis() as u64 };
        let seen = cell.write(stored.version.as_ref(), to.claimed(owner)).await?;
        cell.mark().await?;
        let mut ledger = Ledger::new(cell, seen, witness, HEARTBEAT);
        ledger.recover().await?;
        ledger.release().await
    }
}

impl StoredRow {
    async fn read(cell: &CheckpointCell) -> Result<Self> {
        let key = cell.paths().row_key(cell.lane);
        let mut stored = Self::default();
        let found = match cell.stores.offsets.get(&key).await {
            Err(Error::Stop(_)) if cell.pipeline.offset_store.is_none() => {
                // A folder of a row that was copied over another holds the tokens of both.
                let folder = Paths::row(&key);
                let Some(tokens) = Tokens::among(&folder, &cell.stores.storage.list(&folder).await?) else {
                    return Ok(Self { in_the_way: vec![folder], ..stored });
                };
                stored.in_the_way = tokens.older;
                cell.stores.storage.read(&tokens.newest_body).await?.map(|body| (tokens.newest, body))
            }
            other => other?,
        };
        let Some((version, bytes)) = found else { return Ok(stored) };
        stored.version = Some(version);
        let name = row_name(&cell.pipeline, cell.lane);
        match envelope::parse::<Checkpoint>(&bytes) {
            Ok(row) if row.pipeline_id != cell.identity.id || row.lane != cell.lane => {
                return Err(of_another_pipeline(&name, &cell.pipeline));
            }
            Ok(row) => stored.row = Some(row),
            Err(why) if why.is_newer() => return Err(Error::Stop(format!("{name} {why}. {RUN_NEWER}"))),
            Err(_) => {}
        }
        Ok(stored)
    }
}

/// The row as it was once this manifest's commit was finished.
fn after(mut row: Checkpoint, manifest: &Manifest) -> Checkpoint {
    row.progress.merge(&manifest.to);
    row.gaps.extend_from_slice(&manifest.gaps);
    let notes = manifest.files.iter().filter_map(|file| Paths::note_place(&file.path));
    row.notes.extend(notes.map(|note| (note.output.to_owned(), note.number)));
    // Its attempt may have gone on.
    let owner = Some(Owner { name: "unknown".to_owned(), heartbeat_ms: 0 });
    Checkpoint { epoch: row.epoch.max(manifest.epoch), commits: manifest.number, pending: None, owner, ..row }
}

fn files_staged_in_folders(row: &Checkpoint) -> impl Iterator<Item = &Staged> {
    let files = row.pending.iter().flat_map(|pending| &pending.commit.files).map(|file| &file.staged);
    files.filter(|file| matches!(file.receipt, Receipt::File { .. }))
}

/// Whether a copy from the middle of the lane's last commit has brought back a staged file that is published.
async fn has_files_twice(cell: &CheckpointCell, row: &Checkpoint) -> Result<bool> {
    let storage = &cell.stores.storage;
    for file in files_staged_in_folders(row).collect::<Vec<_>>() {
        // In this order, since a lane at work moves a file from the second place to the first.
        if storage.read_range(&file.path, 0..1).await?.is_some() && storage.inspect(file).await? == FileState::Staged {
            return Ok(true);
        }
    }
    Ok(false)
}
