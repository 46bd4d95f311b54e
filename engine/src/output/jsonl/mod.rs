//! JSON lines: one object a line. A compressed file is a series of whole frames, which readers join.

use std::sync::Arc;

use hogshead_topology::plan::Compression;
use hogshead_topology::schema::{NodeId, Schema};

use super::admit::{Admission, Form};
use super::compress::{self, Deflate};
use super::{Encoder, FileFormat, Footer, Sink, unscanned};
use crate::avro::json::{JsonWriter, Unions};
use crate::error::{BadMessage, Result};

const FRAME_BYTES: usize = 256 << 10;

/// Text that is not compressed is handed on while it is still in the processor's cache.
const PLAIN_FRAME_BYTES: usize = 12 << 10;

/// Hadoop's snappy reader has a buffer of 256 KiB for a block, compressed or not.
const HADOOP_BLOCK_BYTES: usize = 128 << 10;

pub fn format(schema: Arc<Schema>, compression: Compression) -> Result<Arc<dyn FileFormat>> {
    let lines = Lines {
        root: schema.root(),
        writer: JsonWriter::new(schema.clone(), Unions::Plain).with_sent_keys(),
        compression,
    };
    Ok(Arc::new(Jsonl { lines: Arc::new(lines), admission: Admission::new(schema, &Form::JSON) }))
}

struct Lines {
    root: NodeId,
    writer: JsonWriter,
    compression: Compression,
}

struct Jsonl {
    lines: Arc<Lines>,
    admission: Admission,
}

impl FileFormat for Jsonl {
    fn extension(&self) -> &'static str {
        match self.lines.compression {
            Compression::None => "jsonl",
            Compression::Snappy => "jsonl.snappy",
            Compression::Zstd => "jsonl.zst",
            Compression::Gzip => "jsonl.gz",
        }
    }

    fn open(&self) -> Box<dyn Encoder> {
        Box::new(JsonlEncoder { lines: self.lines.clone(), text: Vec::new() })
    }

    fn safe_bytes(&self) -> usize {
        self.admission.safe_bytes()
    }

    fn admit(&self, datum: &[u8], room_bytes: &mut usize) -> Result<(), BadMessage> {
        self.admission.admit(datum, room_bytes)
    }
}

struct JsonlEncoder {
    lines: Arc<Lines>,
    /// Lines that wait to be compressed.
    text: Vec<u8>,
}

impl JsonlEncoder {
    fn end_frame(&mut self, out: &mut dyn Sink) -> Result<()> {
        let compression = self.lines.compression;
        let is_hadoops = compression == Compression::Snappy;
        for text in self.text.chunks(if is_hadoops { HADOOP_BLOCK_BYTES } else { usize::MAX }) {
            compress::with(compression, Deflate::Gzip, text, |packed| {
                if is_hadoops {
                    out.put([text.len(), packed.len()].map(|size| (size as u32).to_be_bytes()).as_flattened());
                }
                out.put(packed);
            })?;
        }
        self.text.clear();
        self.text.shrink_to(2 * FRAME_BYTES);
        Ok(())
    }
}

impl Encoder for JsonlEncoder {
    fn write(&mut self, mut datums: &[u8], count: usize, out: &mut dyn Sink) -> Result<()> {
        let frame_bytes = if self.lines.compression == Compression::None { PLAIN_FRAME_BYTES } else { FRAME_BYTES };
        for _ in 0..count {
            self.lines.writer.write(self.lines.root, &mut datums, &mut self.text).ok_or_else(unscanned)?;
            self.text.push(b'\n');
            if self.text.len() >= frame_bytes {
                self.end_frame(out)?;
            }
        }
        Ok(())
    }

    fn memory_bytes(&self) -> usize {
        size_of::<Self>() + self.text.capacity()
    }

    fn unflushed_bytes(&self) -> usize {
        if self.lines.compression == Compression::None { self.text.len() } else { self.text.len() / 4 }
    }

    fn flush(&mut self, out: &mut dyn Sink) -> Result<()> {
        self.end_frame(out)?;
        self.text = Vec::new();
        Ok(())
    }

    fn finish(mut self: Box<Self>, out: &mut dyn Sink) -> Result<Footer> {
        self.end_frame(out).map(|()| None)
    }
}
