//! Why a source cannot be had, in a form that tells a caller whether to try again.

use std::io;
use std::time::Duration;

use belay_manifest::MAX_INPUT_BYTES;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read `{name}`")]
    Read { name: String, source: io::Error },
    #[error("cannot fetch {name}: {problem}")]
    Download { name: String, problem: Failure },
    #[error("`{0}` takes the input past its limit of {limit} MiB", limit = MAX_INPUT_BYTES >> 20)]
    TooLarge(String),
    #[error("sources of the kind `{0}://` are not supported")]
    Scheme(String),
    #[error("cannot unpack `{name}`")]
    Unpack { name: String, source: io::Error },
    #[error(transparent)]
    Input(#[from] belay_manifest::InputError),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The server is down, busy or out of reach. The same request may work later.
    Unavailable,
    /// Nothing may be dialled, and the cache does not have it.
    Offline,
    /// There is no login, or the server does not accept it.
    Login,
    NotFound,
    /// Belay refuses: an address, a redirect, a server's identity or a signature is not allowed.
    Policy,
    /// What came is malformed, too large or not what was asked for.
    Content,
    /// A URL, a certificate or another setting cannot be used.
    Setting,
}

/// A clause, for the caller to put after what it was fetching.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: ErrorKind,
    pub message: String,
    /// How long the server has asked to be left alone.
    pub retry_after: Option<Duration>,
    /// How often the request is worth making again at once.
    pub(crate) retries: u32,
    /// Where a redirect to another server ended in a refusal, without the query.
    pub(crate) refused_at: Option<Box<reqwest::Url>>,
    hint: Option<&'static str>,
}

impl Error {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Download { problem, .. } => problem.kind,
            Self::Read { source, .. } if source.kind() == io::ErrorKind::NotFound => {
                ErrorKind::NotFound
            }
            Self::Read { .. } | Self::Scheme(_) => ErrorKind::Setting,
            Self::TooLarge(_) | Self::Unpack { .. } | Self::Input(_) => ErrorKind::Content,
        }
    }

    pub fn is_transient(&self) -> bool {
        self.kind() == ErrorKind::Unavailable
    }

    pub fn retry_after(&self) -> Option<Duration> {
        self.failure()?.retry_after
    }

    pub fn hint(&self) -> Option<&'static str> {
        self.failure().map(Failure::hint)
    }

    fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Download { problem, .. } => Some(problem),
            _ => None,
        }
    }
}

impl ErrorKind {
    pub fn because(self, message: impl ToString) -> Failure {
        Failure {
            kind: self,
            message: message.to_string(),
            retry_after: None,
            retries: 0,
            refused_at: None,
            hint: None,
        }
    }

    pub(crate) fn of_status(status: u16) -> Self {
        match status {
            401 | 403 | 407 => Self::Login,
            404 | 410 => Self::NotFound,
            408 | 425 | 429 | 500 | 502..=504 | 520..=524 => Self::Unavailable,
            _ => Self::Content,
        }
    }

    fn hint(self) -> &'static str {
        match self {
            Self::Unavailable => "try again later, or check the server, the network and any proxy",
            Self::Offline => {
                "run once without --offline; only a locked or exact version is taken from the cache"
            }
            Self::Login => "check that there is a login for this server, and that it may read this",
            Self::NotFound => "check the name and the version; a private source may need a login",
            Self::Policy => "use a source that is allowed, or change the setting that refuses it",
            Self::Content => "check that the URL leads to the source itself, or tell its publisher",
            Self::Setting => "check the source's URL and its other settings",
        }
    }
}

impl Failure {
    pub fn hint(&self) -> &'static str {
        self.hint.unwrap_or(self.kind.hint())
    }

    /// In place of its kind's hint.
    pub fn advising(self, hint: &'static str) -> Self {
        let hint = Some(hint);
        Self { hint, ..self }
    }

    /// The same failure in other words, which are made from the present ones.
    pub fn reworded(self, words: impl FnOnce(String) -> String) -> Self {
        let message = words(self.message);
        Self { message, ..self }
    }

    pub(crate) fn too_large(limit: usize) -> Self {
        let mib = limit as f64 / f64::from(1 << 20);
        format!("it is larger than the limit of {mib} MiB").into()
    }
}

/// A bare clause says what is wrong with the content.
impl From<String> for Failure {
    fn from(message: String) -> Self {
        ErrorKind::Content.because(message)
    }
}

impl From<&str> for Failure {
    fn from(message: &str) -> Self {
        ErrorKind::Content.because(message)
    }
}

impl From<belay_budget::Refusal> for Failure {
    fn from(refusal: belay_budget::Refusal) -> Self {
        (ErrorKind::Policy.because(refusal))
            .advising("fetch less, or give the operator more memory")
    }
}

impl From<reqwest::Error> for Failure {
    /// Leaves out the URL, which may hold credentials.
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let mut root: &(dyn std::error::Error + 'static) = &error;
        // An `io::Error` passes over what it wraps when asked for its source.
        while let Some(cause) = match root.downcast_ref().and_then(io::Error::get_ref) {
            Some(wrapped) => Some(wrapped as _),
            None => root.source(),
        } {
            root = cause;
        }
        match (root.downcast_ref::<Self>(), root.downcast_ref()) {
            (Some(own), _) => own.clone(),
            (_, Some(rustls::Error::InvalidCertificate(rustls::CertificateError::Other(other))))
                if other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity) =>
            {
                (ErrorKind::Policy.because("the server's certificate is self-signed, or an authority's own, and is not trusted"))
                    .advising("if you trust it, name that certificate with --ca-file, or in the operator's configuration")
            }
            (_, Some(rustls::Error::InvalidCertificate(_))) => (ErrorKind::Policy.because(root))
                .advising("name the server's authority with --ca-file, or in the operator's configuration"),
            (_, Some(rustls::Error::InvalidMessage(_))) => ErrorKind::Setting.because(root).advising(
                "the server seems to have no TLS; for a registry, pass --plain-http or list it in the operator's `plainHTTPRegistries`"),
            (_, Some(_)) => ErrorKind::Setting.because(root),
            _ if error.is_builder() => ErrorKind::Setting.because(root),
            _ if error.is_timeout() => ErrorKind::Unavailable.because(root),
            _ => Self { retries: crate::retry::OF_ABSENT_SERVER, ..ErrorKind::Unavailable.because(root) },
        }
    }
}
