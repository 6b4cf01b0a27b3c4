//! Each server here is a stand-in on loopback, as are the clouds' programs.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use belay_keys::Keyring;
use serde_json::{Value, json};

use crate::support::{Desk, Pairs, Seen, StandIn, app, ok, opens, refuses, with};

const KEY: [u8; 32] = [0xfb; 32];

/// A user whose only programs are the desk's, so that no real one looks for a login.
fn user(desk: &Desk, common: Pairs, more: Pairs) -> Keyring {
    desk.user(
        &[&[("PATH", &*desk.path("bin"))], common, more].concat(),
        &[],
    )
}

/// Gives a token for any form, and the key for any other request but a forbidden one.
fn token_and_key_service(answer: Value) -> StandIn {
    StandIn::new(move |seen| match &seen.path {
        path if path.ends_with("/token") => ok(json!({"access_token": "issued"})),
        path if path.contains("forbidden") => (
            "403 No".into(),
            json!({"error": {"message": "not yours"}}).to_string(),
        ),
        _ => ok(answer.clone()),
    })
}

fn bearer(seen: &Seen) -> &str {
    seen.headers["authorization"]
        .strip_prefix("Bearer ")
        .unwrap()
}

#[test]
fn google_takes_each_kind_of_login() {
    let (desk, server) = (
        Desk::new(),
        token_and_key_service(json!({"plaintext": BASE64_STANDARD.encode(KEY)})),
    );
    let resource = "projects/p/locations/global/keyRings/r/cryptoKeys/k";
    let key = json!({"kind": "gcp_kms", "fields": {"resource_id": resource, "enc": "c2VhbGVk"}});
    let (endpoint, token_url) = (
        [("SOPS_GCP_KMS_ENDPOINT", &*server.url)],
        format!("{}/token", server.url),
    );
    let pem = desk.run("openssl genpkey -quiet -algorithm RSA | tee key.pem");
    let account = json!({"type": "service_account", "client_email": "a@b.test", "private_key": pem, "token_uri": token_url}).to_string();

    let in_secret = app(&[endpoint[0], ("sops.gcp-kms", &account)]);
    assert_eq!(opens(&in_secret, &key), KEY);
    let forbidden = with(&key, "resource_id", &format!("{resource}-forbidden"));
    refuses(
        &in_secret,
        &forbidden,
        &[
            resource,
            &server.url["http://".len()..],
            "not yours",
            "useToDecrypt",
        ],
    );
    let [login, decrypt, _] = &server.take()[..] else {
        panic!("one login is enough")
    };
    assert_eq!(
        (&decrypt.path, bearer(decrypt)),
        (&format!("/v1/{resource}:decrypt"), "issued")
    );
    assert_eq!(decrypt.json(), json!({"ciphertext": "c2VhbGVk"}));
    let assertion = &login.form()["assertion"];
    let (signed, signature) = assertion.rsplit_once('.').unwrap();
    std::fs::write(
        desk.path("signature"),
        BASE64_URL_SAFE_NO_PAD.decode(signature).unwrap(),
    )
    .unwrap();
    desk.run(&format!(
        "printf %s {signed} | openssl dgst -sha256 -prverify key.pem -signature signature"
    ));

    refuses(
        &user(&desk, &endpoint, &[]),
        &key,
        &["`gcloud` is not installed", "GOOGLE_CREDENTIALS"],
    );
    refuses(&app(&endpoint), &key, &["GOOGLE_CREDENTIALS in the Secret"]);
    refuses(
        &app(&[
            endpoint[0],
            ("GOOGLE_CREDENTIALS", &desk.write("a.json", &account)),
        ]),
        &key,
        &["not JSON"],
    );
    refuses(
        &in_secret,
        &with(&key, "resource_id", &resource.replace("/p/", "/../")),
        &["malformed"],
    );
    desk.program("gcloud", "echo printed");
    let person = json!({"type": "authorized_user", "refresh_token": "r", "token_uri": token_url});
    let person = desk.write("person.json", &person.to_string());
    let federated = desk.write("federated.json", r#"{"type": "external_account"}"#);
    for (variable, want) in [
        (("GOOGLE_OAUTH_ACCESS_TOKEN", "given"), "given"),
        (("GOOGLE_CREDENTIALS", &desk.path("a.json")), "issued"),
        (("GOOGLE_APPLICATION_CREDENTIALS", &person), "issued"),
        (("GOOGLE_APPLICATION_CREDENTIALS", &federated), "printed"),
    ] {
        opens(&user(&desk, &endpoint, &[variable]), &key);
        assert_eq!(bearer(&server.take().pop().unwrap()), want, "{variable:?}");
    }
}

#[test]
fn azure_is_asked_only_at_a_listed_vault() {
    let (desk, server) = (
        Desk::new(),
        token_and_key_service(json!({"value": BASE64_URL_SAFE_NO_PAD.encode(KEY)})),
    );
    let key = json!({"kind": "azure_kv", "fields": {"vault_url": server.url, "name": "k", "version": "1", "enc": "c2VhbGVk"}});
    let login = format!(
        "tenantId: t\nclientId: c\nclientSecret: s\nauthorityHost: {}",
        server.url
    );
    let (login, vaults) = (
        ("sops.azure-kv", &*login),
        ("BELAY_AZURE_VAULTS", &*server.url),
    );
    refuses(
        &app(&[login]),
        &key,
        &[&server.url, "put BELAY_AZURE_VAULTS"],
    );
    let (app, other) = (app(&[login, vaults]), StandIn::new(|_| ok(json!({}))));
    refuses(
        &app,
        &with(&key, "vault_url", &other.url),
        &["BELAY_AZURE_VAULTS"],
    );
    refuses(&app, &with(&key, "name", "../secrets"), &["malformed"]);
    assert!(server.take().is_empty() && other.take().is_empty());

    assert_eq!(opens(&app, &key), KEY);
    refuses(
        &app,
        &with(&key, "name", "forbidden"),
        &["keys/forbidden", "not yours", "Crypto User"],
    );
    let [login, decrypt, _] = &server.take()[..] else {
        panic!("one login is enough")
    };
    assert_eq!(
        (&*login.path, &*login.form()["client_secret"]),
        ("/t/oauth2/v2.0/token", "s")
    );
    assert_eq!(login.form()["scope"], "https://vault.azure.net/.default");
    assert_eq!(
        (&*decrypt.path, bearer(decrypt)),
        ("/keys/k/1/decrypt?api-version=7.4", "issued")
    );
    assert_eq!(
        decrypt.json(),
        json!({"alg": "RSA-OAEP-256", "value": "c2VhbGVk"})
    );

    let common = [
        vaults,
        ("AZURE_TENANT_ID", "t"),
        ("AZURE_CLIENT_ID", "c"),
        ("AZURE_AUTHORITY_HOST", &server.url),
    ];
    opens(
        &user(
            &desk,
            &common,
            &[("AZURE_FEDERATED_TOKEN_FILE", &desk.write("jwt", "signed\n"))],
        ),
        &key,
    );
    assert_eq!(server.take()[0].form()["client_assertion"], "signed");
    desk.program("az", "echo printed");
    opens(&user(&desk, &common, &[]), &key);
    assert_eq!(bearer(&server.take()[0]), "printed");
}

/// KMS, whose ciphertext is the plaintext, and STS.
fn aws_service() -> StandIn {
    StandIn::new(
        |seen| match seen.headers.get("x-amz-target").map(String::as_str) {
            Some("TrentService.Encrypt") => ok(json!({"CiphertextBlob": seen.json()["Plaintext"]})),
            Some(_) if seen.body.contains("forbidden") => (
                "400 No".into(),
                json!({"__type": "AccessDeniedException", "Message": "not yours"}).to_string(),
            ),
            Some(_) => ok(json!({"Plaintext": seen.json()["CiphertextBlob"]})),
            None => {
                let action = &seen.form()["Action"];
                let login = json!({"AccessKeyId": action, "SecretAccessKey": "s", "SessionToken": "session", "Expiration": 4e9});
                ok(
                    json!({format!("{action}Response"): {format!("{action}Result"): {"Credentials": login}}}),
                )
            }
        },
    )
}

#[test]
fn aws_is_asked_as_sops_asks_it() {
    let (desk, server) = (Desk::new(), aws_service());
    let arn = "arn:aws:kms:eu-west-1:1:key/a";
    let endpoint = [("AWS_ENDPOINT_URL", &*server.url)];
    let variables = [
        endpoint[0],
        ("AWS_ACCESS_KEY_ID", "id"),
        ("AWS_SECRET_ACCESS_KEY", "secret"),
    ];
    let sops = String::from_iter(variables.map(|(name, value)| format!("{name}={value} ")))
        + "AWS_EC2_METADATA_DISABLED=true sops";
    let key = desk.seal(
        "kms",
        &format!("{sops} encrypt --kms {arn} --encryption-context team:a --in-place a.json; cat"),
    );
    desk.run(&format!("{sops} decrypt a.json"));
    let theirs = server.take().pop().unwrap();
    let opened = opens(&user(&desk, &variables, &[]), &key);
    assert_eq!(BASE64_STANDARD.encode(opened), key["fields"]["enc"]);
    let ours = server.take().pop().unwrap();
    assert_eq!(ours.json(), theirs.json());
    for header in ["x-amz-target", "content-type"] {
        assert_eq!(ours.headers[header], theirs.headers[header]);
    }
    assert!(ours.headers["authorization"].contains("/eu-west-1/kms/aws4_request"));

    let signer = |keyring: Keyring, key: &Value| {
        opens(&keyring, key);
        let header = server.take().pop().unwrap().headers["authorization"].clone();
        header.split(['=', '/']).nth(1).unwrap().to_owned()
    };
    let flux = [
        endpoint[0],
        (
            "sops.aws-kms",
            "aws_access_key_id: flux\naws_secret_access_key: s",
        ),
    ];
    assert_eq!(signer(app(&flux), &key), "flux");
    assert_eq!(
        signer(app(&flux), &with(&key, "role", "arn:aws:iam::1:role/a")),
        "AssumeRole"
    );
    let web = [
        ("AWS_ROLE_ARN", "arn:aws:iam::1:role/a"),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", &desk.write("jwt", "signed")),
    ];
    assert_eq!(
        signer(user(&desk, &endpoint, &web), &key),
        "AssumeRoleWithWebIdentity"
    );
    refuses(
        &user(&desk, &endpoint, &[]),
        &key,
        &[arn, "`aws` is not installed", "AWS_ACCESS_KEY_ID"],
    );
    refuses(
        &app(&[endpoint[0], web[0], web[1]]),
        &key,
        &["there is no login", "in the Secret"],
    );
    desk.write(".aws/credentials", "[a]\naws_access_key_id=a\naws_secret_access_key=s\n[default]\r\naws_access_key_id = usual\r\naws_secret_access_key = s\r\n");
    assert_eq!(signer(user(&desk, &endpoint, &[]), &key), "usual");
    assert_eq!(
        signer(
            user(&desk, &variables, &[]),
            &with(&key, "aws_profile", "a")
        ),
        "a"
    );
    desk.program(
        "aws",
        r#"echo "{\"AccessKeyId\": \"${4#*=}\", \"SecretAccessKey\": \"s\"}""#,
    );
    assert_eq!(
        signer(user(&desk, &endpoint, &[("AWS_PROFILE", "sso")]), &key),
        "sso"
    );

    refuses(
        &app(&flux),
        &with(&key, "arn", &format!("{arn}-forbidden")),
        &["not yours", "kms:Decrypt"],
    );
    for region in ["a.test/", "s3", "s3-us-west-2", ""] {
        refuses(
            &app(&flux),
            &with(&key, "arn", &arn.replace("eu-west-1", region)),
            &["malformed"],
        );
    }
}
