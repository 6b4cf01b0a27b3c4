//! The stack's own record, by which a later run finds the apps that have left.
//!
//! An app is the stack's while its head has the stack's label, which is committed before its
//! objects are written. Beside that, each namespace with apps has one ConfigMap, which says in what
//! order those go and where else to look. So rights in the apps' namespaces are enough.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use anyhow::Result;
use belay_cluster::records::{App, RECORD_LABEL, STACK_LABEL};
use belay_cluster::{Destination, Mode, Preconditions, Resource, Scope};
use belay_manifest::Object;
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::task::{Key, Site};
use super::{Action, Context, Identity, Run, State};
use crate::staying::{Kin, why_it_stays};

/// Every later release must read this format and the earlier ones.
const FORMAT: u32 = 1;
const ROLE: &str = "stack";
/// The first so many ConfigMaps name every other, and the rest name these. Size then grows in proportion.
const HUBS: usize = 3;
const WRITES_AT_ONCE: usize = 16;

/// A namespace that has apps of the stack.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Place {
    /// In a ConfigMap, these two are left out for its own cluster, however that is reached.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    server: String,
    /// Without one, the command line selects it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    context: Option<String>,
    namespace: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Listed {
    /// The length of the longest chain of needs below it.
    pub depth: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account: Option<String>,
    /// Why no prune may delete it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stays: Option<String>,
    /// Only of an app that is another's `parent`.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Content {
    apps: BTreeMap<String, Listed>,
    elsewhere: BTreeSet<Place>,
}

pub struct Found {
    pub site: Site,
    pub listed: Listed,
    /// Of its head. Two servers' URLs may lead to one cluster.
    pub uid: String,
}

impl Found {
    fn kin(&self) -> Kin<'_> {
        Kin {
            name: &self.site.app.name,
            has_left: true,
            stays: self.listed.stays.as_deref(),
            parent: self.listed.parent.as_deref(),
            ..Kin::default()
        }
    }
}

/// A ConfigMap's server, namespace and label.
type Address = (String, String, String);

#[derive(Default)]
pub struct Record {
    /// Those whose heads have the stack's label.
    pub apps: BTreeMap<Key, Found>,
    stored: BTreeMap<Address, (Destination, Content)>,
    uids: BTreeMap<Address, String>,
    /// They may have apps, and stay in the record.
    unseen: BTreeSet<Place>,
    /// Written by a later release, and left as they are.
    newer: BTreeSet<Address>,
}

fn config_maps(namespace: &str) -> Scope {
    Scope::new(Resource::core("ConfigMap", "configmaps"), namespace)
}

fn name(label: &str) -> String {
    format!("belay-stack.{label}")
}

impl Place {
    fn of(site: &Site) -> Self {
        Self {
            server: site.destination.server.clone(),
            context: site.context.clone(),
            namespace: site.app.namespace.clone(),
        }
    }
}

impl Record {
    /// What cannot be read is a warning, as it only keeps an app from being pruned.
    pub async fn read(identity: &Identity, run: &Run) -> Self {
        let (mut record, context) = (Self::default(), &run.context);
        let (mut open, mut reached) = (VecDeque::new(), BTreeMap::new());
        let selected = run
            .jobs
            .iter()
            .filter(|it| it.is_selected && it.row.state != State::Skipped);
        for site in selected.filter_map(|it| it.task.site.as_ref()) {
            let (place, to) = (Place::of(site), &site.destination);
            let namespace = identity.namespace.clone().unwrap_or(to.namespace.clone());
            open.extend([(place.clone(), true), (Place { namespace, ..place }, false)]);
            (reached.entry(to.server.clone())).or_insert((to.clone(), site.context.clone()));
        }
        // An empty namespace stands for all of a cluster's.
        let mut asked = BTreeMap::<(String, String), bool>::new();
        let mut down = BTreeSet::new();
        while let Some((place, has_apps)) = open.pop_front() {
            if !reached.contains_key(&place.server) && !run.roster.has_selector {
                let found = context.clusters.locate(place.context.as_deref());
                let found = found.ok().filter(|it| it.server == place.server);
                reached.extend(found.map(|it| (place.server.clone(), (it, place.context.clone()))));
            }
            let (mut is_read, mut trouble) = (false, None);
            for namespace in ["", &place.namespace] {
                let Some((to, named)) = reached
                    .get(&place.server)
                    .filter(|_| !is_read && !down.contains(&place.server))
                else {
                    break;
                };
                let key = (place.server.clone(), namespace.to_owned());
                if let Some(known) = asked.get(&key) {
                    is_read = *known;
                    continue;
                }
                match record.visit(identity, to, named, namespace, context).await {
                    Ok(more) => {
                        open.extend(more.into_iter().map(|it| (it, true)));
                        is_read = true;
                    }
                    Err(error) => {
                        let is_forbidden = |it: &belay_cluster::Error| it.has_code(403);
                        if !error.downcast_ref().is_some_and(is_forbidden) {
                            down.insert(place.server.clone());
                        }
                        trouble = Some(format!("{error:#}"));
                    }
                }
                asked.insert(key, is_read);
            }
            if is_read
                || !has_apps
                || !record.unseen.insert(place.clone())
                || run.roster.has_selector
            {
                continue;
            }
            let missing = (place.context.as_ref()).filter(|_| !reached.contains_key(&place.server));
            let missing = missing.map(|it| format!("no context `{it}` leads there"));
            if let Some(why) = trouble.or(missing) {
                let Place {
                    server, namespace, ..
                } = place;
                context.events.warn(format!(
                    "cannot look for apps that have left the stack in namespace {namespace} of {server}: {why}"
                ));
            }
        }
        for found in record.apps.values_mut() {
            let (server, namespace, name) = found.site.key();
            let copies = found
                .site
                .labels
                .iter()
                .map(|it| (server.clone(), namespace.clone(), it.clone()));
            let listed = copies
                .into_iter()
                .find_map(|it| record.stored.get(&it)?.1.apps.get(&name));
            found.listed = listed.cloned().unwrap_or_else(|| Listed {
                stays: Some("the stack's record does not say whether it may be".into()),
                ..Listed::default()
            });
        }
        record
    }

    /// Settles which of the apps that have `left` stay. That is stored, as the apps above them may change.
    pub fn settle_stays(&mut self, left: &[Key], run: &Run) {
        let found = left.iter().filter_map(|it| self.apps.get(it));
        let found = Vec::from_iter(found.map(|it| (it, it.kin())));
        let gone = (found.iter()).filter_map(|(it, kin)| Some((it.listed.id.as_deref()?, *kin)));
        let present = run.jobs.iter().map(|job| {
            let member = &job.task.member;
            let kin = Kin {
                name: &member.spec.name,
                prunes: member.spec.options.prune != Some(false),
                ..Kin::default()
            };
            (member.id.as_str(), kin)
        });
        let by_id = BTreeMap::from_iter(gone.chain(present));
        let reasons = found.iter().map(|(it, kin)| {
            let reason = why_it_stays(*kin, |id| by_id.get(id).copied());
            (it.site.key(), reason)
        });
        for (key, reason) in Vec::from_iter(reasons) {
            self.apps
                .entry(key)
                .and_modify(|it| it.listed.stays = reason);
        }
    }

    /// Returns the places that the ConfigMaps there name.
    async fn visit(
        &mut self,
        identity: &Identity,
        to: &Destination,
        named: &Option<String>,
        namespace: &str,
        context: &Context,
    ) -> Result<Vec<Place>> {
        let labels = [identity.label(), identity.label_within(&to.namespace)];
        let scope =
            config_maps(namespace).labelled(format!("{STACK_LABEL} in ({})", labels.join(",")));
        let cluster = context.clusters.connect(to, None).await?;
        let mut places = Vec::new();
        for object in cluster.list(&scope).await?.objects {
            let label = object.label(STACK_LABEL).unwrap_or_default().to_owned();
            if object.label(RECORD_LABEL) != Some(ROLE) {
                let is_head = object.label(RECORD_LABEL).is_some() && !object.is_being_deleted();
                let site = App::of_head(&object).filter(|_| is_head).map(|app| Site {
                    destination: to.clone(),
                    context: named.clone(),
                    app,
                    labels: [label].into_iter().chain(labels.clone()).collect(),
                });
                let (listed, uid) = (Listed::default(), object.uid().into());
                self.apps
                    .extend(site.map(|site| (site.key(), Found { site, listed, uid })));
                continue;
            }
            let address = (to.server.clone(), object.namespace().into(), label);
            let format: u32 = object.text(&["data", "format"]).parse().unwrap_or(FORMAT);
            if format > FORMAT {
                context.events.warn(format!(
                    "{} has format {format}, and this Belay reads up to format {FORMAT}; upgrade Belay",
                    object.id()
                ));
                self.newer.insert(address);
                continue;
            }
            // A damaged one is written anew.
            let content: Content =
                serde_json::from_str(object.text(&["data", "content"])).unwrap_or_default();
            places.extend(content.elsewhere.iter().cloned().map(|place| {
                match place.server.is_empty() {
                    true => Place {
                        server: to.server.clone(),
                        context: named.clone(),
                        ..place
                    },
                    false => place,
                }
            }));
            self.uids.insert(address.clone(), object.uid().into());
            self.stored.insert(address, (to.clone(), content));
        }
        Ok(places)
    }
}

/// The ConfigMaps that describe these apps.
fn contents(
    apps: &[(&Site, Listed)],
    unseen: &BTreeSet<Place>,
) -> BTreeMap<Address, (Destination, Content)> {
    let (mut all, mut places) = (BTreeMap::<Address, (_, Content)>::new(), BTreeMap::new());
    for (site, listed) in apps {
        let (server, namespace, name) = site.key();
        places
            .entry((server.clone(), namespace.clone()))
            .or_insert_with(|| Place::of(site));
        let address = (
            server,
            namespace,
            site.labels.first().cloned().unwrap_or_default(),
        );
        let entry = all
            .entry(address)
            .or_insert_with(|| (site.destination.clone(), Content::default()));
        entry.1.apps.insert(name, listed.clone());
    }
    for place in unseen {
        (places.entry((place.server.clone(), place.namespace.clone())))
            .or_insert_with(|| place.clone());
    }
    // Each cluster has its own hubs, as any may be the only one that a later run starts from.
    let mut ranks = BTreeMap::<String, usize>::new();
    let is_hub = |it: &&Place| {
        let rank = ranks.entry(it.server.clone()).or_default();
        *rank += usize::from(!unseen.contains(it));
        *rank <= HUBS && !unseen.contains(it)
    };
    let hubs = Vec::from_iter(places.values().filter(is_hub));
    let everywhere = Vec::from_iter(places.values());
    for ((server, namespace, _), (_, content)) in &mut all {
        let is_here = |it: &Place| it.server == *server && it.namespace == *namespace;
        let named = if hubs.iter().any(|it| is_here(it)) {
            &everywhere
        } else {
            &hubs
        };
        let others = named
            .iter()
            .filter(|it| !is_here(it))
            .map(|it| match it.server == *server {
                true => Place {
                    server: String::new(),
                    context: None,
                    namespace: it.namespace.clone(),
                },
                false => (*it).clone(),
            });
        content.elsewhere = others.collect();
    }
    all
}

impl Run {
    /// Brings the ConfigMaps up to date with the apps that are, or are about to be, in the cluster.
    pub(super) async fn write_record(&mut self) {
        let (Some(mut record), Some(identity)) = (self.record.take(), self.identity()) else {
            return;
        };
        let (depths, mut apps) = (self.graph.depths(), Vec::new());
        let parents = self.jobs.iter().map(|it| &it.task.member.parent);
        let parents = parents.chain(record.apps.values().map(|it| &it.listed.parent));
        let parents = BTreeSet::from_iter(parents.flatten().cloned());
        for (job, depth) in self.jobs.iter().zip(depths) {
            let Some(site) = job.task.site.as_ref() else {
                continue;
            };
            let member = &job.task.member;
            let now = Listed {
                depth,
                service_account: member.service_account.clone(),
                stays: member.stays.clone(),
                id: parents.contains(&member.id).then(|| member.id.clone()),
                parent: member.parent.clone(),
            };
            let found = record.apps.get(&site.key());
            match (job.row.action, found) {
                (Action::Deploy, _) if job.is_due() || job.row.end.is_some() => {
                    apps.push((site, now));
                }
                (_, Some(found)) if !job.is_erased => {
                    // An app gains protection at once, and loses it only by a deploy.
                    let before = found.listed.clone();
                    let listed = Listed {
                        stays: now.stays.or(before.stays),
                        id: now.id.or(before.id),
                        parent: now.parent.or(before.parent),
                        ..before
                    };
                    apps.push((&found.site, listed));
                }
                _ => {}
            }
        }
        let wanted = contents(&apps, &record.unseen);
        let mut addresses = BTreeSet::from_iter(wanted.keys().chain(record.stored.keys()).cloned());
        // While apps may be where no one could look, the last ConfigMaps that say so stay.
        addresses.retain(|_| !wanted.is_empty() || record.unseen.is_empty());
        let in_use = BTreeSet::from_iter(wanted.keys().filter_map(|it| record.uids.get(it)));
        let is_alias = |it| record.uids.get(it).is_some_and(|it| in_use.contains(it));
        let aliases = record
            .stored
            .keys()
            .filter(|it| !wanted.contains_key(*it) && is_alias(*it));
        aliases.for_each(|it| _ = addresses.remove(it));
        addresses.retain(|it| {
            !record.newer.contains(it)
                && wanted.get(it).map(|it| &it.1) != record.stored.get(it).map(|it| &it.1)
        });
        let (context, stored, wanted) = (&self.context, &record.stored, &wanted);
        let writes = addresses.into_iter().filter_map(|address| {
            let (to, content) = match wanted.get(&address) {
                Some((to, content)) => (to, Some(content)),
                None => (&stored.get(&address)?.0, None),
            };
            Some(async move {
                let written = put(identity, &address, to, content, context).await;
                (address, written)
            })
        });
        let writes = stream::iter(Vec::from_iter(writes)).buffer_unordered(WRITES_AT_ONCE);
        let written = context
            .cancel
            .run_until_cancelled(writes.collect::<Vec<_>>())
            .await;
        for (address, result) in written.unwrap_or_default() {
            match (result, wanted.get(&address)) {
                (Ok(true), Some(now)) => drop(record.stored.insert(address, now.clone())),
                (Ok(true), None) => drop(record.stored.remove(&address)),
                (Ok(false), _) => {}
                (Err(error), _) => context
                    .events
                    .warn(format!("the stack's record is not up to date: {error:#}")),
            }
        }
        self.record = Some(record);
    }
}

/// Without `content`, deletes the ConfigMap. Returns false if its namespace is not there yet, or is going.
async fn put(
    identity: &Identity,
    (_, namespace, label): &Address,
    to: &Destination,
    content: Option<&Content>,
    context: &Context,
) -> Result<bool> {
    let (cluster, scope) = (
        context.clusters.connect(to, None).await?,
        config_maps(namespace),
    );
    let written = match content {
        Some(content) => {
            let fields = json!({
                "metadata": {"labels": {RECORD_LABEL: ROLE, STACK_LABEL: label}},
                "data": {"format": FORMAT.to_string(), "stack": json!(identity).to_string(), "content": json!(content).to_string()},
            });
            let object = Object::new("v1", "ConfigMap", namespace, &name(label), fields);
            cluster.apply(&scope, &object, Mode::Write).await.map(drop)
        }
        None => (cluster
            .delete(&scope, &name(label), &Preconditions::default(), Mode::Write)
            .await)
            .map(drop),
    };
    match written {
        Err(error) if error.has_code(404) || error.to_string().contains("being terminated") => {
            Ok(false)
        }
        other => Ok(other.map(|()| true)?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_namespace_is_two_steps_from_any_other_and_size_is_in_proportion() {
        let site = |number: usize| Site {
            destination: Destination {
                context: String::new(),
                server: format!("https://{}", number % 2),
                namespace: String::new(),
            },
            context: None,
            app: App::new("app", &format!("n{number}")).unwrap(),
            labels: vec!["x".into()],
        };
        let sites = Vec::from_iter((0..100).map(site));
        let apps = Vec::from_iter(sites.iter().map(|it| (it, Listed::default())));
        let all = contents(&apps, &BTreeSet::new());
        let named = |namespace: &str| {
            let own = all.iter().find(|it| it.0.1 == namespace).unwrap();
            Vec::from_iter(own.1.1.elsewhere.iter().map(|it| it.namespace.clone()))
        };
        for site in &sites {
            let near = named(&site.app.namespace);
            let reached =
                BTreeSet::from_iter(near.iter().flat_map(|it| named(it)).chain(near.clone()));
            assert_eq!(reached.len(), 100, "{}", site.app.namespace);
        }
        let size: usize = all.values().map(|it| it.1.elsewhere.len()).sum();
        assert!(size <= 100 * 4 * HUBS, "{size}");
    }
}
