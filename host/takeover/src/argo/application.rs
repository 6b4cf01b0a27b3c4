//! Whether Argo CD still works on an Application, and how to stop it.

use belay_cluster::Scope;
use belay_directives::argo_tracker;
use belay_manifest::Object;

use crate::{Result, Search};

pub const GROUP: &str = "argoproj.io";
const PAUSE: &str = "argocd.argoproj.io/skip-reconcile";
const FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";
/// Argo CD cuts a name that it puts in a label.
const MAX_LABEL: usize = 63;

#[derive(Debug, PartialEq)]
pub struct Application {
    /// Empty if its manifest has none.
    pub namespace: String,
    pub name: String,
    /// It is in another cluster than its objects.
    pub is_remote: bool,
}

impl Application {
    /// From `[remote-]application.NAMESPACE.NAME`.
    pub fn named(earlier_name: &str) -> Option<Self> {
        let remote = earlier_name.strip_prefix("remote-");
        let rest = remote
            .unwrap_or(earlier_name)
            .strip_prefix("application.")?;
        let (namespace, name) = rest.split_once('.')?;
        Some(Self {
            namespace: namespace.into(),
            name: name.into(),
            is_remote: remote.is_some(),
        })
    }

    pub fn of(live: &Object) -> Self {
        Self {
            namespace: live.namespace().into(),
            name: live.name().into(),
            is_remote: false,
        }
    }

    /// The one that has applied `live`, which is an Application or an ApplicationSet.
    fn parent_of(live: &Object) -> Option<Self> {
        let mark = argo_tracker(live)?;
        let (namespace, name) = mark.split_once('_').unwrap_or((live.namespace(), mark));
        Some(Self {
            namespace: namespace.into(),
            name: name.into(),
            is_remote: false,
        })
    }

    /// What its objects may be marked with: its name, with its namespace unless that is Argo CD's own.
    pub fn marks(&self) -> Vec<String> {
        let whole = [
            self.name.clone(),
            format!("{}_{}", self.namespace, self.name),
        ];
        let cut = whole
            .iter()
            .filter(|it| it.len() > MAX_LABEL)
            .filter_map(|it| it.get(..MAX_LABEL));
        let cut = Vec::from_iter(cut.map(|it| it.trim_end_matches(['-', '.', '_']).to_owned()));
        [whole.into(), cut].concat()
    }

    /// Itself, or else those with its name in any namespace. A cluster without Argo CD costs no request.
    pub async fn get(
        &self,
        search: &Search<'_>,
        is_thorough: bool,
    ) -> Result<Vec<Object>, belay_cluster::Error> {
        let Some(resource) = search.discovery.preferred(GROUP, "Application") else {
            return Ok(Vec::new());
        };
        let (cluster, is_placed) = (&search.store.cluster, !self.namespace.is_empty());
        if is_placed {
            let scope = Scope::new(resource.clone(), &self.namespace);
            let found = cluster.get(&scope, &self.name).await?;
            if found.is_some() || !is_thorough {
                return Ok(Vec::from_iter(found));
            }
        }
        let everywhere = Scope::new(resource.clone(), "").with_field("metadata.name", &self.name);
        Ok(cluster.list(&everywhere).await?.objects)
    }

    /// Takes itself out of `namesakes`. Its manifest may not say where it is, but says where its objects go.
    pub fn pick(&self, namesakes: &mut Vec<Object>, destination: &str) -> Option<Object> {
        let is_it = |it: &Object| {
            let theirs = it.text(&["spec", "destination", "namespace"]);
            it.namespace() == self.namespace || ["", destination].contains(&theirs)
        };
        namesakes
            .iter()
            .position(is_it)
            .map(|at| namesakes.remove(at))
    }

    pub fn steps_elsewhere(&self) -> String {
        format!(
            "in the cluster that runs Argo CD, stop what makes the Application, remove its finalizers and delete it \
             (`argocd app delete {} --cascade=false`); that cannot be seen from this cluster, so then pass \
             --dangerous-override-ownership-of-existing-resources once",
            self.name
        )
    }
}

/// Commands, unless `live` and all above it are paused. A parent would undo what is done to its child.
pub async fn steps_to_stop(live: Option<&Object>, search: &Search<'_>) -> Result<Option<String>> {
    let (mut chain, mut next) = (Vec::<Object>::new(), live.cloned());
    while let Some(application) = next.take() {
        let mut parent = Application::parent_of(&application);
        let sets = search.discovery.preferred(GROUP, "ApplicationSet");
        let owner = sets_of(&application).next();
        if let Some((resource, set)) = sets.zip(owner) {
            let scope = Scope::new(resource.clone(), application.namespace());
            let set = search.store.cluster.get(&scope, set).await?;
            parent = set.as_ref().and_then(Application::parent_of).or(parent);
        }
        chain.push(application);
        if let Some(parent) =
            parent.filter(|it| chain.iter().all(|known| Application::of(known) != *it))
        {
            next = parent.get(search, false).await?.pop();
        }
    }
    let commands = commands(&chain);
    Ok((!commands.is_empty()).then(|| format!("run:\n  {}", commands.join("\n  "))))
}

fn sets_of(application: &Object) -> impl Iterator<Item = &str> {
    let owners = application.items(&["metadata", "ownerReferences"]).iter();
    owners
        .filter(|it| it["kind"] == "ApplicationSet")
        .filter_map(|it| it["name"].as_str())
}

/// `chain` is an Application, and then each one above it.
fn commands(chain: &[Object]) -> Vec<String> {
    let mut commands = Vec::new();
    for (level, it) in chain.iter().enumerate().rev() {
        let (name, namespace) = (it.name(), it.namespace());
        let delete = |set| {
            format!("kubectl delete applicationsets.{GROUP} {set} -n {namespace} --cascade=orphan")
        };
        commands.extend(sets_of(it).map(delete));
        let itself = format!("applications.{GROUP} {name} -n {namespace}");
        if !it
            .annotation(PAUSE)
            .is_some_and(|it| it.eq_ignore_ascii_case("true"))
        {
            commands.push(format!(
                "kubectl annotate {itself} --overwrite {PAUSE}=true"
            ));
        }
        let mut finalizers = it
            .items(&["metadata", "finalizers"])
            .iter()
            .filter_map(|it| it.as_str());
        // With it, whoever deletes the Application later deletes what Belay has not yet written.
        if level == 0 && finalizers.any(|it| it.starts_with(FINALIZER)) {
            commands.push(format!(
                r#"kubectl patch {itself} --type=merge -p '{{"metadata":{{"finalizers":null}}}}'"#
            ));
        }
    }
    commands
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_steps_go_from_the_top_down() {
        let (paused, finalizers) = (
            json!({PAUSE: "true"}),
            json!([format!("{FINALIZER}/background")]),
        );
        let owned = json!([{"kind": "ApplicationSet", "name": "all"}]);
        let cases = [
            ("gone", vec![], ""),
            ("paused", vec![json!({"annotations": paused})], ""),
            (
                "at work",
                vec![json!({"finalizers": finalizers})],
                "annotate patch",
            ),
            (
                "made by a set",
                vec![json!({"annotations": paused, "ownerReferences": owned})],
                "delete",
            ),
            (
                "below a parent at work",
                vec![
                    json!({"ownerReferences": owned}),
                    json!({"finalizers": finalizers}),
                ],
                "annotate delete annotate",
            ),
        ];
        for (name, chain, want) in cases {
            let chain = Vec::from_iter(chain.iter().map(|it| Object(json!({"metadata": it}))));
            let commands = commands(&chain);
            let verbs = Vec::from_iter(commands.iter().filter_map(|it| it.split(' ').nth(1)));
            assert_eq!(verbs.join(" "), want, "{name}");
        }
    }

    #[test]
    fn a_namesake_with_another_destination_is_a_stranger() {
        let wanted = Application::named("application.team.web.v2").unwrap();
        assert_eq!(wanted.marks(), ["web.v2", "team_web.v2"]);
        let spec = json!({"destination": {"namespace": "shop"}});
        let namesake = Object(json!({"metadata": {"namespace": "argocd"}, "spec": spec}));
        let picks =
            ["shop", "other"].map(|it| wanted.pick(&mut vec![namesake.clone()], it).is_some());
        assert_eq!(picks, [true, false]);
    }
}
