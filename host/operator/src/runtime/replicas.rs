//! Shares the objects among the replicas that are alive.
//!
//! Each replica renews one Lease, and all rank the live ones alike for each object, so only the
//! objects of a replica that comes or goes change hands. Two may disagree for a moment; it is
//! the app's lock that keeps them from both writing.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use belay_cluster::{Cluster, Detail, Error, Follower, Mode, News, Preconditions, Scope};
use belay_manifest::{Object, digest};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tokio::sync::oneshot;

use super::{Key, Runtime};
use crate::kind::Kind;
use crate::{OperatorScope, lock};

const LEASE: Kind = Kind::new("coordination.k8s.io", "v1", "Lease", "leases");
const GROUP_LABEL: &str = "belay.dev/replica-of";
const RENEW_EVERY: Duration = Duration::from_millis(2500);
/// A peer is dead once the watch has shown so many of our own renewals and none of its. No clocks
/// are compared, and an outage that stops everyone makes no one look dead.
const MISSED_RENEWALS: u32 = 4;
/// A Lease that is this old at first sight is not waited for.
const LONG_DEAD: SignedDuration = SignedDuration::from_mins(5);

pub struct Replicas {
    cluster: Cluster,
    scope: Scope,
    /// Only replicas that serve the same objects share them.
    group: String,
    members: Mutex<Members>,
}

struct Members {
    own: String,
    /// By name: the version of the Lease, and our renewals since.
    peers: HashMap<String, (String, u32)>,
}

impl Members {
    /// Returns the Leases of those who have turned out dead, with their versions.
    fn see(&mut self, lease: &Object, now: Timestamp) -> Vec<(String, String)> {
        let (name, version) = (lease.name(), lease.resource_version());
        let renewed = lease.text(&["spec", "renewTime"]).parse::<Timestamp>();
        match self.peers.get(name) {
            _ if name == self.own => self.peers.values_mut().for_each(|peer| peer.1 += 1),
            Some((seen, _)) if seen == version => {}
            None if renewed.is_ok_and(|it| now.duration_since(it) > LONG_DEAD) => {
                return vec![(name.into(), version.into())];
            }
            _ => drop(self.peers.insert(name.into(), (version.into(), 0))),
        }
        let dead = self.peers.extract_if(|_, peer| peer.1 >= MISSED_RENEWALS);
        dead.map(|(name, (version, _))| (name, version)).collect()
    }

    fn owns(&self, namespace: &str, name: &str) -> bool {
        let rank = |replica: &String| digest(&json!([replica, namespace, name]));
        self.peers.keys().all(|peer| rank(peer) < rank(&self.own))
    }
}

impl Replicas {
    pub fn new(cluster: Cluster, namespace: &str, name: &str, scope: &OperatorScope) -> Self {
        let (own, peers) = (name.into(), HashMap::new());
        Self {
            cluster,
            scope: LEASE.scope(namespace),
            group: digest(&json!(scope.arguments())),
            members: Mutex::new(Members { own, peers }),
        }
    }

    pub fn owns(&self, key: &Key) -> bool {
        lock(&self.members).owns(&key.namespace, &key.name)
    }

    fn own(&self) -> String {
        lock(&self.members).own.clone()
    }

    pub async fn renew(&self) -> Result<(), Error> {
        let lease = Object(json!({
            "apiVersion": self.scope.resource.api_version(),
            "kind": LEASE.kind,
            "metadata": {"name": self.own(), "labels": {GROUP_LABEL: self.group}},
            "spec": {
                "holderIdentity": self.own(),
                "leaseDurationSeconds": (RENEW_EVERY * MISSED_RENEWALS).as_secs(),
                "renewTime": format!("{:.6}", Timestamp::now()),
            },
        }));
        let applied = self.cluster.apply(&self.scope, &lease, Mode::Write);
        applied.await.map(drop)
    }

    /// Hands this replica's objects to the others at once.
    pub async fn leave(&self) {
        self.delete(&self.own(), None).await;
    }

    async fn delete(&self, name: &str, resource_version: Option<String>) {
        let unchanged = Preconditions {
            uid: None,
            resource_version,
        };
        let deleted = self
            .cluster
            .delete(&self.scope, name, &unchanged, Mode::Write);
        if let Err(error) = deleted.await {
            tracing::debug!(%error, "cannot delete a Lease");
        }
    }
}

impl Runtime {
    /// Never returns.
    pub(super) async fn keep_renewing(&self) {
        loop {
            tokio::time::sleep(RENEW_EVERY).await;
            if let Err(error) = self.replicas.renew().await {
                tracing::error!(%error, "cannot renew this replica's Lease");
            }
        }
    }

    /// The answer comes once the others are known.
    pub(super) fn follow_replicas(self: &Arc<Self>) -> oneshot::Receiver<()> {
        let Replicas { scope, group, .. } = &self.replicas;
        let follower = Follower {
            scope: scope.labelled(format!("{GROUP_LABEL}={group}")),
            detail: Detail::Whole,
            longest_pause: RENEW_EVERY,
        };
        let (listed, answer) = oneshot::channel();
        let (runtime, mut listed) = (self.clone(), Some(listed));
        tokio::spawn(follower.run(self.cluster.clone(), move |news| {
            let mut members = lock(&runtime.replicas.members);
            let before = members.peers.len();
            match news {
                News::Present(lease) => {
                    for (name, version) in members.see(&lease, Timestamp::now()) {
                        let it = runtime.clone();
                        tokio::spawn(async move { it.replicas.delete(&name, Some(version)).await });
                    }
                }
                News::Deleted(lease) => drop(members.peers.remove(lease.name())),
                News::Listed(_) => _ = listed.take().map(|listed| listed.send(())),
                News::Unreadable(error) => tracing::error!(%error, "cannot follow the replicas"),
            }
            let peers = members.peers.len();
            drop(members);
            runtime.metrics.replicas.set(1 + peers as i64);
            if peers != before {
                tracing::info!(replicas = peers + 1, "sharing the work anew");
                runtime.reconsider();
            }
        }));
        answer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn members(own: &str, all: &[&str]) -> Members {
        let peers = all.iter().filter(|it| **it != own);
        let peers = peers.map(|it| ((*it).into(), Default::default())).collect();
        let own = own.into();
        Members { own, peers }
    }

    #[test]
    fn each_object_has_one_owner_and_moves_only_when_that_one_goes() {
        let owner = |all: &[&'static str], name: &str| {
            let owners = all
                .iter()
                .filter(|own| members(own, all).owns("shop", name));
            <[_; 1]>::try_from(owners.copied().collect::<Vec<_>>()).unwrap()[0]
        };
        let mut shares = HashMap::<_, u32>::new();
        for name in (0..600).map(|number| format!("app-{number}")) {
            let first = owner(&["a", "b", "c"], &name);
            *shares.entry(first).or_default() += 1;
            assert!(first == "c" || first == owner(&["a", "b"], &name));
        }
        assert!(
            shares.values().all(|it| (160..240).contains(it)),
            "{shares:?}"
        );
    }

    /// Old and new replicas run side by side during an upgrade.
    #[test]
    fn objects_are_shared_as_in_every_release() {
        let is_ours = |number| members("a", &["b"]).owns("shop", &format!("app-{number}"));
        let ours = Vec::from_iter((0..16).filter(|number| is_ours(*number)));
        assert_eq!(ours, [0, 2, 3, 6, 8, 12, 13, 14, 15]);
    }

    #[test]
    fn a_peer_is_dead_after_missing_our_renewals_or_if_its_lease_is_ancient() {
        let (mut members, now) = (members("us", &[]), Timestamp::constant(3600, 0));
        let mut see = |name, version, renewed: Timestamp| {
            let metadata = json!({"name": name, "resourceVersion": version});
            let lease = json!({"metadata": metadata, "spec": {"renewTime": renewed}});
            members.see(&Object(lease), now).len()
        };
        assert_eq!(see("ancient", "1", Timestamp::UNIX_EPOCH), 1);
        let sightings = [
            "peer 1", "us", "us", "us", "peer 2", "us", "us", "peer 2", "us", "us",
        ];
        let deaths = sightings.map(|it| it.split_once(' ').unwrap_or((it, "")));
        let deaths = deaths.map(|(name, version)| see(name, version, now));
        assert_eq!(deaths, [0, 0, 0, 0, 0, 0, 0, 0, 0, 1]);
    }
}
