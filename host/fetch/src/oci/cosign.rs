//! Verifies cosign's signatures against a public key or a keyless signer's identity.
//!
//! Anyone who can push can add or copy a signature, so one counts only if the signer made it and
//! what it signs names this very digest.

use base64::prelude::{BASE64_STANDARD, Engine};
use belay_manifest::items;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, SubjectPublicKeyInfoDer};
use serde_json::Value;
use webpki::{ALL_VERIFICATION_ALGS, RawPublicKeyEntity};

use super::error::failed_to;
use super::keyless::{Keyless, Promise, bytes};
use super::{Descriptor, Digest, Error, Problem, Repository};

const CLASSIC_LAYER: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const CLASSIC_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const CERTIFICATE_ANNOTATION: &str = "dev.sigstore.cosign/certificate";
const LOG_ANNOTATION: &str = "dev.sigstore.cosign/bundle";
const BUNDLE_LAYER_PREFIX: &str = "application/vnd.dev.sigstore.bundle";
const STATEMENT: &str = "application/vnd.in-toto+json";
/// A statement with another predicate is an attestation, such as a scan's report, and no approval.
const SIGNING_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";

const MAX_SIGNATURE_BYTES: usize = 1 << 20;
const MOST_SIGNATURES: usize = 100;
const MOST_IN_BUNDLE: usize = 8;

#[derive(Clone)]
pub struct PublicKey(pub(super) SubjectPublicKeyInfoDer<'static>);

impl PublicKey {
    /// `name` is for messages.
    pub fn parse(name: &str, pem: &str) -> Result<Self, Error> {
        let unusable = |reason| Error::Key {
            name: name.into(),
            reason,
        };
        let key = SubjectPublicKeyInfoDer::from_pem_slice(pem.as_bytes())
            .map(Self)
            .map_err(|_| unusable("it has no `BEGIN PUBLIC KEY` block, as cosign.pub has"))?;
        // Only an algorithm that fits the key gets as far as finding a signature wrong.
        let fits = |result| result == Err(webpki::Error::InvalidSignatureForPublicKey);
        if !key.attempts(b"", b"").into_iter().any(fits) {
            return Err(unusable("it is not ECDSA P-256 or P-384, RSA or Ed25519"));
        }
        Ok(key)
    }

    pub fn fingerprint(&self) -> Digest {
        Digest::of(&self.0)
    }

    fn attempts(&self, message: &[u8], signature: &[u8]) -> Vec<Result<(), webpki::Error>> {
        let attempt = |algorithm| {
            RawPublicKeyEntity::try_from(&self.0)?.verify_signature(algorithm, message, signature)
        };
        ALL_VERIFICATION_ALGS.iter().copied().map(attempt).collect()
    }

    pub(super) fn made(&self, signature: &Signature) -> bool {
        let message = [signature.preamble.as_bytes(), &signature.payload].concat();
        self.signed(&message, &signature.value)
    }

    pub(super) fn signed(&self, message: &[u8], signature_in_base64: &str) -> bool {
        let signature = BASE64_STANDARD.decode(signature_in_base64);
        signature.is_ok_and(|it| self.attempts(message, &it).iter().any(Result::is_ok))
    }
}

/// Whose signature will do.
#[derive(Clone)]
pub enum Signer {
    Key(PublicKey),
    Keyless(Keyless),
}

impl Signer {
    pub fn fingerprint(&self) -> Digest {
        match self {
            Self::Key(key) => key.fingerprint(),
            Self::Keyless(keyless) => keyless.fingerprint(),
        }
    }

    fn check(&self, signature: &Signature) -> Result<(), Problem> {
        match self {
            Self::Key(key) => key.made(signature).then_some(()).ok_or(Problem::OtherKey),
            Self::Keyless(keyless) => keyless.check(signature).map_err(Problem::OtherSigner),
        }?;
        (signature.is_for_the_subject.then_some(())).ok_or(Problem::OtherSubject)
    }
}

/// In either of cosign's formats, and not yet checked.
pub(super) struct Signature {
    /// In base64.
    pub value: String,
    pub payload: Vec<u8>,
    /// What is signed before the payload.
    preamble: String,
    is_for_the_subject: bool,
    pub certificate: Option<CertificateDer<'static>>,
    pub promises: Vec<Promise>,
}

impl Repository {
    /// Succeeds if one of `signers` signed the manifest `subject`, under a `.sig` tag or in a bundle.
    pub async fn verify(&self, subject: &Digest, signers: &[Signer]) -> Result<(), Error> {
        // One that cannot be read must not hide a good one, but may be why none is found.
        let (mut closest, mut trouble) = (Problem::Unsigned, None);
        for layer in self.signatures(subject, &mut trouble).await {
            let bytes = self.blob(&layer, MAX_SIGNATURE_BYTES).await;
            let signatures = match bytes.map_err(|error| trouble = Some(error)) {
                Ok(bytes) if layer.media_type == CLASSIC_LAYER => {
                    vec![classic(&layer, bytes, subject)]
                }
                Ok(bytes) => bundle(&bytes, subject).unwrap_or_default(),
                Err(()) => continue,
            };
            for (signature, signer) in signatures
                .iter()
                .flat_map(|it| signers.iter().map(move |by| (it, by)))
            {
                match signer.check(signature) {
                    Ok(()) => return Ok(()),
                    Err(_) if matches!(closest, Problem::OtherSubject) => {}
                    Err(problem) => closest = problem,
                }
            }
        }
        let failed = failed_to(format!("verify {}", self.name_of(subject.as_str())));
        Err(trouble.unwrap_or(failed(closest)))
    }

    async fn signatures(&self, subject: &Digest, trouble: &mut Option<Error>) -> Vec<Descriptor> {
        let tagged = self.tagged(&format!("sha256-{}.sig", subject.hex())).await;
        let mut manifests = Vec::from_iter(tagged.transpose());
        match self.referrers(subject).await {
            // The types in this list are no guide: cosign itself gets them wrong.
            Ok(referrers) => {
                for referrer in referrers.iter().take(MOST_SIGNATURES) {
                    manifests.extend(self.tagged(referrer.digest.as_str()).await.transpose());
                }
            }
            Err(error) => *trouble = Some(error),
        }
        let readable = manifests
            .into_iter()
            .filter_map(|manifest| manifest.map_err(|error| *trouble = Some(error)).ok());
        let is_signature = |layer: &Descriptor| {
            layer.media_type == CLASSIC_LAYER || layer.media_type.starts_with(BUNDLE_LAYER_PREFIX)
        };
        let layers = readable.flat_map(|manifest| manifest.layers);
        layers.filter(is_signature).take(MOST_SIGNATURES).collect()
    }
}

fn classic(layer: &Descriptor, payload: Vec<u8>, subject: &Digest) -> Signature {
    let annotation = |key: &str| layer.annotations.get(key).map_or("", String::as_str);
    let claim: Value = serde_json::from_slice(&payload).unwrap_or_default();
    let logged: Value = serde_json::from_str(annotation(LOG_ANNOTATION)).unwrap_or_default();
    let entry = &logged["Payload"];
    Signature {
        value: annotation(CLASSIC_ANNOTATION).into(),
        payload,
        preamble: String::new(),
        is_for_the_subject: claim["critical"]["image"]["docker-manifest-digest"]
            == subject.as_str(),
        certificate: CertificateDer::from_pem_slice(annotation(CERTIFICATE_ANNOTATION).as_bytes())
            .ok(),
        promises: Vec::from_iter(promise(
            entry,
            &entry["body"],
            &logged["SignedEntryTimestamp"],
        )),
    }
}

/// `None` if the bundle holds something else than signatures.
fn bundle(content: &[u8], subject: &Digest) -> Option<Vec<Signature>> {
    let bundle: Value = serde_json::from_slice(content).ok()?;
    let (envelope, material) = (&bundle["dsseEnvelope"], &bundle["verificationMaterial"]);
    let payload = bytes(&envelope["payload"])?;
    let statement: Value = serde_json::from_slice(&payload).ok()?;
    if statement["predicateType"] != SIGNING_PREDICATE {
        return None;
    }
    let certificate = bytes(&material["certificate"]["rawBytes"])
        .or_else(|| bytes(&material["x509CertificateChain"]["certificates"][0]["rawBytes"]));
    let promised = |it: &Value| {
        promise(
            it,
            &it["canonicalizedBody"],
            &it["inclusionPromise"]["signedEntryTimestamp"],
        )
    };
    let is_subject = |it: &Value| it["digest"]["sha256"] == subject.hex();
    let signature = |it: &Value| Signature {
        value: it["sig"].as_str().unwrap_or_default().into(),
        payload: payload.clone(),
        preamble: format!("DSSEv1 {} {STATEMENT} {} ", STATEMENT.len(), payload.len()),
        is_for_the_subject: items(&statement["subject"]).iter().any(is_subject),
        certificate: certificate.clone().map(Into::into),
        promises: (items(&material["tlogEntries"]).iter().take(MOST_IN_BUNDLE))
            .filter_map(promised)
            .collect(),
    };
    let signatures = items(&envelope["signatures"]).iter().take(MOST_IN_BUNDLE);
    Some(signatures.map(signature).collect())
}

fn promise(entry: &Value, body: &Value, signature: &Value) -> Option<Promise> {
    // A bundle quotes its numbers, and leaves out a zero.
    let number = |it: &Value| {
        it.as_i64()
            .or_else(|| it.as_str()?.parse().ok())
            .unwrap_or(0)
    };
    Some(Promise {
        body: body.as_str()?.into(),
        time: number(&entry["integratedTime"]),
        index: number(&entry["logIndex"]),
        signature: signature.as_str()?.into(),
    })
}
