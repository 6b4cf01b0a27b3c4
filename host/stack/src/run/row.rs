//! What a run has to say about one app.

use std::sync::Arc;

use belay_spec::Member;
use serde::Serialize;
use serde_json::Value;

use super::task::Site;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Deploy,
    Delete,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Up,
    /// Written, and not waited for.
    Applied,
    Deleted,
    /// It has not been run.
    Planned,
    /// There was nothing to delete.
    Absent,
    Skipped,
    OnRequest,
    /// It has left the stack, and stays in the cluster.
    Left,
    Unselected,
    Failed,
    NotStarted,
    Interrupted,
    NotUp,
    NotDeployed,
}

impl State {
    pub fn is_bad(self) -> bool {
        self >= Self::Failed
    }
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let word = serde_json::json!(self);
        f.write_str(&word.as_str().unwrap_or_default().replace('-', " "))
    }
}

/// A plan or a result, worded by the caller while it is at hand. To keep every plan would take too much memory.
#[derive(Clone, Default)]
pub struct Shown {
    pub text: String,
    /// For where there is no room for `text`.
    pub brief: String,
    pub json: Value,
}

#[derive(Clone)]
pub struct Row {
    pub title: String,
    pub name: String,
    pub namespace: Option<String>,
    pub context: Option<String>,
    pub server: Option<String>,
    pub environment: Option<String>,
    pub action: Action,
    pub state: State,
    /// As in "2 to create, 1 unchanged", or what of that was done.
    pub changes: String,
    pub has_changes: bool,
    /// Its plan spares objects that have left its input.
    pub keeps: bool,
    /// Why it is in this state.
    pub cause: Option<String>,
    /// If it failed before it had a result.
    pub error: Option<Arc<anyhow::Error>>,
    pub remarks: Vec<String>,
    pub incomplete: Vec<String>,
    pub plan: Option<Shown>,
    pub end: Option<Shown>,
}

impl Row {
    pub(super) fn new(
        title: String,
        member: &Member,
        site: Option<&Site>,
        action: Action,
        state: State,
    ) -> Self {
        let namespace = site.map(|it| it.app.namespace.as_str());
        Self {
            title,
            name: member.spec.name.clone(),
            namespace: namespace
                .or(crate::order::namespace(member))
                .map(Into::into),
            context: site.map(|it| it.destination.context.clone()),
            server: site.map(|it| it.destination.server.clone()),
            environment: None,
            action,
            state,
            changes: String::new(),
            has_changes: false,
            keeps: false,
            cause: match state {
                State::OnRequest => Some(format!("-l name={} deploys it", member.spec.name)),
                State::Left => Some("--prune deletes it, and keeps its data".into()),
                _ => None,
            },
            error: None,
            remarks: Vec::new(),
            incomplete: Vec::new(),
            plan: None,
            end: None,
        }
    }

    pub(super) fn fail(&mut self, error: anyhow::Error) {
        self.state = match error.is::<belay_pipeline::Interrupted>() {
            true => State::Interrupted,
            false => State::Failed,
        };
        (self.cause, self.error) = (Some(format!("{error:#}")), Some(error.into()));
        self.forget_changes();
    }

    /// Nothing is done about it.
    pub(super) fn leave(&mut self, state: State, cause: impl Into<String>) {
        (self.state, self.cause) = (state, Some(cause.into()));
        if !state.is_bad() {
            (self.action, self.plan) = (Action::None, None);
        }
        self.forget_changes();
    }

    fn forget_changes(&mut self) {
        (self.changes, self.has_changes) = (String::new(), false);
    }
}
