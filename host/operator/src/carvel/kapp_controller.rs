//! Knows whether kapp-controller still runs in the cluster.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use belay_cluster::{Detail, Follower, News};
use belay_manifest::Object;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::family::rule;
use crate::kind::Kind;
use crate::lock;
use crate::runtime::Runtime;
use crate::schema::with;

/// Its APIService and its Deployment.
const SIGNS: [(Kind, &str); 2] = [
    (
        Kind::new("apiregistration.k8s.io", "v1", "APIService", "apiservices"),
        "v1alpha1.data.packaging.carvel.dev",
    ),
    (
        Kind::new("apps", "v1", "Deployment", "deployments"),
        "kapp-controller",
    ),
];
/// Anywhere else a Deployment of that name may be any tenant's.
const USUAL_NAMESPACES: [&str; 2] = ["kapp-controller", "tkg-system"];

pub fn rules() -> Vec<Value> {
    let to_watch = |(kind, name): (Kind, &str)| {
        let rule = rule(kind.group, kind.plural, "list watch");
        with(rule, json!({"resourceNames": [name]}))
    };
    SIGNS.map(to_watch).into()
}

/// For each of [`SIGNS`], the objects by namespace, unless they could not be read.
type Seen = [Option<HashMap<String, Object>>; 2];

#[derive(Clone, Default)]
pub struct KappController(Arc<Mutex<Seen>>);

/// One that is only restarting still has its APIService. In doubt, it runs.
fn runs(seen: &Seen) -> bool {
    let [Some(services), Some(deployments)] = seen else {
        return true;
    };
    let home = services
        .values()
        .map(|it| it.text(&["spec", "service", "namespace"]));
    let home = home.filter(|namespace| !namespace.is_empty());
    let has_pods = |it: &Object| {
        it.int(&["spec", "replicas"])
            .max(it.int(&["status", "replicas"]))
            > Some(0)
    };
    let runs_in = |namespace: &str| deployments.get(namespace).map(has_pods);
    USUAL_NAMESPACES.map(runs_in).contains(&Some(true))
        || home.map(runs_in).any(|it| it != Some(false))
}

/// Whether its own API server has the packages, or may have.
fn has_packaging([services, _]: &Seen) -> bool {
    let is_remote = |it: &Object| it.at(&["spec", "service"]).is_object();
    services
        .as_ref()
        .is_none_or(|all| all.values().any(is_remote))
}

impl KappController {
    pub fn has_packaging(&self) -> bool {
        has_packaging(&lock(&self.0))
    }

    pub fn runs(&self) -> bool {
        runs(&lock(&self.0))
    }

    /// Returns once the answer is known, and has the runtime reconsider whenever it changes.
    pub async fn follow(&self, runtime: &Arc<Runtime>) {
        for (index, (kind, name)) in SIGNS.into_iter().enumerate() {
            let follower = Follower {
                scope: kind.scope("").with_field("metadata.name", name),
                detail: Detail::Whole,
                longest_pause: Duration::from_secs(60),
            };
            let (answered, answer) = oneshot::channel();
            let (seen, it, mut answered) = (self.0.clone(), runtime.clone(), Some(answered));
            let mut found = HashMap::new();
            tokio::spawn(follower.run(runtime.cluster.clone(), move |news| {
                let is_whole = !matches!(news, News::Present(_)) || answered.is_none();
                let mut is_known = lock(&seen)[index].is_some();
                match news {
                    News::Present(object) => {
                        drop(found.insert(object.namespace().to_owned(), object))
                    }
                    News::Deleted(object) => drop(found.remove(object.namespace())),
                    News::Listed(names) => {
                        found.retain(|namespace, _| names.iter().any(|it| it.0 == *namespace));
                        is_known = true;
                    }
                    News::Unreadable(error) => {
                        tracing::warn!(%error, "cannot tell whether kapp-controller runs");
                    }
                }
                let (before, now) = {
                    let mut seen = lock(&seen);
                    let before = (runs(&seen), has_packaging(&seen));
                    seen[index] = is_known.then(|| found.clone());
                    (before, (runs(&seen), has_packaging(&seen)))
                };
                if let Some(answered) = answered.take_if(|_| is_whole) {
                    let _ = answered.send(());
                } else if before != now {
                    say(now);
                    it.reconsider();
                }
            }));
            let _ = answer.await;
        }
        say((self.runs(), self.has_packaging()));
    }
}

fn say((runs, has_packaging): (bool, bool)) {
    if has_packaging {
        tracing::warn!(
            "packaging is not served while Carvel's APIService {} is there",
            SIGNS[0].1
        );
    } else {
        tracing::info!("packaging is served");
    }
    if runs {
        tracing::info!(
            "kapp-controller runs, so only its Apps that are paused and annotated belay.dev/adopt are served"
        );
    } else {
        tracing::info!("kapp-controller does not run, so all its Apps are served");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_runs_until_it_is_seen_to_have_stopped() {
        let cases = [
            ("never installed", None, None, false),
            ("the API is served by CRDs", Some(""), None, false),
            ("running", Some("tools"), Some(("tools", 1, 1)), true),
            (
                "its pod is still going",
                Some("tools"),
                Some(("tools", 0, 1)),
                true,
            ),
            (
                "scaled to zero",
                Some("tools"),
                Some(("tools", 0, 0)),
                false,
            ),
            ("under another name", Some("tools"), None, true),
            (
                "starting for the first time",
                None,
                Some(("kapp-controller", 1, 0)),
                true,
            ),
            (
                "a tenant's Deployment of that name",
                None,
                Some(("shop", 1, 1)),
                false,
            ),
        ];
        for (name, service, deployment, want) in cases {
            let service = service.map(|it| {
                (
                    "".into(),
                    Object(json!({"spec": {"service": {"namespace": it}}})),
                )
            });
            let deployment = deployment.map(|(namespace, wanted, present)| {
                let fields = json!({"spec": {"replicas": wanted}, "status": {"replicas": present}});
                (namespace.into(), Object(fields))
            });
            let seen = [service, deployment].map(|it| Some(it.into_iter().collect()));
            assert_eq!(runs(&seen), want, "{name}");
        }
        assert!(runs(&[Some(HashMap::new()), None]), "unreadable");
    }
}
