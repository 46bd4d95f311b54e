//! Finds the file that a record belongs in, for an Iceberg output: its table first, and then its partition.

use std::sync::Arc;

use foldhash::HashMap;
use hogshead_topology::plan::PathPart;

use super::chunks::{Address, Chunks, Stream};
use super::datum::Datum;
use super::places::{CACHE_BYTES, ENTRY_BYTES, Outlet};
use crate::avro::binary::write_long;
use crate::avro::scalar::Scalar;
use crate::error::{BadMessage, Reason};
use crate::iceberg::landing::name::{NAME_BYTES, push_to_table_name};
use crate::iceberg::landing::{Binding, Landing, Need, Scratch, Tables};

#[derive(Default)]
pub struct Landings {
    /// By output. Empty in a preview, where an Iceberg output's records go to folders like any others.
    tables: Vec<Option<Arc<Tables>>>,
    bindings: Vec<Arc<Binding>>,
    /// From the bytes that decide a record's table to an index into `bindings`.
    by_table: HashMap<Box<[u8]>, usize>,
    /// From that index and a partition to its chunk.
    by_partition: HashMap<Box<[u8]>, usize>,
    cached_bytes: usize,
    /// By output that has just one table: the last record's layout, and its index into `bindings`.
    last_layouts: Vec<Option<(usize, usize)>>,
    key: Vec<u8>,
    scratch: Scratch,
    /// The current record, as its table takes it.
    pub datum: Vec<u8>,
    /// Set when a message fails only because a binding is not there yet.
    pub need: Option<Need>,
}

impl Landings {
    pub fn new(outputs: usize, tables: &[Arc<Tables>]) -> Self {
        let of_output = |output| tables.iter().find(|it| it.lake.output_index == output).cloned();
        Self { tables: (0..outputs).map(of_output).collect(), last_layouts: vec![None; outputs], ..Self::default() }
    }

    #[inline]
    pub fn serves(&self, output: usize) -> bool {
        self.tables.get(output).is_some_and(Option::is_some)
    }

    /// Chunks or layouts are about to be numbered anew. This is also when a lane gets a table's newer binding.
    pub fn forget(&mut self) {
        self.bindings.clear();
        self.last_layouts.fill(None);
        self.by_table.clear();
        self.by_partition.clear();
        self.cached_bytes = 0;
        for buffer in [&mut self.key, &mut self.datum] {
            buffer.clear();
            buffer.shrink_to(CACHE_BYTES);
        }
    }

    /// Leaves the record in `self.datum`, admitted by its table's format.
    #[inline]
    pub fn chunk_for(
        &mut self,
        chunks: &mut Chunks,
        row: &Datum,
        to: &Outlet,
        room_bytes: &mut usize,
    ) -> Result<usize, BadMessage> {
        if self.cached_bytes > CACHE_BYTES {
            self.forget();
        }
        let index = match self.last_layouts[to.output] {
            Some((layout, index)) if layout == to.layout => index,
            _ => self.binding_for(row, to)?,
        };
        let binding = &self.bindings[index];
        self.datum.clear();
        row.write(&to.shape.pieces, &mut self.datum).map_err(|bad| *bad)?;
        if binding.adds_event_time {
            write_long(&mut self.datum, to.time_ms);
        }
        if binding.target.may_refuse(&self.datum, chunks.message_bytes) {
            binding.target.format.admit(&self.datum, room_bytes)?;
        }
        self.key.clear();
        self.key.extend_from_slice(&(index as u32).to_le_bytes());
        binding.push_partition(&self.datum, &mut self.scratch, &mut self.key)?;
        match self.by_partition.get(&self.key[..]) {
            Some(&chunk) => Ok(chunk),
            None => Ok(self.open_chunk(chunks, index, to)),
        }
    }

    #[cold]
    fn open_chunk(&mut self, chunks: &mut Chunks, index: usize, to: &Outlet) -> usize {
        let landing = Landing { binding: self.bindings[index].clone(), partition: self.key[size_of::<u32>()..].into() };
        let (target, folder) = (landing.binding.target.clone(), landing.folder());
        let address =
            Address { stream: Stream::Output(to.output), target, folder, due_ms: None, landing: Some(landing.into()) };
        let chunk = chunks.open(address);
        self.cached_bytes += ENTRY_BYTES + self.key.len();
        self.by_partition.insert(self.key[..].into(), chunk);
        chunk
    }

    #[inline(never)]
    fn binding_for(&mut self, row: &Datum, to: &Outlet) -> Result<usize, BadMessage> {
        self.key.clear();
        self.key.extend_from_slice(&((to.layout as u64) << 32 | to.output as u64).to_le_bytes());
        for value in to.shape.path.iter().flatten() {
            let start = self.key.len();
            row.scalar(value).write_text(&mut self.key);
            self.key.extend_from_slice(&(self.key.len() - start).to_le_bytes());
        }
        let index = match self.by_table.get(&self.key[..]) {
            Some(&index) => index,
            None => self.find_binding(row, to)?,
        };
        if to.shape.path.iter().all(Option::is_none) {
            self.last_layouts[to.output] = Some((to.layout, index));
        }
        Ok(index)
    }

    #[cold]
    fn find_binding(&mut self, row: &Datum, to: &Outlet) -> Result<usize, BadMessage> {
        let tables = self.tables[to.output].as_ref().expect("only an Iceberg output comes here");
        let table = table_name(tables, row, to)?;
        let Some(bound) = tables.find(&table, to.target) else {
            self.need = Some(Need { tables: tables.clone(), table, base: to.target.clone() });
            return Err(BadMessage::new(Reason::BadSchema, "its table has not been loaded"));
        };
        self.bindings.push(bound?);
        self.cached_bytes += ENTRY_BYTES + self.key.len();
        self.by_table.insert(self.key[..].into(), self.bindings.len() - 1);
        Ok(self.bindings.len() - 1)
    }
}

fn table_name(tables: &Tables, row: &Datum, to: &Outlet) -> Result<String, BadMessage> {
    if let Some(only) = &tables.lake.only_table {
        return Ok(only.clone());
    }
    let (output, mut name) = (tables.lake.output(), String::new());
    for (part, value) in output.path.iter().zip(&to.shape.path) {
        let field = match part {
            PathPart::Value(field) => field,
            PathPart::Text(text) => {
                name.push_str(text);
                continue;
            }
            PathPart::Time { .. } => unreachable!("a table's name holds no time"),
        };
        let text = value.as_ref().map_or(Scalar::Null, |value| row.scalar(value)).to_text();
        push_to_table_name(&mut name, &text);
        if text.is_empty() || name.len() > NAME_BYTES {
            let detail =
                format!("`{field}` names the table of output `{}`, but is null, empty or too long", output.name);
            return Err(BadMessage::new(Reason::Unrepresentable, detail).at(field));
        }
    }
    Ok(name)
}
