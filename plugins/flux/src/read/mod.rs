//! The reader: an app for each Kustomization and HelmRelease.

mod draft;
mod fields;
mod kustomization;
mod order;
mod range;
mod registry;
mod release;
mod source;
mod staying;
mod tree;
mod values;

use std::collections::{HashMap, HashSet};

use belay_sdk::read::{ReadRequest, ReadResponse};
use belay_sdk::template::{EntryKind, Host};
use belay_sdk::{Failure, Value, json, log};

use crate::value::{Loose, live};
use draft::{Draft, Made};
use tree::{Node, Resource, SYSTEM, Tree};

#[derive(Default)]
struct Settings {
    root: String,
    is_file: bool,
    /// By `NAMESPACE/NAME` of a kubeconfig's Secret.
    contexts: HashMap<String, String>,
    allows_unset: bool,
    skips_tests: bool,
}

impl Settings {
    fn of(request: &ReadRequest) -> Result<Self, Failure> {
        if !request.values.is_empty() || request.environment.is_some() {
            return Err(Failure::new(
                "a Flux repository takes neither --values nor -e; name the cluster's directory with -f",
            ));
        }
        let mut settings = Self {
            root: request.root.clone(),
            is_file: request.kind == EntryKind::File,
            ..Self::default()
        };
        for option in &request.options {
            match (
                option.key.as_str(),
                option.value.as_str(),
                option.value.split_once('='),
            ) {
                ("context", _, Some((secret, context))) => {
                    settings.contexts.insert(secret.into(), context.into());
                }
                ("unset", "empty", _) => settings.allows_unset = true,
                ("tests", "skip", _) => settings.skips_tests = true,
                (key, value, _) => {
                    return Err(Failure::new(format!(
                        "unknown option `{key}={value}`: flux has context=NAMESPACE/SECRET=CONTEXT, tests=skip and unset=empty"
                    )));
                }
            }
        }
        Ok(settings)
    }

    /// A kubeconfig in a repository could run programs, so a context of the user's own stands for it.
    fn context_of(&self, resource: &Resource) -> Option<String> {
        let config = &resource.spec()["kubeConfig"];
        if config.is_null() {
            return resource.context.clone();
        }
        let name = config["secretRef"]["name"].text_or(config["configMapRef"]["name"].text());
        let given = self.contexts.get(&format!("{}/{name}", resource.namespace));
        Some(
            given
                .cloned()
                .unwrap_or_else(|| format!("{name}.{}", resource.namespace)),
        )
    }
}

/// The whole stack, as far as its apps have been rendered.
pub fn read(request: &ReadRequest, host: &mut dyn Host) -> Result<ReadResponse, Failure> {
    let settings = &Settings::of(request)?;
    let tree = &Tree::walk(request, settings, host)?;
    let mut all = Vec::<Made>::new();
    for node in &tree.nodes {
        let mut draft = Draft {
            tree,
            node,
            settings,
            host,
            made: Made::default(),
        };
        draft.inherit(node.parent.map(|it| (&tree.nodes[it], &all[it])));
        match draft.spec() {
            Ok(spec) => draft.made.spec = spec,
            Err(error) => draft.made.error = Some(error),
        }
        all.push(draft.made);
    }
    let needs = order::needs(tree, &mut all);
    let names = names(tree, &mut all);
    if tree.promoted.is_empty() && all.iter().any(|it| it.is_local) && has_cluster(host) {
        log::warn(
            "the repository defines no source `flux-system`, so a deploy takes the files of this checkout \
             as they are, pushed or not; define that GitRepository to deploy its branch",
        );
    }
    let mut apps = Vec::new();
    for (place, (made, name)) in all.into_iter().zip(names).enumerate() {
        let node = &tree.nodes[place];
        let parent = node.parent.map(|it| &tree.nodes[it]);
        let stays = staying::reason(node, parent, made.is_suspended);
        let mut app = member(node, made, name);
        (app["stays"], app["parent"]) = (json!(stays), json!(parent.map(|it| &it.id)));
        if tree.promoted.is_empty() {
            app["spec"]["dependsOn"] = needs[place].iter().map(|it| &*tree.nodes[*it].id).collect();
        } else if !tree.promoted.contains(&place) {
            continue;
        }
        apps.push(app);
    }
    Ok(ReadResponse::apps(apps))
}

fn has_cluster(host: &mut dyn Host) -> bool {
    // A refusal comes from a cluster too.
    !matches!(live(host, &["v1"], ["Namespace", "", "default"]), Ok(None))
}

impl Draft<'_> {
    /// Flux applies a child with its parent's rights, and not while that is suspended.
    fn inherit(&mut self, parent: Option<(&Node, &Made)>) {
        let resource = &self.node.resource;
        let account = resource.spec()["serviceAccountName"]
            .as_str()
            .filter(|it| !it.is_empty());
        self.made.service_account = account.map(|it| format!("{}/{it}", resource.namespace));
        self.made.is_suspended = resource.spec()["suspend"] == true;
        let Some((node, parent)) = parent.filter(|_| !self.node.is_root()) else {
            return;
        };
        self.made.is_suspended |= parent.is_suspended;
        self.made.doubts.clone_from(&parent.doubts);
        self.made.incomplete.clone_from(&parent.doubts);
        if !parent.hidden.is_empty() {
            let text = resource.spec().to_string();
            let is_used = |it: &&String| text.contains(json!(it).to_string().trim_matches('"'));
            self.made.hidden = parent.hidden.iter().filter(is_used).cloned().collect();
        }
        let Some(theirs) = &parent.service_account else {
            return;
        };
        let home = theirs.split('/').next().unwrap_or_default();
        let stays = node.context == self.node.context;
        if home != SYSTEM && resource.namespace != home && (account.is_some() || !stays) {
            self.refuse_to_deploy(&format!(
                "it takes rights from namespace {}, and there is no telling whether its parent's ServiceAccount {theirs} may create it",
                resource.namespace
            ));
        } else if account.is_none() && stays {
            self.made.service_account = Some(theirs.clone());
        }
    }

    fn spec(&mut self) -> Result<Value, String> {
        let resource = &self.node.resource;
        if let Some(failure) = &self.node.failure {
            return Err(failure.clone());
        }
        if !matches!(resource.kind(), "Kustomization" | "HelmRelease") {
            return Err(resource.blame(format!("the kind `{}` is not supported", resource.kind())));
        }
        resource.check()?;
        if (resource.spec()["dependsOn"].items().iter()).any(|it| !it["readyExpr"].is_null()) {
            self.refuse_to_deploy("the field `spec.dependsOn.readyExpr` is not supported");
        }
        match resource.kind() {
            "HelmRelease" => self.release(),
            _ => self.kustomization(),
        }
    }
}

fn namespace_of(resource: &Resource) -> &str {
    resource.spec()["storageNamespace"].text_or(&resource.namespace)
}

/// Releases choose first, since Helm's records are found by the name.
fn names(tree: &Tree, all: &mut [Made]) -> Vec<String> {
    let (mut taken, mut names) = (HashSet::new(), vec![String::new(); all.len()]);
    let mut places = Vec::from_iter(0..all.len());
    let is_release = |node: &Node| node.resource.kind() == "HelmRelease";
    places.sort_by_key(|it| (!is_release(&tree.nodes[*it]), tree.nodes[*it].is_entry()));
    for place in places {
        let (node, resource) = (&tree.nodes[place], &tree.nodes[place].resource);
        let mut name = match is_release(node) {
            true => release::name(resource),
            false => resource.name().into(),
        };
        while !taken.insert((&node.context, namespace_of(resource), name.clone())) {
            if is_release(node) {
                let problem = format!("another HelmRelease has the release `{name}` too");
                all[place].error.get_or_insert(resource.blame(problem));
            }
            let suffix = if node.is_entry() {
                "entry"
            } else {
                resource.kind()
            };
            name = format!("{name}-{}", suffix.to_lowercase());
        }
        names[place] = name;
    }
    names
}

fn member(node: &Node, made: Made, name: String) -> Value {
    let (resource, mut spec) = (&node.resource, made.spec);
    spec["name"] = name.into();
    spec["target"]["namespace"] = namespace_of(resource).into();
    let labels = resource.object["metadata"]["labels"].entries();
    let labels = labels.filter_map(|(key, it)| match key.as_str() {
        "kustomize.toolkit.fluxcd.io/namespace" => None,
        "kustomize.toolkit.fluxcd.io/name" => Some(("parent", it.text())),
        key => Some((key, it.text())),
    });
    let mut labels = Value::from_iter(labels);
    labels["kind"] = resource.kind().into();
    // Another cluster's resource cannot be seen from the one that it deploys to.
    let earlier = (resource.context == node.context).then(|| {
        let kind = resource.kind().to_lowercase();
        format!("{kind}.{}.{}", resource.namespace, resource.name())
    });
    json!({
        "id": node.id,
        "spec": spec,
        "cluster": {"context": node.context},
        "labels": labels,
        "presence": if made.is_suspended { "onRequest" } else { "deployed" },
        "incomplete": made.incomplete,
        "error": made.error,
        "declared": {"file": resource.file, "line": resource.line},
        "consumed": node.consumed,
        "references": made.references,
        "logins": made.logins,
        "earlierName": earlier,
        "serviceAccount": made.service_account,
        // Flux checks no MAC, as a kustomization may have changed the file.
        "lenientDecryption": node.is_entry() || !resource.spec()["decryption"].is_null(),
        "ownRepositories": made.own_repositories,
    })
}
