//! A reader that sees each file at the instant when it appears, changes or goes, and names what is wrong.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use hogshead_engine::commit::Manifest;

pub const OUTPUTS: [&str; 2] = ["all", "even"];

/// The last line of a whole file. Each other is a partition, an offset and what the join gave.
pub const END: &str = "end\n";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Anomaly {
    Lost,
    Duplicate,
    TornFile,
    ChangedFile,
    VanishedFile,
    WrongManifest,
    /// A lane asked for a person, though no file had been moved or had expired.
    NeedlessStop,
    NoProgress,
    /// Processes went on taking lanes from each other when nothing was wrong.
    Duel,
    Litter,
    /// A version hint has gone back.
    OlderVersion,
}

#[derive(Default, Hash)]
pub struct Reader {
    /// Every file seen, wherever it is now, unless its commit was withdrawn.
    files: BTreeMap<String, Bytes>,
    /// By output, partition and offset.
    records: BTreeSet<(&'static str, i32, i64)>,
    /// Files that a person has agreed to remove.
    pub condemned: BTreeSet<String>,
    pub first_anomaly: Option<(Anomaly, String)>,
}

pub fn selects(output: &str, offset: i64) -> bool {
    output == "all" || offset % 2 == 0
}

fn output_of(path: &str) -> Option<&'static str> {
    OUTPUTS.into_iter().find(|output| path.starts_with(output))
}

fn records(output: &'static str, content: &[u8]) -> Option<Vec<(&'static str, i32, i64)>> {
    let lines = str::from_utf8(content).ok()?.strip_suffix(END)?.lines().map(|line| line.split(' '));
    lines.map(|mut words| Some((output, words.next()?.parse().ok()?, words.next()?.parse().ok()?))).collect()
}

impl Reader {
    pub fn report(&mut self, anomaly: Anomaly, detail: impl ToString) {
        self.first_anomaly.get_or_insert_with(|| (anomaly, detail.to_string()));
    }

    pub fn has_seen(&self, path: &str) -> bool {
        self.files.contains_key(path)
    }

    pub fn appears(&mut self, path: &str, content: &Bytes) {
        let Some(output) = output_of(path) else { return };
        if self.files.insert(path.to_owned(), content.clone()).is_some_and(|before| before != content) {
            return self.report(Anomaly::ChangedFile, path);
        }
        let Some(records) = records(output, content) else { return self.report(Anomaly::TornFile, path) };
        for record in records {
            if !self.records.insert(record) {
                self.report(Anomaly::Duplicate, format!("{record:?} in {path}"));
            }
        }
    }

    pub fn vanishes(&mut self, path: &str) {
        let Some(output) = output_of(path) else { return };
        if !self.condemned.contains(path) {
            return self.report(Anomaly::VanishedFile, path);
        }
        for record in self.files.remove(path).and_then(|content| records(output, &content)).unwrap_or_default() {
            self.records.remove(&record);
        }
    }

    /// Each record below `end` was seen.
    pub fn check_records(&mut self, partitions: i32, end: i64) {
        let all = (0..partitions).flat_map(|partition| (0..end).map(move |offset| (partition, offset)));
        let mut wanted = all.flat_map(|(partition, offset)| OUTPUTS.map(|output| (output, partition, offset)));
        if let Some(record) = wanted.find(|record| selects(record.0, record.2) && !self.records.contains(record)) {
            self.report(Anomaly::Lost, format!("{record:?}"));
        }
    }

    /// The manifests tile each partition, and list just the files that were seen.
    pub fn check_manifests(&mut self, partitions: i32, end: i64, mut manifests: Vec<Manifest>) {
        manifests.sort_by_key(|manifest| manifest.number);
        let (mut numbers, mut offsets) = (BTreeMap::new(), vec![0; partitions as usize]);
        for Manifest { lane, number, from, to, .. } in &manifests {
            let mut follows = numbers.insert(lane, *number).unwrap_or(0) + 1 == *number;
            for (topic, partition, next) in to.offsets() {
                let before = std::mem::replace(&mut offsets[partition as usize], next);
                follows &= from.next_offset(topic, partition) == Some(before);
            }
            if !follows {
                self.report(Anomaly::WrongManifest, format!("number {number} of lane {lane} does not follow the last"));
            }
        }
        let mut listed: Vec<_> = manifests.iter().flat_map(|it| &it.files).map(|it| (&it.path, it.bytes)).collect();
        listed.sort();
        let is_complete = self.files.iter().map(|(path, content)| (path, content.len() as u64)).eq(listed);
        if !is_complete || offsets.iter().any(|&offset| offset != end) {
            self.report(Anomaly::WrongManifest, "they do not cover what was published");
        }
    }
}
