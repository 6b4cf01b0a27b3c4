//! Verifies a signature that Sigstore's short-lived certificates vouch for, with no network.
//!
//! The transparency log's signed promise gives the time of signing. The certificate must have been
//! valid then, and the log's entry must be of this very signature.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use der::asn1::AnyRef;
use der::{Decode, Reader, SliceReader, Tag, TagNumber, Tagged};
use jiff::Timestamp;
use regex_lite::Regex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use serde_json::Value;
use webpki::{ALL_VERIFICATION_ALGS, EndEntityCert, KeyUsage};

use belay_manifest::items;

use super::cosign::Signature;
use super::{Digest, Error, PublicKey};

const CODE_SIGNING: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 3];
const ALTERNATIVE_NAMES: &[u8] = &[0x55, 0x1d, 0x11];
/// 1.3.6.1.4.1.57264.1.8 holds a DER string. The older 1.1 holds bare text.
const ISSUER: &[u8] = &[0x2b, 6, 1, 4, 1, 0x83, 0xbf, 0x30, 1, 8];
const BARE_ISSUER: &[u8] = &[0x2b, 6, 1, 4, 1, 0x83, 0xbf, 0x30, 1, 1];

/// The certificate authorities and logs of a `trusted_root.json`.
#[derive(Clone, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct TrustedRoot(Arc<Value>);

/// Who must have signed.
#[derive(Clone)]
pub struct Keyless {
    root: TrustedRoot,
    issuer: String,
    subject: Regex,
}

/// What a log has promised to publish.
pub(super) struct Promise {
    /// In base64, as it was signed.
    pub body: String,
    pub time: i64,
    pub index: i64,
    pub signature: String,
}

impl TryFrom<String> for TrustedRoot {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        Self::parse("trustedRoot", &text)
    }
}

impl TrustedRoot {
    /// `name` is for messages.
    pub fn parse(name: &str, text: &str) -> Result<Self, Error> {
        let root: Value = serde_json::from_str(text).unwrap_or_default();
        if items(&root["certificateAuthorities"]).is_empty() || items(&root["tlogs"]).is_empty() {
            return Err(Error::Signer(format!(
                "`{name}` is not a Sigstore trusted root, which is JSON with `certificateAuthorities` and `tlogs`"
            )));
        }
        Ok(Self(root.into()))
    }

    fn has_logged(&self, promise: &Promise) -> bool {
        let keys = items(&self.0["tlogs"]).iter().map(|log| &log["publicKey"]);
        let keys = keys.filter(|key| was_valid(key, promise.time));
        keys.filter_map(|key| bytes(&key["rawBytes"])).any(|key| {
            let Promise {
                body, time, index, ..
            } = promise;
            let (body, log) = (Value::from(body.as_str()), Digest::of(&key));
            let signed = format!(
                r#"{{"body":{body},"integratedTime":{time},"logID":"{}","logIndex":{index}}}"#,
                log.hex()
            );
            PublicKey(key.into()).signed(signed.as_bytes(), &promise.signature)
        })
    }

    fn has_issued(&self, certificate: &EndEntityCert, time: i64) -> bool {
        let authorities = items(&self.0["certificateAuthorities"]).iter();
        let chains = (authorities.filter(|it| was_valid(it, time)))
            .flat_map(|it| items(&it["certChain"]["certificates"]));
        let trusted = Vec::from_iter(chains.filter_map(|it| Some(bytes(&it["rawBytes"])?.into())));
        let anchors = trusted.iter().map(webpki::anchor_from_trusted_cert);
        let anchors = Vec::from_iter(anchors.flatten());
        let then = UnixTime::since_unix_epoch(Duration::from_secs(time.try_into().unwrap_or(0)));
        let usage = KeyUsage::required(CODE_SIGNING);
        (certificate.verify_for_usage(
            ALL_VERIFICATION_ALGS,
            &anchors,
            &[],
            then,
            usage,
            None,
            None,
        ))
        .is_ok()
    }
}

impl Keyless {
    /// `subject` is an address or a URL, in which `*` stands for anything.
    pub fn new(root: TrustedRoot, issuer: &str, subject: &str) -> Result<Self, Error> {
        if issuer.is_empty() || subject.trim_matches('*').is_empty() {
            return Err(Error::Signer(
                "a keyless signer needs an issuer, and a subject that is more than `*`".into(),
            ));
        }
        let pattern = Vec::from_iter(subject.split('*').map(regex_lite::escape)).join(".*");
        let subject = Regex::new(&format!("^{pattern}$"));
        Ok(Self {
            root,
            issuer: issuer.into(),
            subject: subject.map_err(|error| Error::Signer(error.to_string()))?,
        })
    }

    pub(super) fn fingerprint(&self) -> Digest {
        let all = (self.root.0.to_string(), &self.issuer, self.subject.as_str());
        Digest::of(format!("{all:?}").as_bytes())
    }

    /// An error completes "it is signed, but".
    pub(super) fn check(&self, signature: &Signature) -> Result<(), String> {
        let der = signature
            .certificate
            .as_ref()
            .ok_or("with a key, and no certificate")?;
        let malformed = "its certificate is malformed";
        let certificate = EndEntityCert::try_from(der).map_err(|_| malformed)?;
        if !PublicKey(certificate.subject_public_key_info()).made(signature) {
            return Err("not with the key of its certificate".into());
        }
        if signature.promises.is_empty() {
            return Err("has no signed entry timestamp of a transparency log; \
                        Rekor v2 and timestamp authorities are not supported"
                .into());
        }
        let mut promises = signature.promises.iter();
        let promise = promises.find(|it| is_about(it, signature, der) && self.root.has_logged(it));
        let promise = promise.ok_or("no log of the trusted root vouches for that")?;
        if !self.root.has_issued(&certificate, promise.time) {
            return Err(
                "no authority of the trusted root vouched for its certificate at that time".into(),
            );
        }
        let (subjects, issuer) = identity(der).ok_or(malformed)?;
        match issuer == self.issuer && subjects.iter().any(|it| self.subject.is_match(it)) {
            true => Ok(()),
            false => Err(format!(
                "by `{:.300}` of `{issuer:.300}`",
                subjects.join("`, `")
            )),
        }
    }
}

/// Whether the log's entry holds this signature, its certificate and the digest of what it signs.
fn is_about(promise: &Promise, signature: &Signature, certificate: &CertificateDer) -> bool {
    let entry = BASE64_STANDARD.decode(&promise.body).unwrap_or_default();
    let entry: Value = serde_json::from_slice(&entry).unwrap_or_default();
    let spec = &entry["spec"];
    let (digest, logged, pem) = match entry["kind"].as_str() {
        Some("hashedrekord") => {
            let logged = &spec["signature"];
            (
                &spec["data"]["hash"],
                &logged["content"],
                &logged["publicKey"]["content"],
            )
        }
        Some("dsse") => {
            let logged = &spec["signatures"][0];
            (
                &spec["payloadHash"],
                &logged["signature"],
                &logged["verifier"],
            )
        }
        _ => return false,
    };
    let logged_certificate = bytes(pem).and_then(|it| CertificateDer::from_pem_slice(&it).ok());
    digest["value"] == Digest::of(&signature.payload).hex()
        && *logged == signature.value
        && logged_certificate.as_ref() == Some(certificate)
}

fn was_valid(entry: &Value, time: i64) -> bool {
    let second = |it: &Value| Some(it.as_str()?.parse::<Timestamp>().ok()?.as_second());
    let (start, end) = (&entry["validFor"]["start"], &entry["validFor"]["end"]);
    second(start).is_some_and(|start| start <= time)
        && (end.is_null() || second(end).is_some_and(|end| time <= end))
}

pub(super) fn bytes(base64: &Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(base64.as_str()?).ok()
}

/// The e-mail addresses and URIs that a certificate is for, and who vouched for them.
fn identity(certificate: &[u8]) -> Option<(Vec<String>, String)> {
    let is_field = |it: &AnyRef, wanted: u32| matches!(it.tag(), Tag::ContextSpecific { number: TagNumber(number), .. } if number == wanted);
    let text = |bytes: &[u8]| String::from_utf8(bytes.into()).ok();
    let signed = *parts(AnyRef::from_der(certificate).ok()?)?.first()?;
    let extensions = parts(signed)?.into_iter().find(|it| is_field(it, 3))?;
    let extensions = parts(*parts(extensions)?.first()?)?;
    let extension = |id: &[u8]| {
        let mut all = extensions.iter().filter_map(|it| parts(*it));
        let found = all.find(|it| it.first().is_some_and(|it| it.value() == id))?;
        Some(found.last()?.value())
    };
    let names = parts(AnyRef::from_der(extension(ALTERNATIVE_NAMES)?).ok()?)?;
    let names = names.iter().filter(|it| is_field(it, 1) || is_field(it, 6));
    let issuer = match extension(ISSUER) {
        Some(string) => AnyRef::from_der(string).ok()?.value(),
        None => extension(BARE_ISSUER)?,
    };
    Some((
        names.filter_map(|it| text(it.value())).collect(),
        text(issuer)?,
    ))
}

fn parts(sequence: AnyRef<'_>) -> Option<Vec<AnyRef<'_>>> {
    let (mut reader, mut parts) = (SliceReader::new(sequence.value()).ok()?, Vec::new());
    while !reader.is_finished() {
        parts.push(reader.decode().ok()?);
    }
    Some(parts)
}
