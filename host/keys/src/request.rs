//! Chooses a key service's server, and asks it.

use std::cell::Cell;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use belay_fetch::ErrorKind;
use belay_fetch::cloud::Call;
use reqwest::Url;

use crate::attempt::Attempt;
use crate::{Holder, Opened};

impl Attempt<'_> {
    /// What the answer has at `pointer`, as text or else as JSON. `advice` is for a refusal.
    pub fn text(&self, call: Call, pointer: &str, advice: &str) -> Result<String, String> {
        let (server, is_down) = (call.server(), Cell::new(true));
        let send = async {
            let answer = call.send(&self.keyring.network, pointer).await.map_err(|failure| {
                is_down.set(failure.kind == ErrorKind::Unavailable);
                let advice = match failure.kind {
                    ErrorKind::Login => advice,
                    ErrorKind::Unavailable => failure.hint(),
                    _ if failure.message.contains("certificate") => {
                        "trust its authority, for Vault with VAULT_CACERT or VAULT_CACERT_BYTES"
                    }
                    _ => "check the server's address; it must be allowed, and no redirect is followed",
                };
                format!("{failure}; {advice}")
            })?;
            Ok(answer
                .as_str()
                .map_or(answer.to_string(), Into::into)
                .into_bytes())
        };
        let wait = || {
            self.wait(send)
                .unwrap_or_else(|problem| Err(format!("{server}: {problem}")))
        };
        // A server that is down delays one file, and not each of those that another key opens.
        let answer =
            (self.keyring.recent).keeping(&server, wait, |it| it.is_err() && is_down.get());
        Ok(String::from_utf8_lossy(&answer?).into())
    }

    /// The same from base64, in either alphabet.
    pub fn bytes(&self, call: Call, pointer: &str, advice: &str) -> Opened {
        let server = call.server();
        let text = self
            .text(call, pointer, advice)?
            .replace('+', "-")
            .replace('/', "_");
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text.trim_end_matches('='));
        (bytes.ok().filter(|it| !it.is_empty())).ok_or(format!(
            "{server} gave no key; check that it is the right server"
        ))
    }
}

pub fn json(url: &Url, body: &serde_json::Value) -> Result<Call, String> {
    Call::json(url.as_str(), body).map_err(|it| it.message)
}

pub fn form(url: &Url, fields: &[(&str, &str)]) -> Result<Call, String> {
    let call = Call::form(url.as_str(), fields).map_err(|it| it.message)?;
    let is_secret = |name: &str| {
        ["secret", "token", "assertion"]
            .iter()
            .any(|it| name.to_lowercase().ends_with(it))
    };
    let secrets = fields.iter().filter(|it| is_secret(it.0));
    Ok(secrets.fold(call, |call, (_, secret)| call.hiding(secret)))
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
