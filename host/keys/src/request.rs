//! Asks a key service, under the address policy. No redirect is followed, since each request holds a login.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use belay_fetch::{ErrorKind, Failure};
use belay_manifest::clipped;
use reqwest::Url;
use serde_json::Value;

use crate::attempt::Attempt;
use crate::{Holder, Opened};

const TIMEOUT: Duration = Duration::from_secs(10);
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];
const MOST_BYTES: usize = 1 << 20;
/// Where the services put the reason for a refusal.
const REASONS: [&str; 7] = [
    "/errors/0",
    "/error/message",
    "/error_description",
    "/message",
    "/Message",
    "/Error/Message",
    "/__type",
];

pub struct Request {
    pub url: Url,
    pub headers: Vec<(String, String)>,
    pub body: String,
    /// PEM certificates to trust besides the system's.
    pub authorities: Option<String>,
    pub how_to_trust: String,
}

pub struct Reply {
    server: String,
    pub body: Value,
}

impl Request {
    pub fn new(url: Url, content_type: &str, body: String) -> Self {
        Self {
            url,
            headers: vec![("content-type".into(), content_type.into())],
            body,
            authorities: None,
            how_to_trust: "add its authority to those of the system or the operator".into(),
        }
    }

    pub fn json(url: Url, body: &Value) -> Self {
        Self::new(url, "application/json", body.to_string())
    }

    pub fn form(url: Url, fields: &[(&str, &str)]) -> Self {
        let body = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields)
            .finish();
        Self::new(url, "application/x-www-form-urlencoded", body)
    }

    pub fn bearing(mut self, token: &str) -> Self {
        self.headers
            .push(("authorization".into(), format!("Bearer {token}")));
        self
    }
}

impl Reply {
    pub fn text(&self, pointer: &str) -> Result<String, String> {
        let text = self.body.pointer(pointer).and_then(Value::as_str);
        Ok(text.ok_or_else(|| self.lacks(pointer))?.into())
    }

    /// From base64, in either alphabet.
    pub fn bytes(&self, pointer: &str) -> Opened {
        let text = self.text(pointer)?.replace('+', "-").replace('/', "_");
        (BASE64_URL_SAFE_NO_PAD.decode(text.trim_end_matches('='))).map_err(|_| self.lacks(pointer))
    }

    fn lacks(&self, pointer: &str) -> String {
        format!(
            "the answer of {} lacks `{pointer}`; check that it is the right server",
            self.server
        )
    }
}

impl Attempt<'_> {
    /// `advice` is for when the server refuses.
    pub fn post(&self, request: &Request, advice: &str) -> Result<Reply, String> {
        let server = request.url.origin().ascii_serialization();
        let is_down = std::cell::Cell::new(true);
        let send = async {
            let mut pauses = PAUSES.into_iter();
            loop {
                let failure = match self.post_once(request).await {
                    Ok(body) => return Ok(body),
                    Err(failure) => failure,
                };
                is_down.set(failure.kind == ErrorKind::Unavailable);
                match (failure.kind, pauses.next()) {
                    (ErrorKind::Unavailable, Some(pause)) => tokio::time::sleep(pause).await,
                    (ErrorKind::Login, _) => return Err(format!("{failure}; {advice}")),
                    (ErrorKind::Policy, _) if failure.message.contains("certificate") => {
                        return Err(format!("{failure}; {}", request.how_to_trust));
                    }
                    _ => return Err(format!("{failure}; {}", failure.hint())),
                }
            }
        };
        // A server that is down delays one file, and not each of those that another key opens.
        let body = (self.keyring.recent).keeping(
            &server,
            || self.wait(send),
            |it| it.is_err() && is_down.get(),
        );
        let body = serde_json::from_slice(&body.map_err(|it| format!("{server}: {it}"))?);
        let body = body.unwrap_or_default();
        Ok(Reply { server, body })
    }

    async fn post_once(&self, request: &Request) -> Result<Vec<u8>, Failure> {
        let authorities = request.authorities.as_deref();
        let client = self.keyring.network.service(&request.url, authorities)?;
        let mut sent = client.post(request.url.clone()).timeout(TIMEOUT);
        for (name, value) in [("accept".into(), "application/json".into())]
            .iter()
            .chain(&request.headers)
        {
            sent = sent.header(name, value);
        }
        let mut response = sent.body(request.body.clone()).send().await?;
        let (status, mut body) = (response.status(), Vec::new());
        while let Some(chunk) = response.chunk().await?.filter(|_| body.len() < MOST_BYTES) {
            body.extend(chunk);
        }
        if status.is_success() {
            return Ok(body);
        }
        let said: Value = serde_json::from_slice(&body).unwrap_or_default();
        let reason = REASONS.iter().find_map(|it| said.pointer(it)?.as_str());
        let words = Vec::from_iter(reason.unwrap_or_default().split_whitespace()).join(" ");
        let message = format!("it answered {status} {}", clipped(&words, 400));
        let message = message.trim_end();
        // AWS throttles with a 400.
        let is_busy = said["__type"]
            .as_str()
            .is_some_and(|it| it.contains("Throttling"));
        Err(match status.as_u16() {
            300..400 => (ErrorKind::Policy.because(message))
                .advising("a login follows no redirect, so name the final server"),
            400 if is_busy => ErrorKind::Unavailable.because(message),
            408 | 429 | 500.. => ErrorKind::Unavailable.because(message),
            _ => ErrorKind::Login.because(message),
        })
    }
}

pub fn parse(text: &str) -> Option<Url> {
    let text = text.trim();
    let url = match text.contains("://") {
        true => Url::parse(text),
        false => Url::parse(&format!("https://{text}")),
    };
    url.ok()
        .filter(|it| ["http", "https"].contains(&it.scheme()))
}

/// The server that the holder's `variable` names, if it is set.
pub fn server(holder: &Holder, variable: &str) -> Result<Option<Url>, String> {
    let url = |text| parse(text).ok_or_else(|| format!("{variable} is not a server's URL"));
    holder.get(variable).map(url).transpose()
}

/// The entry of a `list` of URLs that is the server which a file has `named`.
pub fn listed(list: &str, named: &str) -> Option<Url> {
    let named = parse(named)?.origin();
    list.split(',')
        .filter_map(parse)
        .find(|it| it.origin() == named)
}

pub fn below(server: &Url, path: &str) -> Url {
    let mut url = server.clone();
    url.set_path(&format!("{}/{path}", server.path().trim_end_matches('/')));
    url
}

/// Whether a file's text can be one part of a URL's path, and lead nowhere else.
pub fn is_name(text: &str) -> bool {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_.@:".contains(it);
    text.chars().all(is_plain) && !text.trim_matches('.').is_empty()
}
