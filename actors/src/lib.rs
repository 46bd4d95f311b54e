//! The actors that run a plan.
//!
//! ```text
//! loader ──> table
//!              │
//! consumer ──> joiner ──> writer ──> committer      one lane, under one supervisor
//! ```
//!
//! Joiners and writers compute, and share one thread for each core. A consumer blocks in librdkafka, and a loader may
//! block on its disk, so each has a plain thread.
//! Supervisors and committers only wait, and run on the caller's runtime with the stores' I/O.

mod activity;
mod arrivals;
mod backlog;
mod consumer;
mod context;
mod dead_letters;
pub mod health;
mod iceberg;
mod lane;
mod pipeline;
mod process;
mod rate_limit;
mod retry;
mod scope;
mod table;
mod threads;

pub use context::Options;
pub use process::run;
