//! Flux repositories: previewed, and taken over from the state that Flux's controllers leave.

use serde_json::{Value, json};

use crate::changes::kit::define;
use crate::recipes::sops::{encrypt, new_key};
use crate::support::Test;
use crate::support::manifests::{config_map, crd, deployment, object, secret, yaml};

const KUSTOMIZE: &str = "kustomize.toolkit.fluxcd.io";
const HELM: &str = "helm.toolkit.fluxcd.io";

fn resource(t: &Test, group: &str, kind: &str, name: &str, spec: Value) -> Value {
    let fields = json!({"metadata": {"namespace": t.namespace}, "spec": spec});
    object(&format!("{group}/v1"), kind, name, fields)
}

fn source(t: &Test, kind: &str, name: &str, spec: Value) -> Value {
    resource(t, "source.toolkit.fluxcd.io", kind, name, spec)
}

fn own_source() -> Value {
    json!({"kind": "GitRepository", "name": "flux-system"})
}

fn kustomization(t: &Test, name: &str, path: &str, mut spec: Value) -> Value {
    (spec["path"], spec["sourceRef"]) = (path.into(), own_source());
    (spec["prune"], spec["targetNamespace"]) = (true.into(), t.namespace.as_str().into());
    resource(t, KUSTOMIZE, "Kustomization", name, spec)
}

/// The chart `db`, whose pods carry its version.
fn write_chart(t: &Test, directory: &str) {
    let mut db = deployment("db", 0, "sleep inf");
    db["spec"]["template"]["metadata"]["annotations"] = json!({"chart": "{{ .Chart.Version }}"});
    let mut login = secret("db", &[]);
    login["data"] = json!({"password": "{{ randAlphaNum 16 | b64enc }}"});
    let settings = config_map("db", &[("size", "{{ .Values.size }}")]);
    t.write(
        &format!("{directory}/Chart.yaml"),
        "apiVersion: v2\nname: db\nversion: 1.0.0\n",
    );
    t.write(
        &format!("{directory}/templates/all.yaml"),
        yaml(&[db, login, settings]),
    );
}

#[test]
fn a_checkout_is_rendered_from_the_root_down() {
    let t = &Test::offline();
    write_chart(t, "repo/charts/db");
    t.write("repo/charts/large.yaml", "size: ${unused}");
    let git = json!({"url": "http://127.0.0.1:1/fleet", "secretRef": {"name": "flux-system"}});
    let from = |kind, name| json!([{"kind": kind, "name": name}]);
    let filled = json!({"postBuild": {"substituteFrom": from("ConfigMap", "vars")}});
    let root = [
        source(t, "GitRepository", "flux-system", git),
        kustomization(t, "flux-system", "./clusters/prod", json!({})),
        kustomization(t, "apps", "./apps", filled),
        config_map("vars", &[("size", "large")]),
    ];
    t.write(
        "repo/clusters/prod/all.yaml",
        yaml(&root).replace('\n', "\r\n"),
    );
    let patch = json!({"target": {"kind": "ConfigMap"}, "patch": "[{op: add, path: /data/patched, value: 'yes'}]"});
    let chart = json!({"chart": "./charts/db", "valuesFiles": ["charts/large.yaml"], "sourceRef": own_source()});
    let release = json!({
        "chart": {"spec": chart},
        "values": {"size": "${size}"},
        "valuesFrom": from("Secret", "elsewhere"),
        "postRenderers": [{"kustomize": {"patches": [patch]}}],
    });
    let apps = [
        resource(t, HELM, "HelmRelease", "db", release),
        resource(t, HELM, "HelmRelease", "odd", json!({"shiny": true})),
        config_map("typo", &[("size", "is ${sise}")]),
    ];
    t.write("repo/apps/all.yaml", yaml(&apps));
    t.commit("repo");

    let render = t.belay_alone(&[
        "stack",
        "render",
        "-f=repo/clusters/prod",
        "--json",
        "--offline",
    ]);
    let lines = render.run().exits(1).json_lines();
    let names = Vec::from_iter(lines.iter().map(|it| it["app"].as_str().unwrap()));
    assert_eq!(names, ["flux-system", "apps", "db", "odd"]);
    let says = |app: usize, field: &str, text: &str| {
        assert!(
            lines[app][field].to_string().contains(text),
            "{}",
            lines[app]
        );
    };
    assert_eq!(lines[0]["objects"].as_array().unwrap().len(), 1);
    assert_eq!(
        lines[1]["objects"][0]["metadata"]["labels"][format!("{KUSTOMIZE}/name")],
        "apps"
    );
    says(1, "incomplete", "not set: sise");
    says(2, "incomplete", "elsewhere");
    says(2, "objects", r#"{"patched":"yes","size":"large"}"#);
    says(2, "objects", r#""chart":"1.0.0+1""#);
    says(3, "error", "apps/all.yaml:");
    says(3, "error", "`spec.shiny` is not supported");
}

#[test]
fn no_diff_shows_a_secret_that_has_reached_a_config_map() {
    let t = &Test::new();
    let recipient = new_key(t, "key.txt");
    let seal = |token: &str| {
        let values = format!("size: {token}-size");
        let entries = json!({"A": token, "B": "another-value"});
        for (name, entries) in [
            ("vars", entries),
            ("values", json!({"values.yaml": values})),
        ] {
            let fields = json!({"metadata": {"namespace": t.namespace}, "stringData": entries});
            let plain = yaml(&[object("v1", "Secret", name, fields)]);
            let sealed = encrypt(t, &recipient, &plain, "--encrypted-regex ^stringData$ ");
            t.write(&format!("repo/prod/{name}.yaml"), sealed);
        }
    };
    seal("sesame-the-first");
    t.write(
        "repo/db/Chart.yaml",
        "{apiVersion: v2, name: db, version: 1.0.0}",
    );
    let copies = [
        ("size", "{{ .Values.size }}"),
        ("loud", "{{ .Values.loud }}"),
    ];
    t.write(
        "repo/db/templates/c.yaml",
        yaml(&[config_map("db", &copies)]),
    );
    let from = |name| json!([{"kind": "Secret", "name": name}]);
    let filled = json!({"postBuild": {"substituteFrom": from("vars")}});
    t.write(
        "repo/prod/apps.yaml",
        yaml(&[kustomization(t, "apps", "./apps", filled)]),
    );
    let chart = json!({"spec": {"chart": "./db", "sourceRef": own_source()}});
    let release =
        json!({"chart": chart, "valuesFrom": from("values"), "values": {"loud": "${A^^}"}});
    let write_apps = |url| {
        let copies = config_map("copies", &[("url", url), ("part", "x${A:0:10}")]);
        let release = resource(t, HELM, "HelmRelease", "db", release.clone());
        t.write("repo/apps/all.yaml", yaml(&[copies, release]));
    };
    write_apps("db://u:${A}@db");
    t.commit("repo");
    let stack = |words: &str| {
        let call = t.belay(&["stack"]).args(words.split(' '));
        let run = call
            .args(["-f=repo/prod", "-n", &t.namespace])
            .run()
            .succeeds();
        run.never_says("sesame").never_says("SESAME")
    };
    stack("deploy -y -c --secret-input=key.txt");
    stack("diff").stdout_has("db://u:(secret, not compared)@db");
    stack("diff --base=HEAD").stdout_has("apps is incomplete");
    write_apps("db://u:${B}@db");
    stack("diff --base=HEAD").stdout_has("db://u:(secret, changed)@db");
    write_apps("db://u:${A}@db");
    seal("sesame-the-second");
    for words in ["diff", "diff --base=HEAD"] {
        stack(&format!("{words} --secret-input=key.txt")).stdout_has("db://u:(secret, changed)@db");
    }
}

fn owned(t: &Test, mut object: Value, group: &str, name: &str) -> Value {
    let labels = &mut object["metadata"]["labels"];
    labels[format!("{group}/name")] = name.into();
    labels[format!("{group}/namespace")] = t.namespace.as_str().into();
    object
}

/// As kustomize-controller does for the Kustomization `name`, which must exist by the end.
fn reconcile(t: &Test, name: &str, objects: &[Value]) {
    let labelled = Vec::from_iter(
        objects
            .iter()
            .map(|it| owned(t, it.clone(), KUSTOMIZE, name)),
    );
    let apply = t.kubectl(&[
        "apply",
        "--server-side",
        "--field-manager=kustomize-controller",
        "-f-",
    ]);
    apply
        .arg("--validate=false")
        .stdin(yaml(&labelled))
        .run()
        .succeeds();
    let entry = |it: &Value| {
        let [version, kind, name] = [&it["apiVersion"], &it["kind"], &it["metadata"]["name"]]
            .map(|it| it.as_str().unwrap());
        let (group, version) = version.split_once('/').unwrap_or(("", version));
        let namespace = if kind == "ClusterRole" {
            ""
        } else {
            &t.namespace
        };
        json!({"id": format!("{namespace}_{}_{group}_{kind}", name.replace(':', "__")), "v": version})
    };
    let inventory = json!({"inventory": {"entries": Vec::from_iter(objects.iter().map(entry))}});
    t.patch_status(&format!("kustomization/{name}"), inventory);
}

/// Publishes the chart, and installs it as helm-controller does. Returns its OCIRepository.
fn install_release(t: &Test, registry: &str) -> Value {
    write_chart(t, "chart");
    t.helm(&["package", "chart"]).run().succeeds();
    let push = t.helm(&["push", "db-1.0.0.tgz", registry, "--plain-http"]);
    let pushed = push.run().succeeds().to_string();
    let digest = &pushed.split_once("sha256:").unwrap().1[..12];
    t.write(
        "chart/Chart.yaml",
        format!("apiVersion: v2\nname: db\nversion: 1.0.0+{digest}\n"),
    );
    t.write(
        "chart/templates/old.yaml",
        yaml(&[config_map("db-old", &[])]),
    );
    t.helm(&["install", "db", "./chart", "--set=size=large"])
        .run()
        .succeeds();
    let label = t.kubectl(&[
        "label",
        "--field-manager=helm-controller",
        "deploy/db",
        "secret/db",
        "cm/db",
        "cm/db-old",
    ]);
    let labels = [
        format!("{HELM}/name=db"),
        format!("{HELM}/namespace={}", t.namespace),
    ];
    label.args(labels).run().succeeds();
    let spec = json!({"url": format!("{registry}/db"), "ref": {"tag": "1.0.0"}, "insecure": true});
    source(t, "OCIRepository", "db", spec)
}

#[test]
fn a_cluster_is_taken_over_in_place_once_flux_has_stopped() {
    let t = &Test::with_private_cluster();
    define(t, &crd(KUSTOMIZE, "Kustomization"));
    define(t, &crd(HELM, "HelmRelease"));
    let (registry, git) = (t.registry(), t.git_server(None));
    let chart = install_release(t, &format!("oci://{}", registry.reference("charts")));

    let variables = json!([{"kind": "Secret", "name": "live"}, {"kind": "Secret", "name": "none", "optional": true}]);
    t.apply(&[secret("live", &[("token", "only-in-the-cluster")])]);
    let root = kustomization(t, "flux-system", "./prod", json!({}));
    let apps = kustomization(
        t,
        "db",
        "./apps",
        json!({"postBuild": {"substituteFrom": variables}}),
    );
    let values =
        json!({"chartRef": {"kind": "OCIRepository", "name": "db"}, "values": {"size": "large"}});
    let release = resource(t, HELM, "HelmRelease", "db", values);
    let web = deployment("web", 0, "sleep inf");
    let own = json!({"url": git.url("repo"), "ref": {"branch": "main"}});
    t.write(
        "repo/prod/all.yaml",
        yaml(&[
            source(t, "GitRepository", "flux-system", own),
            root.clone(),
            apps.clone(),
        ]),
    );
    let settings = config_map("settings", &[("token", "${token}")]);
    t.write(
        "repo/apps/all.yaml",
        yaml(&[chart, release.clone(), web.clone(), settings]),
    );
    t.commit("repo");

    let mut controller = deployment("helm-controller", 0, "sleep inf");
    controller["metadata"]["labels"] = json!({"app.kubernetes.io/part-of": "flux"});
    reconcile(t, "flux-system", &[root, apps, controller]);
    let role = object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        "shop:old",
        json!({}),
    );
    let settings = config_map("settings", &[("token", "old"), ("dropped", "soon")]);
    reconcile(t, "db", &[release, web, settings, role]);
    t.apply(&[owned(t, config_map("unlisted", &[]), KUSTOMIZE, "db")]);
    let state = || {
        let pods = ["deploy/web", "deploy/db"].map(|it| t.get(it)["spec"]["template"].take());
        (pods, t.get("secret/db")["data"].take())
    };
    let before = state();

    let stack = |verb| {
        t.belay_alone(&["stack", verb, "-f=repo/prod", "-y"])
            .user(t.admin())
    };
    let suspend = |name, is_on| t.patch(name, json!({"spec": {"suspend": is_on}}));
    let step = format!("flux suspend kustomization flux-system -n {}", t.namespace);
    suspend("kustomization/db", true);
    suspend("helmrelease/db", true);
    stack("deploy")
        .arg("-l=name=db")
        .run()
        .fails()
        .stderr_has(&step);
    let diff = stack("diff").run().stderr_has(&step).stdout_has("shop:old");
    diff.never_says("only-in-the-cluster");
    assert!(t.exists("clusterrole/shop:old") && t.exists("cm/db-old"));

    suspend("kustomization/flux-system", true);
    // No parent says `wait`, so none is called up.
    stack("deploy").run().succeeds().stdout_has("applied");
    assert_eq!(state(), before);
    assert_eq!(
        t.get("cm/settings")["data"],
        json!({"token": "only-in-the-cluster"})
    );
    for name in ["deploy/web", "deploy/db"] {
        let metadata = t.get(name)["metadata"].to_string();
        assert!(
            !metadata.contains("fluxcd.io") && !metadata.contains("kustomize-controller"),
            "{metadata}"
        );
    }
    assert!(!t.exists("clusterrole/shop:old") && !t.exists("cm/db-old"));
    for kept in [
        "deploy/helm-controller",
        "kustomization/db",
        "helmrelease/db",
        "cm/unlisted",
    ] {
        assert!(t.exists(kept), "{kept}");
    }
    stack("diff").run().succeeds();

    suspend("helmrelease/db", false);
    stack("deploy")
        .run()
        .fails()
        .stderr_has("flux suspend helmrelease db");
}
