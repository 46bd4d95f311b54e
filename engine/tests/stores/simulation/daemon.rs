//! A process, as the actors would run it: each lane claims, stages its next commit while it decides the last, keeps its
//! heartbeat, and is rebuilt after any failure. All that it stores goes through the engine.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::FutureExt;
use futures::future::{join_all, try_join, try_join_all};
use hogshead_engine::commit::{Claim, Claimant, Commit, FileEntry, Identity, Ledger, PartitionProgress, Progress};
use hogshead_engine::store::ambient::Timer;
use hogshead_engine::store::{Attempt, Stores};
use hogshead_engine::{Error, Result};
use parking_lot::Mutex;

use super::Run;
use super::broken::{self, Rule};
use super::reader::{Anomaly, END, OUTPUTS, selects};
use super::weather::{Health, Life};
use crate::process::{CLUSTER, TOPIC};

pub struct Daemon {
    pub life: Arc<Life>,
    /// As after SIGTERM.
    pub is_stopping: AtomicBool,
    stopped_lanes: Mutex<BTreeSet<u32>>,
    run: Arc<Run>,
    stores: Stores,
}

impl Daemon {
    pub fn start(run: &Arc<Run>) -> Arc<Self> {
        let life = Arc::<Life>::default();
        let (stores, (is_stopping, stopped_lanes)) = (run.stores(Some(&life)), Default::default());
        let daemon = Arc::new(Self { life, is_stopping, stopped_lanes, run: run.clone(), stores });
        let task = daemon.clone();
        run.clock.spawn(async move { task.life.host(task.main().boxed()).await });
        daemon
    }

    pub fn serves(&self, lane: u32) -> bool {
        self.life.health() == Health::Running && !self.is_stopping() && !self.stopped_lanes.lock().contains(&lane)
    }

    fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
    }

    async fn main(&self) {
        let identity = loop {
            match Identity::establish(&self.stores, &self.run.pipeline, CLUSTER, BTreeMap::new()).await {
                Ok(identity) => break Arc::new(identity),
                Err(Error::Stop(why)) => return self.judge_stop(why),
                Err(_) => self.run.pause(300).await,
            }
        };
        let (pipeline, name) = (&self.run.pipeline, self.stores.ambient.unique_id());
        let claimant =
            |lane| Claimant::new(self.stores.clone(), identity.clone(), pipeline.clone(), lane, name.clone());
        join_all((0..pipeline.lanes).map(|lane| self.supervise(claimant(lane)))).await;
    }

    fn judge_stop(&self, why: String) {
        self.run.trace(&format!("stop: {why}"));
        if self.run.is_needless(&why) {
            self.run.report(Anomaly::NeedlessStop, why);
        }
    }

    async fn supervise(&self, mut claimant: Claimant) {
        let mut stood_by = false;
        while !self.is_stopping() {
            match self.attempt(&mut claimant, &mut stood_by).await {
                Ok(()) => {}
                Err(Error::Retry(_)) => self.run.pause(300).await,
                Err(Error::Fenced) => {
                    stood_by = true;
                    self.run.pause(1_500).await;
                }
                Err(Error::Stop(why)) => {
                    self.judge_stop(why);
                    self.stopped_lanes.lock().insert(claimant.lane);
                    return;
                }
            }
        }
    }

    async fn attempt(&self, claimant: &mut Claimant, stood_by: &mut bool) -> Result<()> {
        let run = &self.run;
        if run.broken == Some(Rule::NeverRewrite) {
            broken::rewrite_pending_files(run, &self.stores, claimant.lane).await?;
        }
        let Claim::Won(mut ledger) = claimant.claim().await? else { return Err(Error::Fenced) };
        run.count(if std::mem::take(stood_by) { "claim by a standby" } else { "claim" });
        let (attempt, mut sequence) = (ledger.attempt().clone(), 0);
        let (mut staged, mut at) = (None::<Commit>, ledger.progress().clone());
        while staged.is_some() || !self.is_stopping() {
            let last = staged.take();
            let decide = async {
                match last {
                    Some(commit) => self.commit(&mut ledger, commit).await,
                    None => ledger.beating(run.clock.sleep(claimant.heartbeat / 2).map(Ok)).await,
                }
            };
            staged = try_join(decide, self.stage(&attempt, &at, &mut sequence)).await?.1;
            staged.as_ref().inspect(|commit| at.update(&commit.to));
        }
        run.count("release");
        ledger.release().await
    }

    async fn commit(&self, ledger: &mut Ledger, commit: Commit) -> Result<()> {
        let files = if self.run.broken == Some(Rule::OnlyRecoverDiscards) { commit.files.clone() } else { Vec::new() };
        let result = ledger.commit(commit).await;
        match result {
            Ok(()) => self.run.count("commit"),
            Err(Error::Fenced) => self.run.count("fenced commit"),
            Err(_) => broken::discard(&self.stores, &files).await,
        }
        result
    }

    /// `None` if there is nothing new to read.
    async fn stage(&self, attempt: &Attempt, at: &Progress, sequence: &mut u64) -> Result<Option<Commit>> {
        self.run.pause(1_000).await;
        let mut commit = Commit::default();
        for partition in self.run.partitions_of(attempt.lane) {
            let from = at.next_offset(TOPIC, partition).unwrap_or(0);
            let to = self.run.end_offset().min(from + 1 + self.run.below(8) as i64);
            for (progress, next_offset) in [(&mut commit.from, from), (&mut commit.to, to)] {
                let topic = progress.topics.entry(TOPIC.to_owned()).or_default();
                topic.partitions.insert(partition, PartitionProgress { next_offset, ..Default::default() });
            }
        }
        let files = route(&self.run, &commit);
        if files.is_empty() || self.is_stopping() {
            return Ok(None);
        }
        let uploads = files.into_iter().map(|((output, folder), text)| {
            *sequence += 1;
            let path = format!("{output}/k={folder}/{}", attempt.file_name(*sequence, "txt"));
            async move {
                let (bytes, records) = (text.len() as u64, text.lines().count() as u64 - 1);
                let mut upload = self.stores.storage.stage(attempt, &path, bytes).await?;
                upload.write(text.into()).await?;
                let (output, staged) = (output.to_owned(), upload.finish().await?);
                Ok(FileEntry { output, staged, bytes, records, event_time_ms: None, late_records: 0 })
            }
        });
        commit.files = try_join_all(uploads).await?;
        Ok(Some(commit))
    }
}

/// The commit's records as files, by output and folder. As with a join, each reading routes them differently.
pub fn route(run: &Run, commit: &Commit) -> BTreeMap<(&'static str, u64), String> {
    let mut files = BTreeMap::<_, String>::new();
    for (topic, partition, to) in commit.to.offsets() {
        for offset in commit.from.next_offset(topic, partition).unwrap()..to {
            let joined = run.below(100);
            for output in OUTPUTS.into_iter().filter(|output| selects(output, offset)) {
                *files.entry((output, joined % 2)).or_default() += &format!("{partition} {offset} {joined}\n");
            }
        }
    }
    files.values_mut().for_each(|text| *text += END);
    files
}
