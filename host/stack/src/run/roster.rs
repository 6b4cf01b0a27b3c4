//! The apps that a run is given, whether a stack, a saved plan or a directory has named them.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use belay_engine::Claim;
use belay_manifest::{ObjectId, digest};
use belay_pipeline::Wanted;
use belay_spec::{Member, Presence};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::task::Key;
use crate::{App, Selector, Stack};

/// What tells one deployed stack from another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub name: String,
    pub environment: Option<String>,
    /// `-n`.
    pub namespace: Option<String>,
}

impl Identity {
    /// For the apps whose namespace the stack or `-n` gives.
    pub fn label(&self) -> String {
        digest(&json!([self.name, self.environment, self.namespace]))
    }

    /// For those that go to the context's own namespace. Two people's contexts may differ in that,
    /// and each then has their own.
    pub fn label_within(&self, default_namespace: &str) -> String {
        match self.namespace {
            Some(_) => self.label(),
            None => digest(&json!([self.label(), default_namespace])),
        }
    }
}

#[derive(Default)]
pub struct Roster {
    /// Without one, no record is kept, and the caller names the apps that have left.
    pub identity: Option<Identity>,
    /// Each comes after those that it needs.
    pub entries: Vec<Entry>,
    /// The needs are only an order, so an app that is not to be waited for is not.
    pub is_sequence: bool,
    pub has_selector: bool,
    /// Why apps may be missing from the entries, if so.
    pub doubt: Option<String>,
    /// For a saved plan: the apps that had left, each with what of it may be deleted.
    pub pruned: Option<Vec<(Key, BTreeSet<ObjectId>)>>,
}

#[derive(Default)]
pub struct Entry {
    pub member: Arc<Member>,
    pub needs: Vec<usize>,
    pub input: Input,
    pub is_selected: bool,
    /// A selector gives its name.
    pub is_named: bool,
    pub has_left: bool,
    pub error: Option<String>,
    pub lacks: Vec<String>,
    /// These three are for a saved plan.
    pub is_in_default_namespace: bool,
    pub claims: Option<Vec<Claim>>,
    pub allowed: Option<BTreeSet<ObjectId>>,
}

#[derive(Default)]
pub enum Input {
    #[default]
    None,
    Ready(Arc<Wanted>),
    Of(Arc<Stack>, usize),
}

impl Entry {
    pub fn selected(member: Member, input: Input) -> Self {
        Self {
            member: member.into(),
            input,
            is_selected: true,
            ..Self::default()
        }
    }

    /// An app that is in the cluster, and no longer in the stack.
    pub fn left(mut member: Member) -> Self {
        member.presence = Presence::Absent;
        Self {
            has_left: true,
            ..Self::selected(member, Input::None)
        }
    }
}

impl Roster {
    /// `namespace` is `-n`.
    pub fn of(
        stack: Stack,
        namespace: Option<&str>,
        selectors: &[Selector],
        with_needs: bool,
    ) -> Result<Self> {
        let chosen = BTreeSet::from_iter(stack.select(selectors, with_needs)?);
        let stack = Arc::new(stack);
        let entry = |(at, app): (usize, &App)| {
            let lacks = app.rendered().into_iter().flat_map(|it| &it.lacks);
            Entry {
                member: app.member.clone(),
                needs: app.needs.clone(),
                input: Input::Of(stack.clone(), at),
                is_selected: chosen.contains(&at),
                is_named: selectors.iter().any(|it| it.names(app)),
                error: app.member.error.clone(),
                lacks: app.member.incomplete.iter().chain(lacks).cloned().collect(),
                ..Entry::default()
            }
        };
        let nests = stack.apps.iter().any(|it| it.rendered().is_some());
        Ok(Self {
            identity: Some(Identity {
                name: stack.name.clone(),
                environment: stack.environment.clone(),
                namespace: namespace.map(Into::into),
            }),
            entries: stack.apps.iter().enumerate().map(entry).collect(),
            has_selector: !selectors.is_empty(),
            doubt: stack.apps.iter().find_map(|it| doubt(it, nests)),
            ..Self::default()
        })
    }
}

/// Why the apps that `app` would make may be missing, if so.
fn doubt(app: &App, nests: bool) -> Option<String> {
    let (member, rendered) = (&app.member, app.rendered());
    let has_failed = member.error.is_some() || rendered.is_some_and(|it| it.error.is_some());
    let lacks = !member.incomplete.is_empty() || rendered.is_some_and(|it| !it.lacks.is_empty());
    let why = match member.presence {
        Presence::Absent => return None,
        Presence::Skipped if nests => "is skipped",
        Presence::Skipped => return None,
        _ if has_failed => "cannot be rendered",
        _ if lacks => "is incomplete",
        _ => return None,
    };
    Some(format!("app {} {why}", app.title()))
}
