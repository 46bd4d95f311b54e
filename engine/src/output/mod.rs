//! File formats. Each turns validated Avro datums of one schema into the bytes of a file. Only `schemas` and
//! `named` do I/O.

pub(crate) mod admit;
pub mod avro;
mod compress;
mod far_times;
mod footprint;
pub mod jsonl;
pub mod named;
pub mod parquet;
pub mod schemas;
mod target;

use std::sync::Arc;

use hogshead_topology::plan::{Compression, Format};
use hogshead_topology::schema::Schema;

pub use self::target::{DEAD_LETTERS, Target};
use crate::error::{BadMessage, Error, Result};

/// In a file's metadata. Spark 3 refuses dates before 1582 and times before 1900 unless it knows the file's calendar,
/// and takes any version from 3.1 on to mean the proleptic Gregorian one, which Avro and Parquet prescribe.
const SPARK_CALENDAR_NOTE: (&str, &str) = ("org.apache.spark.version", "3.5.0");

pub fn format_for(schema: Arc<Schema>, format: Format, compression: Compression) -> Result<Arc<dyn FileFormat>> {
    match format {
        Format::Avro => Ok(avro::format(&schema, compression)),
        Format::Parquet => parquet::format(schema, compression),
        Format::Jsonl => jsonl::format(schema, compression),
    }
}

/// A format compiled for one schema and codec, shared by all the files that have them.
pub trait FileFormat: Send + Sync {
    /// With no leading dot, such as `avro` or `jsonl.gz`.
    fn extension(&self) -> &'static str;

    fn open(&self) -> Box<dyn Encoder>;

    /// While the datums of one message come to less than this, [`Self::admit`] can be left out.
    fn safe_bytes(&self) -> usize {
        usize::MAX
    }

    /// Whether [`Self::admit`] refuses some timestamps, and so is also needed for any datum that may have one.
    fn limits_times(&self) -> bool {
        false
    }

    /// Refuses a datum that the format cannot hold, while its message can still become a dead letter. Takes
    /// about what the datum grows to from `room_bytes`, and refuses it too if that runs out.
    fn admit(&self, _datum: &[u8], _room_bytes: &mut usize) -> Result<(), BadMessage> {
        Ok(())
    }
}

/// Takes a file's bytes in order.
pub trait Sink: Send {
    fn put(&mut self, bytes: &[u8]);
}

impl Sink for Vec<u8> {
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

/// Encodes one file. Every method gives the bytes that are ready to `out`.
pub trait Encoder: Send {
    /// `datums` holds `count` admitted datums, end to end.
    fn write(&mut self, datums: &[u8], count: usize, out: &mut dyn Sink) -> Result<()>;

    /// All the memory that this encoder holds. It is asked after every write, so it must be quick.
    fn memory_bytes(&self) -> usize;

    /// About how many bytes [`Self::flush`] would give.
    fn unflushed_bytes(&self) -> usize;

    /// Ends the current block or row group, and frees its memory.
    fn flush(&mut self, out: &mut dyn Sink) -> Result<()>;

    fn finish(self: Box<Self>, out: &mut dyn Sink) -> Result<Footer>;
}

/// Only Parquet has one.
pub type Footer = Option<::parquet::file::metadata::ParquetMetaData>;

/// An encoder was given bytes that the scanner and [`FileFormat::admit`] should have refused.
fn unscanned() -> Error {
    Error::Stop("a record does not match its output's schema; this is a bug in Hogshead".into())
}
