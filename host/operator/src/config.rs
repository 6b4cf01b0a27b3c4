//! The operator's configuration file.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use belay_fetch::oci::TrustedRoot;
use belay_manifest::{Reader, decode};
use belay_pipeline::input::{AddressPolicy, AllowedPlugin, Proxies, Settings};
use belay_spec::{Options, Span};
use serde::Deserialize;
use serde_json::Value;

use crate::{catalog, packaging, schema};

/// Every key is optional, and an unknown one is an error.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    concurrency: Option<u16>,
    memory_budget: Option<MemoryBudget>,
    default_sync_period: Option<Span>,
    minimum_sync_period: Option<Span>,
    fetch_timeout: Option<Span>,
    /// The defaults of every App.
    deploy: Options,
    plugins: Vec<AllowedPlugin>,
    addresses: AddressPolicy,
    ca_certs: String,
    http_proxy: Option<String>,
    https_proxy: Option<String>,
    no_proxy: Option<String>,
    #[serde(rename = "dangerousSkipTLSVerify")]
    dangerous_skip_tls_verify: Vec<String>,
    #[serde(rename = "plainHTTPRegistries")]
    plain_http_registries: Vec<String>,
    pub(crate) clouds: belay_fetch::cloud::Settings,
    trusted_root: Option<TrustedRoot>,
    pub(crate) packaging: packaging::Settings,
    pub(crate) giantswarm: catalog::Settings,
    /// The file as it was read, to be installed.
    #[serde(skip)]
    pub(crate) source: Option<Value>,
}

/// In bytes.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct MemoryBudget(usize);

impl TryFrom<String> for MemoryBudget {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        let bytes = [("Mi", 20), ("Gi", 30)]
            .into_iter()
            .find_map(|(unit, shift)| {
                let number: f64 = text.strip_suffix(unit)?.parse().ok()?;
                Some(number * f64::from(1 << shift))
            });
        // With less, not even a small chart could be rendered.
        let bytes = bytes.filter(|it| (f64::from(128 << 20)..1e15).contains(it));
        let bytes = bytes
            .with_context(|| format!("`{text}` is not a size of 128Mi or more, such as 4Gi"))?;
        Ok(Self(bytes as usize))
    }
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let config = belay_budget::read_file(path).map_err(Into::into);
        let config = config.and_then(|bytes| Self::parse(&name, &bytes));
        config.with_context(|| format!("cannot use the configuration `{name}`"))
    }

    fn parse(name: &str, bytes: &[u8]) -> Result<Self> {
        let mut documents = Reader::new(false).values(name, &decode(name, bytes)?)?;
        ensure!(documents.len() < 2, "it has more than one document");
        let source = documents.pop();
        let config: Self = schema::parse("", source.as_ref().unwrap_or(&Value::Null))?;
        ensure!(
            config.concurrency != Some(0),
            "concurrency: it must be 1 or more"
        );
        ensure!(
            config
                .minimum_sync_period
                .is_none_or(|it| it.0 >= Duration::from_secs(1)),
            "minimumSyncPeriod: it must be 1s or more"
        );
        ensure!(
            config.deploy.allow_data_loss != Some(true),
            "deploy.allowDataLoss: only an App can say that, for itself"
        );
        config.clouds.check()?;
        config.packaging.check()?;
        config.giantswarm.check()?;
        Ok(Self { source, ..config })
    }

    pub(crate) fn concurrency(&self) -> usize {
        self.concurrency.unwrap_or(16).into()
    }

    /// By default, one run's half has room for a plugin at its limit.
    pub(crate) fn memory_budget(&self) -> usize {
        self.memory_budget.map_or(2 << 30, |it| it.0)
    }

    /// The period for a resource that asks for `wanted`.
    pub(crate) fn sync_period(&self, wanted: Option<Span>) -> Duration {
        let or_usual = |span: Option<Span>| span.map_or(Duration::from_secs(30), |it| it.0);
        or_usual(wanted.or(self.default_sync_period)).max(or_usual(self.minimum_sync_period))
    }

    pub(crate) fn sources(&self) -> Settings {
        let mut usual = Settings::default();
        let network = &mut usual.network;
        network.policy = Some(self.addresses.clone());
        network.authorities.clone_from(&self.ca_certs);
        network
            .unverified_hosts
            .clone_from(&self.dangerous_skip_tls_verify);
        (network.plain_http_registries).clone_from(&self.plain_http_registries);
        let proxies = [&self.http_proxy, &self.https_proxy, &self.no_proxy];
        if proxies.iter().any(|it| it.is_some()) {
            let [http, https, except] = proxies.map(|it| it.clone().unwrap_or_default());
            network.proxies = Some(Proxies {
                http,
                https,
                except,
            });
        }
        Settings {
            timeout: self.fetch_timeout.map_or(usual.timeout, |it| it.0),
            allowed_plugins: self.plugins.clone(),
            clouds: self.clouds.clone(),
            trusted_root: self.trusted_root.clone(),
            ..usual
        }
    }

    /// An App's own options, and the operator's where it sets none.
    pub(crate) fn options(&self, own: Options) -> Options {
        (own.over(self.deploy.clone())).over(belay_dialects::resource_defaults())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_configuration_is_read_as_people_save_it_or_refused_by_name() {
        let cases = [
            ("empty", "", "30s"),
            ("only comments", "# none yet\n---\n", "30s"),
            ("from Windows", "\u{feff}defaultSyncPeriod: 1.5m\r\n", "90s"),
            (
                "JSON, with a null",
                r#"{"minimumSyncPeriod": "1h", "deploy": null}"#,
                "3600s",
            ),
            ("below the minimum", "defaultSyncPeriod: 5s", "30s"),
            (
                "a misspelt key",
                "deploy: {waitTimout: 1m}",
                "unknown field `waitTimout`",
            ),
            (
                "a bad duration",
                "fetchTimeout: soon",
                "fetchTimeout: `soon` is not a duration",
            ),
            ("a budget", "memoryBudget: 1.5Gi", "30s"),
            ("too small a budget", "memoryBudget: 2Mi", "128Mi or more"),
            (
                "a budget without a unit",
                "memoryBudget: '2'",
                "such as 4Gi",
            ),
            (
                "no root",
                "trustedRoot: '{}'",
                "not a Sigstore trusted root",
            ),
            (
                "no provider",
                "clouds: {google: {}}",
                "clouds.google.provider",
            ),
            ("no workers", "concurrency: 0", "1 or more"),
            (
                "polling without pause",
                "minimumSyncPeriod: 0s",
                "1s or more",
            ),
            ("two documents", "{}\n---\n{}", "more than one"),
        ];
        for (name, text, want) in cases {
            let got = Config::parse("file", text.as_bytes()).map_or_else(
                |it| it.to_string(),
                |it| format!("{:?}", it.sync_period(None)),
            );
            assert!(got.contains(want), "{name}: {got}");
        }
    }
}
