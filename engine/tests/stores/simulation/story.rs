//! What happens in one run: a storm, in which processes come and go and others meddle; a quiet phase, in which it must
//! converge; and the audit.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use hogshead_engine::commit::repair::{Forward, Stuck};
use hogshead_engine::commit::{Checkpoint, Manifest, Verdict, stored_checkpoint};
use hogshead_engine::store::Stores;
use hogshead_engine::store::ambient::Timer;
use hogshead_engine::store::paths::Paths;

use super::backup;
use super::daemon::Daemon;
use super::reader::{Anomaly, OUTPUTS};
use super::weather::{Health, Life};
use super::{Meddler, Run, STORM};
use crate::process::TOPIC;

/// For the backlog to be landed, once nothing goes wrong any more.
const PATIENCE: Duration = Duration::from_secs(90);

/// Longer than a late write takes to land, or a standby to take over.
const SETTLING: Duration = Duration::from_secs(7);

struct Story {
    run: Arc<Run>,
    daemons: Vec<Arc<Daemon>>,
    /// No fault touches these.
    stores: Stores,
}

pub async fn tell(run: Arc<Run>) {
    run.clock.spawn(meddle(run.clone()));
    if run.meddler == Meddler::Backup {
        run.clock.spawn(backup::take_and_put_back(run.clone()));
    }
    if run.may_need_a_person() {
        run.clock.spawn(resolve(run.clone()));
    }
    let mut story = Story { stores: run.stores(None), run, daemons: Vec::new() };
    story.storm().await;
    story.run.state.lock().is_quiet = true;
    if story.converge().await {
        story.settle().await;
        story.audit();
    }
}

impl Story {
    fn start(&mut self) {
        self.daemons.push(Daemon::start(&self.run));
    }

    fn running(&self) -> impl Iterator<Item = &Arc<Daemon>> {
        self.daemons.iter().filter(|daemon| daemon.life.health() == Health::Running)
    }

    /// As systemd would, or a person after `offsets resolve`. A standby must take over by itself.
    fn start_if_needed(&mut self) {
        if (0..self.run.pipeline.lanes).any(|lane| !self.running().any(|daemon| daemon.serves(lane))) {
            self.start();
        }
    }

    async fn storm(&mut self) {
        let rivals = 1 + self.run.below(3) as usize;
        (0..=self.run.below(rivals as u64)).for_each(|_| self.start());
        while self.run.clock.uptime() < STORM {
            self.run.pause(1_000).await;
            match self.run.below(12) {
                0 | 1 if self.running().count() < rivals => self.start(),
                2 => self.running().take(1).for_each(|daemon| daemon.is_stopping.store(true, Ordering::Relaxed)),
                _ => self.start_if_needed(),
            }
        }
    }

    async fn rows(&self) -> Vec<Checkpoint> {
        let mut rows = Vec::new();
        for lane in 0..self.run.pipeline.lanes {
            rows.push(
                stored_checkpoint(&self.stores, &self.run.pipeline, lane).await.ok().flatten().unwrap_or_default(),
            );
        }
        rows
    }

    async fn converge(&mut self) -> bool {
        let run = self.run.clone();
        let is_done = |(lane, row): (u32, &Checkpoint)| {
            let is_at_end = |partition| row.progress.next_offset(TOPIC, partition) == Some(run.end_offset());
            row.pending.is_none() && run.partitions_of(lane).all(is_at_end)
        };
        while run.lake.lock().reader.first_anomaly.is_none() {
            let rows = self.rows().await;
            if (0..).zip(&rows).all(is_done) {
                return true;
            }
            if run.clock.uptime() > STORM + PATIENCE {
                run.report(Anomaly::NoProgress, format!("{rows:#?}"));
            }
            self.start_if_needed();
            // Each start claims a stopped lane's row, so at a steady beat it could foil every `offsets resolve`.
            let is_long_stuck = run.clock.uptime() > STORM + PATIENCE / 2;
            run.clock.sleep(Duration::from_secs(if is_long_stuck { 8 } else { 1 })).await;
        }
        false
    }

    /// The last twins wake up. Then a new process takes every lane, keeps it, and leaves nothing behind.
    async fn settle(&mut self) {
        let (run, clock) = (self.run.clone(), &self.run.clock.clone());
        for daemon in &self.daemons {
            if daemon.life.change(Health::Frozen, Health::Running) {
                run.count("twin that woke after the end");
            }
        }
        clock.sleep(SETTLING).await;
        self.start();
        clock.sleep(SETTLING / 2).await;
        let epochs = |rows: Vec<Checkpoint>| rows.iter().map(|row| row.epoch).collect::<Vec<_>>();
        let before = epochs(self.rows().await);
        clock.sleep(SETTLING / 3 * 2).await;
        if epochs(self.rows().await) != before {
            run.report(Anomaly::Duel, format!("after the epochs {before:?}"));
        }
    }

    fn audit(&self) {
        let (paths, mut lake) = (Paths::new(&self.run.pipeline.name), self.run.lake.lock());
        let manifest =
            |path: &String| Some(Manifest::decode(&lake.read(path)?, path).map_err(|error| error.to_string()));
        let manifests = match lake.under(&paths.manifests()).iter().filter_map(manifest).collect() {
            Ok(manifests) => manifests,
            Err(damage) => return lake.reader.report(Anomaly::TornFile, damage),
        };
        lake.reader.check_records(self.run.partitions, self.run.end_offset());
        // Those that were written after a backup go with the folder that it replaces.
        if !lake.is_put_back {
            lake.reader.check_manifests(self.run.partitions, self.run.end_offset(), manifests);
        }
        let staged = lake.entries.keys().filter(|path| path.ends_with(".staged"));
        if let Some(path) = staged.chain(lake.uploads.keys()).next().cloned() {
            lake.reader.report(Anomaly::Litter, path);
        }
    }
}

async fn meddle(run: Arc<Run>) {
    while !run.is_quiet() {
        run.pause(600).await;
        let mut lake = run.lake.lock();
        match run.meddler {
            Meddler::Nobody | Meddler::Backup => return,
            // A file that no commit names yet. One that is pending is not abandoned, and is freed by no discard.
            Meddler::FullDisk => {
                let is_begun = |(path, content): &(&String, &Option<Bytes>)| {
                    Paths::is_staged(path) && content.as_ref().is_some_and(Bytes::is_empty)
                };
                if !lake.filling_file.as_ref().is_some_and(|path| lake.entries.contains_key(path)) {
                    lake.filling_file = lake.entries.iter().find(is_begun).map(|(path, _)| path.clone());
                    lake.filling_file.as_ref().inspect(|_| run.count("full disk"));
                }
            }
            Meddler::Mover => {
                let output = OUTPUTS[run.below(2) as usize];
                for path in lake.under(output) {
                    lake.entries.remove(&path).flatten().inspect(|_| run.count("moved file"));
                }
            }
            Meddler::Lifecycle => {
                let key = lake.uploads.keys().nth(run.below(20) as usize).cloned();
                key.and_then(|key| lake.uploads.remove(&key)).inspect(|_| run.count("expired upload"));
            }
        }
    }
}

/// A person who knows what became of the files. `offsets resolve` meets the same faults as the daemon.
async fn resolve(run: Arc<Run>) {
    loop {
        run.pause(3_000).await;
        let (life, task) = (Arc::<Life>::default(), run.clone());
        let stores = run.stores(Some(&life));
        let command = async move {
            // Also when nothing was put back, which must then change nothing.
            if task.meddler == Meddler::Backup
                && let Ok(forward) = Forward::plan(&stores, &task.pipeline).await
                && !forward.lanes.is_empty()
            {
                if !task.lake.lock().is_put_back {
                    task.report(Anomaly::NeedlessStop, "`offsets forward` would move a row that is the newest");
                }
                if forward.apply().await.is_ok_and(|lanes| lanes.iter().any(|(_, result)| result.is_ok())) {
                    task.count("lane moved forward");
                }
            }
            for stuck in Stuck::find(&stores, &task.pipeline, None).await.unwrap_or_default() {
                let (verdict, name) = if task.meddler == Meddler::Mover {
                    (Verdict::Published, "commit vouched for")
                } else {
                    let paths = stuck.pending.commit.files.iter().map(|file| file.staged.path.clone());
                    task.lake.lock().reader.condemned.extend(paths);
                    (Verdict::Lost { remove_published: true }, "commit withdrawn")
                };
                if stuck.resolve(verdict).await.is_ok() {
                    task.count(name);
                }
            }
        };
        run.clock.spawn(async move { life.host(Box::pin(command)).await });
    }
}
