//! Avro values as plain JSON text, for JSON lines and for the values that have no Parquet form.

mod sent;

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hogshead_topology::schema::{Kind, Logical, NodeId, Schema};

use super::binary::{read_block_count, read_bytes, read_fixed, read_long};
use super::members::one_line_of_json;
use super::text;
use crate::memops;

/// A duration is written as a record of these.
pub const DURATION_FIELDS: [&str; 3] = ["months", "days", "milliseconds"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unions {
    /// The value alone.
    Plain,
    /// Where a union has several types beside null, `{"<branch>": value}`.
    Named,
}

pub struct JsonWriter {
    schema: Arc<Schema>,
    /// By node: the text before each field of a record or each branch of a union, or each symbol of an enum.
    texts: Vec<Vec<Vec<u8>>>,
    /// By node: for a record that is written as it was sent, each field's key and colon.
    sent_keys: Vec<Option<Vec<Vec<u8>>>>,
    /// Whether a string that holds JSON is written as that JSON.
    embeds_json: bool,
    /// Whether bytes that are UTF-8 are written as their text.
    shows_text: bool,
}

impl JsonWriter {
    pub fn new(schema: Arc<Schema>, unions: Unions) -> Self {
        let key = |before: &[u8], name: &str| [before, &quoted(name), b":"].concat();
        let mut texts = vec![Vec::new(); schema.node_count()];
        for id in schema.reachable() {
            texts[id.index()] = match schema.kind(id) {
                Kind::Enum { symbols, .. } => symbols.iter().map(|symbol| quoted(symbol)).collect(),
                Kind::Record { fields, .. } => {
                    fields.iter().enumerate().map(|(at, it)| key(if at == 0 { b"" } else { b"," }, &it.name)).collect()
                }
                Kind::Union(branches) if unions == Unions::Named => {
                    let names = branch_names(&schema, branches).unwrap_or_default();
                    names.iter().map(|name| name.as_ref().map_or(Vec::new(), |name| key(b"{", name))).collect()
                }
                _ => Vec::new(),
            };
        }
        Self { sent_keys: vec![None; schema.node_count()], schema, texts, embeds_json: false, shows_text: false }
    }

    #[inline]
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    #[must_use]
    pub fn embedding_json(self) -> Self {
        Self { embeds_json: true, ..self }
    }

    /// For people: base64 would hide what a key or a header holds.
    #[must_use]
    pub fn showing_text(self) -> Self {
        Self { shows_text: true, ..self }
    }

    /// Takes one validated and admitted value off `input`.
    #[inline(always)]
    pub fn write(&self, id: NodeId, input: &mut &[u8], out: &mut Vec<u8>) -> Option<()> {
        let node = self.schema.node(id);
        match (&node.kind, node.logical) {
            (Kind::String, _) if !(self.embeds_json && node.is_json()) => copy_string(input, out)?,
            (Kind::Int | Kind::Long, None) => write_integer(out, read_long(input)?),
            _ => self.write_other(id, input, out)?,
        }
        Some(())
    }

    fn write_other(&self, id: NodeId, input: &mut &[u8], out: &mut Vec<u8>) -> Option<()> {
        let (node, texts) = (self.schema.node(id), &self.texts[id.index()]);
        match (&node.kind, node.logical) {
            (_, Some(Logical::Duration)) => {
                for (name, before) in DURATION_FIELDS.into_iter().zip(*b"{,,") {
                    out.push(before);
                    write_string(out, name.as_bytes());
                    out.push(b':');
                    write_integer(out, u32::from_le_bytes(take(input)?).into());
                }
                out.push(b'}');
            }
            (_, Some(Logical::Decimal { .. } | Logical::BigDecimal)) => self.write_text(id, input, out)?,
            (Kind::String, _) => {
                let text = read_bytes(input)?;
                match one_line_of_json(text) {
                    Some(json) => out.extend_from_slice(json.as_bytes()),
                    None => write_string(out, text),
                }
            }
            (Kind::Bytes, None) if self.shows_text && str::from_utf8(read_bytes(&mut { *input })?).is_ok() => {
                copy_string(input, out)?;
            }
            (Kind::Record { fields, .. }, _) if let Some(keys) = &self.sent_keys[id.index()] => {
                self.write_as_sent(fields, keys, input, out)?;
            }
            (Kind::Bytes | Kind::Fixed { .. } | Kind::Int | Kind::Long, _) => {
                out.push(b'"');
                self.write_text(id, input, out)?;
                out.push(b'"');
            }
            (Kind::Null, _) => out.extend_from_slice(b"null"),
            (Kind::Boolean, _) => out.extend_from_slice(if take(input)? == [0] { b"false" } else { b"true" }),
            (Kind::Float, _) => write_float(out, f32::from_le_bytes(take(input)?)),
            (Kind::Double, _) => write_float(out, f64::from_le_bytes(take(input)?)),
            (Kind::Enum { .. }, _) => out.extend_from_slice(texts.get(read_long(input)? as usize)?),
            (Kind::Array(items), _) => self.write_blocks(*items, *b"[]", input, out)?,
            (Kind::Map(values), _) => self.write_blocks(*values, *b"{}", input, out)?,
            (Kind::Union(branches), _) => {
                let index = read_long(input)? as usize;
                let opening = texts.get(index).filter(|text| !text.is_empty());
                opening.inspect(|text| out.extend_from_slice(text));
                self.write(*branches.get(index)?, input, out)?;
                opening.inspect(|_| out.push(b'}'));
            }
            (Kind::Record { fields, .. }, _) => {
                out.push(b'{');
                for (field, key) in fields.iter().zip(texts) {
                    out.extend_from_slice(key);
                    self.write(field.node, input, out)?;
                }
                out.push(b'}');
            }
        }
        Some(())
    }

    /// The text of a logical value, or of bytes, with no quotes. It needs no escapes.
    pub fn write_text(&self, id: NodeId, input: &mut &[u8], out: &mut Vec<u8>) -> Option<()> {
        let node = self.schema.node(id);
        let bytes = |input| match node.kind {
            Kind::Fixed { size, .. } => read_fixed(input, size),
            _ => read_bytes(input),
        };
        match node.logical {
            Some(Logical::Decimal { scale, .. }) => text::write_decimal(out, bytes(input)?, scale),
            Some(Logical::BigDecimal) => {
                let (unscaled, scale) = text::split_big_decimal(bytes(input)?)?;
                text::write_scaled(out, unscaled, scale);
            }
            Some(Logical::Uuid) => text::write_uuid(out, &take(input)?),
            Some(Logical::Date) => text::write_date(out, read_long(input)?),
            Some(Logical::Time(unit)) => text::write_time(out, read_long(input)?, unit),
            Some(Logical::Timestamp(unit)) => text::write_timestamp(out, read_long(input)?, unit, true),
            Some(Logical::LocalTimestamp(unit)) => text::write_timestamp(out, read_long(input)?, unit, false),
            Some(Logical::Duration) | None => {
                let (bytes, start) = (bytes(input)?, out.len());
                out.resize(start + bytes.len().div_ceil(3) * 4, 0);
                STANDARD.encode_slice(bytes, &mut out[start..]).ok()?;
            }
        }
        Some(())
    }

    fn write_blocks(&self, item: NodeId, [open, close]: [u8; 2], input: &mut &[u8], out: &mut Vec<u8>) -> Option<()> {
        let mut before = open;
        while let count @ 1.. = read_block_count(input)? {
            for _ in 0..count {
                out.push(std::mem::replace(&mut before, b','));
                if open == b'{' {
                    copy_string(input, out)?;
                    out.push(b':');
                }
                self.write(item, input, out)?;
            }
        }
        if before == open {
            out.push(open);
        }
        out.push(close);
        Some(())
    }
}

/// For a union with several types beside null, a name for each but null. It does not depend on their order.
pub fn branch_names(schema: &Schema, branches: &[NodeId]) -> Option<Vec<Option<String>>> {
    let kinds = || branches.iter().map(|&id| schema.kind(id));
    if kinds().filter(|kind| !matches!(kind, Kind::Null)).count() < 2 {
        return None;
    }
    let short =
        |kind: &Kind| kind.full_name().and_then(|name| name.rsplit('.').next()).unwrap_or(kind.type_name()).to_owned();
    // Hive and Spark ignore case in names.
    let mut uses = std::collections::HashMap::new();
    kinds().for_each(|kind| *uses.entry(short(kind).to_lowercase()).or_insert(0) += 1);
    let name = |kind: &Kind| match kind.full_name() {
        Some(full) if uses[&short(kind).to_lowercase()] > 1 => {
            format!("{}_{}", kind.type_name(), full.replace('.', "_"))
        }
        _ => short(kind),
    };
    Some(kinds().map(|kind| (!matches!(kind, Kind::Null)).then(|| name(kind))).collect())
}

#[inline(always)]
pub fn take<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    read_fixed(input, N)?.try_into().ok()
}

#[inline]
fn write_integer(out: &mut Vec<u8>, value: i64) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// JSON has no word for what is not finite. These strings are the ones that Spark and Jackson read.
pub fn write_float(out: &mut Vec<u8>, value: impl ryu::Float) {
    let mut buffer = ryu::Buffer::new();
    let text = match buffer.format(value) {
        "NaN" => "\"NaN\"",
        "inf" => "\"Infinity\"",
        "-inf" => "\"-Infinity\"",
        finite => finite,
    };
    out.extend_from_slice(text.as_bytes());
}

pub fn quoted(text: &str) -> Vec<u8> {
    let mut out = Vec::new();
    write_string(&mut out, text.as_bytes());
    out
}

#[inline(always)]
fn copy_string(input: &mut &[u8], out: &mut Vec<u8>) -> Option<()> {
    let length = read_long(input)? as usize;
    let source = *input;
    let text = read_fixed(input, length)?;
    // Whole words are tested quicker than a tail of bytes, so the test runs on into the next value.
    if unescaped_prefix(source.get(..length.next_multiple_of(8)).unwrap_or(text)) < length {
        write_string(out, text);
    } else {
        out.push(b'"');
        memops::append(out, source, length);
        out.push(b'"');
    }
    Some(())
}

pub fn write_string(out: &mut Vec<u8>, mut text: &[u8]) {
    out.push(b'"');
    loop {
        let (plain, rest) = text.split_at(unescaped_prefix(text));
        out.extend_from_slice(plain);
        let Some((&byte, rest)) = rest.split_first() else { return out.push(b'"') };
        match byte {
            b'"' | b'\\' => out.extend([b'\\', byte]),
            b'\n' => out.extend(b"\\n"),
            b'\r' => out.extend(b"\\r"),
            b'\t' => out.extend(b"\\t"),
            _ => out.extend([b'\\', b'u', b'0', b'0', b'0' + (byte >> 4), b"0123456789abcdef"[usize::from(byte & 15)]]),
        }
        text = rest;
    }
}

/// The number of bytes before the first quote, backslash or control character.
#[inline(always)]
pub fn unescaped_prefix(text: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // Sets the high bit of the first byte below `limit`; later bytes may be marked wrongly.
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7);
    let (words, tail) = text.as_chunks();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let marks = below(word, b' ') | below(word ^ (ONES * 0x22), 1) | below(word ^ (ONES * 0x5c), 1);
        if marks != 0 {
            return index * 8 + marks.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|byte| !matches!(byte, ..b' ' | b'"' | b'\\')).count()
}
