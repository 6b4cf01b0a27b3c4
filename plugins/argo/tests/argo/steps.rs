use super::*;

/// The annotations that a deploy adds to each object, without their prefix.
fn added(more: &str, manifests: &str) -> Vec<Value> {
    let mut world = World::new(
        &application("web", "path: web", more),
        &[("web/a.yaml", manifests)],
    );
    assert_eq!(
        world.finish(false),
        Ok(objects(manifests)),
        "a preview changes nothing"
    );
    let own = |object: &Value| {
        let all = object["metadata"]["annotations"]
            .as_object()
            .into_iter()
            .flatten();
        Value::from_iter(
            all.filter_map(|(key, it)| Some((key.strip_prefix("belay.dev/")?, it.clone()))),
        )
    };
    world
        .finish(true)
        .unwrap_or_else(|error| panic!("{error}"))
        .iter()
        .map(own)
        .collect()
}

#[test]
fn plain_files_are_chosen_as_argo_cd_does() {
    let [a, b, c, skipped] = ["a", "b", "c", "skipped"].map(|it| config_map(it, ""));
    let skipped = skipped + "# +argocd:skip-file-rendering";
    let files = [
        ("web/a.yaml", &*a),
        ("web/b.yml", &b),
        ("web/deep/c.yaml", &c),
        ("web/skipped.yaml", &skipped),
        ("web/values.yaml", "replicas: {{ 1"),
        ("web/z.yaml", &a),
    ];
    let cases = [
        ("", "b a"),
        ("recurse: true", "b c a"),
        (
            "recurse: true, include: '*.yaml', exclude: '{z,none}.*'",
            "a c",
        ),
    ];
    for (options, want) in cases {
        let entry = application("web", &format!("path: web, directory: {{{options}}}"), "");
        assert_eq!(
            each(
                &World::new(&entry, &files).finish(false).unwrap(),
                "/metadata/name"
            ),
            want
        );
    }
    for (file, want) in [
        (("web/a.jsonnet", "{}"), "web/a.jsonnet:1: Jsonnet"),
        (("web/a.yaml", &(a.clone() + "data: {")), ""),
        (("web/a.yaml", "apiVersion: v1\nkind: [Conf"), ""),
        (("web/a.json", "{broken"), ""),
    ] {
        let error = World::new(&application("web", "path: web", ""), &[file])
            .finish(false)
            .unwrap_err();
        assert!(error.contains(want), "{error}");
    }
}

#[test]
fn hooks_of_argo_cd_and_of_helm_become_belays() {
    let hook = |moments: &str, weight: &str, cleanup: &str| {
        let moments = ["install", "upgrade", "rollback"]
            .map(|it| format!("{moments}-{it}"))
            .join(",");
        vec![json!({"hook": moments, "hook-weight": weight, "hook-cleanup": cleanup})]
    };
    let cases = [
        ("", vec![json!({})]),
        (
            "ARGO/hook: PreSync, ARGO/sync-wave: '-2'",
            hook("before", "-2", "before-run"),
        ),
        (
            "ARGO/hook: PostSync, ARGO/hook-delete-policy: 'HookSucceeded, HookFailed'",
            hook("after", "0", "succeeded,failed"),
        ),
        (
            "helm.sh/hook: 'post-install,post-upgrade', helm.sh/hook-weight: '5'",
            hook("after", "5", "before-run"),
        ),
        (
            "helm.sh/hook: post-install, ARGO/hook: PreSync",
            hook("before", "0", "before-run"),
        ),
        ("helm.sh/hook: crd-install", vec![json!({})]),
        ("helm.sh/hook: test", vec![]),
        ("helm.sh/hook: pre-rollback", vec![]),
        ("ARGO/hook: Skip", vec![]),
        (
            "ARGO/sync-options: 'Force=true,Replace=true'",
            vec![json!({"update-strategy": "fallback-on-replace"})],
        ),
    ];
    for (annotations, want) in cases {
        assert_eq!(
            added(
                "",
                &config_map("a", &annotations.replace("ARGO", "argocd.argoproj.io"))
            ),
            want,
            "{annotations}"
        );
    }
}

#[test]
fn a_hook_comes_after_what_it_needs_and_a_post_hook_is_no_longer_a_charts() {
    let job = config_map("a", "helm.sh/hook: post-install").replace("ConfigMap", "Job");
    let manifests = job + &config_map("b", "helm.sh/hook: post-install");
    let entry = application("web", "path: web", "");
    let deployed = World::new(&entry, &[("web/a.yaml", &manifests)])
        .finish(true)
        .unwrap();
    assert_eq!(each(&deployed, "/kind"), "ConfigMap Job");
    assert_eq!(
        each(&deployed, "/metadata/annotations/helm.sh~1hook"),
        "- -"
    );
    let failing = config_map("a", "argocd.argoproj.io/hook: SyncFail");
    let refusal = World::new(&entry, &[("web/a.yaml", &failing)]).finish(true);
    assert_eq!(
        refusal,
        Err("the hook `SyncFail` of ConfigMap `a` is not supported".into())
    );
}

#[test]
fn a_sync_hook_changes_with_any_manifest() {
    let mark = |other| {
        let job = config_map("a", "argocd.argoproj.io/hook: Sync").replace("ConfigMap", "Job");
        let files = [("web/a.yaml", &*(job + &config_map(other, "")))];
        World::new(&application("web", "path: web", ""), &files)
            .finish(true)
            .unwrap()
            .remove(0)
    };
    assert_eq!(mark("b"), mark("b"));
    assert_ne!(mark("b"), mark("c"));
}

#[test]
fn a_sync_hook_changes_once_for_each_failure() {
    let job = config_map("a", "argocd.argoproj.io/hook: Sync").replace("ConfigMap", "Job");
    for (status, want) in [
        ("conditions: [{type: Failed, status: 'True'}]", "new"),
        ("phase: Failed", "new"),
        ("conditions: [{type: Complete, status: 'True'}]", "old"),
    ] {
        let mut world = World::new(
            &application("web", "path: web", ""),
            &[("web/a.yaml", &job)],
        );
        let metadata = "{name: a, uid: new, annotations: {argo.belay.dev/retry: old}}";
        world.live.push(yaml(&format!(
            "{{kind: Job, metadata: {metadata}, status: {{{status}}}}}"
        )));
        let deployed = world.finish(true).unwrap();
        assert_eq!(
            each(&deployed, "/metadata/annotations/argo.belay.dev~1retry"),
            want
        );
    }
}

#[test]
fn each_wave_follows_the_one_before() {
    let manifests = [("a", "10"), ("b", "x"), ("c", "-1")];
    let manifests = manifests
        .map(|(name, wave)| config_map(name, &format!("argocd.argoproj.io/sync-wave: '{wave}'")));
    let added = added("", &manifests.concat());
    assert_eq!(each(&added, "/change-group.wave"), "wave10 wave0 wave-1");
    assert_eq!(
        each(&added, "/change-rule.wave"),
        "upsert after upserting wave0 upsert after upserting wave-1 -"
    );
}

#[test]
fn crds_and_argo_cds_own_objects_are_never_pruned() {
    let definition = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: a}\n";
    let own = config_map("b", "").replace(
        "annotations: {",
        "labels: {app.kubernetes.io/part-of: argocd",
    );
    let added = added("", &[definition, &own, &config_map("c", "")].concat());
    assert_eq!(each(&added, "/delete-strategy"), "orphan orphan -");
}

#[test]
fn ignored_fields_keep_their_live_values() {
    let manifest = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: a}\nspec: {replicas: 1, l: [{name: x, v: 1}, {name: z, v: 2}]}";
    let cases = [
        (
            "group: apps, kind: Deployment, jsonPointers: [/spec/replicas, /spec/none]",
            "/spec/replicas",
        ),
        ("kind: Deployment, jsonPointers: [/spec/replicas]", "-"),
        (
            "group: '*', kind: '*', name: b, jsonPointers: [/spec/replicas]",
            "-",
        ),
        (
            "group: '*', kind: '*', namespace: shop, jqPathExpressions: ['.spec.l[].v']",
            "/spec/l/0/v,/spec/l/1/v",
        ),
        (
            "group: '*', kind: '*', managedFieldsManagers: [scaler]",
            "/spec/l/1/v,/spec/replicas",
        ),
    ];
    for (rule, want) in cases {
        let entry = application(
            "web",
            "path: web",
            &format!("ignoreDifferences: [{{{rule}}}]"),
        );
        let mut world = World::new(&entry, &[("web/a.yaml", manifest)]);
        let fields =
            json!({"f:spec": {"f:replicas": {}, "f:l": {"k:{\"name\":\"z\"}": {"f:v": {}}}}});
        let entries = json!([{"manager": "scaler", "fieldsV1": fields}]);
        world.live.push(
            json!({"kind": "Deployment", "metadata": {"name": "a", "managedFields": entries}}),
        );
        let deployed = world.finish(true).unwrap();
        assert_eq!(
            each(&deployed, "/metadata/annotations/belay.dev~1leave-fields"),
            want,
            "{rule}"
        );
    }
}

fn changed_files(block: &str, files: &[(&str, &str)]) -> Result<Vec<(String, String)>, String> {
    let mut world = World::new(
        &application("web", &format!("path: web, {block}"), ""),
        files,
    );
    let app = world.apps().remove(0);
    let Output::Tree(changes) = world.run(&app["spec"]["steps"][0], "", false)? else {
        panic!("it rendered");
    };
    let texts = changes
        .into_iter()
        .map(|it| (it.path, it.data.unwrap_or_default()));
    Ok(texts
        .map(|(path, data)| (path, String::from_utf8_lossy(&data).into()))
        .collect())
}

#[test]
fn a_kustomization_is_edited_as_kustomize_does() {
    let before = "images: [{name: a, newName: x, newTag: '1'}]\ncommonLabels: {k: v}";
    let cases = [
        ("images: ['a:2']", "images", "[{name: a, newTag: '2'}]"),
        (
            "images: ['a=*:2']",
            "images",
            "[{name: a, newName: x, newTag: '2'}]",
        ),
        (
            "images: ['a=r:5000/b@sha256:0']",
            "images",
            "[{name: a, newName: 'r:5000/b', digest: 'sha256:0'}]",
        ),
        (
            "replicas: [{name: a, count: '3'}]",
            "replicas",
            "[{name: a, count: 3}]",
        ),
        (
            "commonLabels: {app: $ARGOCD_APP_NAME}",
            "commonLabels",
            "{k: v, app: web}",
        ),
        (
            "commonLabels: {k: w}, forceCommonLabels: true",
            "commonLabels",
            "{k: w}",
        ),
        (
            "commonLabels: {k: w}, labelWithoutSelector: true",
            "labels",
            "[{pairs: {k: w}, includeTemplates: false}]",
        ),
        (
            "components: [../web, ../none], ignoreMissingComponents: true",
            "components",
            "[../web]",
        ),
    ];
    let edit = |edits| {
        changed_files(
            &format!("kustomize: {{{edits}}}"),
            &[("web/kustomization.yml", before)],
        )
    };
    for (edits, field, want) in cases {
        assert_eq!(
            yaml(&edit(edits).unwrap()[0].1)[field],
            yaml(want),
            "{edits}"
        );
    }
    assert!(
        edit("commonLabels: {k: w}")
            .unwrap_err()
            .contains("forceCommonLabels")
    );
}

#[test]
fn files_of_values_may_be_patterns_or_missing() {
    let files = [
        ("env/b.yaml", "b"),
        ("env/a/x.yaml", "a"),
        ("env/c.txt", "c"),
    ];
    let texts = |helm: &str| {
        let changed = changed_files(&format!("helm: {{{helm}}}"), &files);
        changed.map(|all| String::from_iter(all.into_iter().map(|it| it.1)))
    };
    assert_eq!(texts("valueFiles: ['/env/**/*.yaml']"), Ok("ab".into()));
    assert_eq!(
        texts("valueFiles: [none.yaml], ignoreMissingValueFiles: true"),
        Ok(String::new())
    );
    assert!(texts("valueFiles: ['*.json']").is_err());
}
