//! An output's `CREATE TABLE`, from all the schemas that it has written.
//!
//! No statement gives a wrong value in silence. What an engine cannot read as such gets a plainer type that holds all
//! of it, or is left out, and a comment names it. Failing that, there is no statement.

mod avro;
mod dialect;
mod jsonl;
mod literal;
mod notes;
mod parquet;
mod statements;
#[cfg(test)]
mod tests;
mod types;
mod walk;

use hogshead_topology::plan::{Compression, Destination, Format, Output, PathPart, Pipeline, TimeUnit};
use hogshead_topology::schema::Schema;

pub use self::dialect::Dialect;
use self::notes::{Notes, Review};
use self::statements::Table;
use self::types::{Columns, Conflict, Merger, Sql};
use super::readers;
use crate::error::{Error, Result};
use crate::output::schemas;
use crate::store::Stores;

pub async fn ddl(
    stores: &Stores,
    pipeline: &Pipeline,
    output: &Output,
    dialect: Dialect,
    table: &str,
) -> Result<String> {
    if output.iceberg.is_some() {
        return Err(Error::Stop(
            "an Iceberg table describes itself; `hogshead status` shows its name and place".into(),
        ));
    }
    if dialect == Dialect::DuckDb {
        check_duckdb_reads(output).map_err(Error::Stop)?;
    }
    let root = address(&pipeline.destination, dialect).map_err(Error::Stop)?;
    let request = Request {
        dialect,
        table,
        format: output.format,
        location: format!("{}/{}", root.trim_end_matches('/'), output.name),
        partitions: partition_columns(&output.path),
    };
    let versions = schemas::of_output(&*stores.storage, pipeline, &output.name).await?;
    request.describe(&versions).map_err(Error::Stop)
}

fn check_duckdb_reads(output: &Output) -> Result<(), String> {
    match (output.format, output.compression) {
        (Format::Avro, _) => {
            Err("DuckDB has no reader of Avro built in; add an output with format = \"parquet\"".into())
        }
        (Format::Jsonl, Compression::Snappy) => Err("DuckDB cannot read JSON lines in snappy; use zstd or gzip".into()),
        _ => Ok(()),
    }
}

fn address(destination: &Destination, dialect: Dialect) -> Result<String, String> {
    Ok(match (destination, dialect) {
        (Destination::Disk(path), Dialect::DuckDb) => path.display().to_string(),
        (Destination::Disk(path), _) => format!("file://{}", path.display()),
        (Destination::S3 { .. }, Dialect::Hive | Dialect::Spark) => destination.to_string().replacen("s3:", "s3a:", 1),
        (Destination::Hdfs { .. }, Dialect::DuckDb) => return Err("DuckDB cannot read HDFS".into()),
        _ => destination.to_string(),
    })
}

/// `None` unless every folder of the path is `name=value`.
fn partition_columns(path: &[PathPart]) -> Option<Columns> {
    let shown = path.iter().map(|part| match part {
        PathPart::Text(text) => text.clone(),
        PathPart::Value(_) => "{}".into(),
        PathPart::Time { format, .. } => format.clone(),
    });
    let column = |folder: &str| {
        let (name, value) = folder.split_once('=').filter(|(name, _)| !name.contains(['{', '%']))?;
        Some((name.to_owned(), if matches!(value, "%Y-%m-%d" | "%F") { Sql::Date } else { Sql::Text }))
    };
    shown.collect::<String>().split('/').filter(|folder| !folder.is_empty()).map(column).collect()
}

struct Request<'a> {
    dialect: Dialect,
    table: &'a str,
    format: Format,
    location: String,
    /// `None` if the folders are not partitions.
    partitions: Option<Columns>,
}

impl Request<'_> {
    fn describe(self, versions: &[Schema]) -> Result<String, String> {
        let Self { dialect, format, .. } = self;
        if let Some(clash) = versions.iter().flat_map(|schema| readers::case_clashes(schema, format)).next() {
            return Err(clash);
        }
        let mut notes = Notes::default();
        if dialect == Dialect::Spark {
            for warning in versions.iter().flat_map(|schema| readers::warnings(schema, format)) {
                notes.add(&warning);
            }
        }
        let types = versions.iter().map(|schema| self.columns(schema, &mut notes));
        let types = types.collect::<Result<Vec<_>, _>>()?;
        let no_table = |why: String| format!("no one table reads all its files: {why}");
        let (record, avro_schema) = if self.needs_literal(&types) {
            let literal = literal::literal(versions, dialect, &|name| !self.is_partition(name)).map_err(no_table)?;
            (avro::columns(&literal.merged, dialect)?, Some(literal.text))
        } else {
            (self.merge(types, &mut notes).map_err(no_table)?, None)
        };

        let has_unit = |wanted| record.any(&|sql| matches!(sql, Sql::Timestamp { unit, .. } if *unit == wanted));
        let time_unit = [TimeUnit::Nanos, TimeUnit::Micros].into_iter().find(|&it| has_unit(it));
        let time_unit = time_unit.unwrap_or(TimeUnit::Millis);
        let Sql::Struct(fields) = record else { return Err("it has written no file yet".into()) };
        let columns = Review { dialect, format, time_unit, notes: &mut notes }.fields(fields, "");
        if columns.is_empty() {
            return Err(format!("it has no field that can be a column\n{}", notes.to_comments()));
        }
        let table = Table {
            name: self.table,
            format,
            location: self.location,
            columns,
            is_nested: self.partitions.is_none(),
            partitions: self.partitions.unwrap_or_default(),
            time_unit,
            avro_schema,
        };
        Ok(format!("{}{};", notes.to_comments(), table.statements(dialect).join(";\n\n")))
    }

    fn is_partition(&self, name: &str) -> bool {
        self.partitions.iter().flatten().any(|(own, _)| own.eq_ignore_ascii_case(name))
    }

    /// Of one version.
    fn columns(&self, schema: &Schema, notes: &mut Notes) -> Result<Sql, String> {
        let mut record = match self.format {
            Format::Avro => avro::columns(schema, self.dialect)?,
            Format::Parquet => parquet::columns(schema)?,
            Format::Jsonl => jsonl::columns(schema, self.dialect)?,
        };
        if let Sql::Struct(fields) = &mut record {
            for (name, _) in fields.extract_if(.., |(name, _)| self.is_partition(name)) {
                notes.add_for(&name, "the value of the folder, which hides the field of that name");
            }
        }
        Ok(record)
    }

    /// Spark reads each file by its own schema, and needs help only with `null` and the logical types that it lacks.
    fn needs_literal(&self, versions: &[Sql]) -> bool {
        let troubles_spark = |sql: &Sql| matches!(sql, Sql::Unknown | Sql::StandIn { .. });
        let needs_it = |version: &Sql| self.dialect.reads_like_hive() || version.any(&troubles_spark);
        self.format == Format::Avro && versions.iter().any(needs_it)
    }

    fn merge(&self, versions: Vec<Sql>, notes: &mut Notes) -> Result<Sql, String> {
        let mut merger = Merger::new(self.format);
        let merged = versions.into_iter().try_fold(Sql::Unknown, |all, version| merger.merge(all, version, ""));
        if self.dialect == Dialect::Spark {
            for path in &merger.widened {
                notes.add_for(path, "needs Spark 4, as some files have it in a narrower type");
            }
        }
        merged.map_err(|conflict| match conflict {
            Conflict::Types { path, types } => {
                // Only DuckDB has a name for each kind of timestamp.
                let [one, other] = types.map(|sql| Dialect::DuckDb.type_of(&sql));
                format!("`{path}` is {one} in some files and {other} in others")
            }
            Conflict::Spellings([one, other]) => format!("some files have `{one}` and others `{other}`"),
        })
    }
}
