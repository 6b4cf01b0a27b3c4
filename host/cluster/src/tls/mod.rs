//! TLS that accepts the certificates and keys that Go's does, where rustls alone is stricter.

mod p521;
mod verifier;

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, InconsistentKeys};

use self::verifier::Verifier;
pub use self::verifier::is_only_about_its_issuer;
use crate::kubeconfig::file::{Server, content, is_set};

type Certificates = Vec<CertificateDer<'static>>;

static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    #[expect(deprecated, reason = "the other provider needs CMake to build")]
    let mut provider = rustls::crypto::ring::default_provider();
    p521::add_to(&mut provider.signature_verification_algorithms);
    Arc::new(provider)
});

static OF_SYSTEM: LazyLock<Certificates> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

/// Whose word counts for who a server is.
pub enum Trust {
    System,
    Authorities {
        known: Certificates,
        /// Read again for each connection, since a cluster's authority is rotated in place.
        file: Option<PathBuf>,
    },
    Anyone,
}

/// A client's certificate and key.
#[derive(Clone)]
pub struct Identity(Arc<CertifiedKey>);

impl Trust {
    pub fn of(server: &Server) -> Result<Self, String> {
        let (data, file) = (
            &server.certificate_authority_data,
            &server.certificate_authority,
        );
        match server.insecure_skip_tls_verify {
            true if is_set(file) || !data.is_empty() => Err(
                "the cluster has both `insecure-skip-tls-verify` and a `certificate-authority`; remove one".into(),
            ),
            true => Ok(Self::Anyone),
            false => Self::named("certificate-authority", data, file.clone()),
        }
    }

    /// What a kubeconfig has in `field` or its `-data`.
    pub fn named(field: &str, data: &str, file: PathBuf) -> Result<Self, String> {
        let Some(pem) = content(field, data, &file)?.filter(|it| !it.is_empty()) else {
            return Ok(Self::System);
        };
        let known = certificates(&pem);
        Ok(Self::Authorities {
            known: known.ok_or_else(|| format!("the `{field}` holds no PEM certificate"))?,
            file: Some(file).filter(|it| data.is_empty() && it.is_file()),
        })
    }

    /// kubectl checks a proxy by the cluster's authorities, and other programs by the system's.
    pub fn for_proxy(&self) -> Self {
        match self.authorities() {
            Some(known) => Self::Authorities {
                known: [known, OF_SYSTEM.clone()].concat(),
                file: None,
            },
            None => Self::Anyone,
        }
    }

    fn authorities(&self) -> Option<Certificates> {
        match self {
            Self::System => Some(OF_SYSTEM.clone()),
            Self::Authorities { known, file } => {
                let pem = file
                    .as_ref()
                    .and_then(|it| belay_budget::read_file(it).ok());
                pem.and_then(|it| certificates(&it))
                    .or_else(|| Some(known.clone()))
            }
            Self::Anyone => None,
        }
    }

    pub fn client_config(
        &self,
        identity: Option<&Identity>,
    ) -> Result<ClientConfig, rustls::Error> {
        let verifier = Verifier::new(
            self.authorities(),
            PROVIDER.signature_verification_algorithms,
        );
        let config = ClientConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        Ok(match identity {
            Some(it) => {
                config.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(it.0.clone())))
            }
            None => config.with_no_client_auth(),
        })
    }
}

impl Identity {
    pub fn from_pem(certificate: &[u8], key: &[u8]) -> Result<Self, String> {
        let chain = certificates(certificate).ok_or("the client certificate is not PEM")?;
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| "the client key is not PEM, or has a passphrase")?;
        let key = p521::signing_key(&key)
            .or_else(|| PROVIDER.key_provider.load_private_key(key).ok())
            .ok_or(
                "the client key is not RSA of 2048 to 4096 bits, P-256, P-384, P-521 or Ed25519",
            )?;
        let pair = CertifiedKey::new(chain, key);
        match pair.keys_match() {
            Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
                Err("the client key is not that of the client certificate".into())
            }
            // Also if rustls cannot read it, as with X.509 version 1. It is for the server to judge.
            _ => Ok(Self(Arc::new(pair))),
        }
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.0.cert == other.0.cert
    }
}

fn certificates(pem: &[u8]) -> Option<Certificates> {
    let found: Certificates = CertificateDer::pem_slice_iter(pem).flatten().collect();
    Some(found).filter(|it| !it.is_empty())
}
