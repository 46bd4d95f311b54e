//! The least and greatest value of a column chunk, by which readers skip row groups.

use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescriptor;

use super::shred::byte_arrays;
use crate::avro::text::small_unscaled;

/// A longer value is cut to a bound on it.
const MAX_BOUND_BYTES: usize = 64;

#[derive(Default)]
pub struct Bounds {
    /// For every type of fixed width. A float is its [`ordered`] bits.
    numbers: Option<(i128, i128)>,
    /// Each cut to one byte more than [`MAX_BOUND_BYTES`], which shows that it was cut.
    bytes: Option<(Vec<u8>, Vec<u8>)>,
    nans: u64,
}

impl Bounds {
    /// Takes in plainly encoded values.
    pub fn observe(&mut self, column: &ColumnDescriptor, plain: &[u8]) {
        let (fours, eights) = (plain.as_chunks::<4>().0.iter().copied(), plain.as_chunks::<8>().0.iter().copied());
        match column.physical_type() {
            Physical::BOOLEAN => self.widen(plain.iter().copied()),
            Physical::INT32 => self.widen(fours.map(i32::from_le_bytes)),
            Physical::INT64 => self.widen(eights.map(i64::from_le_bytes)),
            Physical::FLOAT => self.widen_floats(fours.map(|bytes| f32::from_le_bytes(bytes).into())),
            Physical::DOUBLE => self.widen_floats(eights.map(f64::from_le_bytes)),
            // Readers do not agree on the order of UUIDs.
            Physical::FIXED_LEN_BYTE_ARRAY if column.converted_type() != ConvertedType::DECIMAL => {}
            Physical::FIXED_LEN_BYTE_ARRAY => {
                self.widen(plain.chunks_exact(column.type_length() as usize).filter_map(small_unscaled));
            }
            Physical::BYTE_ARRAY => self.widen_bytes(plain),
            // Readers do not agree on its order.
            Physical::INT96 => {}
        }
    }

    fn widen<T: Copy + Ord + Into<i128>>(&mut self, values: impl Iterator<Item = T>) {
        if let Some((min, max)) = extremes(values) {
            self.numbers = extremes(self.numbers.into_iter().flat_map(<[_; 2]>::from).chain([min.into(), max.into()]));
        }
    }

    fn widen_floats(&mut self, values: impl Iterator<Item = f64> + Clone) {
        self.nans += values.clone().filter(|value| value.is_nan()).count() as u64;
        self.widen(values.map(|value| ordered(value.to_bits() as i64)));
    }

    fn widen_bytes(&mut self, plain: &[u8]) {
        let known = self.bytes.iter().flat_map(|(min, max)| [&min[..], &max[..]]);
        // Most comparisons are settled by the first byte, with no call.
        let values = byte_arrays(plain).map(|value| &value[4..]).chain(known).map(|it| (it.first().copied(), it));
        let cut = |(_, value): (_, &[u8])| value[..value.len().min(MAX_BOUND_BYTES + 1)].to_vec();
        self.bytes = extremes(values).map(|(min, max)| (cut(min), cut(max)));
    }

    pub fn finish(self, column: &ColumnDescriptor, nulls: u64) -> Statistics {
        // Readers that do not know of the NaN count would skip the rows with NaN.
        let numbers = self.numbers.filter(|_| self.nans == 0);
        // Parquet wants a least zero written as -0.0 and a greatest as 0.0, which are -1 and 0 here.
        let floats = numbers.map(|(min, max)| (if min == 0 { -1 } else { min }, if max == -1 { 0 } else { max }));
        let float = |number: i128| f64::from_bits(ordered(number as i64) as u64);
        match column.physical_type() {
            Physical::BOOLEAN => Statistics::Boolean(signed(numbers, nulls, |number| number != 0)),
            Physical::INT32 => Statistics::Int32(signed(numbers, nulls, |number| number as i32)),
            Physical::INT64 => Statistics::Int64(signed(numbers, nulls, |number| number as i64)),
            Physical::INT96 => Statistics::Int96(ValueStatistics::new(None, None, None, Some(nulls), false)),
            Physical::FLOAT => {
                Statistics::Float(signed(floats, nulls, |it| float(it) as f32).with_nan_count(Some(self.nans)))
            }
            Physical::DOUBLE => Statistics::Double(signed(floats, nulls, float).with_nan_count(Some(self.nans))),
            Physical::FIXED_LEN_BYTE_ARRAY => {
                let skipped = 16usize.saturating_sub(column.type_length() as usize);
                let bytes = |number: i128| FixedLenByteArray::from(number.to_be_bytes()[skipped..].to_vec());
                Statistics::FixedLenByteArray(signed(numbers, nulls, bytes).with_backwards_compatible_min_max(false))
            }
            Physical::BYTE_ARRAY => {
                byte_statistics(self.bytes, column.logical_type_ref() == Some(&LogicalType::String), nulls)
            }
        }
    }
}

#[inline(always)]
fn extremes<T: Copy + Ord>(values: impl Iterator<Item = T>) -> Option<(T, T)> {
    values.map(|value| (value, value)).reduce(|(min, max), (value, _)| (min.min(value), max.max(value)))
}

/// Turns a double's bits into an integer of the same order, and back.
fn ordered(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

fn signed<T>(bounds: Option<(i128, i128)>, nulls: u64, value: impl Fn(i128) -> T) -> ValueStatistics<T> {
    let (min, max) = bounds.map(|(min, max)| (value(min), value(max))).unzip();
    ValueStatistics::new(min, max, None, Some(nulls), false).with_backwards_compatible_min_max(true)
}

fn byte_statistics(bounds: Option<(Vec<u8>, Vec<u8>)>, is_text: bool, nulls: u64) -> Statistics {
    let is_exact = |value: &[u8]| value.len() <= MAX_BOUND_BYTES;
    let cut = bounds.as_ref().and_then(|(min, max)| {
        let lower = if is_exact(min) { min } else { prefix(min, is_text) };
        let upper = if is_exact(max) { max.clone() } else { above(prefix(max, is_text), is_text)? };
        Some((ByteArray::from(lower.to_vec()), ByteArray::from(upper)))
    });
    let (min_is_exact, max_is_exact) =
        bounds.filter(|_| cut.is_some()).map_or((false, false), |(min, max)| (is_exact(&min), is_exact(&max)));
    let (min, max) = cut.unzip();
    let statistics = ValueStatistics::new(min, max, None, Some(nulls), false);
    Statistics::ByteArray(statistics.with_min_is_exact(min_is_exact).with_max_is_exact(max_is_exact))
}

fn prefix(value: &[u8], is_text: bool) -> &[u8] {
    let bytes = &value[..MAX_BOUND_BYTES];
    if is_text { bytes.utf8_chunks().next().map_or(&[], |chunk| chunk.valid().as_bytes()) } else { bytes }
}

/// A value greater than all that start with `prefix`, if there is one.
pub fn above(prefix: &[u8], is_text: bool) -> Option<Vec<u8>> {
    if is_text {
        let text = str::from_utf8(prefix).ok()?;
        let (at, next) = text.char_indices().rev().find_map(|(at, last)| Some((at, (last..=char::MAX).nth(1)?)))?;
        return Some(format!("{}{next}", &text[..at]).into_bytes());
    }
    let at = prefix.iter().rposition(|&byte| byte < 0xff)?;
    Some([&prefix[..at], &[prefix[at] + 1]].concat())
}
