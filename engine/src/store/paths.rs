//! Every path under a destination's `_hogshead/`, `_witness/` and `_inbox/`. Each pipeline has its own folder in each, so
//! several may share one destination.

use hogshead_topology::plan::Pipeline;
use jiff::Timestamp;

use super::Attempt;
use crate::hash::fnv_1a;

const ROOT: &str = "_hogshead";
/// Beside the root and named otherwise, so that a backup of the one leaves out the other.
const WITNESSES: &str = "_witness";
const WITNESS_KEY: &str = "witness-";
/// What waits for Iceberg tables. It is outside the root too, since an older copy of it would lose files.
pub const INBOX: &str = "_inbox";
const INBOX_KEY: &str = "inbox-";
const NOTE: &str = "-note-";
const LEARNT: &str = "learnt";
const STAGED: &str = ".staged";

#[derive(Debug, Clone)]
pub struct Paths {
    pipeline: String,
}

/// What a note's path says.
pub struct NotePlace<'a> {
    pub output: &'a str,
    pub pipeline_id: &'a str,
    pub lane: u32,
    pub epoch: u64,
    /// A lane's notes for one output count from 1 without holes.
    pub number: u64,
}

impl Paths {
    pub fn new(pipeline: &str) -> Self {
        Self { pipeline: pipeline.to_owned() }
    }

    /// Where the row with this key lies when rows are kept beside the data: an object on S3, a folder elsewhere.
    pub fn row(key: &str) -> String {
        let (pipeline, name) = split(key);
        if let Some(output) = name.strip_prefix(INBOX_KEY) {
            return format!("{}/row", Self::new(pipeline).inbox(output));
        }
        match name.strip_prefix(WITNESS_KEY) {
            Some(lane) => format!("{WITNESSES}/{pipeline}/{lane}"),
            None => format!("{ROOT}/{pipeline}/rows/{name}"),
        }
    }

    pub fn row_key(&self, lane: u32) -> String {
        format!("{}/{}", self.pipeline, lane_name(lane))
    }

    /// Where rows lie beside the data, a lane's witness is kept as one.
    pub fn witness_key(&self, lane: u32) -> String {
        format!("{}/{WITNESS_KEY}{}", self.pipeline, lane_name(lane))
    }

    pub fn witness(&self, lane: u32) -> String {
        Self::row(&self.witness_key(lane))
    }

    /// Where rows are in HBase, it is a folder of numbered files.
    pub fn numbered_witness(&self, lane: u32) -> String {
        format!("{}-hbase", self.witness(lane))
    }

    pub fn witnessed_identity(&self, generation: u32) -> String {
        format!("{WITNESSES}/{}/{}", self.pipeline, split(&self.identity_of(generation)).1)
    }

    pub fn inbox_key(&self, output: &str) -> String {
        format!("{}/{INBOX_KEY}{output}", self.pipeline)
    }

    pub fn inbox(&self, output: &str) -> String {
        format!("{INBOX}/{}/{output}", self.pipeline)
    }

    pub fn notes(&self, output: &str) -> String {
        format!("{}/notes", self.inbox(output))
    }

    /// It is named like a data file, so that it is discarded like one. Its last name alone tells it from the same
    /// commit's other notes, since they share a staging folder.
    pub fn note(&self, output: &str, attempt: &Attempt, number: u64) -> String {
        let Attempt { pipeline_id, lane, epoch, .. } = attempt;
        let hash = fnv_1a(output);
        format!("{}/part-{pipeline_id}-{lane:04}-{epoch:06}{NOTE}{number:010}-{hash:016x}.json", self.notes(output))
    }

    /// `None` unless the path is a note's.
    pub fn note_place(path: &str) -> Option<NotePlace<'_>> {
        let [INBOX, _, output, "notes", name] = path.split('/').collect::<Vec<_>>()[..] else { return None };
        let (attempt, number) = name.strip_suffix(".json")?.rsplit_once('-')?.0.split_once(NOTE)?;
        let ["part", pipeline_id, lane, epoch] = attempt.split('-').collect::<Vec<_>>()[..] else { return None };
        Some(NotePlace {
            output,
            pipeline_id,
            lane: lane.parse().ok()?,
            epoch: epoch.parse().ok()?,
            number: number.parse().ok()?,
        })
    }

    /// A row that belongs to no lane, for trying out an offset store.
    pub fn probe_key(&self) -> String {
        format!("{}/probe", self.pipeline)
    }

    pub fn folder(&self) -> String {
        format!("{ROOT}/{}", self.pipeline)
    }

    pub fn identity(&self) -> String {
        format!("{}/identity.json", self.folder())
    }

    /// Each `migrate` adds a generation.
    pub fn identity_of(&self, generation: u32) -> String {
        if generation == 0 { self.identity() } else { format!("{}/identity-{generation}.json", self.folder()) }
    }

    pub fn marks(&self) -> String {
        format!("{}/marks", self.folder())
    }

    /// Says that the lane has had a row.
    pub fn mark(&self, lane: u32) -> String {
        format!("{}/{}", self.marks(), lane_name(lane))
    }

    pub fn mark_of(&self, lane: u32, generation: u32) -> String {
        if generation == 0 { self.mark(lane) } else { format!("{}-{generation}", self.mark(lane)) }
    }

    pub fn manifests(&self) -> String {
        format!("{}/manifests", self.folder())
    }

    /// Filed by the UTC day on which the commit was decided.
    pub fn manifest(&self, decided_at: Timestamp, lane: u32, number: u64, epoch: u64) -> String {
        let day = decided_at.strftime("%Y-%m-%d");
        format!("{}/{day}/{}-{number:010}-{epoch:06}.json", self.manifests(), lane_name(lane))
    }

    pub fn snapshots(&self, table: &str) -> String {
        format!("{}/tables/{table}", self.folder())
    }

    /// The lane and number in a manifest's name.
    pub fn manifest_place(name: &str) -> Option<(u32, u64)> {
        let mut numbers = name.strip_prefix("lane-")?.strip_suffix(".json")?.split('-');
        numbers.next()?.parse().ok().zip(numbers.next()?.parse().ok())
    }

    pub fn manifest_epoch(name: &str) -> Option<u64> {
        name.strip_suffix(".json")?.rsplit('-').next()?.parse().ok()
    }

    /// Holds each schema that an output has had.
    pub fn schemas(&self) -> String {
        format!("{}/schemas", self.folder())
    }

    /// Holds each version of one set of learnt columns; and then the folder of their copies.
    pub fn learnt(&self, set: &str) -> [String; 2] {
        [ROOT, WITNESSES].map(|root| format!("{root}/{}/{LEARNT}/{set}", self.pipeline))
    }

    /// The key of a row that can stand for this file, if it is one whose racing writers differ in what they write: an
    /// identity, or a version of learnt columns.
    pub fn referee_key(path: &str) -> Option<String> {
        match path.split('/').collect::<Vec<_>>()[..] {
            [ROOT, pipeline, name] if name.starts_with("identity") => Some(format!("{pipeline}/{name}")),
            [ROOT, pipeline, LEARNT, set, name] => Some(format!("{pipeline}/{LEARNT}-{set}-{name}")),
            _ => None,
        }
    }

    /// Holds a folder for each epoch, named by its number.
    pub fn lane_staging(&self, lane: u32) -> String {
        format!("{}/staging/{lane}", self.folder())
    }

    pub fn staging(&self, attempt: &Attempt) -> String {
        format!("{}/{}", self.lane_staging(attempt.lane), attempt.epoch)
    }

    /// The suffix hides the file from a recursive glob for its format.
    pub fn staged(&self, attempt: &Attempt, path: &str) -> String {
        format!("{}/{}{STAGED}", self.staging(attempt), split(path).1)
    }

    /// The name of a staged or scratch file while it is written.
    pub fn unfinished(path: &str) -> String {
        let (stem, suffix) = path.rsplit_once('.').unwrap_or((path, ""));
        format!("{stem}.open.{suffix}")
    }

    pub fn is_staged(path: &str) -> bool {
        path.ends_with(STAGED)
    }

    /// The file that shows that nobody has emptied or remade a staging folder.
    pub fn seal(staging: &str) -> String {
        format!("{staging}/intact")
    }

    /// Lists the files that the seal vouches for.
    pub fn sealed_names(staging: &str) -> String {
        format!("{staging}/intact.txt")
    }

    /// Holds small files while they are written.
    pub fn scratch(&self) -> String {
        format!("{}/scratch", self.folder())
    }

    pub fn scratch_file(&self, now: Timestamp, id: &str) -> String {
        format!("{}/{}-{id}.tmp", self.scratch(), now.as_second())
    }

    /// When the scratch file of this name was begun.
    pub fn scratch_time(name: &str) -> Option<Timestamp> {
        Timestamp::from_second(name.split_once('-')?.0.parse().ok()?).ok()
    }
}

fn lane_name(lane: u32) -> String {
    format!("lane-{lane:04}")
}

/// A path as a person would look for it.
pub fn in_destination(pipeline: &Pipeline, path: &str) -> String {
    if is_address(path) {
        return path.to_owned();
    }
    format!("{}/{path}", pipeline.destination.to_string().trim_end_matches('/'))
}

/// Whether it is a whole address. An output's name, with which any other path begins, holds no colon.
pub fn is_address(path: &str) -> bool {
    path.starts_with('/') || path.split('/').next().is_some_and(|first| first.ends_with(':'))
}

/// A path's folder and last name.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// The folders above a path, nearest first, up to the destination itself.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| (!path.is_empty()).then(|| split(path).0)).skip(1)
}
