//! A local disk as a [`FileSystem`].

mod writer;

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::Semaphore;

use self::writer::DiskWriter;
use super::Piece;
use super::folder::{FileSystem, FileWriter};

/// Bounds the blocking threads, and the descriptors but for the few that writers keep.
static PROCESS_CALLS: Semaphore = Semaphore::const_new(48);

/// Fewer than the process's, so that one hung disk leaves room for the others.
const DISK_CALLS: usize = 16;

#[derive(Clone)]
pub struct Disk {
    root: Arc<Path>,
    calls: Arc<Semaphore>,
}

impl Disk {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), calls: Arc::new(Semaphore::new(DISK_CALLS)) }
    }

    async fn call<T: Send + 'static>(
        &self,
        verb: &'static str,
        path: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let path = self.root.join(path);
        let of_disk = self.calls.clone().acquire_owned().await.map_err(io::Error::other)?;
        let of_process = PROCESS_CALLS.acquire().await.map_err(io::Error::other)?;
        let task = tokio::task::spawn_blocking(move || {
            // Held by the thread, which outlives a caller that gives up.
            let _permits = (of_disk, of_process);
            work(&path).map_err(|e| io::Error::new(e.kind(), format!("cannot {verb} {}: {e}", path.display())))
        });
        task.await.map_err(io::Error::other)?
    }
}

#[async_trait]
impl FileSystem for Disk {
    async fn create(&self, path: &str, _size_bytes: u64) -> io::Result<Box<dyn FileWriter>> {
        self.call("create", path, |path| {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            File::create_new(path).map(drop)
        })
        .await?;
        Ok(Box::new(DiskWriter::new(self.clone(), path)))
    }

    async fn read(&self, path: &str) -> io::Result<Bytes> {
        self.call("read", path, |path| fs::read(path).map(Bytes::from)).await
    }

    async fn read_range(&self, path: &str, range: Range<u64>) -> io::Result<Piece> {
        self.call("read", path, move |path| {
            let file = File::open(path)?;
            let file_bytes = file.metadata()?.len();
            let mut bytes = vec![0; range.end.min(file_bytes).saturating_sub(range.start) as usize];
            file.read_exact_at(&mut bytes, range.start)?;
            Ok(Piece { bytes: bytes.into(), file_bytes })
        })
        .await
    }

    async fn exists(&self, path: &str) -> io::Result<bool> {
        self.call("look for", path, Path::try_exists).await
    }

    async fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        self.call("list", folder, |folder| {
            fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        })
        .await
    }

    async fn make_folder(&self, folder: &str) -> io::Result<()> {
        self.call("make the folder", folder, |folder| fs::create_dir_all(folder)).await
    }

    async fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let to: PathBuf = self.root.join(to);
        self.call("rename", from, move |from| {
            rename_without_replacing(from, &to).map_err(|error| {
                let (kind, hint) = match error.kind() {
                    ErrorKind::InvalidInput | ErrorKind::Unsupported => {
                        (ErrorKind::Unsupported, "; this file system cannot rename without replacing, so use another")
                    }
                    kind @ ErrorKind::CrossesDevices => (kind, "; a destination must lie on one file system"),
                    kind => (kind, ""),
                };
                io::Error::new(kind, format!("to {}: {error}{hint}", to.display()))
            })
        })
        .await
    }

    async fn replace(&self, from: &str, to: &str) -> io::Result<()> {
        let to: PathBuf = self.root.join(to);
        self.call("rename", from, move |from| fs::rename(from, to)).await
    }

    async fn sync_folder(&self, folder: &str) -> io::Result<()> {
        let is_root = folder.is_empty();
        self.call("sync", folder, move |folder| {
            File::open(folder)?.sync_all()?;
            if is_root {
                // We may have made these too. One that we cannot open or sync is not ours.
                for above in folder.ancestors().skip(1) {
                    let _ = File::open(above).and_then(|above| above.sync_all());
                }
            }
            Ok(())
        })
        .await
    }

    async fn remove(&self, path: &str) -> io::Result<()> {
        self.call("remove", path, |path| {
            let removed = fs::symlink_metadata(path)
                .and_then(|found| if found.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) });
            removed.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
        })
        .await
    }
}

/// The standard library's rename replaces its target.
#[expect(unsafe_code)]
fn rename_without_replacing(from: &Path, to: &Path) -> io::Result<()> {
    let (from, to) = (CString::new(from.as_os_str().as_bytes())?, CString::new(to.as_os_str().as_bytes())?);
    let (from, to) = (from.as_ptr(), to.as_ptr());
    #[cfg(not(target_os = "macos"))]
    // SAFETY: both point to strings that end in NUL and live to the end of this function.
    let status = unsafe { libc::renameat2(libc::AT_FDCWD, from, libc::AT_FDCWD, to, libc::RENAME_NOREPLACE) };
    #[cfg(target_os = "macos")]
    // SAFETY: as above.
    let status = unsafe { libc::renamex_np(from, to, libc::RENAME_EXCL) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
