//! Which apps there are, and in what order.

use super::*;

fn needs(member: &Value) -> Vec<&str> {
    let ids = items(&member["spec"]["dependsOn"]).iter();
    ids.map(|it| text(it).rsplit('/').next().unwrap()).collect()
}

#[test]
fn a_kustomization_of_its_own_directory_is_one_app() {
    let git =
        "url: 'ssh://git@git.test/fleet', ref: {branch: main}, secretRef: {name: flux-system}";
    let own = kustomization(
        "flux-system",
        "path: ./prod, postBuild: {substitute: {v: filled}}",
    );
    let sync = source("GitRepository", "flux-system", git) + &own;
    let map = core("ConfigMap", "a", "data: {v: '${v}'}");
    let apps = read(
        &[
            ("prod/flux-system/gotk-sync.yaml", &sync),
            ("prod/a.yaml", &map),
        ],
        "prod",
    );
    assert_eq!(Vec::from_iter(apps.keys()), ["flux-system"]);
    let root = &apps["flux-system"];
    assert_eq!(root["objects"][0]["data"]["v"], "filled");
    assert_eq!(root["spec"]["sources"][0]["git"]["ref"], "refs/heads/main");
    assert_eq!(root["ownRepositories"], json!(["ssh://git@git.test/fleet"]));
    assert_eq!(
        (items(&root["consumed"]).len(), &root["incomplete"]),
        (2, &json!([]))
    );
}

#[test]
fn a_root_that_fails_stays_failed() {
    let own = kustomization("flux-system", "path: ./prod, components: [missing]");
    let apps = read(&[("prod/sync.yaml", &own)], "prod");
    assert!(text(&apps["flux-system"]["error"]).contains("prod/missing"));
}

#[test]
fn a_file_is_an_app_only_if_it_has_other_objects() {
    let (file, map) = (kustomization("a", ""), core("ConfigMap", "c", ""));
    let keys = |file: &str| {
        Vec::from_iter(read(&[("ks.yaml", file), ("a/c.yaml", &map)], "ks.yaml").into_keys())
    };
    assert_eq!(
        keys(&format!("\u{feff}{}---\r\n", file.replace('\n', "\r\n"))),
        ["a"]
    );
    assert_eq!(keys(&(file + &map)), ["a", "flux-system"]);
}

#[test]
fn a_dependency_includes_the_releases_that_it_awaits() {
    let check = "healthChecks: [{kind: HelmRelease, name: two}]";
    let cases = [
        ("", "infra"),
        ("wait: true", "infra one two"),
        (check, "infra two"),
    ];
    for (spec, want) in cases {
        let all =
            kustomization("infra", spec) + &kustomization("apps", "dependsOn: [{name: infra}]");
        let releases = release("one", "") + &release("two", "");
        let apps = read(
            &[
                ("ks.yaml", &all),
                ("infra/r.yaml", &releases),
                ("apps/none.txt", ""),
            ],
            "ks.yaml",
        );
        assert_eq!(needs(&apps["apps"]).join(" "), want, "{spec}");
        assert_eq!(needs(&apps["one"]), ["infra"]);
        let waits = |app: &str| apps[app]["spec"]["options"]["wait"] != false;
        assert!(waits("infra") && !waits("apps"), "{spec}");
    }
}

#[test]
fn a_provider_is_needed_unless_that_makes_a_cycle() {
    let from = "postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}";
    let (vars, user) = (
        core("ConfigMap", "vars", "data: {v: x}"),
        core("ConfigMap", "'${v}'", ""),
    );
    for (spec, want) in [("", vec!["vars"]), ("dependsOn: [{name: user}]", vec![])] {
        let all = kustomization("user", from) + &kustomization("vars", spec);
        let apps = read(
            &[
                ("ks.yaml", &all),
                ("vars/c.yaml", &vars),
                ("user/c.yaml", &user),
            ],
            "ks.yaml",
        );
        assert_eq!(
            (needs(&apps["user"]), names(&apps["user"])),
            (want, vec!["x"])
        );
    }
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    let cases = [
        (
            "shiny: true",
            "error",
            "ks.yaml:2: Kustomization flux-system/a: the field `spec.shiny` is not",
        ),
        ("prune: 'no'", "error", "`spec.prune` must be true or false"),
        (
            "decryption: {provider: vault}",
            "error",
            "`spec.decryption.provider: vault` is not",
        ),
        ("sourceRef: {kind: Bucket, name: b}", "error", "kind Bucket"),
        (
            "sourceRef: {kind: GitRepository, name: b}",
            "error",
            "GitRepository flux-system/b",
        ),
        ("dependsOn: [{name: a}]", "error", "cycle"),
        (
            "dependsOn: [{name: b}]",
            "incomplete",
            "Kustomization flux-system/b",
        ),
        (
            "dependsOn: [{name: b, readyExpr: 'true'}]",
            "incomplete",
            "readyExpr",
        ),
        (
            "postBuild: {substituteFrom: [{kind: Secret, name: s}]}",
            "incomplete",
            "Secret flux-system/s",
        ),
        ("suspend: true", "presence", "onRequest"),
        (
            "kubeConfig: {secretRef: {name: edge}}",
            "cluster",
            "edge.flux-system",
        ),
        (
            "serviceAccountName: tenant",
            "serviceAccount",
            "flux-system/tenant",
        ),
    ];
    for (spec, field, want) in cases {
        let apps = read(
            &[
                ("ks.yaml", &kustomization("a", spec)),
                ("a/r.yaml", &release("child", "")),
            ],
            "ks.yaml",
        );
        assert!(
            apps["a"][field].to_string().contains(want),
            "{spec}: {}",
            apps["a"][field]
        );
        if field != "error" && !spec.starts_with("dependsOn") {
            assert_eq!(apps["child"][field], apps["a"][field], "{spec}");
        }
    }
}

#[test]
fn a_tenant_gets_no_rights_through_a_child() {
    let tenant = kustomization(
        "a",
        "serviceAccountName: dev, sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}",
    );
    let tenant = tenant.replace(
        "name: a, namespace: flux-system",
        "name: a, namespace: team",
    );
    let child = release("child", "serviceAccountName: helm-controller");
    let apps = read(&[("ks.yaml", &tenant), ("a/r.yaml", &child)], "ks.yaml");
    assert!(text(&apps["child"]["incomplete"][0]).contains("team/dev"));
}

#[test]
fn a_generated_artifact_is_made_of_its_directories() {
    let copies = "[{from: '@repo/apps/base/**', to: '@artifact/base/'}, {from: '@repo/apps/', to: '@artifact/all/'}]";
    let spec = format!(
        "sources: [{{alias: repo, kind: GitRepository, name: flux-system}}], artifacts: [{{name: x, copy: {copies}}}]"
    );
    let all = resource(
        "source.extensions.fluxcd.io/v1beta1",
        "ArtifactGenerator",
        "g",
        &spec,
    ) + &kustomization("a", "sourceRef: {kind: ExternalArtifact, name: x}");
    let apps = read(&[("ks.yaml", &all), ("apps/base/none.txt", "")], "ks.yaml");
    let want = json!([{"local": {"path": "./apps/base"}, "path": "base"}, {"local": {"path": "./apps"}, "path": "all/apps"}]);
    assert_eq!(apps["a"]["spec"]["sources"], want);
}

#[test]
fn an_unknown_kind_fails_by_name_and_an_alert_is_an_object() {
    let all = kustomization("a", "").replace("kind: Kustomization", "kind: kustomization")
        + &resource("notification.toolkit.fluxcd.io/v1beta3", "Alert", "b", "");
    let apps = read(&[("ks.yaml", &all)], "ks.yaml");
    assert!(text(&apps["a"]["error"]).ends_with("the kind `kustomization` is not supported"));
    assert_eq!(items(&apps["flux-system"]["consumed"]).len(), 1);
}

#[test]
fn an_app_stays_if_flux_would_leave_its_objects() {
    let marked = "{annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}, name:";
    let cases = [
        ("", release("b", ""), false),
        ("", kustomization("b", ""), false),
        ("deletionPolicy: Orphan", release("b", ""), false),
        ("prune: false", release("b", ""), true),
        ("", release("b", "").replacen("{name:", marked, 1), true),
        ("", release("b", "suspend: true"), true),
        ("", kustomization("b", "prune: false"), true),
        ("", kustomization("b", "deletionPolicy: Orphan"), true),
    ];
    for (spec, child, stays) in cases {
        let parent = kustomization("a", spec);
        let apps = read(&[("c/k.yaml", &parent), ("a/k.yaml", &child)], "c");
        assert_eq!(apps["b"]["stays"].is_string(), stays, "{spec} {child}");
        assert_eq!(apps["b"]["parent"], apps["a"]["id"]);
    }
}
