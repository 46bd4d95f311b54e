//! Where the current metadata of tables is kept.

mod folder;
mod rest;

use async_trait::async_trait;

pub use self::folder::{FolderCatalog, Numbering};
use super::spec::metadata::{Change, Metadata};
use super::spec::partition::Spec;
use super::spec::types::TableSchema;
use crate::error::{Error, Result};
pub use crate::rest::Answer;
use crate::rest::Properties;

#[derive(Clone)]
pub struct Table {
    pub name: String,
    pub metadata: Metadata,
    /// Only for a table that lies in a folder, with no catalog.
    pub numbering: Option<Numbering>,
}

impl Table {
    /// `problem` completes a sentence that starts with the table's name.
    pub fn stop(&self, problem: impl std::fmt::Display) -> Error {
        stop(&self.name, problem)
    }
}

fn stop(table: &str, problem: impl std::fmt::Display) -> Error {
    Error::Stop(format!("the Iceberg table `{table}` {problem}"))
}

pub struct NewTable {
    pub schema: TableSchema,
    pub last_column_id: i32,
    pub spec: Spec,
    pub format_version: u8,
    pub properties: Properties,
    /// Where it goes if the catalog has no place of its own for it.
    pub location: String,
}

/// No answer to a change is proof of anything: a reply can be lost, and a change can land late. Callers go back to
/// `load`, and look.
#[async_trait]
pub trait Catalog: Send + Sync {
    async fn load(&self, name: &str) -> Result<Option<Table>>;

    /// The catalog may number the fields anew.
    async fn create(&self, name: &str, table: NewTable) -> Result<Answer>;

    async fn commit(&self, table: &Table, change: &Change) -> Result<Answer>;
}
