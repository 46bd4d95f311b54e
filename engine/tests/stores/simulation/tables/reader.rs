//! Reads the tables as another engine would, with apache-avro and the `parquet` crate's rows, and names what is wrong.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use serde_json::Value;

use super::catalog::ELSEWHERE;
use super::process::EVOLVES_AT;
use super::{OUTPUT, TABLES, World};
use crate::simulation::reader::Anomaly;
use crate::simulation::stores::Lake;

/// A Kafka partition and an offset.
pub type Record = (i64, i64);

type Found<T> = Result<T, (Anomaly, String)>;

const DELETED: i64 = 2;

#[derive(Default)]
pub struct Reader {
    /// By table: what it held when it was last read, and the version or snapshot that was read.
    pub records: BTreeMap<&'static str, BTreeSet<Record>>,
    last_read: BTreeMap<&'static str, i64>,
    /// The files that another engine has tried to delete. Their records may go.
    pub deleted: BTreeSet<Record>,
    /// No file ever changes, so each is parsed once. By path: the addresses that it lists, or its records.
    lists: BTreeMap<String, Arc<[String]>>,
    rows: BTreeMap<String, Arc<[Record]>>,
}

pub fn path_in_lake(address: &str) -> &str {
    let path = address.strip_prefix("file:///lake").or(address.strip_prefix(ELSEWHERE)).unwrap();
    &path[1..]
}

/// As a reader finds it, with a number that grows with each change.
pub fn metadata(world: &World, table: &str) -> Found<Option<(i64, Value)>> {
    if let Some(register) = &world.register {
        return Ok(register.tables.lock().get(table).map(|it| (it.last_sequence_number, serde_json::json!(it))));
    }
    let Some(version) = hinted(world, table) else { return Ok(None) };
    let path = format!("{OUTPUT}/{table}/metadata/v{version}.metadata.json");
    let json = world.run.lake.lock().read(&path).ok_or((Anomaly::VanishedFile, path))?;
    Ok(Some((version, serde_json::from_slice(&json).unwrap())))
}

fn hinted(world: &World, table: &str) -> Option<i64> {
    let text = world.run.lake.lock().read(&format!("{OUTPUT}/{table}/metadata/version-hint.text"))?;
    Some(str::from_utf8(&text).unwrap().parse().unwrap())
}

impl Reader {
    /// Reads each table that has changed.
    pub fn look(&mut self, world: &World) {
        for table in TABLES {
            let number = match &world.register {
                Some(register) => register.tables.lock().get(table).map(|it| it.last_sequence_number),
                None => hinted(world, table),
            };
            let checked = match (number, self.last_read.get(table).copied()) {
                (now, before) if now < before => {
                    Err((Anomaly::OlderVersion, format!("{now:?} of {table} after {before:?}")))
                }
                (now, before) if now == before => Ok(()),
                _ => self.read_table(world, table),
            };
            if let Err((anomaly, detail)) = checked {
                world.run.report(anomaly, detail);
            }
        }
    }

    fn read_table(&mut self, world: &World, table: &'static str) -> Found<()> {
        let Some((number, metadata)) = metadata(world, table)? else { return Ok(()) };
        self.last_read.insert(table, number);
        let mut snapshots = metadata["snapshots"].as_array().unwrap().iter();
        let Some(current) = snapshots.find(|it| it["snapshot-id"] == metadata["current-snapshot-id"]) else {
            return Ok(());
        };
        let (lake, mut records) = (world.run.lake.lock(), BTreeSet::new());
        for file in self.files_of(&lake, current)?.iter().filter(|path| path.ends_with(".parquet")) {
            for record in self.rows(&lake, file).iter() {
                if !records.insert(*record) {
                    return Err((Anomaly::Duplicate, format!("{record:?} in {file}")));
                }
            }
        }
        let before = self.records.insert(table, records).unwrap_or_default();
        match before.difference(&self.records[table]).find(|record| !self.deleted.contains(record)) {
            Some(record) => Err((Anomaly::Lost, format!("{record:?} has left {table}"))),
            None => Ok(()),
        }
    }

    /// The paths of all the files that any of the table's snapshots needs. Each must be there.
    pub fn needed_files(&mut self, world: &World, table: &str) -> Found<BTreeSet<String>> {
        let Some((_, metadata)) = metadata(world, table)? else { return Ok(BTreeSet::new()) };
        let (lake, mut needed) = (world.run.lake.lock(), BTreeSet::new());
        for snapshot in metadata["snapshots"].as_array().unwrap() {
            needed.extend(self.files_of(&lake, snapshot)?);
        }
        Ok(needed)
    }

    /// Its list, its manifests and its data files.
    pub fn files_of(&mut self, lake: &Lake, snapshot: &Value) -> Found<Vec<String>> {
        let mut files = vec![path_in_lake(snapshot["manifest-list"].as_str().unwrap()).to_owned()];
        let mut next = 0;
        while let Some(path) = files.get(next) {
            let content = lake.read(path).ok_or_else(|| (Anomaly::VanishedFile, path.clone()))?;
            if path.ends_with(".avro") {
                let listed = self.lists.entry(path.clone()).or_insert_with(|| listed_in(&content)).clone();
                files.extend(listed.iter().cloned());
            }
            next += 1;
        }
        Ok(files)
    }

    pub fn rows(&mut self, lake: &Lake, path: &str) -> Arc<[Record]> {
        let read = || {
            let record = |row: parquet::record::Row| {
                let value =
                    |name: &str| row.get_column_iter().find(|(own, _)| *own == name).map(|(_, value)| value.clone());
                let (Some(Field::Long(partition)), Some(Field::Long(offset))) = (value("partition"), value("offset"))
                else {
                    panic!("{row} in {path}")
                };
                let later = value("later").filter(|later| *later != Field::Null);
                assert_eq!(later, (offset >= EVOLVES_AT).then_some(Field::Long(-offset)), "{row} in {path}");
                (partition, offset)
            };
            let file = SerializedFileReader::new(lake.read(path).unwrap()).unwrap();
            file.get_row_iter(None).unwrap().map(Result::unwrap).map(record).collect()
        };
        self.rows.entry(path.to_owned()).or_insert_with(read).clone()
    }
}

fn listed_in(file: &[u8]) -> Arc<[String]> {
    let records = apache_avro::Reader::new(file).unwrap().map(|record| Value::try_from(record.unwrap()).unwrap());
    let address = |record: Value| {
        let address = record["manifest_path"].as_str().or(record["data_file"]["file_path"].as_str());
        (record["status"] != DELETED).then(|| path_in_lake(address.unwrap()).to_owned())
    };
    records.filter_map(address).collect()
}
