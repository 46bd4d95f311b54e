//! Everything between a Kafka message and a published file, with no knowledge of actors.
//!
//! The modules are layers, listed from the bottom. Each imports only those before it.

pub mod error;

pub mod limits;

mod aws;
pub mod clock;
mod hash;
pub mod http;
mod memops;
pub mod metrics;

pub mod memory;

pub mod avro;

pub mod kafka;

pub mod rest;

pub mod store;

pub mod commit;

pub mod input;

pub mod output;

pub mod iceberg;

pub mod table;

pub mod lane;

pub mod tools;

pub use error::{Error, Result};
