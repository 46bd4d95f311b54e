//! Stands between one process and its stores, and spoils one chosen call, or those that a [`Weather`] picks.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use hogshead_engine::store::folder::{FileSystem, FileWriter};
use hogshead_engine::store::{Attempt, FileState, OffsetStore, Staged, Storage, Upload, Version};
use hogshead_engine::{Error, Result};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Refuse,
    LoseReply,
    /// Fails now, and applies just before the next call of the same name: between a read and the write based on it.
    ApplySoon,
    /// Fails now, and applies at [`Gate::apply_late`].
    ApplyLast,
    /// Applies twice and gives the second answer, as a client's own retry does.
    Repeat,
    /// This call and all later ones wait for [`Gate::thaw`].
    Freeze,
    /// The same, counting only the calls that publish a file.
    FreezeAtPublish,
    /// Only this call waits, which publishes a file.
    Hang,
    /// This call and all later ones fail.
    Crash,
}

const READS: &[&str] = &["read", "exists", "list", "get", "inspect"];
const CONDITIONAL: &[&str] = &["rename", "check_and_put", "create_small", "publish", "commit_table"];
/// These borrow their writer, so they cannot be kept for later.
const STREAMED: &[&str] = &["write", "close"];

impl Fault {
    pub fn suits(self, call: &str) -> bool {
        match self {
            Self::Refuse | Self::Freeze => true,
            Self::LoseReply | Self::Crash => !READS.contains(&call),
            Self::ApplyLast => !READS.contains(&call) && !STREAMED.contains(&call),
            Self::ApplySoon | Self::Repeat => CONDITIONAL.contains(&call),
            Self::FreezeAtPublish | Self::Hang => call == "publish",
        }
    }
}

#[async_trait]
pub trait Weather: Send + Sync {
    /// May hold the call up first. Freezes and crashes are its own business.
    async fn before(&self, call: &'static str) -> Option<Fault>;

    /// Takes a write that has been reported as failed, to apply it when it likes.
    fn later(&self, call: BoxFuture<'static, ()>);
}

#[derive(Default)]
pub struct Gate {
    weather: Option<Box<dyn Weather>>,
    state: Mutex<State>,
    pub struck: CancellationToken,
    thawed: CancellationToken,
}

#[derive(Default)]
struct State {
    /// The fault, and how many calls that suit it are let through first.
    armed: Option<(Fault, usize)>,
    lasting: Option<Fault>,
    late: Option<(Fault, &'static str, BoxFuture<'static, ()>)>,
    calls: Vec<&'static str>,
}

pub trait Injected {
    fn injected() -> Self;
}

impl Injected for io::Error {
    fn injected() -> Self {
        Self::new(io::ErrorKind::TimedOut, "injected")
    }
}

impl Injected for Error {
    fn injected() -> Self {
        Self::Retry("injected".to_owned())
    }
}

impl Gate {
    pub fn under(weather: impl Weather + 'static) -> Self {
        Self { weather: Some(Box::new(weather)), ..Self::default() }
    }

    pub fn arm(&self, fault: Fault, after_calls: usize) {
        self.state.lock().armed = Some((fault, after_calls));
    }

    /// How many calls that suit the fault were made since this was last asked.
    pub fn take_count(&self, fault: Fault) -> usize {
        self.state.lock().calls.drain(..).filter(|call| fault.suits(call)).count()
    }

    pub fn thaw(&self) {
        self.thawed.cancel();
    }

    pub async fn apply_late(&self) {
        let late = self.state.lock().late.take();
        if let Some((_, _, call)) = late {
            call.await;
        }
    }

    async fn fault_for(&self, call: &'static str) -> Option<Fault> {
        if let Some(weather) = &self.weather {
            return weather.before(call).await;
        }
        let due = self.state.lock().late.take_if(|(fault, late, _)| *fault == Fault::ApplySoon && *late == call);
        if let Some((_, _, late)) = due {
            late.await;
        }
        let mut state = self.state.lock();
        state.calls.push(call);
        match &mut state.armed {
            Some((fault, 0)) if fault.suits(call) => {
                let fault = *fault;
                state.armed = None;
                state.lasting = matches!(fault, Fault::Freeze | Fault::FreezeAtPublish | Fault::Crash).then_some(fault);
                self.struck.cancel();
                return Some(fault);
            }
            Some((fault, left)) if fault.suits(call) => *left -= 1,
            _ => {}
        }
        state.lasting
    }

    async fn apply<T, E: Injected>(&self, fault: Option<Fault>, call: BoxFuture<'_, Result<T, E>>) -> Result<T, E> {
        match fault {
            None | Some(Fault::Repeat) => call.await,
            Some(Fault::Freeze | Fault::FreezeAtPublish | Fault::Hang) => self.thawed.cancelled().then(|()| call).await,
            Some(Fault::LoseReply) => call.map(|_| Err(E::injected())).await,
            Some(Fault::Refuse | Fault::Crash | Fault::ApplySoon | Fault::ApplyLast) => Err(E::injected()),
        }
    }

    pub async fn pass<T, E: Injected>(&self, name: &'static str, call: BoxFuture<'_, Result<T, E>>) -> Result<T, E> {
        self.apply(self.fault_for(name).await, call).await
    }
}

/// A store behind a gate.
pub struct Gated<S: ?Sized> {
    pub gate: Arc<Gate>,
    pub inner: Arc<S>,
}

impl<S: ?Sized + Send + Sync + 'static> Gated<S> {
    /// For a write, which owns its arguments so that it can be made again or later.
    pub async fn write<A, T, E>(
        &self,
        name: &'static str,
        arguments: A,
        call: for<'a> fn(&'a S, &'a A) -> BoxFuture<'a, Result<T, E>>,
    ) -> Result<T, E>
    where
        A: Send + Sync + 'static,
        T: 'static,
        E: Injected + 'static,
    {
        let fault = self.gate.fault_for(name).await;
        if let Some(fault @ (Fault::ApplySoon | Fault::ApplyLast)) = fault {
            let inner = self.inner.clone();
            let late = async move { drop(call(&inner, &arguments).await) };
            match &self.gate.weather {
                Some(weather) => weather.later(late.boxed()),
                None => self.gate.state.lock().late = Some((fault, name, late.boxed())),
            }
            return Err(E::injected());
        }
        if fault == Some(Fault::Repeat) {
            drop(call(&self.inner, &arguments).await);
        }
        self.gate.apply(fault, call(&self.inner, &arguments)).await
    }
}

#[async_trait]
impl FileSystem for Gated<dyn FileSystem> {
    async fn create(&self, path: &str, size_bytes: u64) -> io::Result<Box<dyn FileWriter>> {
        let inner = self.write("create", (path.to_owned(), size_bytes), |fs, (path, size)| fs.create(path, *size));
        Ok(Box::new(GatedWriter { inner: inner.await?, gate: self.gate.clone() }))
    }

    async fn read(&self, path: &str) -> io::Result<Bytes> {
        self.gate.pass("read", self.inner.read(path)).await
    }

    async fn exists(&self, path: &str) -> io::Result<bool> {
        self.gate.pass("exists", self.inner.exists(path)).await
    }

    async fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        self.gate.pass("list", self.inner.list(folder)).await
    }

    async fn make_folder(&self, folder: &str) -> io::Result<()> {
        self.write("make_folder", folder.to_owned(), |fs, folder| fs.make_folder(folder)).await
    }

    async fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let name = if to.starts_with('_') { "rename" } else { "publish" };
        self.write(name, (from.to_owned(), to.to_owned()), |fs, (from, to)| fs.rename(from, to)).await
    }

    async fn replace(&self, from: &str, to: &str) -> io::Result<()> {
        let name = if to.starts_with('_') { "rename" } else { "publish" };
        self.write(name, (from.to_owned(), to.to_owned()), |fs, (from, to)| fs.replace(from, to)).await
    }

    /// A sync changes nothing that a running store shows, so it is the power cuts that test it.
    async fn sync_folder(&self, folder: &str) -> io::Result<()> {
        self.inner.sync_folder(folder).await
    }

    async fn remove(&self, path: &str) -> io::Result<()> {
        self.write("remove", path.to_owned(), |fs, path| fs.remove(path)).await
    }
}

struct GatedWriter<W: ?Sized> {
    gate: Arc<Gate>,
    inner: Box<W>,
}

#[async_trait]
impl FileWriter for GatedWriter<dyn FileWriter> {
    async fn write(&mut self, bytes: Bytes) -> io::Result<()> {
        self.gate.pass("write", self.inner.write(bytes)).await
    }

    async fn close(self: Box<Self>) -> io::Result<()> {
        self.gate.pass("close", self.inner.close()).await
    }
}

#[async_trait]
impl Upload for GatedWriter<dyn Upload> {
    async fn write(&mut self, part: Bytes) -> Result<()> {
        self.gate.pass("write", self.inner.write(part)).await
    }

    async fn finish(self: Box<Self>) -> Result<Staged> {
        self.gate.pass("close", self.inner.finish()).await
    }
}

#[async_trait]
impl Storage for Gated<dyn Storage> {
    fn part_bytes(&self, file_size_bytes: u64) -> usize {
        self.inner.part_bytes(file_size_bytes)
    }

    fn takes_short_parts(&self) -> bool {
        self.inner.takes_short_parts()
    }

    async fn begin(&self, attempt: &Attempt) -> Result<()> {
        self.inner.begin(attempt).await
    }

    async fn stage(&self, attempt: &Attempt, path: &str, file_size_bytes: u64) -> Result<Box<dyn Upload>> {
        let arguments = (attempt.clone(), path.to_owned(), file_size_bytes);
        let inner = self.write("stage", arguments, |s, (attempt, path, size)| s.stage(attempt, path, *size));
        Ok(Box::new(GatedWriter { inner: inner.await?, gate: self.gate.clone() }))
    }

    async fn prepare(&self, files: &[Staged]) -> Result<()> {
        self.write("prepare", files.to_vec(), |s, files| s.prepare(files)).await
    }

    async fn inspect(&self, file: &Staged) -> Result<FileState> {
        self.gate.pass("inspect", self.inner.inspect(file)).await
    }

    /// One at a time, so that a fault can fall between two files.
    async fn publish(&self, files: &[Staged]) -> Result<Vec<String>> {
        let mut missing = Vec::new();
        for file in files {
            missing.extend(self.write("publish", [file.clone()], |s, file| s.publish(file)).await?);
        }
        Ok(missing)
    }

    async fn replace(&self, file: &Staged) -> Result<()> {
        self.write("publish", file.clone(), |s, file| s.replace(file)).await
    }

    async fn abort(&self, file: &Staged) -> Result<()> {
        self.write("abort", file.clone(), |s, file| s.abort(file)).await
    }

    async fn discard_before(&self, attempt: &Attempt) -> Result<()> {
        self.write("discard", attempt.clone(), |s, attempt| s.discard_before(attempt)).await
    }

    async fn read(&self, path: &str) -> Result<Option<Bytes>> {
        self.gate.pass("read", self.inner.read(path)).await
    }

    async fn create(&self, path: &str, body: Bytes) -> Result<bool> {
        self.write("create_small", (path.to_owned(), body), |s, (path, body)| s.create(path, body.clone())).await
    }

    async fn remove(&self, path: &str) -> Result<()> {
        self.write("remove", path.to_owned(), |s, path| s.remove(path)).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.gate.pass("list", self.inner.list(folder)).await
    }
}

#[async_trait]
impl OffsetStore for Gated<dyn OffsetStore> {
    async fn open(&self, first_start: bool) -> Result<()> {
        self.write("open", first_start, |s, first_start| s.open(*first_start)).await
    }

    async fn get(&self, key: &str) -> Result<Option<(Version, Bytes)>> {
        self.gate.pass("get", self.inner.get(key)).await
    }

    async fn check_and_put(&self, key: &str, old: Option<&Version>, id: &str, body: Bytes) -> Result<Option<Version>> {
        let arguments = (key.to_owned(), old.cloned(), id.to_owned(), body);
        self.write("check_and_put", arguments, |s, (key, old, id, body)| {
            s.check_and_put(key, old.as_ref(), id, body.clone())
        })
        .await
    }
}
