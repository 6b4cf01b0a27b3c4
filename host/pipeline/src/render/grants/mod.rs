//! What each templater may do beyond reading its inputs.
//!
//! A grant belongs to a plugin's bytes and not to its name, so a plugin that takes
//! another's name, or is replaced, inherits nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, ensure};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Right {
    Lookup,
    Fetch,
    ReadAbove,
    ResolveImage,
    SecretInputs,
    Render,
}

pub type Rights = BTreeSet<Right>;
/// For each right that a plugin lacks, how to grant it.
pub type Withheld = BTreeMap<Right, String>;

impl Right {
    pub const ALL: [Self; 6] = [
        Self::Lookup,
        Self::Fetch,
        Self::ReadAbove,
        Self::ResolveImage,
        Self::SecretInputs,
        Self::Render,
    ];

    pub fn word(self) -> &'static str {
        match self {
            Self::Lookup => "lookup",
            Self::Fetch => "fetch",
            Self::ReadAbove => "read-above",
            Self::ResolveImage => "resolve-image",
            Self::SecretInputs => "secret-inputs",
            Self::Render => "render",
        }
    }
}

/// A plugin as it was loaded.
#[derive(Clone, Copy)]
pub struct Grantee<'a> {
    pub name: &'a str,
    pub digest: &'a str,
    pub is_bundled: bool,
}

impl Grantee<'_> {
    /// What to do to add `right` to those that it has.
    pub fn how_to_grant(self, held: &Rights, right: Right, in_operator: bool) -> String {
        let words = held.iter().chain([&right]).map(|right| right.word());
        let (name, digest, rights) = (self.name, self.digest, Vec::from_iter(words).join(","));
        match (in_operator, self.is_bundled) {
            (false, true) => format!("pass --grant {name}={rights}"),
            (false, false) => format!("pass --grant {name}@{digest}={rights}"),
            (true, true) => format!("use the CLI, with --grant {name}={rights}"),
            (true, false) => format!("list `{}` in the operator's grants for it", right.word()),
        }
    }

    pub fn withheld(self, held: &Rights, in_operator: bool) -> Withheld {
        let lacking = Right::ALL.into_iter().filter(|it| !held.contains(it));
        lacking
            .map(|it| (it, self.how_to_grant(held, it, in_operator)))
            .collect()
    }

    /// The last grant that names it stands in place of its defaults.
    pub fn rights(self, grants: &[Grant]) -> Result<Rights> {
        let Some(grant) = grants.iter().rfind(|grant| grant.plugin == self.name) else {
            return Ok(match self.name {
                "helm" if self.is_bundled => [Right::Lookup, Right::Fetch].into(),
                // It looks up nothing itself, but its charts do.
                "kustomize" if self.is_bundled => {
                    [Right::Lookup, Right::Fetch, Right::ReadAbove, Right::Render].into()
                }
                "helmfile" | "flux" | "argo" if self.is_bundled => [
                    Right::Lookup,
                    Right::Fetch,
                    Right::ReadAbove,
                    Right::SecretInputs,
                    Right::Render,
                ]
                .into(),
                "kbld" if self.is_bundled => [Right::ResolveImage].into(),
                "sops" if self.is_bundled => [Right::SecretInputs].into(),
                _ => Rights::new(),
            });
        };
        let (name, digest) = (self.name, self.digest);
        match &grant.digest {
            Some(granted) => ensure!(
                granted == digest,
                "the grant is for plugin `{name}` with the digest {granted}, and the one found has {digest}"
            ),
            None => ensure!(
                self.is_bundled,
                "plugin `{name}` is not bundled, so a grant must name its digest: {name}@{digest}"
            ),
        }
        Ok(grant.rights.clone())
    }
}

/// `NAME[@DIGEST]=RIGHT,...`, from whoever runs Belay.
#[derive(Clone)]
pub struct Grant {
    pub(crate) plugin: String,
    digest: Option<String>,
    rights: Rights,
}

impl FromStr for Grant {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (plugin, words) = text
            .split_once('=')
            .context("it must read NAME@DIGEST=PERMISSION,...")?;
        let (plugin, digest) = match plugin.split_once('@') {
            Some((name, digest)) => (name, Some(digest.into())),
            None => (plugin, None),
        };
        let right = |word| {
            let known = Right::ALL.into_iter().find(|right| right.word() == word);
            known.ok_or_else(|| {
                let all = Right::ALL.map(Right::word).join(", ");
                anyhow!("`{word}` is not a permission; there are {all}, and none")
            })
        };
        let rights = words.split(',').filter(|word| *word != "none").map(right);
        Ok(Self {
            plugin: plugin.into(),
            digest,
            rights: rights.collect::<Result<_>>()?,
        })
    }
}

#[cfg(test)]
mod tests;
