//! What can go wrong between Belay and a cluster.

use belay_manifest::Redactor;
use serde_json::Value;

use crate::version::OLDEST_MINOR;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the kubeconfig: {0}")]
    Kubeconfig(String),
    #[error("cannot reach the cluster at {server} to {action}: {cause}")]
    Unreachable {
        server: String,
        action: String,
        cause: String,
        obstacle: Obstacle,
    },
    #[error("cannot log in to the cluster at {server}: {problem}")]
    Login {
        server: String,
        problem: String,
        hint: &'static str,
    },
    #[error("cannot {action}: {}", refusal.message)]
    Refused { action: String, refusal: Refusal },
    #[error(
        "cannot {action}: the answer is not a Kubernetes API server's: {cause} (from {server})"
    )]
    Answer {
        server: String,
        action: String,
        cause: String,
    },
    #[error("cannot {action}: {refusal}")]
    Memory {
        action: String,
        refusal: belay_budget::Refusal,
    },
    #[error(
        "Belay needs Kubernetes 1.{OLDEST_MINOR} or later, and the cluster at {server} runs `{version}`"
    )]
    TooOld { server: String, version: String },
    #[error("app `{app}` is locked by {holder}")]
    Locked { app: String, holder: String },
    #[error("lost the app's lock: {0}")]
    LockLost(String),
    #[error("cannot use the record `{name}`: {problem}")]
    Record { name: String, problem: String },
    #[error("{0}")]
    Name(String),
}

/// What stands between Belay and a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Network,
    Proxy,
    ServerCertificate,
}

/// An answer of the API server that is not a success.
#[derive(Clone, Debug, Default)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
    /// The paths of the fields that failed validation.
    pub fields: Vec<String>,
    /// It is a `Status`, and not a page.
    pub is_status: bool,
}

impl Refusal {
    pub(crate) fn parse(code: u16, body: &[u8]) -> Self {
        let answer: Value = serde_json::from_slice(body).unwrap_or_default();
        let is_status = answer["kind"] == "Status";
        let status = if is_status || answer["kind"].is_null() {
            answer
        } else {
            Value::Null
        };
        let causes = belay_manifest::items(&status["details"]["causes"]);
        // A proxy answers with a page rather than a Status.
        let page = || {
            format!(
                "HTTP {code}: {}",
                String::from_utf8_lossy(body)
                    .trim()
                    .chars()
                    .take(200)
                    .collect::<String>()
            )
        };
        Self {
            code,
            is_status,
            message: status["message"].as_str().map_or_else(page, Into::into),
            fields: causes
                .iter()
                .filter_map(|it| Some(it["field"].as_str()?.into()))
                .collect(),
        }
    }

    /// A misspelt field, a wrong type, a bad quantity or a repeated list key, which the server reports as a 500.
    pub fn is_malformed_object(&self) -> bool {
        self.message.contains("failed to create typed patch object")
            || (self.message.contains("failed to convert new object")
                && !self.is_unreachable_webhook())
    }

    /// An aggregated API has passed an apply's version on to a create, which takes none.
    pub(crate) fn is_version_on_create(&self) -> bool {
        (self.message).contains("resourceVersion should not be set on objects to be created")
    }

    /// The object does not exist, as opposed to its kind not being served at this moment.
    pub(crate) fn is_absence(&self) -> bool {
        self.code == 404 && self.is_status && !self.message.starts_with("the server could not find")
    }

    pub fn is_unreachable_webhook(&self) -> bool {
        self.code >= 500
            && (self.message.contains("failed calling webhook")
                || self.message.contains("conversion webhook for"))
    }

    /// The user's roles do not allow the request, as opposed to admission denying the object.
    pub fn is_lack_of_rights(&self) -> bool {
        self.code == 403
            && self.message.contains(" cannot ")
            && self.message.contains("is forbidden: User ")
    }
}

impl Error {
    pub(crate) fn memory(action: &str, refusal: belay_budget::Refusal) -> Self {
        let action = action.into();
        Self::Memory { action, refusal }
    }

    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused { refusal, .. } => Some(refusal),
            _ => None,
        }
    }

    pub fn has_code(&self, code: u16) -> bool {
        self.refusal().is_some_and(|refusal| refusal.code == code)
    }

    /// The error for a reader who already knows which object it is about.
    pub fn explain(&self) -> String {
        self.explain_without(&Redactor::default())
    }

    /// Likewise, without the Secret values that the server may have quoted.
    pub fn explain_without(&self, secrets: &Redactor) -> String {
        match self.refusal() {
            Some(refusal) if refusal.is_malformed_object() => {
                let detail = refusal
                    .message
                    .split_once("to proper version: ")
                    .or_else(|| refusal.message.split_once("): "))
                    .map_or(refusal.message.as_str(), |parts| parts.1);
                format!("invalid field: {}", secrets.text(detail))
            }
            Some(refusal) => secrets.text(&refusal.message),
            None => secrets.own_text(&self.to_string()),
        }
    }

    pub fn hint(&self) -> Option<&'static str> {
        match self {
            Self::Login { hint, .. } => Some(hint),
            Self::Unreachable {
                obstacle: Obstacle::Proxy,
                ..
            } => Some(
                "check the kubeconfig's `proxy-url` or $HTTPS_PROXY, or list the server in $NO_PROXY",
            ),
            Self::Unreachable {
                obstacle: Obstacle::ServerCertificate,
                ..
            } => Some(
                "get the kubeconfig anew, or correct its `certificate-authority` or `tls-server-name`",
            ),
            Self::Answer { .. } => {
                Some("check the kubeconfig's `server`, and any proxy on the way")
            }
            Self::Refused { refusal, .. } if refusal.code == 400 && !refusal.is_status => {
                Some("check the kubeconfig's `server`: without https:// it is plain HTTP")
            }
            Self::Kubeconfig(_) | Self::Unreachable { .. } => {
                Some("choose a cluster with --kubeconfig and --context, or $KUBECONFIG")
            }
            Self::TooOld { .. } => Some("upgrade the cluster, or choose another with --context"),
            Self::Locked { .. } => {
                Some("wait longer with --lock-timeout, or stop the holder with --take-lock")
            }
            _ if self.has_code(401) => {
                Some("the kubeconfig's credentials were not accepted; log in again")
            }
            _ => None,
        }
    }
}

/// Turns a 404 into `None`.
pub(crate) fn found<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.has_code(404) => Ok(None),
        other => other.map(Some),
    }
}
