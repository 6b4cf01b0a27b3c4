//! Which kinds a cluster serves, and under what names.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use belay_manifest::{Document, Object, items};
use futures::{StreamExt, stream};
use http::HeaderValue;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::client::Request;
use crate::scope::path;
use crate::version::KnownVersion;
use crate::{Cluster, Error};

/// The aggregated form describes every group in one answer, and marks the broken ones without asking them.
const ACCEPT: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                      application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";
const GROUP_TIMEOUT: Duration = Duration::from_secs(3);

/// What a server without aggregated discovery says of one version of a group.
#[derive(Deserialize)]
struct APIResourceList {
    resources: Option<Vec<APIResource>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct APIResource {
    name: String,
    kind: String,
    namespaced: bool,
    verbs: Option<Vec<String>>,
}

/// With the ETags of the core group and of the others.
type Tagged = ([HeaderValue; 2], Discovery);

/// What a server has said of itself, which is the same for all its users.
#[derive(Default)]
pub(crate) struct Known {
    discovery: Mutex<Option<Arc<Tagged>>>,
    pub version: KnownVersion,
}

/// One version of one kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

impl Resource {
    /// A namespaced kind of the core group, which every cluster serves.
    pub fn core(kind: &str, plural: &str) -> Arc<Self> {
        Arc::new(Self {
            group: String::new(),
            version: "v1".into(),
            kind: kind.into(),
            plural: plural.into(),
            namespaced: true,
        })
    }

    pub fn namespaces() -> Arc<Self> {
        Arc::new(Self {
            namespaced: false,
            ..Arc::unwrap_or_clone(Self::core("Namespace", "namespaces"))
        })
    }

    /// The versions that a CustomResourceDefinition serves.
    pub fn defined_by(definition: &Object) -> impl Iterator<Item = Self> {
        let versions = definition.items(&["spec", "versions"]).iter();
        let served = versions.filter(|version| version["served"] != false);
        let plural = definition.name().split('.').next().unwrap_or_default();
        served.map(move |version| Self {
            group: definition.text(&["spec", "group"]).into(),
            version: text(&version["name"]),
            kind: definition.text(&["spec", "names", "kind"]).into(),
            plural: plural.into(),
            namespaced: definition.text(&["spec", "scope"]) == "Namespaced",
        })
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.clone()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }

    /// As in `deployments.apps`, which is also the name of a kind's CRD.
    pub fn full_name(&self) -> String {
        if self.group.is_empty() {
            self.plural.clone()
        } else {
            format!("{}.{}", self.plural, self.group)
        }
    }
}

#[derive(Clone, Debug)]
struct Served {
    resource: Arc<Resource>,
    storable: bool,
    scalable: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Discovery {
    /// By group, then kind; the preferred version first. Every plan has a copy, and few add to it.
    groups: Arc<BTreeMap<String, BTreeMap<String, Vec<Served>>>>,
    /// For each group, a version whose server does not answer.
    broken: HashMap<String, String>,
}

impl Discovery {
    /// Every version of a kind, the preferred one first.
    pub fn versions(&self, group: &str, kind: &str) -> impl Iterator<Item = &Arc<Resource>> {
        self.served(group, kind)
            .iter()
            .map(|served| &served.resource)
    }

    pub fn preferred(&self, group: &str, kind: &str) -> Option<&Arc<Resource>> {
        self.versions(group, kind).next()
    }

    pub fn exact(&self, group: &str, kind: &str, version: &str) -> Option<&Arc<Resource>> {
        self.versions(group, kind)
            .find(|resource| resource.version == version)
    }

    pub fn is_scalable(&self, group: &str, kind: &str) -> bool {
        self.served(group, kind)
            .iter()
            .any(|served| served.scalable)
    }

    /// The version of `group` that is down, if any. A kind missing from such a group may still exist.
    pub fn broken_version(&self, group: &str) -> Option<&str> {
        self.broken.get(group).map(String::as_str)
    }

    pub fn broken_groups(&self) -> impl Iterator<Item = &str> {
        self.broken.keys().map(String::as_str)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Resource>> {
        self.kinds().flatten().map(|served| &served.resource)
    }

    /// The preferred version of each kind whose objects can be listed and deleted.
    pub fn storable(&self) -> impl Iterator<Item = &Arc<Resource>> {
        self.kinds()
            .filter_map(|versions| versions.iter().find(|served| served.storable))
            .map(|served| &served.resource)
    }

    /// These kinds, and those that the CRDs among `documents` define.
    pub fn with_kinds_of(&self, documents: &[Document]) -> Self {
        let mut all = self.clone();
        let definitions = documents.iter().filter(|it| it.object.is_definition());
        for resource in definitions.flat_map(|document| Resource::defined_by(&document.object)) {
            let known = all.exact(&resource.group, &resource.kind, &resource.version);
            if known.is_none() {
                all.add(resource, true, false);
            }
        }
        all
    }

    fn kinds(&self) -> impl Iterator<Item = &Vec<Served>> {
        self.groups.values().flat_map(BTreeMap::values)
    }

    fn served(&self, group: &str, kind: &str) -> &[Served] {
        self.groups
            .get(group)
            .and_then(|kinds| kinds.get(kind))
            .map_or(&[], Vec::as_slice)
    }

    fn add(&mut self, resource: Resource, storable: bool, scalable: bool) {
        let kinds = Arc::make_mut(&mut self.groups)
            .entry(resource.group.clone())
            .or_default();
        let versions = kinds.entry(resource.kind.clone()).or_default();
        versions.push(Served {
            resource: Arc::new(resource),
            storable,
            scalable,
        });
    }

    fn add_aggregated(&mut self, group: &Value) {
        let name = text(&group["metadata"]["name"]);
        for version in items(&group["versions"]) {
            if version["freshness"] == "Stale" {
                self.broken.insert(name.clone(), text(&version["version"]));
                continue;
            }
            for entry in items(&version["resources"]) {
                let resource = Resource {
                    group: name.clone(),
                    version: text(&version["version"]),
                    kind: text(&entry["responseKind"]["kind"]),
                    plural: text(&entry["resource"]),
                    namespaced: entry["scope"] == "Namespaced",
                };
                let mut subresources = items(&entry["subresources"]).iter();
                let scalable = subresources.any(|it| it["subresource"] == "scale");
                let verbs = items(&entry["verbs"]).iter().filter_map(Value::as_str);
                self.add(resource, is_storable(verbs), scalable);
            }
        }
    }

    fn add_listed(&mut self, group: &str, version: &str, list: &APIResourceList) {
        let all = list.resources.as_deref().unwrap_or_default();
        for entry in all.iter().filter(|it| !it.name.contains('/')) {
            let resource = Resource {
                group: group.into(),
                version: version.into(),
                kind: entry.kind.clone(),
                plural: entry.name.clone(),
                namespaced: entry.namespaced,
            };
            let scale = format!("{}/scale", entry.name);
            let scalable = all.iter().any(|it| it.name == scale);
            let verbs = entry.verbs.iter().flatten().map(String::as_str);
            self.add(resource, is_storable(verbs), scalable);
        }
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn is_storable<'a>(verbs: impl Iterator<Item = &'a str>) -> bool {
    verbs.filter(|it| matches!(*it, "list" | "delete")).count() == 2
}

impl Cluster {
    /// Always asks, but reads the answers only if they have changed.
    pub async fn discover(&self) -> Result<Discovery, Error> {
        let mut known = self.known().discovery.lock().await.clone();
        loop {
            let ask = |path: &str, index: usize| {
                self.json_if_changed::<Value>(Request {
                    accept: ACCEPT,
                    etag: known.as_ref().map(|known| known.0[index].clone()),
                    ..Request::get(path.into(), "discover its kinds".into())
                })
            };
            let answers = futures::try_join!(ask("/api", 0), ask("/apis", 1))?;
            match (answers, known.take()) {
                ((None, None), Some(known)) => return Ok(known.1.clone()),
                ((Some((core, first)), Some((groups, second))), _) => {
                    let discovery = self.read_groups(&core, &groups).await;
                    self.known().version.learn_from(&discovery);
                    let etags = first.zip(second).filter(|_| groups["groups"].is_null());
                    *self.known().discovery.lock().await =
                        etags.map(|etags| Arc::new((etags.into(), discovery.clone())));
                    return Ok(discovery);
                }
                _ => {}
            }
        }
    }

    async fn read_groups(&self, core: &Value, groups: &Value) -> Discovery {
        let mut discovery = Discovery::default();
        for group in items(&core["items"]).iter().chain(items(&groups["items"])) {
            discovery.add_aggregated(group);
        }

        // Servers before 1.27, and some proxies, only name their groups.
        let versions = items(&core["versions"]).iter();
        let mut named = Vec::from_iter(versions.map(|it| (String::new(), text(it))));
        for group in items(&groups["groups"]) {
            let versions = items(&group["versions"]).iter();
            named.extend(versions.map(|it| (text(&group["name"]), text(&it["version"]))));
        }
        let lists = stream::iter(named).map(|(group, version)| async move {
            let path = match group.as_str() {
                "" => path(["api", &version]),
                group => path(["apis", group, &version]),
            };
            let list = self
                .json::<APIResourceList>(Request::get(path, format!("discover {group}/{version}")));
            let list = tokio::time::timeout(GROUP_TIMEOUT, list).await;
            (group, version, list)
        });
        for (group, version, list) in lists.buffered(32).collect::<Vec<_>>().await {
            match list {
                Ok(Ok(list)) => discovery.add_listed(&group, &version, &list),
                _ => drop(discovery.broken.insert(group, version)),
            }
        }
        discovery
    }

    /// The schemas of a group's kinds. Anyone may read these, unlike CRDs.
    pub async fn schemas(&self, group: &str, version: &str) -> Result<Value, Error> {
        let read = || {
            let path = path(["openapi", "v3", "apis", group, version]);
            self.json(Request::get(
                path,
                format!("read the schemas of {group}/{version}"),
            ))
        };
        let mut document = read().await;
        // A new kind is served a moment before its schema is.
        for pause in [250, 500, 1000, 2000].map(Duration::from_millis) {
            if document.as_ref().is_err_and(|error| error.has_code(404)) {
                tokio::time::sleep(pause).await;
                document = read().await;
            }
        }
        let schemas = Object(document?).remove(&["components", "schemas"]);
        Ok(schemas.unwrap_or_default())
    }
}
