//! Flux's sources in registries and chart repositories, with their logins and signers.

use base64::prelude::*;
use belay_sdk::{Value, json};

use super::draft::{Data, Draft};
use super::range;
use super::tree::Resource;
use crate::value::Loose;

impl Draft<'_> {
    /// An OCIRepository that holds manifests.
    pub fn image(&mut self, source: &Resource) -> Result<Value, String> {
        let (spec, reference) = (source.spec(), &source.spec()["ref"]);
        let layer = &spec["layerSelector"];
        if layer["operation"] == "copy" {
            return Err(
                source.blame("`spec.layerSelector.operation: copy` is supported only for charts")
            );
        }
        let repository = spec["url"].text().trim_start_matches("oci://");
        let image = match (reference["digest"].text(), reference["semver"].text()) {
            ("", "") => {
                json!({"url": format!("{repository}:{}", reference["tag"].text_or("latest"))})
            }
            ("", range) => {
                let selection = range::selection(range).map_err(|it| source.blame(it))?;
                json!({"url": repository, "tagSelection": selection})
            }
            (digest, _) => json!({"url": format!("{repository}@{digest}")}),
        };
        self.log_in(source);
        Ok(json!({"image": image, "cosign": self.signers(source, &spec["verify"])?}))
    }

    /// An OCIRepository that holds a chart.
    pub fn artifact(&mut self, source: &Resource) -> Result<Value, String> {
        let (spec, reference) = (source.spec(), &source.spec()["ref"]);
        let tag = reference["tag"].text_or("latest");
        let version = reference["digest"].text_or(reference["semver"].text_or(tag));
        self.log_in(source);
        let cosign = self.signers(source, &spec["verify"])?;
        Ok(json!({"artifact": {"url": spec["url"], "version": version}, "cosign": cosign}))
    }

    /// `spec` is a HelmChart's, which `from` is or holds.
    pub fn chart(
        &mut self,
        from: &Resource,
        spec: &Value,
        repository: &Resource,
    ) -> Result<Value, String> {
        self.log_in(repository);
        let version = spec["version"].text_or("*");
        let chart = json!({"name": spec["chart"], "version": version, "repository": {"url": repository.spec()["url"]}});
        Ok(json!({"chart": chart, "cosign": self.signers(from, &spec["verify"])?}))
    }

    fn log_in(&mut self, source: &Resource) {
        let (spec, url) = (source.spec(), source.spec()["url"].text());
        let secret = match &spec["secretRef"] {
            Value::Null => None,
            reference => self.needed(&source.key_of("Secret", reference), false),
        };
        let login = secret.and_then(|it| login_for(url, &it));
        if login.is_some() || spec["insecure"] == true {
            let (username, password) = login.unwrap_or_default();
            let is_plain = spec["insecure"] == true;
            (self.made.logins).push(json!({"url": url, "username": username, "password": password, "plainHttp": is_plain}));
        }
    }

    fn signers(&mut self, from: &Resource, verify: &Value) -> Result<Vec<Value>, String> {
        if verify.is_null() {
            return Ok(Vec::new());
        }
        let signers = if verify["secretRef"].is_null() {
            let each = verify["matchOIDCIdentity"].items().iter().map(|it| {
                let issuer = wildcards(it["issuer"].text()).filter(|it| !it.contains('*'))?;
                Some(json!({"issuer": issuer, "subject": wildcards(it["subject"].text())?}))
            });
            // Leaving one out only accepts fewer signatures.
            Vec::from_iter(each.flatten())
        } else {
            let Some(keys) = self.needed(&from.key_of("Secret", &verify["secretRef"]), false)
            else {
                return Ok(Vec::new());
            };
            let keys = keys.iter().filter(|it| it.0.ends_with(".pub"));
            keys.map(|it| json!({"publicKey": it.1})).collect()
        };
        match signers.is_empty() {
            false => Ok(signers),
            true => Err(from.blame(
                "this `verify` is not supported: it needs a key named *.pub, or a `matchOIDCIdentity` \
                 with one issuer and no pattern but `.*` in its subject",
            )),
        }
    }
}

/// A regular expression as a pattern with `*` that matches no more than it does.
fn wildcards(expression: &str) -> Option<String> {
    let text = expression.trim_start_matches('^').trim_end_matches('$');
    let parts = text
        .split(".*")
        .map(|it| it.replace("\\.", ".").replace("\\/", "/"));
    let parts = Vec::from_iter(parts);
    let is_literal =
        |it: &String| !it.contains(['\\', '*', '+', '?', '(', '[', '{', '|', '^', '$']);
    (!text.is_empty() && parts.iter().all(is_literal)).then(|| parts.join("*"))
}

/// From a Secret with a Docker configuration, or with `username` and `password`.
fn login_for(url: &str, secret: &Data) -> Option<(String, String)> {
    let Some(config) = secret.get(".dockerconfigjson") else {
        let line = |key| Some(secret.get(key)?.trim_end_matches(['\r', '\n']).to_owned());
        return line("username").zip(line("password"));
    };
    let config: Value = serde_json::from_str(config).ok()?;
    let host = |url: &str| {
        let rest = url.split_once("://").map_or(url, |it| it.1);
        let host = rest.split('/').next().unwrap_or_default();
        host.replace("index.docker.io", "docker.io")
            .replace("registry-1.docker.io", "docker.io")
    };
    let (_, entry) = config["auths"]
        .entries()
        .find(|it| host(it.0) == host(url))?;
    if let Some(username) = entry["username"].as_str() {
        return Some((username.into(), entry["password"].text().into()));
    }
    let joined = String::from_utf8(BASE64_STANDARD.decode(entry["auth"].text()).ok()?).ok()?;
    joined.split_once(':').map(|it| (it.0.into(), it.1.into()))
}
