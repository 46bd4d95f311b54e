//! `hogshead offsets`: repairs a pipeline's rows.

mod accept;
mod forward;
mod resolve;
mod set;

use crate::exit::{Exit, Failure};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Move a stopped pipeline to other offsets; without --apply, only show what would be skipped or repeated
    Set(set::Arguments),
    /// Settle a commit whose files cannot be found; with no verdict, only show them
    Resolve(resolve::Arguments),
    /// Move rows that were put back from a backup, or lost, forward to what was published; without --apply, only show how
    Forward(forward::Arguments),
    /// Go on with an Iceberg table that was dropped or put back, or whose waiting files are gone
    Accept(accept::Arguments),
}

pub async fn offsets(command: Command) -> Result<Exit, Failure> {
    match command {
        Command::Set(arguments) => set::set(arguments).await,
        Command::Resolve(arguments) => resolve::resolve(arguments).await,
        Command::Forward(arguments) => forward::forward(arguments).await,
        Command::Accept(arguments) => accept::accept(arguments).await,
    }
}
