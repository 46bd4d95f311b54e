//! An S3 client. A process has one, and one more for each table whose credentials a catalog hands out.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use aws_config::SdkConfig;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_sdk_s3::config::retry::RetryConfig;
use aws_sdk_s3::config::timeout::TimeoutConfig;
use aws_sdk_s3::config::{self, RequestChecksumCalculation, ResponseChecksumValidation, StalledStreamProtectionConfig};
use aws_sdk_s3::types::{ServerSideEncryption, StorageClass};
use hogshead_topology::plan::{S3, S3Encryption};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::request::{TRY_DEADLINE, Traffic};
use super::sweep::Sweeper;
use crate::aws;

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
const MAX_FILE_REQUESTS: u64 = 1024;

pub struct Client {
    pub(super) sdk: aws_sdk_s3::Client,
    pub(super) has_custom_endpoint: bool,
    /// Whether nothing but the signature would protect a part on its way.
    pub(super) signs_parts: bool,
    pub(super) encryption: Option<ServerSideEncryption>,
    pub(super) kms_key: Option<String>,
    pub(super) storage_class: Option<StorageClass>,
    /// One for each request for a file that is in flight.
    pub(super) sockets: Semaphore,
    file_requests: usize,
    /// By bucket, so that one which is throttled holds up no other.
    traffic: Mutex<HashMap<String, Arc<Traffic>>>,
    pub(super) sweeper: Sweeper,
}

impl Client {
    pub async fn new(settings: &S3) -> Arc<Self> {
        Self::of(&aws::config(settings).await, settings)
    }

    /// With these credentials in place of any that the settings would lead to.
    pub async fn with_credentials(settings: &S3, credentials: SharedCredentialsProvider) -> Arc<Self> {
        Self::of(&aws::config(settings).await.into_builder().credentials_provider(credentials).build(), settings)
    }

    fn of(shared: &SdkConfig, settings: &S3) -> Arc<Self> {
        let endpoint = (settings.endpoint.clone())
            .or_else(|| std::env::var("AWS_ENDPOINT_URL_S3").ok())
            .or_else(|| shared.endpoint_url().map(str::to_owned));
        let checksums = (settings.checksums)
            .unwrap_or(shared.request_checksum_calculation() != Some(RequestChecksumCalculation::WhenRequired));
        let mut config = config::Builder::from(shared)
            .force_path_style(settings.path_style.unwrap_or(endpoint.is_some()))
            .retry_config(RetryConfig::disabled())
            .timeout_config(timeouts(TRY_DEADLINE))
            // The deadlines do its job, and it takes a busy machine for a stalled stream.
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .request_checksum_calculation(RequestChecksumCalculation::WhenSupported);
        if !checksums {
            config = config
                .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
                .response_checksum_validation(ResponseChecksumValidation::WhenRequired);
        }
        if let Some(endpoint) = &settings.endpoint {
            config = config.endpoint_url(endpoint);
        }

        let (encryption, kms_key) = match &settings.encryption {
            None => (None, None),
            Some(S3Encryption::S3) => (Some(ServerSideEncryption::Aes256), None),
            Some(S3Encryption::Kms { key }) => (Some(ServerSideEncryption::AwsKms), key.clone()),
        };
        let descriptors = rlimit::Resource::NOFILE.get_soft().unwrap_or(u64::MAX);
        let file_requests = (descriptors / 3).clamp(1, MAX_FILE_REQUESTS) as usize;
        Arc::new(Self {
            sdk: aws_sdk_s3::Client::from_conf(config.build()),
            has_custom_endpoint: endpoint.is_some(),
            signs_parts: !checksums && endpoint.is_some_and(|url| !url.starts_with("https://")),
            encryption,
            kms_key,
            storage_class: settings.storage_class.as_deref().map(StorageClass::from),
            sockets: Semaphore::new(file_requests),
            file_requests,
            traffic: Mutex::default(),
            sweeper: Sweeper::default(),
        })
    }

    pub(super) fn traffic_of(&self, bucket: &str) -> Arc<Traffic> {
        let new = || Arc::new(Traffic::new(self.file_requests));
        self.traffic.lock().entry(bucket.to_owned()).or_insert_with(new).clone()
    }
}

/// For a request whose tries may take longer than most.
pub(super) fn deadlines(each_try: Duration) -> config::Builder {
    config::Builder::new().timeout_config(timeouts(each_try))
}

fn timeouts(each_try: Duration) -> TimeoutConfig {
    TimeoutConfig::builder().connect_timeout(CONNECT_DEADLINE).operation_attempt_timeout(each_try).build()
}
