//! Takes a lane's batches to routed records, in order: decode, scan, look up, route. It does no I/O and never blocks;
//! when it must wait, it says for what.

mod group;
mod judge;
mod look_up;
mod naming;
#[cfg(test)]
mod table_tests;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::{Duration, Instant};

use hogshead_topology::plan::{Join, Pipeline};
use hogshead_topology::shape::source;

use self::group::{Group, Member, Scanning, bad_key};
use self::judge::Judge;
use self::look_up::LookUp;
use self::naming::Naming;
use super::layout::{Layouts, Warned};
use crate::error::Result;
use crate::iceberg::landing;
use crate::input::confluent::{SchemaCache, SchemaId};
use crate::input::learnt::{Learner, Lesson};
use crate::input::{Datums, Decoder, Need, Part, Setback, Setting, signs};
use crate::kafka::Batch;
use crate::lane::route::{Routed, Router};
use crate::metrics::METRICS;
use crate::output::named::Saver;
use crate::table::Table;

/// A group ends at this many messages, or at the first that brings it past this many bytes.
const GROUP_MESSAGES: usize = 256;
const GROUP_BYTES: usize = 64 << 10;

/// The caches are bounded only between groups, so a group also ends once it has brought this much of new schemas.
const GROUP_SCHEMA_BYTES: usize = 256 << 10;

/// Against a table with more schemas than this, each row may need a new layout, so a group has no more messages.
const MIXED_GROUP_MESSAGES: usize = 16;

/// A joiner that reads a table from disk gives its thread to the other lanes after this long.
const DISK_TURN: Duration = Duration::from_millis(20);

/// What must happen before the next message can be joined.
pub enum Wait {
    Table { table: Arc<Table>, fresh_as_of: Instant, or_change_from: Option<u64> },
    Schema(Arc<SchemaCache>, SchemaId),
    Columns(Arc<Lesson>),
    Iceberg(landing::Need),
}

impl Wait {
    pub async fn over(&self) -> Result<()> {
        match self {
            Self::Table { table, fresh_as_of, or_change_from } => table.wait(*fresh_as_of, *or_change_from).await,
            Self::Schema(cache, id) => cache.fetch(*id).await,
            Self::Columns(lesson) => lesson.learn().await,
            Self::Iceberg(need) => need.tables.bind(&need.table, &need.base).await,
        }
    }
}

/// All that depends on the schemas met so far.
struct Known {
    values: Decoder,
    /// Only if the topology reads `_key`.
    keys: Option<Decoder>,
    uses_metadata: bool,
    layouts: Layouts,
    /// The layout of the last message, before its joins.
    layout: usize,
}

impl Known {
    fn new(pipeline: &Arc<Pipeline>, setting: &Setting, warned: Warned) -> Self {
        let layouts = Layouts::new(pipeline.clone(), &setting.cache.caches, warned);
        let used = &layouts.get(Layouts::DECLARED).shape.used;
        let decoder = |input, part| Decoder::new(input, part, setting);
        Self {
            values: decoder(&pipeline.input, Part::Value),
            keys: used[source::KEY].then(|| decoder(&pipeline.key_input, Part::Key)),
            uses_metadata: used[source::KAFKA],
            layout: Layouts::DECLARED,
            layouts,
        }
    }

    fn is_over_budget(&self) -> bool {
        self.values.is_over_budget()
            || self.keys.as_ref().is_some_and(Decoder::is_over_budget)
            || self.layouts.is_over_budget()
    }

    #[inline]
    fn schema_bytes(&self) -> usize {
        self.values.held_bytes() + self.keys.as_ref().map_or(0, Decoder::held_bytes)
    }

    /// Leaves a message that has a flaw with no value.
    #[inline(always)]
    fn open(&mut self, batch: &Batch, member: &mut Member, datums: &mut Datums) -> Result<(), Need> {
        let flaw = match (self.values.decode(batch, &member.message, datums), &mut self.keys) {
            (Ok(value @ Some(_)), Some(keys)) => match keys.decode(batch, &member.message, datums) {
                Ok(key) => {
                    (member.value, member.key) = (value, key);
                    return Ok(());
                }
                Err(Setback::Bad(bad)) => bad_key(bad),
                Err(Setback::Needs(need)) => return Err(need),
            },
            (Ok(value), _) => {
                member.value = value;
                return Ok(());
            }
            (Err(Setback::Bad(bad)), _) => bad,
            (Err(Setback::Needs(need)), _) => return Err(need),
        };
        member.flaw = Some(Box::new(flaw));
        Ok(())
    }
}

pub struct Joiner {
    pipeline: Arc<Pipeline>,
    setting: Setting,
    /// Each once, in the order in which every joiner locks them.
    tables: Vec<Arc<Table>>,
    /// For each join, an index into `tables`.
    table_of: Vec<usize>,
    known: Known,
    naming: Option<Naming>,
    datums: Datums,
    metadata: Vec<u8>,
    /// For each join, the current group's rows that could not be borrowed from its table.
    copied_rows: Vec<Vec<u8>>,
    router: Router,
    /// The next message of the current batch.
    next: usize,
    /// Since the last hand-over.
    ignored_fields: u64,
}

pub enum Step {
    /// Call again with the same batch. [`Joiner::take`] comes first.
    Full,
    Wait(Wait),
    /// The batch is finished.
    Done,
}

impl Joiner {
    /// `tables` holds at least those that the pipeline joins, in an order that is the same for every lane.
    pub fn new(
        pipeline: Arc<Pipeline>,
        tables: &[Arc<Table>],
        cache: Arc<SchemaCache>,
        learner: &Arc<Learner>,
        router: Router,
    ) -> Self {
        let setting = Setting::of_stream(&pipeline, &cache, learner);
        let serves = |table: &Table, join: &Join| table.plan.name == join.table.name;
        let tables: Vec<_> = tables.iter().filter(|table| table.serves(&pipeline)).cloned().collect();
        let table_of = pipeline.joins.iter().map(|join| tables.iter().position(|table| serves(table, join)));
        Self {
            table_of: table_of.collect::<Option<_>>().expect("every table of the plan is loaded"),
            known: Known::new(&pipeline, &setting, Warned::default()),
            naming: Naming::new(&pipeline, &cache),
            datums: Datums::default(),
            metadata: Vec::new(),
            copied_rows: vec![Vec::new(); pipeline.joins.len()],
            next: 0,
            ignored_fields: 0,
            pipeline,
            setting,
            tables,
            router,
        }
    }

    /// What has been routed since the last call, if anything has.
    pub fn take(&mut self) -> Option<Routed> {
        let mut routed = self.router.take()?;
        if self.ignored_fields > 0 {
            let counter = METRICS.ignored_fields.with_label_values(&[&self.pipeline.name]);
            counter.inc_by(std::mem::take(&mut self.ignored_fields));
        }
        if let Some(naming) = &mut self.naming {
            routed.tally.schemas.extend(naming.take());
        }
        Some(routed)
    }

    /// For a pipeline that saves the schemas which raw bytes name.
    pub fn schema_saver(&self) -> Option<Arc<Saver>> {
        self.naming.as_ref().map(|naming| naming.saver.clone())
    }

    /// Goes on with `batch`, which must be the same one until [`Step::Done`].
    pub fn advance(&mut self, batch: &Batch) -> Step {
        let first = self.next;
        let step = self.advance_messages(batch);
        self.router.remember(batch, first..self.next);
        if matches!(step, Step::Done) {
            self.next = 0;
            self.router.finish_batch(batch);
        }
        step
    }

    fn advance_messages(&mut self, batch: &Batch) -> Step {
        let turn_ends = self.tables.iter().any(|it| it.read().store.is_on_disk()).then(|| Instant::now() + DISK_TURN);
        let first = self.next;
        while self.next < batch.len() {
            if self.router.is_full() || (self.next > first && turn_ends.is_some_and(|end| Instant::now() > end)) {
                return Step::Full;
            }
            if self.known.is_over_budget() {
                self.known = Known::new(&self.pipeline, &self.setting, std::mem::take(&mut self.known.layouts.warned));
                self.router.forget_layouts();
            }
            let compiled = self.known.layouts.len();
            if let Some(wait) = self.advance_group(batch) {
                return Step::Wait(wait);
            }
            // Chunks hold their targets, which only the writer can bound.
            if self.next < batch.len()
                && self.known.layouts.len() > compiled
                && self.setting.cache.caches.is_over_limit()
            {
                return Step::Full;
            }
        }
        Step::Done
    }

    /// Decodes the next messages, up to one whose schema must be fetched first.
    #[inline(never)]
    fn open_group<'b>(&mut self, batch: &'b Batch) -> (Vec<Member<'b>>, Option<Wait>) {
        self.datums.clear();
        let is_mixed = self.tables.iter().any(|table| table.read().schemas.len() > MIXED_GROUP_MESSAGES);
        let most_messages = if is_mixed { MIXED_GROUP_MESSAGES } else { GROUP_MESSAGES };
        let most_schema_bytes = self.known.schema_bytes() + GROUP_SCHEMA_BYTES;
        let mut members = Vec::with_capacity(most_messages);
        for index in (self.next..batch.len()).take(most_messages) {
            let message = batch.message(index);
            let member = members.push_mut(Member { message, value: None, key: None, records: 0..0, flaw: None });
            if let Some(naming) = &mut self.naming {
                naming.note(batch, &member.message, &mut self.router);
            }
            if let Err(need) = self.known.open(batch, member, &mut self.datums) {
                members.pop();
                let wait = match need {
                    Need::Schema(id) => Wait::Schema(self.setting.cache.clone(), id),
                    Need::Columns(lesson) => Wait::Columns(lesson),
                };
                return (members, Some(wait));
            }
            if self.datums.len_bytes() >= GROUP_BYTES || self.known.schema_bytes() >= most_schema_bytes {
                break;
            }
        }
        (members, None)
    }

    fn advance_group(&mut self, batch: &Batch) -> Option<Wait> {
        // Promise 2: no record meets a table that might lack a write acknowledged before the record was fetched.
        let stale =
            |table: &Arc<Table>| Wait::Table { table: table.clone(), fresh_as_of: batch.fetched, or_change_from: None };
        if let Some(table) = self.tables.iter().find(|table| !table.read().is_fresh_as_of(batch.fetched)) {
            return Some(stale(table));
        }
        let (members, needs_schema) = self.open_group(batch);
        let tables: Vec<_> = self.tables.iter().map(|table| table.read()).collect();
        // A table that is being loaded again may have been emptied meanwhile.
        if let Some(index) = tables.iter().position(|table| !table.is_fresh_as_of(batch.fetched)) {
            return Some(stale(&self.tables[index]));
        }
        let Known { values, keys, uses_metadata, layouts, layout } = &mut self.known;
        for (join, &table) in self.table_of.iter().enumerate() {
            // A miss is written under the table's newest schema.
            if let Some(newest) = tables[table].schemas.last() {
                *layout = layouts.with(*layout, source::FIRST_JOIN + join, newest);
            }
        }

        let mut group = Group::new(members, source::FIRST_JOIN + self.table_of.len());
        group.scan(&Scanning { batch, datums: &self.datums, values, keys: keys.as_ref() }, layouts, layout);
        if *uses_metadata {
            self.metadata.clear();
            self.metadata.shrink_to(1 << 20);
            group.add_metadata(batch, layouts, &mut self.metadata);
        }
        for (join, (&index, buffer)) in self.table_of.iter().zip(&mut self.copied_rows).enumerate() {
            let (pipeline, table, contents) = (&*self.pipeline, &*self.tables[index], &*tables[index]);
            group.look_up(&LookUp { pipeline, join, table, contents, fetched_ms: batch.fetched_ms }, layouts, buffer);
            // A row that the disk failed to give is no miss.
            if !contents.is_fresh_as_of(batch.fetched) {
                return Some(stale(&self.tables[index]));
            }
        }
        group.settle(layouts);

        let judge = Judge { pipeline: &self.pipeline, group: &group, layouts, batch };
        let may_wait = self.pipeline.joins.iter().any(|join| !join.wait.is_zero());
        for member in &group.members {
            if may_wait && let Some((join, deadline)) = judge.must_wait(member, |join| &tables[self.table_of[join]]) {
                let index = self.table_of[join];
                let (table, or_change_from) = (self.tables[index].clone(), Some(tables[index].version));
                return Some(Wait::Table { table, fresh_as_of: deadline, or_change_from });
            }
            let routed = judge.route(member, &mut self.router);
            if routed.is_err()
                && let Some(need) = self.router.take_need()
            {
                return Some(Wait::Iceberg(need));
            }
            let routed = routed.map_err(|bad| signs::explain(bad, &self.pipeline.input, &member.message));
            self.ignored_fields += member.value.as_ref().map_or(0, |value| u64::from(value.ignored_fields));
            self.router.finish_message(batch, &member.message, routed);
            self.next += 1;
            if self.router.is_full() {
                return None;
            }
        }
        needs_schema
    }
}
