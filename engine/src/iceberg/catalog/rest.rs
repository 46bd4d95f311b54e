//! Tables in a REST catalog.

use async_trait::async_trait;
use serde_json::json;

use super::{Answer, Catalog, NewTable, Table, stop};
use crate::error::Result;
use crate::iceberg::spec::metadata::{Change, Metadata};
use crate::rest::RestCatalog;

#[async_trait]
impl Catalog for RestCatalog {
    async fn load(&self, name: &str) -> Result<Option<Table>> {
        let Some(loaded) = self.load_table(name).await? else { return Ok(None) };
        let metadata = Metadata::parse(loaded.metadata.get().as_bytes()).map_err(|problem| stop(name, problem))?;
        Ok(Some(Table { name: name.to_owned(), metadata, numbering: None }))
    }

    async fn create(&self, name: &str, mut table: NewTable) -> Result<Answer> {
        table.properties.insert("format-version".into(), table.format_version.to_string());
        let mut request = json!({
            "schema": table.schema,
            "partition-spec": table.spec,
            "properties": table.properties,
            "stage-create": false,
        });
        // Most catalogs want to choose the place, and some refuse any other. Glue has none to choose.
        let Answer::Refused(why) = self.create_table(name, request.clone()).await? else { return Ok(Answer::Accepted) };
        request["location"] = table.location.into();
        Ok(match self.create_table(name, request).await? {
            Answer::Refused(_) => Answer::Refused(why),
            other => other,
        })
    }

    async fn commit(&self, table: &Table, change: &Change) -> Result<Answer> {
        self.update_table(&table.name, json!(change.requirements), json!(change.updates)).await
    }
}
