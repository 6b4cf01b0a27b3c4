//! Trusts the authorities that a user names, and a server whose own certificate is among them.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_name;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};

use crate::ErrorKind::Setting;
use crate::Failure;

pub fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Failure> {
    let found = Result::<Vec<_>, _>::from_iter(CertificateDer::pem_slice_iter(pem));
    found.ok().filter(|it| !it.is_empty()).ok_or_else(|| {
        Setting.because("the certificate authorities cannot be used: there is no PEM certificate")
    })
}

/// With the system's authorities too. `identity` is a client's certificate and key.
pub fn trusting(
    named: Vec<CertificateDer<'static>>,
    identity: Option<&[u8]>,
) -> Result<ClientConfig, Failure> {
    let unusable = |error: Error| Setting.because(error);
    #[expect(deprecated, reason = "the other provider needs CMake to build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider.clone());
    let builder = (builder.with_safe_default_protocol_versions()).map_err(unusable)?;
    let usual = rustls_platform_verifier::Verifier::new_with_extra_roots(named.clone(), provider);
    let usual = usual.map_err(unusable)?;
    let verifier = Arc::new(Verifier { usual, named });
    let builder = (builder.dangerous()).with_custom_certificate_verifier(verifier);
    let mut config = match identity {
        None => builder.with_no_client_auth(),
        Some(pem) => {
            let key = PrivateKeyDer::from_pem_slice(pem);
            let key =
                key.map_err(|_| Setting.because("the client's certificate has no PEM key"))?;
            let chain = CertificateDer::pem_slice_iter(pem).flatten().collect();
            builder
                .with_client_auth_cert(chain, key)
                .map_err(unusable)?
        }
    };
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(config)
}

#[derive(Debug)]
struct Verifier {
    usual: rustls_platform_verifier::Verifier,
    named: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let outcome = (self.usual).verify_server_cert(own, intermediates, name, ocsp, now);
        // Both are found only after the dates have passed their check. `openssl req -x509` marks
        // whatever it makes as an authority.
        let lacks_only_an_issuer = match &outcome {
            Err(Error::InvalidCertificate(CertificateError::UnknownIssuer)) => true,
            Err(Error::InvalidCertificate(CertificateError::Other(other))) => {
                other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
            }
            _ => false,
        };
        if lacks_only_an_issuer && self.named.contains(own) {
            return verify_server_name(&own.try_into()?, name)
                .map(|()| ServerCertVerified::assertion());
        }
        outcome
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        (self.usual).verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        (self.usual).verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
