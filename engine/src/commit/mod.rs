//! The commit protocol: claim, recover, stage, decide, publish.
//!
//! One `check_and_put` of a lane's row moves its offsets and lists the files that hold those records. That write is the
//! commit; whoever owns the lane next finishes publishing it. Three rules keep this exact:
//!
//! 1. Only Recover discards, since a write whose reply was lost may have landed, or may land later.
//! 2. A pending file is never written again, since a replay may differ and a reader may have moved the file.
//! 3. No version of a row is ever used twice, and nobody holds a lock.

mod cell;
mod checkpoint;
mod checkpoints;
mod claim;
mod heartbeat;
mod identity;
pub mod inbox;
mod inbox_row;
pub mod lanes;
mod ledger;
mod manifest;
mod names;
mod numbered;
mod old_copy;
mod progress;
pub mod repair;
pub mod resume;
mod room;
mod topic_ids;
mod trail;
pub mod watermark;
mod witness;

pub use cell::stored_checkpoint;
pub use checkpoint::{Checkpoint, Commit, FileEntry, MAX_FILES, Owner, Pending, Verdict};
pub use checkpoints::Checkpoints;
pub use claim::{Claim, Claimant};
pub use identity::Identity;
pub use ledger::Ledger;
pub use manifest::{Manifest, ManifestFile};
pub use progress::{Gap, Markers, PartitionProgress, Progress, TopicProgress};
pub use topic_ids::TopicIds;
