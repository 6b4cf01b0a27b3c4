//! Logins for the clouds' registries. A cloud's token goes only to a host of that cloud.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::json;

use super::{Call, Identity, Settings, aws, azure, configured, text};
use crate::Failure;
use crate::oci::{Login, Reference};

const ECR_ACTION: &str = "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken";
const ACR_SCOPE: &str = "https://containerregistry.azure.net/.default";
/// Tells the registry that the password is a refresh token.
const ACR_USER: &str = "00000000-0000-0000-0000-000000000000";

#[derive(Debug, PartialEq)]
enum Registry<'a> {
    Ecr { region: &'a str },
    Google,
    Acr,
}

fn registry<'a>(settings: &'a Settings, host: &'a str) -> Option<Registry<'a>> {
    let Settings { aws, google, azure } = settings;
    let is_among = |hosts: &[String]| hosts.iter().any(|it| it == host);
    if let Some(aws) = aws.as_ref().filter(|it| is_among(&it.registries)) {
        let region = aws.region.as_deref().unwrap_or("us-east-1");
        return Some(Registry::Ecr { region });
    }
    match Vec::from_iter(host.split('.'))[..] {
        _ if google.as_ref().is_some_and(|it| is_among(&it.registries)) => Some(Registry::Google),
        _ if azure.as_ref().is_some_and(|it| is_among(&it.registries)) => Some(Registry::Acr),
        [_, "dkr", "ecr" | "ecr-fips", region, "amazonaws", "com"]
        | [_, "dkr", "ecr", region, "amazonaws", "com", "cn"]
        | [_, "dkr-ecr" | "dkr-ecr-fips", region, "on", "aws"]
            if aws.is_some() && aws::is_region(region) =>
        {
            Some(Registry::Ecr { region })
        }
        ["gcr", "io"] | [_, "gcr", "io"] | [_, "pkg", "dev"] if google.is_some() => {
            Some(Registry::Google)
        }
        [_, "azurecr", "io" | "cn" | "us"] if azure.is_some() => Some(Registry::Acr),
        _ => None,
    }
}

impl Identity {
    /// Whether the registry is of a cloud that is configured.
    pub(crate) fn may_know(&self, reference: &Reference) -> bool {
        registry(&self.clouds.settings, reference.registry()).is_some()
    }

    /// `None` if the ServiceAccount has no identity in the registry's cloud.
    pub(crate) async fn login(&self, reference: &Reference) -> Result<Option<Login>, Failure> {
        let login = async {
            Ok(
                match registry(&self.clouds.settings, reference.registry()) {
                    Some(Registry::Ecr { region })
                        if self.annotation(aws::ROLE).await?.is_some() =>
                    {
                        Some(("AWS", self.ecr_password(region).await?))
                    }
                    Some(Registry::Google) => {
                        Some(("oauth2accesstoken", self.google_token().await?))
                    }
                    Some(Registry::Acr) if self.annotation(azure::CLIENT).await?.is_some() => {
                        Some((ACR_USER, self.acr_password(reference).await?))
                    }
                    _ => None,
                },
            )
        };
        let login = login.await.map_err(|failure: Failure| {
            failure.reworded(|it| {
                format!("cannot sign in as the ServiceAccount {}: {it}", self.name())
            })
        })?;
        Ok(login.map(|(user, password)| Login::Password {
            user: user.into(),
            password,
        }))
    }

    async fn ecr_password(&self, region: &str) -> Result<String, Failure> {
        let settings = configured(&self.clouds.settings.aws, "aws")?;
        let url = (settings.ecr.clone()).map_or_else(|| aws::endpoint("api.ecr", region), Ok)?;
        let keys = self.aws_keys(region).await?;
        let call = Call::aws(&url, ECR_ACTION, &json!({}))?;
        let call = call.signed(&keys, region, "ecr", Timestamp::now());
        let ask = call.send(self.network(), "/authorizationData/0/authorizationToken");
        let token = self.reused(&[&url, region, &keys.id], ask).await?;
        let pair = BASE64_STANDARD.decode(text(&token)).unwrap_or_default();
        let password = str::from_utf8(&pair)
            .ok()
            .and_then(|it| it.strip_prefix("AWS:"));
        Ok(password.ok_or("ECR's token is not a login")?.into())
    }

    async fn acr_password(&self, reference: &Reference) -> Result<String, Failure> {
        let (host, token) = (reference.registry(), self.azure_token(ACR_SCOPE).await?);
        let scheme = if reference.is_loopback() {
            "http"
        } else {
            "https"
        };
        let form = [
            ("grant_type", "access_token"),
            ("service", host),
            ("access_token", &token),
        ];
        let call = Call::form(&format!("{scheme}://{host}/oauth2/exchange"), &form)?;
        let ask = call.hiding(&token).send(self.network(), "/refresh_token");
        Ok(text(&self.reused(&[host, &token], ask).await?))
    }
}

#[cfg(test)]
mod tests {
    use super::Registry::{Acr, Ecr, Google};
    use super::*;

    #[test]
    fn only_a_configured_clouds_own_hosts_get_its_tokens() {
        let all = json!({"aws": {}, "google": {"registries": ["mirror.test"]}, "azure": {}});
        let all = serde_json::from_value(all).unwrap();
        let ecr = |region| Some(Ecr { region });
        for (host, want) in [
            ("1.dkr.ecr.eu-west-1.amazonaws.com", ecr("eu-west-1")),
            ("1.dkr.ecr.cn-north-1.amazonaws.com.cn", ecr("cn-north-1")),
            ("1.dkr-ecr.us-gov-west-1.on.aws", ecr("us-gov-west-1")),
            ("1.dkr.ecr.s3-us-west-2.amazonaws.com", None),
            ("1.dkr.ecr.eu-west-1.amazonaws.com.a.test", None),
            ("europe-docker.pkg.dev", Some(Google)),
            ("eu.gcr.io", Some(Google)),
            ("mirror.test", Some(Google)),
            ("notgcr.io", None),
            ("team.azurecr.io", Some(Acr)),
            ("team.azurecr.io:8443", None),
        ] {
            assert_eq!(registry(&all, host), want, "{host}");
            assert_eq!(registry(&Settings::default(), host), None, "{host}");
        }
    }
}
