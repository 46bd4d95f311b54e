//! Tokens for OAuth's client credentials (RFC 6749, section 4.4), renewed before they expire.

use std::time::{Duration, Instant};

use hogshead_topology::plan::{OAuth, Secret};
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::Value;
use url::form_urlencoded;

use super::{causes, execute};

/// The share of a token's life for which it is used.
const USED_LIFE: f64 = 0.8;

#[derive(Default)]
pub struct Tokens(tokio::sync::Mutex<Option<Token>>);

struct Token {
    secret: Secret,
    /// `None` if the server gave it no life. It then serves until it is refused.
    renew_at: Option<Instant>,
}

#[derive(Deserialize)]
struct Granted {
    access_token: String,
    /// Some servers send it as text.
    #[serde(default)]
    expires_in: Value,
}

impl Tokens {
    /// Never gives `refused` again. All who wait share one login.
    pub async fn get(&self, http: &reqwest::Client, login: &OAuth, refused: Option<&Secret>) -> Result<Secret, String> {
        let mut held = self.0.lock().await;
        held.take_if(|token| Some(&token.secret) == refused || token.renew_at.is_some_and(|at| at <= Instant::now()));
        if let Some(token) = &*held {
            return Ok(token.secret.clone());
        }
        let token = log_in(http, login).await.map_err(|why| format!("no token from {}: {why}", login.token_url))?;
        Ok(held.insert(token).secret.clone())
    }
}

async fn log_in(http: &reqwest::Client, login: &OAuth) -> Result<Token, String> {
    let form = form_urlencoded::Serializer::new(String::new())
        .append_pair("grant_type", "client_credentials")
        .append_pair("client_id", &login.client_id)
        .append_pair("client_secret", &login.client_secret.0)
        .append_pair("scope", &login.scope)
        .finish();
    let request = http.post(login.token_url.clone()).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
    let asked_at = Instant::now();
    let reply = execute(http, request.body(form).build().map_err(causes)?).await?;
    // A reply may echo the secret or hold a token, so no more of it is shown than the standard's error code.
    if !reply.status.is_success() {
        let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let is_code = |text: &&str| text.len() < 30 && text.bytes().all(|it| it.is_ascii_lowercase() || it == b'_');
        let code = body["error"].as_str().filter(is_code).map(|code| format!(", {code}")).unwrap_or_default();
        return Err(format!("HTTP {}{code}; see to `client_id`, `client_secret` and `scope`", reply.status));
    }
    let granted: Granted = serde_json::from_slice(&reply.body).map_err(|_| "its reply has no `access_token`")?;
    let seconds = granted.expires_in.as_f64().or_else(|| granted.expires_in.as_str()?.parse().ok());
    let life = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds * USED_LIFE).ok());
    Ok(Token { secret: Secret(granted.access_token), renew_at: life.and_then(|life| asked_at.checked_add(life)) })
}
