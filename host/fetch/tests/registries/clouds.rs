//! Workload identity, against stand-ins that check what each cloud's documentation asks for.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use belay_fetch::cloud::{Asking, Clouds, ServiceAccount};
use belay_fetch::{Credentials, ErrorKind, Network};
use serde_json::{Value, json};

use crate::http::Request;
use crate::support::*;

struct Account(&'static str, &'static [(&'static str, &'static str)]);

impl ServiceAccount for Account {
    fn name(&self) -> String {
        self.0.into()
    }

    fn annotations(&self) -> Asking<'_, BTreeMap<String, String>> {
        Box::pin(async {
            Ok(self
                .1
                .iter()
                .map(|(key, it)| (key.to_string(), it.to_string()))
                .collect())
        })
    }

    fn token<'a>(&'a self, audience: &'a str) -> Asking<'a, String> {
        Box::pin(async move { Ok(format!("token of {} for {audience}", self.0)) })
    }
}

/// All three clouds and their registry. They trust only `shop/deployer`.
fn cloud(request: &Request, _: usize) -> Answer {
    let form = BTreeMap::from_iter(form_urlencoded::parse(&request.body));
    let has = |key: &str, value: &str| form.get(key).is_some_and(|it| it == value);
    let proves = |key, audience| has(key, &format!("token of shop/deployer for {audience}"));
    let authorization = header(request, "authorization");
    let logins = [
        "AWS:ecr",
        "oauth2accesstoken:google",
        "00000000-0000-0000-0000-000000000000:acr",
    ];
    let is_known =
        |login: &&str| authorization == format!("Basic {}", BASE64_STANDARD.encode(login));
    let cluster = "https://container.googleapis.com/v1/projects/p/locations/l/clusters/c";
    let answer = match request.target.as_str() {
        "/sts" if proves("WebIdentityToken", "sts.amazonaws.com") && has("RoleArn", "pull") => {
            let keys =
                json!({"AccessKeyId": "ID", "SecretAccessKey": "key", "SessionToken": "session"});
            json!({"AssumeRoleWithWebIdentityResponse": {"AssumeRoleWithWebIdentityResult": {"Credentials": keys}}})
        }
        "/ecr"
            if authorization.contains("/eu-west-1/ecr/aws4_request")
                && header(request, "x-amz-security-token") == "session" =>
        {
            json!({"authorizationData": [{"authorizationToken": BASE64_STANDARD.encode(logins[0])}]})
        }
        "/v1/token"
            if proves("subject_token", "p.svc.id.goog")
                && has(
                    "audience",
                    &format!("identitynamespace:p.svc.id.goog:{cluster}"),
                ) =>
        {
            json!({"access_token": "federated"})
        }
        "/v1/projects/-/serviceAccounts/pull@p:generateAccessToken"
            if authorization == "Bearer federated" =>
        {
            json!({"accessToken": "google"})
        }
        "/corp/oauth2/v2.0/token"
            if proves("client_assertion", "api://AzureADTokenExchange")
                && has("client_id", "pull") =>
        {
            json!({"access_token": "entra"})
        }
        "/oauth2/exchange" if has("access_token", "entra") => json!({"refresh_token": "acr"}),
        _ if logins.iter().any(is_known) => return serve_chart(request),
        _ if request.method != "POST" => return bare(401, "www-authenticate: Basic realm=it"),
        _ => {
            let refusal = json!({"error_description": format!("not trusted: {form:?}")});
            return (400, String::new(), refusal.to_string().into());
        }
    };
    ok(answer.to_string())
}

#[tokio::test]
async fn a_service_account_signs_in_once_and_lends_nothing_to_another() {
    let server = StandIn::start(cloud);
    let (host, url) = (&server.host, format!("http://{}", server.host));
    let aws = json!({"sts": format!("{url}/sts"), "ecr": format!("{url}/ecr"), "region": "eu-west-1", "registries": [host]});
    let google = json!({"provider": "projects/p/locations/l/clusters/c", "sts": url, "iamCredentials": url, "registries": [host]});
    let azure = json!({"authority": url, "tenant": "corp", "registries": [host]});
    let cases: [(Value, &[_]); 3] = [
        (
            json!({"aws": aws}),
            &[("eks.amazonaws.com/role-arn", "pull")],
        ),
        (
            json!({"google": google}),
            &[("iam.gke.io/gcp-service-account", "pull@p")],
        ),
        (
            json!({"azure": azure}),
            &[("azure.workload.identity/client-id", "pull")],
        ),
    ];
    let location = chart(&format!("oci://{host}"), "1.0.0");
    for (settings, annotations) in cases {
        let parsed = serde_json::from_value(settings.clone()).unwrap();
        let (clouds, cache) = (Clouds::new(parsed, Network::default()).unwrap(), cache());
        let acting_as = |account| {
            fetcher(Credentials::default(), &cache).acting_as(clouds.identity(Arc::new(account)))
        };
        for exchanges in [2, 0] {
            sync(acting_as(Account("shop/deployer", annotations)), &location)
                .await
                .unwrap();
            let posts = server
                .take()
                .into_iter()
                .filter(|it| it.starts_with("POST"));
            assert_eq!(posts.count(), exchanges, "{settings}");
        }
        let pin = acting_as(Account("shop/deployer", annotations))
            .pin(&location)
            .await
            .unwrap();
        let error = acting_as(Account("other/deployer", annotations))
            .files(&location, &pin)
            .await
            .unwrap_err();
        let text = error.to_string();
        assert!(
            text.contains("ServiceAccount other/deployer") && text.contains("not trusted"),
            "{text}"
        );
        assert!(!text.contains("token of"), "{text}");
        let unknown = sync(acting_as(Account("shop/deployer", &[])), &location)
            .await
            .unwrap_err();
        assert_eq!(
            [error.kind(), unknown.kind()],
            [ErrorKind::Login; 2],
            "{unknown}"
        );
        server.take();
    }
}
