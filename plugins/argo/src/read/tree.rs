//! Apps that make apps: which there are, and in what order.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::{Value, json};

use super::entry::Entry;
use super::member::{Application, check_head, placeholder};
use super::{ARGO_NAMESPACE, Declared, Reading, staying};
use crate::Result;
use crate::data::{group_kind, items, name, namespace, or, text};
use crate::render::wave;
use crate::set::{self, Rollout};

/// As many as a stack may have.
const MOST_APPS: usize = 5000;

struct Node {
    member: Value,
    parent: Option<usize>,
    /// The Application or ApplicationSet, unless it stands for the entry.
    declared: Option<Declared>,
}

struct Tree<'a, 'h> {
    reading: &'a mut Reading<'h>,
    nodes: Vec<Node>,
    by_id: HashMap<String, usize>,
    /// Each is groups of siblings that follow each other: waves, or the steps of a rollout.
    sequences: Vec<Vec<Vec<usize>>>,
}

/// The app whose objects are being read.
struct Parent {
    index: Option<usize>,
    cluster: Value,
    namespace: String,
}

/// All members. `outputs` has what each has rendered, by its id.
pub fn grow(
    reading: &mut Reading,
    entry: Entry,
    mut outputs: HashMap<String, Vec<Declared>>,
) -> Result<Vec<Value>> {
    let root = entry.app.map(|member| Node {
        member,
        parent: None,
        declared: None,
    });
    let mut tree = Tree {
        reading,
        nodes: Vec::from_iter(root),
        by_id: HashMap::new(),
        sequences: Vec::new(),
    };
    let top = Parent {
        index: None,
        cluster: json!({}),
        namespace: String::new(),
    };
    tree.add_children(&top, &entry.objects);
    let mut next = 0;
    while let Some(Node { member, .. }) = tree.nodes.get(next) {
        if tree.nodes.len() > MOST_APPS {
            return Err(format!("a stack may have at most {MOST_APPS} apps"));
        }
        let parent = Parent {
            index: Some(next),
            cluster: member.get("cluster").cloned().unwrap_or(json!({})),
            namespace: text(member, "/spec/target/namespace").into(),
        };
        let objects = outputs.remove(text(member, "/id")).unwrap_or_default();
        tree.add_children(&parent, &objects);
        tree.consume(next, &objects);
        next += 1;
    }
    tree.order_sequences();
    Ok(with_distinct_names(tree.nodes))
}

/// Two with one name and place would fail the whole stack.
fn with_distinct_names(mut nodes: Vec<Node>) -> Vec<Value> {
    let (mut taken, mut order) = (HashSet::new(), Vec::from_iter(0..nodes.len()));
    let is_application = |it: &Node| it.declared.as_ref().is_some_and(|it| it.is("Application"));
    order.sort_by_key(|it| {
        (
            !is_application(&nodes[*it]),
            nodes[*it].member.get("error").is_some(),
        )
    });
    for index in order {
        let is_named = is_application(&nodes[index]);
        let Node {
            member, declared, ..
        } = &mut nodes[index];
        let (wanted, mut count) = (text(member, "/spec/name").to_owned(), 1);
        let identity = |it: &Value| {
            let cluster = it.get("cluster").map_or("{}".into(), Value::to_string);
            (
                cluster,
                it["spec"]["target"].to_string(),
                it["spec"]["name"].to_string(),
            )
        };
        while !taken.insert(identity(member)) {
            count += 1;
            member["spec"]["name"] = format!("{wanted}-{count}").into();
        }
        if let Some(declared) = declared.as_ref().filter(|_| is_named && count > 1)
            && member.get("error").is_none()
        {
            let problem = "another Application has the same name and destination";
            member["error"] = declared.blame(problem).into();
        }
    }
    nodes.into_iter().map(|it| it.member).collect()
}

impl Tree<'_, '_> {
    fn add_children(&mut self, parent: &Parent, objects: &[Declared]) {
        let mut waves = BTreeMap::<_, Vec<_>>::new();
        for declared in objects {
            let added = if declared.is("Application") {
                Vec::from_iter(self.add_application(parent, declared, None))
            } else if declared.is("ApplicationSet") {
                self.add_set(parent, declared)
            } else {
                continue;
            };
            waves
                .entry(wave(&declared.object))
                .or_default()
                .extend(added);
        }
        let made = objects
            .iter()
            .filter(|it| group_kind(&it.object) == ("", "Namespace"));
        let made = HashSet::<_>::from_iter(made.map(|it| name(&it.object)));
        for child in waves.values().flatten() {
            let member = &self.nodes[*child].member;
            if made.contains(text(member, "/spec/target/namespace"))
                && member["cluster"] == parent.cluster
            {
                self.order(parent.index.as_slice(), &[*child]);
            }
        }
        self.sequences.push(waves.into_values().collect());
    }

    /// Each of `later` needs each of `earlier` that is deployed unasked.
    fn order(&mut self, earlier: &[usize], later: &[usize]) {
        let earlier = earlier.iter().filter(|it| self.is_deployed(**it));
        let ids = Vec::from_iter(earlier.map(|it| self.nodes[*it].member["id"].clone()));
        for index in later.iter().filter(|_| !ids.is_empty()) {
            let needs = &mut self.nodes[*index].member["spec"]["dependsOn"];
            *needs = [items(needs), &ids].concat().into();
        }
    }

    /// An app takes its descendants into its group, so this comes when all are known.
    fn order_sequences(&mut self) {
        let mut children = vec![Vec::new(); self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            node.parent.iter().for_each(|it| children[*it].push(index));
        }
        let with_descendants = |mut group: Vec<usize>| {
            let mut next = 0;
            while let Some(&index) = group.get(next) {
                group.extend(&children[index]);
                next += 1;
            }
            group
        };
        for groups in std::mem::take(&mut self.sequences) {
            if groups.len() > 1 {
                self.order_groups(groups.into_iter().map(with_descendants));
            }
        }
    }

    fn order_groups(&mut self, groups: impl Iterator<Item = Vec<usize>>) {
        let mut earlier = Vec::new();
        for group in groups {
            self.order(&earlier, &group);
            if group.iter().any(|it| self.is_deployed(*it)) {
                earlier = group;
            }
        }
    }

    fn is_deployed(&self, index: usize) -> bool {
        self.nodes[index].member["presence"] != "onRequest"
    }

    /// Its id, unless it is known already. An app of apps often declares itself once more.
    fn admit(&mut self, parent: &Parent, declared: &Declared) -> Option<String> {
        let (object, hub) = (&declared.object, &parent.cluster);
        let id = |namespace| {
            let hub = or(text(hub, "/context"), text(hub, "/server"));
            format!(
                "{hub}/{}/{namespace}/{}",
                group_kind(object).1,
                name(object)
            )
        };
        let own = id(or(or(namespace(object), &parent.namespace), ARGO_NAMESPACE));
        // One in the entry's files may leave its namespace to `kubectl apply -n`.
        let unplaced = id("");
        let Some(&first) = self.by_id.get(&own).or(self.by_id.get(&unplaced)) else {
            if parent.index.is_none() && namespace(object).is_empty() {
                self.by_id.insert(unplaced, self.nodes.len());
            }
            self.by_id.insert(own.clone(), self.nodes.len());
            return Some(own);
        };
        let mut ancestors = std::iter::successors(parent.index, |it| self.nodes[*it].parent);
        let is_own = ancestors.any(|it| it == first);
        let Node {
            member,
            declared: earlier,
            ..
        } = self.nodes.get_mut(first)?;
        if let Some(earlier) = earlier
            .as_ref()
            .filter(|it| it.object["spec"] != object["spec"])
        {
            let problem =
                earlier.blame(&format!("it is declared otherwise at {}", declared.place()));
            // An error would take away the output in which it is declared again.
            match is_own {
                true => belay_sdk::log::warn(&problem),
                false => member["error"] = problem.into(),
            }
        }
        None
    }

    fn push(&mut self, parent: &Parent, declared: &Declared, member: Value) -> usize {
        let (parent, declared) = (parent.index, Some(declared.clone()));
        self.nodes.push(Node {
            member,
            parent,
            declared,
        });
        self.nodes.len() - 1
    }

    fn add_application(
        &mut self,
        parent: &Parent,
        declared: &Declared,
        set: Option<&Declared>,
    ) -> Option<usize> {
        let application = Application {
            id: &self.admit(parent, declared)?,
            namespace: or(namespace(&declared.object), &parent.namespace),
            hub: &parent.cluster,
            declared,
        };
        let mut member = application.member(self.reading);
        let above = parent.index.map(|it| &self.nodes[it]);
        let [set, rendering] =
            [set, above.and_then(|it| it.declared.as_ref())].map(|it| it.map(|it| &it.object));
        member["stays"] = json!(staying::reason(&declared.object, set, rendering));
        member["parent"] = json!(above.map(|it| &it.member["id"]));
        Some(self.push(parent, declared, member))
    }

    fn add_set(&mut self, parent: &Parent, declared: &Declared) -> Vec<usize> {
        let own = or(namespace(&declared.object), &parent.namespace);
        let checked = check_head(&declared.object);
        let generated = checked.and_then(|()| set::generate(&declared.object, own, self.reading));
        let generated = generated.unwrap_or_else(set::Generated::failed);
        let (mut added, mut steps) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (object, rollout) in generated.applications {
            let application = Declared {
                object,
                file: declared.file.clone(),
                line: declared.line,
            };
            let Some(index) = self.add_application(parent, &application, Some(declared)) else {
                continue;
            };
            added.push(index);
            match rollout {
                Rollout::Free => {}
                Rollout::ByHand => self.nodes[index].member["presence"] = "onRequest".into(),
                Rollout::Step { step, at_once } => {
                    self.nodes[index].member["presence"] = "deployed".into();
                    let peers = steps.entry(step).or_default();
                    let before = peers.len().checked_sub(at_once).map(|it| peers[it]);
                    peers.push(index);
                    self.order(before.as_slice(), &[index]);
                }
            }
        }
        self.sequences.push(steps.into_values().collect());
        // The set itself stands for the apps that it could not make.
        if (generated.error.is_some() || !generated.lacks.is_empty())
            && let Some(id) = self.admit(parent, declared)
        {
            let mut member = placeholder(declared, &id, own);
            let lacks = generated.lacks.iter();
            let place = declared.place();
            member["incomplete"] = lacks
                .map(|it| format!("{it} (for the ApplicationSet at {place})"))
                .collect();
            member["cluster"] = parent.cluster.clone();
            if let Some(problem) = generated.error {
                member["error"] = declared.blame(&problem).into();
            }
            self.push(parent, declared, member);
        }
        added
    }

    /// No controller is to act on these, and their kinds go with Argo CD.
    fn consume(&mut self, index: usize, objects: &[Declared]) {
        let kinds = ["Application", "ApplicationSet", "AppProject"];
        let own = objects
            .iter()
            .filter(|it| kinds.iter().any(|kind| it.is(kind)));
        let consumed = Vec::from_iter(own.map(Declared::reference));
        if !consumed.is_empty() {
            let member = &mut self.nodes[index].member;
            member["consumed"] = consumed.into();
            member["spec"]["options"]["allowEmpty"] = true.into();
        }
    }
}
