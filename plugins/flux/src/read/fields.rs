//! The fields of Flux's resources that are supported, in any API version.
//!
//! One that is not listed is refused. docs/reference/flux.md says which of these have no effect.

use belay_sdk::Value;

use crate::value::Loose;

/// Each field is `NAME` for a string, or `NAME:TYPE`. A type is a row's name, `[TYPE]`,
/// `bool`, `int`, `duration`, `map`, `texts` for a map of strings, or strings with `|` between.
const SHAPES: [(&str, &str); 41] = [
    (
        "Kustomization",
        "interval:duration retryInterval:duration timeout:duration suspend:bool path prune:bool wait:bool force:bool \
         sourceRef:Reference dependsOn:[Dependency] serviceAccountName kubeConfig:KubeConfig decryption:Decryption \
         targetNamespace namePrefix nameSuffix patches:[Patch] patchesStrategicMerge:[map] patchesJson6902:[JsonPatch] \
         images:[Image] components:[text] ignoreMissingComponents:bool buildMetadata:[text] postBuild:PostBuild \
         commonMetadata:Metadata healthChecks:[Reference] healthCheckExprs:[Expressions] ignore:[Ignore] validation \
         deletionPolicy:MirrorPrune|Delete|WaitForTermination|Orphan",
    ),
    (
        "HelmRelease",
        "interval:duration timeout:duration suspend:bool chart:ChartTemplate chartRef:Reference releaseName \
         targetNamespace storageNamespace dependsOn:[Dependency] serviceAccountName kubeConfig:KubeConfig maxHistory:int \
         persistentClient:bool driftDetection:Drift install:Action upgrade:Action test:Test rollback:Rollback \
         uninstall:Uninstall valuesFrom:[ValuesFrom] values:map commonMetadata:Metadata postRenderers:[PostRenderer] \
         postRenderStrategy:nohooks|combined|separate waitStrategy:Name healthCheckExprs:[Expressions]",
    ),
    (
        "GitRepository",
        "interval:duration timeout:duration suspend:bool url ref:GitRef secretRef:Name provider serviceAccountName ignore \
         sparseCheckout:[text] recurseSubmodules:bool include:[Include] verify:GitVerify gitImplementation",
    ),
    (
        "OCIRepository",
        "interval:duration timeout:duration suspend:bool url ref:OciRef secretRef:Name provider serviceAccountName ignore \
         insecure:bool layerSelector:Layer verify:Verify",
    ),
    (
        "HelmRepository",
        "interval:duration timeout:duration suspend:bool url type:default|oci secretRef:Name provider insecure:bool \
         passCredentials:bool",
    ),
    (
        "HelmChart",
        "interval:duration suspend:bool chart version sourceRef:Reference reconcileStrategy:ChartVersion|Revision \
         valuesFile valuesFiles:[text] ignoreMissingValuesFiles:bool verify:Verify",
    ),
    (
        "ArtifactGenerator",
        "sources:[Alias] artifacts:[map] commonMetadata:Metadata",
    ),
    ("Alias", "alias kind name namespace"),
    ("Artifact", "name revision originRevision copy:[Copy]"),
    ("Copy", "from to strategy:Overwrite|"),
    ("Name", "name"),
    ("Reference", "apiVersion kind name namespace"),
    ("Dependency", "name namespace readyExpr"),
    ("KubeConfig", "secretRef:Key configMapRef:Name"),
    ("Key", "name key"),
    (
        "Decryption",
        "provider:sops| secretRef:Name serviceAccountName",
    ),
    ("Patch", "patch target:Target"),
    ("JsonPatch", "patch:[map] target:Target"),
    (
        "Target",
        "group version kind name namespace labelSelector annotationSelector",
    ),
    ("Image", "name newName newTag digest"),
    (
        "PostBuild",
        "substitute:texts substituteFrom:[VariablesFrom] substituteStrategy:Always|WithVariables",
    ),
    ("VariablesFrom", "kind:ConfigMap|Secret name optional:bool"),
    ("Metadata", "labels:texts annotations:texts"),
    ("Expressions", "apiVersion kind current inProgress failed"),
    ("Ignore", "paths:[text] target:Target"),
    ("ChartTemplate", "metadata:Metadata spec:HelmChart"),
    ("Drift", "mode:enabled|warn|disabled ignore:[Ignore]"),
    (
        "Action",
        "timeout:duration strategy:map remediation:Remediation disableTakeOwnership:bool disableWait:bool \
         disableWaitForJobs:bool disableHooks:bool disableOpenAPIValidation:bool disableSchemaValidation:bool replace:bool \
         skipCRDs:bool crds:Skip|Create|CreateReplace createNamespace:bool serverSideApply:any force:bool \
         preserveValues:bool cleanupOnFail:bool chartNameChangeStrategy",
    ),
    (
        "Remediation",
        "retries:int ignoreTestFailures:bool remediateLastFailure:bool strategy:rollback|uninstall",
    ),
    (
        "Test",
        "enable:bool timeout:duration ignoreFailures:bool filters:[map]",
    ),
    (
        "Rollback",
        "timeout:duration disableWait:bool disableWaitForJobs:bool disableHooks:bool recreate:bool force:bool \
         cleanupOnFail:bool serverSideApply:any",
    ),
    (
        "Uninstall",
        "timeout:duration disableHooks:bool keepHistory:bool disableWait:bool deletionPropagation:background|foreground",
    ),
    (
        "ValuesFrom",
        "kind:ConfigMap|Secret name valuesKey targetPath optional:bool literal:bool",
    ),
    ("PostRenderer", "kustomize:Patches"),
    (
        "Patches",
        "patches:[Patch] patchesStrategicMerge:[map] patchesJson6902:[JsonPatch] images:[Image]",
    ),
    ("GitRef", "branch tag semver name commit"),
    ("Include", "repository:Name fromPath toPath"),
    ("GitVerify", "mode:head|HEAD|Tag secretRef:Name"),
    ("OciRef", "digest semver tag"),
    ("Layer", "mediaType operation:extract|copy"),
    (
        "Verify",
        "provider:cosign| secretRef:Name matchOIDCIdentity:[texts]",
    ),
];

/// `path` names `value` in messages.
pub fn check(value: &Value, shape: &str, path: &str) -> Result<(), String> {
    let must = |fits: bool, what: &str| match fits {
        true => Ok(()),
        false => Err(format!("`{path}` must be {what}")),
    };
    let row = SHAPES.iter().find(|it| it.0 == shape);
    match shape {
        _ if value.is_null() => Ok(()),
        "any" => Ok(()),
        "text" => must(value.is_string(), "a string"),
        "bool" => must(value.is_boolean(), "true or false"),
        "int" => must(value.is_i64(), "a whole number"),
        "duration" => must(seconds(value).is_some(), "a duration, such as 5m"),
        _ if shape.contains('|') => {
            must(value.is_string(), "a string")?;
            match value == "" || shape.split('|').any(|it| value == it) {
                true => Ok(()),
                false => Err(format!("`{path}: {}` is not supported", value.text())),
            }
        }
        _ if shape.starts_with('[') => {
            must(value.is_array(), "a list")?;
            let (mut items, shape) = (
                value.items().iter().zip(0..),
                shape.trim_matches(['[', ']']),
            );
            items.try_for_each(|(it, index)| check(it, shape, &format!("{path}[{index}]")))
        }
        _ => {
            must(value.is_object(), "a map")?;
            value.entries().try_for_each(|(key, value)| {
                let path = format!("{path}.{key}");
                let fields = row.into_iter().flat_map(|it| it.1.split_whitespace());
                let mut fields = fields.map(|it| it.split_once(':').unwrap_or((it, "text")));
                match (fields.find(|it| it.0 == key), shape) {
                    (Some((_, shape)), _) => check(value, shape, &path),
                    (None, "map") => Ok(()),
                    (None, "texts") => check(value, "text", &path),
                    (None, _) => Err(format!("the field `{path}` is not supported")),
                }
            })
        }
    }
}

pub fn seconds(duration: &Value) -> Option<i64> {
    let nanos = belay_go::duration::parse(duration.as_str()?)?;
    (nanos >= 0).then_some(nanos / 1_000_000_000)
}
