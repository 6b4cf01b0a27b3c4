//! The addresses that Helmfile hands to go-getter, such as `git::URL@PATH?ref=REF`.

use belay_sdk::Failure;

use crate::Result;

#[derive(Debug, PartialEq)]
pub struct Address {
    pub is_git: bool,
    pub url: String,
    /// In the repository. Empty for a download.
    pub path: String,
    pub reference: String,
}

impl Address {
    /// `None` for a local path.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let forced = text
            .split_once("::")
            .filter(|it| !it.0.contains(['/', ':']));
        let (getter, address) = forced.unwrap_or(("", text));
        let Some((scheme, rest)) = address.split_once("://").filter(|it| !it.0.contains('/'))
        else {
            return match getter {
                "" => Ok(None),
                _ => Err(Failure::new(format!(
                    "`{getter}::` must be followed by a URL with a scheme"
                ))),
            };
        };
        match (getter, scheme) {
            ("git", _) => Self::of_git(scheme, rest).map(Some),
            ("" | "http" | "https", "http" | "https") => Ok(Some(Self {
                is_git: false,
                url: address.into(),
                path: String::new(),
                reference: String::new(),
            })),
            _ => Err(Failure::new(format!(
                "Belay cannot fetch `{}` addresses; use git::URL@PATH?ref=REF, an https URL or a local copy",
                if getter.is_empty() {
                    format!("{scheme}://")
                } else {
                    format!("{getter}::")
                }
            ))),
        }
    }

    fn of_git(scheme: &str, rest: &str) -> Result<Self> {
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (host, whole) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let after_name = || {
            whole
                .find(".git/")
                .map(|at| (&whole[..at + 4], &whole[at + 5..]))
        };
        let marked = whole.split_once('@').or(whole.split_once("//"));
        let (repository, path) = marked.or_else(after_name).unwrap_or((whole, ""));
        let mut reference = String::new();
        for (key, value) in form_urlencoded::parse(query.as_bytes()) {
            match &*key {
                "ref" => reference = value.into(),
                "depth" => {}
                _ => {
                    return Err(Failure::new(format!(
                        "the parameter `{key}` of a git address is not supported; Belay uses your own git and SSH logins"
                    )));
                }
            }
        }
        Ok(Self {
            is_git: true,
            url: format!("{scheme}://{host}{repository}"),
            path: path.trim_matches('/').into(),
            reference,
        })
    }
}
