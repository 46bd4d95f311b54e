//! The sections that all pipelines share: `[registry]`, `[catalog]`, `[runtime]`, `[s3]`, `[hdfs]` and `[hbase]`.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use bytesize::ByteSize;
use url::Url;

use super::document::{Entry, Section};
use super::location::{self, Login};
use super::value::is_plain;
use crate::plan::{
    Catalog, Hbase, Hdfs, HttpAuth, Keytab, OAuth, Pauses, Registry, Runtime, S3, S3Encryption, Secret, SigV4,
};

/// A pipeline's `offset_store`, and the login in its URL.
pub type Gateway<'a> = (Entry<'a>, Login);

pub fn registry(entry: &Entry) -> Option<Registry> {
    let section = entry.section(&["url", "user", "password", "token", "ca_file"]);
    let (url, login) = section.require("url").and_then(|entry| location::http_url(&entry)).unzip();
    let token = section.read("token", Entry::text).map(|token| HttpAuth::Bearer(Secret(token)));
    let auth = one_auth(entry, [basic(login.flatten()), user_and_password(&section), token]);
    let ca_file = section.read("ca_file", Entry::local_path);
    Some(Registry { url: url?, auth, ca_file })
}

pub fn catalog(entry: &Entry, aws: &S3) -> Option<Catalog> {
    let section = entry.section(&[
        "url",
        "warehouse",
        "user",
        "password",
        "token",
        "client_id",
        "client_secret",
        "scope",
        "token_url",
        "sigv4",
        "region",
        "vended_credentials",
        "ca_file",
    ]);
    let (url, login) = section.require("url").and_then(|entry| location::http_url(&entry)).unzip();
    let url = url.map(|mut url| {
        // Some catalogs' pages give the address with the API's version.
        let path = format!("{}/", url.path().trim_end_matches('/').trim_end_matches("/v1"));
        url.set_path(&path);
        url
    });
    let token = section.read("token", Entry::secret).map(HttpAuth::Bearer);
    let ways = [
        basic(login.flatten()),
        user_and_password(&section),
        token,
        oauth(&section, url.as_ref()),
        sigv4(&section, aws),
    ];
    let auth = one_auth(entry, ways);
    let warehouse = section.read("warehouse", Entry::text);
    let ca_file = section.read("ca_file", Entry::local_path);
    let vended_credentials = section.read("vended_credentials", Entry::boolean).unwrap_or(true);
    Some(Catalog { url: url?, warehouse, auth, ca_file, vended_credentials })
}

fn oauth(section: &Section, catalog: Option<&Url>) -> Option<HttpAuth> {
    let Some((id, secret)) = section.pair("client_id", "client_secret") else {
        ["scope", "token_url"].into_iter().for_each(|key| section.forbid(key, "needs `client_id` and `client_secret`"));
        return None;
    };
    let token_url = section.read("token_url", |entry| match location::http_url(entry)? {
        (url, None) => Some(url),
        (_, Some(_)) => entry.refuse("credentials belong in `client_id` and `client_secret`"),
    });
    let scope = section.read("scope", Entry::text).unwrap_or_else(|| "catalog".into());
    let (client_id, client_secret) = id.text().zip(secret.secret())?;
    let token_url = token_url.or_else(|| catalog?.join("v1/oauth/tokens").ok())?;
    Some(HttpAuth::OAuth(OAuth { token_url, client_id, client_secret, scope }))
}

fn sigv4(section: &Section, aws: &S3) -> Option<HttpAuth> {
    let Some(entry) = section.get("sigv4") else {
        section.forbid("region", "needs `sigv4`");
        return None;
    };
    let is_service = |text: &str| is_plain(text) && text.parse::<bool>().is_err();
    let service = entry.parsed("the name of a service, such as `glue`, `s3tables` or `execute-api`", |text| {
        Some(text.to_ascii_lowercase()).filter(|text| is_service(text))
    })?;
    let region = section.read("region", Entry::text).or_else(|| aws.region.clone());
    Some(HttpAuth::SigV4(SigV4 { service, aws: S3 { region, ..aws.clone() } }))
}

pub fn runtime(root: &Section) -> Runtime {
    let known =
        &["memory", "listen", "stall_timeout", "stop_timeout", "threads", "back_off", "max_attempts", "cache_dir"];
    let section = root.get("runtime").map(|entry| entry.section(known));
    let get = |key| section.as_ref()?.get(key);
    let memory_bytes = get("memory").and_then(|entry| entry.size_bytes(ByteSize::mib(1)..=ByteSize::tib(64)));
    let listen = get("listen").and_then(|entry| entry.parsed(LISTEN_FORM, listen_address));
    Runtime {
        memory_bytes: memory_bytes.unwrap_or(bytesize::GIB),
        listen: listen.unwrap_or(SocketAddr::from((Ipv4Addr::LOCALHOST, 9464))),
        stall_timeout: get("stall_timeout").and_then(|it| it.positive_duration()).unwrap_or(Duration::from_secs(300)),
        stop_timeout: get("stop_timeout").and_then(|it| it.positive_duration()).unwrap_or(Duration::from_secs(25)),
        threads: get("threads").and_then(|entry| entry.count(1..=1024)),
        back_off: get("back_off").map_or(PAUSES, |entry| pauses(&entry)),
        max_attempts: get("max_attempts").and_then(|entry| entry.count(1..=1_000_000)),
        // Not /tmp, which is often held in memory.
        cache_dir: get("cache_dir").and_then(|entry| entry.local_path()).unwrap_or_else(|| "/var/tmp".into()),
    }
}

const PAUSES: Pauses = Pauses { first: Duration::from_millis(100), longest: Duration::from_secs(10) };

/// A default gives way to the other key.
fn pauses(entry: &Entry) -> Pauses {
    let section = entry.section(&["first", "longest"]);
    let [first, longest] = ["first", "longest"].map(|key| section.read(key, Entry::positive_duration));
    let longest = longest.unwrap_or(PAUSES.longest.max(first.unwrap_or_default()));
    let first = first.unwrap_or(PAUSES.first.min(longest));
    if first > longest {
        section.forbid("first", "is longer than `longest`");
    }
    Pauses { first, longest }
}

/// What [`listen_address`] takes.
pub const LISTEN_FORM: &str = "an IP address and a port, such as 127.0.0.1:9464 or 0.0.0.0:9464";

/// An IP address or `localhost`, and a port.
pub fn listen_address(text: &str) -> Option<SocketAddr> {
    text.to_ascii_lowercase().replace("localhost:", "127.0.0.1:").parse().ok()
}

pub fn s3(root: &Section) -> S3 {
    let Some(entry) = root.get("s3") else { return S3::default() };
    let section = entry.section(&[
        "endpoint",
        "region",
        "profile",
        "access_key_id",
        "secret_access_key",
        "path_style",
        "checksums",
        "encryption",
        "kms_key",
        "storage_class",
    ]);
    let endpoint = section.read("endpoint", |entry| match location::http_url(entry)? {
        (url, None) => Some(url.as_str().trim_end_matches('/').to_owned()),
        (_, Some(_)) => entry.refuse("credentials belong in `access_key_id` and `secret_access_key`"),
    });
    let keys = section.pair("access_key_id", "secret_access_key");
    S3 {
        endpoint,
        region: section.read("region", Entry::text),
        profile: section.read("profile", Entry::text),
        keys: keys.and_then(|(id, secret)| id.text().zip(secret.secret())),
        path_style: section.read("path_style", Entry::boolean),
        checksums: section.read("checksums", Entry::boolean),
        encryption: encryption(&section),
        storage_class: section.read("storage_class", Entry::text).map(|class| class.to_ascii_uppercase()),
    }
}

fn encryption(section: &Section) -> Option<S3Encryption> {
    let choices = [("s3", false), ("kms", true), ("AES256", false), ("aws:kms", true)];
    let is_kms = match section.get("encryption") {
        Some(entry) => Some(entry.choice(&choices)?),
        None => None,
    };
    if is_kms == Some(true) {
        return Some(S3Encryption::Kms { key: section.read("kms_key", Entry::text) });
    }
    section.forbid("kms_key", "needs `encryption = \"kms\"`");
    is_kms.map(|_| S3Encryption::S3)
}

pub fn hdfs(root: &Section) -> Hdfs {
    let Some(entry) = root.get("hdfs") else { return Hdfs::default() };
    let section = entry.section(&["conf_dir", "user", "principal", "keytab", "options"]);
    let options = section.get("options").map(|entry| entry.options()).unwrap_or_default();
    Hdfs {
        conf_dir: section.read("conf_dir", Entry::local_path),
        user: section.read("user", Entry::text),
        keytab: keytab(&section),
        options: options.into_iter().filter_map(|(name, entry)| Some((name, entry.secret()?))).collect(),
    }
}

pub fn hbase(root: &Section, gateways: &[Gateway]) -> Hbase {
    // One login serves every gateway, so one that was meant for a single gateway must not be spread to the others.
    let login = gateways.first().and_then(|(_, login)| login.clone());
    for (entry, _) in gateways.iter().filter(|(_, other)| *other != login) {
        entry.fault("all offset stores share one login; put it in [hbase]");
    }
    let Some(entry) = root.get("hbase") else { return Hbase { auth: basic(login).unwrap_or_default(), ca_file: None } };
    let section = entry.section(&["user", "password", "kerberos", "principal", "keytab", "ca_file"]);
    let (switch, keytab) = (section.read("kerberos", Entry::boolean), keytab(&section));
    if switch == Some(false) {
        section.forbid("keytab", "has no use with `kerberos = false`");
    }
    let kerberos = switch.unwrap_or(keytab.is_some()).then_some(HttpAuth::Kerberos(keytab));
    let auth = one_auth(&entry, [basic(login), user_and_password(&section), kerberos]);
    Hbase { auth, ca_file: section.read("ca_file", Entry::local_path) }
}

fn keytab(section: &Section) -> Option<Keytab> {
    let (principal, path) = section.pair("principal", "keytab")?;
    principal.text().zip(path.local_path()).map(|(principal, path)| Keytab { principal, path })
}

fn basic(login: Login) -> Option<HttpAuth> {
    login.map(|(user, password)| HttpAuth::Basic { user, password })
}

fn user_and_password(section: &Section) -> Option<HttpAuth> {
    let (user, password) = section.pair("user", "password")?;
    basic(user.text().zip(password.secret()))
}

fn one_auth(entry: &Entry, given: impl IntoIterator<Item = Option<HttpAuth>>) -> HttpAuth {
    let mut given = given.into_iter().flatten();
    let auth = given.next().unwrap_or_default();
    if given.next().is_some() {
        entry.fault("more than one way to log in is given, counting a login inside a URL; keep one");
    }
    auth
}
