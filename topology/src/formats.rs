//! The one list of the formats' names. The parser, the JSON Schema and `check` all read it.

use crate::plan::{Compression, Encoding, Format, Framing, Input};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum InputFormat {
    String,
    Bytes,
    Integer,
    AvroConfluent,
    AvroDatum,
    AvroContainer,
    Json,
    JsonConfluent,
    JsonConnect,
    Protobuf,
    ProtobufConfluent,
    Raw,
}

/// What an input format can be named for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Key,
    Stream,
    Table,
}

const INPUTS: &[(&str, InputFormat, &[Role])] = &[
    ("string", InputFormat::String, &[Role::Key]),
    ("bytes", InputFormat::Bytes, &[Role::Key]),
    ("int", InputFormat::Integer, &[Role::Key]),
    ("long", InputFormat::Integer, &[Role::Key]),
    ("avro-confluent", InputFormat::AvroConfluent, &[Role::Key, Role::Stream, Role::Table]),
    ("avro-datum", InputFormat::AvroDatum, &[Role::Key, Role::Stream, Role::Table]),
    ("avro-container", InputFormat::AvroContainer, &[Role::Stream, Role::Table]),
    ("json", InputFormat::Json, &[Role::Key, Role::Stream, Role::Table]),
    ("json-confluent", InputFormat::JsonConfluent, &[Role::Key, Role::Stream, Role::Table]),
    ("json-connect", InputFormat::JsonConnect, &[Role::Key, Role::Stream, Role::Table]),
    ("protobuf", InputFormat::Protobuf, &[Role::Key, Role::Stream, Role::Table]),
    ("protobuf-confluent", InputFormat::ProtobufConfluent, &[Role::Key, Role::Stream, Role::Table]),
    ("raw", InputFormat::Raw, &[Role::Stream]),
];

pub(crate) const FRAMINGS: &[(&str, Framing)] = &[
    ("none", Framing::None),
    ("confluent", Framing::Confluent),
    ("apicurio", Framing::Apicurio),
    ("apicurio-content-id", Framing::ApicurioContentId),
    ("single-object", Framing::SingleObject),
];

pub(crate) const PACKINGS: &[&str] = &["gzip", "zstd", "quoted", "batches"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum OutputFormat {
    Files(Format),
    Iceberg,
}

pub(crate) const OUTPUTS: &[(&str, OutputFormat)] = &[
    ("avro", OutputFormat::Files(Format::Avro)),
    ("parquet", OutputFormat::Files(Format::Parquet)),
    ("jsonl", OutputFormat::Files(Format::Jsonl)),
    ("iceberg", OutputFormat::Iceberg),
];

pub(crate) const COMPRESSIONS: &[(&str, Compression)] = &[
    ("none", Compression::None),
    ("snappy", Compression::Snappy),
    ("zstd", Compression::Zstd),
    ("gzip", Compression::Gzip),
];

pub(crate) fn inputs_for(role: Role) -> Vec<(&'static str, InputFormat)> {
    INPUTS.iter().filter(|(_, _, roles)| roles.contains(&role)).map(|&(name, format, _)| (name, format)).collect()
}

impl Framing {
    /// As a topology spells it.
    pub fn name(self) -> &'static str {
        FRAMINGS.iter().find(|(_, framing)| *framing == self).map_or("", |(name, _)| name)
    }
}

impl Input {
    /// As a topology spells its `format`. A format with two names gives both: `int or long`.
    pub fn name(&self) -> String {
        let own = match self.encoding {
            Encoding::String => InputFormat::String,
            Encoding::Bytes => InputFormat::Bytes,
            Encoding::Integer => InputFormat::Integer,
            Encoding::AvroConfluent(_) => InputFormat::AvroConfluent,
            Encoding::AvroDatum(_) | Encoding::AvroSingleObject(_) => InputFormat::AvroDatum,
            Encoding::AvroContainer(_) => InputFormat::AvroContainer,
            Encoding::Json(_) => InputFormat::Json,
            Encoding::JsonConfluent => InputFormat::JsonConfluent,
            Encoding::JsonConnect => InputFormat::JsonConnect,
            Encoding::Protobuf(_) => InputFormat::Protobuf,
            Encoding::ProtobufConfluent { .. } => InputFormat::ProtobufConfluent,
            Encoding::Raw => InputFormat::Raw,
        };
        let names: Vec<&str> = INPUTS.iter().filter(|(_, format, _)| *format == own).map(|(name, ..)| *name).collect();
        names.join(" or ")
    }

    /// The settings that wrap the format, as a topology spells them, where they are not the format's own.
    pub fn wrappings(&self) -> Vec<String> {
        let own_framing = if self.encoding.needs_registry() { Framing::Confluent } else { Framing::None };
        let mut settings = Vec::new();
        if self.framing != own_framing {
            settings.push(format!("framing = \"{}\"", self.framing.name()));
        }
        for (name, is_set) in
            [("gzip", self.packing.gzip), ("zstd", self.packing.zstd), ("quoted", self.packing.quoted)]
        {
            settings.extend(is_set.then(|| format!("packing = \"{name}\"")));
        }
        settings.extend(self.has_changes.then(|| "changes = \"debezium\"".to_owned()));
        settings
    }
}
