//! Partition specs, and the transforms that make a row's partition from its values.

use hogshead_topology::plan::Transform;
use jiff::civil::date;
use serde::{Deserialize, Serialize};

use super::types::Primitive;
use super::value::{Single, integer, push_decimal};
use crate::avro::text::small_unscaled;

pub const FIRST_FIELD_ID: i32 = 1000;

const HOUR_MICROS: i64 = 3_600_000_000;
const DAY_MICROS: i64 = 24 * HOUR_MICROS;

/// The calendar repeats itself every 400 years.
const CYCLE_DAYS: i64 = 146_097;

/// One value for each field of a spec.
pub type Partition = Vec<Option<Single>>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Spec {
    pub spec_id: i32,
    pub fields: Vec<SpecField>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SpecField {
    /// A transform of several columns has none.
    #[serde(default)]
    pub source_id: i32,
    pub field_id: i32,
    pub name: String,
    pub transform: String,
}

/// A field of a spec, with what the table's schemas say of it.
#[derive(Debug, Clone)]
pub struct TypedField {
    pub field: SpecField,
    pub transform: Transform,
    pub source: Primitive,
    pub result: Primitive,
}

/// `None` if Iceberg has no such transform of this type.
pub fn result_type(transform: Transform, source: &Primitive) -> Option<Primitive> {
    use Primitive::{Binary, Boolean, Date, Decimal, Double, Float, Int, Long, Other, String, Timestamp};
    match (transform, source) {
        (_, Other(_)) | (Transform::Bucket(_), Boolean | Float | Double) => None,
        (Transform::Identity | Transform::Void, _) => Some(source.clone()),
        (Transform::Truncate(_), Int | Long | Decimal { .. } | String | Binary) => Some(source.clone()),
        (Transform::Day, Date | Timestamp { .. }) => Some(Date),
        (Transform::Bucket(_), _)
        | (Transform::Year | Transform::Month, Date | Timestamp { .. })
        | (Transform::Hour, Timestamp { .. }) => Some(Int),
        _ => None,
    }
}

/// Appends the result for a value that is not null. Gives `None` if it would not fit the result's type.
#[inline]
pub fn apply(transform: Transform, source: &Primitive, value: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let count = match transform {
        Transform::Identity | Transform::Void => {
            out.extend_from_slice(value);
            return Some(());
        }
        Transform::Truncate(width) => return truncate(width, source, value, out),
        Transform::Bucket(count) => (hash(source, value)? & i32::MAX as u32) as i64 % i64::from(count),
        Transform::Hour => whole_units(source, value)?.div_euclid(HOUR_MICROS),
        Transform::Day => days(source, value)?,
        Transform::Month => months(days(source, value)?),
        Transform::Year => months(days(source, value)?).div_euclid(12),
    };
    out.extend_from_slice(&i32::try_from(count).ok()?.to_le_bytes());
    Some(())
}

/// A number as it is, but nanoseconds as microseconds.
#[inline]
fn whole_units(source: &Primitive, value: &[u8]) -> Option<i64> {
    let number = integer(value)?;
    Some(if matches!(source, Primitive::Timestamp { has_nanos: true, .. }) { number.div_euclid(1_000) } else { number })
}

#[inline]
fn days(source: &Primitive, value: &[u8]) -> Option<i64> {
    let number = whole_units(source, value)?;
    Some(if matches!(source, Primitive::Date) { number } else { number.div_euclid(DAY_MICROS) })
}

/// Since January 1970.
fn months(days: i64) -> i64 {
    let day = date(1970, 1, 1) + jiff::Span::new().days(days.rem_euclid(CYCLE_DAYS));
    (days.div_euclid(CYCLE_DAYS) * 400 + i64::from(day.year()) - 1970) * 12 + i64::from(day.month()) - 1
}

fn hash(source: &Primitive, value: &[u8]) -> Option<u32> {
    let murmur = |mut bytes: &[u8]| murmur3::murmur3_32(&mut bytes, 0).ok();
    match source {
        Primitive::Int | Primitive::Long | Primitive::Date | Primitive::Time | Primitive::Timestamp { .. } => {
            murmur(&whole_units(source, value)?.to_le_bytes())
        }
        _ => murmur(value),
    }
}

fn truncate(width: u32, source: &Primitive, value: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let floor = |number: i128| number - number.rem_euclid(width.into());
    match source {
        Primitive::Int => out.extend_from_slice(&i32::try_from(floor(integer(value)?.into())).ok()?.to_le_bytes()),
        Primitive::Long => out.extend_from_slice(&i64::try_from(floor(integer(value)?.into())).ok()?.to_le_bytes()),
        Primitive::Decimal { precision, .. } => {
            push_decimal(
                out,
                Some(floor(small_unscaled(value)?)).filter(|it| it.unsigned_abs() < 10u128.pow(*precision))?,
            );
        }
        Primitive::String => {
            let end = str::from_utf8(value).ok()?.char_indices().nth(width as usize).map_or(value.len(), |(at, _)| at);
            out.extend_from_slice(&value[..end]);
        }
        _ => out.extend_from_slice(&value[..value.len().min(width as usize)]),
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const MICROS: Primitive = Primitive::Timestamp { is_utc: true, has_nanos: false };

    fn applied(transform: Transform, source: &Primitive, value: &[u8]) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        apply(transform, source, value, &mut out).map(|()| out)
    }

    /// The numbers are those of the specification's appendix B.
    #[test]
    fn hashes_are_the_specifications() {
        let nanos = Primitive::Timestamp { is_utc: true, has_nanos: true };
        let cases: [(Primitive, &[u8], i32); 7] = [
            (Primitive::Int, &34i32.to_le_bytes(), 2017239379),
            (Primitive::Long, &34i64.to_le_bytes(), 2017239379),
            (Primitive::Decimal { precision: 9, scale: 2 }, &1420i16.to_be_bytes(), -500754589),
            (Primitive::Date, &17486i32.to_le_bytes(), -653330422),
            (MICROS, &1510871468000000i64.to_le_bytes(), -2047944441),
            (nanos, &1510871468000001001i64.to_le_bytes(), -1207196810),
            (Primitive::String, b"iceberg", 1210000089),
        ];
        for (source, value, expected) in cases {
            assert_eq!(hash(&source, value), Some(expected as u32), "{source}");
        }
    }

    #[test]
    fn times_round_down_before_1970_too() {
        let of = |transform, micros: i64| integer(&applied(transform, &MICROS, &micros.to_le_bytes())?);
        let all = [Transform::Hour, Transform::Day, Transform::Month, Transform::Year];
        assert_eq!(all.map(|transform| of(transform, -1)), [Some(-1); 4]);
        assert_eq!(all.map(|transform| of(transform, 0)), [Some(0); 4]);
        assert_eq!(all.map(|transform| of(transform, 1510871468000000)), [419686, 17486, 574, 47].map(Some));
        assert_eq!(of(Transform::Month, -62_135_596_800_000_000), Some(-1969 * 12));
        assert_eq!(of(Transform::Hour, i64::MAX), None);
    }

    #[test]
    fn truncation_rounds_down_and_cuts_whole_characters() {
        let cut = |source, value: &[u8]| applied(Transform::Truncate(10), &source, value);
        assert_eq!(cut(Primitive::Int, &(-1i32).to_le_bytes()).unwrap(), (-10i32).to_le_bytes());
        assert_eq!(cut(Primitive::Int, &i32::MIN.to_le_bytes()), None);
        assert_eq!(cut(Primitive::String, "ééééééééééé".as_bytes()).unwrap(), "éééééééééé".as_bytes());
    }
}
