//! Power cuts, on a model of a disk that keeps only what it must.
//!
//! A change of names is certain once its folder is synced, and a file's content once it is closed. At a cut, any of the
//! other changes may be lost, in any combination.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use hogshead_engine::commit::stored_checkpoint;
use hogshead_engine::store::folder::{FileSystem, FileWriter};
use hogshead_engine::store::paths::split;
use parking_lot::{Mutex, MutexGuard};

use crate::process::{BATCH, next_offset};
use crate::world::World;

/// A file or a folder. The destination is 0.
type Node = usize;

/// A name in a folder.
type Entry = (Node, String);

/// Atomic. A rename has both halves.
struct Change {
    unlink: Option<Entry>,
    link: Option<(Entry, Node)>,
    certain: bool,
}

#[derive(Default)]
struct State {
    entries: BTreeMap<Entry, Node>,
    contents: BTreeMap<Node, Bytes>,
    last_node: Node,
    log: Vec<Change>,
    /// Calls until the machine halts.
    calls_left: Option<usize>,
}

impl State {
    fn entry(&self, path: &str) -> io::Result<Entry> {
        let (folder, name) = split(path);
        Ok((self.node(folder)?, name.to_owned()))
    }

    fn node(&self, path: &str) -> io::Result<Node> {
        if path.is_empty() {
            return Ok(0);
        }
        Ok(*self.entries.get(&self.entry(path)?).ok_or(ErrorKind::NotFound)?)
    }

    fn apply(&mut self, change: Change) {
        if let Some(entry) = &change.unlink {
            self.entries.remove(entry);
        }
        self.entries.extend(change.link.clone());
        self.log.push(change);
    }

    fn link(&mut self, path: &str, node: Node, unlink: Option<Entry>) -> io::Result<Node> {
        if self.node(path).is_ok() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.apply(Change { unlink, link: Some((self.entry(path)?, node)), certain: false });
        Ok(node)
    }

    fn add(&mut self, path: &str) -> io::Result<Node> {
        self.make_folder(split(path).0)?;
        self.last_node += 1;
        self.link(path, self.last_node, None)
    }

    fn make_folder(&mut self, folder: &str) -> io::Result<Node> {
        self.node(folder).or_else(|_| self.add(folder))
    }
}

#[derive(Default, Clone)]
struct Model(Arc<Mutex<State>>);

impl Model {
    fn call(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.0.lock();
        if let Some(left) = &mut state.calls_left {
            *left = left.checked_sub(1).ok_or(ErrorKind::TimedOut)?;
        }
        Ok(state)
    }

    fn halt_after(&self, calls: Option<usize>) {
        self.0.lock().calls_left = calls;
    }

    fn cut_power(&self, mut survives: impl FnMut() -> bool) {
        let mut state = self.0.lock();
        state.entries.clear();
        for change in std::mem::take(&mut state.log) {
            if change.certain || survives() {
                state.apply(change);
            }
        }
    }
}

#[async_trait]
impl FileSystem for Model {
    async fn create(&self, path: &str, _size_bytes: u64) -> io::Result<Box<dyn FileWriter>> {
        Ok(Box::new(Writer { model: self.clone(), node: self.call()?.add(path)?, written: Vec::new() }))
    }

    async fn read(&self, path: &str) -> io::Result<Bytes> {
        let state = self.call()?;
        Ok(state.contents.get(&state.node(path)?).cloned().unwrap_or_default())
    }

    async fn exists(&self, path: &str) -> io::Result<bool> {
        Ok(self.call()?.node(path).is_ok())
    }

    async fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let state = self.call()?;
        let folder = state.node(folder)?;
        Ok(state.entries.keys().filter(|entry| entry.0 == folder).map(|entry| entry.1.clone()).collect())
    }

    async fn make_folder(&self, folder: &str) -> io::Result<()> {
        self.call()?.make_folder(folder).map(drop)
    }

    async fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.call()?;
        let (node, from) = (state.node(from)?, state.entry(from)?);
        state.link(to, node, Some(from)).map(drop)
    }

    async fn replace(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.call()?;
        let (unlink, link) = (Some(state.entry(from)?), Some((state.entry(to)?, state.node(from)?)));
        state.apply(Change { unlink, link, certain: false });
        Ok(())
    }

    async fn sync_folder(&self, folder: &str) -> io::Result<()> {
        let mut state = self.call()?;
        let folder = state.node(folder)?;
        for change in &mut state.log {
            let entry = change.link.as_ref().map(|link| &link.0).or(change.unlink.as_ref());
            change.certain |= entry.is_some_and(|entry| entry.0 == folder);
        }
        Ok(())
    }

    async fn remove(&self, path: &str) -> io::Result<()> {
        let mut state = self.call()?;
        let unlink = state.entry(path).ok();
        state.apply(Change { unlink, link: None, certain: false });
        Ok(())
    }
}

struct Writer {
    model: Model,
    node: Node,
    written: Vec<u8>,
}

#[async_trait]
impl FileWriter for Writer {
    async fn write(&mut self, bytes: Bytes) -> io::Result<()> {
        self.written.extend_from_slice(&bytes);
        Ok(())
    }

    async fn close(self: Box<Self>) -> io::Result<()> {
        self.model.call()?.contents.insert(self.node, self.written.into());
        Ok(())
    }
}

/// Runs a process for so many calls. Gives whether it was cut short.
async fn run_briefly(world: &World, model: &Model, calls: usize) -> bool {
    model.halt_after(Some(calls));
    let result = world.start().await.attempt(2 * BATCH).await;
    assert!(!matches!(result, Err(hogshead_engine::Error::Stop(_))), "{}: {result:?}", world.label);
    model.halt_after(None);
    world.look().await;
    result.is_err()
}

#[tokio::test]
async fn the_power_fails_at_each_call() {
    for call in 0.. {
        for seed in 0..4 {
            let model = Model::default();
            let world = World::on(Arc::new(model.clone()), format!("power cut at call {call}, seed {seed}")).await;
            let mut random = fastrand::Rng::with_seed((call * 4 + seed) as u64);
            if !run_briefly(&world, &model, call).await {
                assert!(call > 100, "the lane made only {call} calls");
                model.cut_power(|| false);
                let row = stored_checkpoint(&world.stores, &world.pipeline, 0).await.unwrap().unwrap();
                assert_eq!(next_offset(&row.progress), 2 * BATCH);
                return world.assert_exact(2 * BATCH).await;
            }
            // The first was only killed, and a second builds on what it never synced.
            if seed >= 2 {
                run_briefly(&world, &model, random.usize(..100)).await;
            }
            model.cut_power(|| seed % 2 == 1 && random.bool());
            world.finish(2 * BATCH).await;
        }
    }
}
