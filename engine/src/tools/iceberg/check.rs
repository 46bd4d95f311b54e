//! Tries an Iceberg output's catalog and tables.

use std::sync::Arc;

use futures::future::try_join_all;
use hogshead_topology::plan::PathPart;
use hogshead_topology::schema::Schema;
use serde_json::Map;

use crate::error::{Error, Result};
use crate::iceberg::Lake;
use crate::iceberg::catalog::{Answer, NewTable};
use crate::iceberg::draft::Draft;
use crate::iceberg::landing::foresee;
use crate::iceberg::spec::metadata::Update;
use crate::iceberg::spec::partition::Spec;
use crate::iceberg::spec::types::{Field, Primitive, TableSchema, Type};
use crate::rest::{Properties, RestCatalog};
use crate::store::Storage;

/// One catalog whose commit is not atomic let several of four racers win in about half the rounds.
const ROUNDS: usize = 8;
const RACERS: usize = 4;

/// Says what was found. `catalog` is `None` for tables that lie in the output's folder.
pub async fn try_catalog(lake: &Lake, catalog: Option<&Arc<RestCatalog>>) -> Result<String> {
    let Some(catalog) = catalog else {
        if !lake.warehouse.creates_exclusively().await? {
            let why = "the destination takes a write that it should refuse, so two processes could both commit. Add a [catalog]";
            return Err(Error::Stop(why.into()));
        }
        return Ok("its tables need no catalog".into());
    };
    catalog.ping().await?;
    let name = scratch_name(lake);
    let refusal = match lake.catalog.create(&name, scratch_table(lake, &name)).await {
        Ok(Answer::Refused(why)) => why,
        Err(error) => error.to_string(),
        Ok(_) => {
            let raced = race(lake, &name).await;
            return raced.and(catalog.purge_table(&name).await).map(|()| "of commits that race, one wins".into());
        }
    };
    // A login may be meant for one table that is there already.
    match &lake.only_table {
        Some(table) if lake.load(table).await?.is_some() => {
            Ok(format!("no race of commits was tried, since {refusal}"))
        }
        _ => Err(Error::Stop(refusal)),
    }
}

/// In the output's namespace.
fn scratch_name(lake: &Lake) -> String {
    let parts =
        lake.output().path.iter().map(|part| if let PathPart::Text(text) = part { text } else { "hogshead_check" });
    let name: String = parts.collect();
    format!(
        "{}.hogshead_check_{}",
        name.rsplit_once('.').map_or("", |(namespace, _)| namespace),
        lake.ambient.unique_id()
    )
}

fn scratch_table(lake: &Lake, name: &str) -> NewTable {
    let field =
        Field { id: 1, name: "id".into(), required: false, of: Type::Primitive(Primitive::Long), rest: Map::new() };
    NewTable {
        schema: TableSchema { fields: vec![field], ..TableSchema::empty() },
        last_column_id: 1,
        spec: Spec { spec_id: 0, fields: Vec::new() },
        format_version: lake.settings().format_version,
        properties: Properties::new(),
        location: format!("{}/{}/{name}", lake.warehouse.address(), lake.output().name),
    }
}

/// Each racer writes a manifest list, so this also tries the table's store.
async fn race(lake: &Lake, name: &str) -> Result<()> {
    for _ in 0..ROUNDS {
        let table = lake
            .load(name)
            .await?
            .ok_or_else(|| Error::Stop(format!("the catalog has lost `{name}`, which it had just made")))?;
        let mut changes = Vec::new();
        for _ in 0..RACERS {
            changes.push(Draft::begin(lake, &table, "check").await?.finish("append", Properties::new()).await?);
        }
        let answers = try_join_all(changes.iter().map(|change| lake.catalog.commit(&table, change))).await?;
        for (change, _) in changes.iter().zip(&answers).filter(|(_, answer)| **answer != Answer::Accepted) {
            if let Some(Update::AddSnapshot { snapshot }) = change.updates.first() {
                lake.warehouse.remove(&snapshot.manifest_list).await?;
            }
        }
        match answers.iter().filter(|answer| **answer == Answer::Accepted).count() {
            1 => {}
            0 => return Err(Error::Stop(format!("the catalog took none of {RACERS} commits: {:?}", answers[0]))),
            winners => {
                return Err(Error::Stop(format!(
                    "the catalog let {winners} of {RACERS} commits win that were built on one snapshot, so it could lose a \
                     batch or take one twice. Use another catalog, or a later release of this one"
                )));
            }
        }
    }
    Ok(())
}

/// What records of this schema would do to the output's table, if it has just one. The inner error says why they would
/// not fit it.
pub async fn try_schema(lake: &Lake, schema: &Schema) -> Result<Result<Vec<String>, String>> {
    let Some(name) = &lake.only_table else { return Ok(Ok(Vec::new())) };
    let table = lake.catalog.load(name).await?;
    let remarks = foresee(lake, name, schema, table.as_ref().map(|table| &table.metadata));
    Ok(remarks.map_err(|problem| format!("its records do not fit the Iceberg table `{name}`: {problem}")))
}
