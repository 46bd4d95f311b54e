//! What binding a schema would do to its table, for `check`.

use hogshead_topology::plan::{FieldPath, Partitioning};
use hogshead_topology::schema::Schema;

use super::binding::Missing;
use crate::iceberg::Lake;
use crate::iceberg::spec::metadata::Metadata;
use crate::iceberg::spec::partition::SpecField;
use crate::iceberg::spec::types::TableSchema;

/// Sentences for a person. The error says why records of this schema cannot go into the table.
pub fn foresee(lake: &Lake, name: &str, schema: &Schema, table: Option<&Metadata>) -> Result<Vec<String>, String> {
    let (mut table, mut remarks) = (table.cloned(), Vec::new());
    loop {
        match (Missing::judge(lake, name, schema, table.as_ref())?, &mut table) {
            (Missing::Table(new), _) => {
                return Ok(vec![format!(
                    "`{name}` will be created, {}",
                    partitioned_by(&new.spec.fields, &new.schema)
                )]);
            }
            (Missing::Columns(change), Some(table)) => {
                remarks.push("it will get new or wider columns".into());
                table.apply(&change.updates, 0);
            }
            (Missing::Nothing(fitting), Some(table)) => {
                let spec = table.typed_spec(table.default_spec_id).map_err(|problem| format!("the table {problem}"))?;
                let fields: Vec<SpecField> = spec.into_iter().map(|typed| typed.field).collect();
                remarks.insert(
                    0,
                    format!("`{name}` exists, {}, whatever `partition` says", partitioned_by(&fields, table.schema())),
                );
                let (siblings, dropped) = (fitting.fitted.siblings.iter(), fitting.fitted.dropped.iter());
                remarks
                    .extend(siblings.map(|path| format!("`{path}` takes a field whose own column has another type")));
                remarks.extend(dropped.map(|path| format!("`{path}` was dropped from it, so its values are left out")));
                return Ok(remarks);
            }
            (_, None) => unreachable!("with no table, the table is what is missing"),
        }
    }
}

fn partitioned_by(fields: &[SpecField], schema: &TableSchema) -> String {
    let columns = schema.primitives();
    let spell = |field: &SpecField| {
        let column = FieldPath { names: vec![columns.get(&field.source_id)?.0.clone()], at: 0 };
        Some(Partitioning { column, transform: field.transform.parse().ok()? }.to_string())
    };
    match fields.iter().filter_map(spell).collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => "with no partitions".into(),
        some => format!("partitioned by {some}"),
    }
}
