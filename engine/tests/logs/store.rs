//! A destination in memory, for rows, manifests, markers and snapshots. It never fails: `tests/stores` sees to that side.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use hogshead_engine::Result;
use hogshead_engine::store::{Attempt, FileState, OffsetStore, Staged, Storage, Upload, Version};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

#[derive(Clone, Default)]
pub struct Store {
    pub files: Arc<Mutex<BTreeMap<String, Bytes>>>,
    rows: Arc<Mutex<BTreeMap<String, (Version, Bytes)>>>,
    /// Is told of each call, which then waits for its answer.
    gate: Option<mpsc::UnboundedSender<oneshot::Sender<()>>>,
}

impl Store {
    /// The same store, for a caller that is to go on one call at a time.
    pub fn gated(&self) -> (Self, mpsc::UnboundedReceiver<oneshot::Sender<()>>) {
        let (gate, calls) = mpsc::unbounded_channel();
        (Self { gate: Some(gate), ..self.clone() }, calls)
    }

    async fn pass(&self) {
        if let Some(gate) = &self.gate {
            let (go, went) = oneshot::channel();
            gate.send(go).unwrap();
            went.await.unwrap();
        }
    }
}

#[async_trait]
impl Storage for Store {
    fn part_bytes(&self, _: u64) -> usize {
        1
    }

    fn takes_short_parts(&self) -> bool {
        true
    }

    async fn stage(&self, _: &Attempt, _: &str, _: u64) -> Result<Box<dyn Upload>> {
        unreachable!("records go to the oracle, and not to files")
    }

    async fn prepare(&self, _: &[Staged]) -> Result<()> {
        Ok(())
    }

    async fn inspect(&self, _: &Staged) -> Result<FileState> {
        unreachable!("no file is staged")
    }

    async fn publish(&self, _: &[Staged]) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn replace(&self, _: &Staged) -> Result<()> {
        unreachable!("no file is staged")
    }

    async fn abort(&self, _: &Staged) -> Result<()> {
        unreachable!("no file is staged")
    }

    async fn discard_before(&self, _: &Attempt) -> Result<()> {
        Ok(())
    }

    async fn read(&self, path: &str) -> Result<Option<Bytes>> {
        Ok(self.files.lock().get(path).cloned())
    }

    async fn create(&self, path: &str, body: Bytes) -> Result<bool> {
        self.pass().await;
        let mut files = self.files.lock();
        Ok(!files.contains_key(path) && files.insert(path.into(), body).is_none())
    }

    async fn remove(&self, path: &str) -> Result<()> {
        self.pass().await;
        self.files.lock().remove(path);
        Ok(())
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.pass().await;
        let (files, prefix) = (self.files.lock(), format!("{folder}/"));
        let inside = files.range(prefix.clone()..).map_while(|(path, _)| path.strip_prefix(&prefix));
        let mut names: Vec<String> = inside.filter_map(|rest| rest.split('/').next()).map(str::to_owned).collect();
        names.dedup();
        Ok(names)
    }
}

#[async_trait]
impl OffsetStore for Store {
    async fn open(&self, _: bool) -> Result<()> {
        Ok(())
    }

    async fn get(&self, key: &str) -> Result<Option<(Version, Bytes)>> {
        Ok(self.rows.lock().get(key).cloned())
    }

    async fn check_and_put(
        &self,
        key: &str,
        expected: Option<&Version>,
        id: &str,
        body: Bytes,
    ) -> Result<Option<Version>> {
        let (mut rows, version) = (self.rows.lock(), Version(id.into()));
        if rows.get(key).map(|(version, _)| version) != expected {
            return Ok(None);
        }
        rows.insert(key.into(), (version.clone(), body));
        Ok(Some(version))
    }
}
