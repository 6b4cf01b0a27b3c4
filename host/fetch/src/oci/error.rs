//! What can go wrong with a registry, and what to do about it.

use super::Digest;
use crate::{ErrorKind, Failure};

/// Messages may hold text that a registry chose: escape them for display.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("`{text}` is not an OCI reference: {reason}")]
    Reference { text: String, reason: &'static str },
    #[error("`{0}` is not a digest, which is `sha256:` and 64 lower-case hexadecimal digits")]
    Digest(String),
    #[error("`{name}` is not a public key that Belay can use: {reason}")]
    Key { name: String, reason: &'static str },
    #[error("{0}")]
    Signer(String),
    #[error("cannot {action}: {problem}")]
    Failed { action: String, problem: Problem },
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error(transparent)]
    Request(#[from] Failure),
    #[error("{0}")]
    Credentials(String),
    #[error("the registry refused access {}{detail}", if *with_login { "with the credentials found" } else { "without credentials" })]
    Denied { with_login: bool, detail: String },
    #[error("the registry does not have it")]
    NotFound,
    #[error("the registry answered {status}{detail}")]
    Status { status: u16, detail: String },
    #[error("it is larger than the limit of {} MiB", *.0 as f64 / f64::from(1 << 20))]
    TooLarge(usize),
    #[error("what the registry sent has the digest {found}, not {wanted}")]
    WrongDigest { wanted: Digest, found: Digest },
    #[error("it has no cosign signature")]
    Unsigned,
    #[error("it is signed, but not with this key")]
    OtherKey,
    #[error("it is signed, but {0}")]
    OtherSigner(String),
    #[error("the signature made with this key is for something else")]
    OtherSubject,
    #[error("{0}")]
    Unusable(String),
}

impl Error {
    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Failed { problem, .. } => Some(problem),
            _ => None,
        }
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self.problem(), Some(Problem::NotFound))
    }

    pub fn hint(&self) -> Option<&'static str> {
        match self {
            Self::Reference { .. } => {
                Some("write REGISTRY/REPOSITORY:TAG or REGISTRY/REPOSITORY@sha256:...")
            }
            _ => Some(match self.problem()? {
                Problem::Denied { .. } => {
                    "check the name, and sign in with `docker login` or `oras login`"
                }
                other => other.failure().hint(),
            }),
        }
    }
}

impl Problem {
    pub(crate) fn failure(&self) -> Failure {
        let kind = match self {
            Self::Request(failure) => return failure.clone(),
            Self::Credentials(_) | Self::Denied { .. } => ErrorKind::Login,
            Self::NotFound => ErrorKind::NotFound,
            Self::Status { status, .. } => ErrorKind::of_status(*status),
            Self::Unsigned | Self::OtherKey | Self::OtherSigner(_) | Self::OtherSubject => {
                let hint =
                    "have it signed with `cosign sign`, or check whose signature is required";
                return ErrorKind::Policy.because(self).advising(hint);
            }
            Self::TooLarge(_) | Self::WrongDigest { .. } | Self::Unusable(_) => ErrorKind::Content,
        };
        kind.because(self)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error.problem() {
            Some(problem) => problem.failure().reworded(|_| error.to_string()),
            None => ErrorKind::Setting.because(error),
        }
    }
}

/// `action` completes "cannot".
pub(super) fn failed_to(action: String) -> impl FnOnce(Problem) -> Error {
    |problem| Error::Failed { action, problem }
}
