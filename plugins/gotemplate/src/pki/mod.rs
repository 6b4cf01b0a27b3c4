//! Private keys and X.509 certificates, in the shapes that Sprig gives them.

mod certificate;
mod key;
mod pem;
mod prime;

pub use certificate::{Certificate, Request};
pub use key::{PrivateKey, check_key, generate_certificate_key, generate_key};

use yasna::models::ObjectIdentifier;

fn oid(arcs: &[u64]) -> ObjectIdentifier {
    ObjectIdentifier::from_slice(arcs)
}
