//! Azure Key Vault.

use serde_json::json;

use crate::attempt::Attempt;
use crate::request::{self, below, is_name, listed, parse, server};
use crate::{MasterKey, Opened};

/// One token opens all of the user's vaults, and each vault has a server of its own.
const VAULTS: &str = "BELAY_AZURE_VAULTS";

pub fn name(key: &MasterKey) -> String {
    let vault = belay_fetch::shown_url(key.field("vault_url"));
    format!(
        "Azure key {}/keys/{}",
        vault.trim_end_matches('/'),
        key.field("name")
    )
}

pub fn open(attempt: &Attempt, key: &MasterKey) -> Opened {
    let holder = attempt.holder;
    let vault = listed(
        holder.get(VAULTS).unwrap_or_default(),
        key.field("vault_url"),
    );
    let vault = vault.ok_or_else(|| {
        let advice = holder.how_to_set(&format!("{VAULTS} with the vault's URL"));
        format!("a token goes to no server that only a file names; if you trust it, {advice}")
    })?;
    let parts = ["keys", key.field("name"), key.field("version"), "decrypt"];
    let parts = Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty()));
    if !parts.iter().copied().all(is_name) {
        return Err("the file's `name` or `version` is malformed".into());
    }
    // Such as `managedhsm.azure.net` or `vault.azure.cn`.
    let service = vault.domain().and_then(|it| it.split_once('.'));
    let resource = format!("https://{}", service.map_or("vault.azure.net", |it| it.1));
    let token = attempt.login(&resource, || token(attempt, &resource))?;
    let mut url = below(&vault, &parts.join("/"));
    url.set_query(Some("api-version=7.4"));
    let call = request::json(
        &url,
        &json!({"alg": "RSA-OAEP-256", "value": key.field("enc")}),
    )?;
    let advice = "check that the login may decrypt with that key, as a Key Vault Crypto User may";
    attempt.bytes(call.bearer(&token), "/value", advice)
}

fn token(attempt: &Attempt, resource: &str) -> Result<String, String> {
    let holder = attempt.holder;
    let federated = holder.file("AZURE_FEDERATED_TOKEN_FILE", None)?;
    let proof = match (holder.get("AZURE_CLIENT_SECRET"), &federated) {
        (Some(secret), _) => vec![("client_secret", secret)],
        (None, Some(token)) => vec![
            (
                "client_assertion_type",
                "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            ),
            ("client_assertion", token),
        ],
        (None, None) => {
            let advice =
                holder.how_to_set("AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET");
            let resource = format!("--resource={resource}");
            let words = [
                "az",
                "account",
                "get-access-token",
                &resource,
                "--query=accessToken",
                "--output=tsv",
            ];
            return Ok(String::from_utf8_lossy(&attempt.login_by(&words, &[], &advice)?).into());
        }
    };
    let [Some(tenant), Some(client)] =
        ["AZURE_TENANT_ID", "AZURE_CLIENT_ID"].map(|it| holder.get(it))
    else {
        let advice = holder.how_to_set("AZURE_TENANT_ID and AZURE_CLIENT_ID");
        return Err(format!("the login is incomplete; {advice}"));
    };
    let authority = server(holder, "AZURE_AUTHORITY_HOST")?.or(parse("login.microsoftonline.com"));
    let url = below(
        &authority.ok_or("there is no authority")?,
        &format!("{tenant}/oauth2/v2.0/token"),
    );
    let scope = format!("{resource}/.default");
    let form = [
        ("grant_type", "client_credentials"),
        ("client_id", client),
        ("scope", &scope),
    ];
    let call = request::form(&url, &[&form, &proof[..]].concat())?;
    let advice = "check the tenant, the client, and that its secret has not expired";
    attempt.text(call, "/access_token", advice)
}
