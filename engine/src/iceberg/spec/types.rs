//! Types and schemas, as a table's metadata spells them. Keys that Hogshead has no use for are carried along.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Primitive {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Decimal {
        precision: u32,
        scale: u32,
    },
    Date,
    Time,
    Timestamp {
        is_utc: bool,
        has_nanos: bool,
    },
    String,
    Uuid,
    Fixed(usize),
    Binary,
    /// Such as `variant`. Nothing is written to it.
    Other(String),
}

impl Primitive {
    /// Whether a column of this type can be changed to `wider`, and so also whether its values can be read as that.
    pub fn widens_to(&self, wider: &Self) -> bool {
        match (self, wider) {
            (Self::Int, Self::Long) | (Self::Float, Self::Double) => true,
            (Self::Decimal { precision, scale }, Self::Decimal { precision: more, scale: same }) => {
                precision < more && scale == same
            }
            _ => false,
        }
    }

    fn with_parameters(text: &str) -> Option<Self> {
        if let Some(size) = text.strip_prefix("fixed[") {
            return size.strip_suffix(']')?.trim().parse().ok().map(Self::Fixed);
        }
        let (precision, scale) = text.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
        let precision = precision.trim().parse().ok().filter(|digits| (1..=38).contains(digits))?;
        Some(Self::Decimal { precision, scale: scale.trim().parse().ok()? })
    }
}

impl From<String> for Primitive {
    fn from(text: String) -> Self {
        match text.as_str() {
            "boolean" => Self::Boolean,
            "int" => Self::Int,
            "long" => Self::Long,
            "float" => Self::Float,
            "double" => Self::Double,
            "date" => Self::Date,
            "time" => Self::Time,
            "timestamp" | "timestamptz" | "timestamp_ns" | "timestamptz_ns" => {
                Self::Timestamp { is_utc: text.contains("tz"), has_nanos: text.ends_with("_ns") }
            }
            "string" => Self::String,
            "uuid" => Self::Uuid,
            "binary" => Self::Binary,
            _ => Self::with_parameters(&text).unwrap_or(Self::Other(text)),
        }
    }
}

impl fmt::Display for Primitive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision}, {scale})"),
            Self::Timestamp { is_utc, has_nanos } => {
                write!(f, "timestamp{}{}", if *is_utc { "tz" } else { "" }, if *has_nanos { "_ns" } else { "" })
            }
            Self::Fixed(size) => write!(f, "fixed[{size}]"),
            Self::Other(text) => f.write_str(text),
            plain => f.write_str(&format!("{plain:?}").to_lowercase()),
        }
    }
}

impl From<Primitive> for String {
    fn from(primitive: Primitive) -> Self {
        primitive.to_string()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "kebab-case")]
pub enum Type {
    Struct {
        fields: Vec<Field>,
    },
    List {
        element_id: i32,
        element: Box<Type>,
        element_required: bool,
    },
    Map {
        key_id: i32,
        key: Box<Type>,
        value_id: i32,
        value: Box<Type>,
        value_required: bool,
    },
    #[serde(untagged)]
    Primitive(Primitive),
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Struct { .. } => f.write_str("struct"),
            Self::List { element, .. } => write!(f, "list<{element}>"),
            Self::Map { key, value, .. } => write!(f, "map<{key}, {value}>"),
            Self::Primitive(primitive) => primitive.fmt(f),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub id: i32,
    pub name: String,
    pub required: bool,
    #[serde(rename = "type")]
    pub of: Type,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct TableSchema {
    #[serde(default)]
    pub schema_id: i32,
    pub fields: Vec<Field>,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

/// The id that stands for the schema itself, as its fields' parent.
pub const ROOT_ID: i32 = 0;

/// A field at any depth.
pub struct Nested<'a> {
    pub field: &'a Field,
    /// The id of the field, element or value whose struct holds it.
    pub parent_id: i32,
    /// With dots.
    pub path: String,
    /// Whether it lies in a list or a map.
    pub is_repeated: bool,
}

impl TableSchema {
    pub fn empty() -> Self {
        Self { schema_id: 0, fields: Vec::new(), rest: Map::from_iter([("type".to_owned(), "struct".into())]) }
    }

    /// Each parent comes before its fields.
    pub fn all_fields(&self) -> Vec<Nested<'_>> {
        let mut found = Vec::new();
        add_fields(&self.fields, ROOT_ID, "", false, &mut found);
        found
    }

    /// By id, the primitive fields that have one value in each row.
    pub fn primitives(&self) -> BTreeMap<i32, (String, Primitive)> {
        let primitive = |nested: Nested| match &nested.field.of {
            Type::Primitive(of) if !nested.is_repeated => Some((nested.field.id, (nested.path, of.clone()))),
            _ => None,
        };
        self.all_fields().into_iter().filter_map(primitive).collect()
    }
}

fn add_fields<'a>(fields: &'a [Field], parent_id: i32, prefix: &str, is_repeated: bool, found: &mut Vec<Nested<'a>>) {
    for field in fields {
        let path = format!("{prefix}{}", field.name);
        found.push(Nested { field, parent_id, path: path.clone(), is_repeated });
        let (mut id, mut of) = (field.id, &field.of);
        while let Type::List { element_id: inner_id, element: inner, .. }
        | Type::Map { value_id: inner_id, value: inner, .. } = of
        {
            (id, of) = (*inner_id, inner);
        }
        if let Type::Struct { fields } = of {
            add_fields(fields, id, &format!("{path}."), is_repeated || id != field.id, found);
        }
    }
}
