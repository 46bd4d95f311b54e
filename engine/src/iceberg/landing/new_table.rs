//! What a table looks like that Hogshead creates.

use hogshead_topology::iceberg::EVENT_TIME;
use hogshead_topology::plan::{FieldPath, Partitioning, Transform};
use hogshead_topology::schema::names::{free_name, position_of};
use hogshead_topology::schema::{Kind, Logical, NodeId, Schema};

use crate::iceberg::Lake;
use crate::iceberg::catalog::NewTable;
use crate::iceberg::fit::Fitted;
use crate::iceberg::spec::partition::{FIRST_FIELD_ID, Spec, SpecField, result_type};
use crate::rest::Properties;

/// The topology's, or else the day of the event time.
pub fn partitioning(lake: &Lake, schema: &Schema) -> Vec<Partitioning> {
    if let Some(chosen) = &lake.settings().partition {
        return chosen.clone();
    }
    let is_timestamp = |path: &&FieldPath| {
        let logical = find(schema, &path.names).and_then(|(_, node)| schema.node(node).logical);
        matches!(logical, Some(Logical::Timestamp(_) | Logical::LocalTimestamp(_)))
    };
    let added = || FieldPath { names: vec![EVENT_TIME.into()], at: 0 };
    let column = lake.pipeline.event_time.as_ref().filter(is_timestamp).cloned().unwrap_or_else(added);
    vec![Partitioning { column, transform: Transform::Day }]
}

/// A column's own path, which a topology may give by its JSON key or an alias, and its type.
fn find(schema: &Schema, names: &[String]) -> Option<(String, NodeId)> {
    let (mut path, mut node) = (Vec::new(), schema.root());
    for name in names {
        let Kind::Record { fields, .. } = schema.kind(node) else { return None };
        let field = &fields[position_of(fields.iter(), name)?];
        path.push(field.name.as_str());
        node = schema.without_null(field.node);
    }
    Some((path.join("."), node))
}

/// The error says why the partitioning does not fit the records.
pub fn new_table(lake: &Lake, name: &str, avro: &Schema, fitted: Fitted) -> Result<NewTable, String> {
    let columns = fitted.schema.primitives();
    let mut fields: Vec<SpecField> = Vec::new();
    for (field_id, wanted) in (FIRST_FIELD_ID..).zip(partitioning(lake, avro)) {
        let path = find(avro, &wanted.column.names).map_or_else(|| wanted.column.to_string(), |(path, _)| path);
        let Some((&source_id, (_, of))) = columns.iter().find(|(_, (own, _))| *own == path) else {
            return Err(format!("`partition` names `{path}`, which is no single value among the output's columns"));
        };
        if result_type(wanted.transform, of).is_none() {
            return Err(format!("`partition` has `{wanted}`, but `{path}` has the type {of}"));
        }
        let suffix = match wanted.transform {
            Transform::Identity => String::new(),
            Transform::Bucket(_) => "_bucket".into(),
            Transform::Truncate(_) => "_trunc".into(),
            plain => format!("_{plain}"),
        };
        // Only an identity may have the name of a column, and only that of its own.
        let is_taken = |name: &str| {
            let is_own = suffix.is_empty() && name.eq_ignore_ascii_case(&path);
            let names = fitted.schema.fields.iter().map(|it| &it.name).filter(|_| !is_own);
            names.chain(fields.iter().map(|it| &it.name)).any(|it| it.eq_ignore_ascii_case(name))
        };
        let name = free_name(&format!("{}{suffix}", path.replace('.', "_")), is_taken);
        fields.push(SpecField { source_id, field_id, name, transform: wanted.transform.to_string() });
    }
    let mut properties = Properties::new();
    if lake.settings().upkeep {
        properties.insert("write.metadata.delete-after-commit.enabled".into(), "true".into());
    }
    Ok(NewTable {
        location: format!("{}/{}/{name}", lake.warehouse.address(), lake.output().name),
        schema: fitted.schema,
        last_column_id: fitted.last_column_id,
        spec: Spec { spec_id: 0, fields },
        format_version: lake.settings().format_version,
        properties,
    })
}
