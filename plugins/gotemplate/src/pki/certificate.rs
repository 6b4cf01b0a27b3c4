//! Issues certificates, and reads the little that issuing and renewing need.

use std::net::IpAddr;

use chacha20::ChaCha20Rng;
use rsa::rand_core::Rng;
use sha2::{Digest, Sha256};
use yasna::models::TaggedDerValue;
use yasna::tags::{TAG_GENERALIZEDTIME, TAG_UTCTIME};
use yasna::{DERWriter, DERWriterSeq, Tag};

use super::{PrivateKey, oid, pem};
use crate::time::Time;

const SUBJECT_KEY_ID: u64 = 14;
const KEY_USAGE: u64 = 15;
const ALTERNATIVE_NAMES: u64 = 17;
const BASIC_CONSTRAINTS: u64 = 19;
const AUTHORITY_KEY_ID: u64 = 35;
const EXTENDED_KEY_USAGE: u64 = 37;

const TIME_LAYOUT: &str = "20060102150405Z";

pub struct Certificate {
    /// In seconds since 1970.
    pub not_before: i64,
    pub not_after: i64,
    subject: Vec<u8>,
    public_key: Vec<u8>,
    key_id: Option<Vec<u8>>,
}

impl Certificate {
    pub fn from_pem(text: &[u8]) -> Result<Self, String> {
        let certificate = pem::read(text).and_then(|(_, der)| Self::from_der(&der));
        certificate.ok_or_else(|| "the certificate is not X.509 in PEM".into())
    }

    fn from_der(der: &[u8]) -> Option<Self> {
        let fields = members(members(der)?.first()?)?;
        let has_version = tagged(fields.first()?)?.tag() == Tag::context(0);
        let [
            _serial,
            _algorithm,
            _issuer,
            validity,
            subject,
            public_key,
            optional @ ..,
        ] = fields.get(usize::from(has_version)..)?
        else {
            return None;
        };
        let validity = members(validity)?;
        let extensions = optional
            .last()
            .and_then(|last| members(tagged(last)?.value()))
            .unwrap_or_default();
        let wanted =
            yasna::construct_der(|writer| writer.write_oid(&oid(&[2, 5, 29, SUBJECT_KEY_ID])));
        let key_id = extensions
            .iter()
            .filter_map(|extension| members(extension))
            .find(|parts| parts.first() == Some(&wanted));
        Some(Self {
            not_before: read_time(validity.first()?)?,
            not_after: read_time(validity.get(1)?)?,
            subject: subject.clone(),
            public_key: public_key.clone(),
            key_id: key_id
                .and_then(|parts| Some(tagged(tagged(parts.last()?)?.value())?.value().into())),
        })
    }
}

/// The encoded members of a SEQUENCE.
fn members(der: &[u8]) -> Option<Vec<Vec<u8>>> {
    yasna::parse_der(der, |reader| {
        reader.collect_sequence_of(|member| member.read_der())
    })
    .ok()
}

fn tagged(der: &[u8]) -> Option<TaggedDerValue> {
    yasna::parse_der(der, |reader| reader.read_tagged_der()).ok()
}

fn read_time(der: &[u8]) -> Option<i64> {
    let time = tagged(der)?;
    let text = str::from_utf8(time.value()).ok()?;
    let century = match time.tag() {
        TAG_UTCTIME if text >= "50" => "19",
        TAG_UTCTIME => "20",
        _ => "",
    };
    // "Never expires" is the end of the year 9999, which is just out of range.
    let text = format!("{century}{text}").replace("99991231", "99991201");
    Some(Time::parse(TIME_LAYOUT, &text)?.seconds())
}

fn write_time(writer: DERWriter, time: &Time) {
    let text = time.format(TIME_LAYOUT).into_bytes();
    writer.write_tagged_der(&match time.0.year() {
        1950..2050 => TaggedDerValue::from_tag_and_bytes(TAG_UTCTIME, text[2..].into()),
        _ => TaggedDerValue::from_tag_and_bytes(TAG_GENERALIZEDTIME, text),
    });
}

fn sequence(members: impl FnOnce(&mut DERWriterSeq)) -> Vec<u8> {
    yasna::construct_der(|writer| writer.write_sequence(members))
}

fn write_implicit(members: &mut DERWriterSeq, tag: u64, bytes: &[u8]) {
    members
        .next()
        .write_tagged_implicit(Tag::context(tag), |writer| writer.write_bytes(bytes));
}

pub struct Request {
    pub common_name: String,
    pub addresses: Vec<IpAddr>,
    pub host_names: Vec<String>,
    pub days: i64,
    pub is_authority: bool,
}

impl Request {
    /// As PEM. Without an issuer, `key` signs its own certificate.
    pub fn issue(
        &self,
        key: &PrivateKey,
        issuer: Option<&(Certificate, PrivateKey)>,
        now: &Time,
        random: &mut ChaCha20Rng,
    ) -> Result<String, String> {
        let (subject, public_key) = (self.subject(), key.public_key()?);
        let (issuer_name, issuer_key_id, signer) = match issuer {
            Some((certificate, signer)) if certificate.public_key != signer.public_key()? => {
                return Err("the authority's key does not belong to its certificate".into());
            }
            Some((certificate, signer)) => {
                (&certificate.subject, certificate.key_id.as_deref(), signer)
            }
            None => (&subject, None, key),
        };
        let (not_after, mut serial) = (now.add_date(0, 0, self.days)?, [0; 16]);
        random.fill_bytes(&mut serial);
        let extensions = self.extensions(&public_key, issuer_key_id);
        let content = sequence(|fields| {
            fields
                .next()
                .write_tagged(Tag::context(0), |version| version.write_u8(2));
            fields.next().write_bigint_bytes(&serial, true);
            fields.next().write_der(&signer.algorithm());
            fields.next().write_der(issuer_name);
            fields.next().write_sequence(|validity| {
                [now, &not_after]
                    .into_iter()
                    .for_each(|time| write_time(validity.next(), time))
            });
            fields.next().write_der(&subject);
            fields.next().write_der(&public_key);
            fields
                .next()
                .write_tagged(Tag::context(3), |writer| writer.write_der(&extensions));
        });
        let signature = signer.sign(&content)?;
        let der = sequence(|fields| {
            fields.next().write_der(&content);
            fields.next().write_der(&signer.algorithm());
            fields
                .next()
                .write_bitvec_bytes(&signature, 8 * signature.len());
        });
        Ok(pem::write("CERTIFICATE", &der))
    }

    fn subject(&self) -> Vec<u8> {
        let name = &self.common_name;
        let attribute = sequence(|fields| {
            fields.next().write_oid(&oid(&[2, 5, 4, 3]));
            match name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b" '()+,-./:=?".contains(&byte))
            {
                true => fields.next().write_printable_string(name),
                false => fields.next().write_utf8_string(name),
            }
        });
        sequence(|names| {
            if !name.is_empty() {
                names
                    .next()
                    .write_set(|set| set.next().write_der(&attribute));
            }
        })
    }

    fn extensions(&self, public_key: &[u8], issuer_key_id: Option<&[u8]>) -> Vec<u8> {
        sequence(|list| {
            let mut add = |id: u64, is_critical: bool, value: Vec<u8>| {
                list.next().write_sequence(|fields| {
                    fields.next().write_oid(&oid(&[2, 5, 29, id]));
                    if is_critical {
                        fields.next().write_bool(true);
                    }
                    fields.next().write_bytes(&value);
                });
            };
            // Signing and key encipherment, and for an authority signing certificates.
            let (usage, bits) = if self.is_authority {
                (0b1010_0100, 6)
            } else {
                (0b1010_0000, 3)
            };
            add(
                KEY_USAGE,
                true,
                yasna::construct_der(|writer| writer.write_bitvec_bytes(&[usage], bits)),
            );
            let server_and_client = [1, 2].map(|purpose| oid(&[1, 3, 6, 1, 5, 5, 7, 3, purpose]));
            add(
                EXTENDED_KEY_USAGE,
                false,
                sequence(|list| {
                    server_and_client
                        .iter()
                        .for_each(|purpose| list.next().write_oid(purpose))
                }),
            );
            if self.is_authority {
                add(
                    BASIC_CONSTRAINTS,
                    true,
                    sequence(|fields| fields.next().write_bool(true)),
                );
                add(
                    SUBJECT_KEY_ID,
                    false,
                    yasna::construct_der(|writer| {
                        writer.write_bytes(&Sha256::digest(public_key)[..20])
                    }),
                );
            } else {
                add(BASIC_CONSTRAINTS, true, sequence(|_| {}));
            }
            if let Some(id) = issuer_key_id {
                add(
                    AUTHORITY_KEY_ID,
                    false,
                    sequence(|fields| write_implicit(fields, 0, id)),
                );
            }
            if !self.host_names.is_empty() || !self.addresses.is_empty() {
                add(
                    ALTERNATIVE_NAMES,
                    self.common_name.is_empty(),
                    self.alternative_names(),
                );
            }
        })
    }

    fn alternative_names(&self) -> Vec<u8> {
        sequence(|names| {
            self.host_names
                .iter()
                .for_each(|name| write_implicit(names, 2, name.as_bytes()));
            for address in &self.addresses {
                match address.to_canonical() {
                    IpAddr::V4(address) => write_implicit(names, 7, &address.octets()),
                    IpAddr::V6(address) => write_implicit(names, 7, &address.octets()),
                }
            }
        })
    }
}
