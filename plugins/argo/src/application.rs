//! The fields of an Application. One that is not here is an error.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::data::Strings;

pub const LOCAL_SERVER: &str = "https://kubernetes.default.svc";
pub const LOCAL_NAME: &str = "in-cluster";

/// Declares structs that read Argo CD's fields strictly. Those named `_x` are accepted, and have no effect.
macro_rules! fields {
    ($($(#[$note:meta])* struct $name:ident { $($(#[$attribute:meta])* $field:ident: $kind:ty,)* })*) => {$(
        $(#[$note])*
        #[derive(Clone, Default, serde::Deserialize)]
        #[serde(default, deny_unknown_fields, rename_all = "camelCase")]
        pub struct $name { $($(#[$attribute])* pub $field: $kind,)* }
    )*};
}
pub(crate) use fields;

fields! {
    struct Spec {
        project: String,
        destination: Destination,
        source: Option<Value>,
        sources: Vec<Value>,
        sync_policy: SyncPolicy,
        ignore_differences: Vec<Ignored>,
        _info: IgnoredAny,
        _revision_history_limit: IgnoredAny,
    }

    #[derive(Serialize)]
    struct Destination {
        server: String,
        name: String,
        namespace: String,
    }

    struct SyncPolicy {
        automated: Option<Automated>,
        sync_options: Vec<String>,
        managed_namespace_metadata: Option<Metadata>,
        _retry: IgnoredAny,
    }

    struct Automated {
        enabled: Option<bool>,
        prune: bool,
        allow_empty: bool,
        _self_heal: bool,
    }

    #[derive(Serialize)]
    struct Metadata {
        labels: Strings,
        annotations: Strings,
    }

    #[derive(Serialize)]
    struct Ignored {
        group: String,
        kind: String,
        name: String,
        namespace: String,
        json_pointers: Vec<String>,
        jq_path_expressions: Vec<String>,
        managed_fields_managers: Vec<String>,
    }

    struct Source {
        #[serde(rename = "repoURL")]
        url: String,
        target_revision: String,
        path: Option<String>,
        chart: String,
        #[serde(rename = "ref")]
        reference: String,
        helm: Option<Helm>,
        kustomize: Option<Kustomize>,
        directory: Option<Directory>,
        plugin: Option<Value>,
        _name: IgnoredAny,
    }

    struct Helm {
        release_name: String,
        namespace: String,
        value_files: Vec<String>,
        values: String,
        values_object: Option<serde_json::Map<String, Value>>,
        parameters: Vec<Parameter>,
        file_parameters: Vec<FileParameter>,
        ignore_missing_value_files: bool,
        skip_crds: bool,
        skip_tests: bool,
        skip_schema_validation: bool,
        kube_version: String,
        api_versions: Vec<String>,
        _version: IgnoredAny,
        _pass_credentials: bool,
    }

    struct Parameter {
        name: String,
        value: String,
        force_string: bool,
    }

    struct FileParameter {
        name: String,
        path: String,
    }

    #[derive(PartialEq, Serialize)]
    struct Kustomize {
        name_prefix: String,
        name_suffix: String,
        namespace: String,
        images: Vec<String>,
        replicas: Vec<Replicas>,
        common_labels: Strings,
        common_annotations: Strings,
        common_annotations_envsubst: bool,
        force_common_labels: bool,
        force_common_annotations: bool,
        label_without_selector: bool,
        label_include_templates: bool,
        patches: Vec<Value>,
        components: Vec<String>,
        ignore_missing_components: bool,
        kube_version: String,
        api_versions: Vec<String>,
        _version: String,
    }

    #[derive(PartialEq, Serialize)]
    struct Replicas {
        name: String,
        count: Value,
    }

    #[derive(PartialEq, Serialize)]
    struct Directory {
        recurse: bool,
        include: String,
        exclude: String,
        // It applies to `.jsonnet` files alone, which are refused.
        _jsonnet: Value,
    }
}

/// An Application's `syncOptions`, or those in an object's annotation.
#[derive(Default, Serialize, Deserialize)]
pub struct SyncOptions(pub Vec<String>);

impl SyncOptions {
    /// A server-side apply with a dry run leaves nothing to do for most of them.
    const KNOWN: &str = "ApplyOutOfSyncOnly ClientSideApplyMigration CreateNamespace Delete \
        FailOnSharedResource Force Prune PruneLast PrunePropagationPolicy Replace \
        RespectIgnoreDifferences ServerSideApply SkipDryRunOnMissingResource Validate";

    pub fn get(&self, key: &str) -> Option<&str> {
        let mut options = self.0.iter().filter_map(|it| it.trim().split_once('='));
        options.find(|it| it.0 == key).map(|it| it.1)
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.get(key) == Some("true")
    }

    /// For `Prune` and `Delete`. Nobody is there to confirm.
    pub fn forbids(&self, key: &str) -> bool {
        matches!(self.get(key), Some("false" | "confirm"))
    }

    pub fn unknown(&self) -> impl Iterator<Item = &String> {
        self.0.iter().filter(|option| {
            let key = option.trim().split('=').next();
            !Self::KNOWN.split(' ').any(|it| Some(it) == key)
        })
    }
}
