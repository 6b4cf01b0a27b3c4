//! Versioned objects: each new content gets a new name, `NAME-ver-N`, and
//! references follow it, so that what uses it rolls out again.
//!
//! The inventory keeps a digest of each version's content, so finding out whether
//! the newest one still fits costs no request.

use std::collections::{BTreeMap, HashMap, HashSet};

use belay_cluster::records::Entry;
use belay_cluster::{Cluster, Discovery};
use belay_engine::Baseline;
use belay_manifest::{Document, Object, ObjectId, Reader, fold_string_data, keyed_digest, to_yaml};
use belay_spec::Filter;
use jiff::Timestamp;
use serde_json::Value;

use crate::kapp::applied::{as_manifest, is_as_kapp_applied};
use crate::kapp::config::Config;
use crate::policy::is_due_for_renewal;
use crate::{Error, annotations};

const SEPARATOR: &str = "-ver-";
const USUAL_VERSIONS: usize = 5;

fn split(name: &str) -> Option<(&str, u64)> {
    let (base, number) = name.rsplit_once(SEPARATOR)?;
    Some((base, number.parse().ok()?))
}

/// An object's name without its version.
pub fn base_name(object: &Object) -> &str {
    split(object.name())
        .filter(|_| annotations::has(object, "versioned"))
        .map_or(object.name(), |(base, _)| base)
}

/// The recorded versions of each object, by number.
fn recorded(baseline: &Baseline) -> HashMap<ObjectId, BTreeMap<u64, &Entry>> {
    let mut families: HashMap<_, BTreeMap<_, _>> = HashMap::new();
    let entries = baseline.inventory.entries.iter();
    for entry in entries.filter(|entry| entry.inherited || !entry.tag.is_empty()) {
        if let Some((base, number)) = split(&entry.id.name) {
            let mut id = entry.id.clone();
            id.name = base.into();
            families.entry(id).or_default().insert(number, entry);
        }
    }
    families
}

/// The recorded versions that are not their object's newest.
pub fn superseded(baseline: &Baseline) -> HashSet<ObjectId> {
    recorded(baseline)
        .into_values()
        .flat_map(|versions| versions.into_values().rev().skip(1))
        .map(|entry| entry.id.clone())
        .collect()
}

#[derive(Default)]
pub struct Versions {
    pub documents: Vec<Document>,
    pub tags: HashMap<ObjectId, String>,
    /// Earlier versions that stay as they are.
    pub retained: HashSet<ObjectId>,
    /// Earlier versions that are written once, to take them over.
    pub adopted: HashSet<ObjectId>,
}

pub struct Versioner<'a> {
    pub cluster: &'a Cluster,
    pub discovery: &'a Discovery,
    pub baseline: &'a Baseline,
    pub config: &'a Config,
    pub filter: Option<&'a Filter>,
    pub now: Timestamp,
}

/// The objects that have been given their versions' names, by their plain names.
type Named = HashMap<String, Vec<Object>>;

impl Versioner<'_> {
    pub async fn run(&self, mut documents: Vec<Document>) -> Result<Versions, Error> {
        let (mut versions, mut named, recorded) =
            (Versions::default(), Named::new(), recorded(self.baseline));
        let mut order: Vec<_> = (0..documents.len())
            .filter(|index| {
                // The engine reports a missing name.
                let object = &documents[*index].object;
                annotations::has(object, "versioned") && !object.name().is_empty()
            })
            .collect();
        // A versioned Job's content includes the name of the versioned ConfigMap that it reads.
        order.sort_by_key(|index| {
            let object = &mut documents[*index].object;
            let is_data = matches!(object.kind(), "ConfigMap" | "Secret");
            let references = annotations::values_mut(object, is_explicit_reference).count();
            (!is_data, references > 0)
        });
        let done: HashSet<_> = order.iter().copied().collect();
        for index in order {
            let document = &mut documents[index];
            self.follow_references(document, &named)?;
            if annotations::has(&document.object, "versioned-keep-original") {
                versions.documents.push(document.clone());
            }
            let (plain, none) = (document.object.name().to_owned(), BTreeMap::new());
            let earlier = recorded.get(&document.object.id()).unwrap_or(&none);
            self.name(document, earlier, &mut versions).await?;
            let object = document.object.clone();
            named.entry(plain).or_default().push(object);
        }
        let all = documents.iter_mut().enumerate();
        for (_, document) in all.filter(|(index, _)| !done.contains(index)) {
            self.follow_references(document, &named)?;
        }
        documents.append(&mut versions.documents);
        versions.documents = documents;
        Ok(versions)
    }

    async fn name(
        &self,
        document: &mut Document,
        earlier: &BTreeMap<u64, &Entry>,
        versions: &mut Versions,
    ) -> Result<(), Error> {
        let mut content = document.object.clone();
        fold_string_data(&mut content);
        let tag = keyed_digest(&self.baseline.vault.key, &content.0);
        let newest = earlier.last_key_value();
        let number = match newest {
            Some((number, entry)) if self.fits(&content, &tag, entry).await? => *number,
            Some((number, _)) => number.saturating_add(1),
            None => 1,
        };
        let name = format!("{}{SEPARATOR}{number}", content.name());
        document.object.set(&["metadata", "name"], name);
        versions.tags.insert(document.object.id(), tag);

        // As in kapp, a version that is being added does not count.
        let kept = annotations::get(&content, "num-versions")
            .and_then(|text| annotations::versions_to_keep(text).ok())
            .unwrap_or(USUAL_VERSIONS);
        let staying = earlier.iter().rev().take(kept);
        for (_, entry) in staying.filter(|(other, _)| **other != number) {
            // Only what has yet to be taken over is written.
            let live = match entry.inherited {
                true => self.get(entry).await?,
                false => None,
            };
            match live {
                Some(live) => {
                    versions.tags.insert(entry.id.clone(), "inherited".into());
                    versions.adopted.insert(entry.id.clone());
                    versions.documents.push(Document {
                        origin: document.origin.clone(),
                        object: as_manifest(live),
                    });
                }
                None => drop(versions.retained.insert(entry.id.clone())),
            }
        }
        Ok(())
    }

    /// Whether the recorded version will do for `content`.
    async fn fits(&self, content: &Object, tag: &str, entry: &Entry) -> Result<bool, Error> {
        // What a filter leaves out is not written, so references must stay with what is there.
        let name = base_name(content);
        if (self.filter).is_some_and(|filter| !filter.selects(content, name, None, self.now)) {
            return Ok(true);
        }
        if !entry.inherited && !annotations::has(content, "renew-duration") {
            return Ok(entry.tag == tag);
        }
        let live = self.get(entry).await?;
        let is_same = if entry.inherited {
            live.as_ref()
                .is_some_and(|live| is_as_kapp_applied(content, live))
        } else {
            entry.tag == tag
        };
        Ok(is_same && live.is_none_or(|live| !is_due_for_renewal(content, &live, self.now)))
    }

    async fn get(&self, entry: &Entry) -> Result<Option<Object>, Error> {
        match self.discovery.scope_of(&entry.id) {
            Some(scope) => Ok(self.cluster.get(&scope, &entry.id.name).await?),
            None => Ok(None),
        }
    }

    fn follow_references(
        &self,
        Document { origin, object }: &mut Document,
        named: &Named,
    ) -> Result<(), Error> {
        let namespace = object.namespace().to_owned();
        let rules = self.config.template_rules.iter();
        for rule in rules.filter(|_| !named.is_empty()) {
            let is_eligible = |target: &Object| rule.resource_matchers.select(target);
            let places = rule.affected_resources.object_references.iter();
            for place in Vec::from_iter(places.filter(|it| it.resource_matchers.select(object))) {
                let key = place.name_key.as_deref().unwrap_or("name");
                place.path.edit(&mut object.0, &Value::Null, |it, _| {
                    rename(it, key, &namespace, named, is_eligible)
                });
            }
        }
        for value in annotations::values_mut(object, is_explicit_reference) {
            let documents = Reader::new(false).values("", value.as_str().unwrap_or_default());
            let mut reference = documents.unwrap_or_default().pop().unwrap_or_default();
            let has = |key: &str| reference[key].is_string();
            if !(has("apiVersion") && has("kind") && has("name")) {
                return Err(origin.error("the annotation `versioned-explicit-ref` must be YAML with `apiVersion`, `kind` and `name`").into());
            }
            // It only marks a dependency, which may be on an object of another namespace.
            for from in [namespace.as_str(), ""] {
                rename(&mut reference, "name", from, named, |_| true);
            }
            *value = to_yaml(&reference).into();
        }
        Ok(())
    }
}

fn is_explicit_reference(annotation: &str) -> bool {
    annotation.split('.').next() == Some("versioned-explicit-ref")
}

/// Points `reference`, made from `namespace`, at the version of what it names.
fn rename(
    reference: &mut Value,
    key: &str,
    namespace: &str,
    named: &Named,
    is_eligible: impl Fn(&Object) -> bool,
) {
    let given = |field: &str| reference[field].as_str().filter(|it| !it.is_empty());
    let agrees = |field: &str, actual: &str| given(field).is_none_or(|it| it == actual);
    let is_meant = |target: &&Object| {
        let from = given("namespace").unwrap_or(namespace);
        is_eligible(target)
            && agrees("kind", target.kind())
            && agrees("apiVersion", target.api_version())
            && (from == target.namespace() || from.is_empty() || target.namespace().is_empty())
    };
    let targets = reference[key].as_str().and_then(|name| named.get(name));
    if let Some(target) = targets.into_iter().flatten().find(is_meant) {
        reference[key] = target.name().into();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_reference_follows_only_what_it_can_mean() {
        let named = Named::from([(
            "a".into(),
            vec![Object(
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a-ver-2", "namespace": "ns"}}),
            )],
        )]);
        let cases = [
            ("by name", json!({"name": "a"}), "ns", true),
            ("another name", json!({"name": "b"}), "ns", false),
            (
                "from another namespace",
                json!({"name": "a"}),
                "other",
                false,
            ),
            (
                "across namespaces",
                json!({"name": "a", "namespace": "ns"}),
                "other",
                true,
            ),
            (
                "another kind",
                json!({"name": "a", "kind": "ConfigMap"}),
                "ns",
                false,
            ),
        ];
        for (name, mut reference, from, want) in cases {
            rename(&mut reference, "name", from, &named, |_| true);
            assert_eq!(reference["name"] == "a-ver-2", want, "{name}");
        }
    }
}
