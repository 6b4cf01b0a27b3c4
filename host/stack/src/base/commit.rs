//! Finds the commit that a branch is compared with.

use anyhow::{Context, Result, bail};
use belay_fetch::Checkout;

const SHORT: usize = 10;
const DEEPEN: &str = "fetch its history with `git fetch --unshallow`, \
                      or check out with `fetch-depth: 0` on GitHub and `GIT_DEPTH: 0` on GitLab";

/// Where the branch has left `reference`. What has happened there since is not the branch's doing,
/// and would show as undone by it.
pub struct BaseCommit {
    /// As the user has named it.
    pub reference: String,
    pub id: String,
    /// `reference` has commits that the branch lacks.
    pub is_behind: bool,
}

impl BaseCommit {
    pub(super) fn find(checkout: &Checkout, reference: &str) -> Result<Self> {
        let tip = checkout.commit(reference);
        let tip = tip.with_context(|| format!("cannot look up `{reference}`"))?;
        let id = tip.as_ref().and_then(|it| checkout.merge_base(it));
        match (id, tip) {
            (Some(id), Some(tip)) => Ok(Self {
                reference: reference.into(),
                is_behind: id != tip,
                id,
            }),
            (_, None) if checkout.is_shallow() => {
                bail!("this clone is shallow, and has no commit `{reference}`; {DEEPEN}")
            }
            (_, None) => bail!("git knows no commit `{reference}`; fetch it, or check its name"),
            _ if checkout.is_shallow() => bail!(
                "this clone is shallow, and does not show where the branch has left `{reference}`; {DEEPEN}"
            ),
            _ => bail!("the checked-out commit has no history in common with `{reference}`"),
        }
    }
}

impl std::fmt::Display for BaseCommit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (reference, id) = (&self.reference, self.id.get(..SHORT).unwrap_or(&self.id));
        match self.is_behind {
            true => write!(
                f,
                "{id}, where this branch left {reference} (the merge base)"
            ),
            false => write!(f, "{reference} ({id})"),
        }
    }
}
