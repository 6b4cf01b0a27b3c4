//! The transit engine of Vault and OpenBao.

use reqwest::Url;
use serde_json::json;

use crate::attempt::Attempt;
use crate::request::{self, below, is_name, server};
use crate::{Holder, MasterKey, Opened};

const ALLOWLIST: &str = "SOPS_HC_VAULT_ALLOWLIST";

pub fn name(key: &MasterKey) -> String {
    let [address, engine, name] =
        ["vault_address", "engine_path", "key_name"].map(|it| key.field(it));
    format!(
        "Vault key {}/v1/{engine}/keys/{name}",
        belay_fetch::shown_url(address)
    )
}

pub fn open(attempt: &Attempt, key: &MasterKey) -> Opened {
    let holder = attempt.holder;
    let server = choose_server(holder, key.field("vault_address"))?;
    let (engine, name) = (
        key.field("engine_path").trim_matches('/'),
        key.field("key_name"),
    );
    if !engine.split('/').chain([name]).all(is_name) {
        return Err("the file's `engine_path` or `key_name` is malformed".into());
    }
    let token = match holder.get("VAULT_TOKEN") {
        Some(token) => token.to_owned(),
        None => (holder.file("", Some(".vault-token"))?)
            .ok_or_else(|| format!("there is no token; {}", holder.how_to_set("VAULT_TOKEN")))?,
    };
    let url = below(&server, &format!("v1/{engine}/decrypt/{name}"));
    let call = request::json(&url, &json!({"ciphertext": key.field("enc")}))?;
    let mut call = call.hiding(&token).header("x-vault-token", token);
    if let Some(namespace) = holder.get("VAULT_NAMESPACE") {
        call = call.header("x-vault-namespace", namespace);
    }
    let authorities = match holder.get("VAULT_CACERT_BYTES") {
        Some(pem) => Some(pem.into()),
        None => holder.file("VAULT_CACERT", None)?,
    };
    let advice =
        format!("check that the token has not expired, and may update `{engine}/decrypt/{name}`");
    attempt.bytes(call.to_own_server(authorities), "/data/plaintext", &advice)
}

/// The file's address only chooses among the holder's own.
fn choose_server(holder: &Holder, named: &str) -> Result<Url, String> {
    match holder.get(ALLOWLIST).filter(|it| *it != "all") {
        Some(list) => request::listed(list, named)
            .ok_or_else(|| format!("that server is not in {ALLOWLIST}; add it if you trust it")),
        None => server(holder, "VAULT_ADDR")?.ok_or_else(|| {
            let advice = holder.how_to_set("VAULT_ADDR");
            format!("a token goes to no server that only a file names; if you trust it, {advice}")
        }),
    }
}
