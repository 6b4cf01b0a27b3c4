//! `plugin install --key`, against signatures made by the real cosign.

use serde_json::json;

use super::shipping::{digest_of, inspect, install, installs_nothing, oras, prepared, push};
use crate::support::Test;
use crate::support::http::{Server, respond};
use crate::support::process::Call;

pub(super) const BUNDLE: &str = "--new-bundle-format=true";
const CLASSIC: &str = "--new-bundle-format=false";
/// Without these, cosign would call Sigstore's public services.
const OFFLINE: [&str; 3] = ["--yes", "--use-signing-config=false", "--tlog-upload=false"];

fn cosign(test: &Test, args: &[&str]) -> Call {
    test.call("cosign").args(args).env("COSIGN_PASSWORD", "")
}

/// Writes `NAME.key` and `NAME.pub`.
pub(super) fn key_pair(test: &Test, name: &str) {
    let generate = cosign(test, &["generate-key-pair", "--output-key-prefix", name]);
    generate.run().succeeds();
}

pub(super) fn sign(test: &Test, key: &str, pinned: &str, format: &str) {
    let sign = cosign(test, &["sign", &format!("--key={key}.key"), format, pinned]);
    sign.args(OFFLINE).run().succeeds();
}

/// Where cosign keeps the signatures of `pinned`.
fn signature_tag(pinned: &str, format: &str) -> String {
    let suffix = if format == CLASSIC { ".sig" } else { "" };
    format!("{}{suffix}", digest_of(pinned).replace(':', "-"))
}

fn only_the_keys_own_signature_of_this_digest_counts(format: &str) {
    let test = prepared();
    let registry = test.registry();
    key_pair(&test, "author");
    key_pair(&test, "stranger");
    let verified = |reference: &str| install(&test, reference).arg("--key=author.pub");
    let tagged = registry.reference("rule:1");
    let pinned = push(&test, "rule", &tagged);
    installs_nothing(&test, verified(&tagged), "no cosign signature");
    sign(&test, "stranger", &pinned, format);
    installs_nothing(&test, verified(&tagged), "not with this key");
    sign(&test, "author", &pinned, format);

    let other = push(&test, "templater", &registry.reference("rule:2"));
    let signatures = registry.reference(&format!("rule:{}", signature_tag(&pinned, format)));
    oras(
        &test,
        &[
            "tag",
            "--plain-http",
            &signatures,
            &signature_tag(&other, format),
        ],
    );
    installs_nothing(&test, verified(&other), "for something else");

    verified(&tagged)
        .run()
        .succeeds()
        .stdout_has("signature verified");
    assert!(inspect(&test, "rule")["key"].is_string());
}

#[test]
fn under_the_classic_tag() {
    only_the_keys_own_signature_of_this_digest_counts(CLASSIC);
}

#[test]
fn in_a_bundle() {
    only_the_keys_own_signature_of_this_digest_counts(BUNDLE);
}

/// The real registry is too old to list referrers, so a stand-in in front of it does.
#[test]
fn a_bundle_is_found_through_the_referrers_api() {
    let test = prepared();
    let registry = test.registry();
    let pinned = push(&test, "rule", &registry.reference("rule:1"));
    key_pair(&test, "author");
    sign(&test, "author", &pinned, BUNDLE);
    let tag = signature_tag(&pinned, BUNDLE);
    let listed = registry.reference(&format!("rule:{tag}"));
    let index = oras(&test, &["manifest", "fetch", "--plain-http", &listed]).stdout;
    let (real, first_page) = (
        registry.host.clone(),
        format!("/referrers/{}", digest_of(&pinned)),
    );
    let front = Server::start(move |request, client| match request.target.as_str() {
        path if path.ends_with(&first_page) => {
            let next = "link: </v2/rule/more>; rel=\"next\"";
            respond(client, 200, &[next], br#"{"manifests": null}"#)
        }
        "/v2/rule/more" => respond(client, 200, &[], index.as_bytes()),
        path if path.ends_with(&tag) => respond(client, 404, &[], b""),
        path => respond(
            client,
            307,
            &[&format!("location: http://{real}{path}")],
            b"",
        ),
    });
    let install = install(&test, &format!("{}/rule:1", front.address));
    install.arg("--key=author.pub").run().succeeds();
}

#[test]
fn an_attestation_is_no_signature() {
    let test = prepared();
    let registry = test.registry();
    let pinned = push(&test, "rule", &registry.reference("rule:1"));
    key_pair(&test, "author");
    test.write("scan.json", json!({"safe": false}).to_string());
    let attest = cosign(
        &test,
        &[
            "attest",
            "--key=author.key",
            "--predicate=scan.json",
            &pinned,
        ],
    );
    attest.args(OFFLINE).run().succeeds();
    let install = install(&test, &pinned).arg("--key=author.pub");
    installs_nothing(&test, install, "no cosign signature");
}

#[test]
fn an_rsa_key_works_and_an_unusable_key_is_named() {
    let test = prepared();
    let registry = test.registry();
    let pinned = push(&test, "rule", &registry.reference("rule:1"));
    for command in [
        "genpkey -algorithm RSA -out rsa.pem",
        "genpkey -algorithm ED448 -out odd.pem",
        "pkey -in odd.pem -pubout -out odd.pub",
    ] {
        test.call("openssl")
            .args(command.split(' '))
            .run()
            .succeeds();
    }
    let import = [
        "import-key-pair",
        "--key=rsa.pem",
        "--output-key-prefix=rsa",
    ];
    cosign(&test, &import).run().succeeds();
    sign(&test, "rsa", &pinned, BUNDLE);
    let with = |key: &str| install(&test, &pinned).args(["--key", key]);
    installs_nothing(&test, with("missing.pub"), "missing.pub");
    installs_nothing(&test, with("rsa.key"), "BEGIN PUBLIC KEY");
    installs_nothing(&test, with("odd.pub"), "it is not ECDSA");
    let pem = std::fs::read_to_string(test.path("rsa.pub")).unwrap();
    test.write(
        "saved.pub",
        format!("\u{feff}{}", pem.replace('\n', "\r\n")),
    );
    with("saved.pub").run().succeeds();
}

#[test]
fn a_source_is_used_only_with_the_signature_that_a_flag_or_its_app_requires() {
    let test = Test::offline();
    let registry = test.registry();
    ["author", "other"]
        .into_iter()
        .for_each(|name| key_pair(&test, name));
    test.write(
        "a.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}",
    );
    let push = [
        "push",
        "--format=json",
        "--plain-http",
        &registry.reference("shop:1.0.0"),
        "a.yaml",
    ];
    let pushed = test.call("oras").args(push).run().succeeds().json();
    sign(
        &test,
        "author",
        pushed["reference"].as_str().unwrap(),
        BUNDLE,
    );

    let source = format!("oci://{}", registry.reference("shop"));
    let by_flag = |source: &str, flags: &str| {
        test.belay(&["render", "-f", source])
            .args(flags.split(' '))
            .run()
    };
    by_flag(&source, "--cosign-key=author.pub").succeeds();
    test.write(
        "root.json",
        r#"{"certificateAuthorities": [{}], "tlogs": [{}]}"#,
    );
    let keyless =
        "--cosign-issuer=https://a.test --cosign-subject=me@a.test --trusted-root=root.json";
    by_flag(&source, keyless)
        .fails()
        .stderr_has("with a key, and no certificate");
    by_flag(&source, "--cosign-key=other.pub")
        .fails()
        .stderr_has("not with this key")
        .stderr_has("hint: ");
    by_flag("a.yaml", "--cosign-key=author.pub")
        .fails()
        .stderr_has("no source is in a registry");
    let install = test.belay(&["plugin", "install", &registry.reference("shop:1.0.0")]);
    install
        .args(keyless.split(' '))
        .run()
        .fails()
        .stderr_has("no certificate");

    let by_app = |name: &str| {
        let key = std::fs::read_to_string(test.path(&format!("{name}.pub"))).unwrap();
        let fetch = serde_json::json!({"image": {"url": registry.reference("shop:1.0.0")}, "cosign": [{"publicKey": key}]});
        let app = format!(
            "{{apiVersion: belay.dev/v1alpha1, kind: App, metadata: {{name: shop}}, \
             spec: {{serviceAccountName: deployer, fetch: [{fetch}]}}}}"
        );
        test.write("app.yaml", app);
        test.belay(&["render", "--app-file=app.yaml"]).run()
    };
    by_app("author").succeeds();
    by_app("other")
        .fails()
        .stderr_has("spec.fetch[0]")
        .stderr_has("not with this key");
}
