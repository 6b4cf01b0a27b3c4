//! Required signatures, in a real registry. The keyless ones are of a Sigstore that the test makes.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use belay_fetch::oci::{Anonymous, Blob, Client, Digest, Keyless, PublicKey, Signer, TrustedRoot};
use belay_fetch::{ErrorKind, Location};
use serde_json::{Value, json};

use crate::support::*;

const ISSUER: &str = "https://issuer.test";
const WORKFLOW: &str = "https://git.test/team/db/release.yaml@refs/tags/v1";
const PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
const STATEMENT: &str = "application/vnd.in-toto+json";

/// What is wrong with the signature, or nothing.
async fn verdict(location: &Location, signer: &Signer) -> String {
    let fetcher = anonymous();
    let pin = fetcher.pin(location).await.expect("the chart is there");
    let error = fetcher
        .verify(location, &pin, std::slice::from_ref(signer))
        .await
        .err();
    assert!(
        error
            .as_ref()
            .is_none_or(|it| it.kind() == ErrorKind::Policy),
        "{error:?}"
    );
    error.map(|it| it.to_string()).unwrap_or_default()
}

#[tokio::test]
async fn a_chart_must_be_signed_with_the_key() {
    let directory = tempfile::tempdir().unwrap();
    let registry = Registry::start(directory.path(), json!({}));
    let (host, digest) = (&registry.host, registry.push_chart("1.0.0").await);
    registry.push_chart("2.0.0").await;
    let script = format!(
        "cosign generate-key-pair
         cosign sign --yes --key cosign.key --new-bundle-format=false \
           --use-signing-config=false --tlog-upload=false {host}/db@{digest}; cat cosign.pub"
    );
    let pem = String::from_utf8(run(directory.path(), &script)).unwrap();
    let key = Signer::Key(PublicKey::parse("cosign.pub", &pem).unwrap());
    let url = format!("oci://{host}");
    assert_eq!(verdict(&chart(&url, "^1"), &key).await, "");
    assert!(
        verdict(&chart(&url, "*"), &key)
            .await
            .contains("no cosign signature")
    );

    let repository = StandIn::start(|_, _| ok("entries: {db: [{version: 1.0.0, urls: [db.tgz]}]}"));
    let listed = chart(&format!("http://{}", repository.host), "");
    assert!(
        verdict(&listed, &key)
            .await
            .contains("only what is in an OCI registry")
    );
}

/// An authority, a log and a signer, each with a `.key` and a `.pem`, and a `stranger` like them.
struct Sigstore<'a>(&'a Path);

/// How one signature is made.
#[derive(Clone, Copy)]
struct Signing {
    key: &'static str,
    certificate: &'static str,
    log: &'static str,
    /// In days from now. The certificate lasts for one.
    logged_in: i64,
    logs_another: bool,
}

const HONEST: Signing = Signing {
    key: "signer",
    certificate: "signer",
    log: "log",
    logged_in: 0,
    logs_another: false,
};

fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

impl Sigstore<'_> {
    fn make(&self) -> Value {
        let new = "openssl req -config /dev/null -x509 -noenc -days 1 -newkey ec -pkeyopt ec_paramgen_curve:P-256";
        let leaf = format!(
            "{new} -subj /O=signer -addext subjectAltName=critical,URI:{WORKFLOW} \
             -addext keyUsage=critical,digitalSignature -addext extendedKeyUsage=codeSigning \
             -addext 1.3.6.1.4.1.57264.1.8=ASN1:UTF8String:{ISSUER}"
        );
        run(self.0, &format!(
            "for it in ca log other; do
               {new} -subj /CN=$it -addext basicConstraints=critical,CA:true -keyout $it.key -out $it.pem
             done
             {leaf} -CA ca.pem -CAkey ca.key -keyout signer.key -out signer.pem
             {leaf} -CA other.pem -CAkey other.key -keyout stranger.key -out stranger.pem"
        ));
        let always = json!({"start": "2020-01-01T00:00:00Z"});
        let key = json!({"rawBytes": base64(self.log_key()), "keyDetails": "PKIX_ECDSA_P256_SHA_256", "validFor": always});
        json!({
            "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
            "certificateAuthorities": [{"certChain": {"certificates": [self.raw("ca")]}, "validFor": always}],
            "tlogs": [{"baseUrl": "https://log.invalid", "hashAlgorithm": "SHA2_256", "publicKey": key, "logId": self.log_id()}],
        })
    }

    fn log_key(&self) -> Vec<u8> {
        run(self.0, "openssl pkey -in log.key -pubout -outform DER")
    }

    fn log_id(&self) -> Value {
        json!({"keyId": base64(hex::decode(Digest::of(&self.log_key()).hex()).expect("it is hex"))})
    }

    fn raw(&self, name: &str) -> Value {
        json!({"rawBytes": base64(run(self.0, &format!("openssl x509 -in {name}.pem -outform DER")))})
    }

    fn pem(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.join(format!("{name}.pem"))).expect("it was made")
    }

    fn sign(&self, key: &str, message: &str) -> String {
        std::fs::write(self.0.join("message"), message).expect("it is writable");
        base64(run(
            self.0,
            &format!("openssl dgst -sha256 -sign {key}.key message"),
        ))
    }

    /// The entry as the log signs it, and the signature.
    fn log(&self, how: Signing, kind: &str, spec: Value) -> (Value, String) {
        let body = base64(json!({"apiVersion": "0.0.1", "kind": kind, "spec": spec}).to_string());
        let time = jiff::Timestamp::now().as_second() + how.logged_in * 86_400;
        let log = Digest::of(&self.log_key());
        let entry =
            json!({"body": body, "integratedTime": time, "logID": log.hex(), "logIndex": 7});
        let signature = self.sign(how.log, &entry.to_string());
        (entry, signature)
    }

    /// A layer's media type, content and annotations.
    fn classic(&self, how: Signing, subject: &Digest) -> (&'static str, String, Value) {
        let payload =
            json!({"critical": {"image": {"docker-manifest-digest": subject}}}).to_string();
        let (signature, pem) = (self.sign(how.key, &payload), self.pem(how.certificate));
        let logged = if how.logs_another {
            self.sign(how.key, &payload)
        } else {
            signature.clone()
        };
        let spec = json!({"data": {"hash": hash(&payload)}, "signature": {"content": logged, "publicKey": {"content": base64(&pem)}}});
        let (entry, promise) = self.log(how, "hashedrekord", spec);
        let annotations = json!({
            "dev.cosignproject.cosign/signature": signature,
            "dev.sigstore.cosign/certificate": pem,
            "dev.sigstore.cosign/bundle": json!({"SignedEntryTimestamp": promise, "Payload": entry}).to_string(),
        });
        (
            "application/vnd.dev.cosign.simplesigning.v1+json",
            payload,
            annotations,
        )
    }

    fn bundle(&self, how: Signing, subject: &Digest) -> (&'static str, String, Value) {
        let subjects = json!([{"digest": {"sha256": subject.hex()}}]);
        let payload = json!({"_type": "https://in-toto.io/Statement/v1", "subject": subjects, "predicateType": PREDICATE, "predicate": {}}).to_string();
        let message = format!(
            "DSSEv1 {} {STATEMENT} {} {payload}",
            STATEMENT.len(),
            payload.len()
        );
        let signature = self.sign(how.key, &message);
        let logged = if how.logs_another {
            self.sign(how.key, &message)
        } else {
            signature.clone()
        };
        let envelope = json!({"payload": base64(&payload), "payloadType": STATEMENT, "signatures": [{"sig": signature}]});
        let signatures =
            json!([{"signature": logged, "verifier": base64(self.pem(how.certificate))}]);
        let spec = json!({"envelopeHash": hash(&envelope.to_string()), "payloadHash": hash(&payload), "signatures": signatures});
        let (entry, promise) = self.log(how, "dsse", spec);
        let entry = json!({
            "logIndex": "7",
            "logId": self.log_id(),
            "kindVersion": {"kind": "dsse", "version": "0.0.1"},
            "integratedTime": entry["integratedTime"].to_string(),
            "inclusionPromise": {"signedEntryTimestamp": promise},
            "canonicalizedBody": entry["body"],
        });
        let media_type = "application/vnd.dev.sigstore.bundle+json;version=0.1";
        let material = json!({"x509CertificateChain": {"certificates": [self.raw(how.certificate)]}, "tlogEntries": [entry]});
        let bundle = json!({"mediaType": media_type, "verificationMaterial": material, "dsseEnvelope": envelope});
        (media_type, bundle.to_string(), json!({}))
    }
}

fn hash(text: &str) -> Value {
    json!({"algorithm": "sha256", "value": Digest::of(text.as_bytes()).hex()})
}

/// In place of whatever signatures `subject` had.
async fn attach(
    registry: &Registry,
    subject: &Digest,
    (media_type, content, annotations): (&str, String, Value),
) {
    let reference = format!("{}/db", registry.host)
        .parse()
        .expect("it is valid");
    let repository = Client::new(Anonymous)
        .open(&reference)
        .await
        .expect("it is up");
    let blob = Blob {
        media_type,
        title: None,
        bytes: content.as_bytes(),
    };
    repository
        .push("blobs", blob, &[])
        .await
        .expect("it is open");
    let layer = json!({"mediaType": media_type, "digest": Digest::of(blob.bytes), "size": content.len(), "annotations": annotations});
    let manifest_type = "application/vnd.oci.image.manifest.v1+json";
    let manifest =
        json!({"schemaVersion": 2, "mediaType": manifest_type, "config": layer, "layers": [layer]});
    let url = format!(
        "http://{}/v2/db/manifests/sha256-{}.sig",
        registry.host,
        subject.hex()
    );
    let client = reqwest::Client::builder()
        .no_proxy()
        .build()
        .expect("it needs nothing");
    let put = client
        .put(url)
        .header("content-type", manifest_type)
        .body(manifest.to_string());
    assert!(put.send().await.is_ok_and(|it| it.status().is_success()));
}

#[tokio::test]
async fn a_keyless_signature_counts_only_if_each_link_holds() {
    let directory = tempfile::tempdir().unwrap();
    let (registry, sigstore) = (
        Registry::start(directory.path(), json!({})),
        Sigstore(directory.path()),
    );
    let (root, digest) = (sigstore.make(), registry.push_chart("1.0.0").await);
    let signer = |root: &Value, issuer, subject| {
        let root = TrustedRoot::parse("root", &root.to_string()).unwrap();
        Signer::Keyless(Keyless::new(root, issuer, subject).unwrap())
    };
    let (ours, location) = (
        signer(&root, ISSUER, WORKFLOW),
        chart(&format!("oci://{}", registry.host), "1.0.0"),
    );
    for format in [Sigstore::classic, Sigstore::bundle] {
        for (how, subject, want) in [
            (
                Signing {
                    key: "stranger",
                    ..HONEST
                },
                &digest,
                "not with the key of its certificate",
            ),
            (
                Signing {
                    key: "stranger",
                    certificate: "stranger",
                    ..HONEST
                },
                &digest,
                "no authority",
            ),
            (
                Signing {
                    logged_in: 2,
                    ..HONEST
                },
                &digest,
                "no authority",
            ),
            (
                Signing {
                    log: "other",
                    ..HONEST
                },
                &digest,
                "no log",
            ),
            (
                Signing {
                    logs_another: true,
                    ..HONEST
                },
                &digest,
                "no log",
            ),
            (HONEST, &Digest::of(b"other"), "for something else"),
            (HONEST, &digest, ""),
        ] {
            attach(&registry, &digest, format(&sigstore, how, subject)).await;
            let got = verdict(&location, &ours).await;
            assert!(
                got.contains(want) && got.is_empty() == want.is_empty(),
                "{want}: {got}"
            );
        }
    }
    let mut retired = root.clone();
    retired["tlogs"][0]["publicKey"]["validFor"]["end"] = "2021-01-01T00:00:00Z".into();
    for (signer, want) in [
        (
            signer(&root, ISSUER, "https://git.test/team/db/*@refs/tags/*"),
            "",
        ),
        (signer(&root, ISSUER, "https://git.test/team/db"), WORKFLOW),
        (signer(&root, "https://other.test", WORKFLOW), ISSUER),
        (signer(&retired, ISSUER, WORKFLOW), "no log"),
    ] {
        let got = verdict(&location, &signer).await;
        assert!(
            got.contains(want) && got.is_empty() == want.is_empty(),
            "{want}: {got}"
        );
    }

    // The real cosign takes the same bundle, so the test has the format right.
    std::fs::write(directory.path().join("root.json"), root.to_string()).unwrap();
    std::fs::write(
        directory.path().join("bundle.json"),
        sigstore.bundle(HONEST, &digest).1,
    )
    .unwrap();
    run(
        directory.path(),
        &format!(
            "cosign verify-blob-attestation --bundle bundle.json --trusted-root root.json --insecure-ignore-sct \
         --certificate-identity {WORKFLOW} --certificate-oidc-issuer {ISSUER} --type {PREDICATE} \
         --digestAlg sha256 --digest {}",
            digest.hex()
        ),
    );
}
