//! The HTTP client of the schema registry, HBase's gateway and Iceberg's catalog: trust, authentication and deadlines.

mod oauth;
mod sigv4;

use std::error::Error as _;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use bytes::{Bytes, BytesMut};
use hadoop_native::security::gssapi::SpnegoSession;
use hadoop_native::security::{ClientAuth, KerberosCredentials};
use hogshead_topology::plan::{HttpAuth, Keytab, OAuth};
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Certificate, Method, Request, RequestBuilder, StatusCode, redirect};
use url::Url;

use self::oauth::Tokens;
use self::sigv4::Signer;
use crate::error::{Error, Result};

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
const REQUEST_DEADLINE: Duration = Duration::from_secs(30);
/// Above an HBase cell of 10 MiB in base64, and any schema.
const MAX_REPLY_BYTES: usize = 32 << 20;
/// Iceberg's catalogs may answer an expired token with this, in place of 401.
const AUTHENTICATION_TIMEOUT: u16 = 419;

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    auth: HttpAuth,
    /// Holds the tickets that a keytab has earned, so that the KDC is not asked at each request.
    keytab_login: Option<Arc<ClientAuth>>,
    tokens: Arc<Tokens>,
    signer: Arc<Signer>,
}

pub struct Reply {
    pub status: StatusCode,
    pub body: Bytes,
}

impl Client {
    /// `ca_file` holds PEM certificates to trust beside the system's. Connects to nothing yet.
    pub fn new(auth: &HttpAuth, ca_file: Option<&Path>) -> Result<Self> {
        let http = reqwest::Client::builder()
            .user_agent(concat!("hogshead/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_DEADLINE)
            .timeout(REQUEST_DEADLINE)
            // A redirect to a login page would turn a refused write into a 200.
            .redirect(redirect::Policy::none())
            .tls_certs_merge(ca_file.map(read_certificates).transpose()?.unwrap_or_default())
            .build()
            .map_err(|error| Error::Stop(format!("cannot set up HTTPS: {}", causes(error))))?;
        let keytab_login = match auth {
            HttpAuth::Kerberos(Some(keytab)) => keytab_login(keytab)?,
            _ => None,
        };
        Ok(Self { http, auth: auth.clone(), keytab_login, tokens: Arc::default(), signer: Arc::default() })
    }

    pub fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.http.request(method, url)
    }

    /// Authenticates and sends a request, and reads the whole reply, whatever its status. The error gives the cause
    /// but not the server, which the caller names.
    pub async fn send(&self, request: RequestBuilder) -> Result<Reply, String> {
        let request = match &self.auth {
            HttpAuth::Basic { user, password } => request.basic_auth(user, Some(&password.0)),
            HttpAuth::Bearer(token) => request.bearer_auth(&token.0),
            HttpAuth::OAuth(login) => return self.send_with_token(login, request).await,
            HttpAuth::None | HttpAuth::Kerberos(_) | HttpAuth::SigV4(_) => request,
        };
        let mut request = request.build().map_err(causes)?;
        match &self.auth {
            HttpAuth::Kerberos(_) => {
                let header = self.negotiate(request.url().host_str().unwrap_or_default().to_owned()).await?;
                request.headers_mut().insert(AUTHORIZATION, header);
            }
            HttpAuth::SigV4(login) => self.signer.sign(login, &mut request).await?,
            _ => {}
        }
        execute(&self.http, request).await
    }

    /// A token can be revoked before its time, so a request that is refused is sent once more with a new one.
    async fn send_with_token(&self, login: &OAuth, request: RequestBuilder) -> Result<Reply, String> {
        let second = request.try_clone().ok_or("a request's body cannot be sent again")?;
        let token = self.tokens.get(&self.http, login, None).await?;
        let reply = execute(&self.http, request.bearer_auth(&token.0).build().map_err(causes)?).await?;
        if reply.status != StatusCode::UNAUTHORIZED && reply.status.as_u16() != AUTHENTICATION_TIMEOUT {
            return Ok(reply);
        }
        let token = self.tokens.get(&self.http, login, Some(&token)).await?;
        execute(&self.http, second.bearer_auth(&token.0).build().map_err(causes)?).await
    }

    /// A SPNEGO token is good for one request. Making one may block on the KDC.
    async fn negotiate(&self, host: String) -> Result<HeaderValue, String> {
        let (login, service) = (self.keytab_login.clone(), format!("HTTP/{host}"));
        let token = tokio::task::spawn_blocking(move || SpnegoSession::with_auth("HTTP", &host, login)?.step(None));
        let cause = match tokio::time::timeout(REQUEST_DEADLINE, token).await {
            Ok(Ok(Ok(token))) => {
                let header = HeaderValue::try_from(format!("Negotiate {}", BASE64_STANDARD.encode(token)));
                let mut header = header.map_err(|error| error.to_string())?;
                header.set_sensitive(true);
                return Ok(header);
            }
            Ok(Ok(Err(hadoop_native::HadoopError::GSSAPIError(_, _, text)))) => text,
            Ok(Ok(Err(error))) => error.to_string(),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "the KDC does not answer".to_owned(),
        };
        Err(format!("no Kerberos ticket for {service}; give a valid keytab or run kinit ({cause})"))
    }
}

async fn execute(http: &reqwest::Client, request: Request) -> Result<Reply, String> {
    let credentials = request.headers().values().filter(|value| value.is_sensitive());
    let credentials: Vec<String> =
        credentials.filter_map(|it| Some(it.to_str().ok()?.rsplit(' ').next()?.to_owned())).collect();
    let mut response = http.execute(request).await.map_err(causes)?;
    let mut body = BytesMut::new();
    while let Some(chunk) = response.chunk().await.map_err(causes)? {
        if body.len() + chunk.len() > MAX_REPLY_BYTES {
            return Err(format!("the reply is over {} MiB long", MAX_REPLY_BYTES >> 20));
        }
        body.extend_from_slice(&chunk);
    }
    if response.status().is_success() {
        return Ok(Reply { status: response.status(), body: body.freeze() });
    }
    // A refusal is shown, and may quote the request. AWS's does so when a signature is wrong.
    let mut text = String::from_utf8_lossy(&body).into_owned();
    for secret in credentials.iter().filter(|secret| !secret.is_empty()) {
        text = text.replace(secret, "<secret>").replace(&secret.replace('/', "\\/"), "<secret>");
    }
    Ok(Reply { status: response.status(), body: text.into() })
}

impl Reply {
    /// The status and the start of the body on one line, for an error message.
    pub fn summary(&self) -> String {
        let text = String::from_utf8_lossy(&self.body[..self.body.len().min(300)]);
        let words: Vec<_> =
            text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|w| !w.is_empty()).collect();
        match words.first() {
            None => format!("HTTP {}", self.status),
            Some(first) if first.starts_with('<') => format!("HTTP {} with a web page", self.status),
            Some(_) => format!("HTTP {}: {}", self.status, words.join(" ")),
        }
    }
}

fn read_certificates(path: &Path) -> Result<Vec<Certificate>> {
    let fault = |cause: String| Error::Stop(format!("cannot use ca_file {}: {cause}", path.display()));
    let pem = std::fs::read(path).map_err(|error| fault(error.to_string()))?;
    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem);
    let certificates = Certificate::from_pem_bundle(pem).map_err(|error| fault(causes(error)))?;
    if certificates.is_empty() {
        return Err(fault("it holds no PEM certificate".to_owned()));
    }
    Ok(certificates)
}

fn keytab_login(keytab: &Keytab) -> Result<Option<Arc<ClientAuth>>> {
    let path = keytab.path.to_string_lossy().into_owned();
    let credentials = KerberosCredentials::new(Some(keytab.principal.clone()), Some(path), None);
    Ok(credentials.map_err(|error| Error::Stop(error.to_string()))?.map(ClientAuth::new))
}

/// reqwest's own message is only "error sending request"; the innermost cause says what happened.
fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    match std::iter::successors(error.source(), |&cause| cause.source()).last() {
        _ if error.is_timeout() => "no answer in time".to_owned(),
        Some(cause) => cause.to_string(),
        None => error.to_string(),
    }
}
