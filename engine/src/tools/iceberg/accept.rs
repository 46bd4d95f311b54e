//! `offsets accept`: goes on with a table that is not as its output left it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::status::table_names;
use crate::commit::Checkpoints;
use crate::commit::inbox::{InboxClaim, InboxClaimant};
use crate::error::{Error, Result};
use crate::iceberg::Lake;
use crate::iceberg::note::{Listing, NoteFile};
use crate::iceberg::owner::Owner;

/// The tables that the output has landed in, and those that the next batch is for.
pub async fn known_tables(lake: &Lake, checkpoints: &Checkpoints) -> Result<BTreeSet<String>> {
    let cell = checkpoints.inbox(&lake.output().name);
    let (_, row) = cell.read().await?;
    let mut names: BTreeSet<String> = table_names(lake, &row).into_iter().cloned().collect();
    if let Some(batch) = &row.pending {
        names.extend(
            Listing::read(&cell).await?.notes(&cell, &row, &batch.up_to, usize::MAX).await?.by_table.into_keys(),
        );
    }
    Ok(names)
}

/// Lands all that waits, beside a running daemon if there is one. Shows each file that the table cannot take.
pub async fn accept(
    lake: &Arc<Lake>,
    checkpoints: Checkpoints,
    table: &str,
    mut give_up: impl FnMut(NoteFile),
) -> Result<()> {
    let cell = checkpoints.inbox(&lake.output().name);
    let InboxClaim::Won(hold) = InboxClaimant::new(cell, "hogshead offsets accept".into()).claim().await? else {
        return Err(Error::Fenced);
    };
    let mut owner = Owner::new(lake.clone(), hold, checkpoints);
    owner.accept(table).await?;
    while let Some(landed) = owner.land().await? {
        landed.given_up.into_iter().for_each(&mut give_up);
        if !landed.has_more {
            break;
        }
    }
    owner.hold.release().await
}
