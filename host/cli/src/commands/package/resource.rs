//! What installs and repositories have in common.

use anyhow::{Context, Result};
use belay_cluster::{Cluster, Mode, Preconditions, Scope};
use belay_manifest::{Object, printable};
use belay_operator::Kind;
use belay_operator::packaging::{ask_for_run, await_outcome};
use belay_report::Table;
use serde_json::{Value, json};

use crate::args::{Everywhere, WaitFlags};
use crate::commands::run::confirm;
use crate::{Session, show};

pub struct Resource<'a> {
    pub session: &'a Session,
    pub cluster: &'a Cluster,
    pub namespace: &'a str,
    pub name: &'a str,
    kind: Kind,
}

pub async fn list(kind: Kind, place: &Everywhere, session: &Session) -> Result<Vec<Object>> {
    let scope = kind.scope(session.namespace_unless(place.all_namespaces).await?);
    Ok(session.cluster().await?.list(&scope).await?.objects)
}

pub fn description(object: &Object) -> &str {
    match object.text(&["status", "friendlyDescription"]) {
        "" => "No operator has seen it yet",
        given => given,
    }
}

/// Labelled lines, without those that are empty.
pub fn details(rows: &[(&str, &Value)]) -> String {
    let mut table = Table::without_header();
    for (label, value) in rows {
        let parts = (value.as_array()).map_or(std::slice::from_ref(*value), Vec::as_slice);
        let texts = (parts.iter()).filter_map(|it| it.as_str().or(it["name"].as_str()));
        let mut label = format!("{label}:");
        for line in Vec::from_iter(texts).join(", ").lines() {
            table.row([&std::mem::take(&mut label), line]);
        }
    }
    table.text()
}

impl<'a> Resource<'a> {
    pub async fn new(kind: Kind, name: &'a str, session: &'a Session) -> Result<Self> {
        anyhow::ensure!(!name.is_empty(), "the name is empty");
        let (cluster, namespace) = (session.cluster().await?, session.namespace().await?);
        Ok(Self {
            session,
            cluster,
            namespace,
            name,
            kind,
        })
    }

    fn scope(&self) -> Scope {
        self.kind.scope(self.namespace)
    }

    fn title(&self) -> String {
        format!("{} {}", self.kind.kind, self.name)
    }

    pub async fn get(&self) -> Result<Object> {
        let found = self.cluster.get(&self.scope(), self.name).await?;
        let (title, namespace) = (self.title(), self.namespace);
        found.with_context(|| format!("there is no {title} in namespace {namespace}"))
    }

    /// One of the same namespace.
    pub async fn secret(&self, name: &str) -> Result<Option<Object>> {
        let scope = Kind::SECRET.scope(self.namespace);
        Ok(self.cluster.get(&scope, name).await?)
    }

    /// The resource as it is, or a blank one.
    pub async fn to_edit(&self, must_exist: bool) -> Result<Object> {
        let live = match must_exist {
            true => Some(self.get().await?),
            false => self.cluster.get(&self.scope(), self.name).await?,
        };
        let mut object = self.kind.object(self.namespace, self.name, json!({}));
        if let Some(mut live) = live {
            let title = self.title();
            anyhow::ensure!(!live.is_being_deleted(), "{title} is being deleted");
            object.0["spec"] = live.0["spec"].take();
            for field in ["uid", "annotations"] {
                if let Some(value) = live.remove(&["metadata", field]) {
                    object.set(&["metadata", field], value);
                }
            }
        }
        Ok(object)
    }

    /// Stores what has been made of [`Self::to_edit`]'s answer, which was `before`.
    pub async fn store(&self, before: &Object, after: &Object) -> Result<Object> {
        if before.uid().is_empty() {
            let scope = self.scope();
            return Ok(self.cluster.create(&scope, after, Mode::Write).await?);
        }
        let mut patch = Object(difference(&before.0, &after.0));
        ask_for_run(&mut patch);
        self.patch(patch.0).await
    }

    async fn patch(&self, patch: Value) -> Result<Object> {
        let scope = self.scope();
        Ok(self.cluster.merge_patch(&scope, self.name, &patch).await?)
    }

    pub async fn patch_spec(&self, spec: Value) -> Result<Object> {
        self.get().await?;
        self.patch(json!({"spec": spec})).await
    }

    pub async fn kick(&self, waiting: &WaitFlags) -> Result<()> {
        let before = self.to_edit(true).await?;
        let mut after = before.clone();
        for field in ["paused", "canceled"] {
            after.remove(&["spec", field]);
        }
        self.see_through(self.store(&before, &after).await?, waiting)
            .await
    }

    pub fn confirm(&self, what: &str) -> Result<()> {
        if self.session.yes {
            return Ok(());
        }
        anyhow::ensure!(
            !self.session.json,
            "--json cannot ask for confirmation; pass -y"
        );
        show::eprint(&format!("{}\n", printable(what)));
        confirm(false)
    }

    /// Returns whether it has gone.
    pub async fn delete(&self, live: &Object, waiting: &WaitFlags) -> Result<bool> {
        let (scope, same) = (self.scope(), Preconditions::same(live));
        let delete = self.cluster.delete(&scope, self.name, &same, Mode::Write);
        let mut left = delete.await?;
        if let Some(held) = left.take_if(|_| waiting.wait) {
            left = self.wait(held, waiting).await?;
        }
        Ok(left.is_none())
    }

    pub fn report_deleted(&self, is_gone: bool) -> Result<()> {
        let value = json!({"name": self.name, "namespace": self.namespace, "gone": is_gone});
        match is_gone {
            true => self.report(value, "is deleted"),
            false => self.report(value, "is being deleted"),
        }
    }

    async fn wait(&self, object: Object, waiting: &WaitFlags) -> Result<Option<Object>> {
        self.session.events.note("waiting for the operator".into());
        let outcome = await_outcome(self.cluster, self.kind, object, &self.session.events);
        let outcome = tokio::time::timeout(waiting.wait_timeout, outcome).await;
        self.session.progress.clear();
        let title = self.title();
        let late = || format!("{title} is not done in time (--wait-timeout); the operator goes on");
        let outcome = outcome.ok().with_context(late)?;
        outcome.with_context(|| format!("{title} has failed"))
    }

    /// Waits, if that is wanted, and says how it has ended.
    pub async fn see_through(&self, object: Object, waiting: &WaitFlags) -> Result<()> {
        if !waiting.wait {
            return self.report(object.0, "is stored, and was not waited for");
        }
        let Some(object) = self.wait(object, waiting).await? else {
            return self.report_deleted(true);
        };
        let is_paused = object.0["spec"]["paused"] == true || object.0["spec"]["canceled"] == true;
        let words = match object.text(&["status", "version"]) {
            _ if is_paused => "is paused".into(),
            "" => "is ready".into(),
            version => format!("is up, at version {version}"),
        };
        self.report(object.0, &words)
    }

    pub fn report(&self, value: Value, words: &str) -> Result<()> {
        let line = format!("{} {words}.", self.title());
        self.session.show_line(value, &line)
    }
}

/// The merge patch from one to the other.
fn difference(before: &Value, after: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (before, after) else {
        return after.clone();
    };
    let keys = old.keys().chain(new.keys());
    let changed = keys.filter(|key| old.get(*key) != new.get(*key));
    Value::from_iter(changed.map(|key| (key.clone(), difference(&before[key], &after[key]))))
}
