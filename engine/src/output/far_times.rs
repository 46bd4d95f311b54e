//! Timestamps in milliseconds that overflow when a reader turns them into microseconds. One of them in a Parquet
//! column fails every query of that column in Spark and DuckDB.

/// The most milliseconds, either way from 1970, that a reader can hold.
pub const MAX_MILLIS: u64 = i64::MAX as u64 / 1000;

/// Any larger number is written as at least this many bytes with their top bit set…
const CONTINUED_BYTES: usize = 7;
/// …and then one of at least this value. Today's microseconds end in a smaller one.
const LEAST_NEXT_BYTE: u8 = 0x20;

const TOP_BIT: u8 = 0x80;

/// Whether some bytes of the datum could be a number beyond [`MAX_MILLIS`]. Far quicker than decoding it.
#[inline]
pub fn may_be_in(datum: &[u8]) -> bool {
    let is_far = |bytes: &[u8]| {
        bytes[..CONTINUED_BYTES].iter().all(|&byte| byte >= TOP_BIT) && bytes[CONTINUED_BYTES] >= LEAST_NEXT_BYTE
    };
    has_long_run(datum) && datum.windows(CONTINUED_BYTES + 1).any(is_far)
}

/// Tries 16 places at a time, in a form that the compiler turns into vector instructions.
#[inline]
fn has_long_run(datum: &[u8]) -> bool {
    const PLACES: usize = 16;
    const SPAN: usize = PLACES + CONTINUED_BYTES - 1;
    let Some(last) = datum.len().checked_sub(SPAN) else {
        return datum.windows(CONTINUED_BYTES).any(|run| run.iter().all(|&byte| byte >= TOP_BIT));
    };
    let mut found = [0; PLACES];
    for start in (0..last + PLACES).step_by(PLACES) {
        let span: &[u8; SPAN] = datum[start.min(last)..].first_chunk().expect("it starts no later than the last span");
        for (place, found) in found.iter_mut().enumerate() {
            *found |= span[place..place + CONTINUED_BYTES].iter().fold(TOP_BIT, |all, byte| all & byte);
        }
    }
    found != [0; PLACES]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::avro::binary::write_long;

    #[test]
    fn far_times_are_found_at_every_place_and_present_ones_at_none() {
        let first_far = MAX_MILLIS as i64 + 1;
        let (present_millis, present_micros) = (1_800_000_000_000, 1_800_000_000_000_000);
        for (before, after) in (0..50).flat_map(|before| (0..30).map(move |after| (before, after))) {
            let datum = |value: i64| {
                let mut datum = vec![b'a'; before];
                write_long(&mut datum, value);
                [datum, vec![b'a'; after]].concat()
            };
            for far in [first_far, -first_far, 1 << 55, 1 << 62, i64::MAX, i64::MIN] {
                assert!(may_be_in(&datum(far)), "{far} after {before} bytes");
            }
            assert!(!has_long_run(&datum(present_millis)) && !may_be_in(&datum(present_micros)));
        }
    }
}
