//! Records' values in the names of tables and of their folders. No value can choose a namespace or leave its table.

use std::fmt::Write;

use hogshead_topology::plan::Transform;

use crate::avro::text;
use crate::iceberg::spec::partition::TypedField;
use crate::iceberg::spec::types::Primitive;
use crate::iceberg::spec::value::{Single, integer};

/// Hive and Glue take no longer names.
pub const NAME_BYTES: usize = 255;

const FOLDER_VALUE_BYTES: usize = 40;

/// In lower case, which is all that Trino and Glue can see. Other letters are spelt out by their code, and
/// anything else becomes `_`.
pub fn push_to_table_name(name: &mut String, value: &[u8]) {
    for letter in String::from_utf8_lossy(value).chars().flat_map(char::to_lowercase).take(NAME_BYTES + 1) {
        match letter {
            'a'..='z' | '0'..='9' => name.push(letter),
            _ if letter.is_ascii() => name.push('_'),
            _ => _ = write!(name, "_x{:x}", u32::from(letter)),
        }
    }
}

/// Readers take a file's partition from its manifest, so this is only for people, and two partitions may share it. It
/// needs no escape, on which readers do not agree.
pub fn partition_folder(spec: &[TypedField], partition: &[Option<Single>]) -> String {
    let plain = |text: &[u8]| -> String {
        let letter = |&byte: &u8| if byte.is_ascii_alphanumeric() || byte == b'-' { char::from(byte) } else { '_' };
        text.iter().take(FOLDER_VALUE_BYTES).map(letter).collect()
    };
    let folder = |(field, value): (&TypedField, &Option<Single>)| {
        let value = value.as_ref().map_or(b"null".to_vec(), |value| shown(field, &value.0));
        // Tools that look for orphans pass over a name that starts with `_`.
        format!("/{}={}", plain(field.field.name.as_bytes()).trim_start_matches('_'), plain(&value))
    };
    spec.iter().zip(partition).map(folder).collect()
}

fn shown(field: &TypedField, value: &[u8]) -> Vec<u8> {
    let (mut out, number) = (Vec::new(), integer(value).unwrap_or_default());
    match (field.transform, &field.result) {
        (Transform::Year, _) => out.extend((1970 + number).to_string().bytes()),
        (Transform::Month, _) => {
            out.extend(format!("{}-{:02}", 1970 + number.div_euclid(12), number.rem_euclid(12) + 1).bytes())
        }
        (Transform::Hour, _) => {
            text::write_date(&mut out, number.div_euclid(24));
            out.extend(format!("-{:02}", number.rem_euclid(24)).bytes());
        }
        (_, Primitive::Date) => text::write_date(&mut out, number),
        (_, Primitive::Int | Primitive::Long | Primitive::Time | Primitive::Timestamp { .. }) => {
            out.extend(number.to_string().bytes())
        }
        (_, Primitive::Boolean) => out.extend((value == [1]).to_string().bytes()),
        (_, Primitive::Decimal { scale, .. }) => text::write_decimal(&mut out, value, *scale),
        (_, Primitive::String) => out.extend(value),
        _ => out.extend(value.iter().take(FOLDER_VALUE_BYTES).flat_map(|byte| format!("{byte:02x}").into_bytes())),
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_makes_one_plain_name() {
        let name = |value: &str| {
            let mut name = String::new();
            push_to_table_name(&mut name, value.as_bytes());
            name
        };
        assert_eq!(name("Order-Items"), "order_items");
        assert_eq!(name("../other.table?x=%2F"), "___other_table_x__2f");
        assert_eq!(name("Дом"), "_x434_x43e_x43c");
    }
}
