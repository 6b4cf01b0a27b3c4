//! Where an app's files come from.
//!
//! Stored digests cover how these types are serialized, so a new field is skipped while it is unset.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Selection;

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Source {
    #[serde(flatten)]
    pub origin: Origin,
    /// Its directory in the app's tree of files, in which steps name paths. Without one, it stays
    /// apart, as an input of `step`.
    pub path: Option<String>,
    #[serde(default)]
    pub step: usize,
    /// If there are any, one of them must have signed it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cosign: Vec<Cosigner>,
}

/// Whose cosign signature will do: a `publicKey`, or else an `issuer` with a `subject`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Cosigner {
    /// In PEM, as cosign.pub has it.
    pub public_key: String,
    /// The URL of the OIDC provider that vouched for a keyless signer.
    pub issuer: String,
    /// The keyless signer's e-mail address or URL, in which `*` stands for anything.
    pub subject: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    Local(Local),
    Inline(Inline),
    Http(Http),
    Git(Git),
    Image(Image),
    /// An image with a lock of the images that its files name.
    Bundle(Image),
    Chart(Chart),
    Artifact(Artifact),
    /// A directory that stands for a git repository.
    #[serde(skip)]
    Checkout {
        root: PathBuf,
        sub_path: String,
    },
}

/// A Secret or a ConfigMap.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LocalRef {
    /// Its name, in the App's namespace.
    pub name: String,
}

/// Files of the machine that runs the command line. The operator refuses them.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Local {
    /// A directory, a file or an archive.
    pub path: String,
}

/// Files that are given here.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Inline {
    /// Text by path.
    pub paths: BTreeMap<String, String>,
    /// Each key is a file.
    pub paths_from: Vec<InlineSource>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum InlineSource {
    /// A Secret.
    SecretRef(DirectoryRef),
    /// A ConfigMap.
    ConfigMapRef(DirectoryRef),
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct DirectoryRef {
    /// Its name.
    pub name: String,
    /// The directory for its keys.
    #[serde(default)]
    pub directory_path: String,
}

/// A download.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("required" = ["url"]))]
pub struct Http {
    /// A file, or a tar, tgz or zip archive.
    pub url: String,
    /// What the download must match.
    pub sha256: String,
    /// The directory in it to take.
    pub sub_path: String,
    /// A Secret with `username` and `password`.
    pub secret_ref: Option<LocalRef>,
}

/// One commit of a repository.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("required" = ["url"]))]
pub struct Git {
    /// An HTTP or SSH address.
    pub url: String,
    /// A branch, a tag or a commit. By default, the server's default branch.
    #[serde(rename = "ref")]
    pub reference: String,
    pub ref_selection: Option<Selection>,
    /// The directory in it to take.
    pub sub_path: String,
    /// A Secret with `username` and `password`, `bearerToken`, `githubAppID` and `githubAppPrivateKey`, or `ssh-privatekey` and `ssh-knownhosts`.
    pub secret_ref: Option<LocalRef>,
    /// Has no effect: templaters see no history.
    pub depth: Option<u32>,
    /// Take Git LFS pointers as they are, and download no LFS file.
    pub lfs_skip_smudge: bool,
    /// Has no effect: credentials always go with the first request.
    #[serde(rename = "forceHTTPBasicAuth")]
    pub force_http_basic_auth: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verification: Option<GitVerification>,
}

/// Requires a signature on the commit or on its tag.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct GitVerification {
    /// A Secret whose values are the trusted public keys, of PGP or SSH.
    pub public_keys_secret_ref: LocalRef,
}

/// The files of an OCI image.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("required" = ["url"]))]
pub struct Image {
    /// A repository with a tag or a digest.
    pub url: String,
    pub tag_selection: Option<Selection>,
    /// The directory in it to take.
    pub sub_path: String,
    /// A Secret with `.dockerconfigjson`, `token`, or `username` and `password`.
    pub secret_ref: Option<LocalRef>,
}

/// A Helm chart.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("required" = ["name", "repository"]))]
pub struct Chart {
    /// The chart's name.
    pub name: String,
    /// A version or a range. By default, the highest release.
    pub version: String,
    pub repository: ChartRepository,
}

/// Where it is kept.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("required" = ["url"]))]
pub struct ChartRepository {
    /// An HTTP or `oci://` address.
    pub url: String,
    /// A Secret with `username` and `password`.
    pub secret_ref: Option<LocalRef>,
}

/// A chart or an archive in a registry.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("required" = ["url"]))]
pub struct Artifact {
    /// An `oci://` address, without a tag.
    pub url: String,
    /// A tag, a digest or a range. By default, the highest release.
    pub version: String,
}

impl From<Origin> for Source {
    fn from(origin: Origin) -> Self {
        let (path, step) = (None, 0);
        Self {
            origin,
            path,
            step,
            cosign: Vec::new(),
        }
    }
}

impl Origin {
    /// Of its server, if it has one.
    pub fn url(&self) -> Option<&str> {
        match self {
            Self::Http(Http { url, .. })
            | Self::Git(Git { url, .. })
            | Self::Image(Image { url, .. })
            | Self::Bundle(Image { url, .. })
            | Self::Artifact(Artifact { url, .. }) => Some(url),
            Self::Chart(chart) => Some(&chart.repository.url),
            Self::Local(_) | Self::Inline(_) | Self::Checkout { .. } => None,
        }
    }

    /// The Secret with its credentials.
    pub fn secret_ref(&self) -> Option<&LocalRef> {
        match self {
            Self::Http(it) => it.secret_ref.as_ref(),
            Self::Git(it) => it.secret_ref.as_ref(),
            Self::Image(it) | Self::Bundle(it) => it.secret_ref.as_ref(),
            Self::Chart(it) => it.repository.secret_ref.as_ref(),
            _ => None,
        }
    }

    pub fn inline(&self) -> Option<&Inline> {
        match self {
            Self::Inline(inline) => Some(inline),
            _ => None,
        }
    }
}
