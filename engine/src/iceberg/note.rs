//! A note: the files that one commit of one lane has published for one Iceberg output. It is staged and published
//! together with them, so it is there exactly if they are.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::spec::manifest::DataFile;
use crate::commit::inbox::{InboxCell, InboxRow, NoteCounts};
use crate::commit::{FileEntry, Ledger};
use crate::error::{Error, Result};
use crate::store::envelope::{self, START_ANEW, Stored, Upgrade};
use crate::store::paths::{INBOX, Paths, in_destination};
use crate::store::{PARALLEL_CALLS, in_parallel};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Note {
    pub files: Vec<NoteFile>,
}

impl Stored for Note {
    const UPGRADES: &'static [Upgrade] = &[];
}

impl Note {
    /// As the lane's next note for this output. Its entry belongs in the commit of its files.
    pub fn stage(self, ledger: &Ledger, output: &str) -> impl Future<Output = Result<FileEntry>> + use<> {
        let (storage, attempt) = (ledger.storage().clone(), ledger.attempt().clone());
        let path = Paths::new(&attempt.pipeline).note(output, &attempt, ledger.next_note(output));
        async move {
            let body = envelope::encode(&self)?;
            let bytes = body.len() as u64;
            let mut upload = storage.stage(&attempt, &path, bytes).await?;
            upload.write(body).await?;
            let staged = upload.finish().await?;
            Ok(FileEntry { output: INBOX.into(), staged, bytes, records: 0, event_time_ms: None, late_records: 0 })
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NoteFile {
    pub table: String,
    /// Its field ids mean nothing in any other table of that name.
    pub table_uuid: String,
    pub spec_id: i32,
    pub file: DataFile,
}

/// Some notes, read.
#[derive(Default)]
pub struct Notes {
    pub up_to: NoteCounts,
    pub by_table: BTreeMap<String, Vec<NoteFile>>,
}

/// The notes in an inbox.
pub struct Listing {
    /// By lane and number, the epoch and the path. A number is used again after a withdrawn commit, by a higher epoch.
    newest: BTreeMap<(u32, u64), (u64, String)>,
    all: Vec<(u32, u64, String)>,
}

impl Listing {
    /// Only a note that was finished before this call is sure to be in it.
    pub async fn read(cell: &InboxCell) -> Result<Self> {
        let folder = cell.paths().notes(&cell.output);
        let mut listing = Self { newest: BTreeMap::new(), all: Vec::new() };
        for name in cell.stores.storage.list(&folder).await? {
            let path = format!("{folder}/{name}");
            let Some(note) = Paths::note_place(&path).filter(|note| note.pipeline_id == cell.identity.id) else {
                continue;
            };
            let newest = listing.newest.entry((note.lane, note.number)).or_default();
            if note.epoch >= newest.0 {
                *newest = (note.epoch, path.clone());
            }
            listing.all.push((note.lane, note.number, path));
        }
        Ok(listing)
    }

    /// Reads the notes that the row has not taken, up to `up_to`, or until they come to `most_bytes`.
    pub async fn notes(
        &self,
        cell: &InboxCell,
        row: &InboxRow,
        up_to: &NoteCounts,
        most_bytes: usize,
    ) -> Result<Notes> {
        let (mut notes, mut bytes) = (Notes::default(), 0);
        let mut wanted = row.notes_up_to(up_to).peekable();
        // Notes can be large, so the first is read alone, and shows how many to read at once.
        let mut at_once = 1;
        while bytes < most_bytes && wanted.peek().is_some() {
            let places: Vec<_> = wanted.by_ref().take(at_once).collect();
            let read = in_parallel(places.iter().map(|&(lane, number)| self.note(cell, lane, number))).await?;
            let largest = read.iter().map(|(_, bytes)| *bytes).max().unwrap_or(0);
            at_once = (most_bytes / 4 / largest.max(1)).clamp(1, PARALLEL_CALLS);
            for (place, (note, note_bytes)) in places.into_iter().zip(read) {
                bytes += note_bytes;
                notes.up_to.extend([place]);
                for file in note.files {
                    notes.by_table.entry(file.table.clone()).or_default().push(file);
                }
            }
        }
        Ok(notes)
    }

    async fn note(&self, cell: &InboxCell, lane: u32, number: u64) -> Result<(Note, usize)> {
        if let Some((_, path)) = self.newest.get(&(lane, number))
            && let Some(bytes) = cell.stores.storage.read(path).await?
        {
            return Ok((envelope::decode(&bytes, &in_destination(&cell.pipeline, path))?, bytes.len()));
        }
        Err(Error::Stop(format!(
            "note {number} of lane {lane} is missing from {}, so files of output `{}` cannot get into their tables. Put \
             it back, or {START_ANEW}",
            in_destination(&cell.pipeline, &cell.paths().notes(&cell.output)),
            cell.output
        )))
    }

    /// Removes those whose files are in their tables. What this leaves, a later call takes.
    pub async fn remove_taken(&self, cell: &InboxCell, row: &InboxRow) {
        let taken = self.all.iter().filter(|(lane, number, _)| *number <= row.taken(*lane));
        if let Err(error) = in_parallel(taken.map(|(_, _, path)| cell.stores.storage.remove(path))).await {
            tracing::warn!(output = cell.output, %error, "cannot remove notes that are done with");
        }
    }
}
