//! The memory that a compiled format takes, and how a lane's writer comes to count it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use hogshead_topology::schema::{Kind, Schema};

use super::{Encoder, FileFormat, Footer, Sink};
use crate::error::{BadMessage, Result};

/// What a target takes whatever its schema.
pub const TARGET_BYTES: usize = 1 << 10;

/// For each node of a schema: its name as JSON text, and its bounds for admission.
const NODE_BYTES: usize = 64;

/// A Parquet column's type, descriptor and step; and each name in its path, beside the text.
const COLUMN_BYTES: usize = 448;
const PATH_NAME_BYTES: usize = 40;

/// Past these, Parquet gets JSON in place of columns.
const MOST_COLUMNS: usize = 10_000;
const MOST_DEPTH: usize = 32;

/// With the schema, which it keeps.
pub fn of_json_writer(schema: &Schema) -> usize {
    schema.memory_bytes() + schema.node_count() * NODE_BYTES
}

/// A named type has columns of its own at each place where it is used.
pub fn of_columns(schema: &Schema) -> usize {
    let (mut columns, mut bytes) = (0, 0);
    // Each type, with the records around it and the bytes of its path.
    let mut open = vec![(schema.root(), Vec::new(), 0)];
    while let Some((id, mut around, path_bytes)) = open.pop().filter(|_| columns < MOST_COLUMNS) {
        match schema.kind(id) {
            Kind::Null => {}
            Kind::Union(branches) => open.extend(branches.iter().map(|&it| (it, around.clone(), path_bytes))),
            Kind::Array(inner) | Kind::Map(inner) => open.push((*inner, around, path_bytes + 2 * PATH_NAME_BYTES)),
            Kind::Record { fields, .. } if around.len() < MOST_DEPTH && !around.contains(&id) => {
                around.push(id);
                let path_bytes = path_bytes + PATH_NAME_BYTES;
                open.extend(fields.iter().map(|field| (field.node, around.clone(), path_bytes + field.name.len())));
                (columns, bytes) = (columns + 1, bytes + COLUMN_BYTES);
            }
            _ => (columns, bytes) = (columns + 1, bytes + COLUMN_BYTES + path_bytes),
        }
    }
    bytes
}

/// A format whose first open file counts the format's memory as its own. Only a commit closes that file, so a writer
/// that holds too many schemas runs short and commits, as it does with too many folders.
pub struct Counted {
    format: Arc<dyn FileFormat>,
    bytes: usize,
    open_files: Arc<AtomicUsize>,
}

impl Counted {
    pub fn new(format: Arc<dyn FileFormat>, bytes: usize) -> Self {
        Self { format, bytes, open_files: Arc::default() }
    }
}

impl FileFormat for Counted {
    fn extension(&self) -> &'static str {
        self.format.extension()
    }

    fn open(&self) -> Box<dyn Encoder> {
        let format_bytes = if self.open_files.fetch_add(1, Relaxed) == 0 { self.bytes } else { 0 };
        Box::new(CountedEncoder { encoder: self.format.open(), format_bytes, _open: Open(self.open_files.clone()) })
    }

    fn safe_bytes(&self) -> usize {
        self.format.safe_bytes()
    }

    fn limits_times(&self) -> bool {
        self.format.limits_times()
    }

    fn admit(&self, datum: &[u8], room_bytes: &mut usize) -> Result<(), BadMessage> {
        self.format.admit(datum, room_bytes)
    }
}

/// One of [`Counted::open_files`].
struct Open(Arc<AtomicUsize>);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

struct CountedEncoder {
    encoder: Box<dyn Encoder>,
    format_bytes: usize,
    _open: Open,
}

impl Encoder for CountedEncoder {
    fn write(&mut self, datums: &[u8], count: usize, out: &mut dyn Sink) -> Result<()> {
        self.encoder.write(datums, count, out)
    }

    fn memory_bytes(&self) -> usize {
        self.encoder.memory_bytes() + self.format_bytes
    }

    fn unflushed_bytes(&self) -> usize {
        self.encoder.unflushed_bytes()
    }

    fn flush(&mut self, out: &mut dyn Sink) -> Result<()> {
        self.encoder.flush(out)
    }

    fn finish(self: Box<Self>, out: &mut dyn Sink) -> Result<Footer> {
        self.encoder.finish(out)
    }
}
