//! Google Cloud KMS.

use base64::prelude::{BASE64_STANDARD, Engine};
use belay_fetch::signed_jwt;
use ring::signature::RsaKeyPair;
use serde_json::{Value, json};

use crate::attempt::Attempt;
use crate::request::{self, below, is_name, parse, server};
use crate::{MasterKey, Opened};

const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
const USUAL_FILE: &str = ".config/gcloud/application_default_credentials.json";

pub fn open(attempt: &Attempt, key: &MasterKey) -> Opened {
    let (holder, resource) = (attempt.holder, key.field("resource_id"));
    let parts = Vec::from_iter(resource.split('/'));
    let is_key = matches!(
        parts[..],
        [
            "projects",
            _,
            "locations",
            _,
            "keyRings",
            _,
            "cryptoKeys",
            _
        ]
    );
    if !(is_key && parts.into_iter().all(is_name)) {
        return Err("the file's `resource_id` is malformed".into());
    }
    let domain = holder
        .get("SOPS_GCP_KMS_UNIVERSE_DOMAIN")
        .unwrap_or("googleapis.com");
    let server = server(holder, "SOPS_GCP_KMS_ENDPOINT")?.or(parse(&format!("cloudkms.{domain}")));
    let server = server.ok_or("SOPS_GCP_KMS_UNIVERSE_DOMAIN is not a domain")?;
    let token = attempt.login("google", || token(attempt))?;
    let url = below(&server, &format!("v1/{resource}:decrypt"));
    let call = request::json(&url, &json!({"ciphertext": key.field("enc")}))?.bearer(&token);
    let advice = "check that the login has `cloudkms.cryptoKeyVersions.useToDecrypt` on that key";
    attempt.bytes(call, "/plaintext", advice)
}

fn token(attempt: &Attempt) -> Result<String, String> {
    let holder = attempt.holder;
    let text = match (
        holder.get("GOOGLE_CREDENTIALS"),
        holder.get("GOOGLE_OAUTH_ACCESS_TOKEN"),
    ) {
        (Some(text), _) if text.starts_with('{') || !holder.is_user => Some(text.into()),
        (Some(_), _) => holder.file("GOOGLE_CREDENTIALS", None)?,
        (None, Some(token)) => return Ok(token.into()),
        (None, None) => holder.file("GOOGLE_APPLICATION_CREDENTIALS", Some(USUAL_FILE))?,
    };
    // A parser's message could quote it.
    let login = serde_json::from_str::<Value>(text.as_deref().unwrap_or("{}"));
    let login = login.map_err(|_| "Google's credentials are not JSON; download them again")?;
    let field = |name: &str| login[name].as_str().unwrap_or_default();
    let url = login["token_uri"].as_str().unwrap_or(TOKEN_URL);
    let signed;
    let form = match field("type") {
        "service_account" => {
            signed = assertion(field("client_email"), field("private_key"), url)
                .ok_or("the service account's `private_key` is damaged; make a new key")?;
            vec![
                ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"),
                ("assertion", &signed),
            ]
        }
        "authorized_user" => {
            let fields = ["client_id", "client_secret", "refresh_token"].map(|it| (it, field(it)));
            [&[("grant_type", "refresh_token")], &fields[..]].concat()
        }
        _ => return by_gcloud(attempt),
    };
    let url = parse(url).ok_or("the `token_uri` of Google's credentials is not a URL")?;
    let advice =
        "make a new key for the service account, or run `gcloud auth application-default login`";
    attempt.text(request::form(&url, &form)?, "/access_token", advice)
}

/// For federated, impersonated and machine identities.
fn by_gcloud(attempt: &Attempt) -> Result<String, String> {
    let holder = attempt.holder;
    let advice = holder.how_to_set("a service account's key as GOOGLE_CREDENTIALS");
    let named = holder.get("GOOGLE_CREDENTIALS");
    // `gcloud` would use another login than the one that is meant.
    if named.is_some_and(|it| it.starts_with('{')) {
        return Err(format!(
            "that kind of credentials works only from a file, with `gcloud`; {advice}"
        ));
    }
    let named = Vec::from_iter(named.map(|it| ("GOOGLE_APPLICATION_CREDENTIALS", it)));
    let words = [
        "gcloud",
        "auth",
        "application-default",
        "print-access-token",
    ];
    let token = attempt.login_by(&words, &named, &advice)?;
    Ok(String::from_utf8_lossy(&token).into())
}

fn assertion(account: &str, pem: &str, audience: &str) -> Option<String> {
    let body = String::from_iter(pem.lines().filter(|it| !it.starts_with('-')));
    let key = RsaKeyPair::from_pkcs8(&BASE64_STANDARD.decode(body).ok()?).ok()?;
    let now = jiff::Timestamp::now().as_second();
    let scope = "https://www.googleapis.com/auth/cloudkms";
    // A little early, for a clock that is ahead.
    let claims =
        json!({"iss": account, "scope": scope, "aud": audience, "iat": now - 30, "exp": now + 600});
    signed_jwt(&key, claims)
}
