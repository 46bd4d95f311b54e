//! A destination on any [`FileSystem`]: a file is written in its attempt's staging folder, and published by a rename.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::SignedDuration;

use super::file_system::{FileSystem, FileWriter};
use super::steps::{found, is_answer, retry, stop_if_refused, sync_names, write_file};
use crate::error::{Error, Result};
use crate::store::Piece;
use crate::store::ambient::Ambient;
use crate::store::paths::{Paths, split};
use crate::store::{Attempt, FileState, Receipt, Staged, Storage, Upload, in_parallel};

/// Removing a scratch file that is still in use only fails its write.
const SCRATCH_LIFE: SignedDuration = SignedDuration::from_hours(1);

pub struct FolderStorage {
    fs: Arc<dyn FileSystem>,
    paths: Paths,
    ambient: Ambient,
}

impl FolderStorage {
    pub fn new(fs: Arc<dyn FileSystem>, pipeline: &str, ambient: Ambient) -> Self {
        Self { fs, paths: Paths::new(pipeline), ambient }
    }

    /// Returns whether the file is at its path, by this call or an earlier one. Only `inspect` takes a seal's word.
    async fn publish_one(&self, file: &Staged) -> Result<bool> {
        let staged = staged_path(file)?;
        let Err(error) = self.fs.rename(staged, &file.path).await else { return Ok(true) };
        if !is_answer(&error) {
            return Err(retry(error));
        }
        match self.inspect(file).await? {
            FileState::Published => self.fs.exists(&file.path).await.map_err(retry),
            FileState::Missing => Ok(false),
            FileState::Staged if error.kind() == ErrorKind::AlreadyExists => Err(Error::Stop(format!(
                "cannot publish {staged}, because {} is in its way. If an older `_hogshead/` was put back, run \
                 `hogshead offsets forward`; if not, rename the other. Then start again",
                file.path
            ))),
            FileState::Staged => {
                // A reader has taken the final folder away since it was made.
                self.fs.make_folder(split(&file.path).0).await.map_err(retry)?;
                self.fs.rename(staged, &file.path).await.map_err(retry)?;
                Ok(true)
            }
        }
    }

    async fn place(&self, scratch: &str, path: &str, body: Bytes) -> io::Result<()> {
        let bytes = body.len() as u64;
        write_file(&*self.fs, &Paths::unfinished(scratch), body).await?;
        name_whole_file(&*self.fs, scratch, bytes).await?;
        self.fs.make_folder(split(path).0).await?;
        self.fs.rename(scratch, path).await
    }

    /// Has the folder's seal vouch for these files, in place of the last commit's. A seal that is put back from a
    /// backup then vouches only for files that the backup holds too.
    async fn extend_seal(&self, folder: &str, staged: &[&str]) -> io::Result<()> {
        let in_folder = staged.iter().map(|path| split(path)).filter(|(parent, _)| *parent == folder);
        let names: String = in_folder.flat_map(|(_, name)| [name, "\n"]).collect();
        let list = Paths::sealed_names(folder);
        write_file(&*self.fs, &Paths::unfinished(&list), names.into()).await?;
        // It is not found if the call was sent twice, or if the folder is gone, which the caller sees next.
        found(self.fs.replace(&Paths::unfinished(&list), &list).await).map(drop)
    }

    /// Whether a file that has left its staging folder can only have left it by being published.
    async fn is_sealed(&self, staged: &str) -> io::Result<bool> {
        let (folder, name) = split(staged);
        let list = found(self.fs.read(&Paths::sealed_names(folder)).await)?;
        if list.is_some_and(|list| !list.split(|&byte| byte == b'\n').any(|line| line == name.as_bytes())) {
            return Ok(false);
        }
        // Last, since a discard takes the seal first.
        self.fs.exists(&Paths::seal(folder)).await
    }

    async fn sweep_scratch(&self) -> Result<()> {
        let folder = self.paths.scratch();
        let now = self.ambient.now();
        for name in self.list(&folder).await? {
            if Paths::scratch_time(&name).is_some_and(|begun| now.duration_since(begun) > SCRATCH_LIFE) {
                self.fs.remove(&format!("{folder}/{name}")).await.map_err(retry)?;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Storage for FolderStorage {
    fn part_bytes(&self, _file_size_bytes: u64) -> usize {
        self.fs.part_bytes()
    }

    fn takes_short_parts(&self) -> bool {
        self.fs.takes_short_parts()
    }

    fn stream_bytes(&self) -> usize {
        self.fs.stream_bytes()
    }

    /// The folder alone could not vouch for its files: staging one more would make it again after its removal.
    async fn begin(&self, attempt: &Attempt) -> Result<()> {
        let folder = self.paths.staging(attempt);
        // First, since a seal with no list is of format version 1, and vouches for any file.
        write_file(&*self.fs, &Paths::sealed_names(&folder), Bytes::new()).await.map_err(retry)?;
        write_file(&*self.fs, &Paths::seal(&folder), Bytes::new()).await.map_err(retry)
    }

    async fn stage(&self, attempt: &Attempt, path: &str, file_size_bytes: u64) -> Result<Box<dyn Upload>> {
        let staged_path = self.paths.staged(attempt, path);
        let writer = self.fs.create(&Paths::unfinished(&staged_path), file_size_bytes).await.map_err(retry)?;
        Ok(Box::new(FolderUpload { fs: self.fs.clone(), writer, path: path.to_owned(), staged_path, bytes: 0 }))
    }

    async fn prepare(&self, files: &[Staged]) -> Result<()> {
        let mut names = files.iter().map(staged_path).collect::<Result<Vec<_>>>()?;

        // After Decide, a file that someone had deleted would pass for published.
        let mut present = HashSet::new();
        for folder in names.iter().map(|path| split(path).0).collect::<BTreeSet<_>>() {
            self.extend_seal(folder, &names).await.map_err(retry)?;
            present.extend(self.list(folder).await?.into_iter().map(|name| format!("{folder}/{name}")));
        }
        if let Some(gone) = names.iter().find(|path| !present.contains(**path)) {
            return Err(Error::Retry(format!("{gone} was removed before its commit; its records will be read again")));
        }

        let folders: BTreeSet<&str> = files.iter().map(|file| split(&file.path).0).collect();
        in_parallel(folders.into_iter().map(|folder| self.fs.make_folder(folder))).await.map_err(retry)?;
        names.extend(files.iter().map(|file| file.path.as_str()));
        sync_names(&*self.fs, &names).await.map_err(retry)
    }

    async fn inspect(&self, file: &Staged) -> Result<FileState> {
        let staged = staged_path(file)?;
        if self.fs.exists(staged).await.map_err(retry)? {
            return Ok(FileState::Staged);
        }
        if self.is_sealed(staged).await.map_err(retry)? || self.fs.exists(&file.path).await.map_err(retry)? {
            return Ok(FileState::Published);
        }
        Ok(FileState::Missing)
    }

    async fn publish(&self, files: &[Staged]) -> Result<Vec<String>> {
        let published = in_parallel(files.iter().map(|file| self.publish_one(file))).await?;
        // Also for files that an earlier attempt renamed: it may have died before this step.
        let mut names = files.iter().map(staged_path).collect::<Result<Vec<_>>>()?;
        names.extend(files.iter().map(|file| file.path.as_str()));
        sync_names(&*self.fs, &names).await.map_err(retry)?;
        Ok(files.iter().zip(published).filter(|(_, published)| !published).map(|(file, _)| file.path.clone()).collect())
    }

    async fn replace(&self, file: &Staged) -> Result<()> {
        self.fs.replace(staged_path(file)?, &file.path).await.map_err(retry)?;
        sync_names(&*self.fs, &[&file.path]).await.map_err(retry)
    }

    async fn abort(&self, file: &Staged) -> Result<()> {
        let staged = staged_path(file)?;
        self.fs.remove(&Paths::seal(split(staged).0)).await.map_err(retry)?;
        self.remove(staged).await
    }

    async fn discard_before(&self, attempt: &Attempt) -> Result<()> {
        let lane = self.paths.lane_staging(attempt.lane);
        for name in self.list(&lane).await? {
            if name.parse::<u64>().is_ok_and(|epoch| epoch < attempt.epoch) {
                let folder = format!("{lane}/{name}");
                self.fs.remove(&Paths::seal(&folder)).await.map_err(retry)?;
                self.fs.remove(&folder).await.map_err(retry)?;
            }
        }
        self.sweep_scratch().await
    }

    async fn read(&self, path: &str) -> Result<Option<Bytes>> {
        found(self.fs.read(path).await).map_err(stop_if_refused)
    }

    async fn read_range(&self, path: &str, range: Range<u64>) -> Result<Option<Piece>> {
        found(self.fs.read_range(path, range).await).map_err(retry)
    }

    async fn create(&self, path: &str, body: Bytes) -> Result<bool> {
        let scratch = self.paths.scratch_file(self.ambient.now(), &self.ambient.unique_id());
        let placed = self.place(&scratch, path, body).await;
        if placed.is_err() {
            // If this fails too, the sweep gets it.
            let _ = self.fs.remove(&Paths::unfinished(&scratch)).await;
            let _ = self.fs.remove(&scratch).await;
        }
        let created = match placed {
            Ok(()) => true,
            Err(error) if is_answer(&error) && self.fs.exists(path).await.map_err(retry)? => false,
            Err(error) => return Err(retry(error)),
        };
        sync_names(&*self.fs, &[path]).await.map_err(retry)?;
        Ok(created)
    }

    async fn remove(&self, path: &str) -> Result<()> {
        self.fs.remove(path).await.map_err(retry)?;
        found(self.fs.sync_folder(split(path).0).await).map(drop).map_err(retry)
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        match self.fs.list(folder).await {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(Vec::new()),
            listed => listed.map_err(retry),
        }
    }
}

fn staged_path(file: &Staged) -> Result<&str> {
    match &file.receipt {
        Receipt::File { staged_path } => Ok(staged_path),
        Receipt::Upload { .. } | Receipt::InTable { .. } => Err(Error::Stop(format!(
            "{} was staged on S3, which this destination is not. Run the pipeline on its old destination until that \
             commit is finished",
            file.path
        ))),
    }
}

/// A file gets the name that it is published from only once it is whole. So no backup, whenever it was taken, can put a
/// part of the file back under that name.
async fn name_whole_file(fs: &dyn FileSystem, path: &str, bytes: u64) -> io::Result<()> {
    match fs.rename(&Paths::unfinished(path), path).await {
        Err(error) if !is_answer(&error) => return Err(error),
        _ => {}
    }
    // The size decides: the call may have been sent twice, or an older copy put over the file just before it.
    match fs.read_range(path, 0..0).await?.file_bytes {
        found if found == bytes => Ok(()),
        found => Err(io::Error::other(format!("{path} has {found} bytes where {bytes} were written"))),
    }
}

struct FolderUpload {
    fs: Arc<dyn FileSystem>,
    writer: Box<dyn FileWriter>,
    path: String,
    staged_path: String,
    bytes: u64,
}

#[async_trait]
impl Upload for FolderUpload {
    async fn write(&mut self, part: Bytes) -> Result<()> {
        self.bytes += part.len() as u64;
        self.writer.write(part).await.map_err(retry)
    }

    async fn finish(self: Box<Self>) -> Result<Staged> {
        let Self { fs, writer, path, staged_path, bytes } = *self;
        writer.close().await.map_err(retry)?;
        name_whole_file(&*fs, &staged_path, bytes).await.map_err(retry)?;
        Ok(Staged { path, receipt: Receipt::File { staged_path } })
    }
}
