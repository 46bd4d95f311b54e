//! Sends each joined record to the files of the outputs that select it, and each bad message to the dead letters.
//! A message is all or nothing.

mod calendar;
mod chunks;
mod datum;
mod folder;
mod landings;
mod places;
mod routed;
mod trim;

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;
use hogshead_topology::plan::{Expression, Output, Pipeline};
use hogshead_topology::shape::Unnest;

pub use self::calendar::Calendar;
use self::chunks::Chunks;
pub use self::chunks::{Address, Chunk, FileKey, Stats, Stream};
use self::datum::Datum;
pub use self::folder::Folder;
use self::landings::Landings;
use self::places::{Outlet, Places, bad_time};
pub use self::routed::{Routed, Tally};
use crate::avro::binary::write_bytes;
use crate::avro::scalar::Scalar;
use crate::avro::scan::Items;
use crate::avro::time;
use crate::commit::watermark::{Time, Vote};
use crate::commit::{MAX_FILES, PartitionProgress};
use crate::error::{BadMessage, Dropped, Reason};
use crate::iceberg::landing::{Need, Tables};
use crate::input::confluent::{Registered, SchemaId};
use crate::kafka::{Batch, LastRead, Message};
pub(crate) use crate::lane::expression::Filter;
use crate::lane::expression::{Columns, Evaluator};
use crate::lane::markers::MarkerState;
use crate::lane::record::Record;
use crate::limits;
use crate::metrics::Throttle;
use crate::output::{DEAD_LETTERS, Target};

/// A hand-over is due once it is for this many files.
const CHUNKS: usize = 256;

/// What each element of an `unnest` counts as, at least.
const ELEMENT_BYTES: usize = 16;

pub struct Router {
    pipeline: Arc<Pipeline>,
    /// By output, for the table form of `where`.
    filters: Vec<Vec<Filter>>,
    columns: Columns,
    places: Places,
    landings: Landings,
    chunks: Chunks,
    full_bytes: usize,
    positions: Vec<PartitionProgress>,
    /// By slot, as the positions are.
    votes: Vec<Vote>,
    has_news: bool,
    tally: Tally,
    /// Of the current message.
    dropped: [u64; 3],
    look_ups: Vec<[u64; 2]>,
    last_ms: Option<i64>,
    /// What it may still grow by, in formats that are wordier than Avro and through `unnest`.
    room_bytes: usize,
    marked: Arc<MarkerState>,
    saved_schemas: HashSet<SchemaId>,
    dead_letters: Arc<Target>,
    days: Calendar,
    warnings: Throttle,
}

impl Router {
    /// `positions` has one entry for each of the lane's partitions. A hand-over is due at `full_bytes`.
    pub fn new(
        pipeline: Arc<Pipeline>,
        positions: Vec<PartitionProgress>,
        marked: Arc<MarkerState>,
        full_bytes: usize,
    ) -> Self {
        let zone = &pipeline.time_zone;
        let filters = |output: &Output| {
            output.filter.iter().flat_map(Expression::conditions).map(|it| Filter::new(&it.test, zone)).collect()
        };
        Self {
            filters: pipeline.outputs.iter().map(filters).collect(),
            columns: Columns::default(),
            places: Places::new(pipeline.clone()),
            landings: Landings::default(),
            chunks: Chunks::default(),
            votes: vec![Vote::default(); positions.len()],
            has_news: false,
            tally: Tally { look_ups: vec![[0; 2]; pipeline.joins.len()], ..Tally::default() },
            dropped: [0; 3],
            look_ups: vec![[0; 2]; pipeline.joins.len()],
            last_ms: None,
            room_bytes: limits::DECODED_BYTES,
            saved_schemas: HashSet::default(),
            dead_letters: Arc::new(Target::of_dead_letters()),
            days: Calendar::new("%Y-%m-%d", zone),
            warnings: Throttle::default(),
            pipeline,
            positions,
            marked,
            full_bytes,
        }
    }

    /// With those of each Iceberg output.
    #[must_use]
    pub fn into_tables(self, tables: &[Arc<Tables>]) -> Self {
        Self { landings: Landings::new(self.pipeline.outputs.len(), tables), ..self }
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.chunks.bytes >= self.full_bytes || self.chunks.len() >= CHUNKS
    }

    pub(crate) fn take(&mut self) -> Option<Routed> {
        if !std::mem::take(&mut self.has_news) {
            return None;
        }
        self.forget_layouts();
        let fresh = Tally { look_ups: vec![[0; 2]; self.pipeline.joins.len()], ..Tally::default() };
        let tally = std::mem::replace(&mut self.tally, fresh);
        Some(Routed { chunks: self.chunks.take(), positions: self.positions.clone(), tally })
    }

    /// Layouts are about to be numbered anew.
    pub(crate) fn forget_layouts(&mut self) {
        self.places.forget();
        self.landings.forget();
    }

    /// These messages of the batch are finished.
    pub(crate) fn remember(&mut self, batch: &Batch, finished: Range<usize>) {
        for (slot, last) in batch.last_reads(finished) {
            self.positions[slot].last_read = Some(last);
        }
    }

    /// All the batch's messages are finished.
    pub(crate) fn finish_batch(&mut self, batch: &Batch) {
        for &(slot, next_offset) in &batch.reached {
            let position = &mut self.positions[slot];
            position.next_offset = position.next_offset.max(next_offset);
            self.has_news = true;
        }
        for &(slot, last) in &batch.adopted {
            self.positions[slot].last_read = LastRead::later(self.positions[slot].last_read, last);
            self.has_news = true;
        }
        for &slot in &batch.quiet {
            self.has_news |= Vote::settle(&mut self.positions[slot]);
        }
    }

    pub(crate) fn has_saved(&self, id: SchemaId) -> bool {
        self.saved_schemas.contains(&id)
    }

    pub(crate) fn save_schema(&mut self, id: SchemaId, schema: Arc<Registered>) {
        self.saved_schemas.insert(id);
        self.tally.schemas.push((id, schema));
    }

    #[inline]
    pub(crate) fn count_look_up(&mut self, join: usize, is_match: bool) {
        self.look_ups[join][usize::from(is_match)] += 1;
    }

    pub(crate) fn drop_record(&mut self, reason: Dropped) {
        self.dropped[reason as usize] += 1;
    }

    /// If a message has failed only for want of this, all that was routed for it is undone. Route it again later.
    #[cold]
    pub(crate) fn take_need(&mut self) -> Option<Need> {
        let need = self.landings.need.take()?;
        self.chunks.undo_message();
        self.look_ups.fill([0; 2]);
        (self.dropped, self.last_ms, self.room_bytes) = ([0; 3], None, limits::DECODED_BYTES);
        Some(need)
    }

    /// Keeps all that was routed for the message, or replaces it with a dead letter.
    #[inline]
    pub(crate) fn finish_message(&mut self, batch: &Batch, message: &Message, routed: Result<(), BadMessage>) {
        let (dropped, last_ms) = (std::mem::take(&mut self.dropped), self.last_ms.take());
        self.room_bytes = limits::DECODED_BYTES;
        let position = &mut self.positions[message.slot];
        position.next_offset = message.offset + 1;
        // A message that gave no record still has a time, where that is Kafka's.
        let event_ms = last_ms.or_else(|| message.timestamp_ms.filter(|_| self.pipeline.event_time.is_none()));
        self.votes[message.slot].count(position, Time::of(event_ms, message.timestamp_ms, batch.fetched_ms));
        match routed {
            Ok(()) => self.tally.dropped.iter_mut().zip(dropped).for_each(|(total, count)| *total += count),
            Err(bad) => self.dead_letter(batch, message, &bad),
        }
        for (total, counts) in self.tally.look_ups.iter_mut().zip(&mut self.look_ups) {
            let [misses, matches] = std::mem::take(counts);
            *total = [total[0] + misses, total[1] + matches];
        }
        self.chunks.keep_message();
        self.tally.messages += 1;
        self.tally.value_bytes += message.value.unwrap_or_default().len() as u64;
        self.has_news = true;
    }

    #[cold]
    fn dead_letter(&mut self, batch: &Batch, message: &Message, bad: &BadMessage) {
        self.chunks.undo_message();
        let (partition, reason) = (&batch.partitions[message.slot], bad.reason.name());
        if self.warnings.allows() {
            // The detail may quote the record, so it stays in the dead letter.
            let (pipeline, field) = (&self.pipeline.name, bad.field.as_deref());
            tracing::warn!(pipeline, %partition, offset = message.offset, reason, field, "a dead letter");
        }
        let time_ms = self.kafka_time(message, batch.fetched_ms).unwrap_or(batch.fetched_ms);
        let folder = format!("{DEAD_LETTERS}/reason={reason}/day={}", self.days.text(time_ms));
        let (stream, target) = (Stream::DeadLetters(bad.reason), self.dead_letters.clone());
        let chunk = self.chunks.open(Address { stream, target, folder, due_ms: None, landing: None });
        self.chunks.push(chunk, Stats::one(time_ms, false), |out| {
            message.write_raw(partition, out);
            write_bytes(out, bad.detail.as_bytes());
        });
    }

    #[inline]
    fn kafka_time(&self, message: &Message, fetched_ms: i64) -> Option<i64> {
        let unit = Some(hogshead_topology::plan::TimeUnit::Millis);
        time::millis(Scalar::Integer(message.timestamp_ms.unwrap_or(fetched_ms)), unit, &self.pipeline.time_zone)
    }

    /// The record's event time, which counts towards the watermark whatever becomes of the record.
    #[inline(always)]
    pub(crate) fn note_time(&mut self, record: &Record, fetched_ms: i64) -> Option<i64> {
        let time_ms = match &record.layout.shape.event_time {
            Some(operand) => {
                time::millis(record.time(operand), self.pipeline.event_time_unit, &self.pipeline.time_zone)
            }
            None => self.kafka_time(record.message, fetched_ms),
        };
        self.last_ms = time_ms.or(self.last_ms);
        time_ms
    }

    /// `layout` numbers the record's layout.
    #[inline]
    pub(crate) fn route(&mut self, record: &Record, layout: usize, fetched_ms: i64) -> Result<(), BadMessage> {
        let targets = record.layout.targets.as_ref().expect("a routed record's layout is settled");
        let targets = targets.as_ref().map_err(BadMessage::clone)?;
        let time_ms = self.note_time(record, fetched_ms).ok_or_else(|| self.bad_event_time(record))?;
        let mut is_selected = false;
        for (output, (shape, target)) in record.layout.shape.outputs.iter().zip(targets).enumerate() {
            let to = Outlet { layout, output, shape, target, time_ms };
            match &shape.unnest {
                None => is_selected |= self.write(record, &to)?,
                Some(Unnest::Missing) => {}
                Some(Unnest::Array { array, .. }) => {
                    let scanner = record.layout.element_scanners[output].as_ref();
                    let Some((bytes, scanner)) = record.bytes(array).zip(scanner) else { continue };
                    let (mut items, mut spans) = (Items::new(record.schema(array), array.node, bytes), Vec::new());
                    while let Some(element) = items.next(scanner, &mut spans) {
                        // Elements that take no bytes, and that the output passes over, still take time.
                        self.room_bytes =
                            self.room_bytes.checked_sub(ELEMENT_BYTES).ok_or_else(limits::outputs_too_large)?;
                        is_selected |= self.write(&Record { element: (element, &spans), ..*record }, &to)?;
                        spans.clear();
                    }
                }
            }
        }
        if !is_selected {
            self.drop_record(Dropped::Filtered);
        }
        Ok(())
    }

    #[cold]
    fn bad_event_time(&self, record: &Record) -> BadMessage {
        match self.pipeline.event_time.as_ref().zip(record.layout.shape.event_time.as_ref()) {
            Some((field, operand)) => bad_time(&format!("`{field}`"), record.scalar(operand)).at(field),
            None => bad_time("the Kafka timestamp", record.message.timestamp_ms.map_or(Scalar::Null, Scalar::Integer)),
        }
    }

    /// Returns whether the output selects the record.
    #[inline(always)]
    fn write(&mut self, record: &Record, to: &Outlet) -> Result<bool, BadMessage> {
        if let Some(filter) = &to.shape.filter
            && !Evaluator::new(record, &self.filters[to.output]).holds(filter)?
        {
            return Ok(false);
        }
        if !to.shape.computed.is_empty() {
            self.columns.compute(record, &to.shape.computed)?;
        }
        let row = Datum { record, shape: to.shape, columns: &self.columns };
        if self.landings.serves(to.output) {
            let chunk = self.landings.chunk_for(&mut self.chunks, &row, to, &mut self.room_bytes)?;
            self.chunks.push(chunk, Stats::one(to.time_ms, false), |out| out.extend_from_slice(&self.landings.datum));
            return self.check_limits().map(|()| true);
        }
        let mut chunk = self.places.chunk_for(&mut self.chunks, &row, to, false)?;
        let is_late = self.chunks.address(chunk).due_ms.is_some_and(|due_ms| {
            let own_ms = self.positions[record.message.slot].watermark_ms.unwrap_or(i64::MIN);
            own_ms.max(self.marked.up_to_ms()) >= due_ms
        });
        if is_late && self.pipeline.outputs[to.output].marker.as_ref().is_some_and(|it| it.late_folder.is_some()) {
            chunk = self.places.chunk_for(&mut self.chunks, &row, to, true)?;
        }
        let before = self.chunks.message_bytes;
        let mut written = Ok(());
        let stats = Stats::one(to.time_ms, is_late);
        let datum = self.chunks.push(chunk, stats, |out| written = row.write(&to.shape.pieces, out));
        written.map_err(|bad| *bad)?;
        if to.target.may_refuse(datum, before) {
            to.target.format.admit(datum, &mut self.room_bytes)?;
        }
        self.check_limits().map(|()| true)
    }

    #[inline(always)]
    fn check_limits(&self) -> Result<(), BadMessage> {
        if self.chunks.message_bytes > limits::DECODED_BYTES {
            return Err(limits::outputs_too_large());
        }
        if self.chunks.touched() > MAX_FILES {
            let detail = format!("its records would go to more than {} files", MAX_FILES);
            return Err(BadMessage::new(Reason::TooLarge, detail));
        }
        Ok(())
    }
}
