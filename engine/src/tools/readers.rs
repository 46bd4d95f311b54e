//! What query engines refuse in files that are valid, so that a user hears of it before the first query.

use std::collections::HashMap;

use hogshead_topology::plan::Format;
use hogshead_topology::schema::{Field, Kind, Logical, NodeId, Schema};

use crate::output::parquet::columns::MAX_PRECISION;

/// One sentence for each field of an output's schema that some engine cannot read, with the remedy.
pub fn warnings(schema: &Schema, format: Format) -> Vec<String> {
    let mut warnings = case_clashes(schema, format);
    if format == Format::Avro {
        warnings.extend(wide_decimals(schema));
    }
    warnings
}

/// SQL takes such names for one, so no table can be declared.
pub fn case_clashes(schema: &Schema, format: Format) -> Vec<String> {
    let mut clashes = Vec::new();
    for (path, id) in types_by_path(schema, format) {
        let Kind::Record { fields, .. } = schema.kind(id) else { continue };
        let mut seen: HashMap<String, &Field> = HashMap::new();
        for field in fields {
            let Some(name) = name_in_file(field, format) else { continue };
            let Some(other) = seen.insert(name.to_lowercase(), field) else { continue };
            let remedy = if field.name.to_lowercase() == other.name.to_lowercase() {
                "rename one with `as` in the output's `select`, or leave it out"
            } else {
                "land them as Parquet, where they get different names"
            };
            let [first, second] = [other, field].map(|it| dotted(&path, name_in_file(it, format).unwrap_or_default()));
            clashes.push(format!(
                "`{first}` and `{second}` differ only in case, which Spark, Hive and Trino cannot tell apart; {remedy}"
            ));
        }
    }
    clashes
}

fn wide_decimals(schema: &Schema) -> Vec<String> {
    let warning = |(path, id): (String, NodeId)| match schema.node(id).logical {
        Some(Logical::Decimal { precision, .. }) if precision > MAX_PRECISION => Some(format!(
            "`{path}` is a decimal of {precision} digits, and Spark opens no Avro file with one of more than \
             {MAX_PRECISION}, except through the table of `hogshead ddl`, so land it as Parquet, where it is text"
        )),
        _ => None,
    };
    types_by_path(schema, Format::Avro).into_iter().filter_map(warning).collect()
}

/// JSON lines keep a learnt field's original key, and merge `_rest` back into the line.
pub(super) fn name_in_file(field: &Field, format: Format) -> Option<&str> {
    match format {
        Format::Jsonl if field.is_rest() => None,
        Format::Jsonl => Some(field.key().unwrap_or(&field.name)),
        Format::Avro | Format::Parquet => Some(&field.name),
    }
}

pub(super) fn dotted(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") }
}

/// Each type once, with the first field that has it.
fn types_by_path(schema: &Schema, format: Format) -> Vec<(String, NodeId)> {
    let mut seen = vec![false; schema.node_count()];
    let mut found = Vec::new();
    let mut open = vec![(String::new(), schema.root())];
    while let Some((path, id)) = open.pop() {
        if std::mem::replace(&mut seen[id.index()], true) {
            continue;
        }
        match schema.kind(id) {
            Kind::Array(inner) | Kind::Map(inner) => open.push((path.clone(), *inner)),
            Kind::Union(branches) => open.extend(branches.iter().rev().map(|&branch| (path.clone(), branch))),
            Kind::Record { fields, .. } => {
                let named = |field: &Field| Some((dotted(&path, name_in_file(field, format)?), field.node));
                open.extend(fields.iter().rev().filter_map(named));
            }
            _ => {}
        }
        found.push((path, id));
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn warnings_of(fields: Value, format: Format) -> Vec<String> {
        let inner = json!({"type": "record", "name": "Inner", "fields": fields});
        let field = json!({"name": "ticks", "type": {"type": "array", "items": ["null", inner]}});
        let schema = json!({"type": "record", "name": "Outer", "fields": [field]});
        warnings(&Schema::parse(&schema.to_string()).unwrap(), format)
    }

    #[test]
    fn names_that_differ_only_in_case_are_found_at_any_depth() {
        let fields = json!([{"name": "k", "type": "string"}, {"name": "K", "type": ["null", "Inner"]}]);
        for format in [Format::Avro, Format::Parquet, Format::Jsonl] {
            let [warning] = &warnings_of(fields.clone(), format)[..] else { panic!("{format:?}") };
            assert!(warning.starts_with("`ticks.k` and `ticks.K` differ") && warning.contains("`select`"), "{warning}");
        }
    }

    #[test]
    fn learnt_keys_clash_only_in_json_lines() {
        let fields = json!([
            {"name": "k", "type": "string", "hogshead.key": "k"},
            {"name": "K_2", "type": "long", "hogshead.key": "K"},
        ]);
        assert!(warnings_of(fields.clone(), Format::Parquet).is_empty());
        assert!(warnings_of(fields, Format::Jsonl)[0].contains("land them as Parquet"));
    }

    #[test]
    fn a_wide_decimal_matters_only_in_avro() {
        let fields = |precision: u32| json!([{"name": "amount", "type": {"type": "bytes", "logicalType": "decimal", "precision": precision}}]);
        assert!(warnings_of(fields(39), Format::Avro)[0].starts_with("`ticks.amount` is a decimal of 39 digits"));
        assert!(warnings_of(fields(38), Format::Avro).is_empty());
        assert!(warnings_of(fields(39), Format::Parquet).is_empty());
    }
}
