//! Which app waits for which.
//!
//! Flux retries until things fit, where a stack needs an order. So what `dependsOn` says comes
//! first, and what only follows from the layout is added as far as that makes no cycle.

use std::collections::BTreeSet;

use super::draft::Made;
use super::tree::{Tree, title};
use crate::value::Loose;

struct Graph(Vec<BTreeSet<usize>>);

impl Graph {
    /// Unless that would make a cycle.
    fn add(&mut self, app: usize, needed: usize) -> bool {
        let (mut seen, mut open) = (BTreeSet::new(), vec![needed]);
        while let Some(next) = open.pop() {
            if next == app {
                return false;
            }
            open.extend(self.0[next].iter().filter(|it| seen.insert(**it)));
        }
        self.0[app].insert(needed);
        true
    }
}

pub fn needs(tree: &Tree, all: &mut [Made]) -> Vec<BTreeSet<usize>> {
    let mut graph = Graph(vec![BTreeSet::new(); all.len()]);
    let mut stated = Vec::new();
    for (app, node) in tree.nodes.iter().enumerate() {
        let resource = &node.resource;
        for dependency in resource.spec()["dependsOn"].items() {
            let key = resource.key_of(resource.kind(), dependency);
            match tree.apps.get(&key) {
                Some(&needed) if graph.add(app, needed) => stated.push((app, needed)),
                Some(_) => {
                    let problem = format!("`spec.dependsOn` makes a cycle with {}", title(&key));
                    all[app].error.get_or_insert(resource.blame(problem));
                }
                None => (all[app].incomplete).push(format!(
                    "it depends on {}, which is not in the stack",
                    title(&key)
                )),
            }
        }
    }
    let parents = (tree.nodes.iter().enumerate()).filter_map(|(app, it)| Some((app, it.parent?)));
    let awaited = Vec::from_iter((stated.iter()).flat_map(|&(app, needed)| {
        awaited_by(tree, needed)
            .into_iter()
            .map(move |it| (app, it))
    }));
    // A parent that only its children follow is left unwatched, as its objects may need them.
    for &(_, needed) in stated.iter().chain(&awaited) {
        let options = all[needed].spec.get_mut("options");
        if let Some(options) = options.and_then(|it| it.as_object_mut())
            && tree.nodes[needed].resource.kind() == "Kustomization"
        {
            options.remove("wait");
        }
    }
    let providers = (all.iter().enumerate())
        .flat_map(|(app, made)| made.providers.iter().map(move |it| (app, *it)));
    for (app, needed) in parents.chain(awaited).chain(providers) {
        graph.add(app, needed);
    }
    graph.0
}

/// The apps that must be up before Flux calls this one ready.
fn awaited_by(tree: &Tree, app: usize) -> BTreeSet<usize> {
    let (mut found, mut open) = (BTreeSet::new(), vec![app]);
    while let Some(next) = open.pop() {
        let (node, mut direct) = (&tree.nodes[next], Vec::<usize>::new());
        let spec = node.resource.spec();
        if spec["wait"] == true {
            direct.extend(&node.children);
        }
        for check in spec["healthChecks"]
            .items()
            .iter()
            .filter(|_| spec["wait"] != true)
        {
            let mut key = node.resource.key_of(check["kind"].text(), check);
            key.0.clone_from(&node.context);
            match tree.apps.get(&key) {
                Some(named) => direct.push(*named),
                // It may be any release's object.
                None => direct.extend(
                    (node.children.iter())
                        .filter(|it| tree.nodes[**it].resource.kind() == "HelmRelease"),
                ),
            }
        }
        open.extend(direct.into_iter().filter(|it| found.insert(*it)));
    }
    found
}
