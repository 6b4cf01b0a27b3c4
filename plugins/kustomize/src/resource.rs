//! One Kubernetes object, with what the build has done to it.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use belay_sdk::Failure;

use crate::Result;
use crate::id::Id;
use crate::provenance::Origin;
use crate::schema::Schema;
use crate::source::{Place, Source};
use crate::yaml::{self, Data, Duplicates, Node, Style, Type};

pub const LABELS: &[&str] = &["metadata", "labels"];
pub const ANNOTATIONS: &[&str] = &["metadata", "annotations"];

#[derive(Clone)]
pub struct Resource {
    pub body: Node,
    /// Follows `body` after each edit.
    pub id: Id,
    pub place: Place,
    pub origin: Rc<Origin>,
    pub history: History,
}

#[derive(Clone, Default)]
pub struct History {
    /// Oldest first. Patches and references may use any name that a resource has had.
    pub ids: Vec<Id>,
    pub prefixes: Vec<Rc<str>>,
    pub suffixes: Vec<Rc<str>>,
    pub wants_hash: bool,
    /// The vars that take their value from this resource.
    pub vars: Vec<String>,
    pub transformers: Vec<Rc<Origin>>,
    /// For the previous templater's output: the `belay.dev/` annotations that it came with.
    pub inherited: Option<BTreeMap<String, String>>,
    /// Of `helmCharts`. It counts as inherited too.
    pub is_from_chart: bool,
}

impl Resource {
    pub fn new(body: Node, place: Place, origin: Rc<Origin>, schema: &Schema) -> Self {
        Self {
            id: Id::of(&body, schema),
            history: History::default(),
            body,
            place,
            origin,
        }
    }

    /// Call this before changing the name, the namespace or the kind.
    pub fn remember_id(&mut self) {
        self.history.ids.push(Id {
            namespace: self.id.scope.clone(),
            ..self.id.clone()
        });
    }

    pub fn may_share_name(&self) -> bool {
        let is_hook = || {
            self.body
                .at(&["metadata", "annotations", "helm.sh/hook"])
                .is_some()
        };
        self.is_inherited() && (!self.history.is_from_chart || is_hook())
    }

    pub fn first_id(&self) -> &Id {
        self.history.ids.first().unwrap_or(&self.id)
    }

    pub fn all_ids(&self) -> impl Iterator<Item = &Id> {
        self.history.ids.iter().chain([&self.id])
    }

    /// A problem that `cause` met in this resource.
    pub fn blame(&self, cause: &Place, problem: &str) -> Failure {
        let failure = cause.error(format!("in {}: {problem}", self.id));
        match *cause == self.place {
            true => failure,
            false => self.place.led_to(failure),
        }
    }

    pub fn is_inherited(&self) -> bool {
        self.history.inherited.is_some()
    }
}

/// The objects in a file. Each has a kind and a name.
pub fn read_objects(source: &Rc<Source>, duplicates: Duplicates) -> Result<Vec<Node>> {
    check_objects(source, yaml::parse(source, duplicates)?)
}

pub fn check_objects(source: &Rc<Source>, documents: Vec<Node>) -> Result<Vec<Node>> {
    let objects = open_lists(source, documents)?;
    for object in &objects {
        let problem = match object.text(&["kind"]) {
            _ if object.map().is_none() => "it is not a map",
            "" => "it has no `kind`",
            kind if !kind.ends_with("List") && object.text(&["metadata", "name"]).is_empty() => {
                "it has no `metadata.name`"
            }
            _ => continue,
        };
        let place = source.place(object.layout.line);
        return Err(place.error(format!("this is not a Kubernetes object: {problem}")));
    }
    Ok(objects)
}

/// Drops empty documents, and puts the items of each `List` after the other documents.
pub fn open_lists(source: &Rc<Source>, documents: Vec<Node>) -> Result<Vec<Node>> {
    let is_lone_list = matches!(&documents[..], [only] if only.text(&["kind"]) == "List");
    let (mut pending, mut objects) = (VecDeque::from(documents), Vec::new());
    while let Some(mut document) = pending.pop_front() {
        let is_list = document.text(&["kind"]).ends_with("List");
        let Some(mut items) = is_list.then(|| document.remove(&["items"])).flatten() else {
            objects.extend((!document.is_empty()).then_some(document));
            continue;
        };
        if !is_lone_list {
            // Kustomize takes these through JSON, which quotes every string.
            items.each_scalar(&|scalar| {
                if scalar.declared == Some(Type::Text) {
                    scalar.style = Style::DoubleQuoted;
                }
            });
        }
        match items.data {
            Data::List(items) => pending.extend(items),
            _ if items.is_null() => {}
            _ => {
                return Err(source
                    .place(items.layout.line)
                    .error("`items` must be a list"));
            }
        }
    }
    Ok(objects)
}
