//! Workload identity with the API server's real tokens, and a stand-in for the cloud.

use std::sync::mpsc;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};

use super::*;
use crate::support::http::{Server, respond};

#[test]
fn an_app_signs_in_to_a_registry_as_its_own_service_account() {
    let (t, (sender, tokens)) = (Test::new(), mpsc::channel());
    t.deployer();
    let open = t.registry();
    t.write("app.yaml", yaml(&[valued("pulled", "yes")]));
    let push = [
        "push",
        "--plain-http",
        &open.reference("shop:1"),
        "app.yaml",
    ];
    t.call("oras").args(push).run().succeeds();
    let storage = open.host.clone();
    let login = format!(
        "Basic {}",
        BASE64_STANDARD.encode("00000000-0000-0000-0000-000000000000:acr")
    );
    let azure = Server::start(move |request, client| match request.target.as_str() {
        "/corp/oauth2/v2.0/token" => {
            sender
                .send(String::from_utf8(request.body).unwrap())
                .unwrap();
            respond(client, 200, &[], br#"{"access_token": "entra"}"#)
        }
        "/oauth2/exchange" => respond(client, 200, &[], br#"{"refresh_token": "acr"}"#),
        path if request.headers.iter().any(|it| it.1 == login) => respond(
            client,
            307,
            &[&format!("location: http://{storage}{path}")],
            b"",
        ),
        _ => respond(client, 401, &["www-authenticate: Basic realm=it"], b""),
    });
    let host = azure.address.to_string();
    let cloud =
        json!({"authority": format!("http://{host}"), "tenant": "corp", "registries": [host]});
    t.write(
        "operator.json",
        json!({"minimumSyncPeriod": "1s", "clouds": {"azure": cloud}}).to_string(),
    );
    let _operator = t.operator(&["--config=operator.json"]);

    let app = app_from("shop", json!({"image": {"url": format!("{host}/shop:1")}}));
    t.apply(&[app.set("/spec/syncPeriod", "1s")]);
    await_reason(&t, "shop", "FetchFailed", "without credentials");
    let annotate = [
        "annotate",
        "serviceaccount/deployer",
        "azure.workload.identity/client-id=pull",
    ];
    t.kubectl(&annotate).run().succeeds();
    await_value(&t, "pulled", "yes");

    let forms = Vec::from_iter(tokens.try_iter());
    assert_eq!(forms.len(), 1);
    let claims = forms[0].rsplit('.').nth(1).unwrap();
    let claims: Value =
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).unwrap()).unwrap();
    assert_eq!(claims["aud"], json!(["api://AzureADTokenExchange"]));
    assert_eq!(
        claims["sub"],
        format!("system:serviceaccount:{}:deployer", t.namespace)
    );
}
