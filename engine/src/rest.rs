//! The requests of Iceberg's REST catalog. What a table's metadata means is left to `iceberg`.

use std::collections::BTreeMap;

use hogshead_topology::plan;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use url::Url;

use crate::error::{Error, Result};
use crate::http::{self, Reply};

/// Between the levels of a namespace in a path, unless the catalog names another.
const UNIT_SEPARATOR: &str = "\u{1f}";

pub type Properties = BTreeMap<String, String>;

pub struct RestCatalog {
    settings: plan::Catalog,
    http: http::Client,
    routes: OnceCell<Routes>,
}

/// What `v1/config` says of the other requests.
struct Routes {
    base: Url,
    separator: String,
}

#[derive(Deserialize)]
struct Config {
    #[serde(default)]
    defaults: Properties,
    #[serde(default)]
    overrides: Properties,
}

/// It may hold secrets, so it has no `Debug`.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct LoadedTable {
    pub metadata: Box<RawValue>,
    config: Option<Properties>,
    storage_credentials: Option<Vec<StorageCredential>>,
}

#[derive(Deserialize)]
struct StorageCredential {
    prefix: String,
    config: Properties,
}

impl LoadedTable {
    /// How to reach the files under this address. The longest prefix of it that has credentials counts.
    pub fn config_for(&self, uri: &str) -> Properties {
        let folder = format!("{uri}/");
        let fitting = self.storage_credentials.iter().flatten().filter(|it| folder.starts_with(&it.prefix));
        let mut config = self.config.clone().unwrap_or_default();
        config.extend(fitting.max_by_key(|it| it.prefix.len()).map(|it| it.config.clone()).unwrap_or_default());
        config
    }
}

/// What became of a change to a table. Only the next load shows it for sure.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answer {
    Accepted,
    /// The table is no longer what the change was built on.
    Conflict,
    /// With the catalog's reason. Older catalogs answer some conflicts so, too.
    Refused(String),
}

impl RestCatalog {
    /// Connects to nothing yet.
    pub fn new(settings: &plan::Catalog) -> Result<Self> {
        let http = http::Client::new(&settings.auth, settings.ca_file.as_deref())?;
        Ok(Self { settings: settings.clone(), http, routes: OnceCell::new() })
    }

    pub fn vends_credentials(&self) -> bool {
        self.settings.vended_credentials
    }

    pub async fn ping(&self) -> Result<()> {
        self.routes().await.map(drop)
    }

    /// `name` has dots between its namespace's levels and the table.
    pub async fn load_table(&self, name: &str) -> Result<Option<LoadedTable>> {
        let reply = self.send(Method::GET, self.table_url(name).await?, None).await?;
        match reply.status {
            StatusCode::OK => self.parse(&reply).map(Some),
            // A proxy that has lost its route says 404 too, but not in Iceberg's words.
            StatusCode::NOT_FOUND if is_catalogs_error(&reply) => Ok(None),
            _ => Err(self.failure(&format!("load `{name}`"), &reply)),
        }
    }

    /// Makes the namespace too, if it is missing. `request` lacks only the table's name.
    pub async fn create_table(&self, name: &str, mut request: Value) -> Result<Answer> {
        let (levels, table) = split(name);
        // Some catalogs would take a table in a namespace that they do not list.
        if self.send(Method::GET, self.url(&levels, &[]).await?, None).await?.status == StatusCode::NOT_FOUND {
            for depth in 1..=levels.len() {
                let request = json!({ "namespace": levels[..depth], "properties": {} });
                let reply = self.send(Method::POST, self.url(&[], &[]).await?, Some(&request)).await?;
                let what = format!("create the namespace `{}`", levels[..depth].join("."));
                if let Answer::Refused(why) = self.answer(&what, &reply)? {
                    return Ok(Answer::Refused(why));
                }
            }
        }
        request["name"] = table.into();
        let reply = self.send(Method::POST, self.url(&levels, &["tables"]).await?, Some(&request)).await?;
        self.answer(&format!("create `{name}`"), &reply)
    }

    /// After an error the change may have been made, or be made later.
    pub async fn update_table(&self, name: &str, requirements: Value, updates: Value) -> Result<Answer> {
        let (levels, table) = split(name);
        let identifier = json!({ "namespace": levels, "name": table });
        let request = json!({ "identifier": identifier, "requirements": requirements, "updates": updates });
        let reply = self.send(Method::POST, self.table_url(name).await?, Some(&request)).await?;
        self.answer(&format!("commit to `{name}`"), &reply)
    }

    /// With its files. Only for the table that `check` makes.
    pub async fn purge_table(&self, name: &str) -> Result<()> {
        let mut url = self.table_url(name).await?;
        let plain = url.clone();
        url.set_query(Some("purgeRequested=true"));
        let mut reply = self.send(Method::DELETE, url, None).await?;
        if reply.status.is_client_error() {
            reply = self.send(Method::DELETE, plain, None).await?;
        }
        if reply.status.is_success() { Ok(()) } else { Err(self.failure(&format!("drop `{name}`"), &reply)) }
    }

    fn answer(&self, what: &str, reply: &Reply) -> Result<Answer> {
        match reply.status {
            status if status.is_success() => Ok(Answer::Accepted),
            StatusCode::CONFLICT => Ok(Answer::Conflict),
            StatusCode::BAD_REQUEST
            | StatusCode::NOT_FOUND
            | StatusCode::NOT_ACCEPTABLE
            | StatusCode::UNPROCESSABLE_ENTITY
                if is_catalogs_error(reply) =>
            {
                Ok(Answer::Refused(self.failure(what, reply).to_string()))
            }
            _ => Err(self.failure(what, reply)),
        }
    }

    /// A refused login is waited out like an outage, since a person can mend it at the catalog's end.
    fn failure(&self, what: &str, reply: &Reply) -> Error {
        let advice = match reply.status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => "; see to the login in [catalog], and to its rights",
            _ => "",
        };
        Error::Retry(format!("the catalog at {} would not {what}: {}{advice}", self.settings.url, reply.summary()))
    }

    /// serde's own message could quote a secret.
    fn parse<T: DeserializeOwned>(&self, reply: &Reply) -> Result<T> {
        let unknown = |_| Error::Retry(format!("{} does not answer as an Iceberg REST catalog", self.settings.url));
        serde_json::from_slice(&reply.body).map_err(unknown)
    }

    async fn send(&self, method: Method, url: Url, body: Option<&Value>) -> Result<Reply> {
        let mut request = self.http.request(method, url);
        if self.settings.vended_credentials {
            request = request.header("X-Iceberg-Access-Delegation", "vended-credentials");
        }
        if let Some(body) = body {
            request = request.json(body);
        }
        let sent = self.http.send(request).await;
        sent.map_err(|why| Error::Retry(format!("cannot reach the catalog at {}: {why}", self.settings.url)))
    }

    async fn routes(&self) -> Result<&Routes> {
        self.routes.get_or_try_init(|| self.ask_for_routes()).await
    }

    async fn ask_for_routes(&self) -> Result<Routes> {
        let mut url = extended(&self.settings.url, ["v1", "config"]);
        if let Some(warehouse) = &self.settings.warehouse {
            url.query_pairs_mut().append_pair("warehouse", warehouse);
        }
        let reply = self.send(Method::GET, url, None).await?;
        if reply.status != StatusCode::OK {
            return Err(self.failure("give its configuration", &reply));
        }
        let Config { defaults: mut config, overrides } = self.parse(&reply)?;
        config.extend(overrides);
        // Both come ready for a URL. The catalog may name another `uri` too, but our login is not sent elsewhere.
        let mut base = extended(&self.settings.url, ["v1"]);
        if let Some(prefix) = config.get("prefix") {
            base.set_path(&format!("{}/{}", base.path(), prefix.trim_matches('/')));
        }
        let separator = config.get("namespace-separator").map_or(UNIT_SEPARATOR, String::as_str);
        Ok(Routes { base, separator: percent_encoding::percent_decode_str(separator).decode_utf8_lossy().into_owned() })
    }

    /// With no levels, it is the URL of all namespaces.
    async fn url(&self, levels: &[&str], rest: &[&str]) -> Result<Url> {
        let routes = self.routes().await?;
        let namespace = (!levels.is_empty()).then(|| levels.join(&routes.separator));
        Ok(extended(&routes.base, ["namespaces"].into_iter().chain(namespace.as_deref()).chain(rest.iter().copied())))
    }

    async fn table_url(&self, name: &str) -> Result<Url> {
        let (levels, table) = split(name);
        self.url(&levels, &["tables", table]).await
    }
}

fn is_catalogs_error(reply: &Reply) -> bool {
    serde_json::from_slice::<Value>(&reply.body).is_ok_and(|body| body["error"].is_object())
}

fn split(name: &str) -> (Vec<&str>, &str) {
    let mut levels: Vec<&str> = name.split('.').collect();
    let table = levels.pop().unwrap_or_default();
    (levels, table)
}

fn extended<'a>(url: &Url, segments: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = url.clone();
    url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(segments);
    url
}
