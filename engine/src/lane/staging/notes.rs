//! Stages the notes that tell each Iceberg output's owner of a commit's files.

use std::collections::BTreeMap;

use super::file::Body;
use crate::commit::{FileEntry, Ledger};
use crate::error::Result;
use crate::iceberg::note::Note;

/// One for each Iceberg output that has files among these. They belong in the same commit.
pub fn stage(bodies: &mut [Body], ledger: &Ledger) -> impl Future<Output = Result<Vec<FileEntry>>> + use<> {
    let mut notes: BTreeMap<String, Note> = BTreeMap::new();
    for body in bodies {
        if let Some(file) = body.described.take() {
            notes.entry(body.address.target.output.clone()).or_default().files.push(file);
        }
    }
    futures::future::try_join_all(
        notes.into_iter().map(|(output, note)| note.stage(ledger, &output)).collect::<Vec<_>>(),
    )
}
