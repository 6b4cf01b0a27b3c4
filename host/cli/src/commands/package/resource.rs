//! What installs and repositories have in common.

use anyhow::{Context, Result};
use belay_cluster::{Cluster, Mode, Preconditions, Scope};
use belay_manifest::{Object, items, printable, to_yaml};
use belay_operator::Kind;
use belay_operator::packaging::{ask_for_run, await_outcome};
use belay_report::Table;
use serde_json::{Value, json};

use crate::args::{Everywhere, Patience};
use crate::commands::run::confirm;
use crate::{Session, show};

pub struct Resource<'a> {
    pub session: &'a Session,
    pub cluster: &'a Cluster,
    pub namespace: &'a str,
    pub name: &'a str,
    kind: Kind,
}

pub async fn namespace_of<'a>(place: &Everywhere, session: &'a Session) -> Result<&'a str> {
    if place.all_namespaces {
        Ok("")
    } else {
        session.namespace().await
    }
}

pub async fn list(kind: Kind, place: &Everywhere, session: &Session) -> Result<Vec<Object>> {
    let scope = kind.scope(namespace_of(place, session).await?);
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
        let parts = if value.is_array() {
            items(value)
        } else {
            std::slice::from_ref(*value)
        };
        let texts = parts
            .iter()
            .filter_map(|it| it.as_str().or(it["name"].as_str()));
        let text = Vec::from_iter(texts).join(", ");
        let labels = [format!("{label}:")]
            .into_iter()
            .chain(std::iter::repeat(String::new()));
        labels
            .zip(text.lines())
            .for_each(|(label, line)| table.row([&label, line]));
    }
    table.text()
}

pub fn print_manifests(objects: &[&Object], session: &Session) -> Result<()> {
    objects.iter().try_for_each(|it| {
        show::data(session.json, it.0.clone(), || {
            format!("---\n{}", to_yaml(&it.0))
        })
    })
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
        found.with_context(|| {
            format!(
                "there is no {} in namespace {}",
                self.title(),
                self.namespace
            )
        })
    }

    /// The resource as it is, or a blank one.
    pub async fn to_edit(&self, must_exist: bool) -> Result<Object> {
        let live = match must_exist {
            true => Some(self.get().await?),
            false => self.cluster.get(&self.scope(), self.name).await?,
        };
        let mut object = Object(json!({
            "apiVersion": self.kind.resource().api_version(),
            "kind": self.kind.kind,
            "metadata": {"name": self.name, "namespace": self.namespace},
        }));
        if let Some(mut live) = live {
            anyhow::ensure!(
                !live.is_being_deleted(),
                "{} is being deleted",
                self.title()
            );
            object.0["spec"] = live.0["spec"].take();
            for field in ["uid", "annotations"] {
                live.remove(&["metadata", field])
                    .into_iter()
                    .for_each(|it| object.set(&["metadata", field], it));
            }
        }
        Ok(object)
    }

    /// Stores what has been made of [`Self::to_edit`]'s answer, which was `before`.
    pub async fn store(&self, before: &Object, after: &Object) -> Result<Object> {
        if before.uid().is_empty() {
            return Ok(self
                .cluster
                .create(&self.scope(), after, Mode::Write)
                .await?);
        }
        let mut patch = Object(difference(&before.0, &after.0));
        ask_for_run(&mut patch);
        Ok(self
            .cluster
            .merge_patch(&self.scope(), self.name, &patch.0)
            .await?)
    }

    pub async fn patch_spec(&self, spec: Value) -> Result<Object> {
        self.get().await?;
        Ok(self
            .cluster
            .merge_patch(&self.scope(), self.name, &json!({"spec": spec}))
            .await?)
    }

    pub async fn kick(&self, patience: &Patience) -> Result<()> {
        let before = self.to_edit(true).await?;
        let mut after = before.clone();
        for field in ["paused", "canceled"] {
            after.remove(&["spec", field]);
        }
        self.see_through(self.store(&before, &after).await?, patience)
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
    pub async fn delete(&self, live: &Object, patience: &Patience) -> Result<bool> {
        let same = Preconditions {
            uid: Some(live.uid().into()),
            resource_version: None,
        };
        let mut left = self
            .cluster
            .delete(&self.scope(), self.name, &same, Mode::Write)
            .await?;
        if let Some(held) = left.take_if(|_| patience.wait) {
            left = self.wait(held, patience).await?;
        }
        Ok(left.is_none())
    }

    pub fn report_deleted(&self, is_gone: bool) -> Result<()> {
        self.report(
            json!({"name": self.name, "namespace": self.namespace, "gone": is_gone}),
            if is_gone {
                "is deleted"
            } else {
                "is being deleted"
            },
        )
    }

    async fn wait(&self, object: Object, patience: &Patience) -> Result<Option<Object>> {
        self.session.events.note("waiting for the operator".into());
        let outcome = await_outcome(self.cluster, self.kind, object, &self.session.events);
        let outcome = tokio::time::timeout(patience.wait_timeout, outcome).await;
        self.session.progress.clear();
        let outcome = outcome.ok().with_context(|| {
            format!(
                "{} is not done in time (--wait-timeout); the operator goes on",
                self.title()
            )
        })?;
        outcome.with_context(|| format!("{} has failed", self.title()))
    }

    /// Waits, if that is wanted, and says how it has ended.
    pub async fn see_through(&self, object: Object, patience: &Patience) -> Result<()> {
        if !patience.wait {
            return self.report(object.0, "is stored, and was not waited for");
        }
        let Some(object) = self.wait(object, patience).await? else {
            return self.report_deleted(true);
        };
        let is_paused = ["paused", "canceled"]
            .iter()
            .any(|it| object.0["spec"][it] == true);
        let words = match object.text(&["status", "version"]) {
            _ if is_paused => "is paused".into(),
            "" => "is ready".into(),
            version => format!("is up, at version {version}"),
        };
        self.report(object.0, &words)
    }

    pub fn report(&self, value: Value, words: &str) -> Result<()> {
        show::data(self.session.json, value, || {
            format!("{}\n", printable(&format!("{} {words}.", self.title())))
        })
    }
}

/// The merge patch from one to the other.
fn difference(before: &Value, after: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (before, after) else {
        return after.clone();
    };
    let keys = old
        .keys()
        .chain(new.keys())
        .filter(|key| old.get(*key) != new.get(*key));
    keys.map(|key| (key.clone(), difference(&before[key], &after[key])))
        .collect()
}
