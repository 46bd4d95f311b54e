//! `offsets accept`: goes on with a table that is not as its output left it.

use std::sync::Arc;

use crate::commit::Checkpoints;
use crate::commit::inbox::{InboxClaim, InboxClaimant};
use crate::error::{Error, Result};
use crate::iceberg::Lake;
use crate::iceberg::note::NoteFile;
use crate::iceberg::owner::Owner;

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
