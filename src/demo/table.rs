//! Finds the files of the demo's Iceberg table as any reader would: from the hint, through the manifests.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Result;

pub fn data_files(table: &Path) -> Result<Vec<PathBuf>> {
    let version = fs::read_to_string(table.join("metadata/version-hint.text"))?;
    let metadata: Value = serde_json::from_slice(&fs::read(table.join(format!("metadata/v{version}.metadata.json")))?)?;
    let mut snapshots = metadata["snapshots"].as_array().into_iter().flatten();
    let current = snapshots.find(|it| it["snapshot-id"] == metadata["current-snapshot-id"]).ok_or("no snapshot")?;
    let mut files = Vec::new();
    for manifest in records(&current["manifest-list"])? {
        for entry in records(&manifest["manifest_path"])?.iter().filter(|entry| entry["status"] != DELETED) {
            files.push(local_path(&entry["data_file"]["file_path"])?);
        }
    }
    Ok(files)
}

const DELETED: i64 = 2;

fn local_path(address: &Value) -> Result<PathBuf> {
    Ok(address.as_str().and_then(|text| text.strip_prefix("file://")).ok_or("an address is not a local one")?.into())
}

fn records(address: &Value) -> Result<Vec<Value>> {
    apache_avro::Reader::new(File::open(local_path(address)?)?)?.map(|record| Ok(record?.try_into()?)).collect()
}
