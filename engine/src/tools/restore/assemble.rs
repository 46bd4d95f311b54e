//! Makes Kafka messages of sorted records, in the pipeline's input format.

use super::sort::Place;
use super::source::{Found, Framing, Source};
use crate::avro::binary::{read_bytes, read_long, write_bytes, write_long};
use crate::error::{Error, Result};
use crate::kafka::Message;
use crate::output::Encoder;

/// Takes a message for a partition, or for any if its own is not known.
pub type Sender<'s> = dyn FnMut(Option<i32>, &Message) -> Result<()> + 's;

/// Stands for a schema id or a timestamp that a record lacks.
const ABSENT: i64 = -1;

const PACKED: &str = "`pack` wrote these bytes";

/// Writes a record as the sorter holds it. `source` numbers its file's schema.
pub fn pack(source: usize, Found { schema_id, message, .. }: &Found, out: &mut Vec<u8>) {
    write_long(out, source as i64);
    write_long(out, schema_id.map_or(ABSENT, i64::from));
    write_long(out, message.timestamp_ms.unwrap_or(ABSENT));
    for part in [message.key, message.value] {
        write_long(out, part.is_some().into());
        write_bytes(out, part.unwrap_or_default());
    }
    out.extend_from_slice(message.headers);
}

struct Unpacked<'a> {
    source: usize,
    schema_id: Option<u32>,
    message: Message<'a>,
}

fn unpack(mut packed: &[u8]) -> Unpacked<'_> {
    let source = read_long(&mut packed).expect(PACKED) as usize;
    let schema_id = read_number(&mut packed).map(|id| id as u32);
    let timestamp_ms = read_number(&mut packed);
    let key = read_part(&mut packed);
    let value = read_part(&mut packed);
    Unpacked { source, schema_id, message: Message { slot: 0, offset: 0, timestamp_ms, key, value, headers: packed } }
}

fn read_number(packed: &mut &[u8]) -> Option<i64> {
    let number = read_long(packed).expect(PACKED);
    (number != ABSENT).then_some(number)
}

fn read_part<'a>(packed: &mut &'a [u8]) -> Option<&'a [u8]> {
    let is_present = read_long(packed).expect(PACKED) == 1;
    let bytes = read_bytes(packed).expect(PACKED);
    is_present.then_some(bytes)
}

pub struct Assembler<'a, 's> {
    sources: &'a [Source],
    send: &'a mut Sender<'s>,
    /// The message that may get more records.
    open: Option<OpenMessage>,
}

struct OpenMessage {
    /// Both of its first record.
    place: Place,
    packed: Vec<u8>,
    /// For a container. JSON has a line for each record.
    encoder: Option<Box<dyn Encoder>>,
    value: Vec<u8>,
}

impl<'a, 's> Assembler<'a, 's> {
    pub fn new(sources: &'a [Source], send: &'a mut Sender<'s>) -> Self {
        Self { sources, send, open: None }
    }

    pub fn add(&mut self, place: Place, packed: &[u8]) -> Result<()> {
        if self.open.as_ref().is_some_and(|open| !open.place.is_same_message(place)) {
            self.finish_message()?;
        }
        let Unpacked { source, schema_id, message } = unpack(packed);
        let (mut datum, mut value) = (message.value.unwrap_or_default(), Vec::new());
        match &self.sources[source].framing {
            Framing::Raw | Framing::Datum => return self.send(place, &message),
            Framing::Container(format) => {
                let open = self.open_message(place, packed);
                return open.encoder.get_or_insert_with(|| format.open()).write(datum, 1, &mut open.value);
            }
            Framing::Json(writer, root) => {
                let lines = &mut self.open_message(place, packed).value;
                lines.extend((!lines.is_empty()).then_some(b'\n'));
                let unwritable = || Error::Stop("a record holds a value that JSON cannot".into());
                return writer.write(*root, &mut datum, lines).ok_or_else(unwritable);
            }
            Framing::Confluent { is_bare_bytes } => {
                if message.header(b"__value_schema_id").is_none() {
                    let unknown =
                        || Error::Stop("a record's schema id was not kept; that takes `kafka_metadata`".into());
                    value.push(0);
                    value.extend(schema_id.ok_or_else(unknown)?.to_be_bytes());
                }
                if *is_bare_bytes {
                    read_long(&mut datum);
                }
                value.extend_from_slice(datum);
            }
        }
        self.send(place, &Message { value: Some(&value), ..message })
    }

    fn open_message(&mut self, place: Place, packed: &[u8]) -> &mut OpenMessage {
        self.open.get_or_insert_with(|| OpenMessage {
            place,
            packed: packed.to_vec(),
            encoder: None,
            value: Vec::new(),
        })
    }

    pub fn finish_message(&mut self) -> Result<()> {
        let Some(OpenMessage { place, packed, encoder, mut value }) = self.open.take() else { return Ok(()) };
        encoder.map_or(Ok(()), |encoder| encoder.finish(&mut value).map(drop))?;
        self.send(place, &Message { value: Some(&value), ..unpack(&packed).message })
    }

    fn send(&mut self, place: Place, message: &Message) -> Result<()> {
        (self.send)(place.partition, message)
    }
}
