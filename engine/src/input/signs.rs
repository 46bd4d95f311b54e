//! What a message's first bytes look like. `init` goes by that, and a dead letter says it. Decoding never does.

use hogshead_topology::plan::{Encoding, Framing, Input};

use super::framing::apicurio_header;
use super::json::as_text;
use super::json::lexer::Lexer;
use super::packing::{GZIP_MAGIC, ZSTD_MAGIC, unpack, unquote};
use super::{Part, confluent};
use crate::avro::members::members;
use crate::error::{BadMessage, Reason};
use crate::kafka::Message;

pub(super) const SINGLE_OBJECT_MAGIC: &[u8] = b"\xc3\x01";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Sign {
    Gzip,
    Zstd,
    Container,
    SingleObject,
    Glue,
    Apicurio,
    Confluent,
    /// JSON inside a JSON string.
    Quoted,
    /// Kafka Connect's `{"schema": …, "payload": …}`.
    Connect,
    Json,
}

pub fn sign(message: &Message, part: Part, bytes: &[u8]) -> Option<Sign> {
    Some(match bytes {
        _ if bytes.starts_with(GZIP_MAGIC) => Sign::Gzip,
        _ if bytes.starts_with(ZSTD_MAGIC) => Sign::Zstd,
        _ if apicurio_header(message, part).is_some() => Sign::Apicurio,
        // No registry gives out Confluent's id 0.
        [0, 0, 0, 0, 0, _, _, _, _, ..] => Sign::Apicurio,
        _ if confluent::split(message, part, bytes).is_some() => Sign::Confluent,
        [b'O', b'b', b'j', 1, ..] => Sign::Container,
        _ if bytes.starts_with(SINGLE_OBJECT_MAGIC) && bytes.len() >= 10 => Sign::SingleObject,
        // A version, a codec and a UUID.
        [3, 0 | 5, rest @ ..] if rest.len() >= 16 => Sign::Glue,
        _ => return json_sign(bytes),
    })
}

pub fn json_sign(bytes: &[u8]) -> Option<Sign> {
    let text = as_text(bytes).ok()?;
    let mut lexer = Lexer::new(text);
    let first = lexer.peek();
    lexer.skip(0).ok()?;
    lexer.skip_to_end().ok()?;
    let inside = unquote(bytes);
    if first == b'"' && inside.trim_ascii_start().first().is_some_and(|it| b"{[".contains(it)) {
        return Some(if json_sign(&inside).is_some() { Sign::Quoted } else { Sign::Json });
    }
    Some(match members(text).as_deref() {
        Some([("\"schema\"", schema), ("\"payload\"", _)] | [("\"payload\"", _), ("\"schema\"", schema)])
            if members(schema).is_some_and(|keys| keys.iter().any(|(key, _)| *key == "\"type\"")) =>
        {
            Sign::Connect
        }
        _ => Sign::Json,
    })
}

impl Sign {
    /// What it is, and the setting that reads it, unless the input has that already.
    fn advice(self, input: &Input) -> Option<&'static str> {
        let (encoding, framing) = (&input.encoding, input.framing);
        let (is_set, advice) = match self {
            Self::Gzip => (input.packing.gzip, "gzip, which `packing = \"gzip\"` reads"),
            Self::Zstd => (input.packing.zstd, "zstd, which `packing = \"zstd\"` reads"),
            Self::Quoted => (input.packing.quoted, "JSON inside a JSON string, which `packing = \"quoted\"` reads"),
            Self::Container => (
                matches!(encoding, Encoding::AvroContainer(_)),
                "an Avro container, which `format = \"avro-container\"` reads",
            ),
            Self::SingleObject => (
                framing == Framing::SingleObject,
                "an Avro single object, which `format = \"avro-datum\"` reads with `framing = \"single-object\"`",
            ),
            Self::Glue => (false, "AWS Glue's framing, which only `format = \"raw\"` lands"),
            Self::Apicurio => (
                matches!(framing, Framing::Apicurio | Framing::ApicurioContentId),
                "Apicurio's framing, which `framing = \"apicurio\"` reads",
            ),
            Self::Confluent => (
                framing == Framing::Confluent,
                match encoding {
                    Encoding::Protobuf(_) => "Confluent's framing, which `format = \"protobuf-confluent\"` reads",
                    _ if encoding.is_json() => {
                        "Confluent's framing, which `format = \"json-confluent\"` reads, or `json` with \
                         `framing = \"confluent\"`"
                    }
                    _ => "Confluent's framing, which `format = \"avro-confluent\"` reads",
                },
            ),
            Self::Connect => (
                matches!(encoding, Encoding::JsonConnect),
                "Kafka Connect's JSON, which `format = \"json-connect\"` reads",
            ),
            Self::Json => (
                encoding.is_json() && framing == Framing::None,
                "plain JSON, which `format = \"json\"` reads with no `framing`",
            ),
        };
        (!is_set).then_some(advice)
    }
}

/// Adds to a dead letter's error what its value looks like, if that is not what the topology says.
#[cold]
pub fn explain(mut bad: BadMessage, input: &Input, message: &Message) -> BadMessage {
    use Reason::{InvalidUtf8, Malformed, TrailingBytes, Truncated, UnknownField, UnknownSchema};
    if matches!(bad.reason, Malformed | Truncated | TrailingBytes | InvalidUtf8 | UnknownSchema | UnknownField)
        && let Some(value) = message.value
        && let Some(sign) = sign(message, Part::Value, &unpack(input, value).unwrap_or(value.into()))
        && let Some(advice) = sign.advice(input)
    {
        bad.detail += &format!(". The value looks like {advice}");
    }
    bad
}
