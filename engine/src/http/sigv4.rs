//! Signs requests for an AWS service.

use std::time::{Duration, SystemTime};

use aws_config::SdkConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{PayloadChecksumKind, SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use hogshead_topology::plan::SigV4;
use reqwest::Request;
use reqwest::header::HeaderValue;
use tokio::sync::{Mutex, OnceCell};

use crate::aws;

/// Credentials are asked for again this long before they expire.
const MARGIN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Signer {
    config: OnceCell<SdkConfig>,
    credentials: Mutex<Option<Credentials>>,
}

impl Signer {
    pub async fn sign(&self, login: &SigV4, request: &mut Request) -> Result<(), String> {
        let config = self.config.get_or_init(|| aws::config(&login.aws)).await;
        let identity = self.credentials(config).await?.into();
        let mut settings = SigningSettings::default();
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        let region = config.region().map_or("", AsRef::as_ref);
        let parameters = SigningParams::builder().identity(&identity).region(region).name(&login.service);
        let parameters = parameters.time(SystemTime::now()).settings(settings).build().map_err(failed)?.into();

        let headers = request.headers().iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let body = SignableBody::Bytes(request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default());
        let signable = SignableRequest::new(request.method().as_str(), request.url().as_str(), headers, body);
        let (instructions, _) = sign(signable.map_err(failed)?, &parameters).map_err(failed)?.into_parts();
        for header in instructions.into_parts().0 {
            let mut value = HeaderValue::from_str(header.value()).map_err(failed)?;
            value.set_sensitive(header.sensitive());
            request.headers_mut().insert(header.name(), value);
        }
        Ok(())
    }

    async fn credentials(&self, config: &SdkConfig) -> Result<Credentials, String> {
        let mut held = self.credentials.lock().await;
        held.take_if(|credentials| credentials.expiry().is_some_and(|at| at < SystemTime::now() + MARGIN));
        if let Some(credentials) = &*held {
            return Ok(credentials.clone());
        }
        let provider = config.credentials_provider().ok_or("there are no AWS credentials to sign with")?;
        let found = provider.provide_credentials().await;
        Ok(held.insert(found.map_err(|error| format!("there are no AWS credentials to sign with: {error}"))?).clone())
    }
}

fn failed(cause: impl std::fmt::Display) -> String {
    format!("cannot sign the request: {cause}")
}
