//! The one list of stores. It chooses a pipeline's destination and offset store.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use hogshead_topology::plan::{self, Destination, Pipeline, Plan};
use tokio::sync::OnceCell;

use super::ambient::Ambient;
use super::disk::Disk;
use super::folder::{FileSystem, FolderRows, FolderStorage, Watched};
use super::warehouse::{Opener, Warehouse};
use super::{OffsetStore, Profile, Storage, folder, hbase, hdfs, metrics, s3, vended};
use crate::error::Result;
use crate::http;
use crate::memory::WriterNeeds;
use crate::rest::RestCatalog;

fn profile(destination: &Destination) -> Profile {
    match destination {
        Destination::Disk(_) => Profile { commit_request: ["disk", "rename"], writer_needs: folder::WRITER_NEEDS },
        Destination::Hdfs { .. } => Profile { commit_request: ["hdfs", "rename"], writer_needs: folder::WRITER_NEEDS },
        Destination::S3 { .. } => Profile { commit_request: ["s3", "put"], writer_needs: s3::WRITER_NEEDS },
    }
}

pub fn writer_needs(destination: &Destination) -> WriterNeeds {
    profile(destination).writer_needs
}

/// Starts the series of one operation that every commit makes. The others appear with their first request.
pub fn start_metrics_at_zero(destination: &Destination) {
    metrics::start_at_zero(profile(destination).commit_request);
}

#[derive(Clone)]
pub struct Stores {
    pub storage: Arc<dyn Storage>,
    pub offsets: Arc<dyn OffsetStore>,
    pub ambient: Ambient,
}

impl Stores {
    /// Writes nothing.
    pub async fn connect(plan: &Plan, pipeline: &Pipeline) -> Result<Self> {
        Ok(Self::with_warehouse(plan, pipeline).await?.0)
    }

    /// The warehouse is also the stores' `storage`.
    pub async fn with_warehouse(plan: &Plan, pipeline: &Pipeline) -> Result<(Self, Arc<Warehouse>)> {
        let mut hbase_rows: Option<Arc<dyn OffsetStore>> = None;
        if let Some(table) = &pipeline.offset_store {
            let client = http::Client::new(&plan.hbase.auth, plan.hbase.ca_file.as_deref())?;
            hbase_rows = Some(Arc::new(hbase::Rows::new(client, table.clone(), &pipeline.destination.to_string())));
        }
        let connector = Connector {
            pipeline: pipeline.name.clone(),
            s3: plan.s3.clone(),
            hdfs: plan.hdfs.clone(),
            catalog: rest_catalog(plan)?,
        };
        let home = connector.connect(&pipeline.destination, None, hbase_rows.clone()).await?;
        let warehouse = Arc::new(Warehouse::new(pipeline.destination.clone(), home.storage, Box::new(connector)));
        let offsets = hbase_rows.unwrap_or(home.offsets);
        Ok((Self { storage: warehouse.clone(), offsets, ambient: home.ambient }, warehouse))
    }

    /// Files and rows side by side. `store` labels the metrics.
    pub fn on_file_system(store: &'static str, fs: Arc<dyn FileSystem>, pipeline: &str, ambient: Ambient) -> Self {
        let fs: Arc<dyn FileSystem> = Arc::new(Watched { store, inner: fs });
        Self {
            storage: Arc::new(FolderStorage::new(fs.clone(), pipeline, ambient.clone())),
            offsets: Arc::new(FolderRows::new(fs, pipeline, ambient.timer.clone())),
            ambient,
        }
    }
}

/// All pipelines share the client that the process's first plan configures, and so one login.
pub fn rest_catalog(plan: &Plan) -> Result<Option<Arc<RestCatalog>>> {
    static CATALOG: OnceLock<Result<Arc<RestCatalog>>> = OnceLock::new();
    let client = |settings| CATALOG.get_or_init(|| RestCatalog::new(settings).map(Arc::new)).clone();
    plan.catalog.as_ref().map(client).transpose()
}

struct Connector {
    pipeline: String,
    s3: plan::S3,
    hdfs: plan::Hdfs,
    catalog: Option<Arc<RestCatalog>>,
}

impl Connector {
    /// All pipelines share the S3 and HDFS clients that the process's first plan configures.
    async fn connect(
        &self,
        place: &Destination,
        own_client: Option<Arc<s3::Client>>,
        referee: Option<Arc<dyn OffsetStore>>,
    ) -> Result<Stores> {
        static S3: OnceCell<Arc<s3::Client>> = OnceCell::const_new();
        static HDFS: OnceLock<hdfs::Clusters> = OnceLock::new();

        let (name, ambient) = (&self.pipeline, Ambient::real());
        Ok(match place {
            Destination::Disk(root) => Stores::on_file_system("disk", Arc::new(Disk::new(root)), name, ambient),
            Destination::Hdfs { authority, path } => {
                let folder = HDFS.get_or_init(|| hdfs::Clusters::new(&self.hdfs)).open(authority, path).await?;
                Stores::on_file_system("hdfs", Arc::new(folder), name, ambient)
            }
            Destination::S3 { bucket, prefix } => {
                let client = match own_client {
                    Some(client) => client,
                    None => S3.get_or_init(|| s3::Client::new(&self.s3)).await.clone(),
                };
                let bucket = s3::Bucket::new(client, bucket, prefix).of_pipeline(name).with_referee(referee);
                Stores { offsets: Arc::new(s3::Rows::new(bucket.clone(), name)), storage: Arc::new(bucket), ambient }
            }
        })
    }
}

#[async_trait]
impl Opener for Connector {
    async fn open(&self, root: &str, place: &Destination, table: Option<&str>) -> Result<Arc<dyn Storage>> {
        let mut client = None;
        if let (Destination::S3 { .. }, Some(catalog), Some(table)) = (place, &self.catalog, table) {
            client = vended::client(catalog, table, root, &self.s3).await?;
        }
        Ok(self.connect(place, client, None).await?.storage)
    }
}
