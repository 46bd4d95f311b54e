//! Finds the file that a record belongs in, from its output's path.

use std::sync::Arc;

use foldhash::HashMap;
use hogshead_topology::plan::{Output, PathPart, Pipeline};
use hogshead_topology::shape::{Operand, OutputShape, PathValue};

use super::chunks::{Address, Chunks, Stream};
use super::datum::Datum;
use super::{Calendar, Folder};
use crate::avro::binary::write_bytes;
use crate::avro::scalar::Scalar;
use crate::avro::time;
use crate::error::{BadMessage, Reason};
use crate::output::Target;

/// The cache of folders is emptied at this size. Many values can name one folder, and a value can be of any length.
pub const CACHE_BYTES: usize = 128 << 10;

/// What an entry of the cache costs beside its key.
pub const ENTRY_BYTES: usize = 64;

pub struct Places {
    pipeline: Arc<Pipeline>,
    /// By output, one for each part of the path that is a time.
    calendars: Vec<Vec<Option<Calendar>>>,
    /// From the bytes that decide a record's folder to its chunk, so that few records pay for naming one.
    by_values: HashMap<Box<[u8]>, usize>,
    cached_bytes: usize,
    values: Vec<u8>,
}

impl Places {
    pub fn new(pipeline: Arc<Pipeline>) -> Self {
        let calendar = |part: &PathPart| match part {
            PathPart::Time { format, .. } => Some(Calendar::new(format, &pipeline.time_zone)),
            _ => None,
        };
        let calendars =
            pipeline.outputs.iter().map(|Output { path, .. }| path.iter().map(calendar).collect()).collect();
        Self { pipeline, calendars, by_values: HashMap::default(), cached_bytes: 0, values: Vec::new() }
    }

    /// Chunks or layouts are about to be numbered anew.
    pub fn forget(&mut self) {
        self.by_values.clear();
        self.cached_bytes = 0;
        self.values.clear();
        self.values.shrink_to(CACHE_BYTES);
    }

    #[inline(always)]
    pub fn chunk_for(
        &mut self,
        chunks: &mut Chunks,
        datum: &Datum,
        to: &Outlet,
        in_late_folder: bool,
    ) -> Result<usize, BadMessage> {
        self.values.clear();
        self.values
            .extend(((to.layout as u64) << 32 | (to.output as u64) << 1 | u64::from(in_late_folder)).to_le_bytes());
        for (part, (operand, calendar)) in to.shape.path.iter().zip(&mut self.calendars[to.output]).enumerate() {
            match (operand, calendar) {
                (None, None) => {}
                (_, Some(calendar)) => {
                    let time_ms = to.time_of(&self.pipeline, datum, part)?;
                    self.values.extend(time_ms.map_or(i64::MIN, |time| calendar.bucket_start(time)).to_le_bytes());
                }
                // Avro's values end by themselves, so different ones never run together as the same bytes.
                (Some(PathValue::Field(Operand::Slot(slot))), None) => {
                    let bytes = datum.record.bytes(slot);
                    self.values.push(bytes.is_some().into());
                    self.values.extend_from_slice(bytes.unwrap_or_default());
                }
                (Some(PathValue::Field(Operand::Header(name))), None) => {
                    write_bytes(&mut self.values, datum.record.message.header(name.as_bytes()).unwrap_or_default());
                }
                (Some(PathValue::Field(Operand::Text(_) | Operand::Missing)), None) => {}
                (Some(PathValue::Computed(column)), None) => {
                    self.values.extend_from_slice(datum.columns.bytes(*column))
                }
            }
        }
        match self.by_values.get(&self.values[..]) {
            Some(&chunk) => Ok(chunk),
            None => self.open_chunk(chunks, datum, to, in_late_folder),
        }
    }

    #[cold]
    fn open_chunk(
        &mut self,
        chunks: &mut Chunks,
        datum: &Datum,
        to: &Outlet,
        in_late_folder: bool,
    ) -> Result<usize, BadMessage> {
        let (output, calendars) = (&self.pipeline.outputs[to.output], &self.calendars[to.output]);
        let (mut folder, mut ends_ms) = (Folder::default(), Vec::new());
        for (index, part) in output.path.iter().enumerate() {
            match (part, &to.shape.path[index], &calendars[index]) {
                (PathPart::Text(text), ..) => folder.push_text(text),
                (_, operand, Some(calendar)) => {
                    let time_ms = to.time_of(&self.pipeline, datum, index)?;
                    folder.push_time(&time_ms.map(|time| calendar.text(time)).unwrap_or_default());
                    if operand.is_none() && output.marker.is_some() {
                        ends_ms.extend(calendar.next_change(to.time_ms));
                    }
                }
                (_, operand, None) => {
                    folder.push_value(&operand.as_ref().map_or(Scalar::Null, |it| datum.scalar(it)).to_text())
                }
            }
        }
        let marker = output.marker.as_ref();
        let late_folder = marker.and_then(|marker| marker.late_folder.as_ref()).filter(|_| in_late_folder);
        let due_ms = ends_ms.into_iter().min().zip(marker).filter(|_| !in_late_folder);
        let chunk = chunks.open(Address {
            stream: Stream::Output(to.output),
            target: to.target.clone(),
            folder: folder.under(late_folder.unwrap_or(&output.name)),
            due_ms: due_ms.map(|(end_ms, marker)| end_ms.saturating_add(marker.lateness.as_millis() as i64)),
            landing: None,
        });
        if self.cached_bytes > CACHE_BYTES {
            self.by_values.clear();
            self.cached_bytes = 0;
        }
        self.cached_bytes += ENTRY_BYTES + self.values.len();
        self.by_values.insert(self.values[..].into(), chunk);
        Ok(chunk)
    }
}

/// One output, as one record sees it.
pub struct Outlet<'a> {
    pub layout: usize,
    pub output: usize,
    pub shape: &'a OutputShape,
    pub target: &'a Arc<Target>,
    pub time_ms: i64,
}

impl Outlet<'_> {
    /// The time that a part of the path shows. `None` for a null field.
    #[inline]
    fn time_of(&self, pipeline: &Pipeline, datum: &Datum, part: usize) -> Result<Option<i64>, BadMessage> {
        let Some(operand) = &self.shape.path[part] else { return Ok(Some(self.time_ms)) };
        match datum.time(operand) {
            Scalar::Null => Ok(None),
            value => time::millis(value, None, &pipeline.time_zone).map(Some).ok_or_else(|| {
                bad_time(&format!("a field in the path of output `{}`", pipeline.outputs[self.output].name), value)
            }),
        }
    }
}

pub fn bad_time(subject: &str, value: Scalar) -> BadMessage {
    let text = value.to_text();
    let detail = match value {
        Scalar::Null => format!("{subject} is null or missing"),
        Scalar::Integer(number) => format!(
            "{subject} is {number}, which in no sure unit is a time within the years 0 to 9999. Give its unit in \
             `event_time_unit`, or give the field a type such as `date`"
        ),
        _ => format!(
            "{subject} is {:?}, which is neither ISO 8601 nor a count since 1970, within the years 0 to 9999",
            String::from_utf8_lossy(&text[..text.len().min(60)])
        ),
    };
    BadMessage::new(Reason::BadEventTime, detail)
}
