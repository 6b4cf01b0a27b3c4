//! Google Cloud: workload identity federation, on GKE or elsewhere.

use serde::Deserialize;
use serde_json::json;

use super::{Call, Identity, configured, path_segment, text};
use crate::ErrorKind::Setting;
use crate::Failure;

const IMPERSONATED: &str = "iam.gke.io/gcp-service-account";
const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    /// What vouches for this cluster's tokens: a GKE cluster or a pool's provider, by its full name.
    pub provider: String,
    /// URLs, in place of Google's.
    pub sts: Option<String>,
    pub iam_credentials: Option<String>,
    /// Further hosts that stand for Artifact Registry.
    pub registries: Vec<String>,
}

impl Settings {
    /// That of the ServiceAccount's token, and that of the exchange.
    pub(super) fn audiences(&self) -> Result<(String, String), Failure> {
        let name = &self.provider;
        match Vec::from_iter(name.split('/'))[..] {
            ["projects", project, "locations", _, "clusters", _] => {
                let pool = format!("{project}.svc.id.goog");
                let cluster = format!("https://container.googleapis.com/v1/{name}");
                Ok((pool.clone(), format!("identitynamespace:{pool}:{cluster}")))
            }
            [
                "projects",
                _,
                "locations",
                _,
                "workloadIdentityPools",
                _,
                "providers",
                _,
            ] => {
                let audience = format!("//iam.googleapis.com/{name}");
                Ok((audience.clone(), audience))
            }
            _ => Err(Setting.because(
                "`clouds.google.provider` must be projects/P/locations/L/clusters/C, \
                 or projects/N/locations/global/workloadIdentityPools/P/providers/R",
            )),
        }
    }
}

impl Identity {
    /// The ServiceAccount's own, or that of the Google account that its annotation names.
    pub async fn google_token(&self) -> Result<String, Failure> {
        let settings = configured(&self.clouds.settings.google, "google")?;
        let other = self.annotation(IMPERSONATED).await?;
        let exchange = async {
            let (own, audience) = settings.audiences()?;
            let token = self.account.token(&own).await?;
            let form = [
                (
                    "grant_type",
                    "urn:ietf:params:oauth:grant-type:token-exchange",
                ),
                ("audience", &audience),
                ("scope", SCOPE),
                (
                    "requested_token_type",
                    "urn:ietf:params:oauth:token-type:access_token",
                ),
                ("subject_token_type", "urn:ietf:params:oauth:token-type:jwt"),
                ("subject_token", &token),
            ];
            let sts = settings
                .sts
                .as_deref()
                .unwrap_or("https://sts.googleapis.com");
            let call = Call::form(&format!("{}/v1/token", sts.trim_end_matches('/')), &form)?;
            let federated = call
                .hiding(&token)
                .send(self.network(), "/access_token")
                .await?;
            let Some(other) = &other else {
                return Ok(federated);
            };
            let iam = settings.iam_credentials.as_deref();
            let url = format!(
                "{}/v1/projects/-/serviceAccounts/{}:generateAccessToken",
                iam.unwrap_or("https://iamcredentials.googleapis.com")
                    .trim_end_matches('/'),
                path_segment("the address of a service account", other)?
            );
            let call = Call::json(&url, &json!({"scope": [SCOPE]}))?.bearer(&text(&federated));
            call.send(self.network(), "/accessToken").await
        };
        let purpose = ["google", other.as_deref().unwrap_or_default()];
        Ok(text(&self.reused(&purpose, exchange).await?))
    }
}
