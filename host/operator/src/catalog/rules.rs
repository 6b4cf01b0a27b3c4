//! The rules that an App must keep, as far as they need no request.
//!
//! Where two Apps clash, only the younger one breaks the rule, so that making an App cannot stop
//! one that is installed.

use anyhow::{Result, bail, ensure};
use belay_dialects::giantswarm::{
    CLUSTER_LABEL, CatalogApp, Name, Restrictions, Store, UNIQUE_VERSION, VERSION_LABEL,
    is_in_cluster, release_name,
};
use belay_manifest::Object;

/// Helm's limit for a release.
const LONGEST_NAME: usize = 53;
/// In-cluster Apps here may deploy to any namespace.
const PLATFORM_NAMESPACE: &str = "giantswarm";
const HELM_2_VERSION: &str = "1.0.0";
const APP_NAMESPACE: &str = "chart-operator.giantswarm.io/app-namespace";

/// `others` may include the App itself.
pub fn check(app: &Object, spec: &CatalogApp, others: &[&Object]) -> Result<()> {
    let length = app.name().len();
    ensure!(
        length <= LONGEST_NAME,
        "the name has {length} characters, and a release's may have {LONGEST_NAME}"
    );
    let claimed = app.annotation(APP_NAMESPACE).filter(|it| !it.is_empty());
    ensure!(
        claimed.is_none_or(|it| it == app.namespace()),
        "annotation `{APP_NAMESPACE}` must be the App's own namespace"
    );
    labels(app, spec)?;
    references(app, spec)?;
    ensure!(!spec.namespace.is_empty(), "spec.namespace is empty");
    ensure!(
        !spec.kube_config.in_cluster
            || [PLATFORM_NAMESPACE, &spec.namespace].contains(&app.namespace()),
        "target namespace `{}` is not allowed: an in-cluster App deploys to its own",
        spec.namespace
    );
    for other in older(app, others) {
        unique_name(app, other)?;
        if shares_cluster(app, other) && other.text(&["spec", "namespace"]) == spec.namespace {
            let release = release_name(app);
            ensure!(
                release_name(other) != release,
                "App `{}` has the release `{release}` already",
                other.name()
            );
            same_namespace_config(app, other)?;
        }
    }
    Ok(())
}

/// What the chart's publisher demands.
pub fn check_restrictions(
    app: &Object,
    spec: &CatalogApp,
    others: &[&Object],
    restrictions: &Restrictions,
    provider: &str,
) -> Result<()> {
    let (chart, fixed) = (&spec.name, &restrictions.fixed_namespace);
    let providers = &restrictions.compatible_providers;
    ensure!(
        providers.is_empty() || providers.iter().any(|it| it == provider),
        "app `{chart}` is only for the providers {}, and the operator's giantswarm.provider is `{provider}`",
        providers.join(", ")
    );
    ensure!(
        fixed.is_empty() || *fixed == spec.namespace,
        "app `{chart}` can only be installed in namespace `{fixed}`"
    );
    let twins = older(app, others)
        .filter(|it| shares_cluster(app, it) && it.text(&["spec", "name"]) == chart);
    for twin in twins {
        let place = if restrictions.cluster_singleton {
            "cluster"
        } else if restrictions.namespace_singleton
            && twin.text(&["spec", "namespace"]) == spec.namespace
        {
            "namespace"
        } else {
            continue;
        };
        bail!(
            "app `{chart}` can only be installed once in a {place}, and App `{}` has it",
            twin.name()
        );
    }
    Ok(())
}

fn older<'a>(app: &'a Object, others: &[&'a Object]) -> impl Iterator<Item = &'a Object> {
    // Timestamps count whole seconds, so within one, what is installed comes first.
    let age = |it: &'a Object| {
        let is_new = it.text(&["status", "version"]).is_empty();
        let created = it.text(&["metadata", "creationTimestamp"]);
        (created, is_new, it.namespace(), it.name())
    };
    let is_another =
        move |it: &Object| (it.namespace(), it.name()) != (app.namespace(), app.name());
    let is_older = move |it: &&'a Object| is_another(it) && age(it) < age(app);
    others.iter().copied().filter(is_older)
}

fn is_in_organization(app: &Object) -> bool {
    app.namespace().starts_with("org-")
}

/// A namespace stands for one cluster, except an organization's, where a label does.
fn shares_cluster(app: &Object, other: &Object) -> bool {
    app.namespace() == other.namespace()
        && (!is_in_organization(app) || app.label(CLUSTER_LABEL) == other.label(CLUSTER_LABEL))
}

fn labels(app: &Object, spec: &CatalogApp) -> Result<()> {
    let in_cluster = spec.kube_config.in_cluster;
    let needed = match is_in_organization(app) && !in_cluster {
        true => CLUSTER_LABEL,
        false => VERSION_LABEL,
    };
    match (needed, app.label(needed).unwrap_or_default()) {
        (_, "") => bail!("label `{needed}` not found"),
        (VERSION_LABEL, HELM_2_VERSION) => {
            bail!("label `{needed}` has the invalid value `{HELM_2_VERSION}`")
        }
        (_, version) if in_cluster && version != UNIQUE_VERSION => {
            bail!("label `{needed}` must be `{UNIQUE_VERSION}` for an in-cluster App")
        }
        _ => Ok(()),
    }
}

fn references(app: &Object, spec: &CatalogApp) -> Result<()> {
    let complete = |Name { name, namespace }: &Name, what: &str| {
        ensure!(!name.is_empty(), "the {what} has no name");
        ensure!(!namespace.is_empty(), "{what} `{name}` has no namespace");
        Ok(())
    };
    if !spec.kube_config.in_cluster {
        complete(&spec.kube_config.secret, "kubeconfig secret")?;
    }
    for extra in &spec.extra_configs {
        complete(&extra.name, extra.kind.word())?;
    }
    let cluster = app
        .label(CLUSTER_LABEL)
        .filter(|_| !is_in_organization(app));
    let short_name =
        cluster.and_then(|cluster| app.name().strip_prefix(cluster)?.strip_prefix('-'));
    for store in Store::BOTH {
        let user = spec.user_config.of(store);
        for name in spec.config.of(store).into_iter().chain(user) {
            complete(name, store.word())?;
        }
        let allowed =
            [app.name(), short_name.unwrap_or(app.name())].map(|it| store.user_config_of(it));
        ensure!(
            spec.catalog != "default" || user.is_none_or(|user| allowed.contains(&user.name)),
            "user {} must be named `{}` for an App of the default catalog",
            store.word(),
            allowed[0]
        );
    }
    Ok(())
}

fn unique_name(app: &Object, other: &Object) -> Result<()> {
    let is_local = |it: &Object| is_in_cluster(it) || it.namespace() == PLATFORM_NAMESPACE;
    ensure!(
        app.name() != other.name() || !is_local(app) || !is_local(other),
        "in-cluster Apps need unique names, and namespace `{}` has one of this name",
        other.namespace()
    );
    Ok(())
}

fn same_namespace_config(app: &Object, other: &Object) -> Result<()> {
    for field in ["labels", "annotations"] {
        let [ours, theirs] = [app, other].map(|it| it.strings(&["spec", "namespaceConfig", field]));
        for (key, value) in ours {
            ensure!(
                theirs.get(key).is_none_or(|it| *it == value),
                "namespaceConfig.{field} gives `{key}` another value than App `{}` does",
                other.name()
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{typed, yaml};
    use belay_dialects::giantswarm::spec_of;

    /// A valid in-cluster App with `path=value` edits, where `:` separates keys.
    fn app(edits: &str) -> Object {
        let mut app = Object(yaml(
            "metadata: {name: web, namespace: a, creationTimestamp: '2'}
spec: {name: nginx, namespace: a, kubeConfig: {inCluster: true, secret: {name: k, namespace: a}}}",
        ));
        let edits = format!("VERSION=0.0.0 {edits}")
            .replace("REMOTE", "spec:kubeConfig:inCluster=false")
            .replace("VERSION", &format!("metadata:labels:{VERSION_LABEL}"))
            .replace("CLUSTER", &format!("metadata:labels:{CLUSTER_LABEL}"))
            .replace("NS", "metadata:namespace")
            .replace("OLDER", "metadata:creationTimestamp='1'");
        for (path, value) in edits.split(' ').filter_map(|edit| edit.split_once('=')) {
            app.set(
                &Vec::from_iter(path.split(':')),
                yaml(&format!("a: {value}"))["a"].take(),
            );
        }
        app
    }

    fn assert_says(result: Result<()>, want: &str, case: &str) {
        let got = result.err().map(|it| it.to_string()).unwrap_or_default();
        assert!(
            got.contains(want) && got.is_empty() == want.is_empty(),
            "{case}: {got}"
        );
    }

    #[test]
    fn each_rule_names_itself() {
        let (long, foreign) = (
            format!("metadata:name={}", "x".repeat(54)),
            format!("metadata:annotations:{APP_NAMESPACE}=b"),
        );
        let user =
            "spec:catalog=default spec:userConfig:secret:namespace=a spec:userConfig:secret:name";
        let cases = [
            ("", "", ""),
            (&long, "", "has 54 characters"),
            (&foreign, "", "own namespace"),
            ("VERSION=''", "", "version` not found"),
            ("VERSION=7.5.2", "", "must be `0.0.0`"),
            ("VERSION=7.5.2 REMOTE", "", ""),
            ("VERSION=1.0.0 REMOTE", "", "invalid value"),
            ("NS=org-a REMOTE", "", "cluster` not found"),
            ("NS=org-a REMOTE VERSION='' CLUSTER=c", "", ""),
            (
                "REMOTE spec:kubeConfig:secret:name=''",
                "",
                "kubeconfig secret has no name",
            ),
            (
                "spec:config:configMap:name=c",
                "",
                "configmap `c` has no namespace",
            ),
            ("spec:namespace=b", "", "`b` is not allowed"),
            ("NS=giantswarm", "", ""),
            (
                &format!("{user}=mine"),
                "",
                "must be named `web-user-secrets`",
            ),
            (
                &format!("{user}=web-user-secrets metadata:name=c-web CLUSTER=c"),
                "",
                "",
            ),
            ("", "OLDER NS=b", "namespace `b` has one"),
            ("", "NS=b", ""),
            ("", "NS=b status:version=1.0.0", "namespace `b` has one"),
            ("", "OLDER NS=b REMOTE", ""),
            (
                "REMOTE",
                "OLDER REMOTE VERSION=7.5.2 CLUSTER=c metadata:name=c-web",
                "has the release `web`",
            ),
            ("", "OLDER NS=giantswarm REMOTE", "unique names"),
            (
                "spec:namespaceConfig:labels:x=a",
                "OLDER metadata:name=db spec:namespaceConfig:labels:x=b",
                "than App `db`",
            ),
            (
                "spec:namespaceConfig:labels:x=a",
                "OLDER metadata:name=db spec:namespaceConfig:labels:x=a",
                "",
            ),
        ];
        for (ours, theirs, want) in cases {
            let ours = app(ours);
            let other = if theirs.is_empty() {
                ours.clone()
            } else {
                app(theirs)
            };
            let result = check(&ours, &spec_of(&ours).unwrap(), &[&other]);
            assert_says(result, want, &format!("{} and {theirs}", ours.0));
        }
    }

    #[test]
    fn restrictions_hold_against_older_apps_of_the_same_cluster() {
        let cases = [
            ("compatibleProviders: [aws, kvm]", "", ""),
            (
                "compatibleProviders: [azure]",
                "",
                "only for the providers azure",
            ),
            ("fixedNamespace: a", "", ""),
            (
                "fixedNamespace: b",
                "",
                "only be installed in namespace `b`",
            ),
            (
                "clusterSingleton: true",
                "spec:namespace=b",
                "once in a cluster",
            ),
            ("clusterSingleton: true", "CLUSTER=d", ""),
            ("clusterSingleton: true", "spec:name=redis", ""),
            (
                "clusterSingleton: true",
                "metadata:creationTimestamp='3'",
                "",
            ),
            ("namespaceSingleton: true", "", "once in a namespace"),
            ("namespaceSingleton: true", "spec:namespace=b", ""),
        ];
        let ours = app("NS=org-a CLUSTER=c");
        for (restrictions, theirs, want) in cases {
            let other = app(&format!(
                "NS=org-a CLUSTER=c metadata:name=db OLDER {theirs}"
            ));
            let spec = spec_of(&ours).unwrap();
            let result = check_restrictions(&ours, &spec, &[&other], &typed(restrictions), "aws");
            assert_says(result, want, &format!("{restrictions} and {theirs}"));
        }
    }
}
