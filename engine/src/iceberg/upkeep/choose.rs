//! Chooses the files to compact.
//!
//! While a partition is being written, files are merged only with others of about their size, so a row is copied a few
//! times at most. Once it is quiet, what is left is merged too.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::error::Result;
use crate::hash::fnv_1a;
use crate::iceberg::spec::manifest::{Content, DELETED_PATH_ID, Entry};
use crate::iceberg::spec::manifest_list::Listed;
use crate::iceberg::spec::partition::Partition;
use crate::iceberg::{Lake, Table};
use crate::store::paths::split;

/// So many files of about one size are worth merging, and make one of the next size.
const FAN_IN: usize = 16;

/// A partition is quiet once it has got no file for this long.
const QUIET_MS: i64 = 3_600_000;

/// Files up to this size count as one size, since copying them costs next to nothing.
const TINY_BYTES: i64 = 64 << 10;

/// Of one job, so that it ends soon.
const FILES_IN_A_GROUP: usize = 256;
const FILES_IN_A_JOB: usize = 1_024;
const TARGETS_IN_A_JOB: i64 = 4;

/// Of the small files that one round looks at, and of what is remembered.
const MOST_FILES: usize = 10_000;

#[derive(Debug, Clone)]
pub struct Input {
    pub path: String,
    pub bytes: i64,
    pub records: i64,
    pub sequence_number: i64,
    pub first_row_id: Option<i64>,
    is_recent: bool,
    manifest: usize,
}

/// Files of one partition that are to become one.
pub struct Group {
    pub spec_id: i32,
    pub partition: Partition,
    pub files: Vec<Input>,
}

/// Hashes of paths that later rounds need not look at.
#[derive(Default)]
pub struct Memo {
    /// Manifests with nothing to merge, now or later.
    settled: HashSet<u64>,
    /// Files that could not be merged.
    left_alone: HashSet<u64>,
}

impl Memo {
    pub fn leave_alone(&mut self, paths: &[String]) {
        if self.left_alone.len() > MOST_FILES {
            self.left_alone.clear();
        }
        self.left_alone.extend(paths.iter().map(|path| fnv_1a(path)));
    }
}

/// The data files that a table's delete files may apply to. A copy of one would bring its deleted rows back.
#[derive(Default)]
pub struct Deletes {
    /// Hashes of the last names of their paths.
    files: HashSet<u64>,
    /// The highest sequence number of the deletes that name no single file, by spec and partition, and for all.
    in_partitions: HashMap<(i32, Partition), i64>,
    everywhere: Option<i64>,
}

impl Deletes {
    pub async fn read(lake: &Lake, table: &Table, manifests: &[Listed]) -> Result<Self> {
        let mut deletes = Self::default();
        for listed in manifests.iter().filter(|listed| listed.holds_deletes && listed.live_files() > 0) {
            lake.entries(table, listed, |entry| deletes.add(listed.spec_id, entry)).await?;
        }
        Ok(deletes)
    }

    fn add(&mut self, spec_id: i32, entry: Entry) {
        if !entry.is_live() {
            return;
        }
        let bounds = entry.file.columns.get(&DELETED_PATH_ID).filter(|bounds| bounds.lower == bounds.upper);
        let by_bounds = bounds.and_then(|bounds| str::from_utf8(&bounds.lower.as_ref()?.0).ok());
        let only_file =
            entry.referenced_file.as_deref().or(by_bounds).filter(|_| entry.content == Content::PositionDeletes);
        let is_crowded = self.files.len() + self.in_partitions.len() > 10 * MOST_FILES;
        match only_file {
            Some(path) if !is_crowded => _ = self.files.insert(fnv_1a(split(path).1)),
            None if !is_crowded && entry.file.partition.iter().any(Option::is_some) => {
                let highest = self.in_partitions.entry((spec_id, entry.file.partition)).or_default();
                *highest = entry.sequence_number.max(*highest);
            }
            _ => self.everywhere = Some(entry.sequence_number.max(self.everywhere.unwrap_or(0))),
        }
    }

    pub fn may_apply_to(&self, spec_id: i32, entry: &Entry) -> bool {
        let in_partition = self.in_partitions.get(&(spec_id, entry.file.partition.clone())).copied();
        let is_older =
            [in_partition, self.everywhere].into_iter().flatten().any(|highest| entry.sequence_number <= highest);
        is_older || self.files.contains(&fnv_1a(split(&entry.file.path).1))
    }
}

pub async fn groups(lake: &Lake, table: &Table, memo: &mut Memo) -> Result<Vec<Group>> {
    let metadata = &table.metadata;
    let target_bytes = metadata.number("write.target-file-size-bytes").unwrap_or(lake.pipeline.file_size_bytes as i64);
    let since_ms = lake.ambient.now().as_millisecond() - QUIET_MS;
    let recent = metadata.snapshots.iter().filter(|it| it.timestamp_ms > since_ms);
    let recent: HashSet<i64> = recent.map(|snapshot| snapshot.snapshot_id).collect();
    let manifests = lake.manifests(table).await?;
    let deletes = Deletes::read(lake, table, &manifests).await?;
    let hashes: Vec<u64> = manifests.iter().map(|listed| fnv_1a(&listed.path)).collect();
    memo.settled = hashes.iter().copied().filter(|hash| memo.settled.contains(hash)).collect();

    let mut small: BTreeMap<(i32, Partition), Vec<Input>> = BTreeMap::new();
    let (mut count, mut settled) = (0, HashSet::new());
    for (index, listed) in manifests.iter().enumerate() {
        let is_readable = !listed.holds_deletes && metadata.typed_spec(listed.spec_id).is_ok();
        if !is_readable || memo.settled.contains(&hashes[index]) || count >= MOST_FILES {
            continue;
        }
        let collect = |entry: Entry| {
            let is_plain = entry.format.eq_ignore_ascii_case("parquet") && entry.key_metadata.is_none();
            let is_small = entry.is_live() && is_plain && entry.file.bytes < target_bytes / 4;
            if is_small
                && !deletes.may_apply_to(listed.spec_id, &entry)
                && !memo.left_alone.contains(&fnv_1a(&entry.file.path))
            {
                let Entry { file, sequence_number, first_row_id, snapshot_id, .. } = entry;
                let (is_recent, bytes, records) = (recent.contains(&snapshot_id), file.bytes, file.records);
                let input = Input {
                    path: file.path,
                    bytes,
                    records,
                    sequence_number,
                    first_row_id,
                    is_recent,
                    manifest: index,
                };
                small.entry((listed.spec_id, file.partition)).or_default().push(input);
                count += 1;
            }
        };
        lake.entries(table, listed, collect).await?;
        settled.insert(index);
    }

    let (mut groups, mut files_left, mut bytes_left) = (Vec::new(), FILES_IN_A_JOB, TARGETS_IN_A_JOB * target_bytes);
    for ((spec_id, partition), files) in small {
        let bins = bins(&files, target_bytes);
        if !bins.is_empty() || files.iter().any(|file| file.is_recent) {
            files.iter().for_each(|file| _ = settled.remove(&file.manifest));
        }
        for files in bins {
            if files.len() <= files_left && bytes_left > 0 {
                files_left -= files.len();
                bytes_left -= files.iter().map(|file| file.bytes).sum::<i64>();
                groups.push(Group { spec_id, partition: partition.clone(), files });
            }
        }
    }
    memo.settled.extend(settled.into_iter().map(|index| hashes[index]));
    Ok(groups)
}

/// Which of one partition's small files to merge. Each bin is in the order in which its files were added.
fn bins(files: &[Input], target_bytes: i64) -> Vec<Vec<Input>> {
    let mut files = files.to_vec();
    files.sort_by_key(|file| file.bytes);
    let size_class = |file: &Input| (file.bytes / TINY_BYTES + 1).ilog(FAN_IN as i64);
    let classes: Vec<&[Input]> = if files.iter().any(|file| file.is_recent) {
        let is_worth_it =
            |class: &&[Input]| class.len() >= FAN_IN || class.iter().map(|it| it.bytes).sum::<i64>() >= target_bytes;
        files.chunk_by(|a, b| size_class(a) == size_class(b)).filter(is_worth_it).collect()
    } else {
        // A large file is not copied for the sake of a few late records.
        let mut rest = &files[..];
        while let [others @ .., largest] = rest
            && largest.bytes > FAN_IN as i64 * others.iter().map(|it| it.bytes).sum::<i64>().max(TINY_BYTES)
        {
            rest = others;
        }
        vec![rest]
    };
    let mut bins: Vec<Vec<Input>> = Vec::new();
    for class in classes {
        let mut class = class.to_vec();
        class.sort_by(|a, b| (a.sequence_number, &a.path).cmp(&(b.sequence_number, &b.path)));
        let mut bytes = i64::MAX;
        for file in class {
            match bins.last_mut().filter(|bin| bytes < target_bytes && bin.len() < FILES_IN_A_GROUP) {
                Some(bin) => {
                    bytes += file.bytes;
                    bin.push(file);
                }
                None => {
                    bytes = file.bytes;
                    bins.push(vec![file]);
                }
            }
        }
    }
    bins.retain(|bin| bin.len() > 1);
    bins
}

#[cfg(test)]
mod tests {
    use super::*;

    const TARGET_BYTES: i64 = 256 << 20;

    fn input(bytes: i64, is_recent: bool) -> Input {
        Input {
            path: fastrand::u64(..).to_string(),
            bytes,
            records: 1,
            sequence_number: 0,
            first_row_id: None,
            is_recent,
            manifest: 0,
        }
    }

    #[test]
    fn a_busy_partition_stays_at_few_files_and_copies_each_byte_a_few_times() {
        for bytes in [2_000, 100_000, 3_000_000] {
            let (mut files, mut copied, count) = (Vec::new(), 0, 10_000);
            for _ in 0..count {
                files.push(input(bytes, true));
                for bin in bins(&files, TARGET_BYTES) {
                    files.retain(|file| bin.iter().all(|gone| gone.path != file.path));
                    let merged: i64 = bin.iter().map(|file| file.bytes).sum();
                    copied += merged;
                    files.extend((merged < TARGET_BYTES / 4).then(|| input(merged, true)));
                }
                assert!(files.len() < 4 * FAN_IN, "{} files of {bytes}", files.len());
            }
            assert!(copied < (4 * bytes).max(TINY_BYTES) * count, "{copied} for files of {bytes}");
        }
    }

    #[test]
    fn a_quiet_partition_is_merged_but_not_for_one_late_record() {
        let sizes = |files: &[Input]| bins(files, TARGET_BYTES).iter().map(Vec::len).collect::<Vec<_>>();
        assert_eq!(sizes(&[input(5_000_000, false), input(900_000, false), input(2_000, false)]), [3]);
        assert_eq!(sizes(&[input(50_000_000, false), input(2_000, false)]), [0; 0]);
        assert_eq!(sizes(&[input(50_000_000, false), input(2_000, false), input(2_000, false)]), [2]);
    }
}
