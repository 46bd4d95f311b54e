//! Splits datums into columns: plainly encoded values, with their definition and repetition levels.

use std::ops::Range;
use std::sync::Arc;

use hogshead_topology::schema::{NodeId, Schema};

use crate::avro::binary::{read_block_count, read_bytes, read_fixed, read_long};
use crate::avro::json::{JsonWriter, take};
use crate::avro::skip::take_value;
use crate::avro::text::small_unscaled;
use crate::memops;

pub enum Step {
    Leaf(Leaf),
    /// A union of null and one leaf, which is by far the commonest.
    Optional {
        leaf: Leaf,
        /// The union's index for null.
        null_branch: u8,
        /// The level at which it is null.
        null_definition: u8,
    },
    Record(Vec<Step>),
    Union(Box<Union>),
    Repeated(Box<Repeated>),
    /// A value that has no column.
    Skip(Extent),
    /// Leaves the bytes for the next step.
    Peek(Box<Step>),
}

/// The bytes of one value.
#[derive(Clone, Copy)]
pub enum Extent {
    Node(NodeId),
    Bytes(usize),
}

impl Extent {
    /// Once the index of a union of null and one type has been read.
    pub fn without_null(self, schema: &Schema) -> Self {
        match self {
            Self::Node(node) => Self::Node(schema.without_null(node)),
            bytes => bytes,
        }
    }

    #[inline]
    pub fn skip(self, schema: &Schema, input: &mut &[u8]) -> Option<()> {
        match self {
            Self::Node(node) => take_value(schema, node, input).map(drop),
            Self::Bytes(count) => read_fixed(input, count).map(drop),
        }
    }
}

pub struct Leaf {
    pub read: Read,
    pub column: usize,
    /// `None` if every row has the value, so that its levels need not be kept.
    pub definition: Option<u8>,
}

/// How an Avro value becomes a plainly encoded Parquet value.
#[derive(Clone)]
pub enum Read {
    Null,
    /// One byte each, until the page is made.
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    Fixed(usize),
    Symbol(Arc<[String]>),
    /// A part of a duration, to INT64.
    Unsigned,
    /// To INT96.
    Nanos,
    /// From bytes, or a `fixed` of `size`, to `width` bytes.
    Decimal {
        size: Option<usize>,
        width: usize,
    },
    /// The same, to an integer of 4 or 8 bytes.
    SmallDecimal {
        size: Option<usize>,
        width: usize,
    },
    /// Milliseconds, to microseconds.
    Millis,
    /// Nanoseconds, to the whole microseconds in them.
    Micros,
    /// Nanoseconds, to the 0 to 999 that [`Read::Micros`] leaves.
    NanosLeft,
    /// A `fixed`, to a byte array of that length.
    Exactly(usize),
    /// Text, to 16 bytes.
    Uuid,
    Text(NodeId),
    Json(NodeId),
}

pub struct Union {
    /// `None` for null.
    pub branches: Vec<Option<Branch>>,
    pub columns: Range<usize>,
    /// The level at which it is not null.
    pub definition: u8,
}

pub struct Branch {
    pub step: Step,
    pub columns: Range<usize>,
}

/// A list or a map.
pub struct Repeated {
    pub item: Step,
    pub columns: Range<usize>,
    /// The level at which it is present but empty.
    pub definition: u8,
    /// The level of each item after the first.
    pub repetition: u8,
}

/// One column of the rows that will make one page.
pub struct Shreds {
    pub values: Vec<u8>,
    /// Empty if every row has a value.
    pub definitions: Vec<u8>,
    /// Empty unless `is_repeated`.
    pub repetitions: Vec<u8>,
    pub is_repeated: bool,
}

impl Shreds {
    pub fn clear(&mut self) {
        [&mut self.values, &mut self.definitions, &mut self.repetitions].into_iter().for_each(Vec::clear);
    }

    #[inline(always)]
    pub fn push_levels(&mut self, definition: u8, repetition: u8) {
        self.definitions.push(definition);
        if self.is_repeated {
            self.repetitions.push(repetition);
        }
    }
}

pub struct Shredder<'a> {
    pub columns: &'a mut [Shreds],
    pub json: &'a JsonWriter,
}

impl Shredder<'_> {
    /// Reads one validated and admitted value, and returns what follows it. `repetition` is the level of its first entry.
    #[inline(always)]
    pub fn shred<'i>(&mut self, step: &Step, mut rest: &'i [u8], repetition: u8) -> Option<&'i [u8]> {
        let leaf = match step {
            Step::Leaf(leaf) => leaf,
            Step::Optional { leaf, null_branch, null_definition } => {
                if read_long(&mut rest)? == i64::from(*null_branch) {
                    self.columns[leaf.column].push_levels(*null_definition, repetition);
                    return Some(rest);
                }
                leaf
            }
            _ => return self.nested(step, rest, repetition),
        };
        let column = &mut self.columns[leaf.column];
        if let Some(definition) = leaf.definition {
            column.push_levels(definition, repetition);
        }
        read_plain(&leaf.read, self.json, rest, &mut column.values)
    }

    fn nested<'i>(&mut self, step: &Step, mut rest: &'i [u8], mut repetition: u8) -> Option<&'i [u8]> {
        match step {
            Step::Leaf(_) | Step::Optional { .. } => unreachable!("`shred` reads leaves"),
            Step::Skip(extent) => extent.skip(self.json.schema(), &mut rest)?,
            Step::Peek(step) => _ = self.shred(step, rest, repetition)?,
            Step::Record(steps) => {
                for step in steps {
                    rest = self.shred(step, rest, repetition)?;
                }
            }
            Step::Union(union) => match union.branches.get(read_long(&mut rest)? as usize)? {
                None => self.absent(union.columns.clone(), union.definition - 1, repetition),
                Some(branch) => {
                    self.absent(union.columns.start..branch.columns.start, union.definition, repetition);
                    self.absent(branch.columns.end..union.columns.end, union.definition, repetition);
                    rest = self.shred(&branch.step, rest, repetition)?;
                }
            },
            Step::Repeated(list) => {
                let mut count = read_block_count(&mut rest)?;
                if count == 0 {
                    self.absent(list.columns.clone(), list.definition, repetition);
                }
                while count > 0 {
                    for _ in 0..count {
                        rest = self.shred(&list.item, rest, repetition)?;
                        repetition = list.repetition;
                    }
                    count = read_block_count(&mut rest)?;
                }
            }
        }
        Some(rest)
    }

    #[inline(always)]
    fn absent(&mut self, columns: Range<usize>, definition: u8, repetition: u8) {
        self.columns[columns].iter_mut().for_each(|column| column.push_levels(definition, repetition));
    }
}

/// Appends one value in its plain encoding, and returns what follows it.
#[inline(always)]
pub fn read_plain<'i>(read: &Read, json: &JsonWriter, mut rest: &'i [u8], out: &mut Vec<u8>) -> Option<&'i [u8]> {
    let input = &mut rest;
    match read {
        Read::Bytes => copy_bytes(input, out)?,
        Read::Long => out.extend_from_slice(&read_long(input)?.to_le_bytes()),
        Read::Millis => out.extend_from_slice(&read_long(input)?.checked_mul(1_000)?.to_le_bytes()),
        Read::Int => out.extend_from_slice(&(read_long(input)? as i32).to_le_bytes()),
        Read::Double => out.extend_from_slice(&take::<8>(input)?),
        Read::Float => out.extend_from_slice(&take::<4>(input)?),
        Read::Boolean => out.extend_from_slice(&take::<1>(input)?),
        _ => return convert(read, json, rest, out),
    }
    Some(rest)
}

#[inline(always)]
fn copy_bytes(input: &mut &[u8], out: &mut Vec<u8>) -> Option<()> {
    let length = read_long(input)? as usize;
    let source = *input;
    *input = source.get(length..)?;
    out.extend_from_slice(&(length as u32).to_le_bytes());
    memops::append(out, source, length);
    Some(())
}

fn push_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
    out.extend_from_slice(bytes);
}

#[inline(never)]
fn convert<'i>(read: &Read, json: &JsonWriter, mut rest: &'i [u8], out: &mut Vec<u8>) -> Option<&'i [u8]> {
    const DAY_NANOS: i64 = 86_400_000_000_000;
    const JULIAN_DAY_OF_1970: i64 = 2_440_588;
    let input = &mut rest;
    match *read {
        Read::Fixed(size) => push_bytes(out, read_fixed(input, size)?),
        Read::Symbol(ref symbols) => push_bytes(out, symbols.get(read_long(input)? as usize)?.as_bytes()),
        Read::Unsigned => out.extend_from_slice(&u64::from(u32::from_le_bytes(take(input)?)).to_le_bytes()),
        Read::Nanos => {
            let nanos = read_long(input)?;
            out.extend_from_slice(&nanos.rem_euclid(DAY_NANOS).to_le_bytes());
            out.extend_from_slice(&((nanos.div_euclid(DAY_NANOS) + JULIAN_DAY_OF_1970) as i32).to_le_bytes());
        }
        Read::Decimal { size, width } => {
            let unscaled = if let Some(size) = size { read_fixed(input, size) } else { read_bytes(input) };
            out.extend_from_slice(&small_unscaled(unscaled?)?.to_be_bytes()[16 - width..]);
        }
        Read::SmallDecimal { size, width } => {
            let unscaled = if let Some(size) = size { read_fixed(input, size) } else { read_bytes(input) };
            out.extend_from_slice(&small_unscaled(unscaled?)?.to_le_bytes()[..width]);
        }
        Read::Micros => out.extend_from_slice(&read_long(input)?.div_euclid(1_000).to_le_bytes()),
        Read::NanosLeft => out.extend_from_slice(&(read_long(input)?.rem_euclid(1_000) as i32).to_le_bytes()),
        Read::Exactly(size) => out.extend_from_slice(read_fixed(input, size)?),
        Read::Uuid => out.extend_from_slice(uuid::Uuid::try_parse_ascii(read_bytes(input)?).ok()?.as_bytes()),
        Read::Text(id) | Read::Json(id) => {
            out.extend_from_slice(&[0; 4]);
            let start = out.len();
            if matches!(read, Read::Text(_)) { json.write_text(id, input, out) } else { json.write(id, input, out) }?;
            let length = u32::try_from(out.len() - start).ok()?;
            out[start - 4..start].copy_from_slice(&length.to_le_bytes());
        }
        Read::Null
        | Read::Boolean
        | Read::Int
        | Read::Long
        | Read::Millis
        | Read::Float
        | Read::Double
        | Read::Bytes => {}
    }
    Some(rest)
}

/// The values in a plainly encoded run of byte arrays, each still behind its length.
pub fn byte_arrays(mut plain: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = u32::from_le_bytes(*plain.first_chunk()?);
        plain.split_off(..4 + length as usize)
    })
}
