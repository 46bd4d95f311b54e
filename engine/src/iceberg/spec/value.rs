//! Single values in Iceberg's binary form, as bounds and partitions hold them. Numbers are little-endian, but a decimal
//! is its unscaled value in the fewest big-endian bytes.

use std::cmp::Ordering;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use parquet::basic::Type as Physical;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::types::Primitive;
use crate::avro::text::{small_unscaled, trim_sign};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Single(pub Vec<u8>);

impl Serialize for Single {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Single {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map(Self).map_err(serde::de::Error::custom)
    }
}

/// Of 4 or 8 bytes.
#[inline]
pub fn integer(bytes: &[u8]) -> Option<i64> {
    match *bytes {
        [a, b, c, d] => Some(i32::from_le_bytes([a, b, c, d]).into()),
        _ => bytes.try_into().ok().map(i64::from_le_bytes),
    }
}

/// Of 4 or 8 bytes.
pub fn float(bytes: &[u8]) -> Option<f64> {
    match *bytes {
        [a, b, c, d] => Some(f32::from_le_bytes([a, b, c, d]).into()),
        _ => bytes.try_into().ok().map(f64::from_le_bytes),
    }
}

pub fn push_decimal(out: &mut Vec<u8>, unscaled: i128) {
    out.extend_from_slice(trim_sign(&unscaled.to_be_bytes()));
}

/// Appends a value that may have been written when its column was narrower.
#[inline]
pub fn push_widened(out: &mut Vec<u8>, of: &Primitive, bytes: &[u8]) -> Option<()> {
    match of {
        Primitive::Long => out.extend_from_slice(&integer(bytes)?.to_le_bytes()),
        Primitive::Double if bytes.len() == 4 => out.extend_from_slice(&float(bytes)?.to_le_bytes()),
        Primitive::Decimal { .. } => push_decimal(out, small_unscaled(bytes)?),
        _ => out.extend_from_slice(bytes),
    }
    Some(())
}

/// Appends a value of a Parquet file. A byte array comes without its length.
#[inline]
pub fn push_parquet(out: &mut Vec<u8>, of: &Primitive, physical: Physical, plain: &[u8]) -> Option<()> {
    if matches!((of, physical), (Primitive::Decimal { .. }, Physical::INT32 | Physical::INT64)) {
        push_decimal(out, integer(plain)?.into());
        return Some(());
    }
    push_widened(out, of, plain)
}

pub fn is_nan(of: &Primitive, bytes: &[u8]) -> bool {
    matches!(of, Primitive::Float | Primitive::Double) && float(bytes).is_some_and(f64::is_nan)
}

/// Readers do not agree on the order of UUIDs.
pub fn has_order(of: &Primitive) -> bool {
    !matches!(of, Primitive::Uuid | Primitive::Other(_))
}

/// Neither may be NaN.
pub fn compare(of: &Primitive, a: &[u8], b: &[u8]) -> Ordering {
    match of {
        Primitive::Int | Primitive::Long | Primitive::Date | Primitive::Time | Primitive::Timestamp { .. } => {
            integer(a).cmp(&integer(b))
        }
        Primitive::Float | Primitive::Double => float(a).unwrap_or_default().total_cmp(&float(b).unwrap_or_default()),
        Primitive::Decimal { .. } => small_unscaled(a).cmp(&small_unscaled(b)),
        _ => a.cmp(b),
    }
}

/// The least and the greatest of some values.
#[derive(Debug, Clone, Default)]
pub struct Extremes {
    pub lower: Option<Single>,
    pub upper: Option<Single>,
}

impl Extremes {
    pub fn add(&mut self, of: &Primitive, value: &[u8]) {
        for (bound, beyond) in [(&mut self.lower, Ordering::Less), (&mut self.upper, Ordering::Greater)] {
            if bound.as_ref().is_none_or(|bound| compare(of, value, &bound.0) == beyond) {
                *bound = Some(Single(value.to_vec()));
            }
        }
    }
}
