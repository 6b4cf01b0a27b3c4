//! One request to a cloud's API.

use belay_manifest::Redactor;
use reqwest::Url;
use serde_json::Value;

use crate::ErrorKind::{Content, Login, Policy, Unavailable};
use crate::{Failure, Network, retry, web};

const MAX_ANSWER_BYTES: usize = 1 << 20;
/// Where the clouds put the words of an error.
const MESSAGES: [&str; 7] = [
    "/Error/Message",
    "/error/message",
    "/errors/0/message",
    "/errors/0",
    "/error_description",
    "/message",
    "/Message",
];

/// A POST. Not `Debug`: it holds secrets.
pub struct Call {
    pub(super) url: Url,
    /// Names are in lower case.
    pub(super) headers: Vec<(&'static str, String)>,
    pub(super) body: String,
    secrets: Vec<String>,
    authorities: Option<String>,
    needs_tls: bool,
}

impl Call {
    pub fn new(url: &str, content_type: &str, body: String) -> Result<Self, Failure> {
        Ok(Self {
            url: web::parse(url)?,
            headers: vec![("content-type", content_type.into())],
            body,
            secrets: Vec::new(),
            authorities: None,
            needs_tls: true,
        })
    }

    pub fn form(url: &str, fields: &[(&str, &str)]) -> Result<Self, Failure> {
        let mut form = form_urlencoded::Serializer::new(String::new());
        let body = form.extend_pairs(fields).finish();
        Self::new(url, "application/x-www-form-urlencoded", body)
    }

    pub fn json(url: &str, body: &Value) -> Result<Self, Failure> {
        Self::new(url, "application/json", body.to_string())
    }

    /// `name` is in lower case.
    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn bearer(self, token: &str) -> Self {
        (self.hiding(token)).header("authorization", format!("Bearer {token}"))
    }

    /// Keeps `secret` out of errors, which may quote the request.
    pub fn hiding(mut self, secret: &str) -> Self {
        self.secrets.push(secret.into());
        self
    }

    /// For a server that the login's owner runs. It may have a private authority, or no TLS.
    pub fn to_own_server(self, authorities: Option<String>) -> Self {
        Self {
            authorities,
            needs_tls: false,
            ..self
        }
    }

    pub fn server(&self) -> String {
        web::server(&self.url)
    }

    /// What the JSON answer has at `pointer`. An error names the server.
    pub async fn send(self, network: &Network, pointer: &str) -> Result<Value, Failure> {
        let answer = retry::persist(|| self.attempt(network)).await;
        let found = answer.and_then(|mut answer| {
            let found = answer.pointer_mut(pointer).map(Value::take);
            (found.filter(|it| !it.is_null()))
                .ok_or_else(|| Content.because(format!("its answer has no `{pointer}`")))
        });
        let server = self.server();
        found.map_err(|failure| failure.reworded(|it| format!("{server}: {it}")))
    }

    async fn attempt(&self, network: &Network) -> Result<Value, Failure> {
        if self.needs_tls && self.url.scheme() != "https" && !web::is_loopback(&self.url) {
            return Err(Policy.because("a token is sent only over HTTPS"));
        }
        let mut request = network
            .service(&self.url, self.authorities.as_deref())?
            .post(self.url.clone());
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        let request = (request.header("accept", "application/json")).body(self.body.clone());
        let response = request.send().await?;
        let status = response.status();
        let mut failure = retry::refusal(&response, format!("it answered {status}"));
        let body = web::read(response, MAX_ANSWER_BYTES).await?;
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        if status.is_success() {
            return Ok(answer);
        }
        let mut redactor = Redactor::default();
        (self.secrets.iter()).for_each(|it| redactor.learn_value(it.as_bytes()));
        if let Some(words) = MESSAGES.iter().find_map(|it| answer.pointer(it)?.as_str()) {
            failure = failure.reworded(|it| format!("{it} ({:.300})", redactor.text(words)));
        }
        // OAuth and AWS refuse a token with a 400.
        if status.is_client_error() && failure.kind != Unavailable {
            failure.kind = Login;
            failure = failure
                .advising("check that the cloud trusts this identity, and what it may do there");
        }
        Err(failure)
    }
}
