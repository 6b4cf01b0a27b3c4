//! Finds Flux's resources from the entry down, in what the apps have rendered so far.
//!
//! A Kustomization that renders itself is known only from its own output. Its app's id says so,
//! as that is all that one call of a reader can tell the next.

use std::collections::HashMap;
use std::rc::Rc;

use belay_go::path;
use belay_sdk::read::{ReadRequest, RenderedApp};
use belay_sdk::template::{EntryKind, Host};
use belay_sdk::{Failure, Value, json, log};

use super::{Settings, fields};
use crate::value::{Loose, documents};

/// What `flux bootstrap` calls its namespace, source and Kustomization.
pub const SYSTEM: &str = "flux-system";
const ENTRY: &str = "entry";
const ROOT: &str = "root/";
const SOURCES: [&str; 6] = [
    "GitRepository",
    "OCIRepository",
    "HelmRepository",
    "HelmChart",
    "Bucket",
    "ExternalArtifact",
];

/// The cluster's context, the kind, the namespace and the name.
pub type Key = (Option<String>, String, String, String);

pub struct Resource {
    pub object: Value,
    pub file: String,
    pub line: Option<u32>,
    /// Of the cluster that holds it.
    pub context: Option<String>,
    pub namespace: String,
    /// The node that has rendered it.
    pub owner: Option<usize>,
}

impl Resource {
    pub fn kind(&self) -> &str {
        self.object["kind"].text()
    }

    pub fn name(&self) -> &str {
        self.object["metadata"]["name"].text()
    }

    pub fn spec(&self) -> &Value {
        &self.object["spec"]
    }

    pub fn key(&self) -> Key {
        self.key_of(self.kind(), &self.object["metadata"])
    }

    /// Of what one of its fields refers to.
    pub fn key_of(&self, kind: &str, reference: &Value) -> Key {
        let namespace = reference["namespace"].text_or(&self.namespace);
        let name = reference["name"].text();
        (
            self.context.clone(),
            kind.into(),
            namespace.into(),
            name.into(),
        )
    }

    /// `problem`, with where this is written.
    pub fn blame(&self, problem: impl AsRef<str>) -> String {
        let line = self.line.map(|it| format!(":{it}")).unwrap_or_default();
        let (what, problem) = (title(&self.key()), problem.as_ref());
        format!("{}{line}: {what}: {problem}", self.file)
    }

    pub fn check(&self) -> Result<(), String> {
        fields::check(self.spec(), self.kind(), "spec").map_err(|it| self.blame(it))
    }

    /// The directory that a Kustomization builds.
    pub fn path(&self) -> String {
        inside(self.spec()["path"].text())
    }

    fn is_app(&self) -> bool {
        // An unknown kind becomes an app too, which fails by name.
        (self.is_consumed() && !SOURCES.contains(&self.kind())) || self.kind() == "ResourceSet"
    }

    fn is_consumed(&self) -> bool {
        let group = self.object.group().strip_suffix(".fluxcd.io");
        matches!(
            group,
            Some("kustomize.toolkit" | "helm.toolkit" | "source.toolkit" | "source.extensions")
        )
    }
}

pub fn title((_, kind, namespace, name): &Key) -> String {
    format!("{kind} {namespace}/{name}")
}

/// As in Flux, `..` stops at the root, which is the empty path.
pub fn inside(relative: &str) -> String {
    path::clean(&format!("/{relative}"))[1..].into()
}

/// What becomes an app.
pub struct Node {
    pub id: String,
    pub resource: Rc<Resource>,
    pub parent: Option<usize>,
    pub children: Vec<usize>,
    /// Of the cluster that it deploys to.
    pub context: Option<String>,
    pub consumed: Vec<Value>,
    /// What its last render did without.
    pub lacks: Vec<String>,
    pub failure: Option<String>,
    /// Its own resource, if it renders that.
    itself: Option<Rc<Resource>>,
}

impl Node {
    /// It stands for the Kustomization that `flux bootstrap` would make.
    pub fn is_entry(&self) -> bool {
        self.id == ENTRY
    }

    pub fn is_root(&self) -> bool {
        self.id.starts_with(ROOT)
    }
}

#[derive(Default)]
pub struct Tree {
    /// Each comes after its parent.
    pub nodes: Vec<Node>,
    pub apps: HashMap<Key, usize>,
    pub objects: HashMap<Key, Rc<Resource>>,
    pub generators: Vec<Rc<Resource>>,
    /// The nodes that have just been found to render themselves. They must do so before the rest is known.
    pub promoted: Vec<usize>,
}

impl Tree {
    pub fn walk(
        request: &ReadRequest,
        settings: &Settings,
        host: &mut dyn Host,
    ) -> Result<Self, Failure> {
        let mut tree = Self::default();
        for app in &request.rendered {
            if let Some((namespace, name)) =
                (app.id.strip_prefix(ROOT)).and_then(|it| it.split_once('/'))
            {
                tree.add_root(app, namespace, name, request, settings)?;
            }
        }
        let namespace = request.namespace.as_deref().unwrap_or(SYSTEM);
        let entry = bootstrapped(namespace, SYSTEM, &request.entry);
        if request.kind == EntryKind::File {
            tree.add_file(request, entry, settings, host)?;
        } else if tree.nodes.is_empty() {
            tree.add(ENTRY.into(), entry.into(), settings);
        }
        let rendered: HashMap<_, _> = request.rendered.iter().map(|it| (&it.id, it)).collect();
        let mut next = 0;
        while let Some(node) = tree.nodes.get(next) {
            let is_read = node.is_entry() && request.kind == EntryKind::File;
            if let Some(app) = rendered.get(&node.id).filter(|_| !is_read) {
                tree.nodes[next].lacks.clone_from(&app.lacks);
                for resource in resources(app, &tree.nodes[next], Some(next))? {
                    tree.take(resource, settings);
                }
            }
            next += 1;
        }
        tree.promote(request);
        Ok(tree)
    }

    fn add(&mut self, id: String, resource: Rc<Resource>, settings: &Settings) {
        let (place, parent) = (self.nodes.len(), resource.owner);
        if id != ENTRY {
            self.apps.insert(resource.key(), place);
        }
        parent
            .into_iter()
            .for_each(|it| self.nodes[it].children.push(place));
        self.nodes.push(Node {
            id,
            context: settings.context_of(&resource),
            resource,
            parent,
            children: Vec::new(),
            consumed: Vec::new(),
            lacks: Vec::new(),
            failure: None,
            itself: None,
        });
    }

    fn add_root(
        &mut self,
        app: &RenderedApp,
        namespace: &str,
        name: &str,
        request: &ReadRequest,
        settings: &Settings,
    ) -> Result<(), Failure> {
        let blank = Rc::new(bootstrapped(namespace, name, &request.entry));
        self.add(app.id.clone(), blank.clone(), settings);
        let Some(node) = self.nodes.last_mut() else {
            return Ok(());
        };
        let mut all = resources(app, node, None)?.into_iter();
        match all.find(|it| it.key() == blank.key()) {
            Some(own) => (node.context, node.resource) = (settings.context_of(&own), own.into()),
            None if app.objects.is_empty() && !app.lacks.is_empty() => {
                node.failure = Some(app.lacks.join("; "))
            }
            None => {
                node.failure =
                    Some(blank.blame("its source does not hold it, though the entry does"))
            }
        }
        Ok(())
    }

    /// The file is an app of its own only if it has more than Flux's resources.
    fn add_file(
        &mut self,
        request: &ReadRequest,
        entry: Resource,
        settings: &Settings,
        host: &mut dyn Host,
    ) -> Result<(), Failure> {
        let mut found = Vec::new();
        for root in documents(
            &request.entry,
            &host.read(&request.path_of(&request.entry))?,
        )? {
            let objects = match root.value["kind"] == "List" {
                true => root.value["items"].items().to_vec(),
                false => vec![root.value],
            };
            found.extend(
                objects
                    .into_iter()
                    .filter(|it| !it.is_null())
                    .map(|object| Resource {
                        namespace: object["metadata"]["namespace"]
                            .text_or(&entry.namespace)
                            .into(),
                        object,
                        file: request.entry.clone(),
                        line: root.line.try_into().ok(),
                        context: None,
                        owner: None,
                    }),
            );
        }
        let owner = (found.iter().any(|it| !it.is_consumed())).then_some(self.nodes.len());
        if owner.is_some() {
            self.add(ENTRY.into(), entry.into(), settings);
        }
        for resource in found {
            let group = resource.object.group();
            if group.is_empty() || group.contains("fluxcd.") {
                self.take(Resource { owner, ..resource }, settings);
            }
        }
        Ok(())
    }

    fn take(&mut self, resource: Resource, settings: &Settings) {
        let (key, resource) = (resource.key(), Rc::new(resource));
        if let Some(owner) = resource.owner.filter(|_| resource.is_consumed()) {
            let object = &resource.object;
            self.nodes[owner].consumed.push(json!({
                "group": object.group(),
                "kind": resource.kind(),
                "namespace": object["metadata"]["namespace"].text(),
                "name": resource.name(),
            }));
        }
        match self.apps.get(&key) {
            _ if resource.kind() == "ArtifactGenerator" => self.generators.push(resource),
            _ if !resource.is_app() => drop(self.objects.entry(key).or_insert(resource)),
            Some(&first) if resource.owner == Some(first) => {
                self.nodes[first].itself = Some(resource)
            }
            Some(&first) => {
                let first = &self.nodes[first];
                if !first.is_root() && first.resource.spec() != resource.spec() {
                    let file = &first.resource.file;
                    log::warn(&resource.blame(format!("it is also in {file}, which counts")));
                }
            }
            None => {
                let (context, kind, namespace, name) = key;
                let context = context.map(|it| format!("@{it}")).unwrap_or_default();
                self.add(
                    format!("{kind}/{namespace}/{name}{context}"),
                    resource,
                    settings,
                );
            }
        }
    }

    fn promote(&mut self, request: &ReadRequest) {
        let entry = inside(&request.entry);
        let has_stand_in = self.nodes.first().is_some_and(Node::is_entry);
        let is_root = |node: &Node| {
            let resource = &node.resource;
            if node.is_entry()
                || node.is_root()
                || resource.kind() != "Kustomization"
                || node.context.is_some()
            {
                return false;
            }
            if request.kind == EntryKind::File {
                let is_patched = |own: &Rc<Resource>| own.spec() != resource.spec();
                return resource.file == request.entry
                    && node.itself.as_ref().is_some_and(is_patched);
            }
            let path = resource.path();
            let is_own = resource.spec()["sourceRef"]["name"] == SYSTEM && path == entry;
            let holds_entry =
                path.is_empty() || format!("{entry}/").starts_with(&format!("{path}/"));
            has_stand_in && (is_own || (node.itself.is_some() && holds_entry))
        };
        self.promoted = (0..self.nodes.len())
            .filter(|it| is_root(&self.nodes[*it]))
            .collect();
        if request.kind == EntryKind::Directory {
            self.promoted.truncate(1);
        }
        for place in &self.promoted {
            let node = &mut self.nodes[*place];
            node.id = format!("{ROOT}{}/{}", node.resource.namespace, node.resource.name());
        }
    }
}

fn bootstrapped(namespace: &str, name: &str, entry: &str) -> Resource {
    let source = json!({"kind": "GitRepository", "name": SYSTEM});
    let spec = json!({"path": entry, "prune": true, "sourceRef": source});
    Resource {
        object: json!({"kind": "Kustomization", "metadata": {"name": name}, "spec": spec}),
        file: entry.into(),
        line: None,
        context: None,
        namespace: namespace.into(),
        owner: None,
    }
}

fn resources(
    app: &RenderedApp,
    node: &Node,
    owner: Option<usize>,
) -> Result<Vec<Resource>, Failure> {
    let parent = &node.resource;
    let default = parent.spec()["targetNamespace"].text_or(&parent.namespace);
    let each = app.objects.iter().map(|it| {
        let object: Value = serde_json::from_str(&it.object)?;
        Ok(Resource {
            namespace: object["metadata"]["namespace"].text_or(default).into(),
            object,
            file: it.file.clone(),
            line: it.line,
            context: node.context.clone(),
            owner,
        })
    });
    each.collect()
}
