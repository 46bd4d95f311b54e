//! The S3 credentials that a catalog hands out with a table.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider, future};
use hogshead_topology::plan::S3;
use parking_lot::Mutex;

use super::s3;
use crate::error::{Error, Result};
use crate::rest::{Properties, RestCatalog};

/// For credentials that come with no time of expiry. The shortest that STS gives last 15 minutes.
const ASSUMED_LIFE: Duration = Duration::from_mins(5);

/// Credentials are asked for again when this share of their life has passed.
const USED_LIFE: f64 = 0.7;

/// `None` if the catalog hands out none for this table.
pub async fn client(catalog: &Arc<RestCatalog>, table: &str, root: &str, own: &S3) -> Result<Option<Arc<s3::Client>>> {
    if !catalog.vends_credentials() {
        return Ok(None);
    }
    let config = catalog.load_table(table).await?.map(|loaded| loaded.config_for(root)).unwrap_or_default();
    let Some(first) = Lease::of(&config) else { return Ok(None) };
    // What the topology says wins, since a catalog may know the store by an address that only it can reach.
    let settings = S3 {
        endpoint: own.endpoint.clone().or_else(|| config.get("s3.endpoint").cloned()),
        region: config.get("client.region").or(config.get("s3.region")).cloned().or_else(|| own.region.clone()),
        path_style: own.path_style.or_else(|| config.get("s3.path-style-access")?.parse().ok()),
        ..own.clone()
    };
    let vendor = Vendor { catalog: catalog.clone(), table: table.into(), root: root.into(), lease: Mutex::new(first) };
    Ok(Some(s3::Client::with_credentials(&settings, SharedCredentialsProvider::new(vendor)).await))
}

#[derive(Clone)]
struct Lease {
    credentials: Credentials,
    renew_at: SystemTime,
    ends_at: SystemTime,
}

impl Lease {
    fn of(config: &Properties) -> Option<Self> {
        let (id, secret) = config.get("s3.access-key-id").zip(config.get("s3.secret-access-key"))?;
        let expiry_ms = config.get("s3.session-token-expires-at-ms").and_then(|text| text.parse().ok());
        let now = SystemTime::now();
        let ends_at = expiry_ms.map_or(now + ASSUMED_LIFE, |ms| SystemTime::UNIX_EPOCH + Duration::from_millis(ms));
        let renew_at = now + ends_at.duration_since(now).unwrap_or_default().mul_f64(USED_LIFE);
        // The SDK keeps credentials until the time that it is told.
        let credentials =
            Credentials::new(id, secret, config.get("s3.session-token").cloned(), Some(renew_at), "catalog");
        Some(Self { credentials, renew_at, ends_at })
    }
}

struct Vendor {
    catalog: Arc<RestCatalog>,
    table: String,
    root: String,
    lease: Mutex<Lease>,
}

impl Vendor {
    async fn credentials(&self) -> Result<Credentials> {
        let held = self.lease.lock().clone();
        if SystemTime::now() < held.renew_at {
            return Ok(held.credentials);
        }
        let renewed = self.catalog.load_table(&self.table).await.and_then(|loaded| {
            let gone = || Error::Retry(format!("the catalog no longer hands out credentials for `{}`", self.table));
            loaded.and_then(|loaded| Lease::of(&loaded.config_for(&self.root))).ok_or_else(gone)
        });
        match renewed {
            Ok(lease) => {
                *self.lease.lock() = lease.clone();
                Ok(lease.credentials)
            }
            Err(_) if SystemTime::now() < held.ends_at => Ok(held.credentials),
            Err(error) => Err(error),
        }
    }
}

impl ProvideCredentials for Vendor {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async { self.credentials().await.map_err(CredentialsError::provider_error) })
    }
}

impl fmt::Debug for Vendor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the credentials of `{}`", self.table)
    }
}
