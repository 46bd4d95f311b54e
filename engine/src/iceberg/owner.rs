//! The owner of an Iceberg output's row. It takes the lanes' notes in batches, and gives each table one commit for each.
//!
//! The commit also sets a property of the table to the batch's *stamp*. So whoever loads the table sees whether the
//! batch is in it, whatever became of any reply, and whatever other engines have compacted or expired since.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;

use super::draft::Draft;
use super::note::{Listing, NoteFile, Notes};
use super::{Lake, Table};
use crate::commit::Checkpoints;
use crate::commit::inbox::{InboxCell, InboxHold, InboxRow, Standing};
use crate::error::{Error, Result};
use crate::rest::Properties;
use crate::store::{Storage, in_parallel};

/// Of the notes in one batch. They are in memory together, and become one manifest.
const BATCH_BYTES: usize = 2 << 20;

/// After any error the row is in doubt: drop the owner, and claim again.
pub struct Owner {
    pub lake: Arc<Lake>,
    pub hold: InboxHold,
    checkpoints: Checkpoints,
    /// A table that a person has said to take as it now is.
    accepted: Option<String>,
}

/// One batch that is in its tables.
#[derive(Debug, Default)]
pub struct Landed {
    pub tables: Vec<String>,
    /// Whether notes that were waiting did not fit in it.
    pub has_more: bool,
    /// Files that an accepted table could not take.
    pub given_up: Vec<NoteFile>,
}

/// The name of the table's property that holds this output's stamp.
pub fn stamp_key(cell: &InboxCell) -> String {
    format!("hogshead.{}.{}.batch", cell.identity.id, cell.output)
}

impl Owner {
    pub fn new(lake: Arc<Lake>, hold: InboxHold, checkpoints: Checkpoints) -> Self {
        Self { lake, hold, checkpoints, accepted: None }
    }

    pub fn checkpoints(&self) -> &Checkpoints {
        &self.checkpoints
    }

    /// From now on, this table's stamp is taken as it is, and files that it cannot take are given up.
    pub async fn accept(&mut self, name: &str) -> Result<()> {
        self.accepted = Some(name.to_owned());
        let table = self.hold.beating(self.lake.load(name)).await?;
        let stamp = table.as_ref().and_then(|table| table.metadata.properties.get(&stamp_key(&self.hold.cell)));
        let mut row = InboxRow { has_accepted: true, ..self.hold.row().clone() };
        let before = row.tables.remove(name).unwrap_or_default();
        if let Some((table, stamp)) = table.as_ref().zip(stamp) {
            let state = row.tables.entry(name.to_owned()).or_default();
            if before.uuid == table.metadata.table_uuid {
                *state = before;
            }
            (state.uuid, state.stamp) = (table.metadata.table_uuid.clone(), stamp.clone());
        }
        self.hold.write(row).await
    }

    /// Finishes the pending batch, or else decides one and finishes that. `None` if no note waits.
    pub async fn land(&mut self) -> Result<Option<Landed>> {
        let landed = self.land_batch().await;
        if let Err(Error::Stop(_)) = landed {
            // To an owner that has been fenced, what its successor has done looks like damage.
            self.hold.heartbeat().await?;
        }
        landed
    }

    async fn land_batch(&mut self) -> Result<Option<Landed>> {
        let (cell, row) = (self.hold.cell.clone(), self.hold.row().clone());
        let (up_to, most_bytes) = match &row.pending {
            Some(batch) => (batch.up_to.clone(), usize::MAX),
            None => (self.hold.beating(self.checkpoints.finished_notes(&cell.output)).await?, BATCH_BYTES),
        };
        if row.waiting(&up_to) == 0 {
            return Ok(None);
        }
        let listing = self.hold.beating(Listing::read(&cell)).await?;
        let Notes { up_to: read_up_to, by_table } =
            self.hold.beating(listing.notes(&cell, &row, &up_to, most_bytes)).await?;
        let has_more = row.pending.is_some() || row.waiting(&read_up_to) < row.waiting(&up_to);
        if row.pending.is_none() {
            let ambient = &cell.stores.ambient;
            self.hold.write(row.with_batch(read_up_to, &ambient.unique_id(), ambient.now())).await?;
        }

        let (mut landed, mut stamped) = (Landed { has_more, ..Landed::default() }, Vec::new());
        for (name, mut files) in by_table {
            let row = self.hold.row().clone();
            let append = Append {
                lake: &self.lake,
                cell: &cell,
                row: &row,
                name: &name,
                is_accepted: self.accepted.as_ref() == Some(&name),
            };
            let table = self.hold.beating(append.run(&mut files, &mut landed.given_up)).await?;
            if let Some(table) = table {
                self.move_hint(&table).await?;
                stamped.push((name.clone(), table.metadata.table_uuid));
                landed.tables.push(name);
            }
        }
        self.hold.write(self.hold.row().finished(stamped.into_iter())).await?;
        let row = self.hold.row().clone();
        self.hold.beating(listing.remove_taken(&cell, &row).map(Ok)).await?;
        Ok(Some(landed))
    }

    /// Shows readers the loaded version of a table that has no catalog.
    ///
    /// The hint is staged, then named in the row, and only then published. A claim aborts the one that the row names. So
    /// a fenced owner either fails to name its hint, or finds it gone, and the hint never goes back.
    pub(super) async fn move_hint(&mut self, table: &Table) -> Result<()> {
        let Some(numbering) = table.numbering.as_ref().filter(|it| it.hinted < it.version) else { return Ok(()) };
        let (warehouse, text) = (self.lake.warehouse.clone(), Bytes::from(numbering.version.to_string()));
        let mut upload = warehouse.stage(&self.hold.attempt(), &numbering.hint_path(), text.len() as u64).await?;
        upload.write(text).await?;
        let hint = upload.finish().await?;
        if let Err(error) = self.hold.write(InboxRow { hint: Some(hint.clone()), ..self.hold.row().clone() }).await {
            _ = warehouse.abort(&hint).await;
            return Err(error);
        }
        warehouse.replace(&hint).await?;
        self.hold.forget_hint();
        if self.lake.settings().upkeep {
            let passed: Vec<String> = numbering.passed_versions().collect();
            // The sweep takes what this leaves.
            _ = in_parallel(passed.iter().map(|path| warehouse.remove(path))).await;
        }
        Ok(())
    }
}

/// Gets the pending batch into one table.
struct Append<'a> {
    lake: &'a Lake,
    cell: &'a InboxCell,
    row: &'a InboxRow,
    name: &'a str,
    is_accepted: bool,
}

impl Append<'_> {
    /// Gives the table once a load shows the batch in it; `None` if an accepted table gets none of its files.
    async fn run(&self, files: &mut Vec<NoteFile>, given_up: &mut Vec<NoteFile>) -> Result<Option<Table>> {
        let (key, mut tries, mut has_sent) = (stamp_key(self.cell), self.lake.tries(), false);
        loop {
            let Some(table) = self.lake.load(self.name).await? else {
                self.refuse("has been dropped, and records for it are waiting", "Register it again")?;
                given_up.append(files);
                return Ok(None);
            };
            let standing = self.row.standing(self.name, table.metadata.properties.get(&key).map(String::as_str));
            if standing == Standing::HasIt {
                if has_sent {
                    self.lake.metrics.commits.inc();
                    self.lake.metrics.records.inc_by(files.iter().map(|it| it.file.records as u64).sum());
                }
                return Ok(Some(table));
            }
            self.check_table(&table, standing, &key, files)?;
            given_up.extend(files.extract_if(.., |file| file.table_uuid != table.metadata.table_uuid));
            if self.is_accepted {
                self.leave_out_present(&table, &key, files).await?;
            }
            self.check_files(files, given_up).await?;
            if files.is_empty() {
                return Ok(None);
            }

            let mut draft = Draft::begin(self.lake, &table, &self.cell.identity.id).await?;
            draft.add(files.iter().map(|it| (it.spec_id, &it.file))).await?;
            if self.lake.settings().upkeep
                && let Err(error) = draft.merge_manifests().await
            {
                self.lake.metrics.upkeep_failures.inc();
                tracing::warn!(table = self.name, %error, "cannot merge manifests");
            }
            let stamp = self.row.pending.as_ref().map(|batch| (key.clone(), batch.stamp.clone()));
            let change = draft.finish("append", Properties::from_iter(stamp)).await?;
            has_sent = true;
            tries.after(self.name, self.lake.catalog.commit(&table, &change).await?).await?;
        }
    }

    fn check_table(&self, table: &Table, standing: Standing, key: &str, files: &[NoteFile]) -> Result<()> {
        let (metadata, known) = (&table.metadata, self.row.tables.get(self.name));
        let mut uuids = known.map(|state| &state.uuid).into_iter().chain(files.iter().map(|file| &file.table_uuid));
        if uuids.any(|uuid| *uuid != metadata.table_uuid) {
            self.refuse(
                "has been dropped and made anew, and records for the old one are waiting",
                "Register the old one again",
            )?;
        }
        let stamp = metadata.properties.get(key);
        if standing == Standing::Astray {
            let [found, last] = [stamp, known.map(|state| &state.stamp)].map(|it| it.map_or("none", String::as_str));
            let trouble = format!(
                "has the batch `{found}` in its property `{key}`, where the last one given to it was `{last}`. The table, or \
                 Hogshead's row for it, has been put back, or the catalog has lost a commit"
            );
            self.refuse(&trouble, "Put the newer one back")?;
        }
        let last_in_main = metadata.ancestors(metadata.main_id()).find_map(|snapshot| snapshot.summary.get(key));
        if last_in_main.is_some() && last_in_main != stamp {
            tracing::warn!(
                table = self.name,
                "the table has been rolled back; the records that this removed stay removed"
            );
        }
        Ok(())
    }

    /// The stamp of an accepted table proves nothing, so its history and its files are asked.
    async fn leave_out_present(&self, table: &Table, key: &str, files: &mut Vec<NoteFile>) -> Result<()> {
        let (metadata, stamp) = (&table.metadata, self.row.pending.as_ref().map(|batch| &batch.stamp));
        if metadata.ancestors(metadata.main_id()).any(|snapshot| snapshot.summary.get(key) == stamp) {
            files.clear();
        }
        let mut absent: HashSet<String> = files.iter().map(|it| it.file.path.clone()).collect();
        for listed in self.lake.manifests(table).await? {
            self.lake.entries(table, &listed, |entry| _ = absent.remove(&entry.file.path)).await?;
        }
        files.retain(|it| absent.contains(&it.file.path));
        Ok(())
    }

    /// A catalog takes any path, and a file that has waited for days looks like an orphan to other engines.
    async fn check_files(&self, files: &mut Vec<NoteFile>, given_up: &mut Vec<NoteFile>) -> Result<()> {
        let pieces = in_parallel(files.iter().map(|it| self.lake.warehouse.read_range(&it.file.path, 0..1))).await?;
        let mut sizes = pieces.into_iter().map(|piece| piece.map(|piece| piece.file_bytes as i64));
        let missing: Vec<_> = files.extract_if(.., |it| sizes.next().flatten() != Some(it.file.bytes)).collect();
        if let Some(first) = missing.first() {
            let trouble =
                format!("cannot take {} files that are gone or changed, such as {}", missing.len(), first.file.path);
            self.refuse(&trouble, "Put them back")?;
        }
        given_up.extend(missing);
        Ok(())
    }

    fn refuse(&self, trouble: &str, remedy: &str) -> Result<()> {
        if self.is_accepted {
            return Ok(());
        }
        let (name, pipeline, output) = (self.name, &self.cell.pipeline.name, &self.cell.output);
        Err(Error::Stop(format!(
            "the Iceberg table `{name}` {trouble}. {remedy}, or go on with the table as it is: `hogshead offsets accept \
             FILE --pipeline {pipeline} --output {output} --table {name}`"
        )))
    }
}
