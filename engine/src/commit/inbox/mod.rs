//! An Iceberg output's inbox: the lanes' notes, and the row that says how many of them are in the tables. The row is
//! claimed, fenced and stood by for like a lane's, by any process.

mod cell;
mod hold;

pub use self::cell::InboxCell;
pub use self::hold::{InboxClaim, InboxClaimant, InboxHold};
pub use super::inbox_row::{Batch, InboxRow, NoteCounts, Rewrite, Standing, TableState};
