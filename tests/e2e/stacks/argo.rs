//! Argo CD repositories: previewed, deployed, and taken over from the state that its controller leaves.

use serde_json::{Value, json};

use crate::changes::kit::define;
use crate::support::Test;
use crate::support::manifests::{config_map, crd, deployment, object, secret, yaml};

const GROUP: &str = "argoproj.io";
/// Nothing listens there.
const URL: &str = "http://127.0.0.1:1/deploy";
const TRACKING: &str = "argocd.argoproj.io/tracking-id";

fn resource(t: &Test, kind: &str, name: &str, spec: Value) -> Value {
    let fields = json!({"metadata": {"namespace": t.namespace}, "spec": spec});
    object(&format!("{GROUP}/v1alpha1"), kind, name, fields)
}

/// Automated, with pruning, and for the test's namespace.
fn application(t: &Test, name: &str, source: Value) -> Value {
    let spec = json!({
        "source": source,
        "destination": {"name": "in-cluster", "namespace": t.namespace},
        "syncPolicy": {"automated": {"prune": true}},
    });
    resource(t, "Application", name, spec)
}

fn annotated(mut object: Value, key: &str, value: &str) -> Value {
    object["metadata"]["annotations"][format!("argocd.argoproj.io/{key}")] = value.into();
    object
}

/// The chart `db`, with a generated password and pods that every render would restart.
fn write_chart(t: &Test) {
    let mut db = deployment("db", 0, "sleep inf");
    db["spec"]["template"]["metadata"]["annotations"] = json!({"roll": "{{ randAlpha 8 }}"});
    let mut login = secret("db", &[]);
    login["data"] = json!({"password": "{{ randAlphaNum 16 | b64enc }}"});
    let settings = config_map("db", &[("size", "{{ .Release.Name }}-{{ .Values.size }}")]);
    t.write(
        "repo/db/Chart.yaml",
        "apiVersion: v2\nname: db\nversion: 1.0.0\n",
    );
    t.write("repo/db/templates/all.yaml", yaml(&[db, login, settings]));
}

#[test]
fn a_checkout_is_rendered_from_the_root_down() {
    let t = &Test::offline();
    write_chart(t);
    t.write("repo/values/db.yaml", "size: large");
    t.write("repo/web/kustomization.yaml", "resources: [web.yaml]");
    t.write("repo/web/web.yaml", yaml(&[config_map("web", &[])]));
    t.write(
        "repo/teams/a/all.yml",
        yaml(&[config_map("db", &[("size", "own")])]),
    );
    t.write("repo/teams/b/main.jsonnet", "{}");
    let mut several = application(t, "several", Value::Null);
    let helm =
        json!({"valueFiles": ["$own/values/*.yaml", "none.yaml"], "ignoreMissingValueFiles": true});
    several["spec"]["sources"] = json!([
        {"repoURL": URL, "path": "teams/a"},
        {"repoURL": URL, "path": "db", "helm": helm},
        {"repoURL": URL, "path": "web", "kustomize": {"namePrefix": "new-"}},
        {"repoURL": URL, "ref": "own"},
    ]);
    let mut template = application(
        t,
        "team-{{path.basename}}",
        json!({"repoURL": URL, "path": "{{path}}"}),
    );
    template = json!({"metadata": template["metadata"], "spec": template["spec"]});
    let git = |url| json!({"git": {"repoURL": url, "directories": [{"path": "teams/*"}]}});
    let teams =
        json!({"generators": [git(URL), git("http://127.0.0.1:1/other")], "template": template});
    let root = application(t, "root", json!({"repoURL": URL, "path": "apps"}));
    let apps = [several, resource(t, "ApplicationSet", "teams", teams)];
    t.write("repo/apps/all.yaml", yaml(&apps).replace('\n', "\r\n"));
    t.write("repo/root.yaml", yaml(&[root]));
    t.commit("repo");

    let render = t.belay_alone(&[
        "stack",
        "render",
        "-f=repo/root.yaml",
        "--json",
        "--offline",
    ]);
    let lines = render
        .arg(format!("--repo={URL}=repo"))
        .run()
        .exits(1)
        .json_lines();
    let names = Vec::from_iter(lines.iter().map(|it| it["app"].as_str().unwrap()));
    assert_eq!(names, ["root", "several", "team-a", "team-b", "teams"]);
    let says = |app: usize, field: &str, text: &str| {
        assert!(
            lines[app][field].to_string().contains(text),
            "{}",
            lines[app]
        );
    };
    assert_eq!(lines[0]["objects"], json!([]));
    assert_eq!(
        lines[1]["objects"].as_array().unwrap().len(),
        4,
        "{}",
        lines[1]
    );
    says(1, "objects", r#"{"size":"several-large"}"#);
    says(1, "objects", r#""name":"new-web""#);
    says(2, "objects", r#"{"size":"own"}"#);
    says(
        3,
        "error",
        "teams/b/main.jsonnet:1: Jsonnet is not supported",
    );
    says(4, "incomplete", "127.0.0.1:1/other");
    assert!(lines[4]["error"].is_null(), "{}", lines[4]);
}

#[test]
fn a_deploy_follows_hooks_waves_and_the_sync_policy() {
    let t = &Test::new();
    let map = |name, key, value| annotated(config_map(name, &[("size", "1")]), key, value);
    let objects = [
        map("last", "hook", "PostSync"),
        map("third", "sync-wave", "1"),
        map("second", "sync-wave", "-1"),
        map("first", "hook", "PreSync"),
        map("never", "hook", "Skip"),
    ];
    t.write("repo/web/all.yaml", yaml(&objects));
    t.write("repo/web/old.yaml", yaml(&[config_map("old", &[])]));
    t.write("repo/manual/all.yaml", yaml(&[config_map("manual", &[])]));
    let [mut web, mut manual] =
        ["web", "manual"].map(|it| application(t, it, json!({"repoURL": URL, "path": it})));
    manual["spec"]["syncPolicy"].take();
    web["spec"]["ignoreDifferences"] =
        json!([{"kind": "ConfigMap", "name": "third", "jsonPointers": ["/data/size"]}]);
    let mut deploy = |prunes: bool| {
        web["spec"]["syncPolicy"]["automated"]["prune"] = prunes.into();
        t.write("repo/apps.yaml", yaml(&[web.clone(), manual.clone()]));
        let deploy = t.belay_alone(&["stack", "deploy", "-f=repo/apps.yaml", "-y"]);
        deploy
            .arg(format!("--repo={URL}=repo"))
            .user(t.admin())
            .run()
            .succeeds();
    };

    deploy(false);
    let version = |name| {
        let live = t.get(&format!("cm/{name}"));
        live["metadata"]["resourceVersion"]
            .as_str()
            .unwrap()
            .parse::<u64>()
            .unwrap()
    };
    assert!(
        ["first", "second", "old", "third", "last"]
            .map(version)
            .is_sorted()
    );
    assert!(!t.exists("cm/never") && !t.exists("cm/manual"));

    t.write("repo/web/old.yaml", "");
    t.patch("cm/third", json!({"data": {"size": "2"}}));
    deploy(false);
    assert!(t.exists("cm/old"));
    deploy(true);
    assert!(!t.exists("cm/old"));
    assert_eq!(t.get("cm/third")["data"]["size"], "2");

    deploy(false);
    let delete = t.belay_alone(&["stack", "delete", "-f=repo/apps.yaml", "-y"]);
    let delete = delete.arg(format!("--repo={URL}=repo")).user(t.admin());
    delete.run().succeeds();
    assert!(!t.exists("cm/third"));
}

/// As the controller does for the Application `app`. Returns its `status.resources`.
fn sync(t: &Test, app: &str, objects: &[Value], flags: &[&str]) -> Value {
    let (mut marked, mut resources) = (objects.to_vec(), Vec::new());
    for object in &mut marked {
        let [version, kind, name] = ["/apiVersion", "/kind", "/metadata/name"]
            .map(|it| object.pointer(it).unwrap().as_str().unwrap().to_owned());
        let (group, namespace) = (version.split_once('/').map_or("", |it| it.0), &t.namespace);
        resources.push(json!({"group": group, "kind": kind, "namespace": namespace, "name": name}));
        object["metadata"]["namespace"] = namespace.as_str().into();
        if object["metadata"]["labels"]["app.kubernetes.io/instance"].is_null() {
            object["metadata"]["annotations"][TRACKING] =
                format!("{app}:{group}/{kind}:{namespace}/{name}").into();
        }
    }
    let apply = t.kubectl(&[
        "apply",
        "--field-manager=argocd-controller",
        "--validate=false",
        "-f-",
    ]);
    apply.args(flags).stdin(yaml(&marked)).run().succeeds();
    resources.into()
}

#[test]
fn a_cluster_is_taken_over_in_place_once_argo_cd_has_stopped() {
    let t = &Test::with_private_cluster();
    let mut definition = crd(GROUP, "Application");
    definition["spec"]["versions"][0]["name"] = "v1alpha1".into();
    define(t, &definition);
    let git = t.git_server(None);
    let url = git.url("repo");
    write_chart(t);
    let helm = json!({"releaseName": "main", "parameters": [{"name": "size", "value": "large"}]});
    let mut db = application(t, "db", json!({"repoURL": url, "path": "db", "helm": helm}));
    db["metadata"]["finalizers"] = json!(["resources-finalizer.argocd.argoproj.io"]);
    let [root, web] =
        ["root", "web"].map(|it| application(t, it, json!({"repoURL": url, "path": it})));
    t.write("repo/root.yaml", yaml(std::slice::from_ref(&root)));
    t.write(
        "repo/root/all.yaml",
        yaml(&[db.clone(), web, config_map("shared", &[])]),
    );
    t.write(
        "repo/web/all.yaml",
        yaml(&[deployment("web", 0, "sleep inf")]),
    );
    t.commit("repo");

    // `db` is applied on the client and listed. `web` is known by a label, and its Application has gone.
    let chart = t
        .helm(&["template", "main", "repo/db", "--set=size=large"])
        .run()
        .succeeds();
    let listed = t
        .kubectl(&["create", "--dry-run=client", "-ojson", "-f-"])
        .stdin(chart.stdout.clone())
        .run()
        .succeeds();
    let objects = serde_json::Deserializer::from_str(&listed.stdout).into_iter();
    let mut objects = Vec::<Value>::from_iter(objects.map(Result::unwrap));
    objects
        .iter_mut()
        .find(|it| it["kind"] == "ConfigMap")
        .unwrap()["data"]["dropped"] = "soon".into();
    objects.push(config_map("db-old", &[]));
    let resources = sync(t, "db", &objects, &[]);
    sync(t, "db", &[config_map("unlisted", &[])], &[]);
    let mut labelled = [
        deployment("web", 0, "sleep inf"),
        config_map("web-old", &[]),
    ];
    for it in &mut labelled {
        it["metadata"]["labels"]["app.kubernetes.io/instance"] = "web".into();
    }
    sync(t, "web", &labelled, &["--server-side"]);
    let mut own = deployment("argocd-server", 0, "sleep inf");
    own["metadata"]["labels"] = json!({"app.kubernetes.io/part-of": "argocd"});
    t.apply(&[root]);
    let of_root = sync(t, "root", &[db, own, config_map("shared", &[])], &[]);
    t.patch_status("application/root", json!({"resources": of_root}));
    t.patch_status("application/db", json!({"resources": resources}));
    let state = || {
        let pods = ["deploy/web", "deploy/db"].map(|it| t.get(it)["spec"]["template"].take());
        (pods, t.get("secret/db")["data"].take())
    };
    let before = state();

    let stack = |verb| {
        t.belay_alone(&["stack", verb, "-f=repo/root.yaml"])
            .user(t.admin())
    };
    let refusal = stack("deploy").args(["-y", "-l=name=db"]).run().fails();
    stack("diff")
        .run()
        .stderr_has("still manages")
        .stdout_has("db-old")
        .stdout_has("web-old");
    assert!(t.exists("cm/db-old") && t.get("cm/db")["data"]["dropped"] == "soon");

    let steps = refusal
        .stderr
        .lines()
        .filter_map(|it| Some(it.split_once("kubectl ")?.1));
    let steps = Vec::from_iter(steps.take(3));
    assert!(
        steps[0].contains(" root ") && steps[2].contains("finalizers"),
        "{refusal}"
    );
    for step in steps {
        let words = Vec::from_iter(step.split(' ').map(|it| it.trim_matches('\'')));
        t.kubectl(&words).run().succeeds();
    }
    stack("deploy").arg("-y").run().succeeds();
    assert_eq!(state(), before);
    assert_eq!(t.get("cm/db")["data"], json!({"size": "main-large"}));
    for name in ["deploy/web", "deploy/db", "secret/db"] {
        let metadata = t.get(name)["metadata"].to_string();
        assert!(
            !metadata.contains("argocd") && !metadata.contains("last-applied"),
            "{metadata}"
        );
    }
    assert!(!t.exists("cm/db-old") && !t.exists("cm/web-old"));
    for kept in ["deploy/argocd-server", "application/db", "cm/unlisted"] {
        assert!(t.exists(kept), "{kept}");
    }
    stack("diff").run().succeeds();

    t.kubectl(&[
        "annotate",
        "application/db",
        "argocd.argoproj.io/skip-reconcile-",
    ])
    .run()
    .succeeds();
    stack("deploy")
        .arg("-y")
        .run()
        .fails()
        .stderr_has("Argo CD's Application `db` still manages");
}
