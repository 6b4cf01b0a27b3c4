//! Tells a render that could not have something from one that is wrong.

use belay_fetch::ErrorKind;
use belay_manifest::placeholders;

/// A failure, with what the render had done without until then.
#[derive(Debug, thiserror::Error)]
#[error("{error:#}")]
pub struct Lacking {
    pub lacks: Vec<String>,
    /// If not, it would have failed anyway, as far as anyone can tell.
    pub is_cause: bool,
    pub error: anyhow::Error,
}

impl Lacking {
    /// `unfetched` is what a plugin was refused for being offline. It may have had another way.
    pub(super) fn around(
        error: anyhow::Error,
        mut lacks: Vec<String>,
        unfetched: Vec<String>,
    ) -> anyhow::Error {
        let (said, before) = (format!("{error:#}"), lacks.len());
        let is_for_a_key = before > 0 && placeholders(&said).next().is_some();
        lacks.extend(unfetched.into_iter().filter(|it| said.contains(it)));
        let is_cause = is_for_a_key || lacks.len() > before;
        lacks.extend(is_for_a_key.then(|| format!("a placeholder will not do: {said}")));
        match lacks.is_empty() {
            true => error,
            false => Self {
                lacks,
                is_cause,
                error,
            }
            .into(),
        }
    }

    /// What the attempt that ended in `error` has lacked, and whether that is why it failed.
    pub fn of(error: &anyhow::Error) -> (Vec<String>, bool) {
        match error.downcast_ref::<Self>() {
            Some(it) => (it.lacks.clone(), it.is_cause),
            None => unfetched(error).map_or((Vec::new(), false), |it| (vec![it], true)),
        }
    }
}

/// Names the source, if `error` is that it cannot be had offline.
pub(super) fn unfetched(error: &anyhow::Error) -> Option<String> {
    let mut causes = error
        .chain()
        .filter_map(|it| it.downcast_ref::<belay_fetch::Error>());
    (causes.find(|it| it.kind() == ErrorKind::Offline)).map(ToString::to_string)
}
