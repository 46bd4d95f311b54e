//! S3 as a destination and as an offset store. A file is a multipart upload to its final key, completed only once
//! its commit is decided, so nothing is ever renamed or copied.

mod client;
mod complete;
mod create;
mod outcome;
mod pace;
mod proof;
mod request;
mod retry;
mod rows;
mod sweep;
mod upload;

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::join_all;

pub use self::client::Client;
use self::create::Creating;
use self::proof::{Proofs, Support};
use self::request::{Fault, Operation, Traffic};
pub use self::rows::Rows;
use super::paths::Paths;
use super::{Attempt, FileState, OffsetStore, Receipt, Staged, Storage, Upload};
use crate::error::{Error, Result};
use crate::memory::WriterNeeds;
use crate::store::Piece;

/// Parts are at least 5 MiB, so a writer needs more room than on other stores, and leaves more with the allocator.
pub(super) const WRITER_NEEDS: WriterNeeds = WriterNeeds { floor_bytes: 12 << 20, freed_bytes: 96 << 20 };

/// A folder of a bucket.
#[derive(Clone)]
pub struct Bucket {
    client: Arc<Client>,
    name: Arc<str>,
    /// Empty, or ends in a slash, so that `data1` never matches a key of `data10`.
    prefix: Arc<str>,
    /// The folder in which proofs write.
    scratch: Arc<str>,
    traffic: Arc<Traffic>,
    proofs: Arc<Proofs>,
    creating: Arc<Creating>,
    /// Rows that are kept elsewhere. They settle the races that the store cannot.
    referee: Option<Arc<dyn OffsetStore>>,
}

#[derive(Clone, Copy)]
enum Condition<'a> {
    Always,
    Absent,
    Matches(&'a str),
}

impl Bucket {
    /// `prefix` has no slash at either end.
    pub fn new(client: Arc<Client>, name: &str, prefix: &str) -> Self {
        let prefix = if prefix.is_empty() { String::new() } else { format!("{prefix}/") };
        Self {
            name: name.into(),
            prefix: prefix.into(),
            scratch: Paths::new("_").scratch().into(),
            traffic: client.traffic_of(name),
            proofs: Arc::default(),
            creating: Arc::default(),
            referee: None,
            client,
        }
    }

    /// Keeps what proofs write inside this pipeline's own folder.
    pub fn of_pipeline(self, pipeline: &str) -> Self {
        Self { scratch: Paths::new(pipeline).scratch().into(), ..self }
    }

    pub fn with_referee(self, referee: Option<Arc<dyn OffsetStore>>) -> Self {
        Self { referee, ..self }
    }

    fn key(&self, path: &str) -> String {
        format!("{}{path}", self.prefix)
    }

    fn url(&self, path: &str) -> String {
        format!("s3://{}/{}", self.name, self.key(path))
    }

    /// Amazon keeps these endings for directory buckets and their access points.
    fn is_directory_bucket(&self) -> bool {
        self.name.ends_with("--x-s3") || self.name.ends_with("--xa-s3")
    }

    /// An object's ETag and content.
    async fn get(&self, key: &str) -> Result<Option<(String, Bytes)>, Fault> {
        self.get_as(Operation::GET, key).await
    }

    async fn get_as(&self, operation: Operation, key: &str) -> Result<Option<(String, Bytes)>, Fault> {
        let get = || async {
            let object = self.client.sdk.get_object().bucket(&*self.name).key(key).send().await?;
            let etag = request::etag(object.e_tag)?;
            Ok((etag, object.body.collect().await.map_err(request::Cause::outage)?.into_bytes()))
        };
        match self.call(operation, key, get).await {
            Err(fault) if fault.is("NoSuchKey") => Ok(None),
            result => result.map(Some),
        }
    }

    /// `None` if there is no such object.
    async fn etag_of(&self, path: &str) -> Result<Option<String>> {
        let key = self.key(path);
        let head =
            || async { request::etag(self.client.sdk.head_object().bucket(&*self.name).key(&key).send().await?.e_tag) };
        match self.call(Operation::HEAD, &key, head).await {
            Err(fault) if fault.is("NotFound") => Ok(None),
            result => result.map(Some).map_err(Fault::retry),
        }
    }

    /// The new ETag, or `None` if the condition does not hold. Small objects keep the standard storage class.
    async fn put(&self, key: &str, condition: Condition<'_>, body: Bytes) -> Result<Option<String>, Fault> {
        self.put_as(Operation::PUT, key, condition, body).await
    }

    async fn put_as(
        &self,
        operation: Operation,
        key: &str,
        condition: Condition<'_>,
        body: Bytes,
    ) -> Result<Option<String>, Fault> {
        let put = || async {
            let request = (self.client.sdk.put_object().bucket(&*self.name).key(key).body(body.clone().into()))
                .set_server_side_encryption(self.client.encryption.clone())
                .set_ssekms_key_id(self.client.kms_key.clone());
            let request = match condition {
                Condition::Always => request,
                Condition::Absent => request.if_none_match("*"),
                Condition::Matches(etag) => request.if_match(etag),
            };
            request::etag(request.send().await?.e_tag)
        };
        match self.call(operation, key, put).await {
            Err(fault) if fault.is("PreconditionFailed") || fault.is("NoSuchKey") => Ok(None),
            result => result.map(Some),
        }
    }

    async fn delete(&self, key: &str) -> Result<(), Fault> {
        let delete = || async { Ok(self.client.sdk.delete_object().bucket(&*self.name).key(key).send().await?) };
        self.call(Operation::DELETE, key, delete).await.map(drop)
    }

    async fn abort_upload(&self, key: &str, id: &str) -> Result<(), Fault> {
        let abort = || async {
            Ok(self.client.sdk.abort_multipart_upload().bucket(&*self.name).key(key).upload_id(id).send().await?)
        };
        match self.call(Operation::ABORT_UPLOAD, key, abort).await {
            Err(fault) if fault.is("NoSuchUpload") => Ok(()),
            result => result.map(drop),
        }
    }
}

fn upload_of(file: &Staged) -> Result<(&str, &[String])> {
    match &file.receipt {
        Receipt::Upload { id, etags } => Ok((id, etags)),
        Receipt::File { .. } | Receipt::InTable { .. } => Err(Error::Stop(format!(
            "{} was staged on a disk or HDFS; finish its commit there before moving the destination to S3",
            file.path
        ))),
    }
}

#[async_trait]
impl Storage for Bucket {
    fn part_bytes(&self, file_size_bytes: u64) -> usize {
        upload::part_bytes(file_size_bytes)
    }

    fn takes_short_parts(&self) -> bool {
        false
    }

    async fn stage(&self, _attempt: &Attempt, path: &str, _file_size_bytes: u64) -> Result<Box<dyn Upload>> {
        Ok(Box::new(upload::Multipart::begin(self, path, self.client.storage_class.clone())))
    }

    async fn prepare(&self, files: &[Staged]) -> Result<()> {
        self.check_before_decide(files).await
    }

    async fn inspect(&self, file: &Staged) -> Result<FileState> {
        self.state_of(file).await
    }

    async fn publish(&self, files: &[Staged]) -> Result<Vec<String>> {
        // Made here, since a proof that fails would be tried again by each file in turn.
        if let Some(file) = files.first() {
            self.completions(file).await?;
        }
        let mut missing = Vec::new();
        for (file, visible) in files.iter().zip(join_all(files.iter().map(|file| self.complete(file))).await) {
            if !visible? {
                missing.push(file.path.clone());
            }
        }
        Ok(missing)
    }

    async fn replace(&self, file: &Staged) -> Result<()> {
        let (key, (id, etags)) = (self.key(&file.path), upload_of(file)?);
        self.complete_upload(&key, id, etags, false).await.map_err(Fault::retry)?;
        self.client.sweeper.forget(self, &key);
        Ok(())
    }

    async fn creates_exclusively(&self) -> Result<bool> {
        Ok(self.puts().await.map_err(Fault::retry)? == Support::Enforced)
    }

    async fn abort(&self, file: &Staged) -> Result<()> {
        let key = self.key(&file.path);
        self.abort_upload(&key, upload_of(file)?.0).await.map_err(Fault::retry)?;
        self.client.sweeper.forget(self, &key);
        Ok(())
    }

    async fn discard_before(&self, attempt: &Attempt) -> Result<()> {
        self.client.sweeper.sweep(self, attempt).await;
        Ok(())
    }

    async fn read(&self, path: &str) -> Result<Option<Bytes>> {
        Ok(self.get(&self.key(path)).await.map_err(Fault::retry)?.map(|(_, body)| body))
    }

    async fn read_range(&self, path: &str, range: Range<u64>) -> Result<Option<Piece>> {
        let key = self.key(path);
        let request = self.client.sdk.get_object().bucket(&*self.name).key(&key);
        let get = || async {
            let object = request.clone().range(format!("bytes={}-{}", range.start, range.end - 1)).send().await?;
            let total = object.content_range.and_then(|range| range.rsplit('/').next().map(str::to_owned));
            let file_bytes = request::present(total, "Content-Range")?.parse().map_err(request::Cause::outage)?;
            Ok(Piece { bytes: object.body.collect().await.map_err(request::Cause::outage)?.into_bytes(), file_bytes })
        };
        match self.call(Operation::GET, &key, get).await {
            Err(fault) if fault.is("NoSuchKey") => Ok(None),
            // S3 has no range of an empty object.
            Err(fault) if fault.is("InvalidRange") => Ok(Some(Piece { bytes: Bytes::new(), file_bytes: 0 })),
            result => result.map(Some).map_err(Fault::retry),
        }
    }

    async fn create(&self, path: &str, body: Bytes) -> Result<bool> {
        self.create_once(path, body).await
    }

    async fn remove(&self, path: &str) -> Result<()> {
        let removed = self.delete(&self.key(path)).await;
        self.creating.forget(path);
        removed.map_err(Fault::retry)
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let prefix = if folder.is_empty() { self.key("") } else { self.key(folder) + "/" };
        let request = self.client.sdk.list_objects_v2().bucket(&*self.name).prefix(&prefix).delimiter("/");
        let (mut names, mut token) = (Vec::new(), None);
        loop {
            let page = request.clone().set_continuation_token(token);
            let page = self
                .call(Operation::LIST, &prefix, || async { Ok(page.clone().send().await?) })
                .await
                .map_err(Fault::retry)?;
            let files = page.contents().iter().filter_map(|object| object.key());
            let folders = page.common_prefixes().iter().filter_map(|folder| folder.prefix()?.strip_suffix('/'));
            let found = files.chain(folders).filter_map(|key| key.strip_prefix(&prefix));
            names.extend(found.filter(|name| !name.is_empty()).map(str::to_owned));
            token = page.next_continuation_token.filter(|_| page.is_truncated == Some(true));
            if token.is_none() {
                return Ok(names);
            }
        }
    }
}
