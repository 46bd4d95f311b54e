//! From a topology's text to a [`Plan`].
//!
//! A part that has a fault is given a harmless stand-in and reading goes on, so that one report holds every fault.
//! No plan with a stand-in leaves this module.

mod avro_schema;
mod condition;
mod document;
mod field;
mod iceberg;
mod input;
mod kafka;
mod location;
mod marker;
mod output;
mod pipeline;
mod services;
mod table;
mod template;
#[cfg(test)]
mod tests;
mod value;
mod variables;

use std::path::Path;
use std::sync::Arc;

use toml::de::{DeTable, DeValue};

use crate::fault::{Faults, Origin};
use crate::plan::{Condition, Plan};
use document::Reader;
pub use services::{LISTEN_FORM, listen_address};

/// What a topology's meaning depends on, beside its files.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    /// Judges one of `[kafka] options` by name and value. Only the Kafka client knows which exist.
    pub kafka_option: &'a dyn Fn(&str, &str) -> Result<(), String>,
}

impl Default for Environment<'_> {
    /// This process's variables, and any Kafka option.
    fn default() -> Self {
        Self { variable: &|name| std::env::var(name).ok(), kafka_option: &|_, _| Ok(()) }
    }
}

/// Relative paths start from `folder`.
pub fn from_text(text: &str, folder: &Path) -> Result<Plan, Faults> {
    Environment::default().read("topology", text, folder)
}

/// Reads what a topology would have between the braces of a `where`.
pub fn conditions(text: &str) -> Result<Vec<Condition>, String> {
    let text = text.trim();
    let table = if text.starts_with('{') { text.to_owned() } else { format!("{{ {text} }}") };
    let value = DeValue::parse(&table).map_err(|error| format!("invalid TOML: {}", error.message()))?.into_inner();
    let reader = Reader::new(Environment::default(), Path::new(""));
    let conditions = condition::conditions(&reader.root(&value));
    reader.faults.take().into_iter().next().map_or(Ok(conditions), |(_, fault)| Err(fault))
}

impl Environment<'_> {
    pub fn load(self, path: &Path) -> Result<Plan, Faults> {
        let file = path.display().to_string();
        let unreadable = |problem: String| Origin::new(&file, "").faults([(None, problem)]);
        let text = read_text(path).map_err(unreadable)?;
        let path = std::path::absolute(path).map_err(|error| unreadable(error.to_string()))?;
        self.read(&file, &text, path.parent().unwrap_or(&path))
    }

    /// `file` is the name that faults show. Relative paths start from `folder`.
    pub fn read(self, file: &str, text: &str, folder: &Path) -> Result<Plan, Faults> {
        let text = &with_line_feeds(without_bom(text));
        let origin = Origin::new(file, text);
        let (root, errors) = DeTable::parse_recoverable(text);
        if !errors.is_empty() {
            return Err(syntax_faults(&origin, text, &errors));
        }
        let root = DeValue::Table(root.into_inner());
        let reader = Reader::new(self, folder);
        let mut plan = plan(&reader, &root, origin);
        plan.origin.keys = reader.keys.take();
        let faults = plan.origin.faults(reader.faults.take());
        if faults.list.is_empty() { Ok(plan) } else { Err(faults) }
    }
}

fn plan<'a>(reader: &'a Reader<'a>, root: &'a DeValue<'a>, origin: Origin) -> Plan {
    let known = &["kafka", "registry", "catalog", "runtime", "s3", "hdfs", "hbase", "tables", "pipelines"];
    let root = reader.root(root).section(known);
    let has_registry = root.get("registry").is_some();
    let mut tables = table::tables(&root, has_registry);
    let (pipelines, gateways) = pipeline::pipelines(&root, &tables, has_registry);
    tables.retain(|table| pipelines.iter().flat_map(|it| &it.joins).any(|join| Arc::ptr_eq(&join.table, table)));
    let s3 = services::s3(&root);
    Plan {
        kafka: root.require("kafka").map(|entry| kafka::kafka(&entry)).unwrap_or_default(),
        registry: root.get("registry").and_then(|entry| services::registry(&entry)),
        catalog: root.get("catalog").and_then(|entry| services::catalog(&entry, &s3)),
        runtime: services::runtime(&root),
        s3,
        hdfs: services::hdfs(&root),
        hbase: services::hbase(&root, &gateways),
        tables,
        pipelines,
        origin,
    }
}

/// The first error of each line. The line itself is not shown, because it may hold a secret.
fn syntax_faults(origin: &Origin, text: &str, errors: &[toml::de::Error]) -> Faults {
    let mut faults = origin.faults(errors.iter().map(|error| {
        let at = error.span().map(|span| span.start);
        let before = at.and_then(|at| text.get(..at)).unwrap_or_default();
        let column = before.chars().rev().take_while(|&character| character != '\n').count() + 1;
        (at, format!("invalid TOML at column {column}: {}", error.message()))
    }));
    faults.list.dedup_by_key(|fault| fault.line);
    // More than this means that the file is not TOML at all.
    faults.list.truncate(10);
    faults
}

fn read_text(path: &Path) -> Result<String, String> {
    let bytes = std::fs::read(path).map_err(|error| format!("cannot be read: {error}"))?;
    // UTF-16 with no byte order mark is valid UTF-8, full of NULs.
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    text.ok_or_else(|| "is not UTF-8 text; save it as UTF-8".into())
}

fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// Whatever ends a line becomes a line feed.
fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}
