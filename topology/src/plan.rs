//! A checked topology, with every default filled in. The rest of Hogshead reads only this.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

pub use crate::expression::{Condition, Expression, FieldPath, Literal, Test};
use crate::fault::Origin;
pub use crate::iceberg::{Iceberg, Partitioning, Transform};
pub use crate::input::{Decimals, Encoding, Framing, Input, Json, Packing, UnknownFields};
pub use crate::time::TimeUnit;

#[derive(Debug)]
pub struct Plan {
    pub kafka: Kafka,
    pub registry: Option<Registry>,
    /// Without one, Iceberg tables lie in their outputs' folders.
    pub catalog: Option<Catalog>,
    pub runtime: Runtime,
    pub s3: S3,
    pub hdfs: Hdfs,
    pub hbase: Hbase,
    /// Only the tables that some join uses.
    pub tables: Vec<Arc<Table>>,
    pub pipelines: Vec<Arc<Pipeline>>,
    pub origin: Origin,
}

/// Text that must reach no log, metric or error.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

#[derive(Debug, Clone, Default)]
pub struct Kafka {
    pub brokers: String,
    /// Under librdkafka's names.
    pub options: BTreeMap<String, Secret>,
}

#[derive(Debug, Clone)]
pub struct Registry {
    /// Holds no credentials, so it can be shown.
    pub url: url::Url,
    pub auth: HttpAuth,
    /// PEM certificates to trust beside the system's.
    pub ca_file: Option<PathBuf>,
}

/// An Iceberg REST catalog.
#[derive(Debug, Clone)]
pub struct Catalog {
    /// Holds no credentials, so it can be shown.
    pub url: url::Url,
    pub warehouse: Option<String>,
    pub auth: HttpAuth,
    pub ca_file: Option<PathBuf>,
    /// Whether to ask it for the credentials to each table's files.
    pub vended_credentials: bool,
}

/// OAuth's client credentials.
#[derive(Debug, Clone)]
pub struct OAuth {
    pub token_url: url::Url,
    pub client_id: String,
    pub client_secret: Secret,
    pub scope: String,
}

/// Signs each request with the credentials that S3 gets.
#[derive(Debug, Clone)]
pub struct SigV4 {
    pub service: String,
    /// With the region to sign for.
    pub aws: S3,
}

#[derive(Debug, Clone, Default)]
pub enum HttpAuth {
    #[default]
    None,
    Basic {
        user: String,
        password: Secret,
    },
    Bearer(Secret),
    OAuth(OAuth),
    SigV4(SigV4),
    /// SPNEGO, with the ticket cache unless a keytab is given.
    Kerberos(Option<Keytab>),
}

#[derive(Debug, Clone)]
pub struct Keytab {
    pub principal: String,
    pub path: PathBuf,
}

#[derive(Debug, Clone)]
pub struct Runtime {
    pub memory_bytes: u64,
    pub listen: SocketAddr,
    /// How long a lane may hold work without moving before it is rebuilt.
    pub stall_timeout: Duration,
    /// How long the process goes on after it is told to stop.
    pub stop_timeout: Duration,
    /// The threads that join and encode. `None` for one a core.
    pub threads: Option<u32>,
    pub back_off: Pauses,
    /// The failures in a row after which a lane ends the process. `None` for no limit.
    pub max_attempts: Option<u32>,
    /// Where a table goes when it outgrows the memory.
    pub cache_dir: PathBuf,
}

/// The pause after a failure, which doubles with each further one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pauses {
    pub first: Duration,
    pub longest: Duration,
}

/// Overrides of what the AWS tools would find in the environment.
#[derive(Debug, Clone, Default)]
pub struct S3 {
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub profile: Option<String>,
    /// Access key id and secret access key.
    pub keys: Option<(String, Secret)>,
    pub path_style: Option<bool>,
    pub checksums: Option<bool>,
    pub encryption: Option<S3Encryption>,
    pub storage_class: Option<String>,
}

#[derive(Debug, Clone)]
pub enum S3Encryption {
    S3,
    Kms { key: Option<String> },
}

/// Overrides of what Hadoop's tools would find in the environment.
#[derive(Debug, Clone, Default)]
pub struct Hdfs {
    pub conf_dir: Option<PathBuf>,
    pub user: Option<String>,
    pub keytab: Option<Keytab>,
    /// Under Hadoop's names.
    pub options: BTreeMap<String, Secret>,
}

#[derive(Debug, Clone, Default)]
pub struct Hbase {
    pub auth: HttpAuth,
    /// PEM certificates to trust beside the system's.
    pub ca_file: Option<PathBuf>,
}

#[derive(Debug)]
pub struct Table {
    pub name: String,
    pub topic: String,
    pub input: Input,
    /// Fields of the value. Empty for the Kafka key.
    pub key: Vec<FieldPath>,
    pub key_input: Input,
    /// A row matches records up to this much younger.
    pub ttl: Option<Duration>,
    /// Set if older versions are kept, to how far behind the lanes a record may still ask for one.
    pub history: Option<Duration>,
    /// When a row began. `None` for its Kafka timestamp.
    pub valid_from: Option<FieldPath>,
    /// The least time between two snapshots. `None` for no snapshots.
    pub snapshot_interval: Option<Duration>,
    /// Whether to stop once updates have left the topic unread.
    pub stop_on_expired: bool,
}

impl Table {
    /// How far behind the lanes a record may be and still find every row that it would have. `None` evicts nothing.
    pub fn lateness(&self) -> Option<Duration> {
        self.history.or(self.ttl)
    }

    pub fn topics(&self) -> Topics {
        Topics::Named(vec![self.topic.clone()])
    }
}

#[derive(Debug)]
pub struct Pipeline {
    pub name: String,
    pub topics: Topics,
    pub input: Input,
    /// How `_key` is read.
    pub key_input: Input,
    pub start: Start,
    /// `None` for the Kafka timestamp.
    pub event_time: Option<FieldPath>,
    /// The unit of an event time that is a plain number. `None` judges it by its size.
    pub event_time_unit: Option<TimeUnit>,
    pub time_zone: TimeZone,
    pub destination: Destination,
    /// `None` keeps the rows beside the data.
    pub offset_store: Option<HbaseTable>,
    pub lanes: u32,
    pub commit_interval: Duration,
    pub file_size_bytes: u64,
    /// Of keys, headers and values, for all shards together.
    pub max_bytes_per_second: Option<u64>,
    pub kafka_metadata: bool,
    pub drop_tombstones: bool,
    pub stop_on_expired: bool,
    /// In the file's order; a join may use the fields of earlier ones.
    pub joins: Vec<Join>,
    pub outputs: Vec<Output>,
}

#[derive(Debug, Clone)]
pub enum Topics {
    Named(Vec<String>),
    /// Anchored at both ends.
    Pattern(regex::Regex),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Earliest,
    Latest,
    At(Timestamp),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Destination {
    /// An absolute path.
    Disk(PathBuf),
    /// `authority` is a name service, `host:port`, or empty for `fs.defaultFS`. `path` starts with a slash.
    Hdfs { authority: String, path: String },
    /// `prefix` has no slash at either end, and may be empty.
    S3 { bucket: String, prefix: String },
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disk(path) => write!(f, "{}", path.display()),
            Self::Hdfs { authority, path } => write!(f, "hdfs://{authority}{path}"),
            Self::S3 { bucket, prefix } => write!(f, "s3://{bucket}/{prefix}"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HbaseTable {
    /// The REST gateway's `http` or `https` URL, without credentials.
    pub gateway: url::Url,
    pub table: String,
}

#[derive(Debug)]
pub struct Join {
    pub name: String,
    pub table: Arc<Table>,
    pub on: Vec<Expression>,
    /// `None` for the whole row.
    pub select: Option<Vec<Selection>>,
    pub wait: Duration,
    pub on_miss: OnMiss,
    /// `None` for the latest version.
    pub as_of: Option<AsOf>,
}

impl Join {
    /// Whether a look-up depends on the record's time.
    pub fn is_timed(&self) -> bool {
        self.as_of.is_some() || self.table.ttl.is_some()
    }
}

#[derive(Debug, Clone)]
pub enum AsOf {
    EventTime,
    Field(FieldPath),
}

impl AsOf {
    pub fn field(&self) -> Option<&FieldPath> {
        if let Self::Field(path) = self { Some(path) } else { None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnMiss {
    Keep,
    Drop,
    DeadLetter,
}

#[derive(Debug)]
pub struct Output {
    pub name: String,
    /// The folder under the output's own, or for Iceberg the table's name. Empty for none.
    pub path: Vec<PathPart>,
    pub format: Format,
    pub compression: Compression,
    /// Either form of `where`.
    pub filter: Option<Expression>,
    pub select: Option<Vec<Selection>>,
    pub exclude: Vec<FieldPath>,
    pub unnest: Option<FieldPath>,
    pub marker: Option<Marker>,
    /// Set if the files go into Iceberg tables. They are then Parquet.
    pub iceberg: Option<Iceberg>,
}

/// When an output's folders get `_SUCCESS`.
#[derive(Debug)]
pub struct Marker {
    /// How far the watermark must be past a folder's end.
    pub lateness: Duration,
    /// How long a partition that is read to its end holds the watermark back.
    pub idle: Duration,
    /// A folder under the destination for late records. `None` leaves them where they belong.
    pub late_folder: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Format {
    Avro,
    Parquet,
    Jsonl,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Compression {
    None,
    Snappy,
    Zstd,
    Gzip,
}

#[derive(Debug, Clone)]
pub enum PathPart {
    /// May hold slashes.
    Text(String),
    /// `{account.region}`
    Value(FieldPath),
    /// `{event_time:%Y-%m-%d}` when `field` is `None`, else `{created:%Y}`. `format` is jiff's strftime.
    Time { field: Option<FieldPath>, format: String },
}

#[derive(Debug, Clone)]
pub enum Selection {
    /// `account.name`, or `account.name as holder`.
    Field { path: FieldPath, alias: Option<String> },
    /// `after.*`, or `*` with an empty path.
    AllOf(FieldPath),
    /// `price * quantity as total`. Outputs only.
    Computed { expression: Expression, name: String },
}

impl Pipeline {
    /// Each with its index among the outputs.
    pub fn iceberg_outputs(&self) -> impl Iterator<Item = (usize, &Output)> {
        self.outputs.iter().enumerate().filter(|(_, output)| output.iceberg.is_some())
    }

    /// How long a record may wait for its rows.
    pub fn longest_wait(&self) -> Duration {
        self.joins.iter().map(|join| join.wait).max().unwrap_or_default()
    }
}
