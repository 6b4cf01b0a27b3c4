//! Azure: a federated credential of an application or a managed identity.

use serde::Deserialize;

use super::{Call, Identity, configured, path_segment, text};
use crate::Failure;

pub(super) const CLIENT: &str = "azure.workload.identity/client-id";
const TENANT: &str = "azure.workload.identity/tenant-id";
const AUDIENCE: &str = "api://AzureADTokenExchange";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// For a ServiceAccount that names none.
    pub tenant: Option<String>,
    /// A URL, in place of that of the public cloud's Entra ID.
    pub authority: Option<String>,
    /// Further hosts that stand for Azure Container Registry.
    pub registries: Vec<String>,
}

impl Identity {
    /// For `scope`, such as `https://vault.azure.net/.default`, as the client that the
    /// ServiceAccount's annotation names.
    pub async fn azure_token(&self, scope: &str) -> Result<String, Failure> {
        let settings = configured(&self.clouds.settings.azure, "azure")?;
        let client = self.required(CLIENT).await?;
        let tenant = match self.annotation(TENANT).await?.or(settings.tenant.clone()) {
            Some(tenant) => tenant,
            None => self.required(TENANT).await?,
        };
        let authority = settings.authority.as_deref();
        let url = format!(
            "{}/{}/oauth2/v2.0/token",
            authority
                .unwrap_or("https://login.microsoftonline.com")
                .trim_end_matches('/'),
            path_segment("a tenant's ID", &tenant)?
        );
        let exchange = async {
            let token = self.account.token(AUDIENCE).await?;
            let form = [
                ("grant_type", "client_credentials"),
                ("client_id", &client),
                ("scope", scope),
                (
                    "client_assertion_type",
                    "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
                ),
                ("client_assertion", &token),
            ];
            (Call::form(&url, &form)?.hiding(&token))
                .send(self.network(), "/access_token")
                .await
        };
        Ok(text(&self.reused(&[&url, &client, scope], exchange).await?))
    }
}
