//! Connects by a kubeconfig that someone else wrote.
//!
//! A kubeconfig can name commands to run and files to read. So a new one is made of the few
//! fields that do neither, and any other field of the chosen context is refused.

use belay_manifest::items;
use belay_proxy::Proxies;
use serde_json::{Map, Value, json};

use crate::connector::Permit;
use crate::kubeconfig::Config;
use crate::kubeconfig::file::{Kubeconfig, document};
use crate::{Cluster, Error};

const OF_CLUSTER: &[&str] = &["server", "tls-server-name", "certificate-authority-data"];
const OF_USER: &[&str] = &["token", "client-certificate-data", "client-key-data"];
const WITHOUT_EFFECT: &[&str] = &["extensions", "disable-compression"];

impl Cluster {
    /// `permit` judges each address before it is dialled. Makes no request yet.
    pub async fn connect_untrusted(
        kubeconfig: &[u8],
        context: Option<&str>,
        permit: Permit,
    ) -> Result<Self, Error> {
        let config = config(kubeconfig, context).map_err(Error::Kubeconfig)?;
        Self::open(config, Some(permit)).await
    }
}

/// Takes nothing from this machine. Its proxy would resolve a name out of the permit's sight.
fn config(kubeconfig: &[u8], context: Option<&str>) -> Result<Config, String> {
    let harmless = harmless(&document("kubeconfig", kubeconfig)?, context)?;
    let harmless = Kubeconfig::parse("kubeconfig", harmless.to_string().as_bytes())?;
    let context = harmless.current_context.clone();
    Config::of(harmless, context, "", Proxies::default())
}

fn harmless(given: &Value, context: Option<&str>) -> Result<Value, String> {
    let entry = |part: &str, name: &str| {
        let mut entries = items(&given[format!("{part}s")]).iter();
        let found = entries.find(|entry| entry["name"] == name);
        found
            .map(|entry| &entry[part])
            .ok_or_else(|| format!("it has no {part} `{name}`"))
    };
    let current = given["current-context"].as_str();
    let name = [context, current]
        .into_iter()
        .flatten()
        .find(|it| !it.is_empty());
    let name = name.ok_or("it has no current context")?;
    let context = entry("context", name)?;
    let part = |part: &str, allowed: &[&str]| {
        let mut kept = Map::new();
        let fields = entry(part, context[part].as_str().unwrap_or_default())?.as_object();
        for (key, value) in fields.into_iter().flatten() {
            if value == "" || value == false || WITHOUT_EFFECT.contains(&key.as_str()) {
                continue;
            }
            if !allowed.contains(&key.as_str()) {
                let allowed = allowed.join(", ");
                return Err(format!(
                    "its {part} has `{key}`, and may have only {allowed}"
                ));
            }
            kept.insert(key.clone(), value.clone());
        }
        Ok(Value::from(kept))
    };
    let (cluster, user) = (part("cluster", OF_CLUSTER)?, part("user", OF_USER)?);
    // Over plain HTTP it could reach a proxy beside this process, which adds its own credentials.
    if !(cluster["server"].as_str()).is_some_and(|url| url.starts_with("https://")) {
        return Err("its server must be an https:// URL".into());
    }
    let context = json!({"cluster": context["cluster"], "user": context["user"], "namespace": context["namespace"]});
    Ok(json!({
        "current-context": name,
        "contexts": [{"name": name, "context": context}],
        "clusters": [{"name": context["cluster"], "cluster": cluster}],
        "users": [{"name": context["user"], "user": user}],
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_fields_that_run_and_read_nothing_pass() {
        let cases = [
            ("a token", "user", json!({"token": "t"}), r#"{"token":"t"}"#),
            (
                "empty and idle fields",
                "user",
                json!({"tokenFile": "", "extensions": []}),
                r#""user":{}"#,
            ),
            (
                "a command",
                "user",
                json!({"token": "t", "exec": {}}),
                "has `exec`",
            ),
            (
                "a provider",
                "user",
                json!({"auth-provider": {}}),
                "has `auth-provider`",
            ),
            (
                "a token's file",
                "user",
                json!({"tokenFile": "t"}),
                "has `tokenFile`",
            ),
            (
                "a key's file",
                "user",
                json!({"client-key": "k"}),
                "has `client-key`",
            ),
            ("impersonation", "user", json!({"as": "other"}), "has `as`"),
            (
                "a CA's file",
                "cluster",
                json!({"certificate-authority": "c"}),
                "has `certificate-authority`",
            ),
            (
                "a proxy",
                "cluster",
                json!({"proxy-url": "p"}),
                "has `proxy-url`",
            ),
            (
                "no checks",
                "cluster",
                json!({"insecure-skip-tls-verify": true}),
                "has `insecure-skip",
            ),
            (
                "no TLS",
                "cluster",
                json!({"server": "http://localhost"}),
                "https://",
            ),
            (
                "a missing user",
                "context",
                json!({"cluster": "c", "user": "gone"}),
                "no user `gone`",
            ),
        ];
        for (name, part, fields, want) in cases {
            let mut given = json!({
                "current-context": "x",
                "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}, {"name": "unused"}],
                "clusters": [{"name": "c", "cluster": {"server": "https://localhost"}}],
                "users": [{"name": "u"}, {"name": "unused", "user": {"exec": {}}}],
            });
            given[format!("{part}s")][0][part] = fields;
            let got = harmless(&given, None).map_or_else(|it| it, |it| it.to_string());
            assert!(
                got.contains(want) && !got.contains("unused"),
                "{name}: {got}"
            );
        }
    }
}
