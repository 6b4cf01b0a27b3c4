//! Holds an App's new input back until the Apps that it depends on have deployed theirs.

use std::collections::{HashMap, VecDeque};

use anyhow::Result;
use belay_manifest::Object;

use super::reconcile::Run;
use super::{Rejection, shared_sources};

/// What an App waits for.
pub struct Obstacles {
    pub message: String,
    /// It may end without a change to any status, so the App has to look again.
    pub is_passing: bool,
}

impl Run<'_> {
    /// Follows the Apps that this one waits for, if it has to. With the `revisions` of its sources,
    /// it also waits for those that have yet to see them.
    pub(super) async fn obstacles(
        &self,
        revisions: Option<&[String]>,
    ) -> Result<Option<Obstacles>> {
        let (ctx, kind) = (self.ctx, self.adapter.kind());
        let (namespace, own) = (ctx.object.namespace(), ctx.object.name());
        let known = |name: &str| ctx.runtime.known(kind, namespace, name);
        let needs = |name: &str| {
            let steering = known(name).map(|it| self.adapter.steering(&it));
            steering.unwrap_or_default().depends_on
        };
        let mut needed = Vec::new();
        for name in &self.steering.depends_on {
            if !self.adapter.waives(ctx, name).await? {
                needed.push(name.clone());
            }
        }
        if needed.is_empty() {
            return Ok(None);
        }
        if let Some(cycle) = cycle_through(own, needs) {
            // Not followed, as each would answer the other's status with a new one.
            let message = format!("these Apps depend on each other: {}", cycle.join(" -> "));
            return Err(Rejection::passing("DependencyCycle", message));
        }
        // An App in between that a commit leaves alone is ready at once, and holds nothing back.
        let shares = |it: &Object| shared_sources::any(&ctx.object, it);
        let mut further = all_behind(&needed, needs);
        further.retain(|name| revisions.is_some() && known(name).is_some_and(|it| shares(&it)));
        needed.extend(further);

        let obstacle = |name: &String| {
            let Some(it) = known(name) else {
                return Some((format!("`{name}` does not exist"), false));
            };
            let recalled = self.adapter.recall(&it);
            if it.is_being_deleted() {
                return Some((format!("`{name}` is being deleted"), false));
            } else if !recalled.is_ready {
                return Some((format!("`{name}` is not ready"), false));
            }
            let theirs = recalled.source.as_deref();
            match shared_sources::lacking(&ctx.object, revisions?, &it, theirs) {
                Some(revision) => Some((format!("`{name}` has not deployed {revision}"), true)),
                // As when a Secret that both read has changed, and its status does not tell yet.
                None => (ctx.runtime.is_changing(kind, namespace, name))
                    .then(|| (format!("`{name}` is not ready"), true)),
            }
        };
        if !needed.iter().any(|name| obstacle(name).is_some()) {
            return Ok(None);
        }
        for name in &needed {
            ctx.follow(kind, namespace, Some(name)).await?;
        }
        // Looked at again, now that no change can be missed.
        let (mut lines, mut is_any_passing) = (Vec::new(), false);
        for name in &needed {
            if let Some((line, is_passing)) = obstacle(name) {
                if is_passing {
                    ctx.runtime.enqueue_if_idle(kind, namespace, name);
                }
                is_any_passing |= is_passing;
                lines.push(line);
            }
        }
        let message = format!("waiting for other Apps: {}", lines.join(", "));
        Ok((!lines.is_empty()).then(|| Obstacles {
            message: self.progress.presentable(&message),
            is_passing: is_any_passing,
        }))
    }
}

/// What `direct` depend on in turn, however far back.
fn all_behind(direct: &[String], needs: impl Fn(&str) -> Vec<String>) -> Vec<String> {
    let (mut all, mut next) = (direct.to_vec(), 0);
    let mut seen = std::collections::HashSet::<_>::from_iter(all.clone());
    while let Some(name) = all.get(next) {
        all.extend(needs(name).into_iter().filter(|it| seen.insert(it.clone())));
        next += 1;
    }
    all.split_off(direct.len())
}

/// The shortest way from `start` back to itself, with `start` at both ends.
fn cycle_through(start: &str, needs: impl Fn(&str) -> Vec<String>) -> Option<Vec<String>> {
    let (mut needed_by, mut open) = (HashMap::new(), VecDeque::from([start.to_owned()]));
    while let Some(name) = open.pop_front().filter(|_| !needed_by.contains_key(start)) {
        for needed in needs(&name) {
            needed_by.entry(needed.clone()).or_insert_with(|| {
                open.push_back(needed);
                name.clone()
            });
        }
    }
    let last = needed_by.get(start)?;
    let between = std::iter::successors(Some(last), |name| needed_by.get(*name));
    let between = between.take_while(|name| *name != start).cloned();
    let mut cycle: Vec<_> = [start.into()].into_iter().chain(between).collect();
    cycle.push(start.into());
    cycle.reverse();
    Some(cycle)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_cycle_that_the_app_is_on_is_its_own() {
        let cases = [
            ("a chain", "ab bc", None),
            ("a diamond", "ab ac bd cd", None),
            ("itself", "aa", Some("aa")),
            ("three around", "ab bc ca", Some("abca")),
            ("the shorter of two", "ab bc ca ad da", Some("ada")),
            ("behind others' cycle", "ab bc cb", None),
        ];
        for (name, edges, want) in cases {
            let needs = |from: &str| {
                let from_it = edges.split(' ').filter_map(|edge| edge.strip_prefix(from));
                from_it.map(Into::into).collect()
            };
            let got = cycle_through("a", needs).map(|cycle| cycle.concat());
            assert_eq!(got.as_deref(), want, "{name}");
        }
    }
}
