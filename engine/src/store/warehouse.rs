//! A destination together with the places of its Iceberg tables, which may lie on any store, as one [`Storage`].
//!
//! A path is relative to the destination as ever, or else a whole address such as `s3://bucket/db/t/data/x.parquet`.
//! A table's files are staged and published on the table's own store, by the same calls as any others.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use hogshead_topology::plan::Destination;
use parking_lot::Mutex;

use super::paths::{is_address, split};
use super::{Attempt, FileState, Piece, Receipt, Staged, Storage, Upload};
use crate::error::{Error, Result};

#[async_trait]
pub trait Opener: Send + Sync {
    /// The folder `place`, whose address is `root`, with the credentials of this table if it has its own.
    async fn open(&self, root: &str, place: &Destination, table: Option<&str>) -> Result<Arc<dyn Storage>>;
}

pub struct Warehouse {
    destination: Destination,
    home: Arc<dyn Storage>,
    opener: Box<dyn Opener>,
    /// By address.
    roots: Mutex<BTreeMap<String, Arc<Root>>>,
}

/// A table's folder outside the destination.
struct Root {
    table: String,
    address: String,
    storage: Arc<dyn Storage>,
}

/// Where a path leads.
struct Found {
    storage: Arc<dyn Storage>,
    path: String,
    root: Option<Arc<Root>>,
}

/// A place as Iceberg's metadata names it.
pub fn address_of(place: &Destination) -> String {
    let scheme = if matches!(place, Destination::Disk(_)) { "file://" } else { "" };
    format!("{scheme}{}", place.to_string().trim_end_matches('/'))
}

/// Iceberg takes an address letter for letter, with no percent-decoding.
fn place_of(address: &str) -> Result<Destination> {
    let (scheme, rest) =
        if address.starts_with('/') { ("file", address) } else { address.split_once(':').unwrap_or_default() };
    let (authority, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_once('/').unwrap_or((rest, "")),
        None => ("", rest),
    };
    let path = path.trim_matches('/');
    match scheme {
        _ if path.split('/').any(|name| name == "..") => Err(Error::Stop(format!("the address {address} holds `..`"))),
        "file" if authority.is_empty() => Ok(Destination::Disk(format!("/{path}").into())),
        "hdfs" => Ok(Destination::Hdfs { authority: authority.into(), path: format!("/{path}") }),
        "s3" | "s3a" | "s3n" => Ok(Destination::S3 { bucket: authority.into(), prefix: path.into() }),
        _ => Err(Error::Stop(format!("{address} is on a store that Hogshead cannot reach; it has disks, HDFS and S3"))),
    }
}

/// The path of `address` inside `folder`, however each spells its scheme.
pub fn path_under(folder: &str, address: &str) -> Option<String> {
    let [folder, address] = [folder, address].map(|it| place_of(it).ok().map(|place| address_of(&place)));
    let rest = address?.strip_prefix(&folder?)?.to_owned();
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/').map(str::to_owned) }
}

impl Warehouse {
    pub fn new(destination: Destination, home: Arc<dyn Storage>, opener: Box<dyn Opener>) -> Self {
        Self { destination, home, opener, roots: Mutex::default() }
    }

    /// Of the destination.
    pub fn address(&self) -> String {
        address_of(&self.destination)
    }

    /// Lets files be written under this address. Gives the store that holds it.
    pub async fn add_root(&self, table: &str, address: &str) -> Result<Arc<dyn Storage>> {
        if path_under(&self.address(), address).is_some() {
            return Ok(self.home.clone());
        }
        Ok(self.root(table, address).await?.storage.clone())
    }

    async fn root(&self, table: &str, address: &str) -> Result<Arc<Root>> {
        if let Some(known) = self.roots.lock().get(address) {
            return Ok(known.clone());
        }
        let storage = self.opener.open(address, &place_of(address)?, Some(table)).await?;
        let root = Arc::new(Root { table: table.into(), address: address.into(), storage });
        Ok(self.roots.lock().entry(address.into()).or_insert(root).clone())
    }

    async fn find(&self, path: &str) -> Result<Found> {
        let at_home = if is_address(path) { path_under(&self.address(), path) } else { Some(path.to_owned()) };
        if let Some(path) = at_home {
            return Ok(Found { storage: self.home.clone(), path, root: None });
        }
        let nearest_first = std::iter::successors(Some(path), |folder| folder.rsplit_once('/').map(|(above, _)| above));
        let root = nearest_first.into_iter().find_map(|folder| self.roots.lock().get(folder).cloned());
        if let Some(root) = root {
            let path = path[root.address.len()..].trim_start_matches('/').to_owned();
            return Ok(Found { storage: root.storage.clone(), path, root: Some(root) });
        }
        // Another engine may have added a file from anywhere.
        let (folder, name) = split(path);
        Ok(Found { storage: self.opener.open(folder, &place_of(folder)?, None).await?, path: name.into(), root: None })
    }

    /// The store of a staged file, and the file as that store knows it.
    async fn unwrap(&self, file: &Staged) -> Result<(Arc<dyn Storage>, Staged)> {
        let Receipt::InTable { table, root, receipt } = &file.receipt else {
            return Ok((self.home.clone(), file.clone()));
        };
        let path = file.path.strip_prefix(root).unwrap_or(&file.path).trim_start_matches('/').to_owned();
        Ok((self.root(table, root).await?.storage.clone(), Staged { path, receipt: Receipt::clone(receipt) }))
    }

    async fn by_store<'f>(&self, files: &'f [Staged]) -> Result<Vec<Share<'f>>> {
        let mut shares: BTreeMap<&str, Share> = BTreeMap::new();
        for file in files {
            let root = if let Receipt::InTable { root, .. } = &file.receipt { root.as_str() } else { "" };
            let (storage, unwrapped) = self.unwrap(file).await?;
            shares.entry(root).or_insert_with(|| Share { root, storage, files: Vec::new() }).files.push(unwrapped);
        }
        Ok(shares.into_values().collect())
    }
}

/// The files of one commit that lie on one store.
struct Share<'f> {
    /// Empty for the destination.
    root: &'f str,
    storage: Arc<dyn Storage>,
    files: Vec<Staged>,
}

#[async_trait]
impl Storage for Warehouse {
    fn part_bytes(&self, file_size_bytes: u64) -> usize {
        self.home.part_bytes(file_size_bytes)
    }

    fn takes_short_parts(&self) -> bool {
        self.home.takes_short_parts()
    }

    fn stream_bytes(&self) -> usize {
        self.home.stream_bytes()
    }

    async fn begin(&self, attempt: &Attempt) -> Result<()> {
        self.home.begin(attempt).await
    }

    /// The sizes of its parts must be those of the store that [`Self::add_root`] gave.
    async fn stage(&self, attempt: &Attempt, path: &str, file_size_bytes: u64) -> Result<Box<dyn Upload>> {
        let found = self.find(path).await?;
        let upload = found.storage.stage(attempt, &found.path, file_size_bytes).await?;
        Ok(match found.root {
            Some(root) => Box::new(TableUpload { upload, root }),
            None => upload,
        })
    }

    async fn prepare(&self, files: &[Staged]) -> Result<()> {
        for share in self.by_store(files).await? {
            share.storage.prepare(&share.files).await?;
        }
        Ok(())
    }

    async fn inspect(&self, file: &Staged) -> Result<FileState> {
        let (storage, file) = self.unwrap(file).await?;
        storage.inspect(&file).await
    }

    async fn publish(&self, files: &[Staged]) -> Result<Vec<String>> {
        let mut missing = Vec::new();
        for Share { root, storage, files } in self.by_store(files).await? {
            let whole = |path: String| if root.is_empty() { path } else { format!("{root}/{path}") };
            missing.extend(storage.publish(&files).await?.into_iter().map(whole));
        }
        Ok(missing)
    }

    async fn replace(&self, file: &Staged) -> Result<()> {
        let (storage, file) = self.unwrap(file).await?;
        storage.replace(&file).await
    }

    async fn creates_exclusively(&self) -> Result<bool> {
        self.home.creates_exclusively().await
    }

    async fn abort(&self, file: &Staged) -> Result<()> {
        let (storage, file) = self.unwrap(file).await?;
        storage.abort(&file).await
    }

    /// Only in the destination. A table's owner discards what was staged in the table's own folder.
    async fn discard_before(&self, attempt: &Attempt) -> Result<()> {
        self.home.discard_before(attempt).await
    }

    async fn read(&self, path: &str) -> Result<Option<Bytes>> {
        let found = self.find(path).await?;
        found.storage.read(&found.path).await
    }

    async fn read_range(&self, path: &str, range: Range<u64>) -> Result<Option<Piece>> {
        let found = self.find(path).await?;
        found.storage.read_range(&found.path, range).await
    }

    async fn create(&self, path: &str, body: Bytes) -> Result<bool> {
        let found = self.find(path).await?;
        found.storage.create(&found.path, body).await
    }

    async fn remove(&self, path: &str) -> Result<()> {
        let found = self.find(path).await?;
        found.storage.remove(&found.path).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let found = self.find(folder).await?;
        found.storage.list(&found.path).await
    }
}

struct TableUpload {
    upload: Box<dyn Upload>,
    root: Arc<Root>,
}

#[async_trait]
impl Upload for TableUpload {
    async fn write(&mut self, part: Bytes) -> Result<()> {
        self.upload.write(part).await
    }

    async fn finish(self: Box<Self>) -> Result<Staged> {
        let Staged { path, receipt } = self.upload.finish().await?;
        let (table, root) = (self.root.table.clone(), self.root.address.clone());
        Ok(Staged {
            path: format!("{root}/{path}"),
            receipt: Receipt::InTable { table, root, receipt: receipt.into() },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_lies_in_a_folder_however_its_scheme_is_spelt() {
        let inside = [
            ("file:///lake", "file:/lake/t/a b%20.parquet", Some("t/a b%20.parquet")),
            ("file:///lake", "/lake/t", Some("t")),
            ("s3://bucket", "s3a://bucket/t/x", Some("t/x")),
            ("hdfs://name:8020/lake/", "hdfs://name:8020/lake", Some("")),
            ("s3://bucket/data1", "s3://bucket/data10/x", None),
            ("file:///lake", "file:///lake/../etc", None),
            ("file:///lake", "hdfs:///lake/t", None),
            ("s3://bucket", "gs://bucket/t", None),
        ];
        for (folder, address, path) in inside {
            assert_eq!(path_under(folder, address).as_deref(), path, "{address} in {folder}");
        }
        assert!(is_address("s3://bucket/x") && is_address("file:/x") && !is_address("all/hour=10:/x"));
    }
}
