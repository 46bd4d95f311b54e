//! A file system, an S3 and an HBase in memory, each as awkward as the real one is allowed to be.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, ErrorKind};
use std::ops::Bound;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use hogshead_engine::store::folder::{FileSystem, FileWriter};
use hogshead_engine::store::paths::split;
use hogshead_engine::store::{Attempt, FileState, OffsetStore, Receipt, Staged, Storage, Upload, Version};
use hogshead_engine::{Error, Result};

use super::Run;
use super::broken::Rule;

/// What every store holds. Files change only through [`Lake::put`] and [`Lake::take`], which the reader sees.
#[derive(Default, Hash)]
pub struct Lake {
    /// `None` for a folder, which S3 does not have.
    pub entries: BTreeMap<String, Option<Bytes>>,
    /// Incomplete uploads by id. That is the key, but for a version hint, of which there can be several at once.
    pub uploads: BTreeMap<String, Vec<u8>>,
    pub cells: BTreeMap<String, (String, Bytes)>,
    /// While this file is there, no file takes another byte.
    pub filling_file: Option<String>,
    pub is_put_back: bool,
    pub reader: super::reader::Reader,
}

impl Lake {
    fn put(&mut self, path: &str, content: Option<Bytes>) {
        content.as_ref().inspect(|content| self.reader.appears(path, content));
        self.entries.insert(path.to_owned(), content);
    }

    fn take(&mut self, path: &str) -> Option<Bytes> {
        self.entries.remove(path).flatten().inspect(|_| self.reader.vanishes(path))
    }

    fn has(&self, path: &str) -> bool {
        path.is_empty() || self.entries.contains_key(path)
    }

    pub fn read(&self, path: &str) -> Option<Bytes> {
        self.entries.get(path).cloned().flatten()
    }

    /// Every path under a folder, at any depth.
    pub fn under(&self, folder: &str) -> Vec<String> {
        // `0` follows `/`.
        let range = (Bound::Excluded(format!("{folder}/")), Bound::Excluded(format!("{folder}0")));
        self.entries.range(range).map(|(path, _)| path.clone()).collect()
    }

    fn names(&self, folder: &str) -> Vec<String> {
        let name = |path: &String| path[folder.len() + 1..].split('/').next().map(str::to_owned);
        let mut names: Vec<_> = self.under(folder).iter().filter_map(name).collect();
        names.sort();
        names.dedup();
        names
    }

    pub fn make_folder(&mut self, folder: &str) {
        if !self.has(folder) {
            self.make_folder(split(folder).0);
            self.put(folder, None);
        }
    }
}

/// A listing is no snapshot, and a folder is removed one entry at a time.
pub struct Folders(pub Arc<Run>);

#[async_trait]
impl FileSystem for Folders {
    async fn create(&self, path: &str, _size_bytes: u64) -> io::Result<Box<dyn FileWriter>> {
        let mut lake = self.0.lake.lock();
        if lake.has(path) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        lake.make_folder(split(path).0);
        lake.put(path, Some(Bytes::new()));
        Ok(Box::new(Writer { run: self.0.clone(), path: path.to_owned() }))
    }

    async fn read(&self, path: &str) -> io::Result<Bytes> {
        Ok(self.0.lake.lock().read(path).ok_or(ErrorKind::NotFound)?)
    }

    async fn exists(&self, path: &str) -> io::Result<bool> {
        Ok(self.0.lake.lock().has(path))
    }

    async fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        if !self.0.lake.lock().has(folder) {
            return Err(ErrorKind::NotFound.into());
        }
        let mut names = self.0.lake.lock().names(folder);
        if self.0.one_in(4) {
            let is_early = |name: &String| crc32fast::hash(name.as_bytes()).is_multiple_of(2);
            names.retain(is_early);
            self.0.pause(10).await;
            names.extend(self.0.lake.lock().names(folder).into_iter().filter(|name| !is_early(name)));
        }
        Ok(names)
    }

    async fn make_folder(&self, folder: &str) -> io::Result<()> {
        self.0.lake.lock().make_folder(folder);
        Ok(())
    }

    async fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut lake = self.0.lake.lock();
        if !lake.has(from) || !lake.has(split(to).0) {
            return Err(ErrorKind::NotFound.into());
        }
        if lake.has(to) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        for path in lake.under(from).iter().map(String::as_str).chain([from]) {
            let content = lake.take(path);
            lake.put(&format!("{to}{}", &path[from.len()..]), content);
        }
        Ok(())
    }

    async fn replace(&self, from: &str, to: &str) -> io::Result<()> {
        let mut lake = self.0.lake.lock();
        let content = lake.take(from).ok_or(ErrorKind::NotFound)?;
        lake.put(to, Some(content));
        Ok(())
    }

    async fn sync_folder(&self, _folder: &str) -> io::Result<()> {
        Ok(())
    }

    async fn remove(&self, path: &str) -> io::Result<()> {
        let inside = self.0.lake.lock().under(path);
        for path in inside.iter().rev().map(String::as_str).chain([path]) {
            if !inside.is_empty() {
                self.0.pause(10).await;
            }
            let mut lake = self.0.lake.lock();
            if !lake.under(path).is_empty() {
                return Err(ErrorKind::DirectoryNotEmpty.into());
            }
            lake.take(path);
        }
        Ok(())
    }
}

struct Writer {
    run: Arc<Run>,
    path: String,
}

#[async_trait]
impl FileWriter for Writer {
    async fn write(&mut self, bytes: Bytes) -> io::Result<()> {
        let mut lake = self.run.lake.lock();
        let before = lake.read(&self.path).ok_or(ErrorKind::NotFound)?;
        if lake.filling_file.as_ref().is_some_and(|path| lake.has(path)) {
            return Err(ErrorKind::StorageFull.into());
        }
        lake.put(&self.path, Some([before, bytes].concat().into()));
        Ok(())
    }

    async fn close(self: Box<Self>) -> io::Result<()> {
        Ok(self.run.lake.lock().read(&self.path).map(drop).ok_or(ErrorKind::NotFound)?)
    }
}

#[async_trait]
impl Upload for Writer {
    async fn write(&mut self, part: Bytes) -> Result<()> {
        let mut lake = self.run.lake.lock();
        lake.uploads.get_mut(&self.path).ok_or(Error::Retry("NoSuchUpload".into()))?.extend(part);
        Ok(())
    }

    /// Asks the store nothing, so an upload that was aborted after its last part is found out only at Publish.
    async fn finish(self: Box<Self>) -> Result<Staged> {
        let key = self.path.split_once('#').map_or(self.path.as_str(), |(key, _)| key).to_owned();
        Ok(Staged { receipt: Receipt::Upload { id: self.path, etags: Vec::new() }, path: key })
    }
}

/// An upload that is gone may have been completed or aborted, and a listing of uploads may miss some.
pub struct Bucket(pub Arc<Run>);

#[async_trait]
impl Storage for Bucket {
    fn part_bytes(&self, _file_size_bytes: u64) -> usize {
        512
    }

    fn takes_short_parts(&self) -> bool {
        false
    }

    async fn stage(&self, _attempt: &Attempt, path: &str, _file_size_bytes: u64) -> Result<Box<dyn Upload>> {
        let id = if is_hint(path) { format!("{path}#{}", self.0.below(u64::MAX)) } else { path.to_owned() };
        self.0.lake.lock().uploads.entry(id.clone()).or_default();
        Ok(Box::new(Writer { run: self.0.clone(), path: id }))
    }

    async fn prepare(&self, _files: &[Staged]) -> Result<()> {
        Ok(())
    }

    async fn inspect(&self, file: &Staged) -> Result<FileState> {
        if self.0.lake.lock().uploads.contains_key(&file.path) {
            return Ok(FileState::Staged);
        }
        self.0.pause(10).await;
        Ok(if self.0.lake.lock().has(&file.path) { FileState::Published } else { FileState::Missing })
    }

    async fn publish(&self, files: &[Staged]) -> Result<Vec<String>> {
        let mut missing = Vec::new();
        for Staged { path, .. } in files {
            let upload = self.0.lake.lock().uploads.remove(path);
            if let Some(content) = upload {
                self.0.lake.lock().put(path, Some(content.into()));
                continue;
            }
            // AWS may answer a repeated Complete with 200, where MinIO says `NoSuchUpload` and a HEAD must follow.
            if self.0.one_in(4) && self.0.lake.lock().reader.has_seen(path) {
                continue;
            }
            self.0.pause(10).await;
            missing.extend((!self.0.lake.lock().has(path)).then(|| path.clone()));
        }
        Ok(missing)
    }

    async fn replace(&self, file: &Staged) -> Result<()> {
        let mut lake = self.0.lake.lock();
        let content = lake.uploads.remove(upload_id(file)).ok_or(Error::Retry("NoSuchUpload".into()))?;
        lake.put(&file.path, Some(content.into()));
        Ok(())
    }

    async fn abort(&self, file: &Staged) -> Result<()> {
        if self.0.broken != Some(Rule::ClaimAbortsHint) {
            self.0.lake.lock().uploads.remove(upload_id(file));
        }
        Ok(())
    }

    async fn discard_before(&self, attempt: &Attempt) -> Result<()> {
        let listed: Vec<_> = self.0.lake.lock().uploads.keys().cloned().collect();
        for key in listed.iter().filter(|key| attempt.supersedes(split(key).1)) {
            self.0.pause(10).await;
            if self.0.is_quiet() || !self.0.one_in(4) {
                self.0.lake.lock().uploads.remove(key);
            }
        }
        Ok(())
    }

    async fn read(&self, path: &str) -> Result<Option<Bytes>> {
        Ok(self.0.lake.lock().read(path))
    }

    async fn create(&self, path: &str, body: Bytes) -> Result<bool> {
        let mut lake = self.0.lake.lock();
        Ok((!lake.has(path)).then(|| lake.put(path, Some(body))).is_some())
    }

    async fn remove(&self, path: &str) -> Result<()> {
        self.0.lake.lock().take(path);
        Ok(())
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        Ok(self.0.lake.lock().names(folder))
    }
}

pub fn is_hint(path: &str) -> bool {
    path.contains("version-hint.text")
}

fn upload_id(file: &Staged) -> &str {
    let Receipt::Upload { id, .. } = &file.receipt else { panic!("{} is no upload", file.path) };
    id
}

/// Rows by conditional PUT, whose version is a hash of their content; or in HBase, where it is the write's id.
pub struct Rows {
    pub run: Arc<Run>,
    pub is_hbase: bool,
}

#[async_trait]
impl OffsetStore for Rows {
    async fn open(&self, _first_start: bool) -> Result<()> {
        Ok(())
    }

    async fn get(&self, key: &str) -> Result<Option<(Version, Bytes)>> {
        Ok(self.run.lake.lock().cells.get(key).map(|(version, body)| (Version(version.clone()), body.clone())))
    }

    async fn check_and_put(&self, key: &str, old: Option<&Version>, id: &str, body: Bytes) -> Result<Option<Version>> {
        if !self.is_hbase && !self.run.is_quiet() && self.run.one_in(50) {
            return Err(Error::Retry("409 ConditionalRequestConflict".into()));
        }
        let mut lake = self.run.lake.lock();
        if lake.cells.get(key).map(|(version, _)| version) != old.map(|old| &old.0) {
            return Ok(None);
        }
        let version = if self.is_hbase { id.to_owned() } else { etag(&body) };
        lake.cells.insert(key.to_owned(), (version.clone(), body));
        Ok(Some(Version(version)))
    }
}

fn etag(body: &[u8]) -> String {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(body).to_string()
}
