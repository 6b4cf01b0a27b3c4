//! How one app differs between the base and the head.

use std::sync::{Arc, LazyLock};

use belay_manifest::{Object, Redactor};
use belay_pipeline::{RevisionChange, compare_documents};
use belay_spec::schema::sparse;
use belay_spec::{Origin, Presence, Values};
use serde::Serialize;
use serde_json::json;

use super::outline::all_values;
use crate::expand::input_digest;
use crate::{App, Rendered, Stack};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Change {
    Added,
    Changed,
    Removed,
}

impl Change {
    pub fn word(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Changed => "changed",
            Self::Removed => "removed",
        }
    }
}

/// All of it but the app's render is safe to show.
pub struct Difference {
    pub change: Change,
    /// The head, or the base if the app is removed.
    pub stack: Arc<Stack>,
    /// With its render, which is empty if it is removed.
    pub app: App,
    /// Its cluster, presence, options and dependencies before and after, if they differ.
    pub settings: Option<[Object; 2]>,
    pub objects: Vec<RevisionChange>,
    /// Why the head cannot be rendered.
    pub error: Option<String>,
    /// What the head has done without.
    pub lacks: Vec<String>,
    /// Why the base cannot be rendered.
    pub base_problem: Option<String>,
}

/// An app at the base or at the head.
pub(super) struct Side<'a> {
    pub stack: &'a Arc<Stack>,
    pub app: &'a App,
    pub rendered: Arc<Rendered>,
}

impl<'a> Side<'a> {
    /// With nothing rendered yet, but for what it took to read the stack.
    pub fn of(stack: &'a Arc<Stack>, place: usize) -> Self {
        let app = &stack.apps[place];
        let rendered = app.rendered.clone().unwrap_or_default();
        Self {
            stack,
            app,
            rendered,
        }
    }

    pub async fn outline(&mut self) {
        if self.app.rendered.is_none() {
            self.rendered = self
                .stack
                .inputs
                .outline(&self.app.member, None)
                .await
                .into();
        }
    }

    pub async fn complete(&mut self) {
        if self.rendered.outlined.is_some() {
            self.rendered = self.stack.inputs.render(&self.app.member).await.into();
        }
    }

    pub fn has_outline_of(&self, other: &Self) -> bool {
        self.rendered.identity.is_some()
            && self.rendered.identity == other.rendered.identity
            && self.is_set_up_as(other)
    }

    /// Whether both take the same from their servers, and the same values. That needs no render.
    pub fn fetches_same_as(&self, other: &Self) -> bool {
        let is_remote = |side: &Self| {
            let member = &side.app.member;
            let mut sources = side.stack.inputs.sources_of(member).into_iter();
            side.app.rendered.is_none()
                && member.error.is_none()
                && sources
                    .all(|it| !matches!(it.origin, Origin::Local(_) | Origin::Checkout { .. }))
        };
        let is_known = |values: &Values| match values {
            Values::File(it) => it.contains("://") || self.stack.inputs.sources.local(it).is_ok(),
            Values::SetFile(_) => false,
            _ => true,
        };
        is_remote(self)
            && is_remote(other)
            && all_values(&self.app.member.spec).all(is_known)
            && self.has_input_of(other)
            && self.is_set_up_as(other)
    }

    fn is_set_up_as(&self, other: &Self) -> bool {
        self.app.member.incomplete == other.app.member.incomplete
            && self.settings() == other.settings()
    }

    fn error(&self) -> Option<&String> {
        (self.app.member.error.as_ref()).or(self.rendered.error.as_ref())
    }

    pub fn lacks(&self) -> Vec<String> {
        [&self.app.member.incomplete[..], &self.rendered.lacks].concat()
    }

    /// Why its objects are not known, which is not the same as having none.
    pub fn problem(&self) -> Option<String> {
        let lacks = Some(self.lacks()).filter(|it| !it.is_empty());
        let lacks = lacks.filter(|_| self.app.has_objects() && self.rendered.documents.is_empty());
        (self.error().cloned()).or(lacks.map(|it| it.join("; ")))
    }

    fn objects(&self) -> impl Iterator<Item = &Object> {
        self.rendered.documents.iter().map(|it| &it.object)
    }

    fn settings(&self) -> Object {
        let member = &self.app.member;
        let needs = self.app.needs.iter();
        let mut needs = Vec::from_iter(needs.map(|it| self.stack.apps[*it].title()));
        needs.sort();
        Object(sparse(json!({
            "cluster": member.cluster,
            "dependsOn": needs,
            "labels": member.labels,
            "options": member.spec.options,
            "presence": member.presence,
            "serviceAccount": member.service_account,
            "target": member.spec.target,
        })))
    }

    /// Whether its spec, and the files that this names, are the same.
    fn has_input_of(&self, other: &Self) -> bool {
        let spec = &self.app.member.spec;
        let values = all_values(spec);
        let files = values.clone().flat_map(|it| match it {
            Values::File(path) => vec![path.clone()],
            Values::SetFile(pairs) => pairs
                .split([',', '='])
                .skip(1)
                .step_by(2)
                .map(Into::into)
                .collect(),
            _ => Vec::new(),
        });
        let in_tree = values.filter_map(|it| match it {
            Values::Path(path) => Some(path),
            _ => None,
        });
        let in_tree = Vec::from_iter(in_tree.chain(spec.steps.iter().flat_map(|it| &it.paths)));
        let mut paths = Vec::from_iter(files);
        for source in self.stack.inputs.sources_of(&self.app.member) {
            let top = match source.origin {
                Origin::Local(local) => local.path.into(),
                Origin::Checkout { root, sub_path } => root.join(sub_path),
                _ => continue,
            };
            let parts = match source.path.as_ref().filter(|_| !in_tree.is_empty()) {
                Some(place) => Vec::from_iter(in_tree.iter().filter_map(|it| {
                    Some(top.join(it.strip_prefix(place.as_str())?.trim_start_matches('/')))
                })),
                None => vec![top],
            };
            paths.extend(parts.iter().map(|it| it.display().to_string()));
        }
        let is_same = |path: &String| {
            let files = |side: &Self| {
                side.stack
                    .inputs
                    .sources
                    .local(path)
                    .ok()?
                    .into_files()
                    .ok()
            };
            match (files(self), files(other)) {
                (Some(own), Some(other)) => own.is_same_as(&other),
                (own, other) => own.is_none() && other.is_none(),
            }
        };
        input_digest(&self.app.member) == input_digest(&other.app.member)
            && paths.iter().all(is_same)
    }
}

/// `secrets` knows those of other apps, which a reader may have put into this one.
pub(super) fn between(
    base: Option<&Side>,
    head: Option<&Side>,
    secrets: &LazyLock<Redactor, impl FnOnce() -> Redactor>,
) -> Option<Difference> {
    let [base_problem, problem] = [base, head].map(|it| it?.problem());
    let (change, shown, mut settings) = match (base, head) {
        (Some(base), Some(head)) => {
            let settings = Some([base, head].map(Side::settings)).filter(|[a, b]| a != b);
            let is_same = match (&base_problem, &problem) {
                (None, None) => base.objects().eq(head.objects()) && base.lacks() == head.lacks(),
                (Some(_), Some(_)) => base_problem == problem && head.has_input_of(base),
                _ => false,
            };
            if is_same && settings.is_none() {
                return None;
            }
            (Change::Changed, head, settings)
        }
        (None, Some(head)) => (Change::Added, head, None),
        (base, None) => (Change::Removed, base?, None),
    };
    let own = [base, head].into_iter().flatten();
    let mut redactor = Redactor::clone(secrets);
    own.for_each(|it| redactor.learn_from(&it.rendered.redactor));
    for state in settings.iter_mut().flatten() {
        redactor.manifest(&mut state.0);
    }
    // No deploy deletes what such an app has.
    let is_unknown = problem.is_some() || head.is_some_and(|it| it.app.is(Presence::Skipped));
    let documents = [base, head].map(|side| match side.filter(|_| !is_unknown) {
        Some(side) => side.rendered.documents.clone(),
        None => Vec::new(),
    });
    let (objects, unmaskable) = match compare_documents(documents, &[&redactor]) {
        Ok(objects) => (objects, None),
        Err(error) => (Vec::new(), Some(format!("{error:#}"))),
    };
    let is_only_reordered = [&base_problem, &problem, &unmaskable] == [&None; 3]
        && base.map(Side::lacks) == head.map(Side::lacks);
    if objects.is_empty() && settings.is_none() && is_only_reordered {
        return None;
    }
    let mut app = shown.app.clone();
    app.rendered = Some(head.map(|it| it.rendered.clone()).unwrap_or_default());
    if head.is_none() {
        let member = Arc::make_mut(&mut app.member);
        (member.error, member.incomplete) = Default::default();
    }
    Some(Difference {
        change,
        stack: shown.stack.clone(),
        app,
        settings,
        objects,
        error: head.and_then(Side::error).cloned().or(unmaskable),
        lacks: head.map(Side::lacks).unwrap_or_default(),
        base_problem,
    })
}
