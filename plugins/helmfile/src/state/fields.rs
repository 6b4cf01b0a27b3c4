//! Every field that a state may have, and how two values of it merge.
//!
//! As in Helmfile, an unknown field is an error, and an empty value overrides nothing.

use crate::Result;
use crate::node::{Data, Node};

#[derive(Clone, Copy)]
pub enum Type {
    Any,
    Text,
    Bool,
    Int,
    List(&'static Type),
    /// A merge replaces its entries whole.
    Map(&'static Type),
    /// Names, with spaces between, by their type.
    Record(&'static [&'static [(&'static str, Type)]]),
    /// A map or a list of the first type, or else the second.
    Either(&'static Type, &'static Type),
}

use Type::{Any, Bool, Either, Int, List, Map, Record, Text};

const TEXTS: Type = List(&Text);
const VALUES: Type = List(&Any);

const MISSING: &[(&str, Type)] = &[
    ("missingFileHandler", Text),
    (
        "missingFileHandlerConfig",
        Record(&[&[("ignoreMissingGitBranch", Bool)]]),
    ),
];

const HOOKS: Type = List(&Record(&[&[
    ("name command", Text),
    ("events args", TEXTS),
    ("showlogs", Bool),
    ("kubectlApply", Map(&Text)),
]]));

/// Those that `helmDefaults` and a release share.
const HELM: &[(&str, Type)] = &[
    (
        "kubeContext keyring postRenderer cascade serverSide trackMode",
        Text,
    ),
    (
        "verify enableDNS skipSchemaValidation devel wait waitForJobs recreatePods force atomic \
         rollbackOnFailure cleanupOnFail forceConflicts createNamespace skipDeps skipRefresh reuseValues \
         disableAutoDetectedKubeVersionForDiff disableValidation disableOpenAPIValidation \
         insecureSkipTLSVerify plainHttp deleteWait syncReleaseLabels takeOwnership",
        Bool,
    ),
    (
        "waitRetries timeout historyMax deleteTimeout helmStuckGrace",
        Int,
    ),
    ("postRendererArgs suppressOutputLineRegex", TEXTS),
];

pub const DEFAULTS: Type = Record(&[
    HELM,
    &[
        ("args diffArgs syncArgs templateArgs", TEXTS),
        ("skipCRDs", Bool),
    ],
]);

const INHERIT: Type = Record(&[&[("template", Text), ("except", TEXTS)]]);

pub const RELEASE: Type = Record(&[
    HELM,
    MISSING,
    &[
        (
            "name namespace chart directory version description condition updateStrategy kubeVersion \
             valuesPathPrefix forceNamespace verifyTemplate waitTemplate installedTemplate conditionTemplate",
            Text,
        ),
        (
            "installed disableValidationOnInstall forceGoGetter suppressDiff trackLogs trackFailedLogs trackFailOnError",
            Bool,
        ),
        ("trackTimeout kubedogBurst", Int),
        ("kubedogQPS trackResources", Any),
        (
            "needs unitTests apiVersions adopt trackKinds skipKinds",
            TEXTS,
        ),
        (
            "values valuesTemplate secrets jsonPatches strategicMergePatches transformers",
            VALUES,
        ),
        (
            "set setString setTemplate env",
            List(&Record(&[&[("name value file", Text), ("values", VALUES)]])),
        ),
        (
            "dependencies",
            List(&Record(&[&[("chart version alias", Text)]])),
        ),
        ("labels", Map(&Text)),
        ("hooks", HOOKS),
        ("inherit", Either(&List(&INHERIT), &INHERIT)),
    ],
]);

const ENVIRONMENT: Type = Record(&[
    MISSING,
    &[
        ("values defaults", VALUES),
        ("secrets", TEXTS),
        ("kubeContext mergeStrategy", Text),
    ],
]);

const REPOSITORY: Type = Record(&[&[
    (
        "name url caFile certFile keyFile username password registryConfig managed keyring",
        Text,
    ),
    ("oci verify passCredentials skipTLSVerify plainHttp", Bool),
]]);

const NESTED: Type = Record(&[&[
    ("path", Text),
    ("selectors inherits", TEXTS),
    ("selectorsInherited", Bool),
    ("values", VALUES),
]]);

pub const STATE: Type = Record(&[
    MISSING,
    &[
        (
            "helmBinary kustomizeBinary kubeContext namespace chart kubeVersion lockFilePath",
            Text,
        ),
        ("bases apiVersions", TEXTS),
        ("values", VALUES),
        ("environments", Map(&ENVIRONMENT)),
        ("helmDefaults", DEFAULTS),
        ("helmfiles", List(&Either(&NESTED, &Text))),
        ("repositories", List(&REPOSITORY)),
        ("commonLabels", Map(&Text)),
        ("releases", List(&RELEASE)),
        ("templates", Map(&RELEASE)),
        ("defaultInherit", Either(&TEXTS, &Text)),
        ("hooks", HOOKS),
        ("llm", Any),
    ],
]);

#[derive(Clone, Copy, PartialEq)]
pub enum Lists {
    Append,
    Replace,
}

impl Type {
    fn field(self, key: &str) -> Option<Self> {
        let Record(groups) = self else {
            return None;
        };
        let mut fields = groups.iter().copied().flatten();
        fields
            .find(|it| it.0.split(' ').any(|name| name == key))
            .map(|it| it.1)
    }

    fn has_shape_of(self, node: &Node) -> bool {
        matches!(
            (self, &node.data),
            (List(_), Data::List(_)) | (Map(_) | Record(_), Data::Map(_))
        )
    }

    /// `name` is what messages call `node`.
    pub fn check(self, node: &Node, name: &str) -> Result<()> {
        let wanted = match (self, &node.data) {
            (Any, _) | (_, Data::Null) | (Text, Data::Scalar(..)) => return Ok(()),
            (Bool, _) if node.truth().is_some() => return Ok(()),
            (Int, _) if node.number().is_some() => return Ok(()),
            (Either(first, _), _) if first.has_shape_of(node) => return first.check(node, name),
            (Either(_, second), _) => return second.check(node, name),
            (List(item), Data::List(items)) => {
                return items.iter().try_for_each(|it| item.check(it, name));
            }
            (Map(value), Data::Map(entries)) => {
                return entries
                    .iter()
                    .try_for_each(|(key, it)| value.check(it, key));
            }
            (Record(_), Data::Map(entries)) => {
                return entries
                    .iter()
                    .try_for_each(|(key, value)| match self.field(key) {
                        Some(field) => field.check(value, key),
                        None => Err(value.error(format!("`{key}` is not a field of `{name}`"))),
                    });
            }
            (Text, _) => "text",
            (Bool, _) => "true or false",
            (Int, _) => "a whole number",
            (List(_), _) => "a list",
            (Map(_) | Record(_), _) => "a map",
        };
        Err(node.error(format!("`{name}` takes {wanted} here")))
    }

    pub fn merge(self, below: &mut Node, above: Node, lists: Lists) {
        let is_empty = match self {
            Bool => !above.is_true(),
            Int => above.number() == Some(0),
            Text => above.text().is_empty(),
            List(_) => above.items().is_empty(),
            _ => false,
        };
        if below.is_null() {
            *below = above;
            return;
        }
        if is_empty || above.is_null() {
            return;
        }
        match (self, &mut below.data, above.data) {
            (Record(_), Data::Map(old), Data::Map(new)) => {
                for (key, value) in new {
                    let field = self.field(&key).unwrap_or(Any);
                    field.merge(old.entry(key).or_default(), value, lists);
                }
            }
            (Map(_), Data::Map(old), Data::Map(new)) => old.extend(new),
            (_, Data::List(old), Data::List(new)) if lists == Lists::Append => old.extend(new),
            (_, _, data) => *below = Node { data, ..above },
        }
    }
}
