//! Names of things in a registry. What parses here is safe to put in a URL's path as it is.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::Error;

pub(super) const DOCKER_HUB: &str = "docker.io";

/// `sha256:...`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Digest(String);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        let sum = <Sha256 as sha2::Digest>::digest(bytes);
        Self(format!("sha256:{}", hex::encode(sum)))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn hex(&self) -> &str {
        self.0.trim_start_matches("sha256:")
    }
}

impl TryFrom<String> for Digest {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        let is_hex = |hex: &str| hex.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'));
        match text.strip_prefix("sha256:") {
            Some(hex) if hex.len() == 64 && is_hex(hex) => Ok(Self(text)),
            _ => Err(Error::Digest(text)),
        }
    }
}

impl FromStr for Digest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// `[oci://]REGISTRY/REPOSITORY[:TAG][@DIGEST]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    registry: String,
    repository: String,
    tag: Option<String>,
    digest: Option<Digest>,
}

impl Reference {
    /// The host, with its port if it has one.
    pub fn registry(&self) -> &str {
        &self.registry
    }

    pub fn repository(&self) -> &str {
        &self.repository
    }

    pub fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }

    pub fn digest(&self) -> Option<&Digest> {
        self.digest.as_ref()
    }

    /// What to ask the registry for: the digest, else the tag, else `latest`.
    pub fn version(&self) -> &str {
        (self.digest().map(Digest::as_str).or(self.tag())).unwrap_or("latest")
    }

    pub fn pinned(&self, digest: Digest) -> Self {
        Self {
            digest: Some(digest),
            ..self.clone()
        }
    }

    pub(crate) fn is_loopback(&self) -> bool {
        let url = reqwest::Url::parse(&format!("https://{}", self.registry));
        url.is_ok_and(|url| crate::web::is_loopback(&url))
    }
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let rest = text.strip_prefix("oci://").unwrap_or(text);
        let invalid = |reason| Error::Reference {
            // What stands before an `@` that starts no digest may be a password.
            text: match text.rsplit_once('@') {
                Some((_, after)) if after.contains('/') => format!("...@{after}"),
                _ => text.into(),
            },
            reason,
        };
        if rest.contains("://") {
            return Err(invalid("the only scheme that it may have is oci://"));
        }
        let (registry, rest) = (rest.split_once('/'))
            .filter(|(registry, _)| is_registry(registry))
            .ok_or_else(|| invalid("it does not start with a registry's host"))?;
        let (rest, digest) = match rest.split_once('@') {
            Some((rest, digest)) => (rest, Some(digest.parse()?)),
            None => (rest, None),
        };
        let (repository, tag) = match rest.split_once(':') {
            Some((repository, tag)) => (repository, Some(tag)),
            None => (rest, None),
        };
        if !repository.split('/').all(is_path_segment) {
            return Err(invalid(
                "a repository has only lower-case letters and digits, joined by `.`, `_`, `-` or `/`",
            ));
        }
        if !tag.is_none_or(is_tag) {
            return Err(invalid(
                "a tag has up to 128 letters, digits, `_`, `.` and `-`, and starts with neither of the last two",
            ));
        }
        let registry = canonical_registry(registry);
        let is_official = registry == DOCKER_HUB && !repository.contains('/');
        Ok(Self {
            repository: format!("{}{repository}", if is_official { "library/" } else { "" }),
            registry,
            tag: tag.map(Into::into),
            digest,
        })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.registry, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        (self.digest.iter()).try_for_each(|digest| write!(f, "@{digest}"))
    }
}

/// Docker Hub has several names.
pub(super) fn canonical_registry(host: &str) -> String {
    match host.to_ascii_lowercase().as_str() {
        "index.docker.io" | "registry-1.docker.io" => DOCKER_HUB.into(),
        other => other.into(),
    }
}

fn split_port(registry: &str) -> (&str, Option<&str>) {
    match registry.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, Some(port)),
        _ => (registry, None),
    }
}

/// A bare word is not taken for a host, as other tools read it as a user of Docker Hub.
fn is_registry(registry: &str) -> bool {
    let (host, port) = split_port(registry);
    let is_label = |label: &str| {
        !label.is_empty() && (label.bytes()).all(|c| c.is_ascii_alphanumeric() || c == b'-')
    };
    let is_host = match host.strip_prefix('[').and_then(|v6| v6.strip_suffix(']')) {
        Some(v6) => v6.parse::<std::net::Ipv6Addr>().is_ok(),
        None => host.split('.').all(is_label),
    };
    is_host
        && port.is_none_or(|port| port.parse::<u16>().is_ok())
        && (registry.contains(['.', ':']) || registry == "localhost")
}

fn is_path_segment(segment: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    segment.starts_with(is_plain)
        && segment.ends_with(is_plain)
        && segment.chars().all(|c| is_plain(c) || "._-".contains(c))
}

pub(super) fn is_tag(tag: &str) -> bool {
    (1..=128).contains(&tag.len())
        && !tag.starts_with(['.', '-'])
        && (tag.chars()).all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_read_and_normalised() {
        let pinned = format!("a.io/b:1@{}", Digest::of(b""));
        let cases = [
            ("a.io/b/c:1.0_x", "a.io/b/c:1.0_x", "1.0_x"),
            ("oci://A.io:5000/b", "a.io:5000/b", "latest"),
            ("[::1]:5000/b:V1", "[::1]:5000/b:V1", "V1"),
            ("index.docker.io/b", "docker.io/library/b", "latest"),
            (&pinned, &pinned, &pinned[9..]),
        ];
        for (text, shown, version) in cases {
            let reference: Reference = text.parse().unwrap();
            assert_eq!(reference.to_string(), shown);
            assert_eq!(reference.version(), version);
        }
    }

    #[test]
    fn what_could_change_a_url_is_refused() {
        let cases = [
            ("widget", "host"),
            ("acme/widget", "host"),
            ("me:hunter2@a.io/b", "host"),
            ("a.io:port/b", "host"),
            ("https://a.io/b", "scheme"),
            ("a.io/", "repository"),
            ("a.io/Widget", "lower-case"),
            ("a.io/b/../c", "repository"),
            ("a.io/b?c", "repository"),
            ("a.io/b:", "tag"),
            ("a.io/b:..", "tag"),
            ("a.io/b:1+2", "tag"),
            ("a.io/b@sha256:12", "digest"),
        ];
        for (text, want) in cases {
            let error = text.parse::<Reference>().unwrap_err().to_string();
            assert!(error.contains(want), "{text}: {error}");
            assert!(!error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn only_this_machine_is_loopback() {
        let cases = [
            ("localhost", true),
            ("127.0.0.2:5000", true),
            ("[::1]", true),
            ("localhost.example.com", false),
            ("127.0.0.1.example.com", false),
        ];
        for (registry, want) in cases {
            let reference: Reference = format!("{registry}/a").parse().unwrap();
            assert_eq!(reference.is_loopback(), want, "{registry}");
        }
    }
}
