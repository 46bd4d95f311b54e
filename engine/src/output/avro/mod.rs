//! Avro container files. Datums are already in their final form, so this only frames and compresses them.

use std::sync::Arc;

use hogshead_topology::plan::Compression;
use hogshead_topology::schema::Schema;

use super::compress::{self, Deflate};
use super::{Encoder, FileFormat, Footer, SPARK_CALENDAR_NOTE, Sink};
use crate::avro::binary::{write_bytes, write_long};
use crate::error::Result;

/// Fewer bytes than this wait for more, since they would compress poorly.
const BLOCK_BYTES: usize = 48 << 10;

/// Without it, Hive and Trino show each timestamp on their own server's clock.
const TIME_ZONE_NOTE: (&str, &str) = ("writer.time.zone", "UTC");

pub fn format(schema: &Schema, compression: Compression) -> Arc<dyn FileFormat> {
    with_notes(&schema.to_json().to_string(), compression, &[SPARK_CALENDAR_NOTE, TIME_ZONE_NOTE])
}

/// `notes` go into each file's header.
pub fn with_notes(schema: &str, compression: Compression, notes: &[(&str, &str)]) -> Arc<dyn FileFormat> {
    let codec = match compression {
        Compression::None => "null",
        Compression::Snappy => "snappy",
        Compression::Zstd => "zstandard",
        Compression::Gzip => "deflate",
    };
    let mut header = b"Obj\x01".to_vec();
    let notes = [&[("avro.schema", schema), ("avro.codec", codec)], notes].concat();
    write_long(&mut header, notes.len() as i64);
    for (key, value) in notes {
        write_bytes(&mut header, key.as_bytes());
        write_bytes(&mut header, value.as_bytes());
    }
    write_long(&mut header, 0);
    Arc::new(Avro { header: header.into(), compression })
}

struct Avro {
    header: Arc<[u8]>,
    compression: Compression,
}

impl FileFormat for Avro {
    fn extension(&self) -> &'static str {
        "avro"
    }

    fn open(&self) -> Box<dyn Encoder> {
        let marker = uuid::Uuid::new_v4().into_bytes();
        let header = Some(self.header.clone());
        Box::new(AvroEncoder { header, compression: self.compression, marker, waiting: Vec::new(), waiting_count: 0 })
    }
}

struct AvroEncoder {
    /// Until it has been written.
    header: Option<Arc<[u8]>>,
    compression: Compression,
    marker: [u8; 16],
    waiting: Vec<u8>,
    waiting_count: usize,
}

impl AvroEncoder {
    fn write_block(&mut self, datums: &[u8], count: usize, out: &mut dyn Sink) -> Result<()> {
        if let Some(header) = self.header.take() {
            out.put(&header);
            out.put(&self.marker);
        }
        if count == 0 {
            return Ok(());
        }
        let checksum = (self.compression == Compression::Snappy).then(|| crc32fast::hash(datums).to_be_bytes());
        let checksum = checksum.as_slice().as_flattened();
        compress::with(self.compression, Deflate::Bare, datums, |packed| {
            let mut sizes = Vec::new();
            write_long(&mut sizes, count as i64);
            write_long(&mut sizes, (packed.len() + checksum.len()) as i64);
            [&sizes, packed, checksum, &self.marker].into_iter().for_each(|bytes| out.put(bytes));
        })
    }
}

impl Encoder for AvroEncoder {
    fn write(&mut self, datums: &[u8], count: usize, out: &mut dyn Sink) -> Result<()> {
        if datums.len() >= BLOCK_BYTES {
            self.flush(out)?;
            return self.write_block(datums, count, out);
        }
        self.waiting.extend_from_slice(datums);
        self.waiting_count += count;
        if self.waiting.len() >= BLOCK_BYTES { self.flush(out) } else { Ok(()) }
    }

    fn memory_bytes(&self) -> usize {
        self.waiting.capacity()
    }

    fn unflushed_bytes(&self) -> usize {
        self.waiting.len()
    }

    fn flush(&mut self, out: &mut dyn Sink) -> Result<()> {
        let (datums, count) = (std::mem::take(&mut self.waiting), std::mem::take(&mut self.waiting_count));
        self.write_block(&datums, count, out)
    }

    fn finish(mut self: Box<Self>, out: &mut dyn Sink) -> Result<Footer> {
        self.flush(out).map(|()| None)
    }
}
