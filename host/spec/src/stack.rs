//! A set of apps with an order among them: what a reader answers, and what a stack file comes to.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::AppSpec;

/// Local paths in it are relative to the root of the stack's repository.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct StackSpec {
    /// Tells it from the other stacks of a cluster. By default, its repository and path do.
    pub name: Option<String>,
    pub apps: Vec<Member>,
    /// All that it has, whichever was asked for, if they can be known. `stack lock` pins each.
    pub environments: Option<Vec<String>>,
}

/// One app of a stack.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Member {
    /// The reader's own name for it, which stays the same from one answer to the next.
    /// By default `[CONTEXT/]NAMESPACE/NAME`.
    pub id: String,
    /// Each of its `dependsOn` is an `id`, or `[[CONTEXT/]NAMESPACE/]NAME`.
    pub spec: AppSpec,
    pub cluster: ClusterRef,
    /// For selectors, beside `name` and `namespace`.
    pub labels: BTreeMap<String, String>,
    pub presence: Presence,
    /// Why no prune may delete it once it has left the stack, if so.
    pub stays: Option<String>,
    /// The `id` of the app among whose objects it is declared. It is pruned only as one of those would be.
    pub parent: Option<String>,
    /// What it lacks. It is rendered and compared all the same, but not deployed.
    pub incomplete: Vec<String>,
    /// Why it cannot be rendered at all.
    pub error: Option<String>,
    pub declared: Option<Declaration>,
    /// Those of its rendered objects that the reader has made apps of. They are not applied.
    pub consumed: Vec<ObjectRef>,
    /// The Secrets and ConfigMaps that its spec names, as whole objects.
    pub references: Vec<Value>,
    /// Logins for the servers of its sources, and of what its templaters fetch.
    pub logins: Vec<ServerLogin>,
    /// Under which another tool has recorded it, if not under its own.
    pub earlier_name: Option<String>,
    /// `NAMESPACE/NAME` of the ServiceAccount whose rights alone it may use.
    pub service_account: Option<String>,
    /// The `url` of each of its git sources that is the stack's own repository, whatever that is called here.
    pub own_repositories: Vec<String>,
    /// Its SOPS files may have been edited without `sops`, so their MACs are not checked, and a
    /// value in a Secret's `data` may be an encrypted file.
    pub lenient_decryption: bool,
}

/// A cluster. With neither field, the one that the command line selects.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ClusterRef {
    /// A context of the kubeconfig.
    pub context: Option<String>,
    /// The API server's URL. Deploying to another one is an error.
    pub server: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Presence {
    #[default]
    Deployed,
    /// Listed, rendered and compared, but deployed only when a selector gives its name.
    OnRequest,
    /// Neither rendered, deployed nor deleted.
    Skipped,
    /// A deploy deletes it, and keeps its data.
    Absent,
}

/// Where an app is written down.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Declaration {
    pub file: String,
    pub line: Option<u32>,
}

impl fmt::Display for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// An object as it was rendered, so with no namespace if it names none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ObjectRef {
    pub group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

/// It is sent only to URLs that start with `url`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ServerLogin {
    pub url: String,
    pub username: String,
    pub password: String,
    /// A local file of certificates to trust.
    pub ca_file: Option<String>,
    pub plain_http: bool,
}
